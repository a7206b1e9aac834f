//! Debian's kernels for the guests.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::cmd;

use super::{Arch, debian};
use crate::tools;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum KernelVersion {
    #[value(name = "6.12")]
    Stable,
    Newest,
}

impl fmt::Display for KernelVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("every version has a name").get_name())
    }
}

/// Downloads a kernel's package, once, and returns where it is unpacked.
fn package(arch: Arch, version: KernelVersion) -> Result<PathBuf> {
    let metapackage = match arch {
        Arch::Arm64 => "linux-image-cloud-arm64",
        Arch::Riscv64 => "linux-image-riscv64",
        Arch::X86_64 => "linux-image-cloud-amd64",
    };
    debian::guest_kernel(arch, metapackage, version == KernelVersion::Newest)
}

/// What `uname -r` prints in the guest.
pub fn release(arch: Arch, version: KernelVersion) -> Result<String> {
    let modules = package(arch, version)?.join("usr/lib/modules");
    let folder = fs::read_dir(modules)?.next().context("the kernel names no release")??;
    Ok(folder.file_name().to_string_lossy().into_owned())
}

/// Downloads a kernel, once, and returns the file that QEMU boots.
pub fn fetch(arch: Arch, version: KernelVersion) -> Result<PathBuf> {
    let root = package(arch, version)?;
    let sh = tools::shell()?;
    let found = cmd!(sh, "find {root} -type f -name vmlinu[xz]* -print -quit").read()?;
    let kernel = Some(PathBuf::from(found)).filter(|path| path.is_file());
    let kernel = kernel.with_context(|| format!("{} holds no kernel", root.display()))?;
    if arch == Arch::X86_64 { unpacked(&kernel, &root.join("pvh")) } else { Ok(kernel) }
}

/// The ELF file in a bzImage, which boots by PVH. That saves unpacking it on the model each time.
fn unpacked(kernel: &Path, elf: &Path) -> Result<PathBuf> {
    // Offsets in the setup header of Linux's x86 boot protocol.
    const SETUP_SECTORS: usize = 0x1f1;
    const PAYLOAD_OFFSET: usize = 0x248;
    const PAYLOAD_LENGTH: usize = 0x24c;
    tools::need(&[("zstd", "zstd")])?;
    let _unpacking = tools::lock("guest-kernel")?;
    if !elf.exists() {
        let image = fs::read(kernel)?;
        let word = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
        let payload = || {
            let start = 512 * (usize::from(*image.get(SETUP_SECTORS)?) + 1) + word(PAYLOAD_OFFSET)?;
            // The last four bytes are the unpacked size.
            image.get(start..start + word(PAYLOAD_LENGTH)? - 4)
        };
        let payload = payload().with_context(|| format!("{} is no bzImage", kernel.display()))?;
        let (sh, partial) = (tools::shell()?, elf.with_extension("partial"));
        cmd!(sh, "zstd --decompress --force --quiet -o {partial}").stdin(payload).quiet().run()?;
        fs::rename(partial, elf)?;
    }
    Ok(elf.to_owned())
}
