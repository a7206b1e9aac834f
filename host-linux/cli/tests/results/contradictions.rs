//! Counts that cannot all be right are flagged, and counts that only look so are not.

use itertools::Itertools;
use serde_json::json;

use crate::common::*;

/// `perf stat -x,` rows from words of `EVENT=COUNT`, with `@PERCENT/MILLISECONDS` if multiplexed.
fn recording(counts: &str) -> String {
    let row = |word: &str| {
        let (count, timing) = word.split_once('@').unwrap_or((word, "100/1000"));
        let ((event, count), (percent, ms)) =
            (count.rsplit_once('=').unwrap(), timing.split_once('/').unwrap());
        let [count, percent, ms] = [count, percent, ms].map(|text| text.parse::<f64>().unwrap());
        format!("{count},,{event},{},{percent:.2}\n", ms * 1e6)
    };
    counts.split_whitespace().map(row).collect()
}

/// The relations that the counts are said to break.
fn broken(cpu: &str, counts: &str) -> Vec<String> {
    let cpu = if cpu.is_empty() { String::new() } else { format!("--cpu {cpu}") };
    broken_in(&cpu, &recording(counts))
}

fn broken_in(options: &str, recording: &str) -> Vec<String> {
    let result = run(&format!("eval - --format json {options}"), recording).success().json();
    let rows = result["samples"][0]["counts"].as_array().unwrap();
    let caveats = rows.iter().filter_map(|row| row["caveats"].as_array()).flatten();
    caveats.filter_map(|caveat| caveat["relation"].as_str()).unique().map(String::from).collect()
}

const SHARES: &str = "topdown-retiring=4e8 topdown-bad-spec=1e8 topdown-fe-bound=2e8";

#[test]
fn each_kind_of_contradiction_is_flagged() {
    let level_1 = "topdown-retiring + topdown-bad-spec + topdown-fe-bound";
    let cases = [
        ("", "branches=1e6 branch-misses=1.1e6", "branch-misses <= branches"),
        ("", "ex_ret_brn:u=1e6 branch-misses:u=2e6", "branch-misses:u <= ex_ret_brn:u"),
        ("skylake", "r00c4=1e6 r00c5=2e6", "r00c5 <= r00c4"),
        ("", "cache-references=0 cache-misses=1e4", "cache-misses <= cache-references"),
        ("skylake", "LLC-loads=1e6 LLC-load-misses=2e6", "LLC-load-misses <= LLC-loads"),
        ("amdzen4", "dTLB-loads=1e6 dTLB-load-misses=2e6", "dTLB-load-misses <= dTLB-loads"),
        ("", "l1d_tlb=1e6 l1d_tlb_refill=2e6", "l1d_tlb_refill <= l1d_tlb"),
        ("", "cycles=1e9 stalled-cycles-frontend=1.2e9", "stalled-cycles-frontend <= cycles"),
        ("", "cycles=1e6 instructions=3e7", "instructions <= 24 * cycles"),
        ("haswell", "cycles=1e6 instructions=3e7", "instructions <= 8 * cycles"),
        ("sapphirerapids", "cycles=1e6 slots=12e6", "slots <= 6 * cycles"),
        ("", &format!("slots=5e8 {SHARES}"), &format!("{level_1} <= slots")),
        (
            "",
            &format!("slots=1e9 {SHARES} topdown-be-bound=1e8"),
            &format!("{level_1} + topdown-be-bound = slots"),
        ),
        (
            "",
            &format!("slots=1e9 {SHARES} topdown-fetch-lat=3e8"),
            "topdown-fetch-lat <= topdown-fe-bound",
        ),
        (
            "",
            "page-faults=1000 minor-faults=900 major-faults=900",
            "minor-faults + major-faults <= page-faults",
        ),
        (
            "alderlake",
            "cpu_core/cycles/=1e6 cpu_core/instructions/=11e6 cpu_atom/cycles/=1e6 cpu_atom/instructions/=11e6",
            "cpu_atom/instructions/ <= 10 * cpu_atom/cycles/",
        ),
    ];
    for (cpu, counts, relation) in cases {
        assert_eq!(broken(cpu, counts), [relation], "{counts}");
    }
}

