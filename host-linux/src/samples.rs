//! Turns readings into the rows of a result.

use std::time::Duration;

use itertools::{Itertools, izip};
use truecount_core::event::{Code, Tool};
use truecount_core::{Absence, Count};
use truecount_results::contradictions::Relation;
use truecount_results::evaluation::{SlotValue, unset};
use truecount_results::{Caveat, CountRow, MetricRow, Number, Reason, Sample};

use crate::aggregation::{Aggregate, Aggregates};
use crate::binding::{Chosen, Counted, Lack, Metrics};
use crate::contradictions::caveats_of;
use crate::{Aggregation, Pmu, Warning, runs, zeros};

const READS_ZERO: &str = "it reads 0 although the command ran; try `truecount doctor`";

/// One sample for each aggregate. `time` is the end of the interval, if it is one.
pub(crate) fn samples(
    counted: Counted<'_>,
    aggregates: &Aggregates,
    time: Option<Duration>,
) -> Vec<Sample> {
    let all = Vec::from_iter(aggregates.iter().map(|(id, _)| Counted { id, ..counted }));
    let is_read_in_turn = counted.plan.target().is_caller();
    let broken =
        Vec::from_iter(all.iter().map(|it| Vec::from_iter(it.contradictions(is_read_in_turn))));
    let mut metric_rows =
        counted.plan.metrics.iter().flat_map(|metrics| metric_rows(metrics, &all, &broken));
    let sample = |(counted, (_, aggregate), broken): (&Counted<'_>, (_, &Aggregate), &Vec<_>)| {
        let seconds =
            |tool| counted.time(tool, 0).map(|time| time.as_secs_f64() / f64::from(counted.runs));
        let events =
            (0..counted.plan.events.len()).filter(|&event| counted.is_shown(aggregate, event));
        let row = |event| {
            let mut row = counted.row(event, time.is_none());
            caveats_of(broken, &[event]).for_each(|caveat| caveat.add_to(&mut row.caveats));
            row
        };
        let mut metrics = metric_rows.next().unwrap_or_default();
        metrics.retain(|row| counted.has_core_type(aggregate, row.info.pmu.as_deref()));
        Sample {
            time: time.map(|time| time.as_secs_f64()),
            scope: aggregate.label.clone(),
            cgroup: counted.id.cgroup.map(|at| counted.plan.target().cgroups()[at].name.clone()),
            cpus: aggregates.shows_cpu_count().then_some(aggregate.cpus.len() as u32),
            duration: seconds(Tool::Duration),
            user_time: seconds(Tool::UserTime),
            system_time: seconds(Tool::SystemTime),
            failure: runs::failure(counted.readings).cloned(),
            counts: events.map(row).collect(),
            metrics,
            ..Sample::default()
        }
    };
    izip!(&all, aggregates.iter(), &broken).map(sample).collect()
}

/// For each aggregate, its metrics in the order in which they were chosen.
fn metric_rows(
    metrics: &Metrics,
    all: &[Counted<'_>],
    broken: &[Vec<&Relation>],
) -> Vec<Vec<MetricRow>> {
    let mut numbered = vec![Vec::new(); all.len()];
    for (view, outputs) in &metrics.by_view {
        let mut evaluator = metrics.evaluator.clone();
        evaluator.retain(|output, _| outputs.contains(&output));
        let slot_values = |counted: &Counted<'_>| -> Vec<SlotValue> {
            let value = |(value, slot): (Option<Result<f64, Lack>>, _)| match value {
                None => Err(unset(&slot)),
                Some(Ok(number)) => Ok(number),
                Some(Err((why, None))) => Err(why.into()),
                Some(Err((why, Some(detail)))) => Err(Reason::detailed(why, detail)),
            };
            metrics.read(counted, view).zip(evaluator.program().slots()).map(value).collect()
        };
        let rows = evaluator.rows(&Vec::from_iter(all.iter().map(slot_values)));
        for (rows, numbered, counted, broken) in izip!(rows, &mut numbered, all, broken) {
            for (mut row, (output, ..)) in rows.into_iter().zip(evaluator.metrics()) {
                if row.value.is_some() {
                    row.caveats.extend(counted.caveats(&metrics.events[output], &view.groups));
                    caveats_of(broken, &metrics.events[output])
                        .for_each(|caveat| caveat.add_to(&mut row.caveats));
                }
                numbered.push((output, row));
            }
        }
    }
    numbered.iter_mut().for_each(|rows| rows.sort_by_key(|(output, _)| *output));
    numbered.into_iter().map(|rows| rows.into_iter().map(|(_, row)| row).collect()).collect()
}

