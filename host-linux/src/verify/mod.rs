//! Runs the known-answer checks on this machine, and returns their verdicts.
//!
//! ```
//! use truecount_linux::{Verdict, verify};
//!
//! let mut options = verify::Options::default();
//! options.set_shrink(10)?;
//! let verified = verify::Builder::default().checks(["page-faults"]).options(options).run()?;
//! assert_ne!(verified.verdict(), Verdict::Fail);
//! verified.summary().iter().for_each(|line| println!("{line}"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod collector;
mod evidence;
mod host;
mod program;

use itertools::Itertools;
use truecount_core::event::Ring;
use truecount_results::MachineInfo;
pub use truecount_workloads::{Check, OptionError, Options};
use truecount_workloads::{Core, Coverage, Session, Suite, SuiteError};

pub(crate) use self::collector::Collector;
pub use self::collector::Progress;
pub(crate) use self::evidence::{Witness, command};
use self::host::Host;
use self::program::Launcher;
pub use self::program::Program;
use crate::cpus::Pinned;
use crate::{Adapter, Cpus, Error, Machine, Obstacle, Pmu, Verdict, Verification};

/// Runs every check that suits Linux, on the CPU that this thread is on. [`Builder`] has the
/// options. A machine that cannot count is not an error: its checks skip, with the cause.
pub fn verify() -> Result<Verification, Error> {
    Builder::default().run()
}

/// Says which checks to run, where, and how.
#[derive(Clone, Default, derive_more::Debug)]
#[must_use]
pub struct Builder<'a> {
    names: Vec<&'a str>,
    own: &'a [Check<'a>],
    cpus: Option<Cpus>,
    is_exhaustive: bool,
    on_every_cpu: Vec<&'a str>,
    options: Options,
    skipped_boards: Vec<&'a str>,
    program: Option<Program<'a>>,
    #[debug(skip)]
    on_progress: Option<&'a dyn Fn(&Progress)>,
    #[debug(skip)]
    should_stop: Option<&'a dyn Fn() -> bool>,
}

impl<'a> Builder<'a> {
    /// Runs only these checks, in this order. The run passes only if each of them does.
    pub fn checks(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { names: names.into_iter().map(str::trim).collect(), ..self }
    }

