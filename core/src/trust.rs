//! The counters and events that a verification found to be wrong.

mod features;

pub use self::features::FailedFeatures;
use crate::catalog::{Catalog, selector};
use crate::event::{Cache, Code, Event, Generic, Raw, kernel_events};
use crate::verdict::Verdict;
use crate::{Counter, CounterSet};

/// How many events' verdicts on single counters are open at a time. Older ones are settled.
const MAX_OPEN_EVENTS: usize = 12;
const INSTRUCTIONS: Code = Code::Generic(Generic::Instructions);

/// The counters and events that a measurement must avoid or warn about.
///
/// Only failures and withheld events are distrusted. Anything else may simply be unchecked.
///
/// It takes any number of verdicts in a fixed size, and never forgets a failure. With 100 failed
/// events, the chance that it distrusts some other event is under 10⁻¹⁰; with 500, under 10⁻⁵.
/// To judge exactly, with an allocator, keep a [`History`] for each event.
///
/// ```
/// use truecount_core::Counter;
/// use truecount_core::catalog::Catalog;
/// use truecount_core::schedule::Scheduler;
/// use truecount_core::trust::Trust;
/// use truecount_core::verdict::Verdict;
///
/// let catalog = Catalog::PORTABLE;
/// let cycles = catalog.event("cycles")?;
/// let mut trust = Trust::new();
/// trust.record(Verdict::Fail, Some(Counter::General(2)), None);
/// trust.record(Verdict::Fail, None, Some(cycles));
///
/// let scheduler = Scheduler::new(&catalog).avoiding(trust.distrusted_counters());
/// assert!(trust.distrusts(&catalog.event("cpu-cycles:u")?, &catalog));
/// # Ok::<(), truecount_core::event::EventError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Trust {
    broken: CounterSet,
    wrong: CodeFilter,
    features: FailedFeatures,
    instructions: History,
    open: heapless::Vec<(Code, History), MAX_OPEN_EVENTS>,
}

/// The verdicts on one event, and whether they blame the event or some counters.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    passed: CounterSet,
    failed: CounterSet,
    failed_without_counter: bool,
}

impl History {
    const NONE: Self = Self {
        passed: CounterSet::EMPTY,
        failed: CounterSet::EMPTY,
        failed_without_counter: false,
    };

    /// Records one verdict, with the counter that it names.
    pub fn record(&mut self, verdict: Verdict, counter: Option<Counter>) {
        match (verdict, counter) {
            (Verdict::Pass, Some(counter)) => self.passed = self.passed | counter,
            (Verdict::Fail, Some(counter)) => self.failed = self.failed | counter,
            (Verdict::Fail, None) => self.failed_without_counter = true,
            _ => {}
        }
    }

    /// Whether a failure names the event alone, or it failed on a counter and passed on none.
    pub fn is_distrusted(&self) -> bool {
        self.failed_without_counter || (self.passed.is_empty() && !self.failed.is_empty())
    }

    /// The counters that these verdicts blame.
    ///
    /// If the event failed on several counters and passed on none, the event is blamed. Those
    /// counters stay trusted if they count `instructions` exactly.
    pub fn faulty_counters(&self, instructions: &Self) -> CounterSet {
        let event_at_fault = self.passed.is_empty() && self.failed.len() > 1;
        let exact = instructions.passed - instructions.failed;
        if event_at_fault { self.failed - exact } else { self.failed }
    }
}

impl Trust {
    /// Distrusts nothing.
    pub const fn new() -> Self {
        Self {
            broken: CounterSet::EMPTY,
            wrong: CodeFilter::EMPTY,
            features: FailedFeatures::NONE,
            instructions: History::NONE,
            open: heapless::Vec::new(),
        }
    }

    /// Records one verdict, with the counter and the event that it is about.
    pub fn record(&mut self, verdict: Verdict, counter: Option<Counter>, event: Option<Event>) {
        match (verdict, counter, event) {
            (Verdict::Fail, Some(counter), None) => self.broken = self.broken | counter,
            (Verdict::Fail, None, Some(event)) => self.wrong.insert(event.code),
            (Verdict::Pass | Verdict::Fail, Some(_), Some(event)) => {
                self.history(event.code).record(verdict, counter);
            }
            _ => {}
        }
    }

