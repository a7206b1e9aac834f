//! Runs a suite on many cores, one check at a time.
//!
//! The first core of each type and package *leads*: it runs every check alone, at full size. The
//! others run the checks that share nothing, together and at a small size. What they find is
//! accepted only if some core has found the same alone, so no core can make another fail.

mod signature;

use core::fmt::{self, Display};

use truecount_core::cpu::Topology;
use truecount_core::event::Ring;
use truecount_core::log::CpuList;
use truecount_core::trust::Trust;
use truecount_core::verdict::{Alike, Report, Verdict};

pub(crate) use self::signature::Signature;
use crate::checks::Reach;
use crate::session::Log;
use crate::{Check, Finding, Session, Suite, Tally};

/// A platform that can run checks on any of its cores. See [`Suite::run_on`].
pub trait Host {
    /// Calls [`Core::run`] on that core while every other is idle, and reports the outcomes.
    fn run_alone(&mut self, check: &Check<'_>, core: &mut Core);

    /// Calls [`Core::run`] on each core that [is due](Core::is_due), all at once, with the
    /// [built-in check](Check::find) of that name. It does not report the outcomes.
    fn run_together(&mut self, check: &str, cores: &mut [Core]);

    /// Reports what `run_together` found on these CPUs, which are in ascending order.
    fn accept(&mut self, alike: &Alike<'_>, cpus: impl Iterator<Item = u32> + Clone);

    /// The check at this position of the suite is about to start.
    fn begin(&mut self, _position: usize) {}
}

/// What a user can ask of a run on many cores.
#[derive(Clone, Copy)]
pub struct Coverage<'a> {
    /// Whether every core runs every check alone, at full size.
    pub is_exhaustive: bool,
    /// Whether every core must run this check, even if it is for one core of each package.
    pub is_for_every_core: &'a dyn Fn(&str) -> bool,
    /// Whether the run cannot pass if this check neither passes nor fails on a core that runs it.
    pub is_required: &'a dyn Fn(&str) -> bool,
}

crate::debug_by_field!(Coverage, is_exhaustive);

impl Default for Coverage<'_> {
    fn default() -> Self {
        Self { is_exhaustive: false, is_for_every_core: &|_| false, is_required: &|_| false }
    }
}

/// How far a core has got with the current check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Idle,
    Due,
    /// It has run beside other cores, and its outcomes are not accepted yet.
    Tried,
    /// It has run alone.
    Reported,
    /// It has found the same as a core that ran alone.
    Accepted,
}

/// The size at which a core runs a check. Only a run at full size can be the first to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Size {
    Full,
    Short,
    /// Short, and a miss is inconclusive.
    TooShortToFail,
}

/// One logical CPU of a run, and what the checks have learnt about it.
#[derive(Clone, Debug)]
pub struct Core {
    cpu: u32,
    topology: Topology,
    core_type: u64,
    leads: bool,
    step: Step,
    size: Size,
    /// As it was before the current check.
    trust: Trust,
    /// What the last run of the current check gave. A run that is repeated leaves no trace.
    latest: (Trust, Tally, Signature),
}

impl Core {
    /// Cores of one type have the same `core_type`, which may be any number.
    pub fn new(cpu: u32, topology: Topology, core_type: u64) -> Self {
        let (leads, trust, latest) = Default::default();
        Self { cpu, topology, core_type, leads, step: Step::Idle, size: Size::Full, trust, latest }
    }

    /// Its number.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// Whether it runs every check.
    pub fn leads(&self) -> bool {
        self.leads
    }

    /// Whether [`Host::run_together`] must run it. No SMT sibling of it is due at the same time.
    pub fn is_due(&self) -> bool {
        self.step == Step::Due
    }

