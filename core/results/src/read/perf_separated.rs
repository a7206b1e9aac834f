//! What `perf stat -x` prints:
//!
//! ```text
//! [time] [scope [cpus]] value [unit] event [cgroup] [spread%] [run-time running%] [metric unit]
//! ```
//!
//! It is not CSV: perf quotes nothing, so the separator also turns up inside event names and as
//! the decimal comma. The columns are told apart by what they hold.

use std::ops::Range;

use super::assemble::Assembler;
use super::clocks::{Clock, Source};
use super::lines::Line;
use super::notice;
use super::number::{self, is_digits, is_numeral};
use super::recording::Parser;
use super::regular::{self, LastTime};
use super::row::{self, Origin, Row, Value};
use crate::{Number, Problem};

pub struct PerfSeparated {
    separator: String,
    /// Where the fields of the current line are, without blanks and quotes.
    spans: Vec<Range<usize>>,
    /// Whether rows have the run time, which old versions of perf left out.
    has_run_time: bool,
    /// Whether the last row ended in a share of time without the two decimals that perf prints.
    has_short_share: bool,
    time: LastTime,
}

/// The possible separators of a line: the prefixes of its first runs of punctuation.
pub fn candidates(line: &str) -> impl Iterator<Item = &str> {
    let is_content = |c: char| c.is_alphanumeric() || "<>.\"".contains(c);
    let runs = line.trim_start().split(is_content).filter(|run| !run.is_empty()).take(10);
    runs.flat_map(|run| {
        let run = if run.trim_matches(' ').is_empty() { " " } else { run.trim_start_matches(' ') };
        run.char_indices().take(3).map(|(at, c)| &run[..at + c.len_utf8()])
    })
}

/// The fields of a line that are still to be read.
#[derive(Clone, Copy)]
struct Fields<'a, 's> {
    line: &'a str,
    separator: &'s str,
    spans: &'s [Range<usize>],
}

impl<'a> Fields<'a, '_> {
    /// A field, or an empty one past the end.
    fn get(&self, index: usize) -> &'a str {
        self.spans.get(index).map_or("", |span| &self.line[span.clone()])
    }

    /// The first `count` fields as one string, including their separators.
    fn joined(&self, count: usize) -> &'a str {
        match self.spans.get(..count) {
            Some([first, .., last]) => &self.line[first.start..last.end],
            _ => self.get(0),
        }
    }

    fn take(&mut self, count: usize) -> &'a str {
        let text = self.joined(count);
        *self = self.after(count);
        text
    }

    fn after(self, count: usize) -> Self {
        Self { spans: self.spans.get(count..).unwrap_or_default(), ..self }
    }

    fn before(self, count: usize) -> Self {
        Self { spans: &self.spans[..count], ..self }
    }

    /// Whether the first two fields are one number, cut at its decimal comma.
    fn starts_with_cut_number(&self) -> bool {
        let fraction = self.get(1);
        let fraction = fraction.strip_suffix('%').unwrap_or(fraction);
        matches!(self.separator.as_bytes(), b",") && is_digits(fraction) && is_digits(self.get(0))
    }

    /// The value that comes next, and how many fields it takes.
    fn value(&self) -> Option<(Value, usize)> {
        let start = self.spans.first()?.start;
        if let Some((why, _)) = row::split_absence(&self.line[start..]) {
            return Some((Err(why), if self.separator == " " { 2 } else { 1 }));
        }
        let width = if self.starts_with_cut_number() { 2 } else { 1 };
        let text = self.joined(width);
        Some((Ok(number::ungrouped(text).or_else(|| number::whole(text))?), width))
    }

    /// How many fields the scope that comes next takes. A thread's name may hold the separator.
    fn scope_width(&self) -> Option<usize> {
        let word = self.get(0);
        if row::is_cpu(word) || row::is_group_of_cpus(word) {
            return Some(1);
        }
        let is_count = word.is_empty() || self.value().is_some();
        let is_thread = |&width: &usize| {
            row::is_thread(self.joined(width)) && self.after(width).value().is_some()
        };
        (1..self.spans.len().min(if is_count { 2 } else { 6 })).find(is_thread)
    }

    fn take_origin(&mut self) -> Origin<'a> {
        let mut origin = Origin::default();
        let (first, rest) = (self.get(0), self.after(1));
        // A spreadsheet drops the zeros at the end of a timestamp.
        let is_short_time = || {
            first.contains('.')
                && number::real(first).is_some()
                && (rest.value().is_some() || rest.scope_width().is_some())
        };
        if first == "summary" {
            self.take(1);
        } else if row::is_timestamp(first) || is_short_time() {
            origin.time = number::real(first);
            self.take(usize::from(origin.time.is_some()));
        }
        if let Some(width) = self.scope_width() {
            let scope = self.take(width);
            origin.scope = Some(scope);
            let is_bare_core =
                || row::is_per_core_event(self.line) && self.after(1).value().is_none();
            if row::is_group_of_cpus(scope) && !is_bare_core() {
                origin.cpus = self.take(1).parse().ok();
            }
        }
        origin
    }

    /// The run time and the share of time run, if they come next.
    fn run_time(&self) -> Option<(u64, f64)> {
        let Number::Whole(nanoseconds) = number::whole(self.get(0))? else { return None };
        let percent = self.after(1);
        let is_cut = percent.get(1).len() == 2 && percent.starts_with_cut_number();
        let share = number::share(percent.joined(if is_cut { 2 } else { 1 }))?;
        // Rounding in the kernel can put a share a little over 100%; a much larger number is no share.
        (share < 2.0).then_some((nanoseconds, share))
    }

    /// Checks whether a line with no number in the count's column is damaged.
    fn without_value(&self, origin: Origin<'_>) -> Result<(), Problem> {
        let has_run_time = (3..self.spans.len()).any(|at| self.after(at).run_time().is_some());
        // A line that holds only a further metric has neither a count nor an event.
        let is_damaged = match self.get(0) {
            "" => has_run_time && row::could_be_event(self.get(2)),
            _ => has_run_time || origin.time.is_some() || origin.scope.is_some(),
        };
        if is_damaged { Err(Problem::Unreadable("the count is not a number")) } else { Ok(()) }
    }

    /// Takes `0.12%` off the end.
    fn take_spread(&mut self) -> Option<f64> {
        let last = self.spans.len().checked_sub(1).filter(|&last| self.get(last).ends_with('%'))?;
        let is_cut = last > 0 && self.after(last - 1).starts_with_cut_number();
        let first = last - usize::from(is_cut);
        let spread = self.after(first).joined(last - first + 1).trim_end_matches('%');
        *self = self.before(first);
        number::share(spread)
    }

    /// How many fields the event's name takes.
    fn event_width(&self) -> usize {
        let all = self.spans.len();
        match self.separator {
            ":" | "-" if all > 1 && self.get(all - 1).starts_with('/') => all - 1,
            ":" | "-" => all,
            "/" if all >= 3 => 3,
            " " if self.get(1).starts_with('[') => 2,
            // The terms of `pmu/term,term/` run to the closing slash.
            _ if self.get(0).bytes().filter(|&byte| byte == b'/').count() == 1 => {
                let closing = (1..all).find(|&at| self.get(at).contains('/'));
                closing.filter(|_| !self.get(0).starts_with("mem:")).map_or(1, |at| at + 1)
            }
            // A `name=` term may give any name, such as `a,b=1`.
            _ => 1 + (1..all).take_while(|&at| self.get(at).contains('=')).count(),
        }
    }
}

