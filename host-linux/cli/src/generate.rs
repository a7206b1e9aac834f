//! `truecount generate`: tables and compiled metrics for firmware.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use truecount_import::Error;
use truecount_import::generate::{Build, Generator};

use crate::output;
use crate::sources::{CatalogArgs, MetricArgs, warn, warn_of, with_advice};
use crate::status::Status;

/// Write events and compiled metrics as Rust or C, for firmware
///
/// Rust gets constant tables and straight-line functions. C gets a header of constant data, which
/// the C library runs. Neither needs a parser.
///
/// --cpu also takes several processors with commas between them, or `all`, and the tables pick one
/// at run time. On any other, a vendor's events are absent. Generic and architectural events need
/// no --cpu.
///
/// The code depends only on the command line: the catalogs of `truecount catalog add` are not used.
#[derive(Debug, clap::Args)]
#[command(mut_arg("no_added_catalogs", |arg| arg.hide(true)))]
#[command(mut_arg("catalog", |arg| arg.help(CATALOG_HELP)))]
pub struct Args {
    /// The language to write
    #[arg(long, value_enum)]
    lang: Language,
    /// Events for the table, beside those that the metrics need; repeatable
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Let formulas use a count that the firmware takes itself; repeatable
    #[arg(long, value_name = "NAME")]
    input: Vec<String>,
    /// The start of every name in the C header [default: metrics]
    #[arg(long, value_name = "NAME")]
    prefix: Option<String>,
    /// Write the code to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    metrics: MetricArgs,
    #[command(flatten)]
    catalogs: CatalogArgs,
}

const CATALOG_HELP: &str =
    "A JSON file of metrics or events, one CPU's folder, or a vendor's tree; repeatable";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Language {
    Rust,
    C,
}

pub fn run(args: Args) -> Result<Status> {
    let request = args.metrics.request();
    let has_work = !request.is_empty() || !args.event.is_empty();
    ensure!(has_work, "nothing to generate: give -M, --expr or -e");
    let tables = match args.catalogs.cpu.as_deref() {
        Some(cpus) if cpus.contains(',') || cpus.trim().eq_ignore_ascii_case("all") => {
            let mut build = Build::of(request).cpus(cpus);
            build = args.catalogs.catalog.iter().fold(build, Build::catalog);
            build = args.event.iter().fold(build, |build, list| build.events(list));
            build = args.input.iter().fold(build, |build, name| build.input(name));
            build.compile(&mut warn)
        }
        _ => {
            // The machine that generates the code is seldom the one that runs it.
            let sources = args.catalogs.load_paths(None)?;
            let selection = request.select(&sources, &[]).map_err(advise)?;
            let mut generator = Generator::new(&sources, &selection);
            generator = args.event.iter().fold(generator, |generator, list| generator.events(list));
            args.input.iter().fold(generator, |generator, name| generator.input(name)).compile()
        }
    };
    let tables = tables.map_err(|error| match error {
        Error::Event { .. } | Error::NoCounter(_) if args.catalogs.cpu.is_none() => {
            anyhow!("{error} (--cpu says which CPU is meant)")
        }
        error => advise(error),
    })?;
    warn_of(tables.mistakes());
    let code = match (args.lang, args.prefix) {
        (Language::Rust, None) => tables.rust(),
        (Language::Rust, Some(_)) => bail!("--prefix is for C: put the Rust in a module instead"),
        (Language::C, prefix) => tables.c(prefix.as_deref().unwrap_or("metrics"))?,
    };
    output::write_file(args.output.as_deref(), code.as_bytes())?;
    Ok(Status::Done)
}

fn advise(error: Error) -> anyhow::Error {
    match error {
        Error::UnknownMetric { .. } => anyhow!(
            "{error} (name the processor with --cpu, and a vendor's files with --catalog: generate does not use added catalogs)"
        ),
        error => with_advice(error),
    }
}
