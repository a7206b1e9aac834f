//! The clock frequency, and when its two counts do not cover the same time.
//!
//! `task-clock` runs in every mode, on every core type, and on an idle CPU. Cycles may cover less,
//! and only the source of the counts can tell, so each source checks the metrics that [`is_in`] finds.

use crate::metric::Metric;

/// The metric's name.
pub const NAME: &str = "clock_frequency";
/// The clock that the cycles are divided by.
pub const CLOCK: &str = "task-clock";
/// A formula for x86 that needs no clock. Reference cycles tick at the rate of the time-stamp
/// counter, and stop whenever cycles do.
pub const BY_REFERENCE_CYCLES: &str = r"cycles / ref\-cycles * #system_tsc_freq / 1e9";

pub(super) const METRIC: Metric<'static> = Metric {
    title: "Clock frequency",
    description: "The mean frequency of the core while it ran the target. If it is below the rated \
        one, look at the governor and at power and thermal limits.",
    scale_unit: "1GHz",
    groups: "Everyday",
    ..Metric::new(NAME, r"cycles / task\-clock")
};

/// Why cycles over [`CLOCK`] is not the frequency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mismatch {
    /// The cycles are those of some modes only.
    Modes,
    /// Whole CPUs were counted.
    IdleTime,
    /// The cycles are those of one core type, and its time is not known.
    CoreTypes,
}

impl Mismatch {
    /// The cause, as it is said of the clock.
    pub const fn cause(self) -> &'static str {
        match self {
            Self::Modes => "it runs in every mode, and the cycles were counted only in some",
            Self::IdleTime => "for whole CPUs it runs while they are idle, and cycles do not",
            Self::CoreTypes => "it runs on every core type, and the cycles are those of one",
        }
    }
}

/// Whether the metric is the built-in clock frequency, or refers to it.
pub fn is_in(metric: &Metric<'_>) -> bool {
    (metric.name, metric.formula) == (NAME, METRIC.formula)
        || metric.operands().any(|operand| operand.eq_ignore_ascii_case(NAME))
}
