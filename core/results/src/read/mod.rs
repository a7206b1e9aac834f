//! Reads recordings, saved results and serial logs.

mod appended;
mod assemble;
mod batches;
mod cells;
mod clocks;
mod columns;
mod counts_json;
mod detect;
mod intervals;
pub(crate) mod lines;
mod margin;
mod names;
mod notice;
mod number;
mod open_sample;
mod own_csv;
mod perf_json;
mod perf_separated;
mod perf_text;
mod perf_words;
mod plain;
mod recording;
mod regular;
mod row;
mod saved;
mod unused;

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

pub use self::number::DecimalMark;
pub use self::recording::RecordingOptions;
use crate::{Error, History, ReadWarning, Run, Sample, Verification, serial_log};

const BUFFER_BYTES: usize = 64 * 1024;

/// Receives the samples of one interval, or of one whole run.
type Consumer<'a, E> = dyn FnMut(&Run, &mut [Sample]) -> Result<(), E> + 'a;

/// Reads one file or stream, and detects its format from the content.
///
/// Text is UTF-8, or UTF-16 with a byte order mark. Samples are passed to a closure as they are
/// read, so memory does not grow with their number. An error from the closure stops the reading.
#[derive(derive_more::Debug)]
#[debug("Reader {{ .. }}")]
pub struct Reader<'a> {
    text: BufReader<Box<dyn Read + Send + 'a>>,
    warn: Box<dyn FnMut(ReadWarning) + Send + 'a>,
}

/// A saved result or a serial log.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each file")]
pub enum Saved {
    /// The verdicts of `verify` or of a bare-metal run.
    Checks(Verification),
    /// The counts of `stat` or `eval`.
    Counts(History),
}

impl<'a> Reader<'a> {
    /// Reads from `source`, and calls `warn` for each part of it that is left out.
    pub fn new(source: impl Read + Send + 'a, warn: impl FnMut(ReadWarning) + Send + 'a) -> Self {
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        Self { text: BufReader::with_capacity(BUFFER_BYTES, Box::new(text)), warn: Box::new(warn) }
    }

    /// Reads a saved result or a serial log. Returns its verdicts, or passes on its samples.
    pub fn result<E: From<Error>>(
        mut self,
        mut consumer: impl FnMut(&Run, &mut [Sample]) -> Result<(), E>,
    ) -> Result<Option<Verification>, E> {
        let start = self.start().map_err(Error::Io)?;
        if saved::starts_result(&start) {
            return saved::read(start.chain(self.text), &mut self.warn, &mut consumer);
        }
        let log = read_up_to(start.chain(self.text), 256 << 20, "256 MiB for a serial log")?;
        if log.trim_ascii().is_empty() {
            return Err(Error::Empty.into());
        }
        Ok(Some(serial_log::read(&log)?))
    }

    /// Reads a saved result or a serial log, and adds up its samples with the built-in formulas.
    pub fn load(self) -> Result<Saved, Error> {
        let mut history = None;
        let verification = self.result(|run, samples| {
            let history = history.get_or_insert_with(|| History::new(run));
            run.notes.iter().for_each(|note| history.note(note));
            samples.iter().for_each(|sample| history.add(sample));
            match history.left_out() {
                0 => Ok(()),
                _ => Err(Error::TooLarge(crate::history::LIMITS)),
            }
        })?;
        history.iter_mut().for_each(History::evaluate_built_in);
        verification.map(Saved::Checks).or(history.map(Saved::Counts)).ok_or(Error::EmptyResult)
    }

    /// Reads the verdicts of a saved result or a serial log.
    pub fn verification(self) -> Result<Verification, Error> {
        self.result(|_, _| Err(Error::NotVerdicts))?.ok_or(Error::EmptyResult)
    }

    /// The text as UTF-8, for a parser of another format.
    pub fn into_text(self) -> impl BufRead + 'a {
        self.text
    }

    /// Takes the first line that is not blank, or enough indented JSON to tell what that holds.
    fn start(&mut self) -> io::Result<Vec<u8>> {
        let (mut start, mut line) = (Vec::new(), 0);
        let mut head = self.text.by_ref().take(BUFFER_BYTES as u64);
        while head.read_until(b'\n', &mut start)? > 0 && start[line..].trim_ascii().is_empty() {
            line = start.len();
        }
        if start[line..].trim_ascii() == b"{" {
            head.read_to_end(&mut start)?;
        }
        Ok(start)
    }
}

fn read_up_to(source: impl Read, max_bytes: usize, limit: &'static str) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let size = source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if size > max_bytes { Err(Error::TooLarge(limit)) } else { Ok(bytes) }
}
