//! Runs a program on one sample.
//!
//! Nothing here may panic, because firmware calls it and cannot recover.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use super::format::{OutputRecord, Step, Word};
use super::value::{marked, unless_absent};
use super::{Input, Operator, Program, Value};

/// Why a program could not run. An undefined metric is a result, not an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum EvaluateError {
    /// The sample does not have one number for each slot.
    #[error("the program needs {needed} counts")]
    WrongCounts {
        /// How many slots there are.
        needed: usize,
    },
    /// The scratch memory is too small.
    #[error("too little scratch memory: {needed} bytes are enough")]
    OutOfMemory {
        /// How many bytes are enough.
        needed: usize,
    },
    /// The bytes are damaged, or are from another version of the format.
    #[error("not a program of this version")]
    Malformed,
}

impl<'p> Program<'p> {
    /// Bytes of scratch memory that are enough for [`evaluate`](Self::evaluate), at any address.
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        (self.register_count() + 1).saturating_mul(size_of::<f64>())
    }

    /// Computes every output from one number for each slot. The results stay in `scratch`.
    #[inline]
    pub fn evaluate<'s>(
        &self,
        counts: &[impl Input],
        scratch: &'s mut [u8],
    ) -> Result<Values<'s>, EvaluateError>
    where
        'p: 's,
    {
        if counts.len() != self.slots.len() {
            return Err(EvaluateError::WrongCounts { needed: self.slots.len() });
        }
        let (_, aligned, _) = bytemuck::pod_align_to_mut::<u8, f64>(scratch);
        let Some(registers) = aligned.get_mut(..self.register_count()) else {
            return Err(EvaluateError::OutOfMemory { needed: self.scratch_bytes() });
        };
        let mut any_absent = false;
        for (register, count) in registers.iter_mut().zip(counts) {
            *register = count.to_f64();
            any_absent |= register.is_nan();
        }
        self.compute(registers, any_absent).ok_or(EvaluateError::Malformed)?;
        Ok(Values { values: self.values, outputs: self.outputs, text: self.text, registers })
    }

    /// Kept out of line, so that one copy serves every type of count.
    #[inline(never)]
    fn compute(&self, registers: &mut [f64], any_absent: bool) -> Option<()> {
        for (register, &bytes) in registers.iter_mut().skip(self.slots.len()).zip(self.constants) {
            *register = f64::from_le_bytes(bytes);
        }
        self.run_steps(registers)?;
        if any_absent { self.propagate_absence(registers) } else { Some(()) }
    }

    #[inline(always)]
    fn run_steps(&self, registers: &mut [f64]) -> Option<()> {
        let mut done = self.slots.len() + self.constants.len();
        let mut rest = self.steps;
        for run in self.runs {
            let steps = rest.split_off(..run.steps.get())?;
            let (known, unknown) = registers.split_at_mut_checked(done)?;
            let results = unknown.get_mut(..steps.len())?;
            // Common operators get loops of their own. The rare ones share a loop, to save code.
            match Operator::from_code(run.operator.get())? {
                Operator::Add => in_pairs(Operator::Add, steps, known, results),
                Operator::Subtract => singly(Operator::Subtract, steps, known, results),
                Operator::Multiply => in_pairs(Operator::Multiply, steps, known, results),
                Operator::Divide => in_pairs(Operator::Divide, steps, known, results),
                Operator::Max => singly(Operator::Max, steps, known, results),
                Operator::Less => singly(Operator::Less, steps, known, results),
                rare => singly(rare, steps, known, results),
            }?;
            done += steps.len();
        }
        rest.is_empty().then_some(())
    }

    /// Overwrites everything computed from an absent count with the NaN that names its slot.
    fn propagate_absence(&self, registers: &mut [f64]) -> Option<()> {
        for (slot, count) in registers.iter_mut().enumerate().take(self.slots.len()) {
            *count = marked(*count, slot);
        }
        for (register, step) in (self.slots.len() + self.constants.len()..).zip(self.steps) {
            let [a, b] = operands(step, registers)?;
            let result = registers.get_mut(register)?;
            *result = unless_absent(a, b, *result);
        }
        Some(())
    }
}

#[inline(always)]
fn operands([a, b]: &Step, known: &[f64]) -> Option<[f64; 2]> {
    Some([*known.get(a.get())?, *known.get(b.get())?])
}

#[inline(always)]
fn singly(operator: Operator, steps: &[Step], known: &[f64], results: &mut [f64]) -> Option<()> {
    for (result, step) in results.iter_mut().zip(steps) {
        let [a, b] = operands(step, known)?;
        *result = operator.apply(a, b);
    }
    Some(())
}

/// Computes two steps with one vector instruction, which every 64-bit host has.
#[inline(always)]
fn in_pairs(operator: Operator, steps: &[Step], known: &[f64], results: &mut [f64]) -> Option<()> {
    if cfg!(not(any(target_feature = "sse2", target_feature = "neon"))) {
        return singly(operator, steps, known, results);
    }
    let (pairs, last) = steps.as_chunks::<2>();
    let (pair_results, last_result) = results.as_chunks_mut::<2>();
    for (results, [first, second]) in pair_results.iter_mut().zip(pairs) {
        let ([a, b], [c, d]) = (operands(first, known)?, operands(second, known)?);
        *results = [operator.apply(a, b), operator.apply(c, d)];
    }
    singly(operator, last, known, last_result)
}

/// The results for one sample, in the order of [`Program::outputs`].
#[derive(Clone, Copy, Debug)]
pub struct Values<'s> {
    values: &'s [Word],
    outputs: &'s [OutputRecord],
    text: &'s [u8],
    registers: &'s [f64],
}

impl<'s> Values<'s> {
    /// The result of the output at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Value> {
        Some(self.value(*self.values.get(index)?, self.outputs.get(index)?))
    }

    /// Every result.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value> + Clone + use<'s> {
        let this = *self;
        self.values.iter().zip(self.outputs).map(move |(&value, output)| this.value(value, output))
    }

    /// Every formula's result as a bare number, which is not finite where it is undefined.
    #[inline]
    pub fn numbers(&self) -> impl ExactSizeIterator<Item = f64> + Clone + use<'s> {
        let this = *self;
        self.values.iter().map(move |&value| this.read(value))
    }

    #[inline]
    fn value(&self, value: Word, output: &OutputRecord) -> Value {
        let scale = f64::from_le_bytes(output.scale);
        let unit = output.unit(self.text);
        Value { value: self.read(value), scale, threshold: self.read(output.threshold), unit }
    }

    #[inline]
    fn read(&self, register: Word) -> f64 {
        self.registers.get(register.get()).copied().unwrap_or(f64::NAN)
    }
}