#[test]
fn pairs_that_are_no_subsets_on_that_cpu_are_not_flagged() {
    let cases = [
        ("skylake", "iTLB-loads=1e5 iTLB-load-misses=1e6"),
        ("amdzen4", "iTLB-loads=1e5 iTLB-load-misses=1e6"),
        ("skylake", "L1-dcache-loads=1e5 L1-dcache-load-misses=1e6"),
        ("", "LLC-loads=1e5 LLC-load-misses=1e6 dTLB-loads=1e5 dTLB-load-misses=1e6"),
        ("", "armv8_pmuv3_0/branches/=1e6 armv8_pmuv3_0/branch-misses/=2e6"),
        ("", "PM_RUN_CYC=1e9 LLC-loads=1e5 LLC-load-misses=1e8"),
        ("skylake", "L1-dcache-loads=1e5 L1-dcache-load-misses=1e8"),
        ("", "l1d_cache=1e6 l1d_cache_refill=4e6"),
        ("nehalemep", "branch-loads=1e6 branch-load-misses=2e6"),
        ("", "cycles=1e6 IDQ_UOPS_NOT_DELIVERED.CORE=5.5e6"),
        ("", "topdown-total-slots=2e6 topdown-slots-retired=3.9e6"),
        ("", "r00c4=1e6 r00c5=2e6"),
        ("skylake", "branches=1e6 cpu/branch-misses,cmask=1,inv/=2e6"),
        ("", "branches:u=1e6 branch-misses=2e6"),
        ("", "cpu_atom/branches/=1e6 cpu_core/branch-misses/=2e6"),
        ("", "cycles=1e6 instructions=12e6"),
    ];
    for (cpu, counts) in cases {
        assert_eq!(broken(cpu, counts), [""; 0], "{counts}");
    }
}

#[test]
fn rounding_skid_and_multiplexing_are_allowed_for() {
    let cases = [
        (false, "branches=10 branch-misses=40"),
        (false, "branches=1e6@100/1000 branch-misses=2e6@100/1000.2"),
        (
            false,
            &format!("slots=1e9 {SHARES} topdown-be-bound=2.84e8 topdown-br-mispredict=1.08e8"),
        ),
        // One group, and then two.
        (true, "branches=1e6@50/500 branch-misses=2e6@50/500"),
        (false, "branches=1e6@50/500 branch-misses=5e6@50/501"),
        (true, "branches=1e6@50/500 branch-misses=2e7@50/501"),
        // The allowance grows with the time that was missed, and shrinks with the run's length.
        (true, "branches=1e6@99.99/999.9 branch-misses=1.1e6"),
        (false, "branches=1e6@90/900 branch-misses=1.4e6"),
        (true, "branches=1e6@50/500 branch-misses=7e6@50/501"),
        (false, "branches=1e6@50/100 branch-misses=7e6@50/101"),
        (true, "branches=1e6@50/50000 branch-misses=4e6@50/50001"),
        (false, "branches=1e6@50/5 branch-misses=2e7@50/6"),
        // The misses that were really counted are within the branches, and then are not.
        (false, "branches=1e6 branch-misses=9e6@10/100"),
        (true, "branches=1e6 branch-misses=2e7@10/100"),
    ];
    for (is_broken, counts) in cases {
        assert_eq!(broken("", counts).len(), usize::from(is_broken), "{counts}");
    }
}

#[test]
fn only_the_sample_and_the_metrics_with_those_counts_are_flagged() {
    let rows = |cpu, misses| {
        let counts =
            recording(&format!("cycles=1e7 instructions=1e7 branches=1e6 branch-misses={misses}"));
        counts.lines().map(|row| format!("{cpu},{row}\n")).join("")
    };
    let ran = run(
        "eval - -M IPC,branch_miss_ratio --format json",
        rows("CPU0", 2e6) + &rows("CPU1", 1e3),
    );
    let flagged = |sample: &serde_json::Value, key: &str| {
        json!(
            sample[key]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["caveats"].to_string().contains("contradiction"))
                .collect_vec()
        )
    };
    let samples = ran.array("samples");
    assert_eq!(flagged(&samples[0], "counts"), json!([false, false, true, true]));
    assert_eq!(flagged(&samples[0], "metrics"), json!([false, true]));
    assert!(!samples[1].to_string().contains("contradiction"));
}

#[test]
fn every_format_shows_it_and_a_saved_result_has_it_once() {
    let counts = recording("branches=1e6 branch-misses=2e6");
    let eval =
        |format: &str, input: &str| run(&format!("eval - --format {format}"), input).success();
    for format in
        ["table", "csv", "ktap", "junit", "keyval", "prometheus", "table -o /dev/null --html -"]
    {
        let ran = eval(format, &counts);
        assert!(
            [ran.out(), ran.err()].concat().contains("since each mispredicted branch is a branch"),
            "{format}"
        );
    }
    for format in ["json", "csv"] {
        assert_eq!(eval("json", eval(format, &counts).out()).json(), eval("json", &counts).json());
    }
}

