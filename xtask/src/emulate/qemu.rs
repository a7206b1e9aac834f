//! QEMU with the plugin that gives its cores the model's PMU.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use super::ModelOptions;
use crate::guest::debian;
use crate::tools;

/// The plugin replaces the identity and the PMU's leaves, which must lie within these levels.
const INTEL: &str = "vendor=GenuineIntel,level=0x23";
const AMD: &str = "vendor=AuthenticAMD,level=0x10,xlevel=0x80000022";
const FEATURES: &str = "-svm,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdtscp,+arat,+x2apic";

/// A PC that is ready to be given a kernel. It has no disk and no network device.
pub struct Qemu {
    pub command: Command,
    scratch: TempDir,
}

/// How a guest ended.
pub struct Ending {
    /// What it wrote to the exit device, or 0 if it halted or powered off.
    pub status: u8,
    /// What it sent to its serial port, unless standard output was set.
    pub serial: Vec<u8>,
    /// The model's cycles from the reset, as if the cores had run at once.
    pub cycles: u64,
    /// Its misuses of the PMU, worded to follow "the kernel".
    pub misuses: Vec<String>,
}

impl Qemu {
    /// `hosted` is for an operating system, which need not restore registers.
    pub fn new(model: &ModelOptions, hosted: bool) -> Result<Self> {
        let mut qemu = Self::with(model, format!("hosted={hosted}"), 0)?;
        qemu.command.args(["-serial", "stdio"]);
        Ok(qemu)
    }

    /// One with a screen and no serial port, for a [`Monitor`](super::monitor::Monitor) to drive.
    pub fn with_screen(model: &ModelOptions) -> Result<Self> {
        // Firmware spins through its delays, which take minutes at an instruction a nanosecond.
        let mut qemu = Self::with(model, "stays=true".to_owned(), 6)?;
        qemu.command.args(["-device", "VGA"]);
        Ok(qemu)
    }

    /// An instruction takes 2 to the power of `shift` nanoseconds.
    fn with(model: &ModelOptions, setting: String, shift: u8) -> Result<Self> {
        ensure!(env::consts::ARCH == "x86_64", "x86 guests need an x86-64 machine to run on");
        let cores = model.cores()?;
        let (root, scratch) = (packages()?, TempDir::new()?);
        let mut settings = vec![format!("file={}", plugin()?.display())];
        settings.extend(model.settings());
        settings.push(setting);
        settings.push(format!("audit={}", scratch.path().join("audit").display()));
        let settings: Vec<_> = settings.iter().map(|text| text.replace(',', ",,")).collect();

        // It was built for another release than this machine's, and so has its own loader.
        let libraries = root.join("usr/lib/x86_64-linux-gnu");
        let mut command = Command::new("timeout");
        // The cores run in turn.
        command.args(["--foreground", &format!("{}m", crate::guest::MAX_MINUTES + cores.len())]);
        command.arg(libraries.join("ld-linux-x86-64.so.2")).arg("--library-path").arg(libraries);
        command.arg(root.join("usr/bin/qemu-system-x86_64"));
        for folder in ["usr/share/qemu", "usr/share/seabios"] {
            command.arg("-L").arg(root.join(folder));
        }
        let vendor = if cores[0].is_amd() { AMD } else { INTEL };
        // Without XSAVEOPT, QEMU takes CR4.OSXSAVE for a reserved bit.
        let avx = if cores[0].has_avx() { ",+xsave,+xsaveopt,+avx" } else { "" };
        command
            .args(["-accel", "tcg", "-machine", "pc,smm=off", "-m", "1G"])
            .args(["-cpu", &format!("qemu64,{vendor},{FEATURES}{avx}")])
            .args(["-smp", &model.topology()?, "-plugin", &settings.join(",")])
            // Time is the count of instructions, so a busy host changes no figure.
            .args([
                "-icount",
                &format!("shift={shift},sleep=off"),
                "-rtc",
                "base=2026-01-01,clock=vm",
                "-seed",
                "1",
            ])
            .args(["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"])
            .args(["-device", "isa-debug-exit,iobase=0xf4,iosize=4"])
            .stdin(Stdio::null());
        Ok(Self { command, scratch })
    }

    pub fn run(mut self) -> Result<Ending> {
        let output = self.command.output()?;
        self.ending(output)
    }

    /// Reads what the plugin has left, once QEMU has ended.
    pub fn ending(self, output: Output) -> Result<Ending> {
        // QEMU's own errors and a 0 from the exit device both give status 1. Only a guest that has
        // run leaves an audit.
        let audit = fs::read_to_string(self.scratch.path().join("audit"));
        let (status, audit) = match (output.status.code(), audit) {
            (Some(code), Ok(audit)) if code == 0 || code % 2 == 1 => ((code >> 1) as u8, audit),
            _ => {
                let said = String::from_utf8_lossy(&output.stderr);
                let console = String::from_utf8_lossy(&output.stdout);
                let why = format!("{}\n{console}", said.trim().trim_start_matches("error: "));
                bail!("QEMU ended with {}: {}", output.status, why.trim_end())
            }
        };
        let mut lines = audit.lines().map(str::to_owned);
        let cycles = lines.next().unwrap_or_default().parse()?;
        Ok(Ending { status, serial: output.stdout, cycles, misuses: lines.collect() })
    }
}

/// Where QEMU is unpacked, with its libraries. Only from 11.1 can a plugin do all that is needed.
pub fn packages() -> Result<PathBuf> {
    debian::backport_with_dependencies("qemu-system-x86")
}

fn plugin() -> Result<&'static PathBuf> {
    static BUILT: OnceLock<Result<PathBuf>> = OnceLock::new();
    tools::once(&BUILT, || super::build("truecount-qemu-plugin", "libtruecount_qemu_plugin.so"))
}
