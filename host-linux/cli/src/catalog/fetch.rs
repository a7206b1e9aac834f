//! Fetches from a git repository only the files of one commit that can be a catalog's.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, bail, ensure};

use super::url::Url;
use crate::git;
use crate::sources::warn;

/// The folders in which Linux and Arm keep their catalogs, and what is needed from each.
const LAYOUTS: [(&str, &[&str]); 2] =
    [("tools/perf/pmu-events/arch", &["x86/", "arm64/"]), ("data/pmu/cpu", &[""])];
const ANY_LAYOUT: &str = "*.[jJ][sS][oO][nN]\nmapfile.csv\n";

/// They override the user's settings, so that the files come as they were committed.
const SETTINGS: [&str; 4] = [
    "core.sparseCheckout=true",
    "core.sparseCheckoutCone=false",
    "core.autocrlf=false",
    "core.symlinks=true",
];

/// Makes a sparse checkout in the new folder `checkout`, and gives its commit.
pub fn fetch(url: &Url, branch: Option<&str>, checkout: &Path) -> Result<String> {
    let inside = || {
        let mut git = command(url);
        git.current_dir(checkout);
        git
    };
    let mut clone = command(url);
    clone.args(["clone", "--quiet", "--depth=1", "--filter=blob:none", "--no-checkout"]);
    clone.args(["--template=", "--origin=origin"]).args(branch.map(|it| format!("--branch={it}")));
    run(clone.arg("--").arg(url.to_string()).arg(checkout), url)?;
    let Ok(commit) = run(inside().args(["rev-parse", "--verify", "--quiet", "HEAD"]), url) else {
        bail!("{url} has no commit on its default branch");
    };

    let folders = LAYOUTS.map(|(folder, _)| folder);
    let found = run(inside().args(["ls-tree", "--name-only", "HEAD", "--"]).args(folders), url)?;
    let patterns = match LAYOUTS.iter().find(|(folder, _)| found.lines().any(|it| it == *folder)) {
        Some((folder, parts)) => parts.iter().map(|part| format!("/{folder}/{part}\n")).collect(),
        None => ANY_LAYOUT.to_owned(),
    };
    fs::create_dir_all(checkout.join(".git/info"))?;
    fs::write(checkout.join(".git/info/sparse-checkout"), patterns)?;
    run(inside().args(["checkout", "--quiet", "--detach", "HEAD"]), url)?;
    Ok(commit)
}

fn command(url: &Url) -> Command {
    let mut git = git::command();
    SETTINGS.iter().for_each(|setting| _ = git.args(["-c", setting]));
    // git would write a URL's credentials into the clone. A rewrite in the environment is not saved.
    if let Some(whole) = url.with_credentials() {
        let count = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse::<u16>().ok());
        let index = u32::from(count.unwrap_or(0));
        git.env("GIT_CONFIG_COUNT", (index + 1).to_string());
        git.env(format!("GIT_CONFIG_KEY_{index}"), format!("url.{whole}.insteadOf"));
        git.env(format!("GIT_CONFIG_VALUE_{index}"), url.to_string());
    }
    git
}

/// Gives what git prints, and passes on its warnings.
fn run(git: &mut Command, url: &Url) -> Result<String> {
    let output = match git.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("git is not installed: install it, or download the files and add their folder")
        }
        output => output?,
    };
    let said = url.redact(String::from_utf8_lossy(&output.stderr).trim());
    ensure!(output.status.success(), "git cannot fetch {url}:\n{said}");
    let warnings = said.lines().filter_map(|line| line.strip_prefix("warning: "));
    warnings.for_each(|warning| warn(&format!("git: {warning}")));
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}
