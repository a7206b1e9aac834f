//! Lays a program out for a batch: orders its steps, and gives each register a column.
//!
//! A program's own order keeps one operator together, which suits one sample. A batch goes depth
//! first instead. A column is then used while it is in the first-level cache, and other steps run
//! while the divider is busy.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use core::mem;

use bytemuck::{Pod, Zeroable};

use super::format::Word;
use super::{NONE, Program, Register};

/// The column of one register: the table in the two low bits, and the index above them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Location(u32);

impl Location {
    const COUNTS: u32 = 0;
    const VALUES: u32 = 1;
    const SCRATCH: u32 = 2;
    const UNSET: Self = Self(NONE);

    fn new(table: u32, index: usize) -> Self {
        Self((index as u32) << 2 | table)
    }

    /// 0 for the counts, 1 for the values and 2 for the scratch columns.
    #[inline(always)]
    pub fn table(self) -> u32 {
        self.0 & 3
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize >> 2
    }
}

/// One step of a batch.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Instruction {
    pub operator: u32,
    /// The two operands and the result: registers, until [`allocate`] puts in their locations.
    words: [u32; 3],
}

impl Instruction {
    /// The columns of the two operands and of the result.
    #[inline(always)]
    pub fn locations(&self) -> [Location; 3] {
        bytemuck::cast(self.words)
    }
}

/// Writes the steps that the outputs need to `order`, depth first, and returns their number.
/// `waiting` and `path` are working memory, with a word for each register.
pub(super) fn order_steps(
    program: &Program<'_>,
    order: &mut [Instruction],
    waiting: &mut [u32],
    path: &mut [u32],
) -> Option<usize> {
    // A step's word holds its operator until the step is in the order.
    let mut registers = program.registers();
    for word in &mut *waiting {
        *word = match registers.next()? {
            Register::Step(operator, ..) => operator as u32,
            Register::Slot(_) | Register::Constant(_) => NONE,
        };
    }
    let first_step = program.slots.len() + program.constants.len();
    let mut length = 0;
    for root in program.values.iter().copied().chain(thresholds(program)) {
        *path.first_mut()? = root.get() as u32;
        let mut depth = usize::from(*waiting.get(root.get())? != NONE);
        while let Some(&register) = path.get(depth.wrapping_sub(1)) {
            let step = program.steps.get(register as usize - first_step)?;
            let [a, b] = step.map(|operand| operand.get() as u32);
            // Only a damaged program reads a later register, and it may have a cycle.
            if a.max(b) >= register {
                return None;
            }
            let is_waiting = |&operand: &u32| waiting.get(operand as usize) != Some(&NONE);
            if let Some(operand) = [a, b].into_iter().find(is_waiting) {
                *path.get_mut(depth)? = operand;
                depth += 1;
            } else {
                let operator = mem::replace(waiting.get_mut(register as usize)?, NONE);
                *order.get_mut(length)? = Instruction { operator, words: [a, b, register] };
                length += 1;
                depth -= 1;
            }
        }
    }
    Some(length)
}

fn thresholds(program: &Program<'_>) -> impl Iterator<Item = Word> {
    program.outputs.iter().map(|output| output.threshold).filter(|&word| word != Word::NONE)
}

/// Gives each register a column, and returns the number of scratch columns. The first of these are
/// the constants. `free` is working memory, as long as `locations`.
pub(super) fn allocate(
    program: &Program<'_>,
    order: &mut [Instruction],
    locations: &mut [Location],
    free: &mut [Location],
) -> Option<usize> {
    let (slots, constants) = (program.slots.len(), program.constants.len());
    for (register, location) in locations.iter_mut().enumerate() {
        *location = match register.checked_sub(slots) {
            None => Location::new(Location::COUNTS, register),
            Some(constant) if constant < constants => Location::new(Location::SCRATCH, constant),
            Some(_) => Location::UNSET,
        };
    }
    for (output, value) in program.values.iter().enumerate() {
        let location = locations.get_mut(value.get())?;
        if *location == Location::UNSET {
            *location = Location::new(Location::VALUES, output);
        }
    }
    let mut allocator = Allocator { locations, free, freed: 0, scratch: constants };
    thresholds(program).try_for_each(|threshold| allocator.allocate(threshold.get()))?;
    // Scanning backwards, a register gets a column at its last use and frees it at its
    // definition. Its operands are allocated first, so they never share its column.
    for instruction in order.iter_mut().rev() {
        let [a, b, result] = instruction.words.map(|register| register as usize);
        allocator.allocate(a)?;
        allocator.allocate(b)?;
        allocator.release(result)?;
        for word in &mut instruction.words {
            *word = allocator.locations.get(*word as usize)?.0;
        }
    }
    Some(allocator.scratch)
}

struct Allocator<'l> {
    locations: &'l mut [Location],
    /// A stack of the `freed` scratch columns, out of the `scratch` that have been used.
    free: &'l mut [Location],
    freed: usize,
    scratch: usize,
}

impl Allocator<'_> {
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

    fn release(&mut self, register: usize) -> Option<()> {
        let location = *self.locations.get(register)?;
        if location.table() == Location::SCRATCH {
            *self.free.get_mut(self.freed)? = location;
            self.freed += 1;
        }
        Some(())
    }
}
