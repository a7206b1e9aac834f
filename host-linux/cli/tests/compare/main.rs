//! `compare` on this machine's kernel, through the real command.

#[macro_use]
extern crate truecount_harness;

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::path::Path;

use assert_cmd::assert::Assert;
use serde_json::Value;
use truecount_harness::{main, skip};

use crate::common::*;

/// They fill a buffer of that size, whatever the size of a page.
const SMALL: &str = "'dd if=/dev/zero of=/dev/null bs=24M count=1'";
const LARGE: &str = "'dd if=/dev/zero of=/dev/null bs=88M count=1'";

fn compare_in(folder: &Path, args: &str) -> Assert {
    truecount(&format!("compare {args}")).current_dir(folder).assert()
}

fn compare(args: &str) -> Assert {
    compare_in(Path::new("/"), args)
}

fn may_count() -> bool {
    let may = truecount("stat -e page-faults true").output().unwrap().status.success();
    if !may {
        skip("this user may not count");
    }
    may
}

fn change<'a>(result: &'a Value, name: &str) -> &'a Value {
    let mut changes = result["comparisons"][0]["changes"].as_array().unwrap().iter();
    changes.find(|it| it["name"].as_str().unwrap().starts_with(name)).unwrap()
}

#[test]
fn more_memory_shows_in_the_peak_and_the_faults_and_fails_its_gate() {
    if !may_count() {
        return;
    }
    let gates = "--fail-if 'faults>+2%' --fail-if 'peak-memory>+2%'";
    let ran = compare(&format!("-r 7 -e task-clock {gates} --format json {SMALL} {LARGE}")).code(1);
    let result = ran.json();
    let peak = &change(&result, "peak-memory")["difference"];
    let added =
        peak["after"]["median"].as_f64().unwrap() - peak["before"]["median"].as_f64().unwrap();
    assert!((added / f64::from(64 << 20) - 1.0).abs() < 0.05, "{peak}");
    assert_eq!(change(&result, "faults")["regression"], true);
    for sample in ran.array("samples") {
        assert_eq!(sample["runs"].as_array().unwrap().len(), 7);
        assert_eq!(sample["counts"][0]["runs"].as_array().unwrap().len(), 7);
    }

    // The saved result gives the same comparison, and takes other gates.
    let again = run("report - --format json", ran.out()).code(1);
    assert_eq!(again.json(), result);
    run("report -", format!("{result:#}")).code(1).stdout(contains("FAIL: faults>+2%"));
    run("report - --fail-if 'faults<-2%'", ran.out()).success().stdout(contains("B: dd if="));
    let (_file, path) = file(ran.out());
    let with_itself = run(&format!("report - --against {path} --format json"), ran.out());
    let is_of_b = |row: &&Value| row["name"] == "B peak-memory";
    let changes = with_itself.array("changes");
    assert_eq!(changes.iter().find(is_of_b).unwrap()["difference"]["after"], peak["after"]);
    run("report - --format keyval", ran.out()).code(1).stdout(contains("B.faults"));
    run("eval - --expr 'twice=2*faults'", ran.out()).success().stdout(contains("twice"));
}

#[test]
fn the_peak_of_a_small_program_is_never_that_of_truecount() {
    if !may_count() {
        return;
    }
    // Long command lines make truecount larger than any `true`.
    let padding = vec![format!("'true {}'", "x".repeat(100_000)); 12].join(" ");
    let ran = compare(&format!("-r 2 -w 0 -e page-faults --format json true {padding}"));
    let peak = &ran.array("samples")[0]["runs"][0]["peak_memory"];
    assert!(peak.as_u64().is_none_or(|bytes| bytes < 2 << 20), "{peak}");
}

#[test]
fn commands_are_warmed_up_prepared_and_interleaved() {
    let folder = tempfile::tempdir().unwrap();
    let commands = "'printf a >> log' 'printf b >> log' 'printf c >> log'";
    let ran =
        compare_in(folder.path(), &format!("-r 4 -w 2 --prepare 'printf . >> log' {commands}"));
    ran.success().stdout(contains("each ran in /bin/sh"));
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    let runs = Vec::from_iter(log.split('.').skip(1));
    assert_eq!((runs.len(), runs[..6].concat().as_str()), (18, "abcabc"), "{log}");
    for pair in runs[6..].chunks(6) {
        assert!(pair.iter().eq(pair.iter().rev()), "{log}");
        assert!(["a", "b", "c"].iter().all(|name| pair[..3].contains(name)), "{log}");
    }
}

