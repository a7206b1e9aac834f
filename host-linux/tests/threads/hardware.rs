//! Hardware counters. These run where there is a PMU, and in the x86 guests of `cargo xtask rigs`.

use truecount_linux::{Count, Meter, Target};
use truecount_workloads::workload::empty_loop;

use crate::support::{alone, counts, pool, skip};

const EVENT: &str = "instructions:u";

/// More copies of the event than any PMU has counters.
fn too_many() -> String {
    [EVENT; 33].join(",")
}

/// How far an estimate of a steady loop may be from its known count.
fn is_near(seen: u64, known: u64) -> bool {
    seen.abs_diff(known) < known / 10
}

#[test]
fn a_process_has_its_multiplexed_counts_scaled() {
    const ITERATIONS: u64 = 40_000_000;
    alone(EVENT, || {
        let (early, events) = (pool(2), too_many());
        let mut meter =
            Meter::builder().events(&events).target(Target::ThisProcess).open().unwrap();
        let work = || [&early, &pool(1)].map(|pool| pool.broadcast(|_| empty_loop(ITERATIONS)));
        let (_, region) = meter.measure(work).unwrap();
        let seen = region.count(EVENT).unwrap().unwrap();
        assert!(region.is_estimate() && is_near(seen, 3 * 2 * ITERATIONS), "{region}");
    });
}

#[test]
fn regions_add_up_loops_on_several_threads() {
    const ITERATIONS: u64 = 500_000;
    if !counts(EVENT) {
        return;
    }
    let regions = Meter::builder().events(EVENT).regions().unwrap();
    pool(3).broadcast(|_| {
        for _ in 0..4 {
            regions.measure("empty", || ());
            let _outer = regions.enter("outer");
            empty_loop(ITERATIONS);
            regions.measure("inner", || regions.measure("outer", || empty_loop(ITERATIONS)));
        }
    });
    let report = regions.report();
    if report.regions().any(|region| region.is_estimate()) {
        return skip("others hold the counters");
    }
    println!("{report}");
    // Unoptimized, a marker takes some thousands of instructions, and more on first use.
    for (name, loops) in [("empty", 0), ("inner", 12), ("outer", 24)] {
        let seen = report.region(name).unwrap().count(EVENT).unwrap().unwrap();
        let known = 2 * ITERATIONS * loops;
        assert!((known..known + 12 * 20_000).contains(&seen), "{name}: {seen} for {known}");
    }
}

/// A call is much shorter than the kernel's turns, so most calls miss the counters altogether.
#[test]
fn regions_scale_multiplexed_counts_over_all_their_calls() {
    const CALLS: u64 = 200;
    const ITERATIONS: u64 = 300_000;
    if !counts(EVENT) {
        return;
    }
    let events = too_many();
    let regions = Meter::builder().events(&events).formula("half", "instructions:u / 2");
    let regions = regions.regions().unwrap();
    let call = |_| regions.measure("loop", || empty_loop(ITERATIONS));
    pool(2).broadcast(|_| (0..CALLS).for_each(call));
    let report = regions.report();
    let region = report.region("loop").unwrap();
    let seen = region.count(EVENT).unwrap().unwrap();
    assert!(region.is_estimate() && is_near(seen, 2 * CALLS * 2 * ITERATIONS), "{report}");
    assert!(region.counts().any(|(_, count)| matches!(count, Count::Scaled { .. })));
    assert!(report.to_string().contains("(an estimate from "), "{report}");
    assert!(region.sample().metrics.iter().any(|row| !row.caveats.is_empty()));
}
