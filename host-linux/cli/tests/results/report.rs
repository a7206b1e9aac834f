//! Saved verdicts, rendered and compared.

use assert_cmd::assert::Assert;
use serde_json::{Value, json};

use crate::common::*;
use crate::eval;

fn check(name: &str, counter: &str, verdict: &str, slope: f64) -> Value {
    let why = (verdict != "pass").then_some("the <cause>");
    let points = [10.0, 20.0].map(|size| [size as u64, (size * slope) as u64]);
    json!({"name": name, "cpu": null, "counter": counter, "hardware": true, "verdict": verdict, "why": why,
           "values": {"x_slope": slope}, "points": points, "expected_slope": 1.0})
}

fn saved(firmware: &str, checks: &[Value]) -> Value {
    json!({"schema": 1, "machine": {"firmware": firmware}, "complete": true, "checks": checks})
}

fn mixed() -> Value {
    let verdicts = [("pmc0", "pass"), ("pmc1", "fail"), ("pmc2", "inconclusive"), ("pmc3", "skip")];
    saved("A1", &verdicts.map(|(counter, verdict)| check("branches", counter, verdict, 2.0)))
}

fn report(result: &Value, args: &str) -> Assert {
    run(&format!("report - {args}"), result.to_string())
}

fn against(earlier: &Value, result: &Value, format: &str) -> Assert {
    let (_file, path) = file(earlier.to_string());
    report(result, &format!("--against {path} --format {format}"))
}

#[test]
fn saved_verdicts_read_back_unchanged_and_keep_their_status() {
    let mut saved = report(&mixed(), "--format=json").code(1).json();
    assert_eq!(report(&saved, "--format=json").code(1).json(), saved);
    let diagnosis = json!({"text": "pmc1 fails branches.", "cpus": [], "counters": ["pmc1"],
                           "events": [], "ratio": null, "failures": [1]});
    assert_eq!(saved.as_object_mut().unwrap().remove("diagnoses"), Some(json!([diagnosis])));
    assert_eq!(saved, mixed());
}

#[test]
fn failures_shortens_the_table_and_the_page_and_keeps_the_status() {
    let table = report(&mixed(), "--failures").code(1);
    table.stdout(contains("FAIL").and(contains("pmc0").not()).and(contains("1 passed, 1 failed")));
    let page = report(&mixed(), "--failures -o /dev/null --html -").code(1);
    page.stdout(contains("branches on pmc1").and(contains("pmc0").not()));
    let healthy = saved("A1", &[check("cycles", "pmc0", "pass", 1.0)]);
    report(&healthy, "--failures")
        .code(0)
        .stdout(contains("1 passed").and(contains("CHECK").not()));
}

#[test]
fn failures_never_saves_a_smaller_run() {
    report(&mixed(), "--failures --format=json").refused("keep every check").stdout("");
    let beside_a_page = report(&mixed(), "--failures --format=json --html /dev/null");
    assert_eq!(beside_a_page.code(1).json()["checks"], mixed()["checks"]);
    let counts = eval("3000,,instructions,9,100.00\n").json();
    report(&counts, "--failures").refused("--failures is for verdicts");
    run("verify page-faults --failures --format=ktap", "").refused("keep every check");
}

#[test]
fn failures_against_an_earlier_result_are_its_regressions() {
    let (_file, path) = file(saved("A0", &[check("branches", "pmc1", "pass", 1.0)]).to_string());
    let ran = report(&mixed(), &format!("--failures --against {path}")).code(1);
    ran.stdout(contains("NO LONGER PASSES").count(1).and(contains("firmware").not()));
}

#[test]
fn no_format_shows_a_skipped_or_inconclusive_check_as_a_pass() {
    for (format, expected) in [
        (
            "table",
            "Not verified (inconclusive): branches (pmc2).\nNot verified (skipped): branches (pmc3).",
        ),
        ("ktap", "\nok 3 pmc2.branches # SKIP inconclusive: the <cause>\n"),
        ("ktap", "\nnot ok 2 pmc1.branches\n"),
        ("junit", "tests=\"4\" failures=\"1\" errors=\"0\" skipped=\"2\""),
        ("csv", "\n1,true,branches,,pmc3,,true,skip,the <cause>,x_slope,2.0\n"),
        ("keyval", "pmc0.x_slope{perf}=2\npmc1.x_slope{perf}=2\n"),
        ("prometheus", "{check=\"branches\",counter=\"pmc3\",verdict=\"pass\"} 0\n"),
    ] {
        report(&mixed(), &format!("--format {format}")).stdout(contains(expected));
    }
}

#[test]
fn a_run_that_was_cut_short_fails_in_ci() {
    let mut result = saved("A1", &[check("cycles", "pmc0", "pass", 1.0)]);
    result["complete"] = false.into();
    report(&result, "--format=ktap").code(3).stdout(contains("not ok 2 run-finished"));
}

#[test]
fn the_page_plots_the_fit_and_the_residuals_of_each_check() {
    let page = report(&mixed(), "-o /dev/null --html -").stdout(contains("<svg").count(8));
    page.stdout(
        contains("fitted slope 2").and(contains("expected 1")).and(contains("<cause>").not()),
    );
}

