//! Hardware counters. These run where there is a PMU, and in the guests of `cargo xtask rigs`.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use truecount_core::Count;
use truecount_linux::{Cpus, Machine, Plan};
use truecount_linux::{Group, Meter, Request, Stat};
use truecount_workloads::workload::empty_loop;

use crate::support::{can_count, event, skip};

fn spin(iterations: u64) {
    (0..iterations).for_each(|i| _ = black_box(i));
}

/// Runs the test unless the counter is missing, or a hypervisor withholds it.
fn with_working_counter(test: impl FnOnce(&Machine)) {
    let machine = Machine::this();
    if machine.is_hybrid() {
        return skip("this test knows one core type");
    }
    if can_count("instructions:u") {
        match count("instructions:u", || spin(1000)).1[0] {
            Count::Measured(1..) => test(&machine),
            other => skip(&format!("instructions:u gave {other:?}")),
        }
    }
}

fn count(list: &str, work: impl FnOnce()) -> (Plan, Vec<Count>) {
    let mut meter = Meter::builder().events(list).open().unwrap();
    let counts = meter.measure(work).unwrap().1.counts().map(|(_, count)| count).collect();
    (meter.plan().clone(), counts)
}

#[test]
fn a_group_larger_than_any_pmu_is_split_and_every_member_counts() {
    with_working_counter(|machine| {
        let copies = |count| format!("{{{}}}", vec!["instructions:u"; count].join(","));
        // Long enough for every group to be scheduled, at 100 ticks a second.
        let iterations = if cfg!(debug_assertions) { 20_000_000 } else { 500_000_000 };
        let (plan, counts) = count(&copies(33), || spin(iterations));
        assert!(
            plan.groups().len() > 1 && plan.notes().iter().any(|note| note.contains("was split"))
        );

        let full = count(&copies(plan.groups()[0].len()), || spin(1000)).1;
        if machine.is_guest() && full.iter().any(|count| count.value().unwrap_or(0) < 1000) {
            return skip(&format!("the host withholds a counter: {full:?}"));
        }
        for count in counts {
            assert!(matches!(count, Count::Scaled { .. }), "{count:?}");
            assert!(count.value().unwrap() > iterations);
        }
    });
}

#[test]
fn reads_in_user_space_agree_with_the_kernels() {
    with_working_counter(|_| {
        let mut group = Group::open(&[event("instructions:u")]).unwrap();
        group.start().unwrap();
        if !group.reads_in_user_space() {
            return skip("the kernel does not allow them");
        }
        let first = group.read().unwrap()[0];
        spin(1_000_000);
        let second = group.read().unwrap()[0];
        group.stop().unwrap();
        assert!(!group.reads_in_user_space(), "a stopped event is in no register");
        let by_kernel = group.read().unwrap()[0];

        assert!((second - first).counted > 1_000_000 && (second - first).running > 0);
        assert!(by_kernel.counted >= second.counted && (by_kernel - second).counted < 10_000);
    });
}

#[test]
fn a_meter_reads_a_loop_exactly_with_no_system_call() {
    const STEP: u64 = 10_000;
    if !can_count("instructions:u") {
        return;
    }
    let mut meter = Meter::builder().events("instructions:u").open().unwrap();
    // Linux keeps this tracepoint from most users, and then only the meter's word is taken.
    let mut calls = Meter::builder().events("syscalls:sys_enter_read").open().ok();
    meter.start().unwrap();
    if !meter.reads_in_user_space() {
        return skip("the kernel does not allow reads in user space");
    }
    let mut count = |iterations| {
        let (_, region) = meter.measure(|| empty_loop(iterations)).unwrap();
        region.count("instructions:u").unwrap().ok()
    };
    calls.iter_mut().for_each(|calls| calls.start().unwrap());
    // An interrupt adds an instruction, so the least of several runs is the true count.
    let least = [1, 2, 3].map(|size| (0..20).filter_map(|_| count(size * STEP)).min());
    let calls =
        calls.as_mut().and_then(|calls| calls.stop().unwrap().count("syscalls:sys_enter_read"));
    let [Some(first @ 1..), Some(second), Some(third)] = least else {
        return skip(&format!("instructions:u gave {least:?}"));
    };
    assert_eq!([second - first, third - second], [2 * STEP; 2]);
    assert!(calls.is_none_or(|calls| calls.unwrap_or(0) < 60), "{calls:?} calls of read(2)");
}

/// A meter whose first event is `instructions:u`, if that counts and is read from its register.
fn meter_in_user_space(request: Request<'_>) -> Option<Meter> {
    let mut meter = can_count("instructions:u").then(|| request.open().unwrap())?;
    let seen = meter.measure(|| empty_loop(1000)).unwrap().1.count("instructions:u");
    if !(matches!(seen, Some(Ok(1..))) && meter.reads_in_user_space()) {
        skip(&format!("instructions:u gave {seen:?}, or is not read in user space"));
        return None;
    }
    Some(meter)
}

