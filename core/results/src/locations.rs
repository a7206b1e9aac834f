//! Sets of CPUs and counters in few words, as in `cpu0-63 pmc0-7,fixed0`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use truecount_core::log::CpuList;

use crate::Check;

/// How many ranges of CPUs a row or a sentence names, before it counts the rest.
pub(crate) const MAX_RANGES: usize = 8;

/// The CPUs and counters of some checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Locations<'a>(BTreeMap<Option<u32>, BTreeSet<Option<&'a str>>>);

impl<'a> FromIterator<(Option<u32>, Option<&'a str>)> for Locations<'a> {
    fn from_iter<I: IntoIterator<Item = (Option<u32>, Option<&'a str>)>>(pairs: I) -> Self {
        let mut locations = Self::default();
        for (cpu, counter) in pairs {
            locations.0.entry(cpu).or_default().insert(counter);
        }
        locations
    }
}

impl<'a> Locations<'a> {
    pub fn of(checks: impl IntoIterator<Item = &'a Check>) -> Self {
        checks.into_iter().map(|check| (check.cpu, check.counter.as_deref())).collect()
    }

    pub fn len(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }

    #[cfg(feature = "write")]
    pub fn cpus(&self) -> usize {
        self.0.len()
    }

    /// The locations in words. If they are nearly all of some counters on some CPUs, the words
    /// name all of those, and then the exceptions.
    pub fn describe(&self, max_ranges: usize) -> (String, Option<String>) {
        let counters: BTreeSet<_> = self.0.values().flatten().copied().collect();
        let missing = self.0.len().saturating_mul(counters.len()) - self.len();
        let is_mixed = counters.contains(&None) || self.0.len() > 1 && self.0.contains_key(&None);
        // The counters that one core type of a hybrid lacks are no exceptions.
        let sets = self.0.values().counts();
        let is_hybrid = sets.len() == 2 && sets.values().all(|&cpus| cpus > 1 + self.0.len() / 32);
        if missing == 0 || 3 * missing > self.len() || is_mixed || is_hybrid {
            return (self.list(max_ranges), None);
        }
        let absent = self.0.iter().flat_map(|(&cpu, present)| {
            counters.difference(present).map(move |&counter| (cpu, counter))
        });
        let cpus = Vec::from_iter(self.0.keys().flatten().copied());
        let all = block(&cpus, &Vec::from_iter(counters.iter().flatten().copied()), max_ranges);
        (all, Some(format!("except {}", Self::from_iter(absent).list(max_ranges))))
    }

    /// One block for each set of counters, with the CPUs that have that set.
    fn list(&self, max_ranges: usize) -> String {
        let mut blocks = IndexMap::<_, Vec<u32>>::new();
        for (&cpu, counters) in &self.0 {
            let named = Vec::from_iter(counters.iter().flatten().copied());
            let sets =
                [counters.contains(&None).then(Vec::new), (!named.is_empty()).then_some(named)];
            for set in sets.into_iter().flatten() {
                blocks.entry((cpu.is_some(), set)).or_default().extend(cpu);
            }
        }
        // A result about the whole run has no location to name.
        let unnamed = usize::from(blocks.shift_remove(&(false, Vec::new())).is_some());
        // Several blocks share the room of one.
        let shown = blocks.len().min((max_ranges / 3).max(1));
        let (mut words, mut left) = (Vec::new(), self.len() - unnamed);
        for ((_, counters), cpus) in blocks.iter().take(shown) {
            let named =
                first_ranges(cpus, if blocks.len() > 1 { max_ranges / shown } else { usize::MAX });
            left -= named.len().max(1) * counters.len().max(1);
            words.push(block(named, counters, max_ranges));
        }
        words.join(", ") + &and_more(left)
    }
}

impl fmt::Display for Locations<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.describe(MAX_RANGES) {
            (all, None) => f.write_str(&all),
            (all, Some(exceptions)) => write!(f, "{all} {exceptions}"),
        }
    }
}

