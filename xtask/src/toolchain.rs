//! Cargo for targets other than the host.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::tools;

/// Where a sysroot keeps the standard library's source.
const SOURCE: &str = "lib/rustlib/src/rust/library";

/// `cargo SUBCOMMAND --target TARGET`, for the caller to add arguments to and run.
///
/// The target's standard library comes from rustup. Where rustup cannot supply it, or
/// `TRUECOUNT_BUILD_STD` is set, it is built from source.
pub fn cargo<'a>(sh: &'a Shell, subcommand: &str, target: &str) -> Result<Cmd<'a>> {
    let is_prebuilt = sh.var_os("TRUECOUNT_BUILD_STD").is_none() && {
        let _installing = tools::lock("toolchain")?;
        is_installed(sh, target)? || rustup_adds(sh, "target", target)
    };
    if is_prebuilt {
        return Ok(cmd!(sh, "cargo {subcommand} --target {target}").quiet());
    }
    cargo_from_source(sh, subcommand, target)
}

/// Likewise, but always from source, so that `RUSTFLAGS` apply to the standard library too. The
/// command takes unstable options.
pub fn cargo_from_source<'a>(sh: &'a Shell, subcommand: &str, target: &str) -> Result<Cmd<'a>> {
    let crates = if target.contains("-none") || target.ends_with("-uefi") {
        "core"
    } else {
        "std,panic_abort"
    };
    let command = cmd!(sh, "cargo {subcommand} --target {target} -Zbuild-std={crates}");
    let command = command.env("RUSTC_BOOTSTRAP", "1").quiet();
    let _installing = tools::lock("toolchain")?;
    if sysroot(sh)?.join(SOURCE).exists() || rustup_adds(sh, "component", "rust-src") {
        return Ok(command);
    }
    let rustc = rustc_with_source(sh).with_context(|| {
        format!("neither rustup nor conda-forge has rust-src, to build {target}")
    })?;
    Ok(command.env("RUSTC", rustc))
}

fn sysroot(sh: &Shell) -> Result<PathBuf> {
    Ok(cmd!(sh, "rustc --print sysroot").read()?.into())
}

fn is_installed(sh: &Shell, target: &str) -> Result<bool> {
    Ok(Path::new(&cmd!(sh, "rustc --print target-libdir --target {target}").read()?).exists())
}

fn rustup_adds(sh: &Shell, kind: &str, name: &str) -> bool {
    cmd!(sh, "rustup {kind} add {name}").quiet().ignore_stdout().ignore_stderr().run().is_ok()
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
    let host_folder = Path::new("lib/rustlib").join(host);
    symlink(self::sysroot(sh)?.join(&host_folder), sysroot.join(&host_folder))?;
    sh.write_file(&wrapper, "#!/bin/sh\nexec rustc --sysroot \"$(dirname \"$0\")\" \"$@\"\n")?;
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
    Ok(wrapper)
}
