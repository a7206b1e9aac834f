//! Writes verdicts, comparisons and samples to any [`Write`].
//!
//! No format shows a missing value as 0, or a skipped check as a pass. Every format but JSON
//! escapes control characters in names.

mod cases;
mod changes;
mod columns;
mod csv;
mod differences;
mod evidence;
mod facts;
mod fold;
#[cfg(feature = "html")]
pub mod html;
mod json;
mod json_sample;
#[cfg(feature = "junit")]
mod junit;
mod keyval;
mod ktap;
mod markdown;
mod metric_only;
mod perf;
mod perf_csv;
mod perf_json;
mod prometheus;
mod quantity;
mod repeated;
mod run_table;
mod survey;
mod table;
mod text;
mod tree;
mod undefined;
mod ungrouped;
mod verdicts;

use std::fmt;
use std::io::{self, Write};

pub use self::columns::Table;
use self::differences::Sheet;
pub use self::json::object as json_object;
pub use self::perf::{PerfOptions, PerfSyntax};
pub use self::text::Printable;
pub use self::verdicts::summary;
use crate::{CommandComparison, Comparison, Error, Run, Sample, Verification};

/// How much output is buffered for one write, unless intervals are live.
const BATCH_BYTES: usize = 64 * 1024;

/// An output format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Aligned text for people.
    #[default]
    Table,
    /// One object, or one a line for live intervals. It holds everything, and can be read back.
    Json,
    /// A header and fixed columns.
    Csv,
    /// The Linux kernel's test format.
    Ktap,
    /// JUnit XML, with the `junit` feature.
    #[cfg(feature = "junit")]
    Junit,
    /// `name{perf}=value` lines, as autotest stores them.
    Keyval,
    /// Prometheus gauges for the latest interval.
    Prometheus,
    /// GitHub's Markdown. Compared counts are a table in it, and anything else a block of code.
    Markdown,
}

impl Format {
    /// Writes verdicts. A table, JSON and CSV also show the changes from earlier ones, if given.
    pub fn write_checks(
        self,
        mut out: impl Write,
        verification: &Verification,
        comparison: Option<&Comparison>,
    ) -> io::Result<()> {
        let text = &mut Vec::new();
        match (self, comparison) {
            (Self::Table, _) => verdicts::table(text, verification, comparison, Shown::All)?,
            (Self::Markdown, _) => {
                verdicts::table(text, verification, comparison, Shown::All)?;
                markdown::indent(text, 0);
            }
            (Self::Json, _) => json::verification(text, verification, comparison)?,
            (Self::Csv, None) => csv::verification(text, verification),
            (Self::Csv, Some(comparison)) => csv::comparisons(text, comparison.into()),
            (Self::Ktap, _) => ktap::verification(text, verification)?,
            #[cfg(feature = "junit")]
            (Self::Junit, _) => junit::verification(text, verification)?,
            (Self::Keyval, _) => keyval::verification(text, verification)?,
            (Self::Prometheus, _) => prometheus::verification(text, verification)?,
        }
        out.write_all(text)
    }

    /// Writes only the changes between two results of counts, in any format but keyval and Prometheus.
    pub fn write_comparison(self, out: impl Write, changes: &Comparison) -> Result<(), Error> {
        match self {
            Self::Json => Ok(json_object(out, changes)?),
            _ => self.write_sheet(out, changes.into()),
        }
    }

    /// Writes a comparison of commands, in the same formats. JSON has every run of each command too.
    pub fn write_commands(self, out: impl Write, result: &CommandComparison) -> Result<(), Error> {
        match self {
            Self::Json => Ok(json_object(out, result)?),
            _ => self.write_sheet(out, result.into()),
        }
    }

    /// Whether it can hold compared counts.
    pub fn holds_comparisons(self) -> bool {
        !matches!(self, Self::Keyval | Self::Prometheus)
    }

