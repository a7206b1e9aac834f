//! `--control` and `-D -1`, beside the installed perf.

use itertools::Itertools;
use serde_json::Value;

use crate::can_count;
use crate::common::*;
use crate::perf::{FAULT, both, count, ours, rows, values};

/// Makes the FIFOs `c` and `a`, and the script `send`, which waits for the answer to each command.
const SETUP: &str = r#"mkfifo c a
    echo 'for order; do echo "$order" >c; head -c5 a >>answers; done' >send"#;

#[test]
fn only_what_happens_while_enabled_is_counted_and_each_command_is_answered() {
    let (on, off) = ("sh send enable", "sh send ping disable");
    let work = format!("{FAULT}; {on}; {FAULT}; {off}; {FAULT}; {on}; {FAULT}; {off}; {FAULT}");
    for (options, times) in [
        ("-D -1 --control fifo:c,a", 2.0),
        ("--delay=-1 --control fd:3,4 3<>c 4<>a", 2.0),
        ("--control fifo:c,a", 3.0),
    ] {
        let stat = "stat -x ';' -e page-faults";
        let script = format!(
            "{SETUP}; {stat} --log-fd 1 sh -c '{FAULT}'; {stat} {options} -- sh -c '{work}'; cat answers"
        );
        for ran in both("", &script).into_iter().flatten() {
            let (once, answers) = ran.out().split_once('\n').unwrap();
            assert_eq!(answers, "ack\n\0".repeat(6));
            let ratio = count(ran.err(), "page-faults") / count(once, "page-faults");
            assert!((times..times + 0.9).contains(&ratio), "{options}: {ran}");
        }
    }
}

#[test]
fn a_run_that_was_never_enabled_has_no_number() {
    let Some([perfs, never]) = both("", "stat -x ';' -D -1 -e page-faults true") else { return };
    assert_eq!(rows(never.err()), rows(perfs.err()));

    let args = "-D -1 -e page-faults,duration_time,user_time --expr t=duration_time true";
    let result = ours(&format!("stat --format json -o - {args}")).code(3).json();
    let sample = &result["samples"][0];
    assert_eq!(sample["counts"][0]["why"], "not counted: counting was disabled");
    let rows = ["counts", "metrics"].iter().flat_map(|key| sample[key].as_array().unwrap());
    assert!(rows.map(|row| &row["value"]).chain([&sample["duration"]]).all(Value::is_null));
}

#[test]
fn a_pause_is_left_out_of_times_and_rates_but_not_of_an_intervals_end() {
    if !can_count("-e task-clock") {
        return;
    }
    let work = "sh send disable; sleep 0.3; sh send enable; sleep 0.05; sh send disable; sleep 0.3";
    let options = "-e duration_time,task-clock -M cpus_utilized -I 600000 --summary";
    let script =
        format!("{SETUP}; stat --format json -o - {options} --control fifo:c,a -- sh -c '{work}'");
    let ran = ours(&script).success();
    let sample = |line: &str| serde_json::from_str::<Value>(line).unwrap()["samples"][0].clone();
    let [interval, whole] = &ran.out().lines().map(sample).collect_vec()[..] else {
        panic!("{ran}")
    };
    let number = |value: &Value| value.as_f64().unwrap();
    let seconds = number(&whole["duration"]);
    // A sleep is never shorter than it should be, so these hold under any load.
    assert!(seconds >= 0.05 && number(&interval["time"]) - seconds >= 0.6, "{ran}");
    assert!((number(&whole["counts"][0]["value"]) / 1e9 - seconds).abs() < 1e-9, "{ran}");
    let utilized = number(&whole["counts"][1]["value"]) / 1e3 / seconds;
    assert!((number(&whole["metrics"][0]["value"]) / utilized - 1.0).abs() < 1e-6, "{ran}");
    assert!(whole["user_time"].is_null(), "{ran}");
}

#[test]
fn each_repeat_starts_disabled() {
    let work = format!("{FAULT}; sh send enable");
    let script =
        format!("{SETUP}; stat -x ';' -e page-faults -r 2 -D -1 --control fifo:c,a sh -c '{work}'");
    if can_count("-e page-faults:k") {
        assert!(count(ours(&script).err(), "page-faults") < 1000.0);
    }
}

#[test]
fn stop_ends_a_run_that_has_no_command_and_only_the_counting_of_one_that_has() {
    if !can_count("-e page-faults:k") {
        return;
    }
    let stat = "stat -x ';' -e page-faults --control fifo:c,a";
    let ran = ours(&format!("{SETUP}; {stat} -p $$ & exec 5<>a; sh send stop; wait $!")).success();
    assert_eq!(values(ran.err(), "page-faults").len(), 1);
    let ran = ours(&format!("{SETUP}; {stat} sh -c 'sh send stop; {FAULT}; exit 6'")).code(6);
    assert!(count(ran.err(), "page-faults") < 1000.0);
}

#[test]
fn a_command_for_one_event_is_answered_and_fails_the_run() {
    if can_count("-e page-faults:u") {
        let stat = "stat -x ';' -e page-faults:u --control fifo:c,a";
        let ran = ours(&format!("{SETUP}; {stat} sh send evlist 'disable page-faults:u'"));
        let ran = ran.refused("`disable page-faults:u` is not supported");
        assert!(
            ran.err().starts_with("page-faults:u\n") && count(ran.err(), "page-faults:u") > 0.0
        );
    }
}

#[test]
fn a_channel_that_cannot_be_read_loses_no_count() {
    if can_count("-e page-faults:u") {
        let ran = ours("stat -x ';' -e page-faults:u --control fd:3 true 3<.");
        assert!(count(ran.refused("cannot read the commands").err(), "page-faults:u") > 0.0);
    }
}

#[test]
fn counting_goes_on_after_the_client_has_gone() {
    if can_count("-e page-faults:u") {
        let ran = ours(
            "printf nonsense\\\\n >c; stat -x ';' -e page-faults:u --control fd:0 sleep 0.1 <c",
        );
        assert!(count(ran.success().err(), "page-faults:u") > 0.0);
    }
}
