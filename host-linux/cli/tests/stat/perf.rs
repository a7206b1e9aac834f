//! Runs one shell script with the installed perf and with truecount, for tests that compare them.

use std::process::{Command, Stdio};

use assert_cmd::assert::Assert;
use regex_lite::Regex;
use truecount_core::adapter::Memory;
use truecount_linux::Pages;

use crate::common::*;
use crate::skip;

/// A command for scripts. The kernel takes 4,096 page faults to fill its buffer, and the command
/// takes about a hundred to start.
pub const FAULT: &str = "dd if=/dev/zero of=/dev/null bs=$BUFFER count=1 status=none";

/// Runs a script in an empty folder. Its `stat` is that of the tool, which is also in `$TOOL`.
fn with(tool: &str, script: &str) -> Assert {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("stat() {{ \"$TOOL\" stat \"$@\"; }}\n{script}"));
    // perf reads its defaults from the home folder, and its marks from the locale.
    shell.env("TOOL", tool).env("HOME", folder.path()).env("LC_ALL", "C");
    // Children inherit this, so that each page is a fault of its own.
    nix::sys::prctl::set_thp_disable(true).unwrap();
    shell.env("BUFFER", (4096 * Pages::new().page_size()).to_string());
    shell.current_dir(&folder).stdin(Stdio::null()).assert()
}

pub fn ours(script: &str) -> Assert {
    with(TRUECOUNT, script)
}

/// What perf and truecount make of a script. `None`, and the test shows as ignored, unless perf
/// counts with the options in `needs`, in the kernel too.
pub fn both(needs: &str, script: &str) -> Option<[Assert; 2]> {
    let trial = with("perf", &format!("stat {needs} -e page-faults:k true"));
    if !trial.get_output().status.success() {
        skip(&format!("there is no perf that counts with `{needs}` here"));
        return None;
    }
    Some([with("perf", script), ours(script)])
}

/// The text with every number's digits as one 9, so that only its form is left.
pub fn masked(text: &str) -> String {
    Regex::new(r"\d+").unwrap().replace_all(text, "9").into_owned()
}

/// The fields of each line of `-x ';'`. Older versions of perf pad the first.
pub fn rows(text: &str) -> Vec<Vec<&str>> {
    let rows = text.lines().filter(|line| line.contains(';'));
    rows.map(|line| line.trim_start().split(';').collect()).collect()
}

/// The value in each row of an event.
pub fn values<'a>(text: &'a str, event: &str) -> Vec<&'a str> {
    let value = |row: Vec<&'a str>| Some(row[row.iter().position(|it| *it == event)? - 2]);
    rows(text).into_iter().filter_map(value).collect()
}

/// The only count of an event.
#[track_caller]
pub fn count(text: &str, event: &str) -> f64 {
    match values(text, event)[..] {
        [value] => value.parse().unwrap_or_else(|_| panic!("{text}")),
        _ => panic!("not one row of {event}: {text}"),
    }
}
