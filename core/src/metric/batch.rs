//! Runs a program on many samples side by side.
//!
//! Each register becomes a column with one lane per sample. Copying a column costs as much as the
//! arithmetic, so steps read the caller's counts and write the caller's values in place. The other
//! registers reuse a few scratch columns.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use core::cell::Cell;

use bytemuck::{Pod, Zeroable};

use super::format::{Step, Word};
use super::value::{marked, unless_absent};
use super::{EvaluateError, NONE, Operator, Program, Value};

/// Lanes that are loaded, computed and stored together: a few vectors of any width.
const STRIDE: usize = 16;
const CACHE_LINE: usize = 64;

/// A column uses cells because a step's result is often in the same table as its operands.
type Column<const LANES: usize> = [Cell<f64>; LANES];

/// The column of one register: the table in the two low bits, and the index above them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
struct Location(u32);

impl Location {
    const COUNTS: u32 = 0;
    const VALUES: u32 = 1;
    const SCRATCH: u32 = 2;
    const UNSET: Self = Self(NONE);

    fn new(table: u32, index: usize) -> Self {
        Self((index as u32) << 2 | table)
    }

    #[inline(always)]
    fn table(self) -> u32 {
        self.0 & 3
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0 as usize >> 2
    }
}

/// A program laid out to evaluate up to `LANES` samples at once, with the same results as one at a
/// time. `LANES` is a multiple of 16, and 64 suits most processors.
#[derive(Debug)]
pub struct Batch<'m, const LANES: usize> {
    program: Program<'m>,
    locations: &'m [Location],
    scratch: &'m mut [[f64; LANES]],
}

impl<'m, const LANES: usize> Batch<'m, LANES> {
    /// An upper bound on the bytes needed for `program`, at any address. Most stay untouched.
    pub fn enough_memory(program: &Program<'_>) -> usize {
        let for_each_register = 2 * size_of::<Location>() + size_of::<[f64; LANES]>();
        program.register_count().saturating_mul(for_each_register).saturating_add(2 * CACHE_LINE)
    }

    /// Lays `program` out in `memory`, once for any number of evaluations.
    pub fn new(program: Program<'m>, memory: &'m mut [u8]) -> Result<Self, EvaluateError> {
        const { assert!(LANES > 0 && LANES.is_multiple_of(STRIDE)) };
        let too_little = EvaluateError::OutOfMemory { needed: Self::enough_memory(&program) };
        let registers = program.register_count();
        let (_, mut words, _) = bytemuck::pod_align_to_mut::<u8, Location>(memory);
        let locations = words.split_off_mut(..registers).ok_or(too_little)?;
        let free = words.split_off_mut(..registers).ok_or(too_little)?;
        let used = Allocator { locations, free, freed: 0, scratch: 0 }.fill(&program);
        let used = used.ok_or(EvaluateError::Malformed)?;

        let (_, numbers, _) = bytemuck::pod_align_to_mut::<Location, f64>(words);
        let padding = numbers.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<f64>();
        let scratch = numbers.get_mut(padding..).and_then(|n| n.as_chunks_mut().0.get_mut(..used));
        Ok(Self { program, locations, scratch: scratch.ok_or(too_little)? })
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
        results.compute(any_absent).ok_or(EvaluateError::Malformed)?;
        Ok(results)
    }
}

/// Allocates a column to each register.
struct Allocator<'l> {
    locations: &'l mut [Location],
    /// A stack of the `freed` scratch columns, out of the `scratch` that have been used.
    free: &'l mut [Location],
    freed: usize,
    scratch: usize,
}

impl Allocator<'_> {
    /// Returns the number of scratch columns.
    fn fill(mut self, program: &Program<'_>) -> Option<usize> {
        self.locations.fill(Location::UNSET);
        for slot in 0..program.slots.len() {
            *self.locations.get_mut(slot)? = Location::new(Location::COUNTS, slot);
        }
        for (output, value) in program.values.iter().enumerate() {
            let location = self.locations.get_mut(value.get())?;
            if *location == Location::UNSET {
                *location = Location::new(Location::VALUES, output);
            }
        }
        for output in program.outputs.iter().filter(|output| output.threshold != Word::NONE) {
            self.allocate(output.threshold.get())?;
        }
        // Scanning backwards, a register gets a column at its last use and frees it at its
        // definition. Its operands are allocated first, so they never share its column.
        let first = program.slots.len() + program.constants.len();
        for (step, [a, b]) in program.steps.iter().enumerate().rev() {
            self.allocate(a.get())?;
            self.allocate(b.get())?;
            let location = *self.locations.get(first + step)?;
            if location.table() == Location::SCRATCH {
                *self.free.get_mut(self.freed)? = location;
                self.freed += 1;
            }
        }
        Some(self.scratch)
    }

    fn allocate(&mut self, register: usize) -> Option<()> {
        let location = self.locations.get_mut(register)?;
        if *location != Location::UNSET {
            return Some(());
        }
        if self.freed > 0 {
            self.freed -= 1;
            *location = *self.free.get(self.freed)?;
        } else {
            *location = Location::new(Location::SCRATCH, self.scratch);
            self.scratch += 1;
        }
        Some(())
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
        let location = self.locations.get(register)?;
        self.tables.get(location.table() as usize)?.get(location.index())
    }

    #[inline(always)]
    fn compute(&self, any_absent: bool) -> Option<()> {
        let mut next = self.program.slots.len();
        for &bytes in self.program.constants {
            self.column(next)?.iter().for_each(|lane| lane.set(f64::from_le_bytes(bytes)));
            next += 1;
        }
        let mut rest = self.program.steps;
        for run in self.program.runs {
            let steps = rest.split_off(..run.steps.get())?;
            self.run(Operator::from_code(run.operator.get())?, steps, next, any_absent)?;
            next += steps.len();
        }
        // An output may be a count, or the same register as an earlier output.
        let [_, values, ..] = self.tables;
        for (to, value) in values.iter().zip(self.program.values) {
            let from = self.column(value.get())?;
            if !core::ptr::eq(from, to) {
                each_lane([from, from, to], |a, _, _| a);
            }
        }
        rest.is_empty().then_some(())
    }

    /// Computes one run of steps, whose results start at register `first`.
    #[inline(always)]
    fn run(&self, operator: Operator, steps: &[Step], first: usize, absent: bool) -> Option<()> {
        // Each operator gets a loop of its own, which the compiler can then vectorize.
        macro_rules! dispatch {
            ($($name:ident)*) => {
                match operator {
                    $(Operator::$name => for (to, [a, b]) in (first..).zip(steps) {
                        let (a, b) = (self.column(a.get())?, self.column(b.get())?);
                        let columns = [a, b, self.column(to)?];
                        each_lane(columns, |a, b, _| Operator::$name.apply(a, b));
                        if absent {
                            propagate_absence(columns);
                        }
                    })*
                }
            };
        }
        dispatch!(Add Subtract Multiply Divide Remainder Ratio Min Max Less LessOrEqual Equal
            NotEqual And Or Xor If Else Given);
        Some(())
    }
}

#[inline(never)]
fn propagate_absence<const LANES: usize>(columns: [&Column<LANES>; 3]) {
    each_lane(columns, unless_absent);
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
