//! Text in aligned columns.

use std::io::{self, Write};

use tabwriter::TabWriter;

use super::text::Printable;

/// A row with a wider cell is not aligned, since every other row would be padded to match it.
const MAX_COLUMN_BYTES: usize = 256;
/// A list goes on in another line after this many characters.
const LIST_WIDTH: usize = 110;
/// Locations that take more characters than this go at the end of their row, so as not to widen
/// the column for every row.
pub(super) const MAX_ON_WIDTH: usize = 32;

/// Aligned columns, with lines of prose between them where needed. Control characters are escaped.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// A line for each row, with tabs between the cells that are to be aligned.
    lines: String,
}

impl Table {
    /// A table with these headings. With none it has no heading line.
    pub fn new(headings: &[&str]) -> Self {
        let mut table = Self::default();
        if !headings.is_empty() {
            table.row(headings);
        }
        table
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        let escaped = cells.into_iter().map(|cell| Printable(&cell.to_string()).to_string());
        let cells = Vec::from_iter(escaped);
        let fits = cells.iter().rev().skip(1).all(|cell| cell.len() <= MAX_COLUMN_BYTES);
        self.lines += &cells.join(if fits { "\t" } else { "  " });
        self.lines.push('\n');
    }

    /// Adds a line of prose. The rows after it are aligned separately.
    pub fn line(&mut self, text: impl ToString) {
        self.row([text]);
    }

    /// Adds items after a heading, in as many lines as they need. No item is split.
    pub(super) fn list(
        &mut self,
        heading: &str,
        separator: &str,
        items: impl IntoIterator<Item = String>,
    ) {
        let indent = if heading.is_empty() { "" } else { "    " };
        let (mut line, mut items) = (heading.to_owned(), items.into_iter().peekable());
        while let Some(item) = items.next() {
            if !line.is_empty() && line.chars().count() + item.chars().count() >= LIST_WIDTH {
                self.line(std::mem::replace(&mut line, indent.to_owned()));
            } else if !line.is_empty() {
                line.push(' ');
            }
            line += &item;
            line += if items.peek().is_some() { separator } else { "" };
        }
        self.line(line);
    }

    /// Writes the table.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let mut aligned = Vec::new();
        let mut writer = TabWriter::new(&mut aligned).minwidth(0);
        writer.write_all(self.lines.as_bytes())?;
        writer.flush()?;
        String::from_utf8_lossy(&aligned)
            .lines()
            .try_for_each(|line| writeln!(out, "{}", line.trim_ascii_end()))
    }
}
