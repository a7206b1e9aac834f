//! Two results of counts, compared, and the totals of intervals.

use assert_cmd::assert::Assert;
use serde_json::{Value, json};

use crate::common::*;
use crate::eval;

fn against(before: &Value, after: &Value, args: &str) -> Assert {
    let (_file, path) = file(before.to_string());
    run(&format!("report - --against {path} {args}"), after.to_string())
}

/// Each change as `name before after`, with its caveats.
#[track_caller]
fn changes(before: &Value, after: &Value, args: &str) -> Vec<String> {
    let line = |change: &Value| {
        let caveats = change["caveats"].as_array().into_iter().flatten();
        let caveats: String = caveats.map(|it| format!(" [{}]", it.as_str().unwrap())).collect();
        let name = change["name"].as_str().unwrap();
        format!("{name} {} {}{caveats}", change["before"], change["after"])
    };
    against(before, after, &format!("--format json {args}"))
        .array("changes")
        .iter()
        .map(line)
        .collect()
}

fn saved(samples: impl IntoIterator<Item = Value>) -> Value {
    json!({"schema": 1, "samples": Value::from_iter(samples)})
}

fn count(event: &str, value: impl Into<Value>, unit: &str) -> Value {
    json!({"counts": [{"event": event, "value": value.into(), "unit": unit}]})
}

/// The sample, as the second that ends at `time`.
fn at(time: u32, mut sample: Value) -> Value {
    (sample["time"], sample["duration"]) = (time.into(), 1.into());
    sample
}

/// Evaluates the cycles and instructions of each second, or of a whole run if there is one pair.
fn evaluated(pairs: &[(u64, u64)], args: &str) -> Value {
    let sample = |(&(cycles, instructions), time)| {
        let sample = json!({"counts": [
            {"event": "cycles", "value": cycles}, {"event": "instructions", "value": instructions},
        ]});
        if pairs.len() > 1 { at(time, sample) } else { sample }
    };
    let counts = saved(pairs.iter().zip(1..).map(sample));
    run(&format!("eval - --format json {args}"), counts.to_string()).json()
}

const NONE: [&str; 0] = [];

#[test]
fn every_run_and_every_copy_of_an_event_is_compared() {
    let whole = |values: &[u32]| saved(values.iter().map(|&value| count("cs", value, "")));
    assert_eq!(changes(&whole(&[1, 2, 3]), &whole(&[1, 2, 9]), ""), ["run 3 cs 3 9"]);
    against(&whole(&[1]), &whole(&[1, 2]), "").refused("the runs cannot be paired");

    let intervals =
        |rows: [(u32, u32); 4]| saved(rows.map(|(time, n)| at(time, count("cs", n, ""))));
    let (before, after) = ([(1, 5), (2, 5), (1, 7), (2, 7)], [(1, 7), (2, 7), (1, 5), (2, 5)]);
    assert_eq!(
        changes(&intervals(before), &intervals(after), ""),
        ["run 1 cs 10 14", "run 2 cs 14 10"]
    );

    let twice = |second| eval(format!("1,,cs,5,100.00\n{second},,cs,5,100.00\n")).json();
    assert_eq!(changes(&twice(2), &twice(3), ""), ["cs (copy 2) 2 3"]);
}

#[test]
fn a_summary_belongs_to_its_intervals_and_another_run_does_not() {
    let with =
        |last| saved([at(1, count("cs", 4, "")), at(2, count("cs", 6, "")), count("cs", last, "")]);
    let whole = saved([count("cs", 10, "")]);
    assert_eq!(changes(&whole, &with(10), ""), NONE);
    against(&whole, &with(99), "").refused("holds 2");
}

#[test]
fn units_are_converted_or_give_no_figure() {
    let compared = |(before, from): (f64, &str), (after, to): (f64, &str)| {
        changes(&saved([count("e", before, from)]), &saved([count("e", after, to)]), "")
    };
    assert_eq!(compared((0.3, "sec"), (3e8, "ns")), NONE);
    assert_eq!(compared((1.0, "MiB"), (1_048_576.0, "Bytes")), NONE);
    assert_eq!(compared((2.0, "sec"), (2.0, "msec")), ["e 2000.0 2.0"]);
    assert_eq!(
        compared((2.0, "Joules"), (2.0, "Watts")),
        ["e null 2.0 [before: 2 Joules cannot be converted to Watts]"]
    );
    let metric = |scaled, unit| {
        saved([json!({"counts": [], "metrics": [{"name": "m", "scaled": scaled, "unit": unit}]})])
    };
    assert_eq!(changes(&metric(0.25, ""), &metric(25.0, "%"), ""), NONE);
    against(&metric(1.5, "GB/s"), &metric(750.0, "MB/s"), "")
        .stdout(contains("1.50 GB/s  0.750 GB/s  -50.0%"));
}

