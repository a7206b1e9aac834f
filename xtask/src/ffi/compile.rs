//! Compiles the library's Rust for a flavor.

use std::path::PathBuf;

use anyhow::Result;

use super::Flavor;
use crate::image::{TARGET, UEFI_TARGET};
use crate::{toolchain, tools};

/// What Linux needs beyond the target's own kernel code model, with no red zone and no SSE.
///
/// With both kinds of thunk no RET or indirect JMP is left to need an INT3 against straight-line
/// speculation. The kernel adds one wherever it patches such an instruction back in.
const LINUX_KERNEL_FLAGS: [&str; 11] = [
    // The module loader has no GOT. Without the second, calls to memcpy and the like still use one.
    "-Crelocation-model=static",
    "-Zplt=yes",
    "-Zfunction-return=thunk-extern",
    "-Zretpoline-external-thunk",
    // This makes room for the kernel to patch a call of a thunk into LFENCE and an indirect call.
    "-Zindirect-branch-cs-prefix",
    "-Zcf-protection=branch",
    "-Cjump-tables=no",
    // Call depth tracking writes its code into the 16 bytes before a function.
    "-Zmin-function-alignment=16",
    "-Zpatchable-function-entry=16,16",
    // These suit the frame pointer unwinder as well as ORC.
    "-Cforce-frame-pointers=yes",
    // Linux aligns its stack to 8 bytes, and the System V ABI to 16.
    "-Zllvm-module-flag=override-stack-alignment:u32:8:error",
];

/// Builds Rust's own archive, with these catalogs or with all, and returns its path.
pub fn archive(flavor: Flavor, catalogs: &[String]) -> Result<PathBuf> {
    let sh = tools::shell()?;
    let target = if flavor == Flavor::Uefi { UEFI_TARGET } else { TARGET };
    let (cargo, build_dir) = if flavor == Flavor::LinuxKernel {
        let cargo = toolchain::cargo_from_source(&sh, "rustc", target)?;
        // This variable wins over every other source of flags.
        let cargo = cargo.env("CARGO_ENCODED_RUSTFLAGS", LINUX_KERNEL_FLAGS.join("\x1f"));
        (cargo, tools::cache("ffi-linux-kernel")?)
    } else {
        (toolchain::cargo(&sh, "rustc", target)?, tools::cache("ffi")?)
    };
    let mut features = vec!["panic-handler".to_owned()];
    features.extend(catalogs.iter().map(|name| format!("truecount-core/{name}")));
    cargo
        .args(["--quiet", "--profile=ffi", "--package=truecount-ffi", "--crate-type=staticlib"])
        .args((!catalogs.is_empty()).then_some("--no-default-features"))
        .args(["--features", &features.join(",")])
        .arg("--target-dir")
        .arg(&build_dir)
        .run()?;
    Ok(build_dir.join(target).join("ffi/libtruecount_ffi.a"))
}
