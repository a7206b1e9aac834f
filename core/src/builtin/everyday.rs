//! Ratios of the generic events, which have the same names on every CPU.

use super::Formula;
use crate::catalog::Catalog;
use crate::cpu::Vendor;
use crate::metric::Metric;

/// A formula that uses CPU time, which perf records as `cpu-clock` when it counts whole CPUs.
macro_rules! with_cpu_time {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            r"(cpu\-clock if has_event(cpu\-clock) & !has_event(task\-clock) else task\-clock)",
            $after
        )
    };
}

pub(super) static SOFTWARE: [Metric<'static>; 4] = [
    Metric {
        title: "CPUs utilized",
        description: "CPU time over elapsed time. If it is below the number of busy threads, they \
            are blocked: look at locks and I/O before counters.",
        scale_unit: "1CPUs",
        groups: "Everyday;System",
        ..Metric::new("cpus_utilized", with_cpu_time!("", " / (duration_time * 1e9)"))
    },
    Metric {
        title: "Page faults",
        description: "Page faults per second of CPU time. If high, reuse memory or use huge pages.",
        ..system_rate("page_faults_per_second", with_cpu_time!(r"page\-faults / ", " * 1e9"))
    },
    Metric {
        title: "Context switches",
        description: "Context switches per second of CPU time. If high, batch work or run fewer \
            threads.",
        ..system_rate(
            "context_switches_per_second",
            with_cpu_time!(r"context\-switches / ", " * 1e9"),
        )
    },
    Metric {
        title: "CPU migrations",
        description: "Migrations per second of CPU time. Each one starts with cold caches, so pin \
            threads that migrate often.",
        ..system_rate("migrations_per_second", with_cpu_time!(r"cpu\-migrations / ", " * 1e9"))
    },
];

const fn system_rate(name: &'static str, formula: &'static str) -> Metric<'static> {
    let groups = "Everyday;System";
    Metric { scale_unit: "1/s", groups, plot_group: "Kernel events", ..Metric::new(name, formula) }
}

const fn miss_ratio<'a>(groups: &'a str, name: &'a str, formula: &'a str) -> Metric<'a> {
    Metric { scale_unit: "100%", groups, plot_group: "Miss ratios", ..Metric::new(name, formula) }
}

const fn mpki<'a>(groups: &'a str, name: &'a str, formula: &'a str) -> Metric<'a> {
    let scale_unit = "1 per 1000 instructions";
    Metric { scale_unit, groups, plot_group: "Miss rates", ..Metric::new(name, formula) }
}

const DTLB_MISS_RATIO: &str = "dtlb_miss_ratio";

