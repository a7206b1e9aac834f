//! A value as a person reads it: with a few digits, and in a unit that fits its size.

use std::borrow::Cow;

use super::text::Printable;
use crate::units::{self, Quantity};
use crate::{MetricInfo, Number};

/// Built-in metrics whose saved results have no unit.
const BUILT_IN: [(&str, &str); 3] =
    [("IPC", "insn per cycle"), ("CPI", "cycles per insn"), ("tma_slots", "slots")];

/// The abbreviations in vendors' files.
const ABBREVIATIONS: [(&str, &str); 9] = [
    ("per_instr", "per instruction"),
    ("per_1k_instr", "per 1000 instructions"),
    ("PKI", "per 1000 instructions"),
    ("per_memclk", "per memory clock"),
    ("per_sec", "/s"),
    ("per second", "/s"),
    ("%slots", "% of slots"),
    ("%ops", "% of ops"),
    ("SMI#", "SMIs"),
];

type Prefixes = &'static [(&'static str, f64)];

const SMALL: Prefixes = &[("n", 1e-9), ("µ", 1e-6), ("m", 1e-3), ("", 1.0)];
const LARGE: Prefixes = &[("", 1.0), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)];
const BOTH: Prefixes = &[("µ", 1e-6), ("m", 1e-3), ("", 1.0), ("k", 1e3), ("M", 1e6)];
const BINARY: Prefixes = &[
    ("", 1.0),
    ("Ki", (1_u64 << 10) as f64),
    ("Mi", (1_u64 << 20) as f64),
    ("Gi", (1_u64 << 30) as f64),
    ("Ti", (1_u64 << 40) as f64),
];

/// The units in which the values of one row may be shown.
#[derive(Clone, Debug)]
pub struct Unit {
    /// From the smallest to the largest, each with the factor that converts a value to it.
    steps: Vec<(String, f64)>,
    /// The step for 0 and for a missing value.
    plain: usize,
    /// The name of the unit that the values come in.
    #[cfg_attr(not(feature = "html"), expect(dead_code, reason = "only plots are not scaled"))]
    unscaled: String,
    /// Whether it is a time, whose seconds are shown to the millisecond.
    is_time: bool,
}

impl Unit {
    /// For values in the unit of a recording or a metric file. An unknown one stays as it is.
    pub fn new(written: &str) -> Self {
        let known = ABBREVIATIONS.iter().find(|(short, _)| *short == written);
        let unit = known.map_or(written, |(_, long)| long);
        Self::with_prefixes(unit).unwrap_or_else(|| {
            let name = Printable(&in_words(unit)).to_string();
            Self { steps: vec![(name.clone(), 1.0)], plain: 0, unscaled: name, is_time: false }
        })
    }

    pub fn of_metric(info: &MetricInfo) -> Self {
        // Only built-in metrics have a title. A user's own `IPC` may be anything.
        let is_bare = info.unit.is_empty() && !info.title.is_empty();
        let built_in = BUILT_IN.iter().find(|(name, _)| is_bare && *name == info.name);
        Self::new(built_in.map_or(&info.unit, |(_, unit)| unit))
    }

    /// For large numbers of events whose last digits are noise.
    pub fn of_many_events() -> Self {
        let steps = LARGE.iter().map(|&(prefix, multiple)| (prefix.to_owned(), 1.0 / multiple));
        Self { steps: steps.collect(), ..Self::new("") }
    }

