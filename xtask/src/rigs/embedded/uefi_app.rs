//! The C library in UEFI applications, under OVMF.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::c_programs::{
    self, EXAMPLES, LOOP, STRICT, has_lines, link_uefi, scratch, uefi_compiler,
};
use crate::emulate::ModelOptions;
use crate::emulate::monitor::Monitor;
use crate::emulate::qemu::Qemu;
use crate::emulate::stick::Stick;
use crate::ffi::{Flavor, Library};
use crate::rigs::Case;
use crate::tools;

/// The shell goes on only if the application returns.
const SCRIPT: &str = "fs0:\r\nmain.efi\r\necho status %lasterror%\r\nreset -s\r\n";

/// What firmware defines for itself. The library must neither clash with it nor call it.
const FIRMWARE: &str = "
int _fltused;
void __chkstk(void) { __builtin_trap(); }
#pragma clang diagnostic ignored \"-Wunused-parameter\"
void *memcpy(void *to, const void *from, size_t bytes) { __builtin_trap(); }
void *memset(void *to, int value, size_t bytes) { __builtin_trap(); }
";

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for cpu in ["skylake", "amdzen4"] {
        let claim = format!("the UEFI application in C counts exactly and returns as {cpu}");
        cases.push(Case::new(claim, || {
            has_lines(&example(cpu)?, &[LOOP[0], LOOP[1], "status 0x0"])
        }));
    }
    cases.push(Case::new("the UEFI application in C shows no number without a PMU", || {
        has_lines(
            &example("no-pmu")?,
            &[
                "instructions: this machine has no PMU",
                "branches: this machine has no PMU",
                "status 0x3",
            ],
        )
    }));
    cases.push(Case::new("the UEFI application in C counts exactly with gnu-efi", with_gnu_efi));
    for linker in ["lld-link", "ld"] {
        let claim = format!("the uefi flavor serves every kind of call, linked by {linker}");
        cases.push(Case::new(claim, move || every_call(linker)));
    }
    cases.into_iter().map(|case| case.takes_seconds(30)).collect()
}

fn example(cpu: &str) -> Result<String> {
    let ((sh, _folder), source) =
        (scratch()?, tools::root().join(EXAMPLES).join("uefi-app/main.c"));
    uefi_compiler(&sh)?.arg(source).args(["-o", "main.obj"]).quiet().run()?;
    boot(&sh, &link_uefi(&sh, "efi_main", &["/opt:ref"])?, cpu)
}

/// gnu-efi links ELF, and so takes the freestanding flavor.
fn with_gnu_efi() -> Result<()> {
    tools::need(&[("gcc", "gcc"), ("/usr/include/efi/efi.h", "gnu-efi")])?;
    let ((sh, scratch), Library { folder, archive, .. }) = (scratch()?, Library::shared()?);
    // Its start-up code calls the entry by the System V convention.
    let source = sh.read_file(tools::root().join(EXAMPLES).join("uefi-app/main.c"))?;
    sh.write_file("main.c", source.replace("EFIAPI efi_main", "efi_main"))?;
    for step in [
        cmd!(sh, "gcc {STRICT...} -c -I {folder} main.c -fpic -ffreestanding -mno-red-zone")
            .args(["-fshort-wchar", "-DGNU_EFI_USE_MS_ABI", "-isystem/usr/include/efi"])
            .arg("-isystem/usr/include/efi/x86_64"),
        cmd!(sh, "ld -r --gc-sections -u efi_main main.o {archive} -o both.o"),
        cmd!(sh, "ld -shared -Bsymbolic -z noexecstack -T /usr/lib/elf_x86_64_efi.lds -o main.so")
            .args(["/usr/lib/crt0-efi-x86_64.o", "both.o", "/usr/lib/libgnuefi.a"]),
        cmd!(sh, "objcopy -j .text -j .data -j .dynamic -j .dynsym -j .rela* -j .reloc").args([
            "--output-target=efi-app-x86_64",
            "main.so",
            "main.efi",
        ]),
    ] {
        tools::without_warnings(step)?;
    }
    has_lines(&boot(&sh, &scratch.path().join("main.efi"), "haswell")?, &LOOP)
}

fn every_call(linker: &str) -> Result<()> {
    let (sh, folder) = scratch()?;
    c_programs::every_call(&sh)?;
    sh.write_file("main.c", sh.read_file("main.c")? + FIRMWARE)?;
    uefi_compiler(&sh)?.args(["-mgeneral-regs-only", "main.c", "-o", "main.obj"]).quiet().run()?;
    let application = if linker == "ld" {
        let archive = &Library::of(Flavor::Uefi)?.archive;
        cmd!(sh, "ld -m i386pep --subsystem 10 -e kernel_main --gc-sections --strip-all")
            .args([Path::new("main.obj"), archive, Path::new("--output=main.efi")])
            .quiet()
            .run()?;
        folder.path().join("main.efi")
    } else {
        link_uefi(&sh, "kernel_main", &["/opt:ref"])?
    };
    let code = c_programs::disassemble(&application)?;
    ensure!(!code.contains("%xmm") && !code.contains("%ymm"), "it uses vector registers");
    c_programs::every_call_is_right(&boot(&sh, &application, "haswell")?, Flavor::Uefi)
}

/// Starts an application from the UEFI shell, and returns the console's text. It is an error if the
/// PMU is misused or left changed.
fn boot(sh: &Shell, application: &Path, cpu: &str) -> Result<String> {
    let model = ModelOptions { cpu: Some(cpu.to_owned()), ..ModelOptions::default() };
    let (mut qemu, stick) = (Qemu::with_screen(&model)?, Stick::new()?);
    stick.add("main.efi", &sh.read_binary_file(application)?)?;
    stick.add("startup.nsh", SCRIPT.as_bytes())?;
    stick.boot_under_ovmf(&mut qemu.command)?;
    let serial = sh.current_dir().join("serial.log");
    qemu.command.arg("-serial").arg(format!("file:{}", serial.display()));
    let output = Monitor::drive(&mut qemu.command, Monitor::wait_for_power_off)?;
    let misuses = qemu.ending(output)?.misuses;
    ensure!(misuses.is_empty(), "the application {misuses:?}");
    Ok(String::from_utf8_lossy(&sh.read_binary_file(serial)?).into_owned())
}