/// Sleeping makes the kernel take the events off their counters, which ends the fast path.
#[test]
fn a_meter_gives_each_region_its_own_count_and_time_whether_or_not_it_sleeps() {
    let request = Meter::builder().events("instructions:u").formula("half", "instructions:u / 2");
    let Some(mut meter) = meter_in_user_space(request) else { return };
    for (millions, milliseconds) in [(5, 0), (1, 0), (2, 3), (4, 0), (1, 3), (2, 3), (1, 0)] {
        let outer = Instant::now();
        let (inner, region) = meter
            .measure(|| {
                let inner = Instant::now();
                empty_loop(millions * 500_000);
                sleep(Duration::from_millis(milliseconds));
                inner.elapsed()
            })
            .unwrap();
        let (outer, duration) = (outer.elapsed(), region.duration());
        let seen = region.count("instructions:u").unwrap().unwrap();
        assert!(region.is_estimate() || seen / 100_000 == 10 * millions, "{millions}: {region}");
        assert_eq!(region.count("Instructions:u"), Some(Ok(seen)));
        assert_eq!(region.counts().filter_map(|(_, it)| it.value().ok()).sum::<u64>(), seen);
        assert_eq!(region.metric("half"), Some(Ok(seen as f64 / 2.0)));
        assert!((inner * 99 / 100..outer * 101 / 100).contains(&duration), "{inner:?}: {region}");
    }
}

/// Some of the switches come between the reads of the two counters.
#[test]
fn a_meter_loses_no_count_to_context_switches() {
    let request = Meter::builder().events("{instructions:u,instructions:uH}");
    let Some(mut meter) = meter_in_user_space(request) else { return };
    let mut whole = Meter::builder().events("instructions:u").open().unwrap();
    let waker =
        std::thread::spawn(|| (0..500).for_each(|i| sleep(Duration::from_nanos(50_000 + 7 * i))));
    let mut sums = [0; 2];
    whole.start().unwrap();
    meter.start().unwrap();
    while !waker.is_finished() {
        let region = meter.stop().unwrap();
        for (sum, event) in sums.iter_mut().zip(["instructions:u", "instructions:uH"]) {
            *sum += region.count(event).unwrap().unwrap_or(0);
        }
    }
    let whole = whole.stop().unwrap();
    if whole.is_estimate() {
        return skip("others hold the counters");
    }
    let whole = whole.count("instructions:u").unwrap().unwrap();
    assert!(sums[0].abs_diff(sums[1]) < 2000, "{sums:?}");
    assert!(sums[0].abs_diff(whole) < whole / 100, "{sums:?} of {whole}");
}

#[test]
fn a_meter_scales_a_multiplexed_region_by_its_own_times() {
    let Some(mut meter) = meter_in_user_space(Meter::builder().events("instructions:u")) else {
        return;
    };
    let too_many = format!("{{{}}}", ["instructions:u"; 33].join(","));
    let mut rival = Stat::new(Request::default().events(&too_many).plan().unwrap());
    rival.attach(None).unwrap();
    let run_for = |milliseconds| {
        let (start, mut instructions) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(milliseconds) {
            empty_loop(100_000);
            instructions += 200_000;
        }
        instructions
    };
    // These regions are short, so that the fast path ends them. Their time must not dilute the share.
    (0..100).for_each(|_| _ = meter.measure(|| run_for(1)).unwrap());
    rival.start().unwrap();
    let known: u64 = run_for(200);
    let region = meter.stop().unwrap();
    let seen = region.count("instructions:u").unwrap().unwrap();
    assert!(region.is_estimate() && seen.abs_diff(known) < known / 10, "{known}: {region}");
}

#[test]
#[expect(unsafe_code, reason = "forks")]
fn a_meter_can_be_read_in_a_forked_child_which_has_no_control_pages() {
    let Some(mut meter) = meter_in_user_space(Meter::builder().events("instructions:u")) else {
        return;
    };
    meter.start().unwrap();
    empty_loop(1_000_000);
    // SAFETY: the child takes no lock and allocates nothing.
    match unsafe { fork() }.unwrap() {
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)))
        }
        ForkResult::Child => {
            let seen = meter.stop().map(|region| region.count("instructions:u"));
            let is_right =
                matches!(seen, Ok(Some(Ok(2_000_000..)))) && !meter.reads_in_user_space();
            // SAFETY: it ends the child without running the harness's code.
            unsafe { nix::libc::_exit((!is_right).into()) }
        }
    }
}

#[test]
fn a_region_that_moves_between_cpus_is_counted_on_all_of_them() {
    const ITERATIONS: u64 = 1_000_000;
    let cpus: Vec<u32> = Cpus::allowed().unwrap().iter().collect();
    let (true, &[first, .., last]) = (can_count("instructions:u"), &cpus[..]) else {
        return skip("this needs a PMU and two CPUs");
    };
    let (me, allowed) = (Pid::from_raw(0), sched_getaffinity(Pid::from_raw(0)).unwrap());
    let move_to = |cpu: u32| {
        let mut only = CpuSet::new();
        only.set(cpu as usize).and_then(|()| sched_setaffinity(me, &only)).unwrap();
    };
    let mut meter = Meter::builder().events("instructions:u").open().unwrap();
    // The last two stay where they are, after regions that moved.
    for route in [&[first, last][..], &[last, first], &[first], &[last, last]] {
        let on_each = |&cpu: &u32| {
            move_to(cpu);
            empty_loop(ITERATIONS);
        };
        move_to(route[0]);
        let (_, region) = meter.measure(|| route.iter().for_each(on_each)).unwrap();
        sched_setaffinity(me, &allowed).unwrap();
        let Some(Ok(seen @ 1..)) = region.count("instructions:u") else {
            return skip(&format!("instructions:u gave {region:?}"));
        };
        if region.is_estimate() {
            return skip("others hold the counters");
        }
        let loops = 2 * ITERATIONS * route.len() as u64;
        assert!((loops..loops + ITERATIONS).contains(&seen), "{route:?} gave {seen}");
    }
}
