//! Attaches counters to every thread of the calling process, exactly once each.
//!
//! Each listed thread gets counters, which the threads that it starts inherit. A thread that starts
//! meanwhile may have inherited all of them, some or none, and the kernel does not say which. So an
//! attempt stands only if, at one moment afterwards, every living thread is one that was given
//! counters. Any later thread descends from those.
//!
//! Otherwise each thread that has run since it was given counters loses them, which takes back
//! every inherited copy, and the next attempt covers those threads and the new ones. Threads that
//! slept keep theirs, so attempts get shorter until one fits between two starts.

use std::collections::BTreeMap;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::libc::clockid_t;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::gettid;

use crate::counters::Counters;
use crate::{Error, Plan};

/// Attaching fails only after both this time and this many attempts.
const PATIENCE: (Duration, usize) = (Duration::from_secs(5), 20);
/// An event that one thread refuses this often in a row is absent.
const MAX_REFUSALS: usize = 8;
const PAUSE: Duration = Duration::from_micros(100);
/// Far more CPU time than the kernel takes to start a thread.
const CLONE_CPU_TIME: Duration = Duration::from_millis(1);
/// A thread that neither sleeps nor gets that CPU time in so long is waiting for something else.
const CLONE_TIMEOUT: Duration = Duration::from_secs(1);

/// One thread's counters, and its CPU time just before they were opened.
struct Attached {
    counters: Counters,
    cpu_time: Duration,
}

/// Opens the plan's groups at these positions on every thread.
///
/// The counters are running: a thread that is being created can miss the request to start them.
pub(crate) fn attach(plan: &Plan, groups: &[usize]) -> Result<Counters, Error> {
    let (uncore, own): (Vec<usize>, Vec<usize>) =
        groups.iter().partition(|&&group| plan.events[plan.groups[group][0]].is_uncore());
    let mut all = Counters::open(plan, Some(&uncore), None)?;
    all.start()?;
    if !own.is_empty() {
        attach_threads(plan, &own)?.into_values().for_each(|thread| all.append(thread.counters));
    }
    Ok(all)
}

fn attach_threads(plan: &Plan, groups: &[usize]) -> Result<BTreeMap<u32, Attached>, Error> {
    let (start, caller) = (Instant::now(), gettid().as_raw() as u32);
    // A procfs of another PID namespace has other numbers for the same threads.
    let own_folder = fs::read_link("/proc/thread-self").unwrap_or_default();
    if !own_folder.ends_with(format!("{}/task/{caller}", std::process::id())) {
        return Err(Error::NoProcfs);
    }
    let (mut attached, mut attempts) = (BTreeMap::<u32, Attached>::new(), 0);
    let mut refusals = BTreeMap::<u32, usize>::new();
    while start.elapsed() < PATIENCE.0 || attempts < PATIENCE.1 {
        attempts += 1;
        // The list comes first, so that no thread in it keeps an inherited copy.
        let mut threads = list_threads();
        attached.retain(|&thread, it| cpu_time(thread) == Some(it.cpu_time));
        threads.retain(|thread| !attached.contains_key(thread));
        for &thread in &threads {
            let refusals = refusals.entry(thread).or_default();
            let opened = open_on(thread, plan, groups, *refusals == MAX_REFUSALS)?;
            if *refusals < MAX_REFUSALS {
                *refusals = if opened.is_some() { 0 } else { *refusals + 1 };
            }
            attached.extend(opened.map(|opened| (thread, opened)));
        }
        wait_for_clones(threads.into_iter().filter(|&thread| thread != caller));
        if are_the_only_ones(attached.keys().copied()) {
            return Ok(attached);
        }
    }
    Err(Error::ThreadsKeepStarting)
}

