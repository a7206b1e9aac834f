//! Tables from `truecount generate --lang c`, which pick their codes and formulas for the PMU's
//! processor. These calls link no parser and no event names.

use core::ffi::c_void;

use truecount_core::generated::packed::{self, Table};
use truecount_core::metric::{Input, Value};

use crate::group::open_with;
use crate::measure::UNCOUNTABLE;
use crate::metrics::NO_VALUE;
use crate::pmu::catalog_of;
use crate::status::*;
use crate::{
    pointer, truecount_count, truecount_event, truecount_group, truecount_pmu, truecount_program,
    truecount_value,
};

/// # Safety
///
/// The bytes must last for `'a`.
pub(crate) unsafe fn table<'a>(program: truecount_program) -> Result<Table<'a>, truecount_status> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { pointer::array(program.bytes, program.length) }?;
    Table::from_bytes(bytes).ok_or(TRUECOUNT_BAD_PROGRAM)
}

/// Like `truecount_open`, for the events of a generated table. Their counts are at the indices
/// `PREFIX_EVENT_*`. One that was generated for other processors counts as
/// `TRUECOUNT_OTHER_PROCESSOR`.
///
/// # Safety
///
/// As for `truecount_open`. The program's bytes must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_open_generated(
    pmu: *mut truecount_pmu,
    group: *mut truecount_group,
    program: truecount_program,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        open_with(pmu, group, |processor| Ok(table(program)?.events(processor)))
    })
}

/// Gives the `PREFIX_EVENTS` events of a generated table, for `truecount_measure`. They have the
/// codes of this PMU's processor, so use them with this PMU alone.
///
/// # Safety
///
/// The pointers must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_generated_events(
    pmu: *const truecount_pmu,
    program: truecount_program,
    events: *mut truecount_event,
    length: usize,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        let events = pointer::filled(events, length, truecount_event::of(UNCOUNTABLE))?;
        let generated = table(program)?.events(catalog_of(pmu)?.processor());
        if length < generated.len() {
            return Err(TRUECOUNT_NO_ROOM);
        }
        events.iter_mut().zip(generated).for_each(|(place, it)| *place = truecount_event::of(it));
        Ok(())
    })
}

/// A slot's number in the caller's scratch memory, which has no alignment.
#[derive(Clone, Copy)]
struct Gathered([u8; 8]);

impl Input for Gathered {
    fn to_f64(self) -> f64 {
        f64::from_ne_bytes(self.0)
    }
}

/// Computes the metrics of a generated table, by its formulas for the PMU's processor. `counts`
/// has `PREFIX_COUNTS` entries: the events', and then any that you take yourself, at
/// `PREFIX_INPUT_*`. A value's `missing_slot` is an index into it. The PMU may be busy, and may be
/// another CPU's.
///
/// # Safety
///
/// The arrays must have the lengths given, and must not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_evaluate_generated(
    pmu: *const truecount_pmu,
    program: truecount_program,
    counts: *const truecount_count,
    length: usize,
    values: *mut truecount_value,
    metrics: usize,
    scratch: *mut c_void,
    scratch_bytes: usize,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        let values = pointer::filled(values, metrics, NO_VALUE)?;
        let (table, counts) = (table(program)?, pointer::array(counts, length)?);
        let formulas =
            table.formulas(&catalog_of(pmu)?.processor()).ok_or(TRUECOUNT_BAD_PROGRAM)?;
        let (program, needed) = (formulas.program, packed::scratch_bytes(&formulas.program));
        if length != table.counts() {
            return Err(TRUECOUNT_BAD_ARGUMENT);
        }
        if metrics < table.metrics() || scratch_bytes < needed {
            return Err(TRUECOUNT_NO_ROOM);
        }
        let sample = pointer::filled(scratch.cast(), program.slots().len(), Gathered([0; 8]))?;
        let rest = scratch.cast::<u8>().wrapping_add(size_of_val(sample));
        let rest = pointer::filled(rest, program.scratch_bytes(), 0)?;
        for (slot, place) in sample.iter_mut().enumerate() {
            let count = formulas.count_of(slot).and_then(|at| counts.get(at));
            place.0 = count.copied().to_f64().to_ne_bytes();
        }
        let results = program.evaluate(sample, rest).map_err(of_evaluate_error)?;
        for (metric, place) in values.iter_mut().enumerate().take(table.metrics()) {
            let value = formulas.output_of(metric).and_then(|output| results.get(output));
            *place = value.unwrap_or(Value::OTHER_PROCESSOR).into();
            if place.value.status == TRUECOUNT_COUNT_MISSING {
                let count = formulas.count_of(place.missing_slot as usize);
                place.missing_slot = count.unwrap_or_default() as u32;
            }
        }
        Ok(())
    })
}
