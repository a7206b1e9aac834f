//! The counters and extra MSRs that one event can use.

use super::{ScheduleError, Scheduler};
use crate::catalog::facts::{ExtraRegister, Role};
use crate::catalog::selector::{AMD_EVENT, ANY_THREAD, CONTROL, EVENT, IN_TXCP};
use crate::catalog::{FIXED_EQUIVALENTS, ZEN_FAMILY};
use crate::cpu::Vendor;
use crate::event::{Code, CorePmu, Event, Raw};
use crate::{Counter, CounterSet};

pub(super) const SLOTS_COUNTER: Counter = Counter::Fixed(3);
pub(super) const SLOTS_CODE: u64 = 0x0400;
/// With event 0, this umask and those above it stand for the bytes of PERF_METRICS.
pub(super) const FIRST_SHARE_UMASK: u8 = 0x80;
const CHECKPOINT_COUNTER: Counter = Counter::General(2);

const AMD_BULLDOZER_FAMILY: u16 = 0x15;
pub(super) const EVEN_COUNTERS: u64 = 0x5555_5555;

/// On Zen, retired FLOPs can exceed one counter's 15 per cycle. See `amd_get_event_constraints_f17h`.
pub(super) const fn is_large_increment(config: u64) -> bool {
    config & AMD_EVENT == 0x003
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Constraint {
    /// Without the control bits.
    pub raw: Raw,
    pub needs: Needs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Needs {
    OneOf(CounterSet),
    /// One of these even counters, and the odd one above it.
    PairAt(CounterSet),
    /// The slots counter must run, and this byte of PERF_METRICS is read.
    SlotShare(u8),
}

impl<const PLAIN: bool> Scheduler<PLAIN> {
    pub(super) fn constraint(&self, event: &Event) -> Result<Constraint, ScheduleError> {
        if !event.is_hardware() || event.modifiers.retire_latency() {
            return Err(ScheduleError::NotOnCounters);
        }
        if self.catalog.counters().is_empty() {
            return Err(ScheduleError::NoPmu);
        }
        if event.pmu != CorePmu::Cpu && event.pmu != self.catalog.pmu() {
            return Err(ScheduleError::OtherCore);
        }
        if let Some(core) = self.catalog.arm_core() {
            let Constraint { raw, needs } = super::arm::constraint(core, event)?;
            return self.restrict(needs, event.counters).map(|needs| Constraint { raw, needs });
        }
        let (raw, listed) = match event.code {
            Code::Generated(encodings) => {
                let own = self.catalog.encoding(encodings).ok_or(ScheduleError::OtherProcessor)?;
                (Some(own.raw), own.counters)
            }
            Code::Raw(raw) => (Some(raw), CounterSet::ALL),
            Code::Generic(generic) => (self.catalog.generic_code(generic), CounterSet::ALL),
            _ if PLAIN => (None, CounterSet::ALL),
            _ => (self.catalog.raw(event), CounterSet::ALL),
        };
        let mut raw = raw.ok_or(ScheduleError::NoCode)?;
        raw.config &= !CONTROL;
        let reserved = raw.config & self.catalog.reserved_bits();
        if reserved != 0 {
            return Err(ScheduleError::ReservedBits { bits: reserved });
        }
        let is_its_own = |register: &ExtraRegister| register.code == raw.config as u16;
        let lacks_a_register = match PLAIN {
            true => raw.config1 != 0 || self.catalog.extra_registers.iter().any(is_its_own),
            false => raw.config1 != 0 && self.registers_for(raw).next().is_none(),
        };
        if lacks_a_register {
            return Err(ScheduleError::NoExtraRegister);
        }

        let needs = match self.catalog.processor.vendor {
            Vendor::Amd => self.amd_needs(raw.config),
            _ => self.intel_needs(raw.config)?,
        };
        if PLAIN && !matches!(needs, Needs::OneOf(_)) {
            return Err(ScheduleError::NoCode);
        }
        self.restrict(needs, event.counters & listed).map(|needs| Constraint { raw, needs })
    }

    /// Keeps the counters that the event, the core and the caller all allow.
    fn restrict(&self, needs: Needs, allowed: CounterSet) -> Result<Needs, ScheduleError> {
        let (wanted, usable) = match needs {
            Needs::OneOf(counters) => (counters & allowed, self.available),
            Needs::PairAt(counters) => {
                let pairs = CounterSet::from_bits(self.available.bits() >> 1);
                (counters & allowed, self.available & pairs)
            }
            Needs::SlotShare(_) => (allowed & SLOTS_COUNTER, self.available),
        };
        let left = wanted & usable;
        match needs {
            _ if left.is_empty() => {
                Err(ScheduleError::NoCounter { wanted: wanted & self.catalog.counters() })
            }
            Needs::OneOf(_) => Ok(Needs::OneOf(left)),
            Needs::PairAt(_) => Ok(Needs::PairAt(left)),
            Needs::SlotShare(_) => Ok(needs),
        }
    }

    fn intel_needs(&self, config: u64) -> Result<Needs, ScheduleError> {
        // A fixed counter has an AnyThread bit, but no other filter.
        let code = config & !ANY_THREAD;
        if config & EVENT == 0 && config & 0xff00 != 0 {
            let umask = u8::try_from(code >> 8).map_err(|_| ScheduleError::FilterOnFixedCounter)?;
            let shares = self.catalog.facts.map_or(8, |facts| facts.slot_shares);
            return match umask.checked_sub(FIRST_SHARE_UMASK) {
                Some(byte) if byte < shares => Ok(Needs::SlotShare(byte)),
                Some(_) => Err(ScheduleError::NoCode),
                None => Ok(Needs::OneOf(Counter::Fixed(umask.wrapping_sub(1)).into())),
            };
        }
        // Only counter 2 can checkpoint, as in Linux's `hsw_get_event_constraints`.
        if config & IN_TXCP != 0 {
            return Ok(Needs::OneOf(CHECKPOINT_COUNTER.into()));
        }
        let equivalent =
            FIXED_EQUIVALENTS.iter().find(|&&(equivalent, _)| u64::from(equivalent) == code);
        let fixed = equivalent.map_or(0, |&(_, index)| 1 << (index & 15));
        Ok(Needs::OneOf(CounterSet::from_masks(u32::MAX, fixed)))
    }

    fn amd_needs(&self, config: u64) -> Needs {
        let event = config & AMD_EVENT;
        match self.catalog.processor.family {
            ZEN_FAMILY.. if is_large_increment(config) => {
                Needs::PairAt(CounterSet::from_bits(EVEN_COUNTERS))
            }
            // As in `amd_get_event_constraints_f15h`, cache unit events and cycles need counters 0
            // to 2.
            AMD_BULLDOZER_FAMILY if (0x60..0x80).contains(&event) => {
                Needs::OneOf(CounterSet::from_masks(0b111, 0))
            }
            _ => Needs::OneOf(CounterSet::from_masks(u32::MAX, 0)),
        }
    }

    /// The extra MSRs that can hold the event's `config1`. As in Linux's `intel_alt_er`, an event
    /// can move to the other register of a pair.
    pub(super) fn registers_for(&self, raw: Raw) -> impl Iterator<Item = &'static ExtraRegister> {
        let all = self.catalog.extra_registers;
        let own = all.iter().find(|register| register.code == raw.config as u16);
        all.iter().filter(move |&register| {
            let is_paired = matches!(register.role, Role::Offcore | Role::Snoop);
            let serves =
                |own: &ExtraRegister| own == register || is_paired && own.role == register.role;
            own.is_some_and(serves) && raw.config1 & register.lacks == 0
        })
    }
}
