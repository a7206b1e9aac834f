//! Counts and metrics for people at a terminal.

use std::io::{self, Write};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::SampleFormat;
use super::quantity::{Digits, Unit};
use super::text::{self, Printable};
use super::tree::{self, Outline};
use super::undefined::{self, Undefined};
use crate::counts::share_in_words;
use crate::inputs::estimate;
use crate::{CountRow, MetricInfo, MetricRow, Run, Sample, Text};

pub const CROSSED: &str = "crosses its threshold";

/// One line for each count and metric, after the time and the scope as in perf.
#[derive(Debug)]
pub struct Samples {
    run: Run,
    /// The time of the last sample, and how many lines it had.
    previous: Option<(Option<f64>, usize)>,
    /// That time as text, and with the sample's scope and cgroup.
    time: String,
    prefix: Vec<u8>,
    /// The layouts of the last sample, which the next one mostly shares.
    counts: Option<CountLayout>,
    metrics: Option<MetricLayout>,
    /// The times and the failure of a run, which are shown once, after its last scope.
    footer: Vec<u8>,
    undefined: Undefined,
    /// The helper metrics that were left out.
    helpers: IndexSet<String>,
    /// The metrics that crossed their threshold in any sample.
    crossed: IndexMap<String, Arc<MetricInfo>>,
}

/// What follows a row's value, ready to be copied.
#[derive(Debug)]
struct Label {
    unit: Unit,
    /// For each step of the unit, that and the name.
    texts: Vec<String>,
    /// The spaces from the name to the remarks.
    padding: usize,
}

/// The widths of the units and of the names.
#[derive(Clone, Copy, Debug)]
struct Widths(usize, usize);

impl Widths {
    fn of<'r>(rows: impl Iterator<Item = &'r (Unit, String)>) -> Self {
        let (units, names) = rows.fold((1, 0), |(units, names), (unit, name)| {
            let widths = unit.names().map(|name| name.chars().count());
            (widths.fold(units, usize::max), name.chars().count().max(names))
        });
        // One long name must not push every remark off the screen.
        Self(units.min(24), names.min(40) + 4)
    }

    fn label(self, (unit, name): (Unit, String)) -> Label {
        let (Self(units, names), name) = (self, Printable(&name).text());
        let texts = unit.names().map(|unit| format!(" {unit:<units$}  {name}")).collect();
        Label { unit, texts, padding: names.saturating_sub(name.chars().count()) + 2 }
    }
}

impl Label {
    #[inline(always)]
    fn line(&self, out: &mut Vec<u8>, prefix: &[u8], value: &(Digits, usize), remarks: &[String]) {
        out.extend_from_slice(prefix);
        value.0.write(out);
        out.extend_from_slice(self.texts[value.1].as_bytes());
        if !remarks.is_empty() {
            self.remarks(out, remarks);
        }
        out.push(b'\n');
    }

    fn remarks(&self, out: &mut Vec<u8>, remarks: &[String]) {
        out.resize(out.len() + self.padding, b' ');
        out.extend_from_slice(Printable(&remarks.join("; ")).text().as_bytes());
    }

    fn missing(&self, word: &'static str) -> (Digits, usize) {
        (Digits::Word(word), self.unit.plain())
    }
}

#[derive(Debug)]
struct CountLayout {
    /// The event and the unit that each label is for.
    rows: Vec<(Text, Text, Label)>,
    widths: Widths,
}

impl CountLayout {
    fn new(counts: &[CountRow], times: &[(Unit, String)]) -> Self {
        let named = |row: &CountRow| (Unit::new(&row.unit), row.event.to_string());
        let names = counts.iter().map(named).collect_vec();
        let widths = Widths::of(names.iter().chain(times));
        let rows = counts.iter().zip(names);
        let rows = rows.map(|(row, it)| (row.event.clone(), row.unit.clone(), widths.label(it)));
        Self { rows: rows.collect(), widths }
    }

    fn fits(&self, counts: &[CountRow]) -> bool {
        let is_same = |((event, unit, _), row): (&(Text, Text, Label), &CountRow)| {
            crate::is_same(event, &row.event) && crate::is_same(unit, &row.unit)
        };
        self.rows.len() == counts.len() && self.rows.iter().zip(counts).all(is_same)
    }
}

#[derive(Debug)]
struct MetricLayout {
    infos: Vec<Arc<MetricInfo>>,
    outline: Outline,
    /// One for each entry of the outline.
    labels: Vec<Label>,
    widths: Widths,
}

