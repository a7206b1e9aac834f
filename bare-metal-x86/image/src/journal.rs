//! The MSR writes of the running check, from which a failure takes those behind it.

use truecount_core::{Counter, CounterSet};
use truecount_x86::SetUp;

/// Enough for a survey's batch on every counter. Past it, the oldest are forgotten.
const MAX_ENTRIES: usize = 1024;
/// A failure gives its last writes, and at most this many.
const MAX_SHOWN: usize = 24;

/// A write, and the counter and event that it was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    counter: Counter,
    code: Option<u64>,
    address: u32,
    value: u64,
}

/// Each distinct write, in the order in which they were last made.
#[derive(Debug, Default)]
pub struct Journal {
    /// Each has the number of outcomes that came before it.
    entries: heapless::Vec<(Entry, u32), MAX_ENTRIES>,
    outcomes: u32,
    /// The counters of the measurement that is being set up, and their events.
    selected: heapless::LinearMap<Counter, u64, 48>,
    has_started: bool,
    current: Option<Counter>,
}

impl Journal {
    /// An empty one.
    pub const fn new() -> Self {
        Self {
            entries: heapless::Vec::new(),
            outcomes: 0,
            selected: heapless::LinearMap::new(),
            has_started: false,
            current: None,
        }
    }

    /// Forgets the last check.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.selected.clear();
    }

    /// Takes a step from the driver.
    pub fn observe(&mut self, step: SetUp) {
        match step {
            SetUp::Select(counter, code) => {
                if core::mem::take(&mut self.has_started) {
                    self.selected.clear();
                }
                self.selected.insert(counter, code).ok();
                self.current = Some(counter);
            }
            SetUp::Preset(counter) => self.current = Some(counter),
            SetUp::Write(address, value) => {
                self.add(self.current.into_iter().collect(), address, value)
            }
            SetUp::Start(address, value) => {
                self.has_started = true;
                self.add(self.selected.keys().copied().collect(), address, value);
            }
            _ => {}
        }
    }

    fn add(&mut self, counters: CounterSet, address: u32, value: u64) {
        for counter in counters.iter() {
            let entry =
                Entry { counter, code: self.selected.get(&counter).copied(), address, value };
            // A series repeats its last few writes, so the search is short.
            let same = self.entries.iter().rposition(|(known, _)| *known == entry);
            if let Some(position) = same.or(self.entries.is_full().then_some(0)) {
                self.entries.remove(position);
            }
            self.entries.push((entry, self.outcomes)).ok();
        }
    }

    /// Marks an outcome. The writes after it belong to a later one.
    pub fn conclude(&mut self) {
        self.outcomes += 1;
    }

    /// The latest writes for that counter and for the event with that code, as far as each is known.
    pub fn behind(
        &self,
        counter: Option<Counter>,
        code: Option<u64>,
    ) -> heapless::Vec<(u32, u64), MAX_SHOWN> {
        let newest_first = self.entries.iter().rev();
        let on = |counter: Option<Counter>| {
            newest_first.clone().filter(move |(it, _)| counter.is_none_or(|own| own == it.counter))
        };
        // A fixed counter has no code, or another one than the event has on a general counter.
        let with_code = on(counter).find(|(entry, _)| code.is_some() && entry.code == code);
        let (counter, code) = with_code.map_or((counter, None), |(it, _)| (Some(it.counter), code));
        let mut matching =
            on(counter).filter(|(it, _)| code.is_none() || it.code == code).peekable();
        let latest = matching.peek().map(|&&(_, outcomes)| outcomes);
        let mut writes = heapless::Vec::new();
        for (entry, _) in matching.take_while(|&&(_, outcomes)| Some(outcomes) == latest) {
            if !writes.contains(&(entry.address, entry.value)) {
                writes.push((entry.address, entry.value)).ok();
            }
        }
        writes.reverse();
        writes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measure(journal: &mut Journal, events: &[(u8, u64)]) {
        for &(index, code) in events {
            journal.observe(SetUp::Select(Counter::General(index), code));
            journal.observe(SetUp::Write(0x186 + u32::from(index), 0x42_0000 | code));
        }
        journal.observe(SetUp::Start(0x38f, events.iter().map(|(index, _)| 1 << index).sum()));
    }

    #[test]
    fn a_failure_gets_its_own_setup_and_not_that_of_a_later_control() {
        let mut journal = Journal::new();
        measure(&mut journal, &[(1, 0xc5), (2, 0xc5)]);
        journal.conclude();
        for events in [(2, 0xc5), (2, 0xc5), (2, 0xc0), (3, 0xc5)] {
            measure(&mut journal, &[events]);
        }
        let pmc2 = Some(Counter::General(2));
        assert_eq!(journal.behind(pmc2, Some(0xc5)), [(0x188, 0x42_00c5), (0x38f, 4)]);
        assert_eq!(journal.behind(None, Some(0xc0)), [(0x188, 0x42_00c0), (0x38f, 4)]);
        assert_eq!(
            journal.behind(pmc2, None),
            [(0x188, 0x42_00c5), (0x188, 0x42_00c0), (0x38f, 4)]
        );
    }

    #[test]
    fn counters_that_were_measured_together_keep_their_writes_past_other_outcomes() {
        let mut journal = Journal::new();
        measure(&mut journal, &[(1, 0xc0), (2, 0xc0)]);
        journal.conclude();
        assert_eq!(
            journal.behind(Some(Counter::General(2)), None),
            [(0x188, 0x42_00c0), (0x38f, 6)]
        );
        assert_eq!(journal.behind(Some(Counter::General(0)), None), []);
    }
}
