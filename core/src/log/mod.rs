//! The serial log: results as lines of KTAP, which `truecount report` reads back.
//!
//! A [`Log`] hands each [`Line`] to a function of yours. Print it for plain text. With the `defmt`
//! feature, `defmt::println!("{}", line)` sends it as a frame instead.
//!
//! ```
//! use truecount_core::log::Log;
//! use truecount_core::verdict::{Outcome, Report, Verdict};
//!
//! let mut log = Log::start(|line| println!("{line}"));
//! log.fact("board", "Rev B");
//! log.starting("cycles");
//! log.outcome(&Outcome::new("cycles", Verdict::Pass));
//! log.finish();
//! ```

use core::fmt::{self, Display};
use core::iter;

use crate::cpu::Topology;
use crate::verdict::{Alike, Outcome, Report, Response, Verdict};

#[cfg(feature = "defmt")]
mod frame;
mod line;
mod phrases;
mod ranges;
mod responses;
mod sum;

pub use line::Line;
use line::{Escaped, Kind};
pub use phrases::PHRASES;
pub use ranges::CpuList;
use responses::{Slopes, Workloads};
use sum::Checksum;
pub use sum::checksum;

/// The version of the log that a [`Log`] writes, as text or as frames.
pub const VERSION: u32 = 3;

/// The check under which a core that did not start is reported. A run with such a core cannot pass.
pub const START: &str = "start";

const COUNTS_PER_LINE: usize = 10;
/// A list of workloads is sent again this often, so that one damaged line cannot cost a survey.
const RESULTS_PER_LIST: u32 = 64;

/// Writes results as they come. A log that is never finished reads back as incomplete.
pub struct Log<F> {
    send: F,
    cpu: Option<u32>,
    results: u32,
    /// Covers the lines since the last checksum, if there are any.
    sum: Option<Checksum>,
    /// The checksum of the last list of workloads that was sent.
    workloads: Option<u32>,
}

impl<F: FnMut(Line<'_>)> Log<F> {
    /// Writes the opening lines. `send` gets each line, without a line ending.
    pub fn start(send: F) -> Self {
        let mut log = Self { send, cpu: None, results: 0, sum: None, workloads: None };
        log.unsummed(format_args!("KTAP version 1"));
        (log.send)(Line(Kind::Header));
        log
    }

    /// Records a fact about the machine, such as its `board` or `microcode`.
    pub fn fact(&mut self, name: impl Display, value: impl Display) {
        let (name, value) = (Escaped::word(name), Escaped::text(value));
        self.summed(format_args!("# machine: {name} = {value}"));
    }

    /// Records something that a reader must know about the whole run.
    pub fn note(&mut self, text: impl Display) {
        self.summed(format_args!("# note: {}", Escaped::text(text)));
    }

    /// Says which CPU the following results are about.
    pub fn set_cpu(&mut self, cpu: Option<u32>) {
        self.cpu = cpu;
    }

    /// Records where a CPU sits. The reader adds that to each of its failures.
    pub fn topology(&mut self, cpu: u32, topology: Topology) {
        let Topology { apic_id, package, core, thread } = topology;
        let apic = Detail("apic", apic_id);
        self.summed(format_args!(
            "# cpu: {cpu}{apic} package={package} core={core} thread={thread}"
        ));
    }

    /// Records the MSR writes that set up the next result, which is a failure.
    pub fn writes(&mut self, writes: impl Iterator<Item = (u32, u64)>) {
        for (address, value) in writes {
            self.summed(format_args!("# wrmsr: {address:#x} = {value:#x}"));
        }
    }

    /// Records the command line that repeats the next result. The reader adds `cpus=N`.
    pub fn repeat(&mut self, words: impl Display) {
        self.summed(format_args!("# repeat: {}", Escaped::text(words)));
    }

    /// Says that a check is about to run on these CPUs at once.
    pub fn starting_together(&mut self, check: &str, cpus: impl Iterator<Item = u32> + Clone) {
        self.send_checksum();
        self.unsummed(format_args!("# running: {} cpus={}", Escaped::word(check), CpuList(cpus)));
    }

    /// Writes one result that stands for all of a check's results on these CPUs.
    pub fn alike(&mut self, alike: &Alike<'_>, cpus: impl Iterator<Item = u32> + Clone) {
        let Alike { check, model, verdict, has_same_figures } = *alike;
        let figures = Detail("figures", has_same_figures.then_some("same"));
        let skip = if matches!(verdict, Verdict::Pass | Verdict::Fail) { "" } else { " # SKIP" };
        let (check, cpus) = (Escaped::word(check), CpuList(cpus));
        self.result(verdict, format_args!("{check} cpus={cpus} same-as={model}{figures}{skip}"));
    }

    /// Marks the log as complete.
    ///
    /// KTAP allows a plan only before the results, whose number is not known then. The count
    /// therefore goes in a comment, where every reader of version 1 still finds it.
    pub fn finish(mut self) {
        self.send_checksum();
        let results = self.results;
        self.unsummed(format_args!("# results: 1..{results}"));
    }

    fn result(&mut self, verdict: Verdict, description: fmt::Arguments<'_>) {
        self.results = self.results.saturating_add(1);
        let (status, number) =
            (if verdict == Verdict::Fail { "not ok" } else { "ok" }, self.results);
        self.summed(format_args!("{status} {number} {description}"));
        self.send_checksum();
    }

    fn unsummed(&mut self, text: fmt::Arguments<'_>) {
        (self.send)(Line(Kind::Text(text)));
    }

    fn summed(&mut self, text: fmt::Arguments<'_>) {
        self.send_summed(Line(Kind::Text(text)));
    }

    fn send_summed(&mut self, line: Line<'_>) {
        self.sum.get_or_insert(Checksum::EMPTY).add_line(line);
        (self.send)(line);
    }

    fn send_checksum(&mut self) {
        if let Some(sum) = self.sum.take().map(Checksum::value) {
            self.unsummed(format_args!("# sum: {sum:08x}"));
        }
    }

    /// Writes slopes in the order of a list of workloads, which they name by its checksum.
    fn responses(&mut self, responses: &[Response<'_>]) {
        if responses.is_empty() {
            return self.summed(format_args!("# slopes:"));
        }
        let workloads = Workloads(responses);
        let list = format_args!("# workloads:{workloads}");
        let mut sum = Checksum::EMPTY;
        sum.add_line(Line(Kind::Text(list)));
        let sum = sum.value();
        if self.workloads.replace(sum) != Some(sum) || self.results.is_multiple_of(RESULTS_PER_LIST)
        {
            self.summed(list);
        }
        self.summed(format_args!("# slopes: {sum:08x}{}", Slopes(responses)));
    }

    /// Writes points as lines, each of which holds a run of evenly spaced sizes.
    fn points(&mut self, mut points: &[(u64, u64)]) {
        while let Some(&(first, _)) = points.first() {
            let step = points.get(1).map_or(0, |&(second, _)| second.saturating_sub(first));
            let sizes = iter::successors(Some(first), |size| size.checked_add(step));
            let evenly = points.iter().zip(sizes).take_while(|((size, _), even)| size == even);
            let counts = evenly.map(|(&(_, count), _)| count).take(COUNTS_PER_LINE);
            let counts: heapless::Vec<u64, COUNTS_PER_LINE> = counts.collect();
            self.send_summed(Line(Kind::Points { first, step, counts: &counts }));
            points = points.get(counts.len()..).unwrap_or_default();
        }
    }
}

impl<F: FnMut(Line<'_>)> Report for Log<F> {
    fn starting(&mut self, check: &str) {
        self.send_checksum();
        let cpu = Detail("cpu", self.cpu);
        self.unsummed(format_args!("# running: {}{cpu}", Escaped::word(check)));
    }

    fn outcome(&mut self, outcome: &Outcome<'_>) {
        if !outcome.hardware {
            self.summed(format_args!("# hardware: false"));
        }
        if let Some(slope) = outcome.expected_slope {
            self.summed(format_args!("# expected-slope: {slope:?}"));
        }
        self.points(outcome.points);
        for value in outcome.values {
            let (key, figure) = (Escaped::word(value), value.value);
            self.summed(format_args!("# value: {key} = {figure:?}"));
        }
        if let Some(responses) = outcome.responses {
            self.responses(responses);
        }
        if let Some(workload) = outcome.workload {
            self.summed(format_args!("# workload: {}", Escaped::text(workload)));
        }
        let description = Description { outcome, cpu: self.cpu };
        self.result(outcome.verdict, format_args!("{description}"));
    }
}

impl<F> fmt::Debug for Log<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").field("results", &self.results).finish_non_exhaustive()
    }
}

