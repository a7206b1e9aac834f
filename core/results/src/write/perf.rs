//! The options of `perf stat` that shape its output, and what its formats have in common.

use std::collections::HashMap;
use std::{fmt, io};

use indexmap::IndexMap;
use itertools::Itertools;

use super::run_table::WithRunTable;
use super::ungrouped::Ungrouped;
use super::{SampleFormat, metric_only, perf_csv, perf_json, table, text};
use crate::evaluation::EventName;
use crate::{Absence, CountRow, MetricInfo, MetricRow, Reason, Run, Sample};

/// Which of perf's formats is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PerfSyntax<'a> {
    /// A table for people.
    #[default]
    Table,
    /// `-x`: perf's columns, with this separator. As in perf, `\t` stands for a tab.
    Separated(&'a str),
    /// `-j`: perf's JSON, with one object a line.
    Json,
}

/// The options of `perf stat` that shape its output. The default is the plain table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PerfOptions<'a> {
    /// The table, `-x` or `-j`.
    pub syntax: PerfSyntax<'a>,
    /// `--metric-only`: a line for each sample, with a column for each metric.
    pub metric_only: bool,
    /// `-r`: `-x` and `-j` give each count's variance, however many runs were kept.
    pub repeated: bool,
    /// `--summary`: with `-x`, the counts of the whole run have `summary` in place of a time.
    pub summary: bool,
    /// `--table`: the table ends with the elapsed time of each run.
    pub run_table: bool,
    /// `--no-big-num`: the table has no thousands marks.
    pub no_big_num: bool,
}

impl PerfOptions<'_> {
    pub(super) fn format(self, out: &mut Vec<u8>, run: &Run) -> Box<dyn SampleFormat> {
        let mut table: Box<dyn SampleFormat> = match self.syntax {
            PerfSyntax::Separated(separator) => {
                return Blocks::of(perf_csv::Lines::new(separator, self));
            }
            PerfSyntax::Json => return Blocks::of(perf_json::Lines::new(self)),
            PerfSyntax::Table if self.metric_only => Blocks::of(metric_only::Table::new(out, run)),
            PerfSyntax::Table => Box::new(table::Samples::new(out, run)),
        };
        if self.no_big_num {
            table = Box::new(Ungrouped(table));
        }
        if self.run_table { Box::new(WithRunTable::new(table)) } else { table }
    }
}

/// A format that needs all the scopes of an interval or run at once.
pub trait BlockFormat: fmt::Debug + Send + 'static {
    /// There is at least one sample.
    fn block(&mut self, out: &mut Vec<u8>, samples: &[Sample]) -> io::Result<()>;
}

#[derive(Debug)]
struct Blocks<F> {
    format: F,
    samples: Vec<Sample>,
}

impl<F: BlockFormat> Blocks<F> {
    fn of(format: F) -> Box<dyn SampleFormat> {
        Box::new(Self { format, samples: Vec::new() })
    }
}

impl<F: BlockFormat> SampleFormat for Blocks<F> {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        let ends = |first: &Sample| {
            first.time != sample.time
                || (&first.scope, &first.cgroup) == (&sample.scope, &sample.cgroup)
        };
        if self.samples.first().is_some_and(ends) {
            self.end_interval(out)?;
        }
        self.samples.push(sample.clone());
        Ok(())
    }

    fn end_interval(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if !self.samples.is_empty() {
            self.format.block(out, &self.samples)?;
            self.samples.clear();
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.end_interval(out)
    }
}

/// One line of `-x` or `-j`.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub sample: &'a Sample,
    pub count: Option<&'a CountRow>,
    pub metric: Option<&'a MetricRow>,
}

