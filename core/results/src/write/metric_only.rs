//! `--metric-only`: a line for each sample, with a column for each metric.

use std::io::{self, Write};

use indexmap::IndexSet;

use super::perf::{self, BlockFormat};
use super::text::{self, Printable};
use crate::{MetricRow, Run, Sample};

/// Room for a value in the hundreds of millions, so that live intervals stay aligned.
const MIN_WIDTH: usize = 14;
const TIME_WIDTH: usize = 16;

/// The headings of the metrics. On a hybrid CPU a scope may have only some of them.
#[derive(Debug)]
pub struct Columns(IndexSet<String>);

impl Columns {
    pub fn of(samples: &[Sample]) -> Self {
        let rows = samples.iter().flat_map(|sample| &sample.metrics);
        Self(rows.map(|row| perf::metric_heading(&row.info)).collect())
    }

    pub fn headings(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The sample's metric in each column.
    pub fn rows<'a>(&self, sample: &'a Sample) -> Vec<Option<&'a MetricRow>> {
        let mut rows = vec![None; self.0.len()];
        for row in &sample.metrics {
            if let Some(column) = self.0.get_index_of(&perf::metric_heading(&row.info)) {
                rows[column] = Some(row);
            }
        }
        rows
    }
}

/// The aligned form, for people.
#[derive(Debug, Default)]
pub struct Table {
    /// Those whose headings have been written.
    columns: Option<Columns>,
    is_timed: bool,
    /// Of the scope and the cgroup together.
    location_width: usize,
}

fn location(sample: &Sample) -> String {
    let cpus = sample.cpus.map(|cpus| format!("{cpus:>4}"));
    let parts = [sample.scope.as_deref(), cpus.as_deref(), sample.cgroup.as_deref()];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

fn location_heading(sample: &Sample) -> String {
    let (cpus, cgroup) = (sample.cpus.map(|_| "ctrs"), sample.cgroup.as_ref().map(|_| "cgroup"));
    let width = sample.scope.as_ref().map_or(0, |scope| scope.len());
    let kind = perf::scope_kind(sample).map(|kind| format!("{kind:<width$}"));
    Vec::from_iter([kind.as_deref(), cpus, cgroup].into_iter().flatten()).join(" ")
}

impl Table {
    pub fn new(out: &mut Vec<u8>, run: &Run) -> Self {
        let runs = run.repeats.map(|runs| format!(" (mean of {runs} runs)")).unwrap_or_default();
        if let Some(subject) = &run.subject {
            out.extend(format!("Counts for {}{runs}\n\n", Printable(subject)).bytes());
        }
        Self::default()
    }

    fn line(
        &self,
        out: &mut Vec<u8>,
        [time, location]: [&str; 2],
        cells: impl Iterator<Item = String>,
    ) -> io::Result<()> {
        if self.is_timed {
            write!(out, "{time:>TIME_WIDTH$} ")?;
        }
        write!(out, "{:<1$}", Printable(location), self.location_width)?;
        for (cell, heading) in cells.zip(self.columns.iter().flat_map(Columns::headings)) {
            write!(out, "  {:>1$}", Printable(&cell), heading.chars().count().max(MIN_WIDTH))?;
        }
        writeln!(out)
    }
}

impl BlockFormat for Table {
    fn block(&mut self, out: &mut Vec<u8>, samples: &[Sample]) -> io::Result<()> {
        let first = &samples[0];
        if self.columns.is_none() {
            let (columns, heading) = (Columns::of(samples), location_heading(first));
            let widths = samples.iter().map(|sample| location(sample).chars().count());
            let headings = Vec::from_iter(columns.headings().map(String::from));
            self.location_width = widths.fold(heading.len(), usize::max);
            (self.columns, self.is_timed) = (Some(columns), first.time.is_some());
            // As in perf, a script can skip the headings of intervals as a comment.
            let time = format!("#{:>1$}", "time", TIME_WIDTH - 1);
            self.line(out, [&time, &heading], headings.into_iter())?;
        }
        for sample in samples {
            let time = sample.time.map(|time| format!("{time:.9}")).unwrap_or_default();
            let value = |row: Option<&MetricRow>| match row.map(|row| row.scaled) {
                None => "-".to_owned(),
                Some(None) => "undefined".to_owned(),
                Some(Some(value)) => text::decimals(value, 2),
            };
            let values = self.columns.iter().flat_map(|it| it.rows(sample)).map(value);
            self.line(out, [&time, &location(sample)], values)?;
        }
        if let Some(seconds) = first.duration.filter(|_| first.time.is_none()) {
            writeln!(out, "\n{seconds:18.9} seconds time elapsed")?;
        }
        Ok(())
    }
}
