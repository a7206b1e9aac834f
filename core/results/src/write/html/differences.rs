//! Compared counts on a page: each change with its error bar, and each run's value.

use std::io::{Result, Write};

use maud::{Markup, html};

use super::plot::{self, Style, Trace};
use crate::write::differences::{self, Sheet};
use crate::write::text::Printable;
use crate::write::{Shown, changes};
use crate::{Change, CommandComparison, Comparison, Verdict};

const WIDTH: f64 = 220.0;
/// Past this many, rows get no chart of their runs.
const MAX_CHARTS: usize = 64;
/// A chart has at most this many runs of each side, evenly spaced.
const MAX_DOTS: usize = 256;

/// Writes each command's changes from the first, with error bars and a plot of every run.
pub fn page(out: impl Write, commands: &CommandComparison) -> Result<()> {
    let sheet = Sheet::from(commands);
    let lead = html! {
        @for (label, command) in sheet.commands() { p { b { (label) } " " code { (Printable(command)) } } }
    };
    super::page(out, "Comparison of commands", &commands.run.machine, &lead, &sections(sheet)?)
}

pub fn sections(sheet: Sheet<'_>) -> Result<Markup> {
    Ok(html! {
        @for comparison in sheet.comparisons {
            @match comparison.subject {
                Some(_) => h2 { (comparison.sides[1]) " against " (comparison.sides[0]) },
                None => h2 { "Changes from " (Printable(&comparison.against)) },
            }
            @if let Some(conclusion) = differences::conclusion(comparison) { p.diagnosis { (conclusion) } }
            @for result in comparison.gates.iter().take(super::MAX_ROWS) {
                @let (word, line) = differences::gate_line(comparison, result);
                p.summary.(result.verdict.as_str()) { (word) ": " (Printable(&line)) }
            }
            (table(comparison))
        }
        @for note in sheet.notes() { p.quiet { (Printable(&note)) } }
        (runs(sheet.comparisons)?)
    })
}

fn table(comparison: &Comparison) -> Markup {
    let rows = differences::rows(comparison).enumerate();
    let (listed, left_out): (Vec<_>, Vec<_>) =
        rows.partition(|(at, (change, _))| *at < super::MAX_ROWS || change.regression);
    let [headings @ .., _] = differences::headings(comparison);
    html! {
        @if listed.is_empty() {
            p { (Printable(&changes::none(comparison, Shown::All))) }
        } @else {
            div.wide { table.rows.differences {
                tr {
                    @for (at, heading) in headings.iter().enumerate() {
                        th.number[differences::NUMBERS.contains(&at)] { (heading) }
                    }
                    th colspan="2" {}
                }
                @for (_, (change, [name, numbers @ .., remarks])) in &listed {
                    tr.crossed[change.regression] {
                        td.name { (Printable(name)) }
                        @for cell in numbers { td.number[change.origin.is_none()] { (Printable(cell)) } }
                        td { (error_bar(comparison, change)) }
                        td { (Printable(remarks)) }
                    }
                }
            } }
        }
        @if !left_out.is_empty() {
            p.summary.inconclusive { (left_out.len()) " more changes do not fit on this page." }
        }
    }
}

/// The change and its interval beside the line of no change, and the limits of its gates. Each row
/// has a scale of its own, since one noisy row would flatten all the others.
fn error_bar(comparison: &Comparison, change: &Change) -> Markup {
    let Some(difference) = &change.difference else { return html! {} };
    let gates =
        comparison.gates.iter().filter(|gate| difference.relative && gate.name == change.name);
    let limits = Vec::from_iter(gates.clone().map(|gate| gate.limit));
    let reach =
        difference.interval.iter().chain(&limits).fold(1e-12, |most, it| it.abs().max(most));
    let x = |value: f64| format!("{:.1}", WIDTH / 2.0 + value / reach * (WIDTH / 2.0 - 6.0));
    let [low, high] = difference.interval.map(x);
    let class = match gates.clone().any(|gate| gate.verdict == Verdict::Fail) {
        true => "over",
        false if difference.noise => "noise",
        false => "real",
    };
    html! {
        svg.error-bar.(class) width=(WIDTH) height="18" role="img" aria-label="the change and its interval" {
            path.zero d={ "M" (x(0.0)) " 0v18" } {}
            @for &limit in &limits { path.limit d={ "M" (x(limit)) " 0v18" } {} }
            path d={ "M" (low) " 4v10m0-5H" (high) "m0-5v10" } {}
            circle cx=(x(difference.change)) cy="9" r="3" {}
        }
    }
}

/// One chart for each value, in which drift and outliers show.
fn runs(comparisons: &[Comparison]) -> Result<Markup> {
    let mut charts = indexmap::IndexMap::<_, Vec<Trace>>::new();
    for (comparison, colour) in comparisons.iter().zip(plot::COLOURS[1..].iter().cycle()) {
        for change in &comparison.changes {
            let difference = change.difference.as_ref().filter(|it| it.before.median.is_some());
            let key = (&change.name, &change.unit);
            let has_room = charts.len() < MAX_CHARTS || charts.contains_key(&key);
            let Some(difference) = difference.filter(|_| has_room) else { continue };
            let trace = |side: usize, values: &[f64], colour| {
                let points = (1..).map(f64::from).zip(values.iter().copied());
                let points = points.step_by(values.len().div_ceil(MAX_DOTS)).collect();
                Trace::new(&comparison.sides[side], Style::Dots, colour, points)
            };
            let first = || vec![trace(0, &difference.before.values, plot::COLOURS[0])];
            charts.entry(key).or_insert_with(first).push(trace(
                1,
                &difference.after.values,
                *colour,
            ));
        }
    }
    Ok(html! {
        @if !charts.is_empty() {
            p.quiet { "In an error bar, the grey line is no change and a dashed line is a limit. Each has its own scale." }
            h2 { "Each run" }
            div.cards { @for ((name, unit), traces) in charts { section.card {
                h3 { (Printable(name)) @if !unit.is_empty() { " (" (Printable(unit)) ")" } }
                (plot::chart(&traces, ["run", ""], 190)?)
                (plot::legend(&traces))
            } } }
        }
    })
}
