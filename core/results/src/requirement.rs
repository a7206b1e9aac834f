//! What a run must have verified to succeed.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use indexmap::IndexMap;

use crate::locations::ranges;
use crate::{Check, Error, SurveyedEvent, Verdict, Verification};

/// The checks whose pass shows that a counter gives a right answer.
const KNOWN_ANSWER: [&str; 4] = ["instructions", "cycles", "branches", "agreement"];

/// Something that must be verified on every CPU that was checked. See [`Verification::require`].
///
/// It parses from the words of `--require`: `hardware`, `cycles`, `general=4`, `fixed=3`, `width=48`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Requirement {
    /// Any hardware counter passed a check.
    Hardware,
    /// The check with this name ran, and passed on every counter.
    Check(String),
    /// At least this many general counters counted correctly.
    General(usize),
    /// At least this many fixed counters counted correctly. Only a bare-metal run can show it.
    Fixed(usize),
    /// Every counter has at least this many bits. Only a bare-metal run can show it.
    Width(usize),
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_ascii_lowercase();
        match text.split_once('=').map(|(name, number)| (name, number.parse())) {
            None if text == "hardware" => Ok(Self::Hardware),
            None if !text.is_empty() => Ok(Self::Check(text)),
            Some(("general", Ok(count @ 1..))) => Ok(Self::General(count)),
            Some(("fixed", Ok(count @ 1..))) => Ok(Self::Fixed(count)),
            Some(("width", Ok(bits @ 1..=64))) => Ok(Self::Width(bits)),
            _ => Err(Error::Requirement),
        }
    }
}

impl Verification {
    /// Adds each requirement that is not met to [`unmet`](Self::unmet), so that the run cannot pass.
    pub fn require(&mut self, requirements: &[Requirement]) {
        if requirements.is_empty() {
            return;
        }
        let surveyed = Vec::from_iter(self.events.iter().map(SurveyedEvent::as_check));
        let mut by_cpu = BTreeMap::<_, Vec<&Check>>::new();
        for check in self.checks.iter().chain(&surveyed) {
            by_cpu.entry(check.cpu).or_default().push(check);
        }
        // A row about the whole run, such as why a log was cut short, does not count as a CPU.
        if by_cpu.keys().any(Option::is_some) {
            by_cpu.remove(&None);
        } else {
            by_cpu.entry(None).or_default();
        }
        let unmet = requirements.iter().flat_map(|requirement| {
            by_cpu.iter().filter_map(|(&cpu, checks)| Some((requirement.unmet(checks)?, cpu)))
        });
        for unmet in with_cpus(unmet) {
            if !self.unmet.contains(&unmet) {
                self.unmet.push(unmet);
            }
        }
    }

    /// Whoever names a check has asked for its verdict on each CPU, though it may skip some of its
    /// parts. `named` gives the name by which an outcome was asked for, if it was.
    pub fn require_verdicts(&mut self, named: impl Fn(&Check) -> Option<&String>) {
        let is_judged = |check: &Check| matches!(check.verdict, Verdict::Pass | Verdict::Fail);
        // With no verdict at all, the run cannot pass as it is.
        if !self.checks.iter().any(is_judged) && !self.has_success() {
            return;
        }
        let mut judged = BTreeMap::<_, bool>::new();
        for (name, check) in self.checks.iter().filter_map(|check| Some((named(check)?, check))) {
            *judged.entry((name, check.cpu)).or_default() |= is_judged(check);
        }
        let unjudged = judged.into_iter().filter(|(_, is_judged)| !is_judged);
        let unmet = with_cpus(unjudged.map(|((name, cpu), _)| (name.clone(), cpu)));
        self.unmet.extend(unmet);
    }
}

/// Each description once, with all the CPUs that it is about.
fn with_cpus(unmet: impl Iterator<Item = (String, Option<u32>)>) -> Vec<String> {
    let mut cpus = IndexMap::<_, BTreeSet<u32>>::new();
    unmet.for_each(|(what, cpu)| cpus.entry(what).or_default().extend(cpu));
    let described = cpus.into_iter().map(|(what, cpus)| match Vec::from_iter(cpus)[..] {
        [] => what,
        [cpu] => format!("{what} on CPU {cpu}"),
        ref cpus => format!("{what} on CPUs {}", ranges(cpus)),
    });
    described.collect()
}

impl Requirement {
    /// Describes the requirement if one CPU's checks do not meet it.
    fn unmet(&self, checks: &[&Check]) -> Option<String> {
        let passed = |check: &&Check| check.verdict == Verdict::Pass;
        let named = |kind| verified_counters(checks).filter(|name| name.starts_with(kind)).count();
        let at_least = |kind: &str, wanted: usize, found: usize| {
            (found < wanted).then(|| format!("{kind}={wanted} ({})", shortfall(checks, found)))
        };
        match self {
            Self::Hardware => {
                let met = checks.iter().any(|check| check.hardware && passed(check));
                (!met).then(|| "hardware".to_owned())
            }
            Self::Check(name) => {
                let named = || checks.iter().filter(|check| check.name.eq_ignore_ascii_case(name));
                (named().count() == 0 || !named().all(passed)).then(|| name.clone())
            }
            Self::General(count) => at_least("general", *count, named("pmc").max(capacity(checks))),
            Self::Fixed(count) => at_least("fixed", *count, named("fixed")),
            Self::Width(bits) => at_least("width", *bits, narrowest_width(checks)),
        }
    }
}

