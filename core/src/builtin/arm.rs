//! Level 1 of top-down on Arm's cores, and the everyday metrics that have better events there.
//!
//! The Neoverse formulas are those of Arm's telemetry specifications. The others are Ampere's,
//! HiSilicon's and NVIDIA's, from Linux's `pmu-events`.

use super::Formula;
use super::topdown::{self, BACKEND, BAD_SPECULATION, FRONTEND, RETIRING, SLOTS};
use crate::catalog::arm::Topdown;
use crate::catalog::{ArmCore, Catalog};
use crate::metric::Metric;

const SLOTS_IN_ALL_CYCLES: Formula = (SLOTS, "#slots * cycles");

/// Slots are stalled while the core recovers from a misprediction, and the method moves those
/// cycles from the frontend and the backend to bad speculation. `excess` is what an erratum adds to
/// STALL_SLOT and STALL_SLOT_FRONTEND.
macro_rules! neoverse {
    (excess: $excess:literal, frontend: $front:literal, backend: $back:literal, both: $both:literal) => {
        [
            SLOTS_IN_ALL_CYCLES,
            (FRONTEND, concat!("(STALL_SLOT_FRONTEND", $excess, ") / tma_slots", $front)),
            (
                BAD_SPECULATION,
                concat!(
                    "(1 - OP_RETIRED / OP_SPEC) * (1 - (STALL_SLOT",
                    $excess,
                    ") / tma_slots)",
                    $both
                ),
            ),
            (BACKEND, concat!("STALL_SLOT_BACKEND / tma_slots", $back)),
            (
                RETIRING,
                concat!("OP_RETIRED / OP_SPEC * (1 - (STALL_SLOT", $excess, ") / tma_slots)"),
            ),
        ]
    };
}

/// N2 and V2 take a misprediction to cost the frontend one cycle, and the backend three.
macro_rules! second_generation {
    ($excess:literal) => {
        neoverse! {
            excess: $excess,
            frontend: " - BR_MIS_PRED / cycles",
            backend: " - 3 * BR_MIS_PRED / cycles",
            both: " + 4 * BR_MIS_PRED / cycles"
        }
    };
}

const V1: [Formula; 5] = neoverse! {
    excess: "",
    frontend: " - 4 * BR_MIS_PRED / cycles",
    backend: "",
    both: " + 4 * BR_MIS_PRED / cycles"
};

const N2_AND_V2: [Formula; 5] = second_generation!("");

/// The first revision of N2 that does not count one stalled slot too many in each cycle.
const FIXED_N2: (u8, u8) = (0, 3);
const EARLY_N2: [Formula; 5] = second_generation!(" - cycles");

/// With no MIDR, the counts tell the revision. Each slot either stalls or takes an operation, so
/// the two add up to five in a cycle, and with the erratum to six.
const ANY_N2: [Formula; 5] =
    second_generation!(" - cycles * (STALL_SLOT + OP_SPEC > tma_slots + cycles / 2)");

const N3_AND_V3: [Formula; 5] = neoverse! {
    excess: "",
    frontend: " - STALL_FRONTEND_FLUSH / cycles",
    backend: "",
    both: " + STALL_FRONTEND_FLUSH / cycles"
};

/// Erratum AC03_CPU_29 spoils the frontend's stall events, so that share is what the others leave.
const AMPERE_ONE: [Formula; 5] = [
    SLOTS_IN_ALL_CYCLES,
    (FRONTEND, "1 - tma_bad_speculation - tma_backend_bound - tma_retiring"),
    (BAD_SPECULATION, "(OP_SPEC - OP_RETIRED) / tma_slots"),
    (BACKEND, "STALL_SLOT_BACKEND / tma_slots"),
    (RETIRING, "OP_RETIRED / tma_slots"),
];

const HIP08: [Formula; 5] = [
    SLOTS_IN_ALL_CYCLES,
    (FRONTEND, "FETCH_BUBBLE / tma_slots"),
    (BAD_SPECULATION, "(INST_SPEC - instructions) / tma_slots"),
    (BACKEND, "1 - tma_frontend_bound - tma_bad_speculation - tma_retiring"),
    (RETIRING, "instructions / tma_slots"),
];

