//! `truecount survey`: what each of this machine's events responds to.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use truecount_import::store::Wanted;
use truecount_linux::survey::Builder;
use truecount_linux::{Machine, Verification};
use truecount_results::Comparison;

use crate::input::Input;
use crate::method::SizeArgs;
use crate::output::OutputArgs;
use crate::provenance::Provenance;
use crate::session::{CpuArgs, is_interrupted, with_progress};
use crate::sources::{AddedArgs, CatalogArgs, advise};
use crate::status::Status;

/// Show what each event counts, and judge those with known answers
///
/// Each event is counted under every workload of `truecount list workloads`, without
/// multiplexing, on one CPU of each core type. An event with known answers is `pass` or `fail`.
/// Any other `responds` to some workload, or is `silent`, which is no failure. One that cannot be
/// counted is `skip`.
///
/// The exit status is 1 if an event failed, and 3 if none passed or responded, or the run was cut
/// short. With --against it is 1 only if an event newly fails, or one that passed or responded no
/// longer does.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Event specs, or names with * and ?, in any case [default: every event of the cores]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Take more events from a JSON file, or a pmu-events or perfmon tree; repeatable
    #[arg(long, value_name = "PATH")]
    catalog: Vec<PathBuf>,
    #[command(flatten)]
    added: AddedArgs,
    /// Show what changed from this saved survey or serial log
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    #[command(flatten)]
    cpus: CpuArgs,
    #[command(flatten)]
    sizes: SizeArgs,
    #[command(flatten)]
    output: OutputArgs,
}

const EXAMPLES: &str = "\
Examples:
  truecount survey --format json -o host.json --html host.html
  truecount survey 'br_inst_retired.*' r1085 cpu/event=0xd1,umask=0x01/
  truecount survey --against host.json";

pub fn run(args: Args) -> Result<Status> {
    let machine = Machine::this();
    let wanted = Wanted::default().events(&args.patterns);
    let catalogs = CatalogArgs { cpu: None, catalog: args.catalog.clone(), added: args.added };
    let sources = catalogs.load(Some(&machine), &wanted)?;
    let mut builder = Builder::default()
        .patterns(args.patterns.iter().map(String::as_str))
        .sources(&sources)
        .options(args.sizes.options()?)
        .until(&is_interrupted);
    if let Some(cpus) = args.cpus.chosen(&machine) {
        builder = builder.cpus(cpus);
    }
    let earlier = args.against.as_deref().map(|path| read(path, &builder)).transpose()?;
    args.output.check_writable()?;

    let found = with_progress(|show| builder.on_progress(show).run())?;
    let mut found = found.map_err(|error| advise(&sources, error))?;
    // A pattern takes in every loaded event that it matches.
    Provenance::new(&sources, &Wanted::everything()).add_facts(&mut found.machine);
    let changes = earlier.map(|(name, earlier)| Comparison::of_checks(&name, &earlier, &found));
    let verdict = match &changes {
        Some(changes) => changes.judge(&mut found, &[]),
        None => found.verdict(),
    };
    args.output.fresh_verification(&found, changes.as_ref())?;
    Ok(verdict.into())
}

/// The name of an earlier survey, and the part of it that this one repeats.
fn read(path: &Path, survey: &Builder<'_>) -> Result<(String, Verification)> {
    let name = path.display().to_string();
    let mut earlier = Input::open(path)?.read(|reader| Ok(reader.verification()?))?;
    ensure!(!earlier.events.is_empty(), "{name} holds no survey: `truecount survey` saves one");
    survey.narrow(&mut earlier)?;
    Ok((name, earlier))
}
