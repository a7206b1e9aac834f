//! Which counts of 0 can be believed. A virtual machine's host may withhold events, and a counter
//! may be dead.

use std::hint::black_box;

use truecount_core::adapter::{Pmu, filter};
use truecount_core::event::{Code, Event, Generic, Ring};
use truecount_core::{Absence, Count};

use crate::counters::Counters;
use crate::{Adapter, Obstacle, Plan, ResolvedEvent, Target};

/// The events that [`exercise`] must move.
const EXERCISED: [Generic; 6] = [
    Generic::Cycles,
    Generic::Instructions,
    Generic::Branches,
    Generic::BranchMisses,
    Generic::CacheReferences,
    Generic::CacheMisses,
];

/// For each event of a plan, why a 0 cannot be believed. Once it has counted anything, a 0 can.
///
/// The events are probed before counting, so that the first interval is as right as the last.
#[derive(Clone, Debug, Default)]
pub(crate) struct Zeros(Vec<Option<Absence>>);

impl Zeros {
    /// Doubts the zeros that a probe cannot confirm, and those that no command can give.
    pub fn new(plan: &Plan) -> Self {
        let Self(mut doubts) = Self::probe(plan);
        doubts.resize(plan.events().len(), None);
        let is_whole_command = matches!(plan.target(), Target::Command) && !plan.options.delayed;
        for (event, doubt) in plan.events().iter().zip(&mut doubts) {
            if event.is_unconfirmed {
                doubt.get_or_insert(Absence::Unconfirmed);
            }
            // On one core type of several, a command may have run only in the kernel.
            let sees_all =
                event.core_type().is_none() || event.event.modifiers.counts_in(Ring::Kernel);
            if is_whole_command && sees_all && moves_with_any_code(&event.event) {
                doubt.get_or_insert(Absence::NotCounted);
            }
        }
        Self(doubts)
    }

    /// Probes the plan's hardware events on the calling thread, if this is a virtual machine.
    pub fn probe(plan: &Plan) -> Self {
        let machine = &plan.machine;
        let is_counted =
            |event: &ResolvedEvent| event.event().is_hardware() && event.absence().is_none();
        // CPUID is slow in a guest, so it is asked last.
        if !(plan.events().iter().any(is_counted) && machine.is_guest()) {
            return Self::default();
        }
        let mut doubts = vec![None; plan.events().len()];
        for core in machine.cores() {
            let is_here = |event: &ResolvedEvent| event.pmu().is_none_or(|pmu| pmu == core);
            let mut cpus = core.cpus().unwrap_or(machine.online()).iter();
            let mut adapter = match machine.is_hybrid() {
                true => cpus.find_map(|cpu| Adapter::on_cpu(cpu).ok()),
                false => Adapter::new().ok(),
            };
            // Alone, an event gets a counter that works. Beside others, it may get any.
            let are_several = plan.events().iter().filter(|it| is_counted(it)).count() > 1;
            let may_stand_still =
                are_several && adapter.as_mut().is_some_and(|it| filter::has_stuck_counter(it));
            for (event, doubt) in plan.events().iter().zip(&mut doubts) {
                if is_counted(event) && is_here(event) {
                    let probed = adapter.as_mut().map(|adapter| probe(adapter, *event.event()));
                    let probed = probed.filter(|probed| probed.is_err() || !may_stand_still);
                    *doubt = probed.unwrap_or(Err(Absence::Unconfirmed)).err();
                }
            }
        }
        Self(doubts)
    }

    /// Takes in the counters' last interval. It allocates nothing.
    pub fn observe(&mut self, counters: &Counters) {
        if self.0.iter().any(Option::is_some) {
            let moved = counters.intervals().filter(|interval| interval.reading.counted > 0);
            moved.for_each(|interval| self.0[interval.event] = None);
        }
    }

    /// Takes in that the event at that position has been seen to count.
    pub fn confirm(&mut self, event: usize) {
        self.0[event] = None;
    }

    /// The count of the event at that position, or the cause if it is a 0 that is in doubt.
    pub fn check(&self, event: usize, count: Count) -> Count {
        let doubt = self.0.get(event).copied().flatten();
        doubt.filter(|_| count.value() == Ok(0)).map_or(count, Count::Absent)
    }

    /// The obstacle, if any event is withheld.
    pub fn obstacle(&self) -> Option<Obstacle> {
        self.0.contains(&Some(Absence::Withheld)).then_some(Obstacle::Withheld)
    }
}

