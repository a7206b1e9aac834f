//! The commands that `plan` prints for a machine that has only perf.

use serde_json::{Value, json};

use crate::common::*;
use crate::look_up;

fn perf(args: &str) -> Value {
    look_up(&format!("plan {args}")).json()["perf"].clone()
}

#[test]
fn a_vendors_event_is_a_code_with_a_label_that_keeps_its_mode() {
    let expected = "{cpu/event=0x85,umask=0x10,name=ITLB_MISSES.WALK_DURATION:u/u}";
    assert_eq!(perf("--cpu haswell -e ITLB_MISSES.WALK_DURATION:u")["events"], expected);
    assert_eq!(perf("--cpu neoverse-n2 -e OP_SPEC")["events"], "{r3b/name=OP_SPEC/}");
    assert_eq!(perf("--cpu neoverse-n2 -e r3b:k")["events"], "{r3b:k}");
}

#[test]
fn a_field_that_is_split_over_the_selector_is_one_term() {
    let events = |args| perf(args)["events"].clone();
    assert_eq!(events("--cpu amdzen4 -e r100001ea0"), "{cpu/event=0x1a0,umask=0x1e/}");
    assert_eq!(events("--cpu clearwaterforest -e r100000001d1"), "{cpu/event=0xd1,umask=0x101/}");
}

#[test]
fn no_label_is_given_that_perf_would_refuse_or_spoil() {
    let events = |args| perf(args)["events"].clone();
    let expected = "{cpu/event=0xe,umask=0x1,cmask=0x1/}";
    assert_eq!(events("--cpu haswell -e UOPS_ISSUED.ANY:c1"), expected);
    for label in ["period", "read"] {
        let spec = format!("--cpu haswell -e cpu/event=0xc4,name={label}/");
        assert_eq!(perf(&spec)["events"], "{cpu/event=0xc4/}");
    }
    let expected = "{cpu_core/event=0xc4/},{cpu_atom/event=0xc4/}";
    assert_eq!(events("--cpu alderlake -e BR_INST_RETIRED.ALL_BRANCHES"), expected);
}

#[test]
fn slots_lead_their_group_and_only_a_leader_is_pinned() {
    let events = |args| perf(args)["events"].clone();
    let expected =
        "{cpu/event=0x0,umask=0x4,name=slots/,cpu/event=0x0,umask=0x80,name=topdown-retiring/}";
    assert_eq!(events("--cpu sapphirerapids -e topdown-retiring"), expected);
    assert_eq!(events("--cpu haswell -e {CYCLES,branches}:D"), "{cycles:D,branches}");
}

#[test]
fn a_group_that_needs_the_watchdogs_counter_gets_a_second_command() {
    let groups = |line: &Value| line.as_str().map(|line| line.matches('{').count());
    let zen = perf("--cpu amdzen4 -M TopdownL1");
    assert_eq!([groups(&zen["stat"]), groups(&zen["stat_with_watchdog"])], [Some(1), Some(2)]);
    assert!(perf("--cpu amdzen4 -M IPC")["stat_with_watchdog"].is_null());
}

#[test]
fn eval_gets_the_same_choices_and_the_constants_that_the_plan_assumed() {
    let commands = perf(r"--cpu skylake -M TopdownL1 --expr 'x=page\-faults / #n' --set n=2");
    let words = shlex::split(commands["eval"].as_str().unwrap()).unwrap();
    let options = ["--cpu", "skylake", "-M", "TopdownL1", "--expr", r"x=page\-faults / #n"];
    assert_eq!(words[3..], [&options[..], &["--set", "n=2", "--set", "core_wide=0"]].concat());
    assert_eq!(commands["unset"], json!(["smt_on"]));
}

#[test]
fn the_table_has_each_command_on_a_line_of_its_own() {
    let commands = perf("--cpu haswell -M TSX");
    let table = truecount("plan --cpu haswell -M TSX").assert().success();
    for key in ["stat", "stat_with_watchdog", "eval"] {
        assert!(table.out().lines().any(|line| commands[key] == line), "{key}");
    }
    let words = shlex::split(commands["stat"].as_str().unwrap()).unwrap();
    assert_eq!(commands["events"], words[3]);
}

#[test]
fn another_pmus_event_follows_the_groups() {
    let event = json!({"EventName": "UNC_M_READS", "EventCode": "4", "UMask": "3", "Unit": "iMC"});
    let (_file, path) = file(json!([event]).to_string());
    let args = format!("--cpu haswell --catalog {path} --expr x=UNC_M_READS+msr@tsc@+cycles");
    let expected = "{cycles},uncore_imc/event=0x4,umask=0x3,name=UNC_M_READS/,msr/tsc/";
    assert_eq!(perf(&args)["events"], expected);
}

#[test]
fn the_commands_ask_for_all_cpus_and_for_the_revision_only_where_needed() {
    let (_file, path) = file(
        json!([
            {"EventName": "UNC_M_READS", "EventCode": "0x4", "Unit": "iMC"},
            {"MetricName": "reads", "MetricExpr": "UNC_M_READS / cycles"},
            {"MetricName": "ticks", "MetricExpr": "msr@tsc@ / cycles"},
        ])
        .to_string(),
    );
    let stat = |name| perf(&format!("--cpu skylakex --catalog {path} -M {name}"))["stat"].clone();
    assert!(stat("reads").as_str().unwrap().starts_with("perf stat -a -e"));
    assert!(stat("ticks").as_str().unwrap().starts_with("perf stat -e"));
    let formula = "cycles if strcmp_cpuid_str(0x410fd493) else instructions";
    let (_file, path) = file(json!([{"MetricName": "m", "MetricExpr": formula}]).to_string());
    let needs = |cpu| perf(&format!("--cpu {cpu} --catalog {path} -M m"))["needs_identity"].clone();
    assert_eq!([needs("neoverse-n2"), needs("0x410fd493")], [true, false]);
}
