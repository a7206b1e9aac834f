//! `truecount verify`: known-answer checks on this machine's counters.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use truecount_import::store::Wanted;
use truecount_linux::verify::{Builder, Program};
use truecount_linux::{Machine, Verification};
use truecount_results::Requirement;

use crate::method::MethodArgs;
use crate::output::OutputArgs;
use crate::provenance::Provenance;
use crate::require::RequireArgs;
use crate::session::{CpuArgs, is_interrupted, with_progress};
use crate::sources::{AddedArgs, CatalogArgs, advise};
use crate::status::Status;

/// Prove that this machine's counters count what they claim
///
/// Each check runs a workload whose answer is known at several sizes, fits a line to the counts,
/// and judges the line. `truecount list checks` names them.
///
/// After --, a program of your own is the workload: either with -e, or with the check
/// tlb-miss-cost.
#[derive(Debug, clap::Args)]
#[command(after_help = verbatim(EXAMPLES))]
pub struct Args {
    /// The checks to run [default: all that run on Linux]
    #[arg(value_name = "CHECK", value_delimiter = ',')]
    checks: Vec<String>,
    /// The events to judge on PROGRAM
    #[arg(short, long = "event", value_name = "EVENTS", requires = "program")]
    events: Vec<String>,
    /// What each unit of size must add to each of those events
    #[arg(long, value_name = "S", requires = "events", conflicts_with_all = ["min_slope", "max_slope"])]
    slope: Option<f64>,
    /// Take more names for -e from a JSON file, or a pmu-events or perfmon tree; repeatable
    #[arg(long, value_name = "PATH", requires = "events")]
    catalog: Vec<PathBuf>,
    #[command(flatten)]
    added: AddedArgs,
    #[command(flatten)]
    cpus: CpuArgs,
    /// Run every check on every chosen CPU, alone and at full size
    ///
    /// Without this, the first CPU of each core type and package does that. The others run only the
    /// checks that share nothing, at the same time and at smaller sizes, and any that you name.
    #[arg(long)]
    exhaustive: bool,
    /// Skip every check on a board with one of these DMI names
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    skip_board: Vec<String>,
    #[command(flatten)]
    require: RequireArgs,
    #[arg(last = true, value_name = "PROGRAM")]
    #[arg(help = verbatim("A program and its arguments, with {n} for the size"))]
    program: Vec<OsString>,
    #[command(flatten)]
    method: MethodArgs,
    #[command(flatten)]
    output: OutputArgs,
}

const EXAMPLES: &str = "\
Examples:
  truecount verify -a --require hardware --format junit -o counters.xml
  truecount verify instructions branches
  truecount verify -e page-faults --slope 1 -- ./touch-pages {n}";

/// clap prints `{n}` as a line break, so this splits it with an ANSI reset that does not show.
fn verbatim(help: &str) -> String {
    help.replace("{n}", "{\x1b[0mn}")
}

pub fn run(args: Args) -> Result<Status> {
    args.require.check_names(&[])?;
    let mut verification = verify(&args)?;
    verification.require(&args.require.require);
    args.output.fresh_verification(&verification, None)?;
    Ok(verification.verdict().into())
}

fn verify(args: &Args) -> Result<Verification> {
    let machine = Machine::this();
    let wanted = Wanted::default().events(&args.events);
    let catalogs = CatalogArgs { cpu: None, catalog: args.catalog.clone(), added: args.added };
    let sources = catalogs.load(Some(&machine), &wanted)?;
    let required = args.require.require.iter().filter_map(|requirement| match requirement {
        Requirement::Check(name) => Some(name.as_str()),
        _ => None,
    });
    let mut builder = Builder::default()
        .exhaustive(args.exhaustive)
        .on_every_cpu(required)
        .checks(args.checks.iter().map(String::as_str))
        .options(args.method.options(args.checks.is_empty() && args.program.is_empty())?)
        .skip_boards(args.skip_board.iter().map(String::as_str))
        .until(&is_interrupted);
    if let Some(cpus) = args.cpus.chosen(&machine) {
        builder = builder.cpus(cpus);
    }
    if !args.program.is_empty() {
        let program = Program::new(&args.program).slope(args.slope).sources(&sources);
        builder = builder.program(args.events.iter().fold(program, |it, list| it.events(list)));
    }
    args.output.check_writable()?;
    let found = with_progress(|show| builder.on_progress(show).run())?;
    let mut found = found.map_err(|error| advise(&sources, error))?;
    Provenance::new(&sources, &wanted).add_facts(&mut found.machine);
    Ok(found)
}
