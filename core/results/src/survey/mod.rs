//! What a survey found: each event's verdict, and its slope under each workload.

mod copies;

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use truecount_core::catalog::Catalog;
use truecount_core::event::CorePmu;
use truecount_core::verdict::Response;
use truecount_import::Sources;

use crate::{Check, Evidence, Verdict, Verification, is_default};

/// A sentence names this many events, and counts the rest.
const MAX_NAMED: usize = 12;

/// What a survey concludes about an event. They sort with failures first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventVerdict {
    /// It has known answers, and gives a wrong one.
    Fail,
    /// It has known answers, and gives them.
    Pass,
    /// It has no known answer, and some workload moves it.
    Responds,
    /// It has no known answer, and no workload moves it. That is no failure.
    Silent,
    /// It could not be counted, or its counts prove nothing.
    Skip,
}

impl EventVerdict {
    pub(crate) const ALL: [Self; 5] =
        [Self::Fail, Self::Pass, Self::Responds, Self::Silent, Self::Skip];

    /// The word that every format uses.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Pass => "pass",
            Self::Responds => "responds",
            Self::Silent => "silent",
            Self::Skip => "skip",
        }
    }

    /// Whether the event was seen to count, and not seen to be wrong.
    pub const fn works(self) -> bool {
        matches!(self, Self::Pass | Self::Responds)
    }
}

/// One event of a survey on one CPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SurveyedEvent {
    /// Its name in the catalog, or its event spec as it was given.
    pub name: String,
    /// The CPU, unless it was the one that the thread happened to be on.
    pub cpu: Option<u32>,
    /// That CPU's core type, such as `cpu_atom`, on a machine that has several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pmu: Option<String>,
    /// An event spec for its code, such as `r1085`. Names of one event have the same.
    pub code: Option<String>,
    /// Whether it takes a hardware counter.
    #[serde(default)]
    pub hardware: bool,
    /// The verdict.
    pub verdict: EventVerdict,
    /// Why it failed or was skipped.
    pub why: Option<String>,
    /// Whether it was skipped because a hypervisor withholds it. It is then distrusted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withheld: bool,
    /// The numbers of the errata that the vendor's catalog lists for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub errata: Vec<String>,
    /// What one operation of each workload adds to the count. One that did not run is absent.
    #[serde(default)]
    pub slopes: IndexMap<String, Option<f64>>,
    /// The standard error of each of those slopes.
    #[serde(default)]
    pub errors: IndexMap<String, Option<f64>>,
    /// For a failure, what a vendor needs to reproduce it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Option<Box<Evidence>>,
}

impl SurveyedEvent {
    /// The name of the check that an event stands for, in formats that hold only checks.
    pub const CHECK: &str = "survey";

    /// The event that an outcome of a survey is about, with that outcome's code and responses.
    pub fn new(outcome: &Check, code: Option<String>, responses: &[Response<'_>]) -> Self {
        let name = outcome.event.clone().unwrap_or_else(|| outcome.name.clone());
        let verdict = match outcome.verdict {
            Verdict::Pass => EventVerdict::Pass,
            Verdict::Fail => EventVerdict::Fail,
            Verdict::Inconclusive => EventVerdict::Skip,
            Verdict::Skip if responses.iter().any(Response::is_significant) => {
                EventVerdict::Responds
            }
            Verdict::Skip if responses.is_empty() => EventVerdict::Skip,
            Verdict::Skip => EventVerdict::Silent,
        };
        // An outcome's cause starts with its subject, which has a field of its own here.
        let cause = |why: &str| why.strip_prefix(&format!("{name}: ")).unwrap_or(why).to_owned();
        let why = outcome.why.as_deref().map(cause).map(|why| match outcome.verdict {
            Verdict::Inconclusive => format!("inconclusive: {why}"),
            _ => why,
        });
        let figures = |of: fn(&Response<'_>) -> f64| {
            let finite = |response| Some(of(response)).filter(|figure| figure.is_finite());
            responses.iter().map(|it| (it.workload.to_owned(), finite(it))).collect()
        };
        Self {
            name,
            cpu: outcome.cpu,
            pmu: None,
            code,
            hardware: outcome.hardware,
            verdict,
            why,
            withheld: outcome.withheld,
            errata: Vec::new(),
            slopes: figures(|response| response.slope),
            errors: figures(|response| response.error),
            evidence: outcome.evidence.clone(),
        }
    }

    /// Its slope and error under one workload, if that ran.
    pub fn response(&self, workload: &str) -> Option<Response<'_>> {
        let (workload, slope) = self.slopes.get_key_value(workload)?;
        let error = self.errors.get(workload).copied().flatten();
        Some(Response::new(workload, (*slope)?, error.unwrap_or_default()))
    }

