//! Borrows the other cores through the MP Services protocol.
//!
//! Once a boot option has started, the protocol need only take calls that block the first core. So
//! the run takes place in a timer's callback, which interrupts that call. If firmware lets no timer
//! do so, the other cores return untouched, and only the first is checked.

use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use spin::Once;
use uefi::Event;
use uefi::boot::{self, EventType, TimerTrigger, Tpl};
use uefi::proto::pi::mp::MpServices;

use super::services::{in_firmware, release_first_core, take_first_core};
use super::takeover::{Saved, on_stack};
use crate::platform::cores::{self, Cpu, NotStarted};
use crate::platform::{apic, wait_until};

/// 10 ms, in the timer's unit.
const TICK: u64 = 100_000;
/// After 2 seconds, the run starts without the cores that have not arrived.
const PATIENCE: u64 = 200 * TICK;
/// How long an arrived core waits for the run to start, at least.
const WAIT_MS: u64 = 5000;
/// After this, firmware gives up on a core that hangs. It cannot while the run lasts.
const TIMEOUT: Duration = Duration::from_secs(60);
const NOT_OFFERED: NotStarted =
    NotStarted::Unreachable("the firmware's MP Services protocol did not start it");

/// How many of the chosen cores have entered the application, and how many have not left it yet.
static ARRIVED: AtomicUsize = AtomicUsize::new(0);
static BORROWED: AtomicUsize = AtomicUsize::new(0);
/// Set by the callback as it starts the run, or by the first core to tire of waiting for that.
static TAKES_PLACE: Once<bool> = Once::new();

struct Waiting<'a> {
    cpus: &'static [Cpu],
    /// `None` once it has started.
    run: Option<&'a mut dyn FnMut()>,
    patience: Option<Event>,
}

/// Starts these cores, calls `run`, and gives them back to the firmware.
pub fn with_cores(cpus: &'static [Cpu], run: &mut dyn FnMut()) {
    let mut waiting = Waiting { cpus, run: Some(run), patience: None };
    // What went wrong matters only if the run has not taken place.
    let _ = in_firmware(|| start_all(&mut waiting));
    if let Some(run) = waiting.run {
        cpus.iter().for_each(|cpu| cpu.give_up(NOT_OFFERED));
        run();
    }
}

/// Whether the firmware is still waiting for the cores, so that the application cannot return.
pub fn has_cores() -> bool {
    BORROWED.load(SeqCst) > 0
}

fn expected(cpus: &[Cpu]) -> usize {
    cpus.iter().filter(|cpu| !cpu.start.is_completed()).count()
}

fn start_all(waiting: &mut Waiting<'_>) -> uefi::Result {
    let services = super::open::<MpServices>(boot::get_handle_for_protocol::<MpServices>()?)?;
    let (mut cpus, count) = (waiting.cpus, services.get_number_of_processors()?.total);
    let offered = (0..count).filter_map(|number| services.get_processor_info(number).ok());
    let offered = offered.filter(|it| it.is_enabled()).map(|it| it.processor_id as u32);
    let offered: heapless::Vec<_, { cores::MAX_CORES }> = offered.take(cores::MAX_CORES).collect();
    cpus.iter()
        .filter(|cpu| !offered.contains(&cpu.apic_id))
        .for_each(|it| it.give_up(NOT_OFFERED));
    if expected(cpus) == 0 {
        return Ok(());
    }
    // SAFETY: the first has no callback. Both are closed before `waiting` is used again.
    let (patience, ticks) = unsafe {
        let patience = boot::create_event(EventType::TIMER, Tpl::CALLBACK, None, None)?;
        waiting.patience = Some(patience.unsafe_clone());
        let (kind, context) = (EventType::TIMER | EventType::NOTIFY_SIGNAL, NonNull::from(waiting));
        (patience, boot::create_event(kind, Tpl::CALLBACK, Some(on_tick), Some(context.cast()))?)
    };
    let started = boot::set_timer(&patience, TimerTrigger::Relative(PATIENCE))
        .and_then(|()| boot::set_timer(&ticks, TimerTrigger::Periodic(TICK)))
        .and_then(|()| {
            services.startup_all_aps(false, other_core, (&raw mut cpus).cast(), None, Some(TIMEOUT))
        });
    boot::close_event(ticks).and(boot::close_event(patience)).and(started)
}

unsafe extern "efiapi" fn on_tick(_: Event, waiting: Option<NonNull<c_void>>) {
    // SAFETY: `start_all` gave this pointer, and a callback does not interrupt itself.
    let Some(waiting) = waiting.map(|it| unsafe { it.cast::<Waiting<'_>>().as_mut() }) else {
        return;
    };
    waiting.patience.take_if(|timer| boot::check_event(timer) == Ok(true));
    let (cpus, arrived) = (waiting.cpus, ARRIVED.load(SeqCst));
    let is_ready = arrived > 0 && (arrived >= expected(cpus) || waiting.patience.is_none());
    let Some(run) = waiting.run.take_if(|_| is_ready && *TAKES_PLACE.call_once(|| true)) else {
        return;
    };
    // SAFETY: this is the first core, and the firmware has stayed on the application's stack.
    unsafe {
        take_first_core();
        wait_until(1000, || expected(cpus) == 0);
        run();
        cores::dismiss(cpus);
        wait_until(1000, || !has_cores());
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
    ARRIVED.fetch_add(1, SeqCst);
    wait_until(WAIT_MS, || TAKES_PLACE.is_completed());
    if !*TAKES_PLACE.call_once(|| false) {
        return;
    }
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
