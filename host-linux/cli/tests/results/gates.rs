//! The statistics and gates of compared counts, on saved runs.

use assert_cmd::assert::Assert;
use serde_json::{Value, json};

use crate::common::*;

fn count(event: &str, runs: &[u64]) -> Value {
    let mean = runs.iter().sum::<u64>() as f64 / runs.len() as f64;
    json!({"event": event, "value": mean, "runs": runs})
}

fn saved(counts: impl IntoIterator<Item = Value>) -> Value {
    json!({"schema": 1, "samples": [{"counts": Value::from_iter(counts)}]})
}

/// Twelve runs that rise from `least` in steps.
fn runs(least: u64, step: u64) -> Vec<u64> {
    (0..12).map(|run| least + step * run).collect()
}

fn against(before: &Value, after: &Value, args: &str) -> Assert {
    let (_file, path) = file(before.to_string());
    run(&format!("report - --against {path} {args}"), after.to_string())
}

fn gated(before: &[u64], after: &[u64], args: &str) -> Assert {
    let [before, after] = [before, after].map(|runs| saved([count("instructions", runs)]));
    against(&before, &after, &format!("--fail-if 'instructions>+2%' {args}"))
}

#[test]
fn a_gate_fails_only_beyond_both_the_limit_and_the_noise() {
    let (quiet, noisy) = (runs(100_000, 1), runs(100_000, 4000));
    gated(&quiet, &runs(103_000, 1), "").code(1).stdout(contains("+3.00% is beyond the limit and"));
    gated(&quiet, &runs(101_000, 1), "").success().stdout(contains("higher"));
    gated(&quiet, &runs(90_000, 1), "").success().stdout(contains("lower"));
    gated(&[1000; 12], &[1020; 12], "").success();
    gated(&noisy, &runs(106_000, 4000), "").success().stdout(contains("but within the noise"));
    gated(&[0; 12], &[5; 12], "").code(1);
    gated(&[0; 12], &[0; 12], "").success().stdout(contains("the same"));
    gated(&quiet, &runs(90_000, 1), "--fail-if 'instructions<-5%'").code(1);
}

#[test]
fn what_was_not_counted_passes_no_gate() {
    let (counted, other) = (saved([count("cs", &runs(9, 1))]), saved([count("x", &runs(9, 1))]));
    let absent = saved([json!({"event": "cs", "value": null, "why": "not supported"})]);
    for [before, after] in [[&counted, &absent], [&absent; 2], [&other, &counted], [&other; 2]] {
        against(before, after, "--fail-if 'cs>+2%'").code(3).stdout(contains("NOT VERIFIED"));
    }
    let mut crashed = counted.clone();
    crashed["samples"][0]["failure"] = json!({"kind": "signal", "name": "SIGSEGV"});
    against(&counted, &crashed, "--fail-if 'cs>+2%'").code(3);
    let (mut mostly_failed, mut failed) = (counted.clone(), counted.clone());
    mostly_failed["failed_runs"] = 11.into();
    failed["samples"][0]["failure"] = json!({"kind": "status", "code": 1});
    against(&counted, &mostly_failed, "--fail-if 'cs>+2%'").code(3);
    against(&failed, &failed, "--fail-if 'cs>+2%'").code(3);
    // A failure is the more useful answer.
    gated(&[100; 12], &[200; 12], "--fail-if 'cs>+2%'").code(1);
}

#[test]
fn single_runs_have_unknown_noise_and_saved_means_have_their_standard_error() {
    let single = |value: u32| saved([json!({"event": "cs", "value": value})]);
    against(&single(100), &single(101), "--fail-if 'cs>+2%'").success();
    let ran = against(&single(100), &single(150), "--fail-if 'cs>+2%'");
    ran.code(3).stdout(contains("the noise is unknown"));

    let mean = |value: u32, spread: f64| {
        let mut result = saved([json!({"event": "cs", "value": value, "spread": spread})]);
        result["repeats"] = 10.into();
        result
    };
    let ran = against(&mean(100, 0.001), &mean(105, 0.001), "--fail-if 'cs>+2%'");
    ran.code(1).stdout(contains("the mean of 10 runs"));
    against(&mean(100, 0.02), &mean(105, 0.02), "--fail-if 'cs>+2%'").success();
}

