//! Top-down from the rows that perf records by default.

use crate::common::*;
use crate::{metrics, values};

const FIELDS: &str = r#""slots": 1600, "topdown-retiring": 800, "topdown-bad-spec": 200,
    "topdown-fe-bound": 200, "topdown-be-bound": 400"#;

#[test]
fn the_fields_alone_give_level_1_and_name_the_corrections_that_they_lack() {
    let (plain, asked) = (format!("{{{FIELDS}}}"), "--cpu icelake -M TopdownL1");
    let expected = [
        "tma_frontend_bound=0.125",
        "tma_bad_speculation=0.125",
        "tma_backend_bound=0.25",
        "tma_retiring=0.5",
    ];
    assert_eq!(values(&plain, asked), expected);
    assert_eq!(values(&plain, "--cpu icelake")[1..], expected);
    let rows = metrics(&plain, asked);
    assert_eq!(
        rows[0]["caveats"][0]["text"],
        "lacks the correction by INT_MISC.UOP_DROPPING (not recorded)"
    );
    assert!(rows[3]["caveats"].is_null());

    let corrected = format!(r#"{{{FIELDS}, "INT_MISC.UOP_DROPPING": 100}}"#);
    assert_eq!(values(&corrected, asked)[0], "tma_frontend_bound=0.0625");
    let own = values(&plain, &format!("{asked} --expr d=INT_MISC.UOP_DROPPING"));
    assert_eq!(own[4], "d=needs INT_MISC.UOP_DROPPING (not recorded)");
}

#[test]
fn eval_names_the_option_that_would_give_top_down() {
    let fields = format!("{{{FIELDS}}}");
    run("eval -", &fields).success().stderr(contains("name the processor with --cpu"));
    run("eval - --cpu icelake", &fields).success().stderr("");
    run("eval - -M TopdownL1", &fields).refused("name it with --cpu");
    let skylake =
        r#"{"IDQ_UOPS_NOT_DELIVERED.CORE": 1, "UOPS_RETIRED.RETIRE_SLOTS": 2, "cycles": 1}"#;
    run("eval - --cpu skylake", skylake).success().stderr(contains("--set smt_on"));
    run("eval -", r#"{"stall_slot": 1}"#).success().stderr(contains("--cpu"));
    run("eval -", r#"{"cycles": 1}"#).success().stderr("");
}

#[test]
fn a_group_that_is_only_part_of_the_vendors_says_so() {
    let warns = |asked: &str| {
        let output = run(&format!("plan {asked}"), "").success();
        String::from_utf8_lossy(&output.get_output().stderr).contains("only part of the vendor's")
    };
    assert!(warns("--cpu skylake -M topdownl3") && warns("--cpu skylake -M FetchLatency"));
    assert!(warns("--cpu alderlake -M TopdownL2"));
    assert!(!warns("--cpu skylake -M TopdownL2") && !warns("--cpu alderlake -M TopdownL1"));
    run("eval - --cpu icelake -M TopdownL3", r#"{"cycles": 1}"#).stderr(contains("only part of"));
}
