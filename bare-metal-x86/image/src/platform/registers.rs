//! Register access that reports a #GP or #UD as an error.

use core::arch::asm;
use core::sync::atomic::{AtomicBool, Ordering};

use spin::Mutex;
use truecount_image::journal::Journal;
use truecount_x86::{Fault, Registers, SetUp};
use x86_64::registers::control::{Cr4, Cr4Flags};
use x86_64::registers::xcontrol::{XCr0, XCr0Flags};

use super::apic;

/// RDMSR, WRMSR and RDPMC are all this long.
pub(super) const PROBE_LENGTH: u64 = 2;

/// The writes of the core that runs alone. Cores that run together keep none.
pub static JOURNAL: Mutex<Journal> = Mutex::new(Journal::new());
pub static IS_JOURNALING: AtomicBool = AtomicBool::new(false);

/// Whether the instruction is one of [`probe`]'s. A compiler never puts CLC before any of them.
///
/// # Safety
///
/// The instruction's first two bytes, and the byte before them, can be read.
pub(super) unsafe fn is_probe(instruction: *const u8) -> bool {
    // SAFETY: the caller's promise.
    let bytes = unsafe { instruction.sub(1).cast::<[u8; 3]>().read() };
    matches!(bytes, [0xf8, 0x0f, 0x30 | 0x32 | 0x33])
}

/// Runs one instruction that may fault. If it does, the exception handler skips it and sets the
/// carry flag.
macro_rules! probe {
    ($instruction:literal, $($operands:tt)*) => {{
        let faulted: u8;
        asm!(
            "clc",
            $instruction,
            "setc {faulted}",
            faulted = lateout(reg_byte) faulted,
            $($operands)*
        );
        if faulted == 0 { Ok(()) } else { Err(Fault) }
    }};
}

/// The registers of whichever core is running.
#[derive(Clone, Copy, Debug)]
pub struct Guarded;

impl Registers for Guarded {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        let result = x86::cpuid::native_cpuid::cpuid_count(leaf, subleaf);
        [result.eax, result.ebx, result.ecx, result.edx]
    }

    #[inline(always)]
    fn read_msr(&self, address: u32) -> Result<u64, Fault> {
        let (low, high): (u32, u32);
        // SAFETY: a read changes nothing, and a fault is caught.
        unsafe { probe!("rdmsr", in("ecx") address, out("eax") low, out("edx") high) }?;
        Ok(u64::from(high) << 32 | u64::from(low))
    }

    #[inline(always)]
    fn write_msr(&self, address: u32, value: u64) -> Result<(), Fault> {
        let (low, high) = (value as u32, (value >> 32) as u32);
        // SAFETY: no caller writes an MSR that affects memory, and a fault is caught.
        unsafe { probe!("wrmsr", in("ecx") address, in("eax") low, in("edx") high) }
    }

    fn catches_faults(&self) -> bool {
        true
    }

    fn catches_rdpmc_faults(&self) -> bool {
        true
    }

    #[inline(never)]
    fn observe(&self, step: SetUp) {
        if IS_JOURNALING.load(Ordering::Relaxed) {
            JOURNAL.lock().observe(step);
        }
    }

    #[inline(always)]
    fn read_pmc(&self, index: u32) -> Result<u64, Fault> {
        let (low, high): (u32, u32);
        // SAFETY: a read changes nothing, and a fault is caught.
        unsafe { probe!("rdpmc", in("ecx") index, out("eax") low, out("edx") high) }?;
        Ok(u64::from(high) << 32 | u64::from(low))
    }

    fn read_tsc(&self) -> u64 {
        // SAFETY: every processor with long mode has RDTSC.
        unsafe { x86::time::rdtsc() }
    }

    fn read_apic(&self, offset: u16) -> Result<u32, Fault> {
        apic::read(offset.into())
    }

    fn write_apic(&self, offset: u16, value: u32) -> Result<(), Fault> {
        apic::write(offset.into(), value)
    }
}

/// Lets the workloads use SSE, and AVX where there is one. Only they do, so no handler saves them.
/// Gives the old XCR0 if it has changed that.
pub(super) fn enable_vector_registers() -> Option<u64> {
    const XSAVE_AND_AVX: u32 = 1 << 26 | 1 << 28;
    let has_avx = Guarded.cpuid(1, 0)[2] & XSAVE_AND_AVX == XSAVE_AND_AVX;
    // SAFETY: these bits only allow more instructions, and the processor has them.
    unsafe {
        Cr4::update(|flags| flags.insert(Cr4Flags::OSFXSR | Cr4Flags::OSXMMEXCPT_ENABLE));
        has_avx.then(|| {
            Cr4::update(|flags| flags.insert(Cr4Flags::OSXSAVE));
            let old = XCr0::read_raw();
            XCr0::write_raw(old | (XCr0Flags::X87 | XCr0Flags::SSE | XCr0Flags::AVX).bits());
            old
        })
    }
}
