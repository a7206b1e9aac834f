//! Links only if no panic is reachable from evaluation, reading counters or the interrupt
//! handler. Each is kept whole, with arguments that the compiler knows nothing of. It is not run.
#![no_std]
#![no_main]
#![allow(unsafe_code, reason = "the entry point has a fixed name")]

use core::hint::black_box;

use truecount_core::Count;
use truecount_core::adapter::{Pmu, Tracer};
use truecount_footprint::evaluate;
use truecount_x86::{Counters, Counts, Driver, EventSet, Group, Interrupt, Native, Snapshot};

type Results = [(Option<i64>, Option<bool>)];

#[unsafe(no_mangle)]
extern "C" fn kernel_main() {
    keep::<fn(&[u8], &[Count], &mut [u8], &mut Results) -> _>(evaluate);
    keep::<fn(&[u8], &[u64], &mut [u8], &mut Results) -> _>(evaluate);
    keep::<fn(&Interrupt, &Native, u64) -> _>(Interrupt::handle);
    keep::<fn(&mut Group<'static, Native>)>(Group::start);
    keep::<fn(&mut Group<'static, Native>)>(Group::stop);
    keep::<fn(&mut Group<'static, Native>, &mut [Count])>(Group::read);
    keep::<fn(Native) -> _>(Driver::detect);
    keep::<fn(Driver<Native>, EventSet<3>) -> _>(Counters::open);
    keep::<fn(&mut Counters<Native, 3>) -> _>(Counters::snapshot);
    keep::<fn(&mut Counts<3>, Snapshot<3>, Snapshot<3>)>(|sum, end, start| *sum += end - start);
    keep::<fn(Driver<Native>)>(drop);
    keep(Driver::<Native>::measure as *const ());
    keep(Driver::<Native>::trace as *const ());
    #[cfg(feature = "planted-panic")]
    keep::<fn(&[u64]) -> u64>(|counts| counts[0]);
}

fn keep<F>(function: F) {
    black_box(function);
}
