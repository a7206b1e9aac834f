//! Joins what was compiled for each processor into one set of events, slots and metrics.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use truecount_core::event::CorePmu;
use truecount_core::generated::Cores;
use truecount_core::metric::Program;

use super::encode::Encoded;
use super::{c, identifiers, rust};
use crate::{Error, Mistake};

/// The metrics and events of one processor, or of one of its core types.
pub(super) struct Part {
    cpu: Option<String>,
    cores: Vec<Cores>,
    program: Vec<u8>,
    /// The events that were asked for themselves, with their specs.
    pub listed: Vec<(Key, Encoded)>,
    /// The event of each slot of the program, if a counter gives it.
    pub slots: Vec<Option<Encoded>>,
    /// Whether each output's formula holds on any processor, and the slots that it needs.
    pub metrics: Vec<(bool, Vec<usize>)>,
    /// The user's names that this processor lacks. One that all lack is an error.
    lacks: IndexMap<String, Error>,
    pub mistakes: Vec<Mistake>,
}

impl Part {
    pub fn new(cpu: Option<&str>, cores: Vec<Cores>, program: Program<'_>) -> Self {
        let (listed, slots, metrics, lacks, mistakes) = Default::default();
        let (cpu, program) = (cpu.map(String::from), program.as_bytes().to_vec());
        Self { cpu, cores, program, listed, slots, metrics, lacks, mistakes }
    }

    /// Notes a name that it lacks, and gives an event that it does not count.
    pub fn lack(&mut self, name: String, error: Error) -> Encoded {
        self.lacks.entry(name).or_insert(error);
        Encoded::NOWHERE
    }
}

/// A name, and the PMU of the metric that has or uses it.
pub(super) type Key = (String, String);

/// Compiled metrics and their events, ready to be written in either language.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub(super) cpus: IndexSet<String>,
    /// Each event once, under its first spec.
    pub(super) events: Vec<(Key, Encoded)>,
    /// For each slot, the index of its event, if a counter gives it.
    pub(super) slots: IndexMap<Key, Option<usize>>,
    /// For each, whether the first formulas give it on a processor that the table does not name.
    pub(super) metrics: IndexMap<TableMetric, bool>,
    /// Other processors take the first.
    pub(super) formulas: Vec<Formulas>,
    /// Whether it is for several processors or core types, so that there is no one program.
    pub(super) is_joined: bool,
    mistakes: Vec<Mistake>,
}

/// Processors that give a metric in different units do not share an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TableMetric {
    pub key: Key,
    pub unit: String,
}

/// The formulas that some of the processors share.
#[derive(Clone, Debug)]
pub(super) struct Formulas {
    pub cores: Vec<Cores>,
    program: Vec<u8>,
    /// The table's slot for each of the program's.
    pub slots: Vec<usize>,
    /// The table's metric for each output of the program.
    metrics: Vec<usize>,
}

fn view(program: &[u8]) -> Program<'_> {
    Program::from_bytes(program).expect("these bytes came from the compiler")
}

impl Formulas {
    pub fn program(&self) -> Program<'_> {
        view(&self.program)
    }

    /// The program's output for each of the table's metrics, if it has one.
    pub fn outputs(&self, metrics: usize) -> Vec<Option<usize>> {
        let mut outputs = vec![None; metrics];
        self.metrics.iter().enumerate().for_each(|(at, &metric)| outputs[metric] = Some(at));
        outputs
    }

    /// The bytes are not compared, since they number the definitions, which differ between CPUs.
    fn computes_the_same_as(&self, other: &Self) -> bool {
        let outputs = |it: &Self| {
            Vec::from_iter(it.program().outputs().map(|output| {
                let registers = (output.value_register(), output.threshold_register());
                (registers, output.scale(), output.unit().to_owned())
            }))
        };
        (&self.slots, &self.metrics) == (&other.slots, &other.metrics)
            && self.program().registers().eq(other.program().registers())
            && outputs(self) == outputs(other)
    }
}

/// The events by their specs in lower case and their PMUs, before equal ones merge.
type Named = IndexMap<Key, (Key, Encoded)>;

impl Tables {
    pub(super) fn of(mut parts: Vec<Part>) -> Result<Self, Error> {
        let is_lacked_by_all = |name: &&String| parts.iter().all(|it| it.lacks.contains_key(*name));
        if let Some(name) = parts[0].lacks.keys().find(is_lacked_by_all).cloned() {
            return Err(parts[0].lacks.swap_remove(&name).expect("it was just found"));
        }
        let mut tables = Self { is_joined: parts.len() > 1, ..Self::default() };
        if let [part] = &mut parts[..] {
            tie_formulas_to_their_processor(part);
        }
        let mut events = Named::new();
        for (key, event) in parts.iter().flat_map(|part| &part.listed) {
            add_event(&mut events, key.clone(), event);
        }
        parts.iter().for_each(|part| tables.add(part, &mut events));
        tables.merge_equal_events(events);

        // A constant that only one processor's formulas use is no mistake.
        let all = || parts.iter().flat_map(|part| &part.mistakes);
        let counts = all().map(Mistake::to_string).counts();
        let holds = |mistake: &&Mistake| {
            !matches!(mistake, Mistake::UnusedConstant { .. })
                || counts[&mistake.to_string()] == parts.len()
        };
        tables.mistakes = all().filter(holds).unique_by(|it| it.to_string()).cloned().collect();
        Ok(tables)
    }

