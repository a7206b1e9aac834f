//! The example kernels in Rust, and what those in both languages must print.

use anyhow::{Context, Result, ensure};

use crate::rigs::Case;
use crate::tools::EXAMPLE_KERNEL;
use crate::{image, size, tools};

/// The examples' loop, and the most that their calls and the library may add to a count.
const ITERATIONS: u64 = 100_000;
const MAX_OVERHEAD: u64 = 40;

const MAIN: &str = "truecount-example-kernel";
const OTHER_PROCESSOR: &str = "not supported: generated for another processor";

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for cpu in ["haswell", "sapphirerapids", "amdzen4"] {
        cases.push(Case::new(
            format!("the Rust kernel counts and evaluates as {cpu}"),
            move || {
                let log = boot(MAIN, cpu)?;
                let ratio = number(&log, "instructions").zip(number(&log, "cycles"));
                let has_ipc = ratio.is_some_and(|(over, under)| is_near(&log, "IPC", over / under));
                ensure!(counts_the_loop(&log) && has_ipc, "it printed:\n{log}");
                Ok(())
            },
        ));
    }
    cases.push(Case::new("the Rust kernel shows no number without a PMU", || {
        let log = boot(MAIN, "no-pmu")?;
        let names = ["instructions", "cycles", "branches", "IPC", "per_branch"];
        let says_why = |name| log.contains(&format!("{name}: ")) && number(&log, name).is_none();
        ensure!(log.contains("no PMU") && names.into_iter().all(says_why), "it printed:\n{log}");
        Ok(())
    }));
    cases.push(Case::new("the docs start with the examples that are run", are_in_the_docs).quick());
    cases.push(Case::new("ten lines log the IPC, or why there is none", || {
        let log = boot("ipc", "haswell")?;
        let words = Vec::from_iter(log.split(' ').filter_map(|word| word.parse::<f64>().ok()));
        let least = (2 * ITERATIONS) as f64;
        let is_right =
            matches!(words[..], [0.1..8.0, count] if (least..least + 40.0).contains(&count));
        ensure!(is_right, "it printed: {log}");
        let log = boot("ipc", "no-pmu")?;
        ensure!(log == "IPC: not supported: this machine has no PMU", "it printed: {log}");
        Ok(())
    }));
    for (cpu, has_walks) in
        [("haswell", true), ("sapphirerapids", true), ("amdzen4", false), ("skylake", false)]
    {
        let claim = format!("per-CPU counters charge each task with its own counts as {cpu}");
        cases.push(Case::new(claim, move || per_cpu(cpu, has_walks)));
    }
    cases
}

/// Its tables are for Haswell, Sapphire Rapids and Zen 4, which has no page-walk metric.
fn per_cpu(cpu: &str, has_walks: bool) -> Result<()> {
    let log = boot("per-cpu", cpu)?;
    let of = |task, name| number(&log, &format!("{task} {name}"));
    // Both tasks pay the same for their ten switches, apart from the first and the loops' ends.
    let differ_by = |name, wanted: f64| {
        of("long", name).zip(of("short", name)).is_some_and(|(a, b)| (a - b - wanted).abs() < 500.0)
    };
    let walks = if has_walks { "0.000%" } else { OTHER_PROCESSOR };
    let is_right = differ_by("instructions", 400_000.0)
        && differ_by("branches", 200_000.0)
        && of("long", "per_branch").is_some_and(|ratio| (ratio - 2.0).abs() < 0.01)
        && of("long", "IPC").is_some()
        && log.lines().any(|line| line == format!("long itlb_walk_cycle_percent: {walks}"));
    ensure!(is_right, "it printed:\n{log}");
    Ok(())
}

fn are_in_the_docs() -> Result<()> {
    let sh = tools::shell()?;
    let page = sh.read_file("docs/embedding.md")?;
    let rust = EXAMPLE_KERNEL.replace("Cargo.toml", "src/bin/ipc.rs");
    for (fence, file) in [("```rust\n", &*rust), ("```c\n", size::C_EXAMPLE)] {
        let block = page.split_once(fence).and_then(|(_, rest)| rest.split_once("```"));
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        let block = words(block.context("the page has no such block")?.0);
        ensure!(words(&sh.read_file(file)?).contains(&block), "{file} lacks the first {fence}");
    }
    Ok(())
}

fn boot(program: &str, cpu: &str) -> Result<String> {
    let options = ["--quiet", "--release", "--manifest-path", EXAMPLE_KERNEL];
    image::cargo(&tools::shell()?, "build")?.args(options).run()?;
    size::boot(&image::built(program)?, cpu)
}

/// Whether the log has the loop's instructions and branches, and their ratio as a metric.
pub fn counts_the_loop(log: &str) -> bool {
    let counts = |name, least: u64| {
        number(log, name)
            .is_some_and(|count| (least..=least + MAX_OVERHEAD).contains(&(count as u64)))
    };
    counts("instructions", 2 * ITERATIONS)
        && counts("branches", ITERATIONS)
        && is_near(log, "per_branch", 2.0)
}

fn is_near(log: &str, name: &str, wanted: f64) -> bool {
    number(log, name).is_some_and(|value| (value - wanted).abs() < 0.001)
}

fn number(log: &str, name: &str) -> Option<f64> {
    log.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")?.parse().ok())
}
