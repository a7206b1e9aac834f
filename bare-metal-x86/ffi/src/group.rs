//! Counting a region of the caller's own code.

use core::mem::MaybeUninit;

use truecount_core::generated::Processor;
use truecount_x86::{Event, Group};

use crate::host::Host;
use crate::measure::{MAX_EVENTS, NOT_COUNTED, UNCOUNTABLE, flags_of};
use crate::pmu::Claim;
use crate::status::*;
use crate::{pointer, truecount_count, truecount_event, truecount_pmu};

/// Events that are on the counters together. One that is all zeros, or a copy, is closed.
#[repr(C)]
#[derive(Debug)]
pub struct truecount_group {
    opaque: [MaybeUninit<u64>; 192],
}

/// The group borrows from the claim, so it comes first and is dropped first.
struct Open {
    group: Group<'static, Host>,
    _claim: Claim,
}

#[repr(C)]
struct State {
    /// The state's own address while it is open.
    open_at: *mut State,
    open: MaybeUninit<Open>,
}

const _: () = pointer::assert_holds::<truecount_group, State>();

/// # Safety
///
/// A pointer that is not null must be to zeros, or to what `truecount_open` left.
#[inline(always)]
unsafe fn opened<'a>(group: *mut truecount_group) -> Option<&'a mut Open> {
    let state = group.cast::<State>();
    // SAFETY: `open_at` is initialised, and is this address only while `open` is too.
    unsafe {
        (!state.is_null() && (*state).open_at == state).then(|| (*state).open.assume_init_mut())
    }
}

/// Programs events at zero, stopped. `TRUECOUNT_NO_COUNTER` says that they do not fit together.
/// The PMU is busy until `truecount_close`. If it fails, the group's other calls do nothing.
///
/// # Safety
///
/// The PMU must outlive the group, which must not be open on another PMU. The events are as for
/// `truecount_measure`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_open(
    pmu: *mut truecount_pmu,
    group: *mut truecount_group,
    events: *const truecount_event,
    length: usize,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers and the events.
    status_of(|| unsafe {
        open_with(pmu, group, |_| Ok(pointer::array(events, length)?.iter().map(|it| it.get())))
    })
}

/// Opens a group of the events that `events` gives for the PMU's processor.
///
/// # Safety
///
/// As for `truecount_open`.
pub(crate) unsafe fn open_with<E: ExactSizeIterator<Item = Event>>(
    pmu: *mut truecount_pmu,
    group: *mut truecount_group,
    events: impl FnOnce(Processor) -> Result<E, truecount_status>,
) -> Result<(), truecount_status> {
    // SAFETY: the caller vouches for the pointers. The driver lies in the PMU's memory, not in
    // the claim, so it stays in place and unshared for as long as the claim is kept.
    unsafe {
        let claim = Claim::new(pmu);
        // The group that keeps the PMU busy may be this one, which must then stay closable.
        let reopens = matches!(claim, Err(TRUECOUNT_BUSY)) && Claim::is_for(pmu, group);
        let state = group.cast::<State>();
        if !reopens {
            pointer::store(group.cast::<*mut State>(), core::ptr::null_mut())?;
        }
        let mut claim = claim?;
        let given = events(claim.driver().minimal_catalog().processor())?;
        let mut room = [UNCOUNTABLE; MAX_EVENTS];
        let events = room.get_mut(..given.len()).ok_or(TRUECOUNT_NO_COUNTER)?;
        events.iter_mut().zip(given).for_each(|(place, event)| *place = event);
        claim.give_to(group);
        let driver = &mut *core::ptr::from_mut(claim.driver());
        let opened = driver.open(events).map_err(|error| of_absence(error.into()))?;
        let open = MaybeUninit::new(Open { group: opened, _claim: claim });
        pointer::store(state, State { open_at: state, open })
    }
}

/// Starts counting. Counts add up over all regions between a start and a stop.
///
/// # Safety
///
/// The group must be zeros, or have been passed to `truecount_open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_start(group: *mut truecount_group) {
    // SAFETY: the caller's promise.
    if let Some(open) = unsafe { opened(group) } {
        open.group.start();
    }
}

/// Stops counting.
///
/// # Safety
///
/// The group must be zeros, or have been passed to `truecount_open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_stop(group: *mut truecount_group) {
    // SAFETY: the caller's promise.
    if let Some(open) = unsafe { opened(group) } {
        open.group.stop();
    }
}

/// Gives the first `length` counts so far, stopped or not. `disturbances` may be null.
///
/// # Safety
///
/// The group must be zeros, or have been passed to `truecount_open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_read(
    group: *mut truecount_group,
    counts: *mut truecount_count,
    length: usize,
    disturbances: *mut u32,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        let counts = pointer::filled(counts, length, NOT_COUNTED.into())?;
        pointer::check(group)?;
        let group = &mut opened(group).ok_or(TRUECOUNT_NOT_READY)?.group;
        let mut read = [NOT_COUNTED; MAX_EVENTS];
        group.read(&mut read);
        counts.iter_mut().zip(&read).for_each(|(place, &count)| *place = count.into());
        if disturbances.is_null() {
            return Ok(());
        }
        pointer::store(disturbances, flags_of(group.disturbances()))
    })
}

/// Stops counting, and frees the counters and the PMU.
///
/// # Safety
///
/// The group must be zeros, or have been passed to `truecount_open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_close(group: *mut truecount_group) {
    // SAFETY: the caller's promise. Once `open_at` is null, what was dropped is not seen again.
    unsafe {
        if let Some(open) = opened(group) {
            core::ptr::drop_in_place(open);
            (*group.cast::<State>()).open_at = core::ptr::null_mut();
        }
    }
}
