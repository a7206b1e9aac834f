//! What one set of counters has counted in each named region.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::izip;
use truecount_core::Absence;

use super::lock;
use crate::counters::{Counters, Interval};
use crate::readings::Readings;
use crate::user_read::{count_forks, forks};
use crate::{Error, Plan, Reading};

/// Running counters, and each region's share of their counts. A region is read only when its depth
/// leaves or reaches 0, so nothing is counted twice, and calls may end in any order.
#[derive(Debug)]
pub(super) struct Tally {
    counters: Result<Counters, Absence>,
    /// The [`forks`] of the process that opened them. In a child they still count the parent.
    opened_in: u64,
    /// Each counter's reading since it was opened.
    totals: Vec<Reading>,
    /// By the region's position.
    entries: Vec<Option<Entry>>,
}

#[derive(Debug)]
struct Entry {
    clock: Arc<Mutex<Clock>>,
    depth: u64,
    /// The calls since the depth was last 0, which `readings` does not have yet.
    open_calls: u64,
    calls: u64,
    /// The totals when the depth left 0.
    start: Vec<Reading>,
    /// Unscaled, so that a short call that missed its turn on the counters is estimated from others.
    readings: Vec<Reading>,
    /// Why a call has no counts, if one has none.
    failure: Option<Absence>,
}

/// The wall-clock time during which at least one thread was in a region.
#[derive(Debug, Default)]
pub(super) struct Clock {
    inside: u64,
    since: Option<Instant>,
    /// Up to the end of the latest call.
    pub elapsed: Duration,
}

/// One region over several tallies.
#[derive(Clone, Debug, Default)]
pub(super) struct Sum {
    pub readings: Readings,
    pub calls: u64,
    pub open_calls: u64,
}

impl Clock {
    fn enter(&mut self, now: impl FnOnce() -> Instant) {
        self.inside += 1;
        self.since.get_or_insert_with(now);
    }

    fn leave(&mut self, now: Instant) {
        self.inside -= 1;
        self.elapsed += self.since.map_or(Duration::ZERO, |since| now - since);
        self.since = (self.inside > 0).then_some(now);
    }
}

impl Tally {
    pub fn new(counters: Result<Counters, Error>) -> Self {
        count_forks();
        let counters = counters.map_err(|error| match error {
            Error::Blocked(obstacle) => obstacle.absence(),
            _ => Absence::NotCounted,
        });
        let totals = counters.iter().flat_map(Counters::intervals).map(|_| Reading::default());
        Self { totals: totals.collect(), counters, opened_in: forks(), entries: Vec::new() }
    }

    /// Makes room for a region, so that entering and leaving it allocate nothing.
    pub fn prepare(&mut self, region: usize, clock: &Arc<Mutex<Clock>>) {
        self.entries.resize_with(self.entries.len().max(region + 1), || None);
        let nothing = vec![Reading::default(); self.totals.len()];
        self.entries[region].get_or_insert_with(|| Entry {
            clock: Arc::clone(clock),
            depth: 0,
            open_calls: 0,
            calls: 0,
            start: nothing.clone(),
            readings: nothing,
            failure: None,
        });
    }

    pub fn enter(&mut self, region: usize) {
        let Self { counters, opened_in, totals, entries } = self;
        let entry = entries[region].as_mut().expect("the region was prepared");
        (entry.depth, entry.open_calls) = (entry.depth + 1, entry.open_calls + 1);
        if entry.depth == 1 {
            // The clock is shared, so any wait for it comes before the read.
            lock(&entry.clock).enter(Instant::now);
            entry.failure = entry.failure.or(read(counters, *opened_in, totals).err());
            entry.start.copy_from_slice(totals);
        }
    }

    pub fn leave(&mut self, region: usize) {
        let Self { counters, opened_in, totals, entries } = self;
        let entry = entries[region].as_mut().expect("the region was entered");
        entry.depth -= 1;
        if entry.depth == 0 {
            entry.failure = entry.failure.or(read(counters, *opened_in, totals).err());
            for (sum, &end, &start) in izip!(&mut entry.readings, &*totals, &entry.start) {
                *sum = *sum + (end - start);
            }
            entry.calls += std::mem::take(&mut entry.open_calls);
            let mut clock = lock(&entry.clock);
            clock.leave(Instant::now());
        }
    }

    /// Adds each region to the sum at its position.
    pub fn add_to(&self, sums: &mut [Sum], plan: &Plan) {
        let counters = self.counters.as_ref().ok();
        for (sum, entry) in sums.iter_mut().zip(&self.entries) {
            let Some(entry) = entry else { continue };
            (sum.calls, sum.open_calls) =
                (sum.calls + entry.calls, sum.open_calls + entry.open_calls);
            if entry.calls == 0 {
                continue;
            }
            let intervals = counters.into_iter().flat_map(Counters::intervals);
            for (&interval, &reading) in intervals.zip(&entry.readings) {
                sum.readings.add(&Interval { reading, ..interval });
            }
            for (position, event) in plan.events().iter().enumerate() {
                let own = counters.map_or(event.absence(), |counters| counters.absences[position]);
                if let Some(why) = own.or(entry.failure) {
                    sum.readings.mark_absent(position, why);
                }
            }
        }
    }

    pub fn close(&mut self) {
        self.counters = Err(Absence::NotCounted);
    }
}

fn read(
    counters: &mut Result<Counters, Absence>,
    opened_in: u64,
    totals: &mut [Reading],
) -> Result<(), Absence> {
    let counters = counters.as_mut().map_err(|why| *why)?;
    if opened_in != forks() || counters.update().is_err() {
        return Err(Absence::NotCounted);
    }
    totals.iter_mut().zip(counters.intervals()).for_each(|(sum, new)| *sum = *sum + new.reading);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_which_calls_overlap_passes_once() {
        let (epoch, mut clock) = (Instant::now(), Clock::default());
        let at = |seconds| epoch + Duration::from_secs(seconds);
        clock.enter(|| at(0));
        clock.enter(|| at(1));
        clock.leave(at(3));
        assert_eq!(clock.elapsed.as_secs(), 3);
        clock.leave(at(4));
        clock.enter(|| at(10));
        clock.leave(at(12));
        assert_eq!(clock.elapsed.as_secs(), 6);
    }
}