const OLYMPUS: [Formula; 5] = [
    (SLOTS, "CPU_SLOT"),
    (FRONTEND, "STALL_SLOT_FRONTEND_WITHOUT_MISPRED / tma_slots"),
    (BAD_SPECULATION, "1 - tma_frontend_bound - tma_backend_bound - tma_retiring"),
    (BACKEND, "STALL_SLOT_BACKEND / tma_slots"),
    (RETIRING, "OP_RETIRED / OP_SPEC * (1 - STALL_SLOT / tma_slots)"),
];

const fn stalled(name: &'static str, formula: &'static str) -> Metric<'static> {
    let (scale_unit, groups, plot_group) = ("100%", "Stalls", "Stalled cycles");
    Metric { scale_unit, groups, plot_group, ..Metric::new(name, formula) }
}

/// Each with its event. The generic names make the kernel refuse the event where a core lacks it.
static STALLS: [(&str, Metric<'static>); 2] = [
    (
        "STALL_FRONTEND",
        Metric {
            title: "Frontend stalled cycles",
            description: "Cycles in which the frontend had no operation to issue. Look at code \
                size and layout, and at mispredicted branches.",
            ..stalled("frontend_stalled_cycles", r"stalled\-cycles\-frontend / cycles")
        },
    ),
    (
        "STALL_BACKEND",
        Metric {
            title: "Backend stalled cycles",
            description: "Cycles in which the backend could take no operation. Use -M Caches,TLB \
                to see whether it waits for memory.",
            ..stalled("backend_stalled_cycles", r"stalled\-cycles\-backend / cycles")
        },
    ),
];

/// Linux's `branch-misses` includes wrong paths on Arm, and its `branches` does not.
const RETIRED_BRANCHES: [Formula; 2] = [
    (
        "branch_miss_ratio",
        concat!(
            "BR_MIS_PRED_RETIRED / BR_RETIRED",
            " if has_event(BR_MIS_PRED_RETIRED) & has_event(BR_RETIRED)",
            r" else branch\-misses / branches"
        ),
    ),
    (
        "branch_mpki",
        concat!(
            "1000 * (BR_MIS_PRED_RETIRED if has_event(BR_MIS_PRED_RETIRED)",
            r" else branch\-misses) / instructions"
        ),
    ),
];

fn level_1(core: ArmCore) -> &'static [Formula] {
    match core.topdown() {
        None => &[],
        Some(Topdown::NeoverseV1) => &V1,
        Some(Topdown::NeoverseN2) => match core.revision() {
            None => &ANY_N2,
            Some(revision) if revision < FIXED_N2 => &EARLY_N2,
            Some(_) => &N2_AND_V2,
        },
        Some(Topdown::NeoverseV2) => &N2_AND_V2,
        Some(Topdown::NeoverseN3) => &N3_AND_V3,
        Some(Topdown::AmpereOne) => &AMPERE_ONE,
        Some(Topdown::Hip08) => &HIP08,
        Some(Topdown::Olympus) => &OLYMPUS,
    }
}

/// The `common` metrics with Arm's events, then Arm's own. For any other core it is `common` alone.
pub(super) fn over<I: Iterator<Item = Metric<'static>>>(
    common: I,
    catalog: &Catalog,
) -> impl Iterator<Item = Metric<'static>> + use<I> {
    let (catalog, core) = (*catalog, catalog.arm_core());
    let better: &[Formula] = if core.is_some() { &RETIRED_BRANCHES } else { &[] };
    let common = common.map(move |metric| {
        let formula = better.iter().find(|(name, _)| *name == metric.name);
        Metric { formula: formula.map_or(metric.formula, |(_, formula)| formula), ..metric }
    });
    common.chain(core.into_iter().flat_map(move |core| own(catalog, core)))
}

fn own(catalog: Catalog, core: ArmCore) -> impl Iterator<Item = Metric<'static>> {
    let slots = level_1(core).iter().filter_map(|&(name, formula)| {
        let mut metric = Metric { formula, ..*topdown::named(name)? };
        if name == BACKEND {
            metric.description = "Slots left empty because the backend was full. Use -M \
                Caches,TLB to see whether it waits for memory.";
        }
        Some(metric)
    });
    // For a core without slot events, such as Neoverse N1, Arm's method starts from stalled cycles.
    let groups = if core.topdown().is_some() { "Stalls" } else { "TopdownL1;Stalls" };
    let sound = STALLS.iter().filter(move |(event, _)| catalog.errata(event).next().is_none());
    slots.chain(sound.map(move |&(_, metric)| Metric { groups, ..metric }))
}
