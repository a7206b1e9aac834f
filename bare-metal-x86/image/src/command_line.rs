//! The text of the command line, from a boot loader, a shell or a file.

use core::fmt::{self, Display};

use crate::options::{EVENTS, METRICS, Options, UsageError};

pub(crate) const LIMIT: usize = 2048;

/// A copy of the command line.
#[derive(Debug)]
pub struct CommandLine {
    text: heapless::String<LIMIT>,
    is_complete: bool,
}

impl CommandLine {
    /// Stands for a command line that the boot loader could not give as text.
    pub const UNREADABLE: Self = Self { text: heapless::String::new(), is_complete: false };

    /// Keeps as much as is UTF-8 and within the limit.
    pub fn copy(bytes: &[u8]) -> Self {
        let mut line = Self { text: heapless::String::new(), is_complete: true };
        line.add_file(bytes);
        line
    }

    /// Adds the words of a file in UTF-8, or in UTF-16 as Notepad and the UEFI shell save it.
    pub fn add_file(&mut self, bytes: &[u8]) {
        if let Some(units) = bytes.strip_prefix(b"\xff\xfe") {
            let (units, rest) = units.as_chunks();
            self.is_complete &= rest.is_empty();
            return self.add_utf16(units.iter().copied().map(u16::from_le_bytes));
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        self.is_complete &= text.len() == bytes.len();
        self.add(text.chars().map(Some));
    }

    /// Adds words, which win over those before them.
    pub fn add_utf16(&mut self, units: impl Iterator<Item = u16>) {
        self.add(char::decode_utf16(units).map(Result::ok));
    }

    fn add(&mut self, letters: impl Iterator<Item = Option<char>>) {
        let mut letters = letters.peekable();
        let space = (!self.text.is_empty() && letters.peek().is_some()).then_some(Some(' '));
        let mut letters = space.into_iter().chain(letters);
        self.is_complete &= letters.all(|it| it.is_some_and(|it| self.text.push(it).is_ok()));
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        // Some boot loaders put the program's own path first.
        let is_path = |word: &str| !word.contains('=') && word.contains(['/', '\\', '.']);
        let words = self.text.split_ascii_whitespace().enumerate();
        words.filter(move |&(index, word)| !(index == 0 && is_path(word))).map(|(_, word)| word)
    }

    /// Applies every valid word, and also returns the first error.
    ///
    /// The valid words still say where to report the error, and how to end.
    pub fn parse(&self) -> (Options<'_>, Option<UsageError<'_>>) {
        let mut options = Options::default();
        let mut error = (!self.is_complete).then_some(UsageError::Unreadable);
        for word in self.words() {
            if let Err(expected) = options.set(word) {
                error.get_or_insert(UsageError::Word { word, expected });
            }
        }
        (options, error)
    }

    /// The words that run one check again as this line ran it, once `cpus=` is added.
    pub fn repeat<'a>(&'a self, check: &'a str, event: Option<&'a str>) -> impl Display {
        Repeat { line: self, check, event: event.filter(|_| check == EVENTS) }
    }
}

struct Repeat<'a> {
    line: &'a CommandLine,
    check: &'a str,
    /// The one event to count in place of those that `events=` gave.
    event: Option<&'a str>,
}

impl Display for Repeat<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_kept = |word: &&str| match word.split('=').next() {
            Some("checks" | "skip" | "cpus" | "exhaustive") => false,
            Some("events") => self.check == EVENTS && self.event.is_none(),
            Some("workload") => self.check == EVENTS,
            Some("metrics") => self.check == METRICS,
            _ => true,
        };
        self.line.words().filter(is_kept).try_for_each(|word| write!(f, "{word} "))?;
        write!(f, "checks={}", self.check)?;
        self.event.map_or(Ok(()), |event| write!(f, " events={event}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_the_same_options_however_it_was_saved() {
        let clean = CommandLine::copy(b"shrink=10 cpus=1");
        let text = "\u{feff}shrink=10\r\n\tcpus=1\r\n";
        let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for saved in [text.as_bytes(), &utf16] {
            let mut line = CommandLine::copy(b"shrink=5");
            line.add_file(saved);
            assert_eq!(line.parse(), clean.parse());
        }
        let cut = CommandLine::copy(&utf16[..utf16.len() - 1]);
        assert_eq!(cut.parse().1, Some(UsageError::Unreadable));
    }

    #[test]
    fn a_repeat_keeps_the_sizes_and_the_uart_and_chooses_nothing_else() {
        let line = CommandLine::copy(
            b"/x.elf uart=0x2f8 cpus=0-9 skip=llc events=br_* workload=loop metrics=IPC sizes=3",
        );
        let repeat = |check| line.repeat(check, Some("r00c4")).to_string();
        assert_eq!(repeat("branches"), "uart=0x2f8 sizes=3 checks=branches");
        assert_eq!(repeat(EVENTS), "uart=0x2f8 workload=loop sizes=3 checks=events events=r00c4");
    }
}
