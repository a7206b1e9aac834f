//! Which runs of a command enter the mean.

use std::collections::BTreeMap;

use truecount_results::{Failure, Sample, Spreads};

use crate::readings::Readings;

/// How far a run got. Only runs that got equally far are added up, and the furthest are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Failed,
    /// Counting was never on in some pass, which would enter a mean as 0.
    Uncounted,
    /// The user chose this span, so such runs have a mean of their own.
    TimedOut,
    Succeeded,
}

impl Progress {
    fn of(failure: Option<&Failure>) -> Self {
        match failure {
            None => Self::Succeeded,
            Some(Failure::Timeout) => Self::TimedOut,
            Some(_) => Self::Failed,
        }
    }
}

/// How far a run got, and why no further.
fn outcome(passes: &[Readings]) -> (Progress, Option<String>) {
    let failure = failure(passes);
    match Progress::of(failure) {
        progress
            if progress > Progress::Failed && passes.iter().any(|it| it.duration.is_zero()) =>
        {
            (Progress::Uncounted, Some("counting was never on".into()))
        }
        progress => (progress, failure.map(Failure::to_string)),
    }
}

/// The worst end among the passes of a run.
pub(crate) fn failure(passes: &[Readings]) -> Option<&Failure> {
    let failures = passes.iter().filter_map(|pass| pass.failure.as_ref());
    failures.min_by_key(|&failure| Progress::of(Some(failure)))
}

/// The runs that have ended. A failed one is kept only alone, and only until one does better.
#[derive(Debug, Default)]
pub(crate) struct Runs {
    /// One for each pass.
    pub sums: Vec<Readings>,
    /// How many runs the sums hold.
    pub kept: u32,
    pub spreads: Spreads,
    /// How many of the others failed.
    pub failed: u32,
    /// How many of the others ended in each way.
    left_out: BTreeMap<String, u32>,
}

impl Runs {
    /// Takes a run's readings for each pass, and its samples.
    pub fn add(&mut self, run: &[Readings], samples: Vec<Sample>) {
        let ((progress, new), (so_far, old)) = (outcome(run), outcome(&self.sums));
        if let Some(old) = old.filter(|_| progress > so_far) {
            self.leave_out(self.kept, so_far, old);
            (self.sums, self.kept, self.spreads) = Default::default();
        }
        let is_left_out = self.kept > 0 && (progress < so_far || progress == Progress::Failed);
        if let Some(new) = new.filter(|_| is_left_out) {
            return self.leave_out(1, progress, new);
        }
        self.spreads.add(samples, run.iter().filter_map(|pass| pass.peak_memory).max());
        self.sums.resize(self.sums.len().max(run.len()), Readings::default());
        for (sum, pass) in self.sums.iter_mut().zip(run) {
            // The times of only some runs would give too low a mean.
            let has_times = pass.cpu_times.is_some() && (self.kept == 0 || sum.cpu_times.is_some());
            sum.extend(pass);
            sum.cpu_times = sum.cpu_times.filter(|_| has_times);
        }
        self.kept += 1;
    }

    fn leave_out(&mut self, runs: u32, progress: Progress, why: String) {
        *self.left_out.entry(why).or_default() += runs;
        self.failed += if progress == Progress::Failed { runs } else { 0 };
    }

    pub fn notes(&self) -> Vec<String> {
        let all = self.kept + self.left_out.values().sum::<u32>();
        let left_out = |(why, runs): (&String, &u32)| {
            let verb = if *runs == 1 { "is" } else { "are" };
            format!("{runs} of {all} runs {verb} left out: {why}.")
        };
        let mut notes = Vec::from_iter(self.left_out.iter().map(left_out));
        if all > 1 && Progress::of(failure(&self.sums)) == Progress::Failed {
            notes.push("No run succeeded, so the counts are those of the first alone.".into());
        }
        notes
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Run N lasts 2^N seconds, so that the sum shows which were kept.
    fn kept(ends: &[Option<Failure>]) -> (u32, u64) {
        let mut runs = Runs::default();
        for (number, failure) in ends.iter().cloned().enumerate() {
            let mut run = Readings::default();
            (run.duration, run.failure) = (Duration::from_secs(1 << number), failure);
            runs.add(&[run], Vec::new());
        }
        (runs.kept, runs.sums[0].duration.as_secs())
    }

    #[test]
    fn only_the_runs_that_got_furthest_are_added_up() {
        const FAILED: Option<Failure> = Some(Failure::Status { code: 1 });
        const STOPPED: Option<Failure> = Some(Failure::Timeout);
        assert_eq!(kept(&[FAILED, None, STOPPED, None, FAILED]), (2, 0b01010));
        assert_eq!(kept(&[STOPPED, FAILED, STOPPED]), (2, 0b101));
        assert_eq!(kept(&[STOPPED, STOPPED, None]), (1, 0b100));
        assert_eq!(kept(&[FAILED, FAILED, FAILED]), (1, 0b001));
    }

    #[test]
    fn a_run_in_which_counting_was_never_on_is_left_out_and_is_no_failure() {
        let mut runs = Runs::default();
        for seconds in [0, 3, 0, 5] {
            let mut run = Readings::default();
            run.duration = Duration::from_secs(seconds);
            runs.add(&[run], Vec::new());
        }
        assert_eq!((runs.kept, runs.failed), (2, 0));
        assert_eq!(runs.notes(), ["2 of 4 runs are left out: counting was never on."]);
    }
}
