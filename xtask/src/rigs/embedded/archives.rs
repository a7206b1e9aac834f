//! What the archives for Linux and UEFI hold. Each rule is also tried on an object that breaks it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use xshell::cmd;

use super::c_programs::{disassemble, scratch, uefi_compiler};
use crate::ffi::{Flavor, Library};
use crate::rigs::Case;
use crate::tools;

/// Gives what breaks a rule in a file.
type Rule = fn(&Path) -> Result<Vec<String>>;

/// Compiled as ordinary code, this breaks every rule.
const PLANTED: &str = "extern double far; void elsewhere(void);
    int _fltused;
    double truecount_planted(double (*call)(void)) { elsewhere(); return call() * far; }";

pub fn cases() -> Vec<Case> {
    let rules: [(Flavor, &str, Rule); 9] = [
        (Flavor::LinuxKernel, "has only relocations that the module loader takes", relocations),
        (Flavor::LinuxKernel, "has no RET", |file| instructions(file, |it| it.starts_with("ret"))),
        (Flavor::LinuxKernel, "has no indirect branch", |file| {
            instructions(file, |it| it.contains(" *"))
        }),
        (Flavor::LinuxKernel, "touches no SSE or x87 register", |file| {
            let names = ["%xmm", "%ymm", "%zmm", "%mm", "%st"];
            instructions(file, |it| names.iter().any(|name| it.contains(name)))
        }),
        (Flavor::LinuxKernel, "starts each of its calls with ENDBR", without_endbr),
        (Flavor::LinuxKernel, "has 16 bytes of padding before each function", without_padding),
        (Flavor::LinuxKernel, "needs only the kernel's thunks", |file| {
            let is_thunk = |name: &str| {
                name == "__x86_return_thunk" || name.starts_with("__x86_indirect_thunk_")
            };
            Ok(needed(file)?.into_iter().filter(|name| !is_thunk(name)).collect())
        }),
        (Flavor::Uefi, "needs no symbol", needed),
        (Flavor::Uefi, "defines only its own symbols", foreign),
    ];
    let defines_its_own = (Flavor::LinuxKernel, "defines only its own symbols", foreign as Rule);
    let case = |(flavor, claim, rule): (Flavor, &str, Rule)| {
        Case::new(format!("the {} flavor {claim}", flavor.name()), move || keeps(flavor, rule))
    };
    rules.into_iter().chain([defines_its_own]).map(case).collect()
}

fn keeps(flavor: Flavor, rule: Rule) -> Result<()> {
    tools::need(&[("gcc", "gcc"), ("readelf", "binutils")])?;
    let (sh, folder) = scratch()?;
    sh.write_file("planted.c", PLANTED)?;
    let compiler = match flavor {
        Flavor::Uefi => uefi_compiler(&sh)?,
        _ => cmd!(sh, "gcc -O2 -fPIC -fcf-protection=none -c"),
    };
    compiler.args(["planted.c", "-o", "planted.o"]).quiet().run()?;
    ensure!(!rule(&folder.path().join("planted.o"))?.is_empty(), "the rule finds no planted fault");

    match &rule(&Library::of(flavor)?.archive)?[..] {
        [] => Ok(()),
        all @ [first, ..] => bail!("found `{first}`, and {} in all", all.len()),
    }
}

/// Those that `arch/x86/kernel/module.c` refuses, and R_X86_64_32, which cannot reach a module.
fn relocations(file: &Path) -> Result<Vec<String>> {
    const TAKEN: [&str; 5] = ["64", "32S", "PC32", "PLT32", "PC64"];
    let sh = tools::shell()?;
    let table = cmd!(sh, "readelf --relocs --wide {file}").quiet().read()?;
    let kinds = table.split_whitespace().filter_map(|word| word.strip_prefix("R_X86_64_"));
    Ok(kinds.filter(|kind| !TAKEN.contains(kind)).map(str::to_owned).collect())
}

fn instructions(file: &Path, is_wrong: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let code = disassemble(file)?;
    let all = code.lines().filter_map(|line| Some(line.split_once(":\t")?.1));
    Ok(all.filter(|instruction| is_wrong(instruction)).map(str::to_owned).collect())
}

/// objtool checks the functions whose addresses the library takes itself.
fn without_endbr(file: &Path) -> Result<Vec<String>> {
    let (code, ours) = (disassemble(file)?, symbols(file, "--defined-only")?);
    let first = |name: &str| code.split_once(&format!("<{name}>:\n"))?.1.lines().next();
    let calls = ours.into_iter().filter(|name| name.starts_with("truecount_"));
    Ok(calls.filter(|name| !first(name).is_some_and(|line| line.ends_with("endbr64"))).collect())
}

/// Each function has a section of its own, so its offset is its padding.
fn without_padding(file: &Path) -> Result<Vec<String>> {
    let sh = tools::shell()?;
    let table = cmd!(sh, "readelf --syms --wide {file}").quiet().read()?;
    let functions = table.lines().filter(|line| line.contains(" FUNC "));
    Ok(functions.filter(|line| !line.contains(": 0000000000000010 ")).map(str::to_owned).collect())
}

fn symbols(file: &Path, which: &str) -> Result<BTreeSet<String>> {
    let sh = tools::shell()?;
    let names = cmd!(sh, "nm --extern-only --just-symbols {which} {file}").quiet().read()?;
    Ok(names.lines().map(str::to_owned).collect())
}

fn needed(file: &Path) -> Result<Vec<String>> {
    let missing = &symbols(file, "--undefined-only")? - &symbols(file, "--defined-only")?;
    // These are the names that COFF's weak symbols are left with. Nothing refers to them.
    Ok(missing.into_iter().filter(|name| !name.starts_with("truecount_private_weak_")).collect())
}

fn foreign(file: &Path) -> Result<Vec<String>> {
    let defined = symbols(file, "--defined-only")?;
    Ok(defined.into_iter().filter(|name| !name.starts_with("truecount_")).collect())
}
