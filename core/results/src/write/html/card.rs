//! The card of a fold: its cause, its evidence, its fit and its figures.

use std::io::Result;

use maud::{Markup, html};
use truecount_core::Fit;

use super::plot::{self, Style, Trace};
use crate::locations::MAX_RANGES;
use crate::write::evidence;
use crate::write::fold::{self, Fold};
use crate::write::text::{self, Printable};
use crate::{Check, Evidence, Verdict};

pub fn card(number: usize, fold: &Fold<'_>, is_plotted: bool) -> Result<Markup> {
    let first = fold.first;
    let (verdict, location) = (first.verdict.as_str(), first.location());
    let (short, full) = (fold.locations.describe(MAX_RANGES), fold.locations.describe(usize::MAX));
    let shown_of_first = match (first.evidence.is_some(), is_plotted) {
        _ if fold.checks.len() == 1 => None,
        (true, true) => Some("The evidence and the plot are"),
        (true, false) => Some("The evidence is"),
        (false, true) => Some("The plot is"),
        (false, false) => None,
    };
    Ok(html! {
        section.card id={ "check-" (number) } {
            h3 {
                span.verdict.(verdict) { (verdict) } " " (Printable(&fold::title(first)))
                @if !short.0.is_empty() { " on " (Printable(&short.0)) }
                @if let Some(exceptions) = &short.1 { " " (Printable(exceptions)) }
            }
            @if short != full {
                details { summary { "All locations" } (Printable(&full.0)) " " (Printable(&full.1.unwrap_or_default())) }
            }
            @if fold.is_outlier { p { "A slope is far from those of the other counters and CPUs." } }
            @if let Some(cause) = fold.cause() { p { (Printable(&cause)) } }
            @if let Some(what) = shown_of_first {
                p.quiet {
                    (what) " of the first of " (fold.checks.len())
                    @if !location.is_empty() { ", on " (Printable(&location)) } "."
                }
            }
            @if let Some(it) = &first.evidence { (evidence(it)) }
            @if is_plotted { (fit_plots(first)?) }
            table { @for (name, value) in fold.figures() { tr {
                td.quiet { (Printable(name)) }
                td { (value) }
            } } }
            @if let Some(source) = fold.figures_from() { p.quiet { "These are the " (source) "." } }
        }
    })
}

pub fn evidence(evidence: &Evidence) -> Markup {
    html! { div.evidence {
        @if let Some(line) = evidence::setting_line(evidence) { p { (Printable(&line)) } }
        @if !evidence.msrs.is_empty() {
            ol { @for write in &evidence.msrs { li { (Printable(&write.to_string())) } } }
        }
        @if let Some(line) = &evidence.repeat { p { "To repeat it: " code { (Printable(line)) } } }
    } }
}

/// The points with the fitted and the expected line, and below them the residuals.
fn fit_plots(check: &Check) -> Result<Markup> {
    let points: Vec<_> =
        check.points.iter().map(|&(size, count)| (size as f64, count as f64)).collect();
    let largest = points.iter().map(|point| point.0).fold(0.0, f64::max);
    let line = |start: f64, slope: f64| vec![(0.0, start), (largest, start + slope * largest)];
    let colour = if check.verdict == Verdict::Fail { plot::ALARM } else { plot::COLOURS[0] };
    let mut series = check.event.as_ref().unwrap_or(&check.name).clone();
    let workload = check.evidence.as_ref().and_then(|evidence| evidence.workload.as_ref());
    series.extend(workload.map(|workload| format!(" in {workload}")));
    let mut traces = vec![Trace::new(&series, Style::Dots, colour, points.clone())];
    let mut residuals = html! {};
    if let Some(Fit { intercept: start, slope, .. }) = Fit::new(&check.points) {
        let name = format!("fitted slope {}", text::figure(slope));
        traces.push(Trace::new(&name, Style::Line, colour, line(start, slope)));
        // A count is whole, so anything under a thousandth is the fit's own rounding.
        let offset = |&(x, y): &(f64, f64)| (x, ((y - start - slope * x) * 1e3).round() / 1e3);
        let offsets = Trace::new("", Style::Dots, colour, points.iter().map(offset).collect());
        let zero = Trace::new("", Style::Line, plot::GREY, line(0.0, 0.0));
        residuals = plot::chart(&[zero, offsets], ["size", "residual"], 110)?;
    }
    if let Some(slope) = check.expected_slope {
        let name = format!("expected {}", text::figure(slope));
        traces.push(Trace::new(&name, Style::Dashed, plot::COLOURS[5], line(0.0, slope)));
    }
    Ok(html! { (plot::chart(&traces, ["", "count"], 170)?) (residuals) (plot::legend(&traces)) })
}
