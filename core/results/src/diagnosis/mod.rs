//! One diagnosis for the failures that have one cause, from their verdicts and slopes.

mod ratio;
mod sentence;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::Serialize;

#[cfg(feature = "write")]
pub(crate) use self::ratio::quantile;
use self::ratio::{Baseline, Peers, Ratio};
use crate::{Check, Verdict, Verification};

/// A summary gives this many diagnoses, and counts the rest.
pub(crate) const MAX_DIAGNOSES: usize = 8;

/// Failures with one cause. It displays as a sentence. See [`Verification::diagnoses`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The diagnosis in words, such as `pmc2 counts 2.000 times the other counters on cpu137.`
    pub text: String,
    /// The CPUs, in order. Empty if the checks name none.
    pub cpus: Vec<u32>,
    /// The counters that are at fault.
    pub counters: Vec<String>,
    /// The events that are at fault, where no counter is.
    pub events: Vec<String>,
    /// The factor by which they are off, if the slopes agree on one. It is 0 if they do not count.
    pub ratio: Option<f64>,
    /// The positions of the failures in [`Verification::checks`].
    pub failures: Vec<usize>,
}

impl std::fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

/// What a failure is blamed on: its counter, or else its event, or else the feature that it checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Counter,
    Event,
    Feature,
}

type Subject<'a> = (Kind, &'a str);

fn subject(check: &Check) -> Subject<'_> {
    match (&check.counter, &check.event) {
        (Some(counter), _) => (Kind::Counter, counter),
        (None, Some(event)) => (Kind::Event, event),
        (None, None) => (Kind::Feature, &check.name),
    }
}

/// Whether it is one of the two checks that any counter of their events must get exactly right.
fn is_control(check: &Check) -> bool {
    matches!(&*check.name, "instructions" | "branches")
}

fn is_exact(check: &Check) -> bool {
    check.expected_slope.is_some() || is_control(check)
}

/// Findings with equal symptoms may share a diagnosis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Symptom<'a> {
    /// Ratios that are close have the same number.
    Ratio(usize, Baseline),
    NoCount,
    /// It counted in one check, and not at all in those that failed.
    NoCountAtTimes,
    /// Nothing more is known than that a counter fails these checks.
    Fails(Vec<&'a str>),
}

/// What is wrong with one subject on one CPU, or with that CPU's whole PMU.
#[derive(Debug)]
struct Finding<'a> {
    cpu: Option<u32>,
    is_whole_pmu: bool,
    /// Those that have the symptom.
    subjects: Vec<Subject<'a>>,
    symptom: Symptom<'a>,
    ratio: Option<Ratio>,
    /// Whether it has only verdicts, and has the symptom of a CPU that fails the same checks.
    is_presumed: bool,
    /// The checks that show the symptom.
    checks: IndexSet<&'a str>,
    failures: Vec<usize>,
}

impl<'a> Finding<'a> {
    fn subject(&self) -> Option<Subject<'a>> {
        self.subjects.first().copied().filter(|_| !self.is_whole_pmu)
    }
}

impl Verification {
    /// Groups the failed checks by their cause. Each is in one diagnosis, and those that are on
    /// the fewest CPUs come first.
    pub fn diagnoses(&self) -> Vec<Diagnosis> {
        if self.with(Verdict::Fail).next().is_none() {
            return Vec::new();
        }
        let cpus: HashSet<_> = self.checks.iter().filter_map(|check| check.cpu).collect();
        let mut findings = self.findings(cpus.len());
        number_ratios(&mut findings);
        let mut findings = self.join_whole_pmus(findings);
        self.presume_symptoms(&mut findings);

        // The CPUs are joined first, so that a second fault on one of them stands apart.
        let mut on_cpus = IndexMap::<_, Vec<Finding<'_>>>::new();
        for finding in findings {
            on_cpus.entry((finding.subject(), finding.symptom.clone())).or_default().push(finding);
        }
        let mut alike = IndexMap::<_, Vec<Finding<'_>>>::new();
        for ((subject, symptom), findings) in on_cpus {
            let cpus: BTreeSet<_> = findings.iter().map(|it| (it.cpu, it.is_presumed)).collect();
            alike.entry((subject.map(|it| it.0), symptom, cpus)).or_default().extend(findings);
        }
        let diagnoses = alike.values().map(|findings| sentence::diagnosis(findings, cpus.len()));
        diagnoses.sorted_by_key(|it| (it.cpus.len(), usize::MAX - it.failures.len())).collect()
    }

