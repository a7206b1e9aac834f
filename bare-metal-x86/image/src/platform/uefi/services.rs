//! Lets any core call the firmware, which runs only on the first core and in its own tables.

use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicU32};

use super::takeover::Saved;
use crate::platform::{apic, cores, power};

/// The firmware's state on the first core and its masks of the 8259s, while the application has it.
static mut TAKEN: Option<(Saved, [u8; 2])> = None;
/// The first core's ID in CPUID, which can be read before its APIC can.
pub static FIRST: AtomicU32 = AtomicU32::new(0);
/// A call from another core, which sleeps until it has been made.
static CALL: AtomicPtr<Call<'static>> = AtomicPtr::new(ptr::null_mut());

struct Call<'a> {
    run: &'a mut dyn FnMut(),
    caller: u32,
}

/// # Safety
///
/// The caller is the first core, on the application's stack, and the firmware has it.
pub unsafe fn take_first_core() {
    // SAFETY: the caller's promise. Only the first core touches TAKEN.
    unsafe {
        TAKEN = Some((Saved::take_core(cores::first_traps()), apic::swap_pic_masks([u8::MAX; 2])))
    };
    // An APIC that faults is found when the cores are listed.
    let _ = apic::enable(false);
}

/// Says whether the application had the core.
///
/// # Safety
///
/// The caller is the first core, in ring 0.
pub unsafe fn release_first_core() -> bool {
    // SAFETY: the caller's promise. Only the first core touches TAKEN.
    unsafe {
        let Some((saved, pic_masks)) = ptr::replace(&raw mut TAKEN, None) else { return false };
        apic::swap_pic_masks(pic_masks);
        saved.restore();
    }
    true
}

/// Calls `run` where boot services work. Only one core at a time may do so, between measurements.
pub fn in_firmware<T>(run: impl FnOnce() -> T) -> T {
    let (mut run, mut result) = (Some(run), None);
    let run = &mut || result = run.take().map(|run| run());
    let caller = super::own_apic_id();
    if caller == FIRST.load(SeqCst) {
        // SAFETY: this is the first core, and it is taken again only if it was taken before.
        unsafe {
            let was_taken = release_first_core();
            run();
            if was_taken {
                take_first_core();
            }
        }
    } else {
        let mut call = Call { run, caller };
        CALL.store((&raw mut call).cast(), SeqCst);
        apic::wake(cores::FIRST_ID.load(SeqCst));
        apic::sleep();
    }
    result.expect("the first core has made the call")
}

/// Makes the call that has woken the first core, if that is what woke it.
pub fn serve_other_core() -> bool {
    // SAFETY: the caller keeps the call alive, and leaves it alone, until it is woken.
    let Some(call) = (unsafe { CALL.swap(ptr::null_mut(), SeqCst).as_mut() }) else { return false };
    in_firmware(&mut call.run);
    apic::wake(call.caller);
    true
}

/// What a core does when another has crashed before it, as all do on a machine check. The first
/// core must still make that one's calls.
pub fn wait_for_crash() -> ! {
    while super::own_apic_id() == FIRST.load(SeqCst) && super::start::has_cores() {
        apic::sleep();
        serve_other_core();
    }
    power::halt()
}
