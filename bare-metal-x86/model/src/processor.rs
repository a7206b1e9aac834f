//! The processor as the instruction stream drives it.
//!
//! Signals accumulate in the pipeline, and reach the counters only when software reads, when the ring
//! changes, or when an overflow may be near. That keeps an instruction cheap and the counts exact.

use crate::activity::Signal;
use crate::apic::Apic;
use crate::fault::Site;
use crate::features::Features;
use crate::lbr::{Lbr, Taken};
use crate::noise::{Disturbance, Noise, SMI_INSTRUCTIONS};
use crate::pipeline::{Pipeline, Stall};
use crate::pmu::Pmu;
use crate::{
    Access, Branch, BranchKind, Counter, Cpuid, EventFault, Fault, Injection, InjectionError,
    Instruction, Interrupt, Operation, Page, Violation,
};

const TRANSACTION_ABORT_CYCLES: u64 = 100;
/// More than a serializing instruction takes after a cold fetch, with a stall.
const SLOWEST_INSTRUCTION_CYCLES: u64 = 40;

/// The privilege level, as the counters distinguish it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ring {
    /// Ring 0.
    Kernel,
    /// Rings 1 to 3.
    User,
}

/// One logical processor, just after firmware has handed it over.
#[derive(Clone, Debug)]
pub struct Processor {
    cpuid: Cpuid,
    pipeline: Pipeline,
    pub(crate) pmu: Pmu,
    pub(crate) lbr: Lbr,
    pub(crate) apic: Apic,
    pub(crate) ring: Ring,
    pub(crate) smi_count: u64,
    pub(crate) held: Vec<Counter>,
    pub(crate) violations: Vec<Violation>,
    pub(crate) writes: Vec<(u32, u64)>,
    /// Whether a PMI waits for an APIC outside the model. `None` while the model's own is used.
    external_pmi: Option<bool>,
    in_transaction: bool,
    noise: Option<Noise>,
    /// The cycle in which a skidding PMI arrives.
    pmi_due: Option<u64>,
    /// The first cycle in which a PMI may be due.
    next_settling: u64,
    /// The first cycle in which something other than counting may have to happen.
    next_stop: u64,
}

impl Processor {
    /// The address of the branch in [`Processor::run_loop`].
    pub const LOOP_BRANCH: u64 = 0xffff_8000_0040_1003;
    /// Where that branch goes.
    pub const LOOP_START: u64 = 0xffff_8000_0040_1000;

    /// A healthy, noiseless processor with the PMU that its leaves describe.
    pub fn new(cpuid: Cpuid) -> Self {
        let features = Features::new(&cpuid);
        Self {
            cpuid,
            pipeline: Pipeline::new(&features.part),
            lbr: Lbr::new(features.lbr),
            pmu: Pmu::new(features),
            apic: Apic::new(),
            ring: Ring::Kernel,
            smi_count: 0,
            held: Vec::new(),
            violations: Vec::new(),
            writes: Vec::new(),
            external_pmi: None,
            in_transaction: false,
            noise: None,
            pmi_due: None,
            next_settling: u64::MAX,
            next_stop: u64::MAX,
        }
    }

    /// Injects a fault. A later fault in the same counter replaces an earlier one.
    pub fn inject(&mut self, injection: Injection) -> Result<(), InjectionError> {
        let Injection { fault, counter } = injection;
        let features = &self.pmu.features;
        match counter {
            Some(_) if !fault.is_in_a_counter() => Err(InjectionError::NotInACounter(fault)),
            Some(counter) if !features.has(counter) => Err(InjectionError::NoSuchCounter(counter)),
            _ if !fault.applies_to(features) => Err(InjectionError::NothingToBreak(fault)),
            _ if fault.site() != Site::Lbr => {
                self.settle();
                self.pmu.inject(fault, counter);
                self.plan_next_stop();
                Ok(())
            }
            _ => {
                self.lbr.fault = Some(fault);
                Ok(())
            }
        }
    }

