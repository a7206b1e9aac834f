//! A model processor, and the few things that a host kernel does for the driver.

use std::cell::{Cell, RefCell, RefMut};

use truecount_core::adapter::{Disturbances, Pmu};
use truecount_core::event::Event;
use truecount_core::trace::{TraceBuffer, Traced};
use truecount_core::{Absence, Count};
use truecount_model::{Cpuid, Processor};
use truecount_x86::{Delivery, Driver, Fault, Interrupt, Registers};

pub const UNSET: Count = Count::Absent(Absence::NotRecorded);

#[derive(Debug)]
pub struct Host {
    cpu: RefCell<Processor>,
    interrupt: &'static Interrupt,
    pub rdpmc_faults: Cell<bool>,
}

/// Every processor that the model knows and that has a PMU.
pub fn generations() -> impl Iterator<Item = (&'static str, Host)> {
    let names = Cpuid::names().into_iter().filter(|&name| name != "no-pmu");
    names.map(|name| (name, Host::named(name)))
}

pub fn with_hypervisor(mut cpuid: Cpuid, is_guest: bool) -> Cpuid {
    let [eax, ebx, ecx, edx] = cpuid.query(1, 0);
    cpuid.set(1, 0, [eax, ebx, ecx & !(1 << 31) | u32::from(is_guest) << 31, edx]);
    cpuid
}

impl Host {
    pub fn named(name: &str) -> Self {
        Self::new(Cpuid::named(name).unwrap(), Interrupt::new())
    }

    /// The same processor, as a hypervisor shows it to a guest.
    pub fn guest(name: &str) -> Self {
        Self::new(with_hypervisor(Cpuid::named(name).unwrap(), true), Interrupt::new())
    }

    pub fn new(cpuid: Cpuid, interrupt: Interrupt) -> Self {
        Self {
            cpu: RefCell::new(Processor::new(cpuid)),
            interrupt: Box::leak(Box::new(interrupt)),
            rdpmc_faults: Cell::new(false),
        }
    }

    pub fn cpu(&self) -> RefMut<'_, Processor> {
        self.cpu.borrow_mut()
    }

    pub fn driver(&self) -> Driver<&Self> {
        self.driver_with(Delivery::Nmi)
    }

    pub fn driver_with(&self, delivery: Delivery) -> Driver<&Self> {
        let mut driver = Driver::new(self);
        driver.use_interrupt(self.interrupt, delivery);
        driver
    }

    /// Two instructions and one branch per iteration, taking interrupts as they come.
    pub fn run_loop(&self, iterations: u64) {
        for left in (0..iterations).rev() {
            self.cpu().run_iteration(left > 0);
            self.take_interrupt();
        }
    }

    pub fn take_interrupt(&self) {
        let Some(interrupt) = self.cpu().take_interrupt() else { return };
        assert!(self.handle(), "the driver did not claim its own interrupt");
        if interrupt != truecount_model::Interrupt::Nmi {
            const END_OF_INTERRUPT: u16 = 0xb0;
            self.cpu().write_apic(END_OF_INTERRUPT, 0);
        }
    }

    pub fn handle(&self) -> bool {
        self.interrupt.handle(&self, Processor::LOOP_START)
    }

    /// Checks that `act` misuses no register, and leaves each as it was.
    pub fn assert_restores_registers(&self, name: &str, act: impl FnOnce()) {
        let before = self.cpu().registers();
        act();
        let after = self.cpu().registers();
        let changed: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old != new).collect();
        assert!(changed.is_empty(), "{name} was left with {changed:#x?}");
        assert_eq!(self.cpu().violations(), [], "{name}");
    }
}

impl Registers for &Host {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        self.cpu().cpuid(leaf, subleaf)
    }

    fn read_msr(&self, address: u32) -> Result<u64, Fault> {
        self.cpu().read_msr(address).map_err(|_| Fault)
    }

    fn write_msr(&self, address: u32, value: u64) -> Result<(), Fault> {
        self.cpu().write_msr(address, value).map_err(|_| Fault)
    }

    fn catches_faults(&self) -> bool {
        true
    }

    fn read_pmc(&self, index: u32) -> Result<u64, Fault> {
        self.cpu().read_pmc(index).ok().filter(|_| !self.rdpmc_faults.get()).ok_or(Fault)
    }

    fn read_tsc(&self) -> u64 {
        self.cpu().read_tsc()
    }

    fn read_apic(&self, offset: u16) -> Result<u32, Fault> {
        Ok(self.cpu().read_apic(offset))
    }

    fn write_apic(&self, offset: u16, value: u32) -> Result<(), Fault> {
        self.cpu().write_apic(offset, value);
        Ok(())
    }
}

pub fn event(driver: &impl Pmu, spec: &str) -> Event {
    driver.catalog().event(spec).unwrap_or_else(|error| panic!("{spec}: {error}"))
}

pub fn events(driver: &impl Pmu, specs: &[&str]) -> Vec<Event> {
    specs.iter().map(|spec| event(driver, spec)).collect()
}

pub fn measure(driver: &mut impl Pmu, specs: &[&str], mut work: impl FnMut()) -> Vec<Count> {
    let mut counts = vec![UNSET; specs.len()];
    driver.measure(&events(driver, specs), &mut counts, &mut work);
    counts
}

pub fn measured<const N: usize>(values: [u64; N]) -> [Count; N] {
    values.map(Count::Measured)
}

pub fn trace(
    driver: &mut impl Pmu,
    events: &[Traced],
    records: &mut TraceBuffer<'_>,
    mut work: impl FnMut(),
) -> Result<(Vec<Count>, Disturbances), Absence> {
    let mut counts = vec![UNSET; events.len()];
    let disturbances = driver.tracer().unwrap().trace(events, &mut counts, records, &mut work)?;
    Ok((counts, disturbances))
}
