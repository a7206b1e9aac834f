//! Runs the commands in turn, so that whatever else the machine does falls on all of them alike.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Seek, SeekFrom};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use nix::sys::signal::Signal;
use truecount_linux::{Exit, HeldCommand, Plan, Stat};
use truecount_results::{CommandComparison, Failure};

use super::{RunArgs, shell};
use crate::process::Supervisor;

/// The least even number of runs at which one outlier cannot stretch the interval.
const MIN_ROUNDS: u32 = 12;
/// Quick commands get more runs, up to either of these.
const MAX_ROUNDS: u32 = 1000;
const TIME_FOR_ROUNDS: Duration = Duration::from_secs(3);
/// How much of a failed command's standard error is shown.
const TAIL_BYTES: u64 = 2000;

/// Why the runs ended early.
pub enum Stop {
    Interrupted(Signal),
    /// Which command failed, how, and the end of what it wrote to standard error.
    Failed(String, Failure, String),
    Error(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub struct Rounds<'a> {
    args: &'a RunArgs,
    /// Each command's line and words.
    commands: Vec<(&'a str, Vec<OsString>)>,
    plan: Plan,
    /// One for each command.
    pub stats: Vec<Stat>,
    /// How many runs of every command have ended.
    pub done: u32,
    supervisor: Supervisor,
    /// Takes the commands' standard error, unless their output is shown.
    messages: Option<File>,
    bar: ProgressBar,
}

impl<'a> Rounds<'a> {
    pub fn new(
        args: &'a RunArgs,
        commands: Vec<(&'a str, Vec<OsString>)>,
        plan: Plan,
    ) -> Result<Self> {
        // The bar has no thread of its own to tick it, since that would disturb the measurements.
        let bar = if args.show_output { ProgressBar::hidden() } else { ProgressBar::new(0) };
        let style = ProgressStyle::with_template("{msg}")?;
        let messages = (!args.show_output).then(tempfile::tempfile).transpose();
        Ok(Self {
            args,
            stats: commands.iter().map(|_| Stat::new(plan.clone())).collect(),
            commands,
            plan,
            done: 0,
            supervisor: Supervisor::new(true)?,
            messages: messages.context("cannot make a temporary file")?,
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
        })
    }

    pub fn run(&mut self) -> Result<(), Stop> {
        let ended = self.warm_up().and_then(|()| self.measure());
        self.bar.finish_and_clear();
        ended
    }

    /// A warm-up is counted like any run, since the first use of the counters is slow too.
    fn warm_up(&mut self) -> Result<(), Stop> {
        for round in 1..=self.args.warmup {
            for position in 0..self.commands.len() {
                let label = CommandComparison::label(position);
                self.bar.set_message(format!("warm-up {round} of {}: {label}", self.args.warmup));
                self.pass(position, &mut Stat::new(self.plan.clone()))?;
            }
        }
        Ok(())
    }

    fn measure(&mut self) -> Result<(), Stop> {
        let (start, mut order) = (Instant::now(), Vec::from_iter(0..self.commands.len()));
        loop {
            let each = start.elapsed().checked_div(self.done);
            let affordable = each.map_or(0, |each| TIME_FOR_ROUNDS.div_duration_f64(each) as u32);
            let by_default = affordable.clamp(MIN_ROUNDS, MAX_ROUNDS).next_multiple_of(2);
            let rounds = self.args.repeat.unwrap_or(by_default);
            if self.done >= rounds {
                return Ok(());
            }
            // Every second round reverses the one before, which cancels the effects of drift and
            // of coming first. The others are random, so that nothing periodic favours a command.
            if self.done.is_multiple_of(2) {
                let random = RandomState::new();
                order.sort_by_key(|position| random.hash_one(position));
            } else {
                order.reverse();
            }
            let left = each.map(|each| HumanDuration(each.saturating_mul(rounds - self.done)));
            let left = left.map(|left| format!(", {left} left")).unwrap_or_default();
            for &position in &order {
                let label = CommandComparison::label(position);
                self.bar.set_message(format!("run {} of {rounds}{left}: {label}", self.done + 1));
                let mut stats = std::mem::take(&mut self.stats);
                let mut passes = 0..self.plan.passes().len();
                let ran = passes.try_for_each(|_| self.pass(position, &mut stats[position]));
                let ran = ran.map(|()| stats[position].end_run());
                self.stats = stats;
                ran?;
            }
            self.done += 1;
        }
    }

    fn pass(&mut self, position: usize, stat: &mut Stat) -> Result<(), Stop> {
        if let Some(line) = &self.args.prepare {
            let held = self.hold(&shell::in_a_shell(line))?;
            let exit = self.finish(held).context("cannot run --prepare")?;
            self.check(&exit, || format!("--prepare ({line})"))?;
        }
        let (line, words) = self.commands[position].clone();
        let held = self.hold(&words)?;
        stat.attach(Some(&held))?;
        stat.start()?;
        let exit =
            self.finish(held).with_context(|| format!("cannot run {}", words[0].display()))?;
        stat.stop()?;
        stat.read().context("cannot read the counters")?;
        stat.add_times(&exit);
        self.check(&exit, || format!("{} ({line})", CommandComparison::label(position)))
    }

    fn hold(&mut self, words: &[OsString]) -> Result<HeldCommand> {
        let mut command = self.supervisor.command(&words[0], &words[1..]);
        command.stdin(Stdio::null());
        match &mut self.messages {
            Some(file) => {
                file.set_len(0).and_then(|()| file.rewind())?;
                command.stdout(Stdio::null()).stderr(file.try_clone()?)
            }
            // Standard output is for the result.
            None => command.stdout(std::io::stderr()),
        };
        HeldCommand::spawn(command).context("cannot start a process")
    }

    fn finish(&mut self, held: HeldCommand) -> Result<Exit> {
        self.supervisor.wait_for_end(&mut held.release()?)
    }

    fn check(&mut self, exit: &Exit, name: impl Fn() -> String) -> Result<(), Stop> {
        self.supervisor.wait(Some(Duration::ZERO), None)?;
        if let Some(signal) = self.supervisor.interruption {
            return Err(Stop::Interrupted(signal));
        }
        let Some(failure) = exit.failure() else { return Ok(()) };
        let mut tail = Vec::new();
        if let Some(file) = &mut self.messages {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.take(TAIL_BYTES).read_to_end(&mut tail)?;
        }
        Err(Stop::Failed(name(), failure, String::from_utf8_lossy(&tail).into_owned()))
    }
}
