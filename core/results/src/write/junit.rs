//! JUnit XML, which CI servers display.

use std::io::{self, Write};

use itertools::Itertools;
use quick_xml::events::BytesText;
use quick_xml::writer::{ElementWriter, Writer};

use super::SampleFormat;
use super::cases::{self, Case, Outcome};
use super::differences::Sheet;
use super::text::Printable;
use crate::{MachineInfo, Run, SCHEMA, Sample, Verification};

const OPENING: &str =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"truecount\">\n";
const CLOSING: &str = "</testsuites>\n";

/// Starts an element. XML 1.0 cannot hold control characters, so all text is made `Printable`.
fn element<'a, W>(
    xml: &'a mut Writer<W>,
    tag: &'a str,
    attributes: &[(&str, &str)],
) -> ElementWriter<'a, W> {
    attributes.iter().fold(xml.create_element(tag), |element, &(key, value)| {
        element.with_attribute((key, &*Printable(value).text()))
    })
}

fn system_out(xml: &mut Writer<impl Write>, lines: &[String]) -> io::Result<()> {
    if !lines.is_empty() {
        let text = lines.iter().map(|line| Printable(line).text()).join("\n");
        xml.create_element("system-out").write_text_content(BytesText::new(&text))?;
    }
    Ok(())
}

fn case_content(xml: &mut Writer<impl Write>, case: &Case) -> io::Result<()> {
    match &case.outcome {
        Outcome::Pass => {}
        Outcome::Fail(why) => _ = element(xml, "failure", &[("message", why)]).write_empty()?,
        Outcome::Skip(why) => _ = element(xml, "skipped", &[("message", why)]).write_empty()?,
    }
    system_out(xml, &case.details)
}

fn properties(xml: &mut Writer<impl Write>, machine: &MachineInfo) -> io::Result<()> {
    for (name, value) in [("schema", SCHEMA.to_string())].into_iter().chain(machine.facts()) {
        element(xml, "property", &[("name", name), ("value", &value)]).write_empty()?;
    }
    Ok(())
}

fn suite(
    out: &mut Vec<u8>,
    name: &str,
    machine: &MachineInfo,
    cases: &[Case],
    notes: &[String],
) -> io::Result<()> {
    let failures = cases.iter().filter(|case| matches!(case.outcome, Outcome::Fail(_))).count();
    let skipped = cases.iter().filter(|case| matches!(case.outcome, Outcome::Skip(_))).count();
    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    let mut suite = element(&mut xml, "testsuite", &[("name", name)]);
    for (key, number) in
        [("tests", cases.len()), ("failures", failures), ("errors", 0), ("skipped", skipped)]
    {
        suite = suite.with_attribute((key, &*number.to_string()));
    }
    suite.write_inner_content(|xml| {
        xml.create_element("properties").write_inner_content(|xml| properties(xml, machine))?;
        for case in cases {
            let testcase = element(xml, "testcase", &[("name", &case.name), ("classname", name)]);
            testcase.write_inner_content(|xml| case_content(xml, case))?;
        }
        system_out(xml, notes)
    })?;
    writeln!(out)
}

pub fn verification(out: &mut Vec<u8>, verification: &Verification) -> io::Result<()> {
    let cases = cases::of_checks(verification);
    out.extend(OPENING.bytes());
    suite(out, "truecount.verify", &verification.machine, &cases, &verification.summary())?;
    out.write_all(CLOSING.as_bytes())
}

/// One suite for each comparison.
pub fn comparisons(out: &mut Vec<u8>, sheet: Sheet<'_>) -> io::Result<()> {
    let machine = sheet.run.map(|run| run.machine.clone()).unwrap_or_default();
    let commands = sheet.commands().map(|(label, command)| format!("{label}: {command}"));
    let notes = Vec::from_iter(commands.chain(sheet.notes()));
    out.extend(OPENING.bytes());
    for comparison in sheet.comparisons {
        let name = match comparison.subject {
            Some(_) => format!("truecount.compare.{}", comparison.sides[1]),
            None => "truecount.compare".to_owned(),
        };
        suite(out, &name, &machine, &cases::of_comparison(comparison), &notes)?;
    }
    out.write_all(CLOSING.as_bytes())
}

/// One suite for each sample.
#[derive(Debug)]
pub struct Samples(Run);

impl Samples {
    pub fn new(out: &mut Vec<u8>, run: &Run) -> Self {
        out.extend(OPENING.bytes());
        Self(run.clone())
    }
}

impl SampleFormat for Samples {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        let name = format!("truecount.counts {}", sample.location());
        suite(out, name.trim_end(), &self.0.machine, &cases::of_sample(sample), &self.0.notes)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        out.write_all(CLOSING.as_bytes())
    }
}
