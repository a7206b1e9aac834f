//! The ways to end a run.

use x86_64::instructions::port::Port;
use x86_64::instructions::{hlt, interrupts};

/// The usual port of QEMU's `isa-debug-exit`. QEMU exits with twice the byte written, plus 1.
const EXIT_PORT: u16 = 0xf4;
/// Added to the status, to distinguish it from QEMU's own statuses.
const EXIT_BASE: u8 = 0x10;

/// Hands a status to QEMU's exit device.
pub fn exit_emulator(status: u8) {
    // SAFETY: the command line said that this port is the exit device.
    unsafe { Port::new(EXIT_PORT).write(EXIT_BASE + status) };
}

/// Stops this core permanently.
pub fn halt() -> ! {
    interrupts::disable();
    loop {
        hlt();
    }
}
