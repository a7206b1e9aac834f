//! The driver of one CPU's PMU.

use core::marker::PhantomData;

use truecount_core::adapter::{Disturbances, Pmu, SingleCounters, Tracer};
use truecount_core::catalog::{Catalog, ExtraRegister, Quirk};
use truecount_core::cpu::{Cpu, Feature, Vendor};
use truecount_core::event::{Event, Ring};
use truecount_core::schedule::Scheduler;
use truecount_core::{Absence, Count, Counter, CounterSet};

use crate::assignment::{WINDOW, select};
use crate::enable::EnableRegisters;
use crate::register_map::RegisterMap;
use crate::saved::{SavedControls, SavedCounts};
use crate::single::Interrupts;
use crate::usage::Usage;
use crate::{Delivery, Errata, Erratum, Interrupt, Registers, msr};

/// The performance counters of the CPU on which it was made.
///
/// It is neither `Send` nor `Sync`, so no other CPU can be handed it. That does not stop a
/// scheduler from moving the thread: keep preemption off, or the thread pinned, while it lives.
///
/// Counters that someone else has programmed are never written. Controls are restored after each
/// measurement, and the counters' own values when the driver is dropped.
///
/// ```compile_fail
/// fn send(_: impl Send) {}
/// fn move_away<R: truecount_x86::Registers + Send>(driver: truecount_x86::Driver<R>) {
///     send(driver);
/// }
/// ```
#[derive(Debug)]
// The fields that are used most come first, where instructions reach them with a short offset.
#[repr(C)]
pub struct Driver<R: Registers> {
    pub(crate) map: RegisterMap,
    pub(crate) usage: Usage,
    distrusted: CounterSet,
    pub(crate) cpu: Cpu,
    counts_smis: bool,
    /// Minimal at first. Each way to count adds what it needs, so that firmware links no more.
    pub(crate) catalog: Catalog,
    pub(crate) registers: R,
    pub(crate) enables: EnableRegisters,
    pub(crate) controls: SavedControls,
    pub(crate) counts: SavedCounts,
    pub(crate) interrupt: Option<(&'static Interrupt, Delivery)>,
    pub(crate) single: Interrupts,
    this_cpu: PhantomData<*const ()>,
}

impl<R: Registers> Driver<R> {
    /// Finds the PMU, and changes nothing. The error is [`Absence::NoPmu`] if there is none, as in
    /// most VMs, and [`Absence::Faulted`] if `registers` caught a fault from every counter.
    #[inline]
    pub fn detect(registers: R) -> Result<Self, Absence> {
        let driver = Self::new(registers);
        driver.check_pmu()?;
        Ok(driver)
    }

    /// Fails as [`detect`](Self::detect) does.
    pub fn check_pmu(&self) -> Result<(), Absence> {
        match self.map.counters {
            CounterSet::EMPTY => Err(Absence::NoPmu),
            all if all == self.usage.faulting => Err(Absence::Faulted),
            _ => Ok(()),
        }
    }

    /// Like [`detect`](Self::detect), for a caller that goes on without a PMU. Every count is then
    /// [`Absence::NoPmu`].
    #[inline(never)] // Inlining it makes firmware larger.
    pub fn new(registers: R) -> Self {
        let cpu = Cpu::from_cpuid(|leaf, subleaf| registers.cpuid(leaf, subleaf));
        let catalog = Catalog::minimal(&cpu);
        let mut map = RegisterMap::new(&cpu, &registers);
        let usage = Usage::read(&registers, &map);
        if !cpu.promises_counters()
            && let Some(free) = (map.counters - usage.held).iter().next()
            && !map.is_writable(&registers, free)
        {
            map.counters = CounterSet::EMPTY;
        }
        Self {
            cpu,
            catalog,
            map,
            usage,
            distrusted: CounterSet::EMPTY,
            controls: SavedControls::default(),
            counts: SavedCounts::default(),
            enables: EnableRegisters::default(),
            interrupt: None,
            single: Interrupts::default(),
            counts_smis: counts_smis(&cpu),
            registers,
            this_cpu: PhantomData,
        }
    }

    /// Allows traces. The host must call [`Interrupt::handle`] when that interrupt arrives.
    pub fn use_interrupt(&mut self, interrupt: &'static Interrupt, delivery: Delivery) {
        self.interrupt = Some((interrupt, delivery));
    }

    /// Lets events use the extra MSRs that a vendor's file lists, on a core that has no catalog.
    pub fn use_extra_registers(&mut self, registers: &'static [ExtraRegister]) {
        self.catalog = self.catalog.with_extra_registers(registers);
    }

    /// Stops measuring with these counters, such as those that failed a check. Calls add up.
    pub fn distrust(&mut self, counters: CounterSet) {
        self.distrusted = self.distrusted | counters;
    }

    /// The counters that firmware or another agent held when the driver last checked. It
    /// checks before each measurement.
    pub fn held(&self) -> CounterSet {
        self.usage.held
    }

    /// This core's catalog without the vendor's event names, which [`Pmu::catalog`] would link.
    pub fn minimal_catalog(&self) -> Catalog {
        self.catalog
    }

    /// The errata of this core.
    pub fn errata(&self) -> Errata {
        Errata::of(&self.cpu)
    }

