//! `--drill-down`, on a made-up tree whose nodes count software events.

use std::fs;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use truecount_linux::Machine;

use crate::common::*;
use crate::{can_count, ended, skip, wait_for_a_line};

/// Each node's name, parent, value, the only event that it needs, and threshold.
const NODES: [(&str, &str, f64, &str, &str); 10] = [
    ("front", "", 0.25, "page-faults", "front > 0.2"),
    ("back", "", 0.625, "page-faults", "back > 0.2"),
    ("spec", "", 0.125, "page-faults", "spec > 0.2"),
    ("fetch", "front", 0.0625, "minor-faults", "fetch > 0.1 & front > 0.2"),
    ("clears", "spec", 0.125, "alignment-faults", "clears > 0.1"),
    ("memory", "back", 0.5, "minor-faults", "memory > 0.2 & back > 0.2"),
    ("core", "back", 0.125, "minor-faults", "core > 0.2 & back > 0.2"),
    ("ports", "core", 0.125, "emulation-faults", "ports > 0.1"),
    ("dram", "memory", 0.375, "major-faults", "dram > 0.1 & memory > 0.2 & back > 0.2"),
    // It would cross, but for what its threshold asks of an ancestor.
    ("l1", "memory", 0.5, "major-faults", "l1 > 0.1 & back > 0.9"),
];
const PATH: &str = "back (62.5%) > memory (50.0%) > dram (37.5%)";

/// A folder with the tree, in which the command logs its runs.
struct Bench(TempDir);

impl Bench {
    fn new() -> Option<Self> {
        Self::with(|_| {})
    }

    fn with(change: impl Fn(&mut Value)) -> Option<Self> {
        let records = NODES.map(|(name, parent, value, event, threshold)| {
            let mut record = json!({
                "MetricName": name,
                "MetricExpr": format!("{value} + min({}:u, 0)", event.replace('-', r"\-")),
                "MetricGroup": if parent.is_empty() { "TopdownL1".into() } else { format!("{parent}_group") },
                "MetricThreshold": threshold,
                "ScaleUnit": "100%",
            });
            change(&mut record);
            record
        });
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("tree.json"), json!(records).to_string()).unwrap();
        can_count("-e page-faults:u").then_some(Self(folder))
    }

    fn bare(&self, options: &str) -> Command {
        let mut command = truecount(&format!("stat --drill-down --catalog tree.json {options}"));
        command.current_dir(self.0.path());
        command
    }

    /// `script` runs after the run has been logged, with its number in `$n`.
    fn drill(&self, options: &str, script: &str) -> Command {
        let mut command = self.bare(options);
        command.args(["--", "sh", "-c", &format!("echo >>runs; n=$(wc -l <runs); {script}")]);
        command
    }

    fn runs(&self) -> usize {
        fs::read(self.0.path().join("runs")).unwrap_or_default().len()
    }
}

const JSON: &str = "--format json -o -";

fn column(result: &Value, rows: &str, key: &str) -> Vec<String> {
    let rows = result["samples"][0][rows].as_array().unwrap();
    rows.iter().map(|row| row[key].as_str().unwrap().into()).collect()
}

fn ending(result: &Value) -> &str {
    result["notes"].as_array().unwrap().last().unwrap().as_str().unwrap()
}

#[test]
fn only_the_children_of_what_crossed_are_counted_and_no_ancestor_again() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.drill(JSON, "").assert().success();
    let result = ran.json();
    let nodes = ["front", "back", "spec", "fetch", "memory", "core", "dram", "l1"];
    assert_eq!(column(&result, "metrics", "name"), nodes);
    let events = ["page-faults:u", "minor-faults:u", "major-faults:u"];
    assert_eq!(column(&result, "counts", "event"), events);
    assert_eq!(bench.runs(), 3);
    let sentence =
        format!("The bottleneck, ahead of front, is {PATH}, where the tree has no deeper level.");
    assert_eq!(ending(&result), sentence);
    let said = [
        "counting level 1",
        "counting level 2, under front, back",
        "counting level 3, under memory",
        &sentence,
    ];
    assert!(ran.err().lines().eq(said.map(|line| format!("truecount: {line}"))), "{}", ran.err());
}

