//! Turns defmt frames back into the lines that they stand for, with no ELF file.
//!
//! A frame either spells out a keyword that gives its layout, as all of version 1 do, or is a
//! sequence of interned phrases and text. The header frame gives the phrases' indexes.

use truecount_core::log::PHRASES;

const END_OF_TEXT: u8 = 0xff;
const END_OF_SEQUENCE: u16 = 0;
const MAX_KEYWORD: usize = 32;
/// Room for the frame's own indexes and a timestamp.
const MAX_PREFIX: usize = 32;

/// Decodes the frames of one capture, in order.
#[derive(Default)]
pub struct Decoder(Option<Indexes>);

impl Decoder {
    /// The line in an rzCOBS frame, if it is one of a log's.
    pub fn line(&mut self, encoded: &[u8]) -> Option<String> {
        let frame = rzcobs::decode(encoded).ok()?;
        let mut starts = (0..MAX_PREFIX).filter_map(|start| frame.get(start..).map(Arguments));
        let interned = starts.clone().find_map(|arguments| self.0.as_ref()?.line(arguments));
        interned.or_else(|| {
            starts.find_map(|mut arguments| {
                let (tag, _format) = (arguments.index()?, arguments.index()?);
                let line = arguments.line()?;
                if line.strip_prefix("# truecount-log: ").is_some_and(|version| version != "1") {
                    self.0 = Indexes::read(tag, arguments);
                }
                Some(line)
            })
        })
    }
}

/// The indexes that one build gave its interned strings.
struct Indexes {
    /// It precedes every line, and so tells one from the firmware's other frames.
    tag: u16,
    text: u16,
    phrases: Vec<u16>,
}

impl Indexes {
    /// Reads the rest of the header frame: one piece of text, then each phrase.
    fn read(tag: u16, mut header: Arguments<'_>) -> Option<Self> {
        let text = header.index()?;
        header.str()?;
        let phrases = PHRASES.iter().map(|_| header.index()).collect::<Option<_>>()?;
        Some(Self { tag, text, phrases })
    }

    fn line(&self, mut frame: Arguments<'_>) -> Option<String> {
        frame.index().filter(|&tag| tag == self.tag)?;
        let mut line = String::new();
        loop {
            line += match frame.index()? {
                // rzCOBS pads a frame with zeros.
                END_OF_SEQUENCE => return frame.0.iter().all(|&byte| byte == 0).then_some(line),
                index if index == self.text => frame.str()?,
                index => PHRASES[self.phrases.iter().position(|&known| known == index)?],
            };
        }
    }
}

/// The part of a frame that is still to be read.
struct Arguments<'a>(&'a [u8]);

impl<'a> Arguments<'a> {
    fn line(&mut self) -> Option<String> {
        Some(match self.keyword()? {
            "points" => {
                format!("# points: {} step {} {:?}", self.u64()?, self.u64()?, self.counts()?)
            }
            status @ ("ok" | "not ok") => format!("{status} {} {}", self.u32()?, self.text()?),
            start @ ("1.." | "Bail out! ") => format!("{start}{}", self.text()?),
            field => format!("# {field}: {}", self.text()?),
        })
    }

    fn keyword(&mut self) -> Option<&'a str> {
        let keyword = self.str().filter(|keyword| (2..=MAX_KEYWORD).contains(&keyword.len()));
        keyword.filter(|keyword| !keyword.contains(char::is_control))
    }

    fn str(&mut self) -> Option<&'a str> {
        let length = self.u32()? as usize;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn text(&mut self) -> Option<&'a str> {
        self.index()?;
        let length = self.0.iter().position(|&byte| byte == END_OF_TEXT)?;
        str::from_utf8(&self.0.split_off(..length + 1)?[..length]).ok()
    }

    fn counts(&mut self) -> Option<Vec<u64>> {
        let length = self.u32()?;
        self.index()?;
        (0..length).map(|_| self.u64()).collect()
    }

    fn index(&mut self) -> Option<u16> {
        self.0.split_off(..2)?.try_into().ok().map(u16::from_le_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.0.split_off(..4)?.try_into().ok().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.0.split_off(..8)?.try_into().ok().map(u64::from_le_bytes)
    }
}
