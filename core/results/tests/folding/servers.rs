//! Results of up to 512 cores.

use truecount_core::log::checksum;
use truecount_results::{Comparison, Requirement, serial_log};

use crate::*;

const HEALTHY: &str = include_str!("healthy.ktap");
const DOUBLE: &str = include_str!("double-pmc2.ktap");
const DIAGNOSIS: &str = "pmc2 counts 2.000 times the other counters on cpu137.";

/// The logs' core, copied to each CPU.
fn server(cpus: u32, is_bad: impl Fn(u32) -> bool) -> Verification {
    let [healthy, double] = [HEALTHY, DOUBLE].map(|log| serial_log::read(log.as_bytes()).unwrap());
    let checks = (0..cpus).flat_map(|cpu| {
        let core = if is_bad(cpu) { &double } else { &healthy };
        core.checks.iter().map(move |check| Check { cpu: Some(cpu), ..check.clone() })
    });
    Verification::new(healthy.machine.clone(), checks.collect())
}

#[track_caller]
fn assert_fits(run: &Verification, diagnosis: &str, location: &str) -> String {
    let table = table(run);
    assert!(table.lines().count() < 100 && table.len() < 20_000, "{table}");
    assert_eq!(table.lines().next(), Some(diagnosis));
    let first_screen = Vec::from_iter(table.lines().take(24)).join("\n");
    let first_row = format!("instructions {location} instructions FAIL expected slope 2");
    assert_eq!(rows(&first_screen, &first_row).len(), 1, "{table}");
    #[cfg(feature = "html")]
    {
        let page = page(run);
        assert!(page.len() < 2_000_000, "{} bytes", page.len());
        assert!(page.split("<h2>").next().unwrap().contains(diagnosis));
    }
    table
}

#[test]
fn one_bad_counter_of_512_cores_is_on_the_first_screen() {
    let mut run = server(512, |cpu| cpu == 137);
    // A run at the default sizes has 50 points in each series.
    for check in run.checks.iter_mut().filter(|check| matches!(check.cpu, Some(0 | 137))) {
        check.points = check.points.iter().copied().cycle().take(50).collect();
    }
    let table = assert_fits(&run, DIAGNOSIS, "cpu137.pmc2");
    let others = "branches cpu0-511 pmc0-7 branches pass except cpu137.pmc2; slope 1,";
    assert_eq!(rows(&table, others).len(), 1, "{table}");
    assert_eq!(
        rows(&table, "llc cpu137.pmc2 cache-misses pass unlike the others; slope 2").len(),
        1
    );
    for check in run.checks.iter().filter(|check| check.cpu == Some(0)) {
        let last_part = check.event.iter().flat_map(|event| event.rsplit('.')).next();
        assert!(table.contains(last_part.unwrap_or(&check.name)), "{check:?}");
    }
}

#[test]
fn a_counter_that_is_bad_on_every_core_is_one_row_for_each_check() {
    let diagnosis = "pmc2 counts 2.000 times the other counters on every CPU.";
    let table = assert_fits(&server(512, |_| true), diagnosis, "cpu0-511 pmc2");
    assert_eq!(table.matches("FAIL").count(), 6);
}

#[test]
fn a_row_names_only_the_cpus_that_have_its_result() {
    let mut run = server(512, |cpu| cpu == 137);
    let is_full = |check: &Check| matches!(check.cpu, Some(0 | 256));
    let shared = ["llc", "itlb", "dtlb", "known-events"];
    run.checks.retain(|check| is_full(check) || !shared.contains(&&*check.name));
    run.checks.iter_mut().filter(|it| !is_full(it) && it.cpu != Some(137)).for_each(drop_figures);
    let table = assert_fits(&run, DIAGNOSIS, "cpu137.pmc2");
    assert_eq!(rows(&table, "llc ")[0], "llc cpu0,256 pmc0-7 cache-references pass slope 1, r² 1");
    let width = "width cpu0-511 pmc0-7,fixed0-3 pass bits 48; figures of cpu0,137,256";
    assert_eq!(rows(&table, "width "), [width]);
}

#[test]
fn noise_folds_and_hides_no_outlier() {
    let mut run = server(512, |cpu| cpu == 137);
    for (number, check) in run.checks.iter_mut().enumerate() {
        if check.verdict == Verdict::Pass && matches!(&*check.name, "cycles" | "known-events") {
            let is_outlier = check.location() == "cpu300.pmc5";
            let factor = if is_outlier { 1.4 } else { 1.0 + (number % 41) as f64 * 1e-3 };
            check.values.values_mut().flatten().for_each(|value| *value *= factor);
            if number % 53 == 0 && !is_outlier {
                (check.verdict, check.why) = (Verdict::Inconclusive, Some(format!("saw {number}")));
            }
        }
    }
    let table = assert_fits(&run, DIAGNOSIS, "cpu137.pmc2");
    let cycles = rows(&table, "cycles ");
    assert_eq!(cycles.len(), 4, "{table}");
    assert!(cycles[1].starts_with("cycles cpu300.pmc5 cycles pass unlike the others; slope 1.4,"));
    assert!(
        cycles[2].contains(" inconclusive saw ") && cycles[2].contains("others read differently")
    );
    assert!(cycles[3].contains("; slope 1 to 1.04,"), "{}", cycles[3]);
}

