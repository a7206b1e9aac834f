//! Boots the real image on emulators that count nothing. It must say so, and never pass.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::{NamedTempFile, TempPath};
use xshell::cmd;

use super::Case;
use crate::image::{self, Iso};
use crate::tools;

mod emulators;

use emulators::{Boot, Msrs};

const UNVERIFIED: i32 = 3;
const FAILED: i32 = 1;
const USAGE_ERROR: i32 = 2;

pub fn cases() -> Vec<Case> {
    let case =
        |claim, run: fn(&Path) -> Result<()>| Case::new(claim, move || run(&image::build()?));
    vec![
        Case::new("the image's own unit tests pass", unit_tests),
        case("stock QEMU has no PMU, on each of four cores", stock_qemu),
        case("defmt frames carry the same result as KTAP", both_forms),
        case("the command line picks UART, cores and checks", choices),
        case("the log goes to the UART that ACPI's SPCR names", redirected_console),
        case("a bad command line is named, and nothing runs", bad_command_lines),
        case("a core that does not start is reported", missing_core),
        case("the ISO boots under BIOS and powers off", |elf| usb_stick(elf, &[])),
        case("the ISO boots under OVMF and powers off", |elf| usb_stick(elf, &emulators::UEFI)),
        case("Bochs with faulting MSRs is enumerated, but faults", |elf| {
            bochs(elf, Msrs::Fault, "enumerated, but faults")
        }),
        case("Bochs with ignored MSRs is enumerated, but does not count", |elf| {
            bochs(elf, Msrs::Ignored, "enumerated, but does not count")
        }),
    ]
}

fn unit_tests() -> Result<()> {
    let (sh, manifest, build_dir) = (tools::shell()?, image::MANIFEST, tools::cache("image")?);
    cmd!(sh, "cargo test --quiet --lib --manifest-path {manifest} --target-dir {build_dir}")
        .quiet()
        .ignore_stdout()
        .run()?;
    Ok(())
}

fn stock_qemu(elf: &Path) -> Result<()> {
    for cpu in ["qemu64", "Haswell", "EPYC"] {
        let boot = emulators::qemu_kernel(elf, "", &["-cpu", cpu, "-smp", "4"])?;
        ensure!(boot.exit_device == Some(UNVERIFIED), "{cpu} exited with {:?}", boot.exit_device);
        Report::of(&boot)?.has_no_pmu_on(&[0, 1, 2, 3]).context(cpu)?;
    }
    Ok(())
}

fn both_forms(elf: &Path) -> Result<()> {
    let text = emulators::qemu_kernel(elf, "format=ktap", &["-smp", "2"])?;
    let frames = emulators::qemu_kernel(elf, "format=defmt", &["-smp", "2"])?;
    ensure!(frames.log.contains(&0) && !text.log.contains(&0), "the format was not obeyed");
    let (text, frames) = (Report::of(&text)?, Report::of(&frames)?);
    frames.has_no_pmu_on(&[0, 1])?;
    ensure!(text.json == frames.json, "{:#}\ndiffers from\n{:#}", frames.json, text.json);
    Ok(())
}

fn choices(elf: &Path) -> Result<()> {
    let words = "uart=0x2f8 baud=9600 cpus=1,3 checks=cycles,branches,width skip=width";
    let boot = emulators::qemu_kernel(elf, words, &["-smp", "4", "-serial", "null"])?;
    let report = Report::of(&boot)?;
    report.has_no_pmu_on(&[1, 3])?;
    let names: BTreeSet<_> = report.checks().filter_map(|check| check["name"].as_str()).collect();
    ensure!(names == ["branches", "cycles"].into(), "these ran: {names:?}");
    Ok(())
}

/// COM1 goes nowhere, so only COM2 is captured.
fn redirected_console(elf: &Path) -> Result<()> {
    let table = NamedTempFile::new()?;
    std::fs::write(&table, emulators::spcr(0x2f8))?;
    let table = format!("file={}", table.path().display());
    let boot =
        |words| emulators::qemu_kernel(elf, words, &["-serial", "null", "-acpitable", &table]);
    ensure!(boot("uart=0x3f8")?.log.is_empty(), "`uart=` does not win");
    Report::of(&boot("")?)?.has_no_pmu_on(&[0])
}

fn bad_command_lines(elf: &Path) -> Result<()> {
    let too_long = "checks=cycles ".repeat(200);
    for (words, named) in [
        ("repeats=many", "repeats=many"),
        ("checks=cylces", "cylces"),
        ("skip=cylces", "cylces"),
        ("events=r10g5", "r10g5"),
        ("events=brnach*", "brnach*"),
        ("metrics=IPX", "IPX"),
        ("workload=loop", "events="),
        ("cpus=7", "7"),
        (too_long.as_str(), "2048"),
    ] {
        let boot = emulators::qemu_kernel(elf, words, &[])?;
        ensure!(
            boot.exit_device == Some(USAGE_ERROR),
            "{named}: exited with {:?}",
            boot.exit_device
        );
        let error = Report::of(&boot).err().with_context(|| format!("{named} was accepted"))?;
        ensure!(error.to_string().contains(named), "{named} is not named in: {error}");
    }
    Ok(())
}

