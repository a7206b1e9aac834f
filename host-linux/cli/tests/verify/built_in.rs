use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, hint, thread};

use assert_cmd::assert::Assert;
use truecount_linux::{Cpus, Machine};

use crate::common::*;
use crate::{can_count, could_run, is_unavailable, skip, verify};

const SOFTWARE: &str =
    "verify page-faults breakpoint watchpoint --format json --shrink 10 --sizes 4 -r 1";
/// Two hardware checks, and one of the kernel's own.
const MIXED: &str = "instructions branches page-faults --shrink 10";

fn has_pmu() -> bool {
    Machine::this().cores().next().is_some()
}

#[track_caller]
fn assert_slopes_of_one(ran: Assert) {
    let checks = ran.array("checks");
    assert_eq!(checks.len(), 3);
    let measured = Vec::from_iter(checks.iter().filter(|check| could_run(check)));
    for check in &measured {
        assert_eq!(check["verdict"], "pass", "{check}");
        let slope = &check["values"][format!("{}_slope", check["name"].as_str().unwrap())];
        assert!((slope.as_f64().unwrap() - 1.0).abs() < 1e-3, "{check}");
        assert_eq!(check["points"].as_array().unwrap().len(), 4);
    }
    assert!(measured.is_empty() || ran.try_success().is_ok());
}

#[test]
fn the_kernels_own_events_have_slope_one_twenty_times_running_on_a_busy_machine() {
    let done = AtomicBool::new(false);
    let spin = || {
        while !done.load(Ordering::Relaxed) {
            hint::spin_loop();
        }
    };
    let runs = thread::scope(|scope| {
        for _ in 0..Cpus::allowed().unwrap().len().min(8) {
            scope.spawn(spin);
        }
        let run = |_| truecount(SOFTWARE).assert();
        let runs = scope.spawn(move || Vec::from_iter((0..20).map(run))).join();
        done.store(true, Ordering::Relaxed);
        runs.unwrap()
    });
    runs.into_iter().for_each(assert_slopes_of_one);
}

#[test]
fn an_ordinary_user_gets_the_same_slopes_and_never_a_silent_zero_for_context_switches() {
    let folder = user::folder_after("");
    let as_user = |args| user::as_user(&folder, args).assert();
    assert_slopes_of_one(as_user(SOFTWARE));
    let switches = &as_user("verify context-switches --format json -r 2").array("checks")[0];
    assert_ne!(switches["verdict"], "fail", "{switches}");
}

#[test]
fn hardware_checks_run_and_do_not_fail_on_a_pmu() {
    if !has_pmu() {
        return skip("this machine has no PMU");
    }
    let required = verify(&format!("{MIXED} --require hardware"));
    for check in &required.array("checks")[..2] {
        assert_ne!(check["verdict"], "fail", "{check}");
    }
    if can_count() {
        assert_ne!(required.array("checks")[0]["verdict"], "skip", "{}", required.out());
        // A failure of the other checks is the machine's, so their verdicts are only shown.
        let whole = run("verify --shrink 10", "");
        eprint!("{}", whole.out());
        whole.code(&[0, 1][..]);
    }
}

#[test]
fn hardware_checks_are_skipped_with_the_reason_without_a_pmu() {
    if has_pmu() {
        return skip("this machine has a PMU");
    }
    let required = verify(&format!("{MIXED} --require hardware"));
    assert!(required.array("checks")[..2].iter().all(is_unavailable), "{}", required.out());
    // A check that was named and skipped is not verified, whatever else passed.
    let table = run(&format!("verify {MIXED}"), "").code(3);
    table.stdout(contains("No hardware counter was verified."));
}

#[test]
fn a_required_check_must_have_run_and_passed() {
    if can_count() {
        verify("page-faults --shrink 50 --require page-faults").code(0);
    }
    verify("page-faults --shrink 50 --require watchpoint").code(3);
    verify("page-faults --shrink 50 --require width=48").code(3);
    verify("read-back").code(3);
}

#[test]
fn each_cpu_that_is_asked_for_gets_its_own_rows() {
    let cpus = |args: &str| -> Vec<u32> {
        let checks = verify(&format!("page-faults --shrink 100 -r 1 {args}")).array("checks");
        checks.iter().map(|check| check["cpu"].as_u64().unwrap() as u32).collect()
    };
    let online: Vec<u32> = Machine::this().online().iter().collect();
    assert_eq!(cpus("-a"), online);
    assert_eq!(cpus(&format!("-C {}", online[0])), [online[0]]);
}

#[test]
fn a_failure_gives_a_command_that_fails_in_the_same_way() {
    let ran = verify("page-faults --shrink 100 -r 1 -a --min-slope 2");
    let checks = ran.array("checks");
    let last = checks.last().unwrap();
    if !could_run(last) {
        return;
    }
    let repeat = last["evidence"]["repeat"].as_str().unwrap();
    let again = verify(repeat.strip_prefix("truecount verify ").unwrap()).code(1).array("checks");
    assert_eq!(again.len(), 1);
    for field in ["name", "cpu", "why", "evidence"] {
        assert_eq!(again[0][field], last[field]);
    }
}

#[test]
fn a_listed_board_skips_every_check_and_verifies_nothing() {
    let sysfs = tempfile::tempdir().unwrap();
    for folder in ["class/dmi/id", "devices/virtual/dmi/id"].map(|path| sysfs.path().join(path)) {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("board_name"), "Link Rev 2\n").unwrap();
    }
    let on_boards = |boards| {
        let mut command = truecount("verify page-faults --shrink=100 --format=json --skip-board");
        command.arg(boards).env("SYSFS_PATH", sysfs.path()).assert()
    };
    let listed = on_boards("other, link rev 2").code(3);
    assert_eq!(listed.array("checks")[0]["why"], "the board Link Rev 2 is named in --skip-board");
    on_boards("Link").stdout(contains("--skip-board").not());
}

#[test]
fn a_full_disk_does_not_cost_the_verdicts() {
    let ran = verify("page-faults --shrink 100 -r 1 -o /dev/full");
    let ran = ran.refused("cannot write /dev/full: No space left");
    ran.stdout(contains("VERDICT").and(contains("page-faults")));
}

#[test]
fn the_help_shows_how_a_size_is_written() {
    for args in ["verify -h", "verify --help", "man verify"] {
        run(args, "").stdout(contains("with {n} for the size").and(contains("pages {n}")));
    }
}

#[test]
fn a_usage_error_is_refused_with_its_cause() {
    verify("page-fault").refused("there is no check `page-fault`");
    verify("--require hardwear").refused("there is no check `hardwear`");
    verify("--require general=many").refused("general=N");
    verify("--sizes 2").refused("--sizes 2: expected a whole number from 3 to 100");
    verify("--r2 1.5").refused("expected a number from 0 to 1");
    verify("--multiplier 1000000").refused("name the checks");
    verify("llc --min-slope 2 --max-slope 1").refused("is above --max-slope");
    verify("-C 4000").refused("CPU 4000 is not online");
}
