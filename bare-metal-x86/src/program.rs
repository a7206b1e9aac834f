//! Writes one event into the control registers.

use truecount_core::adapter::EnableFlags;
use truecount_core::cpu::Feature;
use truecount_core::event::{Modifiers, Ring};
use truecount_core::schedule::Placement;
use truecount_core::{Absence, Counter, CounterSet};

use crate::enable::EnableRegister;
use crate::msr::{self, capability, debug, fixed, global, select, when};
use crate::registers::set_up;
use crate::{Driver, Erratum, Registers, SetUp};

const WHOLE: u64 = u64::MAX;

/// The events that clear a counter affected by [`Erratum::StaleEventLogic`].
const CLEARING_SELECTORS: [u32; 3] = [0x43_00d2, 0x43_00b1, 0x43_00b5];

/// The counters that a placement takes: on AMD, a merged event takes its neighbour too.
pub fn counters_of(placement: &Placement) -> CounterSet {
    let own = CounterSet::from(placement.counter);
    own | CounterSet::from_bits(when(placement.merged, own.bits() << 1))
}

/// A placement's bits in the global registers.
pub fn global_bits(placement: &Placement) -> u64 {
    counters_of(placement).bits() | when(placement.slot_share.is_some(), global::PERF_METRICS)
}

impl<R: Registers> Driver<R> {
    /// Selects the event, and leaves it stopped until the enable registers are written.
    pub(crate) fn program(
        &mut self,
        placement: &Placement,
        modifiers: Modifiers,
        flags: EnableFlags,
    ) -> Result<(), Absence> {
        if placement.slot_share.is_some() && !self.map.has_perf_metrics {
            return Err(Absence::NotSupported);
        }
        self.unfreeze()?;
        self.registers.observe(SetUp::Select(placement.counter, placement.config));
        if let Some((address, value)) = placement.extra_register {
            self.program_extra(address, value)?;
        }
        for counter in counters_of(placement).iter() {
            self.counts.save(&self.registers, &self.map, counter)?;
        }
        self.freeze_in_smm();
        // The general counters' global bits are set at reset, so they are cleared first.
        self.program_global(global_bits(placement), flags.global)?;
        match placement.counter {
            Counter::General(index) => self.program_general(index, placement, modifiers, flags),
            Counter::Fixed(index) => self.program_fixed(index, placement, modifiers, flags),
        }
    }

    /// From version 4, a freeze left by an earlier owner's interrupt stops every counter: Intel
    /// SDM vol. 3B, "Freezing LBR and Performance Counters on PMI".
    pub(crate) fn unfreeze(&self) -> Result<(), Absence> {
        let frozen = global::COUNTERS_FROZEN;
        if self.cpu.version() < 4 || self.map.status(&self.registers)? & frozen == 0 {
            Ok(())
        } else if self.usage.held.is_empty() {
            Ok(self.map.clear_status(&self.registers, frozen)?)
        } else {
            Err(Absence::NoCounter)
        }
    }

    /// Keeps firmware's instructions out of the counts, unless firmware is counting too.
    fn freeze_in_smm(&mut self) {
        let wanted =
            self.map.capabilities & capability::SMM_FREEZE != 0 && self.usage.held.is_empty();
        let Some(globals) = self.map.globals.filter(|_| wanted) else { return };
        // Intel's manual says that RSM then sets every global enable, so all are saved.
        let enables = self.map.counters.bits() | global::PERF_METRICS;
        if self.controls.save(&self.registers, globals.control, enables).is_ok() {
            // If this fails the counts are still valid, and an SMI is reported as a disturbance.
            let _ = self.change(msr::DEBUGCTL, debug::FREEZE_WHILE_SMM, debug::FREEZE_WHILE_SMM);
        }
    }

    fn program_global(&mut self, bits: u64, enable: bool) -> Result<(), Absence> {
        let Some(address) = self.map.globals.map(|globals| globals.control) else {
            return Ok(());
        };
        let off = self.change(address, bits, 0)?;
        let earlier = self.enables.inner_bits();
        self.enables.set(EnableRegister {
            address,
            on: off | earlier & !bits | when(enable, bits),
            off,
        })
    }

