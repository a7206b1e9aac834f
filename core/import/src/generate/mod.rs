//! Turns chosen events and metrics into source code, so that firmware carries no parser.
//!
//! In a `build.rs` it is one call, and a wrong name or formula fails the build:
//!
//! ```no_run
//! truecount_import::generate::Build::new()
//!     .cpus("haswell,sapphirerapids,amdzen4")
//!     .metrics("IPC,itlb_walk_cycle_percent")
//!     .formula("per_branch", "instructions / branches")
//!     .write("metrics");
//! ```
//!
//! [`Generator`] takes [`Sources`](crate::Sources) and a [`Selection`](crate::Selection) that you
//! have made, for one processor.

mod builder;
mod c;
mod encode;
mod generator;
mod identifiers;
mod pack;
mod rust;
mod tables;

pub use builder::Build;
pub use generator::Generator;
pub use tables::Tables;
