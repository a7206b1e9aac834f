//! A diagnosis in words.

use itertools::Itertools;

use super::ratio::{Baseline, Ratio, quantile};
use super::{Diagnosis, Finding, Kind, Symptom};
use crate::locations::{MAX_RANGES, counter_list, cpu_list};
use crate::survey::some_of;

/// A ratio has three decimals only if it is certain to this fraction.
const EXACT: f64 = 0.001;

/// The diagnosis of findings that are alike, in a result of `all_cpus` CPUs.
pub(super) fn diagnosis(all: &[Finding<'_>], all_cpus: usize) -> Diagnosis {
    let cpus_of = |findings: &[&Finding<'_>]| {
        Vec::from_iter(findings.iter().filter_map(|finding| finding.cpu).sorted().dedup())
    };
    let (presumed, findings): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.is_presumed);
    let (first, cpus) = (findings[0], cpus_of(&findings));
    let on = match cpus.len() {
        0 => String::new(),
        count if count > 1 && count == all_cpus => " on every CPU".to_owned(),
        _ => format!(" on {}", cpu_list(&cpus, 2 * MAX_RANGES)),
    };
    // Only what holds on every one of the CPUs is said.
    let subjects = findings.iter().flat_map(|finding| &finding.subjects);
    let cpus_by_subject = subjects.clone().counts();
    let subjects = Vec::from_iter(subjects.unique().filter(|it| cpus_by_subject[it] >= cpus.len()));
    let checks = findings.iter().flat_map(|finding| &finding.checks);
    let findings_by_check = checks.clone().counts();
    let common = checks.clone().filter(|name| findings_by_check[name] == findings.len());
    let checks = Some(some_of(common.copied()))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| some_of(checks.copied()));

    let named = |kind| subjects.iter().filter(move |it| it.0 == kind).map(|it| it.1);
    let is_one = subjects.len() == 1;
    let [noun_s, verb_s, is, does] =
        if is_one { ["", "s", "is", "does"] } else { ["s", "", "are", "do"] };
    let kind = subjects.first().map(|subject| subject.0);
    let the = if first.is_whole_pmu { "the" } else { "The" };
    let subject = match kind {
        Some(Kind::Event) => format!("{the} event{noun_s} {}", some_of(named(Kind::Event))),
        Some(Kind::Feature) => format!("{the} check{noun_s} {}", some_of(named(Kind::Feature))),
        _ => counter_list(named(Kind::Counter)),
    };
    let ratios = Vec::from_iter(findings.iter().filter_map(|finding| finding.ratio));
    let predicate = match (&first.symptom, kind) {
        (Symptom::Ratio(_, baseline), _) => {
            let baseline = match baseline {
                Baseline::OtherCounters => "the other counters".to_owned(),
                Baseline::OtherCpus => "as much as on the other CPUs".to_owned(),
                Baseline::KnownAnswer if checks == some_of(named(Kind::Event)) => {
                    "the known answer".to_owned()
                }
                Baseline::KnownAnswer => format!("the known answer of {checks}"),
            };
            format!("count{verb_s} {} times {baseline}", factor(&ratios))
        }
        (Symptom::NoCount, _) => format!("{does} not count"),
        (Symptom::NoCountAtTimes, _) => {
            format!("count{verb_s} in some checks and not at all in others")
        }
        (Symptom::Fails(_), Some(Kind::Event)) => format!("{is} wrong"),
        (Symptom::Fails(_), Some(Kind::Feature)) => format!("fail{verb_s}"),
        (Symptom::Fails(_), _) => format!("fail{verb_s} {checks}"),
    };
    let mut text = match &first.symptom {
        _ if first.is_whole_pmu && subjects.is_empty() => format!("The whole PMU is wrong{on}."),
        _ if first.is_whole_pmu => format!("The whole PMU is wrong{on}: {subject} {predicate}."),
        Symptom::Ratio(_, Baseline::OtherCpus) => format!("{subject}{on} {predicate}."),
        _ => format!("{subject} {predicate}{on}."),
    };
    if let others @ [_, ..] = &cpus_of(&presumed)[..] {
        let others = cpu_list(others, 2 * MAX_RANGES);
        text += &format!(" The same checks fail on {others}, for which there are no figures.");
    }
    let mut values = Vec::from_iter(ratios.iter().map(|ratio| ratio.value));
    Diagnosis {
        text,
        cpus: cpus_of(&Vec::from_iter(all)),
        counters: named(Kind::Counter).map(str::to_owned).collect(),
        events: named(Kind::Event).map(str::to_owned).collect(),
        ratio: match first.symptom {
            Symptom::Ratio(..) => Some(quantile(&mut values, 0.5)),
            Symptom::NoCount => Some(0.0),
            _ => None,
        },
        failures: all.iter().flat_map(|it| it.failures.iter().copied()).sorted().collect(),
    }
}

/// The ratio, or the range of the ratios, with no more digits than are known.
fn factor(ratios: &[Ratio]) -> String {
    let is_exact = ratios.iter().all(|ratio| ratio.uncertainty <= EXACT);
    let (about, decimals) = if is_exact { ("", 3) } else { ("about ", 2) };
    let ends = ratios.iter().map(|ratio| ratio.value).minmax().into_option();
    let ends = ends.into_iter().flat_map(|(low, high)| [low, high]).map(|value| match value {
        0.99..1.01 => format!("{value:.3}"),
        0.01.. => format!("{value:.decimals$}"),
        _ => format!("{value:.1e}"),
    });
    format!("{about}{}", ends.dedup().join(" to "))
}
