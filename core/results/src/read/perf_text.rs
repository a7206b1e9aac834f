//! The table that `perf stat` prints for people, and the lines around it.

use truecount_core::catalog::Catalog;

use super::assemble::Assembler;
use super::clocks::Source;
use super::intervals::Timing;
use super::lines::Line;
use super::margin::Margin;
use super::notice;
use super::number::{self, DecimalMark, Marks, is_digits, is_numeral};
use super::perf_words::{self, Tail, split_origin, split_tail, split_value, split_word};
use super::recording::Parser;
use super::regular::{self, LastTime};
use super::row::{self, Origin, Row, Value};
use crate::{Number, Problem};

const TITLE: &str = "Performance counter stats for";
const ELAPSED: &str = "time elapsed";
/// perf aligns counts to the right of a column this wide, or wider.
const COUNT_COLUMN: usize = 14;
const MAY_BE_CUT: Problem = Problem::Unreadable(
    "the file ends in this line, which may be cut short: if it is whole, add a line ending",
);

/// The part of the output that a line is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// Before a title or after the elapsed time, where a program's own output goes.
    Outside,
    /// In a title whose command runs over several lines.
    Title,
    /// Between a title and the elapsed time.
    Table,
    /// Among intervals, where counts have a timestamp and the program may print between them.
    Intervals,
    /// In a file with no title, where any line may be a count.
    Untitled,
}

/// How the last line ended, which says whether the next may continue its count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Ending {
    #[default]
    NoCount,
    /// A count that has no share of time yet.
    Count,
    /// Such a count and a metric, whose words a mail program may have wrapped.
    Metric,
    /// Such a count and a bare `#`, so the whole metric was wrapped.
    Hash,
    /// A count with its share of time.
    Share,
}

impl Ending {
    fn of(tail: &Tail<'_>) -> Self {
        match tail.metric {
            _ if tail.running.is_some() => Self::Share,
            Some("") => Self::Hash,
            Some(_) => Self::Metric,
            None => Self::Count,
        }
    }
}

pub struct PerfText {
    region: Region,
    marks: Marks,
    /// The prefix that the title had, and so each line of its table has.
    margin: Margin,
    ending: Ending,
    /// Whether some count of this run had no cgroup, and whether one had a word that may be one.
    cgroups: [bool; 2],
    /// Whether the heading of intervals was read.
    has_heading: bool,
    time: LastTime,
}

/// A count, and what is known about its line.
struct Count<'a> {
    row: Row<'a>,
    ending: Ending,
    has_doubtful_cgroup: bool,
}

pub fn is_title(line: &str) -> bool {
    line.contains(TITLE)
}

/// What comes before the heading of a table of intervals, if the line has one.
pub fn before_interval_heading(line: &str) -> Option<&str> {
    let (before, heading) = line.rsplit_once('#')?;
    let mut words = heading.split_ascii_whitespace();
    (words.next() == Some("time") && words.any(|word| word == "counts")).then_some(before)
}

pub fn is_interval_row(line: &str) -> bool {
    split_origin(line).0.time.is_some() && is_row(line)
}

/// Whether the line reads as a count when nothing else is known.
pub fn is_row(line: &str) -> bool {
    let (origin, rest) = split_origin(line);
    let reader = PerfText::new(Region::Untitled, Some(DecimalMark::Point));
    matches!(reader.count(line, origin, rest), Ok(Some(_)))
}

/// Whether the line has a number before any comment.
fn looks_like_count(text: &str) -> bool {
    let words = text.split_ascii_whitespace().take_while(|word| !word.starts_with('#'));
    let is_markup = |c: char| "*_`~+-".contains(c);
    let starts_with_digit =
        text.trim_start_matches([' ', '-']).starts_with(|c: char| c.is_ascii_digit());
    starts_with_digit
        || words
            .into_iter()
            .any(|word| is_numeral(word.trim_matches(is_markup)) || word.ends_with("<not"))
}

/// Whether the line is like `Run 2` or `2) patched`. A count would have its event after it.
fn is_numbered_label(text: &str) -> bool {
    let is_small = |word: &str| is_digits(word) && word.len() <= 3;
    let (first, rest) = split_word(text.trim_matches(|c: char| !c.is_alphanumeric()));
    let (middle, last) = rest.rsplit_once(' ').unwrap_or_default();
    let is_title =
        first.chars().all(char::is_alphabetic) && Catalog::PORTABLE.event(first).is_err();
    (is_title && is_small(last) && !looks_like_count(middle) && !text.contains('#'))
        || (first.strip_suffix(')').is_some_and(is_small) && !looks_like_count(rest))
}

