//! What the table shows a person: units, the top-down tree and undefined metrics.

use crate::common::*;

const TOPDOWN: &str = r#"{"slots": 1000, "topdown-retiring": 400, "topdown-bad-spec": 100,
    "topdown-fe-bound": 100, "topdown-be-bound": 400, "instructions": 300, "cycles": 200}"#;
const FILE: &str = r#"[
    {"MetricName": "tma_backend_bound", "MetricExpr": "a / z", "MetricGroup": "TmaL1", "ScaleUnit": "100%"},
    {"MetricName": "tma_info_ipc", "MetricExpr": "a / b", "MetricGroup": "TmaL1;Summary"},
    {"MetricName": "tma_memory_bound", "MetricExpr": "a / b", "ScaleUnit": "100percent of slots",
     "MetricGroup": "tma_backend_bound_group"},
    {"MetricName": "tma_retiring", "MetricExpr": "a / b", "MetricGroup": "TmaL1", "ScaleUnit": "100%"}
]"#;
const COUNTS: &str = r#"{"a": 1, "b": 4, "z": 0}"#;

/// The lines of the output, with one space between words.
fn lines(args: &str, input: &str) -> Vec<String> {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    run(args, input).out().lines().map(squeezed).collect()
}

fn with(lines: &[String], word: &str) -> Vec<String> {
    lines.iter().filter(|line| line.contains(word)).cloned().collect()
}

#[test]
fn times_and_rates_have_prefixes_and_counts_stay_exact() {
    let recording =
        "task-clock 123456789012 ns\npage-faults 5000000001\ninstructions 3\ncycles 2\n";
    let table = lines("eval - -M page_faults_per_second,IPC", recording);
    assert_eq!(table[1..3], ["123.457 s task-clock", "5,000,000,001 page-faults"]);
    assert_eq!(table[6..], ["40.50 M/s page_faults_per_second", "1.50 insn per cycle IPC"]);
    assert_eq!(with(&lines("eval - --expr IPC=cycles", recording), "IPC"), ["2.00 IPC"]);
}

#[test]
fn a_helper_has_a_row_only_if_it_was_asked_for() {
    let default = lines("eval - --cpu icelake", TOPDOWN);
    assert!(with(&default, "tma_slots").is_empty() && with(&default, "tma_retiring").len() == 1);
    assert_eq!(with(&default, "1 helper metric is left out").len(), 1);
    let named = lines("eval - --cpu icelake -M tma_slots,TopdownL1", TOPDOWN);
    assert_eq!(with(&named, "tma_slots"), ["1,000 slots tma_slots"]);
    run("eval - --cpu icelake --format json", TOPDOWN).stdout(contains("tma_slots"));
    run("eval - --cpu icelake -o /dev/null --html -", TOPDOWN)
        .stdout(contains("tma_retiring").and(contains("tma_slots").not()));

    let (_file, path) = file(FILE);
    for (groups, rows) in [("TmaL1", 0), ("TmaL1,Summary", 1), ("tma_info_ipc,TmaL1", 1)] {
        let table = lines(&format!("eval - --catalog {path} -M {groups}"), COUNTS);
        assert_eq!(with(&table, "tma_info_ipc").len(), rows, "{groups}");
    }
}

#[test]
fn the_tree_is_in_one_piece_and_keeps_an_undefined_parent() {
    let (_file, path) = file(FILE);
    assert_eq!(
        lines(&format!("eval - --catalog {path} -M all"), COUNTS)[6..],
        [
            "undefined % tma_backend_bound",
            "25.00 % of slots tma_memory_bound",
            "25.00 % tma_retiring",
            "",
            "0.250 tma_info_ipc",
            "",
            "undefined tma_backend_bound division by zero",
        ]
    );
}

#[test]
fn undefined_metrics_share_a_line_for_each_cause_in_saved_results_too() {
    let many: String = (0..30).map(|n| format!(" --expr metric_{n:02}=branches")).collect();
    let args = format!("eval - -M IPC,CPI,l1d_mpki{many}");
    let recording = "<not counted>,,instructions,0,0.00\n<not counted>,,cycles,0,0.00\n";
    let expected = [
        "undefined IPC, CPI, l1d_mpki needs instructions, cycles (not counted)",
        "undefined l1d_mpki, metric_00, metric_01, metric_02, metric_03, metric_04, \
         metric_05, metric_06 and 23 more needs L1-dcache-load-misses, branches (not recorded)",
    ];
    let mut table = with(&lines(&args, recording), "undefined");
    table.sort();
    assert_eq!(table, expected);
    let saved = run(&format!("{args} --format json"), recording);
    assert_eq!(lines("report -", saved.out()), lines(&args, recording));
}

#[test]
fn a_cause_gets_one_line_however_many_intervals_and_cpus_have_it() {
    let mut recording = String::new();
    for (time, cpu) in (1..=50).flat_map(|time| (0..4).map(move |cpu| (time, cpu))) {
        let cycles = if time > 10 && cpu == 2 { 0 } else { 5 };
        recording += &format!("{time}.000000000,CPU{cpu},{cycles},,cycles,9,100.00\n");
        recording += &format!("{time}.000000000,CPU{cpu},7,,instructions,9,100.00\n");
    }
    let table = lines("eval - -M IPC,branch_mpki,l1i_mpki", &recording);
    assert_eq!(with(&table, "per cycle IPC").len(), 160);
    assert_eq!(
        with(&table, "undefined"),
        [
            "undefined branch_mpki, l1i_mpki needs branch-misses, L1-icache-load-misses \
             (not recorded); in all 200 samples",
            "undefined IPC division by zero; in 40 of 200 samples, first at 11s CPU2",
        ]
    );
}

#[test]
fn a_missing_pmu_is_told_once() {
    let saved = |notes| {
        let why = "not supported: this machine has no PMU";
        let counts = serde_json::json!([{"event": "cycles", "why": why}]);
        let metrics = serde_json::json!([{"name": "m", "why": format!("needs cycles ({why})")}]);
        let sample = serde_json::json!({"counts": counts, "metrics": metrics});
        serde_json::json!({"schema": 1, "notes": notes, "samples": [sample]}).to_string()
    };
    let table = lines("report -", &saved(vec!["This machine has no PMU."]));
    assert_eq!([with(&table, "no PMU").len(), with(&table, "not supported").len()], [1, 2]);
    assert_eq!(with(&lines("report -", &saved(Vec::new())), "no PMU").len(), 2);
}
