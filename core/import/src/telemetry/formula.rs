//! Translates a formula of Arm's into perf's language, which has no shifts and fewer numerals.

use std::sync::LazyLock;

use regex_lite::Regex;
use truecount_core::metric::{Cause, MAX_FORMULA_BYTES};

use crate::record::Broken;

/// A numeral, a name, a shift or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"0[xXoObB]\w+|[0-9.][0-9_.]*([eE][-+]?[0-9_]+)?|\w+|<<|>>|\S").expect("it is valid")
});

/// The remainder by this is a count's integer part.
const BEYOND_COUNTS: u64 = 1 << 62;

pub(super) fn translate(formula: &str) -> Result<String, Broken> {
    let too_long = || format!("its formula is {}", Cause::FormulaTooLong);
    let mut tokens = TOKEN.find_iter(formula).peekable();
    // A shift binds loosest, so its left operand is all since the last open bracket.
    let (mut result, mut starts, mut copied) = (String::new(), Vec::new(), 0);
    while let Some(token) = tokens.next() {
        result += &formula[copied..token.start()];
        copied = token.end();
        match token.as_str() {
            "(" => {
                result.push('(');
                starts.push(result.len());
            }
            ")" => {
                result.push(')');
                starts.pop();
            }
            shift @ ("<<" | ">>") => {
                let count = tokens.next().inspect(|count| copied = count.end());
                let ends = tokens.peek().is_none_or(|it| matches!(it.as_str(), ")" | "<<" | ">>"));
                let count = count.and_then(|it| integer(it.as_str())).filter(|&n| ends && n < 62);
                let factor = 1_u64 << count.ok_or("a shift needs a plain number below 62")?;
                let operand = result.split_off(starts.last().copied().unwrap_or(0));
                let whole = format!("(({}) % {BEYOND_COUNTS})", operand.trim());
                result += &match shift {
                    "<<" => format!("{whole} * {factor}"),
                    // An arithmetic shift rounds down, also below 0.
                    _ => {
                        format!("({whole} - ({whole} % {factor} + {factor}) % {factor}) / {factor}")
                    }
                };
            }
            word if word.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
                let fraction = || word.replace('_', "").parse::<f64>().ok();
                let number = integer(word).map(|whole| whole as f64).or_else(fraction);
                let number = number.filter(|number| number.is_finite());
                result += &number.ok_or_else(|| format!("`{word}` is not a number"))?.to_string();
            }
            word => result += word,
        }
        if result.len() > MAX_FORMULA_BYTES {
            return Err(too_long());
        }
    }
    Ok(result)
}

fn integer(numeral: &str) -> Option<u64> {
    let numeral = numeral.replace('_', "").to_ascii_lowercase();
    let prefixed = |(prefix, radix)| Some((numeral.strip_prefix(prefix)?, radix));
    let (digits, radix) =
        [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(prefixed).unwrap_or((&numeral, 10));
    u64::from_str_radix(digits, radix).ok()
}
