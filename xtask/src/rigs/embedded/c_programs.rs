//! What the cases of the C library's flavors share: compilers, programs and their right answers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::ffi::{Flavor, Library};
use crate::tools;

pub const EXAMPLES: &str = "bare-metal-x86/examples";
pub const STRICT: [&str; 5] = ["-O2", "-Wall", "-Wextra", "-Wconversion", "-Werror"];
/// What the examples and [`every_call`] print: their loop of two instructions, 100,000 times.
pub const LOOP: [&str; 2] = ["instructions: 200000", "branches: 100000"];

/// A shell in an empty folder, which lasts as long as the second value.
pub fn scratch() -> Result<(Shell, xshell::TempDir)> {
    let sh = tools::shell()?;
    let folder = sh.create_temp_dir()?;
    sh.change_dir(folder.path());
    Ok((sh, folder))
}

/// Writes the program that calls the library in every way, as `main.c`, and its `metrics.h`.
pub fn every_call(sh: &Shell) -> Result<()> {
    let (truecount, formula) = (tools::truecount()?, "per_branch=instructions / branches");
    let generate = cmd!(sh, "{truecount} generate --lang c --cpu haswell --expr {formula}");
    sh.write_file("metrics.h", tools::without_warnings(generate)?)?;
    Ok(sh.copy_file(tools::root().join("bare-metal-x86/ffi/tests/every_call.c"), "main.c")?)
}

/// Fails unless that program printed the right answers, and those of its check if it ran one.
pub fn every_call_is_right(log: &str, flavor: Flavor) -> Result<()> {
    has_lines(log, &LOOP)?;
    has_lines(log, &["per_branch: 2000000", "thousandths: 2000"])?;
    if flavor == Flavor::LinuxKernel {
        return Ok(());
    }
    ensure!(!log.contains("does not pass"), "it printed:\n{log}");
    has_lines(log, &["check instructions passes", "check instructions_slope: 2000000"])
}

/// Fails unless each text ends a line of the log.
pub fn has_lines(log: &str, texts: &[&str]) -> Result<()> {
    for text in texts {
        let is_there = log.lines().any(|line| line.trim_end().ends_with(text));
        ensure!(is_there, "no line ends in `{text}`:\n{log}");
    }
    Ok(())
}

/// Fails unless the result is an error that says these words.
pub fn is_refused<T>(result: Result<T>, words: &str) -> Result<()> {
    match result {
        Ok(_) => bail!("it was not refused with `{words}`"),
        Err(error) if format!("{error:#}").contains(words) => Ok(()),
        Err(error) => Err(error.context(format!("it was refused, but not with `{words}`"))),
    }
}

/// Clang as it compiles for UEFI, with no system header and against that flavor's header.
pub fn uefi_compiler(sh: &Shell) -> Result<Cmd<'_>> {
    tools::need(&[("clang", "clang"), ("lld-link", "lld")])?;
    let include = &Library::of(Flavor::Uefi)?.folder;
    Ok(cmd!(sh, "clang --target=x86_64-unknown-windows {STRICT...} -c -I {include}").args([
        "-ffreestanding",
        "-nostdinc",
        "-mno-red-zone",
        "-mno-stack-arg-probe",
    ]))
}

/// Links `main.obj` and the UEFI flavor into an application, and returns its path.
pub fn link_uefi(sh: &Shell, entry: &str, options: &[&str]) -> Result<PathBuf> {
    let archive = &Library::of(Flavor::Uefi)?.archive;
    let link = cmd!(sh, "lld-link /subsystem:efi_application /entry:{entry} /nodefaultlib /WX");
    tools::without_warnings(link.args(options).args(["/out:main.efi", "main.obj"]).arg(archive))?;
    Ok(sh.current_dir().join("main.efi"))
}

/// The instructions of an ELF or COFF file.
pub fn disassemble(file: &Path) -> Result<String> {
    tools::need(&[("objdump", "binutils")])?;
    let sh = tools::shell()?;
    let code = cmd!(sh, "objdump --disassemble --no-show-raw-insn {file}").quiet().read()?;
    ensure!(code.contains(">:\n"), "nothing was disassembled");
    Ok(code)
}

/// Fails unless a program that calls only `truecount_status_text` has next to nothing else.
///
/// With its texts it gets the compiler's shared pools of small constants, a few KiB in all.
pub fn is_small(file: &Path) -> Result<()> {
    const MAX_BYTES: u64 = 8 * 1024;
    let sh = tools::shell()?;
    let table = cmd!(sh, "size --format=berkeley {file}").quiet().read()?;
    let text = table.lines().nth(1).and_then(|row| row.split_whitespace().next());
    let bytes: u64 = text.context("size printed no row")?.parse()?;
    ensure!(bytes <= MAX_BYTES, "it is too large: {bytes} bytes");
    Ok(())
}
