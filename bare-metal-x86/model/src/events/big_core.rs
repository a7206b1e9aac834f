//! The events of Intel's big cores, beyond the architectural ones.

use super::table::{Row, Section, is, on, with};
use super::*;

pub(super) const EVENTS: &[Section] = &[
    (on!(Core2), &[is(0x1282, &[FetchWalks]), is(0x0208, &[LoadWalks])]),
    (on!(Nehalem | Westmere), NEHALEM),
    (on!(Nehalem | Westmere | SandyBridge | IvyBridge), BEFORE_HASWELL),
    (on!(Nehalem | Westmere | SandyBridge), EARLY_LOAD_TLB),
    (on!(Westmere | SandyBridge), &[is(0x0408, &[LoadWalkCycles])]),
    (on!(Westmere | SandyBridge | IvyBridge), EARLY_WALK_CYCLES),
    (on!(IvyBridge), IVY_BRIDGE_LOAD_TLB),
    (on!(SandyBridge | IvyBridge), SANDY_AND_IVY_BRIDGE),
    (on!(SandyBridge), SANDY_BRIDGE_STALLS),
    (on!(IvyBridge | Haswell), IVY_BRIDGE_STALLS),
    (on!(SandyBridge | IvyBridge | Haswell), BEFORE_SKYLAKE),
    (on!(SandyBridge | IvyBridge | Haswell | Skylake), BEFORE_ICE_LAKE),
    (on!(SandyBridge | IvyBridge | Haswell | Skylake | IceLake), BEFORE_GOLDEN_COVE),
    (|part| part.core.is_since(SandyBridge), SINCE_SANDY_BRIDGE),
    (|part| part.core.is_since(Haswell), SINCE_HASWELL),
    (|part| part.core.is_since(Skylake), SINCE_SKYLAKE),
    (|part| part.core.is_since(GoldenCove), SINCE_GOLDEN_COVE),
    (on!(Haswell | Skylake), WALKS_STARTED),
    (on!(Haswell | Skylake | IceLake), HASWELL_TLB),
    (on!(Skylake | IceLake), SKYLAKE_AND_ICE_LAKE),
    (on!(IceLake), ICE_LAKE),
    (on!(IceLake | GoldenCove), ICE_LAKE_BRANCHES),
    (on!(IceLake | GoldenCove), TAKEN_IN_ONE_BIT),
    (on!(GoldenCove), GOLDEN_COVE),
    (on!(LionCove), LION_COVE),
    (on!(LionCove, later: false), ICE_LAKE_BRANCHES),
    (on!(LionCove, later: false), TAKEN_BY_DIRECTION),
    (on!(LionCove, later: true), ONE_BIT_FOR_EACH_BRANCH),
];

/// Whether general counter `index` can count the event.
pub(super) fn reaches(core: Microarchitecture, index: u8, code: u16) -> bool {
    match (core, code, code as u8) {
        (GoldenCove | LionCove, 0x04a4 | 0x08a4, _) => index == 0,
        (IceLake | GoldenCove, _, 0x2e | 0x3c) | (IceLake, _, 0x0d | 0x0e | 0x14 | 0x5e) => true,
        (IceLake, _, 0xa8 | 0xb0 | 0xb7 | 0xbb | 0xe6 | 0xf0..)
        | (IceLake | GoldenCove, _, ..0x90 | 0xd0..=0xd4) => index < 4,
        _ => true,
    }
}

const NEHALEM: &[Row] = &[
    is(0x01c0, &[Instructions]),
    is(0x01c2, RETIRED),
    is(0x02c2, RETIRED),
    is(0x010e, ISSUED),
    is(0x01c4, CONDITIONALS),
    is(0x02c4, &[Calls, IndirectCalls]),
    is(0x04c4, BRANCHES),
    is(0x01c5, MISSED_CONDITIONALS),
    is(0x02c5, &[MissedIndirectCalls]),
    is(0x04c5, MISSED),
    is(0x04c3, &[MachineClears]),
    is(0x0114, &[DividerCycles, FloatDividerCycles]),
    with(0x010b, LOADS),
    with(0x020b, STORES),
    with(0x01cb, &[LoadL1Hits]),
    with(0x02cb, &[LoadL2Hits]),
    with(0x04cb, &[LoadLlcHits]),
    with(0x10cb, &[LoadLlcMisses]),
    with(0x0224, LOAD_L2_MISSES),
    is(0x0151, DATA_L1_MISSES),
    with(0x0180, &[FetchL1Hits]),
    with(0x0280, FETCH_L1_MISSES),
    is(0x20c8, &[FetchWalks]),
];

