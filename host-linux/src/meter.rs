//! Counts and metrics for a region of the caller's own code.

use std::marker::PhantomData;
use std::panic::RefUnwindSafe;
use std::time::{Duration, Instant};
use std::{fmt, io};

use truecount_core::metric::{Program, Undefined, Value};
use truecount_core::{Absence, Count};
use truecount_results::{Caveat, MetricInfo};

use crate::binding::{Counted, Metrics};
use crate::fast_path::FastPath;
use crate::{Aggregation, Error, Obstacle, Plan, Request, Stat, Target};

/// Measures regions of code on the thread that opened it, without any threads that they start.
/// Measuring allocates nothing.
///
/// ```
/// use truecount_linux::Meter;
///
/// let mut meter = Meter::builder().events("page-faults").metrics("IPC").open()?;
/// let (sum, region) = meter.measure(|| vec![1_u64; 1 << 20].iter().sum::<u64>())?;
/// println!("{region}");
/// if let Some(Ok(faults)) = region.count("page-faults") {
///     println!("{} bytes for each fault", (8 << 20) / faults.max(1));
/// }
/// if let Some(Ok(ipc)) = region.metric("IPC") {
///     println!("{sum} at {ipc:.2} instructions a cycle");
/// }
/// # Ok::<(), truecount_linux::Error>(())
/// ```
#[derive(Debug)]
pub struct Meter {
    state: State,
    obstacles: Vec<Obstacle>,
    inputs: Vec<Option<f64>>,
    scratch: Vec<u8>,
    /// The counters stay with the thread that opened them.
    not_send: PhantomData<*const ()>,
}

/// The part of a meter that a region borrows, and that other threads may see.
#[derive(Debug)]
struct State {
    stat: Stat,
    fast_path: FastPath,
    /// One for each output of the program.
    values: Vec<Option<Value>>,
}

/// A region only reads numbers, and never reaches the thread that a `Stat` may own.
impl RefUnwindSafe for State {}

fn metrics(plan: &Plan) -> &Metrics {
    plan.metrics.as_ref().expect("a request's plan has its metrics, even if they are none")
}

impl Meter {
    /// Starts with no event and no metric.
    pub fn builder<'a>() -> Request<'a> {
        Request::default()
    }

    /// A region has one sample and one pass, whatever the request said.
    pub(crate) fn new(mut plan: Plan) -> Result<Self, Error> {
        if matches!(plan.target(), Target::Cgroups(..)) {
            return Err(Error::Usage("a Meter has one sample: count cgroups with Stat".into()));
        }
        (plan.options.aggregation, plan.options.no_multiplex) = (Aggregation::Whole, false);
        let program = metrics(&plan).evaluator.program();
        let (inputs, values) =
            (vec![None; program.slots().len()], vec![None; program.outputs().len()]);
        let scratch = vec![0; program.scratch_bytes()];
        let mut stat = Stat::new(plan);
        stat.attach(None)?;
        stat.start()?;
        Ok(Self {
            obstacles: stat.obstacles(),
            state: State { fast_path: FastPath::new(&stat), stat, values },
            inputs,
            scratch,
            not_send: PhantomData,
        })
    }

    /// Its events and groups.
    pub fn plan(&self) -> &Plan {
        self.state.stat.plan()
    }

    /// What made events absent or confined them to user space, with the remedies.
    pub fn obstacles(&self) -> &[Obstacle] {
        &self.obstacles
    }

    /// Whether counters are read from their registers, with no system call.
    pub fn reads_in_user_space(&self) -> bool {
        self.state.stat.counters.reads_in_user_space()
    }

    /// Runs `work`, and gives its result and what it cost.
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<(T, Region<'_>)> {
        self.start()?;
        let result = std::hint::black_box(work());
        Ok((result, self.stop()?))
    }

    /// Begins a region.
    #[inline]
    pub fn start(&mut self) -> io::Result<()> {
        if self.state.fast_path.read() { Ok(()) } else { self.start_with_full_read() }
    }

