//! Parses numbers in any locale.

use crate::{Number, Problem};

/// Thousands marks that are never a decimal mark. U+FFFD is a no-break space saved as Latin-1.
const GROUP_MARKS: [char; 8] = [' ', '\'', '’', '_', '\u{a0}', '\u{2009}', '\u{202f}', '\u{fffd}'];

/// The decimal separator of a locale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl DecimalMark {
    fn of(mark: char) -> Self {
        if mark == '.' { Self::Point } else { Self::Comma }
    }

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    fn as_char(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

/// What is known of a file's decimal mark, for numerals such as `1.234` that do not show it.
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    given: Option<DecimalMark>,
    /// Whether the file's other numbers showed a point, and whether they showed a comma.
    shown: [bool; 2],
    /// Whether one of them had thousands marks.
    pub are_grouped: bool,
}

impl Marks {
    pub fn new(given: Option<DecimalMark>) -> Self {
        Self { given, shown: [false; 2], are_grouped: false }
    }

    pub fn learn(&mut self, text: &str) {
        if let Some(mark) = Some(text).filter(|text| is_numeral(text)).and_then(detect_mark) {
            self.shown[usize::from(mark == DecimalMark::Comma)] = true;
            self.are_grouped |= text.contains(mark.other().as_char());
        }
    }

    pub fn mark(self) -> Option<DecimalMark> {
        self.given.or(match self.shown {
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            _ => None,
        })
    }

    /// Reads a count. Events are whole, so the other numbers alone never make `2,468` a fraction.
    pub fn read(self, numeral: &str, unit: &str) -> Result<Number, Problem> {
        let is_doubtful = self.given.is_none() && unit.is_empty();
        grouped(
            numeral,
            self.mark().filter(|mark| !is_doubtful || !numeral.contains(mark.as_char())),
        )
    }
}

/// The decimal mark, supposing that a numeral has no thousands marks.
pub fn lone_mark(numeral: &str) -> Option<DecimalMark> {
    numeral.chars().rfind(|c| matches!(c, '.' | ',')).map(DecimalMark::of)
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the text is digits and marks alone, with a digit at each end.
pub fn is_numeral(text: &str) -> bool {
    let bytes = text.as_bytes();
    let is_part = |c: char| matches!(c, '0'..='9' | '.' | ',') || GROUP_MARKS.contains(&c);
    bytes.first().is_some_and(u8::is_ascii_digit)
        && bytes.last().is_some_and(u8::is_ascii_digit)
        && text.chars().all(is_part)
}

/// Appends the leading digits of `text` to `number`, and returns the rest of the text too.
/// The number is `None` once it overflows.
fn append_digits(mut number: Option<u64>, mut text: &[u8]) -> (Option<u64>, &[u8]) {
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        number =
            number.and_then(|number| number.checked_mul(10)?.checked_add(u64::from(digit - b'0')));
        text = rest;
    }
    (number, text)
}

/// The fast path for an integer whose digits are grouped in threes.
pub fn whole_in_threes(numeral: &str) -> Option<u64> {
    let (mut number, mut rest) = append_digits(Some(0), numeral.as_bytes());
    let Some(&mark) = rest.first() else { return number };
    if numeral.len() - rest.len() > 3 || numeral.starts_with('0') {
        return None;
    }
    while let Some(group) = rest.strip_prefix(&[mark]) {
        (number, rest) = append_digits(number, group);
        number = number.filter(|_| group.len() - rest.len() == 3);
    }
    number.filter(|_| rest.is_empty())
}

/// An integer such as `400,0000`, as Taiwan groups it. perf never prints four decimals.
pub fn whole_in_fours(numeral: &str) -> Option<u64> {
    let (first, last) = numeral.split_once(',')?;
    let is_grouped = first.len() <= 4 && last.len() == 4 && !first.starts_with('0');
    is_grouped.then(|| format!("{first}{last}").parse().ok())?
}

/// The decimal mark of the locale that printed a numeral, if the numeral shows it.
fn detect_mark(numeral: &str) -> Option<DecimalMark> {
    let at = numeral.rfind(['.', ','])?;
    let (before, after) = (&numeral[..at], &numeral[at + 1..]);
    let last = char::from(numeral.as_bytes()[at]);
    if before.contains(last) {
        return Some(DecimalMark::of(last).other());
    }
    let could_be_thousands = after.len() == 3 && before.len() <= 3 && !before.starts_with('0');
    (!could_be_thousands).then_some(DecimalMark::of(last))
}

/// The decimal mark of the locale in which a numeral is a whole number.
pub fn mark_if_whole(numeral: &str) -> DecimalMark {
    if numeral.contains('.') { DecimalMark::Comma } else { DecimalMark::Point }
}

