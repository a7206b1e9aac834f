//! Generates the tables of Arm's cores: one for each folder in the mapfile, and the architecture's.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use truecount_core::event::CorePmu;
use truecount_import::{Library, VendorEvent};

use super::{MARK, TABLES, load, tables};
use crate::tools;

/// The files that define the architecture's events.
const ARCHITECTURE: [&str; 2] = ["common-and-microarch.json", "recommended.json"];

/// The events that Arm demands of a core with caches and a branch predictor.
const REQUIRED: [&str; 6] =
    ["CPU_CYCLES", "INST_RETIRED", "L1D_CACHE", "L1D_CACHE_REFILL", "BR_PRED", "BR_MIS_PRED"];

/// Each MIDR of the mapfile, with its folder.
pub fn mapfile(arm64: &Path) -> Result<Vec<(String, String)>> {
    let text = tools::shell()?.read_file(std::path::absolute(arm64.join("mapfile.csv"))?)?;
    let rows = text.lines().filter(|row| !row.starts_with('#') && !row.is_empty());
    rows.map(|row| match row.split(',').collect::<Vec<_>>()[..] {
        [midr, _, folder, _] => Ok((midr.into(), folder.into())),
        _ => anyhow::bail!("mapfile row `{row}` does not have four fields"),
    })
    .collect()
}

pub fn generate(arm64: &Path) -> Result<BTreeMap<String, String>> {
    let architecture = load(ARCHITECTURE.map(|file| arm64.join(file)))?;
    let mut files = BTreeMap::new();
    let mut errata = format!("# {MARK}. Do not edit.\n");
    let mut index = format!("// {MARK}. Do not edit.\n\n");
    let mut add = |name: &str, events: Vec<&VendorEvent>| {
        let table = tables(events, name, &Library::default(), &mut errata)?.remove(&CorePmu::Cpu);
        let table = table.with_context(|| format!("{name} has no core events"))?;
        files.insert(format!("{TABLES}/arm64/{name}.txt"), table);
        let constant = name.to_uppercase().replace('-', "_");
        writeln!(index, "pub const {constant}: &str = include_str!(\"{name}.txt\");")?;
        anyhow::Ok(())
    };
    add("common", architecture.events().iter().collect())?;
    for folder in BTreeSet::from_iter(mapfile(arm64)?.into_iter().map(|(_, folder)| folder)) {
        let library = load([arm64.join(&folder)])?;
        let events = library.events().iter().chain(left_to_sysfs(&library, &architecture));
        add(folder.rsplit('/').next().unwrap_or(&folder), events.collect())?;
    }
    files.insert(format!("{TABLES}/arm64/mod.rs"), index);
    files.insert(format!("{TABLES}/arm64/errata.txt"), errata);
    Ok(files)
}

/// Some folders have only a core's own events, since sysfs lists the others. Of those others, the
/// core surely has the required ones, and the ones in its vendor's formulas.
fn left_to_sysfs<'a>(core: &Library, architecture: &'a Library) -> Vec<&'a VendorEvent> {
    let lacks = |name: &str| core.core_event(name, CorePmu::Cpu).is_none();
    if !lacks("CPU_CYCLES") {
        return Vec::new();
    }
    let in_formulas = core.metrics().flat_map(|metric| metric.operands());
    let known = BTreeSet::from_iter(in_formulas.chain(REQUIRED).map(str::to_uppercase));
    known
        .iter()
        .filter(|name| lacks(name))
        .flat_map(|name| architecture.events_named(name))
        .collect()
}
