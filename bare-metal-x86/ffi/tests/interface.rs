//! The C functions as C calls them, with the model of a PMU behind the host's functions.
#![cfg(target_arch = "x86_64")]
#![allow(unsafe_code, reason = "calls the C interface")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "every pointer is to a local, or null")]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use truecount_core::metric::{Compiler, Metric};
use truecount_ffi::*;
use truecount_import::generate::Build;
use truecount_model::{Cpuid, Processor};

/// A PMU on a model, both at fixed addresses.
struct ModelPmu {
    cpu: &'static RefCell<Processor>,
    pmu: *mut truecount_pmu,
}

fn model<'a>(context: *mut c_void) -> std::cell::RefMut<'a, Processor> {
    unsafe { &*context.cast::<RefCell<Processor>>() }.borrow_mut()
}

extern "C" fn cpuid(context: *mut c_void, leaf: u32, subleaf: u32, registers: *mut u32) {
    unsafe { registers.cast::<[u32; 4]>().write(model(context).cpuid(leaf, subleaf)) }
}

extern "C" fn read_msr(context: *mut c_void, address: u32, value: *mut u64) -> bool {
    model(context).read_msr(address).map(|read| unsafe { value.write(read) }).is_ok()
}

extern "C" fn write_msr(context: *mut c_void, address: u32, value: u64) -> bool {
    model(context).write_msr(address, value).is_ok()
}

extern "C" fn read_pmc(context: *mut c_void, index: u32, value: *mut u64) -> bool {
    model(context).read_pmc(index).map(|read| unsafe { value.write(read) }).is_ok()
}

extern "C" fn fifty_iterations(context: *mut c_void) {
    model(context).run_loop(50);
}

impl ModelPmu {
    fn new(name: &str) -> Self {
        let cpu = &*Box::leak(Box::new(RefCell::new(Processor::new(Cpuid::named(name).unwrap()))));
        let rig = Self { cpu, pmu: Box::into_raw(Box::new(unsafe { zeroed() })) };
        let host = truecount_host {
            context: rig.context(),
            cpuid: Some(cpuid),
            read_msr: Some(read_msr),
            write_msr: Some(write_msr),
            read_pmc: Some(read_pmc),
            ..unsafe { zeroed() }
        };
        assert_eq!(unsafe { truecount_init(rig.pmu, &host) }, TRUECOUNT_OK);
        rig
    }

    fn context(&self) -> *mut c_void {
        std::ptr::from_ref(self.cpu).cast_mut().cast()
    }

    fn lookup(&self, spec: &CStr) -> (truecount_status, truecount_event) {
        let mut event = unsafe { zeroed() };
        (unsafe { truecount_lookup(self.pmu, spec.as_ptr(), &mut event) }, event)
    }

    fn measure<const N: usize>(&self, events: [truecount_event; N]) -> [truecount_count; N] {
        let mut counts = [counted(0); N];
        let (events, places) = (events.as_ptr(), counts.as_mut_ptr());
        let (workload, context) = (Some(fifty_iterations as _), self.context());
        let status = unsafe {
            truecount_measure(self.pmu, events, places, N, workload, context, null_mut())
        };
        assert_eq!(status, TRUECOUNT_OK);
        counts
    }
}

fn counted(value: u64) -> truecount_count {
    truecount_count { value, status: TRUECOUNT_OK }
}

fn text(letters: &[c_char]) -> &str {
    unsafe { CStr::from_ptr(letters.as_ptr()) }.to_str().unwrap()
}

#[test]
fn it_detects_measures_and_puts_everything_back() {
    let rig = ModelPmu::new("haswell");
    let before = rig.cpu.borrow_mut().registers();
    let mut info = unsafe { zeroed() };
    assert_eq!(unsafe { truecount_describe(rig.pmu, &mut info) }, TRUECOUNT_OK);
    assert_eq!((text(&info.catalog), info.counters), ("haswell", 0x7_0000_000f));

    let (_, branches) = rig.lookup(c"BR_INST_RETIRED.ALL_BRANCHES");
    assert_eq!(rig.measure([branches; 70]), [counted(50); 70]);
    assert_eq!(unsafe { truecount_release(rig.pmu) }, TRUECOUNT_OK);
    assert_eq!(rig.cpu.borrow_mut().registers(), before);
    assert_eq!(unsafe { truecount_release(rig.pmu) }, TRUECOUNT_NOT_READY);
}