/// A figure of a check, which counts only if the check passed.
fn verified_figure(check: &Check, name: &str) -> usize {
    let figure = check.values.get(name).copied().flatten();
    figure.filter(|_| check.verdict == Verdict::Pass).map_or(0, |figure| figure as usize)
}

/// How many general counters counted correctly at once. Linux does not say which they were.
fn capacity(checks: &[&Check]) -> usize {
    checks.iter().map(|check| verified_figure(check, "general_counters")).max().unwrap_or(0)
}

/// The counters that gave a known answer and failed nothing.
fn verified_counters<'a>(checks: &[&'a Check]) -> impl Iterator<Item = &'a str> {
    let counters = |keep: fn(&Check) -> bool| -> BTreeSet<_> {
        checks.iter().filter_map(|check| check.counter.as_deref().filter(|_| keep(check))).collect()
    };
    let proven =
        counters(|check| check.verdict == Verdict::Pass && KNOWN_ANSWER.contains(&&*check.name));
    (&proven - &counters(|check| check.verdict == Verdict::Fail)).into_iter()
}

/// The smallest verified width among the counters on which the `width` check ran.
fn narrowest_width(checks: &[&Check]) -> usize {
    let tried =
        checks.iter().filter(|check| check.name == "width" && check.verdict != Verdict::Skip);
    tried.map(|check| verified_figure(check, "width_bits")).min().unwrap_or(0)
}

fn shortfall(checks: &[&Check], found: usize) -> String {
    if found > 0 || checks.iter().any(|check| check.counter.is_some()) {
        format!("{found} verified")
    } else {
        "none verified; only a bare-metal run can identify counters".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Verdict::{Fail, Inconclusive, Pass, Skip};

    fn on(cpu: u32, counter: &str, name: &str, verdict: Verdict) -> Check {
        let values = [("width_bits".to_owned(), Some(48.0))].into();
        let (cpu, counter) = (Some(cpu), Some(counter.to_owned()));
        Check { cpu, counter, hardware: true, values, ..Check::new(name, verdict) }
    }

    fn unmet(require: &str, checks: &[Check]) -> Vec<String> {
        let require: Vec<_> = require.split(',').map(|word| word.parse().unwrap()).collect();
        let mut verification = Verification::new(Default::default(), checks.to_vec());
        verification.require(&require);
        verification.unmet
    }

    #[test]
    fn a_counter_counts_only_with_a_known_answer_and_no_failure() {
        let checks = [
            on(0, "pmc0", "instructions", Pass),
            on(0, "pmc1", "instructions", Pass),
            on(0, "pmc1", "stop", Fail),
            on(0, "pmc2", "instructions", Inconclusive),
            on(0, "fixed2", "agreement", Pass),
            on(0, "fixed4", "read-back", Pass),
        ];
        assert_eq!(unmet("hardware,general=1,fixed=1", &checks), [""; 0]);
        assert_eq!(
            unmet("general=2,fixed=2", &checks),
            ["general=2 (1 verified) on CPU 0", "fixed=2 (1 verified) on CPU 0"]
        );
    }

    #[test]
    fn a_named_check_must_pass_wherever_it_ran_and_on_every_cpu() {
        let checks = [
            on(0, "pmc0", "cycles", Pass),
            on(1, "pmc0", "cycles", Pass),
            on(1, "pmc1", "cycles", Skip),
            on(2, "pmc0", "start", Skip),
        ];
        assert_eq!(unmet("Cycles", &checks), ["cycles on CPUs 1-2"]);
        assert_eq!(unmet("hardware", &checks), ["hardware on CPU 2"]);
        assert_eq!(unmet("cycles", &[]), ["cycles"]);
    }

    #[test]
    fn counters_that_linux_chose_count_by_how_many_were_right_at_once() {
        let values = [("general_counters".to_owned(), Some(6.0))].into();
        let checks = [Check { values, ..Check::new("capacity", Pass) }];
        assert_eq!(unmet("general=6,general=8", &checks), ["general=8 (6 verified)"]);
    }

    #[test]
    fn the_width_is_that_of_the_narrowest_counter() {
        let mut checks = vec![on(0, "pmc0", "width", Pass)];
        assert_eq!(unmet("width=48,width=49", &checks), ["width=49 (48 verified) on CPU 0"]);
        checks.push(on(0, "pmc1", "width", Inconclusive));
        assert_eq!(unmet("width=48", &checks), ["width=48 (0 verified) on CPU 0"]);
    }
}
