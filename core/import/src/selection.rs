//! Which metrics are meant, among the user's own, the files' and the built-in ones.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use itertools::Itertools;
use truecount_core::builtin;
use truecount_core::catalog::Catalog;
use truecount_core::event::CorePmu;
use truecount_core::metric::Metric;

use crate::mistake::partial_group;
use crate::{Error, Mistake, Sources, suggest};

/// Every metric that formulas may refer to, and those that are wanted.
#[derive(Clone, Debug)]
pub struct Selection<'a> {
    pub(crate) sources: &'a Sources,
    definitions: Vec<Metric<'a>>,
    loaded: Range<usize>,
    /// The start of `loaded` that the caller gave. The rest is from added catalogs.
    given: Range<usize>,
    /// The built-in metrics whose names an added catalog has taken.
    replaced: Vec<Metric<'a>>,
    chosen: Vec<usize>,
    /// The definitions that were asked for by their own names, and not with others.
    named: HashSet<usize>,
    /// Those that were asked for in any way but by default or with a level of top-down.
    pub(crate) wanted: HashSet<usize>,
    /// What the caller's own formulas name, unescaped and in lower case.
    own_operands: HashSet<String>,
    pub(crate) partial_groups: Vec<Mistake>,
    pub(crate) constants: BTreeMap<String, f64>,
}

impl Sources {
    /// Gathers the definitions: `own`, then the files', then the built-in ones. An earlier one
    /// takes a name from all later ones. None is chosen yet.
    pub fn metrics<'a>(&'a self, own: &[Metric<'a>]) -> Selection<'a> {
        Selection::new(self, own, &[], &[])
    }
}

/// A formula's operand as an event spec, in lower case.
pub(crate) fn unescape(operand: &str) -> String {
    operand.replace('\\', "").replace('@', "/").to_lowercase()
}

/// Whether a group is a level of some vendor's top-down tree, as `TopdownL2` and `TmaL1` are.
fn is_topdown(group: &str) -> bool {
    let name = group.to_ascii_lowercase().replace('_', "");
    let level = ["topdownl", "tmal", "pipelinel"].iter().find_map(|it| name.strip_prefix(it));
    level.is_some_and(|level| level.starts_with(|c: char| c.is_ascii_digit()))
}

fn add_layer<'a, 'layer: 'a>(
    definitions: &mut Vec<Metric<'a>>,
    layer: impl Iterator<Item = Metric<'layer>>,
) -> Range<usize> {
    let start = definitions.len();
    let taken: HashSet<_> = definitions.iter().map(|metric| metric.name).collect();

    let layer = layer.filter(|metric| !taken.contains(metric.name));
    for metric in layer.unique_by(|metric| (metric.name, metric.pmu)) {
        definitions.push(metric);
    }
    start..definitions.len()
}

