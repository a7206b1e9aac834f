//! Adding the list of a mock perf. The `guests` rig does the same with a real one.

use super::*;
use crate::common::user::folder_after;

/// With a raw tab in a description, and a message between two records.
const LIST: &str = "[\n{\n\t\"Unit\": \"cpu\",\n\t\"Topic\": \"cache\",\n\
    \t\"EventName\": \"new.thing\",\n\t\"EventType\": \"Kernel PMU event\",\n\
    \t\"BriefDescription\": \"A\tthing\",\n\t\"Encoding\": \"cpu/event=0x12,period=3,umask=4/\"\n\
    }Error: failed to open tracing events directory\n,\n{\n\
    \t\"MetricGroup\": \"G\",\n\t\"MetricName\": \"speed\",\n\t\"MetricExpr\": \"cycles / 8\"\n}\n]\n";

/// `catalog add perf` on that processor, with a perf whose `list` runs this script.
fn add(home: &Home, cpu: &str, script: &str) -> Assert {
    home.write("script", format!("[ $1 = list ] || exec echo perf version 6.9\n{script}"));
    let source = home.path("script").display().to_string();
    let bin = folder_after(&format!("echo '#!/bin/sh' | cat - {source} >perf; chmod +x perf"));
    let path = format!("{}:/usr/bin:/bin", bin.path().display());
    home.command("catalog add perf").env("PATH", path).env("PERF_CPUID", cpu).assert()
}

fn with_list(cpu: &str) -> Home {
    let home = Home::new();
    home.write("list", LIST);
    add(&home, cpu, "cat list").success().stdout(contains("1 event and 1 metric"));
    home
}

#[test]
fn perfs_list_is_read_despite_its_faults_and_holds_only_for_its_processor() {
    let home = with_list("GenuineIntel-6-3C-3");
    assert_eq!(home.value("-M speed"), 25.0);
    let ran = home.eval("--cpu GenuineIntel-6-3C-3 -M speed").success();
    assert_eq!(ran.json()["machine"]["vendor_catalog"], "perf (version 6.9)");
    let events = home.run("list events 'a thing' --cpu haswell --format json").json();
    assert_eq!(column(&events["events"], "config"), json!(["0x412"]));

    for cpu in ["", "--cpu skylake", "--cpu GenuineIntel-6-45-1"] {
        home.eval(&format!("{cpu} -M speed")).refused("unknown metric");
        home.eval(&format!("{cpu} -M speed --catalog perf")).refused("the added catalog `perf` is");
    }
}

#[test]
fn machines_that_share_a_store_each_keep_their_list() {
    let home = with_list("GenuineIntel-6-3C-3");
    for _ in 0..2 {
        add(&home, "GenuineIntel-6-5E-3", "cat list").success();
    }
    assert_eq!(home.listed("name"), json!(["perf-2", "perf"]));
}

#[test]
fn a_perf_that_is_old_missing_or_fails_is_named_and_loses_nothing() {
    const CPU: &str = "GenuineIntel-6-3C-3";
    let home = with_list(CPU);
    add(&home, CPU, "echo \"Error: unknown switch j\" >&2; exit 129").refused("has no `list -j`");
    add(&home, CPU, "cat list; exit 1").refused("`perf list -j` failed");
    add(&home, CPU, "head -n 4 list").refused("cut short");
    add(&home, CPU, "echo []").refused("holds no events or metrics");
    home.command("catalog add perf").env("PATH", "").assert().refused("perf is not installed");
    assert_eq!(home.value("-M speed"), 25.0);
}

#[test]
fn an_add_that_is_killed_loses_nothing_and_the_next_one_clears_up() {
    const CPU: &str = "GenuineIntel-6-3C-3";
    let home = with_list(CPU);
    let entries = || fs::read_dir(home.path("store")).unwrap().count();
    add(&home, CPU, "kill -KILL $PPID").interrupted();
    assert_eq!((home.value("-M speed"), entries()), (json!(25.0), 3));
    add(&home, CPU, "cat list").success();
    assert_eq!(entries(), 2);
}
