//! Compiled metrics, bound to the rows of the samples of one shape.

use std::borrow::Cow;
use std::mem;

use indexmap::IndexMap;
use itertools::Itertools;
use truecount_core::catalog::Catalog;
use truecount_core::metric::SlotKind;
use truecount_import::Sources;

use super::finder::Finder;
use super::frequency::has_idle_time;
use super::groups::Groups;
use super::origin::{Origin, Picks, serving};
use super::slots::Slots;
use super::{Evaluator, EventName, SlotValue, units};
use crate::contradictions::{self, Processor, Relation};
use crate::{Absence, Caveat, CountRow, MetricRow, Reason, RowTrust, Sample, Text, TrustStatus};

/// What decides how a sample's rows are bound.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowShape {
    /// Each row's event and unit, and whether the machine had the event.
    rows: Vec<(Text, Text, bool)>,
    /// Which of the sample's own numbers are known.
    known: [bool; 5],
    has_idle_time: Option<bool>,
}

impl RowShape {
    pub fn of(sample: &Sample) -> Self {
        let row = |row: &CountRow| (row.event.clone(), row.unit.clone(), !row.is_unsupported());
        Self {
            rows: sample.counts.iter().map(row).collect(),
            known: known(sample),
            has_idle_time: has_idle_time(sample),
        }
    }

    pub fn fits(&self, sample: &Sample) -> bool {
        let is_same = |((event, unit, supported), row): (&(Text, Text, bool), &CountRow)| {
            crate::is_same(event, &row.event)
                && crate::is_same(unit, &row.unit)
                && *supported != row.is_unsupported()
        };
        self.known == known(sample)
            && self.has_idle_time == has_idle_time(sample)
            && self.rows.len() == sample.counts.len()
            && self.rows.iter().zip(&sample.counts).all(is_same)
    }
}

fn known(sample: &Sample) -> [bool; 5] {
    let Sample { duration, user_time: user, system_time: system, cpus, .. } = sample;
    [duration.is_some(), user.is_some(), system.is_some(), cpus.is_some(), sample.is_measured()]
}

#[derive(Debug)]
pub struct Binding {
    evaluator: Evaluator,
    views: Vec<View>,
    /// The slots that some view has a source for. By default, most of a program's have none.
    present: Vec<usize>,
    /// For each metric, its caveats in every sample, or why it is undefined in all.
    remarks: Vec<Result<Vec<Caveat>, Reason>>,
    /// For each row, what turns its value into a formula's number.
    factors: Vec<SlotValue>,
    /// The rows whose modifiers exclude all that their event could count.
    excluded: Vec<usize>,
    /// Present if an event that a metric needs was recorded more than once.
    groups: Option<Groups>,
    relations: Vec<Relation>,
}

/// The metrics whose slots come from the same rows: mostly, those that are served in one mode.
#[derive(Debug)]
struct View {
    origins: Vec<Origin>,
    metrics: Vec<usize>,
}

/// One run of the program, for those of a view's metrics that agree on each repeated event.
struct Pass<'b> {
    origins: &'b [Origin],
    picks: Picks,
    metrics: Cow<'b, [usize]>,
}