/// A line of `--table`, which lists each run's time: `0.0016 (+0.0008) ####`.
fn is_single_run_time(line: &str) -> bool {
    let (time, rest) = split_word(line);
    is_numeral(time) && ["(+", "(-"].iter().any(|sign| rest.trim_ascii_start().starts_with(sign))
}

impl PerfText {
    pub fn new(region: Region, mark: Option<DecimalMark>) -> Self {
        let (margin, ending, cgroups, has_heading, time) = Default::default();
        Self { region, marks: Marks::new(mark), margin, ending, cgroups, has_heading, time }
    }

    fn title(&mut self, margin: &str, subject: &str, out: &mut Assembler) {
        let command = subject.trim_start_matches('\'').split([' ', '\'']).next();
        out.start_table(command.unwrap_or_default());
        (self.margin, self.ending, self.cgroups) =
            (Margin::new(margin), Ending::NoCount, [false; 2]);
        self.region = if subject.ends_with(':') { Region::Table } else { Region::Title };
        if out.has_rows {
            return;
        }
        let subject = subject.trim_end_matches(':');
        let repeated = subject.strip_suffix(" runs)").and_then(|text| text.rsplit_once(" ("));
        out.run.repeats = repeated.and_then(|(_, runs)| runs.parse().ok());
        out.run.subject = Some(repeated.map_or(subject, |(subject, _)| subject).to_owned());
    }

    /// Reads the times under a table. False if the line is something else.
    fn footer(&mut self, line: &str, out: &mut Assembler) -> Result<bool, Problem> {
        let Some((figures, name)) = line.split_once(" seconds") else { return Ok(false) };
        let Some(seconds) = number::real(split_word(figures).0) else { return Ok(false) };
        let tail = split_tail(name).unwrap_or(Tail { words: name, ..Tail::default() });
        let name = tail.words.trim().trim_end_matches('.');
        let table = &mut out.table;
        let is_cut_short = self.region == Region::Table && ELAPSED.starts_with(name);
        let time = match split_word(name).0 {
            _ if name.starts_with(ELAPSED) || is_cut_short => {
                if table.elapsed.is_some() {
                    return Err(Problem::Unreadable(
                        "the elapsed time ends a table whose title is missing, or is mixed with \
                         another run's",
                    ));
                } else if self.region == Region::Outside {
                    return Ok(false);
                } else if self.region != Region::Untitled {
                    self.region = Region::Outside;
                }
                table.elapsed_spread = tail.spread;
                &mut table.elapsed
            }
            "user" if table.elapsed.is_some() => &mut table.user,
            "sys" if table.elapsed.is_some() => &mut table.system,
            _ => return Ok(false),
        };
        time.get_or_insert(seconds);
        self.ending = Ending::NoCount;
        Ok(true)
    }

    fn value(&self, text: &str, unit: &str, by_perf: bool) -> Result<Value, Problem> {
        if let Some((why, _)) = row::split_absence(text) {
            return Ok(Err(why));
        }
        // perf prints 0, 2 or 6 decimals, never 3, and always some for these units.
        let is_whole = match self.region {
            Region::Untitled => by_perf && ["", "ns"].contains(&unit),
            _ => by_perf && !["msec", "Joules", "MiB"].contains(&unit),
        };
        if !is_whole {
            return self.marks.read(text, unit).map(Ok);
        }
        let whole = number::whole_in_threes(text).or_else(|| number::whole_in_fours(text));
        let whole = whole.map(Number::Whole);
        whole.map_or_else(|| number::grouped(text, Some(number::mark_if_whole(text))), Ok).map(Ok)
    }

