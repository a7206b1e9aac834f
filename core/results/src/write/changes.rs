//! The changes between two results, for people. Those that differ only in where they are share a row.

use indexmap::IndexMap;
use serde_json::Value;

use super::columns::{MAX_ON_WIDTH, Table};
use super::{Shown, text};
use crate::locations::Locations;
use crate::{Change, Comparison};

/// Of the events whose verdicts changed in one way and for one cause, this many get a row.
const MAX_ALIKE: usize = 12;

pub const HEADINGS: [&str; 5] = ["WHAT", "NAME", "BEFORE", "AFTER", "CHANGE"];

pub struct Row<'a> {
    /// Of figures, the one that moved most.
    pub change: &'a Change,
    /// All the changes of the row, if they are of a check or a fact.
    alike: Vec<&'a Change>,
}

/// The rows. Those of facts and checks come first, and the regressions first among them.
pub fn rows(comparison: &Comparison, shown: Shown) -> Vec<Row<'_>> {
    let (mut folded, mut single) = (IndexMap::<_, Vec<&Change>>::new(), Vec::new());
    for change in comparison.changes.iter().filter(|it| it.regression || shown == Shown::All) {
        let Some(origin) = &change.origin else {
            single.push(Row { change, alike: Vec::new() });
            continue;
        };
        let is_figure = change.kind == "value";
        let rises = is_figure && change.after.as_f64() > change.before.as_f64();
        let sides = (!is_figure).then_some((&change.before, &change.after));
        let key = (change.kind, &origin.what, origin.cpu.is_some(), rises, sides);
        folded.entry(key).or_default().push(change);
    }
    let size = |change: &Change| change.relative().map_or(f64::INFINITY, f64::abs);
    let mut rows = Vec::from_iter(folded.into_values().filter_map(|alike| {
        Some(Row { change: alike.iter().max_by(|a, b| size(a).total_cmp(&size(b)))?, alike })
    }));
    rows.sort_by_key(|row| (!row.change.is_a_failure(), !row.change.regression));
    single.splice(..0, rows);
    single
}

impl Row<'_> {
    pub fn cells(&self) -> [String; 5] {
        let mut cells = cells(self.change);
        let Some(origin) = &self.change.origin else { return cells };
        let origins = self.alike.iter().filter_map(|change| change.origin.as_deref());
        let locations = Locations::from_iter(origins.map(|it| (it.cpu, it.counter.as_deref())));
        let mut on = locations.to_string();
        if on.len() > MAX_ON_WIDTH && locations.cpus() > 1 {
            cells[4] = format!("{}  on {on}", cells[4]).trim_start().to_owned();
            on = format!("{} CPUs", locations.cpus());
        }
        cells[1] = format!("{on} {}", origin.what).trim_start().to_owned();
        if self.change.kind == "value" && self.alike.len() > 1 {
            let owner = Locations::from_iter([(origin.cpu, origin.counter.as_deref())]);
            cells[4] += &format!("  the largest of {}, on {owner}", self.alike.len());
        }
        cells
    }
}

fn cells(change: &Change) -> [String; 5] {
    let [before, after] = [&change.before, &change.after].map(|side| match side {
        Value::String(text) => text.clone(),
        Value::Number(number) => {
            let real = || number.as_f64().map_or_else(String::new, text::figure);
            let number = if number.is_f64() { real() } else { number.to_string() };
            format!("{number} {}", change.unit).trim_end().to_owned()
        }
        _ => "-".to_owned(),
    });
    let remark = match change.relative() {
        _ if change.regression && change.was_a_pass() => "NO LONGER PASSES".to_owned(),
        _ if change.regression && change.was_a_response() && !change.is_a_failure() => {
            "NO LONGER RESPONDS".to_owned()
        }
        _ if change.regression => "NEWLY FAILS".to_owned(),
        Some(share) => format!("{}{}%", if share < 0.0 { "" } else { "+" }, text::percent(share)),
        None => String::new(),
    };
    let remark = format!("{remark}  {}", change.caveats.join("; ")).trim().to_owned();
    [change.kind.to_owned(), change.name.clone(), before, after, remark]
}

/// What is said in place of an empty list of changes.
pub fn none(comparison: &Comparison, shown: Shown) -> String {
    let against = &comparison.against;
    match shown {
        Shown::Failures => format!("Nothing regressed from {against}."),
        Shown::All if comparison.caveats.is_empty() => format!("Nothing changed from {against}."),
        Shown::All => format!("Nothing changed from {against}, among the values that both have."),
    }
}

pub fn add_to(table: &mut Table, comparison: &Comparison, shown: Shown) {
    let rows = rows(comparison, shown);
    match rows[..] {
        [] => table.line(none(comparison, shown)),
        _ => table.row(HEADINGS),
    }
    let is_alike = |a: &Change, b: &Change| a.kind == "event" && a.cause() == b.cause();
    for alike in rows.chunk_by(|a, b| is_alike(a.change, b.change)) {
        for (position, row) in alike.iter().enumerate().take(MAX_ALIKE + 1) {
            let mut cells = row.cells();
            if position == MAX_ALIKE && alike.len() > MAX_ALIKE + 1 {
                cells[1] = format!("and {} more", alike.len() - MAX_ALIKE);
            }
            table.row(cells);
        }
    }
    if !comparison.caveats.is_empty() {
        table.line("");
    }
    comparison.caveats.iter().for_each(|caveat| table.line(caveat));
}
