//! Where each slot's number is in the samples of one shape.

use std::collections::HashMap;

use truecount_core::Absence;
use truecount_core::metric::{Program, Slot, SlotKind};

use super::event_name::EventName;
use super::finder::{Finder, Found};
use super::{Evaluator, SlotValue, unset};
use crate::{Caveat, CountRow, MetricRow, Reason, Sample, Text};

const NANOSECONDS_IN_A_SECOND: f64 = 1e9;

/// What decides how a sample's rows are bound.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowShape {
    /// Each row's event and unit, and whether the machine had the event.
    rows: Vec<(Text, Text, bool)>,
    /// Which of the sample's own numbers are known.
    known: [bool; 4],
}

impl RowShape {
    pub fn of(sample: &Sample) -> Self {
        let row = |row: &CountRow| (row.event.clone(), row.unit.clone(), !row.is_unsupported());
        Self { rows: sample.counts.iter().map(row).collect(), known: known(sample) }
    }

    /// Equal names are mostly one string, which `Arc` compares by its address.
    pub fn fits(&self, sample: &Sample) -> bool {
        let is_same = |((event, unit, supported), row): (&(Text, Text, bool), &CountRow)| {
            *event == row.event && *unit == row.unit && *supported != row.is_unsupported()
        };
        self.known == known(sample)
            && self.rows.len() == sample.counts.len()
            && self.rows.iter().zip(&sample.counts).all(is_same)
    }
}

fn known(sample: &Sample) -> [bool; 4] {
    let Sample { duration, user_time, system_time, cpus, .. } = sample;
    [duration.is_some(), user_time.is_some(), system_time.is_some(), cpus.is_some()]
}

/// Where one slot's number comes from.
#[derive(Debug)]
enum Origin {
    Rows(Found),
    /// Rows of `task-clock` or `cpu-clock`.
    Clock(Found),
    /// A number that the sample has beside its rows.
    Sample(fn(&Sample) -> Option<f64>),
    Fixed(f64),
    Missing(Reason),
}

impl Origin {
    fn of(slot: Slot<'_>, finder: &Finder<'_>, sample: &Sample) -> Self {
        let found = || finder.find(slot.name(), slot.pmu());
        match slot.kind() {
            SlotKind::Count => match (found(), own_time(slot.name())) {
                (Some(found), _) if EventName::new(slot.name()).is_clock() => Self::Clock(found),
                (Some(found), _) => Self::Rows(found),
                (None, Some(time)) if time(sample).is_some() => Self::Sample(time),
                _ => Self::Missing(Absence::NotRecorded.into()),
            },
            SlotKind::SourceCount => match found().map(|found| found.parts.len()) {
                Some(boxes @ 2..) => Self::Fixed(boxes as f64),
                _ => Self::Missing(unset(&slot)),
            },
            SlotKind::AggrNr if sample.cpus.is_some() => Self::Sample(|s| s.cpus.map(f64::from)),
            _ => Self::Missing(unset(&slot)),
        }
    }

    fn read(&self, sample: &Sample) -> SlotValue {
        match self {
            Self::Rows(found) => sum(found, sample, |_| 1.0),
            // Old versions of perf name no unit for milliseconds, but nanoseconds have no fraction.
            Self::Clock(found) => {
                sum(found, sample, |number| if number.fract() == 0.0 { 1.0 } else { 1e6 })
            }
            Self::Sample(number) => Ok(number(sample).unwrap_or(f64::NAN)),
            Self::Fixed(number) => Ok(*number),
            Self::Missing(why) => Err(why.clone()),
        }
    }

    fn is_available(&self, sample: &Sample) -> bool {
        match self.found() {
            Some(found) => is_counted(found, sample),
            None => !matches!(self, Self::Missing(_)),
        }
    }

    fn found(&self) -> Option<&Found> {
        if let Self::Rows(found) | Self::Clock(found) = self { Some(found) } else { None }
    }

