use truecount_core::adapter::{
    Disturbances, EnableFlags, OptionalRegisters, SingleCounters, WriteWidth,
};
use truecount_core::event::Event;
use truecount_core::verdict::Verdict::{self, Fail, Inconclusive, Pass};
use truecount_core::{Absence, Count, Counter, CounterSet};
use truecount_workloads::{Check, Expected, Session, Stage};

use super::fake::{Fake, Run, Seen};

/// Three counters that can be chosen, and whose registers cannot be touched.
#[derive(Default)]
pub struct Choosable {
    hides_smis: bool,
}

impl SingleCounters for Choosable {
    fn usable(&self) -> CounterSet {
        CounterSet::from_masks(0b111, 0)
    }
    fn registers(&self) -> OptionalRegisters {
        let mut registers = OptionalRegisters::default();
        registers.hides_smis = self.hides_smis;
        registers
    }
    fn width(&self, _: Counter) -> u8 {
        48
    }
    fn can_write(&self, _: Counter, _: WriteWidth) -> bool {
        false
    }
    fn arm(&mut self, _: Counter, _: &Event, _: EnableFlags) -> Result<(), Absence> {
        Err(Absence::Faulted)
    }
    fn disarm_all(&mut self) {}
    fn run(&mut self, _: &mut dyn FnMut()) -> Result<Disturbances, Absence> {
        Err(Absence::Faulted)
    }
    fn write(&mut self, _: Counter, _: u64, _: WriteWidth) -> Result<(), Absence> {
        Err(Absence::Faulted)
    }
    fn read(&mut self, _: Counter) -> Result<u64, Absence> {
        Err(Absence::Faulted)
    }
    fn read_fast(&mut self, _: Counter) -> Result<u64, Absence> {
        Err(Absence::Faulted)
    }
    fn overflowed(&mut self) -> Result<CounterSet, Absence> {
        Err(Absence::Faulted)
    }
    fn clear_overflow(&mut self, _: CounterSet) -> Result<(), Absence> {
        Err(Absence::Faulted)
    }
    fn interrupts(&self) -> u32 {
        0
    }
    fn timestamp(&mut self) -> u64 {
        0
    }
}

fn is_on(event: &Event, index: u8) -> bool {
    event.counters == Counter::General(index).into()
}

fn judge(count: impl Fn(&Run<'_>) -> Count + 'static) -> Vec<Seen> {
    let mut fake = Fake::new(count);
    fake.choosable = Some(Choosable::default());
    fake.judge(Expected::slope(3.0), &[])
}

fn verdicts(seen: &[Seen]) -> Vec<(String, Verdict)> {
    seen.iter().map(|seen| (seen.counter.unwrap().to_string(), seen.verdict)).collect()
}

fn on_counters(verdicts: [Verdict; 3]) -> Vec<(String, Verdict)> {
    (0..).zip(verdicts).map(|(index, verdict)| (format!("pmc{index}"), verdict)).collect()
}

#[test]
fn a_fault_is_blamed_on_its_counter_and_the_neighbours_pass() {
    let seen = judge(|run| Count::Measured(run.truth << u8::from(is_on(run.event, 1))));
    assert_eq!(verdicts(&seen), on_counters([Pass, Fail, Pass]));
    assert!(seen[1].why.starts_with("pmc1: expected slope 3"), "{seen:?}");
}

#[test]
fn a_leak_that_shows_only_when_all_run_is_blamed_on_its_source() {
    let seen = judge(|run| {
        let leaks = is_on(run.event, 0) && run.all.iter().any(|other| is_on(other, 2));
        Count::Measured(run.truth + if leaks { run.truth / 16 } else { 0 })
    });
    assert_eq!(verdicts(&seen), on_counters([Pass, Pass, Fail]));
    assert!(seen[2].why.contains("pmc0"), "{seen:?}");
    assert_eq!(seen[2].points[0], (1000, 3000 + 3000 / 16), "they are the disturbed counter's");
}

#[test]
fn a_failure_has_the_points_of_the_stage_that_failed_and_a_pass_those_of_the_first() {
    let mut fake = Fake::counting(|run| {
        run.truth << u8::from(is_on(run.event, 0) && run.truth % 7 == 0 && run.truth % 1000 != 0)
    });
    fake.choosable = Some(Choosable::default());
    let happened = fake.happened.clone();
    let run = |session: &mut Session<'_>| {
        let [threes, sevens] = [3, 7].map(|each| {
            let happened = &happened;
            move |size| happened.set(each * size)
        });
        let first = Stage::new("first", 1000, Expected::slope(3.0), &threes);
        let stages = [first, Stage::new("second", 11, Expected::slope(7.0), &sevens), first];
        let event = session.event("branches")?;
        session.judge_counters(("branches", event), &stages)
    };
    let seen = fake.run(&Check::new("stages", "", &run), &[]);
    assert_eq!(verdicts(&seen), on_counters([Fail, Pass, Pass]));
    assert_eq!([seen[0].points[0], seen[1].points[0]], [(11, 154), (1000, 3000)]);
}

