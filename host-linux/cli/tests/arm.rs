//! Arm's built-in events and metrics, through the real command.

mod common;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::*;

fn look_up(args: &str) -> Value {
    truecount(args).args(["--format", "json"]).assert().json()
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

/// Each metric's value as it is shown, to two decimals.
fn shown(recording: impl ToString, args: &str) -> Vec<Option<f64>> {
    let result = run(&format!("eval - --format json {args}"), recording.to_string()).json();
    let rounded = |row: &Value| Some((row["scaled"].as_f64()? * 100.0).round() / 100.0);
    result["samples"][0]["metrics"].as_array().unwrap().iter().map(rounded).collect()
}

/// A name, CPUs, and events with their numbers.
type Pmu<'a> = (&'a str, &'a str, &'a [(&'a str, u16)]);

/// A sysfs with one CPU for each MIDR.
fn sysfs(midrs: &[&str], pmus: &[Pmu<'_>]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let write = |path: String, content: &str| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    };
    write("devices/system/cpu/online".into(), &format!("0-{}", midrs.len() - 1));
    for (cpu, midr) in midrs.iter().enumerate() {
        write(format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"), midr);
    }
    for (number, (name, cpus, events)) in pmus.iter().enumerate() {
        let file = |file: &str| format!("bus/event_source/devices/{name}/{file}");
        write(file("type"), &(80 + number).to_string());
        write(file("cpus"), cpus);
        write(file("caps/slots"), "0x00000000");
        write(file("format/event"), "config:0-15");
        for (event, code) in *events {
            write(file(&format!("events/{event}")), &format!("event={code:#06x}"));
        }
    }
    root
}

/// `pmu=config` for each core type that can count the event.
fn counted_as(root: &TempDir, spec: &str) -> Vec<String> {
    let mut command = truecount(&format!("encode {spec} --format json"));
    let rows = command.env("SYSFS_PATH", root.path()).assert().array("events");
    let present = rows.iter().filter(|row| row["counters"].is_array());
    present.map(|row| format!("{}={}", row["pmu"], row["config"]).replace('"', "")).collect()
}

const BASIC: &[(&str, u16)] = &[("cpu_cycles", 0x11), ("inst_retired", 0x8)];

#[test]
fn a_core_goes_by_its_name_or_by_a_midr_of_any_revision() {
    for cpu in ["neoverse-v3", "Neoverse-V3", "0x410fd841", "0x00000000411fd830"] {
        let result = look_up(&format!("encode --cpu {cpu} stall_frontend_flush:u,cpu_cycles"));
        assert_eq!(column(&result["events"], "config"), json!(["0x8162", "0x11"]), "{cpu}");
        assert_eq!(column(&result["events"], "perfevtsel"), json!([null, null]));
        assert_eq!(result["events"][1]["counters"][6], "fixed0");
    }
    let neoverse = column(&look_up("list cpus neoverse-v")["cpus"], "catalog");
    assert_eq!(neoverse, json!(["neoverse-v1", "neoverse-v2", "neoverse-v3"]));
    truecount("list events --cpu neoverse-n4").assert().refused("nearest known: neoverse-n");
}

#[test]
fn a_cores_own_code_wins_over_the_architectures() {
    let config = |cpu| {
        look_up(&format!("encode --cpu {cpu} STALL_FRONTEND_TLB"))["events"][0]["config"].clone()
    };
    assert_eq!(["cortex-a55", "arm64"].map(config), ["0xe2", "0x815c"]);
}

#[test]
fn an_event_that_the_core_lacks_is_neither_encoded_nor_planned() {
    truecount("encode --cpu neoverse-n1 STALL_SLOT").assert().refused("no known code");
    let plan = truecount("plan --cpu neoverse-n1 -e STALL_SLOT,ref-cycles --format json").assert();
    let plan = plan.code(3).json();
    assert_eq!(column(&plan["elsewhere"], "blocked"), json!([true, true]));
    assert!(plan["perf"].is_null());
    truecount("encode --cpu neoverse-n1 cpu/event=1,umask=1/").assert().refused("no term `umask`");
}

#[test]
fn level_1_of_top_down_fits_one_group_on_every_neoverse_core() {
    for core in ["n1", "n2", "n3", "v1", "v2", "v3"] {
        let plan = look_up(&format!("plan --cpu neoverse-{core} -M TopdownL1"));
        let metrics = if core == "n1" { 2 } else { 4 };
        assert_eq!(column(&plan["metrics"], "group"), json!(vec![0; metrics]), "{core}");
    }
}

#[test]
fn a_plan_follows_each_cores_counters() {
    let groups = |cpu: &str, events: &str| {
        let plan = look_up(&format!("plan --cpu {cpu} -e {events}"));
        let sizes = plan["groups"].as_array().unwrap().iter();
        Vec::from_iter(sizes.map(|group| group["events"].as_array().unwrap().len()))
    };
    let eight = "cycles,r1,r2,r3,r4,r5,r8,r9";
    assert_eq!([groups("neoverse-n1", eight), groups("a64fx", eight)], [vec![7, 1], vec![8]]);
    let long = "r1/long/,r2/long/,r3/long/,r4/long/";
    assert_eq!([groups("neoverse-n1", long), groups("neoverse-n2", long)], [vec![3, 1], vec![4]]);
}

/// 1,000 cycles of N2, in which 2,000 of the 5,000 slots take an operation.
fn n2_counts(excess: u32) -> Value {
    json!({
        "cpu_cycles": 1000, "stall_slot": 3000 + excess, "stall_slot_frontend": 1000 + excess,
        "stall_slot_backend": 2000, "op_spec": 2000, "op_retired": 1500, "br_mis_pred": 10,
    })
}

#[test]
fn the_erratum_of_early_n2_is_taken_off_by_the_midr_or_else_by_the_counts() {
    let level_1 = |excess, cpu| shown(n2_counts(excess), &format!("--cpu {cpu} -M TopdownL1"));
    let right = [19.0, 14.0, 37.0, 30.0].map(Some);
    for early in ["0x410fd490", "0x410fd492", "0x6d0fd490", "neoverse-n2"] {
        assert_eq!(level_1(1000, early), right, "{early}");
    }
    for fixed in ["0x410fd493", "0x411fd490", "neoverse-n2"] {
        assert_eq!(level_1(0, fixed), right, "{fixed}");
    }
}

#[test]
fn slots_come_from_the_design_unless_they_are_set() {
    let slots = |options| shown(json!({"cycles": 1}), &format!("--expr s=#slots*cycles {options}"));
    assert_eq!(slots("--cpu neoverse-v2"), [Some(8.0)]);
    assert_eq!(slots("--cpu neoverse-v2 --set slots=4"), [Some(4.0)]);
    assert_eq!(slots("--cpu neoverse-n1"), [None]);
}

#[test]
fn n1_gives_stalled_cycles_and_says_so() {
    let counts = json!({"cycles": 200, "STALL_FRONTEND": 20, "stalled-cycles-backend": 100});
    let asked = "--cpu neoverse-n1 -M TopdownL1";
    assert_eq!(shown(&counts, asked), [Some(10.0), Some(50.0)]);
    let result = run(&format!("eval - {asked}"), counts.to_string());
    result.stderr(contains("only the shares of stalled cycles")).stdout(contains("tma_").not());
}

#[test]
fn a_recording_may_name_an_event_by_its_pmu_and_code() {
    let one = json!({
        "armv8_pmuv3_0/event=0x11/": 10, "armv8_pmuv3_0/stall_slot_backend/": 40, "r10": 0,
    });
    assert_eq!(shown(one, "--cpu neoverse-v2 -M tma_backend_bound"), [Some(50.0)]);
    let two = json!({
        "armv8_cortex_a55/event=0x11/": 10, "armv8_cortex_a55/event=0x8/": 5,
        "armv8_cortex_a76/event=0x11/": 10, "armv8_cortex_a76/event=0x8/": 30,
    });
    assert_eq!(shown(two, "--cpu arm64 -M IPC"), [Some(0.5), Some(3.0)]);
}

#[test]
fn the_branch_miss_ratio_prefers_retired_branches() {
    let mut counts = json!({"branches": 100, "branch-misses": 9});
    let ratio = |counts: &Value| shown(counts, "--cpu neoverse-n1 -M branch_miss_ratio");
    assert_eq!(ratio(&counts), [Some(9.0)]);
    (counts["br_retired"], counts["br_mis_pred_retired"]) = (json!(100), json!(5));
    assert_eq!(ratio(&counts), [Some(5.0)]);
}

#[test]
fn the_kernel_decides_which_of_the_common_events_a_machine_has() {
    let events = [BASIC, &[("stall_slot", 0x3f), ("ld_retired", 0x6)]].concat();
    let root = sysfs(&["0x00000000410fd493"], &[("armv8_pmuv3_0", "0", &events)]);
    let counted = |spec| counted_as(&root, spec);
    assert_eq!(counted("STALL_SLOT,LD_RETIRED,LD_SPEC"), ["cpu=0x3f", "cpu=0x6", "cpu=0x70"]);
    assert_eq!(counted("OP_SPEC,armv8_pmuv3_0/op_spec/,branch-misses"), [""; 0]);
    let mut other_pmu = truecount("encode armv8_cortex_a55/cycles/");
    other_pmu.env("SYSFS_PATH", root.path()).assert().refused("unknown PMU");
}

#[test]
fn a_core_with_no_catalog_has_only_what_the_kernel_lists() {
    let root = sysfs(&["0x00000000410fdff0"], &[("armv8_pmuv3_0", "0", BASIC)]);
    assert_eq!(counted_as(&root, "INST_RETIRED,LD_SPEC,r70"), ["cpu=0x8", "cpu=0x70"]);
}

#[test]
fn each_core_type_counts_a_name_by_its_own_catalog() {
    let midrs = ["0x00000000412fd050", "0x00000000414fd0b1"];
    let (little, big) = ("armv8_cortex_a55", "armv8_cortex_a76");
    let root = sysfs(&midrs, &[(little, "0", BASIC), (big, "1", BASIC)]);
    assert_eq!(counted_as(&root, "STALL_FRONTEND_TLB"), [format!("{little}=0xe2")]);
    assert_eq!(counted_as(&root, "RC_LD_SPEC"), [format!("{big}=0x90")]);
    assert_eq!(counted_as(&root, "CPU_CYCLES"), [little, big].map(|pmu| format!("{pmu}=0x11")));

    let mut list = truecount("list events _RETIRED --format json");
    let listed = list.env("SYSFS_PATH", root.path()).assert().json();
    assert_eq!(column(&listed["events"], "pmu"), json!([little, big]));

    // One PMU for both would count the little core's code on the big one too.
    let root = sysfs(&midrs, &[("armv8_pmuv3", "0-1", BASIC)]);
    assert_eq!(counted_as(&root, "STALL_FRONTEND_TLB,CPU_CYCLES"), ["cpu=0x11"]);
}
