//! Any result as a list of test cases, for KTAP and JUnit.

use super::{differences, evidence, table};
use crate::{Check, Comparison, Failure, Sample, SurveyedEvent, Verdict, Verification};

pub enum Outcome {
    Pass,
    Fail(String),
    Skip(String),
}

pub struct Case {
    pub name: String,
    pub outcome: Outcome,
    /// Figures and remarks, each as `name = value`.
    pub details: Vec<String>,
}

/// One case for each check and surveyed event, and a failing one for an incomplete run and each
/// unmet requirement.
pub fn of_checks(verification: &Verification) -> Vec<Case> {
    let checks = verification.checks.iter().zip(verification.labels());
    let mut cases = Vec::from_iter(checks.map(|(check, name)| of_check(name, check)));
    for event in &verification.events {
        let mut case =
            of_check(format!("{}.{}", SurveyedEvent::CHECK, event.label()), &event.as_check());
        case.details.extend(event.errata.iter().map(|number| format!("erratum = {number}")));
        cases.push(case);
    }
    let failure = |name, why| Case { name, outcome: Outcome::Fail(why), details: Vec::new() };
    if !verification.complete {
        cases.push(failure("run-finished".to_owned(), "checks may be missing".to_owned()));
    }
    for (what, number) in verification.unmet.iter().zip(1..) {
        cases.push(failure(format!("required.{number}"), format!("not verified: {what}")));
    }
    cases
}

fn of_check(name: String, check: &Check) -> Case {
    let why = check.why.clone().unwrap_or_default();
    // Neither format has a word for inconclusive, and it must not read as a pass.
    let outcome = match check.verdict {
        Verdict::Pass => Outcome::Pass,
        Verdict::Fail => Outcome::Fail(why),
        Verdict::Skip => Outcome::Skip(why),
        Verdict::Inconclusive => Outcome::Skip(format!("inconclusive: {why}")),
    };
    let exact = |value: Option<f64>| value.map_or("undefined".into(), |it| it.to_string());
    let details = check.values.iter().map(|(key, &value)| format!("{key} = {}", exact(value)));
    let evidence = check.evidence.iter().flat_map(|it| evidence::details(it));
    Case { name, outcome, details: details.chain(evidence).collect() }
}

/// One case for each count and metric. It passes if it has a value, and is skipped if not.
/// A command that did not succeed is one more.
pub fn of_sample(sample: &Sample) -> Vec<Case> {
    let counts = sample.counts.iter().map(|row| {
        let value = row.value.map(|value| format!("{value} {}", row.unit));
        case(row.event.to_string(), value, table::count_remarks(row))
    });
    let metrics = sample.metrics.iter().map(|row| {
        let value = row.scaled.map(|value| format!("{value} {}", row.info.unit));
        let mut remarks = table::metric_remarks(row);
        remarks.extend((row.threshold == Some(true)).then(|| table::CROSSED.to_owned()));
        case(row.info.label().into_owned(), value, remarks)
    });
    let command = sample.failure.iter().map(|failure| {
        // The user chose the time limit, so reaching it is no fault.
        let outcome = if *failure == Failure::Timeout { Outcome::Skip } else { Outcome::Fail };
        Case { name: "command".into(), outcome: outcome(failure.to_string()), details: Vec::new() }
    });
    counts.chain(metrics).chain(command).collect()
}

/// One case for each row of compared counts, which is skipped if it lacks a value, and one for each
/// result of a gate. Like an unmet requirement, a gate that is not verified fails.
pub fn of_comparison(comparison: &Comparison) -> Vec<Case> {
    let headings = differences::headings(comparison);
    let rows = differences::rows(comparison).filter(|(change, _)| change.origin.is_none());
    let rows = rows.map(|(change, [name, numbers @ .., remarks])| {
        let numbers = headings[1..].iter().zip(numbers).filter(|(_, cell)| !cell.is_empty());
        let mut details = Vec::from_iter(numbers.map(|(name, cell)| format!("{name} = {cell}")));
        details.extend((!remarks.is_empty()).then(|| format!("remarks = {remarks}")));
        let outcome = match change.kind {
            "failure" => Outcome::Fail(remarks),
            _ if change.before.is_null() || change.after.is_null() => Outcome::Skip(remarks),
            _ => Outcome::Pass,
        };
        Case { name, outcome, details }
    });
    let gates = comparison.gates.iter().map(|result| {
        let outcome = match result.verdict {
            Verdict::Pass => Outcome::Pass,
            Verdict::Fail => Outcome::Fail(result.why.clone()),
            _ => Outcome::Fail(format!("not verified: {}", result.why)),
        };
        let details = vec![format!("result = {}", result.why)];
        Case { name: differences::gate_name(result), outcome, details }
    });
    rows.chain(gates).collect()
}

fn case(name: String, value: Option<String>, remarks: Vec<String>) -> Case {
    let remarks = remarks.join("; ");
    let Some(value) = value else {
        return Case { name, outcome: Outcome::Skip(remarks), details: Vec::new() };
    };
    let mut details = vec![format!("value = {}", value.trim_end())];
    details.extend((!remarks.is_empty()).then(|| format!("remarks = {remarks}")));
    Case { name, outcome: Outcome::Pass, details }
}