    /// The count on a line, or `None` if no number starts it.
    fn count<'a>(
        &self,
        line: &'a str,
        origin: Origin<'a>,
        text: &'a str,
    ) -> Result<Option<Count<'a>>, Problem> {
        let Some((numeral, rest)) = split_value(text) else { return Ok(None) };
        let is_aligned = line.len() - rest.len() >= COUNT_COLUMN;
        if split_value(rest).is_some() {
            return Err(Problem::Unreadable(row::METRICS_ONLY));
        }
        let tail = split_tail(rest)?;
        let names = perf_words::names(tail.words)?;
        let by_perf = self.region == Region::Table || is_aligned || tail.metric.is_some();
        let is_plain = names.unit.is_empty() || row::is_known_unit(names.unit);
        if !by_perf && (!is_plain || names.cgroup.is_some()) {
            return Err(Problem::Unreadable("several words follow the count"));
        }
        let value = self.value(numeral, names.unit, by_perf)?;
        let origin = Origin { cgroup: names.cgroup, ..origin };
        let is_certain = self.region != Region::Untitled || origin.time.is_some();
        let has_metric = || tail.metric.is_some_and(|metric| metric.contains("CPUs"));
        let source = Source::of_numeral(numeral, is_certain || has_metric());
        let row = Row {
            running: tail.running.or(by_perf.then_some(1.0)),
            spread: tail.spread,
            ..Row::new(origin, names.event, value, names.unit, source)
        };
        let has_doubtful_cgroup = names.cgroup.is_some() && !names.is_surely_cgroup;
        Ok(Some(Count { row, ending: Ending::of(&tail), has_doubtful_cgroup }))
    }

    #[inline(always)]
    fn add(
        &mut self,
        count: &Count<'_>,
        line: Line<'_>,
        out: &mut Assembler,
    ) -> Result<(), Problem> {
        let Count { row, ending, has_doubtful_cgroup } = count;
        if !line.is_ended {
            let name = row.origin.cgroup.unwrap_or(row.event);
            let lacks_share =
                self.ending == Ending::Share && *ending != Ending::Share && row.value.is_ok();
            let is_perfs = self.region != Region::Untitled;
            if lacks_share || (is_perfs && line.text.ends_with(name) && !out.is_whole_name(name)) {
                return Err(MAY_BE_CUT);
            }
        }
        // Tables that were pasted without their titles end at the elapsed time.
        if out.table.elapsed.is_some() {
            out.close();
            self.cgroups = [false; 2];
        }
        let cgroups = [
            self.cgroups[0] || row.origin.cgroup.is_none(),
            self.cgroups[1] || *has_doubtful_cgroup,
        ];
        if cgroups == [true; 2] {
            return Err(Problem::Unreadable(
                "a word follows some events and not others, so it is no cgroup: put a remark \
                 after a #",
            ));
        }
        out.add(row)?;
        (self.cgroups, self.ending) = (cgroups, *ending);
        Ok(())
    }

    /// Reads a line that holds more of the last count's metrics. False if it is something else.
    fn continuation(&mut self, text: &str, out: &mut Assembler) -> Result<bool, Problem> {
        let text = text.trim_ascii();
        let is_wrapped = match self.ending {
            Ending::NoCount | Ending::Share => return Ok(false),
            Ending::Hash => !is_row(text) || split_word(text).0.contains('.'),
            Ending::Metric => !text.contains(['#', ':', '$']) && !looks_like_count(text),
            Ending::Count => false,
        };
        let tail = split_tail(text)?;
        let is_wrapped = is_wrapped && (self.ending == Ending::Hash || tail.running.is_some());
        if text.is_empty() || text.starts_with('<') || !(tail.words.is_empty() || is_wrapped) {
            return Ok(false);
        }
        if let Some(row) = out.last_row().filter(|row| row.value.is_some()) {
            row.running = tail.running.or(row.running);
            row.spread = tail.spread.or(row.spread);
        }
        self.ending = Ending::of(&tail);
        Ok(true)
    }

    /// Reads a line that is no count. A label between counts separates two runs.
    fn other(
        &mut self,
        text: &str,
        among_counts: bool,
        out: &mut Assembler,
    ) -> Result<(), Problem> {
        let text = text.trim_ascii();
        self.ending = Ending::NoCount;
        let is_label = (text.ends_with(':') && !text.contains('#'))
            || (self.region == Region::Untitled && is_numbered_label(text));
        let ends_run = self.region != Region::Title && notice::read(text, out);
        match self.region {
            Region::Table | Region::Untitled if ends_run || (is_label && among_counts) => {
                out.close();
                (self.region, self.cgroups) = (Region::Untitled, [false; 2]);
            }
            _ if ends_run => {}
            _ if among_counts && looks_like_count(text) && !text.starts_with("echo ") => {
                return Err(Problem::Unreadable("the line does not start with a count"));
            }
            // The program printed without ending its line, just before an interval.
            _ if text.split_ascii_whitespace().any(row::is_timestamp) => {
                return Err(Problem::Stray);
            }
            _ if text.starts_with(|c: char| c.is_ascii_digit()) => return Err(Problem::Stray),
            Region::Untitled => out.pause(),
            _ => {}
        }
        Ok(())
    }
}

