//! File descriptors that the command line names by number.

use std::fs::File;
use std::os::fd::{BorrowedFd, RawFd};

use anyhow::{Result, ensure};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{FdFlags, fcntl_getfd};

/// What a descriptor is needed for.
#[derive(Clone, Copy, Debug, derive_more::Display)]
pub enum Access {
    #[display("reading")]
    Read,
    #[display("writing")]
    Write,
}

/// A copy of a descriptor that this process was started with. The command still inherits the original.
#[expect(unsafe_code, reason = "borrows a descriptor by its number")]
pub fn inherited(number: RawFd, access: Access) -> Result<File> {
    ensure!(number >= 0, "{number} is no file descriptor");
    // SAFETY: until it is known to be inherited, it is only asked for its flags. Nothing in this
    // process closes an inherited descriptor.
    let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
    // Every file that this process opens itself is closed at an exec.
    let is_inherited = fcntl_getfd(descriptor).is_ok_and(|it| !it.contains(FdFlags::CLOEXEC));
    ensure!(is_inherited, "file descriptor {number} is not open");
    let wrong = match access {
        Access::Read => OFlags::WRONLY,
        Access::Write => OFlags::RDONLY,
    };
    let mode = fcntl_getfl(descriptor)? & OFlags::RWMODE;
    ensure!(mode != wrong, "file descriptor {number} is not open for {access}");
    Ok(descriptor.try_clone_to_owned()?.into())
}
