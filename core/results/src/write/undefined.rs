//! Folds undefined metrics into one line for each cause, over any number of samples.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::reason::Lack;
use crate::{Absence, MetricRow, Reason, Run, Sample};

/// Past this many causes, or metrics with one cause, a metric keeps a row of its own.
const MAX_CAUSES: usize = 256;
const MAX_METRICS: usize = 1 << 15;
/// Once the names on a line take this many bytes, the rest are only counted.
const NAMES_BYTES: usize = 90;

/// A cause as a table gives it. That there is no PMU is said once, in the run's notes.
pub fn brief(why: &Reason, has_notes: bool) -> &str {
    if has_notes && why.absence() == Some(Absence::NoPmu) && why.lacks().is_empty() {
        return why.split_once(':').map_or(why, |(words, _)| words);
    }
    why
}

/// The metrics that one cause left undefined.
#[derive(Debug, Default)]
struct Fold {
    metrics: IndexSet<String>,
    /// The first counts or constants that they lack, and whether there are others.
    needs: Vec<String>,
    needs_others: bool,
    /// The location of the first sample that had it, and the number of the last.
    first: String,
    last: u64,
    samples: u64,
    /// How many metrics and samples it had when its line was last taken.
    taken: (usize, u64),
}

/// The names and the remark of one line.
#[derive(Debug)]
pub struct Line {
    pub names: String,
    pub remark: String,
}

#[derive(Debug)]
pub struct Undefined {
    by_cause: IndexMap<String, Fold>,
    /// How many samples have ended.
    samples: u64,
    has_notes: bool,
}

impl Undefined {
    pub fn new(run: &Run) -> Self {
        Self { by_cause: IndexMap::new(), samples: 0, has_notes: !run.notes.is_empty() }
    }

    /// Adds an undefined metric of the current sample. False if its row must give the cause.
    pub fn add(&mut self, row: &MetricRow, sample: &Sample) -> bool {
        // A caveat has no place on a shared line.
        let Some(why) = row.why.as_ref().filter(|_| row.caveats.is_empty()) else { return false };
        let name = row.info.label();
        match why.lacks() {
            [] => self.add_cause(why, None, &name, sample),
            lacks => lacks.iter().all(|it| self.add_cause(&it.why, Some(it), &name, sample)),
        }
    }

    fn add_cause(
        &mut self,
        why: &Reason,
        lack: Option<&Lack>,
        name: &str,
        sample: &Sample,
    ) -> bool {
        let cause = brief(why, self.has_notes);
        let index = match self.by_cause.get_index_of(cause) {
            Some(index) => index,
            None if self.by_cause.len() >= MAX_CAUSES => return false,
            None => {
                let fold = Fold { first: sample.location(), ..Fold::default() };
                self.by_cause.insert_full(cause.to_owned(), fold).0
            }
        };
        let fold = &mut self.by_cause[index];
        if !fold.metrics.contains(name) {
            if fold.metrics.len() >= MAX_METRICS {
                return false;
            }
            fold.metrics.insert(name.to_owned());
        }
        fold.samples += u64::from(fold.last != self.samples + 1);
        fold.last = self.samples + 1;
        let Some(lack) = lack else { return true };
        fold.needs_others |= lack.unnamed > 0;
        for name in &lack.names {
            match fold.needs.contains(name) {
                false if fold.needs.len() < Lack::NAMED => fold.needs.push(name.clone()),
                is_named => fold.needs_others |= !is_named,
            }
        }
        true
    }

    /// Called after each sample, whether or not it had undefined metrics.
    pub fn end_sample(&mut self) {
        self.samples += 1;
    }

    /// Lines for the causes that have hit a further metric, for a run that goes on.
    pub fn take_new(&mut self) -> Vec<Line> {
        self.take(|fold| fold.taken.0 < fold.metrics.len())
    }

    /// Lines for the causes that have come again since they were taken. Then it starts afresh.
    pub fn take_rest(&mut self) -> Vec<Line> {
        let lines = self.take(|fold| fold.taken != (fold.metrics.len(), fold.samples));
        self.by_cause.clear();
        self.samples = 0;
        lines
    }

    fn take(&mut self, is_due: impl Fn(&Fold) -> bool) -> Vec<Line> {
        // Causes that hit the same metrics in the same samples share a line.
        let mut lines = IndexMap::<_, Vec<String>>::new();
        for (cause, fold) in self.by_cause.iter_mut().filter(|(_, fold)| is_due(fold)) {
            fold.taken = (fold.metrics.len(), fold.samples);
            let key = (Vec::from_iter(fold.metrics.iter().cloned()), fold.extent(self.samples));
            lines.entry(key).or_default().push(fold.words(cause));
        }
        let line = |((metrics, extent), causes): ((Vec<String>, Option<String>), Vec<String>)| {
            Line { names: names(&metrics), remark: causes.into_iter().chain(extent).join("; ") }
        };
        lines.into_iter().map(line).collect()
    }
}

impl Fold {
    fn words(&self, cause: &str) -> String {
        let others = if self.needs_others { " and others" } else { "" };
        match &self.needs[..] {
            [] => cause.to_owned(),
            needs => format!("needs {}{others} ({cause})", needs.join(", ")),
        }
    }

    /// In which samples it was, if the line stands apart from them.
    fn extent(&self, all: u64) -> Option<String> {
        let Self { first, samples, .. } = self;
        (!first.is_empty()).then(|| match samples {
            1 => format!("at {first}"),
            _ if *samples == all => format!("in all {all} samples"),
            _ => format!("in {samples} of {all} samples, first at {first}"),
        })
    }
}

/// As in `IPC, CPI`, or `tma_lcp, tma_dsb and 38 more`.
fn names(metrics: &[String]) -> String {
    let mut bytes = 0;
    let fits = |name: &&String| {
        bytes += name.len() + 2;
        bytes <= NAMES_BYTES
    };
    let named = metrics.iter().take_while(fits).count().max(1);
    match metrics.len() - named {
        0 | 1 => metrics.join(", "),
        more => format!("{} and {more} more", metrics[..named].join(", ")),
    }
}
