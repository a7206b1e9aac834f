//! Sums up any number of samples in bounded memory, for plots and comparisons.

mod formulas;
mod intervals;
mod series;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use self::formulas::Witnesses;
use self::intervals::Intervals;
#[cfg(feature = "html")]
pub use self::series::{MetricSeries, Point};
use crate::{MetricInfo, MetricRow, Run, Sample, Text};

/// Counts and metrics of all scopes and runs together: 1,024 on each of 1,024 CPUs.
const MAX_ROWS: usize = 1 << 20;
/// Scopes, each counted once for each run.
const MAX_PARTS: usize = 1 << 17;
/// The two limits above, in words.
#[cfg(feature = "read")]
pub const LIMITS: &str = "1,048,576 counts and metrics, or 131,072 scopes, over all runs";
/// How many series keep their points. The others keep only their totals.
const MAX_PLOTTED: usize = 1024;
const MAX_NOTES: usize = 256;

/// A scope and a cgroup.
pub type Key = (Option<Text>, Option<Text>);

/// The ends of the first and the last interval, in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    first: f64,
    last: f64,
}

/// What the first sample of a run says about the other scopes of that run.
#[derive(Debug)]
struct Opening {
    /// Whether it is an interval, and has a scope, a cgroup and a number of CPUs.
    shape: [bool; 4],
    duration: Option<f64>,
}

impl Opening {
    fn of(sample: &Sample) -> Self {
        let Sample { time, scope, cgroup, cpus, duration, .. } = sample;
        let shape = [time.is_some(), scope.is_some(), cgroup.is_some(), cpus.is_some()];
        Self { shape, duration: *duration }
    }

    fn admits(&self, sample: &Sample) -> bool {
        let other = Self::of(sample);
        self.shape == other.shape || self.duration.zip(other.duration).is_none_or(|(a, b)| a == b)
    }
}

/// How much of the limits has been used.
#[derive(Debug, Default)]
pub struct Room {
    rows: usize,
    plots: usize,
    was_refused: bool,
}

impl Room {
    fn take_rows(&mut self, rows: usize) -> bool {
        let fits = self.rows + rows <= MAX_ROWS;
        self.rows += if fits { rows } else { 0 };
        self.was_refused |= !fits;
        fits
    }

    fn take_plot(&mut self) -> bool {
        self.plots += 1;
        self.plots <= MAX_PLOTTED
    }
}

/// One scope in one run: its intervals, the sample of the whole run, or both.
#[derive(Debug, Default)]
pub struct Part {
    pub intervals: Option<Intervals>,
    pub whole: Option<Sample>,
}

impl Part {
    /// Whether the sample belongs to the same run.
    fn goes_on_with(&self, sample: &Sample, run: Span) -> bool {
        self.summed().is_some_and(|intervals| match sample.time {
            // The first interval of a later run starts at 0, wherever it ends.
            Some(time) => {
                let last = intervals.span.last;
                time > last && time - sample.duration.unwrap_or(0.0) >= last / 2.0
            }
            None => intervals.is_summed_up_by(sample, run),
        })
    }

    /// The intervals, if the total is made from them.
    pub fn summed(&self) -> Option<&Intervals> {
        self.intervals.as_ref().filter(|_| self.whole.is_none())
    }
}

/// A summary of any number of samples in bounded memory, for comparisons and plots.
///
/// A scope's next run starts where its time starts again, or after its sample of a whole run. A
/// sample of another length that is also divided up in another way is from another run.
#[derive(Debug, Default)]
pub struct History {
    pub(crate) run: Run,
    /// By the number of the run, from 0, and the scope.
    pub(crate) parts: IndexMap<(usize, Key), Part>,
    latest_runs: HashMap<Key, usize>,
    runs: Vec<Span>,
    openings: Vec<Opening>,
    /// One description for each label, since a saved result repeats it in every row.
    infos: HashMap<String, Arc<MetricInfo>>,
    witnesses: Witnesses,
    room: Room,
    left_out: u64,
}

impl History {
    /// An empty history of a run.
    pub fn new(run: &Run) -> Self {
        Self { run: run.clone(), ..Self::default() }
    }

    /// How many samples were dropped, in whole or in part, because the history was full. It holds
    /// 1,048,576 counts and metrics, in up to 131,072 scopes, over all runs.
    pub fn left_out(&self) -> u64 {
        self.left_out
    }

    /// How many runs the samples are from.
    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    /// Adds a note that came after the first sample, unless the run has it already.
    pub fn note(&mut self, note: &str) {
        let notes = &mut self.run.notes;
        if notes.len() < MAX_NOTES && !notes.iter().any(|known| known == note) {
            notes.push(note.to_owned());
        }
    }

