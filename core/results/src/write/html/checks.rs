//! The page of a verification: the summary, a grid of counters against checks, and their cards.

use std::io::{Result, Write};

use itertools::Itertools;
use maud::{Markup, html};

use super::card::card;
use super::grid::grid;
use crate::diagnosis::MAX_DIAGNOSES;
use crate::write::text::Printable;
use crate::write::{Shown, fold};
use crate::{Comparison, Verdict, Verification};

/// This many cards have plots, which take about 20 KB each.
const MAX_PLOTS: usize = 64;
/// This many failures stand beside the grid.
const FIRST_FAILURES: usize = 2;

/// Writes a grid of checks against counters, a card with a plot for the CPUs and counters on which
/// a check ended alike, and a heat map of any survey.
pub fn page(
    out: impl Write,
    verification: &Verification,
    comparison: Option<&Comparison>,
) -> Result<()> {
    write(out, verification, comparison, Shown::All)
}

/// Like [`checks`](super::checks), with only what [`write::failures`](crate::write::failures) shows.
pub fn failures(
    out: impl Write,
    verification: &Verification,
    comparison: Option<&Comparison>,
) -> Result<()> {
    write(out, verification, comparison, Shown::Failures)
}

fn write(
    out: impl Write,
    verification: &Verification,
    comparison: Option<&Comparison>,
    shown: Shown,
) -> Result<()> {
    let tone = match verification.verdict() {
        Verdict::Pass if !verification.verifies_hardware() => Verdict::Inconclusive,
        verdict => verdict,
    };
    let diagnoses = verification.diagnoses();
    let summary = html! { div.summary.(tone.as_str()) {
        @for (number, line) in verification.summary_with(&diagnoses).iter().enumerate() {
            p.diagnosis[number < diagnoses.len().min(MAX_DIAGNOSES)] { (Printable(line)) }
        }
    } };
    let mut folds = fold::folds(verification, &diagnoses);
    folds.retain(|fold| fold.is_odd || shown == Shown::All);
    let mut sections = ["Also failed", "Outliers", "Inconclusive", "Passed", "Skipped"]
        .map(|heading| (heading, Vec::new()));
    let mut with_points = 0;
    for (number, fold) in folds.iter().enumerate() {
        let has_points = !fold.first.points.is_empty();
        with_points += usize::from(has_points);
        let section = match fold.first.verdict {
            Verdict::Fail => 0,
            Verdict::Pass if fold.is_outlier => 1,
            Verdict::Inconclusive => 2,
            Verdict::Pass => 3,
            Verdict::Skip => 4,
        };
        sections[section].1.push(card(number, fold, has_points && with_points <= MAX_PLOTS)?);
    }
    let failed = &mut sections[0].1;
    let first_failures = Vec::from_iter(failed.drain(..failed.len().min(FIRST_FAILURES)));
    let has_several_cpus = !verification.checks.iter().map(|check| check.cpu).all_equal();
    let body = html! {
        (super::changes(comparison, shown))
        @if shown == Shown::Failures { p.quiet { "This page has only the failures and what else stands out." } }
        @if with_points > MAX_PLOTS {
            p.quiet { (MAX_PLOTS) " of " (with_points) " series are plotted. All points are in the JSON." }
        }
        @if !folds.is_empty() {
            div.overview {
                div { (grid(&folds, has_several_cpus)) }
                @if !first_failures.is_empty() { div.first { (section("Failed", &first_failures)) } }
            }
        }
        @if !verification.events.is_empty() { (super::survey::section(verification, shown)) }
        @for (heading, cards) in &sections { (section(heading, cards)) }
    };
    let is_survey = verification.checks.is_empty() && !verification.events.is_empty();
    let title = if is_survey { "Event survey" } else { "Counter verification" };
    super::page(out, title, &verification.machine, &summary, &body)
}

fn section(heading: &str, cards: &[Markup]) -> Markup {
    html! { @if !cards.is_empty() { h2 { (heading) } div.cards { @for card in cards { (card) } } } }
}
