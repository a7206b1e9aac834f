//! Gives `encode` every name that `list events` shows, for every published catalog.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use truecount_core::catalog::{ArmCore, Catalog};
use truecount_import::Library;

use super::{PERFMON_TREES, items, json_files, truecount};

pub fn all_encode(reference: &Path) -> Result<()> {
    let mut catalogs = Vec::new();
    for cpu in Catalog::names().chain(ArmCore::names()) {
        catalogs.push(vec![format!("--cpu={cpu}")]);
        for tree in PERFMON_TREES.iter().chain(&["pmu-events"]).map(|tree| reference.join(tree)) {
            if Library::default().load(&tree, Some(cpu)).is_ok() {
                catalogs
                    .push(vec![format!("--cpu={cpu}"), format!("--catalog={}", tree.display())]);
            }
        }
    }
    let arm = reference.join("pmu-events/arm64");
    let mut folders = json_files(&arm)?;
    folders.iter_mut().for_each(|path| _ = path.pop());
    folders.dedup();
    let of_arm =
        |folder: &Path| vec!["--cpu=0x0".into(), format!("--catalog={}", folder.display())];
    catalogs.extend(folders.iter().filter(|&folder| *folder != arm).map(|folder| of_arm(folder)));

    let mut names = 0;
    for options in &catalogs {
        let run = |words: Vec<&str>| {
            let args = Vec::from_iter(words.into_iter().chain(options.iter().map(String::as_str)));
            truecount(&args, &Value::Null).with_context(|| options.join(" "))
        };
        let listed = run(vec!["list", "events"])?;
        let listed = items(&listed["events"]).iter().filter_map(|row| row["name"].as_str());
        let encoded = run(["encode"].into_iter().chain(listed.clone()).collect())?;
        let count = listed.count();
        ensure!(count > 0 && items(&encoded["events"]).len() >= count, "{options:?}");
        names += count;
    }
    println!("     {names} names in {} catalogs", catalogs.len());
    Ok(())
}
