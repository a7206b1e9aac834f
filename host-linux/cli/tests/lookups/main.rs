//! `list`, `encode` and `plan`, through the real command.

#[path = "../common/mod.rs"]
mod common;
mod errata;
mod perf_line;
mod vendors_events;
mod vendors_metrics;

use assert_cmd::assert::Assert;
use serde_json::{Value, json};

use crate::common::*;

fn look_up(args: &str) -> Assert {
    truecount(args).args(["--format", "json"]).assert()
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn encode_shows_attributes_the_selector_and_the_counters() {
    let result = look_up("encode --cpu haswell cycles-ct:u,ref-cycles LLC-loads,cs").json();
    let events = &result["events"];
    assert_eq!(result["schema"], 1);
    assert_eq!(column(events, "type"), json!([4, 0, 3, 1]));
    assert_eq!(column(events, "config"), json!(["0x30000003c", "0x9", "0x2", "0x3"]));
    assert_eq!(column(events, "exclude_kernel"), json!([true, false, false, false]));
    assert_eq!(column(events, "perfevtsel"), json!(["0x30041003c", null, "0x4301b7", null]));
    assert_eq!(
        [&events[0]["counters"], &events[1]["counters"]],
        [&json!(["pmc2"]), &json!(["fixed2"])]
    );
    assert_eq!(events[2]["extra_msr"], json!({"address": "0x1a6", "value": "0x10001"}));
}

#[test]
fn a_wrong_event_is_refused_with_its_position_and_the_nearest_names() {
    for command in ["encode", "plan -e"] {
        let expected = "unknown event `brnaches` at byte 7; nearest known: branches";
        look_up(&format!("{command} cycles,brnaches --cpu haswell")).refused(expected);
    }
}

#[test]
fn list_narrows_each_subject_by_a_pattern_in_any_case() {
    let events = look_up("list events dtlb_load*completed --cpu alderlake").json();
    let pmus = column(&events["events"], "pmu");
    assert_eq!(pmus, json!(["cpu_core", "cpu_core", "cpu_core", "cpu_core", "cpu_atom"]));

    let metrics = look_up("list metrics TSX --cpu haswell").json();
    assert_eq!(column(&metrics["metrics"], "server"), json!([true, true, true, false]));
    assert_eq!(metrics["metrics"][1]["sample_next"], json!(["tx-abort:pp", "el-abort:pp"]));

    assert_eq!(
        column(&look_up("list checks POINT").json()["checks"], "name"),
        json!(["breakpoint", "watchpoint"])
    );
    assert_eq!(
        column(&look_up("list cpus arrow").json()["cpus"], "fixed_mask"),
        json!(["0xf", "0x77", "0x7"])
    );
}

#[test]
fn plan_puts_the_tsx_metrics_in_one_group_and_shares_a_counter_between_names_of_an_event() {
    let plan = look_up("plan --cpu haswell -M TSX -e r1c9").success().json();
    assert_eq!(plan["groups"].as_array().unwrap().len(), 1);
    assert_eq!(column(&plan["metrics"], "group"), json!([0, 0, 0, 0]));
    let assignments = plan["groups"][0]["events"].as_array().unwrap();
    let checkpointed =
        assignments.iter().find(|assignment| assignment["event"] == "cycles-ct").unwrap();
    assert_eq!((assignments.len(), &checkpointed["counter"]), (5, &json!("pmc2")));
}

#[test]
fn plan_says_which_constraint_fails() {
    let plan = look_up("plan --cpu haswell -e {LLC-loads,LLC-stores,node-loads},task-clock").json();
    assert_eq!(plan["groups"].as_array().unwrap().len(), 2);
    let why = "3 different values compete for MSR 0x1a6 and its alternates";
    assert!(plan["braces"][0]["group"].is_null());
    assert_eq!(plan["braces"][0]["why"], why);
    assert_eq!(column(&plan["elsewhere"], "blocked"), json!([false]));

    let plan = look_up("plan --cpu haswell -e cycles-ct --avoid pmc2").code(3).json();
    let why = "its counters are missing, taken or distrusted (it can use pmc2)";
    assert_eq!(plan["elsewhere"][0]["why"], why);
}

#[test]
fn for_a_named_cpu_only_a_formula_may_name_a_pmu_that_the_catalog_lacks() {
    let plan = look_up("plan --cpu haswell --expr x=cycles/msr@tsc@").code(0).json();
    assert_eq!(column(&plan["elsewhere"], "why"), json!(["it is counted by msr"]));
    look_up("plan --cpu haswell -e cycels/period=1/").code(2);
    look_up("plan --cpu haswell --expr x=cpu@cycels@").code(2);
    look_up("plan --cpu haswell -e cpu_core/cycles/").code(3);
}

#[test]
fn for_a_named_cpu_an_unknown_vendors_event_is_not_taken_for_a_tracepoint() {
    look_up("plan --cpu haswell -e A.B:c").refused("unknown event `A.B`");
    look_up("plan --cpu haswell -e sched:sched_switch").success();
}

#[test]
fn for_a_named_cpu_a_tracepoint_needs_no_tracefs() {
    let plan = look_up("plan --cpu haswell -e cycles,sched:sched_switch").code(0).json();
    assert_eq!(column(&plan["elsewhere"], "event"), json!(["sched:sched_switch"]));
}

#[test]
fn a_files_unknown_name_is_no_error_when_it_is_part_of_a_name_in_the_users_formula() {
    let metric = json!([{"MetricName": "v", "MetricExpr": "BR_INST_RETIRED.COND / #num"}]);
    let (_file, path) = file(metric.to_string());
    let own = "--expr x=BR_INST_RETIRED.CONDITIONAL/#num_cpus";
    let plan = look_up(&format!("plan --cpu haswell --catalog {path} -M v {own}")).code(0).json();
    assert_eq!(plan["metrics"][0]["why"], "it also needs BR_INST_RETIRED.COND");
}

#[test]
fn plan_gives_each_core_type_its_own_groups() {
    let plan = look_up("plan --cpu alderlake --expr x=instructions/cycles").json();
    assert_eq!(column(&plan["groups"], "pmu"), json!(["cpu_core", "cpu_atom"]));
    assert_eq!(column(&plan["metrics"], "group"), json!([0, 1]));
}

#[test]
fn plan_avoids_a_counter_that_failed_and_flags_a_metric_on_an_event_that_did() {
    let failure = |key: &str, value: &str| json!({"name": "branches", key: value, "verdict": "fail", "why": "double"});
    let checks = [failure("counter", "pmc0"), failure("event", "branch-misses")];
    let (_file, path) = file(json!({"schema": 1, "machine": {}, "checks": checks}).to_string());
    let plan = look_up(&format!("plan --cpu haswell -M branch_miss_ratio --trust {path}")).json();
    assert_eq!(column(&plan["groups"][0]["events"], "counter"), json!(["pmc1", "pmc2"]), "{plan}");
    assert_eq!(plan["metrics"][0]["distrusted"], json!(["branch-misses"]));

    let labelled = "-e branch-misses/name=x/,branches/name=branch-misses/";
    let plan = look_up(&format!("plan --cpu haswell {labelled} --trust {path}")).json();
    assert_eq!(column(&plan["groups"][0]["events"], "distrusted"), json!([true, false]));
}
