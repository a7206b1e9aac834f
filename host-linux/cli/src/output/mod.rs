//! The options that choose the format and the destination of a result.

mod aside;
mod destination;
mod draft;
mod samples;

use std::io;
use std::path::{Path, PathBuf};
use std::slice;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use truecount_results::write::{self, Format, html};
pub use truecount_results::write::{Printable, Table};
use truecount_results::{CommandComparison, Comparison, Error, History, Verification};

pub use self::destination::{Stream, write_file};
pub use self::samples::{Delivery, Relay, SampleWriter};
use crate::choice::choice;
use crate::status::{is_closed_pipe, say};

const FORMATS: [(Format, &str, &str); 8] = [
    (Format::Table, "table", "For people"),
    (Format::Json, "json", "One object; with live intervals, one object a line"),
    (Format::Csv, "csv", "A header and fixed columns"),
    (Format::Ktap, "ktap", "The Linux kernel's test format"),
    (Format::Junit, "junit", "XML for CI servers"),
    (Format::Markdown, "markdown", "For a pull request or a job's summary"),
    (Format::Keyval, "keyval", "name{perf}=value lines, as autotest stores them"),
    (Format::Prometheus, "prometheus", "Gauges; with -o, the file is replaced after each interval"),
];
const LISTING_FORMATS: [(Format, &str, &str); 2] =
    [FORMATS[0], (Format::Json, "json", "One object")];

const NO_FAILURES: &str = "--failures is for verdicts, and this result holds counts";

/// The options of every subcommand that gives counts or verdicts.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The format of the result
    #[arg(long, value_parser = choice(&FORMATS), default_value = "table", ignore_case = true)]
    pub format: Format,
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also write a self-contained page with plots
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Of verdicts, show only failures and what else stands out, with each failure's evidence
    ///
    /// It shortens the table and the page of verify, survey and report. Every other format keeps
    /// all checks, and the exit status stays the same.
    #[arg(long)]
    failures: bool,
}

impl OutputArgs {
    /// Fails if the result cannot be written as asked, so that the user learns it before a long run.
    pub fn check_writable(&self) -> Result<()> {
        ensure!(
            !self.failures || self.format == Format::Table || self.html.is_some(),
            "--failures shortens only the table and the page of --html: other formats keep every check"
        );
        self.output.iter().chain(&self.html).try_for_each(|path| destination::check_writable(path))
    }

    /// Writes verdicts, by default to standard output, and any changes from earlier ones.
    pub fn verification(&self, run: &Verification, changes: Option<&Comparison>) -> Result<()> {
        write_with(self.output.as_deref(), |out| match self.format {
            Format::Table if self.failures => write::failures(out, run, changes),
            format => format.write_checks(out, run, changes),
        })?;
        if self.output.is_some() || self.format != Format::Table {
            // The user at the terminal still has to see what was not verified.
            let _ = write::summary(io::stderr().lock(), run);
        }
        let page = |path| {
            write_with(Some(path), |out| match self.failures {
                true => html::failures(out, run, changes),
                false => html::checks(out, run, changes),
            })
        };
        self.html.as_deref().map_or(Ok(()), page)
    }

    /// Likewise for a run that has just taken minutes: if the disk is full, it goes to the terminal.
    pub fn fresh_verification(
        &self,
        run: &Verification,
        changes: Option<&Comparison>,
    ) -> Result<()> {
        self.verification(run, changes).inspect_err(|error| {
            if self.output.is_some() && !is_closed_pipe(error) {
                let _ =
                    Self { failures: self.failures, ..Self::default() }.verification(run, changes);
            }
        })
    }

    /// Like [`check_writable`](Self::check_writable), for compared counts.
    pub fn check_for_counts(&self) -> Result<()> {
        ensure!(!self.failures, NO_FAILURES);
        ensure!(self.format.holds_comparisons(), Error::ComparisonFormat);
        self.check_writable()
    }

    /// Writes how the counts and metrics of a run differ from earlier ones.
    pub fn counts_against(&self, history: &History, changes: &Comparison) -> Result<()> {
        self.check_for_counts()?;
        write_with(self.output.as_deref(), |out| self.format.write_comparison(out, changes))?;
        self.conclude(slice::from_ref(changes), &[]);
        let page = |path| write_with(Some(path), |out| html::counts(out, history, Some(changes)));
        self.html.as_deref().map_or(Ok(()), page)
    }

    /// Writes how commands differ from the first.
    pub fn commands(&self, result: &CommandComparison) -> Result<()> {
        self.check_for_counts()?;
        write_with(self.output.as_deref(), |out| self.format.write_commands(out, result))?;
        self.conclude(&result.comparisons, &result.run.notes);
        let page = |path| write_with(Some(path), |out| html::commands(out, result));
        self.html.as_deref().map_or(Ok(()), page)
    }

    /// Likewise for runs that have just taken minutes: if the disk is full, they go to the terminal.
    pub fn fresh_commands(&self, result: &CommandComparison) -> Result<()> {
        self.commands(result).inspect_err(|error| {
            if self.output.is_some() && !is_closed_pipe(error) {
                let _ = Self::default().commands(result);
            }
        })
    }

    /// Tells the user at the terminal what the status means, and what CSV has no room for.
    fn conclude(&self, comparisons: &[Comparison], notes: &[String]) {
        let caveats = comparisons.iter().flat_map(|it| &it.caveats).chain(notes).unique();
        caveats.filter(|_| self.format == Format::Csv).for_each(|line| say(Printable(line)));
        if self.output.is_some() || self.format != Format::Table {
            write::conclusions(comparisons).iter().for_each(|line| say(Printable(line)));
        }
    }
}

/// The options of a subcommand that looks things up.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct ListingArgs {
    /// The format of the result
    #[arg(long, value_parser = choice(&LISTING_FORMATS), default_value = "table", ignore_case = true)]
    format: Format,
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl ListingArgs {
    /// Prints `table`, or the fields of `body` in one object with the schema number.
    pub fn print(&self, body: &impl Serialize, table: &Table) -> Result<()> {
        write_with(self.output.as_deref(), |out| match self.format {
            Format::Json => write::json_object(out, body),
            _ => table.write(out),
        })
    }
}

/// Renders a result in memory, and then writes it in one step.
fn write_with<E: Into<anyhow::Error>>(
    path: Option<&Path>,
    render: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<()> {
    let mut bytes = Vec::new();
    render(&mut bytes).map_err(Into::into)?;
    write_file(path, &bytes)
}
