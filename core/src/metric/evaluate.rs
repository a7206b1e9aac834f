//! Runs a program on one sample.
//!
//! Nothing here may panic, because firmware calls it and cannot recover.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use super::format::{OutputRecord, Word};
use super::kernels;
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
        let any_absent = load(counts, registers);
        self.compute(registers, any_absent).ok_or(EvaluateError::Malformed)?;
        Ok(Values { values: self.values, outputs: self.outputs, text: self.text, registers })
    }

    /// Kept out of line, so that one copy serves every type of count.
    #[inline(never)]
    fn compute(&self, registers: &mut [f64], any_absent: bool) -> Option<()> {
        for (register, &bytes) in registers.iter_mut().skip(self.slots.len()).zip(self.constants) {
            *register = f64::from_le_bytes(bytes);
        }
        kernels::compute(self.runs, self.steps, registers)?;
        if any_absent { self.propagate_absence(registers) } else { Some(()) }
    }

    /// Overwrites everything computed from an absent count with the NaN that names its slot.
    #[inline(never)]
    fn propagate_absence(&self, registers: &mut [f64]) -> Option<()> {
        for (slot, count) in registers.iter_mut().enumerate().take(self.slots.len()) {
            *count = marked(*count, slot);
        }
        let first_step = self.slots.len() + self.constants.len();
        // What a fusion leaves in its first register may be the mark of an earlier sample.
        let mut rest = registers.get_mut(first_step..)?;
        for run in self.runs {
            let results = rest.split_off_mut(..run.steps.get())?;
            if Operator::from_code(run.code.get()).is_none() {
                results.as_chunks_mut().0.iter_mut().for_each(|[first, _]| *first = 0.0);
            }
        }
        for (register, [a, b]) in (first_step..).zip(self.steps) {
            let (a, b) = (*registers.get(a.get())?, *registers.get(b.get())?);
            if a.is_nan() || b.is_nan() {
                let result = registers.get_mut(register)?;
                *result = unless_absent(a, b, *result);
            }
        }
        Some(())
    }
}

/// Copies the counts to their registers, and returns whether any may be absent.
#[inline(always)]
fn load(mut counts: &[impl Input], mut registers: &mut [f64]) -> bool {
    let mut any_absent = false;
    if kernels::VECTORS {
        // A sum is NaN if any term is. Several sums keep the additions from waiting for each other.
        let mut sums = [0.0; 4];
        while let Some((block, rest)) = counts.split_first_chunk::<8>()
            && let Some(loaded) = registers.split_off_mut(..block.len())
        {
            let numbers = block.map(Input::to_f64);
            loaded.iter_mut().zip(numbers).for_each(|(register, number)| *register = number);
            let halves = numbers.iter().zip(numbers.iter().skip(sums.len()));
            sums.iter_mut().zip(halves).for_each(|(sum, (a, b))| *sum += a + b);
            counts = rest;
        }
        any_absent = sums.iter().any(|sum| sum.is_nan());
    }
    for (register, count) in registers.iter_mut().zip(counts) {
        *register = count.to_f64();
        any_absent |= register.is_nan();
    }
    any_absent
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
