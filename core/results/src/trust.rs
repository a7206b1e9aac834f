//! What an earlier verification says cannot be relied on.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use truecount_core::CounterSet;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Event, Spec};
use truecount_core::schedule::Scheduler;
use truecount_core::trust::Trust;
use truecount_import::Sources;

use crate::{Caveat, Error, Sample, Verdict, Verification};

/// The counters and events that failed or were withheld in a verification, on any of its CPUs.
#[derive(Debug)]
pub struct Distrust<'a> {
    sources: &'a Sources,
    catalogs: Vec<Catalog>,
    cpus: BTreeMap<Option<u32>, Trust>,
    /// Failed events that are in no catalog, such as tracepoints, in lower case.
    unresolved: BTreeSet<String>,
    origin: Option<(String, Verification)>,
    /// Labels from `name=` terms, each with its event spec.
    labels: Vec<(String, String)>,
    /// A cache, since looking a name up takes far longer than evaluating a sample.
    answers: HashMap<String, bool>,
}

impl<'a> Distrust<'a> {
    /// Distrusts nothing.
    pub fn none(sources: &'a Sources) -> Self {
        let (cpus, unresolved, labels, answers) = Default::default();
        let catalogs = sources.cores().to_vec();
        Self { sources, catalogs, cpus, unresolved, origin: None, labels, answers }
    }

    /// Distrusts what failed in `verification`, which the notes call `name`.
    pub fn new(
        sources: &'a Sources,
        name: &str,
        verification: Verification,
    ) -> Result<Self, Error> {
        let mut distrust = Self::none(sources);
        distrust.learn(&verification)?;
        Ok(Self { origin: Some((name.to_owned(), verification)), ..distrust })
    }

    fn learn(&mut self, verification: &Verification) -> Result<(), Error> {
        // If no CPU is given, the verified one decides which names mean the same event.
        let verified = verification.machine.get("catalog").and_then(|name| name.as_str());
        let verified: Vec<_> = verified.into_iter().flat_map(Catalog::named).collect();
        if self.catalogs.iter().all(|catalog| catalog.name().is_none()) && !verified.is_empty() {
            self.catalogs = verified;
        }
        let mut judged = HashMap::new();
        for check in &verification.checks {
            let verdict = check.verdict;
            if !matches!(verdict, Verdict::Pass | Verdict::Fail) && !check.withheld {
                continue;
            }
            let parse = |name: &str| name.parse().map_err(|_| Error::Counter(name.to_owned()));
            let counter = check.counter.as_deref().map(parse).transpose()?;
            let event = check.event.as_ref().and_then(|name| self.events(name).into_iter().next());
            // Verdicts on two names of one event are combined.
            let canonical = |event| self.catalogs.first().map(|core| core.canonical(&event).code);
            let event = event.map(|event| *judged.entry(canonical(event)).or_insert(event));
            if event.is_none() && check.verdict != Verdict::Pass {
                self.unresolved.extend(check.event.as_deref().map(without_modes));
            }
            let trust = self.cpus.entry(check.cpu).or_default();
            match event.filter(|_| check.withheld) {
                Some(event) => trust.record_withheld(event),
                None => trust.record(verdict, counter, event),
            }
        }
        Ok(())
    }

    /// Resolves an event spec on each core type.
    fn events(&self, spec: &str) -> Vec<Event> {
        let loaded = Spec::parse(spec).ok().and_then(|spec| self.sources.resolve(&spec).ok());
        let verified = || self.catalogs.iter().filter_map(|core| core.event(spec).ok()).collect();
        loaded.unwrap_or_else(verified)
    }

    /// The counters that a schedule must leave out.
    pub fn counters(&self) -> CounterSet {
        self.cpus.values().flat_map(|trust| trust.distrusted_counters().iter()).collect()
    }

    /// Whether the event failed under any name, or can use only counters that did.
    pub fn distrusts(&mut self, spec: &str) -> bool {
        if let Some(&answer) = self.answers.get(spec) {
            return answer;
        }
        let avoided = self.counters();
        let is_distrusted = |event: &Event, catalog: &Catalog| {
            let possible = Scheduler::new(catalog).counters_for(event).unwrap_or_default();
            (!possible.is_empty() && (possible - avoided).is_empty())
                || self.cpus.values().any(|trust| trust.distrusts(event, catalog))
        };
        let on_any_core = |event| self.catalogs.iter().any(|catalog| is_distrusted(event, catalog));
        let answer = self.unresolved.contains(&without_modes(spec))
            || self.events(spec).iter().any(on_any_core);
        self.answers.insert(spec.to_owned(), answer);
        answer
    }

    /// Makes a label stand for its event spec in [`mark`](Self::mark).
    pub fn label(&mut self, label: &str, spec: &str) {
        self.labels.push((label.to_owned(), spec.to_owned()));
    }

    /// Flags each count of a distrusted event, and each metric that depends on one.
    pub fn mark(&mut self, sample: &mut Sample) {
        if self.origin.is_none() {
            return;
        }
        let mut flag = |event: &str, caveats: &mut Vec<Caveat>| {
            let labelled = self.labels.iter().filter(|(label, _)| label == event);
            let specs = Vec::from_iter(labelled.map(|(_, spec)| spec.clone()));
            let is_distrusted = match specs.is_empty() {
                true => self.distrusts(event),
                false => specs.iter().any(|spec| self.distrusts(spec)),
            };
            let caveat = is_distrusted.then(|| Caveat::Distrusted { event: event.into() });
            caveats.extend(caveat.filter(|caveat| !caveats.contains(caveat)));
        };
        for count in &mut sample.counts {
            flag(&count.event, &mut count.caveats);
        }
        for metric in &mut sample.metrics {
            metric.info.events.iter().for_each(|event| flag(event, &mut metric.caveats));
        }
    }

    /// Warnings about the verification itself. `id` identifies the CPU that is now measured.
    pub fn notes(&self, id: Option<&str>) -> Vec<String> {
        let Some((name, verification)) = &self.origin else { return Vec::new() };
        let mut notes = Vec::new();
        let verified = verification.machine.get("id").and_then(|id| id.as_str());
        if let Some((id, verified)) = id.zip(verified).filter(|(id, verified)| id != verified) {
            notes.push(format!("{name} is from another processor: {verified}, not {id}."));
        }
        if !verification.complete {
            notes.push(format!("The run in {name} did not finish: failures may be missing."));
        }
        if !verification.with(Verdict::Pass).any(|check| check.hardware) {
            notes.push(format!("{name} verifies no hardware counter."));
        }
        notes
    }

    /// [`Self::notes`], and a warning that Linux may still use a distrusted counter.
    pub fn notes_on_counts(&self, id: Option<&str>) -> Vec<String> {
        let (mut notes, counters) = (self.notes(id), self.counters());
        if !counters.is_empty() {
            notes.push(format!(
                "Distrusted counters: {counters}. Linux does not say where it puts an event, so \
                 any hardware count may come from there."
            ));
        }
        notes
    }
}

/// An event spec in lower case, without the `u`, `k` and `h` modifiers.
fn without_modes(spec: &str) -> String {
    let lower = spec.trim().to_lowercase();
    let trimmed = lower.trim_end_matches(['u', 'k', 'h']);
    match trimmed.strip_suffix(':') {
        Some(name) => name.to_owned(),
        None if trimmed.ends_with('/') => trimmed.to_owned(),
        None => lower,
    }
}
