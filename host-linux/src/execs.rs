//! Notices when the kernel drops a task's counters at an `exec`.
//!
//! It does that if the new program is not dumpable: it changes the user or group, gains
//! capabilities, or is unreadable (`begin_new_exec` in `fs/exec.c`). The counters then read as if
//! the task had exited. Only the kernel's records tell the two apart: a program that runs maps its
//! code first, so an exit record straight after an exec record is a drop.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use nix::errno::Errno;
use nix::libc::{CLOCK_MONOTONIC, PATH_MAX};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{SigSet, kill};
use nix::unistd::Pid;
use truecount_core::event::{Code, Event, Ring, Software};

use crate::group::{OpenTarget, Subject, attr, errno, open_all};
use crate::pages::page_size;
use crate::pmu::read_text;
use crate::sys::{self, Attr, Flag, Mapping};
use crate::target::Scope;
use crate::{Cpus, Obstacle};

/// A short process writes about 1 KiB of records.
const MIN_RING_BYTES: u64 = 16 << 10;
const MAX_RING_BYTES: u64 = 128 << 10;
const MAX_RECORD_BYTES: usize = PATH_MAX as usize + 128;
/// To follow children, each fork must copy one event for each CPU, and the time for that is counted.
/// Up to this many CPUs it costs no more than counting as many events does.
pub(crate) const MAX_CPUS_FOR_CHILDREN: usize = 16;
/// Each watched thread takes one open file for each CPU.
const MAX_FILES: usize = 4096;
/// The watch leaves this many open files for the result and the like.
const SPARE_FILES: usize = 16;

const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_ID: u64 = 1 << 6;
const RECORD_MMAP: u32 = 1;
const RECORD_COMM: u32 = 3;
const RECORD_EXIT: u32 = 4;
const MISC_COMM_EXEC: u16 = 1 << 13;

/// What is known about the execs of a target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Execs {
    /// For each watched task, the first program at which its counters were dropped, as the kernel
    /// names it.
    pub dropped_at: BTreeMap<u32, Arc<str>>,
    /// Whether some could not be watched.
    pub has_gaps: bool,
}

impl Execs {
    pub fn obstacle(&self) -> Option<Obstacle> {
        let program = self.dropped_at.values().next()?;
        Some(Obstacle::Dropped { program: program.to_string() })
    }

    pub fn has_dropped(&self, scope: Scope) -> bool {
        scope.thread.is_some_and(|task| self.dropped_at.contains_key(&task))
    }
}

/// False if the kernel is set to keep every program dumpable.
pub(crate) fn kernel_drops_counters() -> bool {
    read_text("/proc/sys/fs/suid_dumpable".as_ref()).is_none_or(|setting| setting != "1")
}

/// Rings use an allowance that the user's processes share, and a profiler may want all of it. What
/// it then lacks comes out of its own limit on locked memory, so the rings keep to half of that.
fn ring_bytes(lockable: u64, cpus: usize) -> usize {
    let share = (lockable / 2 / cpus.max(1) as u64).clamp(MIN_RING_BYTES, MAX_RING_BYTES);
    1 << share.ilog2()
}

/// Follows the execs of some tasks, from the moment that it is opened.
#[derive(Debug)]
pub(crate) struct ExecWatch {
    files: Arc<[File]>,
    rings: Arc<Mutex<Rings>>,
    /// A byte in the pipe ends the thread.
    drainer: Option<(PipeWriter, JoinHandle<()>)>,
}

impl ExecWatch {
    /// With `inherit`, it also follows what the tasks start.
    pub fn open(tasks: &[u32], inherit: bool, cpus: &Cpus) -> io::Result<Self> {
        // The kernel shares a ring among tasks, inherited or not, only if it is for one CPU.
        let cpus = match (tasks, inherit) {
            ([_], false) => vec![None],
            _ => cpus.iter().map(Some).collect(),
        };
        let (lockable, _) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
        let ring_bytes = ring_bytes(lockable as _, cpus.len()).max(page_size());
        let _spare: Vec<_> = (0..SPARE_FILES / 2).map(|_| io::pipe()).collect::<Result<_, _>>()?;
        let attr = records_of_execs(ring_bytes)?;
        let watched = &tasks[..tasks.len().min((MAX_FILES / cpus.len().max(1)).max(1))];
        let (mut files, mut rings) = (Vec::new(), Rings { ring_bytes, ..Rings::default() });
        rings.execs.has_gaps = watched.len() < tasks.len();
        for cpu in cpus {
            let owner = files.len();
            for &task in watched {
                let subject = Subject::Task(task);
                let target = OpenTarget { subject, cpu, inherit, ..OpenTarget::default() };
                let file = match open_all(vec![attr], target) {
                    Err(error) if errno(&error) == Errno::ESRCH => continue,
                    opened => opened?.remove(0),
                };
                match files.get(owner) {
                    Some(owner) => sys::set_output(&file, owner)?,
                    None => rings.mappings.push(Mapping::new(&file, ring_bytes)?),
                }
                rings.watched.insert(sys::id(&file)?, task);
                sys::enable(&file, true)?;
                files.push(file);
            }
        }
        Ok(Self { files: files.into(), rings: Arc::new(Mutex::new(rings)), drainer: None })
    }

