//! A plan as the user sees it.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use truecount_core::schedule::ScheduleError;
use truecount_linux::{Plan, ResolvedEvent, Sources, Spec};
use truecount_results::{RowTrust, TrustStatus};

use super::commands::Commands;
use crate::event_row::{ExtraMsr, cell, hex};
use crate::output::Table;
use crate::trust::Distrust;

#[derive(Debug, Default, Serialize)]
pub struct Preview {
    pub groups: Vec<Group>,
    metrics: Vec<SetRow>,
    /// The groups that `-e` put in braces.
    braces: Vec<SetRow>,
    /// Events that are on no core counter.
    pub elsewhere: Vec<Elsewhere>,
    pub notes: Vec<String>,
    pub perf: Option<Commands>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pmu: String,
    events: Vec<AssignmentRow>,
}

#[derive(Debug, Serialize)]
struct AssignmentRow {
    event: String,
    /// `None` where only the kernel knows the counters.
    counter: Option<String>,
    config: Option<String>,
    extra_msr: Option<ExtraMsr>,
    /// It also takes the odd counter above.
    merged: bool,
    /// Its byte of PERF_METRICS.
    slot_share: Option<u8>,
    distrusted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    trust: Option<Arc<RowTrust>>,
}

#[derive(Debug, Serialize)]
struct SetRow {
    name: String,
    /// The group that holds all its counters' events, from 0.
    group: Option<usize>,
    why: Option<String>,
    /// The distrusted events that it rests on.
    distrusted: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trust: Option<RowTrust>,
}

#[derive(Debug, Serialize)]
pub struct Elsewhere {
    event: String,
    why: String,
    /// It is a core's event that could not be placed, and not another PMU's or the kernel's.
    pub blocked: bool,
}

impl Preview {
    pub fn new(plan: &Plan, sources: &Sources, distrust: &mut Distrust<'_>) -> Self {
        let mut preview = Self::default();
        let all = plan.events();
        let on_counters = |events: &[usize]| {
            Vec::from_iter(events.iter().copied().filter(|&at| all[at].event().is_hardware()))
        };
        let groups = plan.groups().iter().map(|group| on_counters(group));
        let groups = Vec::from_iter(groups.enumerate().filter(|(_, events)| !events.is_empty()));
        preview.groups.extend(groups.iter().map(|(_, events)| Group::new(plan, events, distrust)));

        for (at, event) in all.iter().enumerate() {
            let is_hardware = event.event().is_hardware();
            let by_catalog = Spec::parse(event.spec()).and_then(|spec| sources.resolve(&spec));
            let is_lacking = by_catalog.is_err_and(|error| error.is_unsupported());
            let blocked = is_hardware || is_lacking && event.absence().is_some();
            let why = match event.absence() {
                None if is_hardware => continue,
                Some(absence) if is_hardware => plan
                    .place(&[at])
                    .map_or_else(|error| error.to_string(), |_| absence.to_string()),
                _ => elsewhere(event, sources),
            };
            preview.elsewhere.push(Elsewhere { event: event.name().into(), why, blocked });
        }

        let mut row = |name: String, events: &[usize]| {
            let members = on_counters(events);
            let best = plan.best_group(&members);
            let holds_all = |held: &[usize]| members.iter().all(|event| held.contains(event));
            let group =
                groups.iter().position(|(number, held)| Some(*number) == best && holds_all(held));
            let unknown = events.iter().filter(|&&at| all[at].absence().is_some());
            let unknown = Vec::from_iter(unknown.map(|&at| all[at].name()));
            let why = match plan.place(&members) {
                Err(error) if group.is_none() => Some(error.to_string()),
                _ if !unknown.is_empty() => Some(format!("it also needs {}", unknown.join(", "))),
                _ => members.is_empty().then(|| "it needs no counter".into()),
            };
            let mut trust = distrust.is_loaded().then(RowTrust::default);
            for event in events.iter().map(|&at| &all[at]) {
                if let Some((trust, of_event)) =
                    trust.as_mut().zip(distrust.of_event(event.spec(), event.core_type()))
                {
                    trust.add(event.name(), &of_event);
                }
            }
            let distrusted =
                trust.iter().flat_map(|it| &it.failed).map(ToString::to_string).collect();
            SetRow { name, group, why, distrusted, trust }
        };
        let metrics = plan.metrics().map(|(info, events)| row(info.label().into(), events));
        preview.metrics = metrics.collect();
        for braces in plan.braces() {
            let mut by_type = IndexMap::<_, Vec<usize>>::new();
            for at in on_counters(braces) {
                by_type.entry(all[at].core_type()).or_default().push(at);
            }
            preview.braces.extend(by_type.values().map(|events| {
                row(format!("{{{}}}", events.iter().map(|&at| all[at].name()).join(",")), events)
            }));
        }
        preview
    }

