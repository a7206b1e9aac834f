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
    /// The groups that are asked for and that this CPU has, built in or from a catalog.
    pub fn groups(&self, sources: &Sources) -> Result<Vec<String>> {
        // Whatever its help says, perf takes level 0 for level 1.
        let Some(level) = self.td_level.or(self.topdown.then_some(1)).map(|it| it.max(1)) else {
            return Ok(Vec::new());
        };
        let known = sources.metrics(&[]);
        let exists = |group: &String| known.definitions().iter().any(|it| it.is_selected_by(group));
        let (found, missing): (Vec<_>, Vec<_>) =
            (1..=level).map(|level| format!("TopdownL{level}")).partition(exists);
        let lack = format!(
            "no metrics of {} are known for this processor (--catalog loads the vendor's)",
            missing.join(", ")
        );
        ensure!(!(self.topdown && found.is_empty()), lack);
        if !missing.is_empty() {
            warn(&lack);
        }
        Ok(found)
    }
}
