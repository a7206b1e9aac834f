//! Starts and stops the counters, with as few instructions as possible in between.

use truecount_core::Absence;

use crate::{Registers, SetUp};

/// A PMU with no global control has at most this many counters.
const MAX_OUTER: usize = 8;

/// A register that holds enable flags, and its values with them on and off.
#[derive(Clone, Copy, Debug)]
pub struct EnableRegister {
    pub address: u32,
    pub on: u64,
    pub off: u64,
}

/// The writes that start the programmed counters: one to the global control where there is
/// one, or else one to each selector.
#[derive(Clone, Debug, Default)]
pub struct EnableRegisters {
    /// The last to start and the first to stop, so its counters include the fewest driver instructions.
    inner: Option<EnableRegister>,
    outer: heapless::Vec<EnableRegister, MAX_OUTER>,
}

impl EnableRegisters {
    fn iter(&self) -> impl Iterator<Item = &EnableRegister> {
        self.inner.iter().chain(&self.outer)
    }

    /// The flags that a start sets in the global control, where that is the only register.
    pub fn inner_bits(&self) -> u64 {
        self.inner.map_or(0, |register| register.on & !register.off)
    }

    /// Adds a register, or replaces the one at its address.
    pub fn set(&mut self, register: EnableRegister) -> Result<(), Absence> {
        let inner = self.inner.get_or_insert(register);
        let is_it = |known: &&mut EnableRegister| known.address == register.address;
        match Some(inner).filter(is_it).or_else(|| self.outer.iter_mut().find(is_it)) {
            Some(known) => *known = register,
            None => self.outer.push(register).map_err(|_| Absence::NoResources)?,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn start(&self, registers: &impl Registers) {
        self.start_outer(registers);
        if let Some(EnableRegister { address, on, .. }) = self.inner {
            registers.write_enables(address, on);
        }
    }

    #[inline(always)]
    pub fn stop(&self, registers: &impl Registers) {
        if let Some(EnableRegister { address, off, .. }) = self.inner {
            registers.write_enables(address, off);
        }
        self.stop_outer(registers);
    }

    #[inline(always)]
    pub fn around<T>(&self, registers: &impl Registers, work: impl FnOnce() -> T) -> T {
        let Some(EnableRegister { address, on, off }) = self.inner else {
            return work();
        };
        self.start_outer(registers);
        registers.write_enables(address, on);
        let result = work();
        registers.write_enables(address, off);
        self.stop_outer(registers);
        result
    }

    /// It is not inlined, so that the compiler moves none of the caller's work inside.
    #[inline(never)]
    pub fn run(&self, registers: &impl Registers, workload: &mut dyn FnMut()) {
        self.observe(registers);
        self.around(registers, workload);
    }

    /// Tells the host of the writes that will start the counters.
    pub fn observe(&self, registers: &impl Registers) {
        for register in self.outer.iter().rev().chain(&self.inner) {
            registers.observe(SetUp::Start(register.address, register.on));
        }
    }

    #[inline(always)]
    fn start_outer(&self, registers: &impl Registers) {
        for register in self.outer.iter().rev() {
            registers.write_enables(register.address, register.on);
        }
    }

    #[inline(always)]
    fn stop_outer(&self, registers: &impl Registers) {
        for register in &self.outer {
            registers.write_enables(register.address, register.off);
        }
    }

    /// Stops whatever is counting, calls `work`, and restarts it. An interrupt may arrive halfway
    /// through a start or a stop, so this reads the registers to see what is counting.
    pub fn paused<T>(&self, registers: &impl Registers, work: impl FnOnce() -> T) -> T {
        let mut was_on = [false; MAX_OUTER + 1];
        for (register, was_on) in self.iter().zip(&mut was_on) {
            let now = registers.read_msr(register.address).unwrap_or(register.off);
            *was_on = now & register.on & !register.off != 0;
            if *was_on {
                registers.write_enables(register.address, register.off);
            }
        }
        let result = work();
        for (register, _) in self.iter().zip(was_on).filter(|&(_, was_on)| was_on) {
            registers.write_enables(register.address, register.on);
        }
        result
    }
}
