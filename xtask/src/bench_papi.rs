//! What a `Meter` takes to read two counters, beside Debian's PAPI, in the x86 guest.

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use crate::emulate::ModelOptions;
use crate::guest::{Arch, Guest, KernelVersion, debian};
use crate::tools;

/// The key of the ratio, and the most that it may be.
pub const BOUND: (&str, f64) = ("meter_over_papi", 0.5);

/// The keys of [`Instructions`].
pub const KEYS: [&str; 2] = ["meter_read_instructions", "papi_read_instructions"];

const EXAMPLE: &str = "beside_papi";
const PACKAGE: &str = "libpapi7.1t64";
const LIBRARY: &str = "libpapi.so.7.1";

/// What one read takes, in user mode and in the kernel together.
#[derive(Clone, Copy, Debug)]
pub struct Instructions {
    pub meter: u64,
    pub papi: u64,
}

impl Instructions {
    pub fn ratio(self) -> f64 {
        self.meter as f64 / self.papi as f64
    }
}

/// It is an error if either side's counts are wrong, or if PAPI does not use RDPMC.
pub fn measure() -> Result<Instructions> {
    let (sh, build_dir) = (tools::shell()?, tools::target_dir());
    cmd!(sh, "cargo build --quiet --release --package truecount-linux --example {EXAMPLE}")
        .arg("--target-dir")
        .arg(&build_dir)
        .quiet()
        .run()?;
    let root = debian::guest_package_with_dependencies(Arch::X86_64, PACKAGE)?;
    let model = ModelOptions { cpu: Some("skylake".to_owned()), ..ModelOptions::default() };
    let mut guest = Guest::new(Arch::X86_64, KernelVersion::Stable)?.on(model);
    guest.add_linked(EXAMPLE, &build_dir.join("release/examples").join(EXAMPLE), &root)?;
    guest.add_linked(LIBRARY, &root.join("usr/lib/x86_64-linux-gnu").join(LIBRARY), &root)?;

    // At Debian's default of 3, PAPI refuses even root.
    let script = format!("sysctl -qw kernel.perf_event_paranoid=2 && {EXAMPLE} /bin/{LIBRARY}");
    let output = guest.run(&[script])?.remove(0);
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status == 0, "{EXAMPLE} ended with {}: {complaint}", output.status);
    let printed = String::from_utf8(output.stdout)?;
    let (meter, papi) = printed.trim().split_once(' ').context("the guest printed no figures")?;
    Ok(Instructions { meter: meter.parse()?, papi: papi.parse()? })
}
