//! Why slots are lost, and the signals that say so.

use crate::activity::Signal::*;
use crate::events::Signals;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stall {
    /// These fire for each slot that is lost.
    pub slots: Signals,
    /// These fire in each cycle.
    pub cycles: Signals,
    /// These fire in each cycle in which no uop executes.
    pub idle_cycles: Signals,
    /// Whether uops execute although none will retire.
    pub is_busy: bool,
}

const fn stall(slots: Signals, cycles: Signals) -> Stall {
    Stall { slots, cycles, idle_cycles: &[], is_busy: false }
}

const fn memory(cycles: Signals, idle_cycles: Signals) -> Stall {
    Stall { idle_cycles, ..stall(&[MemorySlots], cycles) }
}

const fn busy(slots: Signals) -> Stall {
    Stall { is_busy: true, ..stall(slots, &[]) }
}

impl Stall {
    pub const CORE: Self = stall(&[CoreSlots], &[]);
    pub const MULTIPLIER: Self = stall(&[CoreSlots], &[MultiplierCycles]);
    pub const DIVIDER: Self = stall(&[CoreSlots], &[DividerCycles]);
    pub const FLOAT_DIVIDER: Self = stall(&[CoreSlots], &[FloatDividerCycles]);

    /// The rest of a cycle in which the frontend delivered something.
    pub const FETCH_BANDWIDTH: Self = stall(&[FetchBandwidthSlots], &[]);
    pub const MICROCODE_SWITCH: Self = stall(&[FetchLatencySlots], &[]);
    pub const FETCH_MISS: Self = stall(&[FetchLatencySlots], &[FetchMissCycles]);
    pub const FETCH_TLB: Self = stall(&[FetchLatencySlots], &[FetchTlbCycles]);
    pub const FETCH_WALK: Self = stall(&[FetchLatencySlots], &[FetchTlbCycles, FetchWalkCycles]);

    pub const MEMORY: Self = memory(&[MemoryCycles], &[L1StallCycles]);
    pub const LOAD_WALK: Self = memory(&[MemoryCycles, LoadWalkCycles], &[L1StallCycles]);
    pub const STORE_WALK: Self = memory(&[MemoryCycles, StoreWalkCycles], &[L1StallCycles]);
    /// A load's wait, and its cycles, for one, two and three levels of cache that missed.
    pub const LOAD_MISSES: [(Self, u64); 3] = [
        (memory(&[MemoryCycles, L1MissCycles], &[L2StallCycles]), 8),
        (memory(&[MemoryCycles, L1MissCycles, L2MissCycles], &[LlcStallCycles]), 30),
        (
            memory(&[MemoryCycles, L1MissCycles, L2MissCycles, LlcMissCycles], &[DramStallCycles]),
            150,
        ),
    ];

    /// The phases that follow a misprediction, with their cycles.
    pub const MISPREDICTION: [(Self, u64); 4] = [
        (busy(&[MispredictSlots, WrongPathUops]), 8),
        (stall(&[MispredictSlots, RecoverySlots], &[RecoveryCycles]), 4),
        (stall(&[FetchLatencySlots, DroppedSlots], &[ResteerCycles]), 1),
        (Self::RESTEER, 2),
    ];
    /// The phases of a machine clear.
    pub const CLEAR: [(Self, u64); 3] = [
        (Self::DISCARDED, 30),
        (stall(&[ClearSlots, RecoverySlots], &[RecoveryCycles]), 20),
        (Self::RESTEER, 20),
    ];
    /// Work that a machine clear or an aborted transaction throws away.
    pub const DISCARDED: Self = busy(&[ClearSlots, WrongPathUops]);
    const RESTEER: Self = stall(&[FetchLatencySlots], &[ResteerCycles]);
}
