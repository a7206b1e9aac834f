//! Samples of counts and metrics, as `stat` and `eval` produce them.

use std::sync::Arc;

use derive_more::Display;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use truecount_core::{Absence, Count};

use crate::{Gate, MachineInfo, Reason, RowTrust, Text, is_default};

/// What all the samples of a result have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// What was counted, in words: a command line, `process 12`, a recording's name.
    #[serde(skip_serializing_if = "is_default")]
    pub subject: Option<String>,
    /// The arguments that make `perf record` sample the same target, as in `-p 12` or `-- make`.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Vec<String>,
    /// The commands that were compared, if the result is [their comparison](crate::CommandComparison).
    #[serde(skip_serializing_if = "is_default")]
    pub commands: Vec<String>,
    /// The gates on that comparison.
    #[serde(skip_serializing_if = "is_default")]
    pub fail_if: Vec<Gate>,
    /// How many runs each value is the mean of, if there were several.
    #[serde(skip_serializing_if = "is_default")]
    pub repeats: Option<u32>,
    /// How many runs failed, and are therefore not in the mean.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_runs: u32,
    /// Where it ran.
    #[serde(skip_serializing_if = "is_default")]
    pub machine: MachineInfo,
    /// Remarks on the whole result, such as that only user space was counted.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
}

/// The counts and metrics of one interval and one scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// Seconds from the start to the end of the interval. `None` for a whole run.
    pub time: Option<f64>,
    /// The CPU, core, socket, node or thread, as perf names it: `CPU3`, `S0-D0-C1`.
    pub scope: Option<Text>,
    /// The cgroup to which counting was confined.
    #[serde(skip_serializing_if = "is_default")]
    pub cgroup: Option<Text>,
    /// How many CPUs the scope adds up.
    #[serde(skip_serializing_if = "is_default")]
    pub cpus: Option<u32>,
    /// The length of the interval or run, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub duration: Option<f64>,
    /// The standard error of `duration` over repeats, as a share of the mean.
    #[serde(skip_serializing_if = "is_default")]
    pub duration_spread: Option<f64>,
    /// The command's time in user mode, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub user_time: Option<f64>,
    /// The command's time in the kernel, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub system_time: Option<f64>,
    /// What each run used, if the sample is the mean of several.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Vec<Usage>,
    /// How the command ended, if it did not succeed.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// The counts of events.
    pub counts: Vec<CountRow>,
    /// The metrics.
    pub metrics: Vec<MetricRow>,
}

impl Sample {
    /// Whether a processor gave the counts. Those that a user typed have no time on a counter.
    pub fn is_measured(&self) -> bool {
        self.counts.iter().any(|row| row.running.is_some())
    }

    /// The time, scope and cgroup, as in `2s CPU3`. Empty for a whole run on all CPUs.
    pub fn location(&self) -> String {
        let names = [&self.scope, &self.cgroup].into_iter().flatten().map(ToString::to_string);
        let time = self.time.map(|time| format!("{time}s"));
        time.into_iter().chain(names).join(" ")
    }
}

/// The times and the memory of one run of a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The elapsed time, in seconds.
    pub duration: Option<f64>,
    /// The time in user mode, in seconds.
    pub user_time: Option<f64>,
    /// The time in the kernel, in seconds.
    pub system_time: Option<f64>,
    /// The greatest resident set of the command or of any child that it waited for, in bytes.
    pub peak_memory: Option<u64>,
}

/// How a measured command ended without success. Its counts cover only what it did until then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Failure {
    /// A signal ended it.
    #[display("the command was killed by {name}")]
    Signal {
        /// The signal, as in `SIGSEGV`.
        name: String,
    },
    /// It exited with a status other than 0.
    #[display("the command exited with status {code}")]
    Status {
        /// The exit status.
        code: i32,
    },
    /// It was still running at the time limit.
    #[display("the command was stopped at the time limit")]
    Timeout,
}

/// The value of a count. Integers keep all 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(untagged)]
pub enum Number {
    /// A number of events.
    Whole(u64),
    /// A mean, or a quantity in a unit.
    Real(f64),
}

impl Number {
    /// The nearest `f64`.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }
}

/// One event's count, or why there is none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CountRow {
    /// The event spec, as the user or the recording wrote it.
    pub event: Text,
    /// The count in `unit`, scaled up to the whole time if the event ran for part of it.
    pub value: Option<Number>,
    /// `msec`, `Joules`, or empty for a number of events.
    pub unit: Text,
    /// The share of the time, from 0 to 1, for which the event was on a counter.
    pub running: Option<f64>,
    /// The time for which it was on a counter, in nanoseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub running_ns: Option<u64>,
    /// The standard error over repeats, as a share of the mean.
    #[serde(skip_serializing_if = "is_default")]
    pub spread: Option<f64>,
    /// The value in `unit` of each run, if there were several.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Vec<Option<Number>>,
    /// Why there is no value.
    pub why: Option<Reason>,
    /// Reasons to doubt the value.
    #[serde(skip_serializing_if = "is_default")]
    pub caveats: Vec<Caveat>,
    /// What a verification says of it. See [`Distrust::mark`](crate::Distrust::mark).
    #[serde(skip_serializing_if = "is_default")]
    pub trust: Option<Arc<RowTrust>>,
}

