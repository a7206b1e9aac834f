//! Events in the groups that will count them.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use truecount_core::CounterSet;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, Event, Generic};
use truecount_core::schedule::{Placement, ScheduleError, Scheduler};
use truecount_import::Mistake;
use truecount_results::MetricInfo;

use crate::binding::Metrics;
use crate::request::Options;
use crate::{Machine, Obstacle, Pmu, ResolvedEvent, Target};

/// Events in groups that the kernel has been seen to run, and the metrics that need them.
///
/// Someone may have taken a counter since, so every reading still carries its times. For an
/// [assumed](Machine::assuming) machine the catalog stands in for the kernel.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) machine: Machine,
    /// One for each core PMU, or one if there is none.
    pub(crate) catalogs: Vec<Catalog>,
    pub(crate) options: Options,
    pub(crate) events: Vec<ResolvedEvent>,
    pub(crate) listed: Vec<Listed>,
    pub(crate) braces: Vec<Vec<usize>>,
    pub(crate) groups: Vec<Vec<usize>>,
    /// The wanted groups that did not fit on the counters.
    pub(crate) splits: Vec<Vec<usize>>,
    pub(crate) obstacles: Vec<Obstacle>,
    pub(crate) metrics: Option<Metrics>,
    /// Whether the metrics were only wanted if the machine can give them.
    pub(crate) hides_unavailable: bool,
}

/// One spec of an event list, and the positions of the events that it stands for.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub spec: String,
    pub events: Range<usize>,
}

/// The positions of a plan's first `length` events.
#[derive(Default)]
pub(crate) struct EventIndex {
    by_name: HashMap<String, Vec<usize>>,
    by_code: HashMap<Event, Vec<usize>>,
    length: usize,
    /// How many of them are not absent.
    pub countable: usize,
}

impl Plan {
    pub(crate) fn empty(machine: &Machine, options: Options) -> Self {
        let (catalogs, events, listed, braces, groups, splits, obstacles) = Default::default();
        let (machine, metrics, hides_unavailable) = (machine.clone(), None, false);
        Self {
            machine,
            catalogs,
            options,
            events,
            listed,
            braces,
            groups,
            splits,
            obstacles,
            metrics,
            hides_unavailable,
        }
    }

    /// Adds an event unless the same thing is counted already, and gives its position.
    pub(crate) fn add_once(&mut self, new: ResolvedEvent, index: &mut EventIndex) -> usize {
        let canonical = |event: &ResolvedEvent| self.catalog(event).canonical(&event.event);
        let is_same = |known: &ResolvedEvent| match (known.absence, new.absence) {
            (None, None) => {
                (&known.pmus, known.scale, known.scale_in_formulas)
                    == (&new.pmus, new.scale, new.scale_in_formulas)
                    && canonical(known) == canonical(&new)
            }
            _ => known.name.eq_ignore_ascii_case(&new.name),
        };
        for (position, event) in self.events.iter().enumerate().skip(index.length) {
            index.by_name.entry(event.name.to_ascii_lowercase()).or_default().push(position);
            if event.absence.is_none() {
                index.by_code.entry(canonical(event)).or_default().push(position);
                index.countable += 1;
            }
        }
        index.length = self.events.len();
        let alike = [
            index.by_name.get(&new.name.to_ascii_lowercase()),
            index.by_code.get(&canonical(&new)),
        ];
        let alike = alike.into_iter().flatten().flatten().copied();
        alike.filter(|&known| is_same(&self.events[known])).min().unwrap_or_else(|| {
            self.events.push(new);
            self.events.len() - 1
        })
    }

    /// The listed events in their order, then the metrics' own, then any that the kernel demands.
    pub fn events(&self) -> &[ResolvedEvent] {
        &self.events
    }

    /// The first spec of the event lists that is this one, in any case.
    pub(crate) fn listed_as(&self, spec: &str) -> Option<&Listed> {
        self.listed.iter().find(|listed| listed.spec.eq_ignore_ascii_case(spec))
    }

    /// The groups, as positions in the [events](Self::events). An event may be in several.
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    /// The groups that the event lists put in braces.
    pub fn braces(&self) -> &[Vec<usize>] {
        &self.braces
    }

    /// Each metric, with the positions of its events.
    pub fn metrics(&self) -> impl Iterator<Item = (&MetricInfo, &[usize])> {
        self.metrics.iter().flat_map(Metrics::shown)
    }

    /// What was wrong with the metrics that were asked for, but did not stop the others.
    pub fn mistakes(&self) -> &[Mistake] {
        self.metrics.as_ref().map_or(&[], |metrics| &metrics.mistakes)
    }

    /// The group that holds the most of these events. A metric takes its counts from there.
    pub fn best_group(&self, events: &[usize]) -> Option<usize> {
        let held = |&group: &usize| {
            self.groups[group].iter().filter(|event| events.contains(event)).count()
        };
        (0..self.groups.len()).rev().max_by_key(held).filter(|group| held(group) > 0)
    }

    /// Whose events are counted.
    pub fn target(&self) -> &Target {
        &self.options.target
    }

