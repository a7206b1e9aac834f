//! A command that waits before its `exec`, so that counters can be attached to it.
#![expect(unsafe_code, reason = "runs code between fork and exec, and calls wait4")]

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;
use nix::time::ClockId;
use nix::unistd::{Pid, SysconfVar, sysconf};
use truecount_results::Failure;

use crate::pmu::{file_names, read_text};

/// Room for the pages that a held process touches on its way to `exec`, and for the kernel's
/// batching of its count of pages.
const EXEC_MEMORY: u64 = 512 << 10;

/// A process that exists but has not yet become its command. Dropping it ends the process.
#[derive(Debug)]
pub struct HeldCommand {
    pid: u32,
    /// What the process holds as a copy of this one. The kernel takes it for the command's.
    memory_before_exec: u64,
    line: UnixStream,
    /// `Command::spawn` returns only after the `exec`, so another thread calls it.
    spawning: Option<JoinHandle<io::Result<Child>>>,
}

impl HeldCommand {
    /// Forks, and stops just short of running `command`.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (line, mut childs_line) = UnixStream::pair()?;
        let parents_end = line.as_raw_fd();
        let wait_for_release = move || {
            // With its copy closed, the child sees the line end if the parent dies.
            nix::unistd::close(parents_end)?;
            childs_line.write_all(&std::process::id().to_ne_bytes())?;
            childs_line.write_all(&getrusage(UsageWho::RUSAGE_SELF)?.max_rss().to_ne_bytes())?;
            childs_line.read_exact(&mut [0])
        };
        // SAFETY: the closure makes only async-signal-safe system calls, and allocates nothing.
        unsafe { command.pre_exec(wait_for_release) };
        let spawning = thread::Builder::new().spawn(move || command.spawn())?;

        let mut held = Self { pid: 0, memory_before_exec: 0, line, spawning: Some(spawning) };
        let (mut pid, mut kib) = ([0; size_of::<u32>()], [0; size_of::<libc::c_long>()]);
        if let Err(error) = held.line.read_exact(&mut pid).and(held.line.read_exact(&mut kib)) {
            return Err(held.join().err().unwrap_or(error));
        }
        held.pid = u32::from_ne_bytes(pid);
        held.memory_before_exec = 1024 * libc::c_long::from_ne_bytes(kib) as u64 + EXEC_MEMORY;
        Ok(held)
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Lets the command run. Fails as `Command::spawn` does, if there is no such program.
    pub fn release(mut self) -> io::Result<RunningCommand> {
        // If a signal has ended the process already, waiting for the child tells the caller so.
        let _ = self.line.write_all(&[0]);
        let memory_before_exec = self.memory_before_exec;
        self.join().map(|child| RunningCommand { child, memory_before_exec, exit: None })
    }

    fn join(&mut self) -> io::Result<Child> {
        let spawned = self.spawning.take().and_then(|thread| thread.join().ok());
        spawned.unwrap_or_else(|| Err(io::Error::other("the command was not started")))
    }
}

impl Drop for HeldCommand {
    fn drop(&mut self) {
        if self.spawning.is_some() {
            let _ = self.line.shutdown(Shutdown::Both);
            let _ = self.join().and_then(|mut child| child.wait());
        }
    }
}

/// A command that has been released.
#[derive(Debug)]
pub struct RunningCommand {
    child: Child,
    memory_before_exec: u64,
    exit: Option<Exit>,
}

/// How a command ended, and what it and the children that it waited for used.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Exit {
    /// Its status.
    pub status: ExitStatus,
    /// The time in user mode.
    pub user_time: Duration,
    /// The time in the kernel.
    pub system_time: Duration,
    /// The greatest resident set of the command or of any of those children, in bytes. `None` if
    /// it stayed below that of the copy of this process that it replaced, which hides it.
    pub peak_memory: Option<u64>,
    /// Whether another task ever took its CPU.
    pub was_preempted: bool,
}

impl Exit {
    /// How it ended, unless it succeeded.
    pub fn failure(&self) -> Option<Failure> {
        let name = |number| match Signal::try_from(number) {
            Ok(signal) => signal.as_str().to_owned(),
            Err(_) => format!("signal {number}"),
        };
        let killed = self.status.signal().map(|number| Failure::Signal { name: name(number) });
        killed.or(self.status.code().filter(|&code| code != 0).map(|code| Failure::Status { code }))
    }
}

