//! Binds metrics to groups, and gives each slot its number. `Meter` and `Stat` share this.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use truecount_core::event::{Code, Tool};
use truecount_core::metric::SlotKind;
use truecount_core::{Absence, Count, builtin};
use truecount_import::{MetricSet, Mistake};
use truecount_results::MetricInfo;
use truecount_results::contradictions::Relation;
use truecount_results::evaluation::{Energy, Evaluator};

use crate::aggregation::AggregateId;
use crate::fast_path::FastPath;
use crate::frequency::{self, Clock};
use crate::readings::{Cell, Readings};
use crate::zeros::Zeros;
use crate::{Plan, Pmu, Reading, ResolvedEvent};

#[derive(Clone, Debug)]
pub(crate) struct Metrics {
    pub evaluator: Evaluator,
    pub mistakes: Vec<Mistake>,
    /// For each slot of the program, what it asks for, and of which events.
    pub slots: Vec<(SlotKind, Vec<usize>)>,
    /// For each output of the program, the events whose counts it needs.
    pub events: Vec<Vec<usize>>,
    /// For each output, the unit in which it takes energy.
    energy: Vec<Energy>,
    /// For each output, whether the clock frequency is in it.
    has_frequency: Vec<bool>,
    /// Outputs, by how their slots are read.
    pub by_view: BTreeMap<View, BTreeSet<usize>>,
}

/// How a metric reads its slots.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct View {
    /// The groups that it takes its counts from: one for each PMU. An event can be in several
    /// groups, and a ratio is sound only between counts that were taken together.
    pub groups: Vec<usize>,
    energy: Energy,
    /// Whether it names a mode, so that a count of user space cannot stand in for a whole one:
    /// `cycles:u / cycles` would always be 1.
    tells_modes_apart: bool,
    clock: Option<Clock>,
}

/// Why a slot has no number, with a detail if the cause does not say enough.
pub(crate) type Lack = (Absence, Option<&'static str>);

impl Metrics {
    pub fn new(set: &MetricSet<'_>, slots: Vec<(SlotKind, Vec<usize>)>) -> Self {
        let events_of = |needs: &[usize]| {
            let counts =
                needs.iter().map(|&slot| &slots[slot]).filter(|(kind, _)| *kind == SlotKind::Count);
            counts.flat_map(|(_, events)| events).copied().sorted().dedup().collect()
        };
        let events = set.metrics.iter().map(|metric| events_of(&metric.needs)).collect();
        let energy = set.metrics.iter().map(|it| Energy::of(it.definition.formula)).collect();
        let (evaluator, mistakes) = (Evaluator::new(set), set.mistakes.clone());
        let has_frequency =
            set.metrics.iter().map(|it| builtin::frequency::is_in(&it.definition)).collect();
        Self { evaluator, mistakes, events, slots, energy, has_frequency, by_view: BTreeMap::new() }
    }

    /// The metrics that get a row, with their events.
    pub fn shown(&self) -> impl Iterator<Item = (&MetricInfo, &[usize])> {
        self.evaluator.metrics().map(|(output, info, _)| (info, &self.events[output][..]))
    }

    pub fn bind(mut self, plan: &Plan) -> Self {
        let is_available = |&event: &usize| plan.events[event].absence.is_none();
        let clock = |output: usize| {
            frequency::clock(plan, &self.events[output]).filter(|_| self.has_frequency[output])
        };
        self.evaluator.retain(|output, _| {
            let is_unfit = matches!(clock(output), Some(Clock::Unfit(_)));
            !plan.hides_unavailable || !is_unfit && self.events[output].iter().all(is_available)
        });
        for (output, events) in self.events.iter().enumerate() {
            let competing = events.iter().copied().filter(|&it| plan.events[it].takes_a_counter());
            let by_pmu = competing.into_group_map_by(|&it| plan.events[it].pmu().map(Pmu::name));
            let by_name = by_pmu.into_iter().sorted();
            let groups = by_name.filter_map(|(_, events)| plan.best_group(&events)).collect();
            let tells_modes_apart = events.iter().any(|&it| plan.events[it].names_a_mode());
            let view = View {
                groups,
                energy: self.energy[output],
                tells_modes_apart,
                clock: clock(output),
            };
            self.by_view.entry(view).or_default().insert(output);
        }
        self
    }

    /// Each slot's number for one run. `None` for a constant that has no value.
    pub fn read<'a>(
        &'a self,
        counted: &'a Counted<'_>,
        view: &'a View,
    ) -> impl Iterator<Item = Option<Result<f64, Lack>>> {
        self.slots.iter().map(move |slot @ (kind, events)| {
            let any = |test: fn(&ResolvedEvent) -> bool| {
                *kind == SlotKind::Count && events.iter().any(|&it| test(&counted.plan.events[it]))
            };
            let energy =
                if any(|event| event.unit == "Joules") { view.energy } else { Energy::Joules };
            if view.tells_modes_apart && any(|event| event.confined) {
                Some(Err(counted.plan.options.lack_of_other_modes()))
            } else if let Some(clock) = view.clock.filter(|_| any(frequency::is_clock)) {
                Some(clock.read(counted, &view.groups))
            } else if energy == Energy::Registers {
                Some(Err((Absence::NotSupported, Some(Energy::NOT_FOR_LINUX))))
            } else {
                Some(
                    counted
                        .slot(slot, &view.groups, energy == Energy::Raw)?
                        .map_err(|why| (why, None)),
                )
            }
        })
    }
}

