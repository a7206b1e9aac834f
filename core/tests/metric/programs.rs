//! The caller's memory, and programs as bytes.

use truecount_core::metric::{Batch, Cause, Compiler, EvaluateError, Metric, Program, Undefined};
use truecount_core::{Absence, Count};

use crate::{Compiled, metric};

fn metrics() -> [Metric<'static>; 3] {
    [
        Metric::new("IPC", "instructions / cycles"),
        metric("CPI", "1 / ipc", |m| m.threshold = "CPI > 2 & stalls > 0"),
        Metric::new("unused", "max(a - b, 0) * max(c - d, 0) / (a + b + c + d)"),
    ]
}

#[test]
fn compiling_and_evaluating_allocate_nothing() {
    let allocations = allocation_counter::measure(|| {
        let (metrics, mut memory, mut scratch) = (metrics(), [0; 4096], [0; 1024]);
        assert!(Compiler::new(&metrics).compile("nonsense", &mut memory).is_err());
        let program = Compiler::new(&metrics).compile("CPI", &mut memory).unwrap();
        let values = program.evaluate(&[100_u64, 400, 1], &mut scratch).unwrap();
        assert_eq!(values.get(0).unwrap().get(), Ok(4.0));
        let (mut memory, mut values) = ([0; 4096], [[0.0; 16]]);
        let mut batch = Batch::new(program, &mut memory).unwrap();
        batch.evaluate(&mut [[1.0; 16]; 3], &mut values).unwrap();
        assert_eq!(values, [[1.0; 16]]);
    });
    assert_eq!(allocations.count_total, 0);
}

#[test]
fn the_memory_that_an_error_asks_for_is_enough_at_any_address() {
    let metrics = metrics();
    let compiler = Compiler::new(&metrics);
    let needed = |size| match compiler.compile("CPI", &mut vec![0; size]).unwrap_err().cause() {
        Cause::OutOfMemory { needed } => needed,
        other => panic!("{other}"),
    };
    assert_eq!(needed(0), compiler.enough_memory());
    let exact = needed(400);
    assert!(exact < compiler.enough_memory());
    assert_eq!(needed(exact - 1), exact);
    for offset in 0..8 {
        let mut memory = vec![0xff; exact + offset];
        let program = compiler.compile("CPI", &mut memory[offset..]).unwrap();
        let mut scratch = vec![0xff; program.scratch_bytes() + offset];
        assert!(program.evaluate(&[1_u64; 3], &mut scratch[offset..]).is_ok());
    }
}

#[test]
fn a_sample_or_scratch_of_the_wrong_size_is_refused() {
    let compiled = Compiled::new(&metrics(), "IPC").unwrap();
    let evaluate =
        |counts: &[u64], size| compiled.program().evaluate(counts, &mut vec![0; size]).err();
    assert_eq!(evaluate(&[1], 64), Some(EvaluateError::WrongCounts { needed: 2 }));
    assert_eq!(evaluate(&[1, 2], 8), Some(EvaluateError::OutOfMemory { needed: 32 }));
}

#[test]
fn scaled_counts_are_scaled_and_absent_ones_are_named() {
    let compiled = Compiled::new(&metrics(), "IPC").unwrap();
    let ipc = |cycles| {
        let counts = [Count::timed(100, 30, 10), cycles];
        compiled.program().evaluate(&counts, &mut [0; 64]).unwrap().get(0).unwrap().get()
    };
    assert_eq!(ipc(Count::Measured(200)), Ok(1.5));
    assert_eq!(ipc(Count::Absent(Absence::NoPmu)), Err(Undefined::Absent { slot: 1 }));
}

#[test]
fn without_thresholds_their_events_are_not_asked_for() {
    let (metrics, mut memory) = (metrics(), [0; 4096]);
    let program = Compiler::new(&metrics).thresholds(false).compile("CPI", &mut memory).unwrap();
    assert!(program.slots().map(|slot| slot.name()).eq(["instructions", "cycles"]));
    assert_eq!(program.output(0).unwrap().threshold_register(), None);
}

#[test]
fn a_truncated_program_is_refused_and_a_damaged_one_does_not_panic() {
    let Compiled(bytes) = Compiled::new(&metrics(), "all").unwrap();
    let mut refused = 0;
    // The smaller changes make other valid codes and registers, and with them cycles.
    let changes = [0xff, 0x20, 0x08, 0x04, 0x01];
    for (place, change) in (0..bytes.len()).flat_map(|place| changes.map(|bits| (place, bits))) {
        assert!(Program::from_bytes(&bytes[..place]).is_err());
        let mut damaged = bytes.clone();
        damaged[place] ^= change;
        let run = Program::from_bytes(&damaged).and_then(|program| {
            let mut scratch = [0; 1024];
            let _ = format!("{:?}", program.slots().zip(program.outputs()).collect::<Vec<_>>());
            for output in program.outputs() {
                program.needs(&output, &mut scratch)?.count();
            }
            let mut memory = [0; 8192];
            let _ = Batch::new(program, &mut memory)
                .map(|mut batch| batch.evaluate(&mut [[1.0; 16]; 7], &mut [[0.0; 16]; 3]).is_ok());
            program.evaluate(&[1_u64; 7], &mut scratch)?.numbers().count();
            Ok(program.evaluate(&[None::<u64>; 7], &mut scratch)?.iter().count())
        });
        refused += usize::from(run == Err(EvaluateError::Malformed));
    }
    assert!(refused > 100, "{refused}");
}
