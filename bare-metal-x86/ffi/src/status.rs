//! Error codes.

use core::ffi::{CStr, c_char};

use truecount_core::Absence;
use truecount_core::metric::{EvaluateError, Undefined};

/// `TRUECOUNT_OK`, or why a call failed or a number is missing.
pub type truecount_status = u32;

/// The call worked, or the number is there.
pub const TRUECOUNT_OK: truecount_status = 0;
/// A pointer is null or misaligned, text is not UTF-8, or a value is out of range.
pub const TRUECOUNT_BAD_ARGUMENT: truecount_status = 1;
/// The object was never set up, was released, or has been moved.
pub const TRUECOUNT_NOT_READY: truecount_status = 2;
/// The PMU is in use by a group, or by the call that runs this callback.
pub const TRUECOUNT_BUSY: truecount_status = 3;
/// An array or a block of memory is too short.
pub const TRUECOUNT_NO_ROOM: truecount_status = 4;
/// No event, check or option has that name.
pub const TRUECOUNT_UNKNOWN_NAME: truecount_status = 5;
/// The bytes are not a program of this version.
pub const TRUECOUNT_BAD_PROGRAM: truecount_status = 6;
/// The machine offers no counters.
pub const TRUECOUNT_NO_PMU: truecount_status = 7;
/// This core cannot count the event.
pub const TRUECOUNT_NOT_SUPPORTED: truecount_status = 8;
/// The event was never on a working counter.
pub const TRUECOUNT_NOT_COUNTED: truecount_status = 9;
/// The counters that could take the events are held, distrusted or too few.
pub const TRUECOUNT_NO_COUNTER: truecount_status = 10;
/// The counter is enumerated, but its registers fault.
pub const TRUECOUNT_FAULTED: truecount_status = 11;
/// The metric needs a count that is missing.
pub const TRUECOUNT_COUNT_MISSING: truecount_status = 12;
/// The formula divides by zero.
pub const TRUECOUNT_UNDEFINED: truecount_status = 13;
/// The value does not fit in 64 bits as millionths.
pub const TRUECOUNT_OVERFLOW: truecount_status = 14;
/// The event or metric comes from a table that was generated for other processors.
pub const TRUECOUNT_OTHER_PROCESSOR: truecount_status = 15;

/// A few words for a status. The text is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn truecount_status_text(status: truecount_status) -> *const c_char {
    let text: &CStr = match status {
        TRUECOUNT_OK => c"ok",
        TRUECOUNT_BAD_ARGUMENT => c"bad argument",
        TRUECOUNT_NOT_READY => c"not set up, released, or moved",
        TRUECOUNT_BUSY => c"the PMU is in use",
        TRUECOUNT_NO_ROOM => c"too little room",
        TRUECOUNT_UNKNOWN_NAME => c"unknown name",
        TRUECOUNT_BAD_PROGRAM => c"not a program of this version",
        TRUECOUNT_NO_PMU => c"this machine has no PMU",
        TRUECOUNT_NOT_SUPPORTED => c"not supported",
        TRUECOUNT_NOT_COUNTED => c"not counted",
        TRUECOUNT_NO_COUNTER => c"no counter is free",
        TRUECOUNT_FAULTED => c"enumerated, but faults",
        TRUECOUNT_COUNT_MISSING => c"a count is missing",
        TRUECOUNT_UNDEFINED => c"division by zero",
        TRUECOUNT_OVERFLOW => c"too large",
        TRUECOUNT_OTHER_PROCESSOR => c"generated for another processor",
        _ => c"unknown status",
    };
    text.as_ptr()
}

/// Runs the body of a function, so that it can use `?`.
pub(crate) fn status_of(body: impl FnOnce() -> Result<(), truecount_status>) -> truecount_status {
    body().err().unwrap_or(TRUECOUNT_OK)
}

pub(crate) fn of_absence(why: Absence) -> truecount_status {
    match why {
        Absence::NoPmu => TRUECOUNT_NO_PMU,
        Absence::NotSupported => TRUECOUNT_NOT_SUPPORTED,
        Absence::NoCounter | Absence::NoResources => TRUECOUNT_NO_COUNTER,
        Absence::OtherProcessor => TRUECOUNT_OTHER_PROCESSOR,
        Absence::Faulted => TRUECOUNT_FAULTED,
        _ => TRUECOUNT_NOT_COUNTED,
    }
}

pub(crate) fn of_undefined(why: Undefined) -> truecount_status {
    match why {
        Undefined::Absent { .. } => TRUECOUNT_COUNT_MISSING,
        Undefined::OtherProcessor => TRUECOUNT_OTHER_PROCESSOR,
        Undefined::Overflow => TRUECOUNT_OVERFLOW,
        _ => TRUECOUNT_UNDEFINED,
    }
}

pub(crate) fn of_evaluate_error(error: EvaluateError) -> truecount_status {
    match error {
        EvaluateError::WrongCounts { .. } => TRUECOUNT_BAD_ARGUMENT,
        EvaluateError::OutOfMemory { .. } => TRUECOUNT_NO_ROOM,
        _ => TRUECOUNT_BAD_PROGRAM,
    }
}
