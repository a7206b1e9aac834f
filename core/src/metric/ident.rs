//! A name as written in a formula: with backslash escapes, and `@` where an event spec has `/`.

use core::iter;

/// perf counts these in nanoseconds, and its formulas take them in seconds.
const TIMES: [&str; 3] = ["duration_time", "user_time", "system_time"];

/// 2^64 divided by the golden ratio.
const FIBONACCI: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Debug)]
pub(super) struct Ident<'a> {
    /// The text as it stands in the formula.
    pub written: &'a str,
    /// Whether `written` has no escape and no `@`, and so is the name itself.
    pub plain: bool,
}

impl<'a> Ident<'a> {
    /// A name that needs no unescaping.
    pub fn plain(written: &'a str) -> Self {
        Self { written, plain: true }
    }

    /// The unescaped name. Only ASCII is dropped or replaced, so it is still UTF-8.
    pub fn bytes(self) -> impl Iterator<Item = u8> + 'a {
        let mut written = self.written.bytes();
        iter::from_fn(move || match written.next()? {
            b'\\' if !self.plain => written.next(),
            b'@' if !self.plain => Some(b'/'),
            byte => Some(byte),
        })
    }

    /// Copies the name to the start of `buffer`, which has room for it.
    pub fn copy_to(self, buffer: &mut [u8]) -> usize {
        if self.plain {
            buffer[..self.written.len()].copy_from_slice(self.written.as_bytes());
            return self.written.len();
        }
        buffer.iter_mut().zip(self.bytes()).map(|(to, byte)| *to = byte).count()
    }

    /// The name as a string, in `buffer`.
    pub fn unescape(self, buffer: &mut [u8]) -> &str {
        let length = self.copy_to(buffer);
        str::from_utf8(&buffer[..length]).unwrap_or_default()
    }

    pub fn is(self, other: &str) -> bool {
        if self.plain { self.written == other } else { self.bytes().eq(other.bytes()) }
    }

    pub fn eq_ignore_case(self, other: Ident<'_>) -> bool {
        if self.plain && other.plain {
            return self.written == other.written
                || self.written.eq_ignore_ascii_case(other.written);
        }
        let lower = |byte: u8| byte.to_ascii_lowercase();
        self.bytes().map(lower).eq(other.bytes().map(lower))
    }

    pub fn is_time(self) -> bool {
        TIMES.iter().any(|time| self.written.eq_ignore_ascii_case(time))
    }

    /// A hash that is the same in any case, and however the name is escaped.
    pub fn hash(self) -> u32 {
        const LOWER_CASE: u64 = u64::from_le_bytes([0x20; 8]);
        let step = |hash: u64, word: u64| {
            (hash ^ (word | LOWER_CASE)).wrapping_mul(FIBONACCI).rotate_left(26)
        };
        let append = |word: u64, byte: u8| word << 8 | u64::from(byte);
        // Both ways take eight bytes at a time, and then the rest.
        let (hash, rest) = if self.plain {
            let (words, rest) = self.written.as_bytes().as_chunks();
            let hash = words.iter().map(|&word| u64::from_be_bytes(word)).fold(0, step);
            (hash, rest.iter().copied().fold(0, append))
        } else {
            self.bytes().zip(1_usize..).fold((0, 0), |(hash, word), (byte, length)| {
                let word = append(word, byte);
                if length.is_multiple_of(8) { (step(hash, word), 0) } else { (hash, word) }
            })
        };
        mix(step(hash, rest))
    }
}

/// `a == b`, for names of PMUs, which are usually empty. An empty string may point to no mapped
/// page, and glibc's AVX-512 `memcmp` is then very slow.
pub(super) fn is_same_pmu(a: &str, b: &str) -> bool {
    if a.is_empty() { b.is_empty() } else { a == b }
}

/// Spreads the bits of `key` over a hash, by Fibonacci hashing.
pub(super) fn mix(key: u64) -> u32 {
    ((key ^ (key >> 29)).wrapping_mul(FIBONACCI) >> 32) as u32
}

/// The bucket of `hash` in a table of any length.
pub(super) fn bucket(hash: u32, buckets: usize) -> usize {
    ((u64::from(hash) * buckets as u64) >> 32) as usize
}
