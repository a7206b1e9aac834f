//! Direct control of single counters, for the checks of the registers themselves.

use truecount_core::adapter::{self, Disturbances, EnableFlags, SingleCounters, WriteWidth};
use truecount_core::cpu::{Feature, Vendor};
use truecount_core::event::Event;
use truecount_core::schedule::Placement;
use truecount_core::{Absence, Counter, CounterSet};

use crate::driver::check_modifiers;
use crate::msr::{self, debug, global};
use crate::register_map::rdpmc_index;
use crate::registers::set_up;
use crate::{Driver, Registers, SetUp};

/// The overflow interrupt's state while single counters are checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interrupts {
    pub armed: CounterSet,
    /// Whether an interrupt freezes the armed counters.
    pub freezes: bool,
    /// How many arrived during the last run.
    arrived: u32,
    /// Status bits that the handler had to clear, and that the caller has not cleared yet.
    acknowledged: CounterSet,
}

impl<R: Registers> Driver<R> {
    fn check_free(&self, counter: Counter) -> Result<(), Absence> {
        if self.free().contains(counter) { Ok(()) } else { Err(Absence::NoCounter) }
    }

    fn check_status_exists(&self) -> Result<(), Absence> {
        self.map.globals.map(drop).ok_or(Absence::NotSupported)
    }

    /// A freeze would stop other agents' counters too, and KVM does not emulate one.
    fn can_freeze(&self) -> bool {
        self.cpu.identity().vendor() == Vendor::Intel
            && self.cpu.version() >= 2
            && self.usage.held.is_empty()
            && !self.cpu.has(Feature::Hypervisor)
    }

    fn enable_freeze_on_pmi(&mut self) -> Result<(), Absence> {
        let globals =
            self.map.globals.filter(|_| self.can_freeze()).ok_or(Absence::NotSupported)?;
        // Before version 4, a freeze clears every global enable.
        let enables = self.map.counters.bits() | global::PERF_METRICS;
        self.controls.save(&self.registers, globals.control, enables)?;
        self.single.freezes = true;
        self.change(msr::DEBUGCTL, debug::FREEZE_PERFMON_ON_PMI, debug::FREEZE_PERFMON_ON_PMI)
            .map(drop)
    }

    /// The address at which to write a counter, whose old value is now saved.
    fn prepare_write(&mut self, counter: Counter, width: WriteWidth) -> Result<u32, Absence> {
        self.check_free(counter)?;
        let address = self.map.count_for_writing(counter, width).ok_or(Absence::NotSupported)?;
        self.counts.save(&self.registers, &self.map, counter)?;
        self.registers.observe(SetUp::Preset(counter));
        Ok(address)
    }
}

impl<R: Registers> SingleCounters for Driver<R> {
    fn usable(&self) -> CounterSet {
        self.free()
    }

    fn registers(&self) -> adapter::OptionalRegisters {
        let mut registers = adapter::OptionalRegisters::default();
        registers.global_control = self.map.globals.is_some();
        registers.overflow_status = self.map.globals.is_some();
        registers.interrupts = self.interrupt_route().is_ok();
        registers.hides_smis = self.smi_count().is_none();
        registers.freeze_on_interrupt = registers.interrupts && self.can_freeze();
        registers
    }

    fn width(&self, counter: Counter) -> u8 {
        self.map.width(counter)
    }

    fn can_write(&self, counter: Counter, width: WriteWidth) -> bool {
        self.map.count_for_writing(counter, width).is_some()
    }

    fn arm(&mut self, counter: Counter, event: &Event, flags: EnableFlags) -> Result<(), Absence> {
        if self.controls.is_empty() {
            self.begin();
        }
        self.check_free(counter)?;
        check_modifiers(event)?;
        if flags.interrupt {
            self.interrupt_route()?;
            if flags.freeze { self.enable_freeze_on_pmi() } else { self.disable_freeze_on_pmi() }?;
        }
        let mut placement = [Placement::default()];
        self.scheduler(self.free()).place(&[event.only_on(counter)], &mut placement)?;
        self.program(&placement[0], event.modifiers, flags)?;
        self.single.armed = self.single.armed | counter;
        Ok(())
    }

