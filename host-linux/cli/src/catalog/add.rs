//! `truecount catalog add`: gets a source's files, checks them and puts their copies in the store.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use truecount_import::store::{Added, Contents, Manifest, Scope, Store, is_name};
use truecount_import::{Error, Library, Mistake, Sources};
use truecount_linux::{Machine, Resolver};

use super::url::Url;
use super::writer::Writer;
use super::{copy, fetch, perf};
use crate::sources::{has_mixed_arm_cores, warn, with_advice};
use crate::status::say;
use crate::{git, provenance};

const PERF: &str = "perf";

/// Copy a catalog from a folder, a git repository or perf; adding it again updates it
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A folder or JSON file, a git URL, or `perf` for the installed perf's list
    source: OsString,
    /// The name to keep it under, in place of any catalog that has it [default: the source's]
    #[arg(long, value_parser = super::name)]
    name: Option<String>,
    /// The branch or tag of a git URL [default: the repository's]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The processor that the files are for, if they do not say [default: this one for events,
    /// any for metrics alone]
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
}

enum Source {
    Path(PathBuf),
    Git(Url),
    Perf,
}

impl Source {
    fn new(args: &Args) -> Result<Self> {
        let path = Path::new(&args.source);
        let source = match path.canonicalize() {
            _ if args.source == PERF => Self::Perf,
            Ok(path) => Self::Path(path),
            Err(error) => match args.source.to_str().map(Url::parse).transpose()?.flatten() {
                Some(url) => Self::Git(url),
                None => bail!(
                    "cannot read {}: {error} (a source is a folder, a git URL or `perf`)",
                    path.display()
                ),
            },
        };
        ensure!(
            args.branch.is_none() || matches!(source, Self::Git(_)),
            "--branch is for a git URL"
        );
        ensure!(
            args.cpu.is_none() || !matches!(source, Self::Perf),
            "perf lists this machine's processor only: leave out --cpu"
        );
        Ok(source)
    }

    /// Makes the files available, if need be in `scratch`, and says in the manifest what they are.
    fn get(&self, args: &Args, scratch: &Path, manifest: &mut Manifest) -> Result<PathBuf> {
        let fetched = scratch.join("source");
        match self {
            Self::Path(path) => {
                let is_json = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
                ensure!(path.is_dir() || is_json, "{} is no folder or .json file", path.display());
                (manifest.source, manifest.commit) =
                    (path.display().to_string(), git::commit_of(path));
                return Ok(path.clone());
            }
            Self::Git(url) => {
                say(format_args!("fetching {url}"));
                manifest.source = url.to_string();
                manifest.commit = Some(fetch::fetch(url, args.branch.as_deref(), &fetched)?);
            }
            Self::Perf => {
                let (version, list) = perf::list()?;
                (manifest.source, manifest.perf_version) = (PERF.into(), Some(version));
                fs::create_dir(&fetched)?;
                fs::write(fetched.join("list.json"), list)?;
            }
        }
        Ok(fetched)
    }
}

/// Gives the lines that say what was added.
pub fn run(args: &Args) -> Result<Vec<String>> {
    let (source, machine) = (Source::new(args)?, Machine::this());
    let writer = Writer::open()?;
    let mut manifest = Manifest::default();
    let original = source.get(args, writer.scratch(), &mut manifest)?;
    let files = writer.scratch().join("files");
    let cpu = match &source {
        // perf takes its tables by this variable, if it is set.
        Source::Perf => env::var("PERF_CPUID").ok().or_else(|| machine.identity()),
        _ => args.cpu.as_deref().map(|cpu| cpu.trim().into()).or_else(|| machine.identity()),
    };
    // Messages name the source, and not the scratch folder.
    let label = manifest.source.clone();
    let scratch = writer.scratch().canonicalize()?;
    let in_source = |message: String| {
        let places = [scratch.join("source"), files.clone()];
        places.iter().fold(message, |text, place| text.replace(&*place.to_string_lossy(), &label))
    };
    let sources =
        copy_and_load(&original, &files, cpu.as_deref(), args.cpu.is_some(), &mut manifest)
            .map_err(|error| anyhow!(in_source(format!("{error:#}"))))?;
    sources.iter().flat_map(flaws).for_each(|flaw| warn(&in_source(flaw)));

    let store = writer.store();
    let name = args.name.clone().unwrap_or_else(|| name_for(&manifest, &store));
    let verb = if store.get(&name).is_some() { "Updated" } else { "Added" };
    let last = store.catalogs().first().map_or(0, |catalog| catalog.manifest.sequence);
    let is_rival = |it: &&Added| {
        it.name != name
            && !it.manifest.metrics_only
            && !manifest.metrics_only
            && sources.is_some()
            && it.covers(cpu.as_deref()).is_ok_and(|covers| covers)
    };
    let rivals = Vec::from_iter(store.catalogs().iter().filter(is_rival).map(|it| it.name.clone()));
    drop(store);
    manifest.version = Manifest::VERSION;
    manifest.sequence = last.saturating_add(1);
    manifest.added = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    manifest.folder = writer.new_folder();
    writer.install(&name, &files, &manifest)?;

    let revision = manifest.commit.as_ref().or(manifest.perf_version.as_ref());
    let revision = revision.map(|_| format!(" ({})", provenance::revision(&manifest)));
    let mut lines = vec![format!("{verb} {name} from {label}{}.", revision.unwrap_or_default())];
    let is_here = cpu == machine.identity();
    let whom = match (&manifest.scope, cpu.as_deref()) {
        (Scope::Any, _) => "any processor".into(),
        (_, Some(cpu)) if is_here => format!("this machine ({cpu})"),
        (_, cpu) => cpu.unwrap_or("this machine, whose processor is unknown").into(),
    };
    lines.push(match sources.as_ref().map(Sources::library) {
        Some(library) => format!("It has {} for {whom}.", amounts(library)),
        None => format!(
            "It has nothing for {whom}, and is used where --cpu names one of its processors."
        ),
    });
    if !rivals.is_empty() {
        lines.push(format!(
            "It goes before {}, and is never mixed with another.",
            rivals.join(" and ")
        ));
    }
    if is_here && has_mixed_arm_cores(&machine) && manifest.scope != Scope::Any {
        lines.push(format!("This machine's core types differ, so here it takes --catalog {name}."));
    }
    Ok(lines)
}

