//! Processors with one fault, which the guest is not told of.

use anyhow::{Context, ensure};

use super::{Boot, Case, VERIFY, boot, named, outcome};
use crate::emulate::ModelOptions;
use crate::rigs::outcome::none;

/// A processor, its fault, a check that must fail, and what `doctor` must say.
const IN_COUNTING: [(&str, &str, &str, &str); 11] = [
    ("skylake", "double:pmc2", "capacity", "pmc2 counts double"),
    ("skylake", "dead:pmc1", "capacity", "pmc1 is dead"),
    ("skylake", "crosstalk:pmc1", "capacity", "pmc1 leaks into pmc2"),
    ("skylake", "lossy:fixed0", "instructions", "fixed0 loses 1.0% of its counts"),
    ("sapphirerapids", "double:fixed1", "cycles", "fixed1 counts double"),
    ("sapphirerapids", "wrong-event:pmc7", "capacity", "pmc7 counts the wrong event"),
    ("amdzen4", "stuck:pmc3", "capacity", "pmc3 is stuck"),
    ("skylake", "narrow:pmc0", "branches", "pmc0 drops its upper bits"),
    ("amdzen4", "narrow:pmc4", "capacity", "pmc4 drops its upper bits"),
    ("amdzen4", "ignores-ring:pmc2", "capacity", "pmc2 counts the kernel"),
    ("skylake", "rdpmc-mismatch:pmc0", "branches", "pmc0 reads as pmc1"),
];

/// A fault of Skylake, and a check that must fail. `doctor` does not sample.
const IN_SAMPLING: [(&str, &str); 3] =
    [("no-status:pmc0", "programmable-counters"), ("lost-pmi:pmc0", "lbr"), ("lbr-swapped", "lbr")];

/// The watchdog would keep a counter to itself.
const NO_WATCHDOG: &str = "sysctl -qw kernel.nmi_watchdog=0";

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (cpu, fault, check, cause) in IN_COUNTING {
        let (boot, title) = broken(cpu, fault);
        let both = [fails(&boot, &title, check), names(&boot, &title, cause)];
        cases.extend(both.map(|case| case.quick_if(fault == "double:pmc2")));
    }
    for (fault, check) in IN_SAMPLING {
        let (boot, title) = broken("skylake", fault);
        cases.push(fails(&boot, &title, check));
    }
    // Linux tests a counter at boot, and gives up the whole PMU. No check can run.
    let (boot, title) = broken("skylake", "msr-faults");
    cases.push(names(&boot, &title, "but the kernel does not drive them"));
    cases.push(on_one_of_four());
    cases
}

fn on_one_of_four() -> Case {
    let fault = vec!["double:pmc2@3".to_owned()];
    let machine = ModelOptions { fault, cores: Some(4), smt: true, ..named("skylake") };
    let claim = "skylake with one bad counter on four CPUs: verify -a fails only that CPU";
    boot(200, machine).case(claim, format!("{NO_WATCHDOG}; {VERIFY} -a"), |printed| {
        let outcome = outcome(printed, 0)?;
        ensure!(outcome.cpus_of("llc") == [0] && outcome.cpus_of("capacity") == [0, 1, 2, 3]);
        none(outcome.with("fail").filter(|check| check.cpu != Some(3)))?;
        let failure = outcome.with("fail").find(|check| check.name == "capacity");
        let evidence = &failure.context("capacity does not fail")?.evidence;
        let place = ["apic_id", "package", "core", "thread"].map(|name| evidence[name].as_u64());
        ensure!(place == [3, 0, 1, 1].map(Some), "{evidence}");
        let repeat = "truecount verify -C 3 --repeats 1 --shrink 300 --pages 1024 capacity";
        ensure!(evidence["repeat"] == repeat, "{evidence}");
        outcome.exits_with(1)
    })
}

fn broken(cpu: &str, fault: &str) -> (Boot, String) {
    let machine = ModelOptions { fault: vec![fault.to_owned()], ..named(cpu) };
    (boot(45, machine), format!("{cpu} with fault {fault}"))
}

fn fails(boot: &Boot, title: &str, check: &'static str) -> Case {
    let script = format!("{NO_WATCHDOG}; {VERIFY} {check}");
    boot.case(format!("{title}: verify fails"), script, move |printed| {
        let outcome = outcome(printed, 0)?;
        ensure!(outcome.with("fail").any(|failed| failed.name == check), "{check} does not fail");
        outcome.exits_with(1)
    })
}

fn names(boot: &Boot, title: &str, cause: &'static str) -> Case {
    let script = format!("{NO_WATCHDOG}; truecount doctor");
    boot.case(format!("{title}: doctor names the cause"), script, move |printed| {
        // The table has one such row for each counter that it accuses.
        let accused = printed
            .stdout
            .lines()
            .filter(|row| row.contains(" counters  ") && row.contains(" NO "));
        ensure!(accused.count() <= 1, "more than one counter is accused");
        printed.says(cause)
    })
}
