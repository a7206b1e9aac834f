//! The perf_event ABI, as `include/uapi/linux/perf_event.h` and perf_event_open(2) define it.
//!
//! It is the same on every architecture, but the published bindings exist only for a few.
#![expect(unsafe_code, reason = "system calls, and memory that the kernel writes")]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{Ordering, fence};

use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use nix::{libc, request_code_none, request_code_read};

use crate::pages::page_size;

/// `PERF_FORMAT_GROUP`, with `TOTAL_TIME_ENABLED` and `TOTAL_TIME_RUNNING`.
pub const FORMAT_TIMED_GROUP: u64 = 0b1011;
pub const FORMAT_LOST: u64 = 1 << 4;

/// `perf_event_attr`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Attr {
    pub pmu_type: u32,
    pub size: u32,
    pub config: u64,
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub wakeup_events: u32,
    pub bp_type: u32,
    pub config1: u64,
    pub config2: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clock_id: i32,
    pub unused: [u64; 4],
    pub config3: u64,
}

/// The first bit of each bit field of [`Attr::flags`].
#[derive(Clone, Copy)]
pub enum Flag {
    Disabled,
    Inherit,
    Pinned,
    Exclusive,
    ExcludeUser,
    ExcludeKernel,
    ExcludeHv,
    ExcludeIdle,
    Mmap,
    Comm,
    EnableOnExec = 12,
    Task,
    Watermark,
    PreciseIp,
    SampleIdAll = 18,
    ExcludeHost,
    ExcludeGuest,
    CommExec = 24,
    UseClockId,
    InheritThread = 35,
}

impl Flag {
    /// The field with this value. A big-endian compiler fills bit fields from the top.
    pub fn with(self, value: impl Into<u64>) -> u64 {
        let (first, width) = (self as u32, if matches!(self, Self::PreciseIp) { 2 } else { 1 });
        value.into() << if cfg!(target_endian = "big") { 64 - first - width } else { first }
    }
}

/// `perf_event_open`. With `is_cgroup`, `pid` is the descriptor of a cgroup's folder.
pub fn open(
    mut attr: Attr,
    (pid, is_cgroup): (i32, bool),
    cpu: Option<u32>,
    leader: Option<&File>,
) -> io::Result<File> {
    const PID_CGROUP: libc::c_ulong = 1 << 2;
    const FD_CLOEXEC: libc::c_ulong = 1 << 3;
    attr.size = size_of::<Attr>() as u32;
    let (cpu, leader) = (cpu.map_or(-1, |cpu| cpu as i32), leader.map_or(-1, File::as_raw_fd));
    let flags = FD_CLOEXEC | if is_cgroup { PID_CGROUP } else { 0 };
    // SAFETY: the kernel reads `attr`, which is as large as it says, and may write its size.
    let fd =
        unsafe { libc::syscall(libc::SYS_perf_event_open, &raw mut attr, pid, cpu, leader, flags) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(Errno::result(fd)? as i32) })
}

/// `PERF_EVENT_IOC_ENABLE` or `DISABLE`.
pub fn enable(event: &File, on: bool) -> io::Result<()> {
    control(event, if on { 0 } else { 1 }, 0)
}

/// `PERF_EVENT_IOC_SET_OUTPUT`: sends an event's records to another's ring.
pub fn set_output(event: &File, owner: &File) -> io::Result<()> {
    control(event, 5, owner.as_raw_fd() as _)
}

fn control(event: &File, number: u8, argument: libc::c_ulong) -> io::Result<()> {
    // SAFETY: these requests take no pointer.
    let result =
        unsafe { libc::ioctl(event.as_raw_fd(), request_code_none!(b'$', number), argument) };
    Ok(Errno::result(result).map(drop)?)
}

/// `PERF_EVENT_IOC_ID`.
pub fn id(event: &File) -> io::Result<u64> {
    let (request, mut id) = (request_code_read!(b'$', 7, size_of::<*mut u64>()), 0_u64);
    // SAFETY: the request writes one `u64`.
    Errno::result(unsafe { libc::ioctl(event.as_raw_fd(), request, &raw mut id) })?;
    Ok(id)
}

/// The start of `perf_event_mmap_page`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Snapshot {
    pub versions: [u32; 2],
    pub lock: u32,
    /// RDPMC's operand plus 1, or 0 for an event that is on no counter.
    pub index: u32,
    pub offset: i64,
    pub enabled: u64,
    pub running: u64,
    pub capabilities: u64,
    pub width: u16,
    pub time_shift: u16,
    pub time_mult: u32,
    pub time_offset: u64,
    pub unused: [u64; 2],
    pub time_cycles: u64,
    pub time_mask: u64,
}

/// An event's control page, and the ring of records behind it if it has one.
#[derive(Debug)]
pub struct Mapping(MmapRaw);

impl Mapping {
    /// The offset of `data_head` in the page. `data_tail` follows it.
    const DATA_HEAD: usize = 1024;

    /// `ring_bytes` is 0, or a power of two of at least one page.
    pub fn new(event: &File, ring_bytes: usize) -> io::Result<Self> {
        MmapOptions::new().len(page_size() + ring_bytes).map_raw(event).map(Self)
    }