    fn with_prefixes(unit: &str) -> Option<Self> {
        let (amount, per) = match unit.split_once('/') {
            Some((amount, time)) if units::factor(time, "s") == Some(1.0) => (amount.trim(), "/s"),
            Some(_) => return None,
            None => (unit, ""),
        };
        let is_rate = !per.is_empty();
        let is_noun = is_rate && amount.len() > 1 && amount.bytes().all(|b| b.is_ascii_lowercase());
        let (prefixes, symbol, size) = match units::simple(amount) {
            Some((Quantity::Time, size)) if size <= 1.0 && !is_rate => (SMALL, "s", size),
            Some((Quantity::Bytes, size)) if amount.contains('i') || size == 1.0 && !is_rate => {
                (BINARY, "B", size)
            }
            Some((Quantity::Bytes, size)) => (LARGE, "B", size),
            Some((Quantity::Energy, size)) => (BOTH, "J", size),
            Some((Quantity::Power, size)) => (BOTH, "W", size),
            Some((Quantity::Frequency, size)) => (LARGE, "Hz", size),
            Some((Quantity::Number, size)) if is_rate && size >= 1.0 => (LARGE, "", size),
            None if is_noun => (LARGE, amount, 1.0),
            _ => return None,
        };
        let step = |&(prefix, multiple): &(&str, f64)| {
            let space = if symbol == amount && is_noun && !prefix.is_empty() { " " } else { "" };
            (format!("{prefix}{space}{symbol}{per}"), size / multiple)
        };
        let plain = prefixes.iter().position(|(prefix, _)| prefix.is_empty())?;
        let steps = Vec::from_iter(prefixes.iter().map(step));
        let own = steps.iter().find(|(_, factor)| *factor == 1.0);
        let unscaled = own.map_or(unit, |(name, _)| name).to_owned();
        Some(Self { steps, plain, unscaled, is_time: symbol == "s" })
    }

    /// The name of each step, with control characters escaped.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|(name, _)| name.as_str())
    }

    /// The name for values that are shown as they come, as on the axis of a plot.
    #[cfg(feature = "html")]
    pub fn unscaled(&self) -> &str {
        &self.unscaled
    }

    /// The step that a missing value is shown with.
    pub fn plain(&self) -> usize {
        self.plain
    }

    /// The digits of a measurement, and the step that they are in.
    #[inline(always)]
    pub fn real(&self, value: f64) -> (Digits, usize) {
        let step = match &self.steps[..] {
            [_, larger @ ..] if value != 0.0 => {
                // 999.96 ms would be rounded to 1,000 ms.
                larger.iter().take_while(|(_, factor)| value.abs() * factor >= 0.999_95).count()
            }
            _ => self.plain,
        };
        self.real_in(value, step)
    }

    /// Likewise in a given step, such as that of a value beside it.
    #[inline(always)]
    pub fn real_in(&self, value: f64, step: usize) -> (Digits, usize) {
        let scaled = value * self.steps[step].1;
        let is_seconds = self.is_time && step == self.plain && (0.5..1e3).contains(&scaled.abs());
        (if is_seconds { Digits::fixed(scaled, 3) } else { Digits::rounded(scaled) }, step)
    }

    /// Likewise for a count, which is exact if it is a whole number of events or bytes.
    #[inline(always)]
    pub fn count(&self, value: Number) -> (Digits, usize) {
        let whole = match value {
            Number::Whole(whole) => Some(whole),
            Number::Real(real) => Some(real as u64).filter(|&it| real < 1e15 && it as f64 == real),
        };
        match (whole, &self.steps[..]) {
            (Some(whole), [_]) => (Digits::whole(whole), 0),
            (Some(whole @ 1..1000), [(_, 1.0), ..]) => (Digits::whole(whole), 0),
            _ => self.real(value.as_f64()),
        }
    }

    /// Digits and their step as one text.
    pub fn text(&self, (digits, step): (Digits, usize)) -> String {
        let mut text = Vec::new();
        digits.write(&mut text);
        format!("{} {}", String::from_utf8_lossy(text.trim_ascii_start()), self.steps[step].0)
    }
}

/// `percent of cycles` as `% of cycles`, and `per_branch` as `per branch`.
fn in_words(unit: &str) -> Cow<'_, str> {
    match unit.strip_prefix("percent") {
        Some(rest) if rest.is_empty() || rest.starts_with(' ') => format!("%{rest}").into(),
        _ if unit.starts_with("per_") => unit.replace('_', " ").into(),
        _ if unit.contains(" / ") => unit.replace(" / ", " per ").into(),
        _ if unit == "'C" => "°C".into(),
        _ => unit.into(),
    }
}

