//! truecount's own JSON, read one sample at a time.

use std::fmt;
use std::io::{BufReader, BufWriter, Read, Seek};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use tempfile::SpooledTempFile;

use super::{Consumer, clocks};
use crate::{Error, ReadWarning, Run, SCHEMA, Sample, Verification};

/// Past this size, held samples go to a temporary file.
const HELD_BYTES: usize = 8 << 20;

/// Whether a file that starts with these bytes is a saved result.
pub fn starts_result(start: &[u8]) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        // A tool that sorts keys moves the schema number to the end.
        let patterns = [
            r#"^\{\s*"(schema|against)"|^\{\s*"checks"\s*:\s*\[\s*\]"#,
            r#"^\{\s*"commands"\s*:\s*\["#,
            r#""samples"\s*:\s*\[.*"counts"\s*:"#,
            r#""checks"\s*:\s*\[.*"(counter|verdict)"\s*:"#,
        ];
        Regex::new(&format!("(?s){}", patterns.join("|"))).expect("the pattern is valid")
    });
    let start = start.trim_ascii_start();
    start.starts_with(b"{") && PATTERN.is_match(&String::from_utf8_lossy(start))
}

/// Returns the verdicts of a saved result, or passes its samples to `consumer`.
pub fn read<E: From<Error>>(
    text: impl Read,
    warn: &mut dyn FnMut(ReadWarning),
    consumer: &mut Consumer<'_, E>,
) -> Result<Option<Verification>, E> {
    // serde_json reads a byte at a time, which only a `BufReader` makes cheap.
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(text));
    let (run, held, failure) = Default::default();
    let mut document = Document { consumer, warn, run, held, failure, has_samples: false };
    // Live intervals are one object a line.
    let mut is_first = true;
    loop {
        let read = json.deserialize_map(&mut document);
        let verification =
            read.map_err(|error| document.failure.take().unwrap_or(Error::Json(error).into()))?;
        document.release()?;
        match (verification, json.end().is_ok()) {
            (Some(verification), true) if is_first => return Ok(Some(verification)),
            (Some(_), _) => return Err(Error::SeveralResults.into()),
            (None, true) if document.has_samples => return Ok(None),
            (None, true) => return Err(Error::EmptyResult.into()),
            (None, false) => is_first = false,
        }
    }
}

struct Document<'a, 'c, E> {
    consumer: &'a mut Consumer<'c, E>,
    warn: &'a mut dyn FnMut(ReadWarning),
    run: Run,
    /// The samples of an object whose keys were reordered, since the run's fields may follow them.
    held: Option<BufWriter<SpooledTempFile>>,
    /// The error that stopped the parser, which serde could carry only as text.
    failure: Option<E>,
    has_samples: bool,
}

impl<E: From<Error>> Document<'_, '_, E> {
    fn add(&mut self, sample: Sample) -> Result<(), E> {
        self.has_samples = true;
        match &mut self.held {
            Some(held) => Ok(serde_json::to_writer(held, &sample).map_err(Error::Json)?),
            None => (self.consumer)(&self.run, &mut [sample]),
        }
    }

    fn release(&mut self) -> Result<(), E> {
        let Some(mut held) = self.held.take() else { return Ok(()) };
        // Seeking flushes the buffer.
        held.rewind().map_err(Error::Io)?;
        let samples = serde_json::Deserializer::from_reader(BufReader::new(held.get_mut()));
        samples.into_iter().try_for_each(|sample| self.add(sample.map_err(Error::Json)?))
    }

    fn stop<Json: serde::de::Error>(&mut self, failure: E) -> Json {
        self.failure = Some(failure);
        Json::custom("stopped")
    }
}

impl<'de, E: From<Error>> Visitor<'de> for &mut Document<'_, '_, E> {
    type Value = Option<Verification>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a result saved by truecount")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut checks, mut complete, mut unmet, mut has_schema) = (None, true, Vec::new(), false);
        let (mut passed_on, mut events, mut has_changes) = (None, Vec::new(), false);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "schema" => match map.next_value::<u32>()? {
                    SCHEMA => has_schema = true,
                    other => return Err(self.stop(Error::Schema(other).into())),
                },
                "subject" => self.run.subject = map.next_value()?,
                "target" => self.run.target = map.next_value()?,
                "commands" => self.run.commands = map.next_value()?,
                "fail_if" => self.run.fail_if = map.next_value()?,
                "failed_runs" => self.run.failed_runs = map.next_value()?,
                "repeats" => self.run.repeats = map.next_value()?,
                "machine" => self.run.machine = map.next_value()?,
                "notes" => self.run.notes = map.next_value()?,
                "samples" if has_schema && self.held.is_none() => {
                    passed_on = Some(self.run.clone());
                    map.next_value_seed(Samples(self))?;
                }
                "samples" => {
                    let spool = || BufWriter::new(SpooledTempFile::new(HELD_BYTES));
                    self.held.get_or_insert_with(spool);
                    map.next_value_seed(Samples(self))?;
                }
                "checks" => checks = Some(map.next_value()?),
                "events" => events = map.next_value()?,
                "changes" => has_changes = map.next_value::<IgnoredAny>().map(|_| true)?,
                "complete" => complete = map.next_value()?,
                "unmet" => unmet = map.next_value()?,
                _ => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        if !has_schema {
            return Err(A::Error::missing_field("schema"));
        }
        if has_changes && checks.is_none() && passed_on.is_none() && self.held.is_none() {
            return Err(self.stop(Error::OnlyChanges.into()));
        }
        if passed_on.is_some_and(|run| run != self.run) {
            (self.warn)(ReadWarning::LateFields);
        }
        let Run { machine, notes, .. } = self.run.clone();
        Ok(checks.map(|checks| Verification { machine, complete, unmet, notes, checks, events }))
    }
}

/// Refuses what truecount never writes, and a script might.
fn check(sample: &Sample) -> Result<(), String> {
    let times = [sample.time, sample.duration, sample.user_time, sample.system_time];
    if times.into_iter().flatten().any(|seconds| seconds < 0.0) {
        return Err("a sample has a negative time".into());
    }
    sample.counts.iter().try_for_each(|row| match row.value {
        _ if row.event.is_empty() => Err("a count has no \"event\"".into()),
        Some(value) if value.as_f64() < 0.0 => {
            Err(format!("{} has a negative \"value\"", row.event))
        }
        _ => Ok(()),
    })
}

struct Samples<'r, 'a, 'c, E>(&'r mut Document<'a, 'c, E>);

impl<'de, E: From<Error>> DeserializeSeed<'de> for Samples<'_, '_, '_, E> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, E: From<Error>> Visitor<'de> for Samples<'_, '_, '_, E> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of samples")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut samples: A) -> Result<(), A::Error> {
        while let Some(mut sample) = samples.next_element()? {
            check(&sample).map_err(A::Error::custom)?;
            clocks::migrate(&mut sample);
            self.0.add(sample).map_err(|failure| self.0.stop::<A::Error>(failure))?;
        }
        Ok(())
    }
}
