//! Judges one event on every counter that can take it, singly and together.

use core::ops::Range;

use heapless::Vec;
use truecount_core::event::Event;
use truecount_core::verdict::{Figure, Verdict};
use truecount_core::{Counter, CounterSet};

use super::{GENERAL_COUNTERS, Stage};
use crate::session::Evidence;
use crate::{Finding, MAX_EVENTS, Session};

/// Four values for each of four stages.
const MAX_VALUES: usize = 16;

/// Counts that were wrong only while other counters ran.
#[derive(Debug, Default)]
struct Crosstalk {
    /// The counter to blame, and the one whose count was wrong.
    blamed: Vec<(Counter, Counter), MAX_EVENTS>,
    inconclusive: CounterSet,
    /// The counters that ran together.
    ran: CounterSet,
}

impl Crosstalk {
    fn victim_of(&self, counter: Counter) -> Option<Counter> {
        self.blamed.iter().find(|&&(culprit, _)| culprit == counter).map(|&(_, victim)| victim)
    }

    fn result(&self, counter: Counter) -> Result<(), Finding> {
        match self.victim_of(counter) {
            Some(victim) if victim == counter => {
                Err(Finding::fail("within the bounds alone, but not while all counters run"))
            }
            Some(victim) => Err(Finding::fail(format_args!(
                "expected no effect on {victim}, which is within the bounds only without it"
            ))),
            None if self.inconclusive.contains(counter) => Err(Finding::inconclusive(
                "within the bounds alone, but the run of all counters together was disturbed",
            )),
            None => Ok(()),
        }
    }
}

/// The verdict on an event on one counter.
struct Trial<'s> {
    result: Result<(), Finding>,
    values: Vec<Figure<'s>, MAX_VALUES>,
    /// The series that gave the result.
    shown: Shown,
}

#[derive(Default)]
struct Shown {
    /// Its place in the session's buffer.
    points: Range<usize>,
    expected_slope: Option<f64>,
    workload: Option<&'static str>,
}

impl Shown {
    fn of(stage: &Stage<'_>, points: Range<usize>) -> Self {
        Self { points, expected_slope: stage.expected.known_slope(), workload: stage.workload_name }
    }
}

/// Room for one series at the end of the buffer, which a series of one event does not reach.
#[derive(Clone, Copy)]
enum Shelf {
    WhileStagesRun = 1,
    WhileOtherCountersRun = 2,
}

