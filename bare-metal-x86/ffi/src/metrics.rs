//! Programs from `truecount generate --lang c`, and their results as integers.

use core::ffi::{c_char, c_void};

use truecount_core::adapter::Pmu;
use truecount_core::metric::{Input, Output, Program, SlotKind, Undefined, Value};

use crate::generated::table;
use crate::measure::{UNCOUNTABLE, look_up};
use crate::pmu::Claim;
use crate::status::*;
use crate::{pointer, truecount_count, truecount_event, truecount_pmu};

/// The metric has no threshold, or it is undefined.
pub const TRUECOUNT_THRESHOLD_UNKNOWN: i32 = -1;
/// The value needs no attention.
pub const TRUECOUNT_THRESHOLD_NOT_MET: i32 = 0;
/// The value deserves attention.
pub const TRUECOUNT_THRESHOLD_MET: i32 = 1;

/// Compiled metrics and their events: the bytes that `truecount generate --lang c` wrote. The calls
/// that take slots refuse a table for several processors.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct truecount_program {
    /// The first byte.
    pub bytes: *const u8,
    /// How many there are.
    pub length: usize,
}

/// What a program needs.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct truecount_program_sizes {
    /// How many counts go in.
    pub slots: usize,
    /// How many values come out.
    pub metrics: usize,
    /// How much scratch memory `truecount_evaluate` takes.
    pub scratch_bytes: usize,
    /// Zeros.
    pub reserved: [u64; 3],
}

/// Text inside a program. It has no NUL, and is empty where there is none.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct truecount_text {
    /// The first byte.
    pub bytes: *const c_char,
    /// How many there are.
    pub length: usize,
}

/// A real number, rounded to millionths.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct truecount_number {
    /// It means nothing unless the status is `TRUECOUNT_OK`.
    pub millionths: i64,
    /// `TRUECOUNT_OK`, or why there is no number.
    pub status: truecount_status,
}

/// One metric's result.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct truecount_value {
    /// What the formula gives.
    pub value: truecount_number,
    /// The same in the metric's unit: 12.5 for 0.125 shown in percent.
    pub scaled: truecount_number,
    /// One of `TRUECOUNT_THRESHOLD_*`.
    pub threshold: i32,
    /// With `TRUECOUNT_COUNT_MISSING`, the slot of a count that is missing.
    pub missing_slot: u32,
    /// Zeros.
    pub reserved: [u64; 1],
}

impl Input for truecount_count {
    fn to_f64(self) -> f64 {
        (self.status == TRUECOUNT_OK).then_some(self.value).to_f64()
    }
}

impl From<Result<i64, Undefined>> for truecount_number {
    fn from(result: Result<i64, Undefined>) -> Self {
        match result {
            Ok(millionths) => Self { millionths, status: TRUECOUNT_OK },
            Err(why) => Self { millionths: 0, status: of_undefined(why) },
        }
    }
}

impl From<Value> for truecount_value {
    fn from(value: Value) -> Self {
        Self {
            value: value.millionths().into(),
            scaled: value.scaled_millionths().into(),
            threshold: value.threshold().map_or(TRUECOUNT_THRESHOLD_UNKNOWN, i32::from),
            missing_slot: match value.get() {
                Err(Undefined::Absent { slot }) => slot as u32,
                _ => 0,
            },
            reserved: [0],
        }
    }
}

const NO_NUMBER: truecount_number = truecount_number { millionths: 0, status: TRUECOUNT_NOT_READY };
pub(crate) const NO_VALUE: truecount_value = truecount_value {
    value: NO_NUMBER,
    scaled: NO_NUMBER,
    threshold: TRUECOUNT_THRESHOLD_UNKNOWN,
    missing_slot: 0,
    reserved: [0],
};

/// # Safety
///
/// The bytes must last for `'a`.
unsafe fn view<'a>(program: truecount_program) -> Result<Program<'a>, truecount_status> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { pointer::array(program.bytes, program.length) }?;
    Program::from_bytes(bytes).map_err(of_evaluate_error)
}

/// # Safety
///
/// The bytes must last for `'a`.
unsafe fn output<'a>(program: truecount_program, metric: usize) -> Option<Output<'a>> {
    // SAFETY: the caller's promise.
    unsafe {
        table(program)
            .map_or(view(program).ok().and_then(|it| it.output(metric)), |it| it.metric(metric))
    }
}

