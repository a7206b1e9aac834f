//! Performance counters on Linux, through perf_event.
//!
//! A [`Request`] says what to measure. Its [`Plan`] holds the resolved events in groups that the
//! kernel has been seen to run. A [`Stat`] counts a plan on any [`Target`], and a [`Meter`] counts
//! it around a region of your own code. The `truecount` command uses nothing else.
//!
//! ```
//! use std::process::Command;
//! use truecount_linux::{Request, Stat, Target};
//!
//! let request = Request::default().events("page-faults").metrics("IPC");
//! let mut stat = Stat::new(request.target(Target::Command).plan()?);
//! assert!(stat.run(|| Command::new("true"))?.success());
//! for count in &stat.samples()[0].counts {
//!     println!("{}: {:?} {:?}", count.event, count.value, count.why);
//! }
//! # Ok::<(), truecount_linux::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Count a command, processes, CPUs or cgroups | [`Stat`] |
//! | Follow top-down to a bottleneck | [`drill::DrillDown`] |
//! | Measure a region of your own code, on one thread or in the whole process | [`Meter`] |
//! | Add up named regions over calls and threads | [`Regions`] |
//! | Benchmark with Criterion in any counter | `EventMeasurement`, with the `criterion-0_8` feature |
//! | Read one group of events at the least cost | [`Group`] |
//! | Check that the counters count what they claim | [`verify()`], or a [`verify::Builder`] |
//! | See what each event responds to | [`survey()`], or a [`survey::Builder`] |
//! | Find out why something cannot be counted | [`doctor::examine`] |
//! | Run a [`workloads::Session`] yourself | [`Adapter`], [`Pages`] and [`OsThreads`] |
//! | Evaluate metrics on many samples | [`batch`] |
//!
//! A [`Count`] is measured, scaled, or absent with a cause. An [`Obstacle`] says how to fix that.

mod adapter;
mod aggregation;
mod arm;
mod binding;
mod command;
mod contradictions;
mod counters;
mod cpus;
mod descriptors;
pub mod doctor;
pub mod drill;
mod error;
mod evaluated;
mod event;
mod execs;
mod fast_path;
mod format;
mod frequency;
mod group;
mod grouping;
mod machine;
#[cfg(feature = "criterion-0_8")]
mod measurement;
mod meter;
mod obstacle;
mod pages;
mod placement;
mod plan;
mod pmu;
mod probe;
mod process;
mod readings;
mod regions;
mod request;
mod resolve;
mod restrictions;
mod runs;
mod samples;
mod stat;
pub mod survey;
mod sys;
mod target;
mod trace;
mod user_read;
pub mod verify;
mod warning;
mod zeros;

pub use adapter::{Adapter, OsThreads};
pub use aggregation::Aggregation;
pub use command::{Exit, HeldCommand, RunningCommand};
pub use cpus::{Cpus, CpusError};
pub use error::Error;
pub use event::ResolvedEvent;
pub use group::{Group, Reading};
pub use machine::{Location, Machine};
#[cfg(feature = "criterion-0_8")]
pub use measurement::EventMeasurement;
pub use meter::{Meter, Region};
pub use obstacle::Obstacle;
pub use pages::Pages;
pub use plan::Plan;
pub use pmu::Pmu;
pub use regions::{NamedRegion, RegionGuard, Regions, Report};
pub use request::Request;
pub use resolve::Resolver;
pub use stat::Stat;
pub use survey::survey;
pub use target::{Cgroup, Target};
pub use truecount_core::catalog::Catalog;
pub use truecount_core::event::{Event, Spec};
pub use truecount_core::metric::{Metric, Undefined, Value};
pub use truecount_core::trace::{Record, Traced};
pub use truecount_core::verdict::Figure;
pub use truecount_core::{Absence, Count, Counter, CounterSet};
pub use truecount_import::{MetricRequest, Sources};
pub use truecount_results::{Run, Sample, Verdict, Verification, batch};
pub use truecount_workloads as workloads;
pub use verify::verify;
pub use warning::Warning;

#[cfg(test)]
#[macro_use]
extern crate truecount_harness;

#[cfg(test)]
use truecount_harness::{main, skip};