#[test]
fn every_format_has_the_tree_and_the_ending_once_and_json_reads_back() {
    let Some(bench) = Bench::new() else { return };
    let formats = ["table", "json", "csv", "ktap", "junit", "keyval", "prometheus"];
    for options in formats.map(|it| format!("--format {it}")).into_iter().chain(["-x,".into()]) {
        let ran = bench.drill(&options, "").assert().success();
        let endings = ran.err().matches("The bottleneck").count();
        assert!(endings == 1 && ran.err().contains("dram"), "{options}: {}", ran.err());
        assert_eq!(ran.err().contains("counting level"), options.ends_with("table"), "{options}");
    }
    let table = bench.drill("--html page.html", "").assert().success();
    assert!(table.err().lines().last().unwrap().contains(PATH), "{}", table.err());
    assert!(
        fs::read_to_string(bench.0.path().join("page.html")).unwrap().contains("The bottleneck")
    );

    let saved = bench.drill("--format json", "").assert().success();
    let again = run("report - --format json", saved.err()).success();
    assert_eq!(again.json(), serde_json::from_str::<Value>(saved.err()).unwrap());
}

#[test]
fn repeats_are_made_at_each_level() {
    let Some(bench) = Bench::new() else { return };
    let result = bench.drill(&format!("{JSON} -r 2 --no-multiplex"), "").assert().success().json();
    assert_eq!((bench.runs(), &result["repeats"]), (6, &json!(2)));
    assert!(ending(&result).contains(PATH));
}

#[test]
fn it_starts_at_the_highest_of_the_named_nodes() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.drill(&format!("{JSON} -M dram,MEMORY"), "").assert().success();
    assert_eq!(column(&ran.json(), "metrics", "name"), ["memory", "dram", "l1"]);
    assert!(ending(&ran.json()).contains("is memory (50.0%) > dram (37.5%),"));
    ran.stderr(contains("counting level 2, under back"));
}

#[test]
fn each_kind_of_end_has_its_sentence() {
    let of_dram = "The bottleneck, ahead of front, is back (62.5%) > memory (50.0%)";
    for (nodes, key, text, runs, status, sentence) in [
        (
            "front back",
            "MetricThreshold",
            "back > 2",
            1,
            0,
            "Nothing crossed its threshold.".into(),
        ),
        (
            "front back spec",
            "MetricThreshold",
            "",
            1,
            0,
            "The nodes have no thresholds to go by.".into(),
        ),
        (
            "front back spec",
            "MetricExpr",
            "faults:u / 0",
            1,
            3,
            "No top-down node has a value.".into(),
        ),
        (
            "dram",
            "MetricExpr",
            "2 + min(faults:u, 0)",
            3,
            0,
            format!(
                "{of_dram} > dram (out of range at 200.0%), where the tree has no deeper level."
            ),
        ),
        (
            "dram",
            "MetricThreshold",
            "dram > 2",
            3,
            0,
            format!("{of_dram}, none of whose children crossed its threshold."),
        ),
        (
            "dram",
            "MetricExpr",
            "NO.SUCH_EVENT",
            3,
            0,
            format!("{of_dram}, below which dram could not be judged."),
        ),
        (
            "dram l1",
            "MetricExpr",
            "NO.SUCH_EVENT",
            2,
            0,
            format!("{of_dram}, whose children cannot be counted here."),
        ),
    ] {
        let change = |record: &mut Value| {
            if nodes.split(' ').any(|name| record["MetricName"] == name) {
                record[key] = text.into();
            }
        };
        let Some(bench) = Bench::with(change) else { return };
        let result = bench.drill(&format!("{JSON} -M TopdownL1"), "").assert().code(status).json();
        assert_eq!((ending(&result), bench.runs()), (&*sentence, runs));
    }
}

#[test]
fn a_circle_of_parents_is_walked_once() {
    let close = |record: &mut Value| {
        if record["MetricName"] == "back" {
            record["MetricGroup"] = "dram_group".into();
        }
    };
    let Some(bench) = Bench::with(close) else { return };
    let result = bench.drill(&format!("{JSON} -M back"), "").assert().success().json();
    assert!(ending(&result).contains(PATH) && bench.runs() == 3, "{result}");
}

#[test]
fn a_failure_ends_it_with_what_was_measured() {
    for (options, runs, since) in [
        ("", 2, "the command exited with status 7"),
        ("-r 2", 4, "the command failed in one of its runs"),
    ] {
        let Some(bench) = Bench::new() else { return };
        let script = format!("[ $n -lt {runs} ] || exit 7");
        let result = bench.drill(&format!("{JSON} {options}"), &script).assert().code(7).json();
        let sentence = format!(
            "The drill-down stopped at level 2, since {since}; it had reached back (62.5%)."
        );
        assert_eq!((ending(&result), bench.runs()), (&*sentence, runs));
        let rows = &result["samples"][0]["metrics"];
        assert!(rows[1]["caveats"].is_null() && rows[4]["name"] == "memory");
        assert_eq!(rows[4]["caveats"].is_array(), options.is_empty());
    }
}

