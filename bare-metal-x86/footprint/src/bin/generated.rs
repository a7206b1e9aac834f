//! Firmware that detects the PMU, counts a region, and evaluates IPC and the iTLB metrics from
//! tables that were generated for Haswell.
#![no_std]
#![no_main]
#![allow(unsafe_code, reason = "the entry point has a fixed name")]

use core::hint::black_box;

use truecount_footprint::kernel;
use truecount_x86::{Counters, Driver};

truecount_x86::include_tables!(ipc_and_itlb);
use ipc_and_itlb as metrics;

#[unsafe(no_mangle)]
extern "C" fn kernel_main() {
    kernel::report("finished", run().map(|()| 1));
}

fn run() -> Option<()> {
    let driver = Driver::detect(kernel::registers()).ok()?;
    let mut counters = Counters::open(driver, metrics::EVENT_SET).ok()?;
    let counts = counters.measure(|| (0..1000).for_each(|step| _ = black_box(step)));
    let values = metrics::evaluate_on(counters.processor(), &metrics::sample(&counts));
    for (name, value) in metrics::METRICS.iter().zip(&values) {
        kernel::report(name, value.scaled_millionths().ok().map(i64::unsigned_abs));
    }
    Some(())
}
