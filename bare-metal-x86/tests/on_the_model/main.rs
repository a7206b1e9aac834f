//! The driver against a register-level model of the PMU, which shares no code with it.

mod branches;
mod counting;
mod guests;
mod host;
mod owned;
mod reference;
mod sharing;
mod single;
mod tracing;
