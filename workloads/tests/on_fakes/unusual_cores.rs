//! Built-in checks on cores that are healthy, but unlike the usual one.

use std::cell::Cell;
use std::rc::Rc;

use truecount_core::Count;
use truecount_core::event::{Code, Generic};
use truecount_core::verdict::Verdict::{self, Fail, Inconclusive, Pass};
use truecount_core::verdict::{Outcome, Report};
use truecount_workloads::{Buffers, Check, Options, Session};

use super::fake::{Fake, Run, Seen, assert_one};

const ITERATIONS: u64 = 1000;

/// `capacity` where so many copies fit of its own event and of cycles, and one copy of
/// cycles may be stuck.
fn capacity(own_copies: usize, cycles_copies: usize, dead: Option<usize>) -> Vec<Seen> {
    let runs = Cell::new(0);
    let mut fake = Fake::new(move |run: &Run<'_>| {
        let position = run.all.iter().position(|event| std::ptr::eq(event, run.event));
        runs.set(runs.get() + u64::from(position == Some(0)));
        let (each, room) = match run.event.code {
            Code::Generic(Generic::Cycles) => (if position == dead { 0 } else { 3 }, cycles_copies),
            Code::Generic(Generic::Instructions) => (2, own_copies),
            _ => (1, own_copies),
        };
        // The check takes the difference between two runs in a row.
        let counted = runs.get() * ITERATIONS * each;
        Count::timed(counted, run.all.len() as u64, run.all.len().min(room) as u64)
    });
    fake.run(Check::find("capacity", &[]).unwrap(), &[("multiplier", &ITERATIONS.to_string())])
}

#[test]
fn capacity_reaches_the_counters_that_cannot_take_its_own_event() {
    let (apple, pmu_v3, zen) = ((2, 9), (6, 7), (6, 6));
    for ((own_copies, cycles_copies), general) in [(apple, 8.0), (pmu_v3, 6.0), (zen, 6.0)] {
        let seen = capacity(own_copies, cycles_copies, None);
        assert_one(&seen, Pass, "");
        assert_eq!(seen[0].values, [("general_counters".to_owned(), general)]);
    }
}

#[test]
fn capacity_fails_if_one_of_those_counters_is_stuck() {
    assert_one(&capacity(2, 9, Some(6)), Fail, "saw 0 on number 7");
    assert_one(&capacity(2, 9, Some(0)), Fail, "number 1 of 4 counters does not count");
}

/// Tells a fake counter which series and run it is in, and keeps the verdict.
#[derive(Clone, Default)]
struct Progress {
    series_and_run: Rc<Cell<(u64, u64)>>,
    verdict: Option<Verdict>,
}

impl Report for Progress {
    fn progress(&mut self, run: usize, _: usize) {
        let (series, _) = self.series_and_run.get();
        self.series_and_run.set((series + u64::from(run == 0), run as u64));
    }

    fn outcome(&mut self, outcome: &Outcome<'_>) {
        self.verdict = Some(outcome.verdict);
    }
}

/// `cycles` where every third size of the chain, or of the empty loop, takes twice the cycles.
fn cycles(chain_is_unsteady: bool, loop_is_unsteady: bool) -> Option<Verdict> {
    let mut progress = Progress::default();
    let now = Rc::clone(&progress.series_and_run);
    let mut fake = Fake::counting(move |_| {
        let (series, run) = now.get();
        let size = run % 10 + 1;
        // The empty loop runs first.
        let (each, is_unsteady) =
            if series == 2 { (24, chain_is_unsteady) } else { (1, loop_is_unsteady) };
        size * ITERATIONS * each * if is_unsteady && size % 3 == 0 { 2 } else { 1 }
    });
    let mut options = Options::default();
    options.set("multiplier", &ITERATIONS.to_string()).unwrap();
    options.set("retries", "0").unwrap();
    let mut points = vec![(0, 0); options.points()];
    Session::new(&mut fake, &mut progress, Buffers::new(&mut points, &mut []))
        .with_options(options)
        .run(Check::find("cycles", &[]).unwrap());
    progress.verdict
}

#[test]
fn a_sibling_thread_that_slows_the_empty_loop_does_not_fail_cycles() {
    assert_eq!(cycles(false, false), Some(Pass));
    assert_eq!(cycles(false, true), Some(Inconclusive));
    assert_eq!(cycles(true, true), Some(Fail));
}
