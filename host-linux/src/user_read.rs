//! Reading a counter without a system call, by the protocol of `perf_event_mmap_page`.
#![expect(unsafe_code, reason = "reads counter registers")]

use std::fs::File;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};
use std::sync::{Arc, LazyLock};

use nix::libc;

pub(crate) use self::registers::cycles;
use crate::Machine;
use crate::group::Reading;
use crate::sys::{Mapping, Snapshot};

const CAN_READ_COUNTER: u64 = 1 << 2;
const CAN_READ_TIME: u64 = 1 << 3;
const TIME_IS_SHORT: u64 = 1 << 5;

/// A thread that is preempted this often in a row reads through the kernel instead.
const ATTEMPTS: usize = 8;

static FORKS: AtomicU64 = AtomicU64::new(0);

/// How many forks lie between this process and the first of its ancestors to [count](count_forks)
/// them. A child does not inherit the mappings of control pages.
#[inline]
pub(crate) fn forks() -> u64 {
    FORKS.load(Ordering::Relaxed)
}

/// Makes [`forks`] count from now on, and says whether it does.
pub(crate) fn count_forks() -> bool {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler is async-signal-safe.
    static IS_COUNTING: LazyLock<bool> =
        LazyLock::new(|| unsafe { libc::pthread_atfork(None, None, Some(in_child)) == 0 });
    *IS_COUNTING
}

/// An event's control page. Only the thread that the event counts gets right answers from it.
#[derive(Debug)]
pub(crate) struct ControlPage {
    mapping: ManuallyDrop<Mapping>,
    cores: Cores,
    /// The [`forks`] of the process that has the mapping.
    mapped_in: u64,
}

/// What a reading from a control page was made of.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    lock: u32,
    pub counter: u64,
    pub cycles: u64,
}

impl ControlPage {
    /// Maps the page, if the kernel lets user space read this event.
    pub(crate) fn map(event: &File) -> Option<Self> {
        // `Machine::this` obeys SYSFS_PATH, which must not decide whether RDPMC is safe.
        static CORES: LazyLock<Option<Cores>> = LazyLock::new(|| Cores::of(&Machine::at("/sys")));
        let cores = CORES.filter(|_| registers::READABLE && count_forks())?;
        let mapping = Mapping::new(event, 0).ok()?;
        let is_enough = mapping.snapshot().is_enough();
        is_enough.then(|| Self { mapping: ManuallyDrop::new(mapping), cores, mapped_in: forks() })
    }

    #[inline]
    fn mapping(&self) -> Option<&Mapping> {
        (self.mapped_in == forks()).then_some(&self.mapping)
    }

    /// The reading, or `None` if only the kernel can give it now.
    #[inline]
    pub(crate) fn read(&self) -> Option<(Reading, Mark)> {
        let mapping = self.mapping()?;
        for _ in 0..ATTEMPTS {
            let lock = mapping.lock();
            compiler_fence(Ordering::SeqCst);
            let snapshot = mapping.snapshot();
            let index = snapshot.index.checked_sub(1)?;
            if !snapshot.is_enough() || !self.cores.all_have(index) || !registers::has_count(index)
            {
                return None;
            }
            // SAFETY: the kernel has just said that this thread may read this counter, and every
            // core that the thread may have moved to since has that register too.
            let counter = unsafe { registers::counter(index) };
            let cycles = cycles();
            compiler_fence(Ordering::SeqCst);
            if mapping.lock() == lock {
                return Some((snapshot.reading(counter, cycles)?, Mark { lock, counter, cycles }));
            }
        }
        None
    }
}

impl Drop for ControlPage {
    fn drop(&mut self) {
        // In a forked child, something else may have been mapped at that address.
        if self.mapped_in == forks() {
            // SAFETY: this is its last use.
            unsafe { ManuallyDrop::drop(&mut self.mapping) }
        }
    }
}

/// The register that an event is on, for as long as the kernel does not write its control page.
#[derive(Debug)]
pub(crate) struct Register {
    page: Arc<ControlPage>,
    lock: u32,
    index: u32,
    mask: u64,
}

impl Register {
    pub(crate) fn new(page: Arc<ControlPage>) -> Self {
        Self { page, lock: 0, index: 0, mask: 0 }
    }

