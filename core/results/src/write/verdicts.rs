//! The table of a verification: the diagnoses, the machine, the folded checks, and the summary.

use std::io::{self, Write};

use indexmap::IndexMap;
use itertools::Itertools;

use super::columns::{MAX_ON_WIDTH, Table};
use super::fold::{self, Fold};
use super::text::Printable;
use super::{Shown, changes, evidence, facts, survey};
use crate::diagnosis::MAX_DIAGNOSES;
use crate::locations::{Locations, MAX_RANGES};
use crate::survey::some_of;
use crate::{Check, Comparison, Diagnosis, Verdict, Verification};

/// More events of a check than this share a row if they ended alike.
const MAX_EVENT_ROWS: usize = 4;

/// Writes the lines of [`Verification::summary`].
pub fn summary(out: impl Write, verification: &Verification) -> io::Result<()> {
    lines(out, &verification.summary())
}

fn lines(mut out: impl Write, lines: &[String]) -> io::Result<()> {
    lines.iter().try_for_each(|line| writeln!(out, "{}", Printable(line)))
}

/// With a comparison, its changes take the place of the machine and the checks.
pub fn table(
    out: &mut Vec<u8>,
    verification: &Verification,
    comparison: Option<&Comparison>,
    shown: Shown,
) -> io::Result<()> {
    let (mut table, diagnoses) = (Table::default(), verification.diagnoses());
    let lists_evidence = shown == Shown::Failures && comparison.is_none();
    // Old failures are not the news of a comparison.
    let is_news = comparison.is_none_or(|it| it.regressions().next().is_some());
    for diagnosis in diagnoses.iter().take(MAX_DIAGNOSES).filter(|_| is_news) {
        table.line(diagnosis);
        if !lists_evidence {
            add_first_evidence(&mut table, verification, diagnosis);
        }
    }
    if is_news && !diagnoses.is_empty() {
        table.line("");
    }
    if let Some(comparison) = comparison {
        changes::add_to(&mut table, comparison, shown);
        table.line("");
    } else {
        let facts = facts::folded(&verification.machine);
        if !facts.is_empty() {
            table.list("", ";", facts.iter().map(|(name, value)| format!("{name}: {value}")));
            table.line("");
        }
        if verification.events.is_empty() || !verification.checks.is_empty() {
            add_checks(&mut table, verification, &diagnoses, shown);
        }
        if !verification.events.is_empty() {
            survey::add_to(&mut table, verification, shown);
        }
    }
    table.write(&mut *out)?;
    lines(out, &verification.summary_with(&diagnoses))
}

fn add_first_evidence(table: &mut Table, verification: &Verification, diagnosis: &Diagnosis) {
    let mut failures = diagnosis.failures.iter().map(|&at| &verification.checks[at]);
    if let Some(first) = failures.find(|check| check.evidence.is_some()) {
        add_evidence(table, "  ", first, diagnosis.failures.len());
    }
}

/// Adds what was expected and seen in the first of some failures, and its evidence.
fn add_evidence(table: &mut Table, indent: &str, first: &Check, failures: usize) {
    let on = Some(first.location()).filter(|it| !it.is_empty()).map(|it| format!(" on {it}"));
    let of = (failures > 1).then(|| format!(", the first of {failures} failures"));
    let cause = fold::cause(first).map(|cause| format!(": {cause}"));
    let rest = String::from_iter([on, of, cause].into_iter().flatten());
    table.line(format!("{indent}{}{rest}", fold::title(first)));
    first.evidence.iter().for_each(|it| evidence::add_to(table, it));
}

