//! Puts on standard error what the format of a result has no room for.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};

use serde_json::Value;
use truecount_results::write::{Format, PerfOptions, PerfSyntax, Printable};
use truecount_results::{Doubts, Run, Sample};

use crate::status::say;

/// How a line is written.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    Message,
    /// The rest are for a program that reads the result itself from standard error.
    Comment,
    /// Autotest refuses a line that is only a comment.
    Attribute,
    /// Every line of `stat -j` is an object.
    Object,
}

/// The notes, caveats and failures that one result cannot hold.
pub struct Aside {
    /// `None` if the lines would make the result unreadable.
    style: Option<Style>,
    /// `None` if the format has room for them.
    doubts: Option<Doubts>,
    notes: Vec<String>,
    /// The notes that the user gets, from here or from the result.
    told: HashSet<String>,
    lines: u64,
}

impl Aside {
    /// For a result that may be on standard error itself.
    pub fn new(format: Format, perf: PerfOptions<'_>, run: &Run, is_on_stderr: bool) -> Self {
        let is_parsed = is_on_stderr && !io::stderr().is_terminal();
        let all = Doubts::default;
        // A script may read these formats line by line. So there they gain a line only where a
        // number is in doubt, and not for a note such as every ordinary user gets. How the command
        // ended is in the exit status, and `stat` names a signal itself.
        let brief = || all().only_caveats();
        let is_perfs = perf.syntax != PerfSyntax::Table;
        let (style, doubts, is_brief) = match (format, is_parsed) {
            (_, true) if is_perfs => {
                let is_json = perf.syntax == PerfSyntax::Json;
                let style = if is_json { Style::Object } else { Style::Comment };
                (Some(style), Some(brief().without_estimated_counts()), true)
            }
            _ if is_perfs || perf.metric_only => (Some(Style::Message), Some(all()), false),
            (Format::Keyval | Format::Prometheus, false) => {
                (Some(Style::Message), Some(all()), false)
            }
            (Format::Prometheus, true) => (Some(Style::Comment), Some(all()), false),
            (Format::Keyval, true) => (Some(Style::Attribute), Some(brief()), true),
            (Format::Json, true) => (None, None, false),
            _ => (Some(Style::Message), None, false),
        };
        let told = if is_brief { &[][..] } else { &run.notes };
        let notes = if doubts.is_some() { told.to_vec() } else { Vec::new() };
        Self { style, doubts, notes, told: told.iter().cloned().collect(), lines: 0 }
    }

    pub fn add(&mut self, sample: &Sample) {
        self.doubts.iter_mut().for_each(|doubts| doubts.add(sample));
    }

    /// Adds a note. False if the user gets it already.
    pub fn note(&mut self, note: &str) -> bool {
        let is_new = !self.told.contains(note) && self.told.insert(note.to_owned());
        self.notes.extend(is_new.then(|| note.to_owned()));
        is_new
    }

    /// Writes the notes, and the lines that `take` gives.
    pub fn write(&mut self, take: fn(&mut Doubts) -> Vec<String>) {
        let doubts = self.doubts.as_mut().map(take).unwrap_or_default();
        for line in self.notes.drain(..).chain(doubts) {
            let (mut stderr, line) = (io::stderr(), Printable(&line));
            self.lines += 1;
            // There is nowhere left to report a failure.
            let _ = match self.style {
                Some(Style::Comment) => writeln!(stderr, "# {line}"),
                Some(Style::Attribute) => writeln!(stderr, "caveat.{}{{attr}}={line}", self.lines),
                Some(Style::Object) => {
                    writeln!(stderr, r#"{{"caveat" : {}}}"#, Value::from(line.0))
                }
                Some(Style::Message) => {
                    say(line);
                    continue;
                }
                None => continue,
            };
        }
    }
}
