//! Metrics on recorded counts, and generated code, through the real command.

mod binding;
#[path = "../common/mod.rs"]
mod common;
mod frequency;
mod generate;
mod groups;
mod memory_levels;
mod modes;
mod own_file;
mod selection;
mod topdown;
mod units;

use assert_cmd::assert::Assert;
use serde_json::Value;

use crate::common::*;

/// Asserts that the command prints no result, and an error with this cause.
#[track_caller]
fn refused(args: &str, cause: &str) -> Assert {
    run(args, r#"{"cycles": 1}"#).refused(cause).stdout("")
}

/// The metrics of every sample. The status must be 3 exactly if all of them lack a count.
#[track_caller]
fn metrics(recording: &str, args: &str) -> Vec<Value> {
    let result = run(&format!("eval - --format json {args}"), recording);
    let of_sample = |sample: &Value| sample["metrics"].as_array().unwrap().clone();
    let rows = Vec::from_iter(result.array("samples").iter().flat_map(of_sample));
    let lacks = |row: &Value| row["why"].as_str().is_some_and(|why| why.starts_with("needs"));
    result.code(if !rows.is_empty() && rows.iter().all(lacks) { 3 } else { 0 });
    rows
}

/// Each as `name[@pmu]=value`, or with the reason why there is none.
#[track_caller]
fn values(recording: &str, args: &str) -> Vec<String> {
    let row = |metric: Value| {
        let pmu = metric["pmu"].as_str().map(|pmu| format!("@{pmu}")).unwrap_or_default();
        let value = metric["value"].as_f64().map(|value| value.to_string());
        let value = value.unwrap_or_else(|| metric["why"].as_str().unwrap().into());
        format!("{}{pmu}={value}", metric["name"].as_str().unwrap())
    };
    metrics(recording, args).into_iter().map(row).collect()
}
