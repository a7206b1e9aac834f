//! The options of `stat` that say how the result is laid out and where it goes, as in perf.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::ptr;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use nix::libc;
use truecount_results::write::{Format, PerfOptions, PerfSyntax};

use crate::output::Stream;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct LayoutArgs {
    /// Print perf's columns, separated by this
    #[arg(short = 'x', long, value_name = "TEXT")]
    #[arg(value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
    pub field_separator: Option<String>,
    /// Print perf's JSON, one object a line
    #[arg(short, long, conflicts_with = "field_separator")]
    pub json_output: bool,
    /// Print only the metrics, each in a column
    #[arg(long, overrides_with = "no_metric_only")]
    pub metric_only: bool,
    /// With --topdown, print the counts too, and each metric on its own line
    #[arg(long)]
    pub no_metric_only: bool,
    /// With -r, also print the elapsed time of each run
    #[arg(long, requires = "repeat")]
    table: bool,
    /// Print thousands marks in the table, which is the default
    #[arg(short = 'B', long, overrides_with = "no_big_num", conflicts_with = "field_separator")]
    big_num: bool,
    /// Print no thousands marks in the table
    #[arg(long)]
    no_big_num: bool,
    /// With -x and --summary, do not start the totals with `summary`
    #[arg(long)]
    pub no_csv_summary: bool,
    /// Leave out counts of 0
    #[arg(long)]
    pub hide_zero_events: bool,
    /// Add to the file of -o or --log-fd, and keep what it holds
    #[arg(long)]
    pub append: bool,
    /// Write the result to this open file descriptor
    #[arg(long, value_name = "N", conflicts_with = "output", value_parser = value_parser!(RawFd).range(0..))]
    pub log_fd: Option<RawFd>,
    /// Print no result
    #[arg(long)]
    pub quiet: bool,
}

impl LayoutArgs {
    /// Refuses the options that this format cannot follow.
    pub fn check(&self, format: Format) -> Result<()> {
        if format != Format::Table {
            ensure!(
                self.field_separator.is_none(),
                "-x is a format of its own: leave out --format"
            );
            ensure!(!self.json_output, "-j is a format of its own: leave out --format");
            ensure!(
                !self.metric_only,
                "--metric-only is for the table, -x and -j: leave out --format"
            );
            ensure!(!self.table, "--table adds to the table: leave out --format");
        }
        Ok(())
    }

    /// Whether the result is in one of perf's formats for scripts.
    pub fn is_perfs(&self) -> bool {
        self.field_separator.is_some() || self.json_output
    }

    /// The options that do not depend on when counting happens.
    pub fn perf_options(&self) -> PerfOptions<'_> {
        let mut options = PerfOptions::default();
        options.syntax = match &self.field_separator {
            Some(separator) => PerfSyntax::Separated(separator),
            None if self.json_output => PerfSyntax::Json,
            None => PerfSyntax::Table,
        };
        options.metric_only = self.metric_only;
        (options.run_table, options.no_big_num) = (self.table, self.no_big_num);
        options
    }

    /// Where the result goes without `-o`. To perf, descriptor 0 means none.
    pub fn stream(&self) -> Stream {
        match self.log_fd {
            None | Some(0 | 2) => Stream::Stderr,
            Some(1) if !self.append => Stream::Stdout,
            Some(number) => Stream::Descriptor(number),
        }
    }
}

/// The local time as `ctime` gives it, for perf's `# started on` line.
#[expect(unsafe_code, reason = "only the C library knows the time zone")]
pub fn local_time() -> Option<String> {
    let (mut parts, mut text) = (MaybeUninit::uninit(), [0_u8; 64]);
    // SAFETY: each pointer is to a live value, `text` has the length that is given, and `parts` is
    // read only after it has been filled. Nothing in this process changes the environment.
    unsafe {
        let parts = libc::localtime_r(&libc::time(ptr::null_mut()), parts.as_mut_ptr()).as_ref()?;
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"%a %b %e %T %Y".as_ptr(), parts);
    }
    Some(CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.to_owned())
}
