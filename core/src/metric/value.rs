//! What goes into an evaluation, and what comes out.

use core::fmt;
use core::ops::Div;

use super::Unit;
use crate::{Absence, Count};

/// The upper half of the NaN that stands for an absent count. The lower half has the two fields below.
const ABSENT: u64 = 0x7ffc_0000 << 32;
/// The count's slot. All ones stand for a metric that the processor lacks.
const SLOT: u64 = 0x00ff_ffff;
/// One more than the number of the count's [`Absence`], or 0 if it had none.
const CAUSE: u64 = 0xff00_0000;

const _: () = assert!(super::MAX_TERMS < SLOT as usize);

/// The NaN that carries a cause.
#[inline(always)]
const fn absent(why: Absence, slot: u64) -> f64 {
    f64::from_bits(ABSENT | (why as u64 + 1) << CAUSE.trailing_zeros() | slot)
}

/// The count or, if it is NaN, the NaN that names its slot and keeps its cause.
#[inline(always)]
pub(super) fn marked(count: f64, slot: usize) -> f64 {
    if count.is_nan() { mark(count, slot) } else { count }
}

#[inline(always)]
fn mark(nan: f64, slot: usize) -> f64 {
    let cause = if is_absent(nan) { nan.to_bits() & CAUSE } else { 0 };
    f64::from_bits(ABSENT | cause | slot as u64 & SLOT)
}

#[inline(always)]
fn is_absent(value: f64) -> bool {
    value.to_bits() >> 32 == ABSENT >> 32
}

/// An absent operand if there is one, else `result`. Plain arithmetic would lose the NaN, for
/// example in `max(x, 0)`.
#[inline(always)]
pub(super) fn unless_absent(a: f64, b: f64, result: f64) -> f64 {
    let unless_b = if is_absent(b) { b } else { result };
    if is_absent(a) { a } else { unless_b }
}

/// A type that a sample's counts can have.
pub trait Input: Copy {
    /// The number, or NaN if there is none.
    fn to_f64(self) -> f64;
}

impl Input for f64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }
}

impl Input for u64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self as f64
    }
}

impl Input for Count {
    #[inline]
    fn to_f64(self) -> f64 {
        self.value().map_or_else(|why| absent(why, 0), u64::to_f64)
    }
}

impl<T: Input> Input for Option<T> {
    #[inline]
    fn to_f64(self) -> f64 {
        self.map_or(f64::NAN, T::to_f64)
    }
}

/// Why a metric has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Undefined {
    /// It needs this slot, and perhaps others, for which the sample has no number.
    #[error("slot {slot} has no count")]
    Absent {
        /// The index of the slot.
        slot: usize,
    },
    /// It comes from a generated table that has no formula of it for this processor.
    #[error("{}", Absence::OtherProcessor)]
    OtherProcessor,
    /// The formula divides by zero, or otherwise gives NaN.
    #[error("division by zero")]
    NotANumber,
    /// The value is too large for the type asked for.
    #[error("too large")]
    Overflow,
}

#[cfg(feature = "defmt")]
impl defmt::Format for Undefined {
    fn format(&self, f: defmt::Formatter<'_>) {
        match self {
            Self::Absent { slot } => defmt::write!(f, "slot {=usize} has no count", slot),
            Self::OtherProcessor => Absence::OtherProcessor.format(f),
            Self::NotANumber => defmt::write!(f, "division by zero"),
            Self::Overflow => defmt::write!(f, "too large"),
        }
    }
}

/// One metric's result for one sample.
///
/// `Display` and defmt give the [scaled](Self::scaled) value with its unit, as in `12.500%`, or why
/// there is none. `Display` has three decimals unless it is given a precision.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub(super) value: f64,
    pub(super) scale: f64,
    /// NaN if there is none.
    pub(super) threshold: f64,
    pub(super) unit: Unit,
}

impl Value {
    /// For generated code: a metric that has no formula for this processor.
    #[doc(hidden)]
    pub const OTHER_PROCESSOR: Self = Self {
        value: absent(Absence::OtherProcessor, SLOT),
        scale: 1.0,
        threshold: f64::NAN,
        unit: Unit::NONE,
    };

    /// For generated code. `parts` are the value and the threshold, each with the slots that it
    /// needs. A part is absent if any of those slots is NaN in `counts`.
    #[doc(hidden)]
    #[inline]
    pub fn generated(counts: &[f64], parts: [(f64, &[usize]); 2], scale: f64) -> Self {
        let part = |(number, needs): (f64, &[usize])| {
            let count = |slot: usize| counts.get(slot).copied().to_f64();
            let absent = needs.iter().find(|&&slot| count(slot).is_nan());
            absent.map_or(number, |&slot| mark(count(slot), slot))
        };
        let (value, threshold) = (part(parts[0]), part(parts[1]));
        Self { value, scale, threshold, unit: Unit::NONE }
    }

    /// For generated code: the same value in that unit.
    #[doc(hidden)]
    #[inline]
    pub const fn with_unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    /// The formula's result, which is finite.
    #[inline]
    pub fn get(self) -> Result<f64, Undefined> {
        if self.value.is_finite() {
            Ok(self.value)
        } else if is_absent(self.value) {
            match self.value.to_bits() & SLOT {
                SLOT => Err(Undefined::OtherProcessor),
                slot => Err(Undefined::Absent { slot: slot as usize }),
            }
        } else if self.value.is_nan() {
            Err(Undefined::NotANumber)
        } else {
            Err(Undefined::Overflow)
        }
    }

