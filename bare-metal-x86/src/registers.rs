//! The trait through which the driver reaches the processor.

use truecount_core::{Absence, Counter};

/// The instruction raised #GP or #UD, and the host caught it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("the register faults")]
pub struct Fault;

impl From<Fault> for Absence {
    fn from(_: Fault) -> Self {
        Self::Faulted
    }
}

/// One step in setting up a measurement. See [`Registers::observe`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SetUp {
    /// The writes that follow select the event with this code on this counter.
    Select(Counter, u64),
    /// The writes that follow preset this counter.
    Preset(Counter),
    /// An MSR's address, and the value that is written to it.
    Write(u32, u64),
    /// Likewise for a write that starts the selected counters.
    Start(u32, u64),
}

/// Writes an MSR that a measurement depends on.
pub(crate) fn set_up(registers: &impl Registers, address: u32, value: u64) -> Result<(), Fault> {
    registers.observe(SetUp::Write(address, value));
    registers.write_msr(address, value)
}

/// Access to the registers of the CPU that the caller runs on.
///
/// [`Native`](crate::Native) executes the instructions directly. A host that can survive
/// an exception implements this itself and reports a [`Fault`], so that a PMU that is
/// enumerated but absent, as under some hypervisors, becomes a result instead of a crash.
///
/// The overflow handler calls these methods too, so they must not block.
pub trait Registers {
    /// EAX, EBX, ECX and EDX of a CPUID leaf.
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4];

    /// Reads a model-specific register.
    #[doc(alias = "RDMSR")]
    fn read_msr(&self, address: u32) -> Result<u64, Fault>;

    /// Writes a model-specific register.
    #[doc(alias = "WRMSR")]
    fn write_msr(&self, address: u32, value: u64) -> Result<(), Fault>;

    /// Whether an MSR that raises #GP comes back as a [`Fault`]. Only then does the driver try
    /// those that a hypervisor may leave out without saying so, such as the offcore registers.
    fn catches_faults(&self) -> bool {
        false
    }

    /// Whether an RDPMC that raises #GP comes back as a [`Fault`]. Only then is a bad index tried.
    fn catches_rdpmc_faults(&self) -> bool {
        false
    }

    /// Writes the register that starts or stops the counters, with a value that it is known
    /// to accept. The instructions around this write are counted, so a host whose
    /// [`write_msr`](Self::write_msr) is more than a few inlined instructions overrides it.
    #[inline(always)]
    fn write_enables(&self, address: u32, value: u64) {
        let _ = self.write_msr(address, value);
    }

    /// Is told how each measurement is set up, for a host that reports the writes behind a failure.
    /// It is never called while counters run, nor from the overflow handler.
    #[inline(always)]
    fn observe(&self, _step: SetUp) {}

    /// Reads a counter by its RDPMC index.
    #[doc(alias = "RDPMC")]
    fn read_pmc(&self, index: u32) -> Result<u64, Fault>;

    /// Reads the time-stamp counter.
    #[doc(alias = "RDTSC")]
    fn read_tsc(&self) -> u64;

    /// Reads a register of the local APIC in xAPIC mode. Only traces need it.
    fn read_apic(&self, _offset: u16) -> Result<u32, Fault> {
        Err(Fault)
    }

    /// Writes a register of the local APIC in xAPIC mode. Only traces need it.
    fn write_apic(&self, _offset: u16, _value: u32) -> Result<(), Fault> {
        Err(Fault)
    }
}
