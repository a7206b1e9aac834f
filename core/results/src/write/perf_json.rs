//! The objects of `perf stat -j`, for scripts that were written for perf.

use std::io::{self, Write};

use itertools::Itertools;
use serde_json::Value;

use super::perf::{self, BlockFormat, Line, PerfOptions};
use super::text;
use crate::{CountRow, MetricRow, Number, Sample};

/// The decimals of perf's values.
const DECIMALS: usize = 6;

#[derive(Debug)]
pub struct Lines {
    repeated: bool,
    metric_only: bool,
}

/// Members in perf's order and with its spacing, for scripts that match the text.
#[derive(Default)]
struct Object(Vec<String>);

impl Object {
    /// The time and the scope.
    fn of(sample: &Sample) -> Self {
        let mut object = Self::default();
        if let Some(time) = sample.time {
            object.number("interval", format_args!("{time:.9}"));
        }
        match (perf::scope_kind(sample), sample.scope.as_deref()) {
            (Some("cpu"), Some(scope)) => object.text("cpu", scope.trim_start_matches("CPU")),
            (Some(kind), Some(scope)) => object.text(kind, scope),
            _ => {}
        }
        if let Some(cpus) = sample.cpus {
            // perf has renamed the first to the second, and a script knows only one of them.
            object.number("aggregate-number", cpus);
            object.number("counters", cpus);
        }
        object
    }

    fn number(&mut self, key: &str, value: impl std::fmt::Display) {
        self.0.push(format!("{} : {value}", Value::from(key)));
    }

    fn text(&mut self, key: &str, value: &str) {
        self.number(key, Value::from(value));
    }

    fn cgroup(&mut self, sample: &Sample) {
        sample.cgroup.iter().for_each(|name| self.text("cgroup", name));
    }

    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        writeln!(out, "{{{}}}", self.0.iter().format(", "))
    }
}

fn metric_value(row: &MetricRow, undefined: &str) -> String {
    row.scaled.map_or_else(|| undefined.to_owned(), |value| text::decimals(value, DECIMALS))
}

impl Lines {
    pub fn new(PerfOptions { repeated, metric_only, .. }: PerfOptions<'_>) -> Self {
        Self { repeated, metric_only }
    }

    fn add_count(&self, object: &mut Object, sample: &Sample, row: &CountRow) {
        let value = match row.value {
            Some(Number::Whole(whole)) => format!("{whole}.{:0DECIMALS$}", 0),
            Some(Number::Real(real)) => text::decimals(real, DECIMALS),
            None => perf::absence(row).to_owned(),
        };
        object.text("counter-value", &value);
        object.text("unit", &row.unit);
        object.text("event", &row.event);
        object.cgroup(sample);
        if self.repeated {
            object.number("variance", perf::variance(row).as_deref().unwrap_or("null"));
        }
        object.number("event-runtime", row.running_ns.unwrap_or(0));
        object.number("pcnt-running", perf::percent_running(sample, row));
    }

    fn line(&self, Line { sample, count, metric }: Line<'_>) -> Object {
        let mut object = Object::of(sample);
        match count {
            Some(row) => self.add_count(&mut object, sample, row),
            None => object.cgroup(sample),
        }
        if let Some(row) = metric {
            object.text("metric-value", &metric_value(row, "nan"));
            object.text("metric-unit", &perf::metric_heading(&row.info));
            if let Some(is_crossed) = row.threshold {
                object.text("metric-threshold", if is_crossed { "bad" } else { "good" });
            }
        }
        object
    }
}

fn metrics(sample: &Sample) -> Object {
    let mut object = Object::of(sample);
    object.cgroup(sample);
    for row in &sample.metrics {
        object.text(&perf::metric_heading(&row.info), &metric_value(row, "none"));
    }
    object
}

impl BlockFormat for Lines {
    fn block(&mut self, out: &mut Vec<u8>, samples: &[Sample]) -> io::Result<()> {
        match self.metric_only {
            true => samples.iter().try_for_each(|sample| metrics(sample).write(out)),
            false => perf::lines(samples).into_iter().try_for_each(|it| self.line(it).write(out)),
        }
    }
}