/// A value that is ready to be written. A long recording has millions, so none is allocated.
#[derive(Clone, Copy, Debug)]
pub enum Digits {
    /// With thousands marks, and a point before the last `decimals` digits of `number`.
    Fixed {
        number: u64,
        decimals: usize,
        is_negative: bool,
    },
    Scientific(f64),
    /// A word in place of a number.
    Word(&'static str),
}

/// The digits of 0 to 999, each after a thousands mark.
static GROUPS: [[u8; 4]; 1000] = {
    let (mut groups, mut n) = ([[0; 4]; 1000], 0);
    while n < 1000 {
        let [hundreds, tens, ones] = [(n / 100) as u8, (n / 10 % 10) as u8, (n % 10) as u8];
        groups[n] = [b',', b'0' + hundreds, b'0' + tens, b'0' + ones];
        n += 1;
    }
    groups
};

impl Digits {
    /// The width of the column of values.
    const WIDTH: usize = 19;

    #[inline(always)]
    fn whole(number: u64) -> Self {
        Self::Fixed { number, decimals: 0, is_negative: false }
    }

    /// Three or four significant digits, or all those before the point.
    #[inline(always)]
    fn rounded(value: f64) -> Self {
        let decimals = match value.abs() {
            0.9995..99.995 => 2,
            99.995..999.95 => 1,
            999.95..1e15 | 0.0 => 0,
            size @ 1e-6..0.9995 => {
                let limits = [0.099_95, 9.995e-3, 9.995e-4, 9.995e-5, 9.995e-6];
                3 + limits.iter().take_while(|&&limit| size < limit).count()
            }
            _ => return Self::Scientific(value),
        };
        Self::fixed(value, decimals)
    }

    #[inline(always)]
    fn fixed(value: f64, decimals: usize) -> Self {
        const POWERS: [f64; 9] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
        let number = (value.abs() * POWERS[decimals] + 0.5) as i64 as u64;
        Self::Fixed { number, decimals, is_negative: value < 0.0 }
    }

    /// Appends the text, aligned to the right of its column.
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Fixed { number: number @ ..1_000_000_000_000, decimals, is_negative } => {
                let start = out.len();
                out.extend_from_slice(&[b' '; Self::WIDTH]);
                fill(&mut out[start..], number, decimals, is_negative);
            }
            _ => self.write_rare(out),
        }
    }

    fn write_rare(self, out: &mut Vec<u8>) {
        let mut room = [b' '; 32];
        let text: Cow<'_, [u8]> = match self {
            Self::Fixed { number, decimals, is_negative } => {
                fill(&mut room, number, decimals, is_negative);
                room.trim_ascii_start().into()
            }
            Self::Scientific(value) => format!("{value:.2e}").into_bytes().into(),
            Self::Word(word) => word.as_bytes().into(),
        };
        out.resize(out.len() + Self::WIDTH.saturating_sub(text.len()), b' ');
        out.extend_from_slice(&text);
    }
}

