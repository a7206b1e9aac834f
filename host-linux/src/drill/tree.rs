//! The top-down tree among the metrics of some sources.

use std::collections::HashSet;
use std::iter;

use itertools::Itertools;
use truecount_core::catalog::Microarch;
use truecount_core::metric::Metric;
use truecount_import::Sources;
use truecount_results::MetricRow;

use super::End;
use crate::{Error, Machine, Pmu};

#[derive(Debug)]
pub(super) struct Tree<'a> {
    sources: &'a Sources,
    definitions: Vec<Metric<'a>>,
    /// The names that files define. No built-in metric keeps one of them.
    loaded: HashSet<&'a str>,
    /// Empty unless the machine is a hybrid.
    core_types: Vec<&'a str>,
}

/// Whether two PMU names can mean the same cores. A metric with none is for every core type.
fn overlap(one: &str, other: &str) -> bool {
    one.is_empty() || other.is_empty() || one == other
}

impl<'a> Tree<'a> {
    pub fn new(machine: &'a Machine, sources: &'a Sources) -> Self {
        Self {
            sources,
            definitions: sources.metrics(&[]).definitions().to_vec(),
            loaded: sources.library().metrics().map(|metric| metric.name).collect(),
            core_types: machine.cores().filter(|_| machine.is_hybrid()).map(Pmu::name).collect(),
        }
    }

    /// The files' level 1, and the built-in one for each core type that they have none for. AMD's
    /// and Arm's files have no thresholds, so there the built-in one goes first.
    pub fn level_1(&self) -> Vec<Metric<'a>> {
        let is_root = |it: &Metric<'_>| it.parent.is_empty() && it.is_selected_by("TopdownL1");
        let roots = self.definitions.iter().copied().filter(is_root);
        let (mut first, mut rest): (Vec<_>, Vec<_>) = roots.partition(|it| self.is_loaded(it.name));
        if first.iter().all(|root| root.threshold.is_empty()) {
            (first, rest) = (rest, first);
        }
        rest.retain(|root| !first.iter().any(|it| overlap(it.pmu, root.pmu)));
        [first, rest].concat()
    }

    /// The nodes that these words select, as `-M` takes them, without those below another.
    pub fn named<'w>(
        &self,
        words: impl Iterator<Item = &'w str>,
    ) -> Result<Vec<Metric<'a>>, Error> {
        let mut nodes = Vec::new();
        for word in words.map(str::trim) {
            let mut selection = self.sources.metrics(&[]);
            selection.choose(word)?;
            let chosen = selection.chosen().iter().map(|&at| selection.definitions()[at]);
            let found = chosen.filter(|metric| self.has(metric)).collect_vec();
            if found.is_empty() {
                return Err(Error::Usage(format!(
                    "a drill-down cannot start at `{word}`, which is not in a top-down tree"
                )));
            }
            nodes.extend(found);
        }
        let is_highest = |node: &&Metric<'a>| {
            self.ancestors(node).all(|above| above == **node || !nodes.contains(&above))
        };
        Ok(nodes.iter().filter(is_highest).copied().collect())
    }

    fn has(&self, metric: &Metric<'_>) -> bool {
        !metric.parent.is_empty()
            || metric.is_selected_by("TopdownL1")
            || self.definitions.iter().any(|it| it.parent == metric.name)
    }

    pub fn has_threshold(&self, row: &MetricRow) -> bool {
        let pmu = row.info.pmu.as_deref().unwrap_or("");
        let mut own = self.definitions.iter().filter(|it| it.name == row.info.name);
        own.any(|it| overlap(it.pmu, pmu) && !it.threshold.is_empty())
    }

    fn is_loaded(&self, name: &str) -> bool {
        self.loaded.contains(name)
    }

    /// From the parent up, until a name comes again.
    fn ancestors(&self, node: &Metric<'a>) -> impl Iterator<Item = Metric<'a>> {
        let mut seen = HashSet::from([node.name]);
        let parent = move |node: &Metric<'a>| {
            let mut all = self.definitions.iter().copied();
            all.find(|it| it.name == node.parent && overlap(it.pmu, node.pmu))
                .filter(|parent| seen.insert(parent.name))
        };
        iter::successors(Some(*node), parent).skip(1)
    }

    pub fn level_of(&self, node: &Metric<'a>) -> usize {
        1 + self.ancestors(node).count()
    }

    /// The children of a node, on the core type that it was measured on. A file's node gets no
    /// built-in child, which would repeat one that the file has under another name.
    pub fn children(&self, row: &MetricRow) -> Vec<Metric<'a>> {
        let (name, pmu) = (&*row.info.name, row.info.pmu.as_deref().unwrap_or(""));
        let core_type = self.core_types.iter().find(|&&it| it == pmu);
        let children = self.definitions.iter().filter(|it| {
            it.parent == name
                && overlap(it.pmu, pmu)
                && self.is_loaded(it.name) == self.is_loaded(name)
        });
        children.map(|&child| core_type.map_or(child, |pmu| confined(child, pmu))).collect()
    }

    /// All that the nodes' formulas may refer to. A node that was confined to one core type needs
    /// the metrics that it refers to confined as well.
    pub fn context(&self, nodes: &[Metric<'a>]) -> Vec<Metric<'a>> {
        let core_types = nodes.iter().filter(|it| !self.definitions.contains(it)).map(|it| it.pmu);
        let copies = core_types
            .unique()
            .flat_map(|pmu| self.definitions.iter().map(move |&metric| confined(metric, pmu)));
        self.definitions.iter().copied().chain(copies).collect()
    }

    /// Why there is nothing below a node that has no children.
    pub fn end_at(&self, leaf: &str) -> End {
        use Microarch::{Zen4, Zen5, Zen6};
        match self.sources.cores()[0].microarch() {
            _ if self.is_loaded(leaf) => End::Leaf,
            // Only Intel's files have a deeper tree than the built-in one.
            None | Some(Zen4 | Zen5 | Zen6) => End::Leaf,
            _ => End::BuiltInLeaf,
        }
    }
}

fn confined<'a>(mut metric: Metric<'a>, core_type: &'a str) -> Metric<'a> {
    if metric.pmu.is_empty() {
        metric.pmu = core_type;
    }
    metric
}

/// The formula with a number in place of each name that has one.
pub(super) fn substitute(formula: &str, value: impl Fn(&str) -> Option<f64>) -> String {
    let (mut text, mut copied) = (String::new(), 0);
    for operand in Metric::new("", formula).operands() {
        if let Some(value) = value(&operand.replace('\\', "")) {
            // An operand is a part of the formula's own text.
            let start = operand.as_ptr().addr() - formula.as_ptr().addr();
            text += &format!("{}({value})", &formula[copied..start]);
            copied = start + operand.len();
        }
    }
    text + &formula[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_are_replaced() {
        let value = |name: &str| {
            [("a", 0.25), ("b-c", -1e-7)].iter().find(|it| it.0 == name).map(|it| it.1)
        };
        assert_eq!(
            substitute(r"ab > 0.1 & (a > 0.2 | b\-c > a.x) & #a", value),
            "ab > 0.1 & ((0.25) > 0.2 | (-0.0000001) > a.x) & #a"
        );
    }
}