    fn program_extra(&mut self, address: u32, value: u64) -> Result<(), Absence> {
        // Load-latency events count only while PEBS is on, so here they would read as 0.
        let needs_pebs = address == msr::PEBS_LD_LAT_THRESHOLD;
        // Nothing enumerates these MSRs, and KVM has none: they raise #GP, or drop what is written.
        let may_be_missing = self.cpu.has(Feature::Hypervisor);
        if needs_pebs || may_be_missing && !self.registers.catches_faults() {
            return Err(Absence::NotSupported);
        }
        match self.claim_extra(address, value) {
            Ok(kept) if kept == value => Ok(()),
            Ok(_) | Err(Absence::Faulted) if may_be_missing => Err(Absence::NotSupported),
            other => other.map(drop),
        }
    }

    /// Writes an extra MSR, and reads it back. These MSRs have no in-use flag, so any nonzero value
    /// may belong to another agent's counter.
    fn claim_extra(&mut self, address: u32, value: u64) -> Result<u64, Absence> {
        let now = self.registers.read_msr(address)?;
        let in_use =
            self.controls.has_changed(address) || now != 0 && self.usage.held.general_mask() != 0;
        if in_use && now != value {
            return Err(Absence::NoCounter);
        }
        self.change(address, WHOLE, value)?;
        Ok(self.registers.read_msr(address)?)
    }

    fn program_general(
        &mut self,
        index: u8,
        placement: &Placement,
        modifiers: Modifiers,
        flags: EnableFlags,
    ) -> Result<(), Absence> {
        if Erratum::StaleEventLogic.affects(&self.cpu) {
            self.clear_event_logic(index)?;
        }
        if placement.merged {
            self.change(self.map.selector(index.wrapping_add(1)), WHOLE, select::AMD_MERGE)?;
        }
        let address = self.map.selector(index);
        let off = placement.config
            | when(modifiers.counts_in(Ring::User), select::USR)
            | when(modifiers.counts_in(Ring::Kernel), select::OS)
            | when(flags.interrupt, select::INT);
        let on = off | when(flags.local, select::EN);
        if self.map.globals.is_some() {
            self.change(address, WHOLE, on).map(drop)
        } else {
            self.change(address, WHOLE, off)?;
            self.enables.set(EnableRegister { address, on, off })
        }
    }

    /// The count is restored, since Linux's `intel_pmu_nhm_workaround` notes that these events count.
    fn clear_event_logic(&mut self, index: u8) -> Result<(), Absence> {
        let Some(globals) = self.map.globals else { return Ok(()) };
        let counter = Counter::General(index);
        let enable = CounterSet::from(counter).bits();
        let before = self.map.read_count(&self.registers, counter)?;
        for selector in CLEARING_SELECTORS.iter().map(|&it| u64::from(it)) {
            self.change(self.map.selector(index), WHOLE, selector)?;
            self.change(globals.control, enable, enable)?;
            self.change(globals.control, enable, 0)?;
        }
        if self.map.read_count(&self.registers, counter)? != before {
            self.map.write_count(&self.registers, counter, before)?;
        }
        Ok(())
    }

    fn program_fixed(
        &mut self,
        index: u8,
        placement: &Placement,
        modifiers: Modifiers,
        flags: EnableFlags,
    ) -> Result<(), Absence> {
        let field = when(flags.local && modifiers.counts_in(Ring::User), fixed::USR)
            | when(flags.local && modifiers.counts_in(Ring::Kernel), fixed::OS)
            | when(placement.config & select::ANY_THREAD != 0, fixed::ANY_THREAD)
            | when(flags.interrupt, fixed::PMI);
        let shift = fixed::shift(index);
        self.change(msr::FIXED_CTR_CTRL, fixed::FIELD << shift, field << shift).map(drop)
    }

    /// Whether the counter's control is nonzero. Some emulators accept every write and read back 0.
    pub(crate) fn is_programmed(&self, counter: Counter) -> Result<bool, Absence> {
        let address = match counter {
            Counter::General(index) => self.map.selector(index),
            Counter::Fixed(_) => msr::FIXED_CTR_CTRL,
        };
        Ok(self.registers.read_msr(address)? != 0)
    }

    /// Sets the bits under `mask` until the next release, and returns the register's new value.
    pub(crate) fn change(&mut self, address: u32, mask: u64, bits: u64) -> Result<u64, Absence> {
        let new = self.controls.save(&self.registers, address, mask)? & !mask | bits;
        set_up(&self.registers, address, new)?;
        Ok(new)
    }
}
