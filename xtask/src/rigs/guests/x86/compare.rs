//! The gate of `compare` on instructions.

use anyhow::{Result, ensure};

use super::{Boot, Case, HYBRID, Printed, guest, named};
use crate::guest::KernelVersion;
use crate::rigs::compare::program;

const LOOPS: u32 = 3_000_000;
/// The fewest runs that the default gives. Three seconds of the guest's time would take minutes.
const COMPARE: &str = "truecount compare -r 12 --fail-if 'instructions>+2%'";

pub fn cases() -> Vec<Case> {
    let on = |(cpu, times): (&'static str, usize)| {
        let boot = Boot::new(150, move || {
            let mut guest = guest(&named(cpu), KernelVersion::Stable)?;
            guest.add_file("bin/before", &program(1, LOOPS)?);
            guest.add_file("bin/after", &program(1, LOOPS / 100 * 103)?);
            Ok(guest)
        });
        let script = move |programs| {
            format!(
                "for _ in $(seq {times}); do
                     {COMPARE} {programs}; echo status $?
                 done"
            )
        };
        [
            boot.case(
                format!("{cpu}: 3% more instructions fail a 2% gate {times} times in {times}"),
                script("before after"),
                move |printed| always_exits_with(printed, 1, times),
            ),
            boot.case(
                format!("{cpu}: the same instructions pass a 2% gate"),
                format!("{COMPARE} before before; echo status $?"),
                |printed| always_exits_with(printed, 0, 1),
            ),
        ]
    };
    [("sapphirerapids", 10), (HYBRID, 1)].into_iter().flat_map(on).collect()
}

fn always_exits_with(printed: &Printed, status: u8, times: usize) -> Result<()> {
    let seen = printed.stdout.lines().filter(|line| *line == format!("status {status}")).count();
    ensure!(seen == times, "{seen} of {times} comparisons gave status {status}");
    Ok(())
}