    /// Takes up the register that a read of this page has used, and gives the page. `None` if
    /// the kernel has written it since.
    pub(crate) fn follow(&mut self, mark: &Mark) -> Option<Snapshot> {
        let mapping = self.page.mapping()?;
        let snapshot = mapping.snapshot();
        compiler_fence(Ordering::SeqCst);
        if mapping.lock() != mark.lock {
            return None;
        }
        let mask = u64::MAX >> (64 - snapshot.width);
        (self.lock, self.index, self.mask) = (mark.lock, snapshot.index - 1, mask);
        Some(snapshot)
    }

    /// The register's value, or `None` if the kernel has written the page.
    ///
    /// # Safety
    /// [`follow`](Self::follow) must have succeeded in this process, for a read by this thread.
    #[inline(always)]
    pub(crate) unsafe fn read(&self) -> Option<u64> {
        let (lock, expected) = (self.page.mapping.lock_reader(), self.lock);
        if lock() != expected {
            return None;
        }
        compiler_fence(Ordering::SeqCst);
        // SAFETY: the page still says what it did when `ControlPage::read` took this index.
        let value = unsafe { registers::counter(self.index) };
        compiler_fence(Ordering::SeqCst);
        (lock() == expected).then_some(value)
    }

    /// What it counted between two of its values.
    #[inline]
    pub(crate) fn counted(&self, earlier: u64, later: u64) -> u64 {
        later.wrapping_sub(earlier) & self.mask
    }
}

/// The registers that every core has. A thread can move between learning a counter's index and
/// reading it, and reading one that its new core lacks would end the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cores {
    Alike,
    /// An Intel hybrid, and how many of each sort of counter all its core types have.
    #[cfg_attr(not(any(test, target_arch = "x86_64")), expect(dead_code))]
    Hybrid {
        general: u32,
        fixed: u32,
    },
}

impl Cores {
    fn of(machine: &Machine) -> Option<Self> {
        if machine.is_hybrid() {
            return Self::hybrid();
        }
        (machine.cores().count() == 1).then_some(Self::Alike)
    }

    /// On every core of a hybrid, CPUID leaf 0xA gives the counters that they share.
    #[cfg(target_arch = "x86_64")]
    fn hybrid() -> Option<Self> {
        let [eax, _, _, edx] = crate::machine::leaf(0xa, 0);
        Some(Self::Hybrid { general: eax >> 8 & 0xff, fixed: edx & 0x1f })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn hybrid() -> Option<Self> {
        None
    }

    #[inline]
    fn all_have(self, index: u32) -> bool {
        const FIXED: u32 = 1 << 30;
        match self {
            Self::Alike => true,
            Self::Hybrid { general, fixed } => index < general || index ^ FIXED < fixed,
        }
    }
}

impl Snapshot {
    /// Without a clock, as under KVM's, the times cannot be brought up to date, and a stale time
    /// would misjudge whether the event was multiplexed.
    #[inline]
    fn is_enough(&self) -> bool {
        self.capabilities & CAN_READ_COUNTER != 0 && self.capabilities & CAN_READ_TIME != 0
    }

    /// Adds what has happened since the kernel wrote the page.
    #[inline]
    fn reading(&self, counter: u64, cycles: u64) -> Option<Reading> {
        let unused_bits = 64_u32.checked_sub(self.width.into())?;
        let counter = (counter as i64).checked_shl(unused_bits)? >> unused_bits;
        let since = self.nanoseconds_since_written(cycles)?;
        Some(Reading {
            counted: self.offset.wrapping_add(counter) as u64,
            enabled: self.enabled.wrapping_add(since),
            running: self.running.wrapping_add(since),
        })
    }

    /// The time from one value of [`cycles`] to a later one.
    pub(crate) fn nanoseconds_between(&self, earlier: u64, later: u64) -> u64 {
        let [earlier, later] = [earlier, later].map(|it| self.nanoseconds_since_written(it));
        later.zip(earlier).map_or(0, |(later, earlier)| later.wrapping_sub(earlier))
    }

    #[inline]
    fn nanoseconds_since_written(&self, mut cycles: u64) -> Option<u64> {
        if self.capabilities & TIME_IS_SHORT != 0 {
            let elapsed = cycles.wrapping_sub(self.time_cycles) & self.time_mask;
            cycles = self.time_cycles.wrapping_add(elapsed);
        }
        let product = u128::from(cycles) * u128::from(self.time_mult);
        Some(self.time_offset.wrapping_add(product.checked_shr(self.time_shift.into())? as u64))
    }
}

#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::asm;

    pub const READABLE: bool = true;

