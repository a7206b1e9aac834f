//! One event's running total, correct across wrap-around.

use truecount_core::schedule::Placement;
use truecount_core::{Absence, Counter};

use crate::register_map::RegisterMap;
use crate::{Fault, Registers, msr};

/// A byte of PERF_METRICS is in 255ths of the slots, as in Linux's `icl_get_metrics_event_value`.
const WHOLE_SHARE: u64 = 255;

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub counter: Counter,
    merged: bool,
    slot_share: Option<u8>,
    /// What the counter held when `total` was last brought up to date.
    pub last: u64,
    pub total: u64,
}

impl Reading {
    /// For a counter that has just been zeroed.
    pub fn new(placement: &Placement) -> Self {
        let &Placement { counter, merged, slot_share, .. } = placement;
        Self { counter, merged, slot_share, last: 0, total: 0 }
    }

    /// The largest value that it reads as. A merged pair reads as one counter of 64 bits.
    pub fn mask(&self, map: &RegisterMap) -> u64 {
        if self.merged { u64::MAX } else { map.mask(self.counter) }
    }

    pub fn is_slot_share(&self) -> bool {
        self.slot_share.is_some()
    }

    /// The reading once its counter has counted `total`.
    pub fn with_total(self, total: u64) -> Self {
        Self { total, ..self }
    }

    /// Adds what was counted up to the counter's `raw` value, and says whether it wrapped.
    ///
    /// A counter that is above its last value may still have wrapped once. `overflowed`, its
    /// status bit from before `raw` was read, shows that case.
    pub fn update(&mut self, map: &RegisterMap, raw: u64, overflowed: bool) -> bool {
        let mask = self.mask(map);
        let now = raw & mask;
        let wrapped = now < self.last || overflowed;
        let full_range = if overflowed && now >= self.last { mask.wrapping_add(1) } else { 0 };
        let counted = (now.wrapping_sub(self.last) & mask).saturating_add(full_range);
        (self.last, self.total) = (now, self.total.saturating_add(counted));
        wrapped
    }

    /// Whether it can be preset: a merged pair or a share of the slots has no counter of its own.
    pub fn can_overflow(&self) -> bool {
        !self.merged && self.slot_share.is_none()
    }

    /// The event's count as of the last update.
    pub fn count(&self, registers: &impl Registers, map: &RegisterMap) -> Result<u64, Absence> {
        let Some(byte) = self.slot_share else {
            return Ok(self.total);
        };
        // The shares are fractions of the slots counter's value, so they are wrong once it wraps.
        if self.total > map.mask(self.counter) {
            return Err(Absence::NotCounted);
        }
        let shares = registers.read_msr(msr::PERF_METRICS)?.to_le_bytes();
        let share = u64::from(*shares.get(usize::from(byte)).ok_or(Fault)?);
        // The product is split in two, since it could overflow.
        Ok(self.total / WHOLE_SHARE * share + self.total % WHOLE_SHARE * share / WHOLE_SHARE)
    }
}

/// An event of a group: its reading, or why it has none.
pub type Entry = Result<Reading, Absence>;
