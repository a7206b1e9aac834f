//! Named regions.

use std::cell::RefCell;
use std::fs::File;
use std::panic::{catch_unwind, resume_unwind};
use std::sync::{Barrier, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource::RLIMIT_NOFILE, setrlimit};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use rayon::prelude::*;
use truecount_linux::{Absence, Error, Machine, Meter, Obstacle, Regions, Sources, Target};
use truecount_results::write::{Format, Writer};
use truecount_results::{Reader, RecordingOptions};

use crate::support::{HITS, alone, counts, hit, open_files, pool, touch};

fn regions() -> Regions {
    Meter::builder().events(&HITS).regions().unwrap()
}

/// A region's hits, calls and threads.
fn totals(regions: &Regions, name: &str) -> (Result<u64, Absence>, u64, u64) {
    let report = regions.report();
    let region = report.region(name).unwrap();
    (region.count(&HITS).unwrap(), region.calls(), region.threads())
}

#[test]
fn calls_add_up_over_threads_that_live_and_threads_that_have_ended() {
    static REGIONS: LazyLock<Regions> = LazyLock::new(regions);
    if !counts(&HITS) {
        return;
    }
    let alive = pool(3);
    alive.broadcast(|_| (0..2).for_each(|_| (REGIONS.measure("work", || hit(5)), hit(100)).0));
    thread::spawn(|| REGIONS.measure("work", || hit(7))).join().unwrap();
    assert_eq!(totals(&REGIONS, "work"), (Ok(37), 7, 4));
    // The report meets these threads as they end.
    drop(alive);
    (0..200).for_each(|_| assert_eq!(totals(&REGIONS, "work"), (Ok(37), 7, 4)));
    assert!(REGIONS.report().region("other").is_none());
}

#[test]
fn regions_nest_and_may_end_in_any_order() {
    if !counts(&HITS) {
        return;
    }
    let (regions, others) = (regions(), regions());
    let outer = regions.enter("outer");
    hit(1);
    others.measure("outer", || regions.measure("inner", || hit(10)));
    let overlapping = regions.enter("overlapping");
    hit(20);
    drop(outer);
    hit(40);
    drop(overlapping);
    let seen = ["outer", "inner", "overlapping"].map(|name| totals(&regions, name).0);
    assert_eq!((seen, totals(&others, "outer").0), ([Ok(31), Ok(10), Ok(60)], Ok(10)));
}

#[test]
fn recursion_and_work_stealing_count_nothing_twice() {
    fn split(regions: &Regions, depth: u32) {
        let _call = regions.enter("split");
        hit(1);
        if depth > 0 {
            rayon::join(|| split(regions, depth - 1), || split(regions, depth - 1));
        }
    }
    if !counts(&HITS) {
        return;
    }
    let regions = regions();
    pool(4).install(|| (0..4).into_par_iter().for_each(|_| split(&regions, 7)));
    let (hits, calls, threads) = totals(&regions, "split");
    assert!((hits, calls) == (Ok(4 * 255), 4 * 255) && threads <= 4, "{}", regions.report());
}

#[test]
fn a_call_that_panics_is_ended() {
    if !counts(&HITS) {
        return;
    }
    let regions = regions();
    let fails = || {
        hit(3);
        resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(|| regions.measure("work", fails)).is_err());
    hit(100);
    regions.measure("work", || hit(4));
    assert_eq!(totals(&regions, "work"), (Ok(7), 2, 1));
}

#[test]
fn an_open_call_is_named_and_is_no_zero() {
    if !counts(&HITS) {
        return;
    }
    let regions = regions();
    assert_eq!(regions.report().to_string(), "No region was entered.");
    let call = regions.enter("work");
    hit(3);
    let report = regions.report();
    let open = report.region("work").unwrap();
    assert_eq!((open.count(&HITS), open.duration()), (Some(Err(Absence::NotCounted)), None));
    assert!(report.to_string().starts_with("work: 0 calls on 1 thread, without 1 open call\n"));
    assert_eq!((open.sample().counts[0].value, open.sample().duration), (None, None));
    assert_eq!(report.describe().notes, ["The counts of work leave out 1 open call."]);
    drop(call);
    let _again = (regions.enter("work"), hit(50));
    assert_eq!(totals(&regions, "work"), (Ok(3), 1, 1));
}

