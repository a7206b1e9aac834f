//! Measures what the driver counts of itself, and the stack that it and metrics take.
#![no_std]
#![no_main]
#![allow(unsafe_code, reason = "it boots, and reads its own stack")]

use core::arch::asm;
use core::fmt::Write;
use core::hint::black_box;

use truecount_core::adapter::Pmu;
use truecount_core::event::Ring;
use truecount_core::metric::{Compiler, MAX_NESTING, MAX_REFERENCE_CHAIN, Metric};
use truecount_core::verdict::{Outcome, Report, Verdict};
use truecount_core::{Absence, Count};
use truecount_footprint::{evaluate, kernel};
use truecount_workloads::{Buffers, Options, Session, Suite};
use truecount_x86::{Counters, Driver, Generic, Native, Snapshot};

const PAINT: u64 = 0x5aa5_c33c_9669_0ff0;
const PAINTED_WORDS: usize = 8 * 1024;
const METRICS: usize = MAX_REFERENCE_CHAIN + 1;

static mut MEMORY: [u8; 4 << 20] = [0; _];
static mut SCRATCH: [u8; 1 << 20] = [0; _];
static mut WORDS: [u64; Options::DEFAULT.scratch_words()] = [0; _];
static mut TEXT: [(heapless::String<4>, heapless::String<2048>); METRICS] =
    [const { (heapless::String::new(), heapless::String::new()) }; _];

#[unsafe(no_mangle)]
extern "C" fn kernel_main() {
    empty_regions();
    snapshots();
    metric_stacks();
    check_stack();
}

/// Each way to count a region, with nothing in it.
fn empty_regions() -> Option<()> {
    let mut driver = kernel::driver();
    let events = [driver.catalog().event("instructions").ok()?];
    let mut counts = [Count::Absent(Absence::NotCounted)];
    driver.measure(&events, &mut counts, black_box(&mut || {}));
    kernel::report("measure", counts[0].value().ok());
    let stack = stack_of(&mut || _ = driver.measure(&events, &mut counts, &mut || {}));
    kernel::report("measure_stack_bytes", stack);

    let mut group = driver.open(&events).ok()?;
    black_box(&mut group).measure(|| {});
    group.read(&mut counts);
    kernel::report("count", counts[0].value().ok());
    drop(group);

    let mut group = driver.open(&events).ok()?;
    let unknown = black_box(&mut group);
    unknown.start();
    unknown.stop();
    group.read(&mut counts);
    kernel::report("start_stop", counts[0].value().ok());
    Some(())
}

/// Opening three owned counters, and one snapshot of them that is stored in memory.
fn snapshots() -> Option<()> {
    type Three = Counters<Native, 3>;

    #[inline(never)]
    fn open(place: &mut Option<Three>) {
        let events = [Generic::Instructions, Generic::Cycles, Generic::Branches];
        *place =
            Driver::detect(kernel::registers()).ok().and_then(|it| Three::open(it, events).ok());
    }

    /// From the first RDPMC of one to that of the next lies one whole snapshot, with its stores.
    #[inline(never)]
    fn take_two(counters: &mut Three, first: &mut Snapshot<3>, second: &mut Snapshot<3>) {
        *first = counters.snapshot();
        // This keeps the compiler from holding anything in registers from one to the next.
        black_box(());
        *second = counters.snapshot();
    }

    let mut counters = None;
    kernel::report("open_stack_bytes", stack_of(&mut || open(black_box(&mut counters))));
    let mut counters = counters?;
    let (mut first, mut second) = (counters.snapshot(), counters.snapshot());
    let take_two = black_box(take_two as fn(&mut _, &mut _, &mut _));
    let stack = stack_of(&mut || take_two(&mut counters, &mut first, &mut second));
    let counts = second - first;
    let are_counted = counts.iter().all(|count| matches!(count, Count::Measured(1..)));
    kernel::report("snapshot_instructions", counts[0].value().ok().filter(|_| are_counted));
    kernel::report("snapshot_stack_bytes", stack);
    Some(())
}