#[test]
fn a_failed_lookup_says_why_and_its_event_gives_no_count() {
    let rig = ModelPmu::new("haswell");
    let cases = [
        (c"instrucions", TRUECOUNT_UNKNOWN_NAME),
        (c"cpu/event=", TRUECOUNT_BAD_ARGUMENT),
        (c"\xff", TRUECOUNT_BAD_ARGUMENT),
    ];
    for (spec, why) in cases {
        let (status, event) = rig.lookup(spec);
        assert_eq!((status, rig.measure([event])[0].status), (why, TRUECOUNT_NOT_SUPPORTED));
    }
    let rig = ModelPmu::new("no-pmu");
    assert_eq!(rig.measure([rig.lookup(c"cycles").1])[0].status, TRUECOUNT_NO_PMU);
}

#[test]
fn a_pmu_that_is_null_unset_or_moved_is_refused() {
    let rig = ModelPmu::new("haswell");
    let (mut unset, mut moved) = unsafe { (zeroed(), rig.pmu.read()) };
    let detect = |pmu| unsafe { truecount_describe(pmu, &mut zeroed()) };
    assert_eq!(detect(null_mut()), TRUECOUNT_BAD_ARGUMENT);
    assert_eq!(detect(&raw mut unset), TRUECOUNT_NOT_READY);
    assert_eq!(detect(&raw mut moved), TRUECOUNT_NOT_READY);
    assert_eq!(unsafe { truecount_describe(rig.pmu, null_mut()) }, TRUECOUNT_BAD_ARGUMENT);
}

#[test]
fn a_host_of_a_later_release_is_refused_and_leaves_the_pmu_unset() {
    let rig = ModelPmu::new("haswell");
    unsafe {
        let host = truecount_host { reserved: [1; 10], ..zeroed() };
        assert_eq!(truecount_init(rig.pmu, &host), TRUECOUNT_BAD_ARGUMENT);
        assert_eq!(truecount_release(rig.pmu), TRUECOUNT_NOT_READY);
    }
}

#[test]
fn a_group_keeps_the_pmu_busy_and_survives_being_opened_twice() {
    let rig = ModelPmu::new("amdzen4");
    let events = [rig.lookup(c"instructions").1; 7];
    let mut count = counted(0);
    unsafe {
        let mut storage = zeroed();
        let group = &raw mut storage;
        truecount_close(group);
        let many = [events[0]; 33];
        assert_eq!(truecount_open(rig.pmu, group, many.as_ptr(), 33), TRUECOUNT_NO_COUNTER);
        assert_eq!(truecount_open(rig.pmu, group, events.as_ptr(), 7), TRUECOUNT_NO_COUNTER);
        truecount_start(group);
        assert_eq!(truecount_read(group, &mut count, 1, null_mut()), TRUECOUNT_NOT_READY);
        assert_eq!(count.status, TRUECOUNT_NOT_COUNTED);

        assert_eq!(truecount_open(rig.pmu, group, events.as_ptr(), 1), TRUECOUNT_OK);
        assert_eq!(truecount_open(rig.pmu, group, events.as_ptr(), 1), TRUECOUNT_BUSY);
        let mut copy = group.read();
        truecount_close(&mut copy);
        assert_eq!(truecount_release(rig.pmu), TRUECOUNT_BUSY);
        truecount_start(group);
        fifty_iterations(rig.context());
        truecount_stop(group);
        fifty_iterations(rig.context());
        assert_eq!(truecount_read(group, &mut count, 1, null_mut()), TRUECOUNT_OK);
        truecount_close(group);
        truecount_close(group);
        assert_eq!(truecount_release(rig.pmu), TRUECOUNT_OK);
    }
    assert_eq!(count, counted(100));
}

fn compile(formulas: [&str; 4]) -> truecount_program {
    let names = ["a", "b", "c", "d"];
    let metrics: [_; 4] = std::array::from_fn(|at| Metric::new(names[at], formulas[at]));
    let memory = vec![0; 4096].leak();
    let bytes = Compiler::new(&metrics).compile("all", memory).unwrap().as_bytes();
    truecount_program { bytes: bytes.as_ptr(), length: bytes.len() }
}

fn evaluate(
    program: truecount_program,
    counts: &[truecount_count],
    values: &mut [truecount_value],
    scratch_bytes: usize,
) -> truecount_status {
    let mut scratch = vec![0_u8; scratch_bytes];
    let (scratch, slots, metrics) = (scratch.as_mut_ptr().cast(), counts.len(), values.len());
    let (counts, values) = (counts.as_ptr(), values.as_mut_ptr());
    unsafe { truecount_evaluate(program, counts, slots, values, metrics, scratch, scratch_bytes) }
}