const BEFORE_HASWELL: &[Row] = &[
    with(0x0124, &[LoadL2Hits]),
    with(0x0424, &[StoreL2Hits]),
    with(0x0824, STORE_L2_MISSES),
    with(0x1024, &[FetchL2Hits]),
    with(0x2024, FETCH_L2_MISSES),
    is(0x0185, &[FetchWalks]),
    is(0x0285, &[FetchWalks]),
    is(0x1085, &[FetchSecondLevelHits]),
    is(0x0149, &[StoreWalks]),
    is(0x0249, &[StoreWalks]),
    is(0x1049, &[StoreSecondLevelHits]),
];

const EARLY_LOAD_TLB: &[Row] =
    &[is(0x0108, &[LoadWalks]), is(0x0208, &[LoadWalks]), is(0x1008, &[LoadSecondLevelHits])];

const EARLY_WALK_CYCLES: &[Row] = &[is(0x0485, &[FetchWalkCycles]), is(0x0449, &[StoreWalkCycles])];

const IVY_BRIDGE_LOAD_TLB: &[Row] = &[
    is(0x8108, &[LoadWalks]),
    is(0x8208, &[LoadWalks]),
    is(0x8408, &[LoadWalkCycles]),
    is(0x045f, &[LoadSecondLevelHits]),
];

const SANDY_AND_IVY_BRIDGE: &[Row] = &[
    with(0x0224, LOAD_L2_MISSES),
    with(0x1010, &[Double128]),
    with(0x2010, &[ScalarSingle]),
    with(0x4010, &[Single128]),
    with(0x8010, &[ScalarDouble]),
    with(0x0111, &[Single256]),
    with(0x0211, &[Double256]),
];

// Each bit of CYCLE_ACTIVITY adds its own value, so a CMASK equal to the unit mask asks for all.
const SANDY_BRIDGE_STALLS: &[Row] =
    &[with(0x01a3, &[L2MissCycles]), with(0x02a3, &[L1MissCycles]).times(2)];

const IVY_BRIDGE_STALLS: &[Row] = &[
    with(0x01a3, &[L2MissCycles]),
    with(0x02a3, &[MemoryCycles]).times(2),
    with(0x08a3, &[L1MissCycles]).times(8),
];

const BEFORE_SKYLAKE: &[Row] =
    &[is(0x030d, &[RecoveryCycles]), with(0x0180, &[FetchL1Hits]), with(0x0280, FETCH_L1_MISSES)];

const BEFORE_ICE_LAKE: &[Row] = &[
    is(0x01c2, RETIRED),
    is(0x01c4, CONDITIONALS),
    is(0x02c4, &[Calls, IndirectCalls]),
    is(0x04c4, BRANCHES),
    is(0x08c4, &[Returns]),
    is(0x10c4, &[UntakenConditionals]),
    is(0x20c4, NEAR_TAKEN),
    is(0x40c4, &[FarBranches]),
    is(0x01c5, MISSED_CONDITIONALS),
    is(0x02c5, &[MissedIndirectCalls]),
    is(0x04c5, MISSED),
    is(0x08c5, &[MissedReturns]),
    is(0x10c5, &[MissedUntaken]),
    is(0x20c5, MISSED_TAKEN),
    with(0x0114, &[DividerCycles]),
];

const BEFORE_GOLDEN_COVE: &[Row] = &[
    is(0x010e, ISSUED),
    with(0x0114, &[FloatDividerCycles]),
    is(0x0151, DATA_L1_MISSES),
    with(0x01b0, LOAD_L2_MISSES),
    with(0x02b0, FETCH_L2_MISSES),
    with(0x04b0, STORE_L2_MISSES),
    is(0x08b0, LOAD_L2_MISSES),
    is(0x10b0, &[LoadLlcMisses]),
    is(0x80b0, L2_MISSES),
    is(0x0160, &[L2MissCycles]),
    is(0x0860, &[L2MissCycles]),
    with(0x07f1, L2_MISSES),
];

