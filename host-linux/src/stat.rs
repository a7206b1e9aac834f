//! Counts a command, processes, CPUs or cgroups, as `perf stat` does.

use std::collections::BTreeSet;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, mem, slice};

use truecount_results::contradictions::Relation;
use truecount_results::{Failure, Sample};

use crate::aggregation::{AggregateId, Aggregates};
use crate::binding::Counted;
use crate::counters::Counters;
use crate::execs::{ExecWatch, Execs, MAX_CPUS_FOR_CHILDREN};
use crate::readings::Readings;
use crate::runs::Runs;
use crate::zeros::Zeros;
use crate::{
    Error, Exit, HeldCommand, Obstacle, Plan, RunningCommand, Target, Warning, contradictions,
    samples,
};

/// How far the kernel's accounts may differ from a counter's clock, from clock ticks and from time
/// that a hypervisor took.
fn tolerance(time: Duration) -> Duration {
    time / 10 + Duration::from_millis(20)
}

/// Counts what a [`Plan`] says, and gives samples of counts and metrics.
///
/// For a command, call [`run`](Self::run) once or several times. For anything else:
///
/// ```
/// use truecount_linux::{Request, Stat, Target};
///
/// let me = Target::Processes(vec![std::process::id()]);
/// let mut stat = Stat::new(Request::default().events("page-faults").target(me).plan()?);
/// stat.attach(None)?;
/// stat.start()?;
/// for _ in 0..3 {
///     std::hint::black_box(vec![1_u8; 1 << 20]);
///     stat.read()?;
///     println!("{:?}", stat.interval()[0].counts[0].value);
/// }
/// println!("in all: {:?}", stat.samples()[0].counts[0].value);
/// # Ok::<(), truecount_linux::Error>(())
/// ```
#[derive(Debug)]
pub struct Stat {
    plan: Plan,
    passes: Vec<Vec<usize>>,
    zeros: Zeros,
    pub(crate) relations: Vec<Relation>,
    aggregates: Aggregates,
    pub(crate) counters: Counters,
    /// When the open interval began, or counting was last resumed. `None` while it is off.
    pub(crate) interval_start: Option<Instant>,
    /// For how long the open interval was counted before that.
    counted_earlier: Duration,
    pauses: Pauses,
    interval: Readings,
    /// One for each pass of this run so far.
    run: Vec<Readings>,
    runs: Runs,
}

/// The time for which a pass has been paused.
#[derive(Debug, Default)]
struct Pauses {
    /// Up to `since`.
    length: Duration,
    /// `None` unless it is paused now.
    since: Option<Instant>,
    has_any: bool,
}

impl Pauses {
    fn advance_to(&mut self, now: Instant) {
        if let Some(since) = &mut self.since {
            self.length += now - mem::replace(since, now);
        }
    }
}

impl Stat {
    /// In a virtual machine, this first finds out which events the hypervisor withholds.
    pub fn new(plan: Plan) -> Self {
        let aggregates = Aggregates::new(plan.machine.clone(), plan.options.aggregation);
        let (passes, zeros) = (plan.passes(), Zeros::new(&plan));
        let (counters, interval_start, counted_earlier, pauses, interval, run, runs) =
            Default::default();
        let relations = contradictions::relations(&plan);
        Self {
            plan,
            passes,
            zeros,
            relations,
            aggregates,
            counters,
            interval_start,
            counted_earlier,
            pauses,
            interval,
            run,
            runs,
        }
    }

    /// What it counts.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Runs a command to its end, once for each pass, and [ends the run](Self::end_run). The
    /// status is that of the first pass that failed, if any did. A run that ends in an error is left out.
    pub fn run(&mut self, command: impl FnMut() -> Command) -> Result<ExitStatus, Error> {
        if self.plan.target().is_caller() {
            return Err(Error::Usage(
                "to count a command, give the request Target::Command".into(),
            ));
        }
        self.run.clear();
        let status = self.run_passes(command).inspect_err(|_| self.run.clear());
        self.end_run();
        status
    }

