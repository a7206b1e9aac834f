//! Reads recorded counts: the output of `perf stat`, saved results, and plain tables.

use std::io::Read;

use super::assemble::Assembler;
use super::detect::{self, Detected, Format};
use super::lines::{Line, Lines};
use super::notice::STARTED;
use super::{Consumer, DecimalMark, Reader, counts_json, read_up_to, saved};
use crate::{Error, Problem, ReadWarning, Run, Sample};

/// The first bytes of files that users mistake for recordings.
const OTHER_FILES: [(&[u8], &str); 4] = [
    (b"PERFILE2", "a perf.data file: pass what `perf stat report` prints from it"),
    (b"\x1f\x8b", "compressed: pass it through zcat"),
    (b"PK\x03\x04", "an archive or a spreadsheet: save the counts as CSV"),
    (b"Counts for ", "truecount's table, which is rounded: save with --format json"),
];

/// Options for a recording that is ambiguous or damaged.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RecordingOptions {
    /// The separator that `perf stat -x` was given. If empty, it is detected.
    pub separator: String,
    /// The decimal mark, for a number such as `1.234` that does not show its locale.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether a [`Problem::Unreadable`] is a warning instead of an error.
    pub skip_unreadable: bool,
}

/// The parser of one line-based format.
pub trait Parser {
    /// Looks at a line before any is read. Only those that detection held are offered.
    fn survey(&mut self, _line: &str) {}

    /// Adds the line's count to `out`. A line that holds no count is not a problem.
    fn read(&mut self, line: Line<'_>, out: &mut Assembler) -> Result<(), Problem>;

    /// Does as [`read`](Self::read) if the whole line is a [regular](super::regular) row.
    fn read_regular(
        &mut self,
        _line: Line<'_>,
        _out: &mut Assembler,
    ) -> Option<Result<(), Problem>> {
        None
    }

    /// Called after the last line.
    fn finish(&mut self, _out: &mut Assembler) -> Result<(), Problem> {
        Ok(())
    }
}

/// Whether regular rows take their fast path. Tests compare the two.
#[derive(Clone, Copy, PartialEq)]
pub enum Path {
    Fast,
    #[cfg(test)]
    General,
}

impl Reader<'_> {
    /// Reads a recording, and passes on the samples of each interval as soon as it is complete.
    ///
    /// A recording is the text, `-x` or `-j` output of `perf stat`, a saved result, a JSON object
    /// from event to count, or a table of events and counts.
    pub fn recording<E: From<Error>>(
        self,
        options: &RecordingOptions,
        mut consumer: impl FnMut(&Run, &mut [Sample]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read_recording(options, Path::Fast, &mut consumer)
    }

    pub(super) fn read_recording<E: From<Error>>(
        mut self,
        options: &RecordingOptions,
        path: Path,
        consumer: &mut Consumer<'_, E>,
    ) -> Result<(), E> {
        let start = self.start().map_err(Error::Io)?;
        let (text, mut out) = (start.chain(self.text), Assembler::default());
        if let Some((_, what)) = OTHER_FILES.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(Error::FileType(what).into());
        } else if saved::starts_result(&start) {
            let verification = saved::read(text, &mut self.warn, consumer)?;
            return verification.map_or(Ok(()), |_| Err(Error::NotCounts.into()));
        } else if counts_json::is_one_long_line(&start) {
            let object = read_up_to(text, detect::HELD_BYTES, detect::TABLE_LIMIT)?;
            counts_json::read(&object, options.decimal_mark, &mut out)?;
            return out.finish(consumer);
        }
        let mut lines = Lines::new(text);
        let Detected { format, held, lines_before } = detect::format(&mut lines, options)?;
        let Some(Format { mut parser, prefix }) = format else {
            counts_json::read(held.as_bytes(), options.decimal_mark, &mut out)?;
            return out.finish(consumer);
        };
        let mut report = |problem, line: Line<'_>| {
            let line = line.bad(problem);
            match (&line.problem, options.skip_unreadable) {
                (Problem::Stray, _) | (Problem::Unreadable(_), true) => {
                    (self.warn)(ReadWarning::Skipped(line));
                    Ok(())
                }
                _ => Err(Error::Line(line)),
            }
        };
        Lines::new(held.as_bytes()).visit(|line| parser.survey(prefix.split(line).1));
        let mut replay = Lines::new(held.as_bytes());
        replay.number = lines_before;
        loop {
            let line = match replay.next()? {
                Some(line) => line,
                None => match lines.next()? {
                    Some(line) => line,
                    None => break,
                },
            };
            let (source, text) = prefix.split(line.text);
            if prefix.has_stamps {
                source.clone_into(&mut out.source);
            }
            out.note_metric(text);
            let own = Line { text, ..line };
            let may_be_regular = line.is_ended && path == Path::Fast;
            let outcome = match may_be_regular.then(|| parser.read_regular(own, &mut out)) {
                Some(Some(outcome)) => outcome,
                _ if text.trim_ascii_start().starts_with(STARTED) => {
                    out.start_run();
                    Ok(())
                }
                _ => parser.read(own, &mut out),
            };
            if let Err(problem) = outcome {
                report(problem, line)?;
            }
            out.deliver(consumer)?;
        }
        if let Err(problem) = parser.finish(&mut out) {
            let text = "(the end of the file)";
            report(problem, Line { text, number: lines.number, is_ended: true })?;
        }
        out.finish(consumer)
    }
}
