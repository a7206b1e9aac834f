//! Builds one run's result from its lines, and accepts only what a checksum confirms.

use std::collections::BTreeMap;
use std::mem;

use serde_json::Value;
use truecount_core::log::{START, checksum};

use super::alike::{self, Alike};
use super::failures::{self, Places};
use super::line::{self, Line, unescape};
use super::slopes::Workloads;
use crate::{
    Check, Error, EventVerdict, Evidence, MachineInfo, SurveyedEvent, Verdict, Verification,
};

const DAMAGED: &str = "the log is damaged here: its checksum does not match";
/// The image's check that surveys events.
const EVENTS: &str = "events";

#[derive(Default)]
struct Reader<'a> {
    machine: MachineInfo,
    checks: Vec<Check>,
    events: Vec<SurveyedEvent>,
    alike: Vec<Alike>,
    places: Places,
    workloads: Workloads,
    notes: Vec<String>,
    /// The lines since the last checksum.
    block: Vec<Line<'a>>,
    running: Option<Line<'a>>,
    /// The numbers of the results that a checksum confirmed.
    confirmed: Vec<usize>,
    damaged_blocks: usize,
}

/// Reads the lines after the one that opens a run.
pub fn read(lines: &[Line<'_>]) -> Result<Verification, Error> {
    let mut reader = Reader { workloads: Workloads::of(lines), ..Reader::default() };
    for &line in lines {
        match line.keyword {
            "1.." => return reader.finished(line.body.parse().ok()),
            "Bail out!"
                if reader.running.is_none()
                    && reader.confirmed.is_empty()
                    && reader.checks.is_empty() =>
            {
                return Err(Error::BailedOut(unescape(line.body)));
            }
            "Bail out!" => {
                return reader.cut_short(&format!("the run crashed ({})", unescape(line.body)));
            }
            _ => reader.push(line),
        }
    }
    reader.cut_short("the log ends")
}

impl<'a> Reader<'a> {
    fn push(&mut self, line: Line<'a>) {
        if line.keyword == "sum" {
            return self.close_block(u32::from_str_radix(line.body, 16).ok());
        }
        // A checksum follows a result and precedes `running`, so here one was lost.
        if line.keyword == "running" || self.block.last().is_some_and(Line::is_result) {
            self.close_unsummed();
        }
        match line.keyword {
            "running" => self.running = Some(line),
            _ => self.block.push(line),
        }
    }

    fn close_unsummed(&mut self) {
        if !self.block.is_empty() {
            self.close_block(None);
        }
    }

    fn close_block(&mut self, sum: Option<u32>) {
        let block = mem::take(&mut self.block);
        let is_intact = sum == Some(checksum(block.iter().map(|line| line.sent)));
        if !is_intact || self.accept(&block).is_none() {
            self.damaged_blocks += 1;
            self.keep_unconfirmed(&block, DAMAGED);
        }
    }

    fn accept(&mut self, block: &[Line<'_>]) -> Option<()> {
        for line in block {
            match line.keyword {
                "machine" => {
                    let (name, text) = line.name_and_value()?;
                    self.machine.set(&name, fact(text));
                }
                "cpu" => self.places.add(line)?,
                "note" => self.notes.push(unescape(line.body)),
                _ => {}
            }
        }
        if let Some(last) = block.last().filter(|line| line.is_result()) {
            let (number, mut check) = last.result()?;
            if last.detail("same-as").is_some() {
                self.alike.push(Alike::parse(last, check)?);
                self.confirmed.push(number);
                return Some(());
            }
            block.iter().try_for_each(|line| add_figures(&mut check, line))?;
            if check.verdict == Verdict::Fail {
                let mut evidence = Evidence::default();
                block.iter().try_for_each(|line| failures::add_line(&mut evidence, line))?;
                check.evidence = (evidence != Evidence::default()).then(|| evidence.into());
            }
            let slopes = block.iter().find(|line| line.keyword == "slopes");
            if let Some(slopes) = slopes {
                let responses = self.workloads.responses(slopes)?;
                self.events.push(SurveyedEvent::new(&check, last.detail("code"), &responses));
            }
            self.confirmed.push(number);
            // An event that `events=` names has figures too, and is also a check.
            if slopes.is_none() || !check.values.is_empty() {
                self.checks.push(check);
            }
        }
        Some(())
    }

    /// Keeps a result's name and none of its figures. Damage cannot turn `ok` into `not ok`, so a
    /// failure is kept.
    fn keep_unconfirmed(&mut self, block: &[Line<'_>], why: &str) {
        let result = block.last().filter(|line| line.is_result()).and_then(Line::result);
        if let Some((_, mut check)) = result {
            if check.verdict != Verdict::Fail {
                check.verdict = Verdict::Inconclusive;
            }
            check.why = Some(why.to_owned());
            match block.iter().any(|line| line.keyword == "slopes") {
                true => self.events.push(SurveyedEvent::new(&check, None, &[])),
                false => self.checks.push(check),
            }
        }
    }

    fn finished(mut self, planned: Option<usize>) -> Result<Verification, Error> {
        self.close_unsummed();
        if self.damaged_blocks > 0 {
            return self.into_result(false);
        }
        let is_whole = planned.is_some_and(|last| self.confirmed.iter().copied().eq(1..=last));
        if !is_whole {
            self.notes.push("The log's results are not those that its last line counts.".into());
        }
        self.into_result(is_whole)
    }

    fn cut_short(mut self, cause: &str) -> Result<Verification, Error> {
        let block = mem::take(&mut self.block);
        if block.last().is_some_and(|line| line.keyword == "not ok") {
            self.keep_unconfirmed(&block, &format!("{cause} before this result's checksum"));
        }
        let mut when = "before any check".to_owned();
        if let Some(running) = self.running {
            let mut check = line::check(running.body, Verdict::Inconclusive);
            let list = running.detail("cpus").or(check.cpu.map(|cpu| cpu.to_string()));
            let cpus = list.as_deref().and_then(alike::cpu_list).unwrap_or_default();
            let plural = if cpus.len() > 1 { "s" } else { "" };
            let on_cpus = list.map(|list| format!(" on CPU{plural} {list}")).unwrap_or_default();
            when = format!("while `{}` was running{on_cpus}", check.name);
            check.why = Some(format!("{cause} while this check was running"));
            self.checks.extend(cpus.iter().map(|&cpu| Check { cpu: Some(cpu), ..check.clone() }));
            self.checks.extend(cpus.is_empty().then_some(check));
        }
        self.notes.push(format!("Incomplete: {cause} {when}."));
        self.into_result(false)
    }

    /// Gives each CPU its own results, and each failure what the log says of its CPU.
    fn separate_cpus(&mut self) -> Result<bool, Error> {
        let is_whole = alike::expand(&mut self.checks, &self.alike)?;
        let of_checks = self.checks.iter_mut().map(|it| (it.cpu, &mut it.evidence));
        for (cpu, evidence) in
            of_checks.chain(self.events.iter_mut().map(|it| (it.cpu, &mut it.evidence)))
        {
            evidence.iter_mut().for_each(|it| self.places.complete(it, cpu, &self.machine));
        }
        // Such a log has the CPUs' results check by check.
        if !self.places.is_empty() {
            self.checks.sort_by_key(|check| check.cpu);
        }
        Ok(is_whole)
    }

    fn into_result(mut self, complete: bool) -> Result<Verification, Error> {
        let complete = self.separate_cpus()? && complete;
        if self.damaged_blocks > 0 {
            self.notes.push(format!(
                "The log is damaged: {} of its checksums do not match, and what they cover is \
                 left out. Try a lower baud rate, and a terminal that does not wrap lines.",
                self.damaged_blocks
            ));
        }
        let named = self.machine.get("checks").and_then(Value::as_str).unwrap_or_default();
        let named = Vec::from_iter(named.split(',').map(str::to_lowercase));
        for event in &mut self.events {
            let of_its_own = event.cpu.and_then(|cpu| self.machine.get(&format!("cpu{cpu}.pmu")));
            let pmu = of_its_own.or(self.machine.get("pmu")).and_then(Value::as_str);
            event.pmu = pmu.map(str::to_owned);
        }
        let mut result = Verification {
            complete,
            notes: self.notes,
            events: self.events,
            ..Verification::new(self.machine, self.checks)
        };
        let has_survey = !result.events.is_empty();
        if has_survey && named.iter().any(|name| name == EVENTS) {
            require_a_response(&mut result);
        }
        result.require_verdicts(|check| {
            let is_survey = has_survey && check.name == EVENTS;
            (named.contains(&check.name) && !is_survey || check.name == START)
                .then_some(&check.name)
        });
        Ok(result)
    }
}

/// A survey that was asked for by name must show something on each of its CPUs.
fn require_a_response(result: &mut Verification) {
    let mut has_shown = BTreeMap::<_, bool>::new();
    for event in &result.events {
        *has_shown.entry(event.cpu).or_default() |= event.verdict <= EventVerdict::Responds;
    }
    // With no success at all, the run cannot pass as it is.
    has_shown.retain(|_, shown| !*shown && result.has_success());
    for cpu in has_shown.into_keys() {
        let on_cpu = cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
        result.unmet.push(format!("{EVENTS}{on_cpu}"));
    }
}

fn add_figures(check: &mut Check, line: &Line<'_>) -> Option<()> {
    let defined = |figure: f64| figure.is_finite().then_some(figure);
    match line.keyword {
        "hardware" => check.hardware = line.body.parse().ok()?,
        "expected-slope" => check.expected_slope = defined(line.body.parse().ok()?),
        "points" => check.points.extend(line.points()?),
        "value" => {
            let (key, figure) = line.name_and_value()?;
            check.values.insert(key, defined(figure.parse().ok()?));
        }
        _ => {}
    }
    Some(())
}

/// Parses an integer, so that the fact compares equal to the same fact from Linux.
fn fact(text: String) -> Value {
    match text.parse::<u64>() {
        Ok(number) if number.to_string() == text => number.into(),
        _ => text.into(),
    }
}
