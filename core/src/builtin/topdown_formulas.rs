//! The top-down formulas of each core design. They follow the models that Intel and AMD publish
//! with perf, and a rig compares their values with perf's.

use super::Formula;
use super::topdown::*;

/// A top-down model, named for the first design that has it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topdown {
    SandyBridge,
    IvyBridge,
    Haswell,
    Broadwell,
    Skylake,
    SunnyCove,
    GoldenCove,
    LionCove,
    CougarCove,
    CoyoteCove,
    Gracemont,
    Crestmont,
    Skymont,
    Darkmont,
    Zen4,
    Zen5,
    Zen6,
}

pub(super) fn of(model: Topdown) -> &'static [&'static [Formula]] {
    use Topdown::*;
    match model {
        SandyBridge => &[SANDY_BRIDGE, FOUR_WIDE],
        IvyBridge => &[IVY_BRIDGE, SANDY_BRIDGE, FOUR_WIDE],
        Haswell => &[HASWELL, SANDY_BRIDGE, FOUR_WIDE],
        Broadwell => &[BROADWELL, HASWELL, SANDY_BRIDGE, FOUR_WIDE],
        Skylake => &[SKYLAKE, BROADWELL, FOUR_WIDE],
        SunnyCove => &[SUNNY_COVE, PERF_METRICS, SKYLAKE, FOUR_WIDE],
        GoldenCove => &[GOLDEN_COVE, PERF_METRICS, SKYLAKE, FOUR_WIDE],
        LionCove => &[LION_COVE, EXACT_SHARES, GOLDEN_COVE, PERF_METRICS, SKYLAKE, FOUR_WIDE],
        CougarCove | CoyoteCove => &[EXACT_SHARES, GOLDEN_COVE, PERF_METRICS, SKYLAKE, FOUR_WIDE],
        Gracemont => &[GRACEMONT, SKYMONT],
        Crestmont => &[CRESTMONT, SKYMONT],
        Skymont => &[SKYMONT],
        Darkmont => &[DARKMONT, SKYMONT],
        Zen4 => &[ZEN4],
        Zen5 => &[ZEN5, ZEN4],
        Zen6 => &[ZEN6, ZEN5, ZEN4],
    }
}

/// Slots spent recovering from misspeculation. With SMT, both threads' are counted and halved.
macro_rules! recovery_slots {
    () => {
        "4 * (INT_MISC.RECOVERY_CYCLES_ANY / 2 if #smt_on else INT_MISC.RECOVERY_CYCLES)"
    };
}

/// The memory-bound fraction up to Broadwell. `$busy` counts the cycles that executed too few uops.
macro_rules! memory_share {
    ($load_stalls:expr, $all_stalls:expr, $busy:expr) => {
        concat! {
            "(", $load_stalls, " + RESOURCE_STALLS.SB) / (", $all_stalls, " + ", $busy,
            " - (RS_EVENTS.EMPTY_CYCLES if tma_fetch_latency > 0.1 else 0) + RESOURCE_STALLS.SB)",
            " * tma_backend_bound"
        }
    };
}

/// Cycles that executed at least one uop but too few: under three at a high IPC, else under two.
macro_rules! underused {
    ($one:literal, $two:literal, $three:literal) => {
        concat! {
            "(", $one, " - (",
            $three, " if INST_RETIRED.ANY / CPU_CLK_UNHALTED.THREAD > 1.8 else ", $two, "))"
        }
    };
    () => {
        underused!(
            "UOPS_EXECUTED.CYCLES_GE_1_UOP_EXEC",
            "UOPS_EXECUTED.CYCLES_GE_2_UOPS_EXEC",
            "UOPS_EXECUTED.CYCLES_GE_3_UOPS_EXEC"
        )
    };
}

/// A field of PERF_METRICS as a fraction. The four level 1 fields sum to the slots, up to rounding.
macro_rules! share {
    ($byte:literal $(, $rest:literal)?) => {
        concat!(
            r"topdown\-", $byte,
            r" / (topdown\-fe\-bound + topdown\-bad\-spec + topdown\-retiring + topdown\-be\-bound)"
            $(, $rest)?
        )
    };
}

