//! A kernel that opens counters at boot, keeps them in per-CPU data, and charges each task with its
//! counts at every context switch. `build.rs` generates its events and metrics for three processors.
#![no_std]
#![no_main]

#[path = "../platform.rs"]
mod platform;

use core::cell::RefCell;

use platform::{println, spin};
use truecount_x86::{Absence, Counters, Counts, Driver, Native, Registers, Snapshot};

truecount_x86::include_tables!(metrics);

const EVENTS: usize = metrics::EVENTS.len();
const MAX_CPUS: usize = 8;

/// What each CPU keeps.
struct Accounting {
    counters: Counters<Native, EVENTS>,
    /// When the task that is running was switched in.
    switched_in: Snapshot<EVENTS>,
}

struct Task {
    name: &'static str,
    iterations: u64,
    counts: Counts<EVENTS>,
}

/// One value for each CPU. A larger kernel reaches its own through GS, with preemption off.
struct PerCpu<T>([RefCell<Option<T>>; MAX_CPUS]);

// SAFETY: a CPU reaches only its own value, and this kernel never moves a task or takes an interrupt.
unsafe impl<T> Sync for PerCpu<T> {}

impl<T> PerCpu<T> {
    fn this(&self) -> &RefCell<Option<T>> {
        let [_, ebx, ..] = registers().cpuid(1, 0);
        &self.0[(ebx >> 24) as usize]
    }
}

static ACCOUNTING: PerCpu<Accounting> = PerCpu([const { RefCell::new(None) }; MAX_CPUS]);

fn registers() -> Native {
    // SAFETY: this kernel runs in ring 0.
    unsafe { Native::new() }
}

/// Each CPU calls this once as it comes up.
fn start_counting() -> Result<(), Absence> {
    let mut counters = Counters::open(Driver::detect(registers())?, metrics::EVENT_SET)?;
    let switched_in = counters.snapshot();
    ACCOUNTING.this().replace(Some(Accounting { counters, switched_in }));
    Ok(())
}

/// Each CPU calls this before it goes offline or suspends. The drop restores the registers.
fn stop_counting() {
    ACCOUNTING.this().take();
}

/// The scheduler calls this as it takes a task off the CPU.
fn switch_out(task: &mut Task) {
    if let Some(cpu) = ACCOUNTING.this().borrow_mut().as_mut() {
        let now = cpu.counters.snapshot();
        task.counts += now - cpu.switched_in;
        cpu.switched_in = now;
    }
}

fn report(task: &Task) {
    let Some(cpu) = &*ACCOUNTING.this().borrow() else { return };
    for (name, count) in metrics::EVENT_NAMES.iter().zip(*task.counts) {
        println!("{} {name}: {count}", task.name);
    }
    // A hybrid processor's core types differ in their formulas, so keep their counts apart there.
    let values = metrics::evaluate_on(cpu.counters.processor(), &metrics::sample(&task.counts));
    for (name, value) in metrics::METRICS.iter().zip(values) {
        println!("{} {name}: {value}", task.name);
    }
}

#[unsafe(no_mangle)]
extern "C" fn kernel_main() {
    if let Err(why) = start_counting() {
        return println!("no accounting: {why}");
    }
    let task = |name, iterations| Task { name, iterations, counts: Counts::ZERO };
    let mut tasks = [task("short", 10_000), task("long", 30_000)];
    for _time_slice in 0..10 {
        for task in &mut tasks {
            spin(task.iterations);
            switch_out(task);
        }
    }
    tasks.iter().for_each(report);
    stop_counting();
}
