//! The factor by which a counter or an event is off, where the slopes show one.

use std::collections::HashMap;

use truecount_core::Fit;

use super::is_exact;
use crate::{Check, MachineInfo, Verdict};

/// A slope that is less certain than this fraction gives no ratio, though it may contradict one.
const MAX_UNCERTAINTY: f64 = 0.005;
/// Ratios of exact slopes agree if they are this close, beyond their uncertainty.
pub const TOLERANCE: f64 = 0.002;
/// Other slopes, such as those of misses, contradict a ratio only if they are this far from it.
const NOISY_TOLERANCE: f64 = 0.1;

/// What the slopes were divided by. The first that there is, is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Baseline {
    OtherCounters,
    OtherCpus,
    KnownAnswer,
}

/// One slope over its baseline.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    pub value: f64,
    /// A fraction of the value.
    pub uncertainty: f64,
    pub baseline: Baseline,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope<'a> {
    Cpu(Option<u32>),
    CoreType(Option<&'a str>),
}

/// The scope, the check, the event and the figure.
type Key<'a> = (Scope<'a>, &'a str, Option<&'a str>, &'a str);

/// The same slope on several counters.
struct Typical {
    median: f64,
    /// How far nine in ten are from the median, as a fraction of it.
    spread: f64,
    count: usize,
}

/// The slopes of checks that passed, on counters that failed nothing.
pub struct Peers<'a> {
    machine: &'a MachineInfo,
    slopes: HashMap<Key<'a>, Typical>,
}

impl<'a> Peers<'a> {
    /// `healthy` has each such check, and whether anything failed on its CPU.
    pub fn new(machine: &'a MachineInfo, healthy: impl Iterator<Item = (&'a Check, bool)>) -> Self {
        let (mut all, mut core_types) = (HashMap::<Key<'a>, Vec<f64>>::new(), HashMap::new());
        for (check, is_beside_a_failure) in healthy {
            for (figure, slope) in check.slopes() {
                let core_type =
                    *core_types.entry(check.cpu).or_insert_with(|| machine.core_type(check.cpu));
                let scope = match is_beside_a_failure {
                    true => Scope::Cpu(check.cpu),
                    false => Scope::CoreType(core_type),
                };
                let key = (scope, &*check.name, check.event.as_deref(), figure);
                all.entry(key).or_default().push(slope);
            }
        }
        let typical = all.into_iter().filter_map(|(key, mut slopes)| {
            let median = quantile(&mut slopes, 0.5);
            slopes.iter_mut().for_each(|slope| *slope = (*slope / median - 1.0).abs());
            let spread = quantile(&mut slopes, 0.9);
            // A slope that should be 0 is all noise, and nothing can be divided by it.
            let is_usable = median > 0.01 && spread < 0.5;
            is_usable.then_some((key, Typical { median, spread, count: slopes.len() }))
        });
        Self { machine, slopes: typical.collect() }
    }

    /// The ratio that these checks of one counter or event agree on, and the failures that give it.
    pub fn common_ratio(&self, checks: &[&'a Check]) -> Option<(Ratio, Vec<&'a str>)> {
        let has_exact_failure = checks.iter().any(|it| it.verdict == Verdict::Fail && is_exact(it));
        let (mut basis, mut others, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for &check in checks {
            for (ratio, peers) in self.ratios(check) {
                // Without a known answer, only several peers can show that a slope is steady.
                let is_steady = if has_exact_failure { is_exact(check) } else { peers > 1 };
                if check.verdict == Verdict::Fail
                    && is_steady
                    && ratio.uncertainty <= MAX_UNCERTAINTY
                {
                    basis.push(ratio);
                    names.push(&*check.name);
                } else {
                    others.push((ratio, if is_exact(check) { TOLERANCE } else { NOISY_TOLERANCE }));
                }
            }
        }
        let baseline = basis.iter().map(|ratio| ratio.baseline).max()?;
        let best = *basis.iter().min_by(|a, b| a.uncertainty.total_cmp(&b.uncertainty))?;
        let is_near = |ratio: &Ratio, value: f64, tolerance: f64| {
            (ratio.value / value - 1.0).abs() <= tolerance + 2.0 * ratio.uncertainty.min(0.1)
        };
        let agree = basis.iter().all(|ratio| is_near(ratio, best.value, TOLERANCE))
            && others.iter().all(|(ratio, tolerance)| is_near(ratio, best.value, *tolerance));
        let is_off = best.value > 0.0 && !is_near(&best, 1.0, TOLERANCE);
        (agree && is_off).then_some((Ratio { baseline, ..best }, names))
    }

    /// Each slope of a check that has a baseline, with the number of peers in that baseline.
    fn ratios(&self, check: &'a Check) -> Vec<(Ratio, usize)> {
        let scatter = |r_squared: Option<f64>| r_squared.map_or(1.0, |it| (1.0 - it).abs().sqrt());
        let scopes = [
            check.counter.is_some().then_some((Scope::Cpu(check.cpu), Baseline::OtherCounters)),
            Some((Scope::CoreType(self.machine.core_type(check.cpu)), Baseline::OtherCpus)),
        ];
        let against_peers = check.slopes().filter_map(|(figure, slope)| {
            let (peers, baseline) = scopes.iter().flatten().find_map(|&(scope, baseline)| {
                let key = (scope, &*check.name, check.event.as_deref(), figure);
                Some((self.slopes.get(&key)?, baseline))
            })?;
            let r_squared =
                check.values.get(&format!("{}r_squared", figure.strip_suffix("slope")?));
            let uncertainty = peers.spread + r_squared.map_or(0.0, |&it| scatter(it));
            Some((Ratio { value: slope / peers.median, uncertainty, baseline }, peers.count))
        });
        let mut ratios = Vec::from_iter(against_peers);
        if ratios.is_empty()
            && let Some(expected) = check.expected_slope.filter(|&slope| slope > 0.0)
            && let Some(fit) = Fit::new(&check.points)
        {
            let (value, uncertainty) = (fit.slope / expected, scatter(fit.r_squared));
            ratios.push((Ratio { value, uncertainty, baseline: Baseline::KnownAnswer }, 0));
        }
        ratios
    }
}

/// The value that this share of the values, of which there is at least one, is below.
pub(crate) fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = (values.len() as f64 * share) as usize;
    *values.select_nth_unstable_by(rank.min(values.len() - 1), f64::total_cmp).1
}