    /// Makes an event wrong on every counter.
    pub fn break_event(&mut self, fault: EventFault) -> Result<(), InjectionError> {
        if !fault.has_effect(&self.pmu.features) {
            return Err(InjectionError::NoSuchEvent(fault));
        }
        self.settle();
        self.pmu.break_event(fault);
        self.plan_next_stop();
        Ok(())
    }

    /// Leaves an event unprogrammed on the general counters, as KVM does with one that its filter
    /// denies: the registers accept it, and nothing is counted. `code` is perf's raw code.
    pub fn withhold(&mut self, code: u64) {
        self.settle();
        self.pmu.withhold(code);
        self.plan_next_stop();
    }

    /// Adds what healthy silicon has: stalls, interrupt skid, and an SMI now and then.
    pub fn add_noise(&mut self, seed: u64) {
        self.noise = Some(Noise::new(seed, self.pipeline.cycle()));
        self.plan_next_stop();
    }

    /// Sets the cycles that a page walk takes, which are 30 at first.
    pub fn set_walk_cost(&mut self, cycles: u32) {
        self.pipeline.walk_cycles = cycles.into();
    }

    /// Gives the second-level TLB another size than the real core's, so that a test can overflow it
    /// with fewer pages. The size is rounded up to a power of two.
    pub fn set_tlb_entries(&mut self, entries: u16) {
        self.pipeline.resize_tlb(entries.into());
    }

    /// The counters that the processor has, which on a few parts is more than CPUID says.
    pub fn counters(&self) -> Vec<Counter> {
        self.pmu.features.counters()
    }

    /// CPUID: EAX, EBX, ECX and EDX.
    pub fn cpuid(&self, leaf: u32, subleaf: u32) -> [u32; 4] {
        self.cpuid.query(leaf, subleaf)
    }

    /// Notes a CPUID that is about to retire, or just has. A hypervisor would have to count it.
    pub fn note_emulated(&mut self) {
        self.pmu.miscount_emulated(self.ring);
    }

    /// The leaves that it was built from.
    pub fn leaves(&self) -> &Cpuid {
        &self.cpuid
    }

    /// RDTSC.
    pub fn read_tsc(&self) -> u64 {
        self.pipeline.tsc()
    }

    /// The privilege level.
    pub fn ring(&self) -> Ring {
        self.ring
    }

    /// Changes the privilege level.
    pub fn set_ring(&mut self, ring: Ring) {
        self.settle();
        self.ring = ring;
        self.pipeline.watch(self.pmu.conditions(ring));
    }

    /// Counts one instruction.
    #[inline(always)]
    pub fn retire(&mut self, instruction: Instruction) {
        let mispredicted = self.pipeline.retire(instruction);
        if let Operation::Branch(Branch { kind, target: Some(target) }) = instruction.operation
            && self.lbr.is_enabled(self.pmu.debug_control)
        {
            self.record_branch(kind, instruction.address, target, mispredicted);
        }
        if self.pipeline.cycle() >= self.next_stop {
            self.stop();
        }
    }

    /// Counts a loop that touches no memory, exactly as if each instruction were retired singly.
    pub fn retire_loop(&mut self, body: &[Instruction], mut iterations: u64) {
        while iterations > 0 {
            let (start, stop) = (self.pipeline.start_iteration(), self.next_stop);
            body.iter().for_each(|&instruction| self.retire(instruction));
            iterations -= 1;
            let was_undisturbed = self.next_stop == stop;
            if was_undisturbed && !self.lbr.is_enabled(self.pmu.debug_control) {
                iterations -= self.pipeline.repeat_iteration(&start, iterations, stop);
            }
        }
    }

    /// A lower bound on the instructions that retire before a PMI, if they touch no memory.
    pub fn quiet_instructions(&self) -> u64 {
        let dues = [Some(self.next_settling), self.noise.as_ref().map(Noise::next_smi)];
        let waits = dues.into_iter().flatten().map(|due| due.saturating_sub(self.pipeline.cycle()));
        waits.fold(u64::MAX, u64::min) / SLOWEST_INSTRUCTION_CYCLES
    }