#[test]
fn each_value_is_in_millionths_or_says_why_it_is_not() {
    let rig = ModelPmu::new("haswell");
    let program = compile([
        "branches / instructions",
        "max(duration_time, 0)",
        "1 / (instructions - 100)",
        "instructions * 1e12",
    ]);
    let mut events = [unsafe { zeroed() }; 3];
    let status = unsafe { truecount_program_events(rig.pmu, program, events.as_mut_ptr(), 3) };
    assert_eq!(status, TRUECOUNT_OK);
    let mut values = [unsafe { zeroed() }; 4];
    assert_eq!(evaluate(program, &rig.measure(events), &mut values, 1024), TRUECOUNT_OK);

    let statuses = [TRUECOUNT_OK, TRUECOUNT_COUNT_MISSING, TRUECOUNT_UNDEFINED, TRUECOUNT_OVERFLOW];
    assert_eq!(values.map(|value| value.value.status), statuses);
    assert_eq!((values[0].value.millionths, values[1].missing_slot), (500_000, 2));
}

#[test]
fn an_evaluation_that_fails_leaves_no_value_looking_good() {
    let program = compile(["x", "x", "x", "x"]);
    let damaged = truecount_program { length: program.length - 1, ..program };
    let cases = [
        (program, 1, 4, 0, TRUECOUNT_NO_ROOM),
        (program, 1, 3, 1024, TRUECOUNT_NO_ROOM),
        (program, 2, 4, 1024, TRUECOUNT_BAD_ARGUMENT),
        (damaged, 1, 4, 1024, TRUECOUNT_BAD_PROGRAM),
    ];
    for (program, slots, metrics, scratch_bytes, why) in cases {
        let mut values = vec![unsafe { zeroed() }; metrics];
        assert_eq!(evaluate(program, &vec![counted(1); slots], &mut values, scratch_bytes), why);
        assert!(values.iter().all(|value| value.value.status != TRUECOUNT_OK));
    }
}

#[test]
fn verify_names_a_broken_counter_and_refuses_what_it_cannot_run() {
    extern "C" fn note_failure(context: *mut c_void, outcome: *const truecount_outcome) {
        let (failed, outcome) = unsafe { (&mut *context.cast::<Vec<String>>(), &*outcome) };
        if outcome.verdict == TRUECOUNT_FAIL {
            failed.push(format!("{} {}", text(&outcome.check), text(&outcome.counter)));
        }
    }
    let rig = ModelPmu::new("haswell");
    rig.cpu.borrow_mut().inject("msr-faults:pmc1".parse().unwrap()).unwrap();
    let mut scratch_bytes = 0;
    assert_eq!(unsafe { truecount_verify_size(null(), &mut scratch_bytes, &mut 0) }, TRUECOUNT_OK);
    let (mut scratch, mut failed) = (vec![0_u64; scratch_bytes / 8], Vec::<String>::new());
    let checks = truecount_checks {
        names: c"read-back".as_ptr(),
        scratch: scratch.as_mut_ptr().cast(),
        scratch_bytes,
        context: (&raw mut failed).cast(),
        outcome: Some(note_failure),
        ..unsafe { zeroed() }
    };
    let mut summary = truecount_summary::default();
    let mut verify = |checks| unsafe { truecount_verify(rig.pmu, &checks, &mut summary) };

    assert_eq!(verify(truecount_checks { scratch_bytes: 8, ..checks }), TRUECOUNT_NO_ROOM);
    let unknown = truecount_checks { names: c"read-back,nothing".as_ptr(), ..checks };
    assert_eq!(verify(unknown), TRUECOUNT_UNKNOWN_NAME);
    let two_sizes = truecount_checks { options: c"sizes=2".as_ptr(), ..checks };
    assert_eq!(verify(two_sizes), TRUECOUNT_BAD_ARGUMENT);
    assert_eq!(verify(truecount_checks { reserved: [1; 8], ..checks }), TRUECOUNT_BAD_ARGUMENT);
    assert_eq!(verify(checks), TRUECOUNT_OK);
    assert_eq!(failed, ["read-back pmc1"]);
    assert_eq!((summary.passed, summary.failed, summary.distrusted), (6, 1, 0b10));
}

