//! What changed between two results of counts. A value that cannot be set beside the other is `null`.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::json;

use super::gate::{PEAK_MEMORY, TIMES};
use super::noise::ROUNDING;
use super::rows::{Row, rows};
use super::{
    Change, CommandComparison, Comparison, Difference, Gate, GateResult, SIDES, machine_changes,
    worst,
};
use crate::doubts::Doubts;
use crate::{Absence, Caveat, Failure, History, Number, Reason, Sample, Usage, Verdict};

const FAILURE: &str = "failure";
/// The kernel gives a program the peak of the process that it replaced, if that is higher.
const HIDDEN_PEAK: &str = "too small to tell from that of the process that starts the command";
/// Two parts of runs are equally long if their times differ by less than this share, plus the
/// seconds by which the scheduler may delay the end of one.
const SAME_LENGTH: f64 = 0.02;
const LATENESS: f64 = 0.005;
/// A shell exits with 128 plus the number of the signal that killed its child.
const KILLED_STATUSES: RangeInclusive<i32> = 129..=192;

/// What all the scopes of one run share.
#[derive(Clone, Default)]
struct Facts {
    /// Elapsed, user and system.
    times: [Option<f64>; 3],
    duration_spread: Option<f64>,
    usages: Vec<Usage>,
    repeats: Option<u32>,
    failure: Option<Failure>,
    starts_late: bool,
}

impl Facts {
    fn of_runs(history: &History) -> Vec<Self> {
        let mut runs =
            vec![Self { repeats: history.run.repeats, ..Self::default() }; history.runs()];
        for ((run, _), part) in &history.parts {
            let facts = &mut runs[*run];
            for (known, time) in facts.times.iter_mut().zip(history.times(*run, part)) {
                *known = known.iter().copied().chain(time).reduce(f64::max);
            }
            if let Some(whole) = part.whole.as_ref().filter(|_| facts.usages.is_empty()) {
                (facts.duration_spread, facts.usages) = (whole.duration_spread, whole.runs.clone());
            }
            let heading = part.whole.as_ref().or(part.summed().map(|it| &it.heading));
            facts.failure = facts.failure.take().or_else(|| heading?.failure.clone());
            facts.starts_late |= history.starts_late(*run, part);
        }
        runs
    }

    /// The row for one of [`TIMES`].
    fn time(&self, index: usize) -> Row {
        let time = |usage: &Usage| [usage.duration, usage.user_time, usage.system_time][index];
        Row {
            value: self.times[index].map(Number::Real),
            unit: "s".to_owned(),
            runs: self.usages.iter().map(time).collect(),
            spread: self.duration_spread.filter(|_| index == 0),
            ..Row::named(TIMES[index])
        }
    }

    /// The hidden peaks are the lowest ones, so the others alone would give too high a value.
    fn peak_memory(&self) -> Row {
        let runs = Vec::from_iter(self.usages.iter().map(|it| Some(it.peak_memory? as f64)));
        let mean = runs.iter().copied().sum::<Option<f64>>().map(|sum| sum / runs.len() as f64);
        let why = mean.is_none().then(|| Reason::new(None, HIDDEN_PEAK));
        let (value, unit) = (mean.map(Number::Real), "B".to_owned());
        Row { value, unit, why, runs, ..Row::named(PEAK_MEMORY) }
    }

    /// Why the counts are not those of a whole run that succeeded.
    fn shortfall(&self) -> Option<String> {
        let late = || self.starts_late.then(|| "the first intervals are missing".to_owned());
        self.failure.as_ref().map(ToString::to_string).or_else(late)
    }

