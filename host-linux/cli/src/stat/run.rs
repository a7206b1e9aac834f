//! One pass: starts the command, counts until the end, and writes intervals on the way.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use truecount_linux::{Exit, RunningCommand, Stat};
use truecount_results::Failure;

use super::Args;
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
    /// The status of the first command that failed, unless `stat` itself ended it.
    pub status: u8,
    /// Why the result could not all be written.
    pub output_error: Option<anyhow::Error>,
}

/// Why counting ended.
#[derive(Clone, Copy, PartialEq)]
enum End {
    /// The target has ended, or Ctrl-C ended the watch over it.
    Natural,
    /// `--timeout` or `--interval-count` was reached.
    Timeout,
    /// Nobody is reading the intervals.
    OutputGone,
}

impl Runner<'_> {
    pub fn pass(&mut self, on_interval: &mut OnInterval<'_>) -> Result<()> {
        let held = self.supervisor.hold(&self.args.command)?;
        self.stat.attach(held.as_ref())?;
        let start = Instant::now() + self.args.timing.delay.unwrap_or_default();
        if self.args.timing.delay.is_none() {
            self.stat.start()?;
        }
        let cannot_run = || format!("cannot run {}", self.args.command[0].display());
        let mut command = held.map(|held| held.release()).transpose().with_context(cannot_run)?;
        let end = self.watch(start, &mut command, on_interval)?;
        self.stat.stop()?;
        match &mut command {
            Some(command) if end == End::Natural => self.ended(&command.wait()?),
            Some(command) => self.stat.add_times_so_far(command),
            None => {}
        }
        self.end_interval(on_interval)?;
        let Some(mut command) = command else { return Ok(()) };
        match end {
            End::Natural => {}
            // It would have met the same end if it had written to that pipe.
            End::OutputGone => send(&command, Signal::SIGPIPE),
            End::Timeout => {
                send(&command, Signal::SIGTERM);
                while command.try_wait()?.is_none() {
                    self.supervisor.wait(None, Some(&command))?;
                }
            }
        }
        Ok(())
    }

    fn ended(&mut self, exit: &Exit) {
        self.stat.add_times(exit);
        if self.status == 0 {
            self.status = exit_code(exit.status);
        }
        // A shell would have said so. A command that exits has had the chance to say why itself.
        if let Some(killed @ Failure::Signal { .. }) = exit.failure() {
            say(killed);
        }
    }

    fn watch(
        &mut self,
        start: Instant,
        command: &mut Option<RunningCommand>,
        on_interval: &mut OnInterval<'_>,
    ) -> Result<End> {
        let timing = &self.args.timing;
        let mut enable_at = timing.delay.map(|_| start);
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
            let look_at =
                (!self.stat.plan().target().tasks().is_empty()).then(|| now + WATCH_PERIOD);
            let wake_at = [enable_at, stop_at, interval_end, look_at].into_iter().flatten().min();
            let timeout = wake_at.map(|at| at.saturating_duration_since(Instant::now()));
            self.supervisor.wait(timeout, command.as_ref())?;
        }
        Ok(End::Natural)
    }

    /// A command decides for itself whether a signal ends it.
    fn has_ended(&self, command: &mut Option<RunningCommand>) -> Result<bool> {
        let plan = self.stat.plan();
        let counts_nothing = plan.events().iter().all(|event| event.absence().is_some());
        Ok(match command {
            Some(command) => command.try_wait()?.is_some(),
            None => {
                counts_nothing
                    || self.supervisor.interruption.is_some()
                    || plan.target().has_ended()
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