impl Parser for PerfText {
    fn survey(&mut self, line: &str) {
        if self.region == Region::Untitled {
            self.marks.learn(split_word(line).0);
        }
    }

    fn read_regular(&mut self, line: Line<'_>, out: &mut Assembler) -> Option<Result<(), Problem>> {
        // After a bare `#`, what looks like a row may be the wrapped metric.
        if self.region != Region::Intervals || self.ending == Ending::Hash {
            return None;
        }
        let (row, tail) =
            regular::text(self.margin.strip(line.text), COUNT_COLUMN, &mut self.time)?;
        if !self.has_heading {
            out.timing = Timing::Headless;
        }
        let count = Count { row, ending: Ending::of(&tail), has_doubtful_cgroup: false };
        Some(self.add(&count, line, out))
    }

    fn read(&mut self, whole: Line<'_>, out: &mut Assembler) -> Result<(), Problem> {
        let line = self.margin.strip(whole.text);
        let (origin, text) = split_origin(line);
        if origin.time.is_some() {
            if !self.has_heading {
                out.timing = Timing::Headless;
            }
            // Another run, with -I.
            if self.region == Region::Outside && is_row(line) && line.contains("      ") {
                self.region = Region::Intervals;
            }
        } else if let Some((margin, subject)) = whole.text.split_once(TITLE) {
            self.title(margin, subject.trim(), out);
            return Ok(());
        } else if before_interval_heading(line).is_some() {
            (self.region, self.ending) = (Region::Intervals, Ending::NoCount);
            (self.has_heading, out.timing) = (true, Timing::Ticks);
            return Ok(());
        } else if self.footer(line, out)? || is_single_run_time(line) {
            return Ok(());
        }
        let among_counts = match self.region {
            Region::Table => true,
            Region::Intervals => origin.time.is_some(),
            Region::Untitled => out.has_rows && out.table.elapsed.is_none(),
            Region::Title | Region::Outside => false,
        };
        let may_be_count = match self.region {
            Region::Title => line.starts_with("    "),
            region => among_counts || region == Region::Untitled,
        };
        if self.region == Region::Title && (line.trim().is_empty() || line.trim().ends_with(':')) {
            self.region = Region::Table;
            if !may_be_count {
                return Ok(());
            }
        }
        let count = self.count(line, origin, text);
        let has_value = !matches!(count, Ok(None)) && self.ending != Ending::Hash;
        let may_continue = among_counts || text.trim_ascii_start().starts_with(['#', '(', '[']);
        if !has_value && may_continue && self.continuation(text, out)? {
            return Ok(());
        }
        let outcome = match count {
            Ok(Some(count)) if may_be_count => return self.add(&count, whole, out),
            Ok(Some(_)) => Err(Problem::Stray),
            Ok(None) if origin.time.is_some() && !whole.is_ended && !text.contains('#') => {
                Err(MAY_BE_CUT)
            }
            Ok(None) => return self.other(text, among_counts, out),
            Err(problem) => Err(problem),
        };
        self.ending = Ending::NoCount;
        match outcome {
            Err(Problem::Ambiguous(_)) if may_be_count => outcome,
            // Only perf aligns a number so, and the row's count would be lost.
            Err(_)
                if may_be_count && line.starts_with("    ") && self.region == Region::Untitled =>
            {
                outcome
            }
            Err(_)
                if self.region == Region::Intervals && !whole.is_ended && line.starts_with(' ') =>
            {
                Err(MAY_BE_CUT)
            }
            Err(_) if !among_counts => Err(Problem::Stray),
            _ => outcome,
        }
    }

    fn finish(&mut self, out: &mut Assembler) -> Result<(), Problem> {
        if self.region == Region::Table {
            out.run.notes.push("The table has no elapsed time, so it may be cut short.".to_owned());
        }
        Ok(())
    }
}
