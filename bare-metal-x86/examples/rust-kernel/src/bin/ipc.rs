//! The smallest use: it detects the PMU, opens two counters, measures a region and logs its IPC.
#![no_std]
#![no_main]

#[path = "../platform.rs"]
mod platform;

use platform::{println, spin};
use truecount_x86::{Absence, Counters, Driver, Generic, Native};

fn log_ipc() -> Result<(), Absence> {
    // SAFETY: this code runs in ring 0.
    let driver = Driver::detect(unsafe { Native::new() })?;
    let mut counters = Counters::open(driver, [Generic::Instructions, Generic::Cycles])?;
    let [instructions, cycles] = *counters.measure(flush_queue);
    println!("IPC: {} from {instructions} instructions", instructions / cycles);
    Ok(())
}

fn flush_queue() {
    spin(100_000);
}

#[unsafe(no_mangle)]
extern "C" fn kernel_main() {
    if let Err(why) = log_ipc() {
        println!("IPC: {why}");
    }
}
