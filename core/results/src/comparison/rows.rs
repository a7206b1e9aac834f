//! The counts, metrics and times of one side of a comparison.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Gate, Runs};
use crate::doubts::Doubt;
use crate::evaluation::EventName;
use crate::inputs::Inputs;
use crate::{Caveat, CountRow, Number, Reason, Sample, Text, units};

#[derive(Clone, Default)]
pub struct Row {
    pub name: String,
    pub value: Option<Number>,
    pub unit: String,
    pub why: Option<Reason>,
    pub caveats: Vec<Caveat>,
    /// Each run's value, and the standard error of their mean as a share of it.
    pub runs: Vec<Option<f64>>,
    pub spread: Option<f64>,
    /// The name of the event or metric alone, as a gate has it.
    pub subject: String,
    /// Whether it is one core type's part of a count, or a metric on one core type.
    pub is_of_a_core_type: bool,
    /// Of a metric: the modes in which its events were counted, and their names.
    pub modes: BTreeSet<String>,
    pub events: BTreeSet<Text>,
}

impl Row {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), subject: name.to_owned(), ..Self::default() }
    }

    /// What stands for this row on a side that lacks it.
    pub fn absent(&self, why: Reason) -> Self {
        let (name, is_of_a_core_type) = (self.name.clone(), self.is_of_a_core_type);
        Self { name, why: Some(why), is_of_a_core_type, ..Self::named(&self.subject) }
    }

    pub fn is_limited_by(&self, gate: &Gate, kind: &str) -> bool {
        match kind {
            "count" => gate.limits_event(&self.subject),
            _ => gate.limits_metric(&self.subject),
        }
    }

    /// Its runs, if there were several. A result that lacks their values has `repeats` of them.
    pub fn statistics(&mut self, repeats: Option<u32>) -> Option<Runs> {
        let mean = self.value?.as_f64();
        if self.runs.is_empty() {
            return Runs::from_mean(repeats? as usize, mean, self.spread?);
        }
        let values = Vec::from_iter(self.runs.iter().flatten().copied());
        if let missing @ 1.. = self.runs.len() - values.len() {
            let text = format!("no value in {missing} of {} runs", self.runs.len()).into();
            self.caveats.push(Caveat::Note { text });
        }
        Runs::new(values)
    }

    pub fn withhold(&mut self, why: String) {
        if self.value.take().is_some() {
            self.why = Some(Reason::new(None, why));
        }
    }

    /// Puts an earlier value in the terms of the later one, or withholds it.
    pub fn convert_for(&mut self, after: &mut Self) {
        let Some((value, _)) = self.value.zip(after.value) else { return };
        let quantity = format!("{value} {}", self.unit).trim_end().to_owned();
        if self.modes != after.modes && !self.modes.is_empty() && !after.modes.is_empty() {
            let [own, other] = [&self.modes, &after.modes].map(|modes| {
                let word = |mode: &String| match mode.as_str() {
                    "" => "all modes".to_owned(),
                    letters => format!(":{letters}"),
                };
                modes.iter().map(word).join(" and ")
            });
            return self
                .withhold(format!("{quantity} is from counts of {own}, and not of {other}"));
        }
        match units::factor(&self.unit, &after.unit) {
            Some(1.0) => {}
            Some(factor) => {
                self.value = Some(Number::Real(value.as_f64() * factor));
                self.runs.iter_mut().flatten().for_each(|value| *value *= factor);
            }
            None => {
                let unit =
                    if after.unit.is_empty() { "a number with no unit" } else { &after.unit };
                return self.withhold(format!("{quantity} cannot be converted to {unit}"));
            }
        }
        if self.events != after.events && !self.events.is_empty() && !after.events.is_empty() {
            after.caveats.push(Caveat::Note { text: "it is computed from other events".into() });
        }
    }

    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        let caveats = self.caveats.iter().cloned().map(Doubt::Caveat);
        self.why.clone().map(Doubt::Absent).into_iter().chain(caveats)
    }
}

/// What pairs a row with the other side's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id {
    pub kind: &'static str,
    pub what: String,
    modes: String,
    /// How many rows like it came before it.
    pub copy: usize,
}

