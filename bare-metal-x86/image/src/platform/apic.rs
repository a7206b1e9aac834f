//! The local APIC of whichever core is running, in xAPIC or x2APIC mode.

use core::ptr;

use truecount_x86::{Fault, Registers};
use x86::apic::xapic::{
    XAPIC_EOI, XAPIC_ICR0, XAPIC_ICR1, XAPIC_ID, XAPIC_ISR7, XAPIC_SVR, XAPIC_TPR,
};
use x86::msr::IA32_APIC_BASE;
use x86_64::instructions::interrupts;
use x86_64::instructions::port::Port;

use super::registers::Guarded;
use super::{paging, wait_until};

const BASE_X2APIC: u64 = 1 << 10;
const BASE_ENABLED: u64 = 1 << 11;
const BASE_ADDRESS: u64 = 0x000f_ffff_ffff_f000;
/// Intel SDM vol. 3A, "x2APIC Register Address Space".
const FIRST_X2APIC_MSR: u32 = 0x800;

const SOFTWARE_ENABLED: u32 = 1 << 8;
const SEND_PENDING: u32 = 1 << 12;
const ASSERT: u32 = 1 << 14;
const WAKE_VECTOR: u32 = 0xf0;
/// In xAPIC mode this destination means every core.
const BROADCAST: u32 = 0xff;
const PIC_MASK_PORTS: [u16; 2] = [0x21, 0xa1];

/// Whether the processor has x2APIC mode.
pub fn has_x2apic() -> bool {
    Guarded.cpuid(1, 0)[2] & 1 << 21 != 0
}

/// Whether this core's APIC is in x2APIC mode.
pub fn is_x2apic() -> bool {
    Guarded.read_msr(IA32_APIC_BASE).is_ok_and(|base| base & BASE_X2APIC != 0)
}

/// Enables the APIC, and holds back every interrupt but [`wake`].
pub fn enable(x2apic: bool) -> Result<(), Fault> {
    // x2APIC mode can only be entered from an enabled xAPIC.
    set_base_bit(BASE_ENABLED)?;
    if x2apic {
        set_base_bit(BASE_X2APIC)?;
    }
    if let Some(registers) = memory_mapped(0)? {
        paging::map(registers.addr() as u64, 1, paging::UNCACHED);
    }
    write(XAPIC_SVR, read(XAPIC_SVR)? | SOFTWARE_ENABLED | 0xff)?;
    write(XAPIC_TPR, WAKE_VECTOR - 0x10)
}

/// Sets the masks of the 8259s, whose interrupts pass the APIC's priority, and gives the old ones.
pub(super) fn swap_pic_masks(masks: [u8; 2]) -> [u8; 2] {
    core::array::from_fn(|pic| {
        let mut port = Port::new(PIC_MASK_PORTS[pic]);
        // SAFETY: these ports touch no memory.
        unsafe { (port.read(), port.write(masks[pic])).0 }
    })
}

/// This core's APIC ID.
pub fn id() -> Result<u32, Fault> {
    read(XAPIC_ID).map(|id| if is_x2apic() { id } else { id >> 24 })
}

/// Halts until a [`wake`] arrives. Every wake has exactly one of these, so none is left pending.
pub(super) fn sleep() {
    loop {
        interrupts::enable_and_hlt();
        interrupts::disable();
        // An NMI ends a HLT too, and firmware may use a higher vector.
        let in_service = read(XAPIC_ISR7).expect("the APIC faults") >> (WAKE_VECTOR % 32);
        if in_service != 0 {
            write(XAPIC_EOI, 0).expect("the APIC faults");
        }
        if in_service == 1 {
            return;
        }
    }
}

/// Ends the [`sleep`] of the core with that ID.
pub(super) fn wake(id: u32) {
    send(id, WAKE_VECTOR).expect("the APIC does not send an interrupt");
}

/// Whether this mode can address the core with that ID alone.
pub fn reaches(id: u32) -> bool {
    id < BROADCAST || is_x2apic()
}

/// Sends an IPI, given its vector and delivery mode, to the core with that ID.
pub(super) fn send(id: u32, command: u32) -> Result<(), Fault> {
    let command = ASSERT | command;
    // SAFETY: fences change nothing. An x2APIC write could otherwise overtake earlier stores.
    unsafe { core::arch::asm!("mfence", "lfence") };
    if is_x2apic() {
        return Guarded.write_msr(msr(XAPIC_ICR0), u64::from(id) << 32 | u64::from(command));
    }
    write(XAPIC_ICR1, id << 24)?;
    write(XAPIC_ICR0, command)?;
    let sent = || read(XAPIC_ICR0).is_ok_and(|command| command & SEND_PENDING == 0);
    if wait_until(100, sent) { Ok(()) } else { Err(Fault) }
}

pub(super) fn read(offset: u32) -> Result<u32, Fault> {
    match memory_mapped(offset)? {
        // SAFETY: the APIC's page is mapped, and holds no Rust object.
        Some(register) => Ok(unsafe { register.read_volatile() }),
        None => Guarded.read_msr(msr(offset)).map(|value| value as u32),
    }
}

pub(super) fn write(offset: u32, value: u32) -> Result<(), Fault> {
    match memory_mapped(offset)? {
        // SAFETY: the APIC's page is mapped, and holds no Rust object.
        Some(register) => unsafe { register.write_volatile(value) },
        None => Guarded.write_msr(msr(offset), value.into())?,
    }
    Ok(())
}

fn set_base_bit(bit: u64) -> Result<(), Fault> {
    let base = Guarded.read_msr(IA32_APIC_BASE)?;
    if base & bit == 0 { Guarded.write_msr(IA32_APIC_BASE, base | bit) } else { Ok(()) }
}

fn memory_mapped(offset: u32) -> Result<Option<*mut u32>, Fault> {
    let base = Guarded.read_msr(IA32_APIC_BASE)?;
    let address = (base & BASE_ADDRESS) as usize + offset as usize;
    Ok((base & BASE_X2APIC == 0).then(|| ptr::with_exposed_provenance_mut(address)))
}

fn msr(offset: u32) -> u32 {
    FIRST_X2APIC_MSR + (offset >> 4)
}