    fn disarm_all(&mut self) {
        self.release();
    }

    /// The handler is installed even if no counter should interrupt, to show that none does.
    fn run(&mut self, workload: &mut dyn FnMut()) -> Result<Disturbances, Absence> {
        let smi_count = self.smi_count();
        let summary = if self.interrupt_route().is_ok() {
            self.run_with_handler(self.single.armed, None, None, workload)?
        } else {
            self.enables.run(&self.registers, workload);
            Default::default()
        };
        if self.single.freezes {
            self.unfreeze()?;
        }
        self.single.arrived = summary.interrupts;
        self.single.acknowledged = self.single.acknowledged | summary.acknowledged;
        let mut disturbances = self.disturbances_since(smi_count);
        disturbances.throttled = summary.throttled;
        Ok(disturbances)
    }

    fn write(&mut self, counter: Counter, value: u64, width: WriteWidth) -> Result<(), Absence> {
        let address = self.prepare_write(counter, width)?;
        Ok(set_up(&self.registers, address, value & self.map.mask(counter))?)
    }

    fn read(&mut self, counter: Counter) -> Result<u64, Absence> {
        self.check_free(counter)?;
        Ok(self.map.read_count(&self.registers, counter)?)
    }

    fn read_fast(&mut self, counter: Counter) -> Result<u64, Absence> {
        self.check_free(counter)?;
        Ok(self.registers.read_pmc(rdpmc_index(counter))?)
    }

    fn overflowed(&mut self) -> Result<CounterSet, Absence> {
        self.check_status_exists()?;
        let status = CounterSet::from_bits(self.map.status(&self.registers)?);
        Ok((status | self.single.acknowledged) & self.free())
    }

    fn clear_overflow(&mut self, counters: CounterSet) -> Result<(), Absence> {
        self.check_status_exists()?;
        self.single.acknowledged = self.single.acknowledged - counters;
        Ok(self.map.clear_status(&self.registers, (counters & self.free()).bits())?)
    }

    fn interrupts(&self) -> u32 {
        self.single.arrived
    }

    fn timestamp(&mut self) -> u64 {
        self.registers.read_tsc()
    }

    fn set_overflow(&mut self, counters: CounterSet) -> Result<(), Absence> {
        let is_guest = self.cpu.has(Feature::Hypervisor);
        // Long after it enumerated PerfMonV2, KVM still lacked AMD's register.
        let address = match self.cpu.version() {
            // A hypervisor may leave Intel's out too, and its #GP would crash some hosts.
            4.. if !is_guest || self.registers.catches_faults() => msr::PERF_GLOBAL_STATUS_SET,
            _ if self.cpu.has(Feature::AmdPerfMonV2) && !is_guest => msr::AMD_GLOBAL_STATUS_SET,
            _ => return Err(Absence::NotSupported),
        };
        counters.iter().for_each(|counter| self.registers.observe(SetUp::Preset(counter)));
        Ok(set_up(&self.registers, address, (counters & self.free()).bits())?)
    }

    fn write_while_running(
        &mut self,
        counter: Counter,
        value: u64,
        width: WriteWidth,
        [before, after]: [&mut dyn FnMut(); 2],
    ) -> Result<Disturbances, Absence> {
        let (address, value) =
            (self.prepare_write(counter, width)?, value & self.map.mask(counter));
        let smi_count = self.smi_count();
        self.enables.observe(&self.registers);
        self.registers.observe(SetUp::Write(address, value));
        self.enables.around(&self.registers, || {
            before();
            self.registers.write_msr(address, value)?;
            after();
            Ok::<_, Absence>(())
        })?;
        Ok(self.disturbances_since(smi_count))
    }

    fn read_index(&mut self, index: u32) -> Result<u64, Absence> {
        if !self.registers.catches_rdpmc_faults() {
            return Err(Absence::NotSupported);
        }
        Ok(self.registers.read_pmc(index)?)
    }
}
