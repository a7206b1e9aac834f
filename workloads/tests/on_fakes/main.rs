//! The method on fake adapters, whose counters go wrong in chosen ways.

mod cores;
mod counters;
mod fake;
mod generated_code;
mod guests;
mod method;
mod overflow_status;
mod suites;
mod traces;
mod unusual_cores;