const SINCE_SANDY_BRIDGE: &[Row] = &[
    is(0x01c0, &[Instructions]),
    is(0x02c2, RETIRED),
    is(0x01b1, ISSUED),
    is(0x02b1, ISSUED),
    is(0x019c, FRONTEND),
    with(0x0879, &[Instructions, WrongPathUops]),
    with(0x2079, &[MicrocodeUops]),
    is(0x01c3, &[MachineClears]),
    is(0x04c3, &[MachineClears]),
    with(0x04a3, &[IdleCycles]).times(4),
    is(0x0148, &[L1MissCycles]),
    is(0x0480, &[FetchMissCycles]),
    with(0x81d0, LOADS),
    with(0x82d0, STORES),
    with(0x11d0, &[LoadWalks]),
    with(0x12d0, &[StoreWalks]),
    with(0x01d1, &[LoadL1Hits]),
    with(0x02d1, &[LoadL2Hits]),
    with(0x04d1, &[LoadLlcHits]),
    with(0x08d1, LOAD_L1_MISSES),
    with(0x10d1, LOAD_L2_MISSES),
    with(0x20d1, &[LoadLlcMisses]),
    with(0x08d2, &[LoadLlcHits]),
    with(0x01d3, &[LoadLlcMisses]),
];

const SINCE_HASWELL: &[Row] = &[
    // The low bits of L2_RQSTS select the request, and the high ones the result.
    with(0x4124, &[LoadL2Hits]),
    with(0x2124, LOAD_L2_MISSES),
    with(0x4224, &[StoreL2Hits]),
    with(0x2224, STORE_L2_MISSES),
    with(0x4424, &[FetchL2Hits]),
    with(0x2424, FETCH_L2_MISSES),
    with(0x01c7, &[ScalarDouble]),
    with(0x02c7, &[ScalarSingle]),
    with(0x04c7, &[Double128]),
    with(0x08c7, &[Single128]),
    with(0x10c7, &[Double256]),
    with(0x20c7, &[Single256]),
    with(0x40c7, &[Double512]),
    with(0x80c7, &[Single512]),
    is(0x01c9, &[TransactionStarts]),
    is(0x02c9, &[TransactionCommits]),
    is(0x04c9, &[TransactionAborts]),
    is(0x20cc, &[LbrInserts]),
];

const SINCE_SKYLAKE: &[Row] = &[
    with(0x01a3, &[L2MissCycles]),
    with(0x02a3, &[LlcMissCycles]).times(2),
    with(0x08a3, &[L1MissCycles]).times(8),
    with(0x10a3, &[MemoryCycles]).times(16),
    is(0x0483, &[FetchTlbCycles]),
    with(0x02a6, &[OneUopCycles]),
    with(0x04a6, &[TwoUopCycles]),
];

pub(super) const WALKS_STARTED: &[Row] =
    &[is(0x0185, &[FetchWalks]), is(0x0108, &[LoadWalks]), is(0x0149, &[StoreWalks])];

const HASWELL_TLB: &[Row] = &[
    with(0x0285, &[FetchWalks]),
    with(0x0208, &[LoadWalks]),
    with(0x0249, &[StoreWalks]),
    is(0x1085, &[FetchWalkCycles]),
    is(0x1008, &[LoadWalkCycles]),
    is(0x1049, &[StoreWalkCycles]),
    with(0x2085, &[FetchSecondLevelHits]),
    with(0x2008, &[LoadSecondLevelHits]),
    with(0x2049, &[StoreSecondLevelHits]),
];

const SKYLAKE_AND_ICE_LAKE: &[Row] = &[
    with(0x010d, &[RecoveryCycles]),
    is(0x800d, &[ResteerCycles]),
    with(0x0183, &[FetchL1Hits]),
    with(0x0283, FETCH_L1_MISSES),
];

const ICE_LAKE: &[Row] =
    &[is(0x02a4, BACKEND), is(0x100d, &[DroppedSlots]), with(0x0814, &[DividerCycles])];

const ICE_LAKE_BRANCHES: &[Row] = &[
    with(0x02c4, &[Calls, IndirectCalls]),
    with(0x08c4, &[Returns]),
    with(0x10c4, &[UntakenConditionals]),
    is(0x20c4, NEAR_TAKEN),
    with(0x40c4, &[FarBranches]),
    // Intel's lists leave out returns here, and do not mention calls.
    is(0x80c4, &[IndirectJumps, IndirectCalls]),
    with(0x02c5, &[MissedIndirectCalls]),
    with(0x08c5, &[MissedReturns]),
    with(0x10c5, &[MissedUntaken]),
    is(0x20c5, MISSED_TAKEN),
    is(0x80c5, &[MissedIndirectJumps, MissedIndirectCalls]),
];

