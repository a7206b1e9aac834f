//! `--topdown` and `--td-level`: which groups of metrics they stand for.

use anyhow::{Result, ensure};
use clap::value_parser;
use truecount_import::Sources;

use crate::sources::warn;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Metrics")]
pub struct TopdownArgs {
    /// Select the top-down metrics, and print them as --metric-only does
    #[arg(long, conflicts_with = "detailed")]
    pub topdown: bool,
    /// Select the top-down metrics of level 1 to this one
    #[arg(long, value_name = "N", conflicts_with = "detailed", value_parser = value_parser!(u8).range(..=9))]
    td_level: Option<u8>,
}

impl TopdownArgs {
    /// The groups that are asked for.
    pub fn levels(&self) -> Vec<String> {
        // Whatever its help says, perf takes level 0 for level 1.
        let deepest = self.td_level.or(self.topdown.then_some(1)).map_or(0, |it| it.max(1));
        (1..=deepest).map(|level| format!("TopdownL{level}")).collect()
    }

    /// Those of them that this CPU has, built in or from a catalog.
    pub fn groups(&self, sources: &Sources) -> Result<Vec<String>> {
        let levels = self.levels();
        if levels.is_empty() {
            return Ok(levels);
        }
        let known = sources.metrics(&[]);
        let exists = |group: &String| known.definitions().iter().any(|it| it.is_selected_by(group));
        let (found, missing): (Vec<_>, Vec<_>) = levels.into_iter().partition(exists);
        let mut lack = format!("no metrics of {} are known for this processor", missing.join(", "));
        if sources.origins().is_empty() {
            lack += " (`truecount catalog add` gets the vendor's)";
        }
        ensure!(!(self.topdown && found.is_empty()), lack);
        if !missing.is_empty() {
            warn(&lack);
        }
        Ok(found)
    }
}
