//! A whole run: which checks, in which order, and what their verdicts add up to.

use core::fmt::Display;
use core::ops::AddAssign;

use truecount_core::event::Ring;
use truecount_core::verdict::{Report, Verdict};

use crate::session::Log;
use crate::{Check, Finding, Session};

const MAX_CHECKS: usize = 96;

/// The checks to run on each CPU. The `truecount` command, the bring-up image and the C library
/// all run one.
#[derive(Clone)]
pub struct Suite<'a> {
    own: &'a [Check<'a>],
    chosen: heapless::Vec<&'a Check<'a>, MAX_CHECKS>,
    pub(crate) should_stop: &'a dyn Fn() -> bool,
}

/// Why a [`Suite`] cannot be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SuiteError<'n> {
    /// No check has this name.
    #[error("there is no check `{0}`")]
    Unknown(&'n str),
    /// The caller has too many checks of its own.
    #[error("a suite holds at most {MAX_CHECKS} checks")]
    TooMany,
}

impl<'a> Suite<'a> {
    /// The checks with these names, in any case, each once. With no names it is every built-in
    /// check for the platform, and then the caller's `own`, which may replace built-in ones.
    ///
    /// `ring` is the adapter's [`workload_ring`](truecount_core::adapter::Pmu::workload_ring).
    /// Under an operating system, checks run in the order in which they are named. On bare metal
    /// they keep the built-in order, since later checks avoid the counters that earlier ones have failed.
    pub fn new<'n>(
        ring: Ring,
        own: &'a [Check<'a>],
        names: impl IntoIterator<Item = &'n str>,
    ) -> Result<Self, SuiteError<'n>> {
        let mut suite = Self { own, chosen: heapless::Vec::new(), should_stop: &|| false };
        names.into_iter().try_for_each(|name| suite.add(name))?;
        let known = || Check::BUILT_IN.iter().chain(own);
        if suite.chosen.is_empty() {
            let mut suitable = known().filter(|check| check.runs_in(ring));
            suitable.try_for_each(|check| suite.add(check.name)).or(Err(SuiteError::TooMany))?;
        } else if ring == Ring::Kernel {
            suite.chosen.sort_unstable_by_key(|check| known().position(|it| it.name == check.name));
        }
        Ok(suite)
    }

    /// Leaves out the checks with these names. They give no outcome.
    pub fn without<'n>(
        mut self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Result<Self, SuiteError<'n>> {
        for name in names {
            let unwanted = Check::find(name, self.own).ok_or(SuiteError::Unknown(name))?;
            self.chosen.retain(|check| check.name != unwanted.name);
        }
        Ok(self)
    }

    /// Asks `should_stop` before each check, and ends the run once it says so.
    #[must_use]
    pub fn until(self, should_stop: &'a dyn Fn() -> bool) -> Self {
        Self { should_stop, ..self }
    }

    /// The checks, in the order in which they run.
    pub fn checks(&self) -> &[&'a Check<'a>] {
        &self.chosen
    }

    /// Runs the checks on the session's CPU, and gives the tally of the session so far.
    pub fn run<'s>(&self, session: &mut Session<'s>) -> Tally
    where
        'a: 's,
    {
        self.run_requiring(session, |_| false)
    }

    /// Likewise, but the run cannot pass if a required check neither passes nor fails.
    pub fn run_requiring<'s>(
        &self,
        session: &mut Session<'s>,
        is_required: impl Fn(&str) -> bool,
    ) -> Tally
    where
        'a: 's,
    {
        let mut fell_short = false;
        for check in self.chosen.iter().take_while(|_| !(self.should_stop)()) {
            let before = session.log.tally.judged();
            session.run(check);
            fell_short |= is_required(check.name) && session.log.tally.judged() == before;
        }
        Tally { fell_short: fell_short || (self.should_stop)(), ..session.log.tally }
    }

    /// Reports every check as skipped, as for a CPU that cannot be reached. It needs no adapter.
    pub fn skip(&self, report: &mut dyn Report, why: impl Display) -> Tally {
        let mut log = Log::new(report);
        self.chosen.iter().for_each(|check| log.skip(check, Finding::skip(&why)));
        log.tally
    }

    fn add<'n>(&mut self, name: &'n str) -> Result<(), SuiteError<'n>> {
        let check = Check::find(name, self.own).ok_or(SuiteError::Unknown(name))?;
        if self.chosen.iter().any(|chosen| chosen.name == check.name) {
            return Ok(());
        }
        self.chosen.push(check).map_err(|_| SuiteError::TooMany)
    }
}

crate::debug_by_field!(Suite, chosen);

/// How many outcomes had each verdict. The tallies of several CPUs add up with `+=`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Tally {
    counts: [u32; 4],
    /// The skips that are surveyed events with no known answer, which some workload moved.
    pub(crate) responded: u32,
    pub(crate) fell_short: bool,
}

impl Tally {
    /// Counts one more outcome.
    pub fn record(&mut self, verdict: Verdict) {
        self.counts[verdict as usize] += 1;
    }

    /// How many outcomes had this verdict.
    pub fn count(&self, verdict: Verdict) -> u32 {
        self.counts[verdict as usize]
    }

    /// How many outcomes say something about a counter or an event.
    pub(crate) fn judged(&self) -> u32 {
        self.count(Verdict::Pass) + self.count(Verdict::Fail) + self.responded
    }

    /// The verdict on the whole run. If nothing failed, it is still inconclusive when nothing
    /// passed or responded, a required check gave no verdict, or the run was stopped early.
    pub fn verdict(&self) -> Verdict {
        match (self.count(Verdict::Fail), self.count(Verdict::Pass) + self.responded) {
            (1.., _) => Verdict::Fail,
            (0, 1..) if !self.fell_short => Verdict::Pass,
            _ => Verdict::Inconclusive,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(sum, count)| *sum += count);
        self.responded += other.responded;
        self.fell_short = self.fell_short || other.fell_short;
    }
}
