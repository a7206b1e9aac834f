//! One pass: starts the command, counts until the end, and writes intervals on the way.

use std::ffi::OsStr;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::signal::Signal;
use truecount_core::event::Code;
use truecount_linux::{Exit, RunningCommand, Stat};
use truecount_results::Failure;
use truecount_results::write::Printable;

use super::Args;
use super::args::{Start, TimingArgs};
use super::control::{Control, Order};
use crate::process::{Supervisor, exit_code, send};
use crate::status::{is_closed_pipe, say};

/// How often to look whether the tasks of `-p` or `-t` have ended.
const WATCH_PERIOD: Duration = Duration::from_millis(20);

/// Writes the interval that has just ended.
pub type OnInterval<'a> = dyn FnMut(&Stat) -> Result<()> + 'a;

pub struct Runner<'a> {
    pub args: &'a Args,
    pub stat: Stat,
    pub supervisor: Supervisor,
    pub control: Control,
    /// The status of the first command that failed, unless `stat` itself ended it.
    pub status: u8,
    /// Why the result could not all be written.
    pub output_error: Option<anyhow::Error>,
    /// What went wrong in a pass whose counts still stand. No further pass is made.
    pub late_error: Option<anyhow::Error>,
    /// Whether `stop` of `--control` ended a pass.
    pub was_stopped: bool,
}

/// Why counting ended.
#[derive(Clone, Copy, PartialEq)]
enum End {
    /// The target has ended, or Ctrl-C or `stop` ended the watch over it.
    Natural,
    /// `--timeout` or `--interval-count` was reached.
    Timeout,
    /// Nobody is reading the intervals.
    OutputGone,
}

impl<'a> Runner<'a> {
    pub fn new(args: &'a Args, stat: Stat, supervisor: Supervisor, control: Control) -> Self {
        Self {
            args,
            stat,
            supervisor,
            control,
            status: 0,
            output_error: None,
            late_error: None,
            was_stopped: false,
        }
    }

    /// Counts once, between `--pre` and `--post`.
    pub fn pass(&mut self, on_interval: &mut OnInterval<'_>) -> Result<()> {
        let hooks = &self.args.hooks;
        if let Some(script) = &hooks.pre {
            self.run_script(script).context("--pre failed")?;
            ensure!(self.supervisor.interruption.is_none(), "interrupted during --pre");
        }
        if hooks.sync {
            rustix::fs::sync();
        }
        let failure = self.count(on_interval)?;
        // As in perf, only the command's own verdict leaves out --post; a signal does not.
        let post = hooks.post.as_ref().filter(|_| !matches!(failure, Some(Failure::Status { .. })));
        if let Some(Err(error)) = post.map(|script| self.run_script(script)) {
            self.late_error.get_or_insert(error.context("--post failed"));
        }
        Ok(())
    }

    fn run_script(&mut self, script: &OsStr) -> Result<()> {
        let words = ["/bin/sh".into(), "-c".into(), script.into()];
        let held = self.supervisor.hold(&words)?.expect("the words name a program");
        let mut shell = held.release().context("cannot run /bin/sh")?;
        match self.supervisor.wait_for_end(&mut shell)?.failure() {
            Some(failure) => bail!(failure),
            None => Ok(()),
        }
    }

    /// Gives how the command failed, unless `stat` itself ended it.
    fn count(&mut self, on_interval: &mut OnInterval<'_>) -> Result<Option<Failure>> {
        let held = self.supervisor.hold(&self.args.command)?;
        self.stat.attach(held.as_ref())?;
        let TimingArgs { delay, timeout, interval, .. } = self.args.timing;
        let is_endless = held.is_none() && timeout.or(interval).is_none();
        if is_endless && !self.counts_nothing() && io::stderr().is_terminal() {
            say("counting; Ctrl-C prints the result");
        }
        let mut start = Instant::now();
        match delay {
            Start::AtOnce => self.stat.start()?,
            Start::After(delay) => start += delay,
            Start::WhenEnabled => self.stat.pause()?,
        }
        let cannot_run = || format!("cannot run {}", self.args.command[0].display());
        let mut command = held.map(|held| held.release()).transpose().with_context(cannot_run)?;
        let end = self.watch(start, &mut command, on_interval)?;
        self.stat.stop()?;
        // These came too late for this pass, and are not meant for the next.
        for order in self.receive() {
            self.control.acknowledge(&order);
        }
        let mut failure = None;
        match &mut command {
            Some(command) if end == End::Natural => failure = self.ended(&command.wait()?),
            Some(command) => self.stat.add_times_so_far(command),
            None => {}
        }
        self.end_interval(on_interval)?;
        let Some(mut command) = command else { return Ok(None) };
        match end {
            End::Natural => {}
            // It would have met the same end if it had written to that pipe.
            End::OutputGone => send(&command, Signal::SIGPIPE),
            End::Timeout => {
                send(&command, Signal::SIGTERM);
                self.supervisor.wait_for_end(&mut command)?;
            }
        }
        Ok(failure)
    }

