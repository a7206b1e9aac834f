//! `--control`: the commands by which another process turns counting on and off.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, ensure};
use nix::libc::O_NONBLOCK;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::io::ioctl_fionread;

use crate::descriptor::{Access, inherited};

/// perf sends the string's terminator too, and its clients read all five bytes.
const ACK: &[u8] = b"ack\n\0";
const READ_BYTES: usize = 4096;
/// Text that is this long with no end is no command.
const MAX_COMMAND_BYTES: usize = 256;
/// How long the answer to `stop` is kept for a client that has yet to open the FIFO.
const LAST_ACK_TIMEOUT: Duration = Duration::from_secs(1);

/// Where commands come from, and where they are acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Channels {
    Descriptors(RawFd, Option<RawFd>),
    Fifos(PathBuf, Option<PathBuf>),
}

impl FromStr for Channels {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (kind, names) = text.split_once(':')?;
            let (commands, acks) = names.split_once(',').unwrap_or((names, ""));
            let acks = Some(acks).filter(|name| !name.is_empty());
            Some(match kind {
                "fd" => Self::Descriptors(
                    commands.parse().ok()?,
                    acks.map(str::parse).transpose().ok()?,
                ),
                "fifo" if !commands.is_empty() => {
                    Self::Fifos(commands.into(), acks.map(Into::into))
                }
                _ => return None,
            })
        };
        parse().ok_or("it takes fd:CTL[,ACK] or fifo:CTL[,ACK]")
    }
}

/// One command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    Enable,
    Disable,
    Stop,
    Ping,
    ListEvents,
    /// perf acknowledges it, but truecount cannot do it, as with `enable cycles`.
    Unsupported(String),
    /// perf does not acknowledge it either.
    Unknown(String),
}

impl Order {
    fn parse(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes.trim_ascii());
        match (&*text, text.split(' ').next()) {
            ("enable", _) => Self::Enable,
            ("disable", _) => Self::Disable,
            ("stop", _) => Self::Stop,
            ("ping", _) => Self::Ping,
            (_, Some("evlist")) => Self::ListEvents,
            (_, Some("enable" | "disable")) => Self::Unsupported(text.into()),
            _ => Self::Unknown(text.into()),
        }
    }
}

/// The open channels.
#[derive(Debug, Default)]
pub struct Control {
    /// `None` without `--control`, and once every writer has closed it.
    commands: Option<File>,
    acks: Option<File>,
    /// The start of a command.
    partial: Vec<u8>,
    /// Whether this process opened the FIFOs, so that their content may end with it.
    owns_fifos: bool,
    has_answered_stop: bool,
}

impl Control {
    pub fn open(channels: Option<&Channels>) -> Result<Self> {
        let (commands, acks) = match channels {
            None => return Ok(Self::default()),
            Some(&Channels::Descriptors(commands, acks)) => {
                (inherited(commands, Access::Read), acks.map(|it| inherited(it, Access::Write)))
            }
            Some(Channels::Fifos(commands, acks)) => {
                (open_fifo(commands), acks.as_deref().map(open_fifo))
            }
        };
        Ok(Self {
            commands: Some(commands?),
            acks: acks.transpose()?,
            partial: Vec::new(),
            owns_fifos: matches!(channels, Some(Channels::Fifos(..))),
            has_answered_stop: false,
        })
    }

    /// What to wait on for a command.
    pub fn input(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(File::as_fd)
    }

    /// The commands that have arrived. It does not wait.
    pub fn receive(&mut self) -> Result<Vec<Order>> {
        let Some(file) = self.commands.as_mut().filter(|it| is_ready(it, PollFlags::POLLIN)) else {
            return Ok(Vec::new());
        };
        let mut bytes = [0; READ_BYTES];
        let read = match file.read(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(Vec::new()),
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => Ok(0),
            read => read,
        };
        if !matches!(read, Ok(1..)) {
            self.commands = None;
        }
        let length = read.context("cannot read the commands of --control")?;
        Ok(split(&mut self.partial, &bytes[..length]))
    }

    /// Says that a command has taken effect. A client that reads no answers must not hold up counting.
    pub fn acknowledge(&mut self, order: &Order) {
        let acks = self.acks.as_mut().filter(|_| !matches!(order, Order::Unknown(_)));
        if let Some(file) = acks.filter(|file| is_ready(file, PollFlags::POLLOUT)) {
            // A client that has gone needs no answer.
            self.has_answered_stop = file.write_all(ACK).is_ok() && *order == Order::Stop;
        }
    }
}

impl Drop for Control {
    /// A client that opened the FIFO after this process had ended would wait for ever.
    fn drop(&mut self) {
        let acks = self.acks.as_ref().filter(|_| self.owns_fifos && self.has_answered_stop);
        let is_unread = |file| ioctl_fionread(file).is_ok_and(|bytes| bytes >= ACK.len() as u64);
        let start = Instant::now();
        while acks.is_some_and(is_unread) && start.elapsed() < LAST_ACK_TIMEOUT {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Opening both ends waits for no client, and lets one client follow another.
fn open_fifo(path: &Path) -> Result<File> {
    let file = File::options().read(true).write(true).custom_flags(O_NONBLOCK).open(path);
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    let is_fifo = file.metadata()?.file_type().is_fifo();
    ensure!(is_fifo, "{} is not a FIFO: make one with mkfifo", path.display());
    Ok(file)
}

/// An inherited descriptor may block, and its mode is shared with other processes.
fn is_ready(file: &File, event: PollFlags) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), event)], PollTimeout::ZERO) == Ok(1)
}

/// A newline or a NUL ends a command. As in perf, a whole command needs neither if no more follows.
fn split(partial: &mut Vec<u8>, bytes: &[u8]) -> Vec<Order> {
    let mut commands = Vec::new();
    for &byte in bytes {
        match byte {
            b'\n' | 0 => commands.push(mem::take(partial)),
            _ if partial.len() < MAX_COMMAND_BYTES => partial.push(byte),
            _ => {}
        }
    }
    let is_whole = !matches!(Order::parse(partial), Order::Unknown(_) | Order::Unsupported(_));
    if is_whole && bytes.len() < READ_BYTES {
        commands.push(mem::take(partial));
    }
    commands.iter().filter(|it| !it.trim_ascii().is_empty()).map(|it| Order::parse(it)).collect()
}

#[cfg(test)]
mod tests {
    use super::Order::*;
    use super::*;

    #[test]
    fn commands_are_found_however_they_are_ended_or_cut() {
        let partial = &mut Vec::new();
        assert_eq!(split(partial, b"enable\n\0ping\0dis"), [Enable, Ping]);
        assert_eq!(split(partial, b"able"), [Disable]);
        assert_eq!(split(partial, b"\nenable cy"), []);
        let others = [Unsupported("enable cycles".into()), Unknown("enabled".into())];
        assert_eq!(split(partial, b"cles\nenabled\n"), others);
    }
}