const FOUR_WIDE: &[Formula] = &[
    (
        SLOTS,
        "4 * ((CPU_CLK_UNHALTED.THREAD_ANY / 2 if #core_wide else CPU_CLK_UNHALTED.THREAD / 2 \
         * (1 + CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE / CPU_CLK_UNHALTED.REF_XCLK)) \
         if #smt_on else CPU_CLK_UNHALTED.THREAD)",
    ),
    (FRONTEND, "IDQ_UOPS_NOT_DELIVERED.CORE / tma_slots"),
    (
        BAD_SPECULATION,
        concat!(
            "(UOPS_ISSUED.ANY - UOPS_RETIRED.RETIRE_SLOTS + ",
            recovery_slots!(),
            ") / tma_slots"
        ),
    ),
    (RETIRING, "UOPS_RETIRED.RETIRE_SLOTS / tma_slots"),
    (BACKEND, "1 - (tma_frontend_bound + tma_bad_speculation + tma_retiring)"),
    (FETCH_BANDWIDTH, "tma_frontend_bound - tma_fetch_latency"),
    (
        MISPREDICTS,
        "BR_MISP_RETIRED.ALL_BRANCHES / (BR_MISP_RETIRED.ALL_BRANCHES + MACHINE_CLEARS.COUNT) \
         * tma_bad_speculation",
    ),
    (CLEARS, "tma_bad_speculation - tma_branch_mispredicts"),
    (CORE, "tma_backend_bound - tma_memory_bound"),
    (HEAVY, "UOPS_RETIRED.RETIRE_SLOTS / UOPS_ISSUED.ANY * IDQ.MS_UOPS / tma_slots"),
    (LIGHT, "tma_retiring - tma_heavy_operations"),
    (DSB_SWITCHES, "DSB2MITE_SWITCHES.PENALTY_CYCLES / CPU_CLK_UNHALTED.THREAD"),
];

/// Sandy Bridge has no event for instruction cache stalls.
const SANDY_BRIDGE: &[Formula] = &[
    (
        FETCH_LATENCY,
        "4 * min(CPU_CLK_UNHALTED.THREAD, IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE) / tma_slots",
    ),
    (
        MEMORY,
        memory_share!(
            "min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.STALLS_L1D_PENDING)",
            "min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.CYCLES_NO_DISPATCH)",
            underused!(
                "cpu@UOPS_DISPATCHED.THREAD\\,cmask\\=1@",
                "cpu@UOPS_DISPATCHED.THREAD\\,cmask\\=2@",
                "cpu@UOPS_DISPATCHED.THREAD\\,cmask\\=3@"
            )
        ),
    ),
    (ITLB, "(12 * ITLB_MISSES.STLB_HIT + ITLB_MISSES.WALK_DURATION) / CPU_CLK_UNHALTED.THREAD"),
    (
        RESTEERS,
        "12 * (BR_MISP_RETIRED.ALL_BRANCHES + MACHINE_CLEARS.COUNT + BACLEARS.ANY) \
         / CPU_CLK_UNHALTED.THREAD",
    ),
];

const IVY_BRIDGE: &[Formula] = &[
    (
        MEMORY,
        memory_share!(
            "min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.STALLS_LDM_PENDING)",
            "min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.CYCLES_NO_EXECUTE)",
            underused!()
        ),
    ),
    (ICACHE, "ICACHE.IFETCH_STALL / CPU_CLK_UNHALTED.THREAD - tma_itlb_misses"),
];

const HASWELL: &[Formula] = &[
    (
        MEMORY,
        memory_share!(
            "min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.STALLS_LDM_PENDING)",
            "min(CPU_CLK_UNHALTED.THREAD, CYCLE_ACTIVITY.CYCLES_NO_EXECUTE)",
            concat!(
                underused!(
                    "cpu@UOPS_EXECUTED.CORE\\,cmask\\=1@",
                    "cpu@UOPS_EXECUTED.CORE\\,cmask\\=2@",
                    "cpu@UOPS_EXECUTED.CORE\\,cmask\\=3@"
                ),
                " / (2 if #smt_on else 1)"
            )
        ),
    ),
    (ICACHE, "ICACHE.IFDATA_STALL / CPU_CLK_UNHALTED.THREAD"),
    (ITLB, "(14 * ITLB_MISSES.STLB_HIT + ITLB_MISSES.WALK_DURATION) / CPU_CLK_UNHALTED.THREAD"),
];

const BROADWELL: &[Formula] = &[
    (FETCH_LATENCY, "4 * IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE / tma_slots"),
    (
        MEMORY,
        memory_share!("CYCLE_ACTIVITY.STALLS_MEM_ANY", "CYCLE_ACTIVITY.STALLS_TOTAL", underused!()),
    ),
    (
        ITLB,
        "(14 * ITLB_MISSES.STLB_HIT + cpu@ITLB_MISSES.WALK_DURATION\\,cmask\\=1@ \
         + 7 * ITLB_MISSES.WALK_COMPLETED) / CPU_CLK_UNHALTED.THREAD",
    ),
];

