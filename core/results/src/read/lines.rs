//! Splits text into lines, whatever their endings, and takes out what a terminal or a web page added.

use std::io::{self, BufRead};

use crate::{BadLine, Error, Problem};

const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_BLOCK_BYTES: usize = 1 << 16;

/// One line, without its ending.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub text: &'a str,
    /// Its number, from 1.
    pub number: u64,
    /// False for a last line with no ending, which may be cut short.
    pub is_ended: bool,
}

impl Line<'_> {
    pub fn bad(&self, problem: Problem) -> BadLine {
        BadLine { number: self.number, problem, text: self.text.trim().chars().take(160).collect() }
    }
}

pub struct Lines<R> {
    /// The number of the line that was read last.
    pub number: u64,
    input: R,
    /// Whole lines that need no cleaning, and how many of their bytes have been read.
    block: String,
    taken: usize,
    bytes: Vec<u8>,
    cleaned: String,
    ended_in_return: bool,
    is_log: bool,
}

impl<'a> Lines<&'a [u8]> {
    /// The lines of a serial log. Noise may make one very long, and checksums cover its spaces.
    pub fn of_log(log: &'a [u8]) -> Self {
        Self { is_log: true, ..Self::new(log) }
    }

    /// Calls `visit` with each line that is within the limit.
    pub fn visit(mut self, mut visit: impl FnMut(&str)) {
        while let Ok(Some(line)) = self.next() {
            visit(line.text);
        }
    }
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        let (block, taken, bytes, cleaned) = Default::default();
        Self {
            number: 0,
            input,
            block,
            taken,
            bytes,
            cleaned,
            ended_in_return: false,
            is_log: false,
        }
    }

    fn is_too_long(&self) -> bool {
        self.bytes.len() > MAX_LINE_BYTES && !self.is_log
    }

    /// Reads up to a line feed or a carriage return. False if there was neither.
    fn fill_line(&mut self) -> io::Result<bool> {
        self.bytes.clear();
        while !self.is_too_long() {
            let buffer = self.input.fill_buf()?;
            let Some(end) = memchr::memchr2(b'\n', b'\r', buffer) else {
                if buffer.is_empty() {
                    break;
                }
                self.bytes.extend(buffer);
                let length = buffer.len();
                self.input.consume(length);
                continue;
            };
            self.bytes.extend(&buffer[..end]);
            let follows_return = std::mem::replace(&mut self.ended_in_return, buffer[end] == b'\r');
            let completes_ending = follows_return && self.bytes.is_empty() && buffer[end] == b'\n';
            self.input.consume(end + 1);
            if !completes_ending {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the whole lines of plain ASCII that the input has ready. False if there are none.
    fn fill_block(&mut self) -> io::Result<bool> {
        const STRIDE: usize = 64;
        let buffer = self.input.fill_buf()?;
        let buffer = &buffer[..buffer.len().min(MAX_BLOCK_BYTES)];
        // With no early exit, this compiles to vector instructions.
        let is_plain = |bytes: &&[u8; STRIDE]| {
            bytes.iter().fold(true, |plain, &byte| plain & byte.is_ascii() & (byte != 0x1b))
        };
        let plain = STRIDE * buffer.as_chunks().0.iter().take_while(is_plain).count();
        let Some(last) = memchr::memrchr(b'\n', &buffer[..plain]) else { return Ok(false) };
        let start = usize::from(std::mem::take(&mut self.ended_in_return) && buffer[0] == b'\n');
        self.block.clear();
        self.block.push_str(str::from_utf8(&buffer[start..=last]).expect("it is ASCII"));
        self.taken = 0;
        self.input.consume(last + 1);
        Ok(!self.block.is_empty())
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Line<'_>>, Error> {
        if self.taken == self.block.len() {
            // A terminal reports its end only once, so it must not be asked again.
            if self.input.fill_buf()?.is_empty() {
                return Ok(None);
            } else if self.is_log || !self.fill_block()? {
                return self.next_alone();
            }
        }
        let rest = &self.block[self.taken..];
        let end = memchr::memchr2(b'\n', b'\r', rest.as_bytes()).expect("a block ends a line");
        self.taken += end + 1 + usize::from(rest.as_bytes()[end..].starts_with(b"\r\n"));
        self.number += 1;
        Ok(Some(Line { text: &rest[..end], number: self.number, is_ended: true }))
    }

    /// Reads a line that may need cleaning, or may go on past what the input has ready.
    fn next_alone(&mut self) -> Result<Option<Line<'_>>, Error> {
        let is_ended = self.fill_line()?;
        if !is_ended && self.bytes.is_empty() {
            return Ok(None);
        }
        self.number += 1;
        let is_too_long = self.is_too_long();
        let is_plain = !self.is_log && memchr::memchr(0x1b, &self.bytes).is_none();
        let text = match str::from_utf8(&self.bytes) {
            Ok(text) if is_plain && text.is_ascii() => text,
            _ => {
                self.cleaned = String::from_utf8_lossy(&self.bytes).into_owned();
                if !is_plain {
                    self.cleaned = anstream::adapter::strip_str(&self.cleaned).collect();
                }
                if !self.is_log {
                    self.cleaned = with_plain_spaces(&self.cleaned);
                }
                &self.cleaned
            }
        };
        let line = Line { text, number: self.number, is_ended };
        match is_too_long {
            true => Err(Error::Line(line.bad(Problem::TooLarge("1 MiB for a line")))),
            false => Ok(Some(line)),
        }
    }
}

/// Web pages pad with no-break spaces. One between digits is a thousands mark, and is kept.
fn with_plain_spaces(text: &str) -> String {
    let mut visible = text.chars().filter(|c| !matches!(c, '\u{200b}' | '\u{feff}')).peekable();
    let mut plain = String::with_capacity(text.len());
    while let Some(c) = visible.next() {
        let is_padding = c.is_whitespace()
            && !c.is_ascii()
            && !(plain.ends_with(|c: char| c.is_ascii_digit())
                && visible.peek().is_some_and(char::is_ascii_digit));
        plain.push(if is_padding { ' ' } else { c });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_do_not_depend_on_how_the_input_is_cut() {
        let kinds = [("a", "a"), ("", ""), ("\x1b[1mb", "b"), ("µ\u{a0}", "µ "), ("c", "c")];
        let (mut text, mut expected) = (String::new(), Vec::new());
        for (at, ending) in (0..600).zip(["\r\n", "\r\n", "\n", "\r"].into_iter().cycle()) {
            let (written, read) = kinds[if at % 7 == 0 { at % 5 } else { 0 }];
            let padding = " ".repeat(at % 90);
            text += &[&padding, written, ending].concat();
            expected.push((at as u64 + 1, padding + read));
        }
        for capacity in [1, 63, 64, 65, 200, 1000, 1 << 20] {
            let mut lines = Lines::new(io::BufReader::with_capacity(capacity, text.as_bytes()));
            let mut read = Vec::new();
            while let Some(line) = lines.next().unwrap() {
                read.push((line.number, line.text.to_owned()));
            }
            assert_eq!(read, expected, "{capacity}");
        }
    }
}