fn text_of(text: Option<&str>) -> truecount_text {
    let text = text.unwrap_or_default();
    truecount_text { bytes: text.as_ptr().cast(), length: text.len() }
}

/// Gives the lengths of the arrays that a program takes.
///
/// # Safety
///
/// The pointers must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_program_size(
    program: truecount_program,
    sizes: *mut truecount_program_sizes,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        let program = view(program)?;
        let (slots, metrics) = (program.slots().len(), program.outputs().len());
        let scratch_bytes = program.scratch_bytes();
        pointer::store(
            sizes,
            truecount_program_sizes { slots, metrics, scratch_bytes, reserved: [0; 3] },
        )
    })
}

/// The event whose count goes in that slot.
///
/// # Safety
///
/// The program's bytes must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_slot_name(
    program: truecount_program,
    slot: usize,
) -> truecount_text {
    // SAFETY: the caller's promise.
    let slot = unsafe { view(program) }.ok().and_then(|program| program.slot(slot));
    text_of(slot.map(|slot| slot.name()))
}

/// A metric's name.
///
/// # Safety
///
/// The program's bytes must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_metric_name(
    program: truecount_program,
    metric: usize,
) -> truecount_text {
    // SAFETY: the caller's promise.
    let output = unsafe { output(program, metric) };
    text_of(output.map(|output| output.name()))
}

/// The unit of a metric's scaled value.
///
/// # Safety
///
/// The program's bytes must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_metric_unit(
    program: truecount_program,
    metric: usize,
) -> truecount_text {
    // SAFETY: the caller's promise.
    let output = unsafe { output(program, metric) };
    text_of(output.map(|output| output.unit()))
}

/// Gives the event of each of a program's `slots`. One that this core lacks, or that no counter
/// gives, such as `duration_time`, counts as `TRUECOUNT_NOT_SUPPORTED`: the caller may fill that
/// count in. It links the vendors' event names, which `truecount_generated_events` does not.
///
/// # Safety
///
/// The pointers must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_program_events(
    pmu: *mut truecount_pmu,
    program: truecount_program,
    events: *mut truecount_event,
    slots: usize,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        let events = pointer::filled(events, slots, truecount_event::of(UNCOUNTABLE))?;
        let (table, program) = (table(program), view(program)?);
        let catalog = Claim::new(pmu)?.driver().catalog();
        if slots < program.slots().len() {
            return Err(TRUECOUNT_NO_ROOM);
        }
        if let Ok(table) = table {
            let formulas = table.formulas(&catalog.processor()).ok_or(TRUECOUNT_BAD_PROGRAM)?;
            for (slot, place) in events.iter_mut().enumerate() {
                let count = formulas.count_of(slot);
                let event = count.and_then(|at| table.events(catalog.processor()).nth(at));
                *place = truecount_event::of(event.unwrap_or(UNCOUNTABLE));
            }
            return Ok(());
        }
        // A program that was saved without its events' codes has only their names.
        for (event, slot) in events.iter_mut().zip(program.slots()) {
            let is_ours = slot.pmu().is_empty() || slot.pmu() == catalog.pmu().name();
            if slot.kind() == SlotKind::Count && is_ours {
                *event = truecount_event::of(look_up(&catalog, slot.name()).unwrap_or(UNCOUNTABLE));
            }
        }
        Ok(())
    })
}

/// Computes every metric from one count for each slot. Each value has its own status. It needs no
/// PMU and no ring 0.
///
/// # Safety
///
/// The arrays must have the lengths given, and must not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_evaluate(
    program: truecount_program,
    counts: *const truecount_count,
    slots: usize,
    values: *mut truecount_value,
    metrics: usize,
    scratch: *mut c_void,
    scratch_bytes: usize,
) -> truecount_status {
    // SAFETY: the caller vouches for the pointers.
    status_of(|| unsafe {
        let values = pointer::filled(values, metrics, NO_VALUE)?;
        let (program, counts) = (view(program)?, pointer::array(counts, slots)?);
        if metrics < program.outputs().len() {
            return Err(TRUECOUNT_NO_ROOM);
        }
        let scratch =
            pointer::filled(scratch.cast(), scratch_bytes.min(program.scratch_bytes()), 0)?;
        let results = program.evaluate(counts, scratch).map_err(of_evaluate_error)?;
        values.iter_mut().zip(results.iter()).for_each(|(place, value)| *place = value.into());
        Ok(())
    })
}
