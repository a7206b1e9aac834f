//! A metric's unit, held by value so that a [`Value`](super::Value) borrows nothing.

use core::fmt;

use super::format::OutputRecord;

const CUT: &[u8] = "…".as_bytes();

/// The text of a unit. One of more than 31 bytes is cut short, and ends in `…`.
#[derive(Clone, Copy)]
pub struct Unit {
    bytes: [u8; 31],
    length: u8,
}

impl Unit {
    pub(super) const NONE: Self = Self::new(b"");

    /// The unit with this text in UTF-8.
    #[inline]
    pub const fn new(text: &[u8]) -> Self {
        let mut bytes = [0; 31];
        let (mut kept, mut end): (_, &[u8]) = (text.len(), &[]);
        if kept > bytes.len() {
            (kept, end) = (bytes.len() - CUT.len(), CUT);
            // The bytes that continue a character start with the bits 10.
            while kept > 0 && text[kept] >> 6 == 0b10 {
                kept -= 1;
            }
        }
        let (start, rest) = bytes.split_at_mut(kept);
        start.copy_from_slice(text.split_at(kept).0);
        rest.split_at_mut(end.len()).0.copy_from_slice(end);
        Self { bytes, length: (kept + end.len()) as u8 }
    }

    fn as_str(&self) -> &str {
        let bytes = self.bytes.get(..self.length.into()).unwrap_or_default();
        str::from_utf8(bytes).unwrap_or_default()
    }

    /// A blank where one is usual, as in `3 cycles` but not `3%` or `3/s`, and the text.
    pub(super) fn after_a_number(&self) -> [&str; 2] {
        let text = self.as_str();
        [if text.starts_with(char::is_alphanumeric) { " " } else { "" }, text]
    }
}

impl fmt::Debug for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl OutputRecord {
    /// Its unit, in the program's `text`.
    #[inline]
    pub(super) fn unit(&self, text: &[u8]) -> Unit {
        Unit::new(text.get(self.unit.start.get()..self.unit.end.get()).unwrap_or_default())
    }
}
