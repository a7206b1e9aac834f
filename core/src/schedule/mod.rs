//! Assigns events to counters: one group at a time, or many events in few groups.

mod arm;
mod constraint;
mod error;
mod group;
mod matching;
mod plain;
mod plan;

pub use error::ScheduleError;
pub use plain::EventSet;
pub use plan::{Assignment, Plan};

use crate::catalog::Catalog;
use crate::event::Event;
use crate::{Counter, CounterSet};
use constraint::{Needs, SLOTS_COUNTER};

/// Assigns events to one core's counters. With `PLAIN` it takes only the events of a
/// [plain](EventSet::is_plain) set, and links no code for others.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Scheduler<const PLAIN: bool = false> {
    catalog: Catalog,
    available: CounterSet,
}

/// One event's counter, and what to program it with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Placement {
    /// The counter. For an event in PERF_METRICS it is the slots counter, which must run.
    pub counter: Counter,
    /// The event's bits of IA32_PERFEVTSEL, without USR, OS, INT and EN. They differ from the
    /// event's own code if it was moved to the other offcore register.
    pub config: u64,
    /// An MSR's address, and the value that it must hold. Events with equal values share one.
    pub extra_register: Option<(u32, u64)>,
    /// On AMD: the odd counter above must hold the merge event.
    pub merged: bool,
    /// The byte of PERF_METRICS that gives the event, as 255ths of the slots counter.
    pub slot_share: Option<u8>,
}

impl Default for Placement {
    fn default() -> Self {
        let counter = Counter::General(0);
        Self { counter, config: 0, extra_register: None, merged: false, slot_share: None }
    }
}

impl Scheduler {
    /// A scheduler for all of the catalog's counters.
    pub fn new(catalog: &Catalog) -> Self {
        Self { catalog: *catalog, available: catalog.counters() }
    }
}

impl<const PLAIN: bool> Scheduler<PLAIN> {
    /// A scheduler for those of the catalog's counters that are in `counters`.
    pub fn on(catalog: &Catalog, counters: CounterSet) -> Self {
        Self { catalog: *catalog, available: catalog.counters() & counters }
    }

    /// Leaves out counters that someone else holds, or that are distrusted.
    pub fn avoiding(self, counters: CounterSet) -> Self {
        Self { available: self.available - counters, ..self }
    }

    /// The counters that the event can use alone, or why there are none.
    pub fn counters_for(&self, event: &Event) -> Result<CounterSet, ScheduleError> {
        Ok(match self.constraint(event)?.needs {
            Needs::OneOf(counters) | Needs::PairAt(counters) => counters,
            Needs::SlotShare(_) => SLOTS_COUNTER.into(),
        })
    }

    /// Schedules events as one group, and writes each one's placement at its own index. It succeeds
    /// whenever an assignment exists, and prefers fixed counters.
    pub fn place(
        &self,
        events: &[Event],
        placements: &mut [Placement],
    ) -> Result<(), ScheduleError> {
        if placements.len() < events.len() {
            return Err(ScheduleError::NoRoom { needed: events.len() });
        }
        self.place_each(events.len(), &|at| events.get(at), &mut |at, placement| {
            if let Some(entry) = placements.get_mut(at) {
                *entry = placement;
            }
        })
    }
}
