//! Counters that own their driver, and run until they are closed.

use truecount_core::Absence;
use truecount_core::adapter::Disturbances;
use truecount_core::event::Event;
use truecount_core::generated::Processor;
use truecount_core::schedule::{EventSet, ScheduleError};

use crate::assignment::MAX_EVENTS;
use crate::reading::{Entry, Reading};
use crate::register_map::{SLOTS, rdpmc_index};
use crate::snapshot::Stamp;
use crate::{Counts, Driver, Registers, Snapshot, msr};

/// `N` events that count on one CPU from [`open`](Self::open) until they are dropped.
///
/// They borrow nothing, so a kernel can open them at boot, keep them in per-CPU data, and take a
/// [`snapshot`](Self::snapshot) at each context switch. Like the [`Driver`], they must stay on
/// their CPU. Close them before a suspend or anything else that resets the PMU.
#[derive(Debug)]
pub struct Counters<R: Registers, const N: usize> {
    tallies: [Tally; N],
    stamp: Stamp<N>,
    /// Updates the totals where RDPMC is not enough, or where no event has a counter to read.
    read_otherwise: Option<fn(&mut Self)>,
    entries: [Entry; N],
    smi_count: Option<u64>,
    driver: Driver<R>,
}

/// What a snapshot needs of one event.
#[derive(Clone, Copy, Debug)]
struct Tally {
    /// The counter started at 0, so the bits under `mask` are its value at the last snapshot.
    total: u64,
    /// 0 for an event that RDPMC does not give. It reads another's counter, which saves a branch.
    mask: u64,
    index: u32,
}

/// Repeats a statement for each position below `N`. Firmware is built for size, which keeps loops.
macro_rules! unrolled {
    ($at:ident => $statement:expr) => {
        unrolled!($at => $statement; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)
    };
    ($at:ident => $statement:expr; $($position:literal)*) => {{
        const { assert!([$($position),*].len() == MAX_EVENTS) };
        $(if const { $position < N } {
            let $at: usize = $position;
            $statement;
        })*
    }};
}

impl<R: Registers, const N: usize> Counters<R, N> {
    /// Programs up to 32 events, and starts them. `events` is an array of
    /// [`Generic`](crate::Generic) or of [`Event`](crate::Event), or a generated `EVENT_SET`.
    ///
    /// An event that this core cannot count at all is absent from every count, and does not affect
    /// the others. The error says why the rest do not fit on the counters together.
    #[inline(always)]
    pub fn open(driver: Driver<R>, events: impl Into<EventSet<N>>) -> Result<Self, ScheduleError> {
        const { assert!(N <= MAX_EVENTS, "over 32 events: use `Pmu::measure`, or fewer metrics") };
        let mut counters = Self {
            tallies: [Tally { total: 0, mask: 0, index: 0 }; N],
            stamp: Stamp::unique(),
            read_otherwise: Some(|_| {}),
            entries: [Err(Absence::NotCounted); N],
            smi_count: None,
            driver,
        };
        // This is inlined, so that for a constant set the compiler drops the other branch.
        let events = events.into();
        match events.is_plain() {
            true => counters.start::<true>(events.events())?,
            false => counters.start::<false>(events.events())?,
        }
        Ok(counters)
    }

    #[inline(never)] // Inlining it makes firmware larger.
    fn start<const PLAIN: bool>(&mut self, events: &[Event; N]) -> Result<(), ScheduleError> {
        let driver = &mut self.driver;
        if PLAIN {
            driver.reset()
        } else {
            driver.begin()
        }
        self.smi_count = driver.smi_count();
        driver.program_group::<PLAIN>(&|at| Some((events.get(at)?, false)), &mut self.entries)?;

        let readings = || self.entries.iter().filter_map(|entry| entry.as_ref().ok());
        let has_shares = !PLAIN && readings().any(Reading::is_slot_share);
        let first = readings().next().map(|reading| rdpmc_index(reading.counter));
        for at in 0..N {
            let tally = &mut self.tallies[at];
            tally.index = first.unwrap_or(0);
            match &self.entries[at] {
                Ok(reading) if has_shares && reading.counter == SLOTS => {}
                Ok(it) => {
                    (tally.mask, tally.index) = (it.mask(&driver.map), rdpmc_index(it.counter))
                }
                Err(why) => self.stamp.absent[at] = Some(*why),
            }
        }
        if first.is_some() {
            self.read_otherwise = if has_shares { Some(Self::read_with_shares) } else { None };
        }
        driver.enables.observe(&driver.registers);
        driver.enables.start(&driver.registers);
        Ok(())
    }

