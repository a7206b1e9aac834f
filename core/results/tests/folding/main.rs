//! Tables and pages of many cores. The two logs are of version 1, from the model of Sapphire Rapids.
#![cfg(all(feature = "read", feature = "write"))]

mod diagnoses;
mod evidence;
mod servers;

use truecount_results::write::Format;
use truecount_results::{Check, MachineInfo, Verdict, Verification};

fn written(format: Format, run: &Verification) -> String {
    let mut out = Vec::new();
    format.write_checks(&mut out, run, None).unwrap();
    String::from_utf8(out).unwrap()
}

fn table(run: &Verification) -> String {
    written(Format::Table, run)
}

#[cfg(feature = "html")]
fn page(run: &Verification) -> String {
    let mut out = Vec::new();
    truecount_results::write::html::checks(&mut out, run, None).unwrap();
    String::from_utf8(out).unwrap()
}

/// The lines that start with these words, with one space between columns.
fn rows(table: &str, start: &str) -> Vec<String> {
    let lines = table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    lines.filter(|line| line.starts_with(start)).collect()
}

/// A made-up check whose slope is `factor` times the right one. It fails outside its bounds.
fn check(name: &str, cpu: u32, counter: Option<u32>, factor: f64) -> Check {
    let (right, is_exact) = match name {
        "instructions" => (2.0, true),
        "branches" => (1.0, true),
        _ => (0.5, false),
    };
    let is_right = (factor - 1.0).abs() <= if is_exact { 0.001 } else { 0.5 };
    let slope = right * factor;
    Check {
        cpu: Some(cpu),
        counter: counter.map(|number| format!("pmc{number}")),
        event: Some(name.to_owned()),
        hardware: true,
        why: (!is_right).then(|| format!("saw {slope}")),
        values: [(format!("{name}_slope"), Some(slope))].into(),
        points: (1..=3).map(|step| (step * 100_000, (step as f64 * 1e5 * slope) as u64)).collect(),
        expected_slope: is_exact.then_some(right),
        ..Check::new(name, if is_right { Verdict::Pass } else { Verdict::Fail })
    }
}

/// Three made-up checks on four counters of each CPU. `factor` takes the check, CPU and counter.
fn made_up(cpus: u32, factor: impl Fn(&str, u32, u32) -> f64) -> Verification {
    let mut checks = Vec::new();
    for cpu in 0..cpus {
        for name in ["instructions", "branches", "branch-misses"] {
            checks.extend((0..4).map(|it| check(name, cpu, Some(it), factor(name, cpu, it))));
        }
    }
    Verification::new(MachineInfo::default(), checks)
}

/// Leaves only the verdict, as most cores of a bare-metal run do.
fn drop_figures(check: &mut Check) {
    (check.values, check.points, check.expected_slope) = Default::default();
}