    #[inline]
    pub fn snapshot(&self) -> Snapshot {
        // SAFETY: the mapping starts with a whole control page, and any bits are a valid value.
        unsafe { self.0.as_ptr().cast::<Snapshot>().read_volatile() }
    }

    /// The kernel changes this whenever it writes the page.
    #[inline]
    pub fn lock(&self) -> u32 {
        self.lock_reader()()
    }

    /// Reads the [lock](Self::lock) at each call, without loading the page's address again.
    #[inline]
    pub fn lock_reader(&self) -> impl Fn() -> u32 {
        let page = self.0.as_ptr().cast::<Snapshot>();
        // SAFETY: as for the snapshot. The closure borrows the mapping.
        move || unsafe { (&raw const (*page).lock).read_volatile() }
    }

    /// Passes the type, flags and body of each record to `take`, and frees its room.
    pub fn drain(&mut self, mut take: impl FnMut(u32, u16, &[u64])) {
        let (words, first) = (self.0.as_mut_ptr().cast::<u64>(), page_size() / 8);
        let ring_words = (self.0.len() / 8 - first) as u64;
        // SAFETY: each index is in the control page, or is reduced to the ring's size.
        let read = |index: usize| unsafe { words.add(index).read_volatile() };
        let word = |position: u64| read(first + (position % ring_words) as usize);
        let [head, mut tail] = [0, 1].map(|field| read(Self::DATA_HEAD / 8 + field) / 8);
        fence(Ordering::Acquire);
        let mut body = Vec::new();
        while tail < head {
            // `perf_event_header`: a 32-bit type, 16 bits of flags, and a 16-bit size.
            let [a, b, c, d, e, f, size @ ..] = word(tail).to_ne_bytes();
            let end = tail + u64::from(u16::from_ne_bytes(size) / 8).max(1);
            body.clear();
            body.extend((tail + 1..end).map(word));
            tail = end;
            fence(Ordering::SeqCst);
            // SAFETY: `data_tail` is in the control page, and is user space's to write.
            unsafe { words.add(Self::DATA_HEAD / 8 + 1).write_volatile(8 * tail) };
            take(u32::from_ne_bytes([a, b, c, d]), u16::from_ne_bytes([e, f]), &body);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use perf_event_open_sys::bindings::{perf_event_attr, perf_event_mmap_page as page};

    use super::*;

    #[test]
    fn the_layouts_are_those_of_the_kernels_header() {
        let mut theirs = perf_event_attr::default();
        (theirs.type_, theirs.config, theirs.sample_type, theirs.read_format) = (1, 2, 3, 4);
        (theirs.sample_period, theirs.bp_type, theirs.branch_sample_type) = (5, 6, 7);
        (theirs.config1, theirs.config2, theirs.config3) = (8, 9, 10);
        // SAFETY: both are plain numbers, and `transmute` checks that their sizes agree.
        let view = |attr: perf_event_attr| unsafe { std::mem::transmute::<_, Attr>(attr) };
        let it = view(theirs);
        let first =
            [it.pmu_type.into(), it.config, it.sample_type, it.read_format, it.sample_period];
        let rest = [it.bp_type.into(), it.branch_sample_type, it.config1, it.config2, it.config3];
        assert_eq!([first, rest], [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]);

        for (flag, set) in [
            (Flag::Disabled, perf_event_attr::set_disabled as fn(&mut _, _)),
            (Flag::Inherit, perf_event_attr::set_inherit),
            (Flag::InheritThread, perf_event_attr::set_inherit_thread),
            (Flag::Pinned, perf_event_attr::set_pinned),
            (Flag::Exclusive, perf_event_attr::set_exclusive),
            (Flag::ExcludeUser, perf_event_attr::set_exclude_user),
            (Flag::ExcludeKernel, perf_event_attr::set_exclude_kernel),
            (Flag::ExcludeHv, perf_event_attr::set_exclude_hv),
            (Flag::ExcludeIdle, perf_event_attr::set_exclude_idle),
            (Flag::EnableOnExec, perf_event_attr::set_enable_on_exec),
            (Flag::PreciseIp, perf_event_attr::set_precise_ip),
            (Flag::ExcludeHost, perf_event_attr::set_exclude_host),
            (Flag::Mmap, perf_event_attr::set_mmap),
            (Flag::Comm, perf_event_attr::set_comm),
            (Flag::Task, perf_event_attr::set_task),
            (Flag::Watermark, perf_event_attr::set_watermark),
            (Flag::SampleIdAll, perf_event_attr::set_sample_id_all),
            (Flag::CommExec, perf_event_attr::set_comm_exec),
            (Flag::UseClockId, perf_event_attr::set_use_clockid),
            (Flag::ExcludeGuest, perf_event_attr::set_exclude_guest),
        ] {
            let mut theirs = perf_event_attr::default();
            set(&mut theirs, 1);
            assert_eq!(view(theirs).flags, flag.with(true));
        }

        assert_eq!(offset_of!(Attr, clock_id), offset_of!(perf_event_attr, clockid));
        assert_eq!(offset_of!(Snapshot, width), offset_of!(page, pmc_width));
        assert_eq!(offset_of!(Snapshot, time_offset), offset_of!(page, time_offset));
        assert_eq!(offset_of!(Snapshot, time_mask), offset_of!(page, time_mask));
        assert_eq!(Mapping::DATA_HEAD, offset_of!(page, data_head));
    }
}