#[test]
fn a_version_1_log_of_512_cores_folds() {
    let one_core = include_str!("../serial_logs/version-1.ktap");
    let (header, checks) = one_core.split_at(one_core.find("# running").unwrap());
    let (mut log, mut block, mut results) = (header.to_owned(), Vec::new(), 0);
    for cpu in 0..512 {
        for line in checks.lines().filter(|line| !line.starts_with("1..")) {
            let mut line = line.replace("cpu=0", &format!("cpu={cpu}"));
            if let Some((verdict, rest)) = line.split_once("ok ").filter(|_| !line.starts_with('#'))
            {
                results += 1;
                line = format!("{verdict}ok {results} {}", rest.split_once(' ').unwrap().1);
            }
            if line.starts_with("# sum") {
                line = format!("# sum: {:08x}", checksum(block.iter().map(String::as_str)));
                block.clear();
            } else if !line.starts_with("# running") {
                block.push(line.clone());
            }
            log += &(line + "\n");
        }
    }
    let run = serial_log::read(format!("{log}1..{results}\n").as_bytes()).unwrap();
    assert!(run.complete && run.checks.len() == 4096);
    let table = table(&run);
    assert!(table.starts_with("pmc1 counts 2.000 times the other counters on every CPU.\n"));
    assert_eq!(rows(&table, "branches ").len(), 2, "{table}");
}

#[test]
fn one_healthy_core_keeps_the_figures_of_each_event() {
    let run = server(1, |_| false);
    let row = "known-events cpu0 ARITH.DIV_ACTIVE pass divides_slope 18";
    assert_eq!(rows(&table(&run), "known-events cpu0 ARITH"), [row]);
    #[cfg(feature = "html")]
    assert!(page(&run).contains(">pass ARITH.DIV_ACTIVE</a>"));
}

#[test]
fn the_core_types_of_a_hybrid_are_ranges_and_neither_is_odd() {
    let is_atom = |cpu| cpu >= 8;
    let mut run =
        made_up(64, |name, cpu, _| if name == "branch-misses" && is_atom(cpu) { 1.4 } else { 1.0 });
    run.checks.retain(|it| !is_atom(it.cpu.unwrap()) || it.counter.as_deref() != Some("pmc3"));
    run.machine.set("pmu", "cpu_core");
    (8..64).for_each(|cpu| run.machine.set(&format!("cpu{cpu}.pmu"), "cpu_atom"));
    let table = table(&run);
    assert!(table.starts_with("pmu: cpu_core; cpu8-63.pmu: cpu_atom\n"), "{table}");
    let row = "branch-misses cpu0-7 pmc0-3, cpu8-63 pmc0-2 branch-misses pass slope 0.5 to 0.7";
    assert_eq!(rows(&table, "branch-misses"), [row]);
    #[cfg(feature = "html")]
    assert_eq!(page(&run).matches("cpu_atom").count(), 1);
}

#[test]
fn skips_with_different_causes_stay_apart() {
    let mut run = made_up(4, |_, _, _| 1.0);
    for check in &mut run.checks {
        let counter = check.counter.as_deref().unwrap();
        let cause = if counter == "pmc3" { "it failed" } else { "firmware holds it" };
        (check.verdict, check.why) = (Verdict::Skip, Some(format!("{counter}: {cause}")));
    }
    let expected = [
        "branches cpu0-3 pmc0-2 branches skip firmware holds it",
        "branches cpu0-3 pmc3 branches skip it failed",
    ];
    assert_eq!(rows(&table(&run), "branches "), expected);
}

#[test]
fn a_requirement_that_many_cpus_miss_is_named_once() {
    let mut run =
        made_up(512, |_, cpu, counter| if (cpu, counter) == (137, 2) { 2.0 } else { 1.0 });
    run.require(&[Requirement::General(8)]);
    let unmet =
        ["general=8 (4 verified) on CPUs 0-136,138-511", "general=8 (3 verified) on CPU 137"];
    assert_eq!(run.unmet, unmet);
}

#[test]
fn changes_fold_with_the_regressions_first() {
    let before = made_up(512, |_, _, _| 1.0);
    let mut after = made_up(512, |name, cpu, counter| match (name, counter) {
        ("branches", 2) => 2.0,
        ("branch-misses", _) => 1.02 + if (cpu, counter) == (7, 1) { 0.08 } else { 0.0 },
        _ => 1.0,
    });
    (0..512).for_each(|cpu| after.machine.set(&format!("cpu{cpu}.microcode"), "0x2"));
    let comparison = Comparison::of_checks("old", &before, &after);
    assert_eq!(comparison.judge(&mut after, &[]), Verdict::Fail);
    assert_eq!(comparison.regressions().count(), 512);
    let mut out = Vec::new();
    Format::Table.write_checks(&mut out, &after, Some(&comparison)).unwrap();
    let table = String::from_utf8(out).unwrap();
    let changes = [
        "verdict cpu0-511 pmc2 branches pass fail NO LONGER PASSES",
        "machine cpu0-511 microcode - 0x2",
        "value cpu0-511 pmc2 branches: branches_slope 1 2 +100.00% the largest of 512, on cpu511.pmc2",
        "value cpu0-511 pmc0-3 branch-misses: branch-misses_slope 0.5 0.55 +10.00% the largest of 2048, on cpu7.pmc1",
    ];
    assert_eq!(rows(&table, "")[3..7], changes);
    assert!(table.lines().count() < 24, "{table}");
}