    fn write_sheet(self, mut out: impl Write, sheet: Sheet<'_>) -> Result<(), Error> {
        let text = &mut Vec::new();
        match self {
            Self::Table => differences::table(sheet).write(&mut *text)?,
            Self::Markdown => markdown::comparisons(text, sheet)?,
            Self::Csv => csv::comparisons(text, sheet),
            Self::Ktap => ktap::comparisons(text, sheet)?,
            #[cfg(feature = "junit")]
            Self::Junit => junit::comparisons(text, sheet)?,
            _ => return Err(Error::ComparisonFormat),
        }
        Ok(out.write_all(text)?)
    }
}

/// The lines that end the table of compared counts: which command is faster, and what each gate says.
pub fn conclusions(comparisons: &[Comparison]) -> Vec<String> {
    differences::summary(Sheet { run: None, comparisons })
}

/// How much of a verification a table or a page has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shown {
    All,
    Failures,
}

/// Writes the table of [`Format::write_checks`] with only the rows that come first in it, and the
/// evidence of each failure. Of a comparison it shows the regressions. The summary is still whole.
///
/// Those rows are the failures, inconclusive results, outliers, and skips of what mostly passed.
pub fn failures(
    mut out: impl Write,
    verification: &Verification,
    comparison: Option<&Comparison>,
) -> io::Result<()> {
    let mut text = Vec::new();
    verdicts::table(&mut text, verification, comparison, Shown::Failures)?;
    out.write_all(&text)
}

/// Encodes samples in one format.
trait SampleFormat: fmt::Debug + Send {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()>;

    /// Called between live intervals, with a note that the run did not have.
    fn note(&mut self, _note: &str) {}

    /// Called after the last sample of a live interval.
    fn end_interval(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }
}

/// Writes samples one at a time. The result is complete only after [`finish`](Self::finish).
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    format: Box<dyn SampleFormat>,
    live: bool,
    pending: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Starts a result. If it is `live`, each interval is readable as soon as it has ended.
    pub fn new(out: W, format: Format, run: &Run, live: bool) -> Self {
        let mut pending = Vec::new();
        let format: Box<dyn SampleFormat> = match format {
            Format::Table => Box::new(table::Samples::new(&mut pending, run)),
            Format::Markdown => {
                let table = table::Samples::new(&mut pending, run);
                markdown::indent(&mut pending, 0);
                Box::new(markdown::Samples(table))
            }
            Format::Json => Box::new(json::Samples::new(run, live)),
            Format::Csv => Box::new(csv::Samples::new(&mut pending, run)),
            Format::Ktap => Box::new(ktap::Samples::new(run)),
            #[cfg(feature = "junit")]
            Format::Junit => Box::new(junit::Samples::new(&mut pending, run)),
            Format::Keyval => Box::new(keyval::Samples::default()),
            Format::Prometheus => Box::new(prometheus::Samples::default()),
        };
        Self { out, format, live, pending }
    }

    /// Like [`new`](Self::new), in the form that these options of `perf stat` ask for.
    pub fn with_perf_options(out: W, options: PerfOptions<'_>, run: &Run, live: bool) -> Self {
        let mut pending = Vec::new();
        let format = options.format(&mut pending, run);
        Self { out, format, live, pending }
    }

    /// Adds a sample.
    pub fn write(&mut self, sample: &Sample) -> io::Result<()> {
        self.format.sample(&mut self.pending, sample)?;
        if !self.live && self.pending.len() >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    /// Adds a note to the later intervals of live JSON, each of which describes the run again.
    pub fn note(&mut self, note: &str) {
        if self.live {
            self.format.note(note);
        }
    }

    /// In a live result, writes the whole interval with one `write_all` and flushes.
    pub fn end_interval(&mut self) -> io::Result<()> {
        if !self.live {
            return Ok(());
        }
        self.format.end_interval(&mut self.pending)?;
        self.flush()
    }

    /// Ends the result, flushes, and returns the output.
    pub fn finish(mut self) -> io::Result<W> {
        self.format.finish(&mut self.pending)?;
        self.flush().map(|()| self.out)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(self.pending.drain(..).as_slice())?;
        self.out.flush()
    }
}
