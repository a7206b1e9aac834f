//! What is concluded from made-up failures.

use crate::*;

fn texts(run: &Verification) -> Vec<String> {
    let diagnoses = run.diagnoses();
    let diagnosed: usize = diagnoses.iter().map(|diagnosis| diagnosis.failures.len()).sum();
    assert_eq!(diagnosed, run.with(Verdict::Fail).count());
    diagnoses.into_iter().map(|diagnosis| diagnosis.text).collect()
}

/// The diagnoses of one CPU whose `pmc2` is off by a factor in each of the three checks.
fn of_pmc2([instructions, branches, misses]: [f64; 3]) -> Vec<String> {
    texts(&made_up(1, |name, _, counter| match (name, counter) {
        ("instructions", 2) => instructions,
        ("branches", 2) => branches,
        (_, 2) => misses,
        _ => 1.0,
    }))
}

#[test]
fn a_common_factor_comes_from_the_exact_checks() {
    assert_eq!(of_pmc2([2.0, 2.0, 2.08]), ["pmc2 counts 2.000 times the other counters on cpu0."]);
    assert_eq!(
        of_pmc2([0.99, 0.99, 1.03]),
        ["pmc2 counts 0.990 times the other counters on cpu0."]
    );
    assert_eq!(of_pmc2([0.0; 3]), ["pmc2 does not count on cpu0."]);
}

#[test]
fn no_factor_is_stated_that_any_check_contradicts() {
    assert_eq!(
        of_pmc2([2.0, 2.02, 2.0]),
        ["pmc2 fails instructions, branches, branch-misses on cpu0."]
    );
    assert_eq!(of_pmc2([2.0, 2.0, 1.0]), ["pmc2 fails instructions, branches on cpu0."]);
    assert_eq!(of_pmc2([1.0, 2.0, 2.0]), ["pmc2 fails branches, branch-misses on cpu0."]);
    assert_eq!(
        of_pmc2([1.0, 0.0, 0.0]),
        ["pmc2 counts in some checks and not at all in others on cpu0."]
    );
}

#[test]
fn neither_a_bent_line_nor_noisy_peers_give_a_factor() {
    let mut bent = made_up(1, |_, _, counter| if counter == 2 { 0.3 } else { 1.0 });
    for check in bent.checks.iter_mut().filter(|check| check.verdict == Verdict::Fail) {
        check.values.insert(format!("{}_r_squared", check.name), Some(0.75));
    }
    assert_eq!(bent.diagnoses()[0].ratio, None);
    let checks = [1.0, 0.95, 2.0, 1.05].into_iter().zip(0..);
    bent.checks = checks.map(|(factor, it)| check("branch-misses", 0, Some(it), factor)).collect();
    assert_eq!(texts(&bent), ["pmc2 fails branch-misses on cpu0."]);
}

#[test]
fn counters_that_failed_are_no_baseline() {
    let run = made_up(1, |_, _, counter| if counter < 3 { 2.0 } else { 1.0 });
    assert_eq!(texts(&run), ["pmc0-2 count 2.000 times the other counters on cpu0."]);
    let all = "The whole PMU is wrong on every CPU: pmc0-3 count 2.000 times the known answer of \
               instructions, branches.";
    assert_eq!(texts(&made_up(2, |_, _, _| 2.0)), [all]);
}

#[test]
fn a_wrong_core_is_compared_with_the_others() {
    let run = made_up(8, |_, cpu, _| if cpu == 5 { 2.0 } else { 1.0 });
    let core =
        "The whole PMU is wrong on cpu5: pmc0-3 count 2.000 times as much as on the other CPUs.";
    assert_eq!(texts(&run), [core]);
    let run = made_up(8, |_, cpu, counter| if cpu == 5 { f64::from(2 + counter) } else { 1.0 });
    assert_eq!(texts(&run), ["The whole PMU is wrong on cpu5."]);
}

#[test]
fn without_a_counter_the_event_or_the_feature_is_blamed() {
    let checks = vec![
        check("instructions", 0, None, 1.0),
        check("branches", 0, None, 2.0),
        check("branch-misses", 0, None, 9.0),
        Check { cpu: Some(0), ..Check::new("cmask", Verdict::Fail) },
    ];
    let expected = [
        "The event branches counts 2.000 times the known answer on cpu0.",
        "The event branch-misses is wrong on cpu0.",
        "The check cmask fails on cpu0.",
    ];
    assert_eq!(texts(&Verification::new(MachineInfo::default(), checks)), expected);
}

#[test]
fn the_rarer_fault_comes_first_and_noise_splits_neither() {
    let run = made_up(128, |_, cpu, counter| match (cpu, counter) {
        (..64, 2) => 2.0 + f64::from(cpu % 7) * 3e-5,
        (9, 0) => 0.0,
        _ => 1.0,
    });
    let double = "pmc2 counts 2.000 times the other counters on cpu0-63.";
    assert_eq!(texts(&run), ["pmc0 does not count on cpu9.", double]);
}

#[test]
fn a_factor_is_claimed_only_for_the_cpus_that_have_figures() {
    let mut run = made_up(64, |_, _, counter| if counter == 2 { 2.0 } else { 1.0 });
    run.checks.iter_mut().filter(|check| check.cpu != Some(0)).for_each(drop_figures);
    let text = "pmc2 counts 2.000 times the other counters on cpu0. The same checks fail on \
                cpu1-63, for which there are no figures.";
    assert_eq!(texts(&run), [text]);
    assert_eq!(
        rows(&table(&run), "branches cpu0-63 pmc2"),
        ["branches cpu0-63 pmc2 branches FAIL saw 2"]
    );
}

#[test]
fn a_different_fault_on_each_cpu_still_makes_a_short_table() {
    let run = made_up(
        200,
        |_, cpu, counter| if counter == 2 { 2.0 * 1.02_f64.powi(cpu as i32) } else { 1.0 },
    );
    assert_eq!(texts(&run).len(), 200);
    let table = table(&run);
    assert!(table.lines().count() < 100 && table.contains("first 8 of 200 diagnoses"), "{table}");
}
