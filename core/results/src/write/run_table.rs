//! `--table`: the elapsed time of each run, in perf's layout.

use std::io::{self, Write};

use super::{SampleFormat, text};
use crate::Sample;

/// Each mark of a run's bar stands for this much of a difference, as a share of its time.
const SHARE_OF_A_MARK: f64 = 0.05;
/// A run far shorter than the mean would otherwise have a bar of any length.
const MAX_MARKS: usize = 60;

/// A table, and after it the runs.
#[derive(Debug)]
pub struct WithRunTable {
    table: Box<dyn SampleFormat>,
    /// Every scope has the same times, so one sample gives them.
    runs: Vec<Option<f64>>,
    mean: Option<f64>,
    spread: Option<f64>,
}

impl WithRunTable {
    pub fn new(table: Box<dyn SampleFormat>) -> Self {
        Self { table, runs: Vec::new(), mean: None, spread: None }
    }
}

impl SampleFormat for WithRunTable {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        if self.runs.is_empty() && sample.time.is_none() {
            self.runs.extend(sample.runs.iter().map(|run| run.duration));
            // A sample that is of one run does not list it.
            self.runs.extend(sample.runs.is_empty().then_some(sample.duration));
            (self.mean, self.spread) = (sample.duration, sample.duration_spread);
        }
        self.table.sample(out, sample)
    }

    fn end_interval(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.table.end_interval(out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.table.finish(out)?;
        let Some(mean) = self.mean else { return Ok(()) };
        writeln!(out, "\n       # Table of individual measurements:")?;
        for run in &self.runs {
            let Some(seconds) = run else {
                writeln!(out, "{:>18}", "<not counted>")?;
                continue;
            };
            let difference = seconds - mean;
            let marks = (difference.abs() / seconds / SHARE_OF_A_MARK) as usize;
            let bar = "#".repeat(1 + marks.min(MAX_MARKS));
            writeln!(out, "{seconds:18.9} ({difference:+.9}) {bar}")?;
        }
        writeln!(out, "\n       # Final result:")?;
        let Some(spread) = self.spread else {
            return writeln!(out, "{mean:18.9} seconds time elapsed");
        };
        let (error, percent) = (mean * spread, text::percent(spread));
        writeln!(out, "{mean:18.9} +- {error:.9} seconds time elapsed  ( +-{percent:>6}% )")
    }
}