impl MetricLayout {
    /// Intervals and scopes keep room for undefined metrics, so that their columns do not move.
    fn new(metrics: &[MetricRow], is_whole: bool) -> Self {
        let outline = Outline::new(metrics);
        let named = |entry: &tree::Entry| {
            let info = &metrics[entry.index].info;
            (Unit::of_metric(info), "  ".repeat(entry.depth) + &info.label())
        };
        let names = outline.entries.iter().map(named).collect_vec();
        let has_row = outline.has_row(|index| !is_whole || metrics[index].scaled.is_some());
        let widths = Widths::of(names.iter().zip(has_row).filter(|it| it.1).map(|it| it.0));
        let labels = names.into_iter().map(|name| widths.label(name)).collect();
        let infos = metrics.iter().map(|row| row.info.clone()).collect();
        Self { infos, outline, labels, widths }
    }

    fn fits(&self, metrics: &[MetricRow]) -> bool {
        let is_same = |(info, row): (&Arc<MetricInfo>, &MetricRow)| {
            Arc::ptr_eq(info, &row.info) || *info == row.info
        };
        self.infos.len() == metrics.len() && self.infos.iter().zip(metrics).all(is_same)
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

/// Likewise, without what the run's notes say.
pub fn brief_count_remarks(row: &CountRow, run: &Run) -> Vec<String> {
    let mut remarks = count_remarks(row);
    if let Some(why) = &row.why {
        undefined::brief(why, !run.notes.is_empty()).clone_into(&mut remarks[0]);
    }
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

/// The name, seconds and spread of each time that the sample has.
pub fn known_times(sample: &Sample) -> impl Iterator<Item = (&'static str, f64, Option<f64>)> {
    let all = [
        ("elapsed", sample.duration, sample.duration_spread),
        ("user", sample.user_time, None),
        ("system", sample.system_time, None),
    ];
    all.into_iter().filter_map(|(name, seconds, spread)| Some((name, seconds?, spread)))
}

fn time_name(name: &str) -> (Unit, String) {
    (Unit::new("s"), name.to_owned())
}

fn times(out: &mut Vec<u8>, sample: &Sample, prefix: &[u8], widths: Widths) {
    for (name, seconds, share) in known_times(sample) {
        let label = widths.label(time_name(name));
        label.line(out, prefix, &label.unit.real(seconds), spread(share).as_slice());
    }
}

/// A sentence on how the command failed, if it did.
pub fn failure(sample: &Sample) -> Option<String> {
    sample.failure.as_ref().map(|failure| format!("Counting ended when {failure}."))
}

/// A sentence on the helper metrics that have no row, if there are any.
pub fn left_out(helpers: usize) -> Option<String> {
    let what = match helpers {
        0 => return None,
        1 => "1 helper metric is".to_owned(),
        _ => format!("{helpers} helper metrics are"),
    };
    Some(format!("{what} left out: see --format json, or name one with -M."))
}

impl Samples {
    pub fn new(out: &mut Vec<u8>, run: &Run) -> Self {
        let runs = run.repeats.map(|runs| format!(" (mean of {runs} runs)")).unwrap_or_default();
        let title = run.subject.as_ref().map(|subject| format!("Counts for {subject}{runs}"));
        for line in title.iter().chain(&run.notes) {
            out.extend(format!("{}\n", Printable(line)).bytes());
        }
        Self {
            run: run.clone(),
            previous: None,
            time: String::new(),
            prefix: Vec::new(),
            counts: None,
            metrics: None,
            footer: Vec::new(),
            undefined: Undefined::new(run),
            helpers: IndexSet::new(),
            crossed: IndexMap::new(),
        }
    }

    /// Sets the prefix to the time, the scope and the cgroup.
    fn locate(&mut self, sample: &Sample) {
        if self.previous.is_none_or(|(time, _)| time != sample.time) {
            let padded = |time| format!("{:>10} ", text::seconds(time));
            self.time = sample.time.map(padded).unwrap_or_default();
        }
        self.prefix.clear();
        self.prefix.extend_from_slice(self.time.as_bytes());
        for location in [&sample.scope, &sample.cgroup].into_iter().flatten() {
            let location = Printable(location).text();
            self.prefix.extend_from_slice(location.as_bytes());
            self.prefix.extend_from_slice(&b"         "[location.chars().take(8).count()..]);
        }
    }

    fn write_footer(&mut self, out: &mut Vec<u8>) {
        if !self.footer.is_empty() {
            out.push(b'\n');
            out.append(&mut self.footer);
        }
    }

    /// Writes lines for undefined metrics.
    fn write_folded(&self, out: &mut Vec<u8>, lines: Vec<undefined::Line>) {
        let Some(layout) = self.metrics.as_ref().filter(|_| !lines.is_empty()) else { return };
        out.push(b'\n');
        let prefix = vec![b' '; String::from_utf8_lossy(&self.prefix).chars().count()];
        for undefined::Line { names, remark } in lines {
            let label = layout.widths.label((Unit::new(""), names));
            label.line(out, &prefix, &label.missing("undefined"), &[remark]);
        }
    }

    /// Ends the intervals and scopes so far.
    fn write_undefined(&mut self, out: &mut Vec<u8>) {
        let lines = self.undefined.take_rest();
        self.write_folded(out, lines);
    }

    fn write_counts(&self, out: &mut Vec<u8>, sample: &Sample, layout: &CountLayout) {
        for (row, (.., label)) in sample.counts.iter().zip(&layout.rows) {
            let value = match row.value {
                Some(value) => label.unit.count(value),
                None => label.missing("-"),
            };
            let is_plain = row.why.is_none()
                && row.spread.is_none()
                && row.estimated_from().is_none()
                && row.trust.is_none()
                && row.caveats.is_empty();
            match is_plain {
                true => label.line(out, &self.prefix, &value, &[]),
                false => {
                    label.line(out, &self.prefix, &value, &brief_count_remarks(row, &self.run))
                }
            }
        }
    }

    /// Writes the metrics that have a row. In a whole run, a blank line starts each block.
    fn write_metrics(&mut self, out: &mut Vec<u8>, sample: &Sample, is_whole: bool) {
        let metrics = &sample.metrics;
        if is_whole || !self.metrics.as_ref().is_some_and(|layout| layout.fits(metrics)) {
            let layout = self.metrics.insert(MetricLayout::new(metrics, is_whole));
            let helpers = layout.outline.left_out.iter();
            self.helpers.extend(helpers.map(|&index| metrics[index].info.name.clone()));
        }
        let Some(MetricLayout { outline, labels, .. }) = &self.metrics else { return };
        let (mut block, mut has_row) = (None, None);
        for (at, (entry, label)) in outline.entries.iter().zip(labels).enumerate() {
            let row = &metrics[entry.index];
            let is_folded = row.scaled.is_none() && self.undefined.add(row, sample);
            let with_value = || outline.has_row(|index| metrics[index].scaled.is_some());
            if is_folded && !has_row.get_or_insert_with(with_value)[at] {
                continue;
            }
            if is_whole && block.replace(entry.block) != Some(entry.block) {
                out.push(b'\n');
            }
            let value = match row.scaled {
                Some(value) => label.unit.real(value),
                None => label.missing("undefined"),
            };
            let is_plain = row.why.is_none()
                && row.spread.is_none()
                && row.threshold != Some(true)
                && row.trust.is_none()
                && row.caveats.is_empty();
            if is_plain || is_folded {
                label.line(out, &self.prefix, &value, &[]);
                continue;
            }
            let mut remarks = metric_remarks(row);
            if row.threshold == Some(true) {
                remarks.insert(0, format!("<== {CROSSED}"));
                self.crossed.insert(row.info.label().into_owned(), row.info.clone());
            }
            label.line(out, &self.prefix, &value, &remarks);
        }
        self.undefined.end_sample();
    }
}

impl SampleFormat for Samples {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        let is_whole = sample.time.is_none() && sample.scope.is_none() && sample.cgroup.is_none();
        // A summary, or another run, follows the intervals.
        if is_whole || self.previous.is_some_and(|(time, _)| sample.time < time) {
            self.write_undefined(out);
        }
        self.locate(sample);
        let lines = sample.counts.len() + sample.metrics.len();
        let previous = self.previous.replace((sample.time, lines));
        if is_whole || !self.counts.as_ref().is_some_and(|layout| layout.fits(&sample.counts)) {
            let names = known_times(sample).filter(|_| is_whole).map(|it| time_name(it.0));
            self.counts = Some(CountLayout::new(&sample.counts, &names.collect_vec()));
        }
        let mut footer = Vec::new();
        if sample.time.is_none() && !is_whole {
            times(&mut footer, sample, &[b' '; 9], Widths(2, 9));
        }
        if let Some(failure) = failure(sample) {
            writeln!(footer, "{}", Printable(&failure))?;
        }
        // Comparing two empty lists would call `memcmp` on dangling pointers, which is slow.
        let has_footer = !footer.is_empty() || !self.footer.is_empty();
        if is_whole || has_footer && footer != self.footer {
            self.write_footer(out);
            self.footer = footer;
        }
        if is_whole || previous != Some((sample.time, 1)) {
            out.push(b'\n');
        }
        if let Some(layout) = &self.counts {
            self.write_counts(out, sample, layout);
            if is_whole {
                times(out, sample, &[], layout.widths);
            }
        }
        self.write_metrics(out, sample, is_whole);
        if is_whole {
            self.write_undefined(out);
        }
        Ok(())
    }

    fn end_interval(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let lines = self.undefined.take_new();
        self.write_folded(out, lines);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.write_undefined(out);
        self.write_footer(out);
        if let Some(sentence) = left_out(self.helpers.len()) {
            writeln!(out, "\n{sentence}")?;
        }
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