    /// Why a count that it needs is absent, if that is why it has no value and the sample had
    /// [`Count`]s.
    pub fn absence(self) -> Option<Absence> {
        let cause = (self.value.to_bits() & CAUSE) >> CAUSE.trailing_zeros();
        Absence::ALL
            .get((cause as usize).checked_sub(1)?)
            .copied()
            .filter(|_| is_absent(self.value))
    }

    /// The result in the metric's unit: 12.5 for 0.125 with a `ScaleUnit` of `100%`.
    #[inline]
    pub fn scaled(self) -> Result<f64, Undefined> {
        let scaled = self.get()? * self.scale;
        if scaled.is_finite() { Ok(scaled) } else { Err(Undefined::Overflow) }
    }

    /// [`get`](Self::get) in millionths, to the nearest, for code that may not handle floats.
    #[inline]
    pub fn millionths(self) -> Result<i64, Undefined> {
        millionths(self.get()?)
    }

    /// [`scaled`](Self::scaled) in millionths, to the nearest.
    #[inline]
    pub fn scaled_millionths(self) -> Result<i64, Undefined> {
        millionths(self.scaled()?)
    }

    /// Whether the threshold is met, if there is one and it is defined. It may be defined even if
    /// the value is not.
    #[inline]
    pub fn threshold(self) -> Option<bool> {
        (!self.threshold.is_nan()).then_some(self.threshold != 0.0)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = match (self.scaled(), self.absence()) {
            (Ok(number), _) => number,
            (Err(_), Some(why)) => return write!(f, "{why}"),
            (Err(why), None) => return write!(f, "{why}"),
        };
        match f.precision() {
            Some(_) => number.fmt(f)?,
            // Three decimals would show it as 0.
            None if number != 0.0 && number.abs() < 0.001 => write!(f, "{number:.3e}")?,
            None => write!(f, "{number:width$.3}", width = f.width().unwrap_or(0))?,
        }
        self.unit.after_a_number().into_iter().try_for_each(|part| f.write_str(part))
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Value {
    fn format(&self, f: defmt::Formatter<'_>) {
        let [gap, unit, cut] = self.unit.after_a_number();
        match (self.scaled(), self.absence()) {
            (Ok(number), _) => defmt::write!(f, "{=f64}{=str}{=str}{=str}", number, gap, unit, cut),
            (Err(_), Some(why)) => why.format(f),
            (Err(why), None) => why.format(f),
        }
    }
}

/// The ratio of two counts, such as instructions per cycle, as the formula `a / b` gives it.
impl Div for Count {
    type Output = Value;

    fn div(self, divisor: Self) -> Value {
        let counts = [self.to_f64(), divisor.to_f64()];
        let ratio = super::Operator::Divide.apply(counts[0], counts[1]);
        Value::generated(&counts, [(ratio, &[0, 1]), (f64::NAN, &[])], 1.0)
    }
}

/// The whole part is converted on its own, so that large counts keep every digit. It works on the
/// bits, since firmware would link a routine for each subtraction, rounding and conversion.
#[inline(never)] // Inlining it makes firmware larger.
fn millionths(value: f64) -> Result<i64, Undefined> {
    const MILLION: u64 = 1_000_000;
    let (mantissa, places) = binary_places(value);
    // With no binary places it is 2^52 or more.
    let places = u32::try_from(places).map_err(|_| Undefined::Overflow)?;
    let Some(whole) = mantissa.checked_shr(places).or((places < 128).then_some(0)) else {
        return Ok(0);
    };
    let fraction = mantissa - whole.checked_shl(places).unwrap_or(0);
    let scale = f64::from_bits((MILLION as f64).to_bits() - (u64::from(places) << 52));
    let (mantissa, places) = binary_places(fraction as f64 * scale);
    let halves = mantissa.checked_shr((places - 1) as u32).unwrap_or(0);
    let size = whole.checked_mul(MILLION).and_then(|it| it.checked_add(halves.div_ceil(2)));
    let signed = |size| match value.is_sign_negative() {
        true => 0_i64.checked_sub_unsigned(size),
        false => 0_i64.checked_add_unsigned(size),
    };
    size.and_then(signed).ok_or(Undefined::Overflow)
}

/// The magnitude of a normal number as `mantissa / 2^places`.
fn binary_places(value: f64) -> (u64, i32) {
    const BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let exponent = (value.abs().to_bits() >> BITS) as i32 - (f64::MAX_EXP - 1);
    (value.to_bits() & ((1 << BITS) - 1) | 1 << BITS, BITS as i32 - exponent)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngSeed, TestRunner};

    use super::*;

    fn with_floats(value: f64) -> Option<i64> {
        let whole = value as i64;
        whole.checked_mul(1_000_000)?.checked_add(((value - whole as f64) * 1e6).round() as i64)
    }

    #[test]
    fn millionths_are_those_that_float_arithmetic_gives() {
        let ties = (-5_000_000..5_000_000).prop_map(|halves| f64::from(halves) / 2e6);
        let sizes = (-1.0..1.0, -90..70).prop_map(|(it, power): (f64, _)| it * 2_f64.powi(power));
        let limit = (-9..9).prop_map(|step| i64::MAX as f64 / 1e6 + f64::from(step) / 512.0);
        let values =
            prop_oneof![any::<f64>(), ties, sizes, limit.clone(), limit.prop_map(|it| -it)];
        let config =
            ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..Default::default() };
        let agrees = |value: f64| {
            prop_assert!(!value.is_finite() || millionths(value).ok() == with_floats(value));
            Ok(())
        };
        TestRunner::new(config).run(&values, agrees).unwrap();
    }
}
