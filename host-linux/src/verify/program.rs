//! A user's own program as the workload.

use std::cell::RefCell;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::{Command, Stdio};

use truecount_core::adapter::Disturbances;
use truecount_core::event::{Code, Ring, Software};
use truecount_workloads::{Check, Expected, Finding, Options, Session, Stage, Stopwatch, Workload};

use crate::Error::{CannotRun, ProgramFailed, Usage};
use crate::counters::Counters;
use crate::{Count, Error, Event, Exit, HeldCommand, Machine, Obstacle, Plan, Warning};
use crate::{ResolvedEvent, Resolver, Sources, Target};

const TLB_MISS_COST: &str = "tlb-miss-cost";
const SIZE: &str = "{n}";
const MULTIPLIER: u64 = 1000;

/// A program whose counts grow with a size. It is counted with its children, gets no input, has
/// its output dropped, and must exit with status 0.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Program<'a> {
    words: Vec<OsString>,
    lists: Vec<&'a str>,
    slope: Option<f64>,
    sources: Option<&'a Sources>,
}

impl<'a> Program<'a> {
    /// The name of the check that judges a program's events.
    pub const CHECK: &'static str = "program";

    /// The program and its arguments, in which `{n}` stands for the size.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { words: words.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Adds events to judge, as perf's `-e` takes them. Their counts must follow a line.
    pub fn events(mut self, list: &'a str) -> Self {
        self.lists.push(list);
        self
    }

    /// Says what each unit of size must add to each event, if that is known.
    pub fn slope(self, slope: impl Into<Option<f64>>) -> Self {
        Self { slope: slope.into(), ..self }
    }

    /// Takes event names from vendors' files too. See [`Machine::sources`].
    pub fn sources(self, sources: &'a Sources) -> Self {
        Self { sources: Some(sources), ..self }
    }

    pub(super) fn check_name(&self) -> &'static str {
        if self.lists.is_empty() { TLB_MISS_COST } else { Self::CHECK }
    }

    pub(super) fn note(&self, options: &Options) -> Option<String> {
        let note = "Without --slope, a pass shows only that counts follow a line: \
                    a counter that counts double would pass.";
        let is_bounded = self.slope.is_some() || options.bounds_the_slope();
        (!self.lists.is_empty() && !is_bounded).then(|| note.to_owned())
    }

    /// The arguments of `truecount verify` that run it again, on one of its events if that is given.
    pub(super) fn arguments(&self, event: Option<&str>) -> Vec<String> {
        let lists = event.map_or(self.lists.clone(), |event| vec![event]);
        let mut arguments = match self.lists[..] {
            [] => vec![TLB_MISS_COST.to_owned()],
            _ => lists.into_iter().flat_map(|list| ["-e", list]).map(str::to_owned).collect(),
        };
        arguments.extend(self.slope.iter().flat_map(|slope| ["--slope".into(), slope.to_string()]));
        arguments.push("--".into());
        arguments.extend(self.words.iter().map(|word| word.to_string_lossy().into_owned()));
        arguments
    }

    fn validate(&self, named: &[&Check<'_>]) -> Result<(), &'static str> {
        let expected = self.lists.is_empty().then_some(TLB_MISS_COST);
        if !named.iter().map(|check| check.name()).eq(expected) {
            Err("a program goes either with events (-e) or with the check tlb-miss-cost")
        } else if !self.words.iter().any(|word| word.to_string_lossy().contains(SIZE)) {
            Err("no argument of the program holds {n}, so it would not learn its size")
        } else if self.slope.is_some_and(|slope| slope <= 0.0 || !slope.is_finite()) {
            Err("the slope must be a number above 0")
        } else {
            Ok(())
        }
    }

    fn command(&self, size: u64) -> Command {
        let mut words = self.words.iter().map(|word| {
            let parts = word.as_bytes().utf8_chunks().flat_map(|chunk| {
                [chunk.valid().replace(SIZE, &size.to_string()).as_bytes(), chunk.invalid()]
                    .concat()
            });
            OsString::from_vec(parts.collect())
        });
        let mut command = Command::new(words.next().unwrap_or_default());
        // Standard output carries the result, and each of the many runs must see the same input.
        command.args(words).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }
}

/// A program as a [`Workload`]. It inherits the CPU that the calling thread is pinned to.
pub(super) struct Launcher<'a> {
    program: &'a Program<'a>,
    machine: &'a Machine,
    events: Vec<ResolvedEvent>,
    should_stop: &'a dyn Fn() -> bool,
    notes: RefCell<Vec<String>>,
    error: RefCell<Option<Error>>,
}

