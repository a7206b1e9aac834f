//! Firmware for Haswell that evaluates the TSX and iTLB metrics from generated tables, and counts
//! one more event, which it finds in the catalog by name.
#![no_std]
#![no_main]
#![allow(unsafe_code, reason = "the entry point has a fixed name")]

use core::hint::black_box;

use truecount_core::adapter::Pmu;
use truecount_core::{Absence, Count};
use truecount_footprint::{evaluate, kernel};

truecount_x86::include_tables!(tsx_and_itlb);
use tsx_and_itlb as metrics;

#[unsafe(no_mangle)]
extern "C" fn kernel_main() {
    kernel::report("finished", run().map(|()| 1));
}

fn run() -> Option<()> {
    let mut driver = kernel::driver();
    let mut workload = || (0..1000).for_each(|step| _ = black_box(step));
    let mut counts = [Count::Absent(Absence::NotCounted); metrics::EVENTS.len()];

    let named = driver.catalog().lookup(black_box("br_inst_retired"), black_box("all_branches"))?;
    driver.measure(&[named], &mut counts, &mut workload);
    kernel::report("branches", Some(counts[0].value().ok()?));

    driver.measure(&metrics::EVENTS, &mut counts, &mut workload);
    let mut results = [(None, None); metrics::METRICS.len()];
    let (program, scratch) = (black_box(metrics::PROGRAM), &mut [0; metrics::SCRATCH_BYTES]);
    evaluate(program, &metrics::sample(&counts), scratch, &mut results)?;
    for (name, (millionths, _)) in metrics::METRICS.iter().zip(black_box(results)) {
        kernel::report(name, millionths.map(i64::unsigned_abs));
    }
    Some(())
}
