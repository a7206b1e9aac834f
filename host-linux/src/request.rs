//! What to measure: the one way from event lists and formulas to a plan.

use std::path::PathBuf;

use itertools::Itertools;
use truecount_core::event::{Code, Ring, Software};
use truecount_core::metric::{Metric, SlotKind};
use truecount_core::{Absence, CounterSet};
use truecount_import::{MetricRequest, Sources};

use crate::binding::Metrics;
use crate::plan::{EventIndex, Listed};
use crate::pmu::file_names;
use crate::restrictions::other_core_types;
use crate::{Aggregation, Cpus, Error, Machine, Meter, Plan, ResolvedEvent, Resolver, Target};

/// The limit on events for metrics, since grouping compares events in pairs.
const MAX_EVENTS: usize = 8192;

/// Says what to measure. By default that is nothing, on the calling thread of this machine.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Request<'a> {
    machine: Option<(&'a Machine, &'a Sources)>,
    catalogs: Vec<PathBuf>,
    lists: Vec<&'a str>,
    metrics: MetricRequest<'a>,
    if_available: Vec<&'a str>,
    core_type: Option<&'a str>,
    no_thresholds: bool,
    options: Options,
}

/// What a plan keeps of its request.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub target: Target,
    pub aggregation: Aggregation,
    pub no_inherit: bool,
    pub delayed: bool,
    pub no_multiplex: bool,
    pub cgroup_of_each: Vec<usize>,
    pub avoided: CounterSet,
    /// The mode of the events that name none.
    pub ring: Option<Ring>,
    pub keeps_names: bool,
    /// The core types on which only the events that name them are counted.
    pub other_core_types: Vec<String>,
    /// Whether the target's threads are those that the whole machine had.
    pub is_every_thread: bool,
}

impl<'a> Request<'a> {
    /// Adds events, as perf's `-e` takes them.
    pub fn events(mut self, list: &'a str) -> Self {
        self.lists.push(list);
        self
    }

    /// Adds metrics or groups of them, separated by commas.
    pub fn metrics(self, names: &'a str) -> Self {
        Self { metrics: self.metrics.metrics(names), ..self }
    }

    /// Adds a metric of your own, in perf's metric language. An unknown event in it is an error.
    pub fn formula(self, name: &'a str, formula: &'a str) -> Self {
        Self { metrics: self.metrics.formula(name, formula), ..self }
    }

    /// Makes more metrics known, such as a vendor's, for [`metrics`](Self::metrics) to name.
    pub fn define(self, metrics: impl IntoIterator<Item = Metric<'a>>) -> Self {
        Self { metrics: self.metrics.define(metrics), ..self }
    }

    /// Replaces the metrics so far.
    pub fn with_metrics(self, metrics: MetricRequest<'a>) -> Self {
        Self { metrics, ..self }
    }

    /// If no other metric is asked for, adds those of a built-in group that this machine can give.
    pub fn if_available(mut self, group: &'a str) -> Self {
        self.if_available.push(group);
        self
    }

    /// Adds a vendor's events and metrics, as `--catalog` does: a JSON file, a folder of them, or a
    /// whole `pmu-events` or `perfmon` tree.
    pub fn catalog(mut self, path: impl Into<PathBuf>) -> Self {
        self.catalogs.push(path.into());
        self
    }

    /// Uses another machine, or the names of vendors' files. See [`Machine::sources`].
    pub fn on(self, machine: &'a Machine, sources: &'a Sources) -> Self {
        Self { machine: Some((machine, sources)), ..self }
    }

    /// Makes groups as if these counters did not exist. It is still the kernel that assigns them.
    pub fn avoid(mut self, avoided: CounterSet) -> Self {
        self.options.avoided = avoided;
        self
    }

    /// Says whose events are counted.
    pub fn target(mut self, target: Target) -> Self {
        self.options.target = target;
        self
    }

    /// Counts in this mode alone the events that name none. Clocks cannot be split, and stay whole.
    #[doc(alias = "all-user", alias = "all-kernel")]
    pub fn only_in(mut self, ring: Option<Ring>) -> Self {
        self.options.ring = ring;
        self
    }

    /// Adds no `:u` or `:k` to the names of the events that [`only_in`](Self::only_in) changes.
    pub fn keep_names(mut self, keeps_names: bool) -> Self {
        self.options.keeps_names = keeps_names;
        self
    }