    fn start_with_full_read(&mut self) -> io::Result<()> {
        let State { stat, fast_path, .. } = &mut self.state;
        stat.interval_start = Some(Instant::now());
        stat.counters.update()?;
        fast_path.arm(stat);
        // This keeps the arming out of the region. If it fails, the full read stands.
        fast_path.read();
        Ok(())
    }

    /// Ends the region that began at the last `start` or `stop`.
    #[inline]
    pub fn stop(&mut self) -> io::Result<Region<'_>> {
        let is_fast = self.state.fast_path.read();
        if !is_fast {
            self.stop_with_full_read()?;
        }
        if !self.state.values.is_empty() {
            self.evaluate(is_fast);
        }
        Ok(Region { state: &self.state, is_fast })
    }

    fn stop_with_full_read(&mut self) -> io::Result<()> {
        let State { stat, fast_path, .. } = &mut self.state;
        stat.counters.update()?;
        fast_path.deduct(stat);
        stat.end_interval();
        fast_path.arm(stat);
        Ok(())
    }

    fn evaluate(&mut self, is_fast: bool) {
        let State { stat, fast_path, values } = &mut self.state;
        let counted = Counted { fast_path: is_fast.then_some(fast_path), ..stat.last_interval() };
        let metrics = metrics(counted.plan);
        let program = metrics.evaluator.program();
        for (view, outputs) in &metrics.by_view {
            for (input, value) in self.inputs.iter_mut().zip(metrics.read(&counted, view)) {
                *input = value.and_then(Result::ok);
            }
            let evaluated = program.evaluate(&self.inputs, &mut self.scratch);
            let evaluated = evaluated.expect("the buffers are sized for the program");
            outputs.iter().for_each(|&output| values[output] = evaluated.get(output));
        }
    }
}

/// What one region of code cost. `Display` gives a line for each count and metric.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    state: &'a State,
    /// Whether the fast path read its end.
    is_fast: bool,
}