    /// Counts a far transfer in the ring that it leaves, and records it by the one that it enters.
    pub fn transfer(&mut self, from: u64, to: u64, ring: Ring) {
        self.pipeline.retire(far_branch(from, to));
        self.arrive(from, to, ring);
    }

    /// Runs a loop of two instructions, one of them a branch, that takes a cycle per iteration.
    pub fn run_loop(&mut self, iterations: u64) {
        for left in (0..iterations).rev() {
            self.run_iteration(left > 0);
        }
    }

    /// Runs one iteration of that loop, so that a test can take interrupts as it runs.
    pub fn run_iteration(&mut self, again: bool) {
        let target = again.then_some(Self::LOOP_START);
        let branch = Operation::Branch(Branch { kind: BranchKind::Conditional, target });
        self.retire(Instruction { address: Self::LOOP_START, operation: Operation::Simple });
        self.retire(Instruction { address: Self::LOOP_BRANCH, operation: branch });
    }

    /// The core cycles so far.
    pub fn cycles(&self) -> u64 {
        self.pipeline.cycle()
    }

    /// Lets cycles pass in which nothing retires. It takes no longer for 2^47 than for one.
    pub fn stall(&mut self, cycles: u64) {
        self.pipeline.stall(cycles, Stall::CORE);
        self.settle();
    }

    /// Touches memory, and returns the physical address. `walk` is called if the TLBs miss.
    #[inline]
    pub fn access(
        &mut self,
        access: Access,
        address: u64,
        walk: impl FnOnce(u64) -> Option<Page>,
    ) -> Option<u64> {
        self.pipeline.access(access, address, walk)
    }

    /// Counts a load or a store on the stack, which is assumed to hit the TLB and the cache.
    #[inline]
    pub fn access_stack(&mut self, access: Access) {
        self.pipeline.hit(access);
    }

    /// Forgets the translation of one address, or of all.
    pub fn flush_tlbs(&mut self, address: Option<u64>) {
        self.pipeline.flush_tlbs(address);
    }

    /// Evicts the line at one physical address, or every line.
    pub fn flush_caches(&mut self, physical: Option<u64>) {
        self.pipeline.flush_caches(physical);
    }

    /// The interrupt that the APIC is offering the core.
    #[inline]
    pub fn pending_interrupt(&self) -> Option<Interrupt> {
        self.apic.pending()
    }

    /// Accepts that interrupt.
    pub fn take_interrupt(&mut self) -> Option<Interrupt> {
        self.apic.take()
    }

    /// Sends PMIs past the model's APIC, for an emulator that has its own. See [`Self::take_pmi`].
    pub fn bypass_apic(&mut self) {
        self.external_pmi = Some(false);
    }

    /// Whether a PMI has left the PMU since the last call, if the APIC is bypassed.
    #[inline]
    pub fn take_pmi(&mut self) -> bool {
        let is_waiting = self.external_pmi == Some(true);
        if is_waiting {
            self.external_pmi = Some(false);
        }
        is_waiting
    }

    /// Whether a PMI masks its entry of the local vector table. Intel's does; AMD's does not.
    pub fn masks_pmi(&self) -> bool {
        self.pmu.features.is_intel()
    }

    /// Takes an interrupt or an exception. That is not an instruction, but silicon counts one, and a
    /// branch, for each that arrives in user mode (Weaver, Terpstra and Moore, ISPASS 2013).
    pub fn enter_handler(&mut self, from: u64, to: u64) {
        if self.ring == Ring::User {
            self.pipeline.retire(far_branch(from, to));
        }
        self.arrive(from, to, Ring::Kernel);
    }

    fn arrive(&mut self, from: u64, to: u64, ring: Ring) {
        self.set_ring(ring);
        if self.lbr.is_enabled(self.pmu.debug_control) {
            self.record_branch(BranchKind::Far, from, to, false);
        }
    }

    /// Whether the RTM instructions exist.
    pub fn has_transactions(&self) -> bool {
        self.pmu.features.rtm
    }

