//! What truecount's own CSV holds beside the counts.

use serde::Deserialize;

use crate::{Caveat, Failure, Number, Problem, RowTrust, Run, Usage};

/// The `details` cell.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub run: Option<Run>,
    pub failure: Option<Failure>,
    pub caveats: Vec<Caveat>,
    pub trust: Option<RowTrust>,
    pub runs: Vec<Option<Number>>,
    /// Those of the sample, in the row of its first count.
    pub usages: Vec<Usage>,
}

impl Details {
    /// Version 1 has no `details`, and so only the words in `caveats`.
    pub fn read(json: Option<&str>, caveats: Option<&str>) -> Result<Self, Problem> {
        let details = json.map_or_else(|| Ok(Self::default()), serde_json::from_str);
        let mut details: Self =
            details.map_err(|_| Problem::Unreadable("the `details` cell is damaged"))?;
        if details.caveats.is_empty() {
            details.caveats =
                caveats.into_iter().flat_map(|words| words.split("; ")).map(caveat).collect();
        }
        Ok(details)
    }
}

fn caveat(words: &str) -> Caveat {
    match words.split_once(" on the distrusted event ") {
        Some((_, event)) => Caveat::Distrusted { event: event.into() },
        None if words == Caveat::NoUnit.to_string() => Caveat::NoUnit,
        None => Caveat::Note { text: words.into() },
    }
}

/// Takes off the `'` that keeps a spreadsheet from running a cell as a formula.
pub fn unguarded(cell: &str) -> &str {
    let text = cell.strip_prefix('\'');
    text.filter(|text| text.trim_start().starts_with(['=', '+', '-', '@'])).unwrap_or(cell)
}