/// Reads a numeral with thousands marks. `mark` is used only if the numeral is ambiguous.
pub fn grouped(numeral: &str, mark: Option<DecimalMark>) -> Result<Number, Problem> {
    if let Ok(whole) = numeral.parse() {
        return Ok(Number::Whole(whole));
    }
    let mark = match detect_mark(numeral).or(mark) {
        Some(mark) => mark,
        None if numeral.contains(['.', ',']) => return Err(Problem::Ambiguous(numeral.to_owned())),
        None => DecimalMark::Point,
    };
    let (whole, fraction) = numeral.split_once(mark.as_char()).unwrap_or((numeral, "0"));
    let mut groups = whole.split(|c: char| !c.is_ascii_digit()).peekable();
    let mut digits = groups.next().unwrap_or_default().to_owned();
    // India groups by two before the last three digits, and Taiwan by four, both with commas.
    let sizes = if whole.contains(',') { 2..=4 } else { 3..=3 };
    let (first, mut is_valid) = (digits.len(), true);
    while let Some(group) = groups.next() {
        let fits_last = group.len() >= first.max(3);
        is_valid &= sizes.contains(&group.len()) && (fits_last || groups.peek().is_some());
        digits.push_str(group);
    }
    let number = match (is_valid, fraction) {
        (false, _) => None,
        (true, "0") => ungrouped(&digits),
        (true, _) => ungrouped(&format!("{digits}.{fraction}")),
    };
    number.ok_or(Problem::Unreadable("the count's thousands marks are out of place"))
}

/// `1.5e9`, as a script or a spreadsheet writes a large number.
pub fn scientific(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit()) || !text.contains(['e', 'E']) {
        return None;
    }
    let real: f64 = text.replace(',', ".").parse().ok()?;
    decimal(&real.to_string())
}

/// Reads a number with no thousands marks, in which a point or a comma starts the fraction.
pub fn ungrouped(text: &str) -> Option<Number> {
    decimal(text).or_else(|| scientific(text))
}

/// Reads a number that perf printed as a whole one, though a spreadsheet may have grouped it.
pub fn whole(text: &str) -> Option<Number> {
    match ungrouped(text) {
        Some(number) if !matches!(text.as_bytes(), [.., b'.' | b',', _, _, _]) => Some(number),
        _ if is_numeral(text) => grouped(text, Some(mark_if_whole(text))).ok(),
        number => number,
    }
}

fn decimal(text: &str) -> Option<Number> {
    const POWERS: [f64; 10] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
    let (whole, rest) = append_digits(Some(0), text.as_bytes());
    let fraction = match rest {
        _ if rest.len() == text.len() => return None,
        [] => rest,
        [b'.' | b',', fraction @ ..] if !fraction.is_empty() => fraction,
        _ => return None,
    };
    if let Some(whole) = whole.filter(|_| fraction.iter().all(|&digit| digit == b'0')) {
        return Some(Number::Whole(whole));
    }
    let (digits, []) = append_digits(whole, fraction) else { return None };
    match (digits, POWERS.get(fraction.len())) {
        // Both numbers are exact, so their quotient is correctly rounded.
        (Some(digits), Some(power)) if digits < 1 << 53 => {
            Some(Number::Real(digits as f64 / power))
        }
        _ => {
            let real: f64 = text.replace(',', ".").parse().ok()?;
            real.is_finite().then_some(Number::Real(real))
        }
    }
}

/// Reads a number with no thousands marks as an `f64`.
pub fn real(text: &str) -> Option<f64> {
    ungrouped(text).map(Number::as_f64)
}

/// Reads a percentage, without its sign, as a share.
pub fn share(text: &str) -> Option<f64> {
    ungrouped(text).map(as_share)
}

#[inline]
pub fn as_share(percent: Number) -> f64 {
    match percent {
        Number::Whole(percent) => percent as f64 / 100.0,
        // Rounding first makes 83.43 give 0.8343, and not its neighbour.
        Number::Real(percent) => (percent * 1e4).round() / 1e6,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_locale_gives_the_same_number() {
        for text in ["1,234,567", "1.234.567", "1 234 567", "1\u{202f}234\u{202f}567", "12,34,567"]
        {
            assert_eq!(grouped(text, None).unwrap(), Number::Whole(1_234_567), "{text}");
        }
        for text in ["1,234.5", "1.234,5", "1’234.50", "1 234,500", "1234,500"] {
            assert_eq!(grouped(text, None).unwrap(), Number::Real(1234.5), "{text}");
        }
    }

    #[test]
    fn three_digits_after_a_lone_mark_need_the_locale() {
        assert!(matches!(grouped("1.234", None), Err(Problem::Ambiguous(_))));
        assert_eq!(grouped("1.234", Some(DecimalMark::Comma)).unwrap(), Number::Whole(1234));
        assert_eq!(grouped("1.234", Some(DecimalMark::Point)).unwrap(), Number::Real(1.234));
        assert_eq!(grouped("0.234", None).unwrap(), Number::Real(0.234));
    }

    #[test]
    fn a_date_or_a_list_is_not_a_number() {
        for text in ["1.2.3", "25.12.2026.1", "1,2,345", "1,234,56", "1,,234", "1.234,5,6"]
            .into_iter()
            .chain(["1500000 100", "1000 2000", "12 34 567"])
        {
            assert!(grouped(text, None).is_err(), "{text}");
        }
    }

    #[test]
    fn fractions_are_rounded_as_the_standard_library_rounds_them() {
        let mut noise = 1_u64;
        for round in 0..20_000 {
            noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let text = format!("{}.{}", noise >> (round % 64), noise >> (round % 43 + 20));
            assert_eq!(real(&text), text.parse().ok(), "{text}");
        }
    }

    #[test]
    fn a_large_count_keeps_its_last_digit() {
        assert_eq!(ungrouped("18446744073709551615.000000"), Some(Number::Whole(u64::MAX)));
    }
}