#[test]
fn metrics_take_the_sums_and_time_in_parallel_passes_once() {
    if !counts("page-faults:u") {
        return;
    }
    let request = Meter::builder().events("faults:u,mem:0x1/3:x:u");
    let request = request.formula("square", "faults:u * faults:u").formula("s", "duration_time");
    let (regions, threads, all_inside) = (request.regions().unwrap(), pool(4), Barrier::new(4));
    let (start, nap) = (Instant::now(), Duration::from_millis(20));
    let work = || (touch(100), all_inside.wait(), thread::sleep(nap));
    threads.broadcast(|_| regions.measure("work", work));
    let (outer, report) = (start.elapsed(), regions.report());
    let region = report.region("work").unwrap();
    let (faults, duration) =
        (region.count("faults:u").unwrap().unwrap(), region.duration().unwrap());
    assert!(
        faults >= 400 && (nap..=outer).contains(&duration) && !region.is_estimate(),
        "{report}"
    );
    assert_eq!(region.metric("square"), Some(Ok((faults * faults) as f64)));
    assert!((region.metric("s").unwrap().unwrap() - duration.as_secs_f64()).abs() < 1e-9);
    assert_eq!(region.count("mem:0x1/3:x:u"), Some(Err(Absence::NotSupported)));
    assert!(
        report.to_string().contains(&format!("\n  faults:u: {faults}\n  mem:0x1/3:x:u: not sup"))
    );
}

#[test]
fn every_format_has_each_region_and_json_reads_back() {
    if !counts(&HITS) {
        return;
    }
    let regions = regions();
    regions.measure("parse", || hit(321));
    (0..456).for_each(|_| regions.measure("solve it", || ()));
    let report = regions.report();
    let write = |format| {
        let mut writer = Writer::new(Vec::new(), format, &report.describe(), false);
        report.samples().iter().for_each(|sample| writer.write(sample).unwrap());
        String::from_utf8(writer.finish().unwrap()).unwrap()
    };
    use Format::{Csv, Json, Keyval, Ktap, Prometheus, Table};
    for text in [Table, Json, Csv, Ktap, Keyval, Prometheus].map(write) {
        let parts = ["parse", "321", "solve", "456", "region_calls", "region_threads"];
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    }
    let (json, mut read) = (write(Json), Vec::new());
    let reader = Reader::new(json.as_bytes(), |warning| panic!("{warning}"));
    let take = |_: &_, samples: &mut [_]| {
        read.extend_from_slice(samples);
        Ok(())
    };
    reader.recording::<truecount_results::Error>(&RecordingOptions::default(), take).unwrap();
    assert_eq!(read, report.samples());
}

#[test]
fn a_call_allocates_nothing_once_its_thread_knows_the_region() {
    if counts(&HITS) {
        let regions = regions();
        let call = || regions.measure("outer", || regions.measure("inner", || hit(1)));
        call();
        assert_eq!(allocation_counter::measure(call).count_total, 0);
        assert_eq!(totals(&regions, "inner"), (Ok(2), 2, 1));
    }
}

#[test]
fn a_thread_local_destructor_may_enter_a_region() {
    static REGIONS: LazyLock<Regions> = LazyLock::new(regions);
    struct Cleanup;
    impl Drop for Cleanup {
        fn drop(&mut self) {
            REGIONS.measure("cleanup", || REGIONS.measure("cleanup", || hit(5)));
        }
    }
    thread_local!(static CLEANUP: RefCell<Option<Cleanup>> = const { RefCell::new(None) });
    if !counts(&HITS) {
        return;
    }
    // Destructors run in the order of first use or in its reverse, so both are tried.
    let steps: [fn(); 2] = [|| CLEANUP.set(Some(Cleanup)), || REGIONS.measure("work", || hit(1))];
    for order in [[0, 1], [1, 0]] {
        thread::spawn(move || order.map(|step| steps[step]())).join().unwrap();
    }
    let (hits, calls, _) = totals(&REGIONS, "cleanup");
    assert_eq!((hits, calls, totals(&REGIONS, "work")), (Ok(10), 4, (Ok(2), 2, 2)));
}

