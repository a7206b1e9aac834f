//! Compared counts for people: the rows and sentences that the table, Markdown and the page share.

use itertools::Itertools;

use super::columns::Table;
use super::quantity::Unit;
use super::{Shown, changes};
use crate::comparison::noise::{CONFIDENCE, signed};
use crate::{Change, CommandComparison, Comparison, GateResult, Number, Run, Runs, Verdict};

/// The columns between the name and the remarks hold numbers.
pub const NUMBERS: std::ops::Range<usize> = 1..5;

/// One comparison, or those of several commands with the first.
#[derive(Clone, Copy)]
pub struct Sheet<'a> {
    pub run: Option<&'a Run>,
    pub comparisons: &'a [Comparison],
}

impl<'a> From<&'a Comparison> for Sheet<'a> {
    fn from(comparison: &'a Comparison) -> Self {
        Self { run: None, comparisons: std::slice::from_ref(comparison) }
    }
}

impl<'a> From<&'a CommandComparison> for Sheet<'a> {
    fn from(commands: &'a CommandComparison) -> Self {
        Self { run: Some(&commands.run), comparisons: &commands.comparisons }
    }
}

impl<'a> Sheet<'a> {
    /// Each command with its letter.
    pub fn commands(self) -> impl Iterator<Item = (String, &'a str)> {
        let commands = self.run.into_iter().flat_map(|run| &run.commands).enumerate();
        commands.map(|(position, command)| (CommandComparison::label(position), &**command))
    }

    /// What the values are, then the caveats and notes, each once.
    pub fn notes(self) -> Vec<String> {
        let changes = self.comparisons.iter().flat_map(|comparison| &comparison.changes);
        let differences = changes.filter_map(|change| change.difference.as_deref());
        let sides = Vec::from_iter(differences.flat_map(|it| [&it.before, &it.after]));
        let method = sides.iter().map(|runs| runs.count).max().map(|most| {
            let center = if sides.iter().all(|it| it.median.is_some()) { "median" } else { "mean" };
            let up_to = if sides.iter().all(|runs| runs.count == most) { "" } else { "up to " };
            let runs = if self.run.is_some() { "interleaved runs" } else { "runs" };
            format!(
                "Values with ± are the {center} of {up_to}{most} {runs}, and their standard deviation."
            )
        });
        let caveats = self.comparisons.iter().flat_map(|comparison| &comparison.caveats);
        let notes = caveats.chain(self.run.into_iter().flat_map(|run| &run.notes));
        method.into_iter().chain(notes.unique().cloned()).collect()
    }
}

pub fn headings(comparison: &Comparison) -> [String; 6] {
    let has_intervals = comparison.changes.iter().any(|change| change.difference.is_some());
    let interval = has_intervals.then(|| format!("{}% interval", 100.0 * CONFIDENCE));
    let [before, after] = comparison.sides.clone();
    ["name".into(), before, after, "change".into(), interval.unwrap_or_default(), String::new()]
}

/// The rows, each with the change that it shows.
pub fn rows(comparison: &Comparison) -> impl Iterator<Item = (&Change, [String; 6])> {
    changes::rows(comparison, Shown::All).into_iter().map(|row| {
        let change = row.change;
        if !change.before.is_string() && !change.after.is_string() {
            return (change, cells(change));
        }
        let [kind, name, before, after, remark] = row.cells();
        let name = if change.origin.is_some() { format!("{kind} {name}") } else { name };
        (change, [name, before, after, String::new(), String::new(), remark])
    })
}

/// Both values in one unit, unless the smaller would vanish in it.
fn quantities(values: [f64; 2], unit: &str, is_exact: bool) -> [String; 2] {
    let largest = values[0].abs().max(values[1].abs());
    let unit = match unit {
        "" if largest >= 1e6 && !is_exact => Unit::of_many_events(),
        _ => Unit::new(unit),
    };
    let (_, step) = unit.real(largest);
    values.map(|value| {
        let digits = match value.abs() {
            size if size < largest / 100.0 || unit.names().count() == 1 => match value {
                0.0.. => unit.count(Number::Real(value)),
                _ => unit.real(value),
            },
            _ => unit.real_in(value, step),
        };
        unit.text(digits).trim_end().to_owned()
    })
}

