//! The top-down tree: where a core's issue slots go.
//!
//! The method is Ahmad Yasin's ("A Top-Down Method for Performance Analysis and Counters
//! Architecture", 2014). Names and thresholds are those of Intel's model in perf, on AMD too, so
//! that one dashboard serves both.

use super::{look_up, memory_levels, topdown_formulas};
use crate::catalog::Catalog;
use crate::metric::Metric;

pub(super) const SLOTS: &str = "tma_slots";
pub(super) const FRONTEND: &str = "tma_frontend_bound";
pub(super) const BAD_SPECULATION: &str = "tma_bad_speculation";
pub(super) const BACKEND: &str = "tma_backend_bound";
pub(super) const RETIRING: &str = "tma_retiring";
pub(super) const SMT: &str = "tma_smt_contention";
pub(super) const FETCH_LATENCY: &str = "tma_fetch_latency";
pub(super) const FETCH_BANDWIDTH: &str = "tma_fetch_bandwidth";
pub(super) const MISPREDICTS: &str = "tma_branch_mispredicts";
pub(super) const CLEARS: &str = "tma_machine_clears";
pub(super) const MEMORY: &str = "tma_memory_bound";
pub(super) const CORE: &str = "tma_core_bound";
pub(super) const LIGHT: &str = "tma_light_operations";
pub(super) const HEAVY: &str = "tma_heavy_operations";
pub(super) const ICACHE: &str = "tma_icache_misses";
pub(super) const ITLB: &str = "tma_itlb_misses";
pub(super) const RESTEERS: &str = "tma_branch_resteers";
pub(super) const DSB_SWITCHES: &str = "tma_dsb_switches";
pub(super) const L1: &str = "tma_l1_bound";
pub(super) const L2: &str = "tma_l2_bound";
pub(super) const L3: &str = "tma_l3_bound";
pub(super) const DRAM: &str = "tma_dram_bound";
pub(super) const STORES: &str = "tma_store_bound";

const fn top(name: &'static str) -> Metric<'static> {
    Metric {
        scale_unit: "100%",
        groups: "TopdownL1",
        plot_group: "Top-down",
        ..Metric::new(name, "")
    }
}

const fn under(parent: &'static str, name: &'static str) -> Metric<'static> {
    Metric { parent, groups: "TopdownL2", plot_group: "Top-down level 2", ..top(name) }
}

