//! Borrows the other cores through the MP Services protocol.
//!
//! Once a boot option has started, the protocol need only take calls that block the first core. So
//! the run takes place in a timer's callback, which interrupts that call.

use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use uefi::Event;
use uefi::boot::{self, EventType, TimerTrigger, Tpl};
use uefi::proto::pi::mp::MpServices;

use super::services::{in_firmware, release_first_core, take_first_core};
use super::takeover::{Saved, on_stack};
use crate::platform::cores::{self, Cpu, NotStarted};
use crate::platform::{apic, wait_until};

/// 10 ms, in the timer's unit.
const TICK: u64 = 100_000;
/// The run starts without the cores that have not arrived after this many.
const MAX_TICKS: u32 = 300;
/// After this, firmware resets the cores that have not returned. It cannot while the run lasts.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How many other cores are running the application's code.
static BORROWED: AtomicUsize = AtomicUsize::new(0);

struct Waiting<'a> {
    cpus: &'static [Cpu],
    /// `None` once it has started.
    run: Option<&'a mut dyn FnMut()>,
    ticks: u32,
}

/// Starts these cores, calls `run`, and gives them back to the firmware.
pub fn with_cores(cpus: &'static [Cpu], run: &mut dyn FnMut()) {
    let mut waiting = Waiting { cpus, run: Some(run), ticks: 0 };
    if !have_arrived(cpus) {
        // If the run has not taken place, no core is left to take part in it.
        let _ = in_firmware(|| start_all(&mut waiting));
    }
    if let Some(run) = waiting.run {
        let why = NotStarted::Unreachable("the firmware's MP Services protocol did not start it");
        cpus.iter().for_each(|cpu| cpu.give_up(why));
        run();
    }
}

/// Whether the firmware may still be waiting for the cores, so that the application cannot return.
pub fn has_cores() -> bool {
    BORROWED.load(SeqCst) > 0
}

fn have_arrived(cpus: &[Cpu]) -> bool {
    cpus.iter().all(|cpu| cpu.start.is_completed())
}

fn start_all(waiting: &mut Waiting<'_>) -> uefi::Result {
    let services = super::open::<MpServices>(boot::get_handle_for_protocol::<MpServices>()?)?;
    let mut cpus = waiting.cpus;
    let kind = EventType::TIMER | EventType::NOTIFY_SIGNAL;
    // SAFETY: the event is closed before `waiting` is used again.
    let timer = unsafe {
        boot::create_event(kind, Tpl::CALLBACK, Some(on_tick), Some(NonNull::from(waiting).cast()))
    }?;
    let started = boot::set_timer(&timer, TimerTrigger::Periodic(TICK)).and_then(|()| {
        services.startup_all_aps(false, other_core, (&raw mut cpus).cast(), None, Some(TIMEOUT))
    });
    boot::close_event(timer).and(started)
}

unsafe extern "efiapi" fn on_tick(_: Event, waiting: Option<NonNull<c_void>>) {
    // SAFETY: `start_all` gave this pointer, and a callback does not interrupt itself.
    let Some(waiting) = waiting.map(|it| unsafe { it.cast::<Waiting<'_>>().as_mut() }) else {
        return;
    };
    waiting.ticks += 1;
    let is_ready = have_arrived(waiting.cpus) || waiting.ticks > MAX_TICKS && has_cores();
    let Some(run) = waiting.run.take_if(|_| is_ready) else { return };
    // SAFETY: this is the first core, and the firmware has stayed on the application's stack.
    unsafe {
        take_first_core();
        run();
        cores::dismiss(waiting.cpus);
        wait_until(1000, || !has_cores());
        // They must also have told the firmware, whose timeout may have passed long ago.
        wait_until(1, || false);
        release_first_core();
    }
}

extern "efiapi" fn other_core(cpus: *mut c_void) {
    // SAFETY: `start_all` gave this pointer, and waits for this function.
    let cpus = unsafe { ptr::read(cpus.cast::<&'static [Cpu]>()) };
    let id = super::own_apic_id();
    let Some(cpu) = cpus.iter().find(|cpu| cpu.apic_id == id && !cpu.start.is_completed()) else {
        return;
    };
    BORROWED.fetch_add(1, SeqCst);
    // SAFETY: the stack and the traps are this core's own, and lie in the first 4 GiB.
    unsafe {
        on_stack(cpu.stack.end, &mut || {
            let saved = Saved::take_core(cpu.traps());
            if apic::enable(false).is_ok() {
                cpu.work();
            }
            saved.restore();
        });
    }
    BORROWED.fetch_sub(1, SeqCst);
}
