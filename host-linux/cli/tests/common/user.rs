//! Running the command as an ordinary user, whoever runs the tests.

use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{OutputAssertExt, TRUECOUNT};

pub const NOBODY: u32 = 65534;

pub fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

/// Like `truecount`, in `folder`, and without root's privileges.
pub fn as_user(folder: &TempDir, args: &str) -> Command {
    // That user may be unable to reach the binary by its path.
    static BINARY: LazyLock<File> = LazyLock::new(|| File::open(TRUECOUNT).unwrap());
    let mut command = Command::new(format!("/proc/self/fd/{}", BINARY.as_raw_fd()));
    command.args(shlex::split(args).unwrap()).stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    drop_privileges(&mut command, folder);
    command
}

pub fn drop_privileges(command: &mut Command, folder: &TempDir) {
    command.current_dir(folder).env("PATH", "/usr/bin:/bin").env("TRUECOUNT_CATALOGS", "/dev/null");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
}

pub fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A folder that anyone may write to, in which this shell script has run. A file that this process
/// wrote could not be run while another test's child still held it open.
pub fn folder_after(script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    set_mode(&folder, 0o777);
    Command::new("sh").args(["-ec", script]).current_dir(&folder).assert().success();
    folder
}

/// Makes `open/sh`, and `hidden/sh`, which anyone may run and nobody may read.
pub const SHELLS: &str =
    "umask 022; mkdir open hidden; cp /bin/sh open; cp /bin/sh hidden; chmod 111 hidden/sh";
