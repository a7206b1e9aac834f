//! Arm's telemetry format beside Linux's, for Neoverse N2 r0p2.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, json};

use super::agreement::metrics_agree;
use crate::tools;

/// As Arm's specification for this revision has them, with its correction of the stalled slots.
const FORMULAS: [(&str, &str); 8] = [
    (
        "frontend_bound",
        "100 * ((STALL_SLOT_FRONTEND - CPU_CYCLES) / (5 * CPU_CYCLES) - BR_MIS_PRED / CPU_CYCLES)",
    ),
    (
        "backend_bound",
        "100 * (STALL_SLOT_BACKEND / (CPU_CYCLES * 5) - BR_MIS_PRED * 3 / CPU_CYCLES)",
    ),
    (
        "retiring",
        "100 * (OP_RETIRED / OP_SPEC * (1 - (STALL_SLOT - CPU_CYCLES) / (CPU_CYCLES * 5)))",
    ),
    (
        "bad_speculation",
        "100 * ((1 - OP_RETIRED / OP_SPEC) * (1 - (STALL_SLOT - CPU_CYCLES) / (CPU_CYCLES * 5)) + BR_MIS_PRED * 4 / CPU_CYCLES)",
    ),
    ("ipc", "INST_RETIRED / CPU_CYCLES"),
    ("l2_tlb_mpki", "L2D_TLB_REFILL / INST_RETIRED * 1000"),
    ("branch_percentage", "(BR_IMMED_SPEC + BR_INDIRECT_SPEC) / INST_SPEC * 100"),
    ("ll_cache_read_hit_ratio", "(LL_CACHE_RD - LL_CACHE_MISS_RD) / LL_CACHE_RD"),
];

pub fn agrees_with_linux(reference: &Path) -> Result<()> {
    let metrics = FORMULAS.map(|(name, formula)| (name.to_owned(), json!({"formula": formula})));
    let product = json!({"implementer": "0x41", "part_num": "0xd49", "minor_revision": "2"});
    let specification =
        json!({"product_configuration": product, "metrics": Map::from_iter(metrics)});
    let sh = tools::shell()?;
    let checkout = sh.create_temp_dir()?;
    sh.write_file(
        checkout.path().join("data/pmu/cpu/neoverse/n2.json"),
        specification.to_string(),
    )?;

    let agree = |midr| metrics_agree(midr, checkout.path(), &reference.join("pmu-events"));
    let compared = agree("0x410fd492")?;
    ensure!(compared == FORMULAS.len(), "only {compared} metrics were compared");
    ensure!(agree("0x410fd493").is_err(), "r0p3, which needs no correction, gives the same values");
    Ok(())
}
