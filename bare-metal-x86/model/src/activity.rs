//! What the core did, before the counters filter it.

use std::ops::{Index, IndexMut};

use crate::events::Condition;

/// Something that happens in the core. An event is the sum of a few signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Cycles,
    TscTicks,
    BusTicks,
    Slots,

    // Each slot goes to exactly one of these.
    /// The last uop of each instruction.
    Instructions,
    /// The uops before an instruction's last.
    ExtraUops,
    FetchLatencySlots,
    FetchBandwidthSlots,
    MispredictSlots,
    ClearSlots,
    MemorySlots,
    CoreSlots,

    // The slots of bad speculation, divided another way.
    WrongPathUops,
    RecoverySlots,

    /// Frontend slots in which uops that were fetched too early are thrown away.
    DroppedSlots,
    MicrocodedInstructions,
    MicrocodeUops,
    MachineClears,
    Divides,
    FloatDivides,

    RecoveryCycles,
    /// Cycles in which the frontend starts again after a recovery.
    ResteerCycles,
    /// Cycles in which no uop executes.
    IdleCycles,
    OneUopCycles,
    TwoUopCycles,
    // Idle cycles in which the core waits for data, by the level that will supply it.
    L1StallCycles,
    L2StallCycles,
    LlcStallCycles,
    DramStallCycles,
    /// Cycles in which the core waits for data or for its address.
    MemoryCycles,
    L1MissCycles,
    L2MissCycles,
    LlcMissCycles,
    FetchMissCycles,
    FetchTlbCycles,
    MultiplierCycles,
    DividerCycles,
    FloatDividerCycles,

    ForwardConditionals,
    BackwardConditionals,
    UntakenConditionals,
    Jumps,
    IndirectJumps,
    Calls,
    IndirectCalls,
    Returns,
    FarBranches,
    MissedForward,
    MissedBackward,
    MissedUntaken,
    MissedIndirectJumps,
    MissedIndirectCalls,
    MissedReturns,
    LbrInserts,

    // Floating-point instructions. A fused multiply-add counts as two.
    ScalarSingle,
    ScalarDouble,
    Single128,
    Double128,
    Single256,
    Double256,
    Single512,
    Double512,

    // The operations on their elements.
    SingleAdds,
    SingleMultiplies,
    SingleDivides,
    SingleFused,
    DoubleAdds,
    DoubleMultiplies,
    DoubleDivides,
    DoubleFused,

    // Accesses, by where they find their line.
    LoadL1Hits,
    LoadL2Hits,
    LoadLlcHits,
    LoadLlcMisses,
    StoreL1Hits,
    StoreL2Hits,
    StoreLlcHits,
    StoreLlcMisses,
    FetchL1Hits,
    FetchL2Hits,
    FetchLlcHits,
    FetchLlcMisses,

    FetchSecondLevelHits,
    FetchWalks,
    FetchWalkCycles,
    LoadSecondLevelHits,
    LoadWalks,
    LoadWalkCycles,
    StoreSecondLevelHits,
    StoreWalks,
    StoreWalkCycles,

    TransactionStarts,
    TransactionCommits,
    TransactionAborts,
}

pub(crate) const SIGNALS: usize = Signal::TransactionAborts as usize + 1;

/// How often each signal fired over a stretch of time.
#[derive(Clone, Debug)]
pub(crate) struct Activity {
    pub counts: [u64; SIGNALS],
    /// The cycles that met each condition that the pipeline was asked to watch.
    pub met: Vec<(Condition, u64)>,
}

impl Activity {
    pub fn sum(&self, signals: &[Signal]) -> u64 {
        signals.iter().map(|&signal| self[signal]).sum()
    }

    pub fn cycles_that_met(&self, condition: &Condition) -> u64 {
        self.met.iter().find(|(watched, _)| watched == condition).map_or(0, |&(_, cycles)| cycles)
    }

    /// Adds what has happened since `earlier`, `times` more times.
    pub fn repeat_since(&mut self, earlier: &Self, times: u64) {
        for (now, then) in self.counts.iter_mut().zip(&earlier.counts) {
            *now += (*now - then) * times;
        }
    }
}

impl Default for Activity {
    fn default() -> Self {
        Self { counts: [0; SIGNALS], met: Vec::new() }
    }
}

impl Index<Signal> for Activity {
    type Output = u64;

    fn index(&self, signal: Signal) -> &u64 {
        &self.counts[signal as usize]
    }
}

impl IndexMut<Signal> for Activity {
    fn index_mut(&mut self, signal: Signal) -> &mut u64 {
        &mut self.counts[signal as usize]
    }
}
