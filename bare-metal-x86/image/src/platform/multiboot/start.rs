//! Starts the other cores: Intel SDM vol. 3A, "Typical BSP Initialization Sequence".

use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use spin::Once;

use crate::platform::cores::{self, Cpu, NotStarted};
use crate::platform::{apic, power, registers, wait_until};

const INIT: u32 = 0x500;
const START_UP: u32 = 0x600;

unsafe extern "C" {
    static trampoline_start: u8;
    static trampoline_end: u8;
}

/// A free page that other cores can start from.
pub static REAL_MODE_PAGE: Once<Option<u64>> = Once::new();
/// The core that is being started, and the top of its stack.
static NEXT: AtomicPtr<Cpu> = AtomicPtr::new(ptr::null_mut());
pub static NEXT_STACK: AtomicU32 = AtomicU32::new(0);
static IS_X2APIC: AtomicBool = AtomicBool::new(false);

/// Starts these cores, and calls `run`. They are then left halted: some firmware hangs at power-off
/// if a core waits in INIT.
pub fn with_cores(cpus: &'static [Cpu], run: &mut dyn FnMut()) {
    let waiting = || cpus.iter().filter(|cpu| !cpu.start.is_completed());
    match REAL_MODE_PAGE.get().copied().flatten() {
        Some(page) if waiting().next().is_some() => {
            copy_trampoline(page);
            IS_X2APIC.store(apic::is_x2apic(), SeqCst);
            waiting().for_each(|cpu| send(cpu, INIT));
            wait_until(10, || false);
            waiting().for_each(|cpu| start(cpu, page));
        }
        _ => waiting().for_each(|cpu| {
            cpu.give_up(NotStarted::Unreachable("no memory below 1 MiB is free to start it from"))
        }),
    }
    run();
    cores::dismiss(cpus);
}

fn start(cpu: &'static Cpu, page: u64) {
    NEXT.store(ptr::from_ref(cpu).cast_mut(), SeqCst);
    NEXT_STACK.store(cpu.stack.end as u32, SeqCst);
    for timeout_ms in [1, 1000] {
        send(cpu, START_UP | (page >> 12) as u32);
        if wait_until(timeout_ms, || cpu.start.is_completed()) {
            break;
        }
    }
    // A late core would take the next one's stack.
    if cpu.has_started().is_err() {
        send(cpu, INIT);
    }
}

fn send(cpu: &Cpu, command: u32) {
    if apic::send(cpu.apic_id, command).is_err() {
        cpu.give_up(NotStarted::NoAnswer);
    }
}

fn copy_trampoline(page: u64) {
    // SAFETY: the symbols enclose less than a page of code, and the memory map gave that page.
    unsafe {
        let length = (&raw const trampoline_end).offset_from_unsigned(&raw const trampoline_start);
        let page = ptr::with_exposed_provenance_mut(page as usize);
        ptr::copy_nonoverlapping(&raw const trampoline_start, page, length);
    }
}

pub extern "C" fn other_core() -> ! {
    // SAFETY: `start` named this core, which is now on its own stack with interrupts off.
    unsafe {
        let cpu: &'static Cpu = &*NEXT.load(SeqCst);
        cpu.traps().install();
        registers::enable_vector_registers();
        if apic::enable(IS_X2APIC.load(SeqCst)).is_ok() {
            cpu.work();
        }
    }
    power::halt()
}
