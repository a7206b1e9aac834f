//! Opens the file that a subcommand reads, and reports problems with it.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use truecount_results::{BadLine, Error, Problem, ReadWarning, Reader};

use crate::status::say;

/// A file of this size takes about half a second to evaluate, and gets a progress bar.
const LONG_BYTES: u64 = 32 << 20;
/// How many skipped lines are quoted. The rest are only counted.
const QUOTED_LINES: u64 = 5;

/// A file, or standard input.
pub struct Input {
    /// The name to use in messages.
    pub name: String,
    /// Whether it is a pipe or a terminal, and so may still be growing.
    pub is_stream: bool,
    /// Whether it should hold the output of perf stat.
    pub is_recording: bool,
    size: u64,
    file: Box<dyn Read + Send>,
}

impl Input {
    /// Opens a path, where `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let (name, file) = if path == Path::new("-") {
            ("standard input".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
        } else {
            (path.display().to_string(), File::open(path))
        };
        let opened = file.and_then(|file| Ok((file.metadata()?, Box::new(file))));
        let (metadata, file) = opened.with_context(|| format!("cannot read {name}"))?;
        let (is_stream, size) = (!metadata.is_file(), metadata.len());
        Ok(Self { name, is_stream, is_recording: false, size, file })
    }

    /// Shows on the terminal how much of a long file has been read.
    pub fn with_progress(self) -> Self {
        if self.size < LONG_BYTES {
            return self;
        }
        let style = ProgressStyle::with_template("[{bytes}/{total_bytes}] {eta} left");
        let bar = ProgressBar::new(self.size).with_style(style.expect("the template is valid"));
        Self {
            file: Box::new(bar.with_finish(ProgressFinish::AndClear).wrap_read(self.file)),
            ..self
        }
    }

    /// The text as UTF-8, without a byte order mark.
    pub fn into_reader(self) -> impl BufRead {
        Reader::new(self.file, drop).into_text()
    }

    /// Calls `read`, prints the reader's warnings, and adds the file's name to its errors.
    pub fn read<T>(self, read: impl FnOnce(Reader<'_>) -> Result<T>) -> Result<T> {
        let (name, mut skipped) = (&self.name, 0);
        let result = read(Reader::new(self.file, |warning| {
            let ReadWarning::Skipped(BadLine { number, problem, text, .. }) = warning else {
                return say(format_args!("{name}: {warning}"));
            };
            skipped += 1;
            if skipped <= QUOTED_LINES {
                say(format_args!("{name}:{number}: skipped, as {problem}: {text}"));
            }
        }));
        if skipped > QUOTED_LINES {
            say(format_args!("{name}: skipped {skipped} such lines in all"));
        }
        let explain = |error| explain(name, self.is_recording, error);
        result.map_err(|error| error.downcast().map_or_else(|other| other, explain))
    }
}

fn explain(name: &str, is_recording: bool, error: Error) -> anyhow::Error {
    let advice = match &error {
        Error::Line(BadLine { problem: Problem::Unreadable(_), .. }) => {
            "\nTo skip such lines, pass --skip-unreadable."
        }
        Error::Line(BadLine { problem: Problem::Ambiguous(_), .. }) => {
            "\nGive the decimal mark with --decimal-mark point or --decimal-mark comma."
        }
        Error::Empty if is_recording => {
            ". perf stat prints to standard error: save that with -o or 2>"
        }
        Error::NoCounts => {
            ". Counts are the output of perf stat (not with --metric-only), a result saved as \
             JSON, a JSON object from event to count, or lines of event and count"
        }
        Error::NotCounts => ": use `truecount report`",
        Error::NoLog => {
            "\nIt is not a result saved with --format json either. For the output of perf stat, \
             use `truecount eval`."
        }
        _ => "",
    };
    match error {
        Error::Io(error) => anyhow!("cannot read {name}: {error}"),
        Error::Line(BadLine { number, problem, text, .. }) => {
            anyhow!("{name}:{number}: {problem}\n  {text}{advice}")
        }
        _ => anyhow!("{name}: {error}{advice}"),
    }
}
