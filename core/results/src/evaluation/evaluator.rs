//! The selected metrics, compiled once.

use std::sync::Arc;

use indexmap::IndexMap;
use truecount_core::metric::{Metric, Program, Slot, SlotKind};
use truecount_import::MetricSet;

use super::Energy;
use crate::{MetricInfo, Text};

/// One metric of the result.
#[derive(Clone, Debug)]
pub(super) struct Shown {
    pub output: usize,
    pub info: Arc<MetricInfo>,
    pub needs: Arc<[usize]>,
    pub is_share: bool,
    pub energy: Energy,
    /// Whether its formula gives 0 in place of a value, since its events are not there.
    pub is_placeholder: bool,
    pub has_frequency: bool,
}

/// Compiled metrics that give rows. A clone shares the program.
#[derive(Clone, Debug)]
pub struct Evaluator {
    program: Arc<[u8]>,
    pub(super) shown: Vec<Shown>,
}

impl Evaluator {
    /// For the metrics of a set, without its totals over core types.
    pub fn new(set: &MetricSet<'_>) -> Self {
        let mut names = EventNames::of(&set.program());
        let metrics = set.metrics.iter().enumerate().filter(|(_, metric)| !metric.is_total);
        let shown = metrics.map(|(output, metric)| {
            let mut info = describe(&metric.definition, names.list(output, &metric.needs));
            info.is_incidental = metric.is_implied && is_helper(&info.name);
            let info = Arc::new(info);
            let is_share = info.unit.starts_with('%') || info.unit.starts_with("percent");
            let formula = metric.definition.formula;
            let energy = Energy::of(formula);
            let is_placeholder = metric.needs.is_empty()
                && formula.contains("if has_event(")
                && formula.trim_end_matches([')', ' ']).ends_with("else 0");
            Shown {
                output,
                info,
                needs: metric.needs.as_slice().into(),
                is_share,
                energy,
                is_placeholder,
                has_frequency: truecount_core::builtin::frequency::is_in(&metric.definition),
            }
        });
        Self { shown: shown.collect(), program: set.program().as_bytes().into() }
    }

    /// The program, whose slots say what a sample must give.
    pub fn program(&self) -> Program<'_> {
        Program::from_bytes(&self.program).expect("these bytes came from the compiler")
    }

    /// For each row, its metric's output in the program, what it is, and the slots that it needs.
    pub fn metrics(&self) -> impl ExactSizeIterator<Item = (usize, &MetricInfo, &[usize])> {
        self.shown.iter().map(|shown| (shown.output, &*shown.info, &*shown.needs))
    }

    /// Keeps the rows whose output and slots pass the test. The program stays as it is.
    pub fn retain(&mut self, mut keep: impl FnMut(usize, &[usize]) -> bool) {
        self.shown.retain(|shown| keep(shown.output, &shown.needs));
    }
}

/// The names of a program's events, which all its metrics share.
struct EventNames {
    /// Each, with the last output that listed it.
    names: IndexMap<Text, Option<usize>>,
    /// For each slot, where its name is, if it is a count.
    places: Vec<Option<usize>>,
}

impl EventNames {
    fn of(program: &Program<'_>) -> Self {
        let mut names = IndexMap::new();
        let place = |slot: Slot<'_>| {
            (slot.kind() == SlotKind::Count).then(|| names.insert_full(slot.name().into(), None).0)
        };
        let places = program.slots().map(place).collect();
        Self { names, places }
    }

    /// One spec is a slot for each PMU that uses it, but is listed once.
    fn list(&mut self, output: usize, slots: &[usize]) -> Vec<Text> {
        let name_if_new = |&slot: &usize| {
            let (name, listed_by) = self.names.get_index_mut(self.places[slot]?)?;
            (listed_by.replace(output) != Some(output)).then(|| name.clone())
        };
        slots.iter().filter_map(name_if_new).collect()
    }
}

/// Whether top-down's formulas build on the metric, though it is no node of their tree.
pub(crate) fn is_helper(name: &str) -> bool {
    ["tma_slots", "total_dispatch_slots"].contains(&name)
        || ["tma_info_", "Info_"].iter().any(|start| name.starts_with(start))
}

fn describe(metric: &Metric<'_>, events: Vec<Text>) -> MetricInfo {
    let sample_next = metric.sample_next.split(';').map(str::trim).filter(|next| !next.is_empty());
    MetricInfo {
        name: metric.name.into(),
        pmu: Some(metric.pmu).filter(|pmu| !pmu.is_empty()).map(String::from),
        unit: metric.scale_and_unit().1.into(),
        events,
        title: metric.title.into(),
        description: metric.description.into(),
        parent: metric.parent.into(),
        plot_group: metric.plot_group.into(),
        sample_next: sample_next.map(String::from).collect(),
        server: metric.server,
        is_incidental: false,
    }
}
