//! The options that say which CPU, events and metrics are meant.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use truecount_core::event::Spec;
use truecount_core::metric::Cause;
use truecount_import::store::{Scope, Store, Wanted};
use truecount_import::{Error, Library, MetricRequest, Mistake, Sources};
use truecount_linux::{Machine, Resolver, Warning};

use crate::output::Printable;

/// The options that say which events exist.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Catalogs")]
pub struct CatalogArgs {
    /// A catalog (haswell, neoverse-n2; see `list cpus`), an identity (GenuineIntel-6-3C) or a MIDR
    #[arg(long, value_name = "NAME")]
    pub cpu: Option<String>,
    /// A JSON file of metrics or events, one CPU's folder, a vendor's tree, or the name of an added
    /// catalog; repeatable
    #[arg(long, value_name = "PATH")]
    pub catalog: Vec<PathBuf>,
    #[command(flatten)]
    pub added: AddedArgs,
}

/// The option that turns off the added catalogs.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct AddedArgs {
    /// Ignore the catalogs of `truecount catalog add`, except those that --catalog names
    #[arg(long)]
    pub no_added_catalogs: bool,
}

/// Whether the machine is like big.LITTLE. Its identity is then that of one core type, whose
/// formulas would be wrong on the others.
pub fn has_mixed_arm_cores(machine: &Machine) -> bool {
    machine.is_hybrid() && machine.identity().is_some_and(|id| id.starts_with("0x"))
}

impl CatalogArgs {
    /// Loads the catalogs of `--catalog`, and the added ones as far as `wanted` needs them.
    /// `default` is the machine that is meant when `--cpu` names none.
    pub fn load(&self, default: Option<&Machine>, wanted: &Wanted<'_>) -> Result<Sources> {
        let machine = default.filter(|_| self.cpu.is_none());
        if wanted.is_empty() && self.catalog.is_empty() && self.cpu.is_none() {
            return self.load_paths(default);
        }
        let (mut sources, store, is_cpu_known) = self.load_beside_store(machine)?;
        let everything = Wanted::everything();
        let in_kernel = |sources: &Sources, spec: &Spec<'_>| {
            machine.is_some_and(|machine| Resolver::new(machine, sources).resolve(spec).is_ok())
        };
        let wanted = if is_cpu_known { wanted } else { &everything };
        let warnings = store.supply(&mut sources, wanted, in_kernel)?;
        drop(store);
        warnings.iter().for_each(|warning| warn(warning));
        Ok(self.with_warnings(sources))
    }

    /// Loads the catalogs of `--catalog`, and apart from them each added one, with its name.
    pub fn load_each(
        &self,
        default: Option<&Machine>,
    ) -> Result<(Sources, Vec<(String, Library)>)> {
        let (sources, store, _) = self.load_beside_store(default.filter(|_| self.cpu.is_none()))?;
        store.unreadable().iter().for_each(|error| warn(&error.to_string()));
        let libraries = store.libraries(&sources).into_iter().filter_map(|loaded| {
            let (catalog, library) = loaded.inspect_err(|error| warn(&error.to_string())).ok()?;
            Some((catalog.name.clone(), library))
        });
        let libraries = Vec::from_iter(libraries);
        Ok((if libraries.is_empty() { self.with_warnings(sources) } else { sources }, libraries))
    }

    /// Loads the files of `--catalog`, and never reads the store.
    pub fn load_paths(&self, default: Option<&Machine>) -> Result<Sources> {
        let sources = self.sources(default.filter(|_| self.cpu.is_none()), &self.catalog);
        Ok(self.with_warnings(sources.map_err(with_advice)?))
    }

    fn sources(&self, machine: Option<&Machine>, paths: &[PathBuf]) -> Result<Sources, Error> {
        let sources = match machine {
            Some(machine) => machine.sources(paths)?,
            None => Sources::new(self.cpu.as_deref(), paths)?,
        };
        Ok(warn_of_omissions(sources))
    }

    /// Also gives the catalogs that may be used unasked, and whether the CPU is known without them.
    fn load_beside_store(&self, machine: Option<&Machine>) -> Result<(Sources, Store, bool)> {
        let mut store = Store::open();
        let cpu = self.cpu.as_deref().map(|cpu| cpu.trim().to_owned());
        let cpu = cpu.or_else(|| machine?.identity());
        let path_of = |given: &PathBuf| path_of(given, &store, cpu.as_deref());
        let paths: Vec<_> = self.catalog.iter().map(path_of).collect::<Result<_>>()?;
        if self.added.no_added_catalogs {
            // The files that were named are read under the store's lock.
            let sources = self.sources(machine, &paths).map_err(with_advice)?;
            return Ok((sources, Store::default(), true));
        }
        if machine.is_some_and(has_mixed_arm_cores) {
            store.retain(|catalog| catalog.manifest.scope == Scope::Any);
        }
        let error = match self.sources(machine, &paths) {
            Ok(sources) => return Ok((sources, store, true)),
            Err(error @ Error::UnknownCpu { .. }) => error,
            Err(error) => return Err(with_advice(error)),
        };
        // Only a tree knows the names of Arm's cores.
        let trees = store.catalogs().iter().filter(|it| it.manifest.scope == Scope::Tree);
        let mut answers = Vec::from_iter(trees.map(|catalog| catalog.covers(cpu.as_deref())));
        if !answers.iter().any(|covers| matches!(covers, Ok(true))) {
            return Err(with_advice(answers.drain(..).find_map(Result::err).unwrap_or(error)));
        }
        let sources = Sources::with_cores(cpu.as_deref(), Vec::new(), &paths);
        Ok((warn_of_omissions(sources.map_err(with_advice)?), store, false))
    }

    fn with_warnings(&self, sources: Sources) -> Sources {
        if let (Some(cpu), [core]) = (&self.cpu, sources.cores())
            && core.name().is_none()
            && sources.origins().is_empty()
        {
            warn(&format!("no catalog is built in for {cpu}, so it has only the common events"));
        }
        sources
    }
}