    pub fn table(&self) -> Table {
        let mut table =
            Table::new(&["group", "pmu", "counter", "event", "config", "extra MSR", ""]);
        for (number, group) in self.groups.iter().enumerate() {
            for assignment in &group.events {
                let AssignmentRow { event, counter, config, extra_msr, .. } = assignment;
                let counter = match assignment.slot_share {
                    Some(byte) => format!("PERF_METRICS[{byte}]"),
                    None if assignment.merged => format!("{} and next", cell(counter.as_ref())),
                    None => cell(counter.as_ref()),
                };
                let (config, msr) = (cell(config.as_ref()), cell(extra_msr.as_ref()));
                let trust = assignment.trust.iter().map(ToString::to_string);
                let flag =
                    trust.chain(assignment.distrusted.then(|| "distrusted".into())).join("; ");
                table.row([
                    &number.to_string(),
                    &*group.pmu,
                    &counter,
                    event,
                    &config,
                    &msr,
                    &flag,
                ]);
            }
        }
        let mut section = |headings: [&str; 2], rows: Vec<[String; 2]>| {
            if !rows.is_empty() {
                table.line("");
                table.row(headings);
                rows.into_iter().for_each(|row| table.row(row));
            }
        };
        section(["metric", "counted"], self.metrics.iter().map(SetRow::cells).collect());
        section(["braces", "counted"], self.braces.iter().map(SetRow::cells).collect());
        let elsewhere = self.elsewhere.iter().map(|row| [row.event.clone(), row.why.clone()]);
        section(["on no counter", "why"], elsewhere.collect());
        let notes = self.notes.iter().map(|note| [note.clone(), String::new()]);
        section(["note", ""], notes.collect());
        self.perf.iter().for_each(|commands| commands.add_to(&mut table));
        table
    }
}

/// Why an event that is not a core's is on none of its counters.
fn elsewhere(event: &ResolvedEvent, sources: &Sources) -> String {
    let Ok(spec) = Spec::parse(event.spec()) else {
        return ScheduleError::NotOnCounters.to_string();
    };
    let listed =
        sources.library().events_named(spec.head()).find(|listed| listed.core_event().is_none());
    let pmu = event.pmu().map(|pmu| pmu.name()).or(listed.map(|listed| &*listed.pmu));
    match (pmu, sources.resolve(&spec)) {
        (Some(pmu), _) => format!("it is counted by {pmu}"),
        (_, Err(error)) if spec.has_terms() && error.unknown_name() == Some(spec.head()) => {
            format!("it is counted by {}", spec.head())
        }
        (_, Err(error)) if event.absence().is_some() => error.to_string(),
        _ => ScheduleError::NotOnCounters.to_string(),
    }
}

impl Group {
    fn new(plan: &Plan, members: &[usize], distrust: &mut Distrust<'_>) -> Self {
        let placements = plan.place(members).unwrap_or_default();
        let row = |(position, &event): (usize, &usize)| {
            let (event, placement) = (&plan.events()[event], placements.get(position));
            let trust = distrust.of_event(event.spec(), event.core_type());
            AssignmentRow {
                event: event.name().into(),
                counter: placement.map(|placement| placement.counter.to_string()),
                config: placement.map(|placement| hex(placement.config)),
                extra_msr: placement.and_then(ExtraMsr::of),
                merged: placement.is_some_and(|placement| placement.merged),
                slot_share: placement.and_then(|placement| placement.slot_share),
                distrusted: trust.as_ref().is_some_and(|it| it.status == TrustStatus::Failed),
                trust,
            }
        };
        let leader = &plan.events()[members[0]];
        let pmu = leader.core_type().unwrap_or(plan.catalog(leader).pmu().name()).into();
        Self { pmu, events: members.iter().enumerate().map(row).collect() }
    }
}

impl SetRow {
    fn cells(&self) -> [String; 2] {
        let mut parts = vec![match self.group {
            Some(group) => format!("in group {group}"),
            None => "not in a single group".into(),
        }];
        parts.extend(self.why.clone());
        parts.extend(self.trust.as_ref().map(ToString::to_string));
        parts.extend(self.distrusted.iter().map(|event| format!("{event} is distrusted")));
        [self.name.clone(), parts.join("; ")]
    }
}
