//! A spreadsheet's export, or truecount's own CSV: headings say which column holds what.

use std::collections::HashMap;

use csv::StringRecord;
use itertools::Itertools;

use super::assemble::Assembler;
use super::cells::{Cells, OPEN_QUOTE};
use super::clocks::Source;
use super::intervals::Timing;
use super::lines::Line;
use super::number::{self, DecimalMark, Marks, is_digits};
use super::own_csv::{self, Details};
use super::plain;
use super::recording::Parser;
use super::row::{Origin, Row};
use super::unused::Unused;
use crate::{Absence, Caveat, Number, Problem, Reason, SCHEMA};

pub const COUNT_HEADINGS: [&str; 4] = ["count", "counts", "value", "total"];
/// The headings that a column may have. The first is its name here, and earlier ones win.
const HEADINGS: [&[&str]; 19] = [
    &["event", "events", "event_name", "counter", "name"],
    &COUNT_HEADINGS,
    &["unit", "units"],
    &["time", "interval"],
    &["scope", "cpu", "thread", "core", "socket", "node"],
    &["duration", "duration_s", "duration_(s)"],
    &["cgroup"],
    &["running"],
    &["spread"],
    &["kind"],
    &["why"],
    &["caveats"],
    &["schema"],
    &["running_ns"],
    &["cpus"],
    &["duration_spread"],
    &["user_time"],
    &["system_time"],
    &["note", "notes", "comment", "description"],
];
const OWN_HEADINGS: [&[&str]; 5] =
    [&["pmu"], &["threshold"], &["sample"], &["failure"], &["details"]];
/// Columns that would change what a count means.
const SCALING_HEADINGS: [&str; 7] =
    ["scale", "multiplier", "factor", "enabled", "time_enabled", "time_running", "period"];
/// Words in the heading of a column that may hold the length of an interval.
const LENGTH_WORDS: &str = "duration dur elapsed interval length len span window wall walltime \
                            runtime delta dt start begin seconds secs sec s ms msec us ns";
const NUMBERS: [&str; 5] = ["count", "time", "duration", "running", "spread"];

fn may_be_length(heading: &str) -> bool {
    let heading = heading.to_ascii_lowercase();
    let has = |word| heading.split(|c: char| !c.is_alphabetic()).any(|part| part == word);
    LENGTH_WORDS.split(' ').any(has) && !has("per") && !heading.contains('/')
}

pub struct Columns {
    separator: u8,
    cells: Cells,
    headings: StringRecord,
    columns: HashMap<&'static str, usize>,
    /// Whether each column is one of those.
    is_used: Vec<bool>,
    unused: Option<Unused>,
    marks: Marks,
    /// Whether truecount wrote it, and so every row has all its cells.
    is_own: bool,
    /// Whether the headings have been read. Any line above them is a title.
    started: bool,
}

impl Columns {
    /// The table whose headings are on this line, if they name an event and a count column.
    pub fn from_headings(line: &str, mark: Option<DecimalMark>) -> Option<Self> {
        [b',', b';', b'\t', b'|'].into_iter().find_map(|separator| {
            let mut cells = line.contains(char::from(separator)).then(|| Cells::new(separator))?;
            let headings = cells.alone(line);
            let name = |heading: &str| heading.to_ascii_lowercase().replace(' ', "_");
            let names: Vec<_> = headings.iter().map(name).collect();
            let position = |name: &str| names.iter().position(|it| it == name);
            let is_own = position("schema").is_some();
            let known = HEADINGS.iter().chain(OWN_HEADINGS.iter().filter(|_| is_own));
            let columns: HashMap<_, _> = known
                .filter_map(|names| Some((names[0], names.iter().find_map(|it| position(it))?)))
                .collect();
            columns.get("event").and(columns.get("count"))?;
            let mut is_used = vec![false; headings.len()];
            columns.values().for_each(|&at| is_used[at] = true);
            let is_numbered = columns.contains_key("sample");
            let has_unused = is_used.contains(&false) || columns.contains_key("note");
            let unused = (has_unused && !is_numbered).then(Unused::default);
            let (marks, started) = (Marks::new(mark), false);
            Some(Self {
                separator,
                cells,
                headings,
                columns,
                is_used,
                unused,
                marks,
                is_own,
                started,
            })
        })
    }

    /// The table whose headings are on this line, if truecount wrote them.
    pub fn from_own_headings(line: &str, mark: Option<DecimalMark>) -> Option<Self> {
        let may_be = line.trim_start_matches('"').starts_with("schema");
        may_be.then(|| Self::from_headings(line, mark))?.filter(|columns| columns.is_own)
    }