/// Copies the files and decides their scope. Gives what the copies have for `cpu`, if anything.
fn copy_and_load(
    original: &Path,
    files: &Path,
    cpu: Option<&str>,
    has_cpu_option: bool,
    manifest: &mut Manifest,
) -> Result<Option<Sources>> {
    let contents = Contents::of(original)?;
    let has_records = contents.files.iter().any(|file| !file.ends_with("mapfile.csv"));
    ensure!(has_records, "{} has none of the files that its mapfile.csv lists", original.display());
    manifest.files = copy::copy(&contents, files)?;

    if contents.scope == Some(Scope::Tree) {
        manifest.scope = Scope::Tree;
    } else {
        let mut library = Library::default();
        library.load(files, cpu.filter(|_| contents.scope.is_none()))?;
        if library.events().is_empty() && library.metrics().len() == 0 {
            let causes = library.omissions().iter().map(|omission| format!("\n{omission}"));
            bail!("{} holds no events or metrics{}", original.display(), String::from_iter(causes));
        }
        manifest.metrics_only = library.events().is_empty() && manifest.perf_version.is_none();
        let is_for_any = manifest.metrics_only && !has_cpu_option;
        let of_cpu = cpu.map(|cpu| Scope::Only(vec![cpu.into()]));
        let scope = contents.scope.or(is_for_any.then_some(Scope::Any)).or(of_cpu);
        manifest.scope = scope.context("the processor that these events are for is unknown")?;
    }
    if !manifest.scope.covers(files, cpu)? {
        return Ok(None);
    }
    Sources::new(cpu, &[files]).map(Some).map_err(with_advice)
}

/// The records and formulas that cannot be used.
fn flaws(sources: &Sources) -> Vec<String> {
    let mut flaws = Vec::from_iter(sources.library().omissions().iter().map(ToString::to_string));
    let (machine, mut selection) = (Machine::of_cores(sources.cores()), sources.metrics(&[]));
    if sources.library().metrics().len() > 0 && selection.choose("all").is_ok() {
        match selection.compile(&Resolver::new(&machine, sources), true) {
            Ok(set) => {
                let broken = set.mistakes.iter().filter(|it| matches!(it, Mistake::Broken { .. }));
                flaws.extend(broken.map(ToString::to_string));
            }
            Err(error @ Error::Formula { .. }) => flaws.push(error.to_string()),
            // The limits are on what one command selects.
            Err(_) => {}
        }
    }
    flaws
}

fn amounts(library: &Library) -> String {
    let amount = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (events, metrics) = (library.events().len(), library.metrics().len());
    format!("{} and {}", amount(events, "event"), amount(metrics, "metric"))
}

/// The name that this source already has, or else its own, with a number if that is taken.
fn name_for(new: &Manifest, store: &Store) -> String {
    // A home folder may be shared by machines, each with a list of its own from perf.
    let is_same = |old: &Manifest| {
        old.source == new.source
            && !matches!((&old.scope, &new.scope), (Scope::Only(a), Scope::Only(b)) if a != b)
    };
    if let Some(earlier) = store.catalogs().iter().find(|catalog| is_same(&catalog.manifest)) {
        return earlier.name.clone();
    }
    let mut parts = new.source.rsplit(['/', ':']);
    let last = parts.find(|part| !["", ".git", "arch", "cpu", "pmu", "data"].contains(part));
    let last = last.unwrap_or_default().trim_end_matches(".git").trim_end_matches(".json");
    let last = last.replace(|it: char| !it.is_ascii_alphanumeric() && !"._".contains(it), "-");
    let stem = Some(last.trim_matches(['.', '_', '-'])).filter(|it| is_name(&format!("{it}-999")));
    let stem = stem.unwrap_or("catalog");
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let is_free = |name: &String| store.get(name).is_none_or(|catalog| catalog.is_err());
    [stem.to_owned()].into_iter().chain(numbered).find(is_free).expect("the numbers do not end")
}
