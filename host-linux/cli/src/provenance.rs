//! Names in a result the catalogs that it used.

use itertools::Itertools;
use truecount_import::store::{Manifest, Wanted};
use truecount_import::{Origin, Sources};
use truecount_results::{MachineInfo, Run};

use crate::git;

const NOTE: &str = "Catalog: ";
/// As many digits of a commit as Linux's own commit messages quote.
const SHORT_COMMIT: usize = 12;

/// The vendors' catalogs behind a result, in the order of their precedence.
#[derive(Debug)]
pub struct Provenance(Vec<Used>);

#[derive(Debug)]
struct Used {
    name: String,
    source: String,
    commit: Option<String>,
    /// What tells this state of the catalog from another, in words.
    revision: Option<String>,
}

/// The commit, or else perf's version, or else the time at which the copies were made.
pub fn revision(manifest: &Manifest) -> String {
    let added = || format!("added {}", manifest.added);
    match (&manifest.commit, &manifest.perf_version) {
        (Some(commit), _) if commit.ends_with("-dirty") => {
            format!("{}, {}", short(commit), added())
        }
        (Some(commit), _) => short(commit),
        (None, Some(version)) => format!("version {version}"),
        (None, None) => added(),
    }
}

fn short(commit: &str) -> String {
    let (hash, mark) = commit.split_at(commit.find('-').unwrap_or(commit.len()));
    format!("commit {}{mark}", hash.get(..SHORT_COMMIT).unwrap_or(hash))
}

impl Provenance {
    /// Of a command that asked `sources` for `wanted`.
    pub fn new(sources: &Sources, wanted: &Wanted<'_>) -> Self {
        let is_used = !sources.origins().is_empty() && wanted.uses_files_of(sources);
        let used = |origin: &Origin| match origin {
            Origin::Added(catalog) => Some(Used {
                name: catalog.name.clone(),
                source: catalog.manifest.source.clone(),
                commit: catalog.manifest.commit.clone(),
                revision: Some(revision(&catalog.manifest)),
            }),
            Origin::Path(path) => {
                let (name, commit) = (path.display().to_string(), git::commit_of(path));
                let source = std::path::absolute(path).ok()?.display().to_string();
                Some(Used { name, source, revision: commit.as_deref().map(short), commit })
            }
            _ => None,
        };
        Self(sources.origins().iter().filter(|_| is_used).filter_map(used).collect())
    }

    fn text(&self) -> String {
        let describe = |used: &Used| match &used.revision {
            Some(revision) => format!("{} ({revision})", used.name),
            None => used.name.clone(),
        };
        self.0.iter().map(describe).join(", ")
    }

    /// The line for a result's notes, if it used any catalog.
    pub fn note(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| format!("{NOTE}{}.", self.text()))
    }

    /// Records the catalogs among the machine's facts, which `report --against` compares.
    pub fn add_facts(&self, machine: &mut MachineInfo) {
        if self.0.is_empty() {
            return;
        }
        let commits = self.0.iter().filter_map(|used| used.commit.as_deref()).join(", ");
        machine.set("vendor_catalog", self.text());
        machine.set("vendor_source", self.0.iter().map(|used| &used.source).join(", "));
        machine.set("vendor_commit", Some(commits).filter(|commits| !commits.is_empty()));
    }

    /// The same run, with these catalogs in place of any that it was first evaluated with.
    pub fn named_in(&self, run: &Run) -> Run {
        let mut run = run.clone();
        if let Some(note) = self.note() {
            run.notes.retain(|note| !note.starts_with(NOTE));
            run.notes.push(note);
        }
        self.add_facts(&mut run.machine);
        run
    }
}