    /// Counts events and metrics on one core type, such as `cpu_atom` or `atom`, unless an event
    /// names another.
    #[doc(alias = "cputype")]
    pub fn core_type(self, core_type: Option<&'a str>) -> Self {
        Self { core_type, ..self }
    }

    /// Leaves out the metrics' thresholds, and the events that only they need.
    pub fn no_thresholds(self, no_thresholds: bool) -> Self {
        Self { no_thresholds, ..self }
    }

    /// Says which counts are added up in one sample. The default is all.
    ///
    /// With [`Aggregation::Thread`], a target of all CPUs stands for the threads that exist now.
    pub fn aggregation(mut self, aggregation: Aggregation) -> Self {
        self.options.aggregation = aggregation;
        self
    }

    /// Leaves out the threads and processes that a command or process starts.
    pub fn no_inherit(mut self, no_inherit: bool) -> Self {
        self.options.no_inherit = no_inherit;
        self
    }

    /// Counts a command from [`Stat::start`](crate::Stat::start), and not from its `exec`.
    pub fn delayed(mut self, delayed: bool) -> Self {
        self.options.delayed = delayed;
        self
    }

    /// Gives each group a [pass](Plan::passes) of its own, so that no count is an estimate.
    pub fn no_multiplex(mut self, no_multiplex: bool) -> Self {
        self.options.no_multiplex = no_multiplex;
        self
    }

    /// Shows each listed event in one of the target's cgroups, given by position, as `-G A,B` does.
    pub fn cgroup_of_each(mut self, cgroups: Vec<usize>) -> Self {
        self.options.cgroup_of_each = cgroups;
        self
    }

    /// Opens a [`Meter`]. An event that the machine lacks is no error: its count is absent, and
    /// the metrics that need it are undefined.
    pub fn open(self) -> Result<Meter, Error> {
        Meter::new(self.plan()?)
    }

    /// Compiles the metrics, resolves the events, makes groups and tries them on the kernel.
    pub fn plan(mut self) -> Result<Plan, Error> {
        let catalogs = std::mem::take(&mut self.catalogs);
        let Some((machine, sources)) = self.machine else {
            let machine = Machine::this();
            return self.on(&machine, &machine.sources(&catalogs)?).plan();
        };
        if !catalogs.is_empty() {
            return Err(Error::Usage("with `on`, give the catalogs to `Machine::sources`".into()));
        }
        self.options.check(machine)?;
        if let (Target::Cpus(_), Aggregation::Thread) =
            (&self.options.target, self.options.aggregation)
        {
            self.options.target = Target::Threads(every_thread());
            self.options.is_every_thread = true;
        }
        if let Some(chosen) = self.core_type {
            self.options.other_core_types = other_core_types(machine, chosen)?;
        }
        let mut resolver = Resolver::new(machine, sources);
        resolver.cpus = self.options.target.cpus();
        let mut plan = Plan::empty(machine, self.options.clone());
        plan.catalogs =
            (0..machine.cores().count().max(1)).map(|core| *resolver.catalog(core)).collect();
        self.add_lists(&mut plan, &resolver)?;
        let metrics = self.add_metrics(&mut plan, &resolver, sources)?;

        let together = metrics.shown().map(|(_, events)| events).unique().collect_vec();
        let probed =
            |by_metric| plan.clone().probe(&plan.wanted_groups(&together, by_metric), true);
        // Where only the kernel knows the counters, one group of everything is tried first.
        let mut probed_plan = probed(false)?;
        if !probed_plan.splits.is_empty() && !together.is_empty() {
            probed_plan = probed(true)?;
        }
        probed_plan.metrics = Some(metrics.bind(&probed_plan));
        Ok(probed_plan)
    }

    fn add_lists(&self, plan: &mut Plan, resolver: &Resolver<'_>) -> Result<(), Error> {
        for list in &self.lists {
            let first_group = plan.braces.len();
            for (spec, resolved) in resolver.resolve_list(list)? {
                let resolved = self.options.restrict(spec.text(), resolved, resolver);
                let events = plan.events.len()..plan.events.len() + resolved.len();
                plan.events.extend(resolved);
                if let Some(group) = spec.group() {
                    plan.braces.resize(first_group + group + 1, Vec::new());
                    plan.braces[first_group + group].extend(events.clone());
                }
                plan.listed.push(Listed { spec: spec.to_string(), events });
            }
        }
        let (cgroups, events) = (self.options.cgroup_of_each.len(), plan.listed.len());
        if cgroups > 0 && cgroups != events {
            return Err(Error::Usage(format!(
                "-G takes one cgroup, or one for each event of -e, but the events are {events} and \
                 the cgroups {cgroups}; --for-each-cgroup counts every event in each"
            )));
        }
        Ok(())
    }