    /// Adds checks of your own, written with [`workloads`](crate::workloads).
    pub fn own_checks(self, own: &'a [Check<'a>]) -> Self {
        Self { own, ..self }
    }

    /// Checks these CPUs. Each result then names its CPU.
    ///
    /// The first of each core type and package runs every check alone. The others run those that
    /// share nothing, at the same time and at smaller sizes, and in turn any that you name or add.
    pub fn cpus(self, cpus: Cpus) -> Self {
        Self { cpus: Some(cpus), ..self }
    }

    /// Has every CPU run every check alone and at full size, which takes up to a minute for each.
    pub fn exhaustive(self, is_exhaustive: bool) -> Self {
        Self { is_exhaustive, ..self }
    }

    /// Has every CPU run these checks, as a requirement on them needs.
    pub fn on_every_cpu(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { on_every_cpu: names.into_iter().collect(), ..self }
    }

    /// Uses other sizes or bounds.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Skips every check if the board has one of these DMI names, in any case.
    pub fn skip_boards(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { skipped_boards: names.into_iter().map(str::trim).collect(), ..self }
    }

    /// Uses a program as the workload. If it has no events, the check must be `tlb-miss-cost`.
    pub fn program(self, program: Program<'a>) -> Self {
        Self { program: Some(program), ..self }
    }

    /// Calls `on_progress` between measurements, so that it does not disturb them.
    pub fn on_progress(self, on_progress: &'a dyn Fn(&Progress)) -> Self {
        Self { on_progress: Some(on_progress), ..self }
    }

    /// Asks `should_stop` between checks. A run that stops keeps its verdicts, and is incomplete.
    pub fn until(self, should_stop: &'a dyn Fn() -> bool) -> Self {
        Self { should_stop: Some(should_stop), ..self }
    }

    /// Runs the checks, and restores the calling thread's affinity. CPUs that run at the same time
    /// each get a thread. All else runs on the calling one.
    pub fn run(&self) -> Result<Verification, Error> {
        let (machine, should_stop) = (Machine::this(), self.should_stop.unwrap_or(&|| false));
        let suite = Suite::new(Ring::User, self.own, self.names.iter().copied());
        let suite = suite.map_err(|error| match error {
            SuiteError::Unknown(name) => Error::UnknownCheck(name.into()),
            _ => Error::Usage("there are too many checks".into()),
        })?;
        let Some(program) = &self.program else {
            return self.run_suite(&machine, &suite.until(should_stop), None);
        };
        let named = if self.names.is_empty() { &[] } else { suite.checks() };
        let launcher = Launcher::new(program, named, &machine, should_stop)?;
        let judge = |session: &mut Session<'_>| launcher.judge(session);
        let own = [Check::new(program.check_name(), "The user's program", &judge)];
        let suite = Suite::new(Ring::User, &own, [own[0].name()]).expect("the name is its own");
        self.run_suite(&machine, &suite.until(should_stop), Some(&launcher))
    }

    fn run_suite(
        &self,
        machine: &Machine,
        suite: &Suite<'_>,
        launcher: Option<&Launcher<'_>>,
    ) -> Result<Verification, Error> {
        let should_stop = self.should_stop.unwrap_or(&|| false);
        let cpus = match &self.cpus {
            Some(cpus) => machine.check_online(cpus).map(|()| cpus.clone())?,
            None => Cpus::from_iter([Adapter::new().map_err(Error::Affinity)?.cpu_number()]),
        };
        let collector = Collector::new(suite.checks().len() * cpus.len(), self.on_progress);
        let mut host = Host::new(machine, self.options, collector, &cpus, self.cpus.is_some());
        let mut notes = Vec::from_iter(self.program.as_ref().and_then(|it| it.note(&self.options)));
        let (mut info, mut witness) = (machine.info(), Witness::new(machine));

        let mut cores = Vec::new();
        for cpu in cpus.iter() {
            if let Some(why) = self.why_skipped(machine, cpu) {
                suite.skip(host.report_for(cpu), why);
                continue;
            }
            if self.cpus.is_none() && machine.cores().nth(1).is_some() {
                notes.push(format!("The cores differ, and only CPU {cpu} was checked: use -a."));
            }
            record_core_type(&mut info, machine, cpu);
            cores.push(Core::new(
                cpu,
                witness.topology(cpu),
                machine.core_of(cpu).unwrap_or(0) as u64,
            ));
        }
        let is_named = |check: &str| {
            self.names.iter().chain(&self.on_every_cpu).any(|it| it.eq_ignore_ascii_case(check))
        };
        let coverage = Coverage {
            is_exhaustive: self.is_exhaustive,
            is_for_every_core: &is_named,
            ..Coverage::default()
        };
        suite.run_on(&mut cores, coverage, &mut host);
        let note = suite.coverage_note(&cores, coverage, Ring::User);
        notes.extend(note.map(|note| format!("{note} --exhaustive runs everything on every CPU.")));
        notes.extend(launcher.map(Launcher::finish).transpose()?.unwrap_or_default());
        notes.extend(host.obstacles.iter().map(Obstacle::advice));

        let mut collector = host.collector;
        collector.checks.sort_by_key(|check| check.cpu);
        let only_cpu = cpus.iter().next().filter(|_| self.cpus.is_none());
        for check in &mut collector.checks {
            let (Some(evidence), Some(cpu)) = (&mut check.evidence, check.cpu.or(only_cpu)) else {
                continue;
            };
            witness.complete(evidence, cpu);
            let arguments = match &self.program {
                Some(program) => program.arguments(check.event.as_deref()),
                None => vec![check.name.clone()],
            };
            // The command cannot run a caller's own check.
            let is_own = self.own.iter().any(|own| own.name() == check.name);
            evidence.repeat = (!is_own).then(|| command("verify", cpu, &self.options, arguments));
        }
        let mut verification = Verification::new(info, collector.checks);
        verification.events = collector.events;
        if !self.names.is_empty() || self.program.is_some() {
            verification.require_verdicts(|check| {
                check.event.as_ref().filter(|_| check.name == Program::CHECK).or(Some(&check.name))
            });
        }
        notes.extend(advice(&verification, machine));
        verification.complete = !should_stop();
        verification.notes = notes.into_iter().unique().collect();
        Ok(verification)
    }

    fn why_skipped(&self, machine: &Machine, cpu: u32) -> Option<String> {
        let is_skipped =
            |board: &String| self.skipped_boards.iter().any(|it| it.eq_ignore_ascii_case(board));
        match machine.board().filter(is_skipped) {
            Some(board) => Some(format!("the board {board} is named in --skip-board")),
            None => Pinned::to(cpu).err().map(|error| host::out_of_reach(cpu, &error)),
        }
    }
}

/// Where the cores differ, `pmu` is the type of the first CPU that was checked, and `cpuN.pmu` that
/// of each CPU of another type, as in the image's log.
fn record_core_type(info: &mut MachineInfo, machine: &Machine, cpu: u32) {
    let own = machine.cores().find(|pmu| pmu.cpus().is_some_and(|cpus| cpus.contains(cpu)));
    let Some(own) = own.filter(|_| machine.is_hybrid()).map(Pmu::name) else { return };
    match info.get("pmu") {
        None => info.set("pmu", own),
        Some(first) if first != own => info.set(&format!("cpu{cpu}.pmu"), own),
        Some(_) => {}
    }
}

/// Notes on how this machine may have affected the verdicts.
pub(crate) fn advice(verification: &Verification, machine: &Machine) -> Vec<String> {
    let failed = verification.with(Verdict::Fail).any(|check| check.hardware);
    let guest = "This is a virtual machine. Its host may hold a counter for its own NMI \
                 watchdog, and that counter then reads 0.";
    let is_about_fixed = |name| matches!(name, "fixed-counters" | "agreement");
    let passed = verification.with(Verdict::Pass).any(|check| is_about_fixed(&*check.name));
    let watchdog = "The NMI watchdog may hold the fixed counter for cycles, and then a general \
                    one was checked in its place.";
    let withheld = verification.checks.iter().any(|check| check.withheld)
        || verification.events.iter().any(|event| event.withheld);
    let notes = [
        (failed && machine.is_guest(), guest),
        (passed && machine.has_watchdog(), watchdog),
        (withheld, &Obstacle::Withheld.remedy()),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect()
}
