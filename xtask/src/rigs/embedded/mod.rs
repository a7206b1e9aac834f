//! What firmware relies on: the builds, the encodings, no panic, no SSE, the footprint, the
//! example kernels, and C.

mod archives;
mod c_header;
mod c_library;
mod c_programs;
mod conventions;
mod kernels;
mod linux_module;
mod uefi_app;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use xshell::cmd;

use super::Case;
use crate::image::TARGET;
use crate::{size, toolchain, tools};

const PANIC_SYMBOL: &str = "a_panic_is_reachable";

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        Case::new("core, workloads and the driver build for x86_64-unknown-none", || {
            builds(TARGET, &["truecount-core", "truecount-workloads", "truecount-x86"])
        }),
        Case::new("core builds for thumbv6m-none-eabi", || {
            builds("thumbv6m-none-eabi", &["truecount-core"])
        }),
        Case::with_reference(
            "the driver writes perf's encodings, and runs on every CPUID dump",
            reference_tests,
        ),
        Case::new(
            "no panic is reachable from evaluating, measuring or the interrupt handler",
            || size::build("no-panic", TARGET, "").map(drop),
        ),
        Case::new("a planted panic does not link", || {
            match size::build("no-panic", TARGET, "planted-panic") {
                Err(error) if error.to_string().contains(PANIC_SYMBOL) => Ok(()),
                Err(error) => Err(error),
                Ok(_) => bail!("it linked"),
            }
        }),
        Case::new("defmt sends a number or its cause", || {
            let sh = tools::shell()?;
            let test = cmd!(sh, "cargo test --quiet --package truecount-core --test defmt");
            let said = test.arg("--features=defmt").quiet().read()?;
            ensure!(said.contains("ok. 2 passed"), "{said}");
            Ok(())
        }),
        Case::new("firmware that was generated for Haswell gives no iTLB metric elsewhere", || {
            let firmware = size::build("generated", TARGET, "allow-panics")?;
            for (cpu, share) in [("haswell", "0"), ("sapphirerapids", ""), ("amdzen4", "")] {
                let log = size::boot(&firmware, cpu)?;
                let has_share = log.contains(&format!("\nitlb_walk_cycle_percent={share}\n"));
                ensure!(has_share && !log.contains("IPC=\n"), "as {cpu} it printed:\n{log}");
            }
            Ok(())
        }),
        Case::new("the footprint is within its bounds", || {
            for ((key, figure), (_, bound)) in size::measure()?.into_iter().zip(size::BOUNDS) {
                ensure!(figure <= bound, "{key} is {figure}, over {bound}");
            }
            Ok(())
        }),
    ];
    cases.extend(kernels::cases());
    cases.extend(c_library::cases());
    cases.extend(c_header::cases());
    cases.extend(archives::cases());
    cases.extend(conventions::cases());
    cases.extend(linux_module::cases());
    cases.extend(uefi_app::cases());
    cases
}

/// With `defmt` and without.
fn builds(target: &str, packages: &[&str]) -> Result<()> {
    let (sh, build_dir) = (tools::shell()?, tools::cache("embedded")?);
    for features in ["", "defmt"] {
        toolchain::cargo(&sh, "build", target)?
            .args(packages.iter().flat_map(|package| ["--package", package]))
            .args(["--quiet", "--features", features, "--target-dir"])
            .arg(&build_dir)
            .run()?;
    }
    Ok(())
}

fn reference_tests(reference: &Path) -> Result<()> {
    let sh = tools::shell()?;
    let tested = cmd!(sh, "cargo test --quiet --package truecount-x86 --test on_the_model")
        .args(["--", "--ignored"])
        .env("TRUECOUNT_REFERENCE", reference)
        .ignore_status()
        .output()?;
    let said = String::from_utf8_lossy(&tested.stdout) + String::from_utf8_lossy(&tested.stderr);
    ensure!(tested.status.success() && !said.contains("ok. 0 passed"), "{said}");
    Ok(())
}
