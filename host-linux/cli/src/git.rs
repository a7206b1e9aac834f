//! Runs the installed git, and asks it for the commit of a file or folder.

use std::path::Path;
use std::process::{Command, Stdio};

/// git sets these for its hooks, and they would point it at another repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// git, set to start no hook and nothing that outlives it.
pub fn command() -> Command {
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "--literal-pathspecs"]).stdin(Stdio::null());
    for setting in ["core.hooksPath=/dev/null", "core.fsmonitor=false", "maintenance.auto=false"] {
        git.args(["-c", setting]);
    }
    REPOSITORY_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
    git
}

/// The commit of the checkout that tracks this path, followed by `-dirty` if anything there differs
/// from it. `None` without git, and for a path that merely lies inside a checkout.
pub fn commit_of(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let root = path.ancestors().find(|folder| folder.join(".git").exists())?;
    let ask = |args: &[&str]| {
        let output = command().current_dir(root).args(args).arg("--").arg(&path).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    ask(&["ls-files", "--error-unmatch"])?;
    let status = ask(&["status", "--porcelain=v2", "--branch", "--untracked-files=normal"])?;
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid "))?;
    let is_clean = status.lines().all(|line| line.starts_with('#'));
    (commit != "(initial)").then(|| format!("{commit}{}", if is_clean { "" } else { "-dirty" }))
}
