//! A survey on a page: a heat map of events against workloads, and the events that look alike.

use std::collections::HashMap;

use itertools::Itertools;
use maud::{Markup, html};
use truecount_core::verdict::Response;

use crate::write::Shown;
use crate::write::survey::{self, COPIES};
use crate::write::text::Printable;
use crate::{EventVerdict, SurveyedEvent, Verification};

/// The map ends after this many cells: 8,192 events under 32 workloads.
const MAX_CELLS: usize = 1 << 18;
/// A browser lays out only the blocks of rows that are in view. Each repeats the headings.
const ROWS_PER_BLOCK: usize = 100;

/// The class of each shade, the slope at which it ends, and its legend.
const SHADES: [(&str, f64, &str); 6] = [
    ("h1", 0.1, "under 0.1"),
    ("h2", 0.9, "to 0.9"),
    ("h3", 1.1, "about 1"),
    ("h4", 10.0, "to 10"),
    ("h5", 100.0, "to 100"),
    ("h6", f64::INFINITY, "more"),
];

pub fn section(survey: &Verification, shown: Shown) -> Markup {
    let is_one_cpu = survey.events.iter().map(|event| event.cpu).all_equal();
    html! {
        @if survey.events_with(EventVerdict::Fail).next().is_some() {
            h2 { "Failed events" }
            table.rows { @for event in survey.events_with(EventVerdict::Fail) { tr.crossed {
                td.name { (name(event, is_one_cpu)) }
                td {
                    (Printable(event.why.as_deref().unwrap_or("")))
                    @if let Some(it) = &event.evidence { (super::card::evidence(it)) }
                }
            } } }
        }
        @if shown == Shown::All { (responses(survey, is_one_cpu)) }
    }
}

fn responses(survey: &Verification, is_one_cpu: bool) -> Markup {
    let (workloads, copies) = (Vec::from_iter(survey.workloads()), survey.copies());
    let numbered = copies.iter().zip(1..).flat_map(|(group, number)| {
        group.iter().map(move |event| ((event.cpu, event.code.as_deref()), number))
    });
    let groups: HashMap<_, usize> = numbered.collect();
    let is_mapped = |event: &&SurveyedEvent| match event.verdict {
        EventVerdict::Silent => false,
        EventVerdict::Skip => event.responses().next().is_some(),
        _ => true,
    };
    let mut mapped = survey.events.iter().filter(is_mapped).sorted_by_key(|event| event.verdict);
    let shown = Vec::from_iter(mapped.by_ref().take(MAX_CELLS / workloads.len().max(32)));
    let name = |event: &SurveyedEvent| name(event, is_one_cpu);
    let names = |events: &[&SurveyedEvent]| {
        html! { @for (at, event) in events.iter().enumerate() { @if at > 0 { ", " } (name(event)) } }
    };
    let silent = Vec::from_iter(survey.events_with(EventVerdict::Silent));
    html! {
        @if !shown.is_empty() {
            h2 { "What each event responds to" }
            (legend())
            @for block in shown.chunks(ROWS_PER_BLOCK) { div.wide.block { table.heat {
                thead { tr {
                    td {} td {}
                    @for workload in &workloads { th scope="col" { span { (Printable(workload)) } } }
                } }
                tbody { @for event in block {
                    (row(event, &name(event), &workloads, groups.get(&(event.cpu, event.code.as_deref()))))
                } }
            } } }
        }
        @if let left_out @ 1.. = mapped.len() {
            p.summary.inconclusive { (left_out) " more events do not fit in the map. All are in the JSON." }
        }
        @if !copies.is_empty() {
            h2 { (COPIES) }
            table.rows.copies { @for (group, number) in copies.iter().zip(1..) { tr id={ "copies-" (number) } {
                td.number { "≈" (number) }
                td { (names(group)) }
                td.quiet { (Printable(&survey::responses(group[0]))) }
            } } }
        }
        @if !silent.is_empty() {
            details { summary { "Silent under every workload: " (silent.len()) } p { (names(&silent)) } }
        }
        @for ((_, why), events) in survey::skips(survey) {
            details { summary { "Skipped, " (Printable(why)) ": " (events.len()) } p { (names(&events)) } }
        }
    }
}

fn legend() -> Markup {
    html! { p.legend.shades {
        span.quiet { "Counts for each operation:" }
        span { i {} "noise" }
        @for (class, _, range) in SHADES { span { i class=(class) {} (range) } }
        span { i.fewer {} "below 0" }
        span { i.unrun {} "did not run" }
    } }
}

fn name(event: &SurveyedEvent, is_one_cpu: bool) -> Markup {
    html! {
        (Printable(&if is_one_cpu { event.name.clone() } else { event.label() }))
        @if let Some(errata) = survey::errata(event) { " " small.quiet { "(" (Printable(&errata)) ")" } }
    }
}

fn row(event: &SurveyedEvent, name: &Markup, workloads: &[&str], group: Option<&usize>) -> Markup {
    let verdict = event.verdict.as_str();
    html! { tr {
        th scope="row" title=[event.code.as_deref().map(Printable)] {
            (name)
            @if let Some(number) = group { " " a href={ "#copies-" (number) } { "≈" (number) } }
        }
        td { span.verdict.(verdict) title=[event.why.as_deref().map(Printable)] { (verdict) } }
        @for workload in workloads {
            @match event.response(workload) {
                None => td.unrun {},
                Some(response) if response.is_significant() => (cell(&response)),
                Some(_) => td {},
            }
        }
    } }
}

fn cell(&Response { workload, slope, error, .. }: &Response<'_>) -> Markup {
    let shade = SHADES.iter().find(|&&(_, end, _)| slope < end).filter(|_| slope > 0.0);
    let short = match slope.abs() {
        1e5.. => format!("{slope:.0e}"),
        999.5.. => format!("{:.0}k", slope / 1e3),
        9.95.. => format!("{slope:.0}"),
        0.995.. => format!("{slope:.1}").trim_end_matches(".0").to_owned(),
        _ => format!("{slope:.2}").replacen("0.", ".", 1),
    };
    let title = format!("{workload}: {} ± {}", survey::slope(slope), survey::slope(error));
    html! { td class=(shade.map_or("fewer", |shade| shade.0)) title=(Printable(&title)) { (short) } }
}
