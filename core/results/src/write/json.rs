//! JSON: one object with the schema number.

use std::io::{self, Write};

use serde::Serialize;

use super::SampleFormat;
use super::json_sample::Encoder;
use crate::{Comparison, Diagnosis, Run, SCHEMA, Sample, Verification};

#[derive(Serialize)]
struct Document<'a, T> {
    schema: u32,
    #[serde(flatten)]
    body: &'a T,
    #[serde(flatten)]
    comparison: Option<&'a Comparison>,
}

/// Writes one line of JSON: an object with the schema number and the fields of `body`.
pub fn object(out: impl Write, body: &impl Serialize) -> io::Result<()> {
    compared(out, body, None)
}

/// Verdicts, with what is derived from them and not read back.
#[derive(Serialize)]
struct Verdicts<'a> {
    #[serde(flatten)]
    verification: &'a Verification,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    copies: Vec<Copies<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    diagnoses: Vec<Diagnosis>,
}

#[derive(Serialize)]
struct Copies<'a> {
    cpu: Option<u32>,
    events: Vec<&'a str>,
}

pub fn verification(
    out: &mut Vec<u8>,
    verification: &Verification,
    comparison: Option<&Comparison>,
) -> io::Result<()> {
    let copies = verification.copies().into_iter().map(|group| Copies {
        cpu: group[0].cpu,
        events: group.iter().map(|event| &*event.name).collect(),
    });
    let diagnoses = verification.diagnoses();
    compared(out, &Verdicts { verification, copies: copies.collect(), diagnoses }, comparison)
}

fn compared(
    mut out: impl Write,
    body: &impl Serialize,
    comparison: Option<&Comparison>,
) -> io::Result<()> {
    serde_json::to_writer(&mut out, &Document { schema: SCHEMA, body, comparison })?;
    writeln!(out)
}

/// Writes the array of samples piece by piece.
#[derive(Debug)]
pub struct Samples {
    run: Run,
    /// The document up to the first sample.
    opening: Vec<u8>,
    live: bool,
    open: bool,
    encoder: Encoder,
}

impl Samples {
    pub fn new(run: &Run, live: bool) -> Self {
        let document = Document { schema: SCHEMA, body: run, comparison: None };
        let mut opening = serde_json::to_vec(&document).expect("a run has only string keys");
        opening.pop();
        opening.extend(br#","samples":["#);
        Self { run: run.clone(), opening, live, open: false, encoder: Encoder::default() }
    }
}

impl SampleFormat for Samples {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        out.extend(if self.open { b"," } else { self.opening.as_slice() });
        self.open = true;
        if !self.live {
            writeln!(out)?;
        }
        self.encoder.write(out, sample)
    }

    fn note(&mut self, note: &str) {
        self.run.notes.push(note.to_owned());
        self.opening = Self::new(&self.run, self.live).opening;
    }

    fn end_interval(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if std::mem::take(&mut self.open) {
            out.extend(b"]}\n");
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if !self.open && !self.live {
            out.extend(&self.opening);
            self.open = true;
        }
        self.end_interval(out)
    }
}
