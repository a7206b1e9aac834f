//! Linux guests, which put real PMU drivers under the command: on QEMU's arm64 and riscv64 PMUs,
//! and on the x86 model.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::emulate::ModelOptions;

mod boot;
mod build;
pub mod debian;
mod initramfs;
mod kbuild;
mod kernel;

pub use boot::{Guest, Output};
pub use build::Program;
pub use kbuild::Kbuild;
pub use kernel::KernelVersion;

/// Far above any run of the rigs, so that only a hung guest reaches it.
pub const MAX_MINUTES: usize = 60;

/// Runs truecount in a Linux guest whose emulated processor has a PMU
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The guest's architecture
    arch: Arch,
    /// Debian's stable kernel, or the newest of its backports
    #[arg(long, value_name = "VERSION", default_value = "6.12")]
    kernel_version: KernelVersion,
    /// Runs ARGS as a shell script, in which `truecount` and BusyBox's commands are on the path
    #[arg(long)]
    shell: bool,
    /// Runs as an ordinary user, not as root
    #[arg(long)]
    user: bool,
    /// Adds Debian's perf to the guest
    #[arg(long)]
    perf: bool,
    /// Copies a file into the guest's working directory; repeatable
    #[arg(long, value_name = "FILE")]
    copy: Vec<PathBuf>,
    /// The arguments for truecount
    #[arg(last = true, required = true)]
    args: Vec<String>,
    #[command(flatten)]
    model: Box<ModelOptions>,
}

/// An architecture for which QEMU or the model gives a PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Arch {
    Arm64,
    Riscv64,
    #[value(name = "x86_64", alias = "amd64")]
    X86_64,
}

impl Arch {
    fn debian_name(self) -> &'static str {
        match self {
            Self::Arm64 => "arm64",
            Self::Riscv64 => "riscv64",
            Self::X86_64 => "amd64",
        }
    }

    /// The name that GCC and QEMU use.
    fn gnu_name(self) -> &'static str {
        match self {
            Self::Arm64 => "aarch64",
            Self::Riscv64 => "riscv64",
            Self::X86_64 => "x86_64",
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cpu = args.model.cpu.clone().filter(|_| args.arch == Arch::Arm64);
    match args.arch {
        Arch::X86_64 => drop(args.model.cores()?),
        _ => ensure!(
            *args.model == ModelOptions { cpu, ..ModelOptions::default() },
            "only x86_64 guests run on the model, and take its options"
        ),
    }
    let mut guest = Guest::new(args.arch, args.kernel_version)?.on(*args.model);
    if args.perf {
        guest.add_perf()?;
    }
    for file in &args.copy {
        let name = file.file_name().context("--copy takes a file")?;
        guest.add_file(&format!("work/{}", name.display()), file);
    }
    let mut script = if args.shell {
        args.args.join(" ")
    } else {
        format!("truecount {}", shlex::try_join(args.args.iter().map(String::as_str))?)
    };
    if args.user {
        script = as_user(&script)?;
    }
    let output = guest.run(&[script])?.remove(0);
    io::stdout().write_all(&output.stdout)?;
    io::stderr().write_all(&output.stderr)?;
    output.misuses.iter().for_each(|misuse| eprintln!("warning: the guest's kernel {misuse}"));
    Ok(ExitCode::from(output.status))
}

/// A script that runs `script` as an ordinary user.
fn as_user(script: &str) -> Result<String> {
    Ok(format!("su user -c {}", shlex::try_quote(script)?))
}
