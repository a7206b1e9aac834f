//! Counters that own their driver, and their snapshots.

use truecount_core::event::{Code, Raw};
use truecount_core::{Absence, Count};
use truecount_x86::Generic::{Branches, Cycles, Instructions, StalledCyclesBackend};
use truecount_x86::{Counters, Counts, Driver, Event, ScheduleError};

use crate::host::*;

#[test]
fn snapshots_subtract_to_the_exact_counts_on_every_generation() {
    for (name, host) in generations() {
        host.assert_restores_registers(name, || {
            let driver = Driver::detect(&host).unwrap();
            let mut counters = Counters::open(driver, [Instructions, Branches]).unwrap();
            host.run_loop(7);
            let first = counters.snapshot();
            host.run_loop(100);
            let second = counters.snapshot();
            assert_eq!(*counters.measure(|| host.run_loop(5)), measured([10, 5]), "{name}");
            assert_eq!(*(second - first), measured([200, 100]), "{name}");
            assert_eq!(*(counters.snapshot() - first), measured([210, 105]), "{name}");
        });
    }
}

#[test]
fn detecting_no_pmu_is_an_error_and_going_on_gives_no_number() {
    let host = Host::named("no-pmu");
    assert_eq!(Driver::detect(&host).err(), Some(Absence::NoPmu));
    host.assert_restores_registers("no-pmu", || {
        let mut counters = Counters::open(Driver::new(&host), [Instructions, Cycles]).unwrap();
        let [instructions, cycles] = *counters.measure(|| host.run_loop(5));
        assert_eq!(instructions, Count::Absent(Absence::NoPmu));
        assert_eq!((instructions / cycles).to_string(), "not supported: this machine has no PMU");
    });
}

#[test]
fn totals_outlast_many_wraps_of_the_counter() {
    let host = Host::named("haswell");
    let mut counters = Counters::open(host.driver(), [Cycles]).unwrap();
    let boot = counters.snapshot();
    for _ in 0..9 {
        host.cpu().stall(3 << 46);
        counters.snapshot();
    }
    assert_eq!(*(counters.snapshot() - boot), measured([27 << 46]));
}

#[test]
fn an_absent_event_stays_absent_in_sums_and_takes_no_other_with_it() {
    let host = Host::named("skylake");
    let mut counters = Counters::open(host.driver(), [StalledCyclesBackend, Branches]).unwrap();
    let mut sum = Counts::ZERO;
    for iterations in [3, 4] {
        sum += counters.measure(|| host.run_loop(iterations));
    }
    assert_eq!(sum.to_string(), "[not supported, 7]");
}

#[test]
fn snapshots_of_two_cpus_or_in_the_wrong_order_give_no_number() {
    let hosts = [Host::named("haswell"), Host::named("haswell")];
    let [mut here, mut there] =
        hosts.each_ref().map(|it| Counters::open(it.driver(), [Branches]).unwrap());
    let (start, elsewhere) = (here.snapshot(), there.snapshot());
    hosts[0].run_loop(10);
    let (end, absent) = (here.snapshot(), [Count::Absent(Absence::NotCounted)]);
    assert_eq!(
        [*(end - start), *(end - elsewhere), *(start - end)],
        [measured([10]), absent, absent]
    );
}

#[test]
fn events_that_do_not_fit_are_refused_and_leave_the_registers_alone() {
    let host = Host::named("haswell");
    host.assert_restores_registers("haswell", || {
        let error = Counters::open(host.driver(), [Branches; 9]).unwrap_err();
        assert!(matches!(error, ScheduleError::TooFewCounters { .. }), "{error}");
    });
}

#[test]
fn closing_frees_the_counters_for_the_driver() {
    let host = Host::named("haswell");
    let mut driver = Counters::open(host.driver(), [Branches; 4]).unwrap().close();
    assert_eq!(measure(&mut driver, &["branches"], || host.run_loop(3)), measured([3]));
    assert!(driver.held().is_empty());
}

#[test]
fn a_counter_whose_rdpmc_fails_is_absent_from_then_on() {
    let host = Host::named("haswell");
    let mut counters = Counters::open(host.driver(), [Branches]).unwrap();
    let before = counters.snapshot();
    host.rdpmc_faults.set(true);
    let failed = counters.snapshot();
    host.rdpmc_faults.set(false);
    let faulted = [Count::Absent(Absence::Faulted)];
    assert_eq!([*(failed - before), *(counters.snapshot() - before)], [faulted; 2]);
}

/// After a long stall, eight bits of all the slots so far could not show a short interval.
#[test]
fn shares_of_the_slots_are_those_of_the_interval() {
    for name in ["icelake", "sapphirerapids"] {
        let host = Host::named(name);
        host.assert_restores_registers(name, || {
            let driver = host.driver();
            let specs = ["topdown-retiring", "topdown-be-bound", "slots", "instructions"];
            let events = specs.map(|spec| event(&driver, spec));
            let mut counters = Counters::open(driver, events).unwrap();
            let stalled =
                counters.measure(|| host.cpu().stall(1 << 30)).map(|it| it.value().unwrap());
            assert_eq!([stalled[0], stalled[1]], [0, stalled[2]], "{name}");
            let [retiring, _, slots, instructions] =
                counters.measure(|| host.run_loop(10_000)).map(|it| it.value().unwrap());
            assert_eq!(instructions, 20_000);
            assert!(slots < 1 << 20 && retiring.abs_diff(instructions) <= slots / 255, "{name}");
        });
    }
}

#[test]
fn events_that_need_more_than_a_counter_count_as_in_a_group() {
    let flops = Event::new(Code::Raw(Raw::new(0xff03)));
    for (name, spec) in [("haswell", "LLC-loads"), ("haswell", "iTLB-misses"), ("amdzen4", "")] {
        let host = Host::named(name);
        host.assert_restores_registers(name, || {
            let mut driver = host.driver();
            let special = if spec.is_empty() { flops } else { event(&driver, spec) };
            let events = [special, event(&driver, "branches")];
            let group = driver.open(&events).unwrap();
            let mut programmed = host.cpu().registers();
            drop(group);
            let mut counters = Counters::open(driver, events).unwrap();
            let mut running = host.cpu().registers();
            for global_control in [0x38f, 0xc000_0301] {
                programmed.remove(&global_control);
                running.remove(&global_control);
            }
            assert_eq!(running, programmed, "{name} {spec}");
            assert_eq!(*counters.measure(|| host.run_loop(9)), measured([0, 9]), "{name} {spec}");
        });
    }
}

#[test]
fn an_event_with_an_extra_register_that_cannot_be_used_is_absent_with_a_value_of_0_too() {
    let raw = |config| Event::new(Code::Raw(Raw::new(config)));
    let host = Host::named("skylake");
    let mut counters = Counters::open(host.driver(), [raw(0x01cd)]).unwrap();
    assert_eq!(*counters.measure(|| host.run_loop(9)), [Count::Absent(Absence::NotSupported)]);
    drop(counters);

    host.cpu().write_msr(0x1a6, 0x1_0001).unwrap();
    let _counters = Counters::open(host.driver(), [raw(0x01b7)]).unwrap();
    assert_eq!(host.cpu().read_msr(0x1a6), Ok(0));
}
