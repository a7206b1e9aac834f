//! An in-order core that turns instructions into time and signals.
//!
//! Each cycle has a few slots. A uop takes one, and a taken branch ends its cycle. Every
//! slot in which nothing retires is charged to a cause, so the top-down categories add up.

mod cache;
mod comparators;
mod iterations;
mod memory;
mod predictor;
mod sets;
mod stalls;
mod tlb;

use self::cache::{Caches, LINE};
use self::comparators::Comparator;
use self::predictor::Predictor;
use self::sets::Sets;
pub(crate) use self::stalls::Stall;
use self::tlb::Tlbs;
pub use self::tlb::{Access, Page};
use crate::activity::{Activity, Signal};
use crate::events::Condition;
use crate::part::Part;
use crate::{Arithmetic, Branch, BranchKind, Float, Instruction, Operation};

const DIVIDE_CYCLES: u64 = 18;
const LOAD_TO_USE_CYCLES: u64 = 4;
const SERIALIZING_CYCLES: u64 = 20;
const MICROCODE_SWITCH_CYCLES: u64 = 2;
/// An instruction with more uops than this comes from microcode.
const DECODED_UOPS: u8 = 4;
const DEFAULT_WALK_CYCLES: u64 = 30;
const CODE_CACHE_LINES: usize = 512;
const TSC_TICKS_PER_BUS_TICK: u64 = 32;

#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    width: u64,
    multiply_cycles: u64,
    division_uops: u8,
    cycle: u64,
    /// Slots of the current cycle that are spent.
    spent: u64,
    /// The cycle in which each register's multiply ends.
    ready: [u64; 16],
    /// What has happened since `drained_at`.
    pub activity: Activity,
    drained_at: u64,
    comparators: Vec<Comparator>,
    pub walk_cycles: u64,
    predictor: Predictor,
    tlbs: Tlbs,
    caches: Caches,
    /// Indexed by linear address.
    code_cache: Sets<(), 8>,
    code_line: u64,
    /// The number of the physical page that code was last fetched from.
    code_frame: Option<u64>,
}

impl Pipeline {
    pub fn new(part: &Part) -> Self {
        Self {
            width: part.core.width(),
            multiply_cycles: part.multiply_cycles(),
            division_uops: part.division_uops(),
            cycle: 0,
            spent: 0,
            ready: [0; 16],
            activity: Activity::default(),
            drained_at: 0,
            comparators: Vec::new(),
            walk_cycles: DEFAULT_WALK_CYCLES,
            predictor: Predictor::new(),
            tlbs: Tlbs::new(part.core.tlb_entries()),
            caches: Caches::new(part),
            code_cache: Sets::new(CODE_CACHE_LINES),
            code_line: 0,
            code_frame: None,
        }
    }

    #[inline]
    pub fn cycle(&self) -> u64 {
        self.cycle
    }

    pub fn tsc(&self) -> u64 {
        tsc_at(self.cycle)
    }

    /// Returns what has happened since the last call.
    pub fn drain(&mut self) -> Activity {
        let then = std::mem::replace(&mut self.drained_at, self.cycle);
        let bus_at = |cycle| tsc_at(cycle) / TSC_TICKS_PER_BUS_TICK;
        let mut activity = std::mem::take(&mut self.activity);
        if !self.comparators.is_empty() {
            activity.met = self.comparators.iter_mut().map(|each| each.drain(&activity)).collect();
        }
        activity[Signal::Cycles] = self.cycle - then;
        activity[Signal::Slots] = (self.cycle - then) * self.width;
        activity[Signal::TscTicks] = self.tsc() - tsc_at(then);
        activity[Signal::BusTicks] = bus_at(self.cycle) - bus_at(then);
        activity
    }

    /// From now on, counts the cycles that meet these conditions and no others.
    pub fn watch(&mut self, conditions: impl Iterator<Item = Condition> + Clone) {
        if conditions.clone().eq(self.comparators.iter().map(|each| each.condition)) {
            return;
        }
        let comparator = |condition| {
            let running = self.comparators.iter().find(|each| each.condition == condition);
            running.cloned().unwrap_or(Comparator::new(condition, self.width, &self.activity))
        };
        self.comparators = conditions.map(comparator).collect();
    }