    /// Adds a sample.
    pub fn add(&mut self, sample: &Sample) {
        let Self { parts, latest_runs, runs, openings, infos, witnesses, room, .. } = self;
        let key = (sample.scope.clone(), sample.cgroup.clone());
        let run = match latest_runs.get(&key) {
            // Compared commands share no times, as the scopes of one run do.
            _ if !self.run.commands.is_empty() => runs.len(),
            Some(&run) if parts[&(run, key.clone())].goes_on_with(sample, runs[run]) => run,
            latest => {
                let next = latest.map_or(0, |run| run + 1);
                let admits = |&run: &usize| openings.get(run).is_none_or(|it| it.admits(sample));
                let newest = next.max(runs.len().saturating_sub(1));
                [next, newest].into_iter().find(admits).unwrap_or(runs.len())
            }
        };
        let is_new = !parts.contains_key(&(run, key.clone()));
        let rows =
            if sample.time.is_none() { sample.counts.len() + sample.metrics.len() } else { 0 };
        if is_new && (parts.len() >= MAX_PARTS || room.rows >= MAX_ROWS) || !room.take_rows(rows) {
            room.was_refused = false;
            return self.left_out += 1;
        }
        if run == runs.len() {
            runs.push(Span { first: f64::INFINITY, last: f64::NEG_INFINITY });
            openings.push(Opening::of(sample));
        }
        latest_runs.insert(key.clone(), run);
        let part = parts.entry((run, key)).or_default();
        let mut shared = |row: &MetricRow| {
            let known = infos.entry(row.info.label().into_owned()).or_insert(row.info.clone());
            if *known != row.info {
                *known = row.info.clone();
            }
            known.clone()
        };
        if let Some(time) = sample.time {
            runs[run] = Span { first: runs[run].first.min(time), last: runs[run].last.max(time) };
            let intervals = part.intervals.get_or_insert_with(|| Intervals::new(time, sample));
            intervals.add(time, sample, room, shared);
            match std::mem::take(&mut room.was_refused) {
                true => self.left_out += 1,
                false => witnesses.add(sample),
            }
        } else {
            let whole = part.whole.insert(sample.clone());
            whole.metrics.iter_mut().for_each(|row| row.info = shared(row));
            let in_intervals = part.intervals.as_ref().and_then(|it| it.heading.failure.clone());
            whole.failure = whole.failure.take().or(in_intervals);
        }
    }

    /// The total of one scope in one run.
    pub(crate) fn total(&self, run: usize, part: &Part) -> Sample {
        let summed = || Some(part.intervals.as_ref()?.total(self.runs[run]));
        let mut total = part.whole.clone().or_else(summed).unwrap_or_default();
        total.mark_estimates(|_| true);
        total
    }

    /// The elapsed, user and system time of one scope in one run.
    pub(crate) fn times(&self, run: usize, part: &Part) -> [Option<f64>; 3] {
        let times = |it: &Sample| [it.duration, it.user_time, it.system_time];
        let summed = || Some(times(&part.intervals.as_ref()?.times(self.runs[run])));
        part.whole.as_ref().map(times).or_else(summed).unwrap_or_default()
    }

    /// Whether the total is made from intervals that lack the start of the run. A scope that
    /// appears later than the others has a gap instead.
    pub(crate) fn starts_late(&self, run: usize, part: &Part) -> bool {
        part.summed().is_some_and(|it| it.starts_late && it.span.first <= self.runs[run].first)
    }

    /// One sample for each scope and run.
    ///
    /// Over intervals, a count is summed, and a level such as a temperature is averaged over time.
    /// A metric has the value that [`Self::evaluate`] found. What lacks a value in some interval is
    /// undefined.
    pub fn totals(&self) -> Vec<Sample> {
        self.parts.iter().map(|((run, _), part)| self.total(*run, part)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::series::MAX_POINTS;
    use super::*;
    use crate::{CountRow, Number};

    fn history(values: impl Iterator<Item = Option<u64>>) -> History {
        let mut history = History::default();
        for (value, time) in values.zip(1..) {
            let counts = vec![CountRow { value: value.map(Number::Whole), ..CountRow::default() }];
            history.add(&Sample { time: Some(f64::from(time)), counts, ..Sample::default() });
        }
        history
    }

    #[test]
    fn a_long_run_keeps_few_points_and_loses_neither_its_sum_nor_its_peak() {
        let history = history((0..10_000).map(|at| Some(if at == 4321 { 1000 } else { 1 })));
        let points = &history.parts[0].summed().unwrap().counts[0].plot.as_ref().unwrap().points;
        assert!((MAX_POINTS / 2..=MAX_POINTS).contains(&points.len()));
        assert_eq!(points.iter().map(|point| point.highest).fold(0.0, f64::max), 1000.0);
        assert_eq!(history.totals()[0].counts[0].value, Some(Number::Whole(10_999)));
    }

    #[test]
    fn a_sum_keeps_all_64_bits() {
        let total = history([Some(u64::MAX - 2), Some(1)].into_iter()).totals();
        assert_eq!(total[0].counts[0].value, Some(Number::Whole(u64::MAX - 1)));
    }

    #[test]
    fn a_sum_is_undefined_when_an_interval_had_no_value() {
        let partial = &history([Some(1), None].into_iter()).totals()[0].counts[0];
        assert_eq!(partial.value, None);
        assert_eq!(partial.why.as_deref(), Some("no value in 1 of 2 intervals"));
    }
}
