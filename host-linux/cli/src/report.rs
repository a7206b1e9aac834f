//! `truecount report`: renders a saved result or a serial log, and compares two.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use truecount_import::Sources;
use truecount_import::store::Wanted;
use truecount_results::write::Format;
use truecount_results::{Comparison, MetricRow, Saved};

use crate::input::Input;
use crate::output::{OutputArgs, Relay};
use crate::require::RequireArgs;
use crate::sources::{CatalogArgs, MetricArgs, with_advice};
use crate::status::Status;

const NO_VERDICTS: &str = "--require is for verdicts, and this result holds counts";

/// Render a saved result or a serial log, or compare two
///
/// For verdicts the exit status is that of the run itself. With --against it is 1 only if a
/// check or event newly fails, or one that passed or responded no longer does. For counts it is 3
/// if a command failed, so that its values were not compared.
///
/// A metric's total over intervals is its formula on the summed counts. If the formula is not
/// built in, repeat the --cpu, --catalog, --expr and --set that the result was made with.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A result saved with --format json, or the serial log of the bare-metal image; - is
    /// standard input
    file: PathBuf,
    /// Show what changed from this earlier result
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    #[command(flatten)]
    require: RequireArgs,
    #[command(flatten)]
    metrics: MetricArgs,
    #[command(flatten)]
    catalogs: CatalogArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Status> {
    // The result says which metrics it has only as it is read.
    let sources = args.catalogs.load(None, &Wanted::everything())?;
    if let Some(earlier) = &args.against {
        return compare(&args, earlier, &sources);
    }
    // JSON may gain fields, and keeps each saved one as it is.
    let can_grow = |row: &MetricRow| args.output.format != Format::Json || row.caveats.is_empty();
    let input = Input::open(&args.file)?;
    let mut relay = Relay::new(&args.output, input.is_stream, Vec::new())?;
    let verification = input.read(|reader| {
        reader.result(|run, samples| {
            ensure!(args.require.require.is_empty(), NO_VERDICTS);
            samples.iter_mut().for_each(|sample| sample.mark_estimates(can_grow));
            relay.write(run, samples)
        })
    })?;
    let Some(mut verification) = verification else {
        relay.evaluate_totals(&sources, &args.metrics.request())?;
        return relay.finish().map(|()| Status::Done);
    };
    args.require.check_names(&[&verification])?;
    if !args.catalogs.catalog.is_empty() {
        verification.add_errata(&sources);
    }
    verification.require(&args.require.require);
    args.output.verification(&verification, None)?;
    Ok(verification.verdict().into())
}

fn compare(args: &Args, earlier: &Path, sources: &Sources) -> Result<Status> {
    let Args { file, require: RequireArgs { require }, output, .. } = args;
    output.check_writable()?;
    let against = earlier.display().to_string();
    let load = |path| Input::open(path)?.read(|reader| Ok(reader.load()?));
    match (load(earlier)?, load(file)?) {
        (Saved::Checks(before), Saved::Checks(mut after)) => {
            args.require.check_names(&[&before, &after])?;
            let comparison = Comparison::of_checks(&against, &before, &after);
            let verdict = comparison.judge(&mut after, require);
            output.verification(&after, Some(&comparison)).map(|()| verdict.into())
        }
        (Saved::Counts(mut before), Saved::Counts(mut after)) => {
            ensure!(require.is_empty(), NO_VERDICTS);
            ensure!(
                before.runs() == after.runs(),
                "the runs cannot be paired: {} holds {}, and {against} holds {}. Save one run to a \
                 file, or their mean with -r",
                file.display(),
                after.runs(),
                before.runs()
            );
            for history in [&mut before, &mut after] {
                history.evaluate(sources, &args.metrics.request()).map_err(with_advice)?;
            }
            let comparison = Comparison::of_counts(&against, &before, &after);
            drop(before);
            output.counts_against(&after, &comparison)?;
            Ok(if comparison.has_failed_run() { Status::Unverified } else { Status::Done })
        }
        _ => bail!("one of {} and {against} holds verdicts, and the other counts", file.display()),
    }
}
