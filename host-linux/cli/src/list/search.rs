//! Finds events and metrics by name or description. Those that match by name come first.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use truecount_core::event::CorePmu;
use truecount_core::metric::Metric;
use truecount_import::{Library, Sources, VendorEvent};
use wildmatch::WildMatch;

use crate::event_row::EventRow;

/// The added catalogs by name, in the order of their precedence.
type Added = [(String, Library)];

/// An event to list. Its row is made as it is written, since a catalog may have a million.
pub enum FoundEvent<'a> {
    /// With the name of its catalog, if that is an added one.
    Loaded(&'a VendorEvent, Option<&'a str>),
    Unloaded(&'a EventRow),
}

pub struct FoundMetric<'a> {
    pub metric: Metric<'a>,
    /// The name of its catalog, if that is an added one.
    pub catalog: Option<&'a str>,
}

impl FoundEvent<'_> {
    pub fn row(&self, sources: &Sources) -> EventRow {
        match *self {
            Self::Loaded(event, catalog) => {
                let core = sources.core(CorePmu::from_name(&event.pmu).unwrap_or(CorePmu::Cpu));
                EventRow { catalog: catalog.map(String::from), ..EventRow::loaded(event, core) }
            }
            Self::Unloaded(row) => row.clone(),
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Loaded(event, _) => &event.name,
            Self::Unloaded(row) => &row.name,
        }
    }

    fn is_about(&self, words: &[WildMatch]) -> bool {
        matches!(self, Self::Loaded(event, _) if are_in(words, [&event.summary, &event.description]))
    }
}

/// A description need not have the words of a search together, as in `page table walk`.
fn words_of(text: &str) -> Vec<WildMatch> {
    let pattern = |word| WildMatch::new_case_insensitive(&format!("*{word}*"));
    text.split_whitespace().map(pattern).collect()
}

fn are_in(words: &[WildMatch], texts: [&str; 2]) -> bool {
    words.iter().all(|word| texts.iter().any(|text| word.matches(text)))
}

/// Each name is listed as a command that asked for it alone would get it. So an added catalog
/// describes a built-in event, and where it has another code for it, both are listed.
pub fn events<'a>(
    pattern: &WildMatch,
    text: &str,
    sources: &'a Sources,
    unloaded: &'a [EventRow],
    added: &'a Added,
) -> Vec<FoundEvent<'a>> {
    let key = |name: &str, pmu: &str| (name.to_lowercase(), pmu.to_owned());
    let mut unloaded_by_key: HashMap<_, _> =
        unloaded.iter().map(|row| (key(&row.name, &row.pmu), row)).collect();
    let given = sources.library().events().iter();
    let (mut all, mut seen) =
        (Vec::from_iter(given.map(|it| FoundEvent::Loaded(it, None))), HashSet::new());
    for (catalog, library) in added {
        for event in library.events().iter().filter(|it| seen.insert(key(&it.name, &it.pmu))) {
            let (found, key) =
                (FoundEvent::Loaded(event, Some(catalog)), key(&event.name, &event.pmu));
            let has_same_code = |built_in: &&EventRow| {
                let row = found.row(sources);
                (&row.config, &row.config1) == (&built_in.config, &built_in.config1)
            };
            if unloaded_by_key.get(&key).is_some_and(has_same_code) {
                unloaded_by_key.remove(&key);
            }
            all.push(found);
        }
    }
    let rest =
        unloaded.iter().filter(|row| unloaded_by_key.contains_key(&key(&row.name, &row.pmu)));
    all.extend(rest.map(FoundEvent::Unloaded));
    let (mut found, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|event| pattern.matches(event.name()));
    let words = words_of(text);
    found.extend(others.into_iter().filter(|event| event.is_about(&words)));
    found
}

/// Of several metrics with one name and PMU, the first that matches is listed. A `word` that is a
/// group's whole name asks for its members, and not for the metrics whose advice mentions it.
pub fn metrics<'a>(
    pattern: &WildMatch,
    word: &str,
    sources: &'a Sources,
    added: &'a Added,
) -> Vec<FoundMetric<'a>> {
    let selection = sources.metrics(&[]);
    let known = selection.definitions().iter().map(|&metric| FoundMetric { metric, catalog: None });
    let of_added = added.iter().flat_map(|(name, library)| {
        library.metrics().map(|metric| FoundMetric { metric, catalog: Some(name) })
    });
    let (mut found, others): (Vec<_>, Vec<_>) = known.chain(of_added).partition(|it| {
        it.metric.groups().chain([it.metric.name]).any(|name| pattern.matches(name))
    });
    let words = words_of(word);
    let is_about = |it: &FoundMetric<'_>| are_in(&words, [it.metric.title, it.metric.description]);
    if !found.iter().flat_map(|it| it.metric.groups()).any(|it| it.eq_ignore_ascii_case(word)) {
        found.extend(others.into_iter().filter(is_about));
    }
    found.into_iter().unique_by(|it| (it.metric.name, it.metric.pmu)).collect()
}
