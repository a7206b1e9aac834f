//! Errors and warnings. Their messages leave it to the caller to name the file.

use std::io;

use truecount_core::log::VERSION;

use crate::SCHEMA;

/// Why a result cannot be read, compared or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A saved result or a JSON object of counts is malformed.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// A line of a recording cannot be read.
    #[error("line {}: {}\n  {}", .0.number, .0.problem, .0.text)]
    Line(BadLine),
    /// The file holds only white space.
    #[error("the file is empty")]
    Empty,
    /// A saved result has no content.
    #[error("the result holds neither samples nor checks")]
    EmptyResult,
    /// The file is what `--against` wrote for counts.
    #[error("the file holds only the changes between two results: compare those again")]
    OnlyChanges,
    /// No count was found in a recording.
    #[error("the file holds no counts")]
    NoCounts,
    /// The file is of a known type that is not read. The text says what to do.
    #[error("the file is {0}")]
    FileType(&'static str),
    /// The file is larger than this limit.
    #[error("the file is past the limit of {0}")]
    TooLarge(&'static str),
    /// Counts were expected.
    #[error("the file holds verdicts, not counts")]
    NotCounts,
    /// Verdicts were expected.
    #[error("the file holds counts, not verdicts")]
    NotVerdicts,
    /// Saved verdicts share their file with another result.
    #[error("the file holds several results: give one verification at a time")]
    SeveralResults,
    /// The saved result has this schema, which this release cannot read.
    #[error("this truecount reads schema {SCHEMA}, not schema {0}")]
    Schema(u32),
    /// A check has this in place of a counter's name.
    #[error("a check names `{0}` as its counter, which is not of the form pmc0 or fixed0")]
    Counter(String),
    /// The format cannot hold a comparison of counts.
    #[error("counts are compared in table, markdown, json, csv, ktap or junit format")]
    ComparisonFormat,
    /// The text is not a [`Gate`](crate::Gate), for this reason.
    #[error("{0}")]
    Gate(&'static str),
    /// The samples of a comparison of commands do not fit its commands.
    #[error("a comparison has 2 to 26 commands, and one sample for each")]
    Commands,
    /// The line that starts a serial log is missing.
    #[error("there is no `# truecount-log:` line: this is no serial log, or its start is missing")]
    NoLog,
    /// A serial log's last run lacks its opening line, and earlier runs do not stand in for it.
    #[error("a run follows the last whole one, and its `# truecount-log:` line is lost")]
    LostLogStart,
    /// The serial log has this version, which this release cannot read.
    #[error("the log's version is `{0}`, and this truecount reads versions 1 to {VERSION}")]
    LogVersion(String),
    /// A serial log stands for more results than this, which no machine gives.
    #[error("the log stands for more than {0} results")]
    LongLog(usize),
    /// The machine gave up before its first check, with this message.
    #[error("the machine ran no check: {0}")]
    BailedOut(String),
    /// The text is not a [`Requirement`](crate::Requirement).
    #[error(
        "expected hardware, a check, or general=N, fixed=N or width=BITS with a number above 0"
    )]
    Requirement,
}

/// Something in a file that was left out.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadWarning {
    /// A line that looks like a count was skipped.
    #[error("line {}: skipped, as {}: {}", .0.number, .0.problem, .0.text)]
    Skipped(BadLine),
    /// Fields of a saved run came after its samples had been passed on.
    #[error("what follows \"samples\" is left out: put it before them, or sort the keys")]
    LateFields,
}

/// A line of a recording that cannot be read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BadLine {
    /// Its number, from 1.
    pub number: u64,
    /// What is wrong with it.
    pub problem: Problem,
    /// Its first 160 characters.
    pub text: String,
}

/// What is wrong with a line of a recording.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// It is probably output of the measured program. This is never an error.
    #[error("it is outside the table of counts")]
    Stray,
    /// It is among the counts and is malformed in this way.
    #[error("{0}")]
    Unreadable(&'static str),
    /// It holds this number, whose value depends on the locale.
    #[error("{0} may hold a decimal mark or a thousands mark")]
    Ambiguous(String),
    /// It is what `perf stat --metric-only` prints.
    #[error("this is a metric, and no count: --metric-only records no counts")]
    MetricsOnly,
    /// The column, key or event of this name has this fault.
    #[error("`{0}` {1}")]
    Named(String, &'static str),
    /// A log gives it another prefix than the counts before it.
    #[error("the counts come from several jobs or processes: keep the lines of one")]
    SeveralSources,
    /// It exceeds this limit.
    #[error("past the limit of {0}")]
    TooLarge(&'static str),
}