    /// Indices with this bit name PERF_METRICS, which holds fractions and not a count.
    const METRICS: u32 = 1 << 29;

    #[inline]
    pub fn has_count(index: u32) -> bool {
        index & METRICS == 0
    }

    /// # Safety
    /// The kernel must have given `index` to this thread.
    #[inline]
    pub unsafe fn counter(index: u32) -> u64 {
        let (low, high): (u64, u64);
        // SAFETY: the caller vouches for the index. The fences keep the code under measurement
        // on its own side of the read.
        unsafe {
            asm!("lfence", "rdpmc", "lfence", in("ecx") index, out("rax") low, out("rdx") high,
                options(nostack, preserves_flags));
        }
        high << 32 | low
    }

    #[inline]
    pub fn cycles() -> u64 {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { std::arch::x86_64::_rdtsc() }
    }
}

#[cfg(target_arch = "aarch64")]
mod registers {
    use std::arch::asm;

    pub const READABLE: bool = true;

    #[inline]
    pub fn has_count(index: u32) -> bool {
        index <= 31
    }

    /// # Safety
    /// The kernel must have given `index` to this thread.
    #[inline]
    pub unsafe fn counter(index: u32) -> u64 {
        let value: u64;
        // Each counter is a system register of its own, so each needs its own instruction.
        macro_rules! read {
            ($($general:literal)*) => {
                match index {
                    $($general => asm!("isb", concat!("mrs {}, pmevcntr", $general, "_el0"),
                        out(reg) value, options(nostack, preserves_flags)),)*
                    _ => asm!("isb", "mrs {}, pmccntr_el0",
                        out(reg) value, options(nostack, preserves_flags)),
                }
            };
        }
        // SAFETY: the caller vouches for the index.
        unsafe {
            read!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
        }
        value
    }

    #[inline]
    pub fn cycles() -> u64 {
        let value;
        // SAFETY: Linux lets user space read the virtual timer, or emulates the read.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) value, options(nostack, preserves_flags)) };
        value
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod registers {
    pub const READABLE: bool = false;

    pub fn has_count(_index: u32) -> bool {
        false
    }

    pub unsafe fn counter(_index: u32) -> u64 {
        0
    }

    pub fn cycles() -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A 48-bit counter, and a 2 GHz clock that read 2,000 when the page was written.
    fn snapshot() -> Snapshot {
        Snapshot {
            offset: 1 << 47,
            width: 48,
            enabled: 700,
            running: 300,
            time_offset: 1000_u64.wrapping_neg(),
            time_mult: 1 << 30,
            time_shift: 31,
            ..Snapshot::default()
        }
    }

    #[test]
    fn the_register_is_sign_extended_and_the_times_are_brought_up_to_date() {
        let reading = snapshot().reading((1 << 47) + 5, 2100);
        assert_eq!(reading, Some(Reading { counted: 5, enabled: 750, running: 350 }));
    }

    #[test]
    fn a_short_clock_that_wrapped_still_moves_forward() {
        let short = Snapshot {
            capabilities: TIME_IS_SHORT,
            time_cycles: 2000,
            time_mask: 2047,
            ..snapshot()
        };
        assert_eq!(short.reading(0, 2100 - 2048).unwrap().enabled, 750);
    }

    #[test]
    fn without_a_clock_the_kernel_is_asked() {
        let is_enough = |capabilities| Snapshot { capabilities, ..snapshot() }.is_enough();
        let offers = [CAN_READ_COUNTER, CAN_READ_TIME, CAN_READ_COUNTER | CAN_READ_TIME];
        assert_eq!(offers.map(is_enough), [false, false, true]);
    }

    #[test]
    fn registers_are_read_only_where_every_core_is_known_to_have_them() {
        let cores = |pmus: &[&str]| Cores::of(&Machine::made_up(pmus).1);
        assert_eq!(cores(&["cpu/type=4", "msr/type=9"]), Some(Cores::Alike));
        assert_eq!(cores(&[]), None);
        let hybrid = ["cpu_core/type=4", "cpu_core/cpus=0", "cpu_atom/type=8", "cpu_atom/cpus=1"];
        assert_ne!(cores(&hybrid), Some(Cores::Alike));

        let (lunar_lake, fixed) = (Cores::Hybrid { general: 8, fixed: 3 }, 1 << 30);
        let readable = [7, 8, fixed + 2, fixed + 3, 1 << 29].map(|at| lunar_lake.all_have(at));
        assert_eq!(readable, [true, false, true, false, false]);
    }
}