    /// Whether two runs cover the same work, or else the same length of time.
    fn is_like(&self, other: &Self) -> bool {
        let is_a_window = self.starts_late || self.failure == Some(Failure::Timeout);
        let is_as_long = (self.times[0].zip(other.times[0]))
            .is_some_and(|(own, other)| (own - other).abs() <= SAME_LENGTH * own + LATENESS);
        let was_killed = match self.failure {
            Some(Failure::Status { code }) => KILLED_STATUSES.contains(&code),
            ref failure => matches!(failure, Some(Failure::Signal { .. })),
        };
        (&self.failure, self.starts_late) == (&other.failure, other.starts_late)
            && !was_killed
            && (is_as_long || !is_a_window)
    }
}

/// The comparison so far.
struct Changes<'a> {
    changes: Vec<Change>,
    sides: &'a [String; 2],
    /// Each gate, and the rows that it limits.
    gates: Vec<(&'a Gate, Vec<Limited>)>,
    /// Of each side, about the rows that are not listed.
    unlisted: [Doubts; 2],
}

struct Limited {
    row: Change,
    /// Where it is among the changes, if it is listed.
    position: Option<usize>,
    location: String,
    is_count: bool,
    is_of_a_core_type: bool,
    /// Whether it is a count of user mode, for a gate that names no mode.
    is_stand_in: bool,
}