    /// Distrusts an event that a hypervisor withholds, and none of the counters.
    pub fn record_withheld(&mut self, event: Event) {
        self.record(Verdict::Fail, None, Some(event));
    }

    /// Records a failure of that check which names no counter and no event. See [`FailedFeatures`].
    pub fn record_failed_feature(&mut self, check: &str) {
        self.features.record(check);
    }

    fn history(&mut self, code: Code) -> &mut History {
        if code != INSTRUCTIONS && self.open.iter().all(|&(open, _)| open != code) {
            if self.open.is_full() {
                self.settle_oldest();
            }
            self.open.push((code, History::NONE)).ok();
        }
        let open = self.open.iter_mut().find(|(open, _)| *open == code);
        open.map_or(&mut self.instructions, |(_, history)| history)
    }

    fn settle_oldest(&mut self) {
        let Some(&(oldest, history)) = self.open.first() else { return };
        self.open.retain(|&(code, _)| code != oldest);
        self.broken = self.broken | history.faulty_counters(&self.instructions);
        if history.is_distrusted() {
            self.wrong.insert(oldest);
        }
    }

    fn histories(&self) -> impl Iterator<Item = (Code, History)> {
        self.open.iter().copied().chain([(INSTRUCTIONS, self.instructions)])
    }

    /// The counters to avoid. See [`History::faulty_counters`].
    pub fn distrusted_counters(&self) -> CounterSet {
        let faulty = |(_, history): (_, History)| history.faulty_counters(&self.instructions);
        self.histories().map(faulty).fold(self.broken, |all, counters| all | counters)
    }

    /// Whether the event is withheld, uses a failed feature, or failed without passing on any
    /// counter. Equivalent event specs give the same answer, in any ring.
    pub fn distrusts(&self, event: &Event, catalog: &Catalog) -> bool {
        let canonical = |code| catalog.canonical(&Event::new(code)).code;
        let wanted = canonical(event.code);
        let named = kernel_events().map(|(code, _)| code).chain(Cache::all().map(Code::Cache));
        let settled = named.chain([wanted]).filter(|&code| self.wrong.contains(code));
        let open = self.histories().filter(|(_, history)| history.is_distrusted());
        settled.chain(open.map(|(code, _)| code)).any(|code| canonical(code) == wanted)
            || catalog.raw(event).is_some_and(|raw| self.features.affect(raw))
    }
}

/// A Bloom filter of event codes. A list of a whole catalog would not fit on a kernel's stack.
#[derive(Clone, Debug)]
struct CodeFilter([u64; Self::WORDS]);

impl CodeFilter {
    const WORDS: usize = 256;
    const HASHES: u64 = 8;
    const EMPTY: Self = Self([0; Self::WORDS]);

    /// The word and the bit that each hash of the code selects.
    fn positions(code: Code) -> impl Iterator<Item = (usize, u64)> {
        // The finalizer of SplitMix64.
        let mix = |state: u64, word: u64| {
            let state = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
            let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            state ^ state >> 31
        };
        let code = match code {
            Code::Raw(raw) => Code::Raw(Raw { config: raw.config & !selector::CONTROL, ..raw }),
            _ => code,
        };
        let (kind, config) = code.attributes().unwrap_or((u32::MAX, [0; 4]));
        let digest = config.into_iter().fold(mix(0, kind.into()), mix);
        let hashes = (0..Self::HASHES).map(move |round| mix(digest, round));
        hashes.map(|hash| ((hash >> 6) as usize % Self::WORDS, 1 << (hash & 63)))
    }

    fn insert(&mut self, code: Code) {
        // Lookups go by the core's own code, which is one of these.
        if let Code::Generated(encodings) = code {
            return encodings.iter().for_each(|encoding| self.insert(Code::Raw(encoding.raw)));
        }
        Self::positions(code).for_each(|(word, bit)| self.0[word] |= bit);
    }

    fn contains(&self, code: Code) -> bool {
        Self::positions(code).all(|(word, bit)| self.0[word] & bit != 0)
    }
}

