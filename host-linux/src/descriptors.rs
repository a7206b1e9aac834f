//! Keeps the counters of a program's own threads from using up its file descriptors.
//!
//! Each event takes a descriptor for each thread, so a large pool soon reaches the usual soft limit
//! of 1,024. The limit bounds only the numbers of new descriptors, and one above it stays valid.
//! Counters are therefore moved there, and the program keeps both its limit and the low numbers
//! that `select` needs.
#![expect(unsafe_code, reason = "duplicates a descriptor")]

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::{Mutex, PoisonError};

use nix::libc;
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};

/// Moves a file above the soft limit, if half of that is used and the hard limit has room.
pub(crate) fn make_room(file: File) -> File {
    copy_above_soft_limit(&file).unwrap_or(file)
}

fn copy_above_soft_limit(file: &File) -> Option<File> {
    // Another thread must not take the raised limit for the program's own.
    static LIMIT: Mutex<()> = Mutex::new(());
    let _held = LIMIT.lock().unwrap_or_else(PoisonError::into_inner);
    let (soft, hard) = getrlimit(RLIMIT_NOFILE).ok()?;
    let lowest = RawFd::try_from(soft).ok()?;
    if soft >= hard || file.as_raw_fd() < lowest / 2 {
        return None;
    }
    setrlimit(RLIMIT_NOFILE, hard, hard).ok()?;
    // SAFETY: the command takes a number, and no pointer.
    let copy = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest) };
    // Lowering a soft limit is always allowed.
    let _ = setrlimit(RLIMIT_NOFILE, soft, hard);
    // SAFETY: the descriptor is new, so nothing else owns it.
    (copy >= 0).then(|| unsafe { File::from_raw_fd(copy) })
}
