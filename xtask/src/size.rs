//! Measures what embedding costs: code, stack, and instructions inside a measured region.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use xshell::cmd;

use crate::ffi::Library;
use crate::image::{MANIFEST, TARGET};
use crate::{emulate, toolchain, tools};

/// The program around the C example of docs/embedding.md.
pub const C_EXAMPLE: &str = "bare-metal-x86/examples/c-kernel/region.c";
const MICROCONTROLLER: &str = "thumbv7em-none-eabihf";
const MAX_INSTRUCTIONS: &str = "2000000000";

/// Each figure's key, and the most that it may be.
pub const BOUNDS: [(&str, u64); 12] = [
    ("evaluator_bytes", 4096),
    ("firmware_bytes", 65_536),
    ("generated_firmware_bytes", 16_384),
    ("c_example_bytes", 65_536),
    ("snapshot_instructions", 40),
    ("snapshot_stack_bytes", 256),
    ("open_stack_bytes", 8192),
    ("evaluate_stack_bytes", 1024),
    ("compile_stack_bytes", 16_384),
    ("empty_region_instructions", 12),
    ("measure_stack_bytes", 8192),
    ("check_stack_bytes", 32_768),
];

/// Measures the code size, stack and overhead of an embedded build
///
/// The stack and the instructions are measured under the emulator.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How to print the figures
    #[arg(long, default_value = "table", value_parser = ["table", "json"])]
    format: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let figures = measure()?;
    if args.format == "json" {
        println!("{}", serde_json::Value::from_iter(figures));
    } else {
        for ((key, figure), (_, bound)) in figures.into_iter().zip(BOUNDS) {
            let verdict = if figure <= bound { "at most" } else { "OVER" };
            println!("{key:<26} {figure:>6}  {verdict} {bound}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The figures, in the order of [`BOUNDS`].
pub fn measure() -> Result<Vec<(&'static str, u64)>> {
    tools::need(&[("nm", "binutils")])?;
    let firmware_bytes = |name: &str| {
        let firmware = build(name, TARGET, "allow-panics")?;
        ensure!(boot(&firmware, "haswell")?.contains("finished=1"), "{name} did not finish");
        loaded_bytes(&firmware)
    };
    let probed = boot(&build("probe", TARGET, "allow-panics")?, "haswell")?;
    let probed: BTreeMap<_, _> = probed.lines().filter_map(|line| line.split_once('=')).collect();
    let figure = |name: &str| -> Result<u64> {
        let figure = probed.get(name).and_then(|text| text.parse().ok());
        figure.with_context(|| format!("the probe could not measure {name}"))
    };
    let figures = [
        evaluator_bytes()?,
        firmware_bytes("firmware")?,
        firmware_bytes("generated")?,
        c_example_bytes()?,
        figure("snapshot_instructions")?,
        figure("snapshot_stack_bytes")?,
        figure("open_stack_bytes")?,
        figure("evaluate_stack_bytes")?,
        figure("compile_stack_bytes")?,
        figure("measure")?.max(figure("count")?).max(figure("start_stop")?),
        figure("measure_stack_bytes")?,
        figure("check_stack_bytes")?,
    ];
    Ok(BOUNDS.iter().map(|(key, _)| *key).zip(figures).collect())
}

/// Builds one of the measured programs. The error holds what the compiler or the linker said.
pub fn build(program: &str, target: &str, features: &str) -> Result<PathBuf> {
    let (sh, build_dir) = (tools::shell()?, tools::cache("footprint")?);
    let built = toolchain::cargo(&sh, "build", target)?
        .args(["--manifest-path", MANIFEST, "--package=truecount-footprint", "--profile=firmware"])
        .args(["--quiet", "--bin", program, "--features", features, "--target-dir"])
        .arg(&build_dir)
        // Firmware is linked at a fixed address.
        .env("RUSTFLAGS", "-Crelocation-model=static")
        .ignore_status()
        .output()?;
    ensure!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    Ok(build_dir.join(target).join("firmware").join(program))
}

/// What a kernel prints under the emulator. It is an error if it misuses the PMU.
pub fn boot(kernel: &Path, cpu: &str) -> Result<String> {
    let (sh, emulator) = (tools::shell()?, emulate::program()?);
    Ok(cmd!(sh, "{emulator} {kernel} --cpu {cpu} --limit {MAX_INSTRUCTIONS}").quiet().read()?)
}

/// Links the docs' C example as they say to, with the library that has every catalog.
fn c_example_bytes() -> Result<u64> {
    tools::need(&[("gcc", "gcc")])?;
    let (sh, Library { folder, archive, .. }) = (tools::shell()?, Library::shared()?);
    let (kernel, boot_files) =
        (NamedTempFile::new()?.into_temp_path(), "bare-metal-x86/examples/boot");
    cmd!(sh, "gcc -O2 -ffreestanding -mgeneral-regs-only -mno-red-zone -fno-pie -nostdlib -static")
        .arg("-Wl,--gc-sections,--build-id=none,-z,noexecstack")
        .args(["-T", &format!("{boot_files}/link.ld"), C_EXAMPLE, &format!("{boot_files}/boot.s")])
        .args([Path::new("-I"), folder, archive, Path::new("-o"), &kernel])
        .quiet()
        .run()?;
    let log = boot(&kernel, "haswell")?;
    ensure!(log.starts_with("instructions: 2000"), "the C example printed:\n{log}");
    loaded_bytes(&kernel)
}

/// Code, constants and initialised data: what takes room in flash.
fn loaded_bytes(program: &Path) -> Result<u64> {
    let sh = tools::shell()?;
    let table = cmd!(sh, "size --format=berkeley {program}").quiet().read()?;
    let row = table.lines().nth(1).context("size printed no row")?;
    row.split_whitespace().take(2).map(|bytes| Ok(bytes.parse::<u64>()?)).sum()
}

/// The size of the evaluator's functions, without the float routines that any program needs.
fn evaluator_bytes() -> Result<u64> {
    let floats = functions(&build("floats", MICROCONTROLLER, "allow-panics")?)?;
    let evaluator = functions(&build("evaluator", MICROCONTROLLER, "allow-panics")?)?;
    let is_own = |name: &String| name == "_start" || !floats.iter().any(|(other, _)| other == name);
    // The compiler numbers the functions that it outlines, so equal names there mean nothing.
    let own = evaluator.iter().filter(|(name, _)| is_own(name) || name.starts_with("OUTLINED"));
    Ok(own.map(|(_, bytes)| bytes).sum())
}

/// Each function's name and size.
fn functions(program: &Path) -> Result<Vec<(String, u64)>> {
    let sh = tools::shell()?;
    let symbols = cmd!(sh, "nm --print-size --demangle --radix=d {program}").quiet().read()?;
    let mut functions = Vec::new();
    for line in symbols.lines() {
        let fields: Vec<_> = line.splitn(4, ' ').collect();
        if let [_, size, "t" | "T" | "w" | "W", name] = fields[..] {
            functions.push((name.to_owned(), size.parse()?));
        }
    }
    Ok(functions)
}
