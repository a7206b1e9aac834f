//! Decides whether a name in a formula means a metric, and which.

use bytemuck::{Pod, Zeroable};

use super::ident::{Ident, bucket, is_same_pmu, mix};
use super::{Machine, Metric, NONE};

/// One entry of a chained hash table that has as many buckets as metrics.
///
/// The first metric of a name has the name's hash. Later ones have a hash of their name and PMU,
/// so that one name on many PMUs makes no long chain. A duplicate is in no bucket.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct IndexEntry {
    /// The first metric in the bucket with this index.
    first: u32,
    /// The hash of the metric with this index, and the next metric in its bucket.
    hash: u32,
    next: u32,
}

pub(super) struct Index<'a, 'm> {
    pub metrics: &'a [Metric<'a>],
    pub machine: &'a dyn Machine,
    entries: &'m mut [IndexEntry],
}

impl<'a, 'm> Index<'a, 'm> {
    pub fn new(
        metrics: &'a [Metric<'a>],
        machine: &'a dyn Machine,
        entries: &'m mut [IndexEntry],
    ) -> Self {
        entries.fill(IndexEntry { first: NONE, hash: 0, next: NONE });
        let index = Self { metrics, machine, entries };
        for (number, &Metric { name, pmu, .. }) in metrics.iter().enumerate() {
            let mut hash = Ident::plain(name).hash();
            if index.with_hash(hash).any(|other| metrics[other].name == name) {
                let earlier = index.nearest(hash, pmu, &|other| other == name);
                if earlier.is_some_and(|earlier| metrics[earlier].pmu == pmu) {
                    continue;
                }
                hash = with_pmu(hash, pmu);
            }
            let bucket = bucket(hash, metrics.len());
            index.entries[number].hash = hash;
            index.entries[number].next = index.entries[bucket].first;
            index.entries[bucket].first = number as u32;
        }
        index
    }

    /// Whether an earlier metric has the same name and PMU.
    pub fn is_duplicate(&self, number: usize) -> bool {
        self.with_hash(self.entries[number].hash).all(|other| other != number)
    }

    /// The metric that `name` means in a formula for `pmu`, or `None` if it means an event.
    /// `buffer` must have room for the name.
    pub fn resolve(
        &self,
        name: Ident<'_>,
        hash: u32,
        pmu: &str,
        buffer: &mut [u8],
    ) -> Option<usize> {
        if let Some(exact) = self.nearest(hash, pmu, &|other| name.is(other)) {
            return Some(exact);
        }
        self.nearest(hash, pmu, &|other| name.eq_ignore_case(Ident::plain(other)))
            .filter(|_| !name.is_time() && !self.machine.knows_event(name.unescape(buffer), pmu))
    }

    /// The first match with the same PMU, or else with no PMU. Only a formula with no PMU may use
    /// another PMU's metric, because counts of different core types must not be mixed.
    fn nearest(&self, hash: u32, pmu: &str, matches: &dyn Fn(&str) -> bool) -> Option<usize> {
        // Most names are events, and need only this look-up.
        self.with_hash(hash).next()?;
        let (mut same_pmu, mut fallback) = (usize::MAX, usize::MAX);
        for hash in [hash, with_pmu(hash, pmu), with_pmu(hash, "")] {
            for number in self.with_hash(hash).filter(|&number| matches(self.metrics[number].name))
            {
                let other = self.metrics[number].pmu;
                if is_same_pmu(other, pmu) {
                    same_pmu = same_pmu.min(number);
                } else if other.is_empty() || pmu.is_empty() {
                    fallback = fallback.min(number);
                }
            }
        }
        [same_pmu, fallback].into_iter().find(|&number| number != usize::MAX)
    }

    fn with_hash(&self, hash: u32) -> impl Iterator<Item = usize> {
        let present = |number: u32| (number != NONE).then_some(number as usize);
        let first = self.entries.get(bucket(hash, self.entries.len()));
        let first = first.and_then(|entry| present(entry.first));
        core::iter::successors(first, move |&number| present(self.entries[number].next))
            .filter(move |&number| self.entries[number].hash == hash)
    }
}

fn with_pmu(hash: u32, pmu: &str) -> u32 {
    mix(u64::from(hash) << 32 | u64::from(Ident::plain(pmu).hash()))
}
