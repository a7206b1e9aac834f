//! Events that the kernel puts on counters together, and that one system call reads.

use std::fs::File;
use std::io::{self, Read};
use std::ops::{Add, BitOr, Sub};
use std::os::fd::AsRawFd;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nix::errno::Errno;
use truecount_core::Count;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, Event, Ring, Software};

use crate::sys::{self, Attr, Flag};
use crate::user_read::{ControlPage, Mark, Register};
use crate::{Machine, descriptors};

/// A group's read starts with the number of members and the two times.
const HEADER_WORDS: usize = 3;
/// How often to try again while a child that is forking or exiting has only part of the group.
const READ_RETRIES: usize = 100;

/// What a counter holds. Subtract two for an interval; add intervals for their whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// What the counter saw, unscaled.
    pub counted: u64,
    /// Nanoseconds for which the event was wanted.
    pub enabled: u64,
    /// Nanoseconds for which it was on a counter.
    pub running: u64,
}

impl Reading {
    /// Measured, scaled, or absent if the event was never on a counter.
    pub const fn count(self) -> Count {
        // The kernel starts a cgroup's clock only at the next switch to it, but counts at once.
        if self.enabled == 0 && self.counted > 0 {
            return Count::Measured(self.counted);
        }
        Count::timed(self.counted, self.enabled, self.running)
    }

    #[inline]
    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            counted: with(self.counted, other.counted),
            enabled: with(self.enabled, other.enabled),
            running: with(self.running, other.running),
        }
    }
}

impl Add for Reading {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Reading {
    type Output = Self;

    #[inline]
    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

/// The `pid` and `cpu` of `perf_event_open`, and the attributes that go with them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OpenTarget<'a> {
    pub subject: Subject<'a>,
    pub cpu: Option<u32>,
    /// Whether threads and processes that the task starts are counted with it.
    pub inherit: bool,
    /// Whether the task's next `exec` starts the count.
    pub on_exec: bool,
    /// Whether the task is a thread of this process. Then only threads inherit, if the kernel can.
    pub is_own: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Subject<'a> {
    #[default]
    ThisThread,
    Task(u32),
    Everything,
    Cgroup(&'a File),
}

/// The attributes of an event that counts, and does not sample.
pub(crate) fn attr(event: &Event) -> io::Result<Attr> {
    let (pmu_type, [config, config1, config2, config3]) =
        event.code.attributes().ok_or(Errno::ENOENT)?;
    let modifiers = event.modifiers;
    let flags = Flag::ExcludeUser.with(!modifiers.counts_in(Ring::User))
        | Flag::ExcludeKernel.with(!modifiers.counts_in(Ring::Kernel))
        | Flag::ExcludeHv.with(modifiers.exclude_hypervisor())
        | Flag::ExcludeIdle.with(modifiers.exclude_idle())
        | Flag::ExcludeGuest.with(modifiers.exclude_guest())
        | Flag::ExcludeHost.with(modifiers.exclude_host());
    let bp_type = if let Code::Breakpoint(point) = event.code { point.access as u32 } else { 0 };
    let (read_format, rest) = (sys::FORMAT_TIMED_GROUP, Attr::default());
    Ok(Attr { pmu_type, config, config1, config2, config3, flags, bp_type, read_format, ..rest })
}

/// Opens a group, stopped. Members are opened enabled and follow their leader: the kernel checks
/// that a group fits only then, and starts disabled software members late.
pub(crate) fn open_all(attrs: Vec<Attr>, target: OpenTarget<'_>) -> io::Result<Vec<File>> {
    let pid = match target.subject {
        Subject::ThisThread => (0, false),
        Subject::Task(id) => (id.try_into().map_err(|_| Errno::ESRCH)?, false),
        Subject::Everything => (-1, false),
        Subject::Cgroup(folder) => (folder.as_raw_fd(), true),
    };
    let threads_only = target.inherit && target.is_own && has_inherit_thread();
    let counts_caller = target.is_own || matches!(target.subject, Subject::ThisThread);
    let mut files = Vec::new();
    for mut attr in attrs {
        attr.flags |= Flag::Inherit.with(target.inherit)
            | Flag::InheritThread.with(threads_only)
            | Flag::Disabled.with(files.is_empty())
            | Flag::EnableOnExec.with(files.is_empty() && target.on_exec);
        let open = |attr| sys::open(attr, pid, target.cpu, files.first());
        let file = retry_with_exclude_guest(attr, open)?;
        files.push(if counts_caller { descriptors::make_room(file) } else { file });
    }
    if files.is_empty() { Err(Errno::EINVAL.into()) } else { Ok(files) }
}

/// Whether the kernel can pass counters on to threads and not to processes, as since Linux 5.13.
pub(crate) fn has_inherit_thread() -> bool {
    static HAS_IT: LazyLock<bool> = LazyLock::new(|| {
        let idle = Event::new(Code::Software(Software::Dummy)).in_ring(Ring::User);
        let flags = [Flag::Disabled, Flag::Inherit, Flag::InheritThread].map(|it| it.with(true));
        let open = |attr: Attr| {
            let flags = flags.into_iter().fold(attr.flags, BitOr::bitor);
            sys::open(Attr { flags, ..attr }, (0, false), None, None)
        };
        !attr(&idle).and_then(open).is_err_and(|error| errno(&error) == Errno::EINVAL)
    });
    *HAS_IT
}

/// A PMU that cannot count in guests, such as Apple's, demands `exclude_guest`. Others refuse any
/// exclusion, so it is set only on a second try, as in perf.
fn retry_with_exclude_guest<T>(attr: Attr, open: impl Fn(Attr) -> io::Result<T>) -> io::Result<T> {
    let wants_only_guests = attr.flags & Flag::ExcludeHost.with(true) != 0;
    match open(attr) {
        Err(error) if errno(&error) == Errno::EOPNOTSUPP && !wants_only_guests => {
            open(Attr { flags: attr.flags | Flag::ExcludeGuest.with(true), ..attr }).or(Err(error))
        }
        opened => opened,
    }
}

pub(crate) fn errno(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or_default())
}

/// Events that count together or not at all: one perf_event group.
///
/// Unlike a [`Meter`](crate::Meter), it splits nothing, and Intel's `topdown-*` events need `slots`
/// before them. On a hybrid CPU it counts on the first core type, so keep the thread there.
///
/// ```
/// use truecount_core::catalog::Catalog;
/// use truecount_linux::Group;
///
/// let faults = Catalog::PORTABLE.event("page-faults:u")?;
/// if let Ok(mut group) = Group::open(&[faults]) {
///     group.start()?;
///     let before = group.read()?[0];
///     std::hint::black_box(vec![1_u8; 1 << 20]);
///     println!("{:?}", (group.read()?[0] - before).count());
/// }
/// # Ok::<(), truecount_linux::Error>(())
/// ```
#[derive(Debug)]
pub struct Group {
    /// The leader comes first.
    counters: Vec<File>,
    words: Vec<[u8; 8]>,
    readings: Vec<Reading>,
    /// One for each event, or none.
    pages: Vec<Arc<ControlPage>>,
    /// One for each page.
    marks: Vec<Mark>,
    was_read_from_pages: bool,
    /// The thread that may use the pages.
    owner: std::thread::ThreadId,
    /// Whether it is pinned, and has lost its counters for good.
    pub(crate) is_evicted: bool,
}

thread_local! {
    /// It has no destructor, so it can be read from those of other thread-local values.
    pub(crate) static THIS_THREAD: std::thread::ThreadId = std::thread::current().id();
}

impl Group {
    /// Opens the events for the calling thread, stopped. The error is that of `perf_event_open`.
    pub fn open(events: &[Event]) -> io::Result<Self> {
        let events = &Vec::from_iter(events.iter().map(with_architectural_code));
        let asking: Vec<Event> = events.iter().map(with_rdpmc_bit).collect();
        let open = |events| Self::open_at(events, OpenTarget::default());
        let mut group = open(&asking).or_else(|_| open(events))?;
        group.allow_user_reads(events);
        Ok(group)
    }

