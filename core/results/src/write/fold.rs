//! Folds the checks that ended alike on several CPUs and counters, for the table and the page.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::text;
use crate::diagnosis::{MAX_DIAGNOSES, quantile};
use crate::locations::{Locations, cpu_list};
use crate::{Check, Diagnosis, Verdict, Verification};

/// Up to this many causes of one verdict of a check stay apart.
const MAX_CAUSES: usize = 4;
/// A slope is an outlier if it is further from the median than each of these: a fraction of the
/// median, a multiple of the median deviation, and a floor for the slopes that should be 0.
const OUTLIER_FRACTION: f64 = 0.2;
const OUTLIER_DEVIATIONS: f64 = 8.0;
const OUTLIER_FLOOR: f64 = 0.05;

/// Which way a slope is from those of the same check on the same core type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Outlier {
    Low,
    High,
}

/// The results of one check and event that ended alike. There is at least one.
pub struct Fold<'a> {
    pub checks: Vec<&'a Check>,
    /// The one whose cause, points and evidence are shown: the first of those that have the most.
    pub first: &'a Check,
    pub locations: Locations<'a>,
    /// The CPUs on which the check has any result for this event.
    pub ran_on: Rc<BTreeSet<Option<u32>>>,
    pub is_outlier: bool,
    /// Whether it comes before the rest: a failure, an inconclusive result, an outlier, or a skip
    /// of what mostly passed.
    pub is_odd: bool,
    diagnosis: Option<usize>,
}

/// The folds of a result. Failures come first, by diagnosis, then the other odd ones, and then
/// the rest in the order in which they ran.
pub fn folds<'a>(verification: &'a Verification, diagnoses: &[Diagnosis]) -> Vec<Fold<'a>> {
    let mut diagnosis_of = vec![None; verification.checks.len()];
    for (number, diagnosis) in diagnoses.iter().enumerate() {
        diagnosis
            .failures
            .iter()
            .for_each(|&at| diagnosis_of[at] = Some(number.min(MAX_DIAGNOSES)));
    }
    let (mut groups, mut core_types) = (IndexMap::<_, Vec<_>>::new(), HashMap::new());
    for (check, diagnosis) in verification.checks.iter().zip(diagnosis_of) {
        groups.entry((&*check.name, check.event.as_deref())).or_default().push((check, diagnosis));
        core_types.entry(check.cpu).or_insert_with(|| verification.machine.core_type(check.cpu));
    }
    let names: IndexSet<_> = groups.keys().map(|&(name, _)| name).collect();
    let mut folds = Vec::new();
    for group in groups.values() {
        let passes = group.iter().filter(|(check, _)| check.verdict == Verdict::Pass).count();
        let ran_on = Rc::new(BTreeSet::from_iter(group.iter().map(|(check, _)| check.cpu)));
        let mut alike = IndexMap::<_, Vec<&Check>>::new();
        for &(check, diagnosis) in group {
            let key = (check.verdict, diagnosis, check.cpu.is_some(), check.counter.is_some());
            alike.entry(key).or_default().push(check);
        }
        for ((verdict, diagnosis, ..), checks) in alike {
            let is_odd = match verdict {
                Verdict::Pass => false,
                Verdict::Skip => checks.len() < passes,
                Verdict::Fail | Verdict::Inconclusive => true,
            };
            for (outlier, checks) in split(&checks, &core_types) {
                let detail = |it: &&&Check| {
                    (it.evidence.is_none(), it.points.is_empty(), it.values.is_empty())
                };
                folds.push(Fold {
                    first: checks.iter().min_by_key(detail).expect("a fold has a check"),
                    locations: Locations::of(checks.iter().copied()),
                    ran_on: ran_on.clone(),
                    is_outlier: outlier.is_some(),
                    is_odd: is_odd || outlier.is_some(),
                    diagnosis,
                    checks,
                });
            }
        }
    }
    folds.sort_by_cached_key(|fold| {
        let rank = match fold.first.verdict {
            _ if !fold.is_odd => 4,
            Verdict::Fail => 0,
            Verdict::Pass => 1,
            Verdict::Inconclusive => 2,
            Verdict::Skip => 3,
        };
        (rank, fold.diagnosis, names.get_index_of(&*fold.first.name), !fold.is_outlier)
    });
    folds
}