/// The point or comma before the last three digits.
fn thousands_mark(numeral: &str) -> Option<u8> {
    match numeral.as_bytes() {
        [.., mark @ (b'.' | b','), _, _, _] => Some(*mark),
        _ => None,
    }
}

#[inline]
fn without_padding(line: &[u8], mut span: Range<usize>) -> Range<usize> {
    let is_padding = |at: usize| matches!(line[at], b' ' | b'\t' | b'"');
    while !span.is_empty() && is_padding(span.start) {
        span.start += 1;
    }
    while !span.is_empty() && is_padding(span.end - 1) {
        span.end -= 1;
    }
    span
}

impl PerfSeparated {
    pub fn new(separator: &str) -> Self {
        let separator = if separator == r"\t" { "\t" } else { separator }.to_owned();
        let (spans, time) = Default::default();
        Self { separator, spans, has_run_time: false, has_short_share: false, time }
    }

    fn split(&mut self, line: &str) {
        let bytes = line.as_bytes();
        let separator = self.separator.as_bytes();
        self.spans.clear();
        let mut start = 0;
        // A spreadsheet quotes a number that holds the separator.
        let is_in_quotes = |start: usize, at: usize| {
            bytes[start] == b'"' && at - start < 32 && is_numeral(&line[start + 1..at])
        };
        // Fields are too short to gain from a vectorised search.
        for (at, &byte) in bytes.iter().enumerate() {
            if byte == separator[0]
                && at >= start
                && (separator.len() == 1 || bytes[at..].starts_with(separator))
                && !(at > start && is_in_quotes(start, at))
            {
                self.spans.push(without_padding(bytes, start..at));
                start = at + separator.len();
            }
        }
        self.spans.push(without_padding(bytes, start..bytes.len()));
    }

    /// Whether the last line, though it is no row, has what only perf prints.
    fn is_perfs(&self, line: &str) -> bool {
        let line = line.trim_start_matches(' ');
        let mut fields = self.spans.iter().map(|span| line.get(span.clone()).unwrap_or_default());
        let has_no_unit = self.spans.iter().skip(1).take(2).any(Range::is_empty);
        self.spans.len() >= 5
            && self.separator != " "
            && (has_no_unit || fields.any(|it| row::is_timestamp(it) || row::is_known_unit(it)))
    }