#[test]
fn a_command_that_is_gone_for_a_later_level_leaves_the_earlier_ones() {
    let Some(bench) = Bench::new() else { return };
    std::os::unix::fs::symlink("/bin/sh", bench.0.path().join("sh")).unwrap();
    let ran = bench.bare(&format!("{JSON} -- ./sh -c 'rm sh'")).assert().refused("cannot run ./sh");
    assert_eq!(column(&ran.json(), "metrics", "name"), ["front", "back", "spec"]);
    assert!(ending(&ran.json()).contains("stopped at level 2"));
}

#[test]
fn ctrl_c_ends_it_even_if_the_command_then_succeeds() {
    let Some(bench) = Bench::new() else { return };
    let script = "[ $n = 1 ] && exit; trap 'exit 0' INT; echo ready; while :; do sleep 0.05; done";
    let mut child = bench.drill(JSON, script).spawn().unwrap();
    wait_for_a_line(&mut child);
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let result = ended(child).success().json();
    assert!(ending(&result).contains("level 2, since it was interrupted; it had reached back"));
    assert_eq!(bench.runs(), 2);
}

#[test]
fn a_timeout_ends_each_level_and_a_process_that_ends_stops_them() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.drill(&format!("{JSON} --timeout 500"), "exec sleep 600").assert().success();
    assert!(ending(&ran.json()).contains(PATH), "{}", ran.out());

    let mut busy = Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap();
    let pid = busy.id();
    let script =
        format!("sleep 0.5; kill {pid}; until grep -q 'State:.Z' /proc/{pid}/status; do :; done");
    let ran = bench.drill(&format!("{JSON} -p {pid}"), &script).assert();
    busy.kill().and_then(|()| busy.wait()).unwrap();
    assert!(ending(&ran.success().json()).contains("level 2, since the target has ended"));
}

#[test]
fn each_core_type_goes_down_only_where_it_crossed() {
    let cpus = Vec::from_iter(Machine::this().online().iter().map(|cpu| cpu.to_string()));
    if cpus.len() < 2 {
        return skip("this needs two CPUs");
    }
    // `work` is the CPU's clock, and each type's scale decides whether `back` crosses.
    let by_type = |record: &mut Value| match record["MetricName"].as_str() {
        Some("back") => record["MetricExpr"] = "0.625 if work / duration_time > 1 else 0".into(),
        Some("front" | "spec") => record["MetricExpr"] = "min(work, 0)".into(),
        _ => {}
    };
    let Some(bench) = Bench::with(by_type).filter(|_| can_count("-a -e cpu-clock")) else { return };
    for (pmu, cpu, scale) in [("cpu_core", &cpus[0], "1e-15"), ("cpu_atom", &cpus[1], "1")] {
        let folder = bench.0.path().join("bus/event_source/devices").join(pmu);
        let files = [
            ("type", "1"),
            ("cpus", cpu),
            ("format/event", "config:0-7"),
            ("events/work", "event=0"),
            ("events/work.scale", scale),
        ];
        for (name, content) in files {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), content).unwrap();
        }
    }
    let mut command = bench.drill(&format!("{JSON} -C {},{}", cpus[0], cpus[1]), "");
    let result = command.env("SYSFS_PATH", bench.0.path()).assert().success().json();
    assert_eq!(column(&result, "metrics", "pmu")[6..], ["cpu_atom"; 4]);
    let start =
        format!("Nothing crossed its threshold on cpu_core. The bottleneck on cpu_atom is {PATH}");
    assert!(ending(&result).starts_with(&start), "{result}");
}

#[test]
fn what_makes_no_sense_is_refused_before_anything_runs() {
    let Some(bench) = Bench::new() else { return };
    for options in ["-e cycles", "-d", "--expr a=1", "--server", "-I 10"] {
        bench.drill(options, "").assert().refused("cannot be used with");
    }
    bench.drill("-M IPC", "").assert().refused("`IPC`, which is not in a top-down tree");
    bench.drill("-M bakc", "").assert().refused("back");
    bench.drill("-o /no/such/folder/x", "").assert().refused("/no/such/folder");
    bench.drill("-a -A", "").assert().refused("follows one tree");
    bench.bare("-a").assert().refused("needs a command or --timeout");
    assert_eq!(bench.runs(), 0);
}

#[test]
fn without_a_pmu_it_says_so_once_and_runs_nothing() {
    if Machine::this().missing_pmu().is_none() {
        return skip("this machine has a PMU");
    }
    for cpu in ["", "--cpu skylake", "--cpu amdzen1"] {
        let ran = run(&format!("stat --drill-down {cpu} -- echo ran"), "").code(3).stdout("");
        let is_one_line = ran.err().lines().count() == 1;
        assert!(is_one_line && ran.err().contains("Top-down cannot be counted"), "{}", ran.err());
    }
}
