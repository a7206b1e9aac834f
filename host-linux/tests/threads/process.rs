//! A meter on the whole process.

use std::fs::File;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Barrier, RwLock};
use std::thread::{self, Scope};
use std::time::Duration;

use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use truecount_linux::{Error, Meter, Obstacle, Request, Stat, Target};

use crate::support::{HITS, alone, counts, hit, open_files, pool, skip, touch};

/// The breakpoint is last, so that a thread with only a part of the group would lack it.
fn request() -> Request<'static> {
    Meter::builder().events("page-faults:u,task-clock").events(&HITS).target(Target::ThisProcess)
}

fn hits_during(meter: &mut Meter, work: impl FnOnce()) -> u64 {
    meter.measure(work).unwrap().1.count(&HITS).unwrap().unwrap()
}

#[test]
fn a_process_that_was_never_started_counts_nothing_and_cannot_resume() {
    alone(&HITS, || {
        let mut stat = Stat::new(request().plan().unwrap());
        stat.attach(None).unwrap();
        hit(5);
        stat.pause().and_then(|()| stat.read()).unwrap();
        assert!(stat.samples()[0].counts.iter().all(|row| row.value.is_none()));
        assert!(stat.start().is_err());
    });
}

#[test]
fn threads_count_once_whenever_they_start_and_end() {
    alone(&HITS, || {
        let (early, turn) = (pool(4), Barrier::new(2));
        thread::scope(|scope| {
            let ends_before = scope.spawn(|| (turn.wait(), hit(7)));
            let mut meter = request().open().unwrap();
            turn.wait();
            ends_before.join().unwrap();
            assert_eq!(hits_during(&mut meter, || _ = early.broadcast(|_| hit(10))), 40);

            let mut late = None;
            let start_a_pool = || _ = late.insert(pool(3)).broadcast(|_| hit(10));
            assert_eq!(hits_during(&mut meter, start_a_pool), 30, "they are still alive");
            let grandchild = || thread::spawn(|| hit(5)).join().unwrap();
            assert_eq!(hits_during(&mut meter, || _ = early.broadcast(|_| grandchild())), 20);
            assert_eq!(hits_during(&mut meter, || drop(late)), 0);
            assert!(!meter.reads_in_user_space());
        });
    });
}

#[test]
fn a_thread_that_ends_inside_a_region_leaves_its_counts_and_its_children() {
    alone(&HITS, || {
        let turn = Barrier::new(2);
        thread::scope(|scope| {
            let parent = scope.spawn(|| (turn.wait(), hit(3), pool(2)).2);
            let (mut meter, mut orphans) = (request().open().unwrap(), None);
            let end_it = || orphans = Some((turn.wait(), parent.join().unwrap()).1);
            assert_eq!(hits_during(&mut meter, end_it), 3);
            assert_eq!(hits_during(&mut meter, || _ = orphans.unwrap().broadcast(|_| hit(4))), 8);
        });
    });
}

#[test]
fn threads_that_start_while_it_attaches_are_neither_missed_nor_counted_twice() {
    const CHAINS: u64 = 3;
    const LENGTH: u64 = 40;

    /// Each thread starts the next, and then waits for the gate to open.
    fn chain<'a>(scope: &'a Scope<'a, '_>, gate: &'a RwLock<()>, done: &'a AtomicU64, left: u64) {
        scope.spawn(move || {
            if left > 1 {
                chain(scope, gate, done, left - 1);
            }
            drop(gate.read());
            hit(1);
            done.fetch_add(1, SeqCst);
        });
    }
    alone(&HITS, || {
        // Planning takes longer than the threads do to start.
        let plan = request().plan().unwrap();
        for round in 0..20 {
            let (gate, done, mut stat) =
                (RwLock::new(()), AtomicU64::new(0), Stat::new(plan.clone()));
            thread::scope(|scope| {
                let closed = gate.write();
                (0..CHAINS).for_each(|_| chain(scope, &gate, &done, LENGTH));
                stat.attach(None).unwrap();
                stat.start().unwrap();
                drop(closed);
            });
            stat.read().unwrap();
            let seen = stat.samples()[0].counts[2].value.map(|hits| hits.as_f64() as u64);
            assert_eq!(
                (seen, done.into_inner()),
                (Some(CHAINS * LENGTH), CHAINS * LENGTH),
                "{round}"
            );
        }
    });
}

#[test]
fn it_attaches_and_reads_while_threads_come_and_go() {
    alone(&HITS, || {
        let (stop, wanted) = (AtomicBool::new(false), [const { AtomicU64::new(0) }; 2]);
        let serve = |wanted: &AtomicU64| {
            let times = wanted.load(SeqCst);
            hit(times);
            wanted.fetch_sub(times, SeqCst);
        };
        let ask = || {
            wanted.iter().for_each(|wanted| wanted.store(5, SeqCst));
            while wanted.iter().any(|wanted| wanted.load(SeqCst) > 0) {
                thread::yield_now();
            }
        };
        let seen = thread::scope(|scope| {
            for wanted in &wanted {
                scope.spawn(|| {
                    while !stop.load(SeqCst) {
                        scope.spawn(|| serve(wanted)).join().unwrap();
                    }
                });
            }
            let round = |_| Ok(request().open()?.measure(ask)?.1.count(&HITS));
            let seen = (0..20).map(round).collect::<Result<Vec<_>, Error>>();
            stop.store(true, SeqCst);
            seen
        });
        assert_eq!(seen.unwrap(), [Some(Ok(10)); 20]);
    });
}

