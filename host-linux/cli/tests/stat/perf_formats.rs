//! `-x`, `-j`, `--metric-only` and `--table` beside the installed perf's, and `eval` on them.

use std::collections::BTreeSet;

use itertools::Itertools;
use regex_lite::Regex;
use serde_json::Value;

use crate::can_count;
use crate::common::*;
use crate::perf::{FAULT, both, masked, ours, rows};

/// A count with decimals, a whole one, and one that no kernel has.
const EVENTS: [&str; 3] = ["cpu-clock", "page-faults", "software/config=99/"];
const TIMINGS: [&str; 5] =
    ["", "-r 2", "-I 10", "-I 10 --summary", "-I 10 --summary --no-csv-summary"];
/// perf prints no interval of a command that ends at once, so this one waits for one in `out`.
const UNTIL_AN_INTERVAL: &str = "sh -c 'until grep page-faults out | grep -qv counted; do :; done'";
const SCOPES: [&str; 6] =
    ["-a", "-a -A", "-a --per-core", "-a --per-die", "-a --per-socket", "-a --per-node"];

/// What each mode prints in a format, by perf and by truecount.
fn in_each_mode(format: &str, scopes: &[&str], check: impl Fn(&str, &str, &str)) {
    let cgroups = |scope: &&str| match scope.contains("-a") {
        true => &["", "-G /", "--for-each-cgroup /"][..],
        false => &[""],
    };
    let targets =
        scopes.iter().flat_map(|it| cgroups(it).iter().map(move |of| format!("{it} {of}")));
    for target in targets {
        let modes = TIMINGS.map(|timing| format!("-e {} {target} {timing}", EVENTS.join(",")));
        let runs = modes.iter().map(|mode| {
            let command = if mode.contains("-I") { UNTIL_AN_INTERVAL } else { "true" };
            format!("stat {format} --log-fd 3 {mode} {command} 3>out; cat out; echo =")
        });
        let needs = format!("{format} -e page-faults {target}");
        let Some([perfs, ours]) = both(&needs, &runs.collect_vec().join("\n")) else { continue };
        assert_eq!(ours.out().matches("=\n").count(), modes.len(), "{ours}");
        let printed = perfs.out().split("=\n").zip(ours.out().split("=\n"));
        for (mode, (perfs, ours)) in modes.iter().zip(printed) {
            check(mode, &with_one_interval(perfs), &with_one_interval(ours));
            assert_is_read_back(mode, ours);
        }
    }
}

/// The first interval in which the target ran, and the lines that are of no interval.
fn with_one_interval(text: &str) -> String {
    let pattern = Regex::new(r"\d+\.\d{9}").unwrap();
    let time = |line| pattern.find(line).map(|time| time.as_str());
    let idle = text.lines().filter(|line| line.contains("<not counted>")).map(time).collect_vec();
    let chosen = text.lines().map(time).find(|time| !idle.contains(time));
    text.lines().filter(|line| time(line).is_none() || Some(time(line)) == chosen).join("\n")
}

fn assert_is_read_back(mode: &str, recording: &str) {
    let read = run("eval - --format json", recording).stderr("");
    let samples = read.array("samples");
    let counts = samples.iter().flat_map(|it| it["counts"].as_array().unwrap()).collect_vec();
    assert_eq!(counts.len(), recording.lines().count(), "{mode}: {recording}");
    let valued = counts.iter().filter(|count| count["value"].is_number());
    assert_eq!(valued.count(), counts.len() - recording.matches("<not ").count(), "{mode}");
}

/// Each line without what differs from run to run, and without the metrics, which differ by version.
fn forms_of_rows(text: &str) -> Vec<String> {
    let form = |row: Vec<&str>| {
        let value = row.iter().position(|field| EVENTS.contains(field)).unwrap() - 2;
        let field = |(at, &field): (usize, &&str)| match at {
            _ if at + 2 >= row.len() => String::new(),
            // perf counts the counters that it opened, and gives up after the first.
            _ if at + 1 == value && row[value] == "<not supported>" => masked(field),
            _ if at < value && !field.contains('.') => field.to_owned(),
            // The kernel's two times for a cgroup can differ a little.
            _ if at + 3 == row.len() && row[value].starts_with('<') => field.to_owned(),
            _ => masked(field),
        };
        row.iter().enumerate().map(field).join(";")
    };
    rows(text).into_iter().map(form).collect()
}

