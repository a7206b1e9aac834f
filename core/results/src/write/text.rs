//! Text and numbers for people.

use std::borrow::Cow;
use std::fmt;

/// Displays text with control characters escaped, so that it cannot control a terminal.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

fn needs_escape(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let breaks_line = matches!(c, '\u{2028}' | '\u{2029}');
    let not_in_xml = matches!(c, '\u{fffe}' | '\u{ffff}');
    c.is_control() || reorders || breaks_line || not_in_xml
}

impl<'a> Printable<'a> {
    /// The escaped text.
    pub fn text(self) -> Cow<'a, str> {
        // With no early exit, this compiles to vector instructions.
        let is_plain = self.0.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
        if is_plain {
            return self.0.into();
        }
        let mut escaped = String::new();
        for c in self.0.chars() {
            if needs_escape(c) {
                escaped.extend(c.escape_default());
            } else {
                escaped.push(c);
            }
        }
        escaped.into()
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text())
    }
}

/// A value with so many decimals, or with two significant digits if those would all be 0.
pub fn decimals(value: f64, decimals: usize) -> String {
    let vanishes = value != 0.0 && value.abs() < 0.1_f64.powi(decimals as i32);
    let decimals = if vanishes { 1 + (-value.abs().log10()).ceil() as usize } else { decimals };
    format!("{value:.decimals$}")
}

/// A share as a percentage without its sign, which is 0 or 100 only if it is so exactly.
pub fn percent(share: f64) -> String {
    let percent = 100.0 * share;
    let is_almost_all = (99.99..100.0).contains(&percent.abs());
    decimals(if is_almost_all { 99.99_f64.copysign(percent) } else { percent }, 2)
}

/// A time to the millisecond.
pub fn seconds(time: f64) -> String {
    match time {
        0.001.. => fixed_point("", (time * 1e3).round() as u64, 3),
        _ => decimals(time, 3),
    }
}

/// A figure of a check, with enough decimals to tell an r² of 0.9999999 from 1.
pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 => return "0".to_owned(),
        100.0.. => 2,
        1.0.. => 6,
        1e-7.. => 9,
        _ => return format!("{value:.2e}"),
    };
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// Writes `digits` with a point before the last `decimals` of them, and thousands marks.
fn fixed_point(sign: &str, mut digits: u64, decimals: u32) -> String {
    let mut text = [0; 32];
    let (mut start, mut before_mark) = (text.len(), if decimals > 0 { decimals } else { 3 });
    let mut prepend = |byte| {
        start -= 1;
        text[start] = byte;
    };
    let mut place = 0;
    while digits > 0 || place <= decimals {
        if before_mark == 0 {
            prepend(if place == decimals { b'.' } else { b',' });
            before_mark = 3;
        }
        prepend(b'0' + (digits % 10) as u8);
        (digits, place, before_mark) = (digits / 10, place + 1, before_mark - 1);
    }
    sign.bytes().for_each(prepend);
    str::from_utf8(&text[start..]).expect("digits and marks are ASCII").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(Printable("a\x1b[2J\nµ\u{202e}").to_string(), r"a\u{1b}[2J\nµ\u{202e}");
    }

    #[test]
    fn a_small_value_is_not_shown_as_zero() {
        assert_eq!(figure(0.999_999_9), "0.9999999");
        assert_eq!([figure(1000.0), figure(-2e-12), figure(-0.0)], ["1000", "-2.00e-12", "0"]);
        assert_eq!(
            [decimals(0.4, 0), decimals(0.004, 2), seconds(2e-4)],
            ["0.40", "0.0040", "0.00020"]
        );
        assert_eq!([2e-5, 0.0, 0.999_99, 1.0].map(percent), ["0.0020", "0.00", "99.99", "100.00"]);
    }
}
