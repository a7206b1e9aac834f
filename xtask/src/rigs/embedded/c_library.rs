//! The static library as C programs use it.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tempfile::{NamedTempFile, TempPath};
use xshell::cmd;

use super::kernels;
use crate::ffi::{self, Library};
use crate::rigs::Case;
use crate::{size, tools};

const EXAMPLES: &str = "bare-metal-x86/examples";
const FIRST_RELEASE: &str = "bare-metal-x86/ffi/tests/first_release.c";
const EVALUATE: &str = "bare-metal-x86/ffi/tests/evaluate.c";
const STRICT: [&str; 6] = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Wconversion", "-Werror"];

fn library() -> Result<&'static Library> {
    tools::need(&[("objdump", "binutils"), ("gcc", "gcc")])?;
    Library::shared()
}

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        Case::new("the C header is the generated one", || {
            let is_current = ffi::generate_header()? == tools::shell()?.read_file(ffi::HEADER)?;
            ensure!(is_current, "run `cargo xtask ffi`");
            Ok(())
        })
        .quick(),
        Case::new("the C header keeps every name, number and layout of the first release", || {
            tools::need(&[("gcc", "gcc")])?;
            let (sh, include) = (tools::shell()?, Path::new(ffi::HEADER).with_file_name(""));
            Ok(cmd!(sh, "gcc {STRICT...} -fsyntax-only -I {include} {FIRST_RELEASE}")
                .quiet()
                .run()?)
        })
        .quick(),
        Case::new("the C library needs no symbol, and defines only its own", stands_alone),
        Case::new("the C library touches no SSE or x87 register", uses_only_integer_registers),
    ];
    for cpu in ["haswell", "sapphirerapids", "amdzen4"] {
        let claim = format!("the C kernel counts, evaluates and verifies as {cpu}");
        cases.push(Case::new(claim, move || kernel(cpu)));
    }
    for oracle in ["haswell", "haswell.zeros", "sapphirerapids", "sapphirerapids.zeros"] {
        let claim = format!("the C library gives the reference values of {oracle}");
        cases.push(Case::with_reference(claim, move |folder| {
            gives_reference_values(folder, oracle)
        }));
    }
    cases
}

fn stands_alone() -> Result<()> {
    let (sh, archive) = (tools::shell()?, &library()?.archive);
    let symbols = cmd!(sh, "nm --extern-only --just-symbols {archive}").quiet().read()?;
    // The linker itself defines the global offset table.
    let is_expected =
        |name: &&str| name.starts_with("truecount_") || *name == "_GLOBAL_OFFSET_TABLE_";
    let foreign: Vec<_> = symbols.lines().filter(|name| !is_expected(name)).collect();
    ensure!(symbols.contains("truecount_init") && foreign.is_empty(), "it has {foreign:?}");
    Ok(())
}

/// The library holds the driver, the evaluator and the checks, with all that they call.
fn uses_only_integer_registers() -> Result<()> {
    let (sh, archive) = (tools::shell()?, &library()?.archive);
    let code = cmd!(sh, "objdump --disassemble --no-show-raw-insn {archive}").quiet().read()?;
    ensure!(code.contains("wrmsr"), "nothing was disassembled");
    let others = ["%xmm", "%ymm", "%zmm", "%mm", "%st", "\tfld", "\tfild"];
    let found = code.lines().find(|line| others.iter().any(|register| line.contains(register)));
    found.map_or(Ok(()), |line| Err(anyhow!("found {line}")))
}

/// Generates `metrics.h` with these options, and compiles a program that includes it.
fn compile(generate: &[OsString], sources_and_flags: &[&str]) -> Result<TempPath> {
    let (sh, truecount, library) = (tools::shell()?, tools::truecount()?, library()?);
    let (scratch, Library { folder: include, archive, .. }) = (sh.create_temp_dir()?, library);
    let (folder, program) = (scratch.path(), NamedTempFile::new()?.into_temp_path());
    let header = folder.join("metrics.h");
    tools::without_warnings(cmd!(sh, "{truecount} generate --lang c -o {header} {generate...}"))?;
    cmd!(
        sh,
        "gcc {STRICT...} -I {folder} -I {include} {sources_and_flags...} {archive} -o {program}"
    )
    .quiet()
    .run()?;
    Ok(program)
}