    /// Says whether the instruction was a mispredicted branch.
    #[inline(always)]
    pub fn retire(&mut self, instruction: Instruction) -> bool {
        if instruction.address / LINE != self.code_line {
            self.fetch_line(instruction.address / LINE);
        }
        match instruction.operation {
            Operation::Simple => self.issue(Signal::Instructions),
            Operation::Multiply { destination, sources } => self.multiply(destination, sources),
            Operation::Branch(branch) => return self.branch(instruction.address, branch),
            Operation::Chase => self.issue_and_wait(LOAD_TO_USE_CYCLES, Stall::MEMORY),
            Operation::Serializing => self.issue_and_wait(SERIALIZING_CYCLES, Stall::CORE),
            Operation::Uops(uops) => self.issue_several(uops),
            Operation::Divide => self.divide(),
            Operation::Float(float) => self.float(float),
        }
        false
    }

    /// Moves on to the start of a later cycle, and charges the lost slots to `cause`.
    #[inline]
    pub fn stall(&mut self, cycles: u64, cause: Stall) {
        // The first cycle differs from the others by what has already happened in it.
        for cycles in [cycles.min(1), cycles.saturating_sub(1)] {
            if cycles > 0 {
                let slots = cycles * self.width - self.spent;
                cause.slots.iter().for_each(|&signal| self.activity[signal] += slots);
                cause.cycles.iter().for_each(|&signal| self.activity[signal] += cycles);
                match self.spent {
                    _ if cause.is_busy => {}
                    0 => {
                        let signals = cause.idle_cycles.iter().chain(&[Signal::IdleCycles]);
                        signals.for_each(|&signal| self.activity[signal] += cycles);
                    }
                    1 => self.activity[Signal::OneUopCycles] += 1,
                    2 => self.activity[Signal::TwoUopCycles] += 1,
                    _ => {}
                }
                self.end_cycles(cycles);
            }
        }
    }

    /// Runs straight-line code at an instruction a cycle, with the mix that a handler might have.
    pub fn run_unseen_code(&mut self, instructions: u64) {
        use Signal::*;
        self.stall(1, Stall::CORE);
        let kinds: [(&[Signal], u64); 4] =
            [(&[UntakenConditionals], 1), (&[LoadL1Hits], 2), (&[StoreL1Hits], 1), (&[], 4)];
        for (signals, eighths) in kinds {
            let count = instructions * eighths / 8;
            signals.iter().for_each(|&signal| self.activity[signal] += count);
            self.activity[Instructions] += count;
            self.activity[OneUopCycles] += count;
            self.activity[CoreSlots] += count * (self.width - 1);
            self.end_cycles(count);
        }
    }

    /// Ends cycles that were all alike.
    #[inline(always)]
    fn end_cycles(&mut self, cycles: u64) {
        (self.cycle, self.spent) = (self.cycle + cycles, 0);
        if !self.comparators.is_empty() {
            self.compare(cycles);
        }
    }

    #[cold]
    fn compare(&mut self, cycles: u64) {
        self.comparators.iter_mut().for_each(|each| each.end_cycles(cycles, &self.activity));
    }

    /// Spends a slot on a uop.
    #[inline(always)]
    fn issue(&mut self, uop: Signal) {
        self.activity[uop] += 1;
        self.spent += 1;
        if self.spent == self.width {
            self.end_cycles(1);
        }
    }

    fn issue_and_wait(&mut self, cycles: u64, cause: Stall) {
        self.issue(Signal::Instructions);
        self.stall(cycles, cause);
    }

    fn issue_several(&mut self, uops: u8) {
        let is_microcoded = u64::from(uops > DECODED_UOPS);
        if uops > DECODED_UOPS {
            self.stall_fetch(MICROCODE_SWITCH_CYCLES, Stall::MICROCODE_SWITCH);
        }
        for _ in 1..uops {
            self.activity[Signal::MicrocodeUops] += is_microcoded;
            self.issue(Signal::ExtraUops);
        }
        self.activity[Signal::MicrocodeUops] += is_microcoded;
        self.activity[Signal::MicrocodedInstructions] += is_microcoded;
        self.issue(Signal::Instructions);
    }