static HARDWARE: [Metric<'static>; 13] = [
    Metric {
        title: "Instructions per cycle",
        description: "Below about 1, the core is mostly stalled. Use -M TopdownL1 to see why.",
        groups: "Everyday",
        ..Metric::new("IPC", "instructions / cycles")
    },
    Metric {
        title: "Cycles per instruction",
        description: "Above about 1, the core is mostly stalled. Use -M TopdownL1 to see why.",
        ..Metric::new("CPI", "cycles / instructions")
    },
    Metric {
        title: "Branch miss ratio",
        description: "The fraction of branches that were mispredicted. Above a few percent, sort \
            the data or remove data-dependent branches.",
        sample_next: "branch-misses",
        ..miss_ratio("Everyday;Branches", "branch_miss_ratio", r"branch\-misses / branches")
    },
    Metric {
        title: "Branch MPKI",
        description: "Each misprediction costs 10 to 20 cycles. Sample them to find the branches.",
        sample_next: "branch-misses",
        ..mpki("Branches", "branch_mpki", r"1000 * branch\-misses / instructions")
    },
    Metric {
        title: "Cache miss ratio",
        description: "The fraction of requests that missed the last-level cache, or L2 on AMD. If \
            it is high and requests are frequent, shrink the working set or process it in blocks.",
        ..miss_ratio("Caches", "cache_miss_ratio", r"cache\-misses / cache\-references")
    },
    Metric {
        title: "Cache MPKI",
        description: "Misses of the last-level cache, or of L2 on AMD. Sample them to find the \
            data that does not fit.",
        sample_next: "cache-misses",
        ..mpki("Caches", "cache_mpki", r"1000 * cache\-misses / instructions")
    },
    Metric {
        title: "L1D miss ratio",
        description: "The fraction of loads that missed the L1 data cache. Improve data locality.",
        ..miss_ratio("Caches", "l1d_miss_ratio", r"L1\-dcache\-load\-misses / L1\-dcache\-loads")
    },
    Metric {
        title: "L1D MPKI",
        description: "Loads that missed the L1 data cache. Improve data locality.",
        ..mpki("Caches", "l1d_mpki", r"1000 * L1\-dcache\-load\-misses / instructions")
    },
    Metric {
        title: "L1I MPKI",
        description: "Fetches that missed the L1 instruction cache. Inline less, or use PGO.",
        ..mpki("Caches", "l1i_mpki", r"1000 * L1\-icache\-load\-misses / instructions")
    },
    Metric {
        title: "LLC load miss ratio",
        description: "The fraction of last-level cache loads that went to memory. Prefetch them, \
            or shrink the working set.",
        ..miss_ratio("Caches", "llc_miss_ratio", r"LLC\-load\-misses / LLC\-loads")
    },
    Metric {
        title: "dTLB miss ratio",
        description: "The fraction of loads, and on Arm also stores, that needed a page walk. Try \
            huge pages.",
        ..miss_ratio("TLB", DTLB_MISS_RATIO, r"dTLB\-load\-misses / dTLB\-loads")
    },
    Metric {
        title: "dTLB MPKI",
        description: "Loads, and on Arm also stores, that needed a page walk. Try huge pages.",
        ..mpki("TLB", "dtlb_mpki", r"1000 * dTLB\-load\-misses / instructions")
    },
    Metric {
        title: "iTLB MPKI",
        description: "Fetches that missed the TLB. Keep hot code together, or on huge pages.",
        ..mpki("TLB", "itlb_mpki", r"1000 * iTLB\-load\-misses / instructions")
    },
];

/// On Arm, Linux maps the generic miss events to level 1 refills. So a formula uses Arm's `$event`
/// if either that or `$refill` exists, and is `$generic` otherwise. A machine that claims every
/// event by default also claims `mem-loads`, which only x86 has.
macro_rules! arm_formulas {
    ($($name:expr => $event:literal $rest:literal if $refill:literal else $generic:literal,)*) => {
        &[$(($name, concat!(
            $event, $rest, " if (has_event(", $event, ") | has_event(", $refill, "))",
            r" & !has_event(mem\-loads) else ", $generic
        ))),*]
    };
}

/// The formulas for a CPU that is not known to be x86, and so may have Arm's PMUv3.
pub(super) const MAYBE_ARM: &[Formula] = arm_formulas! {
    "cache_miss_ratio" => "ll_cache_miss_rd" " / ll_cache_rd"
        if "l1d_cache_refill" else r"cache\-misses / cache\-references",
    "cache_mpki" => "ll_cache_miss_rd" " * 1000 / instructions"
        if "l1d_cache_refill" else r"1000 * cache\-misses / instructions",
    DTLB_MISS_RATIO => "dtlb_walk" " / l1d_tlb"
        if "l1d_tlb_refill" else r"dTLB\-load\-misses / dTLB\-loads",
    "dtlb_mpki" => "dtlb_walk" " * 1000 / instructions"
        if "l1d_tlb_refill" else r"1000 * dTLB\-load\-misses / instructions",
    "itlb_mpki" => "itlb_walk" " * 1000 / instructions"
        if "l1i_tlb_refill" else r"1000 * iTLB\-load\-misses / instructions",
};

pub(super) fn hardware(catalog: &Catalog) -> impl Iterator<Item = Metric<'static>> + use<> {
    // On Zen, `dTLB-loads` counts L1 TLB misses instead of loads.
    let counts_loads = catalog.processor.vendor != Vendor::Amd;
    let own: &[Formula] = if catalog.processor.vendor == Vendor::Other { MAYBE_ARM } else { &[] };
    let metrics = HARDWARE.iter().map(move |&metric| {
        let formula = own.iter().find(|(name, _)| *name == metric.name);
        Metric { formula: formula.map_or(metric.formula, |(_, formula)| formula), ..metric }
    });
    metrics.filter(move |metric| counts_loads || metric.name != DTLB_MISS_RATIO)
}
