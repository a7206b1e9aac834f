//! The columns of `perf stat -x`, for scripts that were written for perf.

use std::io::{self, Write};

use itertools::Itertools;

use super::csv::cell;
use super::metric_only::Columns;
use super::perf::{self, BlockFormat, Line, PerfOptions};
use super::text::{self, Printable};
use crate::{CountRow, MetricRow, Number, Sample};

#[derive(Debug)]
pub struct Lines {
    separator: String,
    repeated: bool,
    summary: bool,
    metric_only: bool,
    /// Those of `--metric-only`, once their headings are written.
    columns: Option<Columns>,
}

/// The time, the scope and its number of CPUs.
fn prefix(sample: &Sample) -> Vec<String> {
    let mut prefix = Vec::from_iter(sample.time.map(|time| format!("{time:.9}")));
    prefix.extend(sample.scope.as_deref().map(|name| cell(name).into()));
    prefix.extend(sample.cpus.map(|cpus| cpus.to_string()));
    prefix
}

fn metric_value(row: Option<&MetricRow>) -> String {
    row.and_then(|row| row.scaled).map(|value| value.to_string()).unwrap_or_default()
}

impl Lines {
    pub fn new(separator: &str, options: PerfOptions<'_>) -> Self {
        let PerfOptions { repeated, summary, metric_only, .. } = options;
        let separator = if separator == r"\t" { "\t" } else { separator }.to_owned();
        Self { separator, repeated, summary, metric_only, columns: None }
    }

    /// The columns from the value to the share of time run.
    fn count_columns(&self, sample: &Sample, row: &CountRow) -> Vec<String> {
        let value = match row.value {
            Some(Number::Real(real)) if row.unit.is_empty() => text::decimals(real, 0),
            Some(Number::Real(real)) => text::decimals(real, 2),
            Some(Number::Whole(whole)) => whole.to_string(),
            None => perf::absence(row).to_owned(),
        };
        // As in perf, the commas of an event's terms are not quoted.
        let mut columns = vec![value, cell(&row.unit).into(), row.event.to_string()];
        columns.extend(sample.cgroup.as_deref().map(|name| cell(name).into()));
        if self.repeated {
            columns.push(perf::variance(row).map(|percent| percent + "%").unwrap_or_default());
        }
        columns.push(row.running_ns.unwrap_or(0).to_string());
        columns.push(perf::percent_running(sample, row));
        columns
    }

    fn write(&self, out: &mut Vec<u8>, columns: &[String]) -> io::Result<()> {
        writeln!(out, "{}", columns.iter().map(|it| Printable(it)).format(&self.separator))
    }

    fn line(&self, out: &mut Vec<u8>, Line { sample, count, metric }: Line<'_>) -> io::Result<()> {
        let is_summary = self.summary && sample.time.is_none();
        let mut columns = Vec::from_iter(is_summary.then(|| "summary".to_owned()));
        columns.extend(prefix(sample));
        columns.extend(match count {
            Some(row) => self.count_columns(sample, row),
            None => vec![String::new(); self.count_columns(sample, &CountRow::default()).len()],
        });
        let heading = metric.map(|row| perf::metric_heading(&row.info)).unwrap_or_default();
        columns.extend([metric_value(metric), cell(&heading).into_owned()]);
        self.write(out, &columns)
    }

    /// As in perf, the separator ends each column of `--metric-only`, even the last.
    fn metrics(&mut self, out: &mut Vec<u8>, samples: &[Sample]) -> io::Result<()> {
        if self.columns.is_none() {
            let (columns, first) = (Columns::of(samples), &samples[0]);
            let mut headings = Vec::from_iter(first.time.map(|_| "time"));
            headings.extend(
                perf::scope_kind(first).map(|it| if it == "thread" { "comm-pid" } else { it }),
            );
            headings.extend(first.cpus.map(|_| "ctrs"));
            headings.extend(first.cgroup.as_ref().map(|_| "cgroup"));
            let headings = headings.into_iter().chain(columns.headings()).chain([""]);
            self.write(out, &Vec::from_iter(headings.map(|it| cell(it).into_owned())))?;
            self.columns = Some(columns);
        }
        for sample in samples {
            let mut cells = prefix(sample);
            cells.extend(sample.cgroup.as_deref().map(|name| cell(name).into()));
            cells.extend(self.columns.iter().flat_map(|it| it.rows(sample)).map(metric_value));
            cells.push(String::new());
            self.write(out, &cells)?;
        }
        Ok(())
    }
}

impl BlockFormat for Lines {
    fn block(&mut self, out: &mut Vec<u8>, samples: &[Sample]) -> io::Result<()> {
        match self.metric_only {
            true => self.metrics(out, samples),
            false => perf::lines(samples).into_iter().try_for_each(|line| self.line(out, line)),
        }
    }
}