/// The user and system time of a process, with the children that it has waited for. The kernel
/// gives them in clock ticks, so the process's own total comes from its CPU clock.
fn cpu_times(pid: u32) -> Option<[Duration; 2]> {
    let tick = Duration::from_secs(1) / sysconf(SysconfVar::CLK_TCK).ok()?? as u32;
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    // proc_pid_stat(5) numbers the fields from 1, and the name is the second.
    let field = |number: usize| {
        Some(tick.mul_f64(after_name.split_whitespace().nth(number - 3)?.parse().ok()?))
    };
    let (system, childrens_user, childrens_system) = (field(15)?, field(16)?, field(17)?);
    let total = ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).and_then(ClockId::now).ok()?;
    Some([Duration::from(total).saturating_sub(system) + childrens_user, system + childrens_system])
}

/// `None` if the process is gone, or the kernel does not list children.
fn children(pid: u32) -> Option<Vec<u32>> {
    let folder = std::path::PathBuf::from(format!("/proc/{pid}/task"));
    let of_thread = |thread: &String| read_text(&folder.join(thread).join("children"));
    let lists =
        file_names(&folder).iter().filter_map(of_thread).reduce(|all, one| all + " " + &one);
    Some(lists?.split_whitespace().filter_map(|child| child.parse().ok()).collect())
}

impl RunningCommand {
    /// The user and system time so far of the command and its descendants.
    pub(crate) fn cpu_times(&self) -> Option<[Duration; 2]> {
        let pid = self.pid()?;
        let ([mut user, mut system], mut unread) = (cpu_times(pid)?, children(pid)?);
        while let Some(pid) = unread.pop() {
            let [more_user, more_system] = cpu_times(pid).unwrap_or_default();
            (user, system) = (user + more_user, system + more_system);
            unread.extend(children(pid).unwrap_or_default());
        }
        Some([user, system])
    }

    /// The process's id, until it has been waited for and the id may be another's.
    pub fn pid(&self) -> Option<u32> {
        self.exit.is_none().then(|| self.child.id())
    }

    /// Waits for it to end.
    pub fn wait(&mut self) -> io::Result<Exit> {
        loop {
            if let Some(exit) = self.wait4(0)? {
                return Ok(exit);
            }
        }
    }

    /// How it ended, if it has.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        self.wait4(libc::WNOHANG)
    }

    /// `Child::wait` gives no usage, and `getrusage` would add that of the caller's other children.
    fn wait4(&mut self, flags: i32) -> io::Result<Option<Exit>> {
        let Some(pid) = self.pid() else { return Ok(self.exit) };
        // SAFETY: all zeros is a valid `rusage`.
        let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
        // SAFETY: both pointers are to live values of the right types.
        match Errno::result(unsafe { libc::wait4(pid as i32, &mut status, flags, &mut usage) }) {
            Ok(0) | Err(Errno::EINTR) => return Ok(None),
            ended => ended?,
        };
        let [user_time, system_time] = [usage.ru_utime, usage.ru_stime]
            .map(|time| Duration::new(time.tv_sec as u64, 1000 * time.tv_usec as u32));
        let (status, was_preempted) = (ExitStatus::from_raw(status), usage.ru_nivcsw > 0);
        let peak_memory =
            Some(1024 * usage.ru_maxrss as u64).filter(|&peak| peak > self.memory_before_exec);
        self.exit = Some(Exit { status, user_time, system_time, peak_memory, was_preempted });
        Ok(self.exit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_runs_only_if_it_is_released() {
        let folder = tempfile::tempdir().unwrap();
        let touch = |name| {
            let mut command = Command::new("touch");
            command.arg(folder.path().join(name));
            HeldCommand::spawn(command).unwrap()
        };
        drop(touch("dropped"));
        let held = touch("released");
        let pid = held.pid();
        let mut child = held.release().unwrap();
        assert_eq!(child.pid(), Some(pid));
        assert!(child.wait().unwrap().status.success());
        assert!(folder.path().join("released").exists());
        assert!(!folder.path().join("dropped").exists());
    }

    #[test]
    fn a_missing_program_is_an_error_of_the_release() {
        let held = HeldCommand::spawn(Command::new("/no/such/program")).unwrap();
        assert_eq!(held.release().unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