#[test]
fn a_metrics_total_is_its_formula_on_the_summed_counts() {
    let (whole, parts) = (evaluated(&[(1000, 1000)], "-M IPC"), [(900, 1500), (100, 500)]);
    assert_eq!(changes(&whole, &evaluated(&parts, "-M IPC"), "")[1..], ["IPC 1.0 2.0"]);

    // The name is a built-in metric's, and the formula is not.
    let own = "--expr IPC=10*instructions/cycles";
    let (whole, parts) = (evaluated(&[(1000, 1000)], own), evaluated(&parts, own));
    assert!(changes(&whole, &parts, "")[1].starts_with("IPC 10.0 null [after: no known formula"));
    assert_eq!(changes(&whole, &parts, own)[1..], ["IPC 10.0 20.0"]);
    against(&parts, &parts, "").stdout(contains("both: IPC: no value: no known formula"));

    let page = "-o /dev/null --html -";
    let total = |text: &str| contains(format!("<td class=\"number\">{text} </td>"));
    run(&format!("eval - {own} {page}"), parts.to_string()).stdout(total("20.00"));
    run(&format!("report - {own} {page}"), parts.to_string()).stdout(total("20.00"));
    run(&format!("report - {page}"), parts.to_string()).stdout(total("undefined"));
}

#[test]
fn a_formula_that_fits_only_some_intervals_is_not_used() {
    let capped =
        evaluated(&[(10, 10), (10, 90), (10, 20)], "--expr 'IPC=min(instructions/cycles,4)'");
    against(&capped, &capped, "").stdout(contains("IPC: no value: no known formula"));
}

#[test]
fn a_total_that_lacks_intervals_is_no_improvement() {
    let cs = |time| at(time, count("cs", 5, ""));
    let all = saved([1, 2, 3].map(cs));
    for (second, cause) in [
        (Some(count("cs", Value::Null, "")), "no value in 1 of 3 intervals"),
        (Some(json!({})), "no value in 1 of 3 intervals"),
        (None, "some intervals are missing"),
    ] {
        let after =
            saved([Some(cs(1)), second.map(|it| at(2, it)), Some(cs(3))].into_iter().flatten());
        assert_eq!(changes(&all, &after, ""), [format!("cs 15 null [after: {cause}]")]);
    }
    let tail = changes(&all, &saved([2, 3].map(cs)), "");
    assert_eq!(tail[1], "cs 15 null [after: the first intervals are missing]");

    let on =
        |(time, cpu)| json!({"scope": cpu, "time": time, "duration": 1, "counts": cs(1)["counts"]});
    let cpus = [(1, "CPU0"), (1, "CPU1"), (2, "CPU0"), (2, "CPU1")].map(on);
    assert_eq!(
        changes(&saved(cpus.clone()), &saved(cpus[..3].to_vec()), ""),
        ["CPU1 cs 10 null [after: some intervals are missing]"]
    );

    let mut slept = at(2, count("cs", Value::Null, ""));
    slept["counts"][0]["why"] = "not counted: the target did not run".into();
    assert_eq!(changes(&all, &saved([cs(1), slept, cs(3)]), ""), ["cs 15 10"]);
}

#[test]
fn a_temperature_is_averaged_over_time_and_energy_is_summed() {
    let total = |unit| {
        let mut last = at(4, count("e", 60, unit));
        last["duration"] = 3.into();
        changes(&saved([count("e", 1, unit)]), &saved([at(1, count("e", 40, unit)), last]), "")
            .remove(0)
    };
    assert_eq!(total("Joules"), "e 1 100");
    assert!(total("'C").starts_with("e 1 55.0 [after: the mean over time"));
    assert!(total("%").starts_with("e 1 null"));
}

#[test]
fn a_run_that_failed_is_not_faster() {
    let ended = |seconds: f64, failure: Value| {
        let mut sample = count("cs", seconds * 100.0, "");
        (sample["duration"], sample["user_time"]) = (seconds.into(), (seconds / 2.0).into());
        sample["failure"] = failure;
        saved([sample])
    };
    let whole = ended(8.0, Value::Null);
    assert_eq!(
        changes(&whole, &ended(2.0, Value::Null), ""),
        ["elapsed 8.0 2.0", "user 4.0 1.0", "cs 800.0 200.0"]
    );
    let signal = json!({"kind": "signal", "name": "SIGSEGV"});
    let (status, timeout) = (json!({"kind": "status", "code": 1}), json!({"kind": "timeout"}));
    for failure in [&signal, &status, &timeout] {
        let cut = ended(2.0, failure.clone());
        for [before, after] in [[&whole, &cut], [&cut, &whole]] {
            against(before, after, "")
                .code(3)
                .stdout(contains("the command").and(contains("%").not()));
        }
    }
    // A command such as grep or diff does all its work, whatever its status.
    let ran = against(&ended(8.0, status.clone()), &ended(2.0, status), "");
    ran.success().stdout(contains("-75.0%  both: the command exited with status 1"));
    for failure in [signal, timeout, json!({"kind": "status", "code": 128 + 11})] {
        against(&ended(8.0, failure.clone()), &ended(2.0, failure), "").code(3);
    }
}