    fn add_metrics(
        &self,
        plan: &mut Plan,
        resolver: &Resolver<'_>,
        sources: &Sources,
    ) -> Result<Metrics, Error> {
        let mut selection = self.metrics.select(sources, &[])?;
        plan.hides_unavailable = self.metrics.is_empty() && !self.if_available.is_empty();
        selection.choose_built_in(|metric| {
            plan.hides_unavailable && self.if_available.iter().any(|it| metric.is_selected_by(it))
        });
        crate::frequency::choose_formula(&mut selection, plan, resolver);
        let set = selection.compile(resolver, !self.no_thresholds)?;
        // On whole CPUs the two clocks are the same, so the defaults need no second one.
        let is_listed = |clock| plan.events.iter().any(|it| it.event.code == Code::Software(clock));
        let takes_cpu_clock = plan.hides_unavailable
            && self.options.target.cpus().is_some()
            && is_listed(Software::CpuClock)
            && !is_listed(Software::TaskClock);
        let (mut slots, mut index) = (Vec::new(), EventIndex::default());
        for slot in set.program().slots() {
            let mut found = Vec::new();
            if matches!(slot.kind(), SlotKind::Count | SlotKind::SourceCount | SlotKind::AggrNr)
                && !self.options.leaves_out(Some(slot.pmu()))
            {
                if selection.is_own(slot.name()) {
                    resolver.check_known(slot.name())?;
                }
                let name = match slot.name() {
                    "task-clock" if takes_cpu_clock => "cpu-clock",
                    name => name,
                };
                found = self.options.restrict(name, resolver.find(name, slot.pmu()), resolver);
                if found.is_empty() {
                    found.push(ResolvedEvent::absent(slot.name(), Absence::NotSupported));
                }
            }
            let events = found.into_iter().map(|it| plan.add_once(it, &mut index));
            slots.push((slot.kind(), events.collect()));
            if index.countable > MAX_EVENTS {
                return Err(Error::Usage(format!(
                    "these metrics are past the limit of {MAX_EVENTS} events to count: select fewer metrics"
                )));
            }
        }
        let mut metrics = Metrics::new(&set, slots);
        let had_some = metrics.shown().next().is_some() && !plan.hides_unavailable;
        let pmu_of = |output: usize| Some(set.metrics[output].definition.pmu);
        metrics.evaluator.retain(|output, _| !self.options.leaves_out(pmu_of(output)));
        if let Some(chosen) = self.core_type.filter(|_| had_some && metrics.shown().count() == 0) {
            return Err(Error::Usage(format!(
                "no selected metric is for the core type `{chosen}`"
            )));
        }
        Ok(metrics)
    }
}

/// The threads of every process that this one can see.
fn every_thread() -> Vec<u32> {
    let ids = |folder: &str| {
        file_names(folder.as_ref()).into_iter().filter_map(|name| name.parse::<u32>().ok())
    };
    ids("/proc").flat_map(|pid| Vec::from_iter(ids(&format!("/proc/{pid}/task")))).collect()
}

impl Options {
    fn check(&self, machine: &Machine) -> Result<(), Error> {
        self.target.check(machine)?;
        let is_whole_machine = matches!(&self.target, Target::Cpus(it) if it == machine.online());
        let mut cpus = self.target.cpus().into_iter().flat_map(Cpus::iter);
        let why = match self.aggregation {
            Aggregation::Whole => return Ok(()),
            Aggregation::Thread if is_whole_machine || !self.target.tasks().is_empty() => {
                return Ok(());
            }
            Aggregation::Thread => {
                "counts by thread need running processes or threads (-p or -t), or all CPUs (-a)"
            }
            Aggregation::Cache(None) if cpus.any(|cpu| machine.caches(cpu).is_empty()) => {
                "the kernel does not describe the caches, so there are no counts by cache"
            }
            _ if self.target.cpus().is_some() => return Ok(()),
            _ => "counts by CPU or by groups of CPUs need CPUs as the target (-a or -C)",
        };
        Err(Error::Usage(why.into()))
    }
}