fn add_checks(
    table: &mut Table,
    verification: &Verification,
    diagnoses: &[Diagnosis],
    shown: Shown,
) {
    let mut folds = fold::folds(verification, diagnoses);
    if shown == Shown::Failures {
        folds.retain(|fold| fold.is_odd);
        if folds.is_empty() {
            return;
        }
    }
    let has_several_cpus = !verification.checks.iter().map(|check| check.cpu).all_equal();
    let mut shared = Vec::new();
    table.row(["CHECK", "ON", "VERDICT", "SEEN"]);
    for row in rows(&folds, has_several_cpus) {
        let first = row[0].first;
        let verdict = if first.verdict == Verdict::Fail { "FAIL" } else { first.verdict.as_str() };
        let locations = Locations::of(row.iter().flat_map(|fold| fold.checks.iter().copied()));
        let (on, exceptions) = locations.describe(MAX_RANGES);
        let is_long = on.len() > MAX_ON_WIDTH && locations.cpus() > 1;
        let on = if is_long { format!("{} CPUs", locations.cpus()) } else { on };
        // Noise leaves a few CPUs of nearly every event inconclusive, and the list would be there twice.
        let is_listed = row.len() > 1 && (!row[0].is_odd || shown == Shown::Failures);
        let (events, seen) = match row[..] {
            [fold] => (first.event.clone().unwrap_or_default(), fold.seen()),
            _ => (format!("{} events", row.len()), seen_by_all(&row, &locations, is_listed)),
        };
        let parts = match is_long {
            true => [seen, format!("on {locations}")],
            false => [exceptions.unwrap_or_default(), seen],
        };
        let seen = parts.iter().filter(|part| !part.is_empty()).join("; ");
        table.row([&first.name, format!("{on} {events}").trim(), verdict, &seen]);
        if is_listed {
            shared.push((format!("{} {on}", first.name), verdict, row));
        }
    }
    table.line("");
    for (row, verdict, folds) in &shared {
        let events = folds.iter().filter_map(|fold| fold.first.event.as_deref());
        table.list(&format!("{} ({verdict}):", row.trim_end()), ",", with_braces(events));
    }
    if !shared.is_empty() {
        table.line("");
    }
    if shown == Shown::Failures {
        let failures = folds.iter().filter(|fold| fold.first.verdict == Verdict::Fail);
        failures.for_each(|fold| add_details(table, fold));
    }
}

/// Adds a folded failure's evidence, and all its locations if its row has no room for them.
fn add_details(table: &mut Table, fold: &Fold<'_>) {
    let in_full = fold.locations.describe(usize::MAX);
    let is_cut = in_full != fold.locations.describe(MAX_RANGES);
    if is_cut || fold.first.evidence.is_some() {
        add_evidence(table, "", fold.first, fold.checks.len());
        if is_cut {
            table.line(format!("  It fails on {} {}", in_full.0, in_full.1.unwrap_or_default()));
        }
        table.line("");
    }
}

/// The folds of each row. The many events of one check share a row, unless that would hide a
/// failure, an outlier, or the figures of the only CPU.
fn rows<'f, 'a>(folds: &'f [Fold<'a>], has_several_cpus: bool) -> Vec<Vec<&'f Fold<'a>>> {
    let keys = folds.iter().map(|fold| {
        let first = fold.first;
        let can_share = first.event.is_some()
            && first.counter.is_none()
            && first.verdict != Verdict::Fail
            && !fold.is_outlier
            && (has_several_cpus
                || first.values.is_empty() && first.verdict != Verdict::Inconclusive);
        let cause = fold::cause(first).filter(|_| first.verdict == Verdict::Skip);
        can_share.then_some((&first.name, first.verdict, cause, fold.is_odd, &*fold.ran_on))
    });
    let sharers = keys.clone().flatten().counts();
    let mut rows = IndexMap::<_, Vec<_>>::new();
    for ((position, fold), key) in folds.iter().enumerate().zip(keys) {
        let shared = key.filter(|key| sharers[key] > MAX_EVENT_ROWS);
        rows.entry(shared.ok_or(position)).or_default().push(fold);
    }
    rows.into_values().collect()
}

/// What is said of the events that share a row.
fn seen_by_all(folds: &[&Fold<'_>], locations: &Locations<'_>, is_listed: bool) -> String {
    let first = folds[0].first;
    let has_one_cause =
        folds.iter().flat_map(|it| &it.checks).map(|it| fold::cause(it)).all_equal();
    let cause = fold::cause(first).map(|cause| match &first.event {
        Some(event) if !has_one_cause => format!("{cause} (that is {} {event})", first.location()),
        _ => cause.to_owned(),
    });
    let is_whole = folds.iter().all(|fold| fold.locations == *locations);
    let partly = (!is_whole).then(|| "not each on all of these CPUs".to_owned());
    let events = folds.iter().filter_map(|fold| fold.first.event.as_deref());
    let names = if is_listed { "named below".to_owned() } else { some_of(events) };
    [names].into_iter().chain(partly).chain(cause).join("; ")
}

/// Events with the same name before the dot are listed together: `L2.{HIT`, `MISS}`.
fn with_braces<'a>(events: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut families = IndexMap::<_, Vec<_>>::new();
    for event in events.unique() {
        let (family, member) = event.split_at(event.find('.').map_or(event.len(), |dot| dot + 1));
        families.entry(family).or_default().push(member);
    }
    let mut items = Vec::new();
    for (family, members) in families {
        match members[..] {
            [first, ref others @ .., last] => {
                items.push(format!("{family}{{{first}"));
                items.extend(others.iter().map(|&member| member.to_owned()));
                items.push(format!("{last}}}"));
            }
            _ => items.push(format!("{family}{}", members[0])),
        }
    }
    items
}