fn spread(runs: &Runs, unit: &str) -> String {
    match runs.deviation / runs.center().abs() {
        _ if runs.center() == 0.0 => quantities([runs.deviation; 2], unit, false)[0].clone(),
        share @ 1.0.. => format!("{:.0}%", 100.0 * share),
        share @ 0.001.. => format!("{:.1}%", 100.0 * share),
        share => signed(share).trim_start_matches('+').to_owned(),
    }
}

fn cells(change: &Change) -> [String; 6] {
    let (mut amount, mut interval, mut remarks) = (String::new(), String::new(), Vec::new());
    let [before, after] = if let Some(difference) = &change.difference {
        let [before, after] = [&difference.before, &difference.after];
        let with_sign = |value: f64| match difference.relative {
            true => signed(value),
            false => {
                let [quantity, _] = quantities([value; 2], &change.unit, false);
                if value > 0.0 { format!("+{quantity}") } else { quantity }
            }
        };
        let [low, high] = difference.interval.map(with_sign);
        amount = with_sign(difference.change);
        interval = format!("{low} to {high}");
        let is_time = change.kind == "time" && change.name.ends_with("elapsed");
        remarks.push(match (difference.noise, difference.change > 0.0, is_time) {
            (true, ..)
                if [before, after].iter().all(|it| it.deviation == 0.0)
                    && difference.change == 0.0 =>
            {
                "the same"
            }
            (true, ..) => "noise",
            (false, true, true) => "slower",
            (false, false, true) => "faster",
            (false, true, false) => "higher",
            (false, false, false) => "lower",
        });
        let [one, other] = quantities([before.center(), after.center()], &change.unit, false);
        [
            format!("{one} ± {}", spread(before, &change.unit)),
            format!("{other} ± {}", spread(after, &change.unit)),
        ]
    } else {
        amount.extend(change.relative().map(signed));
        let sides = [&change.before, &change.after];
        let texts = quantities(sides.map(|side| side.as_f64().unwrap_or(0.0)), &change.unit, true);
        [0, 1].map(|side| if sides[side].is_null() { "-".to_owned() } else { texts[side].clone() })
    };
    remarks.extend(change.regression.then_some("OVER THE LIMIT"));
    remarks.extend(change.caveats.iter().map(String::as_str));
    [change.name.clone(), before, after, amount, interval, remarks.join("; ")]
}

/// Which of two commands is faster, in a sentence.
pub fn conclusion(comparison: &Comparison) -> Option<String> {
    let elapsed = comparison.changes.iter().find(|it| it.kind == "time" && it.name == "elapsed");
    let difference = comparison.subject.as_ref().and(elapsed?.difference.as_deref())?;
    let [first, later] = &comparison.sides;
    let times = |ratio: f64| format!("{ratio:.0$}", if ratio < 1.1 { 3 } else { 2 });
    Some(match 1.0 + difference.change {
        _ if difference.noise => {
            format!("The difference in elapsed time between {first} and {later} is noise.")
        }
        ratio @ ..1.0 => format!("{later} is {} times as fast as {first}.", times(1.0 / ratio)),
        ratio => format!("{later} is slower: it takes {} times as long as {first}.", times(ratio)),
    })
}

/// A gate's verdict as a word, and the rest of its line.
pub fn gate_line(comparison: &Comparison, result: &GateResult) -> (&'static str, String) {
    let word = match result.verdict {
        Verdict::Pass => "pass",
        Verdict::Fail => "FAIL",
        Verdict::Skip | Verdict::Inconclusive => "NOT VERIFIED",
    };
    let side = comparison.subject.as_ref().map(|_| format!(" for {}", comparison.sides[1]));
    (word, format!("{}{}: {}", gate_name(result), side.unwrap_or_default(), result.why))
}

