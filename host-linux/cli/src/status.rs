//! Exit statuses, and messages on standard error.

use std::io::{self, Write};
use std::process::ExitCode;

use truecount_results::Verdict;
use truecount_results::write::Printable;

/// The exit statuses, for `--help` and the man page.
pub const HELP: &str = "\
Exit status:
  0  Success
  1  A check or a surveyed event failed, or a change was beyond --fail-if
  2  A usage error or unreadable input
  3  No count or selected metric could be had, or what was named or required was not verified
stat passes on the status of its command. A closed output pipe gives 141, as SIGPIPE does.";

const ERROR: u8 = 2;
/// What a shell reports for a program that SIGPIPE ended. Not 0: a check may have failed.
const PIPE_CLOSED: u8 = 128 + 13;

/// The outcome of a subcommand that ran to its end. An error is status 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Status 0.
    Done,
    /// Status 1: a check failed.
    Failed,
    /// Status 3: nothing could be measured, or what was required was not verified.
    Unverified,
    /// The status of the command that was measured.
    PassedOn(u8),
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Done,
            Verdict::Fail => Self::Failed,
            Verdict::Skip | Verdict::Inconclusive => Self::Unverified,
        }
    }
}

/// Turns an outcome into the exit status, and prints the cause of an error.
pub fn exit_code(outcome: anyhow::Result<Status>) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(Status::Done) => 0,
        Ok(Status::Failed) => 1,
        Ok(Status::Unverified) => 3,
        Ok(Status::PassedOn(status)) => status,
        Err(error) if is_closed_pipe(&error) => PIPE_CLOSED,
        Err(error) => {
            say(format_args!("{error:#}"));
            ERROR
        }
    })
}

/// Prints a message on standard error. Unlike `eprintln!`, it survives a closed stream.
pub fn say(message: impl std::fmt::Display) {
    let mut stderr = io::stderr().lock();
    for line in format!("truecount: {message}").lines() {
        // There is nowhere left to report a failure.
        let _ = writeln!(stderr, "{}", Printable(line));
    }
}

/// Whether the reader of the output went away, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
