//! Why a row has no value.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Absence, Text};

/// Version 1 of the formats saves an absence as these words, perhaps with a detail after a colon.
const SAVED_WORDS: [(&str, Absence); 14] = [
    ("not supported: this machine has no PMU", Absence::NoPmu),
    ("not supported: the kernel does not drive this processor's counters", Absence::NoDriver),
    ("not supported: generated for another processor", Absence::OtherProcessor),
    ("not supported", Absence::NotSupported),
    ("not counted", Absence::NotCounted),
    ("not permitted", Absence::NotPermitted),
    ("no counter is free", Absence::NoCounter),
    ("enumerated, but faults", Absence::Faulted),
    ("out of resources", Absence::NoResources),
    ("not recorded", Absence::NotRecorded),
    ("withheld by the hypervisor", Absence::Withheld),
    ("reads 0, and has not been seen to count in this virtual machine", Absence::Unconfirmed),
    ("dropped by the kernel at the exec of a privileged or unreadable program", Absence::Dropped),
    ("happens only in the kernel, which is excluded", Absence::KernelOnly),
];

/// How version 1 saves that a counter was never enabled, since its target did not run.
const SAVED_IDLE: &str = "not counted: the target did not run";

/// Why a count or metric has no value. It dereferences to its words, and is saved as them.
#[derive(Clone, Debug)]
pub struct Reason(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    absence: Option<Absence>,
    text: Text,
    lacks: Vec<Lack>,
}

/// The counts or constants that a metric lacks for one reason.
#[derive(Debug)]
pub(crate) struct Lack {
    pub why: Reason,
    /// The first of them, and how many more there are.
    pub names: Vec<String>,
    pub unnamed: usize,
}

impl Lack {
    pub const NAMED: usize = 4;

    /// Reads the saved words of one, without their closing bracket.
    fn from_saved(text: &str) -> Option<Self> {
        let (names, why) = text.split_once(" (")?;
        let more = names.strip_suffix(" more").and_then(|names| names.rsplit_once(" and "));
        let (names, unnamed) = more.unwrap_or((names, "0"));
        let names = names.splitn(Self::NAMED, ", ").map(String::from).collect();
        Some(Self {
            why: Reason::new(saved_absence(why), why),
            names,
            unnamed: unnamed.parse().ok()?,
        })
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (names, why) = (self.names.iter().format(", "), &*self.why);
        match self.unnamed {
            0 => write!(f, "{names} ({why})"),
            more => write!(f, "{names} and {more} more ({why})"),
        }
    }
}

fn saved_absence(text: &str) -> Option<Absence> {
    let is_cause = |words| {
        text.strip_prefix(words).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
    };
    SAVED_WORDS.into_iter().find(|&(words, _)| is_cause(words)).map(|(_, absence)| absence)
}

impl Reason {
    /// A reason in these words, with the absence of a count behind it if there is one.
    pub fn new(absence: Option<Absence>, text: impl Into<Text>) -> Self {
        Self(Arc::new(Parts { absence, text: text.into(), lacks: Vec::new() }))
    }

    /// As in `needs cycles, slots (not recorded); stalls (not supported)`.
    pub(crate) fn lacking(absence: Option<Absence>, lacks: Vec<Lack>) -> Self {
        let text = format!("needs {}", lacks.iter().format("; ")).into();
        Self(Arc::new(Parts { absence, text, lacks }))
    }

    /// What a metric lacks, by cause. Empty for any other reason.
    #[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only tables fold reasons"))]
    pub(crate) fn lacks(&self) -> &[Lack] {
        &self.0.lacks
    }

    /// An absence with a detail, as in `not counted: the target did not run`.
    pub fn detailed(absence: Absence, detail: impl fmt::Display) -> Self {
        Self::new(Some(absence), format!("{absence}: {detail}"))
    }

    /// Reads the `why` field of a saved result.
    pub fn from_saved(text: &str) -> Self {
        let list = text.strip_prefix("needs ").and_then(|list| list.strip_suffix(')'));
        let lacks = list.and_then(|list| list.split("); ").map(Lack::from_saved).collect());
        let (absence, lacks) = (saved_absence(text), lacks.unwrap_or_default());
        Self(Arc::new(Parts { absence, text: text.into(), lacks }))
    }

    /// Why the count is absent. A metric has that of a count that it lacks, `NotRecorded` first,
    /// and a saved metric has none.
    pub fn absence(&self) -> Option<Absence> {
        self.0.absence
    }

    /// Whether the count is absent only because its target slept, so that a sum loses nothing by it.
    pub(crate) fn is_idle(&self) -> bool {
        self.starts_with(SAVED_IDLE)
    }
}

impl Deref for Reason {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0.text
    }
}

impl From<Absence> for Reason {
    fn from(absence: Absence) -> Self {
        Self::new(Some(absence), absence.to_string())
    }
}

impl PartialEq for Reason {
    fn eq(&self, other: &Self) -> bool {
        crate::is_same(&self.0.text, &other.0.text)
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::from_saved(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_absence_is_read_back_from_its_saved_words() {
        for (_, absence) in SAVED_WORDS {
            for reason in [absence.into(), Reason::detailed(absence, "a detail")] {
                assert_eq!(Reason::from_saved(&reason).absence(), Some(absence));
            }
        }
        assert_eq!(Reason::from_saved("not supportedly").absence(), None);
    }
}
