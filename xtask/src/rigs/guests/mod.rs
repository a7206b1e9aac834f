//! The Linux adapter on real PMU drivers, in guests whose PMUs QEMU or the model emulates.

mod arm64;
mod perf_line;
mod x86;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::{Batch, Case};
use crate::guest::{Arch, Guest, KernelVersion, Output};
use crate::tools;

const STAT: &str = "truecount stat --format json -o -";

/// One boot of a guest, which runs the scripts of the selected cases in turn.
struct Boot(Arc<Batch<String, Output>>);

impl Boot {
    /// `seconds` is roughly how long it takes to make the guest and run all its scripts.
    fn new(seconds: u32, guest: impl Fn() -> Result<Guest> + Send + Sync + 'static) -> Self {
        Self(Batch::new(seconds, move |scripts| guest()?.run(scripts)))
    }

    /// A script, and what must hold of its output.
    fn case(
        &self,
        claim: impl Into<String>,
        script: impl Into<String>,
        check: impl FnOnce(&Printed) -> Result<()> + Send + 'static,
    ) -> Case {
        self.0.case(claim, script.into(), |output| {
            let printed = Printed::new(output);
            let Printed { status, stdout, stderr, .. } = &printed;
            check(&printed).with_context(|| format!("status {status}\n{stdout}{stderr}"))
        })
    }
}

struct Printed {
    status: u8,
    stdout: String,
    stderr: String,
    misuses: Vec<String>,
}

impl Printed {
    fn new(output: &Output) -> Self {
        let [stdout, stderr] = [&output.stdout, &output.stderr]
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Self { status: output.status, stdout, stderr, misuses: output.misuses.clone() }
    }

    /// The JSON document at that position on standard output.
    fn json(&self, position: usize) -> Result<Value> {
        let mut documents = serde_json::Deserializer::from_str(&self.stdout).into_iter();
        Ok(documents.nth(position).context("a result is missing")??)
    }

    fn says(&self, words: &str) -> Result<()> {
        ensure!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "`{words}` is not said"
        );
        Ok(())
    }
}

pub fn cases() -> Vec<Case> {
    let mut cases = arm64::cases();
    cases.extend(x86::cases());
    cases.extend([
        Case::new("arm64: cargo xtask guest passes on the command's output and status", task),
        Boot::new(200, || Guest::new(Arch::Riscv64, KernelVersion::Stable)).case(
            "riscv64: itlb and dtlb pass on the kernel's own events",
            "truecount verify itlb dtlb --pages 4096 --shrink 2 -r 2 --format json",
            |printed| all_pass(printed, 2),
        ),
    ]);
    cases
}

fn task() -> Result<()> {
    let (sh, xtask) = (tools::shell()?, std::env::current_exe()?);
    let script = "id -un; exit 7";
    let run = cmd!(sh, "{xtask} guest arm64 --user -- stat -e page-faults -- sh -c {script}");
    let output = run.ignore_status().output()?;
    let counted = String::from_utf8_lossy(&output.stderr).contains("page-faults");
    ensure!(output.status.code() == Some(7) && output.stdout == b"user\n" && counted, "{output:?}");
    Ok(())
}

fn all_pass(printed: &Printed, least: usize) -> Result<()> {
    let result = printed.json(0)?;
    let checks = result["checks"].as_array().context("there are no checks")?;
    ensure!(printed.status == 0 && checks.len() >= least, "not all checks ran");
    ensure!(checks.iter().all(|check| check["verdict"] == "pass"), "not all checks pass");
    Ok(())
}

fn counts(printed: &Printed, position: usize) -> Result<Vec<Value>> {
    printed.json(position)?["samples"][0]["counts"]
        .as_array()
        .cloned()
        .context("there are no counts")
}

fn number(value: &Value) -> Result<f64> {
    value.as_f64().with_context(|| format!("{value} is no number"))
}

fn within(tolerance: f64, seen: f64, expected: f64) -> Result<()> {
    ensure!(
        (seen - expected).abs() <= tolerance * expected,
        "{seen} is not within {tolerance} of {expected}"
    );
    Ok(())
}
