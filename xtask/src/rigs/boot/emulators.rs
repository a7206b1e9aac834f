//! QEMU and Bochs, in software emulation and with no network device.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::cmd;

use crate::emulate::stick::OVMF;
use crate::tools;

/// QEMU's arguments for booting by UEFI.
pub const UEFI: [&str; 4] = ["-machine", "q35", "-bios", OVMF];

/// A boot takes seconds. Past this it has hung, even on a busy host.
const TIME_LIMIT: &str = "300";
/// The image adds 0x10 to its status. QEMU doubles that, and adds 1.
const EXIT_DEVICE_BASE: i32 = 2 * 0x10 + 1;

/// The output of one boot.
pub struct Boot {
    pub log: Vec<u8>,
    /// The status that the image gave to QEMU's exit device.
    pub exit_device: Option<i32>,
}

/// What Bochs does with the MSRs of the PMU that it enumerates and does not have.
#[derive(Clone, Copy, PartialEq)]
pub enum Msrs {
    Fault,
    Ignored,
}

/// Boots the image by PVH, and has it end through the exit device.
pub fn qemu_kernel(elf: &Path, words: &str, arguments: &[&str]) -> Result<Boot> {
    let (elf, words) = (elf.display().to_string(), format!("end=exit {words}"));
    let boot = ["-device", "isa-debug-exit,iobase=0xf4", "-kernel", &elf, "-append", &words];
    qemu(&[arguments, &boot].concat())
}

/// Boots an ISO as a disk, as from a USB stick.
pub fn qemu_disk(iso: &Path, arguments: &[&str]) -> Result<Boot> {
    let drive = format!("format=raw,file={}", iso.display().to_string().replace(',', ",,"));
    qemu(&[arguments, &["-drive", &drive]].concat())
}

fn qemu(arguments: &[&str]) -> Result<Boot> {
    tools::need(&[("qemu-system-x86_64", "qemu-system-x86"), (OVMF, "ovmf")])?;
    let sh = tools::shell()?;
    let output = cmd!(sh, "timeout {TIME_LIMIT} qemu-system-x86_64 {arguments...}")
        .args("-accel tcg -m 512 -nodefaults -nic none -display none -no-reboot".split(' '))
        .args(["-serial", "stdio"])
        .stdin("")
        .ignore_status()
        .output()?;
    let status = output.status.code().unwrap_or(-1);
    let exit_device = (0..4).find(|given| status == EXIT_DEVICE_BASE + 2 * given);
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(status == 0 || exit_device.is_some(), "QEMU hung or failed ({status}): {errors}");
    Ok(Boot { log: output.stdout, exit_device })
}

/// Boots an ISO on two Haswell cores. The image must power the machine off.
pub fn bochs(iso: &Path, msrs: Msrs) -> Result<Boot> {
    tools::need(&[
        ("bochs", "bochs"),
        ("/usr/share/doc/bochs-term", "bochs-term"),
        ("/usr/share/bochs/BIOS-bochs-latest", "bochsbios"),
        ("/usr/share/vgabios/vgabios.bin", "vgabios"),
        ("script", "bsdutils"),
    ])?;
    let sh = tools::shell()?;
    let folder = sh.create_temp_dir()?;
    sh.change_dir(folder.path());
    sh.copy_file(iso, "boot.iso")?;
    sh.write_file("bochsrc", bochs_settings(msrs))?;
    sh.write_file("debugger", "continue\n")?;
    // Its only headless display needs a terminal, and its exit status is 1 for any ending.
    let bochs =
        format!("timeout --foreground -s KILL {TIME_LIMIT} bochs -q -f bochsrc -rc debugger");
    let screen = cmd!(sh, "script --quiet --command {bochs} /dev/null").env("TERM", "vt100");
    let screen = screen.stdin("").ignore_status().output()?.stdout;
    let screen = String::from_utf8_lossy(&screen[screen.len().saturating_sub(1000)..]);
    ensure!(screen.contains("soft power off"), "Bochs did not power off: {screen:?}");
    Ok(Boot { log: sh.read_binary_file("serial.log")?, exit_device: None })
}

fn bochs_settings(msrs: Msrs) -> String {
    let ignored = u8::from(msrs == Msrs::Ignored);
    format!(
        "display_library: term
megs: 512
cpu: model=corei7_haswell_4770, count=2, ips=1000000, ignore_bad_msrs={ignored}
cpu: reset_on_triple_fault=0
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.log
clock: sync=none
speaker: enabled=0
sound: driver=dummy
log: bochs.log
panic: action=fatal
"
    )
}

/// An ACPI table that lists enabled cores with these APIC IDs.
pub fn madt(apic_ids: &[u8]) -> Vec<u8> {
    let cores = apic_ids.iter().flat_map(|&id| [0, 8, id, id, 1, 0, 0, 0]);
    acpi_table(b"APIC", 0xfee0_0000_u64.to_le_bytes().into_iter().chain(cores))
}

/// An ACPI table that puts the console on a 16550 at this port, at 115200 baud.
pub fn spcr(port: u16) -> Vec<u8> {
    let uart = [0, 0, 0, 0, 1, 8, 0, 1].into_iter().chain(u64::from(port).to_le_bytes());
    acpi_table(b"SPCR", uart.chain([0; 6]).chain([7, 0, 1]).chain([0; 19]))
}

fn acpi_table(signature: &[u8; 4], body: impl Iterator<Item = u8>) -> Vec<u8> {
    const LENGTH: usize = 4;
    const CHECKSUM: usize = 9;
    let mut table = [&signature[..], b"\0\0\0\0\x01\0TCOUNTBOOT RIG\0\0\0\0NONE\0\0\0\0"].concat();
    table.extend(body);
    let length = table.len() as u32;
    table[LENGTH..LENGTH + 4].copy_from_slice(&length.to_le_bytes());
    table[CHECKSUM] = table.iter().fold(0, |sum: u8, &byte| sum.wrapping_sub(byte));
    table
}