    /// Runs the check in a new session on this core.
    pub fn run<'s>(&mut self, check: &Check<'s>, session: &mut Session<'s>) {
        if self.size != Size::Full {
            session.log.cannot_fail = self.size == Size::TooShortToFail;
            let least = short_divisor(session.pmu.workload_ring());
            session.options.shrink = session.options.shrink.max(least);
            // This keeps `same-event` out of the shared caches.
            session.memory = session.memory.take().filter(|_| !check.hardware);
        }
        session.log.trust.clone_from(&self.trust);
        session.run(check);
        self.keep(&session.log);
    }

    /// Skips the check, in place of [`run`](Self::run), on a core that can no longer be reached.
    pub fn skip(&mut self, check: &Check<'_>, report: &mut dyn Report, why: impl Display) {
        let mut log = Log::new(report);
        log.trust.clone_from(&self.trust);
        log.skip(check, Finding::skip(why));
        self.keep(&log);
    }

    fn keep(&mut self, log: &Log<'_>) {
        self.latest.0.clone_from(&log.trust);
        (self.latest.1, self.latest.2) = (log.tally, log.signature);
    }

    fn run_alone(&mut self, host: &mut impl Host, check: &Check<'_>, size: Size) {
        self.size = size;
        host.run_alone(check, self);
        self.step = Step::Reported;
    }

    fn has_failed(&self) -> bool {
        self.latest.1.count(Verdict::Fail) > 0
    }
}

/// What sizes are divided by on a core that does not lead. Under an operating system, runs must
/// still be long beside an interrupt.
fn short_divisor(ring: Ring) -> u64 {
    if ring == Ring::Kernel { 1000 } else { 100 }
}

impl Suite<'_> {
    /// Runs the checks on these cores, which are in ascending order, and gives the tally of all.
    pub fn run_on(
        &self,
        cores: &mut [Core],
        coverage: Coverage<'_>,
        host: &mut impl Host,
    ) -> Tally {
        for at in 0..cores.len() {
            let class = |core: &Core| (core.core_type, core.topology.package);
            let is_first = !cores[..at].iter().rev().any(|it| class(it) == class(&cores[at]));
            cores[at].leads = is_first || coverage.is_exhaustive;
        }
        let mut tally = Tally::default();
        for (position, check) in self.checks().iter().enumerate() {
            if (self.should_stop)() {
                break;
            }
            host.begin(position);
            let reach = coverage.reach(check);
            let runs_alone = |core: &&mut Core| core.leads || reach == Reach::InTurn;
            for core in cores.iter_mut().filter(runs_alone).take_while(|_| !(self.should_stop)()) {
                core.run_alone(host, check, Size::Full);
            }
            if reach == Reach::Together {
                self.run_the_rest(check, cores, host);
            }
            for core in cores.iter_mut() {
                if matches!(core.step, Step::Reported | Step::Accepted) {
                    core.trust.clone_from(&core.latest.0);
                    tally += core.latest.1;
                    tally.fell_short |=
                        core.latest.1.judged() == 0 && (coverage.is_required)(check.name);
                }
                core.step = Step::Idle;
            }
        }
        tally.fell_short |= (self.should_stop)();
        tally
    }

    fn run_the_rest(&self, check: &Check<'_>, cores: &mut [Core], host: &mut impl Host) {
        let next_thread = |cores: &[Core]| {
            cores.iter().filter(|core| core.step == Step::Idle).map(|it| it.topology.thread).min()
        };
        while let Some(thread) = next_thread(cores).filter(|_| !(self.should_stop)()) {
            try_together(check, cores, host, |core| {
                core.step == Step::Idle && core.topology.thread == thread
            });
        }
        accept_all_alike(check, cores, host);
        let mut is_confirmed = cores.iter().any(|it| it.step == Step::Reported && it.has_failed());
        for odd in (0..cores.len()).take_while(|_| !(self.should_stop)()) {
            let is_suspect =
                |core: &Core| core.step == Step::Tried && core.has_failed() && !is_confirmed;
            // A run at full size takes seconds, so a short one first rules out the other cores.
            if is_suspect(&cores[odd]) {
                let cpu = cores[odd].cpu;
                try_together(check, cores, host, |core| core.cpu == cpu);
                accept_all_alike(check, cores, host);
            }
            let size = match (is_confirmed, is_suspect(&cores[odd])) {
                (false, true) => Size::Full,
                (false, false) => Size::TooShortToFail,
                // The machine is faulty anyway, and a full run on each core could take hours.
                (true, _) => Size::Short,
            };
            if cores[odd].step == Step::Tried {
                cores[odd].run_alone(host, check, size);
                is_confirmed |= cores[odd].has_failed();
                accept_alike(check, cores, odd, host);
            }
        }
    }

    /// A sentence on what the cores that do not lead have left out, if there are any such cores.
    /// Call it after [`run_on`](Self::run_on).
    pub fn coverage_note(
        &self,
        cores: &[Core],
        coverage: Coverage<'_>,
        ring: Ring,
    ) -> Option<impl Display> {
        let leaders = CpuList(cores.iter().filter(|core| core.leads).map(Core::cpu));
        let reaches = self.checks().iter().map(move |check| (check.name, coverage.reach(check)));
        let applies = reaches.clone().any(|(_, reach)| reach != Reach::InTurn);
        let left_out = reaches.filter(|&(_, reach)| reach == Reach::OncePerPackage);
        let note = Note { leaders, left_out: left_out.map(|(name, _)| name), ring };
        (applies && cores.iter().any(|core| !core.leads)).then_some(note)
    }
}

