//! The verdicts of `verify`, of `survey` and of a bare-metal run.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{EventVerdict, Evidence, MachineInfo, SurveyedEvent, Verdict, is_default};

/// The verdicts of one run on one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// Where it ran.
    #[serde(default)]
    pub machine: MachineInfo,
    /// False if the run was interrupted or its log is cut short, so that checks may be missing.
    #[serde(default = "complete_unless_marked")]
    pub complete: bool,
    /// A description of each requirement that was not met. See [`Self::require`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub unmet: Vec<String>,
    /// Remarks on the whole result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// One entry for each check on each CPU and counter.
    pub checks: Vec<Check>,
    /// One entry for each event of a survey on each CPU.
    #[serde(default, skip_serializing_if = "is_default")]
    pub events: Vec<SurveyedEvent>,
}

fn complete_unless_marked() -> bool {
    true
}

/// One check on one CPU and counter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The check's name.
    pub name: String,
    /// The CPU, if checks ran on each of several.
    pub cpu: Option<u32>,
    /// The counter, such as `pmc2` or `fixed0`, where the adapter can choose one.
    pub counter: Option<String>,
    /// The event that was judged, and that `points` holds the counts of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub event: Option<String>,
    /// Whether it tests a hardware counter, as opposed to a software event.
    #[serde(default)]
    pub hardware: bool,
    /// The verdict.
    pub verdict: Verdict,
    /// Why it did not pass.
    pub why: Option<String>,
    /// Named figures, such as `page-faults_slope`. `None` is undefined.
    #[serde(default)]
    pub values: IndexMap<String, Option<f64>>,
    /// The size and the count of each run.
    #[serde(default)]
    pub points: Vec<(u64, u64)>,
    /// The count that each unit of size must add, where that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expected_slope: Option<f64>,
    /// Whether it was skipped because a hypervisor withholds the event, which is then distrusted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withheld: bool,
    /// For a failure, what a vendor needs to reproduce it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Option<Box<Evidence>>,
}

impl Check {
    /// A check with only a name and a verdict.
    pub fn new(name: impl Into<String>, verdict: Verdict) -> Self {
        Self {
            name: name.into(),
            cpu: None,
            counter: None,
            event: None,
            hardware: false,
            verdict,
            why: None,
            values: IndexMap::new(),
            points: Vec::new(),
            expected_slope: None,
            withheld: false,
            evidence: None,
        }
    }

    /// The CPU and the counter, as in `cpu3.pmc0`. Empty if there is neither.
    pub fn location(&self) -> String {
        let cpu = self.cpu.map(|cpu| format!("cpu{cpu}"));
        cpu.into_iter().chain(self.counter.clone()).join(".")
    }

    /// The name and value of each figure that is a defined slope.
    pub(crate) fn slopes(&self) -> impl Iterator<Item = (&str, f64)> {
        let slopes = self.values.iter().filter(|(name, _)| name.ends_with("_slope"));
        slopes.filter_map(|(name, &slope)| Some((&**name, slope?)))
    }
}

impl Verification {
    /// A complete run.
    pub fn new(machine: MachineInfo, checks: Vec<Check>) -> Self {
        let (unmet, notes, events) = Default::default();
        Self { machine, complete: true, unmet, notes, checks, events }
    }

    /// The checks with this verdict.
    pub fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.verdict == verdict)
    }

    /// The verdict on the whole run: inconclusive if nothing failed, but it was cut short, a
    /// requirement is unmet, or nothing passed or responded.
    pub fn verdict(&self) -> Verdict {
        let failed_event = self.events_with(EventVerdict::Fail).next();
        if self.with(Verdict::Fail).next().is_some() || failed_event.is_some() {
            Verdict::Fail
        } else if self.has_success() && self.complete && self.unmet.is_empty() {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }

    /// Whether a check passed, or a surveyed event passed or responded.
    pub(crate) fn has_success(&self) -> bool {
        self.with(Verdict::Pass).next().is_some() || self.events.iter().any(|it| it.verdict.works())
    }

    /// Whether a hardware counter gave a known answer, in a check or a survey.
    pub fn verifies_hardware(&self) -> bool {
        self.with(Verdict::Pass).any(|check| check.hardware)
            || self.events_with(EventVerdict::Pass).any(|event| event.hardware)
    }

    /// A distinct name for each check, as in `cpu3.pmc0.cycles`, that is the same in every run.
    pub fn labels(&self) -> Vec<String> {
        let plain = |check: &Check| match check.location() {
            location if location.is_empty() => check.name.clone(),
            location => format!("{location}.{}", check.name),
        };
        let uses = self.checks.iter().map(plain).counts();
        let (mut labels, mut copies) = (IndexSet::new(), IndexMap::new());
        for check in &self.checks {
            let mut stem = plain(check);
            if let Some(event) = check.event.as_ref().filter(|_| uses[&stem] > 1) {
                stem = format!("{stem}.{event}");
            }
            let mut label = stem.clone();
            let copy = copies.entry(stem.clone()).or_insert(1_usize);
            while labels.contains(&label) {
                *copy += 1;
                label = format!("{stem}.{copy}");
            }
            labels.insert(label);
        }
        labels.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(checks: &[(&str, Verdict)]) -> Verification {
        let checks = checks.iter().map(|&(name, verdict)| Check::new(name, verdict));
        Verification::new(MachineInfo::default(), checks.collect())
    }

    #[test]
    fn only_a_finished_run_with_a_pass_and_no_failure_succeeds() {
        let mut run = of(&[("a", Verdict::Pass), ("b", Verdict::Skip)]);
        assert_eq!(run.verdict(), Verdict::Pass);
        run.complete = false;
        assert_eq!(run.verdict(), Verdict::Inconclusive);
        assert_eq!(of(&[("b", Verdict::Skip)]).verdict(), Verdict::Inconclusive);
        assert_eq!(of(&[("a", Verdict::Pass), ("b", Verdict::Fail)]).verdict(), Verdict::Fail);
    }

    #[test]
    fn no_two_checks_share_a_label() {
        let mut run = of(&[("a", Verdict::Pass); 4]);
        run.checks[0].counter = Some("pmc0".into());
        run.checks[1].event = Some("cycles".into());
        assert_eq!(run.labels(), ["pmc0.a", "a.cycles", "a", "a.2"]);
    }
}
