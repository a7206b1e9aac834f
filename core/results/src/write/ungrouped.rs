//! `--no-big-num`: a table whose numbers have no thousands marks.

use std::io;

use super::SampleFormat;
use crate::Sample;

/// Takes the marks out of a table's rows, and keeps their columns in place.
#[derive(Debug)]
pub struct Ungrouped(pub Box<dyn SampleFormat>);

/// Whether a word is a number with thousands marks, and not a name such as `cpu/a=1,b=2/`.
fn is_grouped(word: &[u8]) -> bool {
    let is_digits = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let mut parts = word.strip_prefix(b"-").unwrap_or(word).splitn(2, |&byte| byte == b'.');
    let mut groups = parts.next().unwrap_or_default().split(|&byte| byte == b',');
    word.contains(&b',')
        && parts.all(is_digits)
        && groups.next().is_some_and(|first| is_digits(first) && first.len() <= 3)
        && groups.all(|group| is_digits(group) && group.len() == 3)
}

fn ungroup(text: &mut [u8]) {
    for word in text.split_mut(u8::is_ascii_whitespace).filter(|word| is_grouped(word)) {
        while let Some(mark) = word.iter().position(|&byte| byte == b',') {
            word[..=mark].rotate_right(1);
            word[0] = b' ';
        }
    }
}

impl SampleFormat for Ungrouped {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        let start = out.len();
        self.0.sample(out, sample).map(|()| ungroup(&mut out[start..]))
    }

    fn end_interval(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.0.end_interval(out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.0.finish(out)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_numbers_lose_their_commas() {
        let mut text = b"  1,234,567 a/b=1,234/  -1,000.50 1,23 12 a, b".to_vec();
        super::ungroup(&mut text);
        assert_eq!(text, b"    1234567 a/b=1,234/   -1000.50 1,23 12 a, b");
    }
}
