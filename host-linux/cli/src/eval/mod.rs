//! `truecount eval`: metrics from recorded counts.

mod hints;

use std::io::{self, IsTerminal};
use std::mem;
use std::path::PathBuf;

use anyhow::Result;
use truecount_results::evaluation::Recorded;
use truecount_results::{DecimalMark, MetricRow, RecordingOptions, Run, Sample};

use crate::choice::choice;
use crate::input::Input;
use crate::output::{OutputArgs, Relay};
use crate::provenance::Provenance;
use crate::sources::{CatalogArgs, MetricArgs, warn_of, with_advice};
use crate::status::{Status, say};
use crate::trust::TrustArgs;

const READING: &str = "Reading the recording";
const MARKS: [(DecimalMark, &str, &str); 2] =
    [(DecimalMark::Point, "point", "1,234.5"), (DecimalMark::Comma, "comma", "1.234,5")];

/// Evaluate metrics on recorded counts
///
/// Reads the text, -x and -j output of perf stat, a result saved as JSON, a JSON object from
/// event to count, or lines of event and count. With no -M or --expr, it shows each built-in
/// metric whose events were recorded. For a file of your own metrics, give --catalog FILE -M all.
#[derive(Debug, clap::Args)]
#[command(mut_arg("failures", |arg| arg.hide(true)))]
pub struct Args {
    /// The recording, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    metrics: MetricArgs,
    #[command(flatten)]
    catalogs: CatalogArgs,
    #[command(flatten)]
    trust: TrustArgs,
    /// The separator that perf stat -x was given [default: detected]
    #[arg(short = 'x', long, value_name = "SEPARATOR", help_heading = READING)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Whether 1.234 is a fraction (point) or an integer (comma)
    #[arg(long, value_name = "MARK", value_parser = choice(&MARKS), help_heading = READING)]
    decimal_mark: Option<DecimalMark>,
    /// Warn about a line that looks like a count and cannot be read, instead of stopping
    #[arg(long, help_heading = READING)]
    skip_unreadable: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Status> {
    let sources = args.catalogs.load(None, &args.metrics.wanted())?;
    let provenance = Provenance::new(&sources, &args.metrics.wanted());
    let request = args.metrics.request();
    if request.is_empty() && sources.library().metrics().len() > 0 {
        say("the metrics of --catalog are not shown: select them with -M NAME or -M all");
    }
    let mut metrics = Recorded::new(&sources, &request).map_err(with_advice)?;
    let mut distrust = args.trust.load(&sources)?;
    let mut input = Input::open(&args.file)?;
    input.is_recording = true;
    // A progress bar would mix with a result on the same terminal.
    if args.output.output.is_some() || !io::stdout().is_terminal() {
        input = input.with_progress();
    }
    let is_stream = input.is_stream;
    let mut relay = Relay::new(&args.output, is_stream, Vec::new())?;
    let mut options = RecordingOptions::default();
    options.separator = args.field_separator.clone().unwrap_or_default();
    (options.decimal_mark, options.skip_unreadable) = (args.decimal_mark, args.skip_unreadable);

    let (mut is_first, mut had_counts) = (true, request.is_empty());
    let evaluate = |run: &Run, samples: &mut [Sample]| {
        metrics.set_run(run);
        metrics.fill(samples).map_err(with_advice)?;
        if mem::take(&mut is_first) {
            if let Some(id) = run.machine.get("id").and_then(|id| id.as_str()) {
                distrust.set_processor(id);
            }
            relay.add_notes(distrust.notes_on_counts(None));
            warn_of(metrics.mistakes());
            hints::give(&sources, &args.metrics, samples);
        }
        had_counts =
            had_counts || samples.iter().flat_map(|it| &it.metrics).any(MetricRow::had_its_counts);
        samples.iter_mut().for_each(|sample| distrust.mark(sample));
        relay.write(&provenance.named_in(run), samples)
    };
    input.read(|reader| match is_stream {
        true => reader.recording(&options, evaluate),
        false => reader.recording_in_batches(&options, evaluate),
    })?;
    relay.evaluate_totals(&sources, &request)?;
    relay.finish()?;
    if !had_counts {
        say("no selected metric had the counts and constants that it needs");
    }
    Ok(if had_counts { Status::Done } else { Status::Unverified })
}
