//! What the registers held before the driver wrote them.

use truecount_core::{Absence, Counter, CounterSet};

use crate::msr::{self, global, when};
use crate::register_map::{MAX_FIXED, MAX_GENERAL, RegisterMap, SLOTS};
use crate::{Fault, Registers};

/// Every selector, the shared controls, and more extra MSRs than any core has.
const MAX_CONTROLS: usize = MAX_GENERAL as usize + 12;

#[derive(Clone, Copy, Debug)]
struct Change {
    address: u32,
    mask: u64,
    original: u64,
}

/// Changes to control registers, bit by bit, since others may own a register's other bits.
#[derive(Debug, Default)]
pub struct SavedControls {
    changes: heapless::Vec<Change, MAX_CONTROLS>,
}

impl SavedControls {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn has_changed(&self, address: u32) -> bool {
        self.changes.iter().any(|change| change.address == address)
    }

    /// Saves the bits under `mask` for [`Self::restore`], and returns the register's value.
    pub fn save(
        &mut self,
        registers: &impl Registers,
        address: u32,
        mask: u64,
    ) -> Result<u64, Absence> {
        let old = registers.read_msr(address)?;
        if let Some(change) = self.changes.iter_mut().find(|change| change.address == address) {
            change.original |= old & mask & !change.mask;
            change.mask |= mask;
        } else {
            let change = Change { address, mask, original: old & mask };
            self.changes.push(change).map_err(|_| Absence::NoResources)?;
        }
        Ok(old)
    }

    /// Restores the newest first, so that no counter is enabled globally while it is programmed.
    pub fn restore(&mut self, registers: &impl Registers) {
        while let Some(Change { address, mask, original }) = self.changes.pop() {
            if let Ok(now) = registers.read_msr(address) {
                // Nothing more can be done for a register that refuses its own old value.
                let _ = registers.write_msr(address, now & !mask | original);
            }
        }
    }
}

/// The values of the counters that the driver has used.
#[derive(Debug, Default)]
pub struct SavedCounts {
    saved: CounterSet,
    values: [u64; (MAX_GENERAL + MAX_FIXED) as usize],
    /// It is kept as bytes, which makes the code that moves a driver smaller than a `u64` would.
    perf_metrics: Option<[u8; 8]>,
}

impl SavedCounts {
    fn value(&mut self, counter: Counter) -> Option<&mut u64> {
        self.values.get_mut(match counter {
            Counter::General(index) => usize::from(index),
            Counter::Fixed(index) => usize::from(MAX_GENERAL) + usize::from(index),
        })
    }

    /// Saves the counter's value, unless it is already saved.
    pub fn save(
        &mut self,
        registers: &impl Registers,
        map: &RegisterMap,
        counter: Counter,
    ) -> Result<(), Fault> {
        if self.saved.contains(counter) {
            return Ok(());
        }
        *self.value(counter).ok_or(Fault)? = map.read_count(registers, counter)?;
        self.saved = self.saved | counter;
        if counter == SLOTS && map.has_perf_metrics {
            self.perf_metrics = registers.read_msr(msr::PERF_METRICS).ok().map(u64::to_ne_bytes);
        }
        Ok(())
    }

    /// Writes the values back and clears the overflow bits, except on counters now `held`.
    pub fn restore(&mut self, registers: &impl Registers, map: &RegisterMap, held: CounterSet) {
        let counters = core::mem::take(&mut self.saved) - held;
        // A register that faults now cannot be restored, and must not stop the others.
        for counter in counters.iter() {
            if let Some(&mut value) = self.value(counter) {
                let _ = map.write_count(registers, counter, value);
            }
        }
        let perf_metrics = self.perf_metrics.take().filter(|_| counters.contains(SLOTS));
        if let Some(value) = perf_metrics {
            let _ = registers.write_msr(msr::PERF_METRICS, u64::from_ne_bytes(value));
        }
        let ours = counters.bits() | when(perf_metrics.is_some(), global::PERF_METRICS);
        if ours != 0 {
            let _ = map.clear_status(registers, ours & map.status(registers).unwrap_or(0));
        }
    }
}
