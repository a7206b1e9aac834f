//! Programs on both sides of each size at which the scheduler or the evaluator changes its way.

use truecount_core::metric::{Metric, Undefined, Value};

use crate::Compiled;

type Formula = fn(f64, f64, f64) -> f64;

/// The shapes that are fused or paired, and their mirror images, which are not.
const SHAPES: [(&str, Formula); 8] = [
    ("A / B + 0 * C", |a, b, c| a / b + 0.0 * c),
    ("A * B / C", |a, b, c| a * b / c),
    ("A / (B * C)", |a, b, c| a / (b * c)),
    ("A + B + C", |a, b, c| a + b + c),
    ("A + (B + C)", |a, b, c| a + (b + c)),
    ("A + B * C", |a, b, c| a + b * c),
    ("A * B + C", |a, b, c| a * b + c),
    ("A if B > 0.5 else C", |a, b, c| if b > 0.5 { a } else { c }),
];

fn compile(formulas: &[String]) -> Compiled {
    let names: Vec<_> = (0..formulas.len()).map(|index| format!("m{index}")).collect();
    let metrics: Vec<_> = names.iter().zip(formulas).map(|(n, f)| Metric::new(n, f)).collect();
    Compiled::new(&metrics, "all").unwrap()
}

/// Numbers whose sums and products are all rounded.
fn count(slot: usize) -> f64 {
    1.0 / (1.1 + (slot * 7 % 11) as f64 / 3.0)
}

/// Counts are loaded in blocks of eight, and divisions are computed in pairs.
#[test]
fn runs_of_any_length_give_each_value_and_name_each_absent_count() {
    for (shape, formula) in SHAPES {
        for length in 1..=17 {
            let formula_at = |first: usize| {
                let event = |offset| format!("e{}", first + offset);
                shape.replace('A', &event(0)).replace('B', &event(1)).replace('C', &event(2))
            };
            let compiled = compile(&Vec::from_iter((0..length).map(formula_at)));
            let program = compiled.program();
            // One scratch serves every sample, so each finds what the last one left.
            let mut scratch = vec![0; program.scratch_bytes()];
            // The last sample lacks nothing.
            for absent in 0..=length + 2 {
                let sample = (0..length + 2).map(|slot| (slot != absent).then(|| count(slot)));
                let values = program.evaluate(&Vec::from_iter(sample), &mut scratch).unwrap();
                let expected = (0..length).map(|at| match (at..at + 3).contains(&absent) {
                    true => Err(Undefined::Absent { slot: absent }),
                    false => Ok(formula(count(at), count(at + 1), count(at + 2))),
                });
                assert!(values.iter().map(Value::get).eq(expected), "{shape}, {length}, {absent}");
            }
        }
    }
}

#[test]
fn infinite_counts_whose_sum_is_not_a_number_are_not_absent() {
    let compiled = compile(&Vec::from_iter((0..8).map(|slot| format!("1 / e{slot}"))));
    let mut counts = [f64::INFINITY; 8];
    counts[4..].fill(f64::NEG_INFINITY);
    let mut scratch = vec![0; compiled.program().scratch_bytes()];
    let values = compiled.program().evaluate(&counts, &mut scratch).unwrap();
    assert!(values.iter().all(|value| value.get() == Ok(0.0)));
}

/// A step may join only the latest 32 runs of its operator.
#[test]
fn short_formulas_join_the_runs_of_a_chain_of_any_length() {
    for links in 28..40 {
        let chain = format!("{}a{}", "(".repeat(links), " / b - a)".repeat(links));
        let short = (2..100).map(|number| format!("a / {number} - b"));
        let compiled = compile(&Vec::from_iter([chain].into_iter().chain(short)));
        let (a, b) = (count(1), count(2));
        let chain = (0..links).fold(a, |value, _| value / b - a);
        let short = (2..100).map(|number| a / f64::from(number) - b);
        let expected: Vec<_> = [chain].into_iter().chain(short).map(Ok).collect();
        assert_eq!(compiled.results(&[("a", a), ("b", b)]), expected);
    }
}

#[test]
fn a_step_that_is_an_output_or_has_two_users_keeps_its_value() {
    let compiled = compile(&["a * b", "a * b / c", "a + b + c", "a + b + a"].map(String::from));
    let results = compiled.results(&[("a", 2.0), ("b", 3.0), ("c", 4.0)]);
    assert_eq!(results, [6.0, 1.5, 9.0, 7.0].map(Ok));
}
