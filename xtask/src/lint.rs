//! Formatting, lints, the type check and the documentation, for every workspace.

use std::process::ExitCode;

use anyhow::Result;
use xshell::cmd;

use crate::{emulate, fuzz, image, tools};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

/// Runs rustfmt, clippy, cargo check and cargo doc on all code, the image and the emulator too
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args) -> Result<ExitCode> {
    let sh = tools::shell()?;
    let (image, emulator) = (image::MANIFEST, emulate::MANIFEST);
    let (kernel, fuzz) = (tools::EXAMPLE_KERNEL, fuzz::MANIFEST);
    for manifest in ["Cargo.toml", image, emulator, kernel, fuzz] {
        cmd!(sh, "cargo fmt --all --check --manifest-path {manifest}").run()?;
    }

    cmd!(sh, "cargo check --locked --workspace --all-targets").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets --all-features {DENY_WARNINGS...}").run()?;
    // With the examples, the dependencies have the features that clippy has just checked them with.
    cmd!(sh, "cargo doc --workspace --no-deps --all-features --lib --examples")
        .args(["--bin=xtask", "--bin=ratios"])
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;
    // Without its default features, libfuzzer-sys compiles no C++. With the main workspace's
    // profile, most other dependencies are checked already.
    cmd!(sh, "cargo clippy --locked --no-default-features --manifest-path {fuzz} --target-dir")
        .arg(tools::target_dir())
        .args(DENY_WARNINGS)
        .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
        .env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only")
        .env("CARGO_PROFILE_DEV_BUILD_OVERRIDE_DEBUG", "line-tables-only")
        .run()?;

    // The image's library and its tests are for the host, and its program for the bare target.
    cmd!(sh, "cargo clippy --locked --release --lib --tests --manifest-path {image} --target-dir")
        .arg(tools::cache("image")?)
        .args(DENY_WARNINGS)
        .run()?;
    for manifest in [image, kernel] {
        let options = ["--locked", "--release", "--workspace", "--manifest-path", manifest];
        image::cargo(&sh, "clippy")?.args(options).args(DENY_WARNINGS).run()?;
    }
    let options = ["--locked", "--release", "--manifest-path", image];
    image::cargo_for(&sh, "clippy", image::UEFI_TARGET)?.args(options).args(DENY_WARNINGS).run()?;
    // Firmware may link core with no catalog.
    let core = ["--locked", "--release", "--package=truecount-core", "--no-default-features"];
    image::cargo(&sh, "clippy")?.args(core).args(DENY_WARNINGS).run()?;

    // Building first installs what Unicorn needs, and clippy then finds it built.
    emulate::program()?;
    let emulator_dir = tools::cache("emulator")?;
    cmd!(
        sh,
        "cargo clippy --locked --release --workspace --all-targets --manifest-path {emulator}"
    )
    .arg("--target-dir")
    .arg(emulator_dir)
    .args(DENY_WARNINGS)
    .run()?;
    Ok(ExitCode::SUCCESS)
}
