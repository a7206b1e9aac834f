//! Runs a program on many samples side by side.
//!
//! Each register becomes a column with one lane per sample. Copying a column costs as much as the
//! arithmetic, so steps read the caller's counts and write the caller's values in place. The other
//! registers reuse a few scratch columns.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use core::cell::Cell;

use super::columns::{self, Instruction, Location};
use super::format::Word;
use super::value::{marked, unless_absent};
use super::{EvaluateError, Operator, Program, Value};

/// Lanes that are loaded, computed and stored together: a few vectors of any width.
const STRIDE: usize = 16;
const CACHE_LINE: usize = 64;

/// A column uses cells because a step's result is often in the same table as its operands.
type Column<const LANES: usize> = [Cell<f64>; LANES];

/// A program laid out to evaluate up to `LANES` samples at once, with the same results as one at a
/// time. `LANES` is a multiple of 16, and 64 suits most processors.
#[derive(Debug)]
pub struct Batch<'m, const LANES: usize> {
    program: Program<'m>,
    order: &'m [Instruction],
    locations: &'m [Location],
    scratch: &'m mut [[f64; LANES]],
}

impl<'m, const LANES: usize> Batch<'m, LANES> {
    /// An upper bound on the bytes needed for `program`, at any address. Most stay untouched.
    pub fn enough_memory(program: &Program<'_>) -> usize {
        let for_each_register = size_of::<([u32; 2], Instruction)>() + size_of::<[f64; LANES]>();
        program.register_count().saturating_mul(for_each_register).saturating_add(2 * CACHE_LINE)
    }

    /// Lays `program` out in `memory`, once for any number of evaluations.
    pub fn new(program: Program<'m>, memory: &'m mut [u8]) -> Result<Self, EvaluateError> {
        const { assert!(LANES > 0 && LANES.is_multiple_of(STRIDE)) };
        let too_little = EvaluateError::OutOfMemory { needed: Self::enough_memory(&program) };
        let registers = program.register_count();
        let (_, mut words, _) = bytemuck::pod_align_to_mut::<u8, u32>(memory);
        let mut table = |length: usize| words.split_off_mut(..length).ok_or(too_little);
        let (first, second) = (table(registers)?, table(registers)?);
        let order = table(program.steps.len() * (size_of::<Instruction>() / size_of::<u32>()))?;
        let order = bytemuck::try_cast_slice_mut(order).map_err(|_| too_little)?;
        let length = columns::order_steps(&program, order, first, second);
        let order =
            length.and_then(|length| order.get_mut(..length)).ok_or(EvaluateError::Malformed)?;
        let [locations, free] = [first, second].map(bytemuck::cast_slice_mut);
        let used = columns::allocate(&program, order, locations, free);
        let used = used.ok_or(EvaluateError::Malformed)?;

        let (_, numbers, _) = bytemuck::pod_align_to_mut::<u32, f64>(words);
        let padding = numbers.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<f64>();
        let scratch = numbers.get_mut(padding..).and_then(|n| n.as_chunks_mut().0.get_mut(..used));
        let scratch = scratch.ok_or(too_little)?;
        for (column, &constant) in scratch.iter_mut().zip(program.constants) {
            column.fill(f64::from_le_bytes(constant));
        }
        Ok(Self { program, order, locations, scratch })
    }

    /// Computes `values`, one column per output, from `counts`, one column per slot. NaN is an
    /// absent count, and an undefined value is not finite. Only the payloads of NaNs in `counts`
    /// change. Columns are fastest on a 64-byte boundary.
    ///
    /// This is inlined, so it uses the vector instructions that its caller is compiled for.
    #[inline(always)]
    pub fn evaluate<'v>(
        &'v mut self,
        counts: &'v mut [[f64; LANES]],
        values: &'v mut [[f64; LANES]],
    ) -> Result<BatchValues<'v, LANES>, EvaluateError> {
        let program = self.program;
        if counts.len() != program.slots.len() {
            return Err(EvaluateError::WrongCounts { needed: program.slots.len() });
        }
        let needed = program.values.len().saturating_mul(size_of::<[f64; LANES]>());
        let values = values.get_mut(..program.values.len());
        let values = values.ok_or(EvaluateError::OutOfMemory { needed })?;
        let any_absent = mark_absent(counts);
        let tables = [cells(counts), cells(values), cells(self.scratch), &[]];
        let results = BatchValues { program, locations: self.locations, tables };
        results.compute(self.order, any_absent).ok_or(EvaluateError::Malformed)?;
        Ok(results)
    }
}

