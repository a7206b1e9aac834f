//! Holds the metrics of one catalog against those of another, on the same counts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use truecount_import::Sources;
use xshell::cmd;

use crate::tools;

const CONSTANTS: [&str; 9] = [
    "smt_on=1",
    "has_pmem=1",
    "slots=5",
    "num_packages=2",
    "num_dies=2",
    "num_cores=8",
    "num_cpus_online=16",
    "system_tsc_freq=2e9",
    "source_count=4",
];

/// Fails unless each metric that has a value by `reference` and is in `catalog` has the same one
/// there. Gives how many were compared.
pub fn metrics_agree(cpu: &str, catalog: &Path, reference: &Path) -> Result<usize> {
    let sources = Sources::new(Some(cpu), &[catalog, reference])?;
    let metrics = || sources.library().metrics();
    let operands = metrics().flat_map(|metric| metric.operands());
    let events =
        operands.filter(|it| !it.starts_with(['#', '0']) && metrics().all(|m| m.name != *it));
    let events = events.map(|event| event.replace('\\', "").replace('@', "/").to_lowercase());
    // `cpu/NAME/` is the same event as `NAME`, and must not get a count of its own.
    let events = events.map(|event| {
        let bare = event.strip_prefix("cpu/").and_then(|rest| rest.strip_suffix('/'));
        bare.filter(|name| !name.contains([',', '='])).unwrap_or(&event).to_owned()
    });
    // No two counts are alike, so a formula with a wrong event gives another value.
    let count = |(at, event): (usize, String)| (event, 1_000_000 + at * 7_919 % 100_003 * 11);
    let counts =
        BTreeMap::from_iter(BTreeSet::from_iter(events).into_iter().enumerate().map(count));
    let counts = serde_json::to_string(&counts)?;

    let (sh, truecount) = (tools::shell()?, tools::truecount()?);
    let values = |path: &Path| -> Result<BTreeMap<String, Option<f64>>> {
        let eval = cmd!(sh, "{truecount} eval - --cpu {cpu} --catalog {path} -M all --format json");
        let eval = eval.args(CONSTANTS.iter().flat_map(|constant| ["--set", constant]));
        let result: Value = serde_json::from_str(&eval.stdin(&counts).ignore_stderr().read()?)?;
        let rows = result["samples"][0]["metrics"].as_array().context("there are no metrics")?;
        Ok(rows.iter().map(|row| (row["name"].to_string(), row["value"].as_f64())).collect())
    };
    let (seen, expected) = (values(catalog)?, values(reference)?);
    let pairs =
        expected.iter().filter_map(|(name, value)| Some((name, *seen.get(name)?, (*value)?)));
    let (same, different): (Vec<_>, Vec<_>) = pairs.partition(|(_, seen, expected)| {
        seen.is_some_and(|seen| (seen - expected).abs() <= 1e-9 * expected.abs().max(1.0))
    });
    ensure!(different.is_empty(), "these differ: {different:?}");
    Ok(same.len())
}