#[test]
fn counters_close_with_their_thread_or_with_the_regions() {
    alone(&HITS, || {
        let (before, regions, threads) = (open_files(), regions(), pool(3));
        assert_eq!(open_files(), before, "they are opened on first use");
        for _ in 0..50 {
            thread::scope(|it| it.spawn(|| regions.measure("work", || hit(1))).join().unwrap());
        }
        assert_eq!((open_files(), totals(&regions, "work")), (before, (Ok(50), 50, 50)));
        threads.broadcast(|_| regions.measure("work", || ()));
        assert_eq!(open_files(), before + 3);
        drop(regions);
        assert_eq!(open_files(), before);
    });
}

#[test]
fn a_thread_that_gets_no_counters_makes_its_regions_absent() {
    alone(&HITS, || {
        let (regions, other) = (regions(), pool(1));
        ["shared", "own"].iter().for_each(|name| regions.measure(name, || hit(2)));
        setrlimit(RLIMIT_NOFILE, 32, 32).unwrap();
        let hoard = Vec::from_iter((0..).map_while(|_| File::open("/dev/null").ok()));
        assert_eq!(other.install(|| regions.measure("shared", || 42)), 42);
        drop(hoard);
        assert_eq!(totals(&regions, "shared"), (Err(Absence::NoResources), 2, 2));
        assert_eq!(totals(&regions, "own"), (Ok(2), 1, 1));
        assert_eq!(regions.report().obstacles(), [Obstacle::OpenFiles { limit: 32 }]);
    });
}

#[test]
#[expect(unsafe_code, reason = "forks")]
fn a_forked_child_does_not_take_its_parents_counts_for_its_own() {
    alone(&HITS, || {
        let regions = regions();
        regions.measure("work", || hit(1));
        // SAFETY: the process's other threads are waiting for this one, and hold no lock.
        match unsafe { fork() }.unwrap() {
            ForkResult::Parent { child } => {
                assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
            }
            ForkResult::Child => {
                regions.measure("work", || hit(1));
                let is_right = totals(&regions, "work").0 == Err(Absence::NotCounted);
                // SAFETY: it ends the child without running the harness's code.
                unsafe { nix::libc::_exit((!is_right).into()) }
            }
        }
    });
}

#[test]
fn regions_of_the_whole_process_count_every_thread_once() {
    alone(&HITS, || {
        let (threads, request) = (pool(3), Meter::builder().events(&HITS));
        let regions = request.target(Target::ThisProcess).regions().unwrap();
        for _ in 0..2 {
            regions.measure("phase", || threads.broadcast(|_| hit(5)));
            hit(100);
        }
        threads.broadcast(|_| regions.measure("overlapping", || hit(50)));
        assert_eq!(totals(&regions, "phase"), (Ok(30), 2, 1));
        assert_eq!(totals(&regions, "overlapping"), (Ok(150), 3, 3));
        assert!(regions.report().to_string().contains("counted: every thread of this process"));
    });
}

#[test]
fn what_cannot_be_added_up_over_threads_is_refused() {
    let of_a_command = Meter::builder().events("page-faults").target(Target::Command).regions();
    assert!(matches!(of_a_command, Err(Error::Usage(_))));

    // The kernel's software PMU, which is type 1, stands in for a memory controller.
    let sysfs = tempfile::tempdir().unwrap();
    let pmu = sysfs.path().join("bus/event_source/devices/imc");
    for (name, text) in [("type", "1"), ("cpumask", "0"), ("format/event", "config:0-7")] {
        std::fs::create_dir_all(pmu.join(name).parent().unwrap()).unwrap();
        std::fs::write(pmu.join(name), text).unwrap();
    }
    let (machine, sources) = (Machine::at(sysfs.path()), Sources::built_in(None).unwrap());
    let request = Meter::builder().on(&machine, &sources).events("imc/event=2/");
    if request.clone().plan().unwrap().groups().is_empty() {
        return crate::support::skip("this user may not count whole CPUs");
    }
    assert!(request.regions().unwrap_err().to_string().contains("for the whole machine"));
}
