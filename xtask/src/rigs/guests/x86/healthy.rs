//! Healthy processors, on which nothing may fail.

use anyhow::{Result, ensure};

use super::{Boot, Case, HYBRID, Printed, VERIFY, boot, guest, named, outcome, perf, plans, title};
use crate::emulate::ModelOptions;
use crate::guest::KernelVersion::{self, Newest, Stable};
use crate::guest::Program;
use crate::rigs::outcome::none;
use crate::rigs::wrong_events::many_pass;

const PROCESSORS: [&str; 5] = ["haswell", "skylake", "sapphirerapids", "amdzen4", HYBRID];

/// What the kernel says when a PMU does not behave as its driver expects, in lower case.
const COMPLAINTS: [&str; 9] = [
    "unchecked msr",
    "warning:",
    "call trace",
    "nmi received for unknown",
    "irq loop stuck",
    "broken pmu",
    "broken bios",
    "hw-pmu resources",
    "no pmu driver",
];

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for cpu in PROCESSORS {
        cases.extend([Stable, Newest].into_iter().flat_map(|version| on(cpu, version)));
    }
    cases.extend(["sapphirerapids", "amdzen4"].map(at_default_sizes));
    cases
}

/// The cases of one boot. They run in this order, so the kernel's log covers the others.
fn on(cpu: &'static str, version: KernelVersion) -> Vec<Case> {
    let boot = Boot::new(if cpu == HYBRID { 200 } else { 110 }, move || {
        let mut guest = guest(&named(cpu), version)?;
        perf::equip(&mut guest)?;
        guest.add_built(Program::Agreement)?;
        Ok(guest)
    });
    let title = title(cpu, version);
    let is_quick = (cpu, version) == ("sapphirerapids", Stable);
    let verify = |watchdog, setting| {
        let claim = format!("{title}: verify passes with the watchdog {watchdog}");
        let script = format!("sysctl -qw kernel.nmi_watchdog={setting} && {VERIFY} -a");
        boot.case(claim, script, move |printed| passes(printed, cpu))
    };
    let mut cases = vec![verify("on", 1).quick_if(is_quick), verify("off", 0)];
    // perf's timer interrupts the loop every 20 µs, and each return from it is a branch. Without
    // a filter, that spoils every attempt. Retries stay on, since a context switch empties the stack.
    cases.push(boot.case(
        format!("{title}: lbr passes under frequent interrupts"),
        "perf record -q -e cpu-clock:u -c 20000 -o /dev/null -- \
         truecount verify lbr --multiplier 30000 -r 2 --format json",
        |printed| outcome(printed, 0)?.passes(&["lbr"]),
    ));
    for (core, profile) in cpu.split('+').enumerate() {
        let title = if cpu == HYBRID { format!("{title}, cpu{core}") } else { title.clone() };
        cases.extend(
            perf::cases(&boot, &title, (core, profile), version)
                .map(|case| case.quick_if(is_quick)),
        );
        cases.extend(plans::cases(&boot, &title, core, cpu));
        cases.push(boot.case(
            format!(
                "{title}: Meter reads by RDPMC, with an exact slope, across switches and forks"
            ),
            format!("taskset -c {core} library-tests hardware::a_meter"),
            |printed| printed.says("5 passed; 0 failed; 0 ignored"),
        ));
    }
    let agree = boot.case(
        format!("{title}: Meter, stat and plan agree, also under multiplexing"),
        "sysctl -qw kernel.nmi_watchdog=1; TRUECOUNT=truecount agreement --test-threads 1",
        |printed| printed.says("3 passed; 0 failed; 1 ignored"),
    );
    cases.push(agree.quick_if(is_quick));
    let claim = format!("{title}: the kernel has no complaint about the PMU");
    cases.push(boot.case(claim, "dmesg", has_no_complaint).quick_if(is_quick));
    cases
}

fn at_default_sizes(cpu: &'static str) -> Case {
    let machine = ModelOptions { noise: Some(1), tlb_entries: None, ..named(cpu) };
    boot(300, machine).case(
        format!("{}: verify passes at its default sizes, with noise", title(cpu, Stable)),
        "truecount verify -r 2 --format json",
        move |printed| passes(printed, cpu),
    )
}

/// Every check passes, but for those that the processor has nothing for.
fn passes(printed: &Printed, cpu: &str) -> Result<()> {
    let lacks: &[&str] = match cpu {
        "amdzen4" => {
            &["agreement", "tlb-miss-cost", "fixed-counters", "tsx", "offcore", "perf-metrics"]
        }
        // No general counter there counts reference cycles at the fixed one's rate.
        "haswell" | "skylake" => &["agreement", "perf-metrics"],
        HYBRID => &["tsx", "perf-metrics"],
        _ => &[],
    };
    let outcome = outcome(printed, 0)?;
    outcome.is_clean()?;
    outcome.passes(&["instructions", "cycles", "lbr", "capacity", "multiplexing"])?;
    many_pass(&outcome, cpu)?;
    let unverified = outcome.checks.iter().filter(|check| !check.passes_or_cannot_be_caused());
    none(unverified.filter(|check| !lacks.contains(&check.name.as_str())))
}

fn has_no_complaint(printed: &Printed) -> Result<()> {
    ensure!(printed.says("Intel PMU driver.").or(printed.says("AMD PMU driver.")).is_ok());
    printed.says("NMI watchdog: Enabled")?;
    let log = printed.stdout.to_lowercase();
    let complaint = COMPLAINTS.into_iter().find(|words| log.contains(words));
    ensure!(complaint.is_none(), "the kernel says {complaint:?}");
    ensure!(printed.misuses.is_empty(), "the kernel {:?}", printed.misuses);
    Ok(())
}
