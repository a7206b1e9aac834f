//! A USB stick with a FAT file system, and OVMF to boot it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use xshell::cmd;

use crate::tools;

pub const OVMF: &str = "/usr/share/ovmf/OVMF.fd";
/// What firmware starts from a stick by itself.
pub const BOOT_FILE: &str = "EFI/BOOT/BOOTX64.EFI";
/// 16 MiB.
const SECTORS: &str = "32768";

pub struct Stick {
    folder: TempDir,
    is_read_only: bool,
}

impl Stick {
    /// One with the empty folder `EFI/BOOT`.
    pub fn new() -> Result<Self> {
        tools::need(&[("mformat", "mtools")])?;
        let stick = Self { folder: TempDir::new()?, is_read_only: false };
        let (sh, image) = (tools::shell()?, stick.image());
        cmd!(sh, "mformat -C -T {SECTORS} -h 8 -s 32 -i {image} ::").quiet().run()?;
        cmd!(sh, "mmd -i {image} ::EFI ::EFI/BOOT").quiet().run()?;
        Ok(stick)
    }

    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    fn image(&self) -> PathBuf {
        self.folder.path().join("stick.img")
    }

    pub fn add(&self, path: &str, contents: &[u8]) -> Result<()> {
        let (sh, image) = (tools::shell()?, self.image());
        Ok(cmd!(sh, "mcopy -i {image} - ::{path}").stdin(contents).quiet().run()?)
    }

    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let (sh, image) = (tools::shell()?, self.image());
        Ok(cmd!(sh, "mtype -i {image} ::{path}").quiet().output()?.stdout)
    }

    /// Gives a QEMU the firmware, and this as its first boot device.
    pub fn boot_under_ovmf(&self, qemu: &mut Command) -> Result<()> {
        tools::need(&[(OVMF, "ovmf")])?;
        let file = self.image().display().to_string().replace(',', ",,");
        let access = if self.is_read_only { "on" } else { "off" };
        qemu.args(["-bios", OVMF, "-device", "qemu-xhci"])
            .args(["-drive", &format!("if=none,id=stick,format=raw,readonly={access},file={file}")])
            .args(["-device", "usb-storage,drive=stick,removable=on,bootindex=0"]);
        Ok(())
    }
}
