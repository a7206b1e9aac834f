//! Workloads with known answers, and the counter checks built on them. Nothing here allocates.
//!
//! | Layer | What it is |
//! |---|---|
//! | [`Suite`] | The chosen checks of a whole run. It gives a [`Tally`], and that gives the verdict |
//! | [`Host`] | Runs a suite's checks on the [`Core`]s of a machine, alone or together |
//! | [`Session`] | Runs checks on one CPU's adapter, with its [`Options`] and [`Buffers`] |
//! | [`Check`] | A name and a function. It passes, or gives a [`Finding`] |
//! | [`Stage`] | A [`Workload`] at several sizes, and the line that is [`Expected`] of its counts |
//! | [`workload`] | Loops in assembly whose counts are known |
//! | [`diagnosis`] | Finds which counter is broken, where a kernel chooses the counters |
//!
//! `truecount-x86` has the adapter for bare metal. On Linux, `truecount_linux::verify` does all of
//! this in one call. Here a made-up adapter counts double, and a check of our own catches it:
//!
//! ```
//! use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
//! use truecount_core::event::Ring;
//! use truecount_core::verdict::{Outcome, Report, Verdict};
//! use truecount_workloads::{Buffers, Check, Expected, Finding, Options, Session, Stage, Suite};
//! # use truecount_core::adapter::{Disturbances, Pmu};
//! # use truecount_core::{Count, catalog::Catalog, cpu::Cpu, event::Event};
//! # struct CountsDouble;
//! # impl Pmu for CountsDouble {
//! #     fn catalog(&self) -> Catalog { Catalog::PORTABLE }
//! #     fn cpu(&self) -> Option<&Cpu> { None }
//! #     fn workload_ring(&self) -> Ring { Ring::User }
//! #     fn measure(&mut self, _: &[Event], to: &mut [Count], run: &mut dyn FnMut()) -> Disturbances {
//! #         run();
//! #         to.fill(Count::Measured(2 * BRANCHES.swap(0, Relaxed)));
//! #         Disturbances::default()
//! #     }
//! # }
//!
//! static BRANCHES: AtomicU64 = AtomicU64::new(0);
//!
//! fn one_each(session: &mut Session<'_>) -> Result<(), Finding> {
//!     let event = session.event("branches")?; // Skips the check if it cannot be counted.
//!     let workload = |size| BRANCHES.store(size, Relaxed);
//!     let stage = Stage::new("branches", 1000, Expected::slope(1.0), &workload);
//!     session.judge_counters(("branches", event), &[stage])
//! }
//!
//! struct Print;
//! impl Report for Print {
//!     fn outcome(&mut self, outcome: &Outcome<'_>) {
//!         println!("{}: {} {:?}", outcome.check, outcome.verdict, outcome.why);
//!     }
//! }
//!
//! let own = [Check::new("one-each", "One branch for each unit of size", &one_each)];
//! let suite = Suite::new(Ring::User, &own, ["one-each"])?;
//! let mut options = Options::default();
//! options.set_repeats(3)?;
//! let (mut pmu, mut report, mut scratch) = (CountsDouble, Print, vec![0; options.scratch_words()]);
//! let buffers = Buffers::split(&mut scratch, &options);
//! let mut session = Session::new(&mut pmu, &mut report, buffers).with_options(options);
//! assert_eq!(suite.run(&mut session).verdict(), Verdict::Fail);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![cfg_attr(not(test), no_std)]

mod answers;
mod arch;
mod checks;
mod cores;
pub mod diagnosis;
mod finding;
mod method;
mod options;
mod session;
mod suite;
mod survey;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"))]
pub mod workload;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64")))]
mod workload;

pub use arch::HAS_ASSEMBLY;
pub use checks::Check;
pub use cores::{Core, Coverage, Host};
pub use finding::Finding;
pub use method::{Expected, Stage, Stopwatch, Totals, Verifier, Workload};
pub use options::{OptionError, Options};
pub use session::{Buffers, Session};
pub use suite::{Suite, SuiteError, Tally};
pub use workload::KnownWorkload;

/// The most events that one measurement of a check takes.
const MAX_EVENTS: usize = 20;

/// Implements `Debug` with one field, for a type whose trait objects prevent a derive.
macro_rules! debug_by_field {
    ($type:ident, $field:ident) => {
        impl core::fmt::Debug for $type<'_> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                let (name, field) = (stringify!($type), stringify!($field));
                f.debug_struct(name).field(field, &self.$field).finish_non_exhaustive()
            }
        }
    };
}
use debug_by_field;