impl<'a> Region<'a> {
    #[inline]
    fn fast_path(self) -> Option<&'a FastPath> {
        self.is_fast.then_some(&self.state.fast_path)
    }

    fn counted(self) -> Counted<'a> {
        Counted { fast_path: self.fast_path(), ..self.state.stat.last_interval() }
    }

    #[inline]
    fn plan(self) -> &'a Plan {
        self.state.stat.plan()
    }

    fn program(self) -> Program<'a> {
        metrics(self.plan()).evaluator.program()
    }

    /// How long it took by the wall clock.
    pub fn duration(&self) -> Duration {
        self.fast_path().map_or_else(|| self.counted().readings[0].duration, FastPath::duration)
    }

    /// Each event's name and count: those that were listed, in order, and then the metrics' own.
    /// Clocks count nanoseconds. On a hybrid CPU each core type has a count of its own.
    #[inline]
    pub fn counts(&self) -> impl Iterator<Item = (&'a str, Count)> + use<'a> {
        let region = *self;
        self.plan().events.iter().enumerate().map(move |(position, event)| {
            let fast = region.fast_path().and_then(|path| path.counted(position));
            (event.name(), fast.map_or_else(|| region.count_at(position), Count::Measured))
        })
    }

    fn count_at(self, position: usize) -> Count {
        self.counted().count(position, &[])
    }

    /// The count of an event, by the spec that was given to [`events`](Request::events), or `None` if
    /// it was not listed. It is scaled if need be, and added up over a hybrid CPU's core types.
    ///
    /// If the kernel's side is forbidden, it is that of user space; [`Meter::obstacles`] says so.
    #[inline]
    pub fn count(&self, event: &str) -> Option<Result<u64, Absence>> {
        let fast = self.fast_path().and_then(|path| path.counted_by_spec(event));
        fast.map(Ok).or_else(|| self.sum(event))
    }

    fn sum(self, spec: &str) -> Option<Result<u64, Absence>> {
        let events = self.plan().listed_as(spec)?.events.clone();
        Some(self.counted().values(events, &[]).map(|value| Ok(value?.1)).sum())
    }

    /// Each metric's name and value. On a hybrid CPU it comes once for each core type.
    pub fn metrics(&self) -> impl Iterator<Item = (&'a str, Value)> + use<'a> {
        self.rows().map(|(_, info, value)| (info.name.as_str(), value))
    }

    fn rows(&self) -> impl Iterator<Item = (usize, &'a MetricInfo, Value)> + use<'a> {
        let (values, rows) = (&self.state.values, metrics(self.plan()).evaluator.metrics());
        rows.filter_map(move |(output, info, _)| Some((output, info, values[output]?)))
    }

    /// A metric's value in its unit, or `None` if no such metric was asked for. On a hybrid CPU a
    /// formula that names no core type takes the counts of all of them together. Any other gives
    /// its value on the first core type on which it is defined.
    pub fn metric(&self, name: &str) -> Option<Result<f64, Undefined>> {
        let outputs = self.program().outputs().zip(&self.state.values);
        let named = outputs.filter(|(output, _)| output.name().eq_ignore_ascii_case(name));
        named.filter_map(|(_, value)| value.map(Value::scaled)).min_by_key(Result::is_err)
    }

    /// Whether events were multiplexed, so that counts and metrics are estimates.
    pub fn is_estimate(&self) -> bool {
        !self.is_fast && self.counted().readings[0].has_estimate()
    }

    /// A caveat for each set of counts that cannot all be right, such as more misses than accesses.
    pub fn contradictions(&self) -> impl Iterator<Item = &'a Caveat> + use<'a> {
        self.counted().contradictions(true).map(|relation| relation.caveat())
    }

    fn estimate(&self, output: usize) -> Option<Caveat> {
        let metrics = metrics(self.plan());
        let (view, _) = metrics.by_view.iter().find(|(_, outputs)| outputs.contains(&output))?;
        let running = self.counted().estimated_from(&metrics.events[output], &view.groups)?;
        Some(Caveat::Estimate { running })
    }

    #[cfg(feature = "criterion-0_8")]
    pub(crate) fn total(&self) -> Option<f64> {
        let plan = self.plan();
        let counted = self.counted();
        let values = counted.values(plan.listed[0].events.clone(), &[]);
        let scaled = |(event, sum): (usize, u64)| sum as f64 * plan.events[event].scale_in_formulas;
        values.map(|value| value.ok().map(scaled)).sum()
    }
}

impl fmt::Display for Region<'_> {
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
        write!(f, "elapsed: {:?}", self.duration())
    }
}

impl fmt::Debug for Region<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.counts()).entries(self.metrics()).finish()
    }
}

#[cfg(test)]
mod tests {
    use truecount_results::contradictions::{Processor, Relation};

    use super::*;

    /// No healthy event contradicts another, so a clock and a rare event stand in for a pair.
    #[test]
    fn a_region_gives_the_relations_that_its_counts_break() {
        let mut meter = Meter::builder().events("task-clock,alignment-faults").open().unwrap();
        if meter.stop().unwrap().counts().any(|(_, count)| count.value().is_err()) {
            return crate::skip("software events cannot be counted here");
        }
        let processor = Processor { cores: &[], is_arm: false, encode: &|_, _| None };
        for (names, broken) in
            [(["branch-misses", "branches"], 1), (["branches", "branch-misses"], 0)]
        {
            meter.state.stat.relations = Relation::among(&names.map(Into::into), processor);
            let work = || (0..1_000_000_u64).map(std::hint::black_box).sum::<u64>();
            let (_, region) = meter.measure(work).unwrap();
            assert_eq!(region.contradictions().count(), broken, "{region}");
            assert_eq!(region.to_string().matches("branch-misses <= branches").count(), broken);
        }
    }
}
