//! The children of memory bound on Intel's big cores: their formulas, and the events to sample.
//!
//! The formulas follow Intel's model in perf, except that DRAM bound keeps the stalls on persistent
//! and CXL memory, which Intel estimates apart.

use super::topdown::{DRAM, L1, L2, L3, STORES};
use super::{Formula, Topdown};
use crate::catalog::Catalog;

type Lists = &'static [&'static [Formula]];

/// The formulas, and the events to sample. An earlier list overrides a later one.
pub(super) fn of(model: Topdown, catalog: &Catalog) -> Option<(Lists, Lists)> {
    use Topdown::*;
    Some(match model {
        // Only the client parts list L3 misses under this name.
        SandyBridge if catalog.event("MEM_LOAD_UOPS_MISC_RETIRED.LLC_MISS").is_ok() => (
            &[SANDY_BRIDGE_CLIENT, SANDY_BRIDGE],
            &[SANDY_BRIDGE_CLIENT_SAMPLES, LLC_SAMPLES, UOP_SAMPLES],
        ),
        SandyBridge => (&[SANDY_BRIDGE], &[LLC_SAMPLES, UOP_SAMPLES]),
        IvyBridge => (&[IVY_BRIDGE, SANDY_BRIDGE], &[LLC_SAMPLES, UOP_SAMPLES]),
        Haswell => (&[HASWELL, IVY_BRIDGE, SANDY_BRIDGE], &[UOP_SAMPLES]),
        Broadwell => (&[BROADWELL, SANDY_BRIDGE], &[UOP_SAMPLES]),
        Skylake => (&[SKYLAKE, BROADWELL], &[SAMPLES]),
        SunnyCove => (&[SUNNY_COVE, SKYLAKE, BROADWELL], &[SAMPLES]),
        GoldenCove => (&[GOLDEN_COVE, SKYLAKE], &[SAMPLES]),
        LionCove | CougarCove => (&[LION_COVE, MEMORY_STALLS, SKYLAKE], &[SAMPLES]),
        CoyoteCove => (&[MEMORY_STALLS, SKYLAKE], &[COYOTE_COVE_SAMPLES, SAMPLES]),
        Gracemont | Crestmont | Skymont | Darkmont | Zen4 | Zen5 | Zen6 => return None,
    })
}

macro_rules! of_cycles {
    ($($stalls:expr),+) => {
        concat!("(", $($stalls),+, ") / CPU_CLK_UNHALTED.THREAD")
    };
}

/// Up to Broadwell, no event counts the stalls beyond L3. So those beyond L2 are divided by the
/// numbers of loads, and a miss is taken to cost as much as seven hits.
macro_rules! by_loads {
    ($hits:literal, $misses:literal, $stalls:literal $(, $more:expr)*) => {
        &[
            (L3, of_cycles!("d_ratio(", $hits, ", ", $hits, " + 7 * ", $misses, ") * ", $stalls)),
            (
                DRAM,
                of_cycles!(
                    "d_ratio(7 * ", $misses, ", ", $hits, " + 7 * ", $misses, ") * ", $stalls
                ),
            ),
            $($more),*
        ]
    };
}

/// Loads that hit L2, with their share of those that waited for a line that was on its way.
macro_rules! l2_hits {
    () => {
        "MEM_LOAD_RETIRED.L2_HIT * (1 + d_ratio(MEM_LOAD_RETIRED.FB_HIT, MEM_LOAD_RETIRED.L1_MISS))"
    };
}

/// The stalls between L1 and L2, less the share in which the fill buffers were full. That share
/// goes to DRAM bound, since it is mostly lines from memory that keep the buffers busy.
macro_rules! l2_without_full_buffers {
    ($full:literal) => {
        of_cycles!(
            "d_ratio(",
            l2_hits!(),
            ", ",
            l2_hits!(),
            " + ",
            $full,
            ") * (CYCLE_ACTIVITY.STALLS_L1D_MISS - CYCLE_ACTIVITY.STALLS_L2_MISS)"
        )
    };
}

/// Intel's model has no L1 bound or L2 bound for Sandy Bridge.
const SANDY_BRIDGE: &[Formula] = by_loads!(
    "MEM_LOAD_UOPS_RETIRED.LLC_HIT",
    "MEM_LOAD_UOPS_RETIRED.LLC_MISS",
    "CYCLE_ACTIVITY.STALLS_L2_PENDING",
    (STORES, of_cycles!("RESOURCE_STALLS.SB"))
);

const SANDY_BRIDGE_CLIENT: &[Formula] = by_loads!(
    "MEM_LOAD_UOPS_RETIRED.LLC_HIT",
    "MEM_LOAD_UOPS_MISC_RETIRED.LLC_MISS",
    "CYCLE_ACTIVITY.STALLS_L2_PENDING"
);

const IVY_BRIDGE: &[Formula] = &[
    (
        L1,
        of_cycles!(
            "max(min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.STALLS_LDM_PENDING) \
             - CYCLE_ACTIVITY.STALLS_L1D_PENDING, 0)"
        ),
    ),
    (L2, of_cycles!("CYCLE_ACTIVITY.STALLS_L1D_PENDING - CYCLE_ACTIVITY.STALLS_L2_PENDING")),
];