    /// The totals so far. Subtract an earlier snapshot from it to get the [`Counts`] in between.
    ///
    /// It takes one RDPMC for each event and stops no counter, unless some are shares of the
    /// top-down slots. RDPMC does not serialize, so a count's edges are sharp only to within the
    /// instructions in flight. Take a snapshot at least once in 2^width events: at 48 bits, a day
    /// of cycles.
    #[inline(always)]
    pub fn snapshot(&mut self) -> Snapshot<N> {
        match self.read_otherwise {
            Some(read) => read(self),
            None => unrolled!(at => self.read(at)),
        }
        let mut totals = [0; N];
        unrolled!(at => totals[at] = self.tallies[at].total);
        Snapshot { totals, stamp: self.stamp }
    }

    #[inline(always)]
    fn read(&mut self, at: usize) {
        let tally = &mut self.tallies[at];
        match self.driver.registers.read_pmc(tally.index) {
            Ok(now) => {
                tally.total = tally.total.wrapping_add(now.wrapping_sub(tally.total) & tally.mask);
            }
            Err(fault) if tally.mask != 0 => self.stamp.absent[at] = Some(fault.into()),
            Err(_) => {}
        }
    }

    fn read_with_shares(&mut self) {
        self.driver.enables.stop(&self.driver.registers);
        self.take_slots();
        (0..N).for_each(|at| self.read(at));
        self.driver.enables.start(&self.driver.registers);
    }

    /// A share has only eight bits, so the difference of two says nothing of a short interval. As
    /// in Linux's `intel_update_topdown_event`, each interval starts the slots from zero.
    fn take_slots(&mut self) {
        let Driver { registers, map, .. } = &self.driver;
        let slots = map.read_count(registers, SLOTS).map(|slots| slots & map.mask(SLOTS));
        let mut counts = [Ok(0); N];
        for (entry, count) in self.entries.iter().zip(&mut counts) {
            if let Ok(reading @ Reading { counter: SLOTS, .. }) = entry {
                let slots = slots.map_err(Absence::from);
                *count = slots.and_then(|total| reading.with_total(total).count(registers, map));
            }
        }
        let zeroed = map.write_count(registers, SLOTS, 0);
        let zeroed = zeroed.and(registers.write_msr(msr::PERF_METRICS, 0));
        for (at, count) in counts.into_iter().enumerate() {
            match count {
                Ok(count) => self.tallies[at].total = self.tallies[at].total.wrapping_add(count),
                Err(why) => self.stamp.absent[at] = Some(why),
            }
            if let (Err(fault), Ok(Reading { counter: SLOTS, .. })) = (zeroed, &self.entries[at]) {
                self.stamp.absent[at] = Some(fault.into());
            }
        }
    }

    /// The counts of `work`, and of one snapshot. The compiler may move pure arithmetic out of it,
    /// unless its inputs and result pass through [`core::hint::black_box`].
    #[inline]
    pub fn measure(&mut self, work: impl FnOnce()) -> Counts<N> {
        // `snapshot` is always inlined. With a closure, a build for size has only one copy of it.
        let mut snapshot = || self.snapshot();
        let before = snapshot();
        work();
        snapshot() - before
    }

    /// The model and core type, by which a generated `evaluate_on` picks its formulas.
    pub fn processor(&self) -> Processor {
        self.driver.catalog.processor()
    }

    /// What may have disturbed the counts since they were opened.
    pub fn disturbances(&self) -> Disturbances {
        self.driver.disturbances_since(self.smi_count)
    }

    /// The driver, for its catalog and errata.
    pub fn driver(&self) -> &Driver<R> {
        &self.driver
    }

    /// Frees the counters, and gives the driver back.
    pub fn close(mut self) -> Driver<R> {
        self.driver.release();
        self.driver
    }
}