    /// The count on a line, or `None` if the count's column holds no number.
    pub fn row<'a>(&mut self, line: &'a str) -> Result<Option<Row<'a>>, Problem> {
        // perf pads the time with spaces. Any others at the start may be separators.
        let first_word = || line.split_ascii_whitespace().next().unwrap_or_default();
        let is_padded =
            self.separator != " " || first_word() == "summary" || row::is_timestamp(first_word());
        let line = if is_padded { line.trim_start_matches(' ') } else { line };
        self.split(line);
        let mut fields = Fields { line, separator: &self.separator, spans: &self.spans };
        let origin = fields.take_origin();
        let Some((value, width)) = fields.value() else {
            return fields.without_value(origin).map(|()| None);
        };
        let numeral = fields.take(width);
        let run_time =
            (2..fields.spans.len()).find_map(|at| Some((at, fields.after(at).run_time()?)));
        let mark = thousands_mark(numeral);
        let is_like_run_time = |(at, _)| thousands_mark(fields.get(at)) == mark;
        let has_grouped_time = mark.is_some() && run_time.is_some_and(is_like_run_time);
        if let Some((at, _)) = run_time {
            let share = fields.after(at + 1);
            let has_comma = share.starts_with_cut_number();
            if width == 2 && value.is_ok() && !has_comma {
                return Err(Problem::Unreadable("another number comes before the count"));
            }
            let is_last = share.spans.len() <= 1 + usize::from(has_comma);
            let share = share.joined(share.spans.len()).as_bytes();
            self.has_short_share = is_last && !matches!(share, [.., b'.' | b',', _, _]);
            fields = fields.before(at);
        } else if self.has_run_time {
            return Err(Problem::Unreadable("the line is cut short, or is not one of perf's"));
        }
        if number::real(fields.get(0)).is_some() {
            return Err(Problem::Unreadable(row::METRICS_ONLY));
        }
        let spread = fields.take_spread();
        let has_unit =
            run_time.is_some() || fields.get(0).is_empty() || row::is_known_unit(fields.get(0));
        let unit = if has_unit { fields.take(1) } else { "" };
        let event = fields.take(fields.event_width());
        if !row::could_be_event(event) || (run_time.is_none() && event.contains(' ')) {
            return Err(Problem::Unreadable("no event name follows the count"));
        }
        let cgroup = fields.joined(fields.spans.len());
        let cgroup = if cgroup.is_empty() { "" } else { cgroup.trim_end_matches(fields.separator) };
        if run_time.is_none() && cgroup.contains(fields.separator) {
            return Err(Problem::Unreadable("the columns after the event are not perf's"));
        }
        // perf never prints three decimals for a number of events, but a spreadsheet groups digits.
        let source = Source::of_numeral(numeral, run_time.is_some() || origin.time.is_some());
        let is_whole = || ["", "ns"].contains(&unit) && Clock::of(event) != Some(Clock::Kernel);
        let is_grouped = has_grouped_time || (mark.is_some() && is_whole());
        let value = is_grouped.then(|| number::whole(numeral)).flatten().map_or(value, Ok);
        let row = Row::new(Origin { cgroup: Some(cgroup), ..origin }, event, value, unit, source);
        let (running_ns, running) = run_time.map(|(_, run_time)| run_time).unzip();
        Ok(Some(Row { running_ns, running, spread, ..row }))
    }

    /// Requires a run time in every row if this row has one.
    pub fn expecting(self, row: &Row<'_>) -> Self {
        Self { has_run_time: row.running_ns.is_some(), ..self }
    }
}

impl Parser for PerfSeparated {
    fn read_regular(&mut self, line: Line<'_>, out: &mut Assembler) -> Option<Result<(), Problem>> {
        let &[separator] = self.separator.as_bytes() else { return None };
        let row = regular::separated(line.text, separator, &mut self.time)?;
        self.has_short_share = false;
        Some(out.add(&row))
    }

    fn read(&mut self, line: Line<'_>, out: &mut Assembler) -> Result<(), Problem> {
        let had_short_share = std::mem::take(&mut self.has_short_share);
        let is_comment = line.text.starts_with('#');
        let row = self.row(line.text);
        let is_one_field = self.spans.len() == 1;
        match row {
            // A thread's name may start as a comment does.
            Ok(Some(row)) if !is_comment || row.origin.scope.is_some() => {
                if !line.is_ended && self.has_short_share && !had_short_share {
                    return Err(Problem::Unreadable("the line is cut short"));
                }
                out.add(&row)
            }
            _ if notice::read(line.text, out) => Ok(()),
            _ if is_comment => {
                out.pause();
                Ok(())
            }
            Ok(_) => {
                if is_one_field {
                    out.pause();
                }
                Ok(())
            }
            // The measured program prints before the first row, and lone numbers at any time.
            Err(_) if is_one_field && line.is_ended => Err(Problem::Stray),
            Err(_) if !out.has_rows && !self.is_perfs(line.text) => Err(Problem::Stray),
            Err(problem) => Err(problem),
        }
    }
}
