//! Places events that must be counted at the same time.

use super::constraint::{Constraint, Needs, SLOTS_COUNTER};
use super::matching::{MAX_EVENTS, Matching};
use super::plain::too_few;
use super::{Placement, ScheduleError, Scheduler};
use crate::catalog::facts::ExtraRegister;
use crate::event::{Event, Raw};
use crate::{Counter, CounterSet};

pub(super) const FIXED_COUNTERS: u64 = CounterSet::from_masks(0, u16::MAX).bits();

/// A group's events by position. Constraints are recomputed when needed, to save stack.
struct Group<'a, 'e, const PLAIN: bool> {
    scheduler: &'a Scheduler<PLAIN>,
    length: usize,
    event_at: &'a dyn Fn(usize) -> Option<&'e Event>,
}

impl<const PLAIN: bool> Scheduler<PLAIN> {
    /// Like [`place`](Self::place), with no arrays. The group has the events that `event_at` gives
    /// for positions below `length`. `emit` is called for each, and only once all are known to fit.
    pub fn place_each<'e>(
        &self,
        length: usize,
        event_at: &dyn Fn(usize) -> Option<&'e Event>,
        emit: &mut dyn FnMut(usize, Placement),
    ) -> Result<(), ScheduleError> {
        if length > MAX_EVENTS {
            return Err(ScheduleError::TooManyEvents { max: MAX_EVENTS });
        }
        if PLAIN {
            return self.place_plain(length, event_at, emit);
        }
        let group = Group { scheduler: self, length, event_at };
        group.check_each_event()?;
        let counters = group.match_counters()?;
        let registers = group.match_registers()?;

        for (at, Constraint { raw, needs }) in group.constraints() {
            let mut placement = Placement {
                counter: counters.resource_of(at).map_or(SLOTS_COUNTER, Counter::at_bit),
                config: raw.config,
                extra_register: None,
                merged: matches!(needs, Needs::PairAt(_)),
                slot_share: if let Needs::SlotShare(byte) = needs { Some(byte) } else { None },
            };
            let chosen = registers.resource_of(group.first_with_same_value(at, raw));
            if let Some(register) = self.registers_for(raw).find(|r| Some(resource_of(r)) == chosen)
            {
                placement.config = raw.config & !0xffff | u64::from(register.code);
                placement.extra_register = Some((register.address.into(), raw.config1));
            }
            emit(at, placement);
        }
        Ok(())
    }

    fn register_mask(&self, raw: Raw) -> u64 {
        self.registers_for(raw).fold(0, |mask, register| mask | 1 << resource_of(register))
    }
}

/// A core's extra MSRs all differ in the low six bits of their addresses.
fn resource_of(register: &ExtraRegister) -> u8 {
    (register.address & 63) as u8
}

impl<const PLAIN: bool> Group<'_, '_, PLAIN> {
    fn constraint(&self, at: usize) -> Option<Constraint> {
        self.scheduler.constraint((self.event_at)(at)?).ok()
    }

    fn constraints(&self) -> impl Iterator<Item = (usize, Constraint)> {
        (0..self.length).filter_map(|at| Some((at, self.constraint(at)?)))
    }

    fn check_each_event(&self) -> Result<(), ScheduleError> {
        let mut slot_modifiers = None;
        for event in (0..self.length).filter_map(self.event_at) {
            if self.scheduler.counters_for(event)? == SLOTS_COUNTER.into() {
                let modifiers = event.modifiers.counted();
                if *slot_modifiers.get_or_insert(modifiers) != modifiers {
                    return Err(ScheduleError::MixedSlotModifiers);
                }
            }
        }
        Ok(())
    }

    /// Tries each choice of even counters for AMD's merged pairs.
    fn match_counters(&self) -> Result<Matching, ScheduleError> {
        let (mut pairs, mut candidates) = (0, 0);
        for (_, constraint) in self.constraints() {
            if let Needs::PairAt(evens) = constraint.needs {
                (pairs, candidates) = (pairs + 1, candidates | evens.bits());
            }
        }
        if pairs == 0 {
            return self.match_around_pairs(0).map_err(CounterSet::from_bits).map_err(too_few);
        }
        let next_subset = |&subset: &u64| Some(subset.checked_sub(1)? & candidates);
        core::iter::successors(Some(candidates), next_subset)
            .filter(|evens| evens.count_ones() as usize == pairs)
            .find_map(|evens| self.match_around_pairs(evens).ok())
            .ok_or(ScheduleError::TooFewPairs { pairs })
    }

    fn match_around_pairs(&self, evens: u64) -> Result<Matching, u64> {
        let allowed = |at| match self.constraint(at)?.needs {
            Needs::OneOf(counters) => Some(counters.bits() & !(evens | evens << 1)),
            Needs::PairAt(counters) => Some(counters.bits() & evens),
            Needs::SlotShare(_) => None,
        };
        Matching::find(self.length, &allowed, FIXED_COUNTERS)
    }

    /// Events that need the same value in the same registers share the first one's register.
    fn first_with_same_value(&self, at: usize, raw: Raw) -> usize {
        let resources = self.scheduler.register_mask(raw);
        if resources == 0 {
            return at;
        }
        let same = self.constraints().find(|(_, other)| {
            other.raw.config1 == raw.config1 && self.scheduler.register_mask(other.raw) == resources
        });
        same.map_or(at, |(first, _)| first)
    }

    fn match_registers(&self) -> Result<Matching, ScheduleError> {
        let allowed = |at| {
            let raw = self.constraint(at)?.raw;
            let resources = self.scheduler.register_mask(raw);
            (resources != 0 && self.first_with_same_value(at, raw) == at).then_some(resources)
        };
        Matching::find(self.length, &allowed, 0).map_err(|mask| {
            let mut all = self.constraints().flat_map(|(_, c)| self.scheduler.registers_for(c.raw));
            let shared = all.find(|register| mask >> resource_of(register) & 1 == 1);
            let address = shared.map_or(0, |register| register.address.into());
            ScheduleError::TooFewExtraRegisters { values: mask.count_ones() as usize + 1, address }
        })
    }
}