/// The lines in perf's order: by scope for groups of CPUs, but by event for CPUs and threads.
pub fn lines(samples: &[Sample]) -> Vec<Line<'_>> {
    let mut all = Vec::new();
    for samples in samples.chunk_by(|a, b| a.cgroup == b.cgroup) {
        let lines = samples.iter().flat_map(lines_of);
        if samples[0].cpus.is_some() {
            all.extend(lines);
            continue;
        }
        let mut by_event = IndexMap::<_, Vec<Line<'_>>>::new();
        let mut copies = HashMap::<_, usize>::new();
        let mut key = None;
        for line in lines {
            // A metric without a count stays below the line before it.
            if let Some(count) = line.count {
                let copy = copies.entry((&line.sample.scope, &count.event)).or_default();
                *copy += 1;
                key = Some((&count.event, *copy));
            }
            by_event.entry(key).or_default().push(line);
        }
        all.extend(by_event.into_values().flatten());
    }
    all
}

/// As in perf, a count's first metric shares its line, and the others follow it.
fn lines_of(sample: &Sample) -> Vec<Line<'_>> {
    let counts = sample.counts.iter().filter(|_| !sample.metrics.is_empty());
    let names = Vec::from_iter(counts.map(|row| EventName::new(&row.event)));
    let mut by_count = sample.metrics.iter().into_group_map_by(|row| count_of(&row.info, &names));
    let mut lines = Vec::new();
    for position in (0..sample.counts.len()).map(Some).chain([None]) {
        let mut metrics = by_count.remove(&position).into_iter().flatten();
        if let Some(count) = position.map(|at| &sample.counts[at]) {
            lines.push(Line { sample, count: Some(count), metric: metrics.next() });
        }
        lines.extend(metrics.map(|row| Line { sample, count: None, metric: Some(row) }));
    }
    lines
}

/// The position of the first of a metric's events that has a row. A rate is not about its clock.
fn count_of(metric: &MetricInfo, counts: &[EventName]) -> Option<usize> {
    let events = metric.events.iter().map(|event| EventName::new(event));
    events.sorted_by_key(|event| (event.is_time(), !event.is_clock())).find_map(|event| {
        let core_type = event.core_type.as_ref().or(metric.pmu.as_ref());
        counts.iter().position(|count| {
            (count.body == event.body || count.is_clock() && event.is_clock())
                && count.core_type.as_ref().zip(core_type).is_none_or(|(a, b)| a == b)
        })
    })
}

/// What perf calls the kind of a sample's scope.
pub fn scope_kind(sample: &Sample) -> Option<&'static str> {
    let scope = sample.scope.as_deref()?;
    let levels = scope.replace(|c: char| c.is_ascii_digit() || c == '-', "");
    Some(match (sample.cpus, levels.as_str()) {
        (None, "CPU") if !scope.contains('-') => "cpu",
        (None, _) => "thread",
        (_, "N") => "node",
        (_, "S") => "socket",
        (_, "SD") => "die",
        (_, "SDCLS") => "cluster",
        (_, "SDLID") => "cache",
        _ => "core",
    })
}

/// What stands in place of a missing count.
pub fn absence(row: &CountRow) -> &'static str {
    if row.is_unsupported() { "<not supported>" } else { "<not counted>" }
}

/// The share of its enabled time that a count ran. In perf that is 100 if it was never enabled.
pub fn percent_running(sample: &Sample, row: &CountRow) -> String {
    let was_kept_off = |why: &Reason| {
        why.absence() == Some(Absence::NoCounter)
            || *why == Reason::from(Absence::NotCounted) && sample.cgroup.is_none()
    };
    let unknown = if row.why.as_ref().is_some_and(was_kept_off) { 0.0 } else { 1.0 };
    text::percent(row.running.unwrap_or(unknown))
}

/// The spread in percent. A missing count has perf's 0, and a count of one run has none.
pub fn variance(row: &CountRow) -> Option<String> {
    row.spread.or(row.value.is_none().then_some(0.0)).map(text::percent)
}

/// The unit and the name, as perf joins them.
pub fn metric_heading(info: &MetricInfo) -> String {
    format!("{}  {}", info.unit, info.label()).trim_start().to_owned()
}
