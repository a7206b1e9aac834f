//! The caveats of any number of samples, in a few lines.

use std::mem;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::{Absence, Caveat, Failure, Reason, RowTrust, Sample};

/// Past these, further names, and further doubts about one name, are only counted.
const MAX_NAMES: usize = 1 << 15;
const MAX_OF_ONE_NAME: usize = 8;

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub(crate) enum Doubt {
    Caveat(Caveat),
    Trust(Arc<RowTrust>),
    #[display("no value: {}", &**_0)]
    Absent(Reason),
    #[display("{_0}, so the counts cover only what it did until then")]
    Failure(Failure),
}

impl Doubt {
    fn running(&self) -> Option<f64> {
        if let Self::Caveat(Caveat::Estimate { running }) = self { Some(*running) } else { None }
    }
}

/// One doubt about one name. Estimates are one doubt, with the smallest share of time.
#[derive(Debug)]
struct Tally {
    doubt: Doubt,
    /// The sample that had it first, or that had the smallest share.
    location: String,
    rows: u64,
    /// How many rows had it when it was last taken.
    taken: u64,
}

/// Gathers what keyval, Prometheus and perf's columns have no room for: caveats, the causes of
/// missing values, what was verified, and how a command failed.
///
/// The number of lines depends on the names and the doubts, and not on the number of samples.
#[derive(Debug, Default)]
pub struct Doubts {
    by_name: IndexMap<String, Vec<Tally>>,
    left_out: u64,
    has_only_caveats: bool,
    skips_estimated_counts: bool,
}

impl Doubts {
    /// Leaves out why values are missing, and how a command failed.
    pub fn only_caveats(self) -> Self {
        Self { has_only_caveats: true, ..self }
    }

    /// Leaves out that a count is an estimate, which perf's columns show.
    pub fn without_estimated_counts(self) -> Self {
        Self { skips_estimated_counts: true, ..self }
    }

    /// Adds a sample.
    pub fn add(&mut self, sample: &Sample) {
        let skips = self.has_only_caveats;
        let absent = |why: &Option<Reason>| why.clone().filter(|_| !skips).map(Doubt::Absent);
        let location = || sample.location();
        if let Some(failure) = sample.failure.as_ref().filter(|_| !skips) {
            self.note("", Doubt::Failure(failure.clone()), String::new);
        }
        for row in &sample.counts {
            if let Some(trust) = row.value.and(row.trust.clone()) {
                self.note(&row.event, Doubt::Trust(trust), String::new);
            }
            for doubt in absent(&row.why).into_iter().chain(row.doubts().map(Doubt::Caveat)) {
                if !self.skips_estimated_counts || doubt.running().is_none() {
                    self.note(&row.event, doubt, location);
                }
            }
        }
        for row in &sample.metrics {
            if let Some(trust) = row.value.and(row.trust.clone()) {
                self.note(&row.info.label(), Doubt::Trust(trust), String::new);
            }
            let caveats = row.caveats.iter().cloned().map(Doubt::Caveat);
            for doubt in absent(&row.why).into_iter().chain(caveats) {
                self.note(&row.info.label(), doubt, location);
            }
        }
    }

    pub(crate) fn note(&mut self, name: &str, doubt: Doubt, location: impl Fn() -> String) {
        // Without a PMU it does not matter which events a metric needs, so all share one line.
        let doubt = match doubt {
            Doubt::Absent(why) if why.absence() == Some(Absence::NoPmu) => {
                Doubt::Absent(Absence::NoPmu.into())
            }
            other => other,
        };
        let index = match self.by_name.get_index_of(name) {
            Some(index) => index,
            None if self.by_name.len() >= MAX_NAMES => return self.left_out += 1,
            None => self.by_name.insert_full(name.to_owned(), Vec::new()).0,
        };
        let tallies = &mut self.by_name[index];
        let is_alike = |tally: &Tally| {
            tally.doubt == doubt || tally.doubt.running().and(doubt.running()).is_some()
        };
        if let Some(tally) = tallies.iter_mut().find(|tally| is_alike(tally)) {
            // What a verification says is the same in every sample, so it is said once.
            tally.rows += u64::from(!matches!(doubt, Doubt::Trust(_)));
            if doubt.running() < tally.doubt.running() {
                (tally.doubt, tally.location) = (doubt, location());
            }
        } else if tallies.len() < MAX_OF_ONE_NAME {
            tallies.push(Tally { doubt, location: location(), rows: 1, taken: 0 });
        } else {
            self.left_out += 1;
        }
    }

    /// Lines for the doubts that were never taken, for a run that goes on.
    pub fn take_new(&mut self) -> Vec<String> {
        self.take(|tally| tally.taken == 0)
    }

    /// Lines for the doubts that more rows have had since they were taken, for the end of a run.
    pub fn take_rest(&mut self) -> Vec<String> {
        let mut lines = self.take(|tally| tally.taken < tally.rows);
        let more = mem::take(&mut self.left_out);
        lines.extend((more > 0).then(|| format!("{more} more caveats are in the JSON format")));
        lines
    }

    fn take(&mut self, is_due: impl Fn(&Tally) -> bool) -> Vec<String> {
        let mut names = IndexMap::<String, Vec<&str>>::new();
        for (name, tallies) in &mut self.by_name {
            for tally in tallies.iter_mut().filter(|tally| is_due(tally)) {
                tally.taken = tally.rows;
                names.entry(tally.words()).or_default().push(name);
            }
        }
        let line = |(words, names): (String, Vec<&str>)| match names[..] {
            [""] => words,
            _ => format!("{}: {words}", names.iter().join(", ")),
        };
        names.into_iter().map(line).collect()
    }
}

impl Tally {
    fn words(&self) -> String {
        let Self { doubt, location, rows, .. } = self;
        let which = if doubt.running().is_some() { "least" } else { "first" };
        match (rows, location.as_str()) {
            (2.., "") if doubt.running().is_some() => format!("{doubt} (the least of {rows})"),
            (_, "") => doubt.to_string(),
            (1, _) => format!("{doubt} (at {location})"),
            _ => format!("{doubt} (at {location}, the {which} of {rows})"),
        }
    }
}
