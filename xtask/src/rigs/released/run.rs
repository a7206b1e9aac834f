//! Builds a released program as its docs say to, and runs it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::releases::Kind;
use crate::ffi::Library;
use crate::rigs::linux;
use crate::{image, size, tools};

const CPU: &str = "haswell";

/// What the program whose main file is `source` prints.
pub fn output(source: &Path, kind: Kind) -> Result<String> {
    let sh = tools::shell()?;
    sh.change_dir(source.parent().context("a program is a file")?);
    let name = source.file_stem().context("a program has a name")?;
    let name = &name.to_string_lossy();
    match kind {
        Kind::Portable | Kind::Linux | Kind::Benchmark => example(&sh, name, kind),
        Kind::RustKernel => rust_kernel(&sh, if name == "main" { "released-kernel" } else { name }),
        Kind::CKernel => size::boot(&c_kernel(&sh, source)?, CPU),
        Kind::Command => command(&sh, source),
    }
}

fn example(sh: &Shell, name: &str, kind: Kind) -> Result<String> {
    // Releases share the build folder, and their programs may share names.
    let _building = tools::lock("released-examples")?;
    let (build_dir, is_benchmark) = (tools::cache("released-examples")?, kind == Kind::Benchmark);
    cmd!(sh, "cargo build --quiet --example {name} --target-dir {build_dir}")
        .args(is_benchmark.then_some("--features=criterion"))
        .quiet()
        .run()?;
    if kind != Kind::Portable {
        linux::may_count()?;
    }
    let example = cmd!(sh, "{build_dir}/debug/examples/{name}");
    Ok(example.args(is_benchmark.then_some("--bench")).env("CRITERION_HOME", ".").read()?)
}

fn rust_kernel(sh: &Shell, name: &str) -> Result<String> {
    let _building = tools::lock("released-kernels")?;
    image::cargo(sh, "build")?.args(["--quiet", "--release", "--bin", name]).run()?;
    size::boot(&image::built(name)?, CPU)
}

fn c_kernel(sh: &Shell, source: &Path) -> Result<PathBuf> {
    tools::need(&[("gcc", "gcc")])?;
    let (truecount, Library { folder, archive, .. }) = (tools::truecount()?, Library::shared()?);
    let (generated, kernel) = (sh.create_temp_dir()?, source.with_extension("elf"));
    let generated = generated.path();
    cmd!(sh, "{truecount} generate --lang c --cpu {CPU} -M IPC -o {generated}/metrics.h")
        .quiet()
        .run()?;
    cmd!(sh, "gcc -O2 -ffreestanding -mgeneral-regs-only -mno-red-zone -fno-pie -nostdlib -static")
        .args(["-Wl,--gc-sections,--build-id=none,-z,noexecstack", "-T", "../boot/link.ld"])
        // Older compilers only warn of a call that does not match its declaration.
        .args(["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"])
        // The docs' example leaves a header of the same name beside the library.
        .args([Path::new("-I"), generated, Path::new("-I"), folder])
        .args([source, Path::new("../boot/boot.s"), archive, Path::new("-o"), &kernel])
        .quiet()
        .run()?;
    Ok(kernel)
}

fn command(sh: &Shell, page: &Path) -> Result<String> {
    let (truecount, page) = (tools::truecount()?, sh.read_file(page)?);
    let call = page.lines().find_map(|line| shlex::split(line.strip_prefix("$ truecount ")?));
    let arguments = call.context("the page shows no call of the command")?;
    Ok(cmd!(sh, "{truecount} {arguments...}").read()?)
}
