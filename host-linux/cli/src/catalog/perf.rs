//! Reads the events and metrics that the installed perf has for this machine.

use std::io::ErrorKind;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

/// A record's keys and values, which are all text.
type Record = IndexMap<String, String>;

fn perf(args: &[&str]) -> Result<Output> {
    match Command::new("perf").args(args).env("LC_ALL", "C").stdin(Stdio::null()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("perf is not installed, or not in PATH")
        }
        output => output.context("cannot run perf"),
    }
}

fn check(output: &Output, command: &str) -> Result<()> {
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{command}` failed ({})\n{}", output.status, said.trim());
    Ok(())
}

/// perf's version, and its list as well-formed JSON.
pub fn list() -> Result<(String, Vec<u8>)> {
    let version = perf(&["--version"])?;
    check(&version, "perf --version")?;
    let version = String::from_utf8_lossy(&version.stdout);
    let version = version.trim().trim_start_matches("perf version").trim();
    let list = perf(&["list", "-j"])?;
    ensure!(
        !String::from_utf8_lossy(&list.stderr).contains("unknown switch"),
        "perf {version} has no `list -j`, which came with Linux 6.2: install a newer perf, or add \
         https://github.com/torvalds/linux, which has the same catalogs"
    );
    check(&list, "perf list -j")?;
    let mut records = records(&String::from_utf8_lossy(&list.stdout))?;
    // Tracepoints are most of the list, and are read from tracefs when they are needed.
    records.retain(|record| record.get("EventType").is_none_or(|it| it != "Tracepoint event"));
    Ok((version.into(), serde_json::to_vec(&records)?))
}

/// perf writes its JSON by hand. It leaves control characters such as tabs unescaped, and some
/// versions print messages between the records. Each key has a line of its own, so this goes by lines.
fn records(text: &str) -> Result<Vec<Record>> {
    if let Ok(records) = serde_json::from_str(text) {
        return Ok(records);
    }
    let mut records = Vec::<Record>::new();
    for (number, line) in (1..).zip(text.split('\n')) {
        if line.starts_with('{') {
            records.push(Record::new());
        } else if let Some(field) = line.strip_prefix('\t').filter(|it| it.starts_with('"')) {
            let field = field.strip_suffix(',').unwrap_or(field).replace(char::is_control, " ");
            let field = serde_json::from_str::<Record>(&format!("{{{field}}}")).ok();
            let (record, field) = records.last_mut().zip(field).with_context(|| {
                format!("line {number} of the output of `perf list -j` cannot be read")
            })?;
            record.extend(field);
        }
    }
    let is_whole = text.lines().any(|line| line == "]");
    ensure!(is_whole, "the output of `perf list -j` is cut short, or is not JSON");
    Ok(records)
}
