//! Collects outcomes as they come, and reports progress.

use truecount_core::verdict::{Outcome, Report, Verdict};
use truecount_results::{Check, Evidence, SurveyedEvent};

/// How far a run has got.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The CPU that is being checked, if CPUs were named and it runs alone.
    pub cpu: Option<u32>,
    /// The check that is running.
    pub check: String,
    /// Its number from 1, and the number of checks on all CPUs together.
    pub checks: (usize, usize),
    /// The number of the next run in its series from 1, and the length of that series.
    pub runs: Option<(usize, usize)>,
    /// In a survey, how many events are done, and their number on all CPUs together.
    pub events: Option<(usize, usize)>,
}

pub(crate) struct Collector<'a> {
    pub checks: Vec<Check>,
    pub events: Vec<SurveyedEvent>,
    pub progress: Progress,
    on_progress: &'a dyn Fn(&Progress),
}

impl<'a> Collector<'a> {
    pub fn new(total: usize, on_progress: Option<&'a dyn Fn(&Progress)>) -> Self {
        let progress = Progress { checks: (0, total), ..Progress::default() };
        let on_progress = on_progress.unwrap_or(&|_| {});
        Self { checks: Vec::new(), events: Vec::new(), progress, on_progress }
    }

    pub fn add_event(&mut self, event: SurveyedEvent) {
        self.events.push(event);
        self.progress.events.iter_mut().for_each(|(done, _)| *done += 1);
    }
}

impl Report for Collector<'_> {
    fn starting(&mut self, check: &str) {
        (self.progress.check, self.progress.runs) = (check.to_owned(), None);
        (self.on_progress)(&self.progress);
    }

    fn progress(&mut self, done: usize, total: usize) {
        self.progress.runs = Some((done + 1, total));
        (self.on_progress)(&self.progress);
    }

    fn outcome(&mut self, outcome: &Outcome<'_>) {
        let finite = |value: f64| value.is_finite().then_some(value);
        let values = outcome.values.iter().map(|value| (value.to_string(), finite(value.value)));
        let check = Check {
            name: outcome.check.to_owned(),
            cpu: self.progress.cpu,
            counter: outcome.counter.map(|counter| counter.to_string()),
            event: outcome.event.map(str::to_owned),
            hardware: outcome.hardware,
            verdict: outcome.verdict,
            why: outcome.why.map(|why| why.to_string()),
            values: values.collect(),
            points: outcome.points.to_vec(),
            expected_slope: outcome.expected_slope,
            withheld: outcome.withheld,
            evidence: (outcome.verdict == Verdict::Fail).then(|| evidence(outcome)),
        };
        if let Some(responses) = outcome.responses {
            let code = outcome.code.map(|code| code.to_string());
            self.add_event(SurveyedEvent::new(&check, code, responses));
        }
        if outcome.responses.is_none() || !check.values.is_empty() {
            self.checks.push(check);
        }
    }
}

fn evidence(outcome: &Outcome<'_>) -> Box<Evidence> {
    let mut evidence = Box::<Evidence>::default();
    evidence.workload = outcome.workload.map(str::to_owned);
    evidence.code = outcome.code.map(|code| code.to_string());
    evidence
}
