//! Turns overflows into records.

use truecount_core::trace::{Record, TraceBuffer, Traced};
use truecount_core::{Absence, CounterSet};

use crate::assignment::MAX_EVENTS;
use crate::lbr::Recorder;
use crate::reading::{Entry, Reading};
use crate::register_map::RegisterMap;
use crate::{Fault, Registers};

pub type SamplePeriods = heapless::Vec<SamplePeriod, MAX_EVENTS>;

/// One event's sample period, and when its next sample is due.
#[derive(Clone, Copy, Debug)]
pub struct SamplePeriod {
    pub events: u64,
    /// The total at which the next sample is due. Skid shortens the next period to match.
    pub due: u64,
    /// The fewest events that the counter may be preset to.
    pub shortest: u64,
    /// A preset is a multiple of this power of two.
    pub step: u64,
}

impl SamplePeriod {
    /// How many samples have become due since the last call.
    fn take_due(&mut self, total: u64) -> u64 {
        let periods = total.checked_sub(self.due).and_then(|late| late.checked_div(self.events));
        let due = periods.map_or(0, |periods| periods.saturating_add(1));
        self.due = self.due.saturating_add(due.saturating_mul(self.events));
        due
    }

    /// Presets the stopped counter. A period that is too long for it takes several overflows.
    fn preset(
        &self,
        registers: &impl Registers,
        map: &RegisterMap,
        reading: &mut Reading,
    ) -> Result<(), Fault> {
        let slack = self.step.wrapping_sub(1);
        let wanted = self.due.saturating_sub(reading.total).max(self.shortest);
        let events = wanted.saturating_add(slack).min(map.longest_preset(reading.counter));
        reading.last = (events & !slack).wrapping_neg() & map.mask(reading.counter);
        map.write_count(registers, reading.counter, reading.last)
    }
}

/// The state of a running trace. The three lists are in the order of its events.
pub struct Sampler<'a, 'words> {
    pub map: &'a RegisterMap,
    pub events: &'a [Traced],
    pub entries: &'a mut [Entry],
    pub periods: SamplePeriods,
    pub records: &'a mut TraceBuffer<'words>,
}

impl Sampler<'_, '_> {
    /// Presets the sampled events' counters, and returns them.
    pub fn preset_all(&mut self, registers: &impl Registers) -> Result<CounterSet, Absence> {
        let (mut sampled, mut tallied) = (CounterSet::EMPTY, CounterSet::EMPTY);
        for (entry, period) in self.entries.iter_mut().zip(&self.periods) {
            let reading = entry.as_mut().map_err(|why| *why)?;
            if period.events == 0 {
                tallied = tallied | reading.counter;
            } else if reading.can_overflow() {
                period.preset(registers, self.map, reading)?;
                self.map.observe_preset(registers, reading.counter, reading.last);
                sampled = sampled | reading.counter;
            } else {
                return Err(Absence::NotSupported);
            }
        }
        // Shares are read from the slots counter too, and need it to start at zero.
        if (sampled & tallied).is_empty() { Ok(sampled) } else { Err(Absence::NotSupported) }
    }

    /// Records and reloads the stopped `candidates` that overflowed, and returns how many did.
    pub fn sample(
        &mut self,
        registers: &impl Registers,
        candidates: CounterSet,
        program_counter: u64,
        mut branches: Option<&mut Recorder>,
    ) -> u32 {
        let mut overflows = 0_u32;
        for (traced, position) in self.events.iter().zip(0..u16::MAX) {
            let Some(due) = self.reload(registers, candidates, position) else { continue };
            overflows = overflows.wrapping_add(1);
            if due == 0 {
                continue;
            }
            let mut record = Record::new(position);
            record.program_counter = traced.program_counter.then_some(program_counter);
            if let Some(recorder) = branches.as_mut().filter(|_| traced.last_branches) {
                record.branches = recorder.read(registers);
            }
            self.records.push(&record);
            self.records.count_lost(due - 1);
            if traced.timebase {
                self.tally(registers);
            }
        }
        overflows
    }

    /// If the event's counter overflowed, presets it again and returns how many samples are due.
    fn reload(
        &mut self,
        registers: &impl Registers,
        candidates: CounterSet,
        position: u16,
    ) -> Option<u64> {
        let entry = self.entries.get_mut(usize::from(position))?;
        let period = self.periods.get_mut(usize::from(position))?;
        let reading = entry.as_mut().ok().filter(|reading| candidates.contains(reading.counter))?;
        // This goes by the counter's value, since fixed counter 2 can set its status bit twice.
        let mut reload = || {
            let raw = self.map.read_count(registers, reading.counter)?;
            if !reading.update(self.map, raw, false) {
                return Ok(None);
            }
            let due = period.take_due(reading.total);
            period.preset(registers, self.map, reading).map(|()| Some(due))
        };
        reload().unwrap_or_else(|Fault| {
            *entry = Err(Absence::Faulted);
            None
        })
    }

    /// Records the count of each event that has no period.
    pub fn tally(&mut self, registers: &impl Registers) {
        let entries = self.events.iter().zip(&mut *self.entries).zip(0..u16::MAX);
        for ((_, entry), position) in entries.filter(|((traced, _), _)| traced.period == 0) {
            let Ok(reading) = entry else { continue };
            let (map, counter) = (self.map, reading.counter);
            let mut count = || {
                let overflowed = CounterSet::from_bits(map.status(registers)?).contains(counter);
                if reading.update(map, map.read_count(registers, counter)?, overflowed) {
                    map.clear_status(registers, CounterSet::from(counter).bits())?;
                }
                reading.count(registers, map)
            };
            let mut record = Record::new(position);
            record.tally = count().map_err(|why| *entry = Err(why)).ok();
            if record.tally.is_some() {
                self.records.push(&record);
            }
        }
    }

    /// Counts as lost the samples that became due while the interrupt was masked.
    pub fn count_throttled(&mut self) {
        for (entry, period) in self.entries.iter().zip(&mut self.periods) {
            if let Ok(reading) = entry {
                self.records.count_lost(period.take_due(reading.total));
            }
        }
    }
}
