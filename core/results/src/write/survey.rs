//! A survey for people: what each event responds to, and which events look like copies.

use indexmap::IndexMap;
use itertools::Itertools;

use super::columns::Table;
use super::{Shown, evidence};
use crate::survey::some_of;
use crate::{EventVerdict, SurveyedEvent, Verification};

/// A row shows this many of an event's responses.
const MAX_RESPONSES: usize = 4;
/// More events than this that were skipped for one cause share a row.
const MAX_SKIPS: usize = 8;

pub const COPIES: &str = "Events that look like copies: different codes, and the same slopes";

/// A slope to three significant digits, without trailing zeros.
pub fn slope(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0..1e6 => 0,
        10.0..100.0 => 1,
        1.0..10.0 => 2,
        0.1..1.0 => 3,
        0.001..0.1 => 4,
        _ => return format!("{value:.1e}"),
    };
    let text = format!("{:.decimals$}", value + 0.0);
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// The event's errata in words, if it has any.
pub fn errata(event: &SurveyedEvent) -> Option<String> {
    let word = if event.errata.len() == 1 { "erratum" } else { "errata" };
    (!event.errata.is_empty()).then(|| format!("{word} {}", event.errata.join(", ")))
}

/// The event's strongest responses in words.
pub fn responses(event: &SurveyedEvent) -> String {
    let all = event.strongest();
    let mut shown =
        all.iter().take(MAX_RESPONSES).map(|it| format!("{} {}", it.workload, slope(it.slope)));
    match all.len().saturating_sub(MAX_RESPONSES) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The skipped events, by CPU and cause.
pub fn skips(survey: &Verification) -> IndexMap<(Option<u32>, &str), Vec<&SurveyedEvent>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for event in survey.events_with(EventVerdict::Skip) {
        groups.entry((event.cpu, event.why.as_deref().unwrap_or(""))).or_default().push(event);
    }
    groups
}

/// Adds a row for each event, with the failures first, and then evidence and the copies.
pub fn add_to(table: &mut Table, survey: &Verification, shown: Shown) {
    let failures = survey.events_with(EventVerdict::Fail);
    if shown == Shown::All || survey.events_with(EventVerdict::Fail).next().is_some() {
        add_rows(table, survey, shown);
    }
    let with_evidence = failures.filter_map(|event| Some((event, event.evidence.as_ref()?)));
    for (event, it) in with_evidence.take(if shown == Shown::All { 1 } else { usize::MAX }) {
        let others = if shown == Shown::All { ", the first failure" } else { "" };
        table.line(format!("{}{others}: {}", event.label(), event.why.as_deref().unwrap_or("")));
        evidence::add_to(table, it);
        table.line("");
    }
    if shown == Shown::All {
        add_copies(table, survey);
    }
}

fn add_rows(table: &mut Table, survey: &Verification, shown: Shown) {
    let has_cpus = survey.events.iter().any(|event| event.cpu.is_some());
    let on = |cpu: Option<u32>| cpu.map(|cpu| format!("cpu{cpu}")).unwrap_or_default();
    let mut row = |name: &str, on: &str, verdict: &str, seen: &str| {
        table.row([Some(name), has_cpus.then_some(on), Some(verdict), Some(seen)].iter().flatten());
    };
    row("EVENT", "ON", "VERDICT", "COUNTS FOR EACH OPERATION");
    let counted = survey.events.iter().filter(|event| match shown {
        Shown::All => event.verdict != EventVerdict::Skip,
        Shown::Failures => event.verdict == EventVerdict::Fail,
    });
    for event in counted.sorted_by_key(|event| event.verdict) {
        let verdict =
            if event.verdict == EventVerdict::Fail { "FAIL" } else { event.verdict.as_str() };
        row(&event.name, &on(event.cpu), verdict, &seen(event));
    }
    for ((cpu, why), events) in skips(survey).into_iter().filter(|_| shown == Shown::All) {
        if events.len() > MAX_SKIPS {
            row(
                &format!("{} and {} more", events[0].name, events.len() - 1),
                &on(cpu),
                "skip",
                why,
            );
        } else {
            events.iter().for_each(|event| row(&event.name, &on(cpu), "skip", &seen(event)));
        }
    }
    table.line("");
}

fn add_copies(table: &mut Table, survey: &Verification) {
    let copies = survey.copies();
    if !copies.is_empty() {
        table.line(COPIES);
        for group in copies {
            let names = some_of(group.iter().map(|event| &*event.name));
            let on = group[0].cpu.map(|cpu| format!("cpu{cpu}: ")).unwrap_or_default();
            table.line(format!("  {on}{names}"));
        }
        table.line("");
    }
}

fn seen(event: &SurveyedEvent) -> String {
    let has_cause = matches!(event.verdict, EventVerdict::Fail | EventVerdict::Skip);
    let parts = [event.why.clone().filter(|_| has_cause), Some(responses(event)), errata(event)];
    parts.iter().flatten().filter(|part| !part.is_empty()).join("; ")
}