    fn parts(&self) -> &[Vec<usize>] {
        self.found().map_or(&[], |found| &found.parts)
    }
}

/// A formula's `page-faults` is a subtraction, whose operands nobody recorded.
fn point_out_bare_hyphens(program: &Program<'_>, sample: &Sample, origins: &mut [Origin]) {
    let slots: HashMap<_, _> =
        program.slots().zip(0..).map(|(slot, at)| (EventName::new(slot.name()).body, at)).collect();
    for row in sample.counts.iter().filter(|row| row.event.contains('-')) {
        let event = EventName::new(&row.event).body;
        let parts: Option<Vec<usize>> =
            event.split('-').map(|part| slots.get(part).copied()).collect();
        let Some(parts) = parts.filter(|parts| parts.len() > 1) else { continue };
        let advice = format!("write {} for {event}", event.replace('-', r"\-"));
        let advice = Reason::detailed(Absence::NotRecorded, advice);
        for part in parts {
            if let Origin::Missing(why) = &mut origins[part] {
                why.clone_from(&advice);
            }
        }
    }
}

/// Adds up the rows, with times in nanoseconds. `unitless` gives the factor for a bare number.
fn sum(found: &Found, sample: &Sample, unitless: impl Fn(f64) -> f64) -> SlotValue {
    let part = |rows: &Vec<usize>| {
        let row = serving(rows, sample);
        let why = || row.why.clone().unwrap_or_else(|| Reason::new(None, "no value"));
        let number = row.value.ok_or_else(why)?.as_f64();
        Ok(match &*row.unit {
            "" => number * unitless(number),
            _ => number * row.nanoseconds_in_unit().unwrap_or(1.0),
        })
    };
    found.parts.iter().map(part).sum()
}

/// Whether the sample has the event, as `has_event` asks.
pub fn has_event(event: &str, pmu: &str, finder: &Finder<'_>, sample: &Sample) -> bool {
    match finder.find(event, pmu) {
        Some(found) => is_counted(&found, sample),
        None => own_time(event).is_some_and(|time| time(sample).is_some()),
    }
}

fn is_counted(found: &Found, sample: &Sample) -> bool {
    found.rows().any(|row| !sample.counts[row].is_unsupported())
}

/// Of the rows for one event, the first that has a value.
fn serving<'s>(rows: &[usize], sample: &'s Sample) -> &'s CountRow {
    let counted = rows.iter().find(|&&row| sample.counts[row].value.is_some());
    &sample.counts[*counted.unwrap_or(&rows[0])]
}

fn own_time(event: &str) -> Option<fn(&Sample) -> Option<f64>> {
    Some(match event.to_ascii_lowercase().as_str() {
        "duration_time" => |sample| Some(sample.duration? * NANOSECONDS_IN_A_SECOND),
        "user_time" => |sample| Some(sample.user_time? * NANOSECONDS_IN_A_SECOND),
        "system_time" => |sample| Some(sample.system_time? * NANOSECONDS_IN_A_SECOND),
        _ => return None,
    })
}

/// Compiled metrics, bound to the rows of one shape.
#[derive(Debug)]
pub struct Binding {
    evaluator: Evaluator,
    origins: Vec<Origin>,
    /// For each metric, what is to be said of it in every sample.
    remarks: Vec<Remark>,
}

#[derive(Debug)]
enum Remark {
    None,
    Caveat(Caveat),
    Undefined(Reason),
}

impl Binding {
    /// Unless the user chose the metrics, those whose events the sample lacks are dropped.
    pub fn new(
        mut evaluator: Evaluator,
        finder: &Finder<'_>,
        sample: &Sample,
        is_default: bool,
    ) -> Self {
        let slots = evaluator.program().slots();
        let mut origins: Vec<_> = slots.map(|slot| Origin::of(slot, finder, sample)).collect();
        if !is_default {
            point_out_bare_hyphens(&evaluator.program(), sample, &mut origins);
        } else {
            let is_available = |&slot: &usize| origins[slot].is_available(sample);
            evaluator.retain(|_, needs| !needs.is_empty() && needs.iter().all(is_available));
        }
        let mut binding = Self { evaluator, origins, remarks: Vec::new() };
        let needs = binding.evaluator.metrics().map(|(_, _, needs)| needs);
        binding.remarks = needs.map(|needs| binding.remark(needs, sample)).collect();
        binding
    }

