//! The parts of the bring-up image and the UEFI application that touch no hardware.
#![cfg_attr(not(test), no_std)]

pub mod command_line;
pub mod journal;
pub mod memory_map;
pub mod options;
pub mod pattern;
pub mod sleep_state;
pub mod spcr;