impl Changes<'_> {
    fn compare(
        &mut self,
        kind: &'static str,
        location: &str,
        mut rows: [Row; 2],
        runs: &[Facts; 2],
    ) {
        for (row, run) in rows.iter_mut().zip(runs) {
            match run.shortfall() {
                Some(cause) if !runs[0].is_like(&runs[1]) => row.withhold(cause),
                Some(cause) => row.caveats.push(Caveat::Note { text: cause.into() }),
                None => {}
            }
        }
        let [before, after] = &mut rows;
        before.convert_for(after);
        let is_same = match (before.value, after.value) {
            (Some(Number::Whole(before)), Some(Number::Whole(after))) => before == after,
            (Some(before), Some(after)) => {
                (before.as_f64() - after.as_f64()).abs() <= ROUNDING * before.as_f64().abs()
            }
            (before, after) => before == after,
        };
        let statistics = before.statistics(runs[0].repeats).zip(after.statistics(runs[1].repeats));
        let difference = statistics.and_then(|(before, after)| Difference::new(before, after));
        let is_listed = !is_same || difference.is_some();
        if !is_listed {
            for (row, unlisted) in rows.iter().zip(&mut self.unlisted) {
                row.doubts().for_each(|it| unlisted.note(&row.name, it, || location.to_owned()));
            }
        }
        let [earlier, later] = rows.each_ref().map(|row| {
            let why = row.why.as_deref().map(str::to_owned);
            Vec::from_iter(why.into_iter().chain(row.caveats.iter().map(Caveat::to_string)))
        });
        let caveats = self.attributed([earlier, later]);
        let [before, after] = rows;
        let [before_value, after_value] = [before.value, after.value].map(|value| json!(value));
        let shown = if after.value.is_some() { after } else { before };
        let name = format!("{location} {}", shown.name).trim_start().to_owned();
        let (unit, difference) = (shown.unit.clone(), difference.map(Box::new));
        let change = Change {
            unit,
            difference,
            caveats,
            ..Change::new(kind, name, before_value, after_value)
        };
        for (gate, rows) in
            self.gates.iter_mut().filter(|(gate, _)| shown.is_limited_by(gate, kind))
        {
            rows.push(Limited {
                row: change.clone(),
                position: is_listed.then_some(self.changes.len()),
                location: location.to_owned(),
                is_count: kind == "count",
                is_of_a_core_type: shown.is_of_a_core_type,
                is_stand_in: kind == "count" && !gate.has_modes_of(&shown.subject),
            });
        }
        self.changes.extend(is_listed.then_some(change));
    }

    /// The lines of both sides, each after the side that has it.
    fn attributed(&self, lines: [Vec<String>; 2]) -> Vec<String> {
        let [earlier, later] = lines.map(IndexSet::<_>::from_iter);
        // Commands are counted alike, so of them it goes without saying.
        let both = if *self.sides == SIDES { "both: " } else { "" };
        let both = earlier.intersection(&later).map(|line| format!("{both}{line}"));
        let [before, after] = self.sides;
        both.chain(earlier.difference(&later).map(|line| format!("{before}: {line}")))
            .chain(later.difference(&earlier).map(|line| format!("{after}: {line}")))
            .collect()
    }

    /// Judges the rows of each gate, and marks those that fail. A command that fails passes none.
    fn judge(&mut self, has_failures: bool) -> Vec<GateResult> {
        let mut results = Vec::new();
        for (gate, rows) in &self.gates {
            let has_values = |it: &Limited| !it.row.before.is_null() && !it.row.after.is_null();
            let by_location = rows.iter().into_group_map_by(|row| &row.location);
            // A sum stands for its core types, and a program need not have run on every type.
            let is_needed = |row: &&Limited| {
                let rank = |it: &Limited| (it.is_stand_in, it.is_of_a_core_type);
                let stands_for_it = |other: &&Limited| match row.is_count {
                    true => rank(other) < rank(row),
                    false => row.is_of_a_core_type && has_values(other) && !has_values(row),
                };
                !by_location[&row.location].iter().any(stands_for_it)
            };
            for Limited { row, position, .. } in rows.iter().filter(is_needed) {
                let mut result = gate.judge(row);
                if has_failures && result.verdict == Verdict::Pass {
                    let why = "the command failed in some or all of its runs".to_owned();
                    result = gate.result(&row.name, Verdict::Inconclusive, why);
                }
                if let Some(position) = position {
                    self.changes[*position].regression |= result.verdict == Verdict::Fail;
                }
                results.push(result);
            }
            if rows.is_empty() {
                let why = "it is not recorded in both results".to_owned();
                results.push(gate.result(gate.name(), Verdict::Inconclusive, why));
            }
        }
        results
    }

    fn compare_runs(&mut self, location: &str, runs: &[Facts; 2]) {
        if runs.iter().any(|run| run.failure.is_some()) && !runs[0].is_like(&runs[1]) {
            let ending = |run: &Facts| run.failure.as_ref().map(Failure::to_string);
            let [before, after] = runs.each_ref().map(|run| json!(ending(run)));
            let name = format!("{location} command").trim_start().to_owned();
            let caveats = vec![match runs.each_ref().map(|run| (&run.failure, run.times[0])) {
                [(Some(Failure::Timeout), Some(one)), (Some(Failure::Timeout), Some(other))] => {
                    format!(
                        "runs of different lengths, {one:.3} s and {other:.3} s, are not compared"
                    )
                }
                _ => "a run that was cut short is not compared".to_owned(),
            }];
            self.changes.push(Change { caveats, ..Change::new(FAILURE, name, before, after) });
        }
        for index in 0..TIMES.len() {
            if runs.iter().all(|run| run.times[index].is_some()) {
                self.compare("time", location, runs.each_ref().map(|run| run.time(index)), runs);
            }
        }
        // Only a command that was counted whole has its times, and its memory with them.
        if runs.iter().all(|run| !run.usages.is_empty() && run.times[1].is_some()) {
            self.compare("memory", location, runs.each_ref().map(Facts::peak_memory), runs);
        }
    }

    fn compare_scopes(&mut self, location: &str, totals: &[Sample; 2], runs: &[Facts; 2]) {
        let sides = totals.each_ref().map(rows);
        let in_any_mode = sides.each_ref().map(|rows| {
            HashMap::<_, _>::from_iter(
                rows.iter().map(|(id, row)| ((id.kind, &id.what), &row.name)),
            )
        });
        for id in IndexSet::<_>::from_iter(sides[1].keys().chain(sides[0].keys())) {
            let row = |side: usize| {
                sides[side].get(id).cloned().unwrap_or_else(|| {
                    let why = match in_any_mode[side].get(&(id.kind, &id.what)) {
                        Some(name) if id.copy == 0 => Reason::detailed(
                            Absence::NotRecorded,
                            format_args!("{name} counts other modes"),
                        ),
                        _ => Absence::NotRecorded.into(),
                    };
                    sides[1 - side][id].absent(why)
                })
            };
            self.compare(id.kind, location, [row(0), row(1)], runs);
        }
    }
}

