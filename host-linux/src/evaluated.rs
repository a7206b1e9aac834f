//! Counts with their metrics, as a `Meter`'s region and a named region both give them.

use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use truecount_core::event::Tool;
use truecount_core::metric::{Program, Undefined, Value};
use truecount_core::{Absence, Count};
use truecount_results::{Caveat, MetricInfo, Run, Sample};

use crate::aggregation::Aggregates;
use crate::binding::{Counted, Metrics};
use crate::{Aggregation, Obstacle, Plan, samples};

fn metrics(plan: &Plan) -> &Metrics {
    plan.metrics.as_ref().expect("a request's plan has its metrics, even if they are none")
}

/// The memory in which a plan's metrics are evaluated.
#[derive(Debug)]
pub(crate) struct Buffers {
    inputs: Vec<Option<f64>>,
    scratch: Vec<u8>,
}

impl Buffers {
    /// Also gives room for the values: one for each output of the program.
    pub fn new(plan: &Plan) -> (Self, Vec<Option<Value>>) {
        let program = metrics(plan).evaluator.program();
        let (inputs, scratch) =
            (vec![None; program.slots().len()], vec![0; program.scratch_bytes()]);
        (Self { inputs, scratch }, vec![None; program.outputs().len()])
    }

    pub fn evaluate(&mut self, counted: &Counted<'_>, values: &mut [Option<Value>]) {
        let metrics = metrics(counted.plan);
        let program = metrics.evaluator.program();
        for (view, outputs) in &metrics.by_view {
            for (input, value) in self.inputs.iter_mut().zip(metrics.read(counted, view)) {
                *input = value.and_then(Result::ok);
            }
            let evaluated = program.evaluate(&self.inputs, &mut self.scratch);
            let evaluated = evaluated.expect("the buffers are sized for the program");
            outputs.iter().for_each(|&output| values[output] = evaluated.get(output));
        }
    }
}

/// What the samples of a plan have in common.
pub(crate) fn describe(plan: &Plan, subject: String, obstacles: &[Obstacle]) -> Run {
    let notes = plan.notes().into_iter().chain(obstacles.iter().map(Obstacle::advice));
    let notes = notes.unique().collect();
    Run { subject: Some(subject), machine: plan.machine.info(), notes, ..Run::default() }
}

/// Counts, and the values that [`Buffers::evaluate`] gave for them. `Display` has a line for each.
#[derive(Clone, Copy)]
pub(crate) struct Evaluated<'a> {
    pub counted: Counted<'a>,
    pub values: &'a [Option<Value>],
}

impl<'a> Evaluated<'a> {
    fn program(self) -> Program<'a> {
        metrics(self.counted.plan).evaluator.program()
    }

    pub fn duration(self) -> Option<Duration> {
        self.counted.time(Tool::Duration, 0)
    }

    pub fn counts(self) -> impl Iterator<Item = (&'a str, Count)> {
        let events = self.counted.plan.events.iter().enumerate();
        events.map(move |(position, event)| (event.name(), self.counted.count(position, &[])))
    }

    pub fn count(self, spec: &str) -> Option<Result<u64, Absence>> {
        let events = self.counted.plan.listed_as(spec)?.events.clone();
        Some(self.counted.values(events, &[]).map(|value| Ok(value?.1)).sum())
    }

    pub fn metrics(self) -> impl Iterator<Item = (&'a str, Value)> {
        self.rows().map(|(_, info, value)| (info.name.as_str(), value))
    }

    fn rows(self) -> impl Iterator<Item = (usize, &'a MetricInfo, Value)> {
        let rows = metrics(self.counted.plan).evaluator.metrics();
        rows.filter_map(move |(output, info, _)| Some((output, info, self.values[output]?)))
    }

    pub fn metric(self, name: &str) -> Option<Result<f64, Undefined>> {
        let outputs = self.program().outputs().zip(self.values);
        let named = outputs.filter(|(output, _)| output.name().eq_ignore_ascii_case(name));
        named.filter_map(|(_, value)| value.map(Value::scaled)).min_by_key(Result::is_err)
    }

    pub fn contradictions(self) -> impl Iterator<Item = &'a Caveat> {
        self.counted.contradictions(true).map(|relation| relation.caveat())
    }

    fn estimate(self, output: usize) -> Option<Caveat> {
        let metrics = metrics(self.counted.plan);
        let (view, _) = metrics.by_view.iter().find(|(_, outputs)| outputs.contains(&output))?;
        let running = self.counted.estimated_from(&metrics.events[output], &view.groups)?;
        Some(Caveat::Estimate { running })
    }

    pub fn sample(self) -> Sample {
        // The fast path leaves the readings' own duration stale, and 0 would mean that nothing ran.
        let duration = self.duration().unwrap_or_default().max(Duration::from_nanos(1));
        let mut readings = self.counted.readings.to_vec();
        readings.iter_mut().for_each(|readings| readings.duration = duration);
        let whole = Aggregates::new(self.counted.plan.machine.clone(), Aggregation::Whole);
        samples::samples(Counted { readings: &readings, ..self.counted }, &whole, None).remove(0)
    }
}

impl fmt::Display for Evaluated<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, count) in self.counts() {
            match (count.value(), count.running()) {
                (Ok(value), Some(share)) if share < 1.0 => {
                    writeln!(f, "{name}: {value} (ran {:.1}% of the time)", 100.0 * share)?;
                }
                (Ok(value), _) => writeln!(f, "{name}: {value}")?,
                (Err(why), _) => writeln!(f, "{name}: {why}")?,
            }
        }
        for (output, info, value) in self.rows() {
            f.write_str(&info.label())?;
            match value.scaled() {
                Ok(value) => {
                    write!(f, ": {}", format!("{value:.3} {}", info.unit).trim_end())?;
                    self.estimate(output).map_or(Ok(()), |estimate| write!(f, " ({estimate})"))?;
                    writeln!(f)?;
                }
                Err(Undefined::Absent { slot, .. }) => {
                    let event = self.program().slot(slot).map(|slot| slot.to_string());
                    writeln!(f, ": undefined without {}", event.unwrap_or_default())?;
                }
                Err(why) => writeln!(f, ": {why}")?,
            }
        }
        self.contradictions().try_for_each(|caveat| writeln!(f, "{caveat}"))?;
        match self.duration() {
            Some(duration) => write!(f, "elapsed: {duration:?}"),
            None => write!(f, "elapsed: {}", Absence::NotCounted),
        }
    }
}
