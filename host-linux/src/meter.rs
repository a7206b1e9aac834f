//! Counts and metrics for a region of the caller's own code.

use std::marker::PhantomData;
use std::panic::RefUnwindSafe;
use std::time::{Duration, Instant};
use std::{fmt, io};

use truecount_core::metric::{Undefined, Value};
use truecount_core::{Absence, Count};
use truecount_results::{Caveat, Run, Sample};

use crate::binding::Counted;
use crate::evaluated::{Buffers, Evaluated, describe};
use crate::fast_path::FastPath;
use crate::{Aggregation, Error, Obstacle, Plan, Request, Stat, Target};

/// Measures regions of code. Measuring allocates nothing.
///
/// It counts the thread that opened it, without any threads that a region starts or hands work to.
/// With [`Target::ThisProcess`] it counts every thread.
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
    buffers: Buffers,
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
        let (buffers, values) = Buffers::new(&plan);
        let mut stat = Stat::new(plan);
        stat.attach(None)?;
        stat.start()?;
        Ok(Self {
            obstacles: stat.obstacles(),
            state: State { fast_path: FastPath::new(&stat), stat, values },
            buffers,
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

    /// What a writer of [samples](Region::sample) says of them all: the subject, machine and notes.
    pub fn describe(&self) -> Run {
        describe(self.plan(), self.plan().options.subject(), &self.obstacles)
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
        self.buffers.evaluate(&counted, values);
    }
}

/// What one region of code cost. `Display` gives a line for each count and metric, and says
/// whose events were counted.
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

    fn evaluated(self) -> Evaluated<'a> {
        Evaluated { counted: self.counted(), values: &self.state.values }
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
        self.evaluated().count(spec)
    }

    /// Each metric's name and value. On a hybrid CPU it comes once for each core type.
    pub fn metrics(&self) -> impl Iterator<Item = (&'a str, Value)> + use<'a> {
        self.evaluated().metrics()
    }

    /// A metric's value in its unit, or `None` if no such metric was asked for. On a hybrid CPU a
    /// formula that names no core type takes the counts of all of them together. Any other gives
    /// its value on the first core type on which it is defined.
    pub fn metric(&self, name: &str) -> Option<Result<f64, Undefined>> {
        self.evaluated().metric(name)
    }

    /// Whether events were multiplexed, so that counts and metrics are estimates.
    pub fn is_estimate(&self) -> bool {
        !self.is_fast && self.counted().readings[0].has_estimate()
    }

    /// A caveat for each set of counts that cannot all be right, such as more misses than accesses.
    pub fn contradictions(&self) -> impl Iterator<Item = &'a Caveat> + use<'a> {
        self.evaluated().contradictions()
    }

    /// Its counts and metrics, for the writers of `truecount-results`. This allocates.
    pub fn sample(&self) -> Sample {
        self.evaluated().sample()
    }

    /// The count and the reading of each event of the first listed spec.
    #[cfg(feature = "criterion-0_8")]
    pub(crate) fn first_listed(&self) -> impl Iterator<Item = (Count, crate::Reading)> + use<'a> {
        let counted = self.counted();
        self.plan().listed[0].events.clone().map(move |event| {
            let reading = counted.choose(event, &[]).map(|chosen| chosen.cell.reading);
            (counted.count(event, &[]), reading.unwrap_or_default())
        })
    }
}

impl fmt::Display for Region<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\ncounted: {}", self.evaluated(), self.plan().options.subject())?;
        match self.plan().target() {
            Target::ThisThread => f.write_str(" (Target::ThisProcess counts every thread)"),
            _ => Ok(()),
        }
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
