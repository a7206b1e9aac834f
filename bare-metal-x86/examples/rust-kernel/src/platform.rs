//! What any kernel has already: a way to boot, to print and to panic, and some work to measure.

use core::arch::{asm, global_asm};
use core::fmt;

global_asm!(include_str!("../../boot/boot.s"), options(att_syntax, raw));

const COM1: u16 = 0x3f8;

/// A virtual machine's serial port, which is always ready.
pub struct Serial;

impl fmt::Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            // SAFETY: in ring 0 the port may be written, and it is only a UART's.
            unsafe { asm!("out dx, al", in("dx") COM1, in("al") byte, options(nomem, nostack)) };
        }
        Ok(())
    }
}

macro_rules! println {
    ($($arguments:tt)*) => {{
        use core::fmt::Write;
        let _ = writeln!($crate::platform::Serial, $($arguments)*);
    }};
}
pub(crate) use println;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    println!("{info}");
    // SAFETY: UD2 only raises an exception, which ends the run.
    unsafe { asm!("ud2", options(noreturn)) }
}

/// Each iteration is two instructions, one of them a branch.
pub fn spin(times: u64) {
    // SAFETY: it only counts a register down.
    unsafe { asm!("2: dec {0}", "jnz 2b", inout(reg) times => _, options(nomem, nostack)) };
}