    fn findings(&self, cpus: usize) -> Vec<Finding<'_>> {
        let mut suspects = IndexMap::<_, (Vec<&Check>, Vec<usize>)>::new();
        for index in self.checks.iter().positions(|check| check.verdict == Verdict::Fail) {
            let check = &self.checks[index];
            let (checks, failures) = suspects.entry((check.cpu, subject(check))).or_default();
            checks.push(check);
            failures.push(index);
        }
        let failed_cpus: HashSet<_> = suspects.keys().map(|&(cpu, _)| cpu).collect();
        let mut healthy = Vec::new();
        for check in self.with(Verdict::Pass) {
            let is_beside_a_failure = failed_cpus.contains(&check.cpu);
            match is_beside_a_failure.then(|| suspects.get_mut(&(check.cpu, subject(check)))) {
                Some(Some((checks, _))) => checks.push(check),
                _ => healthy.push((check, is_beside_a_failure)),
            }
        }
        let peers = Peers::new(&self.machine, healthy.into_iter());
        let ran = self.checks.iter().map(|check| (&*check.name, check.cpu)).dedup().unique();
        let cpus_by_check = ran.counts_by(|(name, _)| name);

        let findings = suspects.into_iter().map(|((cpu, subject), (checks, failures))| {
            let failed = &checks[..failures.len()];
            let passed = &checks[failures.len()..];
            let is_right_once = passed.iter().any(|check| is_exact(check));
            let has_counted =
                is_right_once || passed.iter().flat_map(|it| it.slopes()).any(|it| it.1 > 0.0);
            let mut names: IndexSet<_> = failed.iter().map(|check| &*check.name).collect();
            let mut slopes = failed.iter().flat_map(|check| check.slopes()).peekable();
            let is_measurable = subject.0 != Kind::Feature;
            let is_still = slopes.peek().is_some() && slopes.all(|(_, slope)| slope == 0.0);
            let ratio = (is_measurable && !is_right_once).then(|| peers.common_ratio(&checks));
            let (ratio, basis) = ratio.flatten().unzip();
            let symptom = match ratio {
                _ if is_measurable && is_still && has_counted => Symptom::NoCountAtTimes,
                _ if is_measurable && is_still => Symptom::NoCount,
                Some(ratio) => Symptom::Ratio(0, ratio.baseline),
                None if subject.0 != Kind::Counter => Symptom::Fails(Vec::new()),
                None => {
                    // A core that ran more checks than the rest may fail more for the same cause.
                    let (common, rare): (Vec<_>, _) =
                        names.iter().partition(|&name| cpus_by_check[name] >= cpus);
                    Symptom::Fails(if common.is_empty() { rare } else { common })
                }
            };
            if let Some(basis) = basis {
                names = basis.into_iter().collect();
            }
            let subjects = vec![subject];
            Finding {
                cpu,
                is_whole_pmu: false,
                is_presumed: false,
                subjects,
                symptom,
                ratio,
                checks: names,
                failures,
            }
        });
        findings.collect()
    }

    /// Most cores of a large run log only verdicts. Their failures join those of a core that has
    /// figures, if that fails all the same checks and no core's figures tell another story.
    fn presume_symptoms<'a>(&'a self, findings: &mut [Finding<'a>]) {
        let failures = |finding: &Finding<'a>| {
            Vec::from_iter(finding.failures.iter().map(|&index| &self.checks[index]))
        };
        let has_slopes = |finding: &Finding<'a>| {
            failures(finding).iter().any(|check| check.slopes().next().is_some())
        };
        let mut measured = HashMap::<_, (HashSet<_>, HashSet<&str>)>::new();
        for finding in findings.iter().filter(|finding| has_slopes(finding)) {
            let (symptoms, names) = measured.entry(finding.subject()).or_default();
            symptoms.insert(finding.symptom.clone());
            names.extend(failures(finding).iter().map(|check| &*check.name));
        }
        for finding in findings {
            if matches!(finding.symptom, Symptom::Fails(_))
                && !has_slopes(finding)
                && let Some((symptoms, names)) = measured.get(&finding.subject())
                && let Ok(symptom) = symptoms.iter().exactly_one()
                && !matches!(symptom, Symptom::Fails(_))
                && failures(finding).iter().all(|check| names.contains(&*check.name))
            {
                (finding.symptom, finding.is_presumed) = (symptom.clone(), true);
            }
        }
    }

    /// Makes one finding of all those of a CPU on which the control events fail on every counter.
    fn join_whole_pmus<'a>(&'a self, findings: Vec<Finding<'a>>) -> Vec<Finding<'a>> {
        let mut controls = HashMap::<_, Vec<_>>::new();
        for check in self.checks.iter().filter(|it| is_control(it) && it.verdict != Verdict::Skip) {
            controls.entry(check.cpu).or_default().push(check);
        }
        controls.retain(|_, checks| {
            checks.iter().all(|check| check.verdict == Verdict::Fail)
                && !checks.iter().map(|check| subject(check)).all_equal()
        });
        let (mut joined, mut by_cpu) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for finding in findings {
            let is_hardware = finding
                .failures
                .iter()
                .any(|&index| self.checks[index].hardware || is_control(&self.checks[index]));
            match is_hardware && controls.contains_key(&finding.cpu) {
                true => by_cpu.entry(finding.cpu).or_default().push(finding),
                false => joined.push(finding),
            }
        }
        joined.extend(by_cpu.into_iter().map(|(cpu, findings)| whole_pmu(cpu, &findings)));
        joined
    }
}

