//! The result of one run of the checks, and assertions about it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
pub struct Outcome {
    complete: bool,
    pub machine: Value,
    pub checks: Vec<Check>,
    /// The exit status of `truecount verify` or `report`.
    #[serde(skip)]
    pub status: i32,
}

#[derive(Debug, Deserialize)]
pub struct Check {
    pub name: String,
    pub counter: Option<String>,
    pub event: Option<String>,
    pub cpu: Option<u32>,
    #[serde(default)]
    pub evidence: Value,
    pub verdict: String,
    pub why: Option<String>,
    #[serde(default)]
    withheld: bool,
    values: BTreeMap<String, Option<f64>>,
}

impl Check {
    pub fn value(&self, name: &str) -> Option<f64> {
        self.values.get(name).copied().flatten()
    }

    /// The model has no SMT sibling, so nothing can move the event that counts its slots.
    pub fn passes_or_cannot_be_caused(&self) -> bool {
        let is_siblings = self.event.as_deref() == Some("de_no_dispatch_per_slot.smt_contention");
        self.verdict == "pass" || self.verdict == "skip" && is_siblings
    }

    pub fn describe(&self) -> String {
        let counter = self.counter.as_deref().or(self.event.as_deref()).unwrap_or("no counter");
        let why = self.why.as_deref().unwrap_or("no reason");
        format!("{} on {counter}: {} ({why})", self.name, self.verdict)
    }
}

impl Outcome {
    /// Fails unless the run is complete.
    pub fn parse(result: Value, status: i32) -> Result<Self> {
        let outcome = Self { status, ..serde_json::from_value(result)? };
        ensure!(outcome.complete, "the run is incomplete");
        Ok(outcome)
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Check> {
        self.checks.iter().filter(move |check| check.name == name)
    }

    pub fn with<'a>(&'a self, verdict: &'a str) -> impl Iterator<Item = &'a Check> {
        self.checks.iter().filter(move |check| check.verdict == verdict)
    }

    /// The first value of this name in any check.
    pub fn value(&self, name: &str) -> Result<f64> {
        let value = self.checks.iter().find_map(|check| check.value(name));
        value.with_context(|| format!("no check reports {name}"))
    }

    /// The counters on which a check passed.
    pub fn passed_on(&self, name: &str) -> BTreeSet<String> {
        let passes = self.named(name).filter(|check| check.verdict == "pass");
        passes.filter_map(|check| check.counter.clone()).collect()
    }

    /// Each of these checks ran, and has no verdict but a pass.
    pub fn passes(&self, names: &[&str]) -> Result<()> {
        for name in names {
            ensure!(self.named(name).next().is_some(), "{name} did not run");
            none(self.named(name).filter(|check| check.verdict != "pass"))?;
        }
        Ok(())
    }

    /// These checks, and no others, skip an event that a hypervisor withholds.
    pub fn withholds(&self, names: &[&str]) -> Result<()> {
        let withheld = self.with("skip").filter(|check| check.withheld);
        let seen: BTreeSet<&str> = withheld.map(|check| check.name.as_str()).collect();
        ensure!(seen == names.iter().copied().collect(), "events are withheld from {seen:?}");
        Ok(())
    }

    /// Exactly these fail, each written `CHECK`, `CHECK:COUNTER` or `CHECK:EVENT`.
    pub fn fails_only(&self, expected: &str) -> Result<()> {
        let name = |check: &Check| {
            let parts = [Some(&check.name), check.counter.as_ref(), check.event.as_ref()];
            Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join(":")
        };
        let is_expected = |check: &Check| expected.split(' ').any(|it| it == name(check));
        none(self.with("fail").filter(|check| !is_expected(check)))?;
        for failure in expected.split(' ') {
            ensure!(
                self.with("fail").any(|check| name(check) == failure),
                "{failure} does not fail"
            );
        }
        self.exits_with(1)
    }

    /// The CPUs that have a result of this check.
    pub fn cpus_of(&self, name: &str) -> Vec<u32> {
        Vec::from_iter(BTreeSet::from_iter(self.named(name).filter_map(|check| check.cpu)))
    }

    /// Something fails, and nothing but this counter of these CPUs.
    pub fn blames_only(&self, cpus: &[u32], counter: &str) -> Result<()> {
        let failed = BTreeSet::from_iter(self.with("fail").filter_map(|check| check.cpu));
        ensure!(failed.iter().eq(cpus), "the CPUs that fail are {failed:?}");
        none(self.with("fail").filter(|check| check.counter.as_deref() != Some(counter)))?;
        self.exits_with(1)
    }

    /// Every check passes, or skips with a reason.
    pub fn is_clean(&self) -> Result<()> {
        ensure!(!self.checks.is_empty(), "no check ran");
        let has_reason = |check: &Check| check.why.as_ref().is_some_and(|why| !why.is_empty());
        let is_fine =
            |check: &Check| check.verdict == "pass" || check.verdict == "skip" && has_reason(check);
        none(self.checks.iter().filter(|check| !is_fine(check)))?;
        self.exits_with(if self.with("pass").next().is_some() { 0 } else { 3 })
    }

    pub fn exits_with(&self, status: i32) -> Result<()> {
        ensure!(self.status == status, "the exit status is {}, not {status}", self.status);
        Ok(())
    }
}

/// Fails if there is any such check, and shows the first few.
pub fn none<'a>(checks: impl Iterator<Item = &'a Check>) -> Result<()> {
    let found: Vec<_> = checks.map(Check::describe).collect();
    ensure!(
        found.is_empty(),
        "{} unexpected: {}",
        found.len(),
        found[..found.len().min(3)].join("; ")
    );
    Ok(())
}