    fn add(&mut self, part: &Part, events: &mut Named) {
        let (program, mut slots, mut metrics) = (view(&part.program), Vec::new(), Vec::new());
        for (slot, event) in program.slots().zip(&part.slots) {
            let key = (slot.name().to_owned(), slot.pmu().to_owned());
            let event = event.as_ref().map(|event| add_event(events, key.clone(), event));
            let entry = self.slots.entry(key);
            slots.push(entry.index());
            let known = entry.or_default();
            *known = known.or(event);
        }
        for (output, &(is_portable, _)) in program.outputs().zip(&part.metrics) {
            let key = (output.name().into(), output.pmu().into());
            let entry = self.metrics.entry(TableMetric { key, unit: output.unit().into() });
            metrics.push(entry.index());
            entry.or_insert(is_portable && self.formulas.is_empty());
        }
        let (cores, program) = (part.cores.clone(), part.program.clone());
        let new = Formulas { cores, program, slots, metrics };
        match self.formulas.iter_mut().find(|known| known.computes_the_same_as(&new)) {
            Some(known) => known.cores.extend(new.cores),
            None => self.formulas.push(new),
        }
        self.cpus.extend(part.cpu.clone());
    }

    /// Two names of one event take one counter. It is portable only if both names are.
    fn merge_equal_events(&mut self, named: Named) {
        let (mut merged, mut positions) = (Vec::new(), HashMap::new());
        for (key, event) in named.into_values() {
            let identities = event.identities();
            let known = identities.iter().find_map(|it| positions.get(it).copied());
            let at = known.unwrap_or(self.events.len());
            merged.push(at);
            let Some((_, known)) = self.events.get_mut(at) else {
                positions.extend(identities.into_iter().map(|identity| (identity, at)));
                self.events.push((key, event));
                continue;
            };
            known.portable = known.portable.filter(|_| known.portable == event.portable);
            for new in event.encodings {
                match known.encodings.iter_mut().find(|known| known.cores == new.cores) {
                    Some(known) => known.counters = known.counters & new.counters,
                    None => known.add(new),
                }
            }
        }
        self.slots.values_mut().flatten().for_each(|event| *event = merged[*event]);
    }

    /// The compiled metrics, of the first processor if there are several.
    pub fn program(&self) -> Program<'_> {
        self.formulas[0].program()
    }

    /// What was wrong, but did not stop these metrics.
    pub fn mistakes(&self) -> &[Mistake] {
        &self.mistakes
    }

    /// Constant tables and straight-line functions, which need only `truecount_core` in scope.
    pub fn rust(&self) -> String {
        rust::Rust(self).to_string()
    }

    /// A header of constant data for the C library. Its names start with `prefix`.
    pub fn c(&self, prefix: &str) -> Result<String, Error> {
        let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !prefix.starts_with(|c: char| c.is_ascii_alphabetic()) || !prefix.chars().all(is_part) {
            return Err(Error::Prefix(prefix.into()));
        }
        Ok(c::Header { tables: self, prefix }.to_string())
    }

    /// The bytes that the C header holds, which [`Table`](truecount_core::generated::packed::Table)
    /// reads.
    pub fn packed(&self) -> Vec<u8> {
        super::pack::pack(self)
    }

    /// The slots that the firmware fills itself.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &Key> {
        self.slots.iter().filter(|(_, event)| event.is_none()).map(|(key, _)| key)
    }

    pub(super) fn metric_identifiers(&self) -> Vec<String> {
        identifiers_of(self.metrics.keys().map(|metric| &metric.key))
    }

    pub(super) fn event_identifiers(&self) -> Vec<String> {
        let core_type = |pmu| if pmu == CorePmu::Cpu.name() { "" } else { pmu };
        let keys = self.events.iter().map(|((name, pmu), _)| (name.as_str(), core_type(pmu)));
        identifiers::distinct(keys)
    }
}

/// An identifier for each key.
pub(super) fn identifiers_of<'a>(keys: impl Iterator<Item = &'a Key>) -> Vec<String> {
    identifiers::distinct(keys.map(|(name, pmu)| (name.as_str(), pmu.as_str())))
}

fn add_event(events: &mut Named, key: Key, event: &Encoded) -> usize {
    let entry = events.entry((key.0.to_lowercase(), key.1.clone()));
    let index = entry.index();
    let (_, known) = entry.or_insert((key, Encoded::NOWHERE));
    if known.is_nowhere() {
        *known = event.clone();
    } else if !event.is_nowhere() {
        event.encodings.iter().for_each(|encoding| known.add(encoding.clone()));
        known.portable = known.portable.filter(|_| known.portable == event.portable);
    }
    index
}

/// A lone program is evaluated from counts alone. So that a formula which assumes its processor
/// gives no number on another, one of its events must be absent there.
fn tie_formulas_to_their_processor(part: &mut Part) {
    for (_, needs) in part.metrics.iter().filter(|(is_portable, _)| !is_portable) {
        let events = || needs.iter().filter_map(|&slot| Some((slot, part.slots[slot].as_ref()?)));
        let first = events().find(|(_, event)| !event.encodings.is_empty()).map(|(slot, _)| slot);
        if let Some(slot) = first.filter(|_| events().all(|(_, event)| event.portable.is_some())) {
            part.slots[slot].iter_mut().for_each(|event| event.portable = None);
        }
    }
}