/// Whether any program that runs must move the event.
pub(crate) fn moves_with_any_code(Event { code, modifiers, .. }: &Event) -> bool {
    use Generic::{Branches, Cycles, Instructions, RefCycles};
    matches!(code, Code::Generic(Cycles | Instructions | Branches | RefCycles))
        && modifiers.counts_in(Ring::User)
        && !modifiers.exclude_host()
}

fn probe(pmu: &mut dyn Pmu, event: Event) -> Result<(), Absence> {
    let catalog = pmu.catalog();
    let code = |code| catalog.canonical(&Event::new(code)).code;
    if !EXERCISED.iter().any(|&generic| code(Code::Generic(generic)) == code(event.code)) {
        return filter::probe_any(pmu, event, &mut exercise);
    }
    // The filter takes no notice of rings, and the exercise runs in user mode.
    let mut event = event;
    event.modifiers = Default::default();
    let measure: &mut filter::Measure<'_> =
        &mut |pmu, events, counts| _ = pmu.measure(events, counts, &mut exercise);
    filter::probe(pmu, event.in_ring(Ring::User), measure)
}

/// Mispredicts branches, and misses every cache.
fn exercise() {
    const LINES: usize = 256;
    let mut lines = [[1_u8; 64]; LINES];
    let lines = black_box(&mut lines);
    flush(lines);
    // A full-period generator visits every line once, in an order that no prefetcher follows.
    let mut line = 0;
    for _ in 0..LINES {
        line = (line * 77 + usize::from(black_box(&lines[line])[0])) % LINES;
        if line * line % 7 < 2 {
            black_box(line);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "the intrinsics are unsafe")]
fn flush(lines: &[[u8; 64]]) {
    use std::arch::x86_64::{_mm_clflush, _mm_mfence};
    // SAFETY: each address is readable, and neither a flush nor a fence changes a value.
    unsafe {
        lines.iter().for_each(|line| _mm_clflush(line.as_ptr()));
        _mm_mfence();
    }
}

/// Only on x86 does a machine say that it is a guest.
#[cfg(not(target_arch = "x86_64"))]
fn flush(_: &[[u8; 64]]) {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Request;

    #[test]
    fn only_a_zero_in_doubt_is_taken_away() {
        let zeros = Zeros(vec![Some(Absence::Withheld), None]);
        let (zero, idle) = (Count::Measured(0), Count::Absent(Absence::NotCounted));
        assert_eq!(zeros.check(0, zero), Count::Absent(Absence::Withheld));
        assert_eq!(zeros.check(0, Count::timed(0, 10, 5)), Count::Absent(Absence::Withheld));
        assert_eq!([zeros.check(0, idle), zeros.check(1, zero)], [idle, zero]);
        assert_eq!(zeros.obstacle(), Some(Obstacle::Withheld));
    }

    #[test]
    fn a_command_cannot_have_run_no_instruction() {
        let sources = crate::Sources::built_in(Some("haswell")).unwrap();
        let machine = crate::Machine::of_cores(sources.cores());
        let request = Request::default().events("instructions:u,instructions:k,page-faults");
        let mut plan = request.on(&machine, &sources).target(Target::Command).plan().unwrap();
        // An absent event is not probed, so the machine that runs this test has no say.
        plan.events.iter_mut().for_each(|event| event.absence = Some(Absence::NoCounter));
        let checked =
            [0, 1, 2].map(|event| Zeros::new(&plan).check(event, Count::Measured(0)).value());
        assert_eq!(checked, [Err(Absence::NotCounted), Ok(0), Ok(0)]);
    }

    #[test]
    fn once_an_event_has_counted_its_zeros_are_believed() {
        let plan = Request::default().events("task-clock:u,dummy:u").plan().unwrap();
        if plan.groups().is_empty() {
            return crate::skip("this user may not count");
        }
        let mut counters = Counters::open(&plan, None, None).unwrap();
        counters.start().unwrap();
        exercise();
        counters.update().unwrap();

        let mut zeros = Zeros(vec![Some(Absence::Unconfirmed); 2]);
        zeros.observe(&counters);
        let checked = [0, 1].map(|event| zeros.check(event, Count::Measured(0)).value());
        assert_eq!(checked, [Ok(0), Err(Absence::Unconfirmed)]);
    }
}
