//! Readings added up by aggregate, over an interval, a run or several runs.

use std::collections::BTreeMap;
use std::time::Duration;

use truecount_core::{Absence, Count};
use truecount_results::Failure;

use crate::Reading;
use crate::aggregation::{AggregateId, Aggregates};
use crate::counters::{Counters, Interval};
use crate::execs::Execs;

/// What the runs of one pass counted. Once it has held every counter, it allocates no more.
#[derive(Clone, Debug, Default)]
pub(crate) struct Readings {
    /// By event, aggregate and group.
    cells: BTreeMap<(usize, AggregateId, usize), Cell>,
    absences: Vec<Option<Absence>>,
    /// For how long counting was on.
    pub duration: Duration,
    /// Whether it was ever paused.
    pub was_paused: bool,
    /// The command's time in user mode and in the kernel.
    pub cpu_times: Option<[Duration; 2]>,
    /// The command's greatest resident set, in bytes. It belongs to one pass, and is not added up.
    pub peak_memory: Option<u64>,
    pub failure: Option<Failure>,
    pub execs: Execs,
}

/// One event in one group, over one aggregate.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cell {
    pub reading: Reading,
    /// How many counters were added up.
    pub counters: usize,
    /// Whether the kernel dropped a task from one of them.
    pub is_dropped: bool,
}

impl Readings {
    /// Replaces the readings by the last interval of the same counters.
    pub fn refill(&mut self, counters: &Counters, aggregates: &mut Aggregates, duration: Duration) {
        self.duration = duration;
        self.absences.clone_from(&counters.absences);
        self.execs.clone_from(&counters.execs);
        self.cells.values_mut().for_each(|cell| *cell = Cell::default());
        for interval in counters.intervals() {
            let key = (interval.event, aggregates.id(interval.scope), interval.group);
            let cell = self.cells.entry(key).or_default();
            *cell = Cell {
                reading: interval.added_to(cell.reading),
                counters: cell.counters + 1,
                is_dropped: cell.is_dropped || self.execs.has_dropped(interval.scope),
            };
        }
    }

    /// Adds what one more thread counted, to the one aggregate of a whole target.
    pub fn add(&mut self, interval: &Interval) {
        let key = (interval.event, AggregateId::default(), interval.group);
        let cell = self.cells.entry(key).or_default();
        (cell.reading, cell.counters) = (interval.added_to(cell.reading), cell.counters + 1);
    }

    pub fn mark_absent(&mut self, event: usize, why: Absence) {
        self.absences.resize(self.absences.len().max(event + 1), None);
        self.absences[event].get_or_insert(why);
    }

    /// Adds a later interval or run.
    pub fn extend(&mut self, later: &Self) {
        for (key, more) in &later.cells {
            let cell = self.cells.entry(*key).or_default();
            *cell = Cell {
                reading: cell.reading + more.reading,
                counters: more.counters,
                is_dropped: cell.is_dropped || more.is_dropped,
            };
        }
        self.absences.resize(self.absences.len().max(later.absences.len()), None);
        self.absences.iter_mut().zip(&later.absences).for_each(|(why, new)| *why = new.or(*why));
        self.duration += later.duration;
        self.was_paused |= later.was_paused;
        self.failure = self.failure.take().or_else(|| later.failure.clone());
        self.execs.has_gaps |= later.execs.has_gaps;
        if self.execs.dropped_at.is_empty() {
            self.execs.dropped_at.clone_from(&later.execs.dropped_at);
        }
        if let Some([user, system]) = later.cpu_times {
            let [earlier_user, earlier_system] = self.cpu_times.unwrap_or_default();
            self.cpu_times = Some([earlier_user + user, earlier_system + system]);
        }
    }

    /// Whether any event was kept off the counters for part of its time.
    pub fn was_multiplexed(&self) -> bool {
        self.cells.values().any(|cell| cell.reading.running < cell.reading.enabled)
    }

    /// Whether any copy of any count is scaled up.
    pub fn has_estimate(&self) -> bool {
        self.cells.values().any(|cell| matches!(cell.reading.count(), Count::Scaled { .. }))
    }

    /// The aggregates whose target ran while it was counted.
    pub fn active(&self) -> impl Iterator<Item = AggregateId> {
        self.cells.iter().filter(|(_, cell)| cell.reading.enabled > 0).map(|(key, _)| key.1)
    }

    /// Whether the event has a counter in any aggregate.
    pub fn has(&self, event: usize) -> bool {
        let mut from_here = self.cells.range((event, AggregateId::default(), 0)..);
        from_here.next().is_some_and(|(key, _)| key.0 == event)
    }

    pub fn absence(&self, event: usize) -> Option<Absence> {
        *self.absences.get(event)?
    }

    /// An event's cell in each of its groups.
    pub fn copies(&self, id: AggregateId, event: usize) -> impl Iterator<Item = (usize, Cell)> {
        let copies = self.cells.range((event, id, 0)..=(event, id, usize::MAX));
        copies.map(|(&(_, _, group), &cell)| (group, cell))
    }
}