/// What one aggregate has counted, over an interval or over whole runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counted<'a> {
    pub plan: &'a Plan,
    pub zeros: &'a Zeros,
    pub relations: &'a [Relation],
    /// The groups of each pass.
    pub passes: &'a [Vec<usize>],
    /// One for each pass that has run.
    pub readings: &'a [Readings],
    /// How many runs each of them adds up.
    pub runs: u32,
    pub id: AggregateId,
    /// If a meter's fast path read this interval, its counts and times replace those of `readings`.
    pub fast_path: Option<&'a FastPath>,
}

/// The copy of an event's count that is used.
#[derive(Clone, Copy)]
pub(crate) struct Chosen {
    pub pass: usize,
    pub group: usize,
    pub cell: Cell,
}

impl Counted<'_> {
    fn pass_of(&self, groups: &[usize]) -> usize {
        let mut ran = self.passes.iter().take(self.readings.len());
        groups.first().and_then(|group| ran.position(|pass| pass.contains(group))).unwrap_or(0)
    }

    /// The copy in one of `groups` if that ran; else one from the same pass; else the one that
    /// ran longest.
    pub fn choose(&self, event: usize, groups: &[usize]) -> Option<Chosen> {
        let wanted_pass = self.pass_of(groups);
        let copies = self.readings.iter().enumerate().flat_map(|(pass, readings)| {
            readings.copies(self.id, event).map(move |(group, cell)| Chosen { pass, group, cell })
        });
        let mut chosen = copies.max_by_key(|Chosen { pass, group, cell }| {
            let running = cell.reading.running;
            (running > 0, groups.contains(group), *pass == wanted_pass, running)
        })?;
        if let Some(fast_path) = self.fast_path {
            chosen.cell.reading = fast_path.reading(event)?;
        }
        Some(chosen)
    }

    pub fn time(&self, tool: Tool, pass: usize) -> Option<Duration> {
        let readings = self.readings.get(pass)?;
        match tool {
            Tool::Duration => {
                let counted = Some(readings.duration).filter(|time| !time.is_zero());
                self.fast_path.map(FastPath::duration).or(counted)
            }
            Tool::UserTime => readings.cpu_times.map(|[user, _]| user),
            Tool::SystemTime => readings.cpu_times.map(|[_, system]| system),
            _ => None,
        }
    }

    /// The sum over all runs.
    pub fn count(&self, event: usize, groups: &[usize]) -> Count {
        if let Code::Tool(tool) = self.plan.events[event].event.code {
            let time = self.time(tool, self.pass_of(groups));
            return time.map_or(Count::Absent(Absence::NotCounted), |time| {
                Count::Measured(time.as_nanos() as u64)
            });
        }
        let cell = self.choose(event, groups).map(|chosen| chosen.cell).unwrap_or_default();
        let absence = self.readings.iter().find_map(|readings| readings.absence(event));
        let absence = absence.or(cell.is_dropped.then_some(Absence::Dropped));
        self.zeros.check(event, absence.map_or(cell.reading.count(), Count::Absent))
    }

    /// The events with their values. A core type that the target never ran on adds nothing to a
    /// sum, so it is left out, unless nothing else is left.
    pub fn values(
        &self,
        events: impl Iterator<Item = usize> + Clone,
        groups: &[usize],
    ) -> impl Iterator<Item = Result<(usize, u64), Absence>> {
        let never_ran = |&event: &usize| {
            let is_idle = |chosen: Chosen| chosen.cell.reading == Reading::default();
            self.plan.events[event].core_type().is_some()
                && self.choose(event, groups).is_some_and(is_idle)
        };
        let any_ran = !events.clone().all(|event| never_ran(&event));
        let events = events.filter(move |event| !(any_ran && never_ran(event)));
        events.map(|event| Ok((event, self.count(event, groups).value()?)))
    }

    /// The smallest share of the time for which one of the events ran, if any count is scaled up.
    pub fn estimated_from(&self, events: &[usize], groups: &[usize]) -> Option<f64> {
        let shares = events.iter().filter_map(|&event| self.count(event, groups).running());
        shares.filter(|&share| share < 1.0).min_by(f64::total_cmp)
    }

    fn slot(
        &self,
        (kind, events): &(SlotKind, Vec<usize>),
        groups: &[usize],
        is_raw: bool,
    ) -> Option<Result<f64, Absence>> {
        let number = |(position, sum): (usize, u64)| {
            let event = &self.plan.events[position];
            match kind {
                SlotKind::SourceCount => event.instances() as f64,
                SlotKind::AggrNr => {
                    let counters = self.choose(position, groups).map_or(1, |it| it.cell.counters);
                    counters.div_ceil(event.instances()) as f64
                }
                _ if is_raw => sum as f64 / f64::from(self.runs),
                _ => sum as f64 / f64::from(self.runs) * event.scale_in_formulas,
            }
        };
        (!events.is_empty()).then(|| {
            self.values(events.iter().copied(), groups).map(|value| value.map(number)).sum()
        })
    }
}
