//! Whole processes and named regions, on hardware events.

use super::{Boot, Case, HYBRID, named, title};
use crate::guest::{Arch, Guest, KernelVersion, Program};

const VERSION: KernelVersion = KernelVersion::Stable;
const PASSED: &str = "1 passed; 0 failed; 0 ignored";

/// Each claim, and the test in `host-linux/tests/threads` that shows it.
const CLAIMS: [(&str, &str); 4] = [
    ("a rayon program's instructions agree with perf within 0.1%", "perf::instructions"),
    ("a whole process's multiplexed counts are scaled", "hardware::a_process"),
    ("named regions add up loops on several threads", "hardware::regions_add"),
    ("named regions scale and flag multiplexed counts", "hardware::regions_scale"),
];

pub fn cases() -> Vec<Case> {
    ["skylake", HYBRID].into_iter().flat_map(on).collect()
}

fn on(cpu: &'static str) -> [Case; CLAIMS.len()] {
    let boot = Boot::new(if cpu == HYBRID { 120 } else { 70 }, move || {
        let mut guest = Guest::new(Arch::X86_64, VERSION)?.on(named(cpu));
        guest.add_built(Program::ThreadTests)?;
        guest.add_perf()?;
        Ok(guest)
    });
    CLAIMS.map(|(claim, test)| {
        boot.case(
            format!("{}, threads: {claim}", title(cpu, VERSION)),
            format!("sysctl -qw kernel.perf_event_paranoid=2 && su user -c 'thread-tests {test}'"),
            |printed| printed.says(PASSED),
        )
    })
}
