//! Whether a recording's `task-clock` is the time in which its cycles were counted.

use std::sync::LazyLock;

use truecount_core::builtin::frequency::Mismatch;

use super::rows::Reading;
use crate::{Absence, CountRow, Reason, Run, Sample};

/// perf prints the share of the time that an event ran in hundredths of a percent.
const ROUNDING: f64 = 1e-4;

/// What stands for `task-clock` in a metric that has the frequency in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clock {
    /// The time on the core type of the count in this slot.
    OfCoreType(usize),
    /// Nothing, for this reason.
    Unfit(&'static str),
}

pub fn unfit(cause: &str) -> Reason {
    Reason::new(Some(Absence::NotRecorded), cause)
}

/// Whether perf's heading, or a saved result's target, says that whole CPUs were counted.
pub fn run_has_idle_time(run: &Run) -> bool {
    let is_of_cpus = |subject: &str| subject == "'system wide'" || subject.starts_with("'CPU(s) ");
    run.subject.as_deref().is_some_and(is_of_cpus)
        || run.target.first().is_some_and(|option| option == "-a" || option == "-C")
}

/// Likewise, where a sample's own scope tells. The idle task is in the root cgroup.
pub fn has_idle_time(sample: &Sample) -> Option<bool> {
    let is_a_thread =
        |scope: &str| scope.rsplit_once('-').is_some_and(|(_, id)| id.parse::<u32>().is_ok());
    match (&sample.cgroup, &sample.scope) {
        (Some(cgroup), _) => Some(cgroup.trim_matches('/').is_empty()),
        (None, scope) => scope.as_deref().map(|scope| !is_a_thread(scope)),
    }
}

/// The nanoseconds that the count of one core type stands for. perf scales such a count to the
/// whole of `clock`, and `stat` only to the time on that type.
pub fn time_of(count: &CountRow, clock: f64) -> Reading<'static> {
    static NO_SHARE: LazyLock<Reason> = LazyLock::new(|| unfit(Mismatch::CoreTypes.cause()));
    match (count.running, count.running_ns.map(|running| running as f64)) {
        (Some(share), Some(running))
            if share > 0.0 && (running / clock - share).abs() > ROUNDING =>
        {
            Ok(running / share)
        }
        (None, _) if count.value.is_some() => Err(&NO_SHARE),
        _ => Ok(clock),
    }
}