/// The gate, and its row if that has another name.
pub fn gate_name(GateResult { gate, name, .. }: &GateResult) -> String {
    let is_named = gate.strip_prefix(name).is_some_and(|rest| rest.starts_with(['<', '>']));
    if is_named { gate.clone() } else { format!("{gate} on {name}") }
}

/// The lines that end the table: the conclusions, and what each gate says.
pub fn summary(sheet: Sheet<'_>) -> Vec<String> {
    let gates = sheet.comparisons.iter().flat_map(|comparison| {
        let lines = comparison.gates.iter().map(|result| gate_line(comparison, result));
        lines.map(|(word, line)| format!("{word}: {line}"))
    });
    sheet.comparisons.iter().filter_map(conclusion).chain(gates).collect()
}

pub fn table(sheet: Sheet<'_>) -> Table {
    let mut paragraphs = Vec::new();
    let lines = |lines: Vec<String>| lines.into_iter().map(|line| vec![line]).collect_vec();
    paragraphs
        .push(lines(sheet.commands().map(|(it, command)| format!("{it}: {command}")).collect()));
    for comparison in sheet.comparisons {
        let mut rows = Vec::from_iter(rows(comparison).map(|(_, cells)| cells));
        if rows.is_empty() {
            paragraphs.push(lines(vec![changes::none(comparison, Shown::All)]));
            continue;
        }
        for column in [1, 2] {
            align_before(" ± ", &mut rows, column);
        }
        align_before("\n", &mut rows, 3);
        align_before(" to ", &mut rows, 4);
        rows.insert(0, headings(comparison).map(|heading| heading.to_uppercase()));
        let has_intervals = !rows[0][4].is_empty();
        let columns = |cells: [String; 6]| {
            let cells = cells.into_iter().enumerate();
            cells.filter(|&(at, _)| at != 4 || has_intervals).map(|(_, cell)| cell).collect_vec()
        };
        paragraphs.push(rows.into_iter().map(columns).collect());
    }
    paragraphs.extend([sheet.notes(), summary(sheet)].map(lines));
    let mut table = Table::default();
    for (position, rows) in paragraphs.into_iter().filter(|rows| !rows.is_empty()).enumerate() {
        if position > 0 {
            table.line("");
        }
        rows.into_iter().for_each(|cells| table.row(cells));
    }
    table
}

/// Indents the numbers of a column so that they end together, at the mark or else with their cell.
fn align_before(mark: &str, rows: &mut [[String; 6]], column: usize) {
    let width = |cell: &str| {
        let is_number = cell.starts_with(|first: char| "+-".contains(first) || first.is_numeric());
        let width = cell.split(mark).next().unwrap_or(cell).chars().count();
        (is_number && width <= 26).then_some(width)
    };
    let widest = rows.iter().filter_map(|cells| width(&cells[column])).max().unwrap_or(0);
    for cell in rows.iter_mut().map(|cells| &mut cells[column]) {
        cell.insert_str(0, &" ".repeat(widest - width(cell).unwrap_or(widest)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_values_share_a_readable_unit() {
        let shown = |values, unit| quantities(values, unit, false);
        assert_eq!(shown([0.012_34, 0.0009], "s"), ["12.34 ms", "0.900 ms"]);
        assert_eq!(shown([1500.0, 0.0025], "msec"), ["1.500 s", "2.50 µs"]);
        assert_eq!(shown([3.0 * 1_048_576.0, 0.0], "B"), ["3.00 MiB", "0 B"]);
        assert_eq!(shown([1_234_567_890.0, 98_760.0], ""), ["1.23 G", "98.76 k"]);
        assert_eq!(shown([4177.0, -2.5], ""), ["4,177", "-2.50"]);
        assert_eq!(quantities([1e6, 1_000_002.0], "", true), ["1,000,000", "1,000,002"]);
    }
}