const fn under_fetch_latency(name: &'static str) -> Metric<'static> {
    let groups = "TopdownL3;FetchLatency";
    Metric { groups, plot_group: "Fetch latency", ..under(FETCH_LATENCY, name) }
}

const fn under_memory(name: &'static str) -> Metric<'static> {
    let groups = "TopdownL3;tma_memory_bound_group";
    Metric { groups, plot_group: "Memory bound", ..under(MEMORY, name) }
}

static METRICS: [Metric<'static>; 23] = [
    Metric {
        title: "Issue slots",
        description: "The pipeline slots that the top-down metrics are fractions of.",
        ..Metric::new(SLOTS, "")
    },
    Metric {
        title: "Frontend bound",
        description: "Slots that the frontend had no uop for. Look at code size and layout.",
        threshold: "tma_frontend_bound > 0.15",
        ..top(FRONTEND)
    },
    Metric {
        title: "Fetch latency",
        description: "Slots in cycles when the frontend delivered no uops. Look for instruction \
            cache misses, iTLB misses and branch resteers.",
        threshold: "tma_fetch_latency > 0.1 & tma_frontend_bound > 0.15",
        ..under(FRONTEND, FETCH_LATENCY)
    },
    Metric {
        title: "Instruction cache misses",
        description: "Cycles waiting for code from L2 or beyond. Inline less, or use PGO.",
        threshold: "tma_icache_misses > 0.05 & tma_fetch_latency > 0.1 & tma_frontend_bound > 0.15",
        sample_next: "L1-icache-load-misses",
        ..under_fetch_latency(ICACHE)
    },
    Metric {
        title: "Instruction TLB misses",
        description: "Cycles stalled on iTLB misses. Keep hot code together, or on huge pages.",
        threshold: "tma_itlb_misses > 0.05 & tma_fetch_latency > 0.1 & tma_frontend_bound > 0.15",
        sample_next: "iTLB-load-misses",
        ..under_fetch_latency(ITLB)
    },
    Metric {
        title: "Branch resteers",
        description: "Cycles spent refilling the frontend after a wrong or missing prediction. Use \
            fewer branches, especially indirect ones.",
        threshold: "tma_branch_resteers > 0.05 & tma_fetch_latency > 0.1 & tma_frontend_bound > 0.15",
        sample_next: "branch-misses",
        ..under_fetch_latency(RESTEERS)
    },
    Metric {
        title: "DSB switches",
        description: "Cycles lost switching from the uop cache to the legacy decoders. Make hot \
            loops small enough to fit in the uop cache.",
        threshold: "tma_dsb_switches > 0.05 & tma_fetch_latency > 0.1 & tma_frontend_bound > 0.15",
        sample_next: "DSB2MITE_SWITCHES.PENALTY_CYCLES",
        ..under_fetch_latency(DSB_SWITCHES)
    },
    Metric {
        title: "Fetch bandwidth",
        description: "Slots left empty in cycles when the frontend delivered too few uops. Align \
            hot loops, and take fewer branches in them.",
        threshold: "tma_fetch_bandwidth > 0.2",
        ..under(FRONTEND, FETCH_BANDWIDTH)
    },
    Metric {
        title: "Bad speculation",
        description: "Slots spent on uops that never retired, and on recovery. Start with \
            mispredicted branches.",
        threshold: "tma_bad_speculation > 0.15",
        ..top(BAD_SPECULATION)
    },
    Metric {
        title: "Branch mispredicts",
        description: "Slots lost to mispredicted branches. Sort the data, or remove data-dependent \
            branches.",
        threshold: "tma_branch_mispredicts > 0.1 & tma_bad_speculation > 0.15",
        sample_next: "branch-misses",
        ..under(BAD_SPECULATION, MISPREDICTS)
    },
    Metric {
        title: "Machine clears",
        description: "Slots lost to pipeline flushes. Look for memory shared between threads, and \
            for self-modifying code.",
        threshold: "tma_machine_clears > 0.1 & tma_bad_speculation > 0.15",
        ..under(BAD_SPECULATION, CLEARS)
    },
    Metric {
        title: "Backend bound",
        description: "Slots left empty because the backend was full. Use -M TopdownL2 to split \
            memory bound from core bound.",
        threshold: "tma_backend_bound > 0.2",
        ..top(BACKEND)
    },
    Metric {
        title: "Memory bound",
        description: "Slots lost waiting for loads and stores. Shrink the working set, or make \
            accesses sequential.",
        threshold: "tma_memory_bound > 0.2 & tma_backend_bound > 0.2",
        sample_next: "cache-misses",
        ..under(BACKEND, MEMORY)
    },
    Metric {
        title: "L1 bound",
        description: "Cycles stalled on loads that did not miss the L1 data cache. Look for data \
            TLB misses, chains of dependent loads, failed store forwarding and locked instructions.",
        threshold: "tma_l1_bound > 0.1 & tma_memory_bound > 0.2 & tma_backend_bound > 0.2",
        ..under_memory(L1)
    },
    Metric {
        title: "L2 bound",
        description: "Cycles stalled on loads that L2 served. Work on blocks that fit in L1.",
        threshold: "tma_l2_bound > 0.05 & tma_memory_bound > 0.2 & tma_backend_bound > 0.2",
        ..under_memory(L2)
    },
    Metric {
        title: "L3 bound",
        description: "Cycles stalled on loads that L3 or another core served. Work on blocks that \
            fit in L2, and look for cache lines that threads share.",
        threshold: "tma_l3_bound > 0.05 & tma_memory_bound > 0.2 & tma_backend_bound > 0.2",
        ..under_memory(L3)
    },
    Metric {
        title: "DRAM bound",
        description: "Cycles stalled on loads that missed every cache. Pack the data more tightly, \
            prefetch it, or keep it on the thread's own NUMA node.",
        threshold: "tma_dram_bound > 0.1 & tma_memory_bound > 0.2 & tma_backend_bound > 0.2",
        ..under_memory(DRAM)
    },
    Metric {
        title: "Store bound",
        description: "Cycles stalled on a full store buffer. Look for false sharing, and for \
            stores that miss the caches or cross a cache line.",
        threshold: "tma_store_bound > 0.2 & tma_memory_bound > 0.2 & tma_backend_bound > 0.2",
        ..under_memory(STORES)
    },
    Metric {
        title: "Core bound",
        description: "Slots lost waiting for execution units or earlier results. Shorten \
            dependency chains, and avoid divisions.",
        threshold: "tma_core_bound > 0.1 & tma_backend_bound > 0.2",
        ..under(BACKEND, CORE)
    },
    Metric {
        title: "Retiring",
        description: "Slots that did useful work. If it is high, only fewer or wider instructions \
            will make the program faster.",
        threshold: "tma_retiring > 0.7",
        ..top(RETIRING)
    },
    Metric {
        title: "Light operations",
        description: "Slots of single-uop instructions. Vectorize to do more with each.",
        threshold: "tma_light_operations > 0.6",
        sample_next: "instructions",
        ..under(RETIRING, LIGHT)
    },
    Metric {
        title: "Heavy operations",
        description: "Slots of instructions that need several uops or microcode. Look for short \
            string moves, gathers and denormals.",
        threshold: "tma_heavy_operations > 0.1",
        ..under(RETIRING, HEAVY)
    },
    Metric {
        title: "SMT contention",
        description: "Slots that went to the SMT sibling. Give the program a core of its own.",
        ..top(SMT)
    },
];

pub(super) fn metrics(catalog: &Catalog) -> impl Iterator<Item = Metric<'static>> + use<> {
    let model = catalog.facts.and_then(|facts| facts.topdown);
    let memory = model.and_then(|model| memory_levels::of(model, catalog));
    let (formulas, samples) = memory.unwrap_or_default();
    let upper = model.map_or(&[][..], topdown_formulas::of);
    METRICS.iter().filter_map(move |metric| {
        let formula = look_up(upper, metric.name).or_else(|| look_up(formulas, metric.name))?;
        let sample_next = look_up(samples, metric.name).unwrap_or(metric.sample_next);
        Some(Metric { formula, sample_next, ..*metric })
    })
}

pub(super) fn has(name: &str) -> bool {
    METRICS.iter().any(|metric| metric.name == name)
}

pub(super) fn named(name: &str) -> Option<&'static Metric<'static>> {
    METRICS.iter().find(|metric| metric.name == name)
}