    fn ended(&mut self, exit: &Exit) -> Option<Failure> {
        self.stat.add_times(exit);
        if self.status == 0 {
            self.status = exit_code(exit.status);
        }
        // A shell would have said so. A command that exits has had the chance to say why itself.
        if let Some(killed @ Failure::Signal { .. }) = exit.failure() {
            say(killed);
        }
        exit.failure()
    }

    fn watch(
        &mut self,
        start: Instant,
        command: &mut Option<RunningCommand>,
        on_interval: &mut OnInterval<'_>,
    ) -> Result<End> {
        let timing = &self.args.timing;
        let mut enable_at = matches!(timing.delay, Start::After(_)).then_some(start);
        let stop_at = timing.timeout.map(|timeout| start + timeout);
        let (mut interval_end, mut intervals) =
            (timing.interval.map(|interval| start + interval), 0);
        while !self.has_ended(command)? {
            let now = Instant::now();
            let is_due =
                |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
            if is_due(enable_at) {
                self.stat.start()?;
                enable_at = None;
            } else if is_due(stop_at) {
                return Ok(End::Timeout);
            } else if is_due(interval_end) {
                intervals += 1;
                if Some(intervals) == timing.interval_count {
                    return Ok(End::Timeout);
                }
                self.end_interval(on_interval)?;
                // A full disk is no reason to end the command, whose totals can still be shown.
                let error = self.output_error.as_ref();
                if error.is_some_and(|it| command.is_none() || is_closed_pipe(it)) {
                    return Ok(End::OutputGone);
                }
                interval_end = timing.interval.map(|interval| next_tick(start, interval));
            }
            // As in perf, commands wait until the delay is over.
            let listens = enable_at.is_none();
            if listens && self.obey()? && command.is_none() {
                self.was_stopped = true;
                break;
            }
            let look_at = self.args.target.names_tasks().then(|| now + WATCH_PERIOD);
            let wake_at = [enable_at, stop_at, interval_end, look_at].into_iter().flatten().min();
            let timeout = wake_at.map(|at| at.saturating_duration_since(Instant::now()));
            let input = self.control.input().filter(|_| listens);
            self.supervisor.wait_or_read(timeout, command.as_ref(), input)?;
        }
        Ok(End::Natural)
    }

    /// A channel that fails is no reason to lose the counts.
    fn receive(&mut self) -> Vec<Order> {
        self.control.receive().unwrap_or_else(|error| {
            self.late_error.get_or_insert(error);
            Vec::new()
        })
    }

    /// Carries out the commands of `--control` that have arrived. True if one was `stop`.
    fn obey(&mut self) -> Result<bool> {
        let orders = self.receive();
        for order in &orders {
            match order {
                Order::Enable => self.stat.start()?,
                Order::Disable | Order::Stop => self.stat.pause()?,
                Order::Ping => {}
                Order::ListEvents => {
                    for event in self.stat.plan().events() {
                        // There is nowhere left to report a failure.
                        let _ = writeln!(io::stderr(), "{}", Printable(event.name()));
                    }
                }
                Order::Unsupported(text) => {
                    self.late_error.get_or_insert_with(|| {
                        anyhow!("--control: `{text}` is not supported, and was ignored: enable and disable apply to all events")
                    });
                }
                Order::Unknown(text) => say(format_args!("--control: `{text}` is no command")),
            }
            self.control.acknowledge(order);
        }
        Ok(orders.contains(&Order::Stop))
    }

    /// Whether counters were asked for, and none can count. Times do not make up for that.
    fn counts_nothing(&self) -> bool {
        let events = self.stat.plan().events().iter();
        let mut counters = events.filter(|it| !matches!(it.event().code, Code::Tool(_))).peekable();
        counters.peek().is_some() && counters.all(|event| event.absence().is_some())
    }

    /// A command decides for itself whether a signal ends it.
    fn has_ended(&self, command: &mut Option<RunningCommand>) -> Result<bool> {
        Ok(match command {
            Some(command) => command.try_wait()?.is_some(),
            None => {
                self.counts_nothing()
                    || self.supervisor.interruption.is_some()
                    || self.stat.plan().target().has_ended()
            }
        })
    }

    fn end_interval(&mut self, on_interval: &mut OnInterval<'_>) -> Result<()> {
        self.stat.read().context("cannot read the counters")?;
        if self.args.timing.interval.is_some() && self.output_error.is_none() {
            self.output_error = on_interval(&self.stat).err();
        }
        Ok(())
    }
}

/// The next multiple of `interval` after `start`, so that lateness neither adds up nor is made up for.
fn next_tick(start: Instant, interval: Duration) -> Instant {
    let now = Instant::now();
    let into_interval = (now - start).as_nanos() % interval.as_nanos();
    now + (interval - Duration::from_nanos(into_interval as u64))
}