    /// The counters that the driver may write.
    pub(crate) fn free(&self) -> CounterSet {
        let free = self.map.counters - self.usage.held;
        if Erratum::TsxCorruptsPmc3.affects(&self.cpu) { free - Counter::General(3) } else { free }
    }

    pub(crate) fn scheduler(&self, counters: CounterSet) -> Scheduler {
        Scheduler::on(&self.catalog, counters)
    }

    /// The counters that measurements use.
    pub(crate) fn trusted(&self) -> CounterSet {
        self.free() - self.distrusted - self.usage.faulting
    }

    /// Fails if the event cannot be counted even alone.
    #[inline(never)] // Inlining it makes firmware larger.
    pub(crate) fn check_countable<const PLAIN: bool>(&self, event: &Event) -> Result<(), Absence> {
        if self.map.counters.is_empty() && event.is_hardware() {
            return Err(Absence::NoPmu);
        }
        let scheduler = Scheduler::<PLAIN>::on(&self.catalog, self.free() - self.distrusted);
        let working = scheduler.counters_for(event)? - self.usage.faulting;
        // A merged pair needs its upper counter to work too.
        let lacks_a_pair = || scheduler.avoiding(self.usage.faulting).counters_for(event).is_err();
        if working.is_empty() || !PLAIN && lacks_a_pair() {
            return Err(Absence::Faulted);
        }
        check_modifiers(event)
    }

    /// Stops the counters and restores every control register.
    pub(crate) fn release(&mut self) {
        self.enables.stop(&self.registers);
        self.enables = EnableRegisters::default();
        (self.single.armed, self.single.freezes) = (CounterSet::EMPTY, false);
        self.controls.restore(&self.registers);
    }

    /// Releases the driver's own counters, then checks again which ones other agents use.
    pub(crate) fn reset(&mut self) {
        self.release();
        self.usage = Usage::read(&self.registers, &self.map);
    }

    /// Resets, and gets ready to schedule any event.
    pub(crate) fn begin(&mut self) {
        self.catalog = self.catalog.with_codes();
        self.reset();
    }

    pub(crate) fn smi_count(&self) -> Option<u64> {
        self.counts_smis.then(|| self.registers.read_msr(msr::SMI_COUNT).ok()).flatten()
    }

    pub(crate) fn disturbances_since(&self, smi_count: Option<u64>) -> Disturbances {
        let mut disturbances = Disturbances::default();
        disturbances.smi = self.smi_count() != smi_count;
        disturbances
    }
}

/// The driver filters only by ring, so an event limited to guests or a hypervisor would count 0.
pub(crate) fn check_modifiers(event: &Event) -> Result<(), Absence> {
    let modifiers = event.modifiers;
    let in_a_ring = modifiers.counts_in(Ring::User) || modifiers.counts_in(Ring::Kernel);
    if in_a_ring && !modifiers.exclude_host() { Ok(()) } else { Err(Absence::NotSupported) }
}

/// No bit enumerates MSR_SMI_COUNT. It came with Nehalem and Silvermont, and guests may lack it.
fn counts_smis(cpu: &Cpu) -> bool {
    cpu.identity().vendor() == Vendor::Intel
        && cpu.version() >= 3
        && !cpu.has(Feature::Hypervisor)
        && (cpu.version() >= 4 || cpu.microarch().is_some())
        && !cpu.has_quirk(Quirk::NoSmiCount)
}

impl<R: Registers> Pmu for Driver<R> {
    fn catalog(&self) -> Catalog {
        self.catalog.with_names()
    }

    fn cpu(&self) -> Option<&Cpu> {
        Some(&self.cpu)
    }

    fn workload_ring(&self) -> Ring {
        Ring::Kernel
    }

    /// Runs the workload once for each group of events that fits on the counters, and once if
    /// nothing can be counted. Each event, in order, joins the first group that has room.
    fn measure(
        &mut self,
        events: &[Event],
        counts: &mut [Count],
        workload: &mut dyn FnMut(),
    ) -> Disturbances {
        self.begin();
        let smi_count = self.smi_count();
        let mut has_run = false;
        for (events, counts) in events.chunks(WINDOW).zip(counts.chunks_mut(WINDOW)) {
            let mut left = self.mark_uncountable(events, counts);
            while let chosen @ 1.. = self.first_group(events, left) {
                left &= !chosen;
                let requests = |at| Some((select(events, chosen).nth(at)?, false));
                if let Ok(mut group) = self.open_requests(chosen.count_ones() as usize, &requests) {
                    group.driver.enables.run(&group.driver.registers, workload);
                    group.read_into(select(&mut *counts, chosen));
                    has_run = true;
                }
            }
        }
        if !has_run {
            workload();
        }
        self.disturbances_since(smi_count)
    }

    fn single_counters(&mut self) -> Option<&mut dyn SingleCounters> {
        if self.map.counters.is_empty() { None } else { Some(self) }
    }

    fn tracer(&mut self) -> Option<&mut dyn Tracer> {
        if self.map.counters.is_empty() || self.interrupt.is_none() { None } else { Some(self) }
    }
}

impl<R: Registers> Drop for Driver<R> {
    fn drop(&mut self) {
        self.reset();
        self.counts.restore(&self.registers, &self.map, self.usage.held);
    }
}
