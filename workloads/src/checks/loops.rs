//! Checks whose workloads stay in registers.

use truecount_core::catalog::Catalog;
use truecount_core::event::Ring;

use crate::arch::LOOP_INSTRUCTIONS;
use crate::workload::{self, CHAIN_LENGTH};
use crate::{Expected, Finding, Options, Session, Stage};

fn empty_loop<'a>(options: &Options, label: &'a str, expected: Expected) -> Stage<'a> {
    Stage::new(label, options.loop_multiplier(), expected, &workload::empty_loop)
}

/// In the empty loop, cycles may equal instructions or branches. In the chain, all three differ.
/// Its iterations are slower, so it has `divisor` times fewer.
fn chain<'a>(session: &Session<'_>, divisor: u64, label: &'a str, expected: Expected) -> Stage<'a> {
    // A longer run fits its line better, but under an operating system is more often preempted.
    let least = if session.pmu.workload_ring() == Ring::Kernel { 10_000 } else { 1000 };
    let of_loop = session.options.loop_multiplier();
    let multiplier = (of_loop / divisor).max(of_loop.min(least));
    Stage::new(label, multiplier, expected, &workload::multiply_chain).of(super::CHAIN)
}

pub(super) fn instructions(session: &mut Session<'_>) -> Result<(), Finding> {
    let event = session.event("instructions")?;
    let [in_loop, in_chain] =
        [0, CHAIN_LENGTH].map(|more| Expected::slope((LOOP_INSTRUCTIONS + more) as f64));
    let stages = [
        empty_loop(&session.options, "instructions", in_loop.starting_near_zero()),
        chain(session, 250, "instructions_chain", in_chain),
    ];
    session.judge_counters(("instructions", event), &stages)
}

pub(super) fn branches(session: &mut Session<'_>) -> Result<(), Finding> {
    let event = session.event("branches")?;
    let stages = [
        empty_loop(&session.options, "branches", Expected::slope(1.0).starting_near_zero()),
        chain(session, 250, "branches_chain", Expected::slope(1.0)),
    ];
    session.judge_counters(("branches", event), &stages)
}

pub(super) fn cycles(session: &mut Session<'_>) -> Result<(), Finding> {
    const ARM_R_SQUARED: f64 = 0.996;
    let event = session.event("cycles")?;
    let steady = |expected: Expected| {
        if cfg!(target_arch = "aarch64") {
            expected.r_squared(ARM_R_SQUARED)
        } else {
            expected.inconclusive_from(ARM_R_SQUARED)
        }
    };
    let multiplies = if cfg!(target_arch = "x86_64") {
        Expected::between(2.0, max_cycles_for_a_multiply(&session.pmu.catalog()))
    } else {
        Expected::growing()
    };
    let multiplies = multiplies.for_each(CHAIN_LENGTH, "multiply");
    // The empty loop runs at half speed while the SMT sibling is busy, so a poor fit there proves
    // nothing. The chain is latency bound, so a sibling hardly slows it.
    let unsteady = steady(Expected::growing()).inconclusive_from(0.0);
    let stages = [
        empty_loop(&session.options, "cycles", unsteady),
        chain(session, 25, "cycles_chain", steady(multiplies)),
    ];
    session.judge_counters(("cycles", event), &stages)
}

/// Allows for a busy SMT sibling, but not for a counter that counts double.
fn max_cycles_for_a_multiply(core: &Catalog) -> f64 {
    f64::from(core.multiply_latency() * 5 / 3)
}

pub(super) fn branch_misses(session: &mut Session<'_>) -> Result<(), Finding> {
    let event = session.event("branch-misses")?;
    let multiplier = session.options.multiplier_or(100_000, 1000);
    let (random, predictable) = (workload::reseeded_branches(), workload::predictable_branches);
    let about_half = Expected::between(0.25, 0.75).for_each(1, "random branch").r_squared(0.9);
    let stages = [
        Stage::new("branch-misses", multiplier, about_half, &random),
        Stage::new("branch-misses_predictable", multiplier, Expected::under(0.01), &predictable)
            .of("predictable branches"),
    ];
    session.judge_counters(("branch-misses", event), &stages)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cores_bound_admits_its_multiply_and_not_twice_that() {
        for core in Catalog::names().flat_map(Catalog::named) {
            let (cycles, most) =
                (f64::from(core.multiply_latency()), max_cycles_for_a_multiply(&core));
            assert!(cycles < most && most < 2.0 * cycles, "{core:?}");
        }
        let most = |cpu| max_cycles_for_a_multiply(&Catalog::named(cpu).next().unwrap());
        assert_eq!(["amdzen6", "pantherlake", "novalake"].map(most), [5.0; 3]);
        assert_eq!(["goldmont", "bonnell"].map(most), [8.0, 20.0]);
    }
}
