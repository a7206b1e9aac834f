//! Counts and metrics for people at a terminal.

use std::io::{self, Write};
use std::sync::Arc;

use indexmap::IndexMap;

use super::SampleFormat;
use super::text::{self, Printable};
use super::tree;
use crate::counts::share_in_words;
use crate::inputs::estimate;
use crate::{CountRow, MetricInfo, MetricRow, Run, Sample};

pub const CROSSED: &str = "crosses its threshold";

/// One line for each count and metric, after the time and the scope as in perf.
#[derive(Debug)]
pub struct Samples {
    run: Run,
    /// The time of the last sample, and how many lines it had.
    previous: Option<(Option<f64>, usize)>,
    /// The times and the failure of a run, which are shown once, after its last scope.
    footer: Vec<u8>,
    /// The metrics that crossed their threshold in any sample.
    crossed: IndexMap<String, Arc<MetricInfo>>,
}

/// The layout of one sample's counts, or of its metrics.
struct Columns<'a> {
    prefix: &'a str,
    unit_width: usize,
    name_width: usize,
}

/// The time, the scope and the cgroup.
fn prefix(sample: &Sample) -> String {
    let mut prefix = String::with_capacity(32);
    if let Some(time) = sample.time {
        prefix += &format!("{:>10} ", text::seconds(time));
    }
    for location in [&sample.scope, &sample.cgroup].into_iter().flatten() {
        prefix += &format!("{:<8} ", Printable(location));
    }
    prefix
}

impl<'a> Columns<'a> {
    /// Columns that fit these units and names.
    fn new<'r>(prefix: &'a str, rows: impl Iterator<Item = (&'r str, &'r str)>) -> Self {
        let (units, names) = rows.fold((1, 0), |(units, names), (unit, name)| {
            (unit.len().max(units), name.len().max(names))
        });
        // One long name must not push every remark off the screen.
        Self { prefix, unit_width: units.min(24), name_width: names.min(40) + 4 }
    }

    fn line(&self, out: &mut Vec<u8>, cells: [&str; 3], remarks: &[String]) -> io::Result<()> {
        // `write!` pads a character at a time, which would be most of the time that `eval` takes.
        let pad = |out: &mut Vec<u8>, width: usize, text: &str| {
            out.resize(out.len() + width.saturating_sub(text.chars().count()), b' ');
        };
        let [value, unit, name] = cells;
        let [unit, name] = [unit, name].map(|text| Printable(text).text());
        out.extend(self.prefix.as_bytes());
        pad(out, 19, value);
        out.extend(value.as_bytes());
        out.push(b' ');
        out.extend(unit.as_bytes());
        pad(out, self.unit_width, &unit);
        out.extend(b"  ");
        out.extend(name.as_bytes());
        if !remarks.is_empty() {
            pad(out, self.name_width, &name);
            write!(out, "  {}", Printable(&remarks.join("; ")))?;
        }
        out.write_all(b"\n")
    }
}

pub fn spread(share: Option<f64>) -> Option<String> {
    share.map(|share| format!("± {}%", text::percent(share)))
}

/// The text beside a count's value.
pub fn count_remarks(row: &CountRow) -> Vec<String> {
    let mut remarks = Vec::from_iter(row.why.as_deref().map(str::to_owned));
    remarks.extend(spread(row.spread));
    if let Some(share) = row.estimated_from().filter(|_| estimate(&row.caveats).is_none()) {
        remarks.push(format!("ran {} of the time", share_in_words(share)));
    }
    remarks.extend(row.value.and(row.trust.as_ref()).map(ToString::to_string));
    remarks.extend(row.caveats.iter().map(ToString::to_string));
    remarks
}

/// The text beside a metric's value.
pub fn metric_remarks(row: &MetricRow) -> Vec<String> {
    let mut remarks = Vec::from_iter(row.why.as_deref().map(str::to_owned));
    remarks.extend(spread(row.spread));
    remarks.extend(row.value.and(row.trust.as_ref()).map(ToString::to_string));
    remarks.extend(row.caveats.iter().map(ToString::to_string));
    remarks
}

