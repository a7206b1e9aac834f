//! `truecount catalog`: keeps copies of vendors' events and metrics for the other commands.

mod add;
mod copy;
mod fetch;
mod listing;
mod perf;
mod url;
mod writer;

use std::io::{self, Write};

use anyhow::{Result, ensure};
use truecount_import::store::is_name;

use self::writer::Writer;
use crate::output::{ListingArgs, Printable};
use crate::status::Status;

/// Add, list or remove vendors' catalogs of events and metrics
///
/// After `catalog add`, the other commands know the vendor's metrics, uncore events and
/// descriptions, on each processor that the catalog has. A command that names only built-in events
/// and metrics stays as it was, and `generate` never uses an added catalog.
///
/// The copies are in $XDG_DATA_HOME/truecount/catalogs, or in the folder that TRUECOUNT_CATALOGS
/// names.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

const EXAMPLES: &str = "\
Examples:
  truecount catalog add https://github.com/torvalds/linux
  truecount catalog add https://github.com/intel/perfmon
  truecount catalog add https://gitlab.arm.com/telemetry-solution/telemetry-solution.git
  truecount catalog add perf";

#[derive(Debug, clap::Subcommand)]
enum Action {
    Add(add::Args),
    /// Show the added catalogs, from the last one added, and which are for this machine
    List(ListingArgs),
    /// Delete the copy of a catalog
    Remove {
        /// Its name, as `catalog list` shows it
        #[arg(value_parser = name)]
        name: String,
    },
}

fn name(text: &str) -> Result<String> {
    ensure!(
        is_name(text),
        "a name has up to 64 letters, digits and . _ -, and starts with a letter or digit"
    );
    Ok(text.into())
}

pub fn run(args: Args) -> Result<Status> {
    let lines = match args.action {
        Action::Add(args) => add::run(&args)?,
        Action::List(output) => return listing::run(&output),
        Action::Remove { name } => {
            Writer::remove(&name)?;
            vec![format!("Removed {name}.")]
        }
    };
    lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", Printable(line)))?;
    Ok(Status::Done)
}
