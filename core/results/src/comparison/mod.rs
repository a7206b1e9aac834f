//! What changed between two results.

mod commands;
mod counts;
mod events;
mod gate;
pub(crate) mod noise;
mod rows;

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::commands::CommandComparison;
pub use self::gate::{Gate, GateResult};
pub use self::noise::{Difference, Runs};
use crate::machine::split_fact;
use crate::survey::some_of;
use crate::{Check, EventVerdict, MachineInfo, Requirement, Verdict, Verification};

/// A check's figure counts as changed when it moves by more than this fraction.
const NOTABLE_CHANGE: f64 = 0.01;

/// The differences from an earlier result.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The name of the earlier result, such as its path.
    pub against: String,
    /// Of compared commands, the later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// What differs, and every value that both results repeated.
    pub changes: Vec<Change>,
    /// Of counts: the notes of both results, and the caveats of the values that did not change.
    /// Of verdicts and surveys: the differences that are not listed as changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// What each [`Gate`] says of each row that it limits.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateResult>,
    /// What tables and caveats call the two results.
    #[serde(skip)]
    pub(crate) sides: [String; 2],
}

const SIDES: [&str; 2] = ["before", "after"];

/// A failure, or else doubt, or else a pass.
fn worst(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    verdicts.max_by_key(|&it| (it == Verdict::Fail, it != Verdict::Pass)).unwrap_or(Verdict::Pass)
}

/// One thing that differs. `null` stands for missing or undefined.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// `machine`, `verdict`, `value`, `event`, `slope`, `timing`, `failure`, `time`, `memory`, `count`
    /// or `metric`.
    pub kind: &'static str,
    /// The name of the fact, check, count or metric.
    pub name: String,
    /// The earlier value.
    pub before: Value,
    /// The later value.
    pub after: Value,
    /// The unit of both values.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unit: String,
    /// The statistics of a value that both results repeated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Box<Difference>>,
    /// Whether it passed or responded and no longer does, fails and did not, or fails a [`Gate`].
    pub regression: bool,
    /// Reasons to doubt either value, and why one is `null`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// The parts of `name`, for a check or a fact. Tables fold changes by them.
    #[serde(skip)]
    pub(crate) origin: Option<Box<Origin>>,
}

/// What changed, apart from where.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Origin {
    pub cpu: Option<u32>,
    pub counter: Option<String>,
    /// The fact, or the check with its event and figure.
    pub what: String,
}

impl Origin {
    fn of(check: &Check, figure: Option<&str>) -> Option<Box<Self>> {
        let event = check.event.as_ref().filter(|&event| *event != check.name);
        let mut what = check.name.clone();
        what.extend(event.map(|event| format!(" {event}")));
        what.extend(figure.map(|figure| format!(": {figure}")));
        Some(Box::new(Self { cpu: check.cpu, counter: check.counter.clone(), what }))
    }
}

impl Change {
    fn new(kind: &'static str, name: String, before: Value, after: Value) -> Self {
        let (unit, difference, caveats, origin) = Default::default();
        Self { kind, name, before, after, unit, difference, regression: false, caveats, origin }
    }

    /// Whether it is a verdict that was a pass.
    pub fn was_a_pass(&self) -> bool {
        self.before == json!(Verdict::Pass)
    }

    /// Whether it is a surveyed event that responded.
    pub(crate) fn was_a_response(&self) -> bool {
        self.before == json!(EventVerdict::Responds)
    }

    /// Whether it is a verdict that is now a failure.
    pub(crate) fn is_a_failure(&self) -> bool {
        self.after == json!(Verdict::Fail)
    }

    /// The relative change of a number: 0.5 is an increase of 50%.
    pub fn relative(&self) -> Option<f64> {
        let (before, after) = (self.before.as_f64()?, self.after.as_f64()?);
        Some((after - before) / before.abs()).filter(|share| share.is_finite())
    }
}

type Named = IndexMap<String, Value>;

/// The entries that differ, in the order of `after` and then of `before`.
fn differences(kind: &'static str, before: &Named, after: &Named) -> Vec<Change> {
    let names: IndexSet<_> = after.keys().chain(before.keys()).collect();
    let changes = names.into_iter().map(|name| {
        let [before, after] =
            [before, after].map(|side| side.get(name).cloned().unwrap_or_default());
        Change::new(kind, name.clone(), before, after)
    });
    changes.filter(|change| change.before != change.after).collect()
}

fn machine_changes(before: &MachineInfo, after: &MachineInfo) -> Vec<Change> {
    let [before, after] = [before, after]
        .map(|machine| machine.facts().map(|(name, value)| (name.into(), value.into())).collect());
    let mut changes = differences("machine", &before, &after);
    for change in &mut changes {
        let (cpu, fact) = split_fact(&change.name);
        change.origin = Some(Box::new(Origin { cpu, counter: None, what: fact.to_owned() }));
    }
    changes
}

type Labelled<'a> = IndexMap<String, &'a Check>;

/// The verdicts that differ, in the order of `after` and then of `before`.
fn verdict_changes(before: &Labelled<'_>, after: &Labelled<'_>) -> Vec<Change> {
    let missing = before.iter().filter(|(label, _)| !after.contains_key(*label));
    let changes = after.iter().chain(missing).filter_map(|(label, check)| {
        let [old, new] = [before, after].map(|side| side.get(label).map(|check| check.verdict));
        (old != new).then(|| Change {
            regression: old == Some(Verdict::Pass) || new == Some(Verdict::Fail),
            origin: Origin::of(check, None),
            ..Change::new("verdict", label.clone(), json!(old), json!(new))
        })
    });
    changes.collect()
}

