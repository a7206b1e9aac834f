//! The bare machine: booting, exceptions, memory, cores, the screen and the serial port.
//!
//! A core that has no job is halted, so that it disturbs no measurement.
#![allow(unsafe_code, reason = "this module is the program's only access to the hardware")]

pub mod apic;
pub mod cores;
pub mod firmware;
/// What differs between the image and the UEFI application.
#[cfg_attr(target_os = "none", path = "multiboot/mod.rs")]
#[cfg_attr(target_os = "uefi", path = "uefi/mod.rs")]
pub mod loader;
pub mod paging;
pub mod power;
pub mod registers;
pub mod serial;
pub mod smbios;
pub mod traps;

use firmware::AcpiRoot;
use paging::Arena;
use registers::Guarded;
use truecount_x86::Registers;

/// The machine's memory and firmware.
#[derive(Debug)]
pub struct BootInfo {
    /// `pvh`, `multiboot2` or `uefi`.
    pub protocol: &'static str,
    pub arena: Arena,
    pub acpi: Option<AcpiRoot>,
    /// The address of the 64-bit UEFI system table.
    pub uefi: Option<u64>,
}

/// Spins until `done`, and gives up after `milliseconds` at least. Returns whether it was done.
///
/// No timer is common to all machines, so this assumes a 6 GHz time-stamp counter. On a
/// slower one it waits longer.
fn wait_until(milliseconds: u64, mut done: impl FnMut() -> bool) -> bool {
    const TICKS_PER_MILLISECOND: u64 = 6_000_000;
    let mut start = None;
    while !done() {
        let now = Guarded.read_tsc();
        if now.wrapping_sub(*start.get_or_insert(now)) >= milliseconds * TICKS_PER_MILLISECOND {
            return done();
        }
        core::hint::spin_loop();
    }
    true
}
