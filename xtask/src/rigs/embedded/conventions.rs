//! The freestanding flavor under either default convention, and what links with which flavor.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::c_programs::{self, EXAMPLES, STRICT, is_refused, is_small, scratch, uefi_compiler};
use crate::ffi::{Flavor, Library};
use crate::rigs::Case;
use crate::{size, tools};

/// A program with one call, for ELF and for COFF.
const ONE_CALL: &str = "#include \"truecount.h\"
    const char *start(truecount_status status) { return truecount_status_text(status); }";

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::from(["sysv", "ms"].map(|convention| {
        let claim =
            format!("the freestanding flavor serves a kernel built with -mabi={convention}");
        Case::new(claim, move || serves_a_kernel(convention))
    }));
    cases.extend([
        Case::new("the freestanding flavor links only what a call uses", || {
            let (sh, folder) = scratch()?;
            let (archive, program) = (&Library::shared()?.archive, folder.path().join("main"));
            compile_elf(&sh)?;
            link_elf(&sh, archive, "--gc-sections").and_then(|()| is_small(&program))?;
            link_elf(&sh, archive, "--no-gc-sections")?;
            is_refused(is_small(&program), "too large")
        }),
        Case::new("the uefi flavor links only what a call uses", || {
            let (sh, _folder) = scratch()?;
            compile_coff(&sh, &[])?;
            is_small(&c_programs::link_uefi(&sh, "start", &["/opt:ref"])?)?;
            is_refused(
                is_small(&c_programs::link_uefi(&sh, "start", &["/opt:noref"])?),
                "too large",
            )
        }),
        Case::new("the uefi flavor links where the compiler cannot rename a symbol", || {
            let (sh, _folder) = scratch()?;
            compile_coff(&sh, &["-U__PRAGMA_REDEFINE_EXTNAME"])?;
            c_programs::link_uefi(&sh, "start", &[]).map(drop)
        }),
        Case::new("no flavor links with code for a flavor of the other convention", mixes),
    ]);
    cases
}

fn serves_a_kernel(convention: &str) -> Result<()> {
    tools::need(&[("gcc", "gcc")])?;
    let ((sh, scratch), boot) = (scratch()?, tools::root().join(EXAMPLES).join("boot"));
    let Library { folder, archive, .. } = Library::shared()?;
    c_programs::every_call(&sh)?;
    cmd!(sh, "gcc {STRICT...} -mabi={convention} -I {folder} main.c {boot}/boot.s {archive}")
        .args(["-ffreestanding", "-nostdinc", "-mgeneral-regs-only", "-mno-red-zone", "-fno-pie"])
        .args(["-nostdlib", "-static", "-Wl,--gc-sections,--build-id=none,-z,noexecstack", "-T"])
        .arg(boot.join("link.ld"))
        .quiet()
        .run()?;
    let log = size::boot(&scratch.path().join("a.out"), "haswell")?;
    c_programs::every_call_is_right(&log, Flavor::Freestanding)
}

fn compile_elf(sh: &Shell) -> Result<()> {
    tools::need(&[("gcc", "gcc")])?;
    let include = &Library::shared()?.folder;
    sh.write_file("main.c", ONE_CALL)?;
    Ok(cmd!(sh, "gcc {STRICT...} -c -I {include} main.c").quiet().run()?)
}

fn link_elf(sh: &Shell, archive: &Path, option: &str) -> Result<()> {
    tools::without_warnings(cmd!(sh, "ld -e start {option} main.o {archive} -o main")).map(drop)
}

fn compile_coff(sh: &Shell, options: &[&str]) -> Result<()> {
    sh.write_file("main.c", ONE_CALL)?;
    Ok(uefi_compiler(sh)?.args(options).args(["main.c", "-o", "main.obj"]).quiet().run()?)
}

/// By GNU ld, which reads both formats.
fn mixes() -> Result<()> {
    let (sh, _folder) = scratch()?;
    let (elf, coff) = (&Library::shared()?.archive, &Library::of(Flavor::Uefi)?.archive);
    compile_elf(&sh).and_then(|()| compile_coff(&sh, &[]))?;
    let link_coff = |archive: &Path| {
        tools::without_warnings(cmd!(sh, "ld -m i386pep -e start main.obj {archive} -o main.efi"))
    };
    link_coff(coff)?;
    is_refused(link_coff(elf), "undefined reference to `truecount_status_text_uefi'")?;
    is_refused(link_elf(&sh, coff, "-static"), "undefined reference to `truecount_status_text'")
}