const HASWELL: &[Formula] = by_loads!(
    "MEM_LOAD_UOPS_RETIRED.L3_HIT",
    "MEM_LOAD_UOPS_RETIRED.L3_MISS",
    "CYCLE_ACTIVITY.STALLS_L2_PENDING"
);

const BROADWELL: &[Formula] = by_loads!(
    "MEM_LOAD_UOPS_RETIRED.L3_HIT",
    "MEM_LOAD_UOPS_RETIRED.L3_MISS",
    "CYCLE_ACTIVITY.STALLS_L2_MISS",
    (L1, of_cycles!("max(CYCLE_ACTIVITY.STALLS_MEM_ANY - CYCLE_ACTIVITY.STALLS_L1D_MISS, 0)")),
    (L2, of_cycles!("CYCLE_ACTIVITY.STALLS_L1D_MISS - CYCLE_ACTIVITY.STALLS_L2_MISS"))
);

const SKYLAKE: &[Formula] = &[
    (L2, l2_without_full_buffers!(r"cpu@L1D_PEND_MISS.FB_FULL\,cmask\=1@")),
    (L3, of_cycles!("CYCLE_ACTIVITY.STALLS_L2_MISS - CYCLE_ACTIVITY.STALLS_L3_MISS")),
    (
        DRAM,
        "(CYCLE_ACTIVITY.STALLS_L3_MISS + CYCLE_ACTIVITY.STALLS_L1D_MISS \
         - CYCLE_ACTIVITY.STALLS_L2_MISS) / CPU_CLK_UNHALTED.THREAD - tma_l2_bound",
    ),
    (STORES, of_cycles!("EXE_ACTIVITY.BOUND_ON_STORES")),
];

const SUNNY_COVE: &[Formula] = &[(L2, l2_without_full_buffers!("L1D_PEND_MISS.FB_FULL_PERIODS"))];

const GOLDEN_COVE: &[Formula] = &[
    (L1, of_cycles!("max(EXE_ACTIVITY.BOUND_ON_LOADS - MEMORY_ACTIVITY.STALLS_L1D_MISS, 0)")),
    (L2, of_cycles!("MEMORY_ACTIVITY.STALLS_L1D_MISS - MEMORY_ACTIVITY.STALLS_L2_MISS")),
    (L3, of_cycles!("MEMORY_ACTIVITY.STALLS_L2_MISS - MEMORY_ACTIVITY.STALLS_L3_MISS")),
    (DRAM, of_cycles!("MEMORY_ACTIVITY.STALLS_L3_MISS")),
];

/// From Lion Cove on, each level has an event of its own.
const MEMORY_STALLS: &[Formula] = &[
    (L1, of_cycles!("MEMORY_STALLS.L1")),
    (L2, of_cycles!("MEMORY_STALLS.L2")),
    (L3, of_cycles!("MEMORY_STALLS.L3")),
    (DRAM, of_cycles!("MEMORY_STALLS.MEM")),
];

/// The share of the stalls that uncacheable loads cause is left out.
const LION_COVE: &[Formula] = &[(
    L2,
    of_cycles!(
        "d_ratio(MEM_LOAD_RETIRED.L2_HIT, MEM_LOAD_RETIRED.L2_HIT + MEM_LOAD_MISC_RETIRED.UC) \
         * MEMORY_STALLS.L2"
    ),
)];

// With `:P`, perf samples as precisely as the machine allows, and so also in a guest without PEBS.
const UOP_SAMPLES: &[Formula] = &[
    (L1, "MEM_LOAD_UOPS_RETIRED.L1_HIT:P"),
    (L2, "MEM_LOAD_UOPS_RETIRED.L2_HIT:P"),
    (L3, "MEM_LOAD_UOPS_RETIRED.L3_HIT:P"),
    (DRAM, "MEM_LOAD_UOPS_RETIRED.L3_MISS:P"),
    (STORES, "MEM_UOPS_RETIRED.ALL_STORES:P"),
];

const LLC_SAMPLES: &[Formula] =
    &[(L3, "MEM_LOAD_UOPS_RETIRED.LLC_HIT:P"), (DRAM, "MEM_LOAD_UOPS_RETIRED.LLC_MISS:P")];

const SANDY_BRIDGE_CLIENT_SAMPLES: &[Formula] = &[(DRAM, "MEM_LOAD_UOPS_MISC_RETIRED.LLC_MISS:P")];

const SAMPLES: &[Formula] = &[
    (L1, "MEM_LOAD_RETIRED.L1_HIT:P"),
    (L2, "MEM_LOAD_RETIRED.L2_HIT:P"),
    (L3, "MEM_LOAD_RETIRED.L3_HIT:P"),
    (DRAM, "MEM_LOAD_RETIRED.L3_MISS:P"),
    (STORES, "MEM_INST_RETIRED.ALL_STORES:P"),
];

const COYOTE_COVE_SAMPLES: &[Formula] = &[
    (L2, "MEM_LOAD_RETIRED.L2_HIT_LOCAL:P"),
    (L3, "MEM_LOAD_L2_MISS_RETIRED.L3_HIT_SAME_CBB:P"),
    (DRAM, "MEM_LOAD_L2_MISS_RETIRED.L3_MISS:P"),
];
