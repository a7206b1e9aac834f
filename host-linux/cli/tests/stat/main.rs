//! `stat` and `doctor` on this machine's kernel, through the real command.

#[macro_use]
extern crate truecount_harness;

mod cgroups;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod control;
mod doctor;
mod drill;
mod ends;
mod failures;
mod machines;
mod output_file;
mod perf;
mod perf_formats;
mod perf_options;
mod privileges;
mod reports;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

use assert_cmd::assert::Assert;
use serde_json::Value;
use truecount_harness::{main, skip};

use crate::common::*;

/// Work that takes some thousand page faults.
const WORK: [&str; 5] = ["dd", "if=/dev/zero", "of=/dev/null", "bs=16M", "count=1"];

/// `stat`, with its result as JSON on standard output.
fn stat(args: &str) -> Command {
    truecount(&format!("stat --format json -o - {args}"))
}

#[track_caller]
fn samples(command: &mut Command) -> Vec<Value> {
    command.assert().array("samples")
}

fn ended(child: Child) -> Assert {
    child.wait_with_output().unwrap().assert()
}

/// The first count of the first sample.
#[track_caller]
fn first_count(command: &mut Command) -> f64 {
    let count = samples(command)[0]["counts"][0].clone();
    count["value"].as_f64().unwrap_or_else(|| panic!("{count}"))
}

/// Whether `stat` with these options counts anything here. If not, the test shows as ignored.
fn can_count(args: &str) -> bool {
    let output = stat(&format!("{args} -- true")).output().unwrap();
    if !output.status.success() {
        skip(&format!("`stat {args}` counts nothing here"));
    }
    output.status.success()
}

fn wait_for_a_line(child: &mut Child) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line
}
