//! The built-in top-down formulas, against perf's values for the vendors' own.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use truecount_core::catalog::Catalog;

use super::{Oracle, is_close};

/// The built-in name, and AMD's names for it in Zen 4's catalog and in later ones.
const AMD_NAMES: [(&str, &str, &str); 8] = [
    ("fetch_latency", "frontend_bound_latency", "frontend_bound_by_latency"),
    ("fetch_bandwidth", "frontend_bound_bandwidth", "frontend_bound_by_bandwidth"),
    ("branch_mispredicts", "bad_speculation_mispredicts", "bad_speculation_from_mispredicts"),
    (
        "machine_clears",
        "bad_speculation_pipeline_restarts",
        "bad_speculation_from_pipeline_restarts",
    ),
    ("memory_bound", "backend_bound_memory", "backend_bound_by_memory"),
    ("core_bound", "backend_bound_cpu", "backend_bound_by_cpu"),
    ("light_operations", "retiring_fastpath", "retiring_from_fastpath"),
    ("heavy_operations", "retiring_microcode", "retiring_from_microcode"),
];

const MEMORY_LEVELS: [&str; 5] =
    ["tma_l1_bound", "tma_l2_bound", "tma_l3_bound", "tma_dram_bound", "tma_store_bound"];

fn published_name<'a>(cpu: &str, name: &'a str) -> &'a str {
    let bare = name.trim_start_matches("tma_");
    match (cpu, AMD_NAMES.iter().find(|(own, ..)| *own == bare)) {
        ("amdzen4", Some((_, zen4, _))) => zen4,
        ("amdzen5" | "amdzen6", Some((_, _, later))) => later,
        _ if cpu.starts_with("amd") => bare,
        _ => name,
    }
}

/// perf's value for a built-in metric. DRAM bound is every stall beyond L3, which newer models
/// call L3 miss bound, and from which some take the stalls on CXL and persistent memory.
fn published(oracle: &Oracle, cpu: &str, metric: &Value, smt_on: bool) -> Option<f64> {
    let value = |name| oracle.value(name, &metric["pmu"], smt_on);
    match metric["name"].as_str()? {
        name @ "tma_dram_bound" => {
            let dram = value(name).or_else(|| value("tma_l3_miss_bound"))?;
            Some(dram + value("tma_cxl_mem_bound").unwrap_or(0.0))
        }
        name => value(published_name(cpu, name)),
    }
}

pub fn agrees_with_perf(reference: &Path) -> Result<()> {
    let (mut compared, mut catalogs, mut faults) = (0, 0, Vec::new());
    for cpu in Catalog::names() {
        let Some(oracle) = Oracle::read(reference, cpu) else { continue };
        let top = published_name(cpu, "tma_retiring");
        if oracle.value(top, &Value::Null, false).is_none() {
            continue;
        }
        catalogs += 1;
        for smt_on in [false, true] {
            let metrics = oracle.evaluate(&["--cpu", cpu, "-M", "all"], smt_on)?;
            for name in MEMORY_LEVELS {
                let is_published = oracle.value(name, &Value::Null, smt_on).is_some()
                    && oracle.value("tma_memory_bound", &Value::Null, smt_on).is_some();
                if is_published && !metrics.iter().any(|metric| metric["name"] == name) {
                    faults.push(format!("{cpu} has no built-in {name}"));
                }
            }
            for metric in metrics {
                let name = metric["name"].as_str().unwrap_or_default();
                // perf has no formulas for Arrow Lake's low-power cores.
                if !name.starts_with("tma_")
                    || name == "tma_slots"
                    || metric["pmu"] == "cpu_lowpower"
                {
                    continue;
                }
                let wanted = published(&oracle, cpu, &metric, smt_on);
                compared += 1;
                if !wanted.is_some_and(|wanted| is_close(metric["value"].as_f64(), wanted)) {
                    let (value, why) = (&metric["value"], &metric["why"]);
                    faults.push(format!(
                        "{cpu} {name} smt={smt_on}: {value} ({why}), not {wanted:?}"
                    ));
                }
            }
        }
    }
    println!("     {compared} values of {catalogs} catalogs");
    ensure!(compared > 0 && faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
