//! GitHub's Markdown, for a job's summary or a comment on a pull request.

use std::io::{self, Write};

use itertools::Itertools;

use super::differences::{self, Sheet};
use super::text::Printable;
use super::{SampleFormat, Shown, changes};
use crate::Sample;

/// Text that no renderer takes for markup.
fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for character in Printable(text).text().chars() {
        escaped.extend(r"\`*_[]<>|&#~$!@".contains(character).then_some('\\'));
        escaped.push(character);
    }
    escaped
}

fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    format!("{fence} {} {fence}", Printable(text), fence = "`".repeat(longest + 1))
}

fn row(out: &mut Vec<u8>, cells: &[String; 6], is_bold: bool) -> io::Result<()> {
    let bold =
        |cell: String| if is_bold && !cell.is_empty() { format!("**{cell}**") } else { cell };
    writeln!(out, "| {} |", cells.iter().map(|cell| bold(plain(cell.trim()))).join(" | "))
}

pub fn comparisons(out: &mut Vec<u8>, sheet: Sheet<'_>) -> io::Result<()> {
    writeln!(out, "### Comparison with {}\n", code(&sheet.comparisons[0].against))?;
    let commands = sheet.commands().map(|(label, command)| format!("{label}: {}", code(command)));
    list(out, commands)?;
    for comparison in sheet.comparisons {
        let mut rows = differences::rows(comparison).peekable();
        if rows.peek().is_none() {
            writeln!(out, "{}\n", plain(&changes::none(comparison, Shown::All)))?;
            continue;
        }
        row(out, &differences::headings(comparison), false)?;
        let alignment = |at| if differences::NUMBERS.contains(&at) { "--:" } else { "---" };
        writeln!(out, "|{}|", (0..6).map(alignment).join("|"))?;
        rows.try_for_each(|(change, cells)| row(out, &cells, change.regression))?;
        writeln!(out)?;
    }
    list(
        out,
        differences::summary(sheet).iter().map(|line| format!("**{}**", plain(line.trim()))),
    )?;
    sheet.notes().iter().try_for_each(|note| writeln!(out, "{}\n", plain(note.trim())))
}

fn list(out: &mut Vec<u8>, items: impl Iterator<Item = String>) -> io::Result<()> {
    let items = items.map(|item| format!("- {item}\n")).join("");
    if items.is_empty() { Ok(()) } else { writeln!(out, "{items}") }
}

/// Makes the lines from `start` a block of code. Unlike a fence, an indent cannot be closed by them.
pub fn indent(out: &mut Vec<u8>, start: usize) {
    for line in out.split_off(start).split_inclusive(|&byte| byte == b'\n') {
        out.extend(b"    ".iter().filter(|_| line != b"\n").chain(line));
    }
}

/// The table of counts, whose alignment and tree survive only as a block of code.
#[derive(Debug)]
pub struct Samples<T>(pub T);

impl<T: SampleFormat> SampleFormat for Samples<T> {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        let start = out.len();
        self.0.sample(out, sample).map(|()| indent(out, start))
    }

    fn end_interval(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        self.0.end_interval(out).map(|()| indent(out, start))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        self.0.finish(out).map(|()| indent(out, start))
    }
}