    /// Starts a thread that empties the rings before they fill.
    pub fn drained_in_background(mut self) -> io::Result<Self> {
        let (stop, stopper) = io::pipe()?;
        let (files, rings) = (Arc::clone(&self.files), Arc::clone(&self.rings));
        let thread = thread::Builder::new().spawn(move || drain_until(&stop, &files, &rings))?;
        self.drainer = Some((stopper, thread));
        Ok(self)
    }

    /// What the records so far show.
    pub fn execs(&self) -> Execs {
        let Rings { drops, execs, .. } = &mut *self.up_to_date();
        for Dropped { watched, program, .. } in drops.drain(..) {
            execs.dropped_at.entry(watched).or_insert(program);
        }
        execs.clone()
    }

    /// Call it when counting starts: a program that has ended by then takes nothing from the counts.
    pub fn forget_ended(&self) {
        let is_alive =
            |it: &Dropped| kill(Pid::from_raw(it.task as i32), None) != Err(Errno::ESRCH);
        self.up_to_date().drops.retain(is_alive);
    }

    fn up_to_date(&self) -> MutexGuard<'_, Rings> {
        let mut rings = lock(&self.rings);
        // Each round judges the records of the one before.
        rings.drain();
        rings.drain();
        rings
    }
}

impl Drop for ExecWatch {
    fn drop(&mut self) {
        if let Some((mut stopper, thread)) = self.drainer.take() {
            // A process that is forked and held has a copy of the pipe, so closing it is not enough.
            let _ = io::Write::write_all(&mut stopper, &[0]);
            let _ = thread.join();
        }
    }
}

fn records_of_execs(ring_bytes: usize) -> io::Result<Attr> {
    use Flag::*;
    let mut attr = attr(&Event::new(Code::Software(Software::Dummy)).in_ring(Ring::User))?;
    for flag in [Mmap, Comm, CommExec, Task, SampleIdAll, UseClockId, Watermark] {
        attr.flags |= flag.with(true);
    }
    let (wakeup_events, clock_id) = (ring_bytes as u32 / 4, CLOCK_MONOTONIC);
    Ok(Attr { sample_type: SAMPLE_TIME | SAMPLE_ID, wakeup_events, clock_id, ..attr })
}

fn lock(rings: &Mutex<Rings>) -> MutexGuard<'_, Rings> {
    rings.lock().unwrap_or_else(PoisonError::into_inner)
}