fn assert_same_rows(mode: &str, perfs: &str, ours: &str) {
    assert!(rows(ours).len() >= EVENTS.len(), "{mode}: {ours}");
    assert_eq!(forms_of_rows(ours), forms_of_rows(perfs), "{mode}");
}

#[test]
fn columns_of_a_command_are_perfs() {
    in_each_mode("-x ';'", &[""], assert_same_rows);
}

#[test]
fn columns_of_each_aggregation_are_perfs() {
    in_each_mode("-x ';'", &SCOPES, assert_same_rows);
}

#[test]
fn columns_of_caches_and_clusters_are_perfs() {
    let scopes = ["-a --per-cache", "-a --per-cache=L1", "-a --per-cache=l4", "-a --per-cluster"];
    in_each_mode("-x ';'", &scopes, assert_same_rows);
}

#[test]
fn objects_have_perfs_keys_and_kinds_of_values() {
    in_each_mode("-j", &[&[""][..], &SCOPES].concat(), |mode, perfs, ours| {
        assert_eq!(ours.lines().count(), perfs.lines().count(), "{mode}: {ours}{perfs}");
        for (ours, perfs) in ours.lines().zip(perfs.lines()) {
            let object = |line: &str| match serde_json::from_str(line) {
                Ok(Value::Object(object)) => object,
                _ => panic!("{mode}: {line}"),
            };
            // Older versions give a metric of 0 where there is none.
            let mut expected = object(perfs);
            expected.retain(|key, _| !key.starts_with("metric-"));
            let mut seen = object(ours);
            seen.retain(|key, _| {
                expected.contains_key(key) || !["counters", "aggregate-number"].contains(&&**key)
            });
            assert!(seen.keys().eq(expected.keys()), "{mode}: {ours}\n{perfs}");
            for (key, value) in seen {
                let form = |value: &Value| match &*key {
                    "counter-value" | "interval" | "variance" | "event-runtime" | "counters"
                    | "aggregate-number" | "pcnt-running" => masked(&value.to_string()),
                    _ => value.to_string(),
                };
                assert_eq!(form(&value), form(&expected[&key]), "{mode}: {key}");
            }
        }
    });
}

#[test]
fn the_threads_of_a_process_have_perfs_columns() {
    // The command lasts until the process has run for another clock tick.
    let until_it_ran = r#"sh -c 'ran() { cut -d" " -f14 /proc/$0/stat; }
        before=$(ran); until [ $(ran) != $before ]; do :; done' $busy"#;
    for (timing, command) in
        [("", until_it_ran), ("-r 2", until_it_ran), ("-I 10 --summary", UNTIL_AN_INTERVAL)]
    {
        let script = format!(
            "sh -c 'while :; do :; done' & busy=$!
            stat -x ';' --log-fd 3 -e {} --per-thread -p $busy {timing} -- {command} 3>out
            kill $busy; sed \"s/-$busy;/-ID;/\" out",
            EVENTS.join(",")
        );
        let Some([perfs, ours]) = both("", &script) else { return };
        assert_same_rows(timing, &with_one_interval(perfs.out()), &with_one_interval(ours.out()));
    }
}

#[test]
fn default_events_have_their_rows_even_if_they_are_not_supported() {
    for options in ["", "-a", "-ddd"] {
        let script = format!("stat -x ';' --log-fd 1 {options} true");
        let Some([perfs, ours]) = both(options, &script) else { continue };
        let kinds = |text| {
            let kind = |row: Vec<&str>| {
                // Newer versions use the longer of this event's two names.
                let name = row[2].replace("cpu-cycles", "cycles");
                (name, row[0] == "<not supported>", row.len())
            };
            BTreeSet::from_iter(rows(text).into_iter().map(kind))
        };
        let (mut expected, seen) = (kinds(perfs.out()), kinds(ours.out()));
        // Where there is a PMU, each version adds other events of that processor.
        let is_common = |name: &str| seen.iter().any(|it| it.0 == name);
        expected.retain(|(name, is_unsupported, _)| *is_unsupported || is_common(name));
        assert!(expected.len() >= 5 && expected.is_subset(&seen), "{perfs}{ours}");
    }
}

