//! Reads, evaluates, compares and writes truecount's counts and verdicts, on any operating system.
//!
//! A lab's harness reads the serial log of a bare-metal run and judges it in three lines:
//!
//! ```
//! use truecount_results::{Requirement, Verdict, serial_log};
//!
//! let mut run = serial_log::read(&std::fs::read("tests/serial_logs/version-1.ktap")?)?;
//! run.require(&[Requirement::General(4)]);
//! assert_eq!(run.verdict(), Verdict::Fail);
//! # assert_eq!(run.with(Verdict::Fail).next().unwrap().location(), "cpu0.pmc1");
//! # Ok::<(), truecount_results::Error>(())
//! ```
//!
//! A result is either a [`Verification`], which holds the verdict of each [`Check`] and
//! [`SurveyedEvent`], or a [`Run`] with a stream of [`Sample`]s. Their field names are the keys of
//! the JSON format.
//!
//! | To | Use | Feature |
//! |---|---|---|
//! | Read a serial log from memory | [`serial_log::read`] | `read` (default) |
//! | Read perf's output, a saved result or a log | [`Reader`] | `read` (default) |
//! | Evaluate metrics on samples | [`evaluation`], or [`batch`] on plain columns | |
//! | Require that something was verified | [`Verification::require`] | |
//! | Say what the failures have in common | [`Verification::diagnoses`] | |
//! | Compare with an earlier result | [`Comparison`], and [`History`] for totals | |
//! | Tell a change from noise, and limit it | [`Difference`], [`Gate`] and [`CommandComparison`] | |
//! | Avoid counters that failed, and say which events were verified | [`Distrust`] | |
//! | Find counts that contradict each other | [`contradictions`], which [`evaluation`] applies | |
//! | Write a table, JSON, CSV, KTAP, keyval or Prometheus | [`mod@write`] | `write` (default) |
//! | Say what a format has no room for | [`Doubts`] | |
//! | Write JUnit XML | `write::Format::Junit` | `junit` |
//! | Write a page with plots | `write::html` | `html` |
//!
//! This evaluates a formula on the output of `perf stat -x,` in constant memory:
//!
//! ```
//! use truecount_import::{MetricRequest, Sources};
//! use truecount_results::write::{Format, Writer};
//! use truecount_results::{Reader, RecordingOptions, Run, evaluation::Recorded};
//!
//! let perf = "3000,,instructions,9,100.00\n2000,,cycles,9,100.00\n";
//! let (sources, request) = (Sources::built_in(None)?, MetricRequest::default().metrics("IPC"));
//! let mut metrics = Recorded::new(&sources, &request)?;
//! let mut writer = Writer::new(Vec::new(), Format::Keyval, &Run::default(), false);
//! let reader = Reader::new(perf.as_bytes(), |warning| eprintln!("{warning}"));
//! reader.recording::<Box<dyn std::error::Error>>(&RecordingOptions::default(), |_, samples| {
//!     metrics.fill(samples)?;
//!     Ok(samples.iter().try_for_each(|sample| writer.write(sample))?)
//! })?;
//! assert!(writer.finish()?.ends_with(b"IPC{perf}=1.5\n"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod batch;
mod checks;
mod comparison;
pub mod contradictions;
mod counts;
mod diagnosis;
mod doubts;
mod error;
pub mod evaluation;
mod evidence;
mod history;
mod inputs;
mod locations;
mod machine;
#[cfg(feature = "read")]
mod read;
mod reason;
mod requirement;
#[cfg(feature = "read")]
pub mod serial_log;
mod spread;
mod summary;
mod survey;
mod trust;
mod units;
#[cfg(feature = "write")]
pub mod write;

use std::sync::Arc;

pub use checks::{Check, Verification};
pub use comparison::{Change, CommandComparison, Comparison, Difference, Gate, GateResult, Runs};
pub use counts::{Caveat, CountRow, Failure, MetricInfo, MetricRow, Number, Run, Sample, Usage};
pub use diagnosis::Diagnosis;
pub use doubts::Doubts;
pub use error::{BadLine, Error, Problem, ReadWarning};
pub use evidence::{Evidence, MsrWrite};
pub use history::History;
pub use machine::MachineInfo;
#[cfg(feature = "read")]
pub use read::{DecimalMark, Reader, RecordingOptions, Saved};
pub use reason::Reason;
pub use requirement::Requirement;
pub use spread::Spreads;
pub use survey::{EventVerdict, SurveyedEvent};
pub use truecount_core::Absence;
pub use truecount_core::verdict::Verdict;
pub use trust::{Distrust, RowTrust, TrustStatus};

/// The version of the JSON format.
pub const SCHEMA: u32 = 1;

/// A string that many samples share without copying it.
pub type Text = Arc<str>;

/// Equal names are mostly one string, which is then not read.
#[inline]
fn is_same(a: &Text, b: &Text) -> bool {
    Arc::ptr_eq(a, b) || (a.is_empty() && b.is_empty()) || **a == **b
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