    fn run_passes(&mut self, mut command: impl FnMut() -> Command) -> Result<ExitStatus, Error> {
        let mut status = ExitStatus::default();
        for _ in 0..self.passes.len() {
            let held = HeldCommand::spawn(command())?;
            self.attach(Some(&held))?;
            self.start()?;
            let exit = held.release()?.wait()?;
            self.stop()?;
            self.read()?;
            self.add_times(&exit);
            status = if status.success() { exit.status } else { status };
        }
        Ok(status)
    }

    /// Opens the counters of the run's next pass, stopped. [`Target::Command`] needs `command`.
    pub fn attach(&mut self, command: Option<&HeldCommand>) -> Result<(), Error> {
        if matches!(self.plan.target(), Target::Command) && command.is_none() {
            return Err(Error::Usage("there is no command to count".into()));
        }
        if self.run.len() == self.passes.len() {
            self.end_run();
        }
        // Each counter is an open file, so the last pass's go first.
        (self.counters, self.interval_start, self.interval) = Default::default();
        (self.counted_earlier, self.pauses) = Default::default();
        let groups = &self.passes[self.run.len()];
        if matches!(self.plan.target(), Target::ThisProcess) {
            self.counters = crate::process::attach(&self.plan, groups)?;
        } else {
            let command = command.map(HeldCommand::pid);
            self.counters = Counters::open(&self.plan, Some(groups), command)?;
            self.counters.watch_execs(&self.plan, MAX_CPUS_FOR_CHILDREN);
        }
        // This also looks up each thread's name, which can be read only while it lives.
        self.interval.refill(&self.counters, &mut self.aggregates, Duration::ZERO);
        self.run.push(self.interval.clone());
        Ok(())
    }

    /// Starts or resumes counting. A command's own counters first start at its `exec`.
    /// [`Target::ThisProcess`] cannot resume.
    #[doc(alias = "enable")]
    pub fn start(&mut self) -> io::Result<()> {
        if self.interval_start.is_some() {
            return Ok(());
        }
        if matches!(self.plan.target(), Target::ThisProcess) {
            // A thread that is being created would miss the request, and stay uncounted.
            if self.counters.is_stopped {
                return Err(io::Error::other("a whole process cannot resume: attach it again"));
            }
            // The counters have run since they were attached.
            self.counters.update()?;
        }
        self.counters.watch.iter().for_each(ExecWatch::forget_ended);
        let now = Instant::now();
        self.pauses.advance_to(now);
        (self.interval_start, self.pauses.since) = (Some(now), None);
        self.counters.start()
    }

    /// Stops counting.
    pub fn stop(&mut self) -> io::Result<()> {
        let never_started = self.interval_start.is_none() && !self.counters.is_stopped;
        self.counters.stop()?;
        if never_started && matches!(self.plan.target(), Target::ThisProcess) {
            self.counters.update()?;
        }
        self.counted_earlier +=
            self.interval_start.take().map_or(Duration::ZERO, |it| it.elapsed());
        Ok(())
    }

    /// Stops counting while the target goes on, until the next [`start`](Self::start).
    ///
    /// The pause is left out of each sample's duration, and so of rates, but the ends of intervals
    /// still follow the clock. A command's user and system time cannot leave it out, and have no
    /// value. Before the command is released, pause only a [delayed](crate::Request::delayed) plan.
    #[doc(alias = "disable")]
    pub fn pause(&mut self) -> io::Result<()> {
        self.stop()?;
        self.pauses.since.get_or_insert_with(Instant::now);
        self.pauses.has_any = true;
        Ok(())
    }

    /// Reads the counters, which ends an interval. For the calling thread or for CPUs, it
    /// allocates nothing.
    pub fn read(&mut self) -> io::Result<()> {
        self.counters.update()?;
        self.end_interval();
        Ok(())
    }

    /// Takes in the counters' last update.
    pub(crate) fn end_interval(&mut self) {
        let now = Instant::now();
        let length = self.interval_start.as_mut().map(|start| now - mem::replace(start, now));
        let length = mem::take(&mut self.counted_earlier) + length.unwrap_or_default();
        self.pauses.advance_to(now);
        self.zeros.observe(&self.counters);
        self.interval.refill(&self.counters, &mut self.aggregates, length);
        self.interval.was_paused = self.pauses.has_any;
        self.run.last_mut().into_iter().for_each(|pass| pass.extend(&self.interval));
    }

