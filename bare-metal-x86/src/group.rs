//! One group of events on the counters.

use truecount_core::adapter::{Disturbances, EnableFlags};
use truecount_core::event::Event;
use truecount_core::schedule::{Placement, ScheduleError, Scheduler};
use truecount_core::{Absence, Count, CounterSet};

use crate::assignment::{MAX_EVENTS, is_chosen};
use crate::program::{counters_of, global_bits};
use crate::reading::{Entry, Reading};
use crate::register_map::{SLOTS, rdpmc_index};
use crate::{Driver, Registers, msr};

/// Events that are programmed, and count between [`start`](Self::start) and [`stop`](Self::stop).
///
/// Counts add up over all such regions. Dropping the group frees the counters.
#[derive(Debug)]
pub struct Group<'a, R: Registers> {
    pub(crate) driver: &'a mut Driver<R>,
    pub(crate) entries: heapless::Vec<Entry, MAX_EVENTS>,
    running: bool,
    smi_count: Option<u64>,
}

/// An event to program, and whether its overflow raises an interrupt.
pub type Request<'a> = (&'a Event, bool);

/// Gives the request at each position of a group.
pub type Requests<'f, 'a> = &'f dyn Fn(usize) -> Option<Request<'a>>;

impl<R: Registers> Driver<R> {
    /// Programs up to 32 events, zeroed and stopped. Use it for code that can run only once.
    ///
    /// An event that this core cannot count at all is absent when read, and does not affect the
    /// others. The error says why the rest do not fit on the counters together.
    pub fn open(&mut self, events: &[Event]) -> Result<Group<'_, R>, ScheduleError> {
        self.begin();
        self.open_requests(events.len(), &|at| Some((events.get(at)?, false)))
    }

    pub(crate) fn open_requests(
        &mut self,
        length: usize,
        requests: Requests<'_, '_>,
    ) -> Result<Group<'_, R>, ScheduleError> {
        let mut entries = heapless::Vec::new();
        let too_many = ScheduleError::TooManyEvents { max: MAX_EVENTS };
        entries.resize(length, Err(Absence::NotCounted)).map_err(|_| too_many)?;
        let smi_count = self.smi_count();
        self.program_group::<false>(requests, &mut entries)?;
        Ok(Group { driver: self, entries, running: false, smi_count })
    }

    /// Programs the request of each entry, zeroed and stopped. If it fails, it has written nothing.
    ///
    /// `PLAIN` says that they are of a plain `EventSet`, and leaves out the code for all others.
    pub(crate) fn program_group<const PLAIN: bool>(
        &mut self,
        requests: Requests<'_, '_>,
        entries: &mut [Entry],
    ) -> Result<(), ScheduleError> {
        let mut countable = 0;
        for (entry, at) in entries.iter_mut().zip(0..MAX_EVENTS) {
            match requests(at).map(|(event, _)| self.check_countable::<PLAIN>(event)) {
                Some(Err(why)) => *entry = Err(why),
                _ => countable |= 1 << at,
            }
        }
        let event_at = |at| Some(requests(at).filter(|_| is_chosen(countable, at))?.0);
        let scheduler = Scheduler::<PLAIN>::on(&self.catalog, self.trusted());
        scheduler.place_each(entries.len(), &event_at, &mut |at, placement| {
            if let (Some(entry), Some(request)) = (entries.get_mut(at), requests(at)) {
                *entry = self.prepare(&placement, request);
            }
        })
    }

    fn prepare(&mut self, placement: &Placement, (event, interrupt): Request<'_>) -> Entry {
        let mut flags = EnableFlags::COUNTING;
        flags.interrupt = interrupt;
        self.program(placement, event.modifiers, flags)?;
        if !self.is_programmed(placement.counter)? {
            return Err(Absence::NotCounted);
        }
        // AMD's manuals say to write the upper half of a merged pair first.
        let upper_half = counters_of(placement) - placement.counter;
        for counter in upper_half.iter().chain([placement.counter]) {
            self.map.observe_preset(&self.registers, counter, 0);
            self.map.write_count(&self.registers, counter, 0)?;
        }
        // PERF_METRICS is zeroed after the slots, as in Linux's `icl_set_topdown_event_period`.
        if placement.counter == SLOTS && self.map.has_perf_metrics {
            self.registers.write_msr(msr::PERF_METRICS, 0)?;
        }
        self.map.clear_status(&self.registers, global_bits(placement))?;
        Ok(Reading::new(placement))
    }

    /// Updates the totals. A status bit means a full wrap only for the counters in `from_zero`,
    /// since the others were preset to overflow.
    pub(crate) fn update(&self, entries: &mut [Entry], from_zero: CounterSet, running: bool) {
        let Self { registers, map, .. } = self;
        if entries.iter().all(Result::is_err) {
            return;
        }
        let overflowed = CounterSet::from_bits(map.status(registers).unwrap_or(0)) & from_zero;
        let mut wrapped = CounterSet::EMPTY;
        for entry in &mut *entries {
            let Ok(reading) = entry else { continue };
            let counter = reading.counter;
            // RDPMC is quicker, which matters while the read itself is being counted.
            let raw = if running {
                registers.read_pmc(rdpmc_index(counter))
            } else {
                map.read_count(registers, counter)
            };
            match raw.map(|raw| reading.update(map, raw, overflowed.contains(counter))) {
                Ok(true) => wrapped = wrapped | counter,
                Ok(false) => {}
                Err(fault) => *entry = Err(fault.into()),
            }
        }
        if map.clear_status(registers, wrapped.bits()).is_err() {
            // The next read would count the same overflow twice.
            entries.fill(Err(Absence::Faulted));
        }
    }
}

