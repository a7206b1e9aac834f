//! The results of checks, and the trait that receives them.

use core::fmt;

use crate::Counter;
use crate::event::Raw;

/// A check's conclusion. Only [`Verdict::Pass`] says that a counter can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Verdict {
    /// Measured, and within bounds.
    Pass,
    /// Measured and out of bounds, or enumerated but faulting or never counting.
    Fail,
    /// Cannot run here.
    Skip,
    /// Outside the bounds, but the measurement was disturbed.
    Inconclusive,
}

impl Verdict {
    /// The word that every format uses.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Skip => "skip",
            Self::Inconclusive => "inconclusive",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A figure that a check reports. Its `Display` is its key, such as `cycles_slope`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Figure<'a> {
    /// The event that the figure is about, or empty.
    pub event: &'a str,
    /// What the figure is.
    pub name: &'a str,
    /// The figure.
    pub value: f64,
}

impl<'a> Figure<'a> {
    /// A figure about an event, or about none if that is empty.
    pub const fn new(event: &'a str, name: &'a str, value: f64) -> Self {
        Self { event, name, value }
    }
}

impl fmt::Display for Figure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.event.is_empty() {
            write!(f, "{}_", self.event)?;
        }
        f.write_str(self.name)
    }
}

/// How an event's count changes with the size of one workload of a survey.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Response<'a> {
    /// The workload's name.
    pub workload: &'a str,
    /// What one operation adds to the count: the slope of a loop with it, less that of one without.
    pub slope: f64,
    /// The standard error of that slope.
    pub error: f64,
    /// How well the counts of the loop with the operation fit a line, if they vary.
    pub r_squared: Option<f64>,
}

impl<'a> Response<'a> {
    /// A slope and its standard error under a workload.
    pub const fn new(workload: &'a str, slope: f64, error: f64) -> Self {
        Self { workload, slope, error, r_squared: None }
    }

    /// Whether the workload moves the event: by one count in 200 operations, and well beyond noise.
    pub fn is_significant(&self) -> bool {
        self.slope.abs() >= 0.005 && self.slope.abs() > 5.0 * self.error
    }
}

/// One result. A check that runs on several counters gives one for each.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome<'a> {
    /// The check's name.
    pub check: &'a str,
    /// The conclusion.
    pub verdict: Verdict,
    /// The cause of anything but a pass.
    pub why: Option<fmt::Arguments<'a>>,
    /// The counter that was judged, where the adapter lets a check choose.
    pub counter: Option<Counter>,
    /// The event that was judged.
    pub event: Option<&'a str>,
    /// Whether the check is about a hardware counter, and not one that a kernel keeps.
    pub hardware: bool,
    /// Slopes, ratios and the like.
    pub values: &'a [Figure<'a>],
    /// The `(size, count)` measurements that a line was fitted to.
    pub points: &'a [(u64, u64)],
    /// The slope that the points should have, where it is known.
    pub expected_slope: Option<f64>,
    /// Whether this is a skip because a hypervisor withholds the event, which is then distrusted.
    pub withheld: bool,
    /// For an event of a survey, its slope under each workload that could run. A skip with
    /// responses was counted, but has no known answer.
    pub responses: Option<&'a [Response<'a>]>,
    /// For an event that failed or was surveyed, its raw code on this core, where that is known.
    pub code: Option<Raw>,
    /// For a failure, what ran while the counter counted.
    pub workload: Option<&'a str>,
}

impl<'a> Outcome<'a> {
    /// An outcome with nothing but its verdict.
    pub const fn new(check: &'a str, verdict: Verdict) -> Self {
        Self {
            check,
            verdict,
            why: None,
            counter: None,
            event: None,
            hardware: false,
            values: &[],
            points: &[],
            expected_slope: None,
            withheld: false,
            responses: None,
            code: None,
            workload: None,
        }
    }
}

/// Says that a check gave some CPUs the verdicts and causes that were reported for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Alike<'a> {
    /// The check's name.
    pub check: &'a str,
    /// The CPU whose outcomes were reported.
    pub model: u32,
    /// The verdict on all of its outcomes together.
    pub verdict: Verdict,
    /// Whether every figure is equal too.
    pub has_same_figures: bool,
}

/// Receives results as they come, so the log of a machine that hangs shows where it stopped.
pub trait Report {
    /// A check is about to run.
    fn starting(&mut self, _check: &str) {}

    /// The running check has taken `done` of the `total` measurements of one series.
    fn progress(&mut self, _done: usize, _total: usize) {}

    /// The running check has reached a result.
    fn outcome(&mut self, outcome: &Outcome<'_>);
}