impl<'a> Launcher<'a> {
    /// Resolves the program's events. `named` are the checks that the caller asked for.
    pub fn new(
        program: &'a Program<'a>,
        named: &[&Check<'_>],
        machine: &'a Machine,
        should_stop: &'a dyn Fn() -> bool,
    ) -> Result<Self, Error> {
        program.validate(named).map_err(|why| Usage(why.into()))?;
        let built_in = machine.sources(&[])?;
        let resolver = Resolver::new(machine, program.sources.unwrap_or(&built_in));
        let mut events = Vec::new();
        for list in &program.lists {
            events.extend(resolver.resolve_list(list)?.into_iter().flat_map(|(_, found)| found));
        }
        if events.is_empty() && !program.lists.is_empty() {
            return Err(Usage("no event name was given".into()));
        }
        let (notes, error) = Default::default();
        Ok(Self { program, machine, events, should_stop, notes, error })
    }

    /// Ends the run. Gives the program's failure, or else notes on why counts were absent or short.
    pub fn finish(&self) -> Result<Vec<String>, Error> {
        // Ctrl-C reaches the program too, and that is not its failure.
        let error = self.error.take().filter(|_| !(self.should_stop)());
        error.map_or(Ok(self.notes.take()), Err)
    }

    /// The body of the program's check.
    pub fn judge(&self, session: &mut Session<'_>) -> Result<(), Finding> {
        let multiplier = session.options().multiplier().unwrap_or(MULTIPLIER);
        if self.events.is_empty() {
            return session.judge_tlb_miss_cost(multiplier, self);
        }
        let here = self.events.iter().filter(|event| {
            let cpus = event.core_type().and(event.pmu()).and_then(|pmu| pmu.cpus());
            cpus.is_none_or(|cpus| cpus.contains(this_cpu()))
        });
        let events = Vec::from_iter(here.map(|event| (event.name(), in_user_mode(*event.event()))));
        let expected = self.program.slope.map_or(Expected::growing(), Expected::slope);
        session.judge_events(&events, &Stage::new("", multiplier, expected.r_squared(0.999), self))
    }

    /// Counts the program and its children, and not this process.
    fn count(
        &self,
        command: Command,
        events: &[Event],
        counts: &mut [Count],
        disturbances: &mut Disturbances,
    ) -> Result<Exit, Error> {
        let core = self.machine.core_of(this_cpu()).unwrap_or(0);
        let catalog = self.machine.catalog(core);
        // An event outside the cores needs the PMU that it was resolved to.
        let resolve = |&event: &Event| {
            let known =
                self.events.iter().find(|known| known.event == event && !event.is_hardware());
            known
                .cloned()
                .unwrap_or_else(|| ResolvedEvent::on_core(event, self.machine, core, &catalog))
        };
        let mut plan = Plan::empty(self.machine, Default::default());
        (plan.events, plan.options.target) =
            (events.iter().map(resolve).collect(), Target::Command);
        let plan = plan.probe(&[(0..events.len()).collect()], true)?;
        let mut notes = self.notes.borrow_mut();
        notes.extend(plan.obstacles.iter().map(Obstacle::advice));

        let held = HeldCommand::spawn(command)?;
        let mut counters = Counters::open(&plan, None, Some(held.pid()))?;
        // An unnoticed drop would fail a healthy machine, which is worse than slower forks.
        counters.watch_execs(&plan, usize::MAX);
        counters.start()?;
        let exit = held.release()?.wait()?;
        counters.update()?;
        notes.extend(counters.execs.obstacle().as_ref().map(Obstacle::advice));
        notes.extend(counters.execs.has_gaps.then(|| Warning::UnwatchedExecs.advice()));
        // A drop that went unseen would look like a counter that counts too little.
        disturbances.records_lost = counters.execs.has_gaps;
        counts.iter_mut().enumerate().for_each(|(event, count)| *count = counters.count(event));
        Ok(exit)
    }
}

/// The CPU that the thread is pinned to.
fn this_cpu() -> u32 {
    nix::sched::sched_getcpu().unwrap_or(0) as u32
}

/// Excludes the kernel, unless the user named a ring or the event happens only in the kernel.
fn in_user_mode(event: Event) -> Event {
    use Software::{MajorFaults, MinorFaults, PageFaults};
    let has_user_side = event.is_hardware()
        || matches!(event.code, Code::Software(PageFaults | MinorFaults | MajorFaults));
    if has_user_side && !event.modifiers.names_a_ring() { event.in_ring(Ring::User) } else { event }
}

impl Workload for Launcher<'_> {
    fn run(&self, size: u64, stopwatch: &mut Stopwatch<'_>) -> Result<(), Finding> {
        if (self.should_stop)() {
            return Err(Finding::skip("interrupted"));
        }
        let mut error = self.error.borrow_mut();
        if error.is_none() {
            stopwatch.count_with(|events, counts| {
                let command = self.program.command(size);
                let name = command.get_program().display().to_string();
                let mut disturbances = Disturbances::default();
                match self.count(command, events, counts, &mut disturbances) {
                    Ok(exit) if exit.status.success() => {
                        disturbances.preempted = exit.was_preempted
                    }
                    Ok(exit) => *error = Some(ProgramFailed(name, size, exit.status)),
                    Err(cause) => *error = Some(CannotRun(name, cause.into())),
                }
                disturbances
            });
        }
        error.as_ref().map_or(Ok(()), |error| Err(Finding::skip(error)))
    }
}
