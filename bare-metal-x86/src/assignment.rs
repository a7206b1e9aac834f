//! Splits a list of events into groups that fit on the counters.

use truecount_core::event::Event;
use truecount_core::{Absence, Count};

use crate::{Driver, Registers};

/// Lion Cove counts the most at once: 14 counters and 8 shares of the slots. The rest is room for
/// the events that a generated table has for other processors.
pub const MAX_EVENTS: usize = 32;

/// Events are grouped this many at a time, so that a `u64` can hold the set that is left.
pub const WINDOW: usize = u64::BITS as usize;

/// Whether that position is set in `chosen`.
pub fn is_chosen(chosen: u64, position: usize) -> bool {
    chosen >> (position % WINDOW) & 1 == 1
}

/// The items whose positions are set in `chosen`.
pub fn select<T>(items: impl IntoIterator<Item = T>, chosen: u64) -> impl Iterator<Item = T> {
    let positioned = items.into_iter().zip(0..WINDOW);
    positioned.filter(move |&(_, position)| is_chosen(chosen, position)).map(|(item, _)| item)
}

impl<R: Registers> Driver<R> {
    /// Marks every count as absent, with its cause, and returns the set of countable events.
    pub(crate) fn mark_uncountable(&self, events: &[Event], counts: &mut [Count]) -> u64 {
        let mut countable = 0;
        for ((event, count), position) in events.iter().zip(counts).zip(0..u64::BITS) {
            let checked = self.check_countable::<false>(event);
            *count = Count::Absent(checked.err().unwrap_or(Absence::NoCounter));
            countable |= u64::from(checked.is_ok()) << position;
        }
        countable
    }

    /// The first set of `left` events that fit together.
    pub(crate) fn first_group(&self, events: &[Event], left: u64) -> u64 {
        let scheduler = self.scheduler(self.trusted());
        let fits = |group: u64| {
            let event_at = |at| events.get(at).filter(|_| is_chosen(group, at));
            group.count_ones() as usize <= MAX_EVENTS
                && scheduler.place_each(events.len(), &event_at, &mut |_, _| {}).is_ok()
        };
        select(0..u64::BITS, left).fold(0, |group, position| {
            Some(group | 1 << position).filter(|&larger| fits(larger)).unwrap_or(group)
        })
    }
}
