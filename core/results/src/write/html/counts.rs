//! The page of counts: the top-down tree, and each metric over time.

use std::io::{Result, Write};

use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Markup, html};

use super::plot::{self, RGBColor, Style, Trace};
use crate::history::{History, MetricSeries, Part, Point};
use crate::write::quantity::Unit;
use crate::write::text::Printable;
use crate::write::undefined::Undefined;
use crate::write::{table, tree};
use crate::{Caveat, Comparison, MetricRow, Run, Sample};

const UNDEFINED: &str = "undefined ";

/// Writes the top-down tree, the totals, and a plot of each metric and count over time.
pub fn page(out: impl Write, history: &History, comparison: Option<&Comparison>) -> Result<()> {
    let run = &history.run;
    let title =
        run.subject.as_ref().map_or("Counts".to_owned(), |what| format!("Counts for {what}"));
    let mut rows = 0;
    let totals =
        history.parts.iter().map(|((run, _), part)| (*run, part, history.total(*run, part)));
    let shown = Vec::from_iter(totals.take_while(|(_, _, total)| {
        let earlier = rows;
        rows += 1 + total.counts.len() + total.metrics.len();
        earlier < super::MAX_ROWS
    }));
    let left_out = history.left_out() + (history.parts.len() - shown.len()) as u64;
    let failures = shown.iter().filter_map(|(_, _, total)| table::failure(total));
    let notes = html! {
        @if let Some(runs) = run.repeats { p { "Each value is the mean of " (runs) " runs." } }
        @for failure in failures.unique() { p.summary.fail { (Printable(&failure)) } }
        @for note in &run.notes { p.summary.inconclusive { (Printable(note)) } }
        @if left_out > 0 { p.summary.inconclusive { (left_out) " samples do not fit on this page." } }
    };
    let body = html! {
        @if let Some(comparison) = comparison { (super::differences::sections(comparison.into())?) }
        @for (index, (number, part, total)) in shown.iter().enumerate() {
            @let content = section(run, part, total, history.starts_late(*number, part))?;
            @let of_run = if history.runs() > 1 { format!("Run {}", number + 1) } else { String::new() };
            @match format!("{of_run} {}", total.location()).trim() {
                "" => (content),
                location => details open[index == 0] { summary { (Printable(location)) } (content) },
            }
        }
    };
    super::page(out, &title, &run.machine, &notes, &body)
}

/// One scope in one run.
fn section(run: &Run, part: &Part, total: &Sample, starts_late: bool) -> Result<Markup> {
    let over = match part.summed() {
        Some(_) if starts_late => {
            ", over the intervals in the file, which lack the start of the run"
        }
        Some(_) => ", over all intervals",
        None => "",
    };
    let (charts, is_all_plotted) = charts(part);
    Ok(html! {
        @if !total.metrics.is_empty() {
            h2 { "Metrics" (over) }
            (metric_tables(run, part, total))
        }
        @if !charts.is_empty() {
            h2 { "Over time" }
            div.cards { @for (title, traces) in charts { section.card {
                h3 { (Printable(&title)) }
                (plot::chart(&traces, ["seconds", ""], 190)?)
                (plot::legend(&traces))
            } } }
        }
        @if !is_all_plotted { p.quiet { "Not everything is plotted: the page has too many plots." } }
        h2 { "Counts" (over) }
        (count_rows(run, total))
    })
}

/// A table for each block of metrics, and one for those that are undefined.
fn metric_tables(run: &Run, part: &Part, total: &Sample) -> Markup {
    let (metrics, outline) = (&total.metrics, tree::Outline::new(&total.metrics));
    let series = |index: usize| part.intervals.as_ref()?.metrics.get(&*metrics[index].info.label());
    let has_value = |index: usize| {
        metrics[index].scaled.is_some() || series(index).is_some_and(|it| it.all.shown.is_some())
    };
    // The section's heading gives the location.
    let (mut undefined, nowhere, mut rows) = (Undefined::new(run), Sample::default(), Vec::new());
    for (entry, has_row) in outline.entries.iter().zip(outline.has_row(has_value)) {
        let row = &metrics[entry.index];
        let is_folded = !has_value(entry.index) && undefined.add(row, &nowhere);
        if has_row || !is_folded {
            let remarks = if is_folded { Vec::new() } else { table::metric_remarks(row) };
            rows.push((
                entry.block,
                metric_row(run, row, entry.depth, remarks, series(entry.index)),
            ));
        }
    }
    let folded = undefined.take_rest();
    html! {
        @for block in rows.chunk_by(|a, b| a.0 == b.0) {
            table.rows.tree { @for (_, row) in block { (row) } }
        }
        @if !folded.is_empty() {
            table.rows.counts { @for line in &folded { tr {
                td { (Printable(&line.names)) }
                td.number { (UNDEFINED) }
                td.quiet { (Printable(&line.remark)) }
            } } }
        }
        @if let Some(sentence) = table::left_out(outline.left_out.len()) { p.quiet { (sentence) } }
    }
}

