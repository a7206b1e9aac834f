//! The portable base of truecount: events, catalogs, scheduling, metrics and statistics. It is
//! `no_std`, never allocates, and touches no hardware. `truecount-linux` and `truecount-x86` do
//! the counting.
//!
//! # The layers
//!
//! Every layer is public.
//!
//! - [`event`] parses perf's event specs, such as `cpu/event=0x3c/u`.
//! - [`cpu`] decodes CPUID, and [`catalog`] resolves a spec to a core's codes and counters.
//! - [`schedule`] assigns events to counters, and packs many events into few groups.
//! - [`adapter`] has the traits that a platform implements. It gives a [`Count`] for each event,
//!   which is a number or the reason why there is none. [`trace`] holds samples.
//! - [`metric`] compiles perf's metric language and evaluates it on counts. [`builtin`] has IPC,
//!   miss ratios, top-down and more for each core. [`Mean`] and [`Fit`] summarize repeated runs.
//! - [`generated`] ties the tables that `truecount generate` writes to their processors.
//! - [`verdict`] is what a check of the counters concludes. [`log`] writes verdicts to a serial
//!   port, and [`trust`] turns them into the counters and events to avoid.
//!
//! # Example
//!
//! This follows a metric from its formula to its value, with made-up counts in place of an adapter.
//!
//! ```
//! use truecount_core::catalog::Catalog;
//! use truecount_core::metric::{Compiler, Metric};
//! use truecount_core::schedule::{Placement, Scheduler};
//! use truecount_core::{Count, Counter};
//!
//! let metrics = [Metric::new("IPC", "instructions / cycles")];
//! let mut memory = [0; 1024];
//! let program = Compiler::new(&metrics).compile("IPC", &mut memory)?;
//!
//! let haswell = Catalog::named("haswell").next().unwrap();
//! let events: Result<Vec<_>, _> = program.slots().map(|it| haswell.event(it.name())).collect();
//! let mut placed = [Placement::default(); 2];
//! Scheduler::new(&haswell).place(&events?, &mut placed)?;
//! assert_eq!(placed.map(|event| event.counter), [Counter::Fixed(0), Counter::Fixed(1)]);
//!
//! let (counts, mut scratch) = ([Count::Measured(300), Count::Measured(200)], [0; 64]);
//! assert_eq!(program.evaluate(&counts, &mut scratch)?.get(0).unwrap().get()?, 1.5);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

pub mod adapter;
pub mod builtin;
pub mod catalog;
mod count;
mod counter;
pub mod cpu;
pub mod event;
mod fit;
pub mod generated;
pub mod log;
mod mean;
pub mod metric;
pub mod schedule;
pub mod trace;
pub mod trust;
pub mod verdict;

pub use count::{Absence, Count};
pub use counter::{Counter, CounterSet, ParseCounterError};
pub use fit::Fit;
pub use mean::Mean;
