//! Events, and counting them while a function runs.

use core::ffi::{c_char, c_void};
use core::mem::MaybeUninit;

use truecount_core::adapter::{Disturbances, Pmu};
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, Event, Generic, Tool};
use truecount_core::{Absence, Count};

use crate::pmu::Claim;
use crate::status::*;
use crate::{pointer, truecount_pmu};

/// A bit of `disturbances`: firmware ran during the measurement.
pub const TRUECOUNT_DISTURBED_BY_SMI: u32 = 1;

/// Events are copied to the stack this many at a time. No core counts more together.
pub(crate) const MAX_EVENTS: usize = 32;

/// An event that `truecount_lookup` found. It may be copied.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct truecount_event {
    opaque: [MaybeUninit<u64>; 12],
}

const _: () = pointer::assert_holds::<truecount_event, Event>();

impl truecount_event {
    pub(crate) fn of(event: Event) -> Self {
        let mut block = Self { opaque: [MaybeUninit::uninit(); 12] };
        // SAFETY: the block has the size and alignment for an `Event`.
        unsafe { (&raw mut block).cast::<Event>().write(event) };
        block
    }

    /// # Safety
    ///
    /// It must have been made by [`Self::of`].
    pub(crate) unsafe fn get(&self) -> Event {
        // SAFETY: the caller's promise.
        unsafe { core::ptr::from_ref(self).cast::<Event>().read() }
    }
}

/// One event's count.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct truecount_count {
    /// It means nothing unless the status is `TRUECOUNT_OK`.
    pub value: u64,
    /// `TRUECOUNT_OK`, or why there is no count.
    pub status: truecount_status,
}

pub(crate) const NOT_COUNTED: Count = Count::Absent(Absence::NotCounted);

impl From<Count> for truecount_count {
    fn from(count: Count) -> Self {
        match count.value() {
            Ok(value) => Self { value, status: TRUECOUNT_OK },
            Err(why) => Self { value: 0, status: of_absence(why) },
        }
    }
}

/// Stands in where a lookup fails: no counter takes it, so its count says "not supported".
pub(crate) const UNCOUNTABLE: Event = Event::new(Code::Tool(Tool::Duration));

pub(crate) fn look_up(catalog: &Catalog, spec: &str) -> Result<Event, truecount_status> {
    catalog.event(spec).map_err(|error| match error.unknown_name() {
        Some(_) => TRUECOUNT_UNKNOWN_NAME,
        None if error.is_unsupported() => TRUECOUNT_NOT_SUPPORTED,
        None => TRUECOUNT_BAD_ARGUMENT,
    })
}

pub(crate) fn flags_of(disturbances: Disturbances) -> u32 {
    if disturbances.smi { TRUECOUNT_DISTURBED_BY_SMI } else { 0 }
}

/// Finds an event by any spec that perf takes, such as `cycles:k`, `r1085` or
/// `ITLB_MISSES.WALK_DURATION`. An event that is not found counts as `TRUECOUNT_NOT_SUPPORTED`.
///
/// # Safety
///
/// The pointers must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_lookup(
    pmu: *mut truecount_pmu,
    spec: *const c_char,
    event: *mut truecount_event,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        pointer::store(event, truecount_event::of(UNCOUNTABLE))?;
        let catalog = Claim::new(pmu)?.driver().catalog();
        pointer::store(event, truecount_event::of(look_up(&catalog, pointer::text(spec)?)?))
    })
}

/// Like `truecount_lookup`, for a generic hardware event with no modifier, such as `cycles` or
/// `branch-misses`. It links no parser and no vendor's event names. With GCC and Clang,
/// `truecount_lookup` calls it if the spec is such a literal.
///
/// # Safety
///
/// The pointers must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_lookup_generic(
    pmu: *mut truecount_pmu,
    name: *const c_char,
    event: *mut truecount_event,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        pointer::store(event, truecount_event::of(UNCOUNTABLE))?;
        let pmu = Claim::new(pmu)?.driver().minimal_catalog().pmu();
        let generic = Generic::named(pointer::text(name)?).ok_or(TRUECOUNT_UNKNOWN_NAME)?;
        let mut found = Event::new(Code::Generic(generic));
        found.pmu = pmu;
        pointer::store(event, truecount_event::of(found))
    })
}

/// Counts `length` events while `workload` runs, once for each group of events that fits on the
/// counters. Each count has its own status. `disturbances` may be null.
///
/// # Safety
///
/// Every event must come from one of the library's calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_measure(
    pmu: *mut truecount_pmu,
    events: *const truecount_event,
    counts: *mut truecount_count,
    length: usize,
    workload: Option<unsafe extern "C" fn(context: *mut c_void)>,
    context: *mut c_void,
    disturbances: *mut u32,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers, the events and the function.
    status_of(|| unsafe {
        let counts = pointer::filled(counts, length, NOT_COUNTED.into())?;
        let events = pointer::array(events, length)?;
        let workload = workload.ok_or(TRUECOUNT_BAD_ARGUMENT)?;
        let mut claim = Claim::new(pmu)?;
        let mut flags = 0;
        for (events, counts) in events.chunks(MAX_EVENTS).zip(counts.chunks_mut(MAX_EVENTS)) {
            // Moving either array, even into a tuple, would take its size of stack again.
            let mut room = [UNCOUNTABLE; MAX_EVENTS];
            let mut measured = [NOT_COUNTED; MAX_EVENTS];
            room.iter_mut().zip(events).for_each(|(place, event)| *place = event.get());
            let events = room.get(..events.len()).unwrap_or_default();
            flags |=
                flags_of(claim.driver().measure(events, &mut measured, &mut || workload(context)));
            counts.iter_mut().zip(&measured).for_each(|(place, &count)| *place = count.into());
        }
        if disturbances.is_null() { Ok(()) } else { pointer::store(disturbances, flags) }
    })
}
