//! `truecount eval`: metrics from recorded counts.

use std::io::{self, IsTerminal};
use std::mem;
use std::path::PathBuf;

use anyhow::Result;
use truecount_core::catalog::Catalog;
use truecount_core::event::Code;
use truecount_core::metric::Metric;
use truecount_results::evaluation::Recorded;
use truecount_results::{Absence, DecimalMark, RecordingOptions, Run, Sample};

use crate::choice::choice;
use crate::input::Input;
use crate::output::{OutputArgs, Relay};
use crate::sources::{CatalogArgs, MetricArgs, with_advice};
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
    let sources = args.catalogs.load(None)?;
    let request = args.metrics.request();
    if request.is_empty() && sources.library().metrics().len() > 0 {
        say("the metrics of --catalog are not shown: select them with -M NAME or -M all");
    }
    let asks_for_the_cpu = |metric: Metric<'_>| metric.formula.contains("strcmp_cpuid_str");
    if args.catalogs.cpu.is_none() && sources.library().metrics().any(asks_for_the_cpu) {
        say("with no --cpu, strcmp_cpuid_str is 0, so metrics that use it may be wrong");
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
    let mut relay = Relay::new(&args.output, is_stream, distrust.notes_on_counts(None))?;
    let mut options = RecordingOptions::default();
    options.separator = args.field_separator.clone().unwrap_or_default();
    (options.decimal_mark, options.skip_unreadable) = (args.decimal_mark, args.skip_unreadable);

    let mut is_first = true;
    let evaluate = |run: &Run, samples: &mut [Sample]| {
        metrics.fill(samples).map_err(with_advice)?;
        if mem::take(&mut is_first) {
            warn_of_mistakes(&args, samples);
        }
        samples.iter_mut().for_each(|sample| distrust.mark(sample));
        relay.write(run, samples)
    };
    input.read(|reader| match is_stream {
        true => reader.recording(&options, evaluate),
        false => reader.recording_in_batches(&options, evaluate),
    })?;
    relay.finish()?;
    Ok(Status::Done)
}

fn warn_of_mistakes(args: &Args, samples: &[Sample]) {
    if args.catalogs.cpu.is_none() && samples.iter().any(lacks_a_name_beside_raw_codes) {
        say("a raw code is matched to an event name only if --cpu names the processor");
    }
    if samples.iter().filter_map(|sample| sample.duration).any(|seconds| seconds < 1e-6) {
        say("the run took under 1 µs: duration_time is in nanoseconds unless it has a unit");
    }
}

fn lacks_a_name_beside_raw_codes(sample: &Sample) -> bool {
    let mut reasons = sample.metrics.iter().filter_map(|metric| metric.why.as_ref());
    let mut events = sample.counts.iter().flat_map(|row| Catalog::PORTABLE.event(&row.event));
    reasons.any(|why| why.absence() == Some(Absence::NotRecorded))
        && events.any(|event| matches!(event.code, Code::Raw(_)))
}