/// The finding has the symptom that the measured counters or events share, if they share one.
fn whole_pmu<'a>(cpu: Option<u32>, findings: &[Finding<'a>]) -> Finding<'a> {
    let measured = findings.iter().filter(|it| !matches!(it.symptom, Symptom::Fails(_)));
    let kind = measured.clone().map(|finding| finding.subjects[0].0).min();
    let mut measured = Vec::from_iter(measured.filter(|it| Some(it.subjects[0].0) == kind));
    let without_baseline = |finding: &&Finding<'a>| match &finding.symptom {
        Symptom::Ratio(number, _) => Symptom::Ratio(*number, Baseline::KnownAnswer),
        other => other.clone(),
    };
    if !measured.iter().map(without_baseline).all_equal() {
        measured.clear();
    }
    // Where the baselines differ, the sentence has the one that the first counter has.
    let symptom = measured.first().map_or(Symptom::Fails(Vec::new()), |it| it.symptom.clone());
    measured.retain(|finding| finding.symptom == symptom);
    Finding {
        cpu,
        is_whole_pmu: true,
        is_presumed: false,
        subjects: measured.iter().map(|finding| finding.subjects[0]).collect(),
        symptom,
        ratio: measured.first().and_then(|finding| finding.ratio),
        checks: measured.iter().flat_map(|finding| finding.checks.iter().copied()).collect(),
        failures: findings.iter().flat_map(|finding| finding.failures.iter().copied()).collect(),
    }
}

/// Gives the same number to ratios that differ only by noise.
fn number_ratios(findings: &mut [Finding<'_>]) {
    let with_ratio = findings.iter_mut().filter_map(|finding| Some((finding.ratio?, finding)));
    let (mut number, mut limit) = (0, f64::NEG_INFINITY);
    for (ratio, finding) in with_ratio.sorted_by(|a, b| a.0.value.total_cmp(&b.0.value)) {
        if ratio.value > limit {
            number += 1;
            limit = ratio.value * (1.0 + 2.0 * (ratio::TOLERANCE + ratio.uncertainty));
        }
        finding.symptom = Symptom::Ratio(number, ratio.baseline);
    }
}