#[test]
fn a_metric_is_on_the_line_of_its_event() {
    if !can_count("-e page-faults:k") {
        return;
    }
    let ran = ours("stat -x ';' --log-fd 1 true");
    let beside = rows(ran.out()).into_iter().take(4).map(|row| format!("{} {}", row[2], row[6]));
    let expected = [
        "task-clock CPUs  cpus_utilized",
        "context-switches /s  context_switches_per_second",
        "cpu-migrations /s  migrations_per_second",
        "page-faults /s  page_faults_per_second",
    ];
    assert_eq!(beside.collect_vec(), expected);

    let metrics = r"--expr 'a=2*page\-faults' --expr 'b=3*page\-faults'";
    let ran = ours(&format!("stat -x ';' --log-fd 1 -r 2 {metrics} true"));
    let [first, second] = &rows(ran.out())[..] else { panic!("{ran}") };
    assert_eq!((first[2], first[7], second[7]), ("page-faults", "a", "b"));
    assert_eq!(second[..6], [""; 6]);
    for format in ["-x,", "-j"] {
        let ran = ours(&format!("stat {format} --log-fd 1 {metrics} true"));
        let samples = run("eval - --format json", ran.out()).stderr("").array("samples");
        assert_eq!(samples[0]["counts"].as_array().unwrap().len(), 1, "{ran}");
    }
}

#[test]
fn a_caveat_among_objects_is_an_object() {
    if can_count("-e task-clock") {
        let ran = ours("stat -j -e task-clock:u true");
        let objects = ran.err().lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert!(objects.collect_vec()[1]["caveat"].as_str().unwrap().starts_with("task-clock:u"));
        run("eval - --format json", ran.err()).stderr("");
    }
}

/// Two metrics of which the second has no value.
const METRICS: &str = r"--metric-only --expr 'a=7+0*cpu\-clock' --expr 'b=1/(0*cpu\-clock)'";

#[test]
fn metric_only_has_a_column_for_each_metric() {
    if !can_count("-C 0 -e cpu-clock") {
        return;
    }
    let printed = |options| {
        let ran = ours(&format!("stat {METRICS} --log-fd 1 {options} true"));
        let times = Regex::new(r"\d+\.\d{9}").unwrap();
        let text = times.replace_all(ran.out(), "T");
        text.lines().map(|line| line.split_whitespace().join(" ")).join("\n")
    };
    assert_eq!(printed("-x,"), "a,b,\n7,,");
    assert_eq!(printed("-x, -C0 -A -I 600000 --summary"), "time,cpu,a,b,\nT,CPU0,7,,\nCPU0,7,,");
    assert_eq!(printed("-j -r 2"), r#"{"a" : "7.000000", "b" : "none"}"#);
    let interval = r#"{"interval" : T, "cpu" : "0", "a" : "7.000000", "b" : "none"}"#;
    assert_eq!(printed("-j -C0 -A -I 600000"), interval);
    assert_eq!(printed(""), "Counts for true\n\na b\n7.00 undefined\n\nT seconds time elapsed");
    let intervals = "Counts for CPU 0\n\n# time cpu a b\nT CPU0 7.00 undefined";
    assert_eq!(printed("-C0 -A -I 600000"), intervals);
    ours(&format!("stat {METRICS} true")).stderr(contains("truecount: b: no value"));
}

#[test]
fn the_table_of_runs_has_perfs_lines_and_the_runs_of_the_mean() {
    let Some([perfs, ours]) = both("", "stat -n -r 3 --table --log-fd 1 true") else { return };
    let table = |text: &str| {
        let lines = text[text.find("# Table").unwrap()..].trim().lines();
        let form =
            |line: &str| masked(line.trim_end_matches('#')).replace("(-", "(+").replace(' ', "");
        lines.map(form).collect_vec()
    };
    assert_eq!(table(ours.out()), table(perfs.out()));

    let lines = ours.out()[ours.out().find("# Table").unwrap()..].lines();
    let times = lines.filter_map(|line| line.split_whitespace().next()?.parse::<f64>().ok());
    let [a, b, c, mean] = times.collect_vec()[..] else { panic!("{ours}") };
    assert!(((a + b + c) / 3.0 - mean).abs() < 2e-9, "{ours}");
}

#[test]
fn thousands_marks_follow_the_last_of_big_num_and_its_negation() {
    let script = |options| format!("stat -e page-faults --log-fd 1 {options} {FAULT}");
    let count = |ran: &assert_cmd::assert::Assert| {
        let row = ran.out().lines().find(|line| line.contains("page-faults")).unwrap();
        masked(row.split_whitespace().next().unwrap())
    };
    let Some([perfs, plain]) = both("", &script("-B --no-big-num")) else { return };
    assert_eq!([count(&perfs), count(&plain)], ["9", "9"]);
    // perf's marks come from the locale, and the C locale has none.
    assert_eq!(count(&ours(&script("--no-big-num -B"))), "9,9");
}
