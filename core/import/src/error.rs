//! What can go wrong with a vendor's files.

use std::io;
use std::path::PathBuf;

use truecount_core::cpu::Identity;
use truecount_core::event::EventError;
use truecount_core::metric::CompileError;

use crate::suggest::offer;

/// Why a catalog could not be loaded, or lacks what was asked of it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder cannot be read.
    #[error("cannot read {}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// This file is past the limit.
    #[error("{} is larger than {} MiB, the limit for a catalog file", .0.display(), crate::file::MAX_MIB)]
    TooLarge(PathBuf),
    /// A file is not well-formed JSON or CSV.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Syntax {
        /// The file.
        path: PathBuf,
        /// What is wrong, with the line and column.
        cause: String,
    },
    /// This folder holds no JSON file.
    #[error("{} holds no JSON file and no mapfile.csv", .0.display())]
    Empty(PathBuf),
    /// This tree of many CPUs was given, but no CPU.
    #[error("{} holds many CPUs' catalogs, but no CPU is given", .0.display())]
    NoCpu(PathBuf),
    /// Tables are to be generated from files for this processor, but no CPU is given.
    #[error("the files are for {0}, and a table must know its processors, but no CPU is given")]
    FilesNeedCpu(String),
    /// Tables are to be generated from this file or folder, which is for none of their processors.
    #[error("{} is for another processor, whose codes would count something else", .0.display())]
    FilesOfOtherCpu(PathBuf),
    /// A tree has no files for the CPU.
    #[error("{} has no catalog for {cpu}", path.display())]
    #[non_exhaustive]
    NotInTree {
        /// The tree.
        path: PathBuf,
        /// The CPU, as it was given.
        cpu: String,
    },
    /// No built-in catalog has the name.
    #[error("unknown CPU `{name}`{}", offer(nearest))]
    #[non_exhaustive]
    UnknownCpu {
        /// The name.
        name: String,
        /// Known names like it.
        nearest: Vec<String>,
    },
    /// This identity has no stepping, and the model's steppings have different catalogs.
    #[error("the stepping decides the catalog of {0}: add it, as in {0}-4")]
    NoStepping(Identity),
    /// Arm's files have several revisions of the core of this name.
    #[error("the revision decides the formulas of {name}: give its MIDR, or one of {}", revisions.join(", "))]
    #[non_exhaustive]
    NoRevision {
        /// The core's name.
        name: String,
        /// The same with each revision.
        revisions: Vec<String>,
    },
    /// The store's folder cannot be read.
    #[error("cannot read the added catalogs in {}: {cause}", path.display())]
    #[non_exhaustive]
    Store {
        /// The folder.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// A catalog in the store cannot be used.
    #[error(
        "the added catalog `{name}` is damaged: {cause} (add it again, or run `truecount catalog remove {name}`)"
    )]
    #[non_exhaustive]
    Damaged {
        /// Its name.
        name: String,
        /// What is wrong.
        cause: String,
    },
    /// What was asked for is spread over two added catalogs.
    #[error(
        "`{}` is in the added catalog `{}` and `{}` is in `{}`, but two vendors' catalogs are not mixed: ask for them separately",
        names[0].0, names[0].1, names[1].0, names[1].1
    )]
    #[non_exhaustive]
    TwoCatalogs {
        /// For each, a name that the other lacks, and its own name.
        names: Box<[(String, String); 2]>,
    },
    /// No metric or group has the name.
    #[error("unknown metric or group `{name}`{}", offer(nearest))]
    #[non_exhaustive]
    UnknownMetric {
        /// The name.
        name: String,
        /// Known names like it.
        nearest: Vec<String>,
    },
    /// The user's own formulas have this name twice.
    #[error("the metric `{0}` is defined twice")]
    DefinedTwice(String),
    /// Metrics were asked for, but none is left.
    #[error("{}", if *server_only { "none of these metrics is marked for servers" } else { "no metric name was given" })]
    #[non_exhaustive]
    NoMetric {
        /// Whether only those for servers were wanted.
        server_only: bool,
    },
    /// All of the files' metrics were asked for, but no record of them could be read.
    #[error(
        "the catalog gave no metric: it takes a list of objects with a MetricName and a MetricExpr"
    )]
    NothingLoaded,
    /// A formula is wrong, or asks for a constant that has no value.
    #[error("{cause}{excerpt}")]
    #[non_exhaustive]
    Formula {
        /// What is wrong, and where.
        cause: Box<CompileError>,
        /// Further lines that show the place.
        excerpt: String,
    },
    /// The metrics' events, or their lists of them, are past the limit.
    #[error(
        "these metrics are past the limit of {} different events, or their lists of events past the limit of {} MiB: select fewer metrics",
        crate::needs::MAX_EVENTS,
        crate::needs::MAX_MIB
    )]
    TooManyEvents,
    /// An event for a generated table is not one that a core's counters give.
    #[error("no counter of this CPU gives `{0}`")]
    NoCounter(String),
    /// The prefix for generated C names is no identifier.
    #[error("`{0}` cannot start a C name")]
    Prefix(String),
    /// A pattern matches no event.
    #[error("no event matches `{pattern}`{}", offer(nearest))]
    #[non_exhaustive]
    NoMatch {
        /// The pattern.
        pattern: String,
        /// Known names, or patterns, like it.
        nearest: Vec<String>,
    },
    /// An event spec names no event.
    #[error("in `{list}`: {cause}{}", offer(nearest))]
    #[non_exhaustive]
    Event {
        /// The list of events that holds it.
        list: String,
        /// What is wrong, and where.
        cause: Box<EventError>,
        /// Known names like an unknown one.
        nearest: Vec<String>,
    },
}

impl Error {
    /// The message, followed by that of the system's error if there is one.
    pub(crate) fn with_causes(&self) -> String {
        match self {
            Self::Read { source, .. } => format!("{self}: {source}"),
            _ => self.to_string(),
        }
    }
}

/// A record or file that was left out while the rest was loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {what}", path.display())]
pub struct Omission {
    pub(crate) path: PathBuf,
    pub(crate) what: String,
}
