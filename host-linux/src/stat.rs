//! Counts a command, processes, CPUs or cgroups, as `perf stat` does.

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
    /// When the open interval began. `None` until the counters are started.
    pub(crate) interval_start: Option<Instant>,
    interval: Readings,
    /// One for each pass of this run so far.
    run: Vec<Readings>,
    runs: Runs,
}

impl Stat {
    /// In a virtual machine, this first finds out which events the hypervisor withholds.
    pub fn new(plan: Plan) -> Self {
        let aggregates = Aggregates::new(plan.machine.clone(), plan.options.aggregation);
        let (passes, zeros) = (plan.passes(), Zeros::new(&plan));
        let (counters, interval_start, interval, run, runs) = Default::default();
        let relations = contradictions::relations(&plan);
        Self {
            plan,
            passes,
            zeros,
            relations,
            aggregates,
            counters,
            interval_start,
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

    /// Starts counting. A command's own counters start at its `exec`.
    pub fn start(&mut self) -> io::Result<()> {
        // This process's counters have run since they were attached.
        if matches!(self.plan.target(), Target::ThisProcess) && self.interval_start.is_none() {
            self.counters.update()?;
        }
        self.counters.watch.iter().for_each(ExecWatch::forget_ended);
        self.interval_start = Some(Instant::now());
        self.counters.start()
    }

    /// Stops counting.
    pub fn stop(&mut self) -> io::Result<()> {
        self.counters.stop()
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
        self.zeros.observe(&self.counters);
        self.interval.refill(&self.counters, &mut self.aggregates, length.unwrap_or_default());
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
        let is_covered =
            matches!(self.plan.target(), Target::Command) && !self.plan.options.delayed;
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

    /// The last interval, with one sample for each aggregate.
    pub fn interval(&self) -> Vec<Sample> {
        let end = self.run.last().map(|pass| pass.duration);
        samples::samples(self.last_interval(), &self.aggregates, end)
    }

    /// The mean of the runs that have ended, with its spread; or, if none has, this run so far.
    pub fn samples(&self) -> Vec<Sample> {
        let counted = self.counted(self.totals(), self.runs.kept.max(1));
        let mut samples = samples::samples(counted, &self.aggregates, None);
        self.runs.spreads.annotate(&mut samples);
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
    /// kernel dropped the counters, or may have, and runs that were left out.
    pub fn warnings(&self) -> Vec<String> {
        let execs = || self.totals().iter().map(|pass| &pass.execs);
        let gaps = || execs().any(|it| it.has_gaps).then(|| Warning::UnwatchedExecs.advice());
        let dropped = execs().find_map(Execs::obstacle).map(|dropped| dropped.advice());
        dropped.or_else(gaps).into_iter().chain(self.runs.notes()).collect()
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
