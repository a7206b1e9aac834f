//! How often the gate of `compare` is wrong while every CPU is busy.

use std::hint::black_box;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::Case;
use super::linux::may_count;
use crate::tools;

const SOURCE: &str = "xtask/src/rigs/compare/work.s";

pub fn cases() -> Vec<Case> {
    let with_itself = |(runs, options, seconds): (&str, &'static [&str], u32)| {
        Case::new(format!("a 2% gate on task-clock fails at most once in 100, {runs}"), move || {
            let program = program(1000, 3_000_000)?;
            let failures = failures(100, "task-clock>+2%", options, [program.clone(), program])?;
            ensure!(failures <= 1, "it failed {failures} times");
            Ok(())
        })
        .takes_seconds(seconds)
    };
    // A slow program gets only 12 runs, whose medians often differ by more than the limit.
    let settings = [("by default", &[][..], 320), ("with 12 runs", &["-r", "12"], 30)];
    let mut cases = Vec::from(settings.map(with_itself));
    cases.push(
        Case::new("3% more page faults fail a 2% gate 20 times in 20", || {
            let programs = [program(1000, 1)?, program(1030, 1)?];
            let failures = failures(20, "page-faults>+2%", &[], programs)?;
            ensure!(failures == 20, "it failed {failures} times");
            Ok(())
        })
        .takes_seconds(70),
    );
    cases
}

/// Builds a program that takes that many page faults, and twice `loops` instructions.
pub fn program(pages: u32, loops: u32) -> Result<PathBuf> {
    let (sh, path) = (tools::shell()?, tools::cache("compare")?.join(format!("{pages}-{loops}")));
    let (_building, sizes) =
        (tools::lock("compare")?, format!("-Wa,--defsym,PAGES={pages},--defsym,LOOPS={loops}"));
    cmd!(sh, "cc -nostdlib -static {sizes} -o {path} {SOURCE}").quiet().run()?;
    Ok(path)
}

/// In how many of the comparisons the gate fails.
fn failures(
    comparisons: usize,
    gate: &str,
    options: &[&str],
    programs: [PathBuf; 2],
) -> Result<usize> {
    may_count()?;
    let (sh, truecount) = (tools::shell()?, tools::truecount()?);
    let programs = programs.map(|path| format!("'{}'", path.display()));
    let compare = || {
        let programs = &programs;
        let command = cmd!(sh, "{truecount} compare --fail-if {gate} --format json {programs...}");
        let output = command.args(options).ignore_status().output()?;
        ensure!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
        let result: Value = serde_json::from_slice(&output.stdout)?;
        let mut changes = result["comparisons"][0]["changes"].as_array().into_iter().flatten();
        let row = changes.find(|it| it["name"].as_str().is_some_and(|it| gate.starts_with(it)));
        let change = row.and_then(|row| row["difference"]["change"].as_f64());
        Ok((!output.status.success(), 100.0 * change.context("the gate's row is missing")?))
    };
    let results = while_busy(|| (0..comparisons).map(|_| compare()).collect::<Result<Vec<_>>>())?;
    let failures = results.iter().filter(|(failed, _)| *failed).count();
    let changes = || results.iter().map(|&(_, change)| change);
    let (least, most) = (changes().fold(f64::MAX, f64::min), changes().fold(f64::MIN, f64::max));
    println!("     {gate}: {failures} of {comparisons} failed, with {least:+.2}% to {most:+.2}%");
    Ok(failures)
}

/// Keeps a thread for each CPU busy, in bursts of work on memory and of spinning.
fn while_busy<T>(work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    let disturb = || {
        for size in (1..=64).map(|step| step * 37 % 64 + 1).cycle() {
            if is_done.load(Ordering::Relaxed) {
                return;
            }
            black_box(vec![1_u8; size << 20]);
            (0..size * 20_000).for_each(|step| _ = black_box(step));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(disturb);
        }
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        result
    })
}
