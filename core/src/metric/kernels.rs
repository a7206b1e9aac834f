//! The loops that compute a program's steps for one sample.
//!
//! Loads limit their speed. Only divisions are computed in pairs, since for the other operators
//! gathering a pair's operands costs what the pair saves.
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use core::cell::Cell;

use super::Operator;
use super::format::{Run, Step};
use super::fusion::Fusion;

/// Registers are cells because a run's results are in the same table as its operands.
type Registers = [Cell<f64>];

/// Whether one instruction computes two numbers, as on every common 64-bit host.
pub(super) const VECTORS: bool = cfg!(any(target_feature = "sse2", target_feature = "neon"));

/// Computes every step, whose registers are the last ones. It fails on a damaged program, and may
/// leave any value in the register of a fusion's first step.
///
/// It is kept out of line and takes only what it needs, so that its loops spill nothing.
#[inline(never)]
pub(super) fn compute(runs: &[Run], mut steps: &[Step], registers: &mut [f64]) -> Option<()> {
    let registers = Cell::from_mut(registers).as_slice_of_cells();
    let mut results = registers.get(registers.len().checked_sub(steps.len())?..)?;
    for run in runs {
        // With both tables at one length, one bounds check serves both.
        results = results.get(..steps.len())?;
        let results = results.split_off(..run.steps.get())?;
        let steps = steps.split_off(..results.len())?;
        // Common operators get loops of their own. The rare ones share a loop to save code, and
        // in firmware, which has no vectors, so do those of the second list.
        macro_rules! dispatch {
            ($($operator:ident)*; $($on_hosts:ident)*; $($fusion:ident)*) => {
                match run.code.get() {
                    $(code if code == Operator::$operator as usize => {
                        plain(Operator::$operator, steps, registers, results)
                    })*
                    $(code if VECTORS && code == Operator::$on_hosts as usize => {
                        plain(Operator::$on_hosts, steps, registers, results)
                    })*
                    $(code if code == Fusion::$fusion.code => {
                        fused(Fusion::$fusion, steps, registers, results)
                    })*
                    rare => singly(Operator::from_code(rare)?, steps, registers, results),
                }
            };
        }
        dispatch!(Add Subtract Multiply Divide; Min Max Less Given;
            SCALED_RATIO SUM WEIGHTED_SUM CONDITIONAL)?;
    }
    steps.is_empty().then_some(())
}

#[inline(always)]
fn plain(
    operator: Operator,
    mut steps: &[Step],
    registers: &Registers,
    mut results: &Registers,
) -> Option<()> {
    if VECTORS && matches!(operator, Operator::Divide) {
        let (step_pairs, result_pairs);
        (step_pairs, steps) = steps.as_chunks();
        (result_pairs, results) = results.as_chunks();
        for ([one, two], [first, second]) in step_pairs.iter().zip(result_pairs) {
            let ([a, b], [c, d]) = (read(one, registers)?, read(two, registers)?);
            first.set(operator.apply(a, b));
            second.set(operator.apply(c, d));
        }
    }
    singly(operator, steps, registers, results)
}

#[inline(always)]
fn singly(
    operator: Operator,
    steps: &[Step],
    registers: &Registers,
    results: &Registers,
) -> Option<()> {
    for (step, result) in steps.iter().zip(results) {
        let [a, b] = read(step, registers)?;
        result.set(operator.apply(a, b));
    }
    Some(())
}

#[inline(always)]
fn fused(fusion: Fusion, steps: &[Step], registers: &Registers, results: &Registers) -> Option<()> {
    let (mut steps, mut results) = (steps.as_chunks().0, results.as_chunks().0);
    if VECTORS && matches!(fusion.operators, [_, Operator::Divide]) {
        let (step_pairs, result_pairs);
        (step_pairs, steps) = steps.as_chunks();
        (result_pairs, results) = results.as_chunks();
        for ([one, two], [[_, first], [unused, second]]) in step_pairs.iter().zip(result_pairs) {
            let [a, b, c] = read_fused(fusion, one, registers)?;
            let [d, e, f] = read_fused(fusion, two, registers)?;
            // The compiler pairs two divisions only if their results are stored side by side.
            first.set(fusion.apply(a, b, c));
            unused.set(fusion.apply(d, e, f));
            second.set(unused.get());
        }
    }
    for (steps, [_, result]) in steps.iter().zip(results) {
        let [a, b, c] = read_fused(fusion, steps, registers)?;
        result.set(fusion.apply(a, b, c));
    }
    Some(())
}

/// The step is borrowed, since a copy is one wide load that costs more to take apart.
#[inline(always)]
fn read([a, b]: &Step, registers: &Registers) -> Option<[f64; 2]> {
    Some([registers.get(a.get())?.get(), registers.get(b.get())?.get()])
}

/// The operands for [`Fusion::apply`].
#[inline(always)]
fn read_fused(fusion: Fusion, steps: &[Step; 2], registers: &Registers) -> Option<[f64; 3]> {
    let [first, [left, right]] = steps;
    let [a, b] = read(first, registers)?;
    Some([a, b, registers.get(if fusion.side == 0 { right } else { left }.get())?.get()])
}
