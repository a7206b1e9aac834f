//! Boots someone else's kernel on the model.

use std::fs;
use std::path::Path;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::ModelOptions;
use super::qemu::Qemu;
use crate::image::Iso;
use crate::tools;

pub fn run(kernel: &Path, model: &ModelOptions, command_line: &str) -> Result<ExitCode> {
    let kernel =
        &fs::canonicalize(kernel).with_context(|| format!("cannot read {}", kernel.display()))?;
    let scratch = tempfile::tempdir()?;
    let is_for_qemu = is_for_qemu(kernel)?;
    let mut qemu = Qemu::new(model, false)?;
    if is_for_qemu {
        qemu.command.arg("-kernel").arg(kernel).args(["-append", command_line]);
    } else {
        let iso = scratch.path().join("kernel.iso");
        Iso { command_line, ..Iso::default() }.write(kernel, &iso)?;
        qemu.command.arg("-cdrom").arg(iso);
    }
    qemu.command.args(["-device", "pc-testdev", "-device", "pci-testdev"]).stdout(Stdio::inherit());
    let ending = qemu.run()?;
    // A test kernel may do these things on purpose, so they do not change its status.
    ending.misuses.iter().for_each(|misuse| eprintln!("warning: the kernel {misuse}"));
    Ok(ExitCode::from(ending.status))
}

/// QEMU loads multiboot and PVH kernels itself. Multiboot2 needs GRUB.
fn is_for_qemu(kernel: &Path) -> Result<bool> {
    tools::need(&[("grub-file", "grub-common"), ("readelf", "binutils")])?;
    let sh = tools::shell()?;
    let is = |kind: &str| cmd!(sh, "grub-file --is-x86-{kind} {kernel}").quiet().run().is_ok();
    let notes = cmd!(sh, "readelf --notes {kernel}").ignore_status().ignore_stderr().read()?;
    let has_pvh_entry =
        notes.lines().any(|note| note.contains("Xen") && note.contains("0x00000012"));
    let is_for_qemu = has_pvh_entry || is("multiboot");
    ensure!(
        is_for_qemu || is("multiboot2"),
        "{} has no multiboot header and no PVH entry note",
        kernel.display()
    );
    Ok(is_for_qemu)
}