const TAKEN_IN_ONE_BIT: &[Row] =
    &[with(0x01c4, TAKEN_CONDITIONALS), with(0x01c5, &[MissedForward, MissedBackward])];

const TAKEN_BY_DIRECTION: &[Row] = &[
    with(0x01c4, &[BackwardConditionals]),
    with(0x100_0000_00c4, &[ForwardConditionals]),
    with(0x01c5, &[MissedBackward]),
    with(0x100_0000_00c5, &[MissedForward]),
];

/// Cougar Cove and Darkmont.
pub(super) const ONE_BIT_FOR_EACH_BRANCH: &[Row] = &[
    with(0x01c4, &[BackwardConditionals]),
    with(0x02c4, &[ForwardConditionals]),
    with(0x04c4, &[UntakenConditionals]),
    with(0x08c4, &[Returns]),
    with(0x10c4, &[IndirectCalls]),
    with(0x20c4, &[Calls]),
    with(0x40c4, &[IndirectJumps]),
    with(0x80c4, &[Jumps]),
    with(0x100_0000_00c4, &[FarBranches]),
    with(0x01c5, &[MissedBackward]),
    with(0x02c5, &[MissedForward]),
    with(0x04c5, &[MissedUntaken]),
    with(0x08c5, &[MissedReturns]),
    with(0x10c5, &[MissedIndirectCalls]),
    with(0x40c5, &[MissedIndirectJumps]),
];

const SINCE_GOLDEN_COVE: &[Row] = &[
    is(0x01ae, ISSUED),
    is(0x01c2, &[ExtraUops]),
    is(0x04c2, &[MicrocodeUops]),
    is(0x02a4, BACKEND),
    is(0x04a4, BAD_SPECULATION),
    is(0x08a4, &[MispredictSlots]),
    is(0x10a4, &[MemorySlots]),
    is(0x01ad, &[RecoveryCycles]),
    is(0x10ad, &[DroppedSlots]),
    is(0x80ad, &[ResteerCycles]),
    with(0x01b0, &[FloatDividerCycles]),
    with(0x08b0, &[DividerCycles]),
    is(0x21a6, &[MemoryCycles]).times(5),
    with(0x09d0, &[LoadSecondLevelHits]),
    with(0x0ad0, &[StoreSecondLevelHits]),
    with(0x0121, LOAD_L2_MISSES),
    with(0x0221, FETCH_L2_MISSES),
    with(0x0421, STORE_L2_MISSES),
    is(0x0821, LOAD_L2_MISSES),
    is(0x1021, &[LoadLlcMisses]),
    is(0x8021, L2_MISSES),
    is(0x0120, &[L2MissCycles]),
    is(0x0820, &[L2MissCycles]),
    is(0x1f25, L2_MISSES),
    with(0x0211, &[FetchWalks]),
    with(0x0212, &[LoadWalks]),
    with(0x0213, &[StoreWalks]),
    is(0x1011, &[FetchWalkCycles]),
    is(0x1012, &[LoadWalkCycles]),
    is(0x1013, &[StoreWalkCycles]),
    with(0x2011, &[FetchSecondLevelHits]),
    with(0x2012, &[LoadSecondLevelHits]),
    with(0x2013, &[StoreSecondLevelHits]),
];

const GOLDEN_COVE: &[Row] = &[
    is(0x0151, DATA_L1_MISSES),
    is(0xfd43, LOAD_L1_MISSES),
    is(0x0144, &[StoreL2Hits]),
    is(0x02ec, &[Cycles]),
    is(0x083c, &[TscTicks]),
    // MEMORY_ACTIVITY adds the values of its bits, as CYCLE_ACTIVITY does.
    with(0x0147, &[IdleCycles]),
    with(0x0247, &[L1MissCycles]).times(2),
    with(0x0447, &[L2MissCycles]).times(4),
    with(0x0847, &[LlcMissCycles]).times(8),
];

/// The model has one cache where these cores have levels 0 and 1, so level 1 never hits.
const LION_COVE: &[Row] = &[
    with(0x0151, DATA_L1_MISSES),
    with(0x0451, DATA_L1_MISSES),
    is(0x049c, &[FetchLatencySlots]),
    with(0x0146, &[L1StallCycles]),
    with(0x0246, &[L2StallCycles]),
    with(0x0446, &[LlcStallCycles]),
    with(0x0846, &[DramStallCycles]),
];
