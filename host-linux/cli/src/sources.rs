//! The options that say which CPU, events and metrics are meant.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use truecount_core::metric::Cause;
use truecount_import::{Error, MetricRequest, Mistake, Sources};
use truecount_linux::{Machine, Warning};

use crate::output::Printable;

/// The options that say which events exist.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Catalogs")]
pub struct CatalogArgs {
    /// A catalog (haswell, neoverse-n2; see `list cpus`), an identity (GenuineIntel-6-3C) or a MIDR
    #[arg(long, value_name = "NAME")]
    pub cpu: Option<String>,
    /// A JSON file of metrics or events, one CPU's folder, or a pmu-events or perfmon tree; repeatable
    #[arg(long, value_name = "PATH")]
    pub catalog: Vec<PathBuf>,
}

impl CatalogArgs {
    /// Loads the catalogs. `default` is the machine that is meant when `--cpu` names none.
    pub fn load(&self, default: Option<&Machine>) -> Result<Sources> {
        let sources = match default.filter(|_| self.cpu.is_none()) {
            Some(machine) => machine.sources(&self.catalog),
            None => Sources::new(self.cpu.as_deref(), &self.catalog),
        };
        let sources = sources.map_err(with_advice)?;
        sources.library().omissions().iter().for_each(|omission| warn(&omission.to_string()));
        if let (Some(cpu), [core]) = (&self.cpu, sources.cores())
            && core.name().is_none()
            && self.catalog.is_empty()
        {
            warn(&format!("no catalog is built in for {cpu}, so it has only the common events"));
        }
        Ok(sources)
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
            "top-down depends on the processor: name it with --cpu, and if that group is not built in for it, give the vendor's files with --catalog"
        }
        Error::UnknownMetric { .. } => {
            "--catalog loads a file of them, and `truecount list metrics` shows those of a --cpu"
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
}
