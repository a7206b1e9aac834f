//! `truecount report`: renders a saved result or a serial log, and compares two.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use truecount_import::Sources;
use truecount_import::store::Wanted;
use truecount_results::write::{self, Format};
use truecount_results::{CommandComparison, Comparison, Error, MetricRow, Saved};

use crate::fail_if::GateArgs;
use crate::input::Input;
use crate::output::{OutputArgs, Relay};
use crate::require::RequireArgs;
use crate::sources::{CatalogArgs, MetricArgs, with_advice};
use crate::status::{Status, say};

const NO_VERDICTS: &str = "--require is for verdicts, and this result holds counts";
const NOT_COMPARED: &str =
    "--fail-if is for counts that are compared: give --against, or a result of `truecount compare`";

/// Render a saved result or a serial log, or compare two
///
/// For verdicts the exit status is that of the run itself. With --against it is 1 only if a
/// check or event newly fails, or one that passed or responded no longer does. For counts it is 1
/// if a change is beyond --fail-if and the noise, and 3 if a command failed, so that its values were
/// not compared. Save both with `stat -r 12`, so that their noise is known.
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
    gates: GateArgs,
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
    let (gates, mut compared) = (&args.gates.fail_if, None);
    let verification = input.read(|reader| {
        reader.result(|run, samples| {
            ensure!(args.require.require.is_empty(), NO_VERDICTS);
            if !run.commands.is_empty() {
                let (_, kept) = compared.get_or_insert_with(|| (run.clone(), Vec::new()));
                kept.extend_from_slice(samples);
                ensure!(kept.len() <= run.commands.len(), Error::Commands);
                return Ok(());
            }
            ensure!(gates.is_empty(), NOT_COMPARED);
            samples.iter_mut().for_each(|sample| sample.mark_estimates(can_grow));
            relay.write(run, samples)
        })
    })?;
    if let Some((mut run, samples)) = compared {
        if !gates.is_empty() {
            run.fail_if.clone_from(gates);
        }
        let result = CommandComparison::new(run, samples)?;
        if args.output.format.holds_comparisons() {
            args.output.commands(&result)?;
        } else {
            // In the formats for gauges, compared commands are counts like any others.
            relay.write(&result.run, &result.samples).and_then(|()| relay.finish())?;
            write::conclusions(&result.comparisons).iter().for_each(say);
        }
        return Ok(result.verdict().into());
    }
    ensure!(gates.is_empty(), NOT_COMPARED);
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
            ensure!(
                args.gates.fail_if.is_empty(),
                "--fail-if is for counts, and these are verdicts"
            );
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
            let comparison =
                Comparison::of_gated_counts(&against, &before, &after, &args.gates.fail_if);
            drop(before);
            output.counts_against(&after, &comparison)?;
            Ok(comparison.verdict().into())
        }
        _ => bail!("one of {} and {against} holds verdicts, and the other counts", file.display()),
    }
}