#[test]
fn a_counter_that_goes_wrong_only_when_all_run_fails() {
    let seen = judge(|run| {
        let starved = is_on(run.event, 2) && run.all.len() == 3;
        Count::Measured(if starved { 0 } else { run.truth })
    });
    assert_eq!(verdicts(&seen), on_counters([Pass, Pass, Fail]));
    assert!(seen[2].why.contains("not while all counters run"), "{seen:?}");
}

#[test]
fn a_disturbed_run_of_all_counters_is_inconclusive() {
    let mut fake =
        Fake::counting(|run| run.truth << u8::from(is_on(run.event, 1) && run.all.len() == 3));
    (fake.choosable, fake.disturbances.smi) = (Some(Choosable::default()), true);
    let seen = fake.judge(Expected::slope(3.0), &[]);
    assert_eq!(verdicts(&seen), on_counters([Pass, Inconclusive, Pass]));
}

#[test]
fn an_owned_counter_that_never_runs_fails_and_one_that_cannot_take_the_event_is_left_out() {
    let seen = judge(|run| match [0, 1].map(|index| is_on(run.event, index)) {
        [true, _] => Count::Absent(Absence::NotCounted),
        [_, true] => Count::Absent(Absence::NoCounter),
        _ => Count::Measured(run.truth),
    });
    assert_eq!(verdicts(&seen), [("pmc0".to_owned(), Fail), ("pmc2".to_owned(), Pass)]);
}

#[test]
fn two_counters_are_enough_to_find_crosstalk() {
    let seen = judge(|run| match [0, 2].map(|index| is_on(run.event, index)) {
        [_, true] => Count::Absent(Absence::NoCounter),
        [true, _] => Count::Measured(run.truth * run.all.len() as u64),
        _ => Count::Measured(run.truth),
    });
    assert_eq!(verdicts(&seen), [("pmc0".to_owned(), Pass), ("pmc1".to_owned(), Fail)]);
}

#[test]
fn only_overcounts_that_hidden_smis_can_cause_are_inconclusive() {
    type Counting = fn(u64) -> u64;
    let lumps: Counting = |truth| truth + truth / 10_000 * 100;
    let cases: [(_, Counting, _); 5] = [
        (true, |truth| truth, Pass),
        (true, lumps, Inconclusive),
        (false, lumps, Fail),
        (true, |truth| truth + truth / 100, Fail),
        (true, |truth| truth - truth / 10_000 * 100, Fail),
    ];
    for (hides_smis, count, verdict) in cases {
        let mut fake = Fake::counting(move |run| count(run.truth));
        fake.choosable = Some(Choosable { hides_smis });
        assert_eq!(verdicts(&fake.judge(Expected::slope(3.0), &[])), on_counters([verdict; 3]));
    }
}
