//! Tells whether two cores gave the same outcomes, without keeping any.

use core::fmt::{self, Write};

use truecount_core::verdict::Outcome;

/// Hashes of a check's outcomes on one core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature {
    /// Of each verdict, what it is about, and its cause.
    pub(super) verdicts: Hash,
    pub(super) figures: Hash,
}

impl Signature {
    #[inline(never)]
    pub(crate) fn add(&mut self, outcome: &Outcome<'_>) {
        let Outcome { verdict, why, counter, event, hardware, withheld, values, .. } = *outcome;
        let counter = counter.map_or(0, |counter| truecount_core::CounterSet::from(counter).bits());
        let flags = verdict as u64 | u64::from(hardware) << 8 | u64::from(withheld) << 9;
        self.verdicts.add(flags);
        self.verdicts.add(counter);
        // Writing to a hash cannot fail.
        let _ = writeln!(self.verdicts, "{}", event.unwrap_or_default());
        let _ = why.map(|why| self.verdicts.write_fmt(why));
        self.figures.add(values.len() as u64);
        for figure in values {
            let _ = write!(self.figures, "{figure}");
            self.figures.add(figure.value.to_bits());
        }
    }
}

/// 64-bit FNV-1a.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hash(u64);

impl Default for Hash {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Hash {
    fn add(&mut self, word: u64) {
        self.add_bytes(&word.to_le_bytes());
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }
}

impl Write for Hash {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.add_bytes(text.as_bytes());
        Ok(())
    }
}
