//! Commands that were run in turn, each compared with the first.

use serde::Serialize;

use super::Comparison;
use crate::{Error, History, Run, Sample, Verdict};

/// The result of `truecount compare`. It is saved as counts, with one sample for each command.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CommandComparison {
    /// The commands, the machine and the notes.
    #[serde(flatten)]
    pub run: Run,
    /// The runs of each command. A sample's scope is its [label](Self::label).
    pub samples: Vec<Sample>,
    /// Each later command against the first.
    pub comparisons: Vec<Comparison>,
}

impl CommandComparison {
    /// Each command has a letter.
    pub const MAX_COMMANDS: usize = 26;

    /// `A` for the first command, `B` for the second.
    pub fn label(position: usize) -> String {
        ('A'..='Z').nth(position).unwrap_or('?').into()
    }

    /// Takes one sample for each of [`Run::commands`], in their order, and applies [`Run::fail_if`].
    pub fn new(run: Run, mut samples: Vec<Sample>) -> Result<Self, Error> {
        if samples.len() != run.commands.len() || !(2..=Self::MAX_COMMANDS).contains(&samples.len())
        {
            return Err(Error::Commands);
        }
        let histories = Vec::from_iter(samples.iter().map(|sample| {
            let mut history = History::default();
            history.add(&Sample { scope: None, ..sample.clone() });
            history
        }));
        let comparisons = (1..samples.len()).map(|later| {
            let sides = [0, later].map(Self::label);
            let pair = [&histories[0], &histories[later]];
            let subject = Some(run.commands[later].clone());
            Comparison {
                subject,
                ..Comparison::of_sides(&run.commands[0], sides, pair, &run.fail_if)
            }
        });
        let comparisons = comparisons.collect();
        for (position, sample) in samples.iter_mut().enumerate() {
            sample.scope = Some(Self::label(position).into());
        }
        Ok(Self { run, samples, comparisons })
    }

    /// The worst [verdict](Comparison::verdict) on any command.
    pub fn verdict(&self) -> Verdict {
        super::worst(self.comparisons.iter().map(Comparison::verdict))
    }
}