/// What follows the number on a result line.
struct Description<'a> {
    outcome: &'a Outcome<'a>,
    cpu: Option<u32>,
}

impl Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Outcome { check, verdict, why, counter, event, code, withheld, .. } = *self.outcome;
        Escaped::word(check).fmt(f)?;
        Detail("cpu", self.cpu).fmt(f)?;
        Detail("counter", counter).fmt(f)?;
        Detail("event", event).fmt(f)?;
        Detail("code", code).fmt(f)?;
        Detail("withheld", withheld.then_some(true)).fmt(f)?;
        f.write_str(match verdict {
            Verdict::Skip => " # SKIP",
            // KTAP has no such verdict, and its readers must not take this for a pass.
            Verdict::Inconclusive => " # SKIP inconclusive:",
            Verdict::Pass | Verdict::Fail if why.is_some() => " #",
            Verdict::Pass | Verdict::Fail => "",
        })?;
        why.map_or(Ok(()), |why| write!(f, " {}", Escaped::text(why)))
    }
}

/// ` name=value`, or nothing.
struct Detail<T>(&'static str, Option<T>);

impl<T: Display> Display for Detail<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, " {}={}", self.0, Escaped::word(value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(outcome: &Outcome<'_>) -> Vec<String> {
        let mut lines = Vec::new();
        Log::start(|line| lines.push(line.to_string())).outcome(outcome);
        lines
    }

    #[test]
    fn an_inconclusive_result_is_not_a_pass_to_other_ktap_readers() {
        let lines = lines_of(&Outcome::new("cycles", Verdict::Inconclusive));
        assert!(lines.contains(&"ok 1 cycles # SKIP inconclusive:".to_owned()), "{lines:?}");
    }

    #[test]
    fn a_name_or_a_cause_cannot_start_a_line_or_a_directive() {
        let mut outcome = Outcome::new("a # SKIP", Verdict::Fail);
        outcome.why = Some(format_args!("b\nok 2 c"));
        let expected = r"not ok 1 a\x20\x23\x20SKIP # b\x0aok 2 c";
        assert!(lines_of(&outcome).contains(&expected.to_owned()));
    }

    #[test]
    fn no_plan_follows_the_results() {
        let mut lines = Vec::new();
        let mut log = Log::start(|line| lines.push(line.to_string()));
        log.outcome(&Outcome::new("cycles", Verdict::Pass));
        log.finish();
        assert_eq!(lines.last().unwrap(), "# results: 1..1");
        lines.retain(|line| !line.starts_with("# "));
        assert_eq!(lines, ["KTAP version 1", "ok 1 cycles"]);
    }
}