/// As in a server with a thread for each connection, many are alive, and more keep coming.
#[test]
fn it_attaches_to_hundreds_of_threads_while_more_start() {
    alone(&HITS, || {
        let (gate, is_open, mut started) = (RwLock::new(()), AtomicBool::new(false), 0);
        let serve = || (drop(gate.read()), hit(1)).1;
        let meter = thread::scope(|scope| {
            let _closed = gate.write();
            (0..200).for_each(|_| _ = scope.spawn(serve));
            let acceptor = scope.spawn(|| {
                while !is_open.load(SeqCst) && started < 1000 {
                    scope.spawn(serve);
                    started += 1;
                    thread::sleep(Duration::from_millis(1));
                }
            });
            let meter = request().open();
            is_open.store(true, SeqCst);
            acceptor.join().unwrap();
            meter
        });
        assert_eq!(meter.unwrap().stop().unwrap().count(&HITS), Some(Ok(200 + started)));
    });
}

#[test]
fn a_child_process_is_left_out() {
    alone("page-faults:u", || {
        let mut meter = request().open().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", "for i in $(seq 50); do env true; done"]);
        let (_, region) = meter.measure(|| assert!(shell.status().unwrap().success())).unwrap();
        let faults = region.count("page-faults:u").unwrap().unwrap();
        if region.to_string().ends_with("and its new children") {
            assert!(faults > 1000, "{region}");
            return skip("this kernel has no inherit_thread");
        }
        assert!(faults < 100, "{region}");
    });
}

#[test]
fn a_meter_says_whose_events_it_counts() {
    alone(&HITS, || {
        let early = pool(2);
        for (request, hits, words) in [
            (request().target(Target::ThisThread), 1, "one thread only"),
            (request().no_inherit(true), 21, "the threads that ran when"),
            (request(), 121, "every thread of this process"),
        ] {
            let mut meter = request.open().unwrap();
            assert!(meter.describe().subject.unwrap().starts_with(words));
            let work = || (hit(1), early.broadcast(|_| hit(10)), thread::spawn(|| hit(100)).join());
            let (_, region) = meter.measure(work).unwrap();
            assert_eq!(region.count(&HITS), Some(Ok(hits)));
            assert_eq!(region.sample().counts[2].value.unwrap().as_f64(), hits as f64);
            assert!(region.to_string().contains(&format!("\ncounted: {words}")), "{region}");
        }
    });
}

#[test]
fn a_stat_counts_from_its_start_and_runs_no_command() {
    alone(&HITS, || {
        let mut stat = Stat::new(request().plan().unwrap());
        assert!(matches!(stat.run(|| Command::new("true")), Err(Error::Usage(_))));
        stat.attach(None).unwrap();
        hit(1);
        stat.start().unwrap();
        hit(10);
        stat.stop().unwrap();
        hit(100);
        stat.read().unwrap();
        assert_eq!(stat.samples()[0].counts[2].value.unwrap().as_f64(), 10.0);
    });
}

#[test]
fn measuring_a_process_allocates_nothing() {
    if counts("page-faults:u") {
        let (_pool, request) = (pool(2), Meter::builder().formula("twice", "2 * faults:u"));
        let mut meter = request.target(Target::ThisProcess).open().unwrap();
        let measure = || assert!(meter.measure(|| ()).unwrap().1.metric("twice").unwrap().is_ok());
        assert_eq!(allocation_counter::measure(measure).count_total, 0);
    }
}

#[test]
fn only_the_hard_limit_on_open_files_stops_it_and_the_program_keeps_its_own() {
    alone(&HITS, || {
        let (threads, (_, hard)) = (pool(40), getrlimit(RLIMIT_NOFILE).unwrap());
        if hard < 256 {
            return skip("the hard limit on open files is too low");
        }
        setrlimit(RLIMIT_NOFILE, 64, hard).unwrap();
        let mut meter = request().open().unwrap();
        assert_eq!(hits_during(&mut meter, || _ = threads.broadcast(|_| hit(1))), 40);
        assert_eq!(getrlimit(RLIMIT_NOFILE), Ok((64, hard)));
        drop(Vec::from_iter((0..30).map(|_| File::open("/dev/null").unwrap())));
        drop(meter);

        setrlimit(RLIMIT_NOFILE, 64, 64).unwrap();
        let before = open_files();
        let refused = request().open();
        assert!(matches!(refused, Err(Error::Blocked(Obstacle::OpenFiles { limit: 64 }))));
        assert_eq!(open_files(), before);
    });
}

#[test]
#[expect(unsafe_code, reason = "gives up root")]
fn an_ordinary_user_counts_every_thread_in_user_space() {
    alone("page-faults:u", || {
        // SAFETY: the call takes no pointer. It fails for a user who is ordinary already.
        unsafe { nix::libc::setuid(65_534) };
        let threads = pool(4);
        let request = Meter::builder().events("page-faults").target(Target::ThisProcess);
        let mut meter = request.open().unwrap();
        let (_, region) = meter.measure(|| threads.broadcast(|_| touch(1000))).unwrap();
        let Some(Ok(faults)) = region.count("page-faults") else {
            return skip("ordinary users may not count");
        };
        assert!((4000..4100).contains(&faults), "{region}");
        let is_confined = region.to_string().starts_with("page-faults:u");
        assert_eq!(matches!(meter.obstacles(), [Obstacle::Paranoid { .. }]), is_confined);
    });
}