const SKYLAKE: &[Formula] = &[
    (
        BACKEND,
        concat!("1 - tma_frontend_bound - (UOPS_ISSUED.ANY + ", recovery_slots!(), ") / tma_slots"),
    ),
    (
        MEMORY,
        "(CYCLE_ACTIVITY.STALLS_MEM_ANY + EXE_ACTIVITY.BOUND_ON_STORES) \
         / (CYCLE_ACTIVITY.STALLS_TOTAL + EXE_ACTIVITY.1_PORTS_UTIL \
         + tma_retiring * EXE_ACTIVITY.2_PORTS_UTIL + EXE_ACTIVITY.BOUND_ON_STORES) * tma_backend_bound",
    ),
    (
        HEAVY,
        "(UOPS_RETIRED.RETIRE_SLOTS + UOPS_RETIRED.MACRO_FUSED - INST_RETIRED.ANY) / tma_slots",
    ),
    (
        ICACHE,
        "(ICACHE_16B.IFDATA_STALL + 2 * cpu@ICACHE_16B.IFDATA_STALL\\,cmask\\=1\\,edge@) \
         / CPU_CLK_UNHALTED.THREAD",
    ),
    (ITLB, "ICACHE_TAG.STALLS / CPU_CLK_UNHALTED.THREAD"),
    (RESTEERS, "(INT_MISC.CLEAR_RESTEER_CYCLES + 9 * BACLEARS.ANY) / CPU_CLK_UNHALTED.THREAD"),
];

const PERF_METRICS: &[Formula] = &[
    (SLOTS, "TOPDOWN.SLOTS"),
    (FRONTEND, share!(r"fe\-bound", " - INT_MISC.UOP_DROPPING / tma_slots")),
    (BAD_SPECULATION, "max(1 - (tma_frontend_bound + tma_backend_bound + tma_retiring), 0)"),
    (BACKEND, share!(r"be\-bound")),
    (RETIRING, share!("retiring")),
    (FETCH_BANDWIDTH, "max(0, tma_frontend_bound - tma_fetch_latency)"),
    (CLEARS, "max(0, tma_bad_speculation - tma_branch_mispredicts)"),
    (CORE, "max(0, tma_backend_bound - tma_memory_bound)"),
    (LIGHT, "max(0, tma_retiring - tma_heavy_operations)"),
    (ICACHE, "ICACHE_DATA.STALLS / CPU_CLK_UNHALTED.THREAD"),
];

const SUNNY_COVE: &[Formula] = &[
    (BACKEND, share!(r"be\-bound", " + 5 * INT_MISC.CLEARS_COUNT / tma_slots")),
    (
        FETCH_LATENCY,
        "(5 * IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE - INT_MISC.UOP_DROPPING) / tma_slots",
    ),
    (
        HEAVY,
        "UOPS_RETIRED.SLOTS / UOPS_ISSUED.ANY * IDQ.MS_UOPS / tma_slots + tma_retiring \
         * (UOPS_DECODED.DEC0 - cpu@UOPS_DECODED.DEC0\\,cmask\\=1@) / IDQ.MITE_UOPS",
    ),
    (RESTEERS, "(INT_MISC.CLEAR_RESTEER_CYCLES + 10 * BACLEARS.ANY) / CPU_CLK_UNHALTED.THREAD"),
];

const GOLDEN_COVE: &[Formula] = &[
    (FETCH_LATENCY, share!(r"fetch\-lat", " - INT_MISC.UOP_DROPPING / tma_slots")),
    (MISPREDICTS, share!(r"br\-mispredict")),
    (MEMORY, share!(r"mem\-bound")),
    (HEAVY, share!(r"heavy\-ops")),
    (
        RESTEERS,
        "(INT_MISC.CLEAR_RESTEER_CYCLES + INT_MISC.UNKNOWN_BRANCH_CYCLES) / CPU_CLK_UNHALTED.THREAD",
    ),
];

/// From Lion Cove on, PERF_METRICS needs no correction.
const EXACT_SHARES: &[Formula] = &[
    (FRONTEND, share!(r"fe\-bound")),
    (BAD_SPECULATION, share!(r"bad\-spec")),
    (FETCH_LATENCY, share!(r"fetch\-lat")),
];