/// These counters on each of these CPUs.
fn block(cpus: &[u32], names: &[&str], max_ranges: usize) -> String {
    let named = first_ranges(cpus, max_ranges);
    let separator = if cpus.len() == 1 && names.len() == 1 { "." } else { " " };
    let parts = [cpu_list(named, usize::MAX), counter_list(names.iter().copied())];
    let words = parts.iter().filter(|part| !part.is_empty()).join(separator);
    match cpus.len() - named.len() {
        0 => words,
        1 => format!("{words} and 1 more CPU"),
        more => format!("{words} and {more} more CPUs"),
    }
}

fn and_more(left: usize) -> String {
    if left == 0 { String::new() } else { format!(" and {left} more") }
}

fn runs(sorted: &[u32]) -> impl Iterator<Item = &[u32]> {
    sorted.chunk_by(|a, b| a.checked_add(1) == Some(*b))
}

fn first_ranges(sorted: &[u32], max_ranges: usize) -> &[u32] {
    &sorted[..runs(sorted).take(max_ranges).map(<[u32]>::len).sum()]
}

/// Sorted numbers as Linux lists CPUs: `0-3,8`.
pub(crate) fn ranges(sorted: &[u32]) -> String {
    CpuList(sorted.iter().copied()).to_string()
}

/// Sorted CPUs, as in `cpu0-3,8`.
pub(crate) fn cpu_list(sorted: &[u32], max_ranges: usize) -> String {
    match first_ranges(sorted, max_ranges) {
        [] => String::new(),
        named => format!("cpu{}{}", ranges(named), and_more(sorted.len() - named.len())),
    }
}

/// A counter's kind and number, as `pmc` and 2.
pub(crate) fn split_counter(name: &str) -> (&str, Option<u32>) {
    let kind = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &name[kind.len()..];
    match digits.parse::<u32>() {
        Ok(number) if number.to_string() == digits => (kind, Some(number)),
        _ => (name, None),
    }
}

/// Counters, the general ones first, as in `pmc0-7,fixed0`.
pub(crate) fn counter_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut kinds = BTreeMap::<_, BTreeSet<u32>>::new();
    for (kind, number) in names.into_iter().map(split_counter) {
        kinds.entry((kind != "pmc", kind, number.is_some())).or_default().extend(number);
    }
    let mut words = kinds
        .into_iter()
        .map(|((_, kind, _), numbers)| format!("{kind}{}", ranges(&Vec::from_iter(numbers))));
    words.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNTERS: [&str; 4] = ["fixed0", "pmc0", "pmc1", "pmc10"];

    fn words(cpus: u32, keep: impl Fn(u32, &str) -> bool) -> String {
        let pairs = (0..cpus).cartesian_product(COUNTERS).filter(|&(cpu, name)| keep(cpu, name));
        Locations::from_iter(pairs.map(|(cpu, name)| (Some(cpu), Some(name)))).to_string()
    }

    #[test]
    fn the_words_cover_no_location_that_is_not_in_the_set() {
        assert_eq!(words(64, |_, _| true), "cpu0-63 pmc0-1,10,fixed0");
        assert_eq!(words(64, |cpu, name| (cpu, name) == (7, "pmc1")), "cpu7.pmc1");
        assert_eq!(
            words(64, |cpu, name| (cpu, name) != (7, "pmc1")),
            "cpu0-63 pmc0-1,10,fixed0 except cpu7.pmc1"
        );
        assert_eq!(words(2, |cpu, name| name == COUNTERS[cpu as usize]), "cpu0.fixed0, cpu1.pmc0");
        assert_eq!(
            words(64, |cpu, name| cpu < 8 || name != "pmc10"),
            "cpu0-7 pmc0-1,10,fixed0, cpu8-63 pmc0-1,fixed0"
        );
        let mixed = [(None, None), (Some(1), None), (Some(1), Some("pmc0"))];
        assert_eq!(Locations::from_iter(mixed).to_string(), "cpu1, cpu1.pmc0");
    }

    #[test]
    fn what_a_long_list_leaves_out_is_counted() {
        assert_eq!(
            words(64, |cpu, name| cpu % 2 == 0 && name == "pmc0"),
            "cpu0,2,4,6,8,10,12,14 pmc0 and 24 more CPUs"
        );
        assert_eq!(
            words(64, |cpu, name| name == COUNTERS[cpu as usize % 4]),
            "cpu0,4,8,12 fixed0, cpu1,5,9,13 pmc0 and 56 more"
        );
    }
}