impl Samples {
    pub fn new(out: &mut Vec<u8>, run: &Run) -> Self {
        let runs = run.repeats.map(|runs| format!(" (mean of {runs} runs)")).unwrap_or_default();
        let title = run.subject.as_ref().map(|subject| format!("Counts for {subject}{runs}"));
        for line in title.iter().chain(&run.notes) {
            out.extend(format!("{}\n", Printable(line)).bytes());
        }
        Self { run: run.clone(), previous: None, footer: Vec::new(), crossed: IndexMap::new() }
    }

    fn write_footer(&mut self, out: &mut Vec<u8>) {
        if !self.footer.is_empty() {
            out.push(b'\n');
            out.append(&mut self.footer);
        }
    }

    fn metrics(&mut self, out: &mut Vec<u8>, sample: &Sample, prefix: &str) -> io::Result<()> {
        let infos = sample.metrics.iter().map(|row| &row.info);
        let columns = Columns::new(prefix, infos.map(|info| (&*info.unit, &*info.name)));
        for (index, depth) in tree::order(&sample.metrics) {
            let row = &sample.metrics[index];
            let mut remarks = metric_remarks(row);
            if row.threshold == Some(true) {
                remarks.insert(0, format!("<== {CROSSED}"));
                self.crossed.insert(row.info.label().into_owned(), row.info.clone());
            }
            let value = row.scaled.map_or_else(|| "undefined".to_owned(), text::rounded);
            let mut name = row.info.label();
            if depth > 0 {
                name.to_mut().insert_str(0, &"  ".repeat(depth));
            }
            columns.line(out, [&value, &row.info.unit, &name], &remarks)?;
        }
        Ok(())
    }
}

/// The name, seconds and spread of each time that the sample has.
pub fn known_times(sample: &Sample) -> impl Iterator<Item = (&'static str, f64, Option<f64>)> {
    let all = [
        ("elapsed", sample.duration, sample.duration_spread),
        ("user", sample.user_time, None),
        ("system", sample.system_time, None),
    ];
    all.into_iter().filter_map(|(name, seconds, spread)| Some((name, seconds?, spread)))
}

fn times(out: &mut Vec<u8>, sample: &Sample, columns: &Columns<'_>) -> io::Result<()> {
    known_times(sample).try_for_each(|(name, seconds, share)| {
        columns.line(out, [&text::decimals(seconds, 6), "s", name], spread(share).as_slice())
    })
}

/// A sentence on how the command failed, if it did.
pub fn failure(sample: &Sample) -> Option<String> {
    sample.failure.as_ref().map(|failure| format!("Counting ended when {failure}."))
}

impl SampleFormat for Samples {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        let lines = sample.counts.len() + sample.metrics.len();
        let previous = self.previous.replace((sample.time, lines));
        let prefix = prefix(sample);
        let columns =
            Columns::new(&prefix, sample.counts.iter().map(|row| (&*row.unit, &*row.event)));
        let is_whole = prefix.is_empty();
        let mut footer = Vec::new();
        if sample.time.is_none() && !is_whole {
            let columns = Columns { prefix: &" ".repeat(9), unit_width: 1, ..columns };
            times(&mut footer, sample, &columns)?;
        }
        if let Some(failure) = failure(sample) {
            writeln!(footer, "{}", Printable(&failure))?;
        }
        if footer != self.footer || is_whole {
            self.write_footer(out);
            self.footer = footer;
        }
        if is_whole || previous != Some((sample.time, 1)) {
            writeln!(out)?;
        }
        for row in &sample.counts {
            let value = row.value.map_or_else(|| "-".to_owned(), text::count);
            columns.line(out, [&value, &row.unit, &row.event], &count_remarks(row))?;
        }
        if is_whole {
            times(out, sample, &columns)?;
            out.extend((!sample.metrics.is_empty()).then_some(b'\n'));
        }
        self.metrics(out, sample, &prefix)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.write_footer(out);
        for (label, metric) in &self.crossed {
            let command = tree::perf_record(metric, &self.run);
            if metric.description.is_empty() && command.is_none() {
                continue;
            }
            writeln!(out, "\n{}: {}", Printable(label), Printable(&metric.description))?;
            if let Some(command) = command {
                writeln!(out, "    {}", Printable(&command))?;
            }
        }
        Ok(())
    }
}
