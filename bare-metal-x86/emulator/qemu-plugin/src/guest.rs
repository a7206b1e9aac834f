//! The plugin's options, its cores, and what it reports at the end.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ArgAction;
use truecount_emulator_common::{Audit, Setup};

use crate::apic::Apic;
use crate::block::{position, set_position};
use crate::clocks::Clocks;
use crate::core::Core;

/// Gives each core the model's PMU. Options are written NAME=VALUE after the plugin's path
#[derive(Debug, clap::Parser)]
#[command(no_binary_name = true)]
pub struct Options {
    #[command(flatten)]
    setup: Setup,
    /// Where to write the cycles that the run took, and then each misuse of the PMU, one per line.
    /// It is written only if the guest ran
    #[arg(long, value_name = "FILE")]
    audit: PathBuf,
    /// For an operating system, which keeps the PMU to itself and needs one clock on all its cores:
    /// registers need not be restored, and RDTSC gives QEMU's time and not the model's
    #[arg(long, value_name = "BOOL", default_value_t, action = ArgAction::Set)]
    hosted: bool,
    /// Leaves QEMU running once every core has halted, so that its screen can be saved
    #[arg(long, value_name = "BOOL", default_value_t, action = ArgAction::Set)]
    stays: bool,
}

pub struct Guest {
    cores: Vec<Core>,
    /// The index of the core that ran last.
    running: usize,
    /// The most instructions that a core may run.
    pub limit: u64,
    pub stays: bool,
    clocks: Clocks,
    audits: Vec<Audit>,
    audit_file: PathBuf,
}

impl Guest {
    pub fn new(options: Options, vcpus: usize) -> Result<Self> {
        let Options { setup, audit, hosted, stays } = options;
        let runs_avx = true;
        let mut cpus = setup.processors(runs_avx)?;
        ensure!(cpus.len() == vcpus, "QEMU has {vcpus} cores, and the model {}", cpus.len());
        ensure!(vcpus < u8::MAX.into(), "an MSI reaches only the first 255 cores");
        let must_restore = !hosted && !setup.has_faults();
        let audits = cpus.iter_mut().map(|cpu| Audit::begin(cpu, must_restore)).collect();
        let core = |(cpu, id)| Core::new(cpu, Apic::new(id), !hosted);
        let cores = cpus.into_iter().zip(0..).map(core).collect();
        Ok(Self {
            cores,
            running: 0,
            limit: setup.limit,
            stays,
            clocks: Clocks::new(vcpus),
            audits,
            audit_file: audit,
        })
    }

    pub fn cores(&self) -> &[Core] {
        &self.cores
    }

    /// The core that is running now.
    #[inline(always)]
    pub fn switch_to(&mut self, index: usize) -> &mut Core {
        if index != self.running {
            self.cores[self.running].saved_position = position();
            set_position(self.cores[index].saved_position);
            self.running = index;
        }
        &mut self.cores[index]
    }

    /// Runs when the running core begins a block after a halt, or its first.
    pub fn wake(&mut self) {
        self.clocks.wake(self.running, &self.cores);
    }

    /// Writes the audit, once the guest has ended.
    pub fn finish(&mut self) -> Result<()> {
        // QEMU treats a triple fault as a reset, which looks like a clean exit.
        ensure!(self.cores.iter().all(|core| core.raised < 3), "the guest took a triple fault");
        if self.cores.iter().all(|core| core.instructions == 0) {
            return Ok(());
        }
        let has_many = self.cores.len() > 1;
        let mut text = format!("{}\n", self.clocks.latest(&self.cores));
        for (index, (core, audit)) in self.cores.iter_mut().zip(&self.audits).enumerate() {
            let place = if has_many { format!(", on cpu{index}") } else { String::new() };
            for finding in audit.findings(&mut core.cpu) {
                text += &format!("{finding}{place}\n");
            }
        }
        let path = &self.audit_file;
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}
