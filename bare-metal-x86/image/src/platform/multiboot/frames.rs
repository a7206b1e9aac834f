//! The logger that sends defmt frames over the UART.

use defmt::Encoder;

use crate::platform::serial;

#[defmt::global_logger]
struct Logger;

static mut ENCODER: Option<Encoder> = None;

fn encoder() -> &'static mut Encoder {
    let encoder = &raw mut ENCODER;
    // SAFETY: one core logs at a time, and the only handler that logs never returns.
    unsafe { &mut *encoder }.get_or_insert(Encoder::new())
}

// SAFETY: frames cannot interleave, for the same reason.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        encoder().start_frame(serial::send);
    }

    unsafe fn write(bytes: &[u8]) {
        encoder().write(bytes, serial::send);
    }

    unsafe fn release() {
        encoder().end_frame(serial::send);
    }

    unsafe fn flush() {
        serial::drain();
    }
}

/// A new encoder sends a frame separator first.
pub fn reset() {
    *encoder() = Encoder::new();
}
