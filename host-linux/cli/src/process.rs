//! The measured command, and the signals that pass through to it.
#![expect(unsafe_code, reason = "sets what signals do, here and between fork and exec")]

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::{SI_KERNEL, rlim_t};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use truecount_linux::{Exit, HeldCommand, RunningCommand};

/// These end the counting.
const STOPPING: [Signal; 2] = [Signal::SIGINT, Signal::SIGTERM];
/// These are the command's to act on, and would end this process before it had printed anything.
const PASSING: [Signal; 4] = [Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2];
/// These are about this process. With SIGXFSZ blocked, a file that may not grow is a plain error.
const OWN: [Signal; 2] = [Signal::SIGCHLD, Signal::SIGXFSZ];

/// Takes this process's signals as they come, and starts commands as if it had not.
#[derive(Debug)]
pub struct Supervisor {
    signals: SignalFd,
    former_mask: SigSet,
    former_file_limit: (rlim_t, rlim_t),
    /// The signal by which someone has asked for the counting to end.
    pub interruption: Option<Signal>,
}

impl Supervisor {
    /// Also raises the limit on open files as far as it may: each event takes one for each CPU.
    pub fn new(has_command: bool) -> Result<Self> {
        // SAFETY: no handler is installed. If SIGCHLD stayed ignored, the status would be lost.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let passing = PASSING.into_iter().filter(|_| has_command);
        let caught = SigSet::from_iter(passing.chain(STOPPING).chain(OWN));
        let former_mask = caught.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals =
            SignalFd::with_flags(&caught, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;

        let former_file_limit @ (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        // If this is refused, too many events get an error that names the limit.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        Ok(Self { signals, former_mask, former_file_limit, interruption: None })
    }

    /// Forks a process for the command, if there is one.
    pub fn hold(&self, words: &[OsString]) -> Result<Option<HeldCommand>> {
        let Some((program, arguments)) = words.split_first() else { return Ok(None) };
        let held = HeldCommand::spawn(self.command(program, arguments));
        Ok(Some(held.context("cannot start a process")?))
    }

    /// A command that will have the signals and limits that this process was given.
    pub fn command(&self, program: &OsString, arguments: &[OsString]) -> Command {
        let (mask, (soft, hard)) = (self.former_mask, self.former_file_limit);
        let restore = move || {
            // SAFETY: no handler is installed. A script's background job starts with SIGINT
            // ignored, and as under perf, `kill -INT` must still end it.
            unsafe { signal(Signal::SIGINT, SigHandler::SigDfl) }?;
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            Ok(mask.thread_set_mask()?)
        };
        let mut command = Command::new(program);
        // SAFETY: the closure makes only async-signal-safe system calls, and allocates nothing.
        unsafe { command.args(arguments).pre_exec(restore) };
        command
    }

    /// Waits for a command to end, and passes signals on to it meanwhile.
    pub fn wait_for_end(&mut self, command: &mut RunningCommand) -> Result<Exit> {
        loop {
            if let Some(exit) = command.try_wait()? {
                return Ok(exit);
            }
            self.wait(None, Some(command))?;
        }
    }

    /// Returns after a signal, or after `timeout`. Signals are passed on to `command`.
    pub fn wait(
        &mut self,
        timeout: Option<Duration>,
        command: Option<&RunningCommand>,
    ) -> Result<()> {
        self.wait_or_read(timeout, command, None)
    }

    /// Like [`wait`](Self::wait), but also returns once `input` can be read.
    pub fn wait_or_read(
        &mut self,
        timeout: Option<Duration>,
        command: Option<&RunningCommand>,
        input: Option<BorrowedFd<'_>>,
    ) -> Result<()> {
        let sources = [self.signals.as_fd()].into_iter().chain(input);
        let mut waits = Vec::from_iter(sources.map(|it| PollFd::new(it, PollFlags::POLLIN)));
        match ppoll(&mut waits, timeout.map(Into::into), None) {
            Ok(0) | Err(Errno::EINTR) => return Ok(()),
            ready => ready?,
        };
        while let Some(caught) = self.signals.read_signal()? {
            let signal = Signal::try_from(caught.ssi_signo as i32)?;
            if STOPPING.contains(&signal) {
                self.interruption = Some(signal);
            }
            // The terminal sends its signals to the whole process group.
            let was_typed = caught.ssi_code == SI_KERNEL && signal != Signal::SIGHUP;
            if let Some(command) = command.filter(|_| !was_typed && !OWN.contains(&signal)) {
                send(command, signal);
            }
        }
        Ok(())
    }
}

pub fn send(command: &RunningCommand, signal: Signal) {
    // A command that has changed its user cannot be signalled, and is waited for all the same.
    let _ = command.pid().map(|pid| kill(Pid::from_raw(pid as i32), signal));
}

/// As a shell reports it.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