fn generated(build: Build<'_>) -> truecount_program {
    let bytes = build.compile(&mut |warning| panic!("{warning}")).unwrap().packed().leak();
    truecount_program { bytes: bytes.as_ptr(), length: bytes.len() }
}

#[test]
fn generated_tables_give_each_processor_its_own_metrics_and_others_no_number() {
    let build = Build::new().cpus("haswell,sapphirerapids").input("jobs");
    let build = build.metrics("itlb_walk_cycle_percent").formula("per_job", "branches / jobs");
    let program = generated(build);
    let (ok, other) = (TRUECOUNT_OK, TRUECOUNT_OTHER_PROCESSOR);
    // The events are Haswell's walk cycles, cycles, branches, and Sapphire Rapids' walk cycles.
    for (name, statuses, walks) in [
        ("haswell", [ok, ok, ok, other], ok),
        ("sapphirerapids", [other, ok, ok, ok], ok),
        ("amdzen4", [other, ok, ok, other], other),
    ] {
        let rig = ModelPmu::new(name);
        let (mut counts, mut scratch) = ([counted(0); 5], [0_u8; 257]);
        let (mut group, mut values): (_, [truecount_value; 2]) = unsafe { zeroed() };
        // The scratch memory needs no alignment.
        let (scratch, results) = (scratch[1..].as_mut_ptr().cast(), values.as_mut_ptr());
        let evaluate = |counts: &[truecount_count]| unsafe {
            let (first, length) = (counts.as_ptr(), counts.len());
            truecount_evaluate_generated(rig.pmu, program, first, length, results, 2, scratch, 256)
        };
        unsafe {
            assert_eq!(truecount_open_generated(rig.pmu, &mut group, program), ok);
            truecount_start(&mut group);
            fifty_iterations(rig.context());
            truecount_stop(&mut group);
            truecount_read(&mut group, counts.as_mut_ptr(), 5, null_mut());
            assert_eq!(counts.map(|count| count.status)[..4], statuses, "{name}");
            assert_eq!(evaluate(&counts[..4]), TRUECOUNT_BAD_ARGUMENT);
            assert_eq!(evaluate(&counts), ok);
            let per_job = results.add(1).read();
            assert_eq!((per_job.value.status, per_job.missing_slot), (TRUECOUNT_COUNT_MISSING, 4));
            counts[4] = counted(4);
            assert_eq!(evaluate(&counts), ok);
            truecount_close(&mut group);
        }
        assert_eq!(values.map(|it| it.value.status), [walks, ok], "{name}");
        assert_eq!(values[1].value.millionths, 12_500_000, "{name}");
    }
    assert_eq!(unsafe { truecount_metric_name(program, 1) }.length, "per_job".len());
    assert_eq!(unsafe { truecount_program_size(program, &mut zeroed()) }, TRUECOUNT_BAD_PROGRAM);
}

#[test]
fn a_programs_events_are_absent_on_another_processor_that_has_their_names() {
    let program =
        generated(Build::new().cpus("haswell").formula("m", "UOPS_ISSUED.ANY / branches"));
    for (name, status) in [("haswell", TRUECOUNT_OK), ("skylake", TRUECOUNT_OTHER_PROCESSOR)] {
        let rig = ModelPmu::new(name);
        assert_eq!(rig.lookup(c"UOPS_ISSUED.ANY").0, TRUECOUNT_OK);
        let [mut of_slots, mut of_table]: [[truecount_event; 2]; 2] = unsafe { zeroed() };
        unsafe {
            truecount_program_events(rig.pmu, program, of_slots.as_mut_ptr(), 2);
            truecount_generated_events(rig.pmu, program, of_table.as_mut_ptr(), 2);
        }
        for counts in [rig.measure(of_slots), rig.measure(of_table)] {
            assert_eq!((counts[0].status, counts[1]), (status, counted(50)), "{name}");
        }
    }
}

#[test]
fn the_generic_lookup_takes_generic_names_alone() {
    let rig = ModelPmu::new("haswell");
    let lookup = |name: &CStr| unsafe {
        let mut event = zeroed();
        (truecount_lookup_generic(rig.pmu, name.as_ptr(), &mut event), event)
    };
    let [(found, branches), (unknown, raw)] = [c"Branch-Instructions", c"r00c4"].map(lookup);
    assert_eq!([found, unknown], [TRUECOUNT_OK, TRUECOUNT_UNKNOWN_NAME]);
    let [branches, raw] = rig.measure([branches, raw]);
    assert_eq!((branches, raw.status), (counted(50), TRUECOUNT_NOT_SUPPORTED));
}