#[test]
fn a_gate_takes_user_mode_only_for_want_of_all_modes_and_never_the_kernels() {
    let of = |rows: &[(&str, u64)]| saved(rows.iter().map(|&(name, n)| count(name, &[n; 12])));
    let status = |before, after| against(&of(before), &of(after), "--fail-if 'cycles>+2%'");
    status(&[("cycles:u", 100)], &[("cycles:u", 200)]).code(1);
    status(&[("cycles:k", 100)], &[("cycles:k", 100)]).code(3);
    status(&[("cycles:u", 10), ("cycles", 900)], &[("cycles:u", 20), ("cycles", 910)]).success();
}

#[test]
fn on_a_hybrid_a_gate_takes_the_sum_over_the_core_types() {
    let split = |big, little| {
        saved([count("cpu_core/cycles/u", &[big; 12]), count("cpu_atom/cycles/u", &[little; 12])])
    };
    against(&split(900, 100), &split(100, 900), "--fail-if 'cycles>+2%'").success();
    against(&split(900, 100), &split(100, 900), "--fail-if 'cpu_atom/cycles/>+2%'").code(1);
    let mut on_one = split(1030, 0);
    on_one["samples"][0]["counts"][1] = json!({
        "event": "cpu_atom/cycles/u", "why": "not counted: the target did not run on this core type",
    });
    against(&split(900, 100), &on_one, "--fail-if 'cycles>+2%'").code(1);
    on_one["samples"][0]["counts"][1]["why"] = "not supported".into();
    against(&split(900, 100), &on_one, "--fail-if 'cycles>+2%'").code(3);
}

#[test]
fn runs_are_converted_with_their_value_and_survive_csv() {
    let timed = |value: f64, unit: &str| {
        let runs = [value; 12];
        saved([json!({"event": "task-clock", "value": value, "unit": unit, "runs": runs})])
    };
    let ran = against(&timed(2.5, "msec"), &timed(2.5e6, "ns"), "--format json");
    assert_eq!(ran.array("changes")[0]["difference"]["change"], 0.0);

    let mut result = saved([count("cs", &[1, 2, 3])]);
    result["samples"][0]["runs"] = json!([{"duration": 1.0}, {"duration": 2.0}, {"duration": 3.0}]);
    let csv = run("report - --format csv", result.to_string());
    let read = run("eval - --format json", csv.out()).array("samples").remove(0);
    assert_eq!(read["counts"][0]["runs"], json!([1, 2, 3]));
    assert_eq!(read["runs"][2]["duration"], 3.0);
}

#[test]
fn every_format_tells_of_a_failed_gate() {
    for (args, expected) in [
        ("--format json", r#""verdict":"fail""#),
        ("--format csv", ",true,,,,1000.0,0.0,1030.0,0.0,0.03,"),
        ("--format ktap", "not ok 2 instructions>+2%"),
        ("--format junit", r#"tests="2" failures="1""#),
        (
            "--format markdown",
            "| **instructions** | **1,000 ± 0%** | **1,030 ± 0%** | **+3.00%** |",
        ),
        ("-o /dev/null --html -", r#"class="error-bar over""#),
    ] {
        let ran = gated(&[1000; 12], &[1030; 12], args).code(1);
        ran.stdout(contains(expected)).stderr(contains("FAIL: instructions>+2%"));
    }
}

#[test]
fn a_change_from_nothing_has_its_unit() {
    let timed = |value: f64| {
        let runs = [value; 12];
        saved([json!({"event": "task-clock", "value": value, "unit": "sec", "runs": runs})])
    };
    against(&timed(0.0), &timed(0.0097), "").stdout(contains("+9.70 ms to +9.70 ms"));
    let changes = against(&timed(0.0), &timed(1.0), "--format json");
    run("report -", changes.out()).refused("only the changes");
}

#[test]
fn names_stay_text_in_markdown() {
    let named = |value| saved([count("a|b <img> *c* [d](e)\n# f", &[value; 3])]);
    let ran = against(&named(1), &named(900), "--format markdown");
    ran.stdout(contains(r"| a\|b \<img\> \*c\* \[d\](e)\\n\# f |"));
    let block = run("report - --format markdown", named(1).to_string());
    assert!(block.out().lines().all(|line| line.is_empty() || line.starts_with("    ")));
    block.stdout(contains("a|b <img>"));
}

#[test]
fn a_gate_that_cannot_apply_is_refused() {
    let (counts, verdicts) = (saved([count("cs", &[1, 2])]), json!({"schema": 1, "checks": []}));
    run("report - --fail-if 'cs>+2%'", counts.to_string()).refused("give --against");
    against(&verdicts, &verdicts, "--fail-if 'cs>+2%'").refused("these are verdicts");
    against(&counts, &counts, "--fail-if cs").refused("in quotes");
}