/// The list may lack a thread if another one ends while it is read.
fn list_threads() -> Vec<u32> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// `None` if the thread has ended, or did not get every counter. The kernel may swap a thread's
/// events with a new child's copies, and then refuses to add to a group that is half open.
fn open_on(
    thread: u32,
    plan: &Plan,
    groups: &[usize],
    may_lack_events: bool,
) -> Result<Option<Attached>, Error> {
    let Some(cpu_time) = cpu_time(thread) else { return Ok(None) };
    let mut counters = Counters::open(plan, Some(groups), Some(thread))?;
    counters.start()?;
    let is_whole = groups.iter().all(|&group| {
        let leader = plan.groups[group][0];
        let places = |instance| {
            let pmu = plan.events[leader].instance_pmu(instance);
            plan.options.open_targets(pmu, Some(thread)).len()
        };
        let opened = counters.intervals().filter(|it| it.group == group).count();
        let wanted = (0..plan.events[leader].instances()).map(places).sum::<usize>();
        opened == wanted * plan.groups[group].len()
            || may_lack_events && counters.absences[leader].is_some()
    });
    Ok(is_whole.then_some(Attached { counters, cpu_time }))
}

/// A thread that is alive after the kernel has counted the threads was alive then too. Unlike a
/// listing, the count is that of one moment.
fn are_the_only_ones(threads: impl Iterator<Item = u32>) -> bool {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let total = status.lines().find_map(|line| line.strip_prefix("Threads:")?.trim().parse().ok());
    let alive = Vec::from_iter(threads.filter(|&thread| cpu_time(thread).is_some()));
    // A first thread that has ended stays until the others have.
    let first = std::process::id();
    let zombies = usize::from(!alive.contains(&first) && state(first) == Some(b'Z'));
    total == Some(alive.len() + zombies)
}

/// Waits until no thread can still be in a `clone` that it began without counters.
///
/// `copy_process` passes on the counters well before the new thread shows in procfs. In between, the
/// parent may be preempted or wait for a lock, but it never sleeps interruptibly.
fn wait_for_clones(threads: impl Iterator<Item = u32>) {
    let start = Instant::now();
    let mut busy = Vec::from_iter(threads.filter_map(|thread| Some((thread, cpu_time(thread)?))));
    // A thread that has not run yet has begun nothing.
    busy.retain(|(_, time)| !time.is_zero());
    loop {
        busy.retain(|&(thread, before)| {
            cpu_time(thread).is_some_and(|now| now < before + CLONE_CPU_TIME)
                && matches!(state(thread), Some(b'R' | b'D'))
        });
        if busy.is_empty() || start.elapsed() > CLONE_TIMEOUT {
            return;
        }
        sleep(PAUSE);
    }
}

/// The CPU time of a thread of this process, or `None` if it is gone.
fn cpu_time(thread: u32) -> Option<Duration> {
    // The kernel's number for a thread's scheduler clock, which `pthread_getcpuclockid` also gives.
    const PER_THREAD_SCHED: clockid_t = 0b110;
    let clock = ClockId::from_raw(!(thread as clockid_t) << 3 | PER_THREAD_SCHED);
    clock_gettime(clock).ok().map(Duration::from)
}

/// The letter that follows the thread's name in its `stat`.
fn state(thread: u32) -> Option<u8> {
    let stat = fs::read(format!("/proc/self/task/{thread}/stat")).ok()?;
    stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2).copied()
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    #[test]
    fn a_threads_state_and_time_are_read_whatever_its_name() {
        let ((send_id, id), (stop, stopped)) = (mpsc::channel(), mpsc::channel::<()>());
        let sleeper = thread::Builder::new().name("a) R (b".into()).spawn(move || {
            send_id.send(gettid().as_raw() as u32).unwrap();
            let _ = stopped.recv();
        });
        let id = id.recv().unwrap();
        while state(id) != Some(b'S') {
            assert!(matches!(state(id), Some(b'R' | b'D' | b'S')));
            sleep(PAUSE);
        }
        assert!(cpu_time(id).is_some_and(|time| !time.is_zero()));
        assert_eq!(state(gettid().as_raw() as u32), Some(b'R'));
        assert!(!are_the_only_ones([id].into_iter()));
        drop(stop);
        sleeper.unwrap().join().unwrap();
        assert_eq!(cpu_time(1).filter(|_| std::process::id() != 1), None, "it is another's thread");
    }
}
