//! Runs a workload at each size, and keeps the counts.

use truecount_core::adapter::{Disturbances, Pmu};
use truecount_core::event::Event;
use truecount_core::trace::{TraceBuffer, Traced};
use truecount_core::{Absence, Count, Fit};

use super::{Expected, trace};
use crate::{Finding, MAX_EVENTS, Session};

/// One count for each event of a measurement.
pub(crate) type Counts = heapless::Vec<Count, MAX_EVENTS>;

/// Counts up to [`MAX_EVENTS`] events during one run of `work`.
pub(crate) fn count(
    pmu: &mut dyn Pmu,
    events: &[Event],
    work: &mut dyn FnMut(),
) -> (Counts, Disturbances) {
    let mut counts = not_counted(events.len());
    let disturbances = pmu.measure(events, &mut counts, work);
    (counts, disturbances)
}

pub(crate) fn not_counted(events: usize) -> Counts {
    core::iter::repeat_n(Count::Absent(Absence::NotCounted), events.min(MAX_EVENTS)).collect()
}

/// Work whose counts grow with a size. Any `Fn(u64)` is one.
pub trait Workload {
    /// Does any set-up, then passes the work of that size to [`Stopwatch::count`].
    fn run(&self, size: u64, stopwatch: &mut Stopwatch<'_>) -> Result<(), Finding>;
}

impl<F: Fn(u64)> Workload for F {
    fn run(&self, size: u64, stopwatch: &mut Stopwatch<'_>) -> Result<(), Finding> {
        stopwatch.count(&mut || self(size));
        Ok(())
    }
}

/// A closure as a [`Workload`] that has set-up to do.
pub(crate) struct Prepared<F>(F);

impl<F: Fn(u64, &mut Stopwatch<'_>) -> Result<(), Finding>> Prepared<F> {
    pub(crate) fn new(run: F) -> Self {
        Self(run)
    }
}

impl<F: Fn(u64, &mut Stopwatch<'_>) -> Result<(), Finding>> Workload for Prepared<F> {
    fn run(&self, size: u64, stopwatch: &mut Stopwatch<'_>) -> Result<(), Finding> {
        self.0(size, stopwatch)
    }
}

/// A workload, its sizes, and the line that its counts must follow.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub(super) label: &'a str,
    pub(super) multiplier: u64,
    pub(super) expected: Expected,
    pub(super) workload: &'a dyn Workload,
    /// The workload's name, if it is not the check's.
    pub(super) workload_name: Option<&'static str>,
    /// Whether cycles are counted beside the event, to give misses per million cycles.
    pub(super) with_cycles: bool,
    /// Whether its counts come from samples, and not from the event itself.
    pub(crate) counts_samples: bool,
}

impl<'a> Stage<'a> {
    /// Sizes are 1, 2, 3 and so on times `multiplier`. Values are named `LABEL_slope` and the like.
    pub fn new(
        label: &'a str,
        multiplier: u64,
        expected: Expected,
        workload: &'a dyn Workload,
    ) -> Self {
        Self {
            label,
            multiplier: multiplier.max(1),
            expected,
            workload,
            workload_name: None,
            with_cycles: false,
            counts_samples: false,
        }
    }

    pub(crate) fn of(self, workload: &'static str) -> Self {
        Self { workload_name: Some(workload), ..self }
    }

    pub(crate) fn with_cycles(self) -> Self {
        Self { with_cycles: true, ..self }
    }
}

crate::debug_by_field!(Stage, label);

/// Counts one run of a [`Workload`].
pub struct Stopwatch<'a> {
    pmu: &'a mut dyn Pmu,
    events: &'a [Event],
    counts: &'a mut [Count],
    words: &'a mut [u64],
    disturbances: Disturbances,
    /// A loop and its size, which are counted after the workload's own work.
    pub(crate) ballast: Option<(fn(u64), u64)>,
}

/// Counts one run of a workload at that size. `words` takes its records, if it samples.
pub(super) fn run_once(
    pmu: &mut dyn Pmu,
    (events, counts): (&[Event], &mut [Count]),
    words: &mut [u64],
    (workload, size): (&dyn Workload, u64),
) -> Result<Disturbances, Finding> {
    let mut stopwatch =
        Stopwatch { pmu, events, counts, words, disturbances: Default::default(), ballast: None };
    workload.run(size, &mut stopwatch).map(|()| stopwatch.disturbances)
}

