//! The real image on the model: healthy processors pass, and each injected fault is caught.

mod blame;
mod cores;
mod events;
mod faults;
mod features;
mod healthy;
mod kernels;
mod screens;
mod surveys;

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::case::{self, Case};
use super::outcome::Outcome;
use crate::emulate::{self, Emulator, Engine, ModelOptions};
use crate::tools;

/// Ten times what the longest case runs, so that a hang fails.
const INSTRUCTION_LIMIT: u64 = 2_000_000_000;

/// A case that boots the image with `words` on its command line, and judges the outcome.
fn boot(
    claim: String,
    model: ModelOptions,
    words: &str,
    judge: impl FnOnce(&Outcome) -> Result<()> + Send + 'static,
) -> Case {
    let model = ModelOptions { limit: Some(INSTRUCTION_LIMIT), ..model };
    boot_with(Engine::Unicorn, claim, model, words, judge)
}

/// The image must also end its log and misuse no register.
fn boot_with(
    engine: Engine,
    claim: String,
    model: ModelOptions,
    words: &str,
    judge: impl FnOnce(&Outcome) -> Result<()> + Send + 'static,
) -> Case {
    let words = words.to_owned();
    Case::new(claim, move || {
        let boot = emulator()?.boot(engine, &model, &words)?;
        ensure!(boot.status == 0, "{}", boot.errors.trim());
        let (result, status) = emulator()?.read(&boot.log)?;
        judge(&Outcome::parse(result, status)?)
    })
}

fn emulator() -> Result<&'static Emulator> {
    static BUILT: OnceLock<Result<Emulator>> = OnceLock::new();
    tools::once(&BUILT, Emulator::build)
}

/// A machine whose TLB is small, since overflowing one of real size takes most of a boot.
fn small_tlb() -> ModelOptions {
    ModelOptions { tlb_entries: Some(128), ..ModelOptions::default() }
}

fn named(cpu: &str) -> ModelOptions {
    ModelOptions { cpu: Some(cpu.to_owned()), ..small_tlb() }
}

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        Case::new("the emulator's own unit tests pass", unit_tests),
        Case::new("defmt frames give the text's result in 3/4 of the bytes", both_forms).quick(),
        Case::new(
            "cargo xtask emulate gives verify's status, and says that the PMU is a model",
            task,
        ),
    ];
    cases.extend(healthy::cases());
    cases.extend(blame::cases());
    cases.extend(cores::cases());
    cases.extend(events::cases());
    cases.extend(faults::cases());
    cases.extend(features::cases());
    cases.extend(kernels::cases());
    cases.extend(screens::cases());
    cases.extend(surveys::cases());
    match dumps() {
        Ok(dumps) => cases.extend(dumps.into_iter().map(healthy::dump)),
        Err(error) => cases.push(Case::new("real processors' CPUID dumps pass", || Err(error))),
    }
    cases
}

fn unit_tests() -> Result<()> {
    emulate::program()?;
    let (sh, manifest, build_dir) = (tools::shell()?, emulate::MANIFEST, tools::cache("emulator")?);
    cmd!(sh, "cargo test --quiet --release --manifest-path {manifest} --target-dir {build_dir}")
        .quiet()
        .ignore_stdout()
        .run()?;
    Ok(())
}

fn both_forms() -> Result<()> {
    let boot = |words| emulator()?.boot(Engine::Unicorn, &named("amdzen4"), words);
    let text = boot("checks=branches format=ktap")?.log;
    let frames = boot("checks=branches format=defmt")?.log;
    let result = emulator()?.read(&frames)?;
    ensure!(result.1 == 0 && result == emulator()?.read(&text)?, "the frames give {result:?}");
    ensure!(4 * frames.len() <= 3 * text.len(), "{} bytes, against {}", frames.len(), text.len());
    Ok(())
}

fn task() -> Result<()> {
    let (sh, xtask) = (tools::shell()?, std::env::current_exe()?);
    // Zen has no TSX, so that check is named and skipped.
    let cases = [
        ("--cpu=haswell", 0),
        ("--fault=double:pmc2", 1),
        ("--cpu=no-pmu", 3),
        ("--cpu=amdzen4", 3),
    ];
    for (option, status) in cases {
        let run = cmd!(sh, "{xtask} emulate instructions tsx {option} --format json");
        let output = run.ignore_status().output()?;
        let result: Value = serde_json::from_slice(&output.stdout)?;
        ensure!(output.status.code() == Some(status), "{option} ends with {}", output.status);
        ensure!(result["machine"]["pmu"] == "model", "{result}");
    }
    Ok(())
}

fn dumps() -> Result<Vec<PathBuf>> {
    let folder = case::reference()?.join("cpuid");
    let mut files = tools::shell()?.read_dir(&folder)?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    ensure!(!files.is_empty(), "{} holds no dump", folder.display());
    Ok(files)
}
