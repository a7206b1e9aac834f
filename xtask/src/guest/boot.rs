//! Boots a guest, runs scripts in it, and brings back what they printed.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use xshell::cmd;

use super::initramfs::Initramfs;
use super::{Arch, KernelVersion, MAX_MINUTES, Program, debian, kernel};
use crate::emulate::ModelOptions;
use crate::emulate::qemu::{self, Qemu};
use crate::tools;

const KERNEL_OPTIONS: &str = "loglevel=1 panic=-1";
/// The TSC counts instructions, as nanoseconds. QEMU aborts if the x2APIC's timer is read under
/// `-icount`. The rest saves time or makes runs repeatable.
const X86_KERNEL_OPTIONS: &str = "console=ttyS0 tsc=reliable tsc_early_khz=1000000 \
    nox2apic no_timer_check nokaslr cryptomgr.notests";

/// The guest has one serial line, so each script's status and streams cross it as one line.
const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp /work
chmod 777 /tmp /work
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
cd /work
for script in /scripts/*; do
    sh "$script" </dev/null >/stdout 2>/stderr
    echo "result:$?:$(base64 -w0 /stdout):$(base64 -w0 /stderr)"
done
poweroff -f
"#;

const USERS: &str = "root:x:0:0::/work:/bin/sh\nuser:x:1000:1000::/work:/bin/sh\n";

/// A guest that is ready to boot. It has no disk and no network device.
#[derive(Debug)]
pub struct Guest {
    arch: Arch,
    kernel: PathBuf,
    /// The model's options, for an x86 guest.
    model: ModelOptions,
    /// The x86 kernel's options for its mitigations. They are off unless asked for, to save time.
    mitigations: &'static str,
    files: Initramfs,
}

/// The output of one script.
#[derive(Debug)]
pub struct Output {
    pub status: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The kernel's misuses of the model's PMU, over the whole boot.
    pub misuses: Vec<String>,
}

impl Guest {
    /// Downloads what the guest needs, once, and builds `truecount` for it.
    pub fn new(arch: Arch, version: KernelVersion) -> Result<Self> {
        let mut files = Initramfs::default();
        files.text("init", INIT);
        files.text("etc/passwd", USERS);
        let busybox = debian::guest_package(arch, "busybox-static")?;
        files.copy("bin/busybox", &busybox.join("usr/bin/busybox"));
        let kernel = kernel::fetch(arch, version)?;
        let (model, mitigations) = (ModelOptions::default(), "mitigations=off");
        let mut guest = Self { arch, kernel, model, mitigations, files };
        guest.add_built(Program::Command)?;
        Ok(guest)
    }

    /// Sets the model's options, for an x86 guest. An arm64 guest takes only `cpu`, as QEMU names it.
    pub fn on(self, model: ModelOptions) -> Self {
        Self { model, ..self }
    }

    /// Gives an x86 kernel these options in place of `mitigations=off`.
    pub fn with_mitigations(self, mitigations: &'static str) -> Self {
        Self { mitigations, ..self }
    }

    /// Builds a program, and puts it on the guest's path.
    pub fn add_built(&mut self, program: Program) -> Result<()> {
        let (name, program) = (program.name(), program.build(self.arch)?);
        if self.arch == Arch::X86_64 {
            return self.add_linked(name, &program, &qemu::packages()?);
        }
        self.add_file(&format!("bin/{name}"), &program);
        Ok(())
    }

    /// Puts a program on the guest's path, with the libraries that it needs from `root`.
    pub fn add_linked(&mut self, name: &str, program: &Path, root: &Path) -> Result<()> {
        tools::need(&[("readelf", "binutils")])?;
        let libraries = root.join(format!("usr/lib/{}-linux-gnu", self.arch.gnu_name()));
        if self.arch == Arch::X86_64 {
            self.add_file("lib64/ld-linux-x86-64.so.2", &libraries.join("ld-linux-x86-64.so.2"));
        }
        self.add_file(&format!("bin/{name}"), program);
        self.files.libraries(program, &libraries)
    }

    pub fn add_file(&mut self, path: &str, source: &Path) {
        self.files.copy(path, source);
    }

    pub fn add_perf(&mut self) -> Result<()> {
        let root = match self.arch {
            // Only a newer perf has the metrics of the newer cores.
            Arch::X86_64 => debian::backport_with_dependencies("linux-perf")?,
            arch => debian::guest_package_with_dependencies(arch, "linux-perf")?,
        };
        self.add_linked("perf", &root.join("usr/bin/perf"), &root)
    }

    /// Boots once and runs each script in turn, as root.
    pub fn run(&self, scripts: &[impl AsRef<str>]) -> Result<Vec<Output>> {
        let mut files = self.files.clone();
        for (index, script) in scripts.iter().enumerate() {
            files.text(&format!("scripts/{index:04}"), script.as_ref());
        }
        let initramfs = tempfile::NamedTempFile::new()?;
        files.write(initramfs.path())?;
        let (console, misuses) = self.boot(initramfs.path())?;
        let results = console.lines().filter_map(|line| line.trim_end().strip_prefix("result:"));
        let outputs: Vec<Output> =
            results.map(|line| Output::parse(line, &misuses)).collect::<Result<_>>()?;
        ensure!(outputs.len() == scripts.len(), "the guest stopped early:\n{console}");
        Ok(outputs)
    }

    /// Returns the console's text, and the model's audit.
    fn boot(&self, initramfs: &Path) -> Result<(String, Vec<String>)> {
        let arm = format!("{},pmu=on", self.model.cpu.as_deref().unwrap_or("cortex-a57"));
        let (package, cpu, console) = match self.arch {
            // Emulated pointer authentication would take most of a Neoverse guest's time.
            Arch::Arm64 => ("qemu-system-arm", &*arm, "ttyAMA0 arm64.nopauth"),
            Arch::Riscv64 => ("qemu-system-riscv", "rv64,sscofpmf=true", "ttyS0"),
            Arch::X86_64 => return self.boot_on_model(initramfs),
        };
        // Before version 10, QEMU counts a RISC-V TLB miss only after an `mprotect`.
        let (sh, root) = (tools::shell()?, debian::host_backport(package)?);
        let qemu = root.join(format!("usr/bin/qemu-system-{}", self.arch.gnu_name()));
        // Debian 12 packages put a library in either folder.
        let libraries = ["usr/lib", "lib"]
            .map(|folder| root.join(format!("{folder}/{}-linux-gnu", env::consts::ARCH)));
        let kernel = &self.kernel;
        // With `-icount`, time is the count of instructions, so a busy host changes no figure.
        let limit = format!("{MAX_MINUTES}m");
        let command = cmd!(sh, "timeout --foreground {limit} {qemu} -accel tcg -machine virt")
            .args(["-cpu", cpu, "-icount", "shift=0,sleep=off", "-m", "1G"])
            .args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"])
            .args(["-no-reboot", "-append", &format!("console={console} {KERNEL_OPTIONS}")])
            .args([Path::new("-kernel"), kernel, Path::new("-initrd"), initramfs])
            .args([Path::new("-L"), &root.join("usr/share/qemu")])
            .env("LD_LIBRARY_PATH", env::join_paths(libraries)?)
            .stdin("");
        Ok((command.read().context("QEMU failed")?, Vec::new()))
    }

    fn boot_on_model(&self, initramfs: &Path) -> Result<(String, Vec<String>)> {
        let mut qemu = Qemu::new(&self.model, true)?;
        qemu.command.arg("-kernel").arg(&self.kernel).arg("-initrd").arg(initramfs);
        let options = format!("{X86_KERNEL_OPTIONS} {} {KERNEL_OPTIONS}", self.mitigations);
        qemu.command.args(["-append", &options]);
        let ending = qemu.run()?;
        Ok((String::from_utf8_lossy(&ending.serial).into_owned(), ending.misuses))
    }
}

impl Output {
    fn parse(line: &str, misuses: &[String]) -> Result<Self> {
        let mut fields = line.split(':');
        let mut field = || fields.next().context("the guest's output was cut short");
        Ok(Self {
            status: field()?.parse()?,
            stdout: BASE64_STANDARD.decode(field()?)?,
            stderr: BASE64_STANDARD.decode(field()?)?,
            misuses: misuses.to_vec(),
        })
    }
}
