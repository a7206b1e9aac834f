//! Linux's own x86 drivers, and perf, on the model.

mod catalog;
mod compare;
mod drill;
mod events;
mod faults;
mod features;
mod healthy;
mod hypervisor;
mod papi;
mod perf;
mod perf_options;
mod plans;
mod reports;
mod surveys;
mod threads;
mod trust;

use anyhow::Result;
use clap::ValueEnum;

use super::{Boot, Case, Printed};
use crate::emulate::ModelOptions;
use crate::guest::{Arch, Guest, KernelVersion, Program};
use crate::rigs::outcome::Outcome;

const HYBRID: &str = "lunarlake-core+lunarlake-atom";
/// Sizes that take seconds. The working set suits the TLB of [`named`].
const VERIFY: &str = "truecount verify --shrink 300 -r 1 --pages 1024 --format json";

pub fn cases() -> Vec<Case> {
    [
        healthy::cases(),
        catalog::cases(),
        compare::cases(),
        drill::cases(),
        events::cases(),
        faults::cases(),
        features::cases(),
        hypervisor::cases(),
        papi::cases(),
        perf_options::cases(),
        reports::cases(),
        surveys::cases(),
        threads::cases(),
        trust::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// A processor whose TLB is small, since overflowing one of real size takes most of a run.
fn named(cpu: &str) -> ModelOptions {
    ModelOptions { cpu: Some(cpu.to_owned()), tlb_entries: Some(256), ..ModelOptions::default() }
}

fn guest(machine: &ModelOptions, version: KernelVersion) -> Result<Guest> {
    let mut guest = Guest::new(Arch::X86_64, version)?.on(machine.clone());
    guest.add_built(Program::LibraryTests)?;
    Ok(guest)
}

/// A boot of Linux 6.12 that takes about that long.
fn boot(seconds: u32, machine: ModelOptions) -> Boot {
    Boot::new(seconds, move || guest(&machine, KernelVersion::Stable))
}

/// What a case's name starts with.
fn title(cpu: &str, version: KernelVersion) -> String {
    let version = version.to_possible_value().expect("every version has a name");
    format!("{cpu} on {}", version.get_name())
}

/// The result of `verify` at that position on standard output.
fn outcome(printed: &Printed, position: usize) -> Result<Outcome> {
    Outcome::parse(printed.json(position)?, printed.status.into())
}
