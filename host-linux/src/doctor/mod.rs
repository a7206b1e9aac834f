//! Finds what a machine can count, what prevents the rest, and how to fix that.
//!
//! ```
//! use truecount_linux::{Machine, doctor};
//!
//! let report = doctor::examine(&Machine::this());
//! for finding in report.findings.iter().filter(|finding| !finding.works()) {
//!     println!("{}: {}", finding.title(), finding.detail());
//! }
//! assert_eq!(report.findings[0].subject, doctor::Subject::SoftwareEvents);
//! ```

mod core_type;
mod counters;
mod finding;
mod probes;

use serde::Serialize;
use truecount_core::catalog::Catalog;
use truecount_core::cpu::{Cpu, Feature};
use truecount_results::MachineInfo;

pub use self::core_type::CoreType;
pub use self::finding::{Finding, State, Subject};
use crate::{Machine, Obstacle, Warning};

/// What was found on one machine. It serializes as the JSON of `truecount doctor`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// One entry for each core type.
    pub cpus: Vec<CoreType>,
    /// The facts of a live machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineInfo>,
    /// The names of the kernel's PMUs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pmus: Vec<String>,
    /// What works, and what does not.
    pub findings: Vec<Finding>,
}

/// Tries each kind of counting on this machine, and tests each hardware counter.
pub fn examine(machine: &Machine) -> Report {
    let processor = |number| Some((number, machine.processor(number)?));
    let processors = Vec::from_iter(machine.online().iter().filter_map(processor));
    let mut cpus = CoreType::all(&processors, Some(machine));
    if cpus.is_empty() {
        let (id, online) = (machine.identity(), Some(machine.online().to_string()));
        let why = Some("CPUID is read only on x86-64");
        let catalog = id.as_deref().and_then(Catalog::arm).and_then(|arm| arm.name());
        cpus.push(CoreType { id, catalog, cpus: online, why, ..CoreType::default() });
    }
    let mut findings = probes::examine(machine);
    findings.extend(unknown_cpu(&cpus));
    let pmus = machine.pmus().map(|pmu| pmu.name().to_owned()).collect();
    Report { cpus, machine: Some(machine.info()), pmus, findings }
}

/// Describes another machine from its CPUID leaves, as `truecount_import::cpuid` reads them.
pub fn describe(processors: &[(u32, Cpu)]) -> Report {
    let cpus = CoreType::all(processors, None);
    let no_pmu = processors.iter().find(|(_, cpu)| cpu.counters().is_empty()).map(|(_, cpu)| {
        let obstacle = Obstacle::NoPmu { virtual_machine: cpu.has(Feature::Hypervisor) };
        Subject::HardwareEvents.is(State::Blocked(obstacle))
    });
    let findings = no_pmu.into_iter().chain(unknown_cpu(&cpus)).collect();
    Report { cpus, findings, ..Report::default() }
}

fn unknown_cpu(cpus: &[CoreType]) -> Option<Finding> {
    let unknown = cpus.iter().find(|core| core.catalog.is_none())?;
    let id = unknown.id.clone().unwrap_or(std::env::consts::ARCH.to_owned());
    Some(Subject::VendorEvents.is(State::Degraded(Warning::UnknownCpu(id))))
}
