//! Results that stand for many CPUs, which found what another CPU has reported.

use std::collections::HashMap;

use super::line::Line;
use crate::{Check, Error, Verdict};

/// The most CPUs that Linux can be built for.
const MAX_CPUS: u32 = 8192;
/// A log of that many CPUs has about 2 million.
const MAX_RESULTS: usize = 1 << 22;

/// The CPUs in a list such as `0-3,8`, which must ascend.
pub fn cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if first > last || last >= MAX_CPUS || cpus.last().is_some_and(|&before| before >= first) {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

/// One such result, as in `ok 9 cycles cpus=1-3 same-as=0`.
pub struct Alike {
    /// Its name and its verdict.
    result: Check,
    /// The list is kept as text, which is far shorter.
    cpus: String,
    model: u32,
    has_same_figures: bool,
}

impl Alike {
    /// `None` if a part is missing or malformed.
    pub fn parse(line: &Line<'_>, result: Check) -> Option<Self> {
        let cpus = line.detail("cpus").filter(|cpus| cpu_list(cpus).is_some())?;
        let has_same_figures = line.detail("figures").is_some_and(|figures| figures == "same");
        Some(Self { result, cpus, model: line.detail("same-as")?.parse().ok()?, has_same_figures })
    }

    fn cpus(&self) -> Vec<u32> {
        cpu_list(&self.cpus).expect("it was parsed before")
    }
}

/// Gives each of those CPUs its own checks. Says whether all that they refer to was there.
pub fn expand(checks: &mut Vec<Check>, alike: &[Alike]) -> Result<bool, Error> {
    let mut reported = HashMap::<_, Vec<&Check>>::new();
    checks.iter().for_each(|it| reported.entry((&it.name, it.cpu)).or_default().push(it));
    let models = |alike: &'_ Alike| reported.get(&(&alike.result.name, Some(alike.model))).cloned();
    let mut total = 0;
    for alike in alike {
        total += alike.cpus().len() * models(alike).map_or(1, |models| models.len() + 1);
        if total > MAX_RESULTS {
            return Err(Error::LongLog(MAX_RESULTS));
        }
    }

    let (mut copies, mut is_whole) = (Vec::new(), true);
    for alike in alike {
        let models = models(alike).unwrap_or_default();
        let has_failed = |check: &Check| check.verdict == Verdict::Fail;
        let mut results = Vec::from_iter(models.iter().map(|&model| {
            // The other CPUs' counts were not sent, and the model's are not theirs.
            let values =
                if alike.has_same_figures { model.values.clone() } else { Default::default() };
            Check { values, points: Vec::new(), ..model.clone() }
        }));
        if results.is_empty() || has_failed(&alike.result) && !results.iter().any(has_failed) {
            is_whole = false;
            let verdict =
                if has_failed(&alike.result) { Verdict::Fail } else { Verdict::Inconclusive };
            let why = format!("it found the same as CPU {}, whose results are lost", alike.model);
            results.push(Check { verdict, why: Some(why), ..alike.result.clone() });
        }
        for cpu in alike.cpus() {
            copies.extend(results.iter().map(|result| Check { cpu: Some(cpu), ..result.clone() }));
        }
    }
    checks.append(&mut copies);
    Ok(is_whole)
}