    /// The catalog of the cores that count an event.
    pub fn catalog(&self, event: &ResolvedEvent) -> &Catalog {
        let core = self.machine.cores().position(|pmu| Some(pmu) == event.pmu());
        &self.catalogs[core.unwrap_or(0)]
    }

    /// Leaves out the avoided counters, and that of the NMI watchdog if it is on.
    pub(crate) fn scheduler(&self, event: &ResolvedEvent) -> Scheduler {
        self.scheduler_for(self.catalog(event))
    }

    pub(crate) fn scheduler_for(&self, catalog: &Catalog) -> Scheduler {
        let watchdog = self.machine.has_watchdog().then(|| watchdogs_counter(catalog));
        Scheduler::new(catalog).avoiding(self.options.avoided | watchdog.unwrap_or_default())
    }

    /// Whether the catalog stands in for the kernel.
    pub fn is_assumed(&self) -> bool {
        self.machine.is_assumed
    }

    /// The counter of an NMI watchdog, if a group of an [assumed](Self::is_assumed) x86 machine
    /// needs it. The kernel would accept that group beside a watchdog, and never run it.
    pub fn needs_watchdogs_counter(&self) -> Option<CounterSet> {
        self.groups.iter().filter(|_| self.is_assumed()).find_map(|group| {
            let members = group.iter().map(|&event| &self.events[event]);
            let members = Vec::from_iter(members.filter(|it| it.event.is_hardware()));
            let catalog =
                Some(self.catalog(members.first()?)).filter(|it| it.arm_core().is_none())?;
            let counter = watchdogs_counter(catalog);
            let events = Vec::from_iter(members.iter().map(|member| member.event));
            let mut placements = vec![Placement::default(); events.len()];
            let scheduler = self.scheduler_for(catalog).avoiding(counter);
            scheduler.place(&events, &mut placements).is_err().then_some(counter)
        })
    }

    /// The counters on which the catalog would put these hardware events of one core type.
    pub fn place(&self, events: &[usize]) -> Result<Vec<Placement>, ScheduleError> {
        let Some(&first) = events.first() else { return Ok(Vec::new()) };
        let mut placements = vec![Placement::default(); events.len()];
        let events = Vec::from_iter(events.iter().map(|&event| self.events[event].event));
        self.scheduler(&self.events[first]).place(&events, &mut placements).map(|()| placements)
    }

    /// The groups that each run of a command counts. There is one pass unless multiplexing is off.
    pub fn passes(&self) -> Vec<Vec<usize>> {
        match self.options.no_multiplex {
            true => self.separate_passes(),
            false => vec![(0..self.groups.len()).collect()],
        }
    }

    /// Each pass has one group of each PMU, and all the groups that need no counter.
    pub(crate) fn separate_passes(&self) -> Vec<Vec<usize>> {
        let (mut passes, mut free) = (vec![Vec::new()], Vec::new());
        let mut next_pass: HashMap<Option<&str>, usize> = HashMap::new();
        for (group, members) in self.groups.iter().enumerate() {
            let mut events = members.iter().map(|&event| &self.events[event]);
            let Some(event) = events.find(|event| event.takes_a_counter()) else {
                free.push(group);
                continue;
            };
            let pass = next_pass.entry(event.pmu().map(Pmu::name)).or_default();
            passes.resize(passes.len().max(*pass + 1), Vec::new());
            passes[*pass].push(group);
            *pass += 1;
        }
        passes.iter_mut().for_each(|pass| pass.extend(&free));
        passes
    }

    /// What a reader of the counts must know: missing permissions, split groups and the like.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.events.iter().any(|event| event.confined) {
            notes.push(self.options.note_on_modes().to_owned());
        }
        notes.extend(self.obstacles.iter().map(Obstacle::advice));
        notes.extend(self.events.iter().filter(|event| event.lacks_a_field).map(|event| {
            format!("{} is not counted: this kernel lacks a field of its code, and would count another event.", event.name())
        }));
        notes.extend(self.events.iter().filter_map(|it| self.uncore_note(it)).sorted().dedup());
        notes.extend(self.splits.iter().map(|split| {
            let (size, first) = (split.len(), self.events[split[0]].name());
            format!("A group of {size} events, from {first} on, did not fit and was split.")
        }));
        notes
    }

    fn uncore_note(&self, event: &ResolvedEvent) -> Option<String> {
        let pmu = event.pmu().filter(|_| event.absence.is_none())?;
        let readers = pmu.cpumask()?;
        if self.target().cpus().is_some_and(|cpus| !readers.iter().any(|cpu| cpus.contains(cpu))) {
            return Some(format!("{} is read on CPU {readers}, which -C leaves out.", pmu.name()));
        }
        let whole = "Events outside the cores count for the whole machine.";
        (!matches!(self.target(), Target::Cpus(_))).then(|| whole.to_owned())
    }
}

/// The watchdog counts cycles: on their fixed counter if there is one, else on a general one.
pub(crate) fn watchdogs_counter(catalog: &Catalog) -> CounterSet {
    let cycles = Scheduler::new(catalog).counters_for(&Event::new(Code::Generic(Generic::Cycles)));
    cycles.into_iter().flat_map(CounterSet::iter).last().into_iter().collect()
}
