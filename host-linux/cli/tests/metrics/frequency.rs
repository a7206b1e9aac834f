//! The clock frequency is right, or undefined with its cause.

use serde_json::json;

use crate::values;

const CLOCK: &str = "1000.00,msec,task-clock,1000000000,100.00\n";

fn frequency(recording: &str) -> Vec<String> {
    values(recording, "-M clock_frequency")
}

fn text(subject: &str, rows: &str) -> String {
    format!(
        " Performance counter stats for {subject}:\n\n          1,000.00 msec task-clock\n{rows}\n\n       \
         1.000000000 seconds time elapsed\n"
    )
}

#[track_caller]
fn assert_undefined(recording: &str, cause: &str) {
    for row in values(recording, "-M clock_frequency --expr 'mhz=1000 * clock_frequency'") {
        assert!(row.contains("needs task-clock") && row.contains(cause), "{row}");
    }
    assert!(!values(recording, "").concat().contains("clock_frequency"));
}

#[test]
fn it_is_cycles_over_the_tasks_time_also_when_they_were_multiplexed() {
    for cycles in [
        "3000000000,,cycles,1000000000,100.00\n",
        "3000000000,,cycles,250000000,25.00\n",
        "3000000000,,cycles:H,1000000000,100.00\n",
        "1000000000,,cycles:u,1000000000,100.00\n2000000000,,cycles:k,1000000000,100.00\n",
    ] {
        let recording = format!("{CLOCK}{cycles}");
        assert_eq!(frequency(&recording), ["clock_frequency=3"]);
        assert!(values(&recording, "").contains(&"clock_frequency=3".into()));
    }
}

#[test]
fn cycles_of_one_mode_give_none_but_a_formula_of_the_users_is_left_alone() {
    for mode in ["u", "k", "G"] {
        assert_undefined(
            &format!("{CLOCK}1000000000,,cycles:{mode},1000000000,100.00\n"),
            "every mode",
        );
    }
    let recording = format!("{CLOCK}1000000000,,cycles:u,1000000000,100.00\n");
    assert_eq!(values(&recording, r"--expr 'own=cycles / task\-clock'"), ["own=1"]);
}

#[test]
fn whole_cpus_give_none_but_threads_and_cgroups_do() {
    let cycles = "     2,000,000,000      cycles";
    assert_eq!(frequency(&text("'ls'", cycles)), ["clock_frequency=2"]);
    assert_undefined(&text("'system wide'", cycles), "idle");
    assert_undefined(&text("'CPU(s) 0'", cycles), "idle");
    assert_undefined(&format!("CPU0,{CLOCK}CPU0,2000000000,,cycles,1000000000,100.00\n"), "idle");

    let saved = |key: &str, place: &str| {
        let clock = json!({"event": "task-clock", "value": 1000.0, "unit": "msec"});
        let sample = json!({key: place, "counts": [clock, {"event": "cycles", "value": 2e9}]});
        json!({"schema": 1, "target": ["-a"], "samples": [sample]}).to_string()
    };
    assert_undefined(&saved("cgroup", "/"), "idle");
    assert_undefined(&saved("ignored", ""), "idle");
    assert_eq!(frequency(&saved("cgroup", "web")), ["clock_frequency=2"]);
    assert_eq!(frequency(&saved("scope", "web-12")), ["clock_frequency=2"]);
}

#[test]
fn each_core_type_has_the_frequency_of_its_own_time() {
    // A quarter of the second at 4 GHz, and the rest at 2 GHz.
    let expected = ["clock_frequency@cpu_core=4", "clock_frequency@cpu_atom=2"];
    let of_perf = "4000000000,,cpu_core/cycles/,250000000,25.00\n2000000000,,cpu_atom/cycles/,750000000,75.00\n";
    let of_stat = "1000000000,,cpu_core/cycles/,125000000,50.00\n1500000000,,cpu_atom/cycles/,750000000,100.00\n";
    for rows in [of_perf, of_stat] {
        assert_eq!(frequency(&format!("{CLOCK}{rows}")), expected);
    }
    let rows = "     4,000,000,000      cpu_core/cycles/     (25.00%)\n     2,000,000,000      cpu_atom/cycles/     (75.00%)";
    assert_eq!(frequency(&text("'ls'", rows)), expected);

    let counts = json!([
        {"event": "task-clock", "value": 1000.0, "unit": "msec"},
        {"event": "cpu_core/cycles/", "value": 1e9},
        {"event": "cpu_atom/cycles/", "value": 1.5e9},
    ]);
    let untimed = frequency(&json!({"schema": 1, "samples": [{"counts": counts}]}).to_string());
    assert!(untimed.len() == 2 && untimed.iter().all(|row| row.contains("every core type")));
}
