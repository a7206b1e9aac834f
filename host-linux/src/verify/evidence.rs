//! What Linux can say about the CPU of a failure, and the command that repeats one.

use std::collections::HashMap;

use itertools::Itertools;
use truecount_core::cpu::Topology;
use truecount_results::Evidence;
use truecount_workloads::Options;

use crate::Machine;
use crate::cpus::Pinned;

/// Describes CPUs, each of which it asks once.
pub(crate) struct Witness<'a> {
    machine: &'a Machine,
    known: HashMap<u32, Topology>,
}

impl<'a> Witness<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, known: HashMap::new() }
    }

    /// The place that sysfs gives, with the APIC ID from CPUID.
    pub fn topology(&mut self, cpu: u32) -> Topology {
        *self.known.entry(cpu).or_insert_with(|| {
            let (at, siblings) = (self.machine.location(cpu), self.machine.siblings(cpu));
            let thread = siblings.and_then(|it| it.iter().position(|sibling| sibling == cpu));
            let mut topology = Topology::new(at.package, at.core, thread.unwrap_or(0) as u32);
            topology.apic_id = Pinned::to(cpu).ok().and_then(|_pinned| apic_id());
            topology
        })
    }

    pub fn complete(&mut self, evidence: &mut Evidence, cpu: u32) {
        let Topology { apic_id, package, core, thread, .. } = self.topology(cpu);
        evidence.apic_id = apic_id;
        if self.machine.siblings(cpu).is_some() {
            [evidence.package, evidence.core, evidence.thread] = [package, core, thread].map(Some);
        }
        evidence.microcode = self.machine.cpu_file(cpu, "microcode/version");
    }
}

#[cfg(target_arch = "x86_64")]
fn apic_id() -> Option<u32> {
    Topology::from_cpuid(crate::machine::leaf).apic_id
}

#[cfg(not(target_arch = "x86_64"))]
fn apic_id() -> Option<u32> {
    None
}

/// A shell command that runs a subcommand on one CPU, with these options.
pub(crate) fn command(
    subcommand: &str,
    cpu: u32,
    options: &Options,
    arguments: Vec<String>,
) -> String {
    let options =
        options.changed().flat_map(|(name, value)| [format!("--{name}"), value.to_string()]);
    let start = ["truecount", subcommand, "-C", &cpu.to_string()].map(str::to_owned);
    let words = Vec::from_iter(start.into_iter().chain(options).chain(arguments));
    words.iter().map(|word| shlex::try_quote(word).unwrap_or(word.into())).join(" ")
}
