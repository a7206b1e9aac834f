//! KTAP, the format of the Linux kernel's own tests.

use std::io::{self, Write};

use super::SampleFormat;
use super::cases::{self, Case, Outcome};
use super::differences::Sheet;
use super::text::Printable;
use crate::{Run, SCHEMA, Sample, Verification};

fn comment(out: &mut Vec<u8>, text: &str) -> io::Result<()> {
    writeln!(out, "# {}", Printable(text))
}

fn header(out: &mut Vec<u8>, planned: usize) -> io::Result<()> {
    writeln!(out, "KTAP version 1\n1..{planned}\n# truecount schema {SCHEMA}")
}

fn write_case(out: &mut Vec<u8>, number: usize, case: &Case) -> io::Result<()> {
    // A `#` would start a directive, and KTAP has no way to escape one.
    let plain = |text: &str| Printable(text).to_string().replace('#', "_");
    let name = plain(&case.name);
    case.details.iter().try_for_each(|detail| comment(out, &format!("({name}) {detail}")))?;
    match &case.outcome {
        Outcome::Pass => writeln!(out, "ok {number} {name}"),
        Outcome::Skip(why) => writeln!(out, "ok {number} {name} # SKIP {}", plain(why)),
        Outcome::Fail(why) => {
            comment(out, &format!("({name}) {why}"))?;
            writeln!(out, "not ok {number} {name}")
        }
    }
}

pub fn verification(out: &mut Vec<u8>, verification: &Verification) -> io::Result<()> {
    let cases = cases::of_checks(verification);
    header(out, cases.len())?;
    for (name, value) in verification.machine.facts() {
        comment(out, &format!("machine {name}: {value}"))?;
    }
    cases.iter().zip(1..).try_for_each(|(case, number)| write_case(out, number, case))?;
    verification.summary().iter().try_for_each(|line| comment(out, line))
}

pub fn comparisons(out: &mut Vec<u8>, sheet: Sheet<'_>) -> io::Result<()> {
    let cases = Vec::from_iter(sheet.comparisons.iter().flat_map(|comparison| {
        let side = comparison.subject.as_ref().map(|_| format!("{}.", comparison.sides[1]));
        let side = side.unwrap_or_default();
        let cases = cases::of_comparison(comparison).into_iter();
        cases.map(move |case| Case { name: format!("{side}{}", case.name), ..case })
    }));
    header(out, cases.len())?;
    sheet.commands().try_for_each(|(label, line)| comment(out, &format!("{label}: {line}")))?;
    cases.iter().zip(1..).try_for_each(|(case, number)| write_case(out, number, case))?;
    sheet.notes().iter().try_for_each(|note| comment(out, note))
}

/// KTAP allows a plan only before the cases, and TAP needs one. So intervals, whose number is not
/// known, are the subtests of one planned case.
#[derive(Debug)]
pub struct Samples {
    notes: Vec<String>,
    cases: usize,
    has_failed: bool,
    /// The cases of a whole run, held back until their number is known.
    held: Option<Vec<u8>>,
}

const INTERVALS: &str = "intervals";

impl Samples {
    pub fn new(run: &Run) -> Self {
        Self { notes: run.notes.clone(), cases: 0, has_failed: false, held: Some(Vec::new()) }
    }

    fn header(&self, out: &mut Vec<u8>, planned: usize) -> io::Result<()> {
        header(out, planned)?;
        self.notes.iter().try_for_each(|note| comment(out, &format!("note: {note}")))
    }
}

fn nest(out: &mut Vec<u8>, lines: &[u8]) {
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        out.extend(b"  ".iter().chain(line));
    }
}

impl SampleFormat for Samples {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        if let Some(held) = self.held.take_if(|_| sample.time.is_some()) {
            self.header(out, 1)?;
            nest(out, format!("KTAP version 1\n# Subtest: {INTERVALS}\n").as_bytes());
            nest(out, &held);
        }
        let (mut lines, location) = (Vec::new(), sample.location());
        for mut case in cases::of_sample(sample) {
            case.name = format!("{} {location}", case.name).trim_end().to_owned();
            self.cases += 1;
            self.has_failed |= matches!(case.outcome, Outcome::Fail(_));
            write_case(&mut lines, self.cases, &case)?;
        }
        match &mut self.held {
            Some(held) => held.append(&mut lines),
            None => nest(out, &lines),
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let Some(held) = self.held.take() else {
            return writeln!(
                out,
                "{} 1 {INTERVALS}",
                if self.has_failed { "not ok" } else { "ok" }
            );
        };
        self.header(out, self.cases)?;
        out.write_all(&held)
    }
}