impl Comparison {
    /// Compares the machines, times, counts and metrics of two results, run by run in their order.
    ///
    /// An earlier value is converted to the later one's unit. A value is `null`, with a caveat that
    /// says why, if that cannot be done, if it was counted in other modes, or if its run was cut
    /// short. See [`History::totals`] for intervals.
    pub fn of_counts(against: &str, before: &History, after: &History) -> Self {
        Self::of_gated_counts(against, before, after, &[])
    }

    /// Likewise, and judges the changes by the gates. See [`Self::verdict`].
    pub fn of_gated_counts(
        against: &str,
        before: &History,
        after: &History,
        gates: &[Gate],
    ) -> Self {
        Self::of_sides(against, SIDES.map(String::from), [before, after], gates)
    }

    pub(super) fn of_sides(
        against: &str,
        sides: [String; 2],
        histories @ [before, after]: [&History; 2],
        gates: &[Gate],
    ) -> Self {
        let runs = before.runs().max(after.runs());
        let facts = histories.map(Facts::of_runs);
        let changes = machine_changes(&before.run.machine, &after.run.machine);
        let gates = gates.iter().map(|gate| (gate, Vec::new())).collect();
        let mut found = Changes { changes, sides: &sides, gates, unlisted: Default::default() };
        let mut keys = IndexSet::<_>::from_iter(after.parts.keys().chain(before.parts.keys()));
        keys.sort_by_key(|(run, _)| *run);
        for (run, keys) in &keys.into_iter().chunk_by(|(run, _)| *run) {
            let facts = facts.each_ref().map(|runs| runs.get(run).cloned().unwrap_or_default());
            let of_run = match after.run.commands.is_empty() {
                true => (runs > 1).then(|| format!("run {}", run + 1)),
                false => Some(CommandComparison::label(run)),
            };
            found.compare_runs(of_run.as_deref().unwrap_or(""), &facts);
            for key @ (_, (scope, cgroup)) in keys {
                let totals = histories.map(|history| {
                    history.parts.get(key).map(|part| history.total(run, part)).unwrap_or_default()
                });
                let names = [of_run.as_deref(), scope.as_deref(), cgroup.as_deref()];
                found.compare_scopes(&names.iter().flatten().dedup().join(" "), &totals, &facts);
            }
        }
        let lines = [0, 1].map(|side| {
            let notes = histories[side].run.notes.iter().cloned();
            notes.chain(found.unlisted[side].take_rest()).collect()
        });
        let mut failures = facts.iter().flatten().filter_map(|run| run.failure.as_ref());
        let has_failures = failures.any(|failure| *failure != Failure::Timeout)
            || histories.iter().any(|history| history.run.failed_runs > 0);
        let (caveats, gates) = (found.attributed(lines), found.judge(has_failures));
        Self { gates, sides: sides.clone(), ..Self::new(against, found.changes, caveats) }
    }

    /// Of counts: a failure if a gate failed. Otherwise it is inconclusive if a gate is, or if a
    /// [command failed](Self::has_failed_run).
    pub fn verdict(&self) -> Verdict {
        let of_command = self.has_failed_run().then_some(Verdict::Inconclusive);
        worst(self.gates.iter().map(|gate| gate.verdict).chain(of_command))
    }

    /// Whether a command failed, so that the values of its run were not compared.
    pub fn has_failed_run(&self) -> bool {
        self.changes.iter().any(|change| change.kind == FAILURE)
    }
}