#[test]
fn a_command_that_fails_ends_the_comparison_and_keeps_the_old_result() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old.json"), "old").unwrap();
    let third_fails = "'echo >> log; [ $(wc -l < log) -lt 3 ] || { echo broken >&2; exit 7; }'";
    let ran = compare_in(folder.path(), &format!("-o old.json true {third_fails}")).code(3);
    ran.stderr(contains("since B (").and(contains("status 7")).and(contains("\n  broken")));
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!([read("log"), read("old.json")], ["\n\n\n", "old"]);

    compare("true 'kill -SEGV $$'").code(3).stderr(contains("SIGSEGV"));
    compare("--prepare false true true").code(3).stderr(contains("--prepare"));
    compare("true no-such-program").refused("cannot run no-such-program");
}

#[test]
fn an_interrupted_comparison_keeps_its_runs_and_passes_no_gate() {
    let folder = tempfile::tempdir().unwrap();
    let fourth = "'echo >> log; [ $(wc -l < log) -lt 4 ] || { kill -TERM $PPID; exec sleep 60; }'";
    let args = format!("-w 0 --fail-if 'elapsed<-99%' --format json true {fourth}");
    let result = compare_in(folder.path(), &args).code(128 + 15).json();
    assert_eq!(change(&result, "elapsed")["difference"]["after"]["count"], 3);
    assert!(result["notes"].to_string().contains("Interrupted after 3 whole rounds"));
}

#[test]
fn an_event_that_is_not_counted_gives_status_3() {
    // The kernel has no such software event.
    let absent = "software/config=9999/";
    let ran = compare(&format!("-r 2 --fail-if '{absent}>+2%' true true"));
    ran.code(3).stdout(contains("NOT VERIFIED"));
    compare(&format!("-r 2 -e {absent} true true")).code(3);
}

#[test]
fn a_saved_result_tells_a_gate_of_the_runs_that_failed() {
    if !may_count() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let stat = "stat -r 3 -e page-faults --format json -o - -- mkdir once";
    let saved = truecount(stat).current_dir(&folder).assert();
    assert_eq!(saved.json()["failed_runs"], 2);
    let (_file, path) = file(saved.out());
    run(&format!("report - --against {path} --fail-if 'faults>+2%'"), saved.out()).code(3);
}

#[test]
fn a_gate_may_name_a_metric_that_was_not_asked_for() {
    if may_count() {
        let ran = compare("-r 2 --fail-if 'CPUS_utilized>+100000%' true true");
        ran.success().stdout(contains("pass: CPUS_utilized>+100000% on cpus_utilized"));
    }
}

#[test]
fn output_is_dropped_unless_it_is_asked_for_and_never_joins_the_result() {
    let commands = "'echo out' 'sh -c \"echo err >&2\"'";
    let quiet = compare(&format!("-r 2 --format json {commands}")).success();
    assert!(quiet.err().lines().all(|line| line.starts_with("truecount: ")), "{}", quiet.err());
    let shown = compare(&format!("-r 2 --format json --show-output {commands}"));
    assert_eq!(shown.array("commands").len(), 2);
    shown.stderr(contains("out\n").and(contains("err\n")));
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("data"), "input").unwrap();
    for (args, cause) in [
        ("", "give two commands"),
        ("''", "a command is empty"),
        ("\"echo 'a\"", "a quote is not closed"),
        ("true -r 1", "--repeat"),
        ("true --fail-if 'instrucions>+2%'", "instructions"),
        ("true --format keyval", "counts are compared in"),
        ("true -o missing/result", "missing"),
        ("'cat data' -o data", "named in the command"),
        (&["true"; 26].join(" "), "limit of 26"),
    ] {
        compare_in(folder.path(), &format!("'touch ran' {args}")).refused(cause);
        assert!(!folder.path().join("ran").exists(), "{args}");
    }
}