impl<'a> Selection<'a> {
    pub(crate) fn new(
        sources: &'a Sources,
        own: &[Metric<'a>],
        defined: &[Metric<'a>],
        recorded: &[CorePmu],
    ) -> Self {
        let hybrid = recorded.iter().filter(|&&pmu| pmu != CorePmu::Cpu);
        let mut cores: Vec<_> = hybrid.map(|&pmu| Catalog::portable(pmu)).collect();
        if cores.is_empty() || sources.cores() != [Catalog::PORTABLE] {
            cores = sources.cores().to_vec();
        }
        let mut definitions = Vec::new();
        add_layer(&mut definitions, own.iter().copied());
        let mut files = sources.library().metrics();
        let given = defined.iter().copied().chain(files.by_ref().take(sources.given_metrics));
        let given = add_layer(&mut definitions, given.filter_map(|it| sources.adopt(it)));
        let added = add_layer(&mut definitions, files.filter_map(|it| sources.adopt(it)));
        let built_in = cores.iter().flat_map(builtin::metrics);
        let is_replaced = |it: &Metric<'_>| added.clone().any(|at| definitions[at].name == it.name);
        let replaced = cores.iter().flat_map(builtin::metrics).filter(is_replaced).collect();
        let loaded = given.start..added.end;
        add_layer(&mut definitions, built_in.filter_map(|it| sources.adopt(it)));

        let own_operands = own.iter().flat_map(Metric::operands).map(unescape).collect();
        let (chosen, named, wanted, partial_groups, constants) = Default::default();
        Self {
            sources,
            definitions,
            loaded,
            given,
            replaced,
            chosen,
            named,
            wanted,
            own_operands,
            partial_groups,
            constants,
        }
    }

    /// Gives a value to a `#literal`, `source_count` or `aggr_nr`. It overrides the machine's.
    pub fn set(&mut self, name: &str, value: f64) {
        self.constants.insert(name.trim_start_matches('#').to_lowercase(), value);
    }

    /// The definitions, for the compiler. No two share a name and a PMU.
    pub fn definitions(&self) -> &[Metric<'a>] {
        &self.definitions
    }

    /// The positions of the chosen definitions, in the order of their choosing.
    pub fn chosen(&self) -> &[usize] {
        &self.chosen
    }

    /// Whether one of the user's own formulas has this event or `#literal`. An unknown name is a
    /// mistake there, while vendors' files name events that only some machines have.
    pub fn is_own(&self, name: &str) -> bool {
        self.own_operands.contains(&name.to_lowercase())
    }

    /// Whether the definition at that position is one of the caller's own.
    pub(crate) fn is_own_metric(&self, position: usize) -> bool {
        position < self.loaded.start
    }

    pub(crate) fn with_all_named(mut self) -> Self {
        self.named.extend(&self.chosen);
        self
    }

    /// The chosen definitions that were asked for by name. A broken one of these is an error.
    pub(crate) fn named(&self) -> Vec<usize> {
        let is_named = |at: &usize| *at < self.loaded.start || self.named.contains(at);
        self.chosen.iter().copied().filter(is_named).collect()
    }

    pub(crate) fn built_in(&self) -> Range<usize> {
        self.loaded.end..self.definitions.len()
    }

    /// Chooses the built-in metrics that pass the test.
    pub fn choose_built_in(&mut self, test: impl Fn(&Metric<'a>) -> bool) {
        self.add(Vec::from_iter(self.built_in().filter(|&at| test(&self.definitions[at]))));
    }

    /// Gives a built-in metric another formula, on every core type.
    pub fn reformulate(&mut self, name: &str, formula: &'a str) {
        let built_in = self.definitions[self.loaded.end..].iter_mut();
        built_in.filter(|metric| metric.name == name).for_each(|metric| metric.formula = formula);
    }

    /// Chooses a metric or a group, in any case. A word that the caller's or the files'
    /// definitions know chooses no built-in one. `all` is every metric of the caller's files,
    /// or else of the added catalogs, or else every built-in one.
    pub fn choose(&mut self, word: &str) -> Result<(), Error> {
        if word.eq_ignore_ascii_case("all") {
            let library = self.sources.library();
            if self.loaded.is_empty()
                && library.events().is_empty()
                && !library.omissions().is_empty()
            {
                return Err(Error::NothingLoaded);
            }
            let layers = [self.given.clone(), self.loaded.clone(), self.built_in()];
            self.add(layers.into_iter().find(|layer| !layer.is_empty()).unwrap_or_default());
            self.wanted.extend(&self.chosen);
            return Ok(());
        }
        for layer in [0..self.loaded.end, self.built_in()] {
            let found: Vec<_> =
                layer.filter(|&at| self.definitions[at].is_selected_by(word)).collect();
            if !found.is_empty() {
                let is_named = |&&at: &&usize| self.definitions[at].name.eq_ignore_ascii_case(word);
                self.named.extend(found.iter().filter(is_named));
                self.wanted.extend(found.iter().filter(|at| is_named(at) || !is_topdown(word)));
                if found[0] >= self.loaded.end {
                    let metrics = found.iter().map(|&at| &self.definitions[at]);
                    self.partial_groups.extend(partial_group(
                        word,
                        &self.definitions[self.built_in()],
                        metrics,
                    ));
                    self.add(self.replacements_in(word));
                }
                self.add(found);
                return Ok(());
            }
        }
        let names = self.definitions.iter().flat_map(|metric| metric.groups().chain([metric.name]));
        let nearest = suggest::nearest(word, names.map(String::from));
        Err(Error::UnknownMetric { name: suggest::shortened(word), nearest })
    }

    /// The metrics of added catalogs that stand in for members of a built-in group.
    fn replacements_in(&self, group: &str) -> Vec<usize> {
        let members = self.replaced.iter().filter(|metric| metric.is_selected_by(group));
        let names: HashSet<_> = members.map(|metric| metric.name).collect();
        self.loaded.clone().filter(|&at| names.contains(self.definitions[at].name)).collect()
    }

    /// Chooses the caller's own definitions.
    pub fn choose_own(&mut self) {
        self.add(0..self.loaded.start);
    }

    /// Keeps chosen only the metrics that pass the test.
    pub fn retain(&mut self, test: impl Fn(&Metric<'a>) -> bool) {
        self.chosen.retain(|&position| test(&self.definitions[position]));
    }

    fn add(&mut self, positions: impl IntoIterator<Item = usize>) {
        let earlier: HashSet<_> = self.chosen.iter().copied().collect();
        self.chosen.extend(positions.into_iter().filter(|position| !earlier.contains(position)));
    }
}