impl Session<'_> {
    /// Judges a named event on every counter that can take it, and gives an outcome for each; or
    /// one outcome, where the adapter does not let a check choose.
    ///
    /// Every stage must pass. The outcome has the points of one that does not, or else of the first,
    /// which is also run on all the counters at once. An event that a hypervisor withholds gets one skip instead.
    ///
    /// If the event is wrong on every general counter that counts a control event correctly, those
    /// counters get no outcome. One failure names the event and no counter.
    pub fn judge_counters(
        &mut self,
        named: (&str, Event),
        stages: &[Stage<'_>],
    ) -> Result<(), Finding> {
        let (event, Some(first)) = (named.1, stages.first()) else { return Ok(()) };
        if self.skip_stage_if_withheld(named, first) {
            return Ok(());
        }
        let counters = self.counters_for(event);
        if counters.is_empty() {
            let trial = self.judge_alone(event, stages);
            self.conclude_trial(named, None, trial);
        }
        let crosstalk = self.judge_together(event, counters, first);
        let (mut untried, mut passed) = (counters, CounterSet::EMPTY);
        for counter in counters.iter() {
            untried = untried - counter;
            let mut trial = self.judge_alone(event.only_on(counter), stages);
            if trial.result.is_ok() {
                passed = passed | counter;
            } else if has_failed(&trial.result)
                && self.counts_a_control(counter)
                && !passed.iter().any(|other| self.counts_a_control(other))
            {
                self.shelve(&mut trial.shown.points, Shelf::WhileOtherCountersRun);
                let witness = (untried & GENERAL_COUNTERS).iter().find(|&other| {
                    self.judge_alone(event.only_on(other), stages).result.is_ok()
                        && self.counts_a_control(other)
                });
                if witness.is_none() {
                    self.blame_event(named, stages, trial, untried);
                    break;
                }
                passed = witness.into_iter().collect();
            }
            if let Some(victim) =
                crosstalk.victim_of(counter).filter(|_| !has_failed(&trial.result))
            {
                let together = if victim == counter {
                    crosstalk.ran
                } else {
                    CounterSet::from(victim) | counter
                };
                trial.shown = self.show_victim(event, together, victim, first);
            }
            trial.result = worse(trial.result, crosstalk.result(counter));
            self.conclude_trial(named, Some(counter), trial);
        }
        Ok(())
    }

    /// Gives the event's one failure. Of the `untried` counters, only a faulty one gets an outcome
    /// of its own, or a fixed one that counts the event correctly.
    fn blame_event(
        &mut self,
        named: (&str, Event),
        stages: &[Stage<'_>],
        trial: Trial<'_>,
        untried: CounterSet,
    ) {
        let result = trial.result.map_err(|finding| finding.of_the_event());
        self.conclude_trial(named, None, Trial { result, ..trial });
        for counter in untried.iter() {
            let is_fixed = matches!(counter, Counter::Fixed(_));
            if is_fixed || !self.counts_a_control(counter) {
                let trial = self.judge_alone(named.1.only_on(counter), stages);
                if is_fixed == trial.result.is_ok() {
                    self.conclude_trial(named, Some(counter), trial);
                }
            }
        }
    }

    /// The counters that a check can choose for the event.
    pub(crate) fn counters_for(&mut self, event: Event) -> CounterSet {
        let counters = self.pmu.single_counters().filter(|_| event.is_hardware());
        let usable = counters.map_or(CounterSet::EMPTY, |counters| counters.usable());
        usable.iter().filter(|&counter| self.why_absent(event.only_on(counter)).is_none()).collect()
    }

    /// Judges the stages with the event alone, on any counter that it allows.
    fn judge_alone<'s>(&mut self, event: Event, stages: &[Stage<'s>]) -> Trial<'s> {
        let mut trial = Trial { result: Ok(()), values: Vec::new(), shown: Shown::default() };
        for (index, stage) in stages.iter().enumerate() {
            let mut is_shown = false;
            self.judge_series(&[event], stage, &mut |_, judged| {
                let room = MAX_VALUES - trial.values.len();
                trial.values.extend(judged.values(stage.label).take(room));
                is_shown = index == 0 || is_worse(&judged.result, &trial.result);
                if is_shown {
                    trial.shown = Shown::of(stage, 0..judged.points.len());
                    let during = |it: Finding| if index == 0 { it } else { it.during(stage.label) };
                    trial.result = judged.result.map_err(during);
                }
            });
            if is_shown && stages.len() > 1 {
                self.shelve(&mut trial.shown.points, Shelf::WhileStagesRun);
            }
        }
        trial
    }

    /// Moves points out of the way of the next series. With no room for that, they are dropped.
    fn shelve(&mut self, points: &mut Range<usize>, shelf: Shelf) {
        // An event may have cycles counted beside it.
        let start = self.buffers.points.len().checked_sub(shelf as usize * points.len());
        *points = match start.filter(|&start| start >= 2 * points.len()) {
            Some(start) => {
                self.buffers.points.copy_within(points.clone(), start);
                start..start + points.len()
            }
            None => 0..0,
        };
    }

    /// The series of a counter that is wrong while others run, if it is wrong once more.
    #[inline(never)]
    fn show_victim(
        &mut self,
        event: Event,
        together: CounterSet,
        victim: Counter,
        stage: &Stage<'_>,
    ) -> Shown {
        let (failed, _) = self.try_on(event, together, stage);
        let (position, runs) = (together.iter().position(|it| it == victim), self.options.runs());
        let position = position.filter(|_| failed.contains(victim));
        Shown::of(stage, position.map_or(0..0, |at| at * runs..(at + 1) * runs))
    }

    fn conclude_trial(&mut self, named: (&str, Event), counter: Option<Counter>, trial: Trial<'_>) {
        let Trial { result, values, shown: Shown { points, expected_slope, workload } } = trial;
        let points = self.buffers.points.get(points).unwrap_or_default();
        let evidence = Evidence::of(Some(named), &values);
        self.log
            .conclude(Evidence { counter, points, expected_slope, workload, ..evidence }, result);
    }

    fn judge_together(
        &mut self,
        event: Event,
        counters: CounterSet,
        stage: &Stage<'_>,
    ) -> Crosstalk {
        let mut crosstalk = Crosstalk::default();
        let counters = counters - self.trust().distrusted_counters();
        if counters.len() < 2 {
            return crosstalk;
        }
        let (failed, inconclusive) = self.try_on(event, counters, stage);
        (crosstalk.inconclusive, crosstalk.ran) = (inconclusive, counters);
        for victim in failed.iter() {
            let mut fails_beside =
                |others: CounterSet| self.try_on(event, others | victim, stage).0.contains(victim);
            // A counter that fails alone gets its verdict from its own run.
            if !fails_beside(CounterSet::EMPTY) {
                let culprit = (counters - victim).iter().find(|&other| fails_beside(other.into()));
                crosstalk.blamed.extend([(culprit.unwrap_or(victim), victim)]);
            }
        }
        crosstalk
    }

    /// Runs a stage on the counters at once. Gives those that fail, and those that are inconclusive.
    fn try_on(
        &mut self,
        event: Event,
        counters: CounterSet,
        stage: &Stage<'_>,
    ) -> (CounterSet, CounterSet) {
        let events: Vec<Event, MAX_EVENTS> =
            counters.iter().take(MAX_EVENTS).map(|counter| event.only_on(counter)).collect();
        let (mut failed, mut inconclusive) = (CounterSet::EMPTY, CounterSet::EMPTY);
        self.judge_series(&events, stage, &mut |_, judged| {
            let counter: CounterSet = counters.iter().nth(judged.event).into_iter().collect();
            match judged.result.map_err(|finding| finding.verdict()) {
                Ok(()) => {}
                Err(Verdict::Fail) => failed = failed | counter,
                Err(_) => inconclusive = inconclusive | counter,
            }
        });
        (failed, inconclusive)
    }
}

fn has_failed(result: &Result<(), Finding>) -> bool {
    result.as_ref().is_err_and(|finding| finding.verdict() == Verdict::Fail)
}

/// A failure is worse than any other finding, and that is worse than a pass.
fn is_worse(one: &Result<(), Finding>, other: &Result<(), Finding>) -> bool {
    (has_failed(one), one.is_err()) > (has_failed(other), other.is_err())
}

/// In a tie it gives the first.
fn worse(first: Result<(), Finding>, second: Result<(), Finding>) -> Result<(), Finding> {
    if is_worse(&second, &first) { second } else { first }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_worse_than_inconclusive_which_is_worse_than_a_pass() {
        let by_weight = [Ok(()), Err(Finding::inconclusive("noisy")), Err(Finding::fail("low"))];
        let verdict = |result: Result<(), Finding>| result.err().map(|finding| finding.verdict());
        for (a, first) in by_weight.iter().enumerate() {
            for (b, second) in by_weight.iter().enumerate() {
                let heavier = verdict(by_weight[a.max(b)].clone());
                assert_eq!(verdict(worse(first.clone(), second.clone())), heavier);
            }
        }
    }
}