fn is_of_a_core_type(name: &EventName) -> bool {
    name.core_type.is_some() || name.is_on_an_arm_core()
}

/// The sum of each event that several core types counted. The parts depend on where the scheduler
/// put the program, and only their sum on the program itself.
fn sums_over_core_types(counts: &[CountRow]) -> Vec<CountRow> {
    let mut parts = IndexMap::<_, IndexMap<_, &CountRow>>::new();
    for (name, row) in counts.iter().map(|row| (EventName::new(&row.event), row)) {
        if is_of_a_core_type(&name) {
            let of_event = parts.entry((name.body, name.modifiers)).or_default();
            of_event.entry((name.core_type, name.pmu)).or_insert(row);
        }
    }
    let sum = |((body, modes), parts): ((String, String), IndexMap<_, &CountRow>)| {
        let is_idle = |part: &CountRow| part.why.as_ref().is_some_and(Reason::is_idle);
        let ran = parts.values().copied().filter(|part| !is_idle(part));
        let first = ran.clone().next().unwrap_or(parts[0]);
        let add = |a: Option<Number>, b: Option<Number>| match (a?, b?) {
            (Number::Whole(a), Number::Whole(b)) if a <= u64::MAX - b => Some(Number::Whole(a + b)),
            (a, b) => Some(Number::Real(a.as_f64() + b.as_f64())),
        };
        let mut sum = ran.skip(1).fold(first.clone(), |mut sum, part| {
            sum.runs = sum.runs.iter().zip(&part.runs).map(|(&a, &b)| add(a, b)).collect();
            part.doubts().for_each(|caveat| caveat.add_to(&mut sum.caveats));
            let (value, why) = (add(sum.value, part.value), sum.why.or(part.why.clone()));
            CountRow { value, why, spread: None, ..sum }
        });
        sum.event = if modes.is_empty() { body } else { format!("{body}:{modes}") }.into();
        sum
    };
    parts.into_iter().filter(|(_, parts)| parts.len() > 1).map(sum).collect()
}

pub fn rows(sample: &Sample) -> IndexMap<Id, Row> {
    let values = |runs: &[Option<Number>]| runs.iter().map(|it| it.map(Number::as_f64)).collect();
    let sums = sums_over_core_types(&sample.counts);
    let counts = sums.iter().chain(&sample.counts).map(|row| {
        let name = EventName::new(&row.event);
        let what =
            format!("{}/{}/{}", name.core_type.as_deref().unwrap_or(""), name.pmu, name.body);
        let row = Row {
            value: row.value,
            unit: row.unit.to_string(),
            why: row.why.clone(),
            caveats: row.doubts().collect(),
            runs: values(&row.runs),
            spread: row.spread,
            is_of_a_core_type: is_of_a_core_type(&name),
            ..Row::named(&row.event)
        };
        (Id { kind: "count", what, modes: name.modifiers, copy: 0 }, row)
    });
    let inputs = Inputs::of(sample);
    let metrics = sample.metrics.iter().map(|row| {
        let row = Row {
            name: row.info.label().into_owned(),
            value: row.scaled.map(Number::Real),
            unit: row.info.unit.clone(),
            why: row.why.clone(),
            caveats: row.caveats.clone(),
            runs: values(&row.runs),
            spread: row.spread,
            subject: row.info.name.clone(),
            is_of_a_core_type: row.info.pmu.is_some(),
            modes: inputs.modes(&row.info),
            events: row.info.events.iter().cloned().collect(),
        };
        (Id { kind: "metric", what: row.name.clone(), modes: String::new(), copy: 0 }, row)
    });
    let mut copies = HashMap::new();
    let number = |(id, mut row): (Id, Row)| {
        let copy = *copies.entry(id.clone()).and_modify(|copy| *copy += 1).or_default();
        if copy > 0 {
            row.name = format!("{} (copy {})", row.name, copy + 1);
        }
        (Id { copy, ..id }, row)
    };
    counts.chain(metrics).map(number).collect()
}
