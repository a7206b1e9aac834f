//! Register access with the processor's own instructions.
#![allow(unsafe_code, reason = "executes privileged instructions and reaches the APIC's page")]

use core::arch::asm;
use core::ptr::NonNull;

use crate::{Fault, Registers};

const APIC_PAGE_BYTES: u16 = 4096;
const APIC_REGISTER_STRIDE: u16 = 16;

/// [`Registers`] by RDMSR, WRMSR and RDPMC, with no recovery from an exception.
///
/// Holding one proves that its creator promised ring 0. It does not prove that the PMU which
/// CPUID enumerates exists.
#[derive(Clone, Copy, Debug)]
pub struct Native {
    apic: Option<NonNull<u32>>,
}

impl Native {
    /// # Safety
    ///
    /// The value must be used in ring 0 only. Its methods reach any MSR, so give it only to
    /// this crate, or to code that you would trust with WRMSR.
    pub const unsafe fn new() -> Self {
        Self { apic: None }
    }

    /// Says where the local APIC is mapped, which traces need in xAPIC mode.
    ///
    /// # Safety
    ///
    /// `page` must map the local APIC's 4 KiB, uncached, for as long as the value is used.
    pub const unsafe fn with_apic(self, page: *mut u32) -> Self {
        Self { apic: NonNull::new(page) }
    }

    fn apic_register(&self, offset: u16) -> Result<NonNull<u32>, Fault> {
        if offset >= APIC_PAGE_BYTES || !offset.is_multiple_of(APIC_REGISTER_STRIDE) {
            return Err(Fault);
        }
        // SAFETY: the offset lies inside the page that `with_apic` was promised.
        self.apic.map(|page| unsafe { page.byte_add(offset.into()) }).ok_or(Fault)
    }
}

impl Registers for Native {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        let result = x86::cpuid::native_cpuid::cpuid_count(leaf, subleaf);
        [result.eax, result.ebx, result.ecx, result.edx]
    }

    #[inline]
    fn read_msr(&self, address: u32) -> Result<u64, Fault> {
        // SAFETY: `new` was promised ring 0.
        Ok(unsafe { x86::msr::rdmsr(address) })
    }

    #[inline(always)]
    fn write_msr(&self, address: u32, value: u64) -> Result<(), Fault> {
        // SAFETY: `new` was promised ring 0 and a caller that may write MSRs.
        unsafe { x86::msr::wrmsr(address, value) };
        Ok(())
    }

    #[inline(always)]
    fn read_pmc(&self, index: u32) -> Result<u64, Fault> {
        let count;
        // SAFETY: `new` was promised ring 0, and RDPMC changes nothing but its outputs.
        unsafe {
            // RDPMC clears the upper halves, which the compiler would do again.
            asm!(
                "rdpmc",
                "shl rdx, 32",
                "lea {count}, [rax + rdx]",
                count = lateout(reg) count,
                in("ecx") index,
                out("rax") _,
                out("rdx") _,
                options(nostack),
            );
        }
        Ok(count)
    }

    #[inline]
    fn read_tsc(&self) -> u64 {
        // SAFETY: `new` was promised ring 0, where RDTSC is always allowed.
        unsafe { x86::time::rdtsc() }
    }

    fn read_apic(&self, offset: u16) -> Result<u32, Fault> {
        // SAFETY: the address is an aligned register of the mapped APIC.
        self.apic_register(offset).map(|register| unsafe { register.read_volatile() })
    }

    fn write_apic(&self, offset: u16, value: u32) -> Result<(), Fault> {
        // SAFETY: the address is an aligned register of the mapped APIC.
        self.apic_register(offset).map(|register| unsafe { register.write_volatile(value) })
    }
}
