//! What the log says about the machine and its cores.

use core::fmt::{self, Display, Write};

use heapless::{String, Vec};
use truecount_core::CounterSet;
use truecount_core::adapter::Pmu;
use truecount_core::catalog::Catalog;
use truecount_core::cpu::{Cpu, Feature, Vendor};
use truecount_core::log::{Line, Log};
use truecount_x86::{Driver, Errata, Registers};
use x86::msr::IA32_BIOS_SIGN_ID;

use crate::platform::BootInfo;
use crate::platform::registers::Guarded;
use crate::platform::smbios;

const BRAND_LEAVES: [u32; 3] = [0x8000_0002, 0x8000_0003, 0x8000_0004];

pub fn this_cpu() -> Cpu {
    Cpu::from_cpuid(|leaf, subleaf| Guarded.cpuid(leaf, subleaf))
}

/// A number that is the same on the cores of one type and design.
pub fn core_type() -> u64 {
    let cpu = this_cpu();
    cpu.core_type().map_or(0, |core_type| core_type as u64 + 1) << 32
        | u64::from(cpu.native_model())
}

/// Writes the facts that are the same for every core.
pub fn of_machine(machine: &BootInfo, log: &mut Log<impl FnMut(Line<'_>)>) {
    let cpu = this_cpu();
    log.fact(
        "platform",
        if cpu.has(Feature::Hypervisor) { "virtual machine" } else { "bare metal" },
    );
    log.fact("truecount", env!("CARGO_PKG_VERSION"));
    log.fact("boot", machine.protocol);
    if let Some(board) = smbios::board(machine.uefi) {
        log.fact("board", board);
    }
    if let Some(firmware) = smbios::firmware(machine.uefi) {
        log.fact("firmware", firmware);
    }
}

/// One core's facts, by name.
#[derive(Debug, Default)]
pub struct Facts(Vec<(&'static str, String<384>), 12>);

impl Facts {
    pub fn of_this_core() -> Self {
        let cpu = this_cpu();
        let mut driver = Driver::new(Guarded);
        // The driver finds out whether the counters that CPUID only implies are there.
        let (counters, width) = match driver.single_counters() {
            Some(_) => (cpu.enumerated_counters(), cpu.general_width()),
            None => (CounterSet::EMPTY, 0),
        };
        let mut facts = Self::default();
        facts.add("id", cpu.identity());
        facts.add("brand", brand().trim());
        facts.add("catalog", Catalog::for_cpu(&cpu).name().unwrap_or("none"));
        if let Some(revision) = microcode(&cpu) {
            facts.add("microcode", format_args!("{revision:#x}"));
        }
        if cpu.has(Feature::Hybrid) {
            facts.add("pmu", Catalog::for_cpu(&cpu).pmu().name());
        }
        facts.add("version", cpu.version());
        facts.add("general_mask", format_args!("{:#x}", counters.general_mask()));
        facts.add("fixed_mask", format_args!("{:#x}", counters.fixed_mask()));
        facts.add("general_width", width);
        facts.add("held_by_firmware", driver.held());
        facts.add("errata", Listed(driver.errata()));
        facts
    }

    pub fn write(&self, log: &mut Log<impl FnMut(Line<'_>)>) {
        self.0.iter().for_each(|(name, value)| log.fact(name, value));
    }

    /// Writes the facts that differ from the first core's, as on a hybrid processor.
    pub fn write_changes(&self, first: &Self, cpu: u32, log: &mut Log<impl FnMut(Line<'_>)>) {
        for (name, value) in self.0.iter().filter(|fact| !first.0.contains(fact)) {
            log.fact(format_args!("cpu{cpu}.{name}"), value);
        }
    }

    /// The processor and its microcode, for the screen.
    pub fn headline(&self) -> String<400> {
        let fact = |name| self.0.iter().find(|fact| fact.0 == name).map(|fact| fact.1.as_str());
        let [brand, id, microcode] = ["brand", "id", "microcode"].map(fact);
        let (brand, id) = (brand.unwrap_or_default(), id.unwrap_or_default());
        heapless::format!("{brand}, {id}, microcode {}", microcode.unwrap_or("unknown"))
            .unwrap_or_default()
    }

    fn add(&mut self, name: &'static str, value: impl Display) {
        let mut text = String::new();
        write!(text, "{value}").expect("the longest fact lists 48 counters");
        self.0.push((name, text)).expect("there is room for every fact");
    }
}

struct Listed(Errata);

impl Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut errata = self.0.iter();
        match errata.next() {
            Some(first) => write!(f, "{first}")?,
            None => f.write_str("none")?,
        }
        errata.try_for_each(|erratum| write!(f, ",{erratum}"))
    }
}

fn brand() -> String<96> {
    let [last_leaf, ..] = Guarded.cpuid(0x8000_0000, 0);
    let leaves = BRAND_LEAVES.into_iter().filter(|&leaf| leaf <= last_leaf);
    let bytes = leaves.flat_map(|leaf| Guarded.cpuid(leaf, 0)).flat_map(u32::to_le_bytes);
    bytes.take_while(|&byte| byte != 0).map(char::from).collect()
}

fn microcode(cpu: &Cpu) -> Option<u32> {
    match cpu.identity().vendor() {
        // AMD keeps its patch level at the same address.
        Vendor::Amd => Some(Guarded.read_msr(IA32_BIOS_SIGN_ID).ok()? as u32),
        Vendor::Intel => {
            // CPUID leaf 1 fills the register in, if any update is loaded.
            Guarded.write_msr(IA32_BIOS_SIGN_ID, 0).ok()?;
            Guarded.cpuid(1, 0);
            Some((Guarded.read_msr(IA32_BIOS_SIGN_ID).ok()? >> 32) as u32)
        }
        _ => None,
    }
}