impl Binding {
    /// Unless the user chose the metrics, those whose events the sample lacks are dropped.
    pub fn new(
        mut evaluator: Evaluator,
        finder: &Finder<'_>,
        sources: &Sources,
        sample: &Sample,
        is_default: bool,
    ) -> Self {
        let slots = Slots::new(&evaluator.program(), finder, sources, sample);
        let mut choices = Vec::new();
        evaluator.shown.retain(|shown| {
            let choice = slots.choose(shown);
            (choice.is_complete || !is_default).then(|| choices.push(choice)).is_some()
        });
        let mut views = IndexMap::new();
        for (metric, choice) in choices.iter().enumerate() {
            let new = || View { origins: slots.origins(choice), metrics: Vec::new() };
            views
                .entry((choice.mode, choice.energy, choice.clock, &choice.omitted))
                .or_insert_with(new)
                .metrics
                .push(metric);
        }
        let views = views.into_values().collect_vec();
        let mut parts = views.iter().flat_map(|view| &view.origins).flat_map(Origin::parts);
        let events = sample.counts.iter().map(|row| row.event.clone()).collect_vec();
        let encode = &|spec: &str, core_type| Some(finder.encode(spec, core_type)?.code);
        // If no CPU is given, vendors' files that are all for one say which it is.
        let of_files = sources.library().processors().iter().map(|cpus| cpus.name());
        let of_files =
            of_files.dedup().exactly_one().into_iter().flat_map(Catalog::named).collect_vec();
        let cores = if of_files.is_empty() { sources.cores() } else { &of_files };
        let processor = Processor { cores, is_arm: slots.is_arm, encode };
        let found =
            views.iter().flat_map(|view| view.origins.iter().positions(|it| !it.is_missing()));
        Self {
            present: found.unique().collect(),
            relations: Relation::among(&events, processor),
            groups: parts.any(|rows| rows.len() > 1).then(|| Groups::new(&sample.counts)),
            remarks: choices.into_iter().map(|choice| choice.remark).collect(),
            factors: sample
                .counts
                .iter()
                .map(|row| units::factor(row, sources.library()))
                .collect(),
            excluded: finder.excluded().collect(),
            evaluator,
            views,
        }
    }

    /// Gives the samples, which fit the shape, their metrics.
    pub fn fill(&self, samples: &mut [&mut Sample]) {
        for sample in &mut *samples {
            sample.metrics.clear();
            self.excluded.iter().for_each(|&row| withdraw_zero(&mut sample.counts[row]));
            contradictions::flag(&self.relations, sample);
        }
        // With repeated events one sample can take hundreds of passes.
        let at_once = if self.groups.is_some() { 8 } else { usize::MAX };
        if !self.views.is_empty() {
            samples.chunks_mut(at_once).for_each(|samples| self.evaluate(samples));
        }
    }

    fn evaluate(&self, samples: &mut [&mut Sample]) {
        let spare = samples.iter_mut().map(|sample| mem::take(&mut sample.metrics)).collect();
        let mut passes = Vec::with_capacity(samples.len());
        let mut lengths = Vec::with_capacity(samples.len());
        let mut owners = Vec::<&Sample>::with_capacity(samples.len());
        for sample in &*samples {
            let start = passes.len();
            self.views.iter().for_each(|view| self.add_passes(view, sample, &mut passes));
            lengths.push(passes.len() - start);
            owners.resize(passes.len(), sample);
        }
        let read = |pass: usize, slot: usize| {
            passes[pass].origins[slot].read(owners[pass], &passes[pass].picks, &self.factors)
        };
        let wanted = |pass: usize| &*passes[pass].metrics;
        let rows = self.evaluator.some_rows(passes.len(), &self.present, read, wanted, spare);
        let mut results = passes.iter().zip(rows);
        for (sample, length) in samples.iter_mut().zip(lengths) {
            let mut own = results.by_ref().take(length).map(|(pass, mut rows)| {
                self.add_caveats(&mut rows, pass, sample);
                if sample.counts.first().is_some_and(|row| row.trust.is_some()) {
                    self.inherit_trust(&mut rows, pass, sample);
                }
                (pass, rows)
            });
            sample.metrics = match length {
                1 => own.next().map(|(_, rows)| rows).unwrap_or_default(),
                _ => {
                    let numbered = own.flat_map(|(pass, rows)| pass.metrics.iter().zip(rows));
                    numbered.sorted_by_key(|&(metric, _)| metric).map(|(_, row)| row).collect()
                }
            };
        }
    }

