//! Programs for a guest.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Cmd, Shell};

use super::Arch;
use crate::{toolchain, tools};

/// A program of the workspace that runs in a guest.
#[derive(Clone, Copy, Debug)]
pub enum Program {
    Command,
    /// The Linux adapter's integration tests.
    LibraryTests,
    /// The tests of whole processes and named regions.
    ThreadTests,
    /// The test that `Meter`, `stat` and `plan` agree.
    Agreement,
    Example,
}

impl Program {
    /// Its name on the guest's path.
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "truecount",
            Self::LibraryTests => "library-tests",
            Self::ThreadTests => "thread-tests",
            Self::Agreement => "agreement",
            Self::Example => "example",
        }
    }

    /// Builds it, and returns its path.
    pub fn build(self, arch: Arch) -> Result<PathBuf> {
        let (package, [kind, name]) = match self {
            Self::Command => ("truecount", ["--bin", "truecount"]),
            Self::LibraryTests => ("truecount-linux", ["--test", "linux"]),
            Self::ThreadTests => ("truecount-linux", ["--test", "threads"]),
            Self::Agreement => ("truecount", ["--test", "agreement"]),
            Self::Example => ("truecount-linux", ["--example", "check_and_measure"]),
        };
        let sh = tools::shell()?;
        let cargo = match arch {
            Arch::Arm64 => cross(&sh, arch, "aarch64-unknown-linux-gnu")?.args(["-p", package]),
            Arch::Riscv64 => cross(&sh, arch, "riscv64gc-unknown-linux-gnu")?.args(["-p", package]),
            // This machine's own build runs there, with the guest's libraries.
            Arch::X86_64 => tools::build_as_for_tests(&sh),
        };
        let messages =
            cargo.args(["--message-format=json-render-diagnostics", kind, name]).read()?;
        let artifacts =
            messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut named = artifacts.filter(|artifact| artifact["target"]["name"] == name);
        let path = named.find_map(|artifact| artifact["executable"].as_str().map(PathBuf::from));
        path.context("cargo built no executable")
    }
}

/// `cargo build` of a static program for another architecture.
fn cross<'a>(sh: &'a Shell, arch: Arch, target: &str) -> Result<Cmd<'a>> {
    let system = format!("{}-linux-gnu", arch.gnu_name());
    let linker = format!("{system}-gcc");
    tools::need(&[
        (&linker, &format!("gcc-{system}")),
        (&format!("/usr/{system}/lib/libc.a"), &format!("libc6-dev-{}-cross", arch.debian_name())),
    ])?;
    let setting = |name| format!("CARGO_TARGET_{}_{name}", target.to_uppercase().replace('-', "_"));
    Ok(toolchain::cargo(sh, "build", target)?
        .arg("--quiet")
        .env_remove("RUSTFLAGS")
        .env(setting("LINKER"), linker)
        .env(setting("RUSTFLAGS"), "-Ctarget-feature=+crt-static -Cdebuginfo=0 -Cstrip=symbols"))
}
