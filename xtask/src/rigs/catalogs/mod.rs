//! Checks catalogs, built-in metrics and plans against the vendors' published files.

mod agreement;
mod arm64;
mod names;
mod perf_line;
mod perfmon;
mod plans;
mod tables;
mod telemetry;
mod topdown;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

pub use self::agreement::metrics_agree;
use super::Case;
use crate::{catalog, tools};

const PERFMON_TREES: [&str; 2] = ["perfmon", "perfmon-newest"];

pub fn cases() -> Vec<Case> {
    vec![
        Case::with_reference(
            "the committed tables are what the generator writes",
            tables_are_fresh,
        )
        .quick(),
        Case::with_reference(
            "Linux's tree loads whole, except for a name that it uses twice",
            linux_tree_loads,
        )
        .quick(),
        Case::with_reference(
            "the built-in tables and Linux's files give Intel's codes",
            tables::agree_with_intel,
        )
        .quick(),
        Case::with_reference("every event that is listed can be encoded", names::all_encode),
        Case::with_reference("every perfmon file loads and compiles", perfmon::files_compile)
            .quick(),
        Case::with_reference("perfmon's events encode as Linux's do", perfmon::events_agree)
            .quick(),
        Case::with_reference(
            "perfmon's top-down level 1 agrees with Linux's",
            perfmon::topdown_agrees,
        )
        .quick(),
        Case::with_reference("built-in top-down gives perf's values", topdown::agrees_with_perf)
            .quick(),
        Case::with_reference(
            "Arm's telemetry format gives the values of Linux's",
            telemetry::agrees_with_linux,
        )
        .quick(),
        Case::with_reference("every published metric gets a valid plan", plans::all_are_valid),
        Case::with_reference(
            "arm64: each MIDR has the events of Linux's folder",
            arm64::events_agree,
        )
        .quick(),
        Case::with_reference("arm64: built-in top-down gives perf's values", arm64::topdown_agrees)
            .quick(),
        Case::with_reference("perf line: eval finds every planned event", perf_line::reads_back),
        Case::with_reference("perf line: the installed perf parses it", perf_line::is_parsed),
        Case::new("perf line: the installed perf counts software events", perf_line::counts)
            .quick(),
    ]
}

fn tables_are_fresh(reference: &Path) -> Result<()> {
    let sh = tools::shell()?;
    for (path, text) in catalog::generate(
        &reference.join("pmu-events"),
        &PERFMON_TREES.map(|tree| reference.join(tree)),
    )? {
        ensure!(sh.read_file(&path)? == text, "{path} differs: run `cargo xtask catalog`");
    }
    Ok(())
}

fn linux_tree_loads(reference: &Path) -> Result<()> {
    let mut folders: Vec<_> = json_files(&reference.join("pmu-events"))?;
    folders.iter_mut().for_each(|path| _ = path.pop());
    folders.dedup();
    folders.retain(|folder| !folder.join("mapfile.csv").exists() && !folder.ends_with("common"));
    ensure!(folders.len() > 47, "only {} folders", folders.len());
    let mut omissions = Vec::new();
    for folder in folders {
        let mut library = truecount_import::Library::default();
        library.load(&folder, None)?;
        omissions.extend(library.omissions().iter().map(ToString::to_string));
    }
    // In Linux 7.3.8, the i.MX95 file gives this name to the formulas of two bus masters.
    let is_as_published =
        matches!(&omissions[..], [only] if only.contains("imx95_ddr_read.jpeg_dec"));
    ensure!(is_as_published, "{omissions:#?}");
    Ok(())
}

/// Every JSON file below a folder, folder by folder.
fn json_files(folder: &Path) -> Result<Vec<std::path::PathBuf>> {
    let entries = tools::shell()?.read_dir(folder)?;
    let mut files = entries.clone();
    files.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
    for below in entries.iter().filter(|path| path.is_dir()) {
        files.extend(json_files(below)?);
    }
    Ok(files)
}

/// Runs the command for JSON, with `input` on its standard input.
fn truecount(args: &[impl AsRef<std::ffi::OsStr>], input: &Value) -> Result<Value> {
    let (sh, truecount) = (tools::shell()?, tools::truecount()?);
    // A command that reads no input may have ended before any is written.
    let input = if input.is_null() { String::new() } else { input.to_string() };
    let command = cmd!(sh, "{truecount} {args...} --format json").stdin(input);
    let output = command.quiet().ignore_status().output()?;
    serde_json::from_slice(&output.stdout)
        .context(String::from_utf8_lossy(&output.stderr).into_owned())
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The counts that perf's values for one catalog were computed from, and those values.
struct Oracle(Value);

impl Oracle {
    fn read(reference: &Path, cpu: &str) -> Option<Self> {
        let text = std::fs::read(reference.join(format!("metrics/{cpu}.json"))).ok()?;
        serde_json::from_slice(&text).ok().map(Self)
    }

    /// Evaluates metrics on those counts.
    fn evaluate(&self, options: &[&str], smt_on: bool) -> Result<Vec<Value>> {
        let facts = self.0["set"].as_object().context("the oracle has no facts")?;
        let facts = facts.iter().map(|(name, value)| format!("--set={name}={value}"));
        let mut args = vec!["eval".to_owned(), "-".into()];
        args.extend(facts.chain([format!("--set=smt_on={}", u8::from(smt_on))]));
        args.extend(options.iter().map(|&option| option.into()));
        Ok(items(&truecount(&args, &self.0["counts"])?["samples"][0]["metrics"]).to_vec())
    }

    /// perf's value of a metric, on that core type if there are several.
    fn value(&self, name: &str, pmu: &Value, smt_on: bool) -> Option<f64> {
        let metric = items(&self.0["metrics"])
            .iter()
            .find(|metric| metric["name"] == name && (metric["pmu"] == *pmu || pmu.is_null()))?;
        let case = if smt_on && metric["smt1"] != "same" { "smt1" } else { "smt0" };
        metric[case]["value"].as_f64()
    }
}

/// Formulas that differ only in the order of their operations differ in the last digits.
fn is_close(got: Option<f64>, wanted: f64) -> bool {
    got.is_some_and(|got| (got - wanted).abs() <= 1e-9 * wanted.abs().max(1.0))
}