    /// Only a cycle in which nothing was delivered is the frontend's latency.
    fn stall_fetch(&mut self, cycles: u64, cause: Stall) {
        let begun = u64::from(self.spent > 0);
        self.stall(begun, Stall::FETCH_BANDWIDTH);
        self.stall(cycles - begun, cause);
    }

    fn recover(&mut self, phases: &[(Stall, u64)]) {
        phases.iter().for_each(|&(cause, cycles)| self.stall(cycles, cause));
    }

    #[inline]
    fn multiply(&mut self, destination: u8, mut sources: u16) {
        let mut ready = 0;
        while sources != 0 {
            ready = ready.max(self.ready[sources.trailing_zeros() as usize]);
            sources &= sources - 1;
        }
        self.stall(ready.saturating_sub(self.cycle), Stall::MULTIPLIER);
        self.ready[usize::from(destination % 16)] = self.cycle + self.multiply_cycles;
        self.issue(Signal::Instructions);
    }

    fn divide(&mut self) {
        self.activity[Signal::Divides] += 1;
        self.issue_several(self.division_uops);
        self.stall(DIVIDE_CYCLES, Stall::DIVIDER);
    }

    fn float(&mut self, Float { arithmetic, is_double, elements }: Float) {
        use Signal::*;
        let (instructions, operations, element_bits) = if is_double {
            let operations = [DoubleAdds, DoubleMultiplies, DoubleDivides, DoubleFused];
            ([ScalarDouble, Double128, Double256, Double512], operations, 64)
        } else {
            let operations = [SingleAdds, SingleMultiplies, SingleDivides, SingleFused];
            ([ScalarSingle, Single128, Single256, Single512], operations, 32)
        };
        let elements = u64::from(elements);
        let width = match elements * element_bits {
            ..128 => 0,
            128..256 => 1,
            256..512 => 2,
            512.. => 3,
        };
        let each = if arithmetic == Arithmetic::Fused { 2 } else { 1 };
        self.activity[instructions[width]] += each;
        self.activity[operations[arithmetic as usize]] += each * elements;
        let divides = u64::from(arithmetic == Arithmetic::Divide);
        self.activity[FloatDivides] += divides;
        self.issue_and_wait(divides * DIVIDE_CYCLES, Stall::FLOAT_DIVIDER);
    }

    #[inline]
    fn branch(&mut self, address: u64, branch: Branch) -> bool {
        use Signal::*;
        let (signal, missed) = match (branch.kind, branch.target) {
            (BranchKind::Conditional, None) => (UntakenConditionals, Some(MissedUntaken)),
            (BranchKind::Conditional, Some(target)) if target > address => {
                (ForwardConditionals, Some(MissedForward))
            }
            (BranchKind::Conditional, Some(_)) => (BackwardConditionals, Some(MissedBackward)),
            (BranchKind::Jump, _) => (Jumps, None),
            (BranchKind::IndirectJump, _) => (IndirectJumps, Some(MissedIndirectJumps)),
            (BranchKind::Call, _) => (Calls, None),
            (BranchKind::IndirectCall, _) => (IndirectCalls, Some(MissedIndirectCalls)),
            (BranchKind::Return, _) => (Returns, Some(MissedReturns)),
            (BranchKind::Far, _) => (FarBranches, None),
        };
        self.activity[signal] += 1;
        if self.predictor.mispredicts(address, branch)
            && let Some(missed) = missed
        {
            self.activity[missed] += 1;
            self.issue(Instructions);
            self.recover(&Stall::MISPREDICTION);
            return true;
        }
        self.issue(Instructions);
        if branch.target.is_some() && self.spent > 0 {
            self.stall(1, Stall::FETCH_BANDWIDTH);
        }
        false
    }

    pub fn resize_tlb(&mut self, second_level_entries: usize) {
        self.tlbs = Tlbs::new(second_level_entries);
    }

    pub fn flush_tlbs(&mut self, address: Option<u64>) {
        self.tlbs.flush(address);
    }

    pub fn flush_caches(&mut self, physical: Option<u64>) {
        self.caches.flush(physical);
    }
}

/// The core runs a quarter faster than its time-stamp counter, as in turbo.
fn tsc_at(cycle: u64) -> u64 {
    cycle * 4 / 5
}