fn drain_until(stop: &PipeReader, files: &[File], rings: &Mutex<Rings>) {
    // The process's signals are for the caller's own threads.
    let _ = SigSet::all().thread_block();
    let sources = [stop.as_fd()].into_iter().chain(files.iter().map(File::as_fd));
    let mut waits = Vec::from_iter(sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
    while matches!(poll(&mut waits, PollTimeout::NONE), Ok(_) | Err(Errno::EINTR))
        && waits[0].any() == Some(false)
    {
        lock(rings).drain();
        // The event of a task that has ended, with all that it started, is ready for ever.
        waits.retain(|wait| wait.revents().is_some_and(|it| (it - PollFlags::POLLIN).is_empty()));
    }
}

#[derive(Debug)]
struct Record {
    time: u64,
    /// The event that was opened, even if the task has an inherited copy.
    event: u64,
    task: u32,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Exec(Arc<str>),
    MapCode,
    Exit,
}

impl Record {
    fn decode(kind: u32, misc: u16, body: &[u64]) -> Option<Self> {
        let halves = |word: &u64| {
            let [a, b, c, d, rest @ ..] = word.to_ne_bytes();
            [[a, b, c, d], rest].map(u32::from_ne_bytes)
        };
        let [ids, rest @ .., time, event] = body else { return None };
        let (task, step) = match kind {
            RECORD_COMM if misc & MISC_COMM_EXEC != 0 => {
                let bytes = rest.iter().flat_map(|word| word.to_ne_bytes());
                let name = Vec::from_iter(bytes.take_while(|&byte| byte != 0));
                (halves(ids)[1], Step::Exec(String::from_utf8_lossy(&name).into()))
            }
            RECORD_MMAP => (halves(ids)[1], Step::MapCode),
            RECORD_EXIT => (halves(rest.first()?)[0], Step::Exit),
            _ => return None,
        };
        Some(Self { time: *time, event: *event, task, step })
    }
}

#[derive(Debug)]
struct Dropped {
    task: u32,
    /// The task whose counters it had: itself, or an ancestor.
    watched: u32,
    program: Arc<str>,
}

#[derive(Debug, Default)]
struct Rings {
    /// The task of each event, by the event's id.
    watched: HashMap<u64, u32>,
    /// Those that are not yet in `execs`.
    drops: Vec<Dropped>,
    mappings: Vec<Mapping>,
    ring_bytes: usize,
    /// Records that an earlier one, on a ring that was read before theirs, may still precede.
    pending: Vec<Record>,
    /// The program of each task whose last record is an exec.
    starting: HashMap<u32, Arc<str>>,
    has_overflowed: bool,
    execs: Execs,
}

impl Rings {
    fn drain(&mut self) {
        let complete_until = self.pending.last().map_or(0, |record| record.time);
        for mapping in &mut self.mappings {
            let mut bytes = 0;
            mapping.drain(|kind, misc, body| {
                bytes += size_of::<u64>() + size_of_val(body);
                self.pending.extend(Record::decode(kind, misc, body));
            });
            self.has_overflowed |= bytes + MAX_RECORD_BYTES > self.ring_bytes;
        }
        // Without the record of its code, an ordinary program would look like a drop.
        if self.has_overflowed {
            self.execs.has_gaps = true;
            return self.pending.clear();
        }
        self.pending.sort_by_key(|record| record.time);
        let complete = self.pending.partition_point(|record| record.time <= complete_until);
        for Record { event, task, step, .. } in self.pending.drain(..complete) {
            match (self.starting.remove(&task), step) {
                (_, Step::Exec(program)) => _ = self.starting.insert(task, program),
                (Some(program), Step::Exit) => {
                    let dropped = |&watched| Dropped { task, watched, program };
                    self.drops.extend(self.watched.get(&event).map(dropped));
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::{HeldCommand, Machine};

    /// The watch over a shell that runs 1,000 programs on one CPU, which is several rings' worth.
    fn execs_of_a_loop(prepare: fn(ExecWatch) -> ExecWatch) -> Option<Execs> {
        let machine = Machine::this();
        let _pinned = crate::cpus::Pinned::to(Cpus::allowed().ok()?.iter().next()?).ok()?;
        let mut command = Command::new("sh");
        command.args(["-c", "for i in $(seq 500); do env true; done"]);
        let held = HeldCommand::spawn(command).unwrap();
        let watch = prepare(ExecWatch::open(&[held.pid()], true, machine.online()).ok()?);
        assert!(held.release().unwrap().wait().unwrap().status.success());
        Some(watch.execs())
    }

    #[test]
    fn a_drop_before_the_start_matters_only_if_its_program_still_runs() {
        let watch = ExecWatch::open(&[], true, &Cpus::allowed().unwrap()).unwrap();
        let mut ended = Command::new("true").spawn().unwrap();
        ended.wait().unwrap();
        let dropped = |(watched, task)| Dropped { task, watched, program: "su".into() };
        lock(&watch.rings).drops.extend([(1, ended.id()), (2, std::process::id())].map(dropped));
        watch.forget_ended();
        assert_eq!(Vec::from_iter(watch.execs().dropped_at.into_keys()), [2]);
    }

    #[test]
    fn rings_shrink_to_leave_lockable_memory() {
        let kib = |(lockable, cpus): (u64, usize)| ring_bytes(lockable << 10, cpus) >> 10;
        assert_eq!(
            [(8192, 2), (8192, 96), (8192, 256), (64, 2), (0, 2)].map(kib),
            [128, 32, 16, 16, 16]
        );
    }

    #[test]
    fn ordinary_programs_are_no_drop_and_lost_records_are_a_gap() {
        let Some(drained) = execs_of_a_loop(|watch| watch.drained_in_background().unwrap()) else {
            return crate::skip("this user may not count");
        };
        assert_eq!(drained, Execs::default());
        assert_eq!(
            execs_of_a_loop(|watch| watch),
            Some(Execs { has_gaps: true, ..Execs::default() })
        );
    }
}
