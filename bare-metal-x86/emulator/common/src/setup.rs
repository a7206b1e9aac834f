//! The processors to model, and their faults.

use std::fs;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use truecount_model::{Counter, Cpuid, EventFault, Injection, InjectionError, Processor};

#[derive(Debug, clap::Args)]
pub struct Setup {
    /// One of the model's processors for each core
    #[arg(long, value_name = "NAME", default_value = "haswell", value_delimiter = '+')]
    cpu: Vec<String>,
    /// The processor in this output of `cpuid -r`
    #[arg(long, value_name = "FILE", conflicts_with = "cpu")]
    cpuid: Option<PathBuf>,
    /// Repeats those processors until there are this many cores
    #[arg(long, value_name = "N")]
    cores: Option<usize>,
    /// Breaks one counter, all, or an event, on every core or on one
    #[arg(long, value_name = "NAME[:PLACE][@CORE]")]
    fault: Vec<PlacedFault>,
    /// Lets firmware hold a counter
    #[arg(long, value_name = "COUNTER")]
    hold: Vec<Counter>,
    /// Adds stalls, interrupt skid and SMIs, drawn from this seed
    #[arg(long, value_name = "SEED")]
    noise: Option<u64>,
    /// Shows the processor as KVM does
    #[arg(long, value_name = "BOOL", default_value_t, action = clap::ArgAction::Set)]
    hypervisor: bool,
    /// The raw code of an event that the hypervisor's filter denies
    #[arg(long, value_name = "CODE")]
    withhold: Vec<u64>,
    /// The cycles that a page walk takes
    #[arg(long, value_name = "CYCLES")]
    walk_cost: Option<u32>,
    /// The entries of the second-level TLB
    #[arg(long, value_name = "ENTRIES")]
    tlb_entries: Option<u16>,
    /// Gives up after this many instructions
    #[arg(long, value_name = "INSTRUCTIONS", default_value_t = u64::MAX, hide_default_value = true)]
    pub limit: u64,
}

#[derive(Clone, Copy, Debug)]
enum AnyFault {
    Register(Injection),
    Event(EventFault),
}

#[derive(Clone, Copy, Debug)]
struct PlacedFault {
    fault: AnyFault,
    core: Option<usize>,
}

impl FromStr for PlacedFault {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (fault, core) =
            text.split_once('@').map_or((text, None), |(it, core)| (it, Some(core)));
        let core = core.map(str::parse).transpose().context("a core's number must follow the @")?;
        Ok(Self { fault: fault.parse()?, core })
    }
}

impl FromStr for AnyFault {
    type Err = InjectionError;

    fn from_str(text: &str) -> Result<Self, InjectionError> {
        match EventFault::is_meant_by(text) {
            true => text.parse().map(Self::Event),
            false => text.parse().map(Self::Register),
        }
    }
}

impl Setup {
    /// Whether a counter is broken, and so may be impossible to restore.
    pub fn has_faults(&self) -> bool {
        self.fault.iter().any(|placed| matches!(placed.fault, AnyFault::Register(_)))
    }

    /// One for each core. A hold, or a fault that names no core, applies to each that has its place.
    pub fn processors(&self, runs_avx: bool) -> Result<Vec<Processor>> {
        let mut leaves = self.leaves()?;
        if !runs_avx {
            leaves.iter_mut().for_each(Cpuid::remove_avx);
        }
        let cores =
            leaves.iter().cycle().take(self.cores.unwrap_or(leaves.len())).cloned().zip(0..);
        let mut cores: Vec<_> = cores.map(|(cpuid, index)| self.healthy(cpuid, index)).collect();
        for &counter in &self.hold {
            let having = cores.iter_mut().filter(|cpu| cpu.counters().contains(&counter));
            let held = having.map(|cpu| cpu.hold(counter)).count();
            ensure!(held > 0, "this processor has no counter {counter}");
        }
        for &PlacedFault { fault, core } in &self.fault {
            let broken = core.map_or(0..=cores.len().saturating_sub(1), |core| core..=core);
            let broken = cores.get_mut(broken).context("a fault names a core that is not there")?;
            let inject = |cpu: &mut Processor| match fault {
                AnyFault::Register(injection) => cpu.inject(injection),
                AnyFault::Event(fault) => cpu.break_event(fault),
            };
            broken.iter_mut().map(inject).reduce(Result::or).transpose()?;
        }
        Ok(cores)
    }

    fn leaves(&self) -> Result<Vec<Cpuid>> {
        let Some(path) = &self.cpuid else {
            return self.cpu.iter().map(|name| Ok(Cpuid::named(name)?)).collect();
        };
        let read = || Ok::<_, anyhow::Error>(Cpuid::parse(&fs::read_to_string(path)?)?);
        Ok(vec![read().with_context(|| format!("cannot read {}", path.display()))?])
    }

    fn healthy(&self, mut cpuid: Cpuid, index: u64) -> Processor {
        // The brand keeps a saved log from being mistaken for one from hardware.
        cpuid.set_brand("truecount PMU model (emulated)");
        if self.hypervisor || !self.withhold.is_empty() {
            cpuid.virtualize();
        }
        let mut cpu = Processor::new(cpuid);
        self.withhold.iter().for_each(|&code| cpu.withhold(code));
        if let Some(seed) = self.noise {
            cpu.add_noise(seed.wrapping_add(index));
        }
        if let Some(entries) = self.tlb_entries {
            cpu.set_tlb_entries(entries);
        }
        if let Some(cycles) = self.walk_cost {
            cpu.set_walk_cost(cycles);
        }
        cpu
    }
}