/// The results of one [`Batch::evaluate`].
#[derive(Clone, Copy, Debug)]
pub struct BatchValues<'v, const LANES: usize> {
    program: Program<'v>,
    locations: &'v [Location],
    tables: [&'v [Column<LANES>]; 4],
}

impl<'v, const LANES: usize> BatchValues<'v, LANES> {
    /// Every result of the sample in `lane`, in the order of [`Program::outputs`].
    pub fn sample(&self, lane: usize) -> impl ExactSizeIterator<Item = Value> {
        let read = move |register: Word| {
            let cell = self.column(register.get()).and_then(|column| column.get(lane));
            cell.map_or(f64::NAN, Cell::get)
        };
        self.program.values.iter().zip(self.program.outputs).map(move |(&value, output)| Value {
            value: read(value),
            scale: f64::from_le_bytes(output.scale),
            threshold: read(output.threshold),
            unit: output.unit(self.program.text),
        })
    }

    #[inline(always)]
    fn column(&self, register: usize) -> Option<&'v Column<LANES>> {
        self.at(*self.locations.get(register)?)
    }

    #[inline(always)]
    fn at(&self, location: Location) -> Option<&'v Column<LANES>> {
        self.tables.get(location.table() as usize)?.get(location.index())
    }

    #[inline(always)]
    fn compute(&self, order: &[Instruction], any_absent: bool) -> Option<()> {
        for instruction in order {
            let [a, b, result] = instruction.locations();
            let (a, b, result) = (self.at(a)?, self.at(b)?, self.at(result)?);
            // Each operator gets a loop of its own, which the compiler can then vectorize.
            macro_rules! dispatch {
                ($($name:ident)*) => {
                    match Operator::from_code(instruction.operator as usize)? {
                        $(Operator::$name => {
                            each_lane([a, b, result], |a, b, _| Operator::$name.apply(a, b));
                        })*
                    }
                };
            }
            dispatch!(Add Subtract Multiply Divide Remainder Ratio Min Max Less LessOrEqual Equal
                NotEqual And Or Xor If Else Given);
            if any_absent {
                propagate_absence(a, b, result);
            }
        }
        // An output may be a count, a constant, or the same register as an earlier output.
        let [_, values, ..] = self.tables;
        for (to, value) in values.iter().zip(self.program.values) {
            let from = self.column(value.get())?;
            if !core::ptr::eq(from, to) {
                each_lane([from, from, to], |a, _, _| a);
            }
        }
        Some(())
    }
}

#[inline(never)]
fn propagate_absence<const LANES: usize>(
    a: &Column<LANES>,
    b: &Column<LANES>,
    result: &Column<LANES>,
) {
    each_lane([a, b, result], unless_absent);
}

/// Sets each lane of the last column from that lane of all three.
#[inline(always)]
fn each_lane<const LANES: usize>(columns: [&Column<LANES>; 3], f: impl Fn(f64, f64, f64) -> f64) {
    let [a, b, results] = columns.map(|column| column.as_chunks::<STRIDE>().0);
    for ((a, b), results) in a.iter().zip(b).zip(results) {
        // All loads go before all stores, as the compiler cannot know that the columns differ.
        let mut lanes = [0.0; STRIDE];
        for (((lane, a), b), result) in lanes.iter_mut().zip(a).zip(b).zip(results) {
            *lane = f(a.get(), b.get(), result.get());
        }
        results.iter().zip(lanes).for_each(|(result, lane)| result.set(lane));
    }
}

/// Tags each absent count with its slot, and returns whether there may be any.
#[inline(always)]
fn mark_absent<const LANES: usize>(counts: &mut [[f64; LANES]]) -> bool {
    // A sum is NaN if any term is, and is cheaper than testing each.
    let mut sums = [0.0; STRIDE];
    for lanes in counts.as_flattened().as_chunks::<STRIDE>().0 {
        sums.iter_mut().zip(lanes).for_each(|(sum, count)| *sum += count);
    }
    let any_absent = sums.iter().any(|sum| sum.is_nan());
    if any_absent {
        for (slot, column) in counts.iter_mut().enumerate() {
            column.iter_mut().for_each(|count| *count = marked(*count, slot));
        }
    }
    any_absent
}

#[inline(always)]
fn cells<const LANES: usize>(columns: &mut [[f64; LANES]]) -> &[Column<LANES>] {
    Cell::from_mut(columns.as_flattened_mut()).as_slice_of_cells().as_chunks().0
}