fn missing_core(elf: &Path) -> Result<()> {
    let madt = emulators::madt(&[0, 9, 1]);
    let iso = iso(
        elf,
        Iso { command_line: "end=poweroff checks=cycles", madt: Some(&madt), ..Iso::default() },
    )?;
    let report = Report::of(&emulators::qemu_disk(&iso, &["-smp", "2"])?)?;
    report.is_complete_with(FAILED)?;
    let seen: BTreeSet<_> =
        report.checks().map(|c| (c["cpu"].as_u64(), c["verdict"].as_str())).collect();
    let expected = [(0, "skip"), (1, "fail"), (2, "skip")].map(|(cpu, is)| (Some(cpu), Some(is)));
    ensure!(seen == expected.into(), "the cores gave {seen:?}");
    report.fails_with("start", "did not answer")
}

fn usb_stick(elf: &Path, firmware: &[&str]) -> Result<()> {
    let iso = iso(elf, Iso { command_line: "end=poweroff", waits: true, ..Iso::default() })?;
    let report = Report::of(&emulators::qemu_disk(&iso, &[firmware, &["-smp", "4"]].concat())?)?;
    ensure!(report.json["machine"]["firmware"].is_string(), "SMBIOS was not found");
    report.has_no_pmu_on(&[0, 1, 2, 3])
}

/// The second core is started through the x2APIC, which QEMU cannot emulate.
fn bochs(elf: &Path, msrs: Msrs, why: &str) -> Result<()> {
    let command_line = "end=poweroff apic=x2apic shrink=10000 sizes=3 repeats=1 retries=0 pages=64";
    // Its terminal shows no graphics.
    let iso = iso(elf, Iso { command_line, madt: None, waits: true, is_text_mode: true })?;
    let report = Report::of(&emulators::bochs(&iso, msrs)?)?;
    report.is_complete_with(FAILED)?;
    report.covers(&[0, 1])?;
    for name in ["instructions", "cycles", "branches"] {
        report.fails_with(name, why)?;
    }
    Ok(())
}

fn iso(elf: &Path, contents: Iso<'_>) -> Result<TempPath> {
    let path = NamedTempFile::new()?.into_temp_path();
    contents.write(elf, &path)?;
    Ok(path)
}

/// What `truecount report` gives for a log.
struct Report {
    status: Option<i32>,
    json: Value,
}

impl Report {
    fn of(boot: &Boot) -> Result<Self> {
        let (sh, truecount) = (tools::shell()?, tools::truecount()?);
        let report = cmd!(sh, "{truecount} report - --format json").stdin(&boot.log);
        let output = report.ignore_status().output()?;
        let status = output.status.code();
        ensure!(status != Some(USAGE_ERROR), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(Self { status, json: serde_json::from_slice(&output.stdout)? })
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.json["checks"].as_array().into_iter().flatten()
    }

    fn is_complete_with(&self, status: i32) -> Result<()> {
        ensure!(self.json["complete"] == true, "the log is incomplete: {}", self.json["notes"]);
        ensure!(self.status == Some(status), "the report's status is {:?}", self.status);
        self.none(|check| check["verdict"] == "pass")
    }

    fn covers(&self, cpus: &[u64]) -> Result<()> {
        let seen: BTreeSet<_> = self.checks().filter_map(|check| check["cpu"].as_u64()).collect();
        ensure!(seen.iter().eq(cpus), "the results are for cores {seen:?}");
        Ok(())
    }

    fn has_no_pmu_on(&self, cpus: &[u64]) -> Result<()> {
        self.none(|check| check["verdict"] != "skip" || !says(check, "no PMU"))?;
        self.is_complete_with(UNVERIFIED)?;
        self.covers(cpus)
    }

    fn fails_with(&self, name: &str, why: &str) -> Result<()> {
        ensure!(self.checks().any(|check| check["name"] == name), "`{name}` has no result");
        self.none(|check| {
            check["name"] == name && !(check["verdict"] == "fail" && says(check, why))
        })
    }

    fn none(&self, is_wrong: impl Fn(&Value) -> bool) -> Result<()> {
        let wrong = self.checks().find(|check| is_wrong(check));
        ensure!(wrong.is_none(), "unexpected result: {}", wrong.unwrap_or(&Value::Null));
        Ok(())
    }
}

fn says(check: &Value, text: &str) -> bool {
    check["why"].as_str().is_some_and(|why| why.contains(text))
}