impl CountRow {
    /// How many nanoseconds the unit has, if it is one of time.
    pub fn nanoseconds_in_unit(&self) -> Option<f64> {
        match &*self.unit {
            "ns" | "nsec" => Some(1.0),
            "us" | "µs" | "usec" => Some(1e3),
            "ms" | "msec" | "msecs" => Some(1e6),
            "s" | "sec" | "seconds" => Some(1e9),
            _ => None,
        }
    }

    /// Whether the machine lacks the event.
    pub fn is_unsupported(&self) -> bool {
        self.why.as_ref().and_then(Reason::absence).is_some_and(Absence::is_unsupported)
    }

    /// The row for what an adapter read.
    pub fn new(event: Text, count: Count) -> Self {
        Self {
            event,
            value: count.value().ok().map(Number::Whole),
            running: count.running(),
            why: count.value().err().map(Reason::from),
            ..Self::default()
        }
    }
}

/// The description of a metric, which all its samples share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetricInfo {
    /// The name by which it is selected.
    pub name: String,
    /// The PMU whose events it uses, where a CPU has several.
    pub pmu: Option<String>,
    /// The unit of the scaled value.
    pub unit: String,
    /// The events that the value needs.
    pub events: Vec<Text>,
    /// A few words for a heading.
    #[serde(skip_serializing_if = "is_default")]
    pub title: String,
    /// What the value means and what to do about it.
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    /// The metric above it in a top-down tree.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: String,
    /// Metrics with the same plot group share a chart.
    #[serde(skip_serializing_if = "is_default")]
    pub plot_group: String,
    /// Events to sample when the threshold is crossed, as `perf record -e` takes them.
    #[serde(skip_serializing_if = "is_default")]
    pub sample_next: Vec<String>,
    /// Whether it matters on servers.
    #[serde(skip_serializing_if = "is_default")]
    pub server: bool,
    /// Whether it only came along with a top-down tree, so that tables leave it out. It is not saved.
    #[serde(skip)]
    pub is_incidental: bool,
}

impl MetricInfo {
    /// The name, with the PMU where there is one, so that the two core types differ.
    pub fn label(&self) -> std::borrow::Cow<'_, str> {
        match &self.pmu {
            Some(pmu) => format!("{} [{pmu}]", self.name).into(),
            None => self.name.as_str().into(),
        }
    }
}

/// One metric's value, or why there is none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetricRow {
    /// Which metric it is.
    #[serde(flatten)]
    pub info: Arc<MetricInfo>,
    /// The formula's result.
    pub value: Option<f64>,
    /// The result in the metric's unit.
    pub scaled: Option<f64>,
    /// Whether the threshold is crossed. `None` if there is none, or it is undefined.
    pub threshold: Option<bool>,
    /// The standard error over repeats, as a share of the mean.
    #[serde(skip_serializing_if = "is_default")]
    pub spread: Option<f64>,
    /// The scaled value of each run, if there were several.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Vec<Option<Number>>,
    /// Why there is no value.
    pub why: Option<Reason>,
    /// Reasons to doubt the value.
    #[serde(skip_serializing_if = "is_default")]
    pub caveats: Vec<Caveat>,
    /// What a verification says of it. See [`Distrust::mark`](crate::Distrust::mark).
    #[serde(skip_serializing_if = "is_default")]
    pub trust: Option<Arc<RowTrust>>,
}

impl MetricRow {
    /// Whether it lacked no count or constant. Its value may still be undefined, as for 0 / 0.
    pub fn had_its_counts(&self) -> bool {
        self.why.as_ref().and_then(Reason::absence).is_none()
    }
}

/// A reason to doubt a number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Caveat {
    /// The metric's events were on the counters at different times.
    #[display("its events were not counted together")]
    NotCountedTogether,
    /// An event was on a counter for only part of the time, and its count was scaled up.
    #[display("an estimate from {} of the time", share_in_words(*running))]
    Estimate {
        /// The smallest share of the time, from 0 to 1, for which one of the events ran.
        running: f64,
    },
    /// A verification found that the event cannot be trusted.
    #[display("depends on the distrusted event {event}")]
    Distrusted {
        /// The event.
        event: Text,
    },
    /// A share of a whole came out below 0 or above 100%.
    #[display("a share outside 0 to 100%")]
    ShareOutOfRange,
    /// A clock was recorded without a unit, and may be in milliseconds or in nanoseconds.
    #[display("its unit is not given")]
    NoUnit,
    /// The count, or one that the metric uses, cannot be right together with another.
    #[display("contradictory counts: expected {relation}, since {reason}")]
    Contradiction {
        /// What should hold, as in `branch-misses <= branches`.
        relation: Text,
        /// Why it should.
        reason: Text,
    },
    /// Anything else.
    #[display("{text}")]
    Note {
        /// The reason, in words.
        text: Text,
    },
}

impl Caveat {
    /// Adds it to a row's caveats, unless it is there already.
    pub fn add_to(self, caveats: &mut Vec<Self>) {
        if !caveats.contains(&self) {
            caveats.push(self);
        }
    }
}

/// A share below 1, in words that never round it to none or all of the time.
pub(crate) fn share_in_words(share: f64) -> String {
    match share * 100.0 {
        ..0.01 => "under 0.01%".into(),
        percent => format!("{:.2}%", percent.min(99.99)),
    }
}
