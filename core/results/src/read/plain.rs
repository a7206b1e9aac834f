//! A table that someone typed or exported: an event, its count and perhaps a unit on each line.

use truecount_core::catalog::Catalog;

use super::assemble::Assembler;
use super::clocks::Source;
use super::columns::COUNT_HEADINGS;
use super::lines::Line;
use super::notice;
use super::number::{self, DecimalMark, Marks, is_numeral};
use super::recording::Parser;
use super::row::{self, Origin, Row, Value};
use crate::{Number, Problem, Sample};

const SEPARATORS: [char; 8] = [' ', '\u{a0}', '\t', ',', ';', '=', ':', '|'];

pub struct Plain {
    marks: Marks,
}

impl Plain {
    pub fn new(mark: Option<DecimalMark>) -> Self {
        Self { marks: Marks::new(mark) }
    }
}

/// The cells of one line.
pub struct Cells<'a> {
    event: &'a str,
    value: &'a str,
    unit: &'a str,
    /// The text between the event and its count.
    gap: &'a str,
}

pub const SEVERAL_NUMBERS: &str =
    "the count holds the separator, so it may be several columns: quote it, or keep one number";

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '"' || SEPARATORS.contains(&c))
}

pub fn is_unit(word: &str) -> bool {
    row::is_known_unit(word) || ["s", "seconds"].contains(&word)
}

fn is_value(text: &str) -> bool {
    let is_absence = row::split_absence(text).is_some_and(|(_, rest)| rest.is_empty());
    is_absence || is_numeral(text) || number::scientific(text).is_some()
}

/// Cuts a line at the first separator that a count follows. Names hold separators too.
pub fn cells(line: &str) -> Option<Cells<'_>> {
    let line = trim(line.split_once(" #").map_or(line, |(line, _)| line));
    let (line, unit) = match line.rsplit_once(SEPARATORS) {
        Some((before, unit)) if is_unit(trim(unit)) => (trim(before), trim(unit)),
        _ => (line, ""),
    };
    // No event has this many terms, and the limit keeps very long lines fast.
    line.match_indices(SEPARATORS).take(64).find_map(|(at, _)| {
        let (event, value) = (trim(&line[..at]), trim(&line[at..]));
        let is_event = row::could_be_event(event) && !event.contains([' ', '\t', ';', '|', '"']);
        let has_bare_comma = [event.split(['/', '@']).next(), event.rsplit(['/', '@']).next()]
            .iter()
            .any(|outside| outside.is_some_and(|text| text.contains(',')));
        let gap = &line[event.len()..line.len() - value.len()];
        let is_row = is_event && !has_bare_comma && is_value(value);
        is_row.then_some(Cells { event, value, unit, gap })
    })
}

/// Reads a count that someone typed or a spreadsheet wrote.
pub fn value(text: &str, unit: &str, marks: Marks) -> Result<Value, Problem> {
    match (row::split_absence(text), number::scientific(text)) {
        (Some((why, _)), _) => Ok(Err(why)),
        (None, Some(number)) => Ok(Ok(number)),
        (None, None) if is_numeral(text) => marks.read(text, unit).map(Ok),
        (None, None) => Err(Problem::Unreadable("the count is not a number")),
    }
}

/// Adds a row that someone typed or exported, unless its count cannot be meant as it stands.
pub fn add<'a>(
    row: &Row<'_>,
    marks: Marks,
    out: &'a mut Assembler,
) -> Result<&'a mut Sample, Problem> {
    const MULTIPLES: [&str; 8] = ["k", "m", "g", "b", "thousand", "million", "billion", "%"];
    let name = row.event.split(':').next().unwrap_or_default();
    let is_multiple = |word: &str| word.eq_ignore_ascii_case(row.unit.trim_end_matches('s'));
    // A spreadsheet in another locale turns `2,470` into `2,47`.
    let is_tiny_fraction = matches!(row.value, Ok(Number::Real(..1000.0)));
    if marks.are_grouped
        && is_tiny_fraction
        && ["cycles", "instructions", "branches"].contains(&name)
    {
        return Err(Problem::Unreadable("so small a count is no fraction: its marks are misread"));
    } else if row.unit != "ms" && MULTIPLES.into_iter().any(is_multiple) {
        return Err(Problem::Unreadable("the unit is a multiple: write the count in full"));
    }
    let sample = out.add_to_sample(row)?;
    // Whole lists that repeat are runs, but nothing says which of two neighbours to take.
    match &sample.counts[..] {
        [.., a, b, c] if row.running.is_none() && (a.event == b.event) != (b.event == c.event) => {
            let advice = "is given twice in a row: add the counts up, or give a `scope` column";
            Err(Problem::Named(b.event.to_string(), advice))
        }
        _ => Ok(sample),
    }
}

