//! The binary format of a program. It has no pointers, needs no alignment and is little-endian.
//!
//! The tables follow the [`Header`] in the order of its fields. Outputs have two tables: their
//! value registers, packed to save cache, and then their records.
//!
//! The registers are the slots, then the constants, then one for each step. A step reads only
//! earlier registers. Steps are grouped into runs of one operator or of one [`Fusion`], and only
//! the second step of a fusion reads a register of its own run.

use bytemuck::{Pod, Zeroable};

use super::Operator;
use super::fusion::Fusion;

/// Starts a program.
pub(super) const MAGIC: [u8; 3] = *b"tcm";

/// The version that the compiler writes. Version 1 is the same without fusions.
pub(super) const VERSION: u8 = 2;

/// A little-endian number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Word([u8; 4]);

impl Word {
    pub const NONE: Self = Self([0xff; 4]);
    pub const ONE: Self = Self([1, 0, 0, 0]);

    /// The compiler refuses programs whose numbers would not fit.
    pub fn new(value: usize) -> Self {
        Self((value as u32).to_le_bytes())
    }

    #[inline(always)]
    pub fn get(self) -> usize {
        u32::from_le_bytes(self.0) as usize
    }
}

/// A little-endian `f64`.
pub(super) type Constant = [u8; 8];

/// The registers of a step's operands.
pub(super) type Step = [Word; 2];

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub magic: [u8; 3],
    pub version: u8,
    pub slots: Word,
    pub constants: Word,
    pub runs: Word,
    pub steps: Word,
    pub outputs: Word,
    pub text: Word,
}

/// A part of the text.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Span {
    pub start: Word,
    pub end: Word,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SlotRecord {
    pub kind: Word,
    pub name: Span,
    pub pmu: Span,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Run {
    /// The code of an operator or of a fusion.
    pub code: Word,
    /// A fusion counts as two.
    pub steps: Word,
}

impl Run {
    /// The operators of its even and of its odd steps.
    #[inline]
    pub fn operators(&self) -> Option<[Operator; 2]> {
        let code = self.code.get();
        let fused = || Fusion::ALL.iter().find(|fusion| fusion.code == code);
        Operator::from_code(code).map(|only| [only; 2]).or_else(|| Some(fused()?.operators))
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct OutputRecord {
    /// A register, or [`Word::NONE`].
    pub threshold: Word,
    pub scale: Constant,
    pub definition: Word,
    pub name: Span,
    pub unit: Span,
    pub pmu: Span,
}
