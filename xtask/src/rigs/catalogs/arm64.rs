//! The built-in events and top-down formulas of Arm's cores, against Linux's.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use truecount_core::catalog::Catalog;
use truecount_import::Library;

use super::{Oracle, is_close};
use crate::catalog::arm64::mapfile;

/// A MIDR, and the oracle of its folder.
const CORES: [(&str, &str); 11] = [
    ("0x410fd0c0", "arm-neoverse-n1"),
    ("0x410fd400", "arm-neoverse-v1"),
    ("0x410fd490", "arm-neoverse-n2-v2"),
    ("0x410fd492", "arm-neoverse-n2-v2"),
    ("0x410fd493", "arm-neoverse-n2-v2"),
    ("0x410fd4f0", "arm-neoverse-n2-v2"),
    ("0x410fd8e0", "arm-neoverse-n3"),
    ("0x410fd830", "arm-neoverse-v3"),
    ("0xc00fac30", "ampere-ampereone"),
    ("0x480fd010", "hisilicon-hip08"),
    ("0x4e0f0100", "nvidia-t410"),
];

pub fn events_agree(reference: &Path) -> Result<()> {
    let (tree, mut events) = (reference.join("pmu-events/arm64"), 0);
    let rows = mapfile(&tree)?;
    for (midr, folder) in &rows {
        let core = Catalog::arm(midr).filter(|core| core.name().is_some());
        let core = core.with_context(|| format!("no design has the MIDR {midr}"))?;
        let mut library = Library::default();
        library.load(tree.join(folder), None)?;
        for listed in library.events() {
            let Some(wanted) = listed.core_event() else { continue };
            let name = &listed.name;
            ensure!(core.event(name).is_ok_and(|it| it.code == wanted.code), "{folder}: {name}");
            ensure!(core.errata(name).eq(&listed.errata), "{folder}: the errata of {name}");
            events += 1;
        }
        // A design's name must lead `--catalog` to the same folder.
        let mut by_name = Library::default();
        by_name.load(&tree, core.name())?;
        ensure!(by_name.events() == library.events(), "{:?} is not {folder}", core.name());
    }
    println!("     {events} events of {} MIDRs", rows.len());
    ensure!(events > 0, "there are no events");
    Ok(())
}

/// perf's values are for five slots and no MIDR. Linux's formulas are therefore also evaluated here,
/// with each core's own slots and revision.
pub fn topdown_agrees(reference: &Path) -> Result<()> {
    let tree = reference.join("pmu-events").display().to_string();
    let (mut with_formulas, mut with_perf) = (0, 0);
    for (midr, name) in CORES {
        let mut oracle = Oracle::read(reference, &format!("arm64-{name}")).context(name)?;
        let core = Catalog::arm(midr).and_then(|core| core.arm_core()).context(midr)?;
        let is_early_n2 = ["0x410fd490", "0x410fd492"].contains(&midr);
        let has_perfs_values = core.slots().is_none_or(|slots| slots <= 5) && !is_early_n2;
        if core.slots().is_some() {
            oracle.0["set"].as_object_mut().context("the oracle has no facts")?.remove("slots");
        }
        let ours = oracle.evaluate(&["--cpu", midr, "-M", "TopdownL1"], false)?;
        let linux = oracle.evaluate(&["--cpu", midr, "--catalog", &tree, "-M", "all"], false)?;
        ensure!(ours.len() == if name.ends_with("n1") { 2 } else { 4 }, "{midr}: {ours:?}");
        for metric in &ours {
            let published = published_name(name, metric["name"].as_str().unwrap_or_default());
            // Only HiSilicon's formulas give fractions, and not percentages.
            let value = metric[if name.ends_with("hip08") { "value" } else { "scaled" }].as_f64();
            let theirs = linux.iter().find(|metric| metric["name"] == published);
            let mut wanted = vec![theirs.and_then(|metric| metric["value"].as_f64())];
            wanted.extend(has_perfs_values.then(|| oracle.value(published, &Value::Null, false)));
            let agrees = wanted.iter().all(|it| it.is_some_and(|wanted| is_close(value, wanted)));
            ensure!(agrees, "{midr} {published}: {value:?}, not {wanted:?}");
            with_formulas += 1;
            with_perf += usize::from(has_perfs_values);
        }
    }
    println!("     {with_formulas} values against Linux's formulas, {with_perf} against perf's");
    Ok(())
}

fn published_name<'a>(oracle: &str, name: &'a str) -> &'a str {
    match (oracle, name) {
        ("ampere-ampereone", "tma_retiring") => "retired_fraction",
        ("ampere-ampereone", "tma_bad_speculation") => "slots_lost_misspeculation_fraction",
        _ => name.trim_start_matches("tma_"),
    }
}
