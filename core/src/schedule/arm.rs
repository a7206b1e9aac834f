//! The counters that an event can use on Arm, as in Linux's `armv8pmu_get_event_idx`.

use super::ScheduleError;
use super::constraint::{Constraint, EVEN_COUNTERS, Needs};
use crate::CounterSet;
use crate::catalog::ArmCore;
use crate::catalog::arm::{CPU_CYCLES, CYCLE_COUNTER, EVENT, LONG};
use crate::event::Event;

/// Any event counter takes any event, and cycles have a counter of their own too.
pub(super) fn constraint(core: ArmCore, event: &Event) -> Result<Constraint, ScheduleError> {
    let raw = core.code(event.code).ok_or(ScheduleError::NoCode)?;
    if raw.config & !EVENT != 0 {
        return Err(ScheduleError::ReservedBits { bits: raw.config & !EVENT });
    }
    let is_chained = raw.config1 & LONG != 0 && !core.has_long_counters();
    let general = CounterSet::from_masks(u32::MAX, 0);
    let needs = match (raw.config, is_chained) {
        (CPU_CYCLES, false) => Needs::OneOf(general | CYCLE_COUNTER),
        (CPU_CYCLES, true) => Needs::OneOf(CYCLE_COUNTER.into()),
        (_, false) => Needs::OneOf(general),
        (_, true) => Needs::PairAt(CounterSet::from_bits(EVEN_COUNTERS)),
    };
    Ok(Constraint { raw, needs })
}
