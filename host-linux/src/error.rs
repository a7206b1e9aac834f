//! Why a measurement could not be made.

use std::io;
use std::process::ExitStatus;

use itertools::Itertools;
use truecount_core::event::EventError;

use crate::verify::Check;
use crate::{Cpus, Obstacle};

/// Why a measurement could not be made. One event that the machine lacks is no error: its count
/// is absent, with the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The spec names no event.
    #[error(transparent)]
    Event(#[from] EventError),
    /// An event list, a metric or a vendor's file is wrong.
    #[error(transparent)]
    Import(#[from] truecount_import::Error),
    /// The request cannot work, for this reason.
    #[error("{0}")]
    Usage(String),
    /// One of the target's CPUs is not online.
    #[error("CPU {cpu} is not online; these are: {online}")]
    #[non_exhaustive]
    Offline {
        /// That CPU.
        cpu: u32,
        /// Those that are.
        online: Cpus,
    },
    /// One of the target's tasks does not exist.
    #[error("there is no process or thread {0}")]
    NoTask(u32),
    /// The calling process's threads cannot be listed.
    #[error("cannot list this process's threads: /proc is not mounted for its PID namespace")]
    NoProcfs,
    /// The calling process's threads kept changing while counters were attached to them.
    #[error(
        "threads start faster than counters can be attached to them; open the meter before they \
         start, and they will inherit its counters"
    )]
    ThreadsKeepStarting,
    /// Something about the machine forbids it.
    #[error("{}", .0.advice())]
    Blocked(Obstacle),
    /// The one event that was wanted has no count.
    #[error("{event}: {why}")]
    #[non_exhaustive]
    Absent {
        /// The spec.
        event: String,
        /// The cause.
        why: truecount_core::Absence,
    },
    /// No check has this name.
    #[error(
        "there is no check `{0}`; the checks are {names}",
        names = Check::BUILT_IN.iter().map(Check::name).join(", ")
    )]
    UnknownCheck(String),
    /// The thread cannot be pinned.
    #[error("cannot stay on one CPU")]
    Affinity(#[source] io::Error),
    /// The program that was to be verified did not start.
    #[error("cannot run {0}")]
    CannotRun(String, #[source] Box<Self>),
    /// That program failed at this size.
    #[error("{0} failed at size {1} ({2})")]
    ProgramFailed(String, u64, ExitStatus),
    /// A system call failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}