/// Sets outliers apart, and the causes that are more than one text with different numbers.
fn split<'a>(
    checks: &[&'a Check],
    core_types: &HashMap<Option<u32>, Option<&str>>,
) -> impl Iterator<Item = (Option<Outlier>, Vec<&'a Check>)> + use<'a> {
    let causes = checks.iter().map(|check| cause(check)).dedup().unique().count();
    // A cause that has a measured number in it seldom repeats, and that of a skip has none.
    let causes_recur = checks[0].verdict == Verdict::Skip || 2 * causes <= checks.len();
    let by_cause = causes > 1 && causes <= MAX_CAUSES && causes_recur;

    let mut slopes = IndexMap::<_, (Vec<usize>, Vec<f64>)>::new();
    for (position, check) in checks.iter().enumerate() {
        for (name, slope) in check.slopes() {
            let (positions, values) = slopes.entry((core_types[&check.cpu], name)).or_default();
            positions.push(position);
            values.push(slope);
        }
    }
    let mut outliers = vec![None; checks.len()];
    for (positions, values) in slopes.values() {
        let median = quantile(&mut values.clone(), 0.5);
        let mut deviations = Vec::from_iter(values.iter().map(|value| (value - median).abs()));
        let limit = (OUTLIER_DEVIATIONS * quantile(&mut deviations, 0.5))
            .max(OUTLIER_FRACTION * median.abs())
            .max(OUTLIER_FLOOR);
        for (&at, &value) in positions.iter().zip(values) {
            if (value - median).abs() > limit {
                outliers[at].get_or_insert(if value < median {
                    Outlier::Low
                } else {
                    Outlier::High
                });
            }
        }
    }
    let mut parts = IndexMap::<_, Vec<_>>::new();
    for (&check, outlier) in checks.iter().zip(outliers) {
        parts.entry((outlier, by_cause.then(|| cause(check)))).or_default().push(check);
    }
    parts.into_iter().map(|((outlier, _), checks)| (outlier, checks))
}

/// A check's `why`, without the counter or event that it starts with, which its row names.
pub fn cause(check: &Check) -> Option<&str> {
    let why = check.why.as_deref()?;
    let mut subjects = check.counter.iter().chain(&check.event);
    Some(subjects.find_map(|it| why.strip_prefix(&**it)?.strip_prefix(": ")).unwrap_or(why))
}

/// A check's name, and its event if that has another.
pub fn title(check: &Check) -> String {
    match &check.event {
        Some(event) if *event != check.name => format!("{} {event}", check.name),
        _ => check.name.clone(),
    }
}

impl Fold<'_> {
    /// The first one's cause. If the others have different ones, it says whose it is.
    pub fn cause(&self) -> Option<String> {
        let shown = cause(self.first).or_else(|| self.checks.iter().find_map(|it| cause(it)))?;
        let owner = self.checks.iter().find(|check| cause(check) == Some(shown))?.location();
        let owner = if owner.is_empty() { "the first".to_owned() } else { owner };
        Some(match self.checks.iter().filter(|check| cause(check) != Some(shown)).count() {
            0 => shown.to_owned(),
            1 => format!("{shown} (that is {owner}; 1 other reads differently)"),
            others => format!("{shown} (that is {owner}; {others} others read differently)"),
        })
    }

    /// Each figure's name, and its value or the range of its values.
    pub fn figures(&self) -> Vec<(&str, String)> {
        let mut ranges = IndexMap::<&str, (Option<(f64, f64)>, bool)>::new();
        for (name, &value) in self.checks.iter().flat_map(|check| &check.values) {
            let (range, has_undefined) = ranges.entry(name).or_default();
            match value {
                Some(it) => *range = Some(range.map_or((it, it), |(a, b)| (a.min(it), b.max(it)))),
                None => *has_undefined = true,
            }
        }
        let in_words = ranges.into_iter().map(|(name, (range, has_undefined))| {
            let ends = range.into_iter().flat_map(|(low, high)| [low, high]).map(text::figure);
            let parts =
                [ends.dedup().join(" to "), if has_undefined { "undefined" } else { "" }.into()];
            (name, parts.iter().filter(|part| !part.is_empty()).join(" or "))
        });
        in_words.collect()
    }

    /// Says which CPUs the figures are from, if some of the others have only a verdict.
    pub fn figures_from(&self) -> Option<String> {
        let measured = self.checks.iter().filter(|check| !check.values.is_empty());
        let cpus = Vec::from_iter(measured.filter_map(|check| check.cpu).sorted().dedup());
        let all = self.checks.iter().filter_map(|check| check.cpu).dedup().unique().count();
        (1..all).contains(&cpus.len()).then(|| format!("figures of {}", cpu_list(&cpus, 4)))
    }

    /// The cause of the verdict, and the figures if there is none or it is not everyone's.
    pub fn seen(&self) -> String {
        let cause = self.cause();
        let has_one_cause =
            cause.is_some() && self.checks.iter().map(|it| self::cause(it)).all_equal();
        let prefix = format!("{}_", self.first.event.as_ref().unwrap_or(&self.first.name));
        let figures = if has_one_cause { Vec::new() } else { self.figures() };
        let figures = figures.iter().filter(|(name, _)| !name.ends_with("_intercept"));
        let mut figures = figures.map(|(name, value)| {
            let name = name.strip_prefix(&prefix).unwrap_or(name).replace("r_squared", "r²");
            format!("{name} {value}")
        });
        let figures = Some(figures.join(", ")).filter(|figures| !figures.is_empty());
        let source = figures.as_ref().and_then(|_| self.figures_from());
        let outlier = self.is_outlier.then(|| "unlike the others".to_owned());
        [outlier, cause, figures, source].into_iter().flatten().join("; ")
    }
}
