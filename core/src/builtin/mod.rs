//! The built-in metrics: common ratios, clock frequency, page-walk cost, TSX and top-down.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod arm;
mod everyday;
pub mod frequency;
mod memory_levels;
mod topdown;
mod topdown_formulas;
mod tsx;
mod walks;

pub(crate) use {topdown_formulas::Topdown, tsx::Tsx, walks::Walks};

use crate::catalog::Catalog;
use crate::event::CorePmu;
use crate::metric::Metric;

/// A metric's name, and its formula on some cores.
type Formula = (&'static str, &'static str);

/// The built-in metrics of one core type. On a hybrid processor, those that use its hardware
/// events carry its PMU's name.
///
/// Top-down on Sandy Bridge to Skylake asks for `#smt_on`, and with SMT for `#core_wide`.
pub fn metrics(catalog: &Catalog) -> impl Iterator<Item = Metric<'static>> + use<> {
    let pmu = if catalog.pmu() == CorePmu::Cpu { "" } else { catalog.pmu().name() };
    let hardware = everyday::hardware(catalog)
        .chain([frequency::METRIC])
        .chain(walks::metrics(catalog))
        .chain(tsx::metrics(catalog))
        .chain(topdown::metrics(catalog));
    let hardware = arm::over(hardware, catalog);
    everyday::SOFTWARE.iter().copied().chain(hardware.map(move |metric| Metric { pmu, ..metric }))
}

/// The metrics that have a formula in the lists. An earlier list overrides a later one.
fn with_formulas(
    metrics: &'static [Metric<'static>],
    lists: &'static [&'static [Formula]],
) -> impl Iterator<Item = Metric<'static>> {
    metrics
        .iter()
        .filter_map(move |metric| Some(Metric { formula: look_up(lists, metric.name)?, ..*metric }))
}

/// The first text that the lists have for a metric.
fn look_up(lists: &[&[Formula]], metric: &str) -> Option<&'static str> {
    lists.iter().copied().flatten().find(|(name, _)| *name == metric).map(|&(_, text)| text)
}

/// Whether the event only corrects that top-down metric slightly, so that the metric can be given
/// without it. `perf stat --topdown` records the fields of PERF_METRICS without these events.
pub fn is_correction(metric: &str, event: &str) -> bool {
    let corrections = ["INT_MISC.UOP_DROPPING", "INT_MISC.CLEARS_COUNT"];
    corrections.iter().any(|known| known.eq_ignore_ascii_case(event)) && topdown::has(metric)
}

/// Whether that built-in metric would be about level 1 if it took this generic event on Arm.
pub fn misleads_on_arm(metric: &str, event: &str) -> bool {
    event.ends_with("-misses") && everyday::MAYBE_ARM.iter().any(|(name, _)| *name == metric)
}