#[test]
fn a_check_that_no_longer_passes_is_a_regression_however_it_ended() {
    let steady = check("cycles", "pmc0", "pass", 1.0);
    let before = saved("A1", &[steady.clone(), check("cycles", "pmc1", "pass", 1.0)]);
    for verdict in [Some("fail"), Some("skip"), Some("inconclusive"), None] {
        let mut checks = vec![steady.clone()];
        checks.extend(verdict.map(|verdict| check("cycles", "pmc1", verdict, 1.0)));
        let ran = against(&before, &saved("A2", &checks), "json");
        let changes = json!([
            {"kind": "machine", "name": "firmware", "before": "A1", "after": "A2", "regression": false},
            {"kind": "verdict", "name": "pmc1.cycles", "before": "pass", "after": verdict, "regression": true},
        ]);
        assert_eq!(ran.code(1).json()["changes"], changes);
        against(&before, &saved("A2", &checks), "junit").stdout(contains("<failure"));
    }
}

#[test]
fn a_misspelt_requirement_is_a_usage_error_and_a_check_of_ones_own_is_not() {
    let mut result = saved("A1", &[check("Chain", "pmc0", "pass", 1.0)]);
    let (_file, path) = file(result.to_string());
    for more in [String::new(), format!("--against {path}")] {
        report(&result, &format!("--require chain {more}")).code(0);
        report(&result, &format!("--require width {more}")).code(3);
        report(&result, &format!("--require hardwar {more}")).refused("no check `hardwar`");
        report(&result, &format!("--require later {more}")).refused("no check `later`");
    }
    result["complete"] = false.into();
    report(&result, "--require later").code(3);
    report(&result, "--require hardwar").code(2);
}

#[test]
fn requirements_apply_to_a_saved_result() {
    let result = saved("A1", &[check("cycles", "pmc0", "pass", 1.0)]);
    report(&result, "--require cycles").code(0);
    report(&result, "--require lbr").code(3);
    report(&eval("cs 1").json(), "--require lbr").code(2);
}

#[test]
fn only_eval_advises_on_perfs_output() {
    run("eval -", "").refused("the file is empty. perf stat");
    run("report -", "").refused("the file is empty\n");
    run("report -", r#"{"schema":1}"#).refused("neither samples nor checks\n");
}

#[test]
fn a_metric_on_an_event_that_failed_says_so() {
    let mut failed = check("cycles", "pmc0", "fail", 2.0);
    (failed["event"], failed["counter"]) = ("cycles".into(), Value::Null);
    let (_file, path) = file(saved("A1", &[failed]).to_string());
    let ran = run(&format!("eval - -M IPC --trust {path}"), "cycles 2\ninstructions 3\n");
    let line = ran.out().lines().find(|line| line.contains("IPC")).unwrap_or(ran.err());
    assert!(
        line.contains("1.50") && line.contains("depends on the distrusted event cycles"),
        "{line}"
    );
}

#[test]
fn an_old_failure_is_no_regression() {
    against(&mixed(), &mixed(), "table")
        .success()
        .stdout(predicate::str::starts_with("Nothing changed"));
}

#[test]
fn counts_are_compared_over_their_whole_runs() {
    let before = eval("1.000000000,40,,cs,5,100.00\n2.000000000,60,,cs,5,100.00\n").json();
    let ran = against(&before, &eval("cs 150").json(), "table");
    ran.stdout(contains("cs    100     150    +50.0%"));
    against(&before, &mixed(), "table").code(2);
}

#[test]
fn a_sum_over_intervals_with_a_gap_is_compared_with_that_caveat() {
    let run =
        |second| eval(format!("1.000000000,40,,cs,5,100.00\n2.000000000,{second},,cs,5,100.00\n"));
    for format in ["table", "json", "csv"] {
        let ran = against(&run("40").json(), &run("<not counted>").json(), format);
        ran.stdout(contains("after: no value in 1 of 2 intervals"));
    }
}

#[test]
fn a_new_failure_or_an_unfinished_run_is_no_success_against_an_earlier_one() {
    let run =
        |verdict| saved("A1", &[check("a", "pmc0", "pass", 1.0), check("b", "pmc0", verdict, 1.0)]);
    against(&run("skip"), &run("fail"), "table").code(1).stdout(contains("NEWLY FAILS"));
    let mut cut = run("skip");
    cut["complete"] = false.into();
    against(&run("skip"), &cut, "table").code(3);
}

#[test]
fn every_format_with_verdicts_shows_an_unmet_requirement() {
    let result = saved("A1", &[check("cycles", "pmc0", "pass", 1.0)]);
    for (format, expected) in [
        ("table", "Required but not verified: lbr."),
        ("csv", ",required,,,,false,fail,not verified: lbr,"),
        ("ktap", "not ok 2 required.1"),
        ("junit", "failures=\"1\""),
        ("prometheus", "\ntruecount_requirements_unmet 1\n"),
    ] {
        report(&result, &format!("--require lbr --format {format}")).stdout(contains(expected));
    }
}