impl Default for CodeFilter {
    fn default() -> Self {
        Self::EMPTY
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::Verdict::{Fail, Inconclusive, Pass, Skip};

    const CATALOG: &Catalog = &Catalog::PORTABLE;

    fn event(name: &str) -> Event {
        CATALOG.event(name).unwrap()
    }

    /// Each row is an event and its verdicts on pmc0, pmc1 and so on.
    fn after(rows: &[(&str, &[Verdict])]) -> Trust {
        let mut trust = Trust::new();
        for &(name, verdicts) in rows {
            for (index, &verdict) in (0..).zip(verdicts) {
                trust.record(verdict, Some(Counter::General(index)), Some(event(name)));
            }
        }
        trust
    }

    #[test]
    fn a_generated_event_is_distrusted_under_any_name() {
        use crate::generated::{Cores, Encoding};
        const CODES: &[Encoding] =
            &[Encoding { cores: &[Cores::ALL], raw: Raw::new(0x1085), counters: CounterSet::ALL }];
        let (generated, mut trust) = (Event::new(Code::Generated(CODES)), Trust::new());
        trust.record_withheld(generated);
        let events = [generated, event("r1085"), event("r1086")];
        assert_eq!(events.map(|it| trust.distrusts(&it, CATALOG)), [true, true, false]);
    }

    #[test]
    fn an_event_that_fails_on_one_counter_blames_the_counter() {
        let trust = after(&[("instructions", &[Pass, Pass]), ("branches", &[Pass, Fail])]);
        assert_eq!(trust.distrusted_counters().to_string(), "pmc1");
        assert!(!trust.distrusts(&event("branches"), CATALOG));
    }

    #[test]
    fn an_event_that_fails_on_every_exact_counter_blames_the_event() {
        let trust = after(&[("instructions", &[Pass, Pass]), ("iTLB-misses", &[Fail, Fail])]);
        assert!(trust.distrusted_counters().is_empty());
        assert!(trust.distrusts(&event("iTLB-load-misses:k"), CATALOG));
        assert!(!trust.distrusts(&event("dTLB-load-misses"), CATALOG));
    }

    #[test]
    fn counters_that_all_miscount_instructions_are_all_distrusted() {
        let trust = after(&[("instructions", &[Fail, Fail])]);
        assert_eq!(trust.distrusted_counters().to_string(), "pmc0,pmc1");
    }

    #[test]
    fn what_was_not_verified_is_not_distrusted() {
        let trust = after(&[("cycles", &[Skip, Inconclusive])]);
        assert!(trust.distrusted_counters().is_empty());
        assert!(!trust.distrusts(&event("cycles"), CATALOG));
    }

    fn raw(config: u64) -> Event {
        Event::new(Code::Raw(Raw::new(config)))
    }

    #[test]
    fn hundreds_of_failed_events_leave_the_rest_trusted() {
        let mut trust = Trust::new();
        (1..=500).for_each(|config| trust.record(Fail, None, Some(raw(config))));
        let distrusted = (1..=3000).filter(|&config| trust.distrusts(&raw(config), CATALOG));
        assert!(distrusted.eq(1..=500));
        assert!(!trust.distrusts(&event("cycles"), CATALOG));
        assert!(trust.distrusted_counters().is_empty());
    }

    #[test]
    fn verdicts_on_counters_outlast_hundreds_of_later_ones() {
        let mut trust = after(&[
            ("instructions", &[Pass, Pass, Pass]),
            ("iTLB-misses", &[Fail, Fail, Fail]),
            ("branches", &[Pass, Fail, Pass]),
        ]);
        (1..=500)
            .for_each(|config| trust.record(Pass, Some(Counter::General(0)), Some(raw(config))));
        assert_eq!(trust.distrusted_counters().to_string(), "pmc1");
        let distrusted =
            ["iTLB-misses", "branches", "r1"].map(|name| trust.distrusts(&event(name), CATALOG));
        assert_eq!(distrusted, [true, false, false]);
    }

    #[test]
    fn a_failed_event_is_distrusted_under_its_other_code() {
        let haswell = Catalog::named("haswell").next().unwrap();
        for (failed, asked) in [("branches", "r00c4"), ("r4300c4", "branch-loads:u")] {
            let mut trust = Trust::new();
            trust.record(Fail, None, haswell.event(failed).ok());
            assert!(trust.distrusts(&haswell.event(asked).unwrap(), &haswell));
            assert!(!trust.distrusts(&haswell.event("r010000c4").unwrap(), &haswell));
        }
    }
}
