//! Runs each check on the cores that the suite chooses, and reports what they find.

use core::fmt::Display;
use core::iter;
use core::sync::atomic::Ordering::SeqCst;

use truecount_core::log::{CpuList, Line, Log};
use truecount_core::verdict::{Alike, Outcome, Report, Verdict};
use truecount_image::command_line::CommandLine;
use truecount_image::options::Options;
use truecount_workloads::{Check, Core};

use crate::platform::cores::{self, Cpu};
use crate::platform::paging::Arena;
use crate::platform::registers::{IS_JOURNALING, JOURNAL};
use crate::suite::run_check;
use crate::{output, screen};

pub type Output = Log<fn(Line<'_>)>;

/// The machine, as the suite sees it.
pub struct Host<'a> {
    pub options: &'a Options<'a>,
    pub cpus: &'static [Cpu],
    pub arena: Arena,
    pub reporter: Reporter<'a>,
}

/// Writes to the log and to the screen.
pub struct Reporter<'a> {
    pub log: Output,
    pub command_line: &'a CommandLine,
    /// The core that runs alone.
    pub cpu: u32,
    /// How many checks are done, and how many there are.
    pub progress: (usize, usize),
}

/// Takes the outcomes of a core that runs beside others. The suite compares them by a hash.
struct Unreported;

impl Report for Unreported {
    fn outcome(&mut self, _: &Outcome<'_>) {}
}

impl Host<'_> {
    fn cpu(&self, core: &Core) -> &'static Cpu {
        let position = self.cpus.binary_search_by_key(&core.cpu(), |cpu| cpu.number);
        &self.cpus[position.expect("every core was made from one of the CPUs")]
    }
}

impl truecount_workloads::Host for Host<'_> {
    fn begin(&mut self, position: usize) {
        self.reporter.progress.0 = position;
    }

    fn run_alone(&mut self, check: &Check<'_>, core: &mut Core) {
        let (name, cpu, options) = (check.name(), self.cpu(core), self.options);
        self.reporter.cpu = cpu.number;
        JOURNAL.lock().clear();
        IS_JOURNALING.store(true, SeqCst);
        let mut item = (core, &mut self.arena, &mut self.reporter);
        cores::run(iter::once((cpu, &mut item)), |cpu, (core, arena, reporter)| {
            run_check(name, options, (cpu, core), Some(*arena), *reporter);
        });
        IS_JOURNALING.store(false, SeqCst);
    }

    fn run_together(&mut self, check: &str, cores: &mut [Core]) {
        let due = cores.iter().filter(|core| core.is_due()).map(Core::cpu);
        self.reporter.log.starting_together(check, due.clone());
        output::sync();
        screen::progress(self.reporter.progress, format_args!("{check} on cpu{}", CpuList(due)));
        let due = cores.iter_mut().filter(|core| core.is_due()).map(|core| (self.cpu(core), core));
        let options = self.options;
        cores::run(due, |cpu, core| run_check(check, options, (cpu, core), None, &mut Unreported));
    }

    fn accept(&mut self, alike: &Alike<'_>, cpus: impl Iterator<Item = u32> + Clone) {
        self.reporter.log.alike(alike, cpus.clone());
        if alike.verdict == Verdict::Fail {
            let Alike { check, model, .. } = alike;
            screen::finding(
                Verdict::Fail,
                format_args!("{check}, as on cpu{model}, on cpu{}", CpuList(cpus)),
            );
        }
    }
}

impl Report for Reporter<'_> {
    fn starting(&mut self, check: &str) {
        self.log.set_cpu(Some(self.cpu));
        self.log.starting(check);
        output::sync();
        screen::progress(self.progress, format_args!("{check} on cpu{}", self.cpu));
    }

    fn outcome(&mut self, outcome: &Outcome<'_>) {
        let Outcome { check, counter, event, code, why, .. } = *outcome;
        let (has_failed, cpu) = (outcome.verdict == Verdict::Fail, self.cpu);
        if has_failed {
            let writes = JOURNAL.lock().behind(counter, code.map(|code| code.config));
            self.log.writes(writes.into_iter());
            self.log.repeat(self.command_line.repeat(check, event));
        }
        JOURNAL.lock().conclude();
        self.log.outcome(outcome);
        if has_failed {
            output::sync();
            screen::finding(
                Verdict::Fail,
                format_args!("{check} on cpu{cpu}: {}", why.unwrap_or(format_args!(""))),
            );
        }
        // A long check shows that it is alive.
        if has_failed || !outcome.points.is_empty() || outcome.responses.is_some() {
            let last: &dyn Display =
                counter.as_ref().map_or(event.as_ref().unwrap_or(&"one"), |it| it);
            screen::progress(self.progress, format_args!("{check} on cpu{cpu}: {last} is done"));
        }
    }
}