    /// Its slope and error under each workload that ran.
    pub fn responses(&self) -> impl Iterator<Item = Response<'_>> {
        self.slopes.keys().filter_map(|workload| self.response(workload))
    }

    /// The responses that are beyond noise, the strongest first.
    pub fn strongest(&self) -> Vec<Response<'_>> {
        let mut responses = Vec::from_iter(self.responses().filter(Response::is_significant));
        responses.sort_by(|a, b| b.slope.abs().total_cmp(&a.slope.abs()));
        responses
    }

    /// Its name after its CPU, as in `cpu3.cycles`.
    pub fn label(&self) -> String {
        self.cpu.map(|cpu| format!("cpu{cpu}.")).unwrap_or_default() + &self.name
    }

    /// The event as a check, whose figures are `WORKLOAD_slope` and `WORKLOAD_error`. Without a
    /// known answer it is a skip, so that it never reads as a pass.
    pub fn as_check(&self) -> Check {
        let (verdict, why) = match self.verdict {
            EventVerdict::Pass => (Verdict::Pass, self.why.clone()),
            EventVerdict::Fail => (Verdict::Fail, self.why.clone()),
            EventVerdict::Skip => (Verdict::Skip, self.why.clone()),
            EventVerdict::Responds => {
                (Verdict::Skip, Some("responds, with no known answer".into()))
            }
            EventVerdict::Silent => (Verdict::Skip, Some("silent, with no known answer".into())),
        };
        let figures = self.slopes.iter().flat_map(|(workload, &slope)| {
            let error = self.errors.get(workload).copied().flatten();
            [(format!("{workload}_slope"), slope), (format!("{workload}_error"), error)]
        });
        Check {
            cpu: self.cpu,
            event: Some(self.name.clone()),
            hardware: self.hardware,
            why,
            values: figures.collect(),
            withheld: self.withheld,
            evidence: self.evidence.clone(),
            ..Check::new(Self::CHECK, verdict)
        }
    }
}

impl Verification {
    /// The surveyed events with this verdict.
    pub fn events_with(&self, verdict: EventVerdict) -> impl Iterator<Item = &SurveyedEvent> {
        self.events.iter().filter(move |event| event.verdict == verdict)
    }

    /// The workloads under which any event has a slope, in the order in which they ran.
    pub fn workloads(&self) -> IndexSet<&str> {
        let fullest = self.events.iter().rev().max_by_key(|event| event.slopes.len());
        let responses = fullest.into_iter().chain(&self.events).flat_map(SurveyedEvent::responses);
        responses.map(|response| response.workload).collect()
    }

    /// Gives each surveyed event that has no errata those of the files in `sources`, or else those
    /// of the built-in catalog of the machine that was surveyed.
    pub fn add_errata(&mut self, sources: &Sources) {
        let name = self.machine.get("catalog").and_then(|name| name.as_str());
        let cores = Vec::from_iter(name.into_iter().flat_map(Catalog::named));
        let mut known = HashMap::new();
        for event in self.events.iter_mut().filter(|event| event.errata.is_empty()) {
            let pmu = event.pmu.as_deref().and_then(CorePmu::from_name).unwrap_or(CorePmu::Cpu);
            let of_type = cores.iter().find(|core| core.pmu() == pmu).or(cores.first());
            let core = of_type.copied().unwrap_or(Catalog::portable(pmu));
            let errata = known.entry((pmu, event.name.clone()));
            event.errata.clone_from(errata.or_insert_with(|| sources.errata(&core, &event.name)));
        }
    }

    /// The sentences of the summary that are about surveyed events.
    pub(crate) fn survey_summary(&self) -> Vec<String> {
        let [failed, passed, responding, silent, skipped] =
            EventVerdict::ALL.map(|verdict| self.events_with(verdict).count());
        let mut lines = vec![format!(
            "Events: {passed} passed, {failed} failed, {responding} responded, {silent} silent, \
             {skipped} skipped."
        )];
        if failed > 0 {
            let names = self.events_with(EventVerdict::Fail).map(|event| &*event.name);
            lines.push(format!("Failed events: {}.", some_of(names)));
        }
        if responding + silent > 0 {
            lines.push("An event that responded or was silent is not verified.".to_owned());
        }
        lines
    }
}

/// The first few of these names, each once, and the number of the others.
pub(crate) fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter().unique();
    let named = names.by_ref().take(MAX_NAMED).join(", ");
    match names.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