fn warn_of_omissions(sources: Sources) -> Sources {
    sources.library().omissions().iter().for_each(|omission| warn(&omission.to_string()));
    sources
}

/// What a word of `--catalog` stands for: a file or folder if there is one, or else an added catalog.
fn path_of(given: &Path, store: &Store, cpu: Option<&str>) -> Result<PathBuf> {
    let name = given.to_str().filter(|_| given.symlink_metadata().is_err());
    let Some(catalog) = name.and_then(|name| store.get(name)).transpose()? else {
        return Ok(given.into());
    };
    let name = &catalog.name;
    match cpu {
        _ if catalog.covers(cpu)? => Ok(catalog.path.clone()),
        Some(cpu) => bail!("the added catalog `{name}` is not for {cpu}"),
        None => bail!("the added catalog `{name}` is only for some processors (--cpu names one)"),
    }
}

/// Like [`with_advice`], and says if an unknown event may be the fault of an unknown CPU.
pub fn advise(sources: &Sources, error: impl Into<truecount_linux::Error>) -> anyhow::Error {
    let has_names = sources.cores().iter().any(|core| core.name().is_some())
        || !sources.library().events().is_empty();
    match (error.into(), sources.cpu().filter(|_| !has_names)) {
        (truecount_linux::Error::Import(error), cpu) => match (&error, cpu) {
            (Error::Event { cause, .. }, Some(cpu)) if cause.unknown_name().is_some() => {
                anyhow!("{error}\n{}", Warning::UnknownCpu(cpu.into()).advice())
            }
            _ => with_advice(error),
        },
        (error, _) => error.into(),
    }
}

/// Adds what to do about an error, in the command's own terms.
pub fn with_advice(error: Error) -> anyhow::Error {
    let advice = match &error {
        Error::NoCpu(_) | Error::FilesNeedCpu(_) => "--cpu names one",
        Error::UnknownCpu { .. } => "`truecount list cpus` shows the names",
        Error::UnknownMetric { name, .. } if name.to_lowercase().starts_with("topdownl") => {
            "top-down depends on the processor: name it with --cpu. Not every one has every level, and deeper ones come from `truecount catalog add` or --catalog"
        }
        Error::UnknownMetric { .. } => {
            "`truecount catalog add` gets a vendor's, which for a recording need --cpu; --catalog loads a file of them, and `truecount list metrics` shows those of a --cpu"
        }
        Error::Formula { cause, excerpt, .. } if cause.cause() == Cause::UnknownFact => {
            return anyhow!("{cause} (--set gives it one){excerpt}");
        }
        Error::Formula { cause, excerpt, .. } if cause.cause() == Cause::UnknownCpu => {
            return anyhow!("{cause} (give its MIDR or full identity with --cpu){excerpt}");
        }
        _ => return error.into(),
    };
    anyhow!("{error} ({advice})")
}

/// Names what was wrong with the metrics or `--set`, but did not stop the command.
pub fn warn_of(mistakes: &[Mistake]) {
    mistakes.iter().for_each(|mistake| warn(&mistake.to_string()));
}

pub fn warn(message: &str) {
    // A warning that cannot be shown is no reason to stop.
    let _ = writeln!(io::stderr(), "warning: {}", Printable(message));
}

/// The options that choose metrics.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Metrics")]
pub struct MetricArgs {
    /// Metrics or groups, in any case, or `all`
    #[arg(short = 'M', long, value_name = "A,B", value_delimiter = ',')]
    pub metrics: Vec<String>,
    /// Define a metric and select it; repeatable
    #[arg(long, value_name = "NAME=FORMULA", value_parser = definition)]
    pub expr: Vec<(String, String)>,
    /// Give a #literal, source_count or aggr_nr a value; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = fact)]
    pub set: Vec<(String, f64)>,
    /// Keep only the metrics that are marked as mattering on servers
    #[arg(long)]
    pub server: bool,
}

fn definition(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, rest)) if !name.trim().is_empty() => Ok((name.trim().into(), rest.into())),
        _ => Err("it needs a name, then =".into()),
    }
}

fn fact(text: &str) -> Result<(String, f64), String> {
    let (name, value) = definition(text)?;
    let number = value.trim().parse().ok().filter(|number: &f64| number.is_finite());
    let number = number.ok_or_else(|| format!("`{value}` is not a number"))?;
    Ok((name, number))
}

impl MetricArgs {
    /// What these options ask for.
    pub fn request(&self) -> MetricRequest<'_> {
        let request = MetricRequest::default().server_only(self.server);
        let request = self.metrics.iter().fold(request, |request, names| request.metrics(names));
        let request =
            self.expr.iter().fold(request, |request, (name, text)| request.formula(name, text));
        self.set.iter().fold(request, |request, (name, value)| request.set(name, *value))
    }

    /// The same, for [`CatalogArgs::load`].
    pub fn wanted(&self) -> Wanted<'_> {
        Wanted::default().metrics(self.request())
    }
}