/// Tag stalls on a full stream buffer are caused by the cache, not the TLB.
const LION_COVE: &[Formula] = &[
    (
        ICACHE,
        "(ICACHE_DATA.STALLS + ICACHE_TAG.STALLS_ISB + ICACHE_TAG.STALLS_INUSE) \
         / CPU_CLK_UNHALTED.THREAD",
    ),
    (
        ITLB,
        "(ICACHE_TAG.STALLS - ICACHE_TAG.STALLS_ISB - ICACHE_TAG.STALLS_INUSE) \
         / CPU_CLK_UNHALTED.THREAD",
    ),
];

const GRACEMONT: &[Formula] = &[
    (SLOTS, "5 * CPU_CLK_UNHALTED.CORE"),
    (BAD_SPECULATION, "1 - (tma_frontend_bound + tma_backend_bound + tma_retiring)"),
    (BACKEND, "TOPDOWN_BE_BOUND.ALL / tma_slots"),
];

const CRESTMONT: &[Formula] = &[
    (SLOTS, "6 * CPU_CLK_UNHALTED.CORE"),
    (FRONTEND, "TOPDOWN_FE_BOUND.ALL_P / tma_slots"),
    (RETIRING, "TOPDOWN_RETIRING.ALL_P / tma_slots"),
];

const SKYMONT: &[Formula] = &[
    (SLOTS, "8 * CPU_CLK_UNHALTED.CORE"),
    (FRONTEND, "TOPDOWN_FE_BOUND.ALL / tma_slots"),
    (BAD_SPECULATION, "TOPDOWN_BAD_SPECULATION.ALL_P / tma_slots"),
    (BACKEND, "TOPDOWN_BE_BOUND.ALL_P / tma_slots"),
    (RETIRING, "TOPDOWN_RETIRING.ALL / tma_slots"),
];

/// perf has no model that gives these cores' width, but the four events add up to the slots.
const DARKMONT: &[Formula] = &[(
    SLOTS,
    "TOPDOWN_FE_BOUND.ALL + TOPDOWN_BAD_SPECULATION.ALL_P + TOPDOWN_BE_BOUND.ALL_P \
     + TOPDOWN_RETIRING.ALL",
)];

const ZEN4: &[Formula] = &[
    (SLOTS, "6 * ls_not_halted_cyc"),
    (FRONTEND, "de_no_dispatch_per_slot.no_ops_from_frontend / tma_slots"),
    (BAD_SPECULATION, "(de_src_op_disp.all - ex_ret_ops) / tma_slots"),
    (BACKEND, "de_no_dispatch_per_slot.backend_stalls / tma_slots"),
    (RETIRING, "ex_ret_ops / tma_slots"),
    (SMT, "de_no_dispatch_per_slot.smt_contention / tma_slots"),
    (
        FETCH_LATENCY,
        r"6 * cpu@de_no_dispatch_per_slot.no_ops_from_frontend\,cmask\=0x6@ / tma_slots",
    ),
    (FETCH_BANDWIDTH, "tma_frontend_bound - tma_fetch_latency"),
    (
        MISPREDICTS,
        "tma_bad_speculation * d_ratio(ex_ret_brn_misp, ex_ret_brn_misp + resyncs_or_nc_redirects)",
    ),
    (CLEARS, "tma_bad_speculation - tma_branch_mispredicts"),
    (
        MEMORY,
        "tma_backend_bound * d_ratio(ex_no_retire.load_not_complete, ex_no_retire.not_complete)",
    ),
    (CORE, "tma_backend_bound - tma_memory_bound"),
    (HEAVY, "tma_retiring * d_ratio(ex_ret_ucode_ops, ex_ret_ops)"),
    (LIGHT, "tma_retiring - tma_heavy_operations"),
];

const ZEN5: &[Formula] = &[
    (SLOTS, "8 * ls_not_halted_cyc"),
    (
        FETCH_LATENCY,
        r"8 * cpu@de_no_dispatch_per_slot.no_ops_from_frontend\,cmask\=0x8@ / tma_slots",
    ),
    (
        MISPREDICTS,
        "tma_bad_speculation * d_ratio(ex_ret_brn_misp, ex_ret_brn_misp + bp_redirects.resync)",
    ),
];

const ZEN6: &[Formula] = &[(
    MISPREDICTS,
    "tma_bad_speculation * d_ratio(ex_ret_brn_misp, ex_ret_brn_misp + bp_fe_redir.resync)",
)];