impl Counted<'_> {
    fn is_listed(&self, event: usize) -> bool {
        self.plan.listed.last().is_some_and(|last| event < last.events.end)
    }

    fn is_shown(&self, aggregate: &Aggregate, position: usize) -> bool {
        let (plan, event) = (self.plan, &self.plan.events[position]);
        let mut cgroups = plan.listed.iter().zip(&plan.options.cgroup_of_each);
        let own_cgroup = cgroups.find(|(listed, _)| listed.events.contains(&position));
        if own_cgroup.zip(self.id.cgroup).is_some_and(|((_, &own), here)| own != here) {
            return false;
        }
        // Hide the default events that this machine lacks, unless no event can be counted.
        let is_hidden =
            event.absence.is_some() && plan.hides_unavailable && !plan.groups.is_empty();
        let is_time = matches!(event.event.code, Code::Tool(_));
        let is_wanted = self.is_listed(position)
            || !is_time && !is_hidden && self.has_core_type(aggregate, event.core_type());
        // An event has no row in an aggregate that its PMU does not serve, if another has one.
        is_wanted
            && (self.choose(position, &[]).is_some()
                || !self.readings.iter().any(|readings| readings.has(position)))
    }

    /// False if the PMU is that of a core type, and none of the aggregate's CPUs is of that type.
    fn has_core_type(&self, aggregate: &Aggregate, pmu: Option<&str>) -> bool {
        let cpus = self.plan.machine.cores().find(|it| Some(it.name()) == pmu).and_then(Pmu::cpus);
        aggregate.cpus.is_empty()
            || cpus.is_none_or(|cpus| cpus.iter().any(|cpu| aggregate.cpus.contains(&cpu)))
    }

    fn row(&self, position: usize, is_whole_run: bool) -> CountRow {
        let (event, count) = (&self.plan.events[position], self.count(position, &[]));
        let chosen = self.choose(position, &[]);
        let mut row = CountRow::new(event.name().into(), count);
        row.unit = event.unit().into();
        if let Ok(sum) = count.value() {
            if self.runs > 1 || event.scale != 1.0 {
                row.value = Some(Number::Real(sum as f64 / f64::from(self.runs) * event.scale));
            }
            row.running_ns =
                chosen.map(|chosen| chosen.cell.reading.running / u64::from(self.runs));
        }
        let has_no_time = chosen.is_some_and(|chosen| chosen.cell.reading.enabled == 0);
        let not_counted = |detail| Some(Reason::detailed(Absence::NotCounted, detail));
        let can_only_have_slept = self.id.cgroup.is_none() && !event.event.modifiers.pinned();
        match count {
            _ if chosen.is_some_and(|chosen| self.readings[chosen.pass].duration.is_zero()) => {
                row.why = not_counted(match self.readings.iter().any(|it| it.was_paused) {
                    true => "counting was disabled",
                    false => "the run ended during the delay",
                });
            }
            Count::Absent(Absence::NotCounted) if has_no_time && can_only_have_slept => {
                row.why = not_counted(match event.core_type() {
                    Some(_) => "the target did not run on this core type",
                    None => "the target did not run",
                });
            }
            // The counter ran, so this is a 0 that cannot be.
            Count::Absent(Absence::NotCounted)
                if chosen.is_some_and(|chosen| chosen.cell.reading.running > 0) =>
            {
                row.why = not_counted(READS_ZERO);
            }
            Count::Measured(_) if has_no_time && event.takes_a_counter() => row.running = None,
            _ => {}
        }
        if let Ok(sum) = count.value() {
            let of_zero = (sum == 0).then(|| self.doubt_of_zero(position, is_whole_run)).flatten();
            let doubts = self.doubt(position, &[]).map(String::from).into_iter().chain(of_zero);
            row.caveats.extend(doubts.map(|text| Caveat::Note { text: text.into() }));
        }
        row
    }

    /// Why a count, and so each metric that takes it, may not be what was asked for.
    fn doubt(&self, position: usize, groups: &[usize]) -> Option<&'static str> {
        let event = &self.plan.events[position];
        let is_untimed = |chosen: Chosen| {
            let reading = chosen.cell.reading;
            reading.enabled == 0 && reading.counted > 0
        };
        if event.ignores_mode {
            Some("a clock cannot leave out the kernel, so its time there is included")
        } else if event.takes_a_counter() && self.choose(position, groups).is_some_and(is_untimed) {
            Some("the kernel did not time the count, so it is too low if it was multiplexed")
        } else {
            None
        }
    }

    /// Why a count of 0 may not mean that nothing happened.
    fn doubt_of_zero(&self, position: usize, is_whole_run: bool) -> Option<String> {
        let resolved = &self.plan.events[position];
        if !is_whole_run || self.plan.options.aggregation != Aggregation::Whole {
            None
        } else if zeros::moves_with_any_code(&resolved.event) {
            Some(Warning::ReadsZero(resolved.name().into()).advice())
        } else {
            let is_raw = matches!(resolved.event.code, Code::Raw(_)) && self.is_listed(position);
            is_raw.then(|| "a code that the processor lacks also reads 0".to_owned())
        }
    }

    /// The reasons to doubt a metric that takes these events from these groups.
    fn caveats(&self, events: &[usize], groups: &[usize]) -> impl Iterator<Item = Caveat> {
        let apart = (!self.ran_together(events, groups)).then_some(Caveat::NotCountedTogether);
        let estimate =
            self.estimated_from(events, groups).map(|running| Caveat::Estimate { running });
        let doubts = events.iter().filter_map(|&event| self.doubt(event, groups)).unique();
        apart
            .into_iter()
            .chain(estimate)
            .chain(doubts.map(|text| Caveat::Note { text: text.into() }))
    }

    /// Whether the events that need a counter ran in one group, or each for the whole of one pass.
    fn ran_together(&self, events: &[usize], groups: &[usize]) -> bool {
        let competing = events.iter().filter(|&&event| self.plan.events[event].takes_a_counter());
        let chosen = Vec::from_iter(competing.filter_map(|&event| self.choose(event, groups)));
        let is_whole = |one: &Chosen| matches!(one.cell.reading.count(), Count::Measured(_));
        chosen.iter().all(|one| one.group == chosen[0].group)
            || chosen.iter().all(|one| one.pass == chosen[0].pass && is_whole(one))
    }
}
