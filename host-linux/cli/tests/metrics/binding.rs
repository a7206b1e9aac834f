//! How a formula's event finds its count.

use std::fmt::Write;

use serde_json::json;

use crate::common::*;
use crate::{metrics, values};

const IPC: &str = "-M IPC";

#[test]
fn a_count_is_found_by_its_name_and_then_by_its_code() {
    let walks = "--cpu haswell --expr w=ITLB_MISSES.WALK_DURATION";
    assert_eq!(values(r#"{"r1085": 7}"#, walks), ["w=7"]);
    assert_eq!(values(r#"{"cpu/event=0x85,umask=0x10/": 7}"#, walks), ["w=7"]);
    assert_eq!(values(r#"{"r1085": 7, "itlb_misses.walk_duration": 8}"#, walks), ["w=8"]);
    assert_eq!(values(r#"{"r1085:k": 7, "r1085": 9}"#, walks), ["w=9"]);
}

#[test]
fn eval_asks_for_the_cpu_where_that_would_change_a_metric() {
    let recording = "5,,r1085,1,100.00\n<not counted>,,cycles,0,0.00\n";
    run("eval - --expr x=cycles/ITLB_MISSES.WALK_DURATION", recording).stderr(contains("--cpu"));
}

#[test]
fn a_formula_that_depends_on_the_revision_asks_for_the_midr() {
    let formula = "cycles if strcmp_cpuid_str(0x410fd493) else 2 * cycles";
    let (_file, path) = file(format!(r#"[{{"MetricName": "v", "MetricExpr": "{formula}"}}]"#));
    let (asked, recording) = (format!("--catalog {path} -M v"), "5,,cycles,1,100.00\n");
    assert!(values(recording, &asked)[0].contains("give the CPU's MIDR"));
    assert_eq!(values(recording, &format!("{asked} --cpu 0x410fd493")), ["v=5"]);
    assert_eq!(values(recording, &format!("{asked} --cpu 0x410fd490")), ["v=10"]);
    run(&format!("eval - {asked}"), r#"{"cycles": 5}"#).success().stderr(contains("MIDR"));
}

#[test]
fn wrappers_aliases_and_sampling_modifiers_make_no_difference() {
    assert_eq!(values(r#"{"cpu/instructions/": 6, "cpu-cycles:pp": 4}"#, IPC), ["IPC=1.5"]);
    assert_eq!(values(r#"{"cpu/cycles-t/": 3}"#, r"--expr 't=cycles\-t'"), ["t=3"]);
    assert_eq!(values(r#"{"mine": 3}"#, r"--expr 't=cpu@event=1\,name=mine@'"), ["t=3"]);
}

#[test]
fn core_types_are_never_mixed() {
    let recording = r#"{"cpu_core/instructions/": 6, "cpu_core/cycles/": 2, "cpu_atom/cycles/": 4, "page-faults": 8}"#;
    let asked = r"-M IPC --expr 'f=page\-faults' --expr 'c=cycles / page\-faults'";
    assert_eq!(
        values(recording, asked),
        [
            "IPC@cpu_core=3",
            "IPC@cpu_atom=needs instructions (not recorded)",
            "f=8",
            "c@cpu_core=0.25",
            "c@cpu_atom=0.5"
        ]
    );
}

#[test]
fn a_total_over_core_types_serves_none_of_them() {
    let recording = r#"{"cpu_core/cycles/": 2, "cpu_atom/cycles/": 2, "instructions": 7}"#;
    let lacks =
        ["core", "atom"].map(|pmu| format!("IPC@cpu_{pmu}=needs instructions (not recorded)"));
    assert_eq!(values(recording, IPC), lacks);
}

#[test]
fn the_0_that_stands_in_for_a_missing_event_is_no_value() {
    let asked = "--expr 'm=(a / b if has_event(a) else 0)'";
    assert_eq!(values(r#"{"b": 2}"#, asked), ["m=needs an event that has_event did not find"]);
    assert_eq!(values(r#"{"a": 0, "b": 2}"#, asked), ["m=0"]);
}

#[test]
fn arms_core_pmus_are_core_types_where_there_are_several() {
    let recording = |[little, big]: [&str; 2]| {
        format!(
            r#"{{"{little}/instructions/": 1, "{little}/cycles/": 2,
                "{big}/instructions/": 6, "{big}/cycles/": 2, "arm_cmn_0/cycles/": 9}}"#
        )
    };
    for pmus @ [little, big] in [
        ["armv8_cortex_a55", "armv8_cortex_a76"],
        ["armv8_pmuv3_0", "armv8_pmuv3_1"],
        ["apple_blizzard_pmu", "apple_firestorm_pmu"],
    ] {
        let expected = [format!("IPC@{little}=0.5"), format!("IPC@{big}=3")];
        assert_eq!(values(&recording(pmus), IPC), expected);
        assert_eq!(values(&recording(pmus), &format!("--expr n={big}@instructions@")), ["n=6"]);
    }
    let one_pmu = r#"{"armv8_pmuv3/instructions/": 6, "armv8_pmuv3_0/cycles/": 2}"#;
    assert_eq!(values(one_pmu, IPC), ["IPC=3"]);
}

#[test]
fn arms_level_1_misses_are_not_given_as_the_last_levels() {
    let generic = r#"{"cache-misses": 1, "cache-references": 4}"#;
    let asked = "-M cache_miss_ratio";
    assert_eq!(values(generic, asked), ["cache_miss_ratio=0.25"]);
    let undefined = ["cache_miss_ratio=needs ll_cache_miss_rd, ll_cache_rd (not recorded)"];
    assert_eq!(values(generic, &format!("{asked} --cpu 0x410fd490")), undefined);
    let named = r#"{"armv8_pmuv3/cache-misses/": 1, "armv8_pmuv3/cache-references/": 4}"#;
    assert!(values(named, asked)[0].contains("level 1"));
    let own = r#"{"armv8_pmuv3/ll_cache_miss_rd/": 1, "armv8_pmuv3/ll_cache_rd/": 2}"#;
    assert_eq!(values(own, asked), ["cache_miss_ratio=0.5"]);
}

#[test]
fn the_boxes_of_an_uncore_pmu_add_up_and_are_its_source_count() {
    let recording = r#"{"unc_m.rd [uncore_imc_0]": 2, "unc_m.rd [uncore_imc_1]": 4,
        "uncore_cha_0/hits/": 10, "uncore_cha_1/hits/": 20, "arm_cmn_0/cycles/": 5}"#;
    let args = "--expr 'mean=UNC_M.RD / source_count(UNC_M.RD)' --expr all=cha@hits@ \
                --expr one=cha_1@hits@ --expr c=cycles";
    assert_eq!(
        values(recording, args),
        ["mean=3", "all=30", "one=20", "c=needs cycles (not recorded)"]
    );
}

#[test]
fn clocks_and_elapsed_time_are_taken_in_the_formulas_units() {
    let recording = " Performance counter stats for 'make':\n\n  3,000.00 msec task-clock\n\n  2.000000000 seconds time elapsed\n";
    assert_eq!(
        values(recording, "--expr s=duration_time -M cpus_utilized"),
        ["cpus_utilized=1.5", "s=2"]
    );
}

#[test]
fn the_cpu_time_is_the_tasks_clock_or_else_the_cpus() {
    let asked = "-M cpus_utilized,page_faults_per_second";
    let whole_cpus = r#""cpu-clock": 4e9, "page-faults": 8, "duration_time": 1e9"#;
    for (clocks, expected) in [
        (format!("{{{whole_cpus}}}"), ["cpus_utilized=4", "page_faults_per_second=2"]),
        (
            format!(r#"{{{whole_cpus}, "task-clock": 2e9}}"#),
            ["cpus_utilized=2", "page_faults_per_second=4"],
        ),
    ] {
        assert_eq!(values(&clocks, asked), expected);
        assert_eq!(values(&clocks, ""), expected);
    }
}

#[test]
fn a_clock_with_no_unit_is_in_milliseconds_only_if_it_has_a_fraction() {
    let nanoseconds = |clock| {
        let recording = format!(" Performance counter stats for 'make':\n\n  {clock} task-clock\n");
        values(&recording, r"--expr 'ns=task\-clock'")
    };
    assert_eq!(nanoseconds("2.500000"), ["ns=2500000"]);
    assert_eq!(nanoseconds("2500000"), ["ns=2500000"]);
}

#[test]
fn metrics_past_the_first_few_dozen_list_their_own_events() {
    let formulas: String = (0..100).map(|n| format!(" --expr=m{n}=shared/own{n}")).collect();
    let rows = metrics(r#"{"shared": 1}"#, &formulas);
    assert_eq!(rows.len(), 100);
    for (n, row) in rows.iter().enumerate() {
        assert_eq!(row["events"], json!(["shared", format!("own{n}")]));
    }
}

#[test]
fn an_undefined_value_gives_each_absent_count_with_its_reason() {
    let recording = "<not supported>,,stalls,0,100.00,,\n<not counted>,,cycles,0,0.00,,\n7,,cycles,9,100.00,,\n";
    let args = "--expr 'm=max(stalls + a + b, cycles)' --expr 'h=has_event(stalls) + cycles' --expr 'd=cycles / 0'";
    assert_eq!(
        values(recording, args),
        ["m=needs stalls (not supported); a, b (not recorded)", "h=7", "d=division by zero"]
    );
}

#[test]
fn a_metric_of_scaled_counts_is_an_estimate_from_the_smallest_share() {
    let caveats = |share| {
        let recording = format!("6,,instructions,5,50.00,,\n4,,cycles,5,{share},,\n");
        metrics(&recording, IPC)[0]["caveats"].clone()
    };
    let estimate = |running| json!({"kind": "estimate", "running": running});
    assert_eq!(caveats("25.00"), json!([{"kind": "not_counted_together"}, estimate(0.25)]));
    assert_eq!(caveats("50.00"), json!([estimate(0.5)]));
    assert_eq!(caveats("100.00"), json!([estimate(0.5)]));
}

#[test]
fn many_cpus_at_once_get_the_values_of_one_at_a_time() {
    let (mut recording, mut expected) = (String::new(), Vec::new());
    for cpu in 0..150 {
        let (cycles, value) = match cpu % 7 {
            3 => ("<not counted>", "needs cycles (not counted)".into()),
            5 => ("0", "division by zero".into()),
            _ => ("8", (f64::from(cpu) / 8.0).to_string()),
        };
        writeln!(recording, "CPU{cpu},{cpu},,instructions,9,100.00,,").unwrap();
        writeln!(recording, "CPU{cpu},{cycles},,cycles,9,100.00,,").unwrap();
        expected.push(format!("IPC={value}"));
    }
    assert_eq!(values(&recording, IPC), expected);
}
