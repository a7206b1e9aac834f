//! Cargo for targets other than the host.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::tools;

/// `cargo SUBCOMMAND --target TARGET`, for the caller to add arguments to and run.
///
/// The target's standard library comes from rustup. Where rustup cannot supply it, or
/// `TRUECOUNT_BUILD_STD` is set, it is built from source.
pub fn cargo<'a>(sh: &'a Shell, subcommand: &str, target: &str) -> Result<Cmd<'a>> {
    let command = cmd!(sh, "cargo {subcommand} --target {target}").quiet();
    let _installing = tools::lock("toolchain")?;
    let from_source = sh.var_os("TRUECOUNT_BUILD_STD").is_some();
    if !from_source && (is_installed(sh, target)? || rustup_adds(sh, target)) {
        return Ok(command);
    }
    let rustc = rustc_with_source(sh)
        .with_context(|| format!("neither rustup nor conda-forge could supply {target}"))?;
    let crates = if target.contains("-none") || target.ends_with("-uefi") {
        "core"
    } else {
        "std,panic_abort"
    };
    Ok(command.arg(format!("-Zbuild-std={crates}")).env("RUSTC", rustc).env("RUSTC_BOOTSTRAP", "1"))
}

fn is_installed(sh: &Shell, target: &str) -> Result<bool> {
    Ok(Path::new(&cmd!(sh, "rustc --print target-libdir --target {target}").read()?).exists())
}

fn rustup_adds(sh: &Shell, target: &str) -> bool {
    cmd!(sh, "rustup target add {target}").quiet().ignore_stdout().ignore_stderr().run().is_ok()
}

/// A wrapper around rustc whose private sysroot holds the standard library's source.
fn rustc_with_source(sh: &Shell) -> Result<PathBuf> {
    let about = cmd!(sh, "rustc --version --verbose").read()?;
    let field = |name| about.lines().find_map(|line| line.strip_prefix(name));
    let version = field("release: ").context("rustc names no release")?;
    let host = field("host: ").context("rustc names no host")?;

    let sysroot = tools::cache("sysroot")?.join(version);
    let wrapper = sysroot.join("rustc");
    if wrapper.exists() {
        return Ok(wrapper);
    }
    sh.remove_path(&sysroot)?;
    cmd!(sh, "micromamba create --quiet --yes --no-deps --prefix {sysroot}")
        .args(["--override-channels", "--channel", "conda-forge"])
        .arg(format!("rust-src={version}"))
        .quiet()
        .ignore_stdout()
        .run()?;
    let installed = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?);
    let host_folder = Path::new("lib/rustlib").join(host);
    symlink(installed.join(&host_folder), sysroot.join(&host_folder))?;
    sh.write_file(&wrapper, "#!/bin/sh\nexec rustc --sysroot \"$(dirname \"$0\")\" \"$@\"\n")?;
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
    Ok(wrapper)
}
