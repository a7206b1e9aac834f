//! Compares random formulas with a tree evaluator that shares no code with the compiler.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use truecount_core::metric::{Batch, Program, Register, Undefined, Value};

use crate::{Compiled, metric};

const EVENTS: [&str; 4] = ["a", "b", "c", "d"];
const NUMBERS: [f64; 8] = [0.0, 0.0, 1.0, 2.0, 0.1, 7.5, 1e15, 1e300];
const FUNCTIONS: [&str; 3] = ["min", "max", "d_ratio"];
/// Loosest first.
const LEVELS: [&[&str]; 6] =
    [&["|"], &["^"], &["&"], &["<", ">", "<=", ">=", "==", "!="], &["+", "-"], &["*", "/", "%"]];

#[derive(Clone, Debug)]
enum Tree {
    Number(f64),
    Event(usize),
    /// The metric before this one.
    Earlier,
    Unary(&'static str, Box<Tree>),
    Binary(&'static str, Box<[Tree; 2]>),
    Conditional(Box<[Tree; 3]>),
}

impl Tree {
    /// The text, with brackets only if it binds more loosely than `least`.
    fn text(&self, least: usize, earlier: &str) -> String {
        let (level, text) = match self {
            Self::Number(number) => (8, format!("{number:e}")),
            Self::Event(event) => (8, EVENTS[*event].to_owned()),
            Self::Earlier => (8, earlier.to_owned()),
            Self::Unary(sign, tree) => (7, format!("{sign}{}", tree.text(7, earlier))),
            Self::Binary(name, trees) => {
                let side = |index: usize, least| trees[index].text(least, earlier);
                match LEVELS.iter().position(|level| level.contains(name)) {
                    Some(at) => (at + 1, format!("{} {name} {}", side(0, at + 1), side(1, at + 2))),
                    None => (8, format!("{name}({}, {})", side(0, 0), side(1, 0))),
                }
            }
            Self::Conditional(trees) => {
                let part = |index: usize, least| trees[index].text(least, earlier);
                (0, format!("{} if {} else {}", part(0, 1), part(1, 1), part(2, 0)))
            }
        };
        if level < least { format!("({text})") } else { text }
    }

    fn value(&self, counts: &[f64], earlier: f64) -> f64 {
        let value = |tree: &Self| tree.value(counts, earlier);
        match self {
            Self::Number(number) => *number,
            Self::Event(event) => counts[*event],
            Self::Earlier => earlier,
            Self::Unary("-", tree) => -value(tree),
            Self::Unary(_, tree) => binary("==", value(tree), 0.0),
            Self::Binary(name, trees) => binary(name, value(&trees[0]), value(&trees[1])),
            Self::Conditional(trees) => value(&trees[if value(&trees[1]) == 0.0 { 2 } else { 0 }]),
        }
    }
}

fn binary(name: &str, a: f64, b: f64) -> f64 {
    let is_true = |value: f64| value != 0.0 && !value.is_nan();
    match name {
        "min" if a < b => a,
        "max" if a > b => a,
        "min" | "max" => b,
        "d_ratio" if b == 0.0 => 0.0,
        "&" if a == 0.0 || b == 0.0 => 0.0,
        "|" if is_true(a) || is_true(b) => 1.0,
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        "/" if b == 0.0 => f64::NAN,
        "%" if b.is_infinite() => f64::NAN,
        "%" if a.trunc() % b.trunc() == 0.0 => 0.0,
        "%" => a.trunc() % b.trunc(),
        "/" | "d_ratio" => a / b,
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "&" => 1.0,
        "|" => 0.0,
        "^" => (is_true(a) != is_true(b)).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "==" => (a == b).into(),
        _ => (a != b).into(),
    }
}

fn tree() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![
        2 => select(&NUMBERS).prop_map(Tree::Number),
        4 => (0..EVENTS.len()).prop_map(Tree::Event),
        1 => Just(Tree::Earlier),
    ];
    leaf.prop_recursive(5, 40, 2, |inner| {
        let names = [LEVELS.concat(), ["+", "-", "*", "/"].repeat(3), FUNCTIONS.to_vec()].concat();
        let binary = (select(names), [inner.clone(), inner.clone()]);
        let unary = (select(&["-", "!"]), inner.clone());
        prop_oneof![
            8 => binary.prop_map(|(name, trees)| Tree::Binary(name, trees.into())),
            1 => unary.prop_map(|(sign, tree)| Tree::Unary(sign, tree.into())),
            1 => [inner.clone(), inner.clone(), inner].prop_map(|t| Tree::Conditional(t.into())),
        ]
    })
}

fn compile(trees: &[Tree]) -> Compiled {
    let names: Vec<_> = (0..trees.len()).map(|index| format!("m{index}")).collect();
    let earlier = ["0"].into_iter().chain(names.iter().map(String::as_str));
    let formulas: Vec<_> = trees.iter().zip(earlier).map(|(t, name)| t.text(0, name)).collect();
    let define = |index: usize| metric(&names[index], &formulas[index], |m| m.threshold = "m0 > a");
    let metrics: Vec<_> = (0..trees.len()).map(define).collect();
    Compiled::new(&metrics, "all").unwrap()
}

fn named(counts: [f64; 4]) -> Vec<(&'static str, f64)> {
    EVENTS.into_iter().zip(counts).collect()
}

fn count() -> impl Strategy<Value = f64> {
    prop_oneof![Just(0_u64), 0..4_u64, any::<u64>()].prop_map(|count| count as f64)
}

fn sample_with_gaps() -> impl Strategy<Value = [f64; 4]> {
    prop::array::uniform(prop_oneof![5 => count(), 1 => Just(f64::NAN)])
}

fn bits(result: Result<f64, Undefined>) -> Result<u64, Undefined> {
    result.map(f64::to_bits)
}

/// The program in version 1 of the format, with each step in a run of its own and none fused.
fn as_version_1(program: Program<'_>) -> Compiled {
    let runs = program.registers().filter_map(|register| match register {
        Register::Step(operator, ..) => Some([operator as u32, 1]),
        _ => None,
    });
    let runs: Vec<_> = runs.flatten().flat_map(u32::to_le_bytes).collect();
    let mut bytes = program.as_bytes().to_vec();
    let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    let start = 28 + 20 * word(4) + 8 * word(8);
    bytes.splice(start..start + 8 * word(12), runs);
    bytes.copy_within(16..20, 12);
    bytes[3] = 1;
    Compiled(bytes)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_program_agrees_bit_for_bit_with_a_tree(
        trees in prop::collection::vec(tree(), 1..6),
        counts in prop::array::uniform(count()),
    ) {
        let mut value = 0.0;
        for (tree, result) in trees.iter().zip(compile(&trees).results(&named(counts))) {
            value = tree.value(&counts, value);
            let expected = match value {
                value if value.is_nan() => Err(Undefined::NotANumber),
                value if value.is_infinite() => Err(Undefined::Overflow),
                value => Ok(value),
            };
            prop_assert_eq!(bits(result), bits(expected));
        }
    }

    #[test]
    fn a_metric_is_absent_just_when_a_count_that_it_needs_is(
        trees in prop::collection::vec(tree(), 1..6),
        counts in sample_with_gaps(),
    ) {
        let (compiled, counts) = (compile(&trees), named(counts));
        let is_absent = |name: &String| counts.iter().any(|(n, count)| n == name && count.is_nan());
        for (output, result) in compiled.results(&counts).into_iter().enumerate() {
            let absent: Vec<_> = compiled.needs(output).into_iter().filter(is_absent).collect();
            match result {
                Err(Undefined::Absent { slot }) => prop_assert!(absent.contains(&compiled.slots()[slot])),
                _ => prop_assert!(absent.is_empty()),
            }
        }
    }

    #[test]
    fn a_program_agrees_bit_for_bit_with_its_steps_in_version_1(
        trees in prop::collection::vec(tree(), 1..24),
        samples in prop::collection::vec(sample_with_gaps(), 4),
    ) {
        let compiled = compile(&trees);
        let unfused = as_version_1(compiled.program());
        let whole = |value: Value| (bits(value.get()), value.threshold());
        // One scratch serves every sample, so each finds what the last one left.
        let mut scratch = vec![0; compiled.program().scratch_bytes()];
        for counts in samples.into_iter().map(named) {
            let values = compiled.program().evaluate(&compiled.sample(&counts), &mut scratch);
            let expected = unfused.values(&counts).into_iter().map(whole);
            prop_assert!(values.unwrap().iter().map(whole).eq(expected));
        }
    }

    #[test]
    fn a_batch_agrees_bit_for_bit_with_one_sample_at_a_time(
        trees in prop::collection::vec(tree(), 1..6),
        samples in prop_oneof![
            prop::collection::vec(sample_with_gaps(), 16),
            prop::collection::vec(prop::array::uniform(count()), 16),
        ],
    ) {
        let compiled = compile(&trees);
        let program = compiled.program();
        let samples: [_; 16] = samples.try_into().unwrap();
        let rows = samples.map(|sample| compiled.sample(&named(sample)));
        let column = |slot: usize| rows.each_ref().map(|row| row[slot].unwrap());
        let mut counts: Vec<_> = (0..program.slots().len()).map(column).collect();
        let mut values = vec![[0.0; 16]; trees.len()];
        let mut memory = vec![0xa5; Batch::<16>::enough_memory(&program)];
        let mut batch = Batch::new(program, &mut memory).unwrap();
        let results = batch.evaluate(&mut counts, &mut values).unwrap();
        let whole = |value: Value| (bits(value.get()), value.threshold());
        let alone = samples.map(|sample| compiled.values(&named(sample)));
        for (lane, alone) in alone.iter().enumerate() {
            prop_assert!(results.sample(lane).map(whole).eq(alone.iter().copied().map(whole)));
        }
        for (lane, alone) in alone.iter().enumerate() {
            let numbers = values.iter().map(|column| Some(column[lane]).filter(|n| n.is_finite()));
            prop_assert!(numbers.eq(alone.iter().map(|value| value.get().ok())));
        }
    }

    #[test]
    fn any_text_compiles_or_is_refused_at_a_position_in_it(
        formula in r"(if|else|min\(|aggr_nr\(|duration_time|#clock|[-ae1.@\\=(),!<&é ]){0,12}",
    ) {
        match Compiled::formula(&formula) {
            Ok(compiled) => prop_assert_eq!(compiled.values(&[]).len(), 1),
            Err(error) => prop_assert!(formula.is_char_boundary(error.position().unwrap().1)),
        }
    }
}