#[test]
fn user_mode_is_not_compared_with_all_modes() {
    let counted = |mode, cycles| {
        let rows =
            format!("cycles{mode} {cycles}\ninstructions{mode} 100\ntask-clock{mode} 5 msec\n");
        run("eval - -M IPC --format json", rows).json()
    };
    let found = changes(&counted("", 100), &counted(":u", 50), "");
    assert_eq!(found.len(), 5, "{found:?}");
    assert!(found.iter().all(|line| line.contains(" null")), "{found:?}");
    assert_eq!(found[0], "cycles:u null 50 [before: not recorded: cycles counts other modes]");
    assert!(found[2].contains("before: 1 is from counts of all modes, and not of :u"), "{found:?}");
}

#[test]
fn both_sides_keep_their_caveats_and_notes() {
    let estimated = |cycles, running| {
        let counts = json!([
            {"event": "cycles", "value": cycles, "running": running},
            {"event": "cs", "value": 1, "running": running},
        ]);
        let metrics = json!([{"name": "m", "events": ["cycles"], "scaled": cycles}]);
        saved([json!({"counts": counts, "metrics": metrics})])
    };
    let (before, mut after) = (estimated(1, 0.5), estimated(2, 0.00001));
    after["notes"] = json!(["A note."]);
    let caveats = "[before: an estimate from 50.00% of the time] \
                   [after: an estimate from under 0.01% of the time]";
    assert_eq!(
        changes(&before, &after, ""),
        [format!("cycles 1 2 {caveats}"), format!("m 1.0 2.0 {caveats}")]
    );
    for args in ["", "--format json", "--format csv", "-o /dev/null --html -"] {
        let ran = against(&before, &after, args);
        let all = [ran.out(), ran.err()].concat();
        assert!(all.contains("after: A note.") && all.contains("before: cs: an estimate"), "{all}");
    }
}

#[test]
fn a_small_change_is_not_shown_as_none() {
    let [before, after] = [1_000_000, 1_000_002].map(|value| saved([count("cs", value, "")]));
    against(&before, &after, "").stdout(contains("+0.00020%"));
}

#[test]
fn appended_runs_stay_apart_whatever_their_lengths_and_scopes() {
    let lasting = |seconds: u32, scope: Option<&str>, is_interval: bool, value: u32| {
        let mut sample = count("cs", value, "");
        (sample["duration"], sample["scope"]) = (seconds.into(), json!(scope));
        sample["time"] = json!(is_interval.then_some(seconds));
        sample
    };
    let longer = |last| saved([(3, 1), (4, 2), (5, last)].map(|(s, n)| lasting(s, None, true, n)));
    assert_eq!(changes(&longer(3), &longer(9), ""), ["run 3 cs 3 9"]);

    for is_interval in [false, true] {
        let mixed = |n| {
            let rows = [(1, None), (2, Some("CPU0")), (2, Some("CPU1")), (3, None)];
            saved(rows.map(|(s, scope)| lasting(s, scope, is_interval, if s > 1 { n } else { 0 })))
        };
        assert_eq!(
            changes(&mixed(1), &mixed(2), ""),
            ["run 2 CPU0 cs 1 2", "run 2 CPU1 cs 1 2", "run 3 cs 1 2"]
        );
    }
}

#[test]
fn timeouts_are_compared_if_only_the_scheduler_sets_them_apart() {
    let stopped = |seconds: f64| {
        saved([json!({"duration": seconds, "failure": {"kind": "timeout"}, "counts": []})])
    };
    against(&stopped(0.0504), &stopped(0.0523), "").success();
    let ran = against(&stopped(0.05), &stopped(0.06), "").code(3);
    ran.stdout(contains("runs of different lengths, 0.050 s and 0.060 s"));
}

#[test]
fn csv_names_the_unit_that_it_converts_to() {
    let [before, after] = ["sec", "msec"].map(|unit| saved([count("e", 2, unit)]));
    against(&before, &after, "--format csv").stdout(
        contains("regression,caveats,unit,").and(contains("\n1,count,e,2000.0,2,false,,msec,")),
    );
}