    /// Adds to this pass how the command ended, and its user and system time if the counts cover
    /// the same span.
    pub fn add_times(&mut self, exit: &Exit) {
        self.add_end(exit.failure(), Some([exit.user_time, exit.system_time]));
        if let Some(pass) = self.run.last_mut().filter(|pass| pass.cpu_times.is_some()) {
            pass.peak_memory = exit.peak_memory;
        }
        // A child that lost its counters still shows in the kernel's accounts.
        if self.counters.has_unwatched_children
            && let Some(pass) = self.run.last_mut().filter(|pass| pass.cpu_times.is_some())
            && let Some(counted) = self.counters.time_of_first_task()
        {
            pass.execs.has_gaps |= exit.user_time + exit.system_time > counted + tolerance(counted);
        }
    }

    /// Like [`add_times`](Self::add_times), for a command that outlasts the counting. Call it
    /// straight after [`stop`](Self::stop).
    pub fn add_times_so_far(&mut self, command: &RunningCommand) {
        // The command's tree lacks its orphans, and with `no_inherit` has tasks that are not counted.
        let (times, counted) = (command.cpu_times(), self.counters.time_of_first_task());
        let is_of_counted_tasks = |&[user, system]: &[Duration; 2]| {
            counted.is_none_or(|it| it.abs_diff(user + system) <= tolerance(it))
        };
        self.add_end(Some(Failure::Timeout), times.filter(is_of_counted_tasks));
    }

    fn add_end(&mut self, failure: Option<Failure>, cpu_times: Option<[Duration; 2]>) {
        let is_covered = matches!(self.plan.target(), Target::Command)
            && !self.plan.options.delayed
            && !self.pauses.has_any;
        self.interval.failure.clone_from(&failure);
        if let Some(pass) = self.run.last_mut() {
            (pass.failure, pass.cpu_times) = (failure, cpu_times.filter(|_| is_covered));
        }
    }

    /// Ends this run, and gives the number of runs whose mean the samples show.
    ///
    /// Those are the runs in which the command succeeded; or, if there are none, those that were
    /// stopped early. If it failed in all, the samples show the first alone.
    pub fn end_run(&mut self) -> u32 {
        let run = mem::take(&mut self.run);
        if !run.is_empty() {
            let samples = samples::samples(self.counted(&run, 1), &self.aggregates, None);
            self.runs.add(&run, samples);
        }
        self.runs.kept
    }

    /// How many runs were left out of the mean because their command failed.
    pub fn failed_runs(&self) -> u32 {
        self.runs.failed
    }

    /// The last interval, with one sample for each aggregate.
    pub fn interval(&self) -> Vec<Sample> {
        let end = self.run.last().map(|pass| pass.duration + self.pauses.length);
        let samples = samples::samples(self.last_interval(), &self.aggregates, end);
        self.without_idle_threads(samples, slice::from_ref(&self.interval))
    }

    /// The mean of the runs that have ended, with its spread; or, if none has, this run so far.
    pub fn samples(&self) -> Vec<Sample> {
        let counted = self.counted(self.totals(), self.runs.kept.max(1));
        let mut samples = samples::samples(counted, &self.aggregates, None);
        self.runs.spreads.annotate(&mut samples);
        self.without_idle_threads(samples, self.totals())
    }

    /// Most of a machine's threads sleep. If none ran, the first stays to say so.
    fn without_idle_threads(&self, mut samples: Vec<Sample>, passes: &[Readings]) -> Vec<Sample> {
        if self.plan.options.is_every_thread {
            let active = BTreeSet::from_iter(passes.iter().flat_map(Readings::active));
            let mut ids = self.aggregates.iter().map(|(id, _)| id);
            match active.is_empty() {
                true => samples.truncate(1),
                false => samples.retain(|_| ids.next().is_some_and(|id| active.contains(&id))),
            }
        }
        samples
    }

    fn totals(&self) -> &[Readings] {
        if self.runs.kept == 0 { &self.run } else { &self.runs.sums }
    }