impl Stopwatch<'_> {
    /// Counts the events while `work` runs.
    pub fn count(&mut self, work: &mut dyn FnMut()) {
        self.disturbances = match self.ballast {
            None => self.pmu.measure(self.events, self.counts, work),
            Some((ballast, size)) => self.pmu.measure(self.events, self.counts, &mut || {
                work();
                ballast(size);
            }),
        };
    }

    /// Leaves the counting to `measure`, for work that the adapter cannot see, such as another
    /// process. Like [`Pmu::measure`], it writes one count for each event.
    pub fn count_with(&mut self, measure: impl FnOnce(&[Event], &mut [Count]) -> Disturbances) {
        self.disturbances = measure(self.events, self.counts);
    }

    /// Samples the first event instead. `reduce` turns the records into its count.
    pub(crate) fn sample(
        &mut self,
        configure: impl FnOnce(Event) -> Traced,
        work: &mut dyn FnMut(),
        reduce: impl FnOnce(&TraceBuffer<'_>) -> Result<u64, Finding>,
    ) -> Result<(), Finding> {
        let ([event, ..], [count, ..]) = (self.events, &mut *self.counts) else { return Ok(()) };
        let mut records = TraceBuffer::new(self.words);
        let total = core::slice::from_mut(count);
        self.disturbances = trace(self.pmu, &[configure(*event)], total, &mut records, work)?;
        if count.value().is_ok() {
            *count = Count::Measured(reduce(&records)?);
        }
        Ok(())
    }
}

crate::debug_by_field!(Stopwatch, events);

/// One measured series. Its points are in the session's buffer, event by event.
#[derive(Debug)]
pub(crate) struct Series {
    sizes: usize,
    runs: usize,
    absent: [Option<Absence>; MAX_EVENTS],
    owns_counters: bool,
    pub(crate) disturbances: Disturbances,
}

impl Series {
    /// The points of the event at that position, unless any run gave no count.
    pub(crate) fn points<'p>(
        &self,
        buffer: &'p [(u64, u64)],
        event: usize,
    ) -> Result<&'p [(u64, u64)], Finding> {
        let points = match self.absent.get(event) {
            Some(&Some(absence)) => Err(absence),
            _ => buffer.chunks_exact(self.runs).nth(event).ok_or(Absence::NotCounted),
        };
        points.map_err(|absence| Finding::absent(absence, self.owns_counters))
    }

    /// The fit of each size's smallest repeat: noise only adds counts.
    pub(crate) fn fit_of_smallest(&self, points: &[(u64, u64)]) -> Option<Fit> {
        let smallest = |size| points.iter().skip(size).step_by(self.sizes).min().copied();
        let smallest: heapless::Vec<_, 100> = (0..self.sizes).filter_map(smallest).collect();
        Fit::new(&smallest)
    }
}

impl Session<'_> {
    /// Measures every size in turn, and then repeats, so that drift affects all sizes equally.
    pub(crate) fn measure_series(
        &mut self,
        events: &[Event],
        stage: &Stage<'_>,
    ) -> Result<Series, Finding> {
        let (sizes, runs) = (self.options.sizes as usize, self.options.runs());
        let needed = runs * events.len();
        if events.len() > MAX_EVENTS {
            return Err(Finding::skip(format_args!("a series takes {MAX_EVENTS} events at most")));
        } else if needed > self.buffers.points.len() {
            return Err(Finding::skip(format_args!("the buffer must hold {needed} points")));
        }
        let (absent, disturbances) = Default::default();
        let mut series =
            Series { sizes, runs, absent, owns_counters: self.owns_counters(), disturbances };

        let mut measure = |size| {
            let mut counts = not_counted(events.len());
            run_once(self.pmu, (events, &mut counts), self.buffers.trace, (stage.workload, size))
                .map(|disturbances| (counts, disturbances))
        };
        (0..self.options.warm_ups).try_for_each(|_| measure(stage.multiplier).map(drop))?;
        for run in 0..runs {
            self.log.report.progress(run, runs);
            let size = stage.multiplier.saturating_mul((run % sizes + 1) as u64);
            let (counts, disturbances) = measure(size)?;
            series.disturbances |= disturbances;
            let places = self.buffers.points.iter_mut().skip(run).step_by(runs).take(events.len());
            for ((point, absent), count) in places.zip(&mut series.absent).zip(counts) {
                series.disturbances.multiplexed |= matches!(count, Count::Scaled { .. });
                match count.value() {
                    Ok(value) => *point = (size, value),
                    Err(absence) => *absent = Some(absence),
                }
            }
            if series.absent.iter().take(events.len()).all(Option::is_some) {
                break;
            }
        }
        Ok(series)
    }

    /// [`skip_if_withheld`](Self::skip_if_withheld) for a stage. The smallest size is tried first,
    /// since only a rare event needs the largest one to count anything.
    pub(super) fn skip_stage_if_withheld(
        &mut self,
        named: (&str, Event),
        stage: &Stage<'_>,
    ) -> bool {
        let largest = stage.multiplier.saturating_mul(self.options.sizes);
        self.is_withheld(named.1, stage.workload, stage.multiplier)
            && self.skip_if_withheld(named, stage.workload, largest)
    }
}
