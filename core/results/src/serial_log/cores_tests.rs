//! Logs of many cores, in which one result stands for several CPUs.

use std::fmt::Write;

use truecount_core::Counter;
use truecount_core::cpu::Topology;
use truecount_core::event::Raw;
use truecount_core::log::{Line, Log, START};
use truecount_core::verdict::{Alike, Figure, Outcome, Report};

use super::*;
use crate::MsrWrite;

type Writer<'a> = Log<&'a mut dyn FnMut(Line<'_>)>;

/// Four CPUs, of which the first passes `width` on pmc0 and gets this verdict on pmc1.
fn log_of(verdict: Verdict, more: impl FnOnce(&mut Writer<'_>)) -> String {
    let mut text = String::new();
    let mut send = |line: Line<'_>| writeln!(text, "{line}").unwrap();
    let mut log: Writer<'_> = Log::start(&mut send);
    log.fact("microcode", "0x1");
    log.fact("cpu3.microcode", "0x2");
    for cpu in 0..4 {
        let mut topology = Topology::new(cpu / 2, 7, cpu % 2);
        topology.apic_id = Some(100 + cpu);
        log.topology(cpu, topology);
    }
    log.set_cpu(Some(0));
    log.starting("width");
    for (index, verdict) in [(0, Verdict::Pass), (1, verdict)] {
        let mut outcome = Outcome::new("width", verdict);
        (outcome.counter, outcome.points) = (Some(Counter::General(index)), &[(1, 2), (2, 4)]);
        outcome.values = const { &[Figure::new("", "width_bits", 48.0)] };
        if verdict == Verdict::Fail {
            (outcome.workload, outcome.code) = (Some("a loop"), Some(Raw::new(0xc0)));
            log.writes([(0x187, u64::MAX)].into_iter());
            log.repeat("sizes=3 checks=width");
        }
        log.outcome(&outcome);
    }
    log.starting_together("width", [1, 2, 3].into_iter());
    more(&mut log);
    log.finish();
    text
}

fn alike(log: &mut Writer<'_>, verdict: Verdict, has_same_figures: bool, cpus: &[u32]) {
    log.alike(&Alike { check: "width", model: 0, verdict, has_same_figures }, cpus.iter().copied());
}

#[test]
fn alike_cpus_get_the_verdicts_but_no_figure_that_they_did_not_measure() {
    let log = log_of(Verdict::Pass, |log| {
        alike(log, Verdict::Pass, true, &[1, 3]);
        alike(log, Verdict::Pass, false, &[2]);
    });
    let result = read(log.as_bytes()).unwrap();
    let seen = result.checks.iter().map(|it| (it.location(), it.values.len(), it.points.len()));
    let expected = [(0, 1, 2), (1, 1, 0), (2, 0, 0), (3, 1, 0)].into_iter().flat_map(
        |(cpu, values, points)| [0, 1].map(|n| (format!("cpu{cpu}.pmc{n}"), values, points)),
    );
    assert_eq!(Vec::from_iter(seen), Vec::from_iter(expected));
    assert_eq!(result.verdict(), Verdict::Pass);
}

#[test]
fn each_cpus_failure_has_its_own_place_microcode_and_command_line() {
    let log = log_of(Verdict::Fail, |log| alike(log, Verdict::Fail, false, &[1, 2, 3]));
    assert!(log.contains("not ok 3 width cpus=1-3 same-as=0\n"), "{log}");
    let result = read(log.as_bytes()).unwrap();
    let evidence =
        Vec::from_iter(result.with(Verdict::Fail).map(|it| it.evidence.clone().unwrap()));
    let last = &evidence[3];
    assert_eq!([last.apic_id, last.package, last.core, last.thread], [103, 1, 7, 1].map(Some));
    assert_eq!([&evidence[2], last].map(|it| it.microcode.as_deref()), ["0x1", "0x2"].map(Some));
    let texts = [&last.workload, &last.code, &last.repeat].map(|text| text.as_deref().unwrap());
    assert_eq!(texts, ["a loop", "rc0", "sizes=3 checks=width cpus=3"]);
    assert_eq!(last.msrs, [MsrWrite::new(0x187, u64::MAX)]);
    assert!(result.with(Verdict::Pass).all(|check| check.evidence.is_none()));
}

#[test]
fn losing_any_line_never_gives_a_pass_or_loses_a_failure() {
    for verdict in [Verdict::Pass, Verdict::Fail] {
        let log = log_of(verdict, |log| alike(log, verdict, true, &[1, 2, 3]));
        for lost in log.lines().skip(2).filter(|line| !line.starts_with("# running")) {
            let result = read(log.replacen(&format!("{lost}\n"), "", 1).as_bytes()).unwrap();
            let expected = if verdict == Verdict::Pass { Verdict::Inconclusive } else { verdict };
            assert_eq!((result.complete, result.verdict()), (false, expected), "{lost}");
        }
    }
}

#[test]
fn a_hang_of_cores_that_run_together_names_the_check_on_each() {
    let log = log_of(Verdict::Pass, |_| {});
    let result = read(log.split("# results").next().unwrap().as_bytes()).unwrap();
    let cpus = result.with(Verdict::Inconclusive).map(|check| check.cpu);
    assert_eq!(Vec::from_iter(cpus), [1, 2, 3].map(Some));
    assert!(result.notes[0].ends_with("while `width` was running on CPUs 1-3."));
}

#[test]
fn a_core_that_could_not_be_started_keeps_the_run_from_passing() {
    let log = log_of(Verdict::Pass, |log| {
        log.set_cpu(Some(4));
        log.outcome(&Outcome::new(START, Verdict::Skip));
    });
    assert_eq!(read(log.as_bytes()).unwrap().unmet, ["start on CPU 4"]);
}

#[test]
fn a_short_log_that_stands_for_too_many_results_is_refused() {
    let all = Vec::from_iter(1..8192);
    let log =
        log_of(Verdict::Pass, |log| (0..200).for_each(|_| alike(log, Verdict::Pass, true, &all)));
    assert!(matches!(read(log.as_bytes()), Err(Error::LongLog(_))));
}

/// Boots of the image on four CPUs of the model, with `pmc1` counting double on the last two. Every
/// later release must read them, so they are never made anew.
#[test]
fn saved_logs_of_version_3_still_open() {
    let text = include_bytes!("../../tests/serial_logs/version-3.ktap");
    for saved in [&text[..], include_bytes!("../../tests/serial_logs/version-3.defmt")] {
        let result = read(saved).unwrap();
        assert_eq!((result.complete, result.checks.len()), (true, 16));
        let failed = result.with(Verdict::Fail).map(|check| {
            let evidence = check.evidence.as_ref().unwrap();
            assert!(evidence.msrs.contains(&MsrWrite::new(0x187, 0x42_00c4)));
            (check.location(), evidence.core, evidence.thread)
        });
        let expected = [("cpu2.pmc1", 0), ("cpu3.pmc1", 1)];
        assert!(failed.eq(expected.map(|(at, thread)| (at.to_owned(), Some(1), Some(thread)))));
    }
}