/// Writes a number over the last of some spaces, with four of them for each group of digits.
#[inline(always)]
fn fill(text: &mut [u8], mut number: u64, decimals: usize, is_negative: bool) {
    let mut end = text.len();
    if decimals > 0 {
        for digit in text[end - decimals..].iter_mut().rev() {
            (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
        }
        end -= decimals + 1;
        text[end] = b'.';
    }
    while number >= 1000 {
        text[end - 4..end].copy_from_slice(&GROUPS[(number % 1000) as usize]);
        (number, end) = (number / 1000, end - 4);
    }
    // The first group has no mark or leading zeros. Masking them takes no branch.
    let blanks = 1 + usize::from(number < 100) + usize::from(number < 10);
    let (group, kept) = (u32::from_le_bytes(GROUPS[number as usize]), u32::MAX << (8 * blanks));
    let first = group & kept | u32::from_le_bytes([b' '; 4]) & !kept;
    text[end - 4..end].copy_from_slice(&first.to_le_bytes());
    if is_negative {
        text[end - 5 + blanks] = b'-';
    }
}

#[cfg(test)]
mod tests {
    use truecount_core::builtin;
    use truecount_core::catalog::Catalog;

    use super::*;

    fn shown(value: f64, unit: &str) -> String {
        let unit = Unit::new(unit);
        unit.text(unit.real(value)).trim_end().to_owned()
    }

    #[test]
    fn a_value_gets_the_prefix_that_fits_it() {
        for (value, unit, expected) in [
            (123_456_789_012.0, "ns", "123.457 s"),
            (85.2, "ns", "85.20 ns"),
            (0.969, "msec", "969.0 µs"),
            (999.96, "msec", "1.000 s"),
            (0.009_856, "s", "9.86 ms"),
            (86_400.4, "sec", "86,400 s"),
            (0.0, "msec", "0 s"),
            (50_550.07, "/s", "50.55 k/s"),
            (0.25, "per_sec", "0.250 /s"),
            (2500.0, "M/sec", "2.50 G/s"),
            (1500.0, "faults/sec", "1.50 k faults/s"),
            (4.24e-4, "MB/s", "424.0 B/s"),
            (-52_000.0, "MB/sec", "-52.00 GB/s"),
            (2048.0, "MiB", "2.00 GiB"),
            (1536.0, "Bytes", "1.50 KiB"),
            (0.8, "GHz", "800.0 MHz"),
            (0.25, "Joules", "250.0 mJ"),
            (1500.0, "mWatts", "1.50 W"),
        ] {
            assert_eq!(shown(value, unit), expected);
        }
    }

    #[test]
    fn vendors_units_are_in_words_and_unknown_ones_stay() {
        for (unit, expected) in [
            ("percent of cycles", "% of cycles"),
            ("%slots", "% of slots"),
            ("per_instr", "per instruction"),
            ("per_branch", "per branch"),
            ("cycles / elision", "cycles per elision"),
            ("percentile", "percentile"),
            ("Mb/s", "Mb/s"),
            ("%/s", "%/s"),
            ("faults/ms", "faults/ms"),
            ("min", "min"),
            ("K", "K"),
            ("a\x1b", r"a\u{1b}"),
        ] {
            assert_eq!(shown(5000.0, unit), format!("5,000 {expected}"));
        }
    }

    #[test]
    fn the_digits_fit_the_value_and_never_hide_it() {
        for (value, expected) in [
            (5e9, "5,000,000,000"),
            (999.96, "1,000"),
            (0.999_96, "1.00"),
            (-0.012_34, "-0.0123"),
            (1.234e-6, "0.00000123"),
            (4e-9, "4.00e-9"),
            (-1.5e300, "-1.50e300"),
            (-0.0, "0"),
        ] {
            assert_eq!(shown(value, ""), expected);
        }
        for exponent in -900..900 {
            let value = 1.7_f64.powi(exponent);
            let read: f64 = shown(value, "").replace(',', "").parse().unwrap();
            assert!((read / value - 1.0).abs() < 0.0051, "{value} is shown as {read}");
        }
    }

    #[test]
    fn a_count_of_events_is_exact() {
        let count = |value, unit| Unit::new(unit).text(Unit::new(unit).count(value));
        assert_eq!(count(Number::Whole(u64::MAX), ""), "18,446,744,073,709,551,615 ");
        assert_eq!(count(Number::Real(12.0), ""), "12 ");
        assert_eq!(count(Number::Real(50.333), ""), "50.33 ");
        assert_eq!(count(Number::Whole(64), "Bytes"), "64 B");
        assert_eq!(count(Number::Whole(2_500_000_000), "ns"), "2.500 s");
    }

    #[test]
    fn every_built_in_metric_has_a_unit() {
        let catalogs = Catalog::names().flat_map(Catalog::named).chain([Catalog::PORTABLE]);
        for metric in catalogs.flat_map(|catalog| builtin::metrics(&catalog)) {
            let (name, title) = (metric.name.into(), metric.title.into());
            let unit = metric.scale_and_unit().1.into();
            let unit = Unit::of_metric(&MetricInfo { name, title, unit, ..MetricInfo::default() });
            assert!(unit.names().all(|unit| !unit.is_empty()), "{}", metric.name);
        }
    }
}
