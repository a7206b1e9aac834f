//! The instructions that the model emulates instead of QEMU, or must see.
//!
//! QEMU still runs each, or its stand-in. The registers that it reads are set beforehand so that it
//! faults or does not, and its result is replaced afterwards.

use truecount_emulator_common::Special;
use truecount_model::{GeneralProtection, Processor, Ring};

use crate::apic::X2APIC_LVT_PERFORMANCE;
use crate::core::Core;
use crate::cpuid;
use crate::vcpu::{CR0, CR3, CR4, EFER, RAX, RBX, RCX, RDX, RFLAGS, Vcpu};

/// QEMU reads most MSRs that it does not know as 0, but raises #GP for this one of the x2APIC.
const REFUSED_MSR: u64 = 0x8ff;
/// IA32_PMC0, which QEMU does not know.
const IGNORED_MSR: u64 = 0xc1;
const MISC_ENABLE: u32 = 0x1a0;
const CR4_TSD: u64 = 1 << 2;
const CR4_PCE: u64 = 1 << 8;
const INTERRUPT_FLAG: u64 = 1 << 9;

#[derive(Default)]
pub struct Fixup {
    /// A register to restore, whether the instruction faults or not.
    borrowed: Option<(usize, u64)>,
    /// What to do if it does not fault.
    result: Option<Outcome>,
}

enum Outcome {
    Cpuid { leaf: u32, subleaf: u32 },
    Pair(u64),
    AddedBits(u64),
    NewPageTables,
}

impl Fixup {
    /// Gives a register another value while the instruction runs.
    pub fn borrowing(vcpu: &Vcpu, register: usize, value: u64) -> Self {
        let borrowed = Some((register, vcpu.get(register)));
        vcpu.set(register, value);
        Self { borrowed, result: None }
    }

    fn with_result(self, result: Outcome) -> Self {
        Self { result: Some(result), ..self }
    }
}

impl Core {
    /// Runs before a special instruction.
    pub fn prepare(&mut self, vcpu: &Vcpu) {
        self.apply_fixup(vcpu);
        let Some((address, step)) = self.catch_up() else { return };
        let Some(special) = step.decoded.special else { return };
        let next = address.wrapping_add(step.decoded.length.into());
        let operand = || step.decoded.operands[0].map(|at| at.address(|n| vcpu.get(n), next));
        let with_result = |result| Some(Fixup::default().with_result(result));
        let is_kernel = self.cpu.ring() == Ring::Kernel;
        match special {
            Special::Cpuid => {
                self.cpu.note_emulated();
                let [leaf, subleaf] = [RAX, RCX].map(|register| vcpu.get(register) as u32);
                self.fixup = with_result(Outcome::Cpuid { leaf, subleaf });
            }
            Special::ReadTsc { .. } if self.has_own_tsc => {
                self.fixup = with_result(Outcome::Pair(self.cpu.read_tsc()));
            }
            Special::ReadPmc => self.fixup = Some(self.read_pmc(vcpu)),
            Special::ReadMsr if is_kernel => self.fixup = self.read_msr(vcpu),
            Special::WriteMsr if is_kernel => self.fixup = self.write_msr(vcpu),
            Special::Halt if is_kernel => {
                (self.is_halted, self.is_stopped) = (true, vcpu.get(RFLAGS) & INTERRUPT_FLAG == 0);
            }
            Special::FlushTlbs => self.fixup = with_result(Outcome::NewPageTables),
            Special::FlushPage => self.flush_tlbs(operand()),
            Special::FlushLine => operand().into_iter().for_each(|at| self.flush_line(vcpu, at)),
            Special::FlushCaches => self.cpu.flush_caches(None),
            _ if self.cpu.has_transactions() => self.transact(vcpu, special, next),
            _ => {}
        }
    }