fn kernel(cpu: &str) -> Result<()> {
    let [source, boot, script] = ["c-kernel/kernel.c", "boot/boot.s", "boot/link.ld"]
        .map(|file| format!("{EXAMPLES}/{file}"));
    let freestanding = ["-ffreestanding", "-mgeneral-regs-only", "-mno-red-zone", "-fno-pie"];
    let linking = ["-nostdlib", "-static", "-Wl,--build-id=none,-z,noexecstack", "-T", &script];
    let metrics = ["--cpu", cpu, "--expr", "per_branch=instructions / branches"].map(Into::into);
    let kernel = compile(&metrics, &[&freestanding[..], &linking, &[&source, &boot]].concat())?;

    let log = size::boot(&kernel, cpu)?;
    let is_right = kernels::counts_the_loop(&log)
        && [cpu, "pass instructions pmc0", "pass interrupt pmc0"]
            .iter()
            .all(|text| log.contains(text))
        && !log.lines().any(|line| line.starts_with("fail") || line.starts_with("inconclusive"))
        && log.ends_with("done");
    ensure!(is_right, "it printed:\n{log}");
    Ok(())
}

fn gives_reference_values(reference: &Path, name: &str) -> Result<()> {
    let sh = tools::shell()?;
    let oracle = sh.read_file(reference.join(format!("metrics/{name}.json")))?;
    let oracle: Value = serde_json::from_str(&oracle)?;
    let catalog =
        reference.join("pmu-events").join(oracle["catalog"].as_str().context("no catalog")?);
    let metrics =
        oracle["metrics"].as_array().filter(|all| !all.is_empty()).context("no metrics")?;
    let counts = oracle["counts"].as_object().context("no counts")?;
    let count_of = |slot: &str| {
        let count = counts.iter().find(|(event, _)| event.eq_ignore_ascii_case(slot));
        count.map_or("-".into(), |(_, count)| count.to_string())
    };

    for smt in [0, 1] {
        let mut options = vec!["-Mall".into(), "--catalog".into(), catalog.clone().into()];
        options.push(format!("--cpu={}", name.trim_end_matches(".zeros")).into());
        let facts = oracle["set"].as_object().context("no facts")?;
        options.extend(facts.iter().map(|(fact, value)| format!("--set={fact}={value}").into()));
        options.push(format!("--set=smt_on={smt}").into());
        let program = compile(&options, &[EVALUATE])?;
        let sample: Vec<String> =
            cmd!(sh, "{program}").quiet().read()?.lines().map(count_of).collect();
        let results = cmd!(sh, "{program} {sample...}").quiet().read()?;

        for metric in metrics {
            let name = metric["name"].as_str().context("no name")?;
            let wanted =
                &metric[if smt == 1 && metric["smt1"] != "same" { "smt1" } else { "smt0" }];
            let row = results.lines().find_map(|row| row.strip_prefix(name)?.strip_prefix('\t'));
            ensure!(row.is_some_and(|row| agrees(row, wanted)), "{name}: {row:?}, not {wanted}");
        }
    }
    Ok(())
}

/// Whether a status, millionths and a threshold are the reference's value, rounded.
fn agrees(row: &str, wanted: &Value) -> bool {
    let [status, millionths, threshold] = row.split('\t').collect::<Vec<_>>()[..] else {
        return false;
    };
    let has_value = match wanted["value"].as_f64().map(|value| value * 1e6) {
        None => matches!(status, "division by zero" | "too large"),
        Some(exact) if exact.abs() >= i64::MAX as f64 => status == "too large",
        Some(exact) => {
            let is_near = |got: f64| (got - exact).abs() <= 0.5 + exact.abs() * 1e-12;
            status == "ok" && millionths.parse().is_ok_and(is_near)
        }
    };
    has_value && threshold.parse() == Ok(wanted["threshold"].as_bool().map_or(-1, i32::from))
}
