//! Assigns events to counters, and splits a list into groups that fit.

use truecount_core::event::Event;
use truecount_core::schedule::{Placement, ScheduleError, Scheduler};
use truecount_core::{Absence, Count};

use crate::{Driver, Registers};

/// Lion Cove counts the most at once: 14 counters and 8 shares of the slots.
pub const MAX_EVENTS: usize = 24;

/// Events are grouped this many at a time, so that a `u64` can hold the set that is left.
pub const WINDOW: usize = u64::BITS as usize;

/// The events of a group so far, and a placement for each.
pub struct GroupBuilder {
    scheduler: Scheduler,
    events: heapless::Vec<Event, MAX_EVENTS>,
    placements: [Placement; MAX_EVENTS],
}

impl GroupBuilder {
    pub fn new(scheduler: Scheduler) -> Self {
        Self {
            scheduler,
            events: heapless::Vec::new(),
            placements: [Placement::default(); MAX_EVENTS],
        }
    }

    /// Adds the event if it fits, which may move the others.
    pub fn try_add(&mut self, event: &Event) -> Result<(), ScheduleError> {
        self.events.push(*event).map_err(|_| ScheduleError::TooManyEvents { max: MAX_EVENTS })?;
        let placed = self.scheduler.place(&self.events, &mut self.placements);
        if placed.is_err() {
            self.events.pop();
        }
        placed
    }

    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.placements.iter().take(self.events.len())
    }
}

/// The items whose positions are set in `chosen`.
pub fn select<T>(items: impl IntoIterator<Item = T>, chosen: u64) -> impl Iterator<Item = T> {
    let positioned = items.into_iter().zip(0..u64::BITS);
    positioned.filter(move |(_, position)| chosen >> position & 1 == 1).map(|(item, _)| item)
}

impl<R: Registers> Driver<R> {
    /// Marks every count as absent, with its cause, and returns the set of countable events.
    pub(crate) fn mark_uncountable(&self, events: &[Event], counts: &mut [Count]) -> u64 {
        let mut countable = 0;
        for ((event, count), position) in events.iter().zip(counts).zip(0..u64::BITS) {
            let checked = self.check_countable(event);
            *count = Count::Absent(checked.err().unwrap_or(Absence::NoCounter));
            countable |= u64::from(checked.is_ok()) << position;
        }
        countable
    }

    /// The first set of `left` events that fit together. It is not inlined, so that its builder
    /// is off the stack before the group makes its own.
    #[inline(never)]
    pub(crate) fn first_group(&self, events: &[Event], left: u64) -> u64 {
        let mut builder = GroupBuilder::new(self.scheduler(self.trusted()));
        select(events.iter().zip(0..u64::BITS), left)
            .filter(|(event, _)| builder.try_add(event).is_ok())
            .fold(0, |group, (_, position)| group | 1 << position)
    }
}