/// This includes a blank line, a horizontal rule and a row of empty cells.
pub fn is_comment(line: &str) -> bool {
    !line.contains(char::is_alphanumeric) || line.trim_start().starts_with('#')
}

/// Whether the line is the headings, such as `event count`.
fn is_headings(line: &str) -> bool {
    let last = trim(line).rsplit(SEPARATORS).next().unwrap_or_default().to_lowercase();
    COUNT_HEADINGS.contains(&last.as_str())
}

/// Whether the line is a row of `--metric-only`, which starts with a scope and names no event.
fn is_metrics_row(line: &str, event: &str) -> bool {
    let first = event.split([':', ',', '=']).next().unwrap_or_default();
    let ends_as_perfs = line.trim_end().ends_with([',', ';', ':', '|']);
    let is_scope = row::is_group_of_cpus(first) || row::is_thread(first);
    row::is_cpu(first)
        || event.starts_with('/')
        || (row::is_group_of_cpus(first) && first.contains('-'))
        || (is_scope && ends_as_perfs)
}

/// Whether the line is the headings of `perf stat -x --metric-only`.
fn is_metrics_headings(line: &str) -> bool {
    line.trim_end().ends_with([',', ';', ':', '|'])
        && ["%  ", "GHz", "insn per cycle", "comm-pid"].iter().any(|word| line.contains(word))
}

/// Whether the line has a heading such as `count (millions)`.
fn has_scaled_heading(line: &str) -> bool {
    let mut cells = line.split([',', ';', '\t', '|']).skip(1).map(trim);
    cells.any(|cell| {
        let heading = cell.split_once(['(', '[']).map(|(heading, _)| heading.trim().to_lowercase());
        heading.is_some_and(|heading| COUNT_HEADINGS.contains(&heading.as_str()))
    })
}

/// Whether the line starts with one of the kernel's events and a digit.
fn starts_as_row(line: &str) -> bool {
    trim(line).split_once(SEPARATORS).is_some_and(|(event, rest)| {
        Catalog::PORTABLE.event(event).is_ok()
            && trim(rest).starts_with(|c: char| c.is_ascii_digit())
    })
}

impl Parser for Plain {
    fn survey(&mut self, line: &str) {
        cells(line).into_iter().for_each(|cells| self.marks.learn(cells.value));
    }

    fn read(&mut self, line: Line<'_>, out: &mut Assembler) -> Result<(), Problem> {
        let line = line.text;
        if is_comment(line) || is_headings(line) {
            out.pause();
            return Ok(());
        }
        match cells(line) {
            Some(cells) if is_metrics_row(line, cells.event) => Err(Problem::MetricsOnly),
            Some(cells) if is_numeral(cells.value) && cells.value.contains(cells.gap) => {
                Err(Problem::Unreadable(SEVERAL_NUMBERS))
            }
            Some(Cells { event, value: text, unit, .. }) => {
                let value = value(text, unit, self.marks)?;
                let row = Row::new(Origin::default(), event, value, unit, Source::Typed);
                add(&row, self.marks, out).map(drop)
            }
            None if notice::read(line, out) => Ok(()),
            None if has_scaled_heading(line) => Err(Problem::Unreadable(
                "the heading gives the counts a unit: write them in full, or in a `unit` column",
            )),
            None if out.has_rows || starts_as_row(line) => {
                Err(Problem::Unreadable("the line is not an event and a count"))
            }
            None if is_metrics_headings(line) => Err(Problem::MetricsOnly),
            // A title cannot be told from a first row whose count is missing.
            None => Err(Problem::Stray),
        }
    }
}
