//! Makes sure that the clock frequency divides cycles by the time in which they were counted.

use itertools::Itertools;
use truecount_core::builtin::frequency::{self, Mismatch};
use truecount_core::event::{Code, Event, Software};
use truecount_import::{Environment, Selection};

use crate::binding::{Counted, Lack};
use crate::{Absence, Group, Plan, ResolvedEvent, Resolver, Target};

/// What stands for `task-clock` in a metric that has the frequency in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Clock {
    /// The time that the target spent on this event's core type.
    OfCoreType(usize),
    /// Nothing, for this reason.
    Unfit(&'static str),
}

impl Clock {
    /// The mean nanoseconds of a run.
    pub fn read(self, counted: &Counted<'_>, groups: &[usize]) -> Result<f64, Lack> {
        match self {
            Self::OfCoreType(event) => {
                let chosen = counted.choose(event, groups).ok_or((Absence::NotCounted, None))?;
                Ok(chosen.cell.reading.enabled as f64 / f64::from(counted.runs))
            }
            Self::Unfit(cause) => Err((Absence::NotSupported, Some(cause))),
        }
    }
}

/// Takes reference cycles where `task-clock` would not fit, if the machine has them.
pub(crate) fn choose_formula(selection: &mut Selection<'_>, plan: &Plan, resolver: &Resolver<'_>) {
    let is_wanted =
        selection.chosen().iter().any(|&at| frequency::is_in(&selection.definitions()[at]));
    let is_kernel_forbidden =
        || Group::open(&[Event::new(Code::Software(Software::Dummy))]).is_err();
    if cfg!(target_arch = "x86_64")
        && is_wanted
        && !plan.machine.is_assumed
        && resolver.has_event("ref-cycles", "")
        && (has_idle_time(plan.target()) || plan.options.ring.is_some() || is_kernel_forbidden())
    {
        selection.reformulate(frequency::NAME, frequency::BY_REFERENCE_CYCLES);
    }
}

/// The idle task is in the root cgroup.
fn has_idle_time(target: &Target) -> bool {
    matches!(target, Target::Cpus(_))
        || target.cgroups().iter().any(|cgroup| cgroup.name.trim_matches('/').is_empty())
}

pub(crate) fn is_clock(event: &ResolvedEvent) -> bool {
    matches!(event.event.code, Code::Software(Software::TaskClock | Software::CpuClock))
}

/// For a metric with these events. `None` if the clock serves as it is.
pub(crate) fn clock(plan: &Plan, events: &[usize]) -> Option<Clock> {
    events.iter().find(|&&event| is_clock(&plan.events[event]))?;
    let mut counted = events.iter().copied().filter(|&event| plan.events[event].takes_a_counter());
    if counted.clone().any(|event| plan.events[event].confined) {
        Some(Clock::Unfit(Mismatch::Modes.cause()))
    } else if has_idle_time(plan.target()) {
        Some(Clock::Unfit(Mismatch::IdleTime.cause()))
    } else {
        counted.clone().map(|event| plan.events[event].core_type()).all_equal_value().ok()??;
        counted.next().map(Clock::OfCoreType)
    }
}