    /// Starts a transaction. If this returns false, the caller must abort it at once.
    pub fn begin_transaction(&mut self) -> bool {
        self.pipeline.activity[Signal::TransactionStarts] += 1;
        self.settle();
        self.pmu.begin_transaction();
        self.in_transaction = true;
        !self.pmu.forces_aborts()
    }

    /// Commits the transaction.
    pub fn commit_transaction(&mut self) {
        self.settle();
        self.in_transaction = false;
        self.pipeline.activity[Signal::TransactionCommits] += 1;
    }

    /// Aborts the transaction, and takes back what a checkpointed counter counted in it.
    pub fn abort_transaction(&mut self) {
        self.pipeline.stall(TRANSACTION_ABORT_CYCLES, Stall::DISCARDED);
        self.settle();
        self.pmu.abort_transaction();
        self.in_transaction = false;
        self.pipeline.activity[Signal::TransactionAborts] += 1;
        self.plan_next_stop();
    }

    /// Runs an SMI handler, which counts as ring 0 unless the counters freeze in SMM.
    pub fn run_smi(&mut self) {
        let ring = self.ring;
        self.set_ring(Ring::Kernel);
        self.smi_count += 1;
        self.pipeline.run_unseen_code(SMI_INSTRUCTIONS);
        if self.pmu.freezes_in_smm() {
            self.pipeline.drain();
        }
        self.set_ring(ring);
    }

    fn record_branch(&mut self, kind: BranchKind, from: u64, to: u64, mispredicted: bool) {
        let Self { ring, in_transaction, .. } = *self;
        let cycle = self.pipeline.cycle();
        let taken = Taken { kind, from, to, ring, mispredicted, in_transaction, cycle };
        if !self.pmu.is_lbr_frozen() && self.lbr.record(taken) {
            self.pipeline.activity[Signal::LbrInserts] += 1;
        }
    }

    #[cold]
    fn stop(&mut self) {
        let now = self.pipeline.cycle();
        let noise = self.noise.as_mut().filter(|noise| now >= noise.due());
        match noise.map(|noise| noise.take(now)) {
            Some(Disturbance::Stall { cycles }) => self.pipeline.stall(cycles, Stall::CORE),
            Some(Disturbance::Smi) => self.run_smi(),
            None => {}
        }
        if self.pipeline.cycle() >= self.next_settling {
            self.settle();
        } else {
            self.stop_for_noise();
        }
    }

    /// Brings the counters up to date, and raises the PMI if it is due.
    pub(crate) fn settle(&mut self) {
        let now = self.pipeline.cycle();
        let activity = self.pipeline.drain();
        if self.pmu.count(&activity, self.ring, self.in_transaction) {
            let skid = self.noise.as_mut().map_or(0, Noise::skid);
            self.pmi_due.get_or_insert(now + skid);
        }
        if self.pmi_due.take_if(|due| *due <= now).is_some() {
            self.pmu.freeze_for_pmi(self.lbr.fault != Some(Fault::LbrNoFreeze));
            match &mut self.external_pmi {
                Some(is_waiting) => *is_waiting = true,
                None => self.apic.signal_pmi(self.masks_pmi()),
            }
        }
        self.plan_next_stop();
    }

    pub(crate) fn plan_next_stop(&mut self) {
        let overflow = self.pipeline.cycle().saturating_add(self.pmu.quiet_cycles());
        self.next_settling = overflow.min(self.pmi_due.unwrap_or(u64::MAX));
        self.stop_for_noise();
        self.pipeline.watch(self.pmu.conditions(self.ring));
    }

    fn stop_for_noise(&mut self) {
        self.next_stop = self.next_settling.min(self.noise.as_ref().map_or(u64::MAX, Noise::due));
    }
}

fn far_branch(address: u64, target: u64) -> Instruction {
    let branch = Branch { kind: BranchKind::Far, target: Some(target) };
    Instruction { address, operation: Operation::Branch(branch) }
}
