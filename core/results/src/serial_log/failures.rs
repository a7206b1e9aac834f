//! Gathers a failure's evidence from its own lines, and from what the log says of its CPU.

use std::collections::HashMap;

use super::line::{Line, unescape};
use crate::{Evidence, MachineInfo, MsrWrite};

/// Takes a line of a failure's block. `None` if it is malformed.
pub fn add_line(evidence: &mut Evidence, line: &Line<'_>) -> Option<()> {
    match line.keyword {
        "workload" => evidence.workload = Some(unescape(line.body)),
        "repeat" => evidence.repeat = Some(unescape(line.body)),
        "wrmsr" => {
            let (address, value) = line.body.strip_prefix("0x")?.split_once(" = 0x")?;
            let address = u32::from_str_radix(address, 16).ok()?;
            evidence.msrs.push(MsrWrite::new(address, u64::from_str_radix(value, 16).ok()?));
        }
        "not ok" => evidence.code = line.detail("code"),
        _ => {}
    }
    Some(())
}

/// The APIC ID, package, core and thread of each CPU.
#[derive(Default)]
pub struct Places(HashMap<u32, [Option<u32>; 4]>);

impl Places {
    /// Takes a `cpu` line. `None` if it is malformed.
    pub fn add(&mut self, line: &Line<'_>) -> Option<()> {
        let cpu = line.body.split(' ').next()?.parse().ok()?;
        let number = |name| line.detail(name)?.parse().ok();
        self.0.insert(cpu, ["apic", "package", "core", "thread"].map(number));
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds what is known of the CPU to a failure's evidence.
    pub fn complete(&self, evidence: &mut Evidence, cpu: Option<u32>, machine: &MachineInfo) {
        let Some(cpu) = cpu else { return };
        [evidence.apic_id, evidence.package, evidence.core, evidence.thread] =
            self.0.get(&cpu).copied().unwrap_or_default();
        // A core that did not start has not said which microcode it has.
        let microcode = machine.get(&format!("cpu{cpu}.microcode")).or(machine.get("microcode"));
        let microcode = microcode.filter(|_| self.0.contains_key(&cpu));
        evidence.microcode = microcode.and_then(|it| it.as_str()).map(str::to_owned);
        evidence.repeat.iter_mut().for_each(|words| *words += &format!(" cpus={cpu}"));
    }
}
