//! Reads a line from left to right, and gives up at the first byte that is not as expected.

use crate::Number;
use crate::read::row::{self, Value};

/// No number of this many digits overflows a `u64`.
const MAX_DIGITS: usize = 19;

/// The bytes of an event's, a cgroup's or a thread's name that mean nothing else in any format.
static IS_IN_NAME: [bool; 256] = {
    let (mut table, mut at) = ([false; 256], 0);
    while at < 128 {
        let byte = at as u8;
        table[at] = byte.is_ascii_alphanumeric()
            || matches!(byte, b'-' | b'_' | b'.' | b':' | b'/' | b'=' | b'@');
        at += 1;
    }
    table
};

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    line: &'a str,
    rest: &'a [u8],
}

/// A count, and how it was written.
#[derive(Clone, Copy)]
pub struct Numeral {
    pub value: Value,
    pub decimals: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn new(line: &'a str) -> Self {
        Self { line, rest: line.as_bytes() }
    }

    /// How many bytes have been read.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.line.len() - self.rest.len()
    }

    #[inline(always)]
    pub fn since(&self, position: usize) -> Option<&'a str> {
        Some(self.line.split_at_checked(self.position())?.0.split_at_checked(position)?.1)
    }

    #[inline(always)]
    pub fn rest(&self) -> Option<&'a str> {
        Some(self.line.split_at_checked(self.position())?.1)
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    /// Skips these bytes if they come next.
    #[inline(always)]
    pub fn skip(&mut self, bytes: &[u8]) -> Option<()> {
        self.rest = self.rest.strip_prefix(bytes)?;
        Some(())
    }

    /// Skips spaces, eight at a time, and returns their number.
    #[inline(always)]
    pub fn spaces(&mut self) -> usize {
        let before = self.rest.len();
        while let Some((word, rest)) = self.rest.split_first_chunk() {
            let others = u64::from_le_bytes(*word) ^ u64::from_le_bytes([b' '; 8]);
            if others != 0 {
                self.rest = &self.rest[others.trailing_zeros() as usize / 8..];
                return before - self.rest.len();
            }
            self.rest = rest;
        }
        while self.skip(b" ").is_some() {}
        before - self.rest.len()
    }

    /// Skips at least one space.
    #[inline(always)]
    pub fn gap(&mut self) -> Option<()> {
        (self.spaces() > 0).then_some(())
    }

    #[inline(always)]
    pub fn take_while(&mut self, test: impl Fn(u8) -> bool) -> Option<&'a str> {
        let start = self.position();
        let length = self.rest.iter().position(|&byte| !test(byte)).unwrap_or(self.rest.len());
        self.rest = &self.rest[length..];
        self.since(start)
    }

    /// The text up to one of these bytes, one that is not ASCII, or the end. It tests eight at a time.
    #[inline(always)]
    pub fn take_until<const N: usize>(&mut self, ends: [u8; N]) -> Option<&'a str> {
        let each = |byte| u64::from_le_bytes([byte; 8]);
        let start = self.position();
        while let Some((word, rest)) = self.rest.split_first_chunk() {
            let word = u64::from_le_bytes(*word);
            // Among ASCII bytes, subtracting 1 sets the top bit only of a 0, and of those after it.
            let marks =
                ends.iter().fold(word, |all, &end| all | (word ^ each(end)).wrapping_sub(each(1)));
            let marks = marks & each(0x80);
            if marks != 0 {
                self.rest = &self.rest[marks.trailing_zeros() as usize / 8..];
                return self.since(start);
            }
            self.rest = rest;
        }
        self.take_while(|byte| byte.is_ascii() && ends.iter().all(|&end| byte != end))?;
        self.since(start)
    }

    /// The bytes of a name that come next, if any.
    #[inline(always)]
    pub fn word(&mut self) -> Option<&'a str> {
        self.take_while(|byte| IS_IN_NAME[usize::from(byte)])
    }

    /// A word that starts with a letter.
    #[inline(always)]
    pub fn name(&mut self) -> Option<&'a str> {
        self.peek().filter(u8::is_ascii_alphabetic)?;
        self.word()
    }

    /// The rest of an ASCII string that has no escapes. Its closing quote is skipped.
    #[inline(always)]
    pub fn string(&mut self) -> Option<&'a str> {
        let text = self.take_until([b'"', b'\\'])?;
        self.skip(b"\"").map(|()| text)
    }

    /// One or more digits, and how many they are.
    #[inline(always)]
    pub fn digits(&mut self) -> Option<(u64, usize)> {
        let (mut number, before) = (0_u64, self.rest.len());
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            self.rest = rest;
        }
        let length = before - self.rest.len();
        (1..=MAX_DIGITS).contains(&length).then_some((number, length))
    }

    /// Digits, and a fraction if a point or `other_mark` and more digits follow.
    #[inline(always)]
    pub fn decimal(&mut self, other_mark: u8) -> Option<(Number, usize)> {
        let (whole, _) = self.digits()?;
        match self.rest {
            [mark, b'0'..=b'9', ..] if *mark == b'.' || *mark == other_mark => self.fraction(whole),
            _ => Some((Number::Whole(whole), 0)),
        }
    }

    /// Reads a decimal mark and its digits.
    #[inline(always)]
    fn fraction(&mut self, whole: u64) -> Option<(Number, usize)> {
        const POWERS: [u64; 7] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000];
        self.rest = self.rest.get(1..)?;
        let (fraction, decimals) = self.digits()?;
        if fraction == 0 {
            return Some((Number::Whole(whole), decimals));
        }
        let power = *POWERS.get(decimals)?;
        let digits = whole.checked_mul(power)?.checked_add(fraction)?;
        // Both numbers are exact, so their quotient is correctly rounded.
        (digits < 1 << 53).then(|| (Number::Real(digits as f64 / power as f64), decimals))
    }

    #[inline(always)]
    fn absence(&mut self) -> Option<Numeral> {
        let (why, rest) = row::split_absence(self.rest()?)?;
        self.rest = rest.as_bytes();
        Some(Numeral { value: Err(why), decimals: 0 })
    }

    /// A count without thousands marks, or why there is none.
    #[inline(always)]
    pub fn count(&mut self, other_mark: u8) -> Option<Numeral> {
        if self.peek()? == b'<' {
            return self.absence();
        }
        let (number, decimals) = self.decimal(other_mark)?;
        Some(Numeral { value: Ok(number), decimals })
    }

    /// Likewise with any marks between groups of three digits, and with two decimals or none.
    /// Also returns whether it had such marks.
    #[inline(always)]
    pub fn grouped_count(&mut self) -> Option<(Numeral, bool)> {
        let first = self.peek()?;
        if first == b'<' {
            return Some((self.absence()?, false));
        }
        let (mut whole, length) = self.digits()?;
        let mut thousands = None;
        while let [
            mark @ (b'.' | b','),
            a @ b'0'..=b'9',
            b @ b'0'..=b'9',
            c @ b'0'..=b'9',
            rest @ ..,
        ] = self.rest
        {
            if length > 3 || first == b'0' || *thousands.get_or_insert(*mark) != *mark {
                return None;
            }
            let group = [a, b, c].iter().fold(0, |sum, &digit| 10 * sum + u64::from(digit - b'0'));
            (whole, self.rest) = (whole.checked_mul(1000)?.checked_add(group)?, rest);
        }
        let (number, decimals) = match self.peek() {
            Some(mark @ (b'.' | b',')) if thousands != Some(mark) => {
                self.fraction(whole).filter(|&(_, decimals)| decimals == 2)?
            }
            _ => (Number::Whole(whole), 0),
        };
        Some((Numeral { value: Ok(number), decimals }, thousands.is_some()))
    }
}
