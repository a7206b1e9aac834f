//! Groups in which each event takes one counter and nothing else.
//!
//! Most groups are so. Firmware that counts no others links neither the catalogs' cache codes and
//! extra MSRs, nor the code for those MSRs, for AMD's pairs and for shares of the slots.

use super::constraint::{Constraint, FIRST_SHARE_UMASK, Needs, is_large_increment};
use super::group::FIXED_COUNTERS;
use super::matching::Matching;
use super::{Placement, ScheduleError, Scheduler};
use crate::catalog::may_use_extra_register;
use crate::catalog::selector::EVENT;
use crate::event::{Code, Event, Generic, Raw};
use crate::{Counter, CounterSet};

/// Events for a driver to count together. Made in a constant, it tells the compiler whether they
/// are [plain](Self::is_plain).
#[derive(Clone, Copy, Debug)]
pub struct EventSet<const N: usize> {
    events: [Event; N],
    is_plain: bool,
}

impl<const N: usize> EventSet<N> {
    /// The set of these events, in this order.
    pub const fn new(events: [Event; N]) -> Self {
        let mut at = 0;
        while at < N && is_plain(events[at].code) {
            at += 1;
        }
        Self { events, is_plain: at == N }
    }

    /// The events.
    #[inline(always)]
    pub const fn events(&self) -> &[Event; N] {
        &self.events
    }

    /// Whether each is generic, or a raw code that takes one counter and no other register. Then a
    /// `PLAIN` [`Scheduler`] and a [minimal](crate::catalog::Catalog::minimal) catalog are enough for it.
    #[inline(always)]
    pub const fn is_plain(&self) -> bool {
        self.is_plain
    }
}

const fn is_plain(code: Code) -> bool {
    const fn is_plain_code(Raw { config, config1 }: Raw) -> bool {
        let is_share = config & EVENT == 0 && (config >> 8) as u8 >= FIRST_SHARE_UMASK;
        // An extra MSR must be written even if its value is 0.
        let has_register = config1 != 0 || may_use_extra_register(config as u16);
        !(has_register || is_share || is_large_increment(config))
    }
    match code {
        Code::Generic(_) => true,
        Code::Raw(raw) => is_plain_code(raw),
        Code::Generated(mut encodings) => {
            while let [first, rest @ ..] = encodings
                && is_plain_code(first.raw)
            {
                encodings = rest;
            }
            encodings.is_empty()
        }
        _ => false,
    }
}

impl<const N: usize> From<[Event; N]> for EventSet<N> {
    fn from(events: [Event; N]) -> Self {
        Self::new(events)
    }
}

impl<const N: usize> From<[Generic; N]> for EventSet<N> {
    #[inline(always)]
    fn from(events: [Generic; N]) -> Self {
        Self { events: events.map(|event| Event::new(Code::Generic(event))), is_plain: true }
    }
}

impl<const PLAIN: bool> Scheduler<PLAIN> {
    pub(super) fn place_plain<'e>(
        &self,
        length: usize,
        event_at: &dyn Fn(usize) -> Option<&'e Event>,
        emit: &mut dyn FnMut(usize, Placement),
    ) -> Result<(), ScheduleError> {
        let plain = |at| match self.constraint(event_at(at)?) {
            Ok(Constraint { raw, needs: Needs::OneOf(counters) }) => Some((counters, raw.config)),
            // No counter takes it, so the matching fails.
            _ => Some((CounterSet::EMPTY, 0)),
        };
        let matching = Matching::find(length, &|at| Some(plain(at)?.0.bits()), FIXED_COUNTERS);
        let matching = matching.map_err(|counters| too_few(CounterSet::from_bits(counters)))?;
        for at in 0..length {
            if let (Some((_, config)), Some(bit)) = (plain(at), matching.resource_of(at)) {
                emit(
                    at,
                    Placement { counter: Counter::at_bit(bit), config, ..Placement::default() },
                );
            }
        }
        Ok(())
    }
}

/// There is one event more than these counters can take.
pub(super) fn too_few(counters: CounterSet) -> ScheduleError {
    ScheduleError::TooFewCounters { events: counters.iter().count() + 1, counters }
}