impl Coverage<'_> {
    fn reach(&self, check: &Check<'_>) -> Reach {
        match check.reach {
            Reach::OncePerPackage if (self.is_for_every_core)(check.name) => Reach::InTurn,
            reach => reach,
        }
    }
}

fn try_together(
    check: &Check<'_>,
    cores: &mut [Core],
    host: &mut impl Host,
    is_due: impl Fn(&Core) -> bool,
) {
    cores
        .iter_mut()
        .filter(|core| is_due(core))
        .for_each(|it| (it.step, it.size) = (Step::Due, Size::Short));
    host.run_together(check.name, cores);
    cores.iter_mut().filter(|core| core.is_due()).for_each(|core| core.step = Step::Tried);
}

fn accept_all_alike(check: &Check<'_>, cores: &mut [Core], host: &mut impl Host) {
    for model in 0..cores.len() {
        if cores[model].step == Step::Reported {
            accept_alike(check, cores, model, host);
        }
    }
}

/// Accepts the outcomes of each core of its type that found what the one at `model` found alone.
fn accept_alike(check: &Check<'_>, cores: &mut [Core], model: usize, host: &mut impl Host) {
    let (cpu, (_, tally, signature)) = (cores[model].cpu, &cores[model].latest);
    let (verdict, signature, core_type) = (tally.verdict(), *signature, cores[model].core_type);
    for has_same_figures in [true, false] {
        let is_alike = |core: &Core| {
            let Signature { verdicts, figures } = core.latest.2;
            core.step == Step::Tried
                && core.core_type == core_type
                && verdicts == signature.verdicts
                && (figures == signature.figures) == has_same_figures
        };
        if cores.iter().any(is_alike) {
            let alike = Alike { check: check.name, model: cpu, verdict, has_same_figures };
            host.accept(&alike, cores.iter().filter(|core| is_alike(core)).map(Core::cpu));
            cores.iter_mut().filter(|core| is_alike(core)).for_each(|it| it.step = Step::Accepted);
        }
    }
}

struct Note<L, N> {
    leaders: L,
    left_out: N,
    ring: Ring,
}

impl<'a, L: Display, N: Iterator<Item = &'a str> + Clone> Display for Note<L, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (leaders, divisor) = (&self.leaders, short_divisor(self.ring));
        write!(f, "One core of each type and package ran every check (CPU {leaders}). ")?;
        write!(f, "The others ran with a shrink of at least {divisor}")?;
        for (position, name) in self.left_out.clone().enumerate() {
            write!(f, "{} {name}", if position == 0 { ", and without" } else { "," })?;
        }
        f.write_str(".")
    }
}
