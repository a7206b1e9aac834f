//! Where a failure's evidence is shown.

use truecount_results::{Evidence, MsrWrite, SurveyedEvent, write};

use crate::*;

/// `pmc2` counts double on both CPUs. Their package, core and thread are not known.
fn with_evidence() -> Verification {
    let mut run = made_up(2, |_, _, counter| if counter == 2 { 2.0 } else { 1.0 });
    for check in run.checks.iter_mut().filter(|check| check.verdict == Verdict::Fail) {
        let mut evidence = Evidence::default();
        evidence.apic_id = check.cpu.map(|cpu| 2 * cpu);
        evidence.workload = Some("<loop>\x1b".into());
        evidence.msrs = vec![MsrWrite::new(0x188, 0x4200c0)];
        evidence.repeat = Some(format!("checks={}", check.name));
        check.evidence = Some(Box::new(evidence));
    }
    run
}

fn failures(run: &Verification) -> String {
    let mut out = Vec::new();
    write::failures(&mut out, run, None).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn the_table_has_what_is_known_of_the_first_failure_of_a_diagnosis() {
    let table = table(&with_evidence());
    let start = r"pmc2 counts 2.000 times the other counters on every CPU.
  instructions on cpu0.pmc2, the first of 6 failures: saw 4
  APIC ID 0, workload <loop>\u{1b}
  MSR writes: IA32_PERFEVTSEL2 (0x188) = 0x4200c0
  To repeat it: checks=instructions

";
    assert!(table.starts_with(start) && table.matches("APIC ID").count() == 1, "{table}");
}

#[test]
fn the_list_of_failures_has_the_evidence_of_each_row() {
    let table = failures(&with_evidence());
    assert_eq!(rows(&table, "To repeat it").len(), 3, "{table}");
    assert_eq!(table.matches("the first of 2 failures").count(), 3);
}

#[test]
fn the_list_of_failures_names_every_cpu() {
    let run = made_up(64, |_, cpu, counter| if counter == 2 && cpu % 2 == 0 { 2.0 } else { 1.0 });
    assert!(!table(&run).contains(",60,62 pmc2"));
    assert_eq!(failures(&run).matches(",60,62 pmc2").count(), 3);
}

#[test]
fn each_test_case_has_its_own() {
    let ktap = written(Format::Ktap, &with_evidence());
    let details = rows(&ktap, "# (cpu1.pmc2.branches) ");
    let expected = [
        "branches_slope = 2",
        "APIC ID = 2",
        r"workload = <loop>\u{1b}",
        "wrote IA32_PERFEVTSEL2 (0x188) = 0x4200c0",
        "repeat = checks=branches",
        "saw 2",
    ];
    assert_eq!(details, expected.map(|detail| format!("# (cpu1.pmc2.branches) {detail}")));
    #[cfg(feature = "junit")]
    assert_eq!(written(Format::Junit, &with_evidence()).matches("APIC ID = 2").count(), 3);
}

#[test]
fn a_surveyed_event_has_its_own() {
    let mut run = with_evidence();
    run.events =
        run.checks[..12].iter().map(|check| SurveyedEvent::new(check, None, &[])).collect();
    run.checks.clear();
    assert_eq!(table(&run).matches("APIC ID 0").count(), 1);
    let failures = failures(&run);
    assert!(failures.matches("APIC ID 0").count() == 3 && !failures.contains(" pass\n"));
    #[cfg(feature = "html")]
    assert_eq!(page(&run).matches("APIC ID 0").count(), 3);
}

#[test]
#[cfg(feature = "html")]
fn a_card_says_whose_evidence_it_has_and_its_plot_names_the_workload() {
    let page = page(&with_evidence());
    assert_eq!(page.matches("are of the first of 2, on cpu0.pmc2.").count(), 3);
    assert!(page.contains(r">branches in &lt;loop&gt;\u{1b}<") && !page.contains("<loop>"));
    assert!(!page.contains("package") && !page.contains("APIC ID 2"));
}
