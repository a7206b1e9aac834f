//! Mistakes in metrics and constants that do not stop the other metrics.

use std::collections::{BTreeSet, HashSet};

use truecount_core::event::CorePmu;
use truecount_core::metric::{CompileError, Field, Metric, SlotKind};

use crate::compile::PERFS_LITERALS;
use crate::selection::unescape;
use crate::suggest::{nearest, offer, shortened};
use crate::{Environment, MetricSet, Selection};

/// Each search for near names reads every name, so only this many are made.
const MAX_SEARCHES: usize = 8;

/// A mistake that compiling passed over. Show these to the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mistake {
    /// A formula or threshold is broken, in a metric that was not asked for by name.
    #[error("{cause}; the {} is left out", match cause.position() {
        Some((Field::Threshold, _)) => "threshold",
        _ => "metric",
    })]
    #[non_exhaustive]
    Broken {
        /// What is wrong, and where.
        cause: Box<CompileError>,
    },
    /// A threshold has a name that nothing defines.
    #[error("the threshold of {metric} has the unknown name `{name}`{}", offer(nearest))]
    #[non_exhaustive]
    UnknownInThreshold {
        /// The metric's name.
        metric: String,
        /// The unknown name.
        name: String,
        /// Known names like it.
        nearest: Vec<String>,
    },
    /// A built-in group was chosen that has only some of the metrics of the vendor's.
    #[error(
        "the built-in {group} is only part of the vendor's group: it lacks {lacks}. The vendor's files, as a catalog, have it all"
    )]
    #[non_exhaustive]
    PartialGroup {
        /// The group.
        group: &'static str,
        /// What it lacks, in words.
        lacks: &'static str,
    },
    /// `TopdownL1` was chosen for an Arm core that has no formulas for its slots.
    #[error(
        "no top-down of slots is built in for this core, so TopdownL1 gives only the shares of stalled cycles"
    )]
    StalledCyclesOnly,
    /// A constant was set, but no formula has it.
    #[error("`{name}` is set, but no selected metric uses it{}", offer(nearest))]
    #[non_exhaustive]
    UnusedConstant {
        /// Its name.
        name: String,
        /// Known names like it.
        nearest: Vec<String>,
    },
}

/// Whether the built-in group of that name, which has these metrics, is only part of the vendor's.
pub(crate) fn partial_group<'a>(
    word: &str,
    all: &[Metric<'_>],
    mut chosen: impl Iterator<Item = &'a Metric<'a>>,
) -> Option<Mistake> {
    let (group, lacks) = match word.to_lowercase().as_str() {
        "topdownl1" if chosen.any(|metric| metric.is_selected_by("Stalls")) => {
            return Some(Mistake::StalledCyclesOnly);
        }
        "topdownl3" => ("TopdownL3", "all but the main causes of fetch latency and memory bound"),
        "fetchlatency" => ("FetchLatency", "length-changing prefixes and microcode switches"),
        "topdownl2" if all.iter().any(is_of_e_cores) && !chosen.any(is_of_e_cores) => {
            ("TopdownL2", "the E-cores' metrics")
        }
        _ => return None,
    };
    Some(Mistake::PartialGroup { group, lacks })
}

fn is_of_e_cores(metric: &Metric<'_>) -> bool {
    metric.pmu == CorePmu::Atom.name()
}

/// The constants of `selection` that are not among those that the formulas `asked` for.
pub(crate) fn unused_constants(
    selection: &Selection<'_>,
    asked: &BTreeSet<String>,
) -> Vec<Mistake> {
    let unused = selection.constants.keys().filter(|name| !asked.contains(*name));
    let describe = |name: &String| {
        let mut near = nearest(name, asked.iter().cloned());
        let of_perf = PERFS_LITERALS.into_iter().chain(["source_count", "aggr_nr"]);
        if near.is_empty() && !of_perf.clone().any(|known| known == name) {
            near = nearest(name, of_perf.map(String::from));
        }
        Mistake::UnusedConstant { name: shortened(name), nearest: near }
    };
    unused.map(describe).collect()
}

/// A value that lacks a count names it, but a threshold that lacks one is simply never met.
pub(crate) fn unknown_in_thresholds(
    selection: &Selection<'_>,
    set: &MetricSet<'_>,
    environment: &dyn Environment,
) -> Vec<Mistake> {
    let program = set.program();
    let mut is_in_a_value = vec![false; program.slots().len()];
    set.metrics.iter().flat_map(|metric| &metric.needs).for_each(|&at| is_in_a_value[at] = true);
    let others = program.slots().zip(is_in_a_value).filter(|(_, is_in_a_value)| !is_in_a_value);
    let mut suspects: HashSet<_> = others
        .filter(|(slot, _)| matches!(slot.kind(), SlotKind::Count | SlotKind::Literal))
        .map(|(slot, _)| (slot.to_string().to_lowercase(), slot.pmu()))
        .collect();

    let mut mistakes = Vec::new();
    for Metric { name: metric, threshold, pmu, .. } in set.metrics.iter().map(|it| it.definition) {
        for operand in Metric::new("", threshold).operands() {
            let name = unescape(operand);
            let is_unknown = match name.strip_prefix('#') {
                Some(literal) => {
                    !PERFS_LITERALS.contains(&literal) && suspects.remove(&(name.clone(), ""))
                }
                None => {
                    let event = operand.replace('\\', "").replace('@', "/");
                    suspects.remove(&(name, pmu))
                        && !environment.knows_event(&event, pmu)
                        && !environment.has_event(&event, pmu)
                }
            };
            if is_unknown {
                let metrics = selection.definitions().iter().map(|known| known.name.to_owned());
                let known = metrics.chain(PERFS_LITERALS.map(|literal| format!("#{literal}")));
                let nearest = if mistakes.len() < MAX_SEARCHES {
                    nearest(operand, known)
                } else {
                    Vec::new()
                };
                let (metric, name) = (shortened(metric), shortened(operand));
                mistakes.push(Mistake::UnknownInThreshold { metric, name, nearest });
            }
        }
    }
    mistakes
}