/// The longest chain of references, with the deepest nesting in every link.
fn metric_stacks() -> Option<()> {
    let places = (&raw mut TEXT, &raw mut MEMORY, &raw mut SCRATCH);
    // SAFETY: this runs once, on the only CPU, and nothing else names these.
    let (text, memory, scratch) = unsafe { (&mut *places.0, &mut *places.1, &mut *places.2) };
    for (index, (name, formula)) in text.iter_mut().enumerate() {
        write!(name, "m{index}").ok()?;
        (0..MAX_NESTING).try_for_each(|_| formula.push_str("max(a % 7 + ")).ok()?;
        match index.checked_sub(1) {
            Some(earlier) => write!(formula, "m{earlier}").ok()?,
            None => formula.push('b').ok()?,
        }
        (0..MAX_NESTING).try_for_each(|_| formula.push_str(", 1 / a)")).ok()?;
    }
    let metrics: [_; METRICS] = core::array::from_fn(|at| Metric::new(&text[at].0, &text[at].1));
    let deepest = metrics.last()?.name;

    let (mut memory, mut program) = (Some(memory), None);
    let compiling = stack_of(&mut || {
        let compiler = Compiler::new(&metrics);
        program = memory.take().and_then(|memory| compiler.compile(deepest, memory).ok());
    });
    let program = program?.as_bytes();
    kernel::report("compile_stack_bytes", compiling);

    // One count is scaled and then one is absent, so that every path is taken.
    let scaled = Count::Scaled { counted: 10, enabled: 3, running: 2 };
    let mut results = [[(None, None)]; 2];
    let samples = [[scaled, scaled], [scaled, Count::Absent(Absence::NotCounted)]];
    let evaluating = stack_of(&mut || {
        for (counts, results) in samples.iter().zip(&mut results) {
            evaluate(program, black_box(counts), scratch, results);
        }
    });
    kernel::report("evaluate_stack_bytes", results[0][0].0.and(evaluating));
    Some(())
}

/// Every check that needs no memory, at the smallest sizes.
fn check_stack() -> Option<()> {
    struct Silent;
    impl Report for Silent {
        fn outcome(&mut self, _: &Outcome<'_>) {}
    }
    let (mut driver, mut options) = (kernel::driver(), Options::DEFAULT);
    options.set_sizes(3).and(options.set_repeats(1)).and(options.set_shrink(1_000_000)).ok()?;
    let place = &raw mut WORDS;
    // SAFETY: this runs once, on the only CPU, and nothing else names it.
    let words = unsafe { &mut *place };
    let mut verdict = None;
    let stack = stack_of(&mut || {
        let mut report = Silent;
        let session = Session::new(&mut driver, &mut report, Buffers::split(words, &options));
        let suite = Suite::new(Ring::Kernel, &[], []).ok();
        verdict = suite.map(|suite| suite.run(&mut session.with_options(options)).verdict());
    });
    kernel::report("check_stack_bytes", stack.filter(|_| verdict == Some(Verdict::Pass)));
    Some(())
}

/// Paints the stack below, runs `work`, and finds the lowest word that it changed.
#[inline(never)]
fn stack_of(work: &mut dyn FnMut()) -> Option<u64> {
    let top: *mut u64;
    // SAFETY: the boot stack has this much room below its pointer, and the target has no red zone.
    let bottom = unsafe {
        asm!("mov {}, rsp", out(reg) top, options(nomem, nostack));
        let bottom = top.sub(PAINTED_WORDS);
        asm!("rep stosq", inout("rdi") bottom => _, inout("rcx") PAINTED_WORDS => _, in("rax") PAINT);
        bottom
    };
    black_box(work)();
    let mut untouched = 0;
    // SAFETY: these are the words that were painted.
    while untouched < PAINTED_WORDS && unsafe { bottom.add(untouched).read_volatile() } == PAINT {
        untouched += 1;
    }
    (untouched > 0).then_some(((PAINTED_WORDS - untouched) * size_of::<u64>()) as u64)
}
