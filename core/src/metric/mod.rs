//! Metrics: their definitions, the compiler and the evaluator.
//!
//! A [`Compiler`] turns formulas in perf's metric language into a [`Program`]. The program lists
//! its input [`Slot`]s, and evaluates samples without parsing any text. Neither step recurses or
//! allocates: both use the caller's memory. The [front page](crate#example) has an example.

mod arena;
mod batch;
mod columns;
mod compiler;
mod definition;
mod emit;
mod error;
mod evaluate;
mod format;
mod fusion;
mod graph;
mod ident;
mod index;
mod kernels;
mod lexer;
mod machine;
mod operator;
mod parser;
mod program;
mod references;
mod schedule;
mod unit;
mod value;

pub use batch::{Batch, BatchValues};
pub use compiler::Compiler;
pub use definition::Metric;
pub use error::{Cause, CompileError, Field};
pub use evaluate::{EvaluateError, Values};
pub use machine::{Fact, Machine};
#[doc(hidden)]
pub use operator::Operator;
pub use program::{Output, Program, Register, Slot, SlotKind};
#[doc(hidden)]
pub use unit::Unit;
pub use value::{Input, Undefined, Value};

/// The longest formula, in bytes.
pub const MAX_FORMULA_BYTES: usize = 256 * 1024;
/// The deepest nesting of parentheses in one formula.
pub const MAX_NESTING: usize = 64;
/// The longest chain of references from one metric to the next.
pub const MAX_REFERENCE_CHAIN: usize = 64;
/// The most metrics in one program, including those that are only referenced.
pub const MAX_METRICS: usize = 16_384;

/// The most different numbers, names and operations in one program.
pub const MAX_TERMS: usize = 1 << 23;

/// The most bytes in the names of one program's slots.
const MAX_SLOT_TEXT: usize = 128 << 20;

/// Ends a list, or stands for a missing index, in tables that hold plain numbers.
const NONE: u32 = u32::MAX;