    pub(crate) fn open_at(events: &[Event], target: OpenTarget<'_>) -> io::Result<Self> {
        let mut attrs: Vec<Attr> = events.iter().map(attr).collect::<io::Result<_>>()?;
        // Only a leader may be pinned or exclusive, and then the whole group is.
        for Event { modifiers, .. } in events {
            attrs[0].flags |=
                Flag::Pinned.with(modifiers.pinned()) | Flag::Exclusive.with(modifiers.exclusive());
        }
        Ok(Self {
            counters: open_all(attrs, target)?,
            words: vec![[0; 8]; HEADER_WORDS + events.len()],
            readings: vec![Reading::default(); events.len()],
            pages: Vec::new(),
            marks: Vec::new(),
            was_read_from_pages: false,
            owner: THIS_THREAD.with(|id| *id),
            is_evicted: false,
        })
    }

    /// Only for a group that counts the calling thread alone.
    fn allow_user_reads(&mut self, events: &[Event]) {
        // The kernel's own events are never in a register.
        if !events.iter().any(|event| matches!(event.code, Code::Software(_) | Code::Breakpoint(_)))
        {
            let map = |counter| ControlPage::map(counter).map(Arc::new);
            self.pages = self.counters.iter().map(map).collect::<Option<_>>().unwrap_or_default();
            self.marks = vec![Mark::default(); self.pages.len()];
        }
    }

    /// Starts counting.
    #[doc(alias = "enable")]
    pub fn start(&mut self) -> io::Result<()> {
        sys::enable(&self.counters[0], true)
    }

    /// Stops counting, and keeps the counts.
    #[doc(alias = "disable")]
    pub fn stop(&mut self) -> io::Result<()> {
        sys::enable(&self.counters[0], false)
    }

