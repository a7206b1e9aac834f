//! The names in a recording, each of which its rows share.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::clocks::Clock;
use crate::Text;

/// They are forgotten at this number, since threads and cgroups come and go.
const MAX_NAMES: usize = 1 << 16;

/// What is known of an event from its name and its earlier rows.
struct Event {
    clock: Option<Clock>,
    unit: Text,
}

#[derive(Default)]
pub struct Names {
    all: HashSet<Text>,
    /// In the order in which they first came.
    events: IndexMap<Text, Event, RandomState>,
    /// The index of the last row's event.
    latest: usize,
}

/// `==` for short names, which a call of `memcmp` would take longer to compare.
#[inline(always)]
pub fn is_equal(a: &str, b: &str) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        text.first_chunk().zip(text.last_chunk())
    }
    let (a, b) = (a.as_bytes(), b.as_bytes());
    match a.len() {
        length if length != b.len() => false,
        0 => true,
        4..8 => ends::<4>(a) == ends(b),
        8..=16 => ends::<8>(a) == ends(b),
        _ => a == b,
    }
}

impl Names {
    pub fn all(&self) -> &HashSet<Text> {
        &self.all
    }

    pub fn shared(&mut self, name: &str) -> Text {
        if let Some(known) = self.all.get(name) {
            return known.clone();
        }
        if self.all.len() >= MAX_NAMES {
            self.all.clear();
        }
        let name = Text::from(name);
        self.all.insert(name.clone());
        name
    }

    /// Selects the event of a new row, and says whether it is a clock.
    #[inline(always)]
    pub fn select(&mut self, name: &str) -> Option<Clock> {
        // perf repeats an event for each scope, or goes through the events in a fixed order.
        let is_at = |at| self.events.get_index(at).is_some_and(|(it, _)| is_equal(it, name));
        if !is_at(self.latest) {
            self.latest = if is_at(self.latest + 1) { self.latest + 1 } else { self.find(name) };
        }
        self.events[self.latest].clock
    }

    pub fn selected(&self) -> &Text {
        self.events.get_index(self.latest).expect("an event was selected").0
    }

    fn find(&mut self, name: &str) -> usize {
        if self.events.len() >= MAX_NAMES {
            self.events.clear();
        }
        let (name, clock) = (self.shared(name), || Clock::of(name));
        let entry = self.events.entry(name);
        let index = entry.index();
        entry.or_insert_with(|| Event { clock: clock(), unit: Text::default() });
        index
    }

    /// The selected event, and this unit.
    #[inline(always)]
    pub fn with_unit(&mut self, unit: &str) -> (&Text, &Text) {
        if !is_equal(&self.events[self.latest].unit, unit) {
            self.events[self.latest].unit = self.shared(unit);
        }
        let (name, event) = self.events.get_index(self.latest).expect("an event was selected");
        (name, &event.unit)
    }
}
