//! Gives jobs to the cores. Between jobs each is halted.
//!
//! The first core hands out jobs, and sleeps until the last of them wakes it.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use spin::{Mutex, Once};
use truecount_x86::Interrupt;
use x86_64::instructions::tlb;

use super::apic;
use super::paging::Arena;
use super::traps::Traps;

/// The most CPUs that Linux can be built for.
pub const MAX_CORES: usize = 8192;
/// The deepest check, `metrics`, takes about half of this.
const STACK_BYTES: usize = 256 << 10;
const TRAP_BYTES: usize = 3 * (16 << 10);
const CANARY: u64 = 0x5374_6163_6b20_6f6b;
/// The first core's stacks. Firmware runs on them too, and may take 128 KiB.
pub(super) const FIRST_STACK_BYTES: usize = 1 << 20;
const FIRST_TRAP_BYTES: usize = 3 * (160 << 10);

#[repr(C, align(4096))]
pub(super) struct Stack<const BYTES: usize>([u8; BYTES]);

pub(super) static mut FIRST_STACK: Stack<FIRST_STACK_BYTES> = Stack([0; _]);

/// The APIC ID of the core that booted.
pub(super) static FIRST_ID: AtomicU32 = AtomicU32::new(0);
/// How many other cores have not finished their job.
static RUNNING: AtomicUsize = AtomicUsize::new(0);
/// Points to a `&Job`. A core that wakes and finds none is dismissed.
static JOB: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

type Job<'a> = dyn Fn(&Cpu) + Sync + 'a;

/// Why a core cannot run checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotStarted {
    #[error("it did not answer the start-up interrupt")]
    NoAnswer,
    /// The core is not at fault.
    #[error("{0}")]
    Unreachable(&'static str),
}

/// A logical CPU that is to be checked.
#[derive(Debug)]
pub struct Cpu {
    /// Its position in ACPI's list. As in Linux, the one that booted is 0.
    pub number: u32,
    pub apic_id: u32,
    pub scratch: Mutex<&'static mut [u64]>,
    /// Set by the core when it arrives, or by the first one when it gives up.
    pub(super) start: Once<Result<(), NotStarted>>,
    /// Empty for the first core, whose stacks are static.
    pub(super) stack: Range<u64>,
    traps: Option<Traps>,
    /// What its job works on.
    item: AtomicPtr<()>,
}

/// Records the APIC ID by which other cores reach the first.
pub fn set_first(id: u32) {
    FIRST_ID.store(id, SeqCst);
}

/// The traps of the first core, which needs them before it has found any memory.
pub(super) fn first_traps() -> &'static Traps {
    static mut STACKS: Stack<FIRST_TRAP_BYTES> = Stack([0; _]);
    static TRAPS: Once<Traps> = Once::new();
    let start = (&raw mut STACKS).expose_provenance() as u64;
    // SAFETY: nothing else names these stacks.
    TRAPS.call_once(|| unsafe { Traps::new(start..start + FIRST_TRAP_BYTES as u64) })
}

impl Cpu {
    /// `None` if the arena has no room for it.
    pub fn new(number: u32, apic_id: u32, scratch_words: usize, arena: &mut Arena) -> Option<Self> {
        let scratch = Mutex::new(arena.reserve_words(scratch_words)?);
        let (start, stack, traps, item) = Default::default();
        let mut cpu = Self { number, apic_id, scratch, start, stack, traps, item };
        if number == 0 {
            cpu.start.call_once(|| Ok(()));
            return Some(cpu);
        }
        cpu.stack = arena.reserve(STACK_BYTES)?;
        // SAFETY: both pieces of memory have left the arena.
        unsafe {
            cpu.canary().write_volatile(CANARY);
            cpu.traps = Some(Traps::new(arena.reserve(TRAP_BYTES)?));
        }
        if !apic::reaches(apic_id) {
            cpu.give_up(NotStarted::Unreachable("its APIC ID needs x2APIC mode"));
        }
        Some(cpu)
    }

    fn canary(&self) -> *mut u64 {
        ptr::with_exposed_provenance_mut(self.stack.start as usize)
    }

    pub(super) fn traps(&self) -> &Traps {
        self.traps.as_ref().unwrap_or_else(|| first_traps())
    }

    pub fn overflow(&self) -> &Interrupt {
        &self.traps().overflow
    }

    /// Whether it takes jobs. One that has not arrived by now never will.
    pub fn has_started(&self) -> Result<(), NotStarted> {
        *self.start.call_once(|| Err(NotStarted::NoAnswer))
    }

    pub(super) fn give_up(&self, why: NotStarted) {
        self.start.call_once(|| Err(why));
    }

    /// Runs jobs until the core is dismissed. It returns at once if it has come too late.
    ///
    /// # Safety
    ///
    /// The caller is this core, on its own stack, with its traps installed and its APIC enabled.
    pub(super) unsafe fn work(&self) {
        if self.start.call_once(|| Ok(())).is_err() {
            return;
        }
        loop {
            apic::sleep();
            // SAFETY: `run` keeps the job alive until RUNNING is 0.
            let Some(job) = (unsafe { JOB.load(SeqCst).cast::<&Job<'_>>().as_ref() }) else {
                return;
            };
            // Another core may have split the arena's pages.
            tlb::flush_all();
            job(self);
            // SAFETY: it is the lowest word of this core's stack.
            let canary = unsafe { self.canary().read_volatile() };
            assert!(canary == CANARY, "a core's stack overflowed");
            if RUNNING.fetch_sub(1, SeqCst) == 1 {
                apic::wake(FIRST_ID.load(SeqCst));
            }
        }
    }
}

/// Has each core call `job` with its own item, all at once, and waits for them.
///
/// Only the first core calls this, and it names each core at most once.
pub fn run<'a, T: Send + 'a>(
    items: impl Iterator<Item = (&'static Cpu, &'a mut T)>,
    job: impl Fn(&'static Cpu, &mut T) + Sync,
) {
    let job = |cpu: &Cpu| {
        // SAFETY: the item is borrowed until this function returns, and the swap lends it once. Every
        // `Cpu` that gets a job was given as static.
        unsafe { job(&*ptr::from_ref(cpu), &mut *cpu.item.swap(ptr::null_mut(), SeqCst).cast()) }
    };
    let mut job: &Job<'_> = &job;
    JOB.store((&raw mut job).cast(), SeqCst);
    // This core holds one count, so that none wakes it before all have been woken.
    RUNNING.store(1, SeqCst);
    let mut own = None;
    for (cpu, item) in items {
        assert!(cpu.has_started().is_ok());
        cpu.item.store(ptr::from_mut(item).cast(), SeqCst);
        if cpu.number == 0 {
            own = Some(cpu);
        } else {
            RUNNING.fetch_add(1, SeqCst);
            apic::wake(cpu.apic_id);
        }
    }
    own.into_iter().for_each(job);
    if RUNNING.fetch_sub(1, SeqCst) > 1 {
        apic::sleep();
        while super::loader::serve_other_core() {
            apic::sleep();
        }
    }
    JOB.store(ptr::null_mut(), SeqCst);
}

/// Lets the other cores return from [`Cpu::work`].
pub(super) fn dismiss(cpus: &[Cpu]) {
    let working = cpus.iter().filter(|cpu| cpu.number != 0 && cpu.has_started().is_ok());
    working.for_each(|cpu| apic::wake(cpu.apic_id));
}
