//! Lines as defmt frames. A frame sends each common phrase as the index of an interned string.
//!
//! Each build numbers its strings differently, so the header frame sends every phrase once, in
//! order. A reader learns the indexes from that, and needs no ELF file.

use core::fmt::{self, Write};

use defmt::Display2Format;

use super::VERSION;
use super::line::{Kind, Line};
use super::phrases::{PHRASES, send_phrase};

/// defmt's own tools print a frame as the text that `Display` gives, except for the header.
impl defmt::Format for Line<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        match self.0 {
            Kind::Header => {
                // A reader of version 1 understands this much, and so can name the version.
                let version = Display2Format(&VERSION);
                defmt::write!(f, "# {=str}: {}", "truecount-log", version);
                send_text(f, "\n# interned: ");
                PHRASES.iter().for_each(|phrase| send_phrase(f, phrase));
            }
            Kind::Points { first, step, counts } => {
                defmt::write!(
                    f,
                    "# {=str}: {=u64} step {=u64} {=[?]}",
                    "points",
                    first,
                    step,
                    counts
                );
            }
            Kind::Text(_) | Kind::BailOut(_) => {
                let mut encoder = Encoder { f, pending: heapless::String::new() };
                // If a `Display` fails, the frame is cut where the text would be.
                let _ = write!(encoder, "{self}");
                send_text(f, &encoder.pending);
            }
        }
    }
}

/// Holds text back until it ends in a phrase, or fills the buffer.
struct Encoder<'a> {
    f: defmt::Formatter<'a>,
    pending: heapless::String<128>,
}

impl Write for Encoder<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if self.pending.len() + character.len_utf8() > self.pending.capacity() {
                send_text(self.f, &core::mem::take(&mut self.pending));
            }
            self.pending.write_char(character)?;
            let split = |&phrase| Some((self.pending.strip_suffix(phrase)?, phrase));
            if let Some((before, phrase)) = PHRASES.iter().find_map(split) {
                send_text(self.f, before);
                send_phrase(self.f, phrase);
                self.pending.clear();
            }
        }
        Ok(())
    }
}

/// All text goes through this one format string, whose index the header also shows.
fn send_text(f: defmt::Formatter<'_>, text: &str) {
    if !text.is_empty() {
        defmt::write!(f, "{=str}", text);
    }
}
