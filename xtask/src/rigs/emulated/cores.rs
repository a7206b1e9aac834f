//! Machines with many cores.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use truecount_model::Fault;

use super::{Case, boot_with, emulator, named};
use crate::emulate::{Engine, ModelOptions};
use crate::rigs::outcome::{Outcome, none};

/// The checks that only one core of each package runs take most of a boot.
const SHARE_NOTHING: &str =
    "skip=llc,itlb,dtlb,offcore,known-events,perf-metrics,tlb-miss-cost,programmable-counters";

pub fn machine(cpu: &str, cores: u8, faults: &[&str]) -> ModelOptions {
    let fault = faults.iter().map(ToString::to_string).collect();
    ModelOptions { cores: Some(cores), fault, ..named(cpu) }
}

fn server(cpu: &str, faults: &[&str]) -> ModelOptions {
    ModelOptions { smt: true, packages: Some(2), ..machine(cpu, 8, faults) }
}

pub fn cases() -> Vec<Case> {
    let boot = |claim: &str, model, words, judge: fn(&Outcome) -> Result<()>| {
        boot_with(Engine::Qemu, claim.to_owned(), model, words, judge)
    };
    let mut cases = vec![
        Case::new("one counter of one core fails with evidence that repeats it", one_bad_counter)
            .quick(),
        Case::new("each further core adds under 100 bytes to the log", log_size),
        boot(
            "a fault of every core is reported for each",
            server("skylake", &["dead:pmc1"]),
            SHARE_NOTHING,
            |it| it.blames_only(&[0, 1, 2, 3, 4, 5, 6, 7], "pmc1"),
        ),
        boot(
            "a fault of the first core is not taken for the others'",
            machine("amdzen4", 4, &["lossy:pmc3@0"]),
            SHARE_NOTHING,
            |it| it.blames_only(&[0], "pmc3"),
        ),
        boot(
            "a check that is named runs on every core",
            server("skylake", &[]),
            "checks=llc apic=x2apic format=defmt",
            |it| {
                ensure!(it.cpus_of("llc").len() == 8, "it ran on {:?}", it.cpus_of("llc"));
                it.is_clean()
            },
        ),
        boot(
            "an exhaustive run has every check and figure of every core",
            machine("skylake", 2, &[]),
            "exhaustive=yes",
            |it| {
                ensure!(
                    it.cpus_of("known-events") == [0, 1],
                    "it ran on {:?}",
                    it.cpus_of("known-events")
                );
                none(it.named("cycles").filter(|check| check.value("cycles_slope").is_none()))?;
                it.is_clean()
            },
        ),
    ];
    for cpu in ["sapphirerapids", "amdzen2"] {
        let (claim, model) =
            (format!("nothing fails on eight noisy cores of {cpu}"), server(cpu, &[]));
        cases.push(boot(&claim, ModelOptions { noise: Some(1), ..model }, SHARE_NOTHING, |it| {
            it.exits_with(0)
        }));
    }
    cases.extend(Fault::all().filter(|fault| fault.is_in_a_counter()).map(|fault| {
        let claim = format!("fault {fault} is caught on a core that does not lead");
        let model = machine("skylake", 2, &[&format!("{fault}:pmc1@1")]);
        boot_with(Engine::Qemu, claim, model, SHARE_NOTHING, move |outcome| match fault {
            // Healthy Skylakes are reported not to freeze.
            Fault::NoFreeze => {
                let doubts = outcome.with("inconclusive").map(|check| (&*check.name, check.cpu));
                ensure!(doubts.eq([("freeze", Some(1))]), "`freeze` is not in doubt");
                none(outcome.with("fail"))
            }
            _ => outcome.blames_only(&[1], "pmc1"),
        })
    }));
    cases
}

fn run(model: &ModelOptions, words: &str) -> Result<(Outcome, usize)> {
    let boot = emulator()?.boot(Engine::Qemu, model, words)?;
    ensure!(boot.status == 0, "{}", boot.errors.trim());
    let (result, status) = emulator()?.read(&boot.log)?;
    Ok((Outcome::parse(result, status)?, boot.log.len()))
}

fn one_bad_counter() -> Result<()> {
    let model = server("skylake", &["double:pmc2@7"]);
    let (outcome, _) = run(&model, "skip=known-events,offcore,itlb,dtlb")?;
    outcome.blames_only(&[7], "pmc2")?;
    ensure!(outcome.cpus_of("llc") == [0, 4] && outcome.cpus_of("cmask").len() == 8);

    let failure = outcome.named("cycles").find(|check| check.verdict == "fail");
    let evidence = &failure.context("cycles does not fail")?.evidence;
    let place =
        ["apic_id", "package", "core", "thread", "microcode", "workload"].map(|it| &evidence[it]);
    ensure!(
        json!(place) == json!([7, 1, 1, 1, "0x1", "a loop of dependent multiplies"]),
        "{evidence}"
    );
    let selector = json!({ "address": "0x188", "name": "IA32_PERFEVTSEL2", "value": "0x42003c" });
    let writes = evidence["msrs"].as_array().context("there are no MSRs")?;
    let selectors = writes.iter().filter(|write| write["address"] == "0x188");
    ensure!(selectors.eq([&selector]), "{evidence}");

    let (again, _) = run(&model, evidence["repeat"].as_str().context("there is no command line")?)?;
    none(again.checks.iter().filter(|check| check.name != "cycles" || check.cpu != Some(7)))?;
    again.blames_only(&[7], "pmc2")
}

fn log_size() -> Result<()> {
    let bytes = |cores| run(&machine("skylake", cores, &[]), SHARE_NOTHING).map(|(_, bytes)| bytes);
    let each = (bytes(24)? - bytes(4)?) / 20;
    ensure!(each < 100, "each adds {each}");
    Ok(())
}
