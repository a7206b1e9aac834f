//! Programs with many threads: whole processes, named regions, and Criterion.

#[macro_use]
extern crate truecount_harness;

#[cfg(feature = "criterion-0_8")]
mod baselines;
mod catalog;
mod hardware;
mod perf;
mod process;
mod regions;
mod support;

use truecount_harness::main;