    /// Runs once the instruction is done.
    pub fn apply_fixup(&mut self, vcpu: &Vcpu) {
        let Some(Fixup { borrowed, result }) = self.fixup.take() else { return };
        borrowed.into_iter().for_each(|(register, value)| vcpu.set(register, value));
        match result {
            None => {}
            Some(Outcome::Pair(value)) => vcpu.set_pair(value),
            Some(Outcome::AddedBits(bits)) => vcpu.set_pair(vcpu.pair() | bits),
            Some(Outcome::Cpuid { leaf, subleaf }) => {
                let registers = [RAX, RBX, RCX, RDX];
                let qemus = registers.map(|register| vcpu.get(register) as u32);
                let values = cpuid::merge(self.cpu.leaves(), leaf, subleaf, qemus);
                for (register, value) in registers.into_iter().zip(values) {
                    vcpu.set(register, value.into());
                }
            }
            Some(Outcome::NewPageTables) => {
                let (is_paging, is_long) = (vcpu.get(CR0) >> 31 & 1, vcpu.get(EFER) >> 10 & 1);
                self.page_tables = (is_paging & is_long == 1).then(|| vcpu.get(CR3));
                self.flush_tlbs(None);
            }
        }
    }

    /// Runs when an exception is raised. It belongs to the next instruction if this one ended its
    /// block and the next fetch faulted.
    pub fn raise(&mut self, vcpu: &Vcpu, at: u64) {
        self.raised += 1;
        if self.fixup.is_some() && self.catch_up().is_some_and(|(address, _)| address == at) {
            self.fixup.iter_mut().for_each(|fixup| fixup.result = None);
        }
        self.apply_fixup(vcpu);
    }

    fn read_msr(&mut self, vcpu: &Vcpu) -> Option<Fixup> {
        match vcpu.get(RCX) as u32 {
            MISC_ENABLE if !self.cpu.leaves().is_amd() => Some(
                Fixup::default()
                    .with_result(Outcome::AddedBits(self.cpu.read_msr(MISC_ENABLE).ok()?)),
            ),
            address if Processor::owns_msr(address) => {
                Some(answer(vcpu, self.cpu.read_msr(address)))
            }
            _ => None,
        }
    }

    fn write_msr(&mut self, vcpu: &Vcpu) -> Option<Fixup> {
        let (address, value) = (vcpu.get(RCX) as u32, vcpu.pair());
        if address == X2APIC_LVT_PERFORMANCE {
            self.apic.note_x2apic_entry(value as u32);
        }
        let is_refused =
            Processor::owns_msr(address) && self.cpu.write_msr(address, value).is_err();
        // Nothing here reads the record of writes, which would only grow.
        self.cpu.take_writes();
        is_refused.then(|| Fixup::borrowing(vcpu, RCX, REFUSED_MSR))
    }

    /// Its stand-in is RDMSR in ring 0, and RDTSC outside it.
    fn read_pmc(&mut self, vcpu: &Vcpu) -> Fixup {
        let index = vcpu.get(RCX) as u32;
        if self.cpu.ring() == Ring::Kernel {
            return answer(vcpu, self.cpu.read_pmc(index));
        }
        let cr4 = vcpu.get(CR4);
        match (cr4 & CR4_PCE != 0).then(|| self.cpu.read_pmc(index).ok()).flatten() {
            Some(value) => {
                Fixup::borrowing(vcpu, CR4, cr4 & !CR4_TSD).with_result(Outcome::Pair(value))
            }
            None => Fixup::borrowing(vcpu, CR4, cr4 | CR4_TSD),
        }
    }
}

/// Makes the RDMSR that QEMU is about to run give a value, or raise #GP.
fn answer(vcpu: &Vcpu, value: Result<u64, GeneralProtection>) -> Fixup {
    match value {
        Ok(value) => Fixup::borrowing(vcpu, RCX, IGNORED_MSR).with_result(Outcome::Pair(value)),
        Err(GeneralProtection) => Fixup::borrowing(vcpu, RCX, REFUSED_MSR),
    }
}