    fn add_passes<'b>(&self, view: &'b View, sample: &Sample, passes: &mut Vec<Pass<'b>>) {
        let (origins, start) = (&view.origins[..], passes.len());
        let Some(groups) = &self.groups else {
            return passes.push(Pass {
                origins,
                picks: Picks::new(),
                metrics: view.metrics[..].into(),
            });
        };
        for &metric in &view.metrics {
            let parts = self.parts(metric, origins).unique_by(|rows| rows[0]).collect_vec();
            let picked = parts.iter().zip(groups.pick(&parts, &sample.counts));
            let picks: Picks = picked.filter_map(|(rows, pick)| Some((rows[0], pick?))).collect();
            let agrees = |pass: &&mut Pass<'_>| {
                picks.iter().all(|(event, pick)| pass.picks.get(event).is_none_or(|it| it == pick))
            };
            match passes[start..].iter_mut().find(agrees) {
                Some(pass) => {
                    pass.picks.extend(picks);
                    pass.metrics.to_mut().push(metric);
                }
                None => passes.push(Pass { origins, picks, metrics: vec![metric].into() }),
            }
        }
    }

    /// The rows of each count that a metric needs.
    fn parts<'b>(
        &'b self,
        metric: usize,
        origins: &'b [Origin],
    ) -> impl Iterator<Item = &'b [usize]> + Clone {
        let needs = self.evaluator.shown[metric].needs.iter();
        needs.flat_map(|&slot| origins[slot].parts()).map(Vec::as_slice)
    }

    /// Gives the metrics of a saved result what its counts say of their verification.
    fn inherit_trust(&self, rows: &mut [MetricRow], pass: &Pass<'_>, sample: &Sample) {
        let (program, unchecked) =
            (self.evaluator.program(), RowTrust::with_status(TrustStatus::Unchecked));
        for (row, &metric) in rows.iter_mut().zip(&*pass.metrics) {
            let mut trust = RowTrust::default();
            for &at in self.evaluator.shown[metric].needs.iter() {
                let Some(slot) = program.slot(at).filter(|slot| slot.kind() == SlotKind::Count)
                else {
                    continue;
                };
                let origin = &pass.origins[at];
                if origin.found().is_none() && !EventName::new(slot.name()).is_time() {
                    trust.add(slot.name(), &unchecked);
                }
                for copies in origin.parts() {
                    let count = &sample.counts[serving(copies, sample, &pass.picks)];
                    trust.add(slot.name(), count.trust.as_deref().unwrap_or(&unchecked));
                }
            }
            row.trust = Some(trust.into());
        }
    }

    fn add_caveats(&self, rows: &mut [MetricRow], pass: &Pass<'_>, sample: &Sample) {
        let is_doubtful = |row: &CountRow| !row.caveats.is_empty() || scaled_share(row).is_some();
        let any_doubtful = sample.counts.iter().any(is_doubtful);
        for (row, &metric) in
            rows.iter_mut().zip(&*pass.metrics).filter(|(row, _)| row.value.is_some())
        {
            match &self.remarks[metric] {
                Ok(caveats) if caveats.is_empty() => {}
                Ok(caveats) => row.caveats.extend_from_slice(caveats),
                Err(why) => {
                    let (info, why) = (row.info.clone(), Some(why.clone()));
                    *row = MetricRow { info, why, ..MetricRow::default() };
                    continue;
                }
            }
            if any_doubtful {
                let parts = self.parts(metric, pass.origins);
                inherit_caveats(
                    row,
                    parts.map(|rows| &sample.counts[serving(rows, sample, &pass.picks)]),
                );
            }
        }
    }
}

fn withdraw_zero(row: &mut CountRow) {
    if row.value.take_if(|value| value.as_f64() == 0.0).is_some() {
        row.why = Some(Absence::KernelOnly.into());
        (row.spread, row.caveats) = (None, Vec::new());
    }
}

fn inherit_caveats<'s>(metric: &mut MetricRow, counts: impl Iterator<Item = &'s CountRow> + Clone) {
    let shares = counts.clone().filter_map(scaled_share);
    // Events of one group run for the same share of the time.
    let apart = (!shares.clone().all_equal()).then_some(Caveat::NotCountedTogether);
    let estimate = shares.reduce(f64::min).map(|running| Caveat::Estimate { running });
    for caveat in counts.flat_map(|row| &row.caveats).chain(&apart).chain(&estimate) {
        caveat.clone().add_to(&mut metric.caveats);
    }
}

/// The share of the time from which a count was scaled up.
fn scaled_share(row: &CountRow) -> Option<f64> {
    row.running.filter(|&share| share < 1.0 && row.value.is_some())
}
