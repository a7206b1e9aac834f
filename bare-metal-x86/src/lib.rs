//! Performance counters on bare x86 machines, programmed through their MSRs from ring 0.
//!
//! ```
//! use truecount_x86::{Counters, Driver, Generic};
//! # use truecount_model::{Cpuid, Processor};
//! # use truecount_x86::{Fault, Registers};
//! # struct Model(core::cell::RefCell<Processor>);
//! # impl Registers for &Model {
//! #     fn cpuid(&self, leaf: u32, sub: u32) -> [u32; 4] { self.0.borrow().cpuid(leaf, sub) }
//! #     fn read_msr(&self, at: u32) -> Result<u64, Fault> { self.0.borrow_mut().read_msr(at).or(Err(Fault)) }
//! #     fn write_msr(&self, at: u32, to: u64) -> Result<(), Fault> { self.0.borrow_mut().write_msr(at, to).or(Err(Fault)) }
//! #     fn read_pmc(&self, at: u32) -> Result<u64, Fault> { self.0.borrow_mut().read_pmc(at).or(Err(Fault)) }
//! #     fn read_tsc(&self) -> u64 { self.0.borrow().read_tsc() }
//! # }
//! # let registers = &Model(Processor::new(Cpuid::named("haswell")?).into());
//! # let run_loop = |iterations| registers.0.borrow_mut().run_loop(iterations);
//!
//! // Here `registers` is a model of a Haswell. In ring 0, pass `unsafe { Native::new() }`.
//! let driver = Driver::detect(registers)?;
//! let mut counters = Counters::open(driver, [Generic::Instructions, Generic::Branches])?;
//! let [instructions, branches] = *counters.measure(|| run_loop(1000));
//! assert_eq!(format!("{instructions}, {}", instructions / branches), "2000, 2.000");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The crate drives Intel's architectural PMU, versions 1 to 6, and AMD's core counters, with no
//! allocator. It re-exports [`truecount_core`], so it can be a kernel's only dependency.
//!
//! - [`Registers`] reaches the processor. A kernel uses [`Native`], or its own implementation if
//!   it can recover from a #GP.
//! - [`Driver`] is one CPU's PMU. It leaves alone the counters that firmware is using, works
//!   around the core's [`Errata`], and implements [`Pmu`], which `truecount-workloads` checks.
//! - [`Counters`] own the driver and keep running, for per-CPU data. Two [`Snapshot`]s subtract.
//! - [`Group`] borrows the driver, and counts only between a start and a stop.
//! - Each [`Count`] is a number or an [`Absence`]. [`metric`] evaluates formulas over them, and
//!   [`include_tables!`] takes in those that a `build.rs` compiled.
//! - [`Interrupt`] connects the host's overflow handler, so that [`Tracer`] can sample.
//!
//! It does not drive PEBS, IBS, Zen 3's branch sampling, uncore PMUs or the Pentium 4's PMU. It does
//! not multiplex: [`Pmu::measure`] runs the workload once for each group of events that fits.
#![cfg_attr(not(test), no_std)]

mod apic;
mod assignment;
mod counters;
mod driver;
mod enable;
mod errata;
mod group;
mod handler;
mod interrupt;
mod lbr;
mod msr;
#[cfg(target_arch = "x86_64")]
mod native;
mod program;
mod reading;
mod register_map;
mod registers;
mod sampler;
mod saved;
mod single;
mod snapshot;
mod trace;
mod usage;

pub use apic::Delivery;
pub use counters::Counters;
pub use driver::Driver;
pub use errata::{Errata, Erratum};
pub use group::Group;
pub use interrupt::Interrupt;
#[cfg(target_arch = "x86_64")]
pub use native::Native;
pub use registers::{Fault, Registers, SetUp};
pub use snapshot::{Counts, Snapshot};
pub use truecount_core;
pub use truecount_core::adapter::{Disturbances, Pmu, Tracer};
pub use truecount_core::event::Generic;
pub use truecount_core::schedule::EventSet;
pub use truecount_core::trace::{TraceBuffer, Traced};
pub use truecount_core::{Absence, Count, Counter, CounterSet, metric};
pub use truecount_core::{catalog::Catalog, event::Event, schedule::ScheduleError};

/// Makes a module of the tables that `truecount_import::generate::Build` wrote to `OUT_DIR`.
///
/// `include_tables!(metrics)` reads `metrics.rs`, and needs no dependency on `truecount-core`.
#[macro_export]
macro_rules! include_tables {
    ($visibility:vis $name:ident) => {
        /// Generated events and metrics.
        $visibility mod $name {
            use $crate::truecount_core;
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    };
}
