//! Boots into `kernel_main`, and prints to an emulator's serial port, which is always ready.

use core::arch::{asm, global_asm};

use truecount_x86::{Driver, Native};

global_asm!(include_str!("../../examples/boot/boot.s"), options(att_syntax, raw));

const COM1: u16 = 0x3f8;

/// The registers of the one CPU.
pub fn registers() -> Native {
    // SAFETY: these programs run in ring 0.
    unsafe { Native::new() }
}

/// Its driver.
pub fn driver() -> Driver<Native> {
    Driver::new(registers())
}

/// Prints `name=value`, or `name=` where there is none.
pub fn report(name: &str, value: Option<u64>) {
    name.bytes().for_each(put);
    put(b'=');
    value.into_iter().for_each(put_number);
    put(b'\n');
}

fn put_number(number: u64) {
    if number >= 10 {
        put_number(number / 10);
    }
    put(b'0' + (number % 10) as u8);
}

fn put(byte: u8) {
    // SAFETY: in ring 0 the port may be written, and it is only a UART's.
    unsafe { asm!("out dx, al", in("dx") COM1, in("al") byte, options(nomem, nostack)) };
}