fn metric_row(
    run: &Run,
    row: &MetricRow,
    depth: usize,
    mut remarks: Vec<String>,
    series: Option<&MetricSeries>,
) -> Markup {
    let (info, mut crossed) = (&row.info, row.threshold == Some(true));
    let unit = Unit::of_metric(info);
    let shown = |value| unit.text(unit.real(value));
    if crossed {
        remarks.insert(0, table::CROSSED.to_owned());
    }
    if let Some(series) = series.filter(|it| it.all.shown.is_some() && it.all.intervals > 1) {
        let all = series.all;
        let [lowest, highest] = [all.lowest, all.highest].map(shown);
        remarks.push(format!(
            "from {} to {} in the intervals",
            lowest.trim_end(),
            highest.trim_end()
        ));
        if let Some(running) = series.least_running {
            remarks.push(format!("at worst {}", Caveat::Estimate { running }));
        }
        if all.crossed > 0 {
            crossed = true;
            remarks.push(format!("crossed in {} of {} intervals", all.crossed, all.intervals));
        }
    }
    html! {
        tr.crossed[crossed] {
            td.name style={ "padding-left: " (depth * 18) "px" } title=(Printable(&info.description)) {
                (Printable(&info.label()))
            }
            td.number { (row.scaled.map_or(UNDEFINED.to_owned(), shown)) }
            td { @if let Some(percent) = row.scaled.filter(|_| unit.names().all(|name| name.starts_with('%'))) {
                meter max="100" value=(percent) {}
            } }
            td {
                span.quiet { (Printable(&info.title)) " " }
                (Printable(&remarks.join("; ")))
                @if crossed {
                    p.quiet { (Printable(&info.description)) }
                    @if let Some(command) = tree::perf_record(info, run) { code { (Printable(&command)) } }
                }
            }
        }
    }
}

fn count_rows(run: &Run, sample: &Sample) -> Markup {
    html! {
        table.rows.counts {
            @for row in &sample.counts { tr {
                td.name { (Printable(&row.event)) }
                @let unit = Unit::new(&row.unit);
                td.number { (row.value.map_or("-".to_owned(), |value| unit.text(unit.count(value)))) }
                td.quiet { (Printable(&table::brief_count_remarks(row, run).join("; "))) }
            } }
            @for (name, seconds, spread) in table::known_times(sample) { tr {
                td.quiet { (name) }
                @let unit = Unit::new("s");
                td.number { (unit.text(unit.real(seconds))) }
                td.quiet { (table::spread(spread).unwrap_or_default()) }
            } }
        }
    }
}

/// One chart for each plot group and unit, and one for each other metric and count. Also whether
/// those are all.
fn charts(part: &Part) -> (Vec<(String, Vec<Trace>)>, bool) {
    let Some(intervals) = &part.intervals else { return (Vec::new(), true) };
    let titled = |name: &str, unit: Unit| match unit.unscaled() {
        "" => name.to_owned(),
        unit => format!("{name} ({unit})"),
    };
    let mut groups = IndexMap::<String, Vec<(&str, &[Point])>>::new();
    let metrics = intervals.metrics.iter().filter(|(_, series)| !series.row.info.is_incidental);
    for (label, series) in metrics.clone() {
        let (info, Some(plot)) = (&series.row.info, &series.plot) else { continue };
        let group = if info.plot_group.is_empty() { label } else { &info.plot_group };
        groups.entry(titled(group, Unit::of_metric(info))).or_default().push((label, &plot.points));
    }
    for ((event, _), series) in &intervals.counts {
        let Some(plot) = &series.plot else { continue };
        let title = titled(&format!("{event} in each interval"), Unit::new(&series.row.unit));
        groups.entry(title).or_default().push(("", &plot.points));
    }
    let plotted: usize = groups.values().map(Vec::len).sum();
    let charts = groups.into_iter().map(|(title, members)| (title, traces(&members)));
    let charts = charts.filter(|(_, traces)| !traces.is_empty()).collect();
    (charts, plotted == metrics.count() + intervals.counts.len())
}

fn traces(members: &[(&str, &[Point])]) -> Vec<Trace> {
    let mut traces = Vec::new();
    let mut crossings = Vec::new();
    for (&(name, points), &colour) in members.iter().zip(plot::COLOURS.iter().cycle()) {
        // An interval with no value is a gap in the line, and not a 0.
        let stretches = points.split(|point| point.shown.is_none());
        for (index, stretch) in stretches.filter(|stretch| !stretch.is_empty()).enumerate() {
            traces.extend(band(stretch, colour));
            let line = stretch.iter().filter_map(|point| point.shown);
            let name = if index == 0 { name } else { "" };
            traces.push(Trace::new(name, Style::Line, colour, line.collect()));
        }
        let crossed = points.iter().filter(|point| point.crossed > 0);
        crossings.extend(crossed.filter_map(|point| point.shown));
    }
    if !crossings.is_empty() {
        traces.push(Trace::new(table::CROSSED, Style::Dots, plot::ALARM, crossings));
    }
    traces
}

/// The range from the lowest to the highest value, where intervals were merged.
fn band(points: &[Point], colour: RGBColor) -> Option<Trace> {
    let top = points.iter().filter_map(|point| Some((point.shown?.0, point.highest)));
    let bottom = points.iter().rev().filter_map(|point| Some((point.shown?.0, point.lowest)));
    let has_range = points.iter().any(|point| point.highest > point.lowest);
    has_range.then(|| Trace::new("", Style::Band, colour, top.chain(bottom).collect()))
}