/// Some checks run on only one core of each type and package. Takes the other cores' earlier
/// results of those out, and says so.
fn drop_what_others_ran(before: &mut Labelled<'_>, after: &Verification) -> Option<String> {
    let ran: HashSet<_> = after.checks.iter().map(|check| (&check.name, check.cpu)).collect();
    let names: HashSet<_> = ran.iter().map(|&(name, _)| name).collect();
    let checked: HashSet<_> = after.with(Verdict::Pass).filter_map(|check| check.cpu).collect();
    let mut dropped = IndexSet::new();
    before.retain(|_, check| {
        let is_left_out = after.complete
            && check.cpu.is_some_and(|cpu| checked.contains(&cpu))
            && names.contains(&check.name)
            && !ran.contains(&(&check.name, check.cpu));
        dropped.extend(is_left_out.then_some(check.name.as_str()));
        !is_left_out || check.verdict == Verdict::Fail
    });
    let names = Vec::from_iter(dropped).join(", ");
    (!names.is_empty())
        .then(|| format!("These ran on fewer CPUs, and are compared only there: {names}."))
}

/// The figures that both have, and that moved. An intercept is near 0 and differs in every run, so
/// it is left out.
fn figure_changes(before: &Labelled<'_>, after: &Labelled<'_>) -> Vec<Change> {
    let mut changes = Vec::new();
    for (label, check) in after {
        let Some(earlier) = before.get(label) else { continue };
        for (name, &new) in check.values.iter().filter(|(name, _)| !name.ends_with("_intercept")) {
            let (Some(&Some(old)), Some(new)) = (earlier.values.get(name), new) else { continue };
            if new.is_finite() && ((new - old) / old).abs() > NOTABLE_CHANGE {
                let change =
                    Change::new("value", format!("{label}: {name}"), json!(old), json!(new));
                changes.push(Change { origin: Origin::of(check, Some(name)), ..change });
            }
        }
    }
    changes
}

impl Comparison {
    fn new(against: &str, changes: Vec<Change>, caveats: Vec<String>) -> Self {
        let (against, sides) = (against.to_owned(), SIDES.map(String::from));
        Self { against, subject: None, changes, caveats, gates: Vec::new(), sides }
    }

    /// Compares verdicts and surveys. A check that is missing from `after` no longer passes, unless
    /// that run left it to other CPUs.
    pub fn of_checks(against: &str, before: &Verification, after: &Verification) -> Self {
        let [mut old, new]: [Labelled<'_>; 2] =
            [before, after].map(|run| run.labels().into_iter().zip(&run.checks).collect());
        let caveats = Vec::from_iter(drop_what_others_ran(&mut old, after));
        let mut changes = machine_changes(&before.machine, &after.machine);
        changes.extend(verdict_changes(&old, &new));
        changes.extend(figure_changes(&old, &new));
        let mut comparison = Self::new(against, changes, caveats);
        comparison.add_events(before, after);
        comparison
    }

    /// Judges the later of two compared verifications, ignoring failures that are not new.
    ///
    /// A regression fails. Without one, the run passes if it is complete, has a pass, and meets
    /// the requirements. Lost passes and unmet requirements are added to its `unmet`, so that
    /// they also fail in KTAP and JUnit.
    pub fn judge(&self, after: &mut Verification, requirements: &[Requirement]) -> Verdict {
        let already_unmet = after.unmet.len();
        after.require(requirements);
        let is_met = after.unmet.len() == already_unmet;
        let lost = self.regressions().filter(|it| it.was_a_pass() || it.was_a_response());
        let (events, checks): (Vec<_>, Vec<_>) = lost.partition(|it| it.kind == "event");
        let against = &self.against;
        after
            .unmet
            .extend(checks.iter().map(|it| format!("{}, which passed in {against}", it.name)));
        if !events.is_empty() {
            let names = some_of(events.iter().map(|it| &*it.name));
            after.unmet.push(format!("{names}, which passed or responded in {against}"));
        }
        match self.regressions().next() {
            Some(_) => Verdict::Fail,
            None if after.has_success() && is_met && after.complete => Verdict::Pass,
            None => Verdict::Inconclusive,
        }
    }

    /// The checks and events that passed or responded and no longer do, or that fail and did not.
    pub fn regressions(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.regression)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(checks: &[(&str, u32)]) -> Verification {
        let pass = |&(name, cpu)| Check { cpu: Some(cpu), ..Check::new(name, Verdict::Pass) };
        Verification::new(MachineInfo::default(), checks.iter().map(pass).collect())
    }

    #[test]
    fn a_check_that_is_left_to_another_core_is_no_regression_but_a_lost_core_or_check_is() {
        let before = run(&[("stop", 0), ("llc", 0), ("stop", 1), ("llc", 1)]);
        let compare = |after| Comparison::of_checks("old", &before, &run(after));
        let folded = compare(&[("stop", 0), ("llc", 0), ("stop", 1)]);
        assert_eq!((folded.changes.len(), folded.caveats.len()), (0, 1));
        assert_eq!(compare(&[("stop", 0), ("llc", 0)]).regressions().count(), 2);
        assert_eq!(compare(&[("stop", 0), ("stop", 1)]).regressions().count(), 2);
    }
}