    pub fn holds_verdicts(&self) -> bool {
        self.is_own && self.headings.iter().any(|heading| heading == "verdict")
    }

    fn start(&mut self, out: &mut Assembler) -> Result<(), Problem> {
        self.started = true;
        out.timing =
            if self.columns.contains_key("duration") { Timing::Given } else { Timing::Irregular };
        let unused = self.headings.iter().zip(&self.is_used).filter(|(_, is_used)| !**is_used);
        let unused = unused.map(|(heading, _)| heading).filter(|heading| !heading.is_empty());
        for heading in unused.clone() {
            let is = |other: &str| other.eq_ignore_ascii_case(heading);
            if self.columns.values().any(|&at| is(&self.headings[at])) {
                return Err(Problem::Named(heading.into(), "is there twice: keep one"));
            } else if SCALING_HEADINGS.into_iter().any(is) {
                let advice = "is not applied to the counts: apply it yourself, and remove it";
                return Err(Problem::Named(heading.into(), advice));
            } else if out.timing == Timing::Irregular
                && self.columns.contains_key("time")
                && may_be_length(heading)
            {
                out.timing = Timing::Given;
                out.run.notes.push(format!(
                    "`{heading}` may hold the lengths of the intervals, so they are unknown. Name \
                     it `duration` and give seconds, or remove it."
                ));
            }
        }
        let names = unused.unique().take(8).map(|heading| format!("`{heading}`")).join(", ");
        if !names.is_empty() {
            out.run.notes.push(format!("These columns are not known, and are left out: {names}."));
        }
        Ok(())
    }

