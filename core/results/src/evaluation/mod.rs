//! From compiled metrics and counts to the rows of a result.
//!
//! An [`Evaluator`] works on slots, for a caller that counts what they ask for. [`Recorded`] works
//! on counts that have names, and finds each slot's among them.

mod binding;
mod evaluator;
mod event_name;
mod finder;
mod frequency;
mod groups;
mod origin;
mod recorded;
mod rows;
mod slots;
mod units;

pub use evaluator::Evaluator;
#[cfg(feature = "write")]
pub(crate) use evaluator::is_helper;
pub(crate) use event_name::EventName;
pub use recorded::Recorded;
pub use rows::{SlotValue, unset};
pub use units::Energy;
