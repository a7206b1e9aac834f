//! The image, which a PVH or multiboot2 boot loader starts, and which keeps the machine.

mod framebuffer;
pub mod frames;
mod handover;
mod start;
mod tables;

use core::fmt::Display;
use core::sync::atomic::Ordering;

use truecount_image::options::{Baud, Ending, MAX_BAUD, Uart};
use x86_64::registers::control::Cr3;

pub use self::framebuffer::{columns, show};
use self::handover::Handover;
pub use self::start::with_cores;
use super::firmware::{AcpiRoot, Firmware};
pub use super::power::halt as wait_for_crash;
use super::{apic, cores, paging, power, registers};
use crate::Status;

/// The image may switch the APICs to x2APIC mode, since it never switches back.
pub const KEEPS_THE_MACHINE: bool = true;

core::arch::global_asm!(
    include_str!("boot.s"),
    efer = const x86::msr::IA32_EFER,
    stack = sym cores::FIRST_STACK,
    stack_size = const cores::FIRST_STACK_BYTES,
    next_stack = sym start::NEXT_STACK,
    first_core = sym first_core,
    other_core = sym start::other_core,
    options(att_syntax),
);

extern "C" fn first_core(magic: u32, info: u32) -> ! {
    paging::ROOT.store(Cr3::read().0.start_address().as_u64(), Ordering::Relaxed);
    // SAFETY: this is the first core, and interrupts are off.
    unsafe { cores::first_traps().install() };
    registers::enable_vector_registers();
    apic::swap_pic_masks([u8::MAX; 2]);
    let read =
        if magic == multiboot2::MAGIC { handover::from_multiboot2 } else { handover::from_pvh };
    // SAFETY: each protocol passes the address of its own structure, in the mapped 4 GiB.
    let Handover { command_line, machine } =
        unsafe { read(info as usize) }.expect("the boot loader speaks neither PVH nor multiboot2");
    crate::main(&command_line, machine)
}

/// Firmware's console, or else COM1.
pub fn default_uart(acpi: Option<AcpiRoot>) -> Option<(Uart, Baud)> {
    let console = Firmware::find(acpi).and_then(|firmware| firmware.console());
    console.or(Some((Uart::Port(0x3f8), Baud::Rate(MAX_BAUD))))
}

/// The image writes to no disk.
pub fn save(_bytes: &[u8]) {}

pub fn sync() {}

pub fn file_status() -> Option<Result<impl Display, impl Display>> {
    None::<Result<&str, &str>>
}

/// Any core can use the screen and the UART by itself.
pub(super) fn serve_other_core() -> bool {
    false
}

/// Takes the screen from code that a panic interrupted.
pub fn seize() {
    framebuffer::seize();
}

/// If the machine cannot end in that way, it halts.
pub fn end(ending: Option<Ending>, acpi: Option<AcpiRoot>, status: Status) -> ! {
    match ending {
        Some(Ending::PowerOff) => drop(Firmware::find(acpi).map(|firmware| firmware.power_off())),
        Some(Ending::Exit) => power::exit_emulator(status as u8),
        Some(Ending::Halt | Ending::Return) | None => {}
    }
    power::halt()
}
