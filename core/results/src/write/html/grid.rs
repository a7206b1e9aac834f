//! The grid of checks against counters, with all CPUs folded into each cell.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use maud::{Markup, html};

use crate::Verdict;
use crate::locations::{cpu_list, split_counter};
use crate::write::fold::{self, Fold};
use crate::write::text::Printable;

/// A grid with more cells than this is left out.
const MAX_CELLS: usize = 1 << 18;
/// A check with more events than this, and no counters, lists them below the grid.
const MAX_EVENT_ROWS: usize = 4;

/// A fold's number on the page, the fold, and its CPUs in one cell.
type Badge<'f, 'a> = (usize, &'f Fold<'a>, BTreeSet<u32>);

pub fn grid(folds: &[Fold<'_>], has_several_cpus: bool) -> Markup {
    let is_of_an_event =
        |fold: &Fold<'_>| fold.first.counter.is_none() && fold.first.event.is_some();
    let events = folds.iter().filter(|fold| is_of_an_event(fold));
    let events = events.map(|it| (&it.first.name, &it.first.event)).unique().counts_by(|it| it.0);

    let mut columns = IndexSet::new();
    let mut rows = IndexMap::<_, IndexMap<Option<&str>, Vec<Badge<'_, '_>>>>::new();
    let mut lists = IndexMap::<&str, Vec<Badge<'_, '_>>>::new();
    for (number, fold) in folds.iter().enumerate() {
        let mut cells = IndexMap::<_, BTreeSet<u32>>::new();
        for check in &fold.checks {
            let cpu = check.cpu.filter(|_| has_several_cpus);
            cells.entry(check.counter.as_deref()).or_default().extend(cpu);
        }
        let name = &fold.first.name;
        for (counter, cpus) in cells {
            let badges = if is_of_an_event(fold) && events[name] > MAX_EVENT_ROWS {
                lists.entry(name).or_default()
            } else {
                columns.insert(counter);
                rows.entry((name, &fold.first.event)).or_default().entry(counter).or_default()
            };
            badges.push((number, fold, cpus));
        }
    }
    if columns.len().saturating_mul(rows.len()) > MAX_CELLS {
        return html! { p.quiet { "The grid of checks and counters is too large to show." } };
    }
    columns.sort_by_key(|counter| counter.map(split_counter));
    html! {
        h2 { "Checks and counters" }
        @if has_several_cpus { p.quiet { "A cell names its CPU, or gives the number of its CPUs." } }
        @if !rows.is_empty() { div.wide { table.grid {
            thead { tr {
                td {}
                @for counter in &columns { th scope="col" { (Printable(counter.unwrap_or("any"))) } }
            } }
            tbody { @for ((name, event), cells) in &rows { tr {
                th scope="row" {
                    (Printable(name))
                    @if let Some(event) = event.as_ref().filter(|event| event != name) {
                        br; small.quiet { (Printable(event)) }
                    }
                }
                @for counter in &columns {
                    td { @for it in cells.get(counter).into_iter().flatten() { (badge(it, None)) } }
                }
            } } }
        } } }
        @for (name, badges) in &lists {
            h3.list { (Printable(name)) }
            p.events { @for it in badges { (badge(it, it.1.first.event.as_deref())) " " } }
        }
    }
}

fn badge((number, fold, cpus): &Badge<'_, '_>, event: Option<&str>) -> Markup {
    let (verdict, cpus) = (fold.first.verdict, Vec::from_iter(cpus.iter().copied()));
    let tooltip = format!("{} {}", fold::title(fold.first), cpu_list(&cpus, 8));
    let is_outlier = fold.is_outlier && verdict == Verdict::Pass;
    html! {
        a.verdict.(verdict.as_str()).outlier[is_outlier] href={ "#check-" (number) }
            title=(Printable(tooltip.trim_end())) {
            (verdict.as_str())
            @if let Some(event) = event { " " (Printable(event)) }
            @match cpus[..] {
                [] => {},
                [cpu] => { " " small { "cpu" (cpu) } },
                _ => { " " small { "×" (cpus.len()) } },
            }
        }
    }
}