#[test]
fn pairs_that_are_no_strict_subsets_are_held_to_a_wide_factor() {
    let cases = [
        ("", "LLC-load-misses", "20 * ", "LLC-loads"),
        ("", "cpu_atom/LLC-load-misses/", "", "cpu_atom/LLC-loads/"),
        ("", "branch-load-misses", "", "branch-loads"),
        ("0x410fd0c0", "branch-load-misses", "32 * ", "branch-loads"),
        ("0x410fd0c0", "cache-misses", "32 * ", "cache-references"),
        ("", "l1d_cache_refill", "32 * ", "l1d_cache"),
        ("", "armv8_pmuv3_0/L1-dcache-load-misses/", "64 * ", "armv8_pmuv3_0/L1-dcache-loads/"),
        // Its catalog shows that these are the events of `cache-misses` and `cache-references`.
        ("0x410fd0c0", "L1-dcache-load-misses", "32 * ", "L1-dcache-loads"),
        ("amdzen4", "L1-dcache-load-misses", "64 * ", "L1-dcache-loads"),
        ("", "L1-dcache-load-misses", "4 * ", "cycles"),
        ("skylake", "dTLB-load-misses", "256 * ", "dTLB-loads"),
    ];
    for (cpu, part, factor, whole) in cases {
        let counts = format!("{whole}=1e6 {part}=9e8");
        assert_eq!(broken(cpu, &counts), [format!("{part} <= {factor}{whole}")]);
    }
}

#[test]
fn a_vendors_folder_says_which_relations_hold() {
    let tree = tempfile::tempdir().unwrap();
    let folder = tree.path().join("skylake");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("own.json"), r#"[{"EventName": "OWN", "EventCode": "0x77"}]"#)
        .unwrap();
    let counts = recording("LLC-loads=1e6 LLC-load-misses=2e6");
    let broken = broken_in(&format!("--catalog {}", folder.display()), &counts);
    assert_eq!(broken, ["LLC-load-misses <= LLC-loads"]);
}

#[test]
fn impossible_slots_are_flagged_without_perf_metrics() {
    let (undelivered, retired) = ("IDQ_UOPS_NOT_DELIVERED.CORE", "UOPS_RETIRED.RETIRE_SLOTS");
    let stalls = "de_no_dispatch_per_slot.backend_stalls";
    let level_1 = "topdown-retiring topdown-bad-spec topdown-fe-bound topdown-be-bound";
    let atom = "TOPDOWN_RETIRING.ALL TOPDOWN_FE_BOUND.ALL TOPDOWN_BE_BOUND.ALL_P";
    // Each part is 3e8, and the whole 1e8.
    let cases = [
        ("", &*format!("{undelivered} {retired}"), "4 * ", "cycles"),
        ("skylake", &format!("{undelivered} {retired}"), "4 * ", "CPU_CLK_UNHALTED.THREAD_ANY"),
        ("skylake", retired, "", "UOPS_ISSUED.ANY"),
        ("", "topdown-slots-retired", "2 * ", "topdown-total-slots"),
        ("amdzen4", "ex_ret_ops", "", "de_src_op_disp.all"),
        (
            "amdzen4",
            &format!("de_no_dispatch_per_slot.no_ops_from_frontend {stalls} ex_ret_ops"),
            "6 * ",
            "cycles",
        ),
        ("", "op_retired", "", "op_spec"),
        ("sapphirerapids", level_1, "6 * ", "cycles"),
        ("sierraforest", atom, "6 * ", "cycles"),
    ];
    for (cpu, parts, factor, whole) in cases {
        let counts = parts.split(' ').map(|part| format!("{part}=3e8")).join(" ");
        let relation = format!("{} <= {factor}{whole}", parts.replace(' ', " + "));
        assert_eq!(broken(cpu, &format!("{counts} {whole}=1e8")), [relation]);
    }
}

#[test]
fn perfs_text_is_judged_by_the_length_of_its_run() {
    let apart = "1000000 branches (50.00%)\n20000000 branch-misses (49.00%)";
    let asleep = format!("5.00 msec task-clock\n{apart}");
    let beside = "768956 cycles\n962999 stalled-cycles-frontend\n9362 branch-misses (48.33%)";
    let cases = [
        (apart, 0.005, 0),
        (apart, 1.0, 1),
        (&asleep, 1.0, 0),
        (beside, 0.0008, 0),
        (beside, 1.0, 1),
    ];
    for (rows, seconds, broken) in cases {
        let text = format!(
            " Performance counter stats for 'ls':\n\n{rows}\n\n{seconds:.9} seconds time elapsed\n"
        );
        assert_eq!(broken_in("", &text).len(), broken, "{text}");
    }
}