    fn remark(&self, needs: &[usize], sample: &Sample) -> Remark {
        let program = self.evaluator.program();
        let slots = || needs.iter().filter_map(|&at| Some((program.slot(at)?, &self.origins[at])));
        let user_only =
            slots().find(|(_, origin)| origin.found().is_some_and(|found| found.is_user_only));
        // With `cycles:u` standing in for `cycles`, the share of user mode would always be 1.
        if let Some((slot, _)) = user_only
            && slots().any(|(other, _)| EventName::new(other.name()).names_a_mode())
        {
            let text = format!("needs {slot} (recorded for user mode only)");
            return Remark::Undefined(Reason::new(Some(Absence::NotRecorded), text));
        }
        let mut rows =
            slots().flat_map(|(_, origin)| origin.parts()).map(|rows| serving(rows, sample));
        match rows.find(|row| !row.unit.is_empty() && row.nanoseconds_in_unit().is_none()) {
            Some(CountRow { event, unit, .. }) => {
                let text = format!("takes {event} in {unit} as recorded, and not as a raw count");
                Remark::Caveat(Caveat::Note { text: text.into() })
            }
            None => Remark::None,
        }
    }

    /// Gives the samples, which fit the shape, their metrics.
    pub fn fill(&self, samples: &mut [&mut Sample]) {
        if self.remarks.is_empty() {
            samples.iter_mut().for_each(|sample| sample.metrics.clear());
            return;
        }
        let read =
            |sample: &Sample| self.origins.iter().map(|origin| origin.read(sample)).collect();
        let readings: Vec<_> = samples.iter().map(|sample| read(sample)).collect();
        for (sample, mut rows) in samples.iter_mut().zip(self.evaluator.rows(&readings)) {
            let is_doubtful = |row: &CountRow| !row.caveats.is_empty() || is_scaled(row);
            let any_doubtful = sample.counts.iter().any(is_doubtful);
            for ((row, remark), (_, _, needs)) in
                rows.iter_mut().zip(&self.remarks).zip(self.evaluator.metrics())
            {
                remark.apply_to(row);
                if any_doubtful && row.value.is_some() {
                    self.inherit_caveats(row, needs, sample);
                }
            }
            sample.metrics = rows;
        }
    }

    fn inherit_caveats(&self, metric: &mut MetricRow, needs: &[usize], sample: &Sample) {
        let parts = needs.iter().flat_map(|&slot| self.origins[slot].parts());
        let rows = parts.map(|rows| serving(rows, sample));
        // Events of one group run for the same share of the time.
        let mut shares = rows.clone().filter(|row| is_scaled(row)).map(|row| row.running);
        let apart = shares.next().is_some_and(|first| shares.any(|share| share != first));
        let own = apart.then_some(&Caveat::NotCountedTogether);
        for caveat in rows.flat_map(|row| &row.caveats).chain(own) {
            if !metric.caveats.contains(caveat) {
                metric.caveats.push(caveat.clone());
            }
        }
    }
}

fn is_scaled(row: &CountRow) -> bool {
    row.value.is_some() && row.running.is_some_and(|share| share < 1.0)
}

impl Remark {
    fn apply_to(&self, row: &mut MetricRow) {
        match self {
            Self::Caveat(caveat) if row.value.is_some() => row.caveats.push(caveat.clone()),
            Self::Undefined(why) if row.value.is_some() => {
                let (info, why) = (row.info.clone(), Some(why.clone()));
                *row = MetricRow { info, why, ..MetricRow::default() };
            }
            _ => {}
        }
    }
}
