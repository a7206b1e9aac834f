//! The metrics that a user asks for, before any CPU is known.

use itertools::Itertools;
use truecount_core::event::CorePmu;
use truecount_core::metric::Metric;

use crate::{Error, Selection, Sources};

/// Metrics by name, formulas of the user's own, and constants: `-M`, `--expr` and `--set`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct MetricRequest<'a> {
    names: Vec<&'a str>,
    formulas: Vec<Metric<'a>>,
    definitions: Vec<Metric<'a>>,
    constants: Vec<(&'a str, f64)>,
    server_only: bool,
}

/// The names that a CPU lacks, each with its error.
type Unknown<'a> = Vec<(&'a str, Error)>;

impl<'a> MetricRequest<'a> {
    /// Adds metrics or groups, separated by commas, as [`Selection::choose`] takes them.
    pub fn metrics(mut self, names: &'a str) -> Self {
        self.names.extend(names.split(',').map(str::trim));
        self
    }

    /// Adds a metric of the user's own. An unknown event or `#literal` in it is an error.
    pub fn formula(mut self, name: &'a str, formula: &'a str) -> Self {
        self.formulas.push(Metric::new(name, formula));
        self
    }

    /// Makes more metrics known, as a vendor's file does, without choosing them.
    pub fn define(mut self, metrics: impl IntoIterator<Item = Metric<'a>>) -> Self {
        self.definitions.extend(metrics);
        self
    }

    /// As [`Selection::set`].
    pub fn set(mut self, name: &'a str, value: f64) -> Self {
        self.constants.push((name, value));
        self
    }

    /// Keeps only the metrics that matter on servers: of those named, or else of all.
    pub fn server_only(self, server_only: bool) -> Self {
        Self { server_only, ..self }
    }

    /// Whether it asks for no metric.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.formulas.is_empty() && !self.server_only
    }

    pub(crate) fn is_server_only(&self) -> bool {
        self.server_only
    }

    /// The metrics and groups that it names.
    pub(crate) fn words(&self) -> impl Iterator<Item = &'a str> {
        self.names.iter().copied()
    }

    /// What the user's own formulas name, as written.
    pub(crate) fn operands(&self) -> impl Iterator<Item = &'a str> {
        self.formulas.iter().flat_map(Metric::operands)
    }

    /// Chooses among a CPU's metrics. If no CPU is known, each of the `recorded` core types gets
    /// the portable ones.
    pub fn select(
        &self,
        sources: &'a Sources,
        recorded: &[CorePmu],
    ) -> Result<Selection<'a>, Error> {
        let (selection, unknown) = self.select_known(sources, recorded)?;
        unknown.into_iter().try_for_each(|(_, error)| Err(error))?;
        self.check_chosen(selection.chosen().len())?;
        Ok(selection)
    }

    /// Like [`select`](Self::select), but goes on past a name that the CPU lacks.
    pub(crate) fn select_known(
        &self,
        sources: &'a Sources,
        recorded: &[CorePmu],
    ) -> Result<(Selection<'a>, Unknown<'a>), Error> {
        if let Some(name) = self.formulas.iter().map(|metric| metric.name).duplicates().next() {
            return Err(Error::DefinedTwice(name.into()));
        }
        let mut selection = Selection::new(sources, &self.formulas, &self.definitions, recorded);
        self.constants.iter().for_each(|&(name, value)| selection.set(name, value));
        let all = (self.server_only && self.names.is_empty()).then_some("all");
        let words = self.names.iter().copied().filter(|word| !word.is_empty()).chain(all);
        let unknown =
            words.filter_map(|word| Some((word, selection.choose(word).err()?))).collect();
        selection.retain(|metric| metric.server || !self.server_only);
        selection.choose_own();
        Ok((selection, unknown))
    }

    /// Fails if metrics were asked for, and none was chosen.
    pub(crate) fn check_chosen(&self, chosen: usize) -> Result<(), Error> {
        match chosen {
            0 if !self.is_empty() => Err(Error::NoMetric { server_only: self.server_only }),
            _ => Ok(()),
        }
    }
}