    /// Whether a read at this moment would make no system call.
    pub fn reads_in_user_space(&self) -> bool {
        self.may_use_pages() && self.pages.iter().all(|page| page.read().is_some())
    }

    /// Each event's reading since the group was opened, in their order. It allocates nothing.
    ///
    /// Where the kernel allows, it reads the counters' registers; otherwise it calls `read(2)`.
    #[inline]
    pub fn read(&mut self) -> io::Result<&[Reading]> {
        self.was_read_from_pages = self.may_use_pages() && self.read_pages().is_some();
        if !self.was_read_from_pages {
            self.read_from_kernel()?;
        }
        Ok(&self.readings)
    }

    /// The first event's reading, if its register gives one now.
    pub(crate) fn leader_in_user_space(&self) -> Option<Reading> {
        Some(self.pages.first().filter(|_| self.may_use_pages())?.read()?.0)
    }

    /// One for each event, or none if the group is never read in user space.
    pub(crate) fn registers(&self) -> impl Iterator<Item = Register> {
        self.pages.iter().cloned().map(Register::new)
    }

    /// One for each event, if the last read came from the registers.
    pub(crate) fn marks(&self) -> Option<&[Mark]> {
        self.was_read_from_pages.then_some(&self.marks)
    }

    #[inline]
    fn may_use_pages(&self) -> bool {
        !self.pages.is_empty() && THIS_THREAD.with(|id| *id == self.owner)
    }

    #[inline]
    fn read_pages(&mut self) -> Option<()> {
        for ((reading, mark), page) in
            self.readings.iter_mut().zip(&mut self.marks).zip(&self.pages)
        {
            (*reading, *mark) = page.read()?;
        }
        Some(())
    }

    #[inline]
    fn read_from_kernel(&mut self) -> io::Result<()> {
        let bytes = self.words.as_flattened_mut();
        let mut result = self.counters[0].read(bytes);
        for _ in 0..READ_RETRIES {
            if result.as_ref().err().map(errno) != Some(Errno::ECHILD) {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
            result = self.counters[0].read(bytes);
        }
        // A pinned group that lost its counters reads as the end of a file. Its times then stand
        // still, so it is absent from every later interval.
        self.is_evicted = result? == 0;
        if let (false, [_, enabled, running, values @ ..]) = (self.is_evicted, &self.words[..]) {
            let (enabled, running) = (u64::from_ne_bytes(*enabled), u64::from_ne_bytes(*running));
            for (reading, value) in self.readings.iter_mut().zip(values) {
                *reading = Reading { counted: u64::from_ne_bytes(*value), enabled, running };
            }
        }
        Ok(())
    }
}

/// Picks a generated event's code. Older kernels do not know the pseudo-codes of the newer fixed counters.
fn with_architectural_code(event: &Event) -> Event {
    static FIRST_CORES: LazyLock<Catalog> = LazyLock::new(|| Machine::this().catalog(0));
    let mut event = *event;
    if matches!(event.code, Code::Raw(_) | Code::Generated(_)) {
        event = FIRST_CORES.select(&event).unwrap_or(event);
        event.code = FIRST_CORES.architectural_equivalent(&event).map_or(event.code, Code::Raw);
    }
    event
}

/// On arm64 an event must ask to be read from user space, with its `rdpmc` format bit.
fn with_rdpmc_bit(event: &Event) -> Event {
    const RDPMC: u64 = 1 << 1;
    let mut event = *event;
    let is_arm_core = cfg!(target_arch = "aarch64") && event.is_hardware();
    if let Some((kind, mut config)) = event.code.attributes().filter(|_| is_arm_core) {
        config[1] |= RDPMC;
        event.code = Code::Other { kind, config };
    }
    event
}

#[cfg(test)]
mod tests {
    use truecount_core::Absence;

    use super::*;

    impl Group {
        /// Makes it read as the end of a file, as a pinned group does that has lost its counters.
        pub(crate) fn evict(&mut self) {
            self.counters[0] = File::open("/dev/null").unwrap();
        }
    }

    #[test]
    fn a_count_that_the_kernel_did_not_time_is_kept_and_nothing_is_not_zero() {
        let untimed = Reading { counted: 7, enabled: 0, running: 0 };
        assert_eq!(untimed.count(), Count::Measured(7));
        assert_eq!(Reading::default().count(), Count::Absent(Absence::NotCounted));
    }

    #[test]
    fn guests_are_left_out_where_the_pmu_insists_unless_only_they_are_wanted() {
        let opens_on_an_apple = |spec| {
            let event = Catalog::PORTABLE.event(spec).unwrap();
            let open = |attr: Attr| match attr.flags & Flag::ExcludeGuest.with(true) {
                0 => Err(Errno::EOPNOTSUPP.into()),
                _ => Ok(()),
            };
            retry_with_exclude_guest(attr(&event).unwrap(), open).is_ok()
        };
        assert_eq!(["cycles", "cycles:H", "cycles:G"].map(opens_on_an_apple), [true, true, false]);
    }
}