    fn cell<'a>(&self, cells: &'a StringRecord, name: &str) -> Option<&'a str> {
        let cell = cells.get(*self.columns.get(name)?).filter(|cell| !cell.is_empty())?;
        Some(if self.is_own { own_csv::unguarded(cell) } else { cell })
    }

    fn learn_marks(&mut self, cells: &StringRecord) {
        for cell in NUMBERS.map(|name| self.cell(cells, name)).into_iter().flatten() {
            self.marks.learn(cell);
        }
    }

    /// A number is as truecount wrote it, unless a spreadsheet saved the file in another locale.
    fn marks_for(&self, cell: &str) -> Marks {
        let is_as_written = self.is_own && self.separator == b',' && !cell.contains(',');
        if is_as_written { Marks::new(Some(DecimalMark::Point)) } else { self.marks }
    }

    fn real(&self, cells: &StringRecord, name: &'static str) -> Result<Option<f64>, Problem> {
        let Some(cell) = self.cell(cells, name) else { return Ok(None) };
        let is_share = ["running", "spread", "duration_spread"].contains(&name);
        let number = match cell.strip_suffix('%') {
            Some(percent) if is_share => number::share(percent.trim_end()),
            // Few times reach 1,000 seconds, and fewer are written with a point in their thousands.
            None if number::is_numeral(cell) => {
                let usual = (is_share || !cell.contains(',')).then(|| number::lone_mark(cell));
                let mark = self.marks_for(cell).mark().or(usual.flatten());
                Some(number::grouped(cell, mark)?.as_f64())
            }
            _ => number::real(cell),
        };
        match name {
            // Rounding in the kernel can put a share a little over 100%.
            "running" if number.is_none_or(|share| share >= 2.0 && !self.is_own) => {
                Err(Problem::Named(name.into(), "is a share from 0 to 1, or a percentage with %"))
            }
            "time" | "duration" if number.is_none() => {
                Err(Problem::Named(name.into(), "is a number of seconds"))
            }
            _ => number.map(Some).ok_or_else(|| Problem::Named(name.into(), "is a number")),
        }
    }

    fn check_shape(&self, cells: &StringRecord) -> Result<(), Problem> {
        if cells.iter().skip(self.headings.len()).any(|cell| !cell.is_empty()) {
            return Err(Problem::Unreadable("the row has more cells than there are headings"));
        }
        if self.is_own && cells.len() < self.headings.len() {
            return Err(Problem::Unreadable("the row is cut short"));
        }
        // An unquoted `1,234` pushes its last digits into the next column.
        let next = self.columns["count"] + 1;
        let holds_words = ["unit", "note"].iter().any(|name| self.columns.get(name) == Some(&next));
        let is_pushed = cells.len() > self.headings.len() || holds_words;
        if is_pushed && cells.get(next).is_some_and(is_digits) {
            return Err(Problem::Unreadable(plain::SEVERAL_NUMBERS));
        }
        if self.is_own && self.real(cells, "schema")? != Some(SCHEMA.into()) {
            return Err(Problem::Named("schema".into(), "is not one that this truecount reads"));
        }
        Ok(())
    }

    fn add(&mut self, cells: &StringRecord, out: &mut Assembler) -> Result<(), Problem> {
        self.learn_marks(cells);
        let (cell, real) = (|name| self.cell(cells, name), |name| self.real(cells, name));
        let is_metric = cell("kind") == Some("metric");
        self.check_shape(cells)?;
        if is_metric {
            // A sample's metrics follow its counts.
            out.pause();
            return Ok(());
        }
        let event = cell("event").unwrap_or_default();
        let (unit, why) = (cell("unit").unwrap_or_default(), cell("why").map(Reason::from_saved));
        let value = match cell("count") {
            Some(count) => plain::value(count, unit, self.marks_for(count))?,
            None => Err(Absence::NotCounted),
        };
        let details = Details::read(cell("details"), cell("caveats"))?;
        let origin = Origin {
            time: real("time")?,
            scope: cell("scope"),
            cpus: real("cpus")?.map(|cpus| cpus as u32),
            cgroup: cell("cgroup"),
            duration: real("duration")?,
            sample: real("sample")?.map(|number| number as u64),
        };
        let is_saved = self.is_own && !details.caveats.contains(&Caveat::NoUnit);
        let whole = |name| match cell(name).and_then(number::ungrouped) {
            Some(Number::Whole(whole)) if cell(name).is_some_and(is_digits) => Ok(Some(whole)),
            _ => real(name).map(|real| real.map(|real| real as u64)),
        };
        let row = Row {
            running: real("running")?,
            running_ns: whole("running_ns")?,
            spread: real("spread")?,
            ..Row::new(
                origin,
                event,
                value,
                unit,
                if is_saved { Source::Saved } else { Source::Typed },
            )
        };
        let times = [real("duration_spread")?, real("user_time")?, real("system_time")?];
        let note = self.columns.get("note").copied();
        if let Some(unused) = &mut self.unused {
            let others = cells.iter().enumerate().take(self.headings.len());
            let others = others.filter(|&(at, _)| !self.is_used[at] || note == Some(at));
            let name = |at: usize| match &self.headings[at] {
                "" => format!("column {}", at + 1),
                heading => heading.to_owned(),
            };
            unused.check(&row, others.map(|(at, cell)| (name(at), cell.to_owned())).collect())?;
        }
        if let Some(run) = details.run.filter(|_| !out.has_rows) {
            out.run = run;
        }
        let sample =
            if self.is_own { out.add_to_sample(&row)? } else { plain::add(&row, self.marks, out)? };
        let fields = [&mut sample.duration_spread, &mut sample.user_time, &mut sample.system_time];
        fields.into_iter().zip(times).for_each(|(field, time)| *field = time.or(*field));
        sample.failure = details.failure.or(sample.failure.take());
        sample.runs.extend(details.usages);
        let added = sample.counts.last_mut().expect("a row was just added");
        (added.running, added.running_ns, added.spread) = (row.running, row.running_ns, row.spread);
        added.why = why.filter(|_| value.is_err()).or(added.why.take());
        added.caveats.retain(|caveat| !details.caveats.contains(caveat));
        added.caveats.extend(details.caveats);
        added.trust = details.trust.map(Into::into);
        added.runs = details.runs;
        Ok(())
    }

    fn is_comment(&self, line: &str) -> bool {
        // A thread's name and a spreadsheet's error start as a comment does.
        let may_be_row = || {
            let cells = line.matches(char::from(self.separator)).count() + 1;
            self.columns["event"] > 0 && cells >= self.headings.len()
        };
        !line.contains(char::is_alphanumeric)
            || (self.started && line.trim_start().starts_with('#') && !may_be_row())
    }
}

impl Parser for Columns {
    fn survey(&mut self, line: &str) {
        let cells = self.cells.alone(line);
        self.learn_marks(&cells);
    }

    fn read(&mut self, line: Line<'_>, out: &mut Assembler) -> Result<(), Problem> {
        let line = line.text;
        if !self.cells.is_open() && self.is_comment(line) {
            out.pause();
            return Ok(());
        } else if !self.started {
            return match self.cells.alone(line) == self.headings {
                true => self.start(out),
                false if plain::is_comment(line) || plain::cells(line).is_none() => Ok(()),
                false => Err(Problem::Stray),
            };
        }
        match self.cells.read(line)? {
            // Files that were joined.
            Some(cells) if cells == self.headings => {
                self.unused.iter_mut().for_each(Unused::clear);
                if self.is_own { out.start_run() } else { out.pause() }
            }
            Some(cells) => self.add(&cells, out)?,
            None => {}
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Assembler) -> Result<(), Problem> {
        if self.cells.is_open() { Err(OPEN_QUOTE) } else { Ok(()) }
    }
}