    /// What made events absent or confined them to user space, with the remedies.
    pub(crate) fn obstacles(&self) -> Vec<Obstacle> {
        self.plan.obstacles.iter().cloned().chain(self.zeros.obstacle()).collect()
    }

    /// The [plan's notes](Plan::notes), and what only counting has shown.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.plan.notes();
        notes.extend(self.zeros.obstacle().as_ref().map(Obstacle::advice));
        notes.extend(self.warnings());
        let groups = self.plan.separate_passes().len();
        if self.passes.len() > 1 {
            notes.push(format!("The command ran {groups} times, once for each group of events."));
        } else if groups > 1 && self.totals().iter().any(Readings::was_multiplexed) {
            notes.push(format!(
                "{groups} groups of events share the counters. Counts that ran for part of the time \
                 are estimates; --no-multiplex runs a command once for each group."
            ));
        } else {
            return notes;
        }
        notes.extend(self.plan.machine.has_watchdog().then(|| Warning::Watchdog.advice()));
        notes
    }

    /// Those of the [notes](Self::notes) that say what the counts lack: a program at which the
    /// kernel dropped the counters, or may have, and threads and runs that were left out.
    pub fn warnings(&self) -> Vec<String> {
        let execs = || self.totals().iter().map(|pass| &pass.execs);
        let gaps = || execs().any(|it| it.has_gaps).then(|| Warning::UnwatchedExecs.advice());
        let dropped = execs().find_map(Execs::obstacle).map(|dropped| dropped.advice());
        let forbidden = Some(self.counters.forbidden_threads.len()).filter(|&threads| threads > 0);
        let forbidden = forbidden.map(|threads| {
            let all = self.plan.target().tasks().len();
            format!("This user may not count {threads} of the {all} threads, so they are left out.")
        });
        dropped.or_else(gaps).into_iter().chain(forbidden).chain(self.runs.notes()).collect()
    }

    pub(crate) fn last_interval(&self) -> Counted<'_> {
        self.counted(slice::from_ref(&self.interval), 1)
    }

    fn counted<'a>(&'a self, readings: &'a [Readings], runs: u32) -> Counted<'a> {
        let Self { plan, zeros, relations, passes, .. } = self;
        let id = AggregateId::default();
        Counted { plan, zeros, relations, passes, readings, runs, id, fast_path: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Request;

    #[test]
    fn children_are_left_unwatched_only_past_the_limit_on_cpus() {
        let request = Request::default().events("page-faults").target(Target::Command);
        let mut stat = Stat::new(request.plan().unwrap());
        let held = HeldCommand::spawn(Command::new("true")).unwrap();
        stat.attach(Some(&held)).unwrap();
        if stat.counters.watch.is_none() {
            return crate::skip("execs are not watched here");
        }
        let cpus = stat.plan.machine.online().len();
        for (max_cpus, is_past) in [(cpus, false), (cpus - 1, true)] {
            stat.counters.watch_execs(&stat.plan, max_cpus);
            assert!(stat.counters.watch.is_some());
            assert_eq!(stat.counters.has_unwatched_children, is_past);
        }
    }

    #[test]
    fn time_that_an_unwatched_child_took_and_no_counter_saw_is_a_gap() {
        let warnings = |has_unwatched_children| {
            // Without inheriting, the child is as uncounted as one whose counters were dropped.
            let request = Request::default().events("page-faults").target(Target::Command);
            let mut stat = Stat::new(request.no_inherit(true).plan().unwrap());
            let mut command = Command::new("sh");
            command.args(["-c", "(i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done); :"]);
            let held = HeldCommand::spawn(command).unwrap();
            stat.attach(Some(&held)).unwrap();
            stat.counters.has_unwatched_children = has_unwatched_children;
            stat.start().unwrap();
            let exit = held.release().unwrap().wait().unwrap();
            stat.read().unwrap();
            stat.add_times(&exit);
            stat.samples()[0].counts[0].value.map(|_| stat.warnings())
        };
        let Some(watched) = warnings(false) else { return crate::skip("this user may not count") };
        assert!(watched.is_empty(), "{watched:?}");
        assert_eq!(warnings(true), Some(vec![Warning::UnwatchedExecs.advice()]));
    }
}
