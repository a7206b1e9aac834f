//! Tables that users generated and kept must go on working. Never regenerate the file below.
//!
//! Its four metrics use all 18 operators of version 1:
//!
//! ```text
//! arithmetic  (c + i) * 3 - c / i + c % 7, in 100%, with the threshold arithmetic > 1000
//! choices     min(c, i) + max(c, i) * 10 if c < i else d_ratio(c, i)
//! logic       (c <= i) + (c == i) * 2 + (c != i) * 4 + (c & i) * 8 + (c | i) * 16 + (c ^ i) * 32
//! sources     source_count(c), which is 2
//! ```

use truecount_core::event::{Code, Raw, Ring};
use truecount_core::metric::{EvaluateError, Program, Undefined, Value};
use truecount_core::{Absence, Count};

mod version_1 {
    include!("tables-version-1.rs.in");
}

/// Cycles and instructions, and the four values.
const CASES: [([u64; 2], [f64; 4]); 3] = [
    ([300, 200], [1504.5, 1.5, 28.0, 2.0]),
    ([100, 200], [901.5, 2100.0, 29.0, 2.0]),
    ([0, 10], [30.0, 100.0, 53.0, 2.0]),
];

#[track_caller]
fn assert_values(values: Vec<Value>, expected: [f64; 4]) {
    assert_eq!(Vec::from_iter(values.iter().map(|value| value.get())), expected.map(Ok));
    assert_eq!(values[0].scaled(), Ok(100.0 * expected[0]));
    assert_eq!(values[0].threshold(), Some(expected[0] > 1000.0));
}

#[test]
fn a_program_of_version_1_still_runs_in_the_scratch_that_it_asked_for() {
    let program = Program::from_bytes(version_1::PROGRAM).unwrap();
    assert!(program.slots().map(|slot| slot.name()).eq(version_1::SLOTS));
    assert!(program.outputs().map(|output| output.name()).eq(version_1::METRICS));
    assert!(program.outputs().map(|output| output.unit()).eq(version_1::UNITS));
    let mut scratch = [0; version_1::SCRATCH_BYTES];
    for (counts, expected) in CASES {
        assert_values(program.evaluate(&counts, &mut scratch).unwrap().iter().collect(), expected);
    }
}

#[test]
fn rust_of_version_1_still_compiles_and_gives_the_same_values() {
    for (counts, expected) in CASES {
        assert_values(version_1::evaluate(&counts).to_vec(), expected);
        let mut numbers = [0.0; 4];
        version_1::numbers(&counts.map(|count| count as f64), &mut numbers);
        assert_eq!(numbers, expected);
    }
    let counts = [Count::Measured(9), Count::Measured(1), Count::Absent(Absence::NoCounter)];
    let values = version_1::evaluate(&version_1::sample(&counts));
    assert_eq!(values[0].get(), Err(Undefined::Absent { slot: version_1::slot::INSTRUCTIONS }));

    let offcore = version_1::EVENTS[0];
    assert_eq!(offcore.code, Code::Raw(Raw { config: 0x1b7, config1: 0x3f_803c_8fff }));
    assert_eq!(offcore.counters.general_mask(), 0xf);
    assert!(!offcore.modifiers.counts_in(Ring::Kernel));
}

/// `a + b * ((a + b + c) * b / c) if a else b`, which has all four fusions of version 2.
fn version_2() -> Vec<u8> {
    let header = [3, 0, 4, 8, 1, 4];
    let slots = [0, 0, 1, 1, 1, 0, 1, 2, 2, 2, 0, 2, 3, 3, 3];
    let runs = [33, 2, 32, 2, 34, 2, 35, 2];
    let steps = [0, 1, 3, 2, 4, 1, 5, 2, 1, 6, 0, 7, 8, 0, 9, 1];
    let output = [10, u32::MAX, 0, 0x3ff0_0000, 0, 3, 4, 4, 4, 4, 4];
    let words = [&header[..], &slots, &runs, &steps, &output].concat();
    let tables = words.into_iter().flat_map(u32::to_le_bytes);
    b"tcm\x02".iter().copied().chain(tables).chain(*b"abcm").collect()
}

#[test]
fn a_program_of_version_2_still_runs_in_the_scratch_that_it_asked_for() {
    let (bytes, mut scratch) = (version_2(), [0; 96]);
    let program = Program::from_bytes(&bytes).unwrap();
    for (counts, expected) in [([1_u64, 3, 2], 28.0), ([0, 3, 2], 3.0)] {
        let values = program.evaluate(&counts, &mut scratch).unwrap();
        assert_eq!(values.get(0).unwrap().get(), Ok(expected));
    }
}

#[test]
fn a_program_of_an_unknown_version_is_refused() {
    let mut bytes = version_2();
    for version in [0, 3] {
        bytes[3] = version;
        assert_eq!(Program::from_bytes(&bytes).err(), Some(EvaluateError::Malformed));
    }
}