impl<R: Registers> Group<'_, R> {
    /// Starts counting.
    #[inline(always)]
    pub fn start(&mut self) {
        self.running = true;
        self.driver.enables.start(&self.driver.registers);
    }

    /// Stops counting.
    #[inline(always)]
    pub fn stop(&mut self) {
        self.driver.enables.stop(&self.driver.registers);
        self.running = false;
    }

    /// Counts while `work` runs. The compiler may move pure arithmetic out of it, unless its
    /// inputs and result pass through [`core::hint::black_box`].
    #[inline(always)]
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.running = false;
        self.driver.enables.around(&self.driver.registers, work)
    }

    /// Writes each event's count so far to its position in `counts`. Counting may go on.
    ///
    /// Counts are 64 bits wide, and right as long as fewer than 2^width events come between two
    /// reads: at 48 bits, a day of cycles. A share of the top-down slots is absent once 2^width
    /// slots have passed in all.
    pub fn read(&mut self, counts: &mut [Count]) {
        self.read_into(counts.iter_mut());
    }

    /// What may have disturbed the counts since the group was opened.
    ///
    /// Counts taken across an SMI may include time in which the group was stopped: by Intel's
    /// manual, a core that froze its counters for SMM enables all of them on the way out.
    pub fn disturbances(&self) -> Disturbances {
        self.driver.disturbances_since(self.smi_count)
    }

    pub(crate) fn read_into<'c>(&mut self, counts: impl Iterator<Item = &'c mut Count>) {
        self.driver.update(&mut self.entries, CounterSet::ALL, self.running);
        self.write_counts(counts);
    }

    /// Writes each event's count as of the last update.
    pub(crate) fn write_counts<'c>(&self, counts: impl Iterator<Item = &'c mut Count>) {
        let Driver { registers, map, .. } = &*self.driver;
        for (entry, count) in self.entries.iter().zip(counts) {
            let total = entry.and_then(|reading| reading.count(registers, map));
            *count = total.map_or_else(Count::Absent, Count::Measured);
        }
    }
}

impl<R: Registers> Drop for Group<'_, R> {
    fn drop(&mut self) {
        self.driver.release();
    }
}
