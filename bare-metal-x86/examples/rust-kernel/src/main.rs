//! A kernel that counts what a region of its own code costs, and compiles metrics at run time.
//! It reports on the first serial port. docs/embedding.md has the commands that build and boot it.
#![no_std]
#![no_main]

mod platform;

use platform::{println, spin};
use truecount_x86::metric::{Compiler, Metric};
use truecount_x86::{Absence, Count, Driver, Native, Pmu};

/// The events that the formulas name.
const EVENTS: usize = 3;

#[unsafe(no_mangle)]
extern "C" fn kernel_main() {
    // SAFETY: this code runs in ring 0.
    let mut driver = Driver::new(unsafe { Native::new() });

    let metrics = [
        Metric::new("IPC", "instructions / cycles"),
        Metric::new("per_branch", "instructions / branches"),
    ];
    let mut memory = [0; 1024];
    let program = Compiler::new(&metrics).compile("all", &mut memory).expect("valid formulas");

    // The program says which counts it takes, and in what order.
    let names: [_; EVENTS] = core::array::from_fn(|at| program.slot(at).expect("a slot").name());
    let events = names.map(|name| driver.catalog().event(name).expect("a known event"));

    let mut group = driver.open(&events).expect("room on the counters");
    group.measure(|| spin(100_000));
    let mut counts = [Count::Absent(Absence::NotCounted); EVENTS];
    group.read(&mut counts);

    for (name, count) in names.iter().zip(counts) {
        println!("{name}: {count}");
    }

    let mut scratch = [0; 128];
    let values = program.evaluate(&counts, &mut scratch).expect("enough scratch memory");
    for (metric, value) in program.outputs().zip(values.iter()) {
        println!("{}: {value}", metric.name());
    }
}
