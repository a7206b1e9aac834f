//! The options that set up the model, for the image and for guests.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use truecount_model::Cpuid;

/// The processor to emulate, and its faults.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "The model")]
pub struct ModelOptions {
    /// One of the model's processors, or one for each core; a wrong name lists them [default: haswell]
    #[arg(long, value_name = "NAME[+NAME]")]
    pub cpu: Option<String>,
    /// The processor in this output of `cpuid -r`
    #[arg(long, value_name = "FILE", conflicts_with = "cpu")]
    pub cpuid: Option<PathBuf>,
    /// Repeats the processors until there are this many logical CPUs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=254))]
    pub cores: Option<u8>,
    /// Makes each pair of them SMT siblings. The model's siblings share nothing
    #[arg(long)]
    pub smt: bool,
    /// Divides them between this many packages, each with a power of two
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub packages: Option<u8>,
    /// Breaks all counters, one as in double:pmc2, one of one core as in double:pmc2@3, or an event
    /// as in event-dead:r81d0; a wrong name lists the faults
    #[arg(long, value_name = "NAME[:PLACE][@CORE]")]
    pub fault: Vec<String>,
    /// Lets firmware hold a counter, such as pmc3 or fixed1
    #[arg(long, value_name = "COUNTER")]
    pub hold: Vec<String>,
    /// Adds what healthy silicon has: stalls, interrupt skid and SMIs
    #[arg(long, value_name = "SEED", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "1")]
    pub noise: Option<u64>,
    /// Shows the processor as KVM shows it to a guest
    #[arg(long)]
    pub hypervisor: bool,
    /// Has the hypervisor's filter deny these raw events, such as r4f2e,r412e; implies --hypervisor
    #[arg(long, value_name = "EVENTS", value_delimiter = ',', value_parser = raw_code)]
    pub withhold: Vec<u64>,
    /// The cycles that a page walk takes [default: 30]
    #[arg(long, value_name = "CYCLES")]
    pub walk_cost: Option<u32>,
    /// The entries of the second-level TLB [default: 512 at small sizes, else the core's own]
    #[arg(long, value_name = "ENTRIES", value_parser = clap::value_parser!(u16).range(128..=4096))]
    pub tlb_entries: Option<u16>,
    /// Gives up after this many instructions
    #[arg(long, value_name = "INSTRUCTIONS")]
    pub limit: Option<u64>,
}

fn raw_code(event: &str) -> Result<u64> {
    let code = event.strip_prefix('r').and_then(|digits| u64::from_str_radix(digits, 16).ok());
    code.context("write a raw event, such as r4f2e")
}

impl ModelOptions {
    /// The leaves of each core.
    pub fn cores(&self) -> Result<Vec<Cpuid>> {
        let named = self.named_cores()?;
        Ok(named
            .iter()
            .cycle()
            .take(self.cores.map_or(named.len(), usize::from))
            .cloned()
            .collect())
    }

    /// The argument of QEMU's `-smp`.
    pub fn topology(&self) -> Result<String> {
        let (all, threads) = (self.cores()?.len(), 1 + usize::from(self.smt));
        let packages = usize::from(self.packages.unwrap_or(1));
        let cores = all / threads / packages;
        // The plugin takes each core's index for its APIC ID.
        ensure!(
            cores * threads * packages == all && (packages == 1 || cores.is_power_of_two()),
            "{all} CPUs do not make {packages} packages of whole cores, each with a power of two"
        );
        Ok(format!("{all},sockets={packages},cores={cores},threads={threads}"))
    }

    fn named_cores(&self) -> Result<Vec<Cpuid>> {
        if let Some(path) = &self.cpuid {
            let read = || Ok::<_, anyhow::Error>(Cpuid::parse(&fs::read_to_string(path)?)?);
            return Ok(vec![read().with_context(|| format!("cannot read {}", path.display()))?]);
        }
        let names = self.cpu.as_deref().unwrap_or("haswell").split('+');
        let cores = names.map(Cpuid::named).collect::<Result<Vec<_>, _>>()?;
        let model = |core: &Cpuid| core.query(1, 0)[0];
        ensure!(
            cores.iter().all(|core| model(core) == model(&cores[0])),
            "the cores must be of one processor, as in lunarlake-core+lunarlake-atom"
        );
        Ok(cores)
    }

    /// `NAME=VALUE` for each option, as the emulator and the plugin take them.
    pub fn settings(&self) -> Vec<String> {
        let mut settings = Vec::new();
        let mut add = |name: &str, value: &dyn Display| settings.push(format!("{name}={value}"));
        self.cpu.iter().for_each(|name| add("cpu", name));
        self.cpuid.iter().for_each(|path| add("cpuid", &path.display()));
        self.cores.iter().for_each(|cores| add("cores", cores));
        self.fault.iter().for_each(|fault| add("fault", fault));
        self.hold.iter().for_each(|counter| add("hold", counter));
        self.noise.iter().for_each(|seed| add("noise", seed));
        add("hypervisor", &self.hypervisor);
        self.withhold.iter().for_each(|code| add("withhold", code));
        self.walk_cost.iter().for_each(|cycles| add("walk-cost", cycles));
        self.tlb_entries.iter().for_each(|entries| add("tlb-entries", entries));
        self.limit.iter().for_each(|instructions| add("limit", instructions));
        settings
    }
}
