//! A metric's unit, held by value so that a [`Value`](super::Value) borrows nothing.

use super::format::OutputRecord;

const MAX_BYTES: usize = 31;

/// The text of a unit. One of more than 31 bytes is cut short, and prints with `…` at its end.
#[derive(Clone, Copy, Debug)]
pub struct Unit {
    bytes: [u8; MAX_BYTES],
    /// One more than `MAX_BYTES` if it was cut.
    length: u8,
}

impl Unit {
    pub(super) const NONE: Self = Self::new(b"");

    /// The unit with this text in UTF-8.
    #[inline]
    pub const fn new(mut text: &[u8]) -> Self {
        let (mut bytes, mut length) = ([0; MAX_BYTES], 0);
        while let [first, rest @ ..] = text
            && length < MAX_BYTES
        {
            bytes[length] = *first;
            (text, length) = (rest, length + 1);
        }
        Self { bytes, length: length as u8 + !text.is_empty() as u8 }
    }

    /// A blank where one is usual, as in `3 cycles` but not `3%` or `3/s`, the text, and the mark of
    /// a cut.
    pub(super) fn after_a_number(&self) -> [&str; 3] {
        let whole = self.bytes.get(..self.length.into());
        let first = whole.unwrap_or(&self.bytes).utf8_chunks().next();
        let text = first.map_or("", |chunk| chunk.valid());
        let is_word = text.starts_with(|first: char| !first.is_ascii_punctuation());
        [if is_word { " " } else { "" }, text, if whole.is_some() { "" } else { "…" }]
    }
}

impl OutputRecord {
    /// Its unit, in the program's `text`.
    #[inline]
    pub(super) fn unit(&self, text: &[u8]) -> Unit {
        Unit::new(text.get(self.unit.start.get()..self.unit.end.get()).unwrap_or_default())
    }
}
