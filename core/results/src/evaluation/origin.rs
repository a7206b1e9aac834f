//! Where one slot's number is in a sample.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use truecount_core::Absence;
use truecount_core::metric::{Slot, SlotKind};

use super::finder::{Finder, Found};
use super::rows::Reading;
use super::{SlotValue, unset};
use crate::{Reason, Sample};

const NANOSECONDS_IN_A_SECOND: f64 = 1e9;

#[derive(Clone, Debug)]
pub enum Origin {
    /// With a factor for their sum.
    Rows(Found, f64),
    /// A clock, and the rows of a count on one core type. It gives the time of that count.
    TimeOf(Box<Self>, Vec<usize>),
    /// A number that the sample has beside its rows.
    Sample(fn(&Sample) -> Option<f64>),
    Fixed(f64),
    Missing(Reason),
}

/// From the first row of a repeated event to the copy that serves.
pub type Picks = BTreeMap<usize, usize>;

impl Origin {
    pub fn of(slot: Slot<'_>, mode: &str, finder: &Finder<'_>, sample: &Sample) -> Self {
        let found = || finder.find_in(mode, slot.name(), slot.pmu());
        match slot.kind() {
            SlotKind::Count => match (found(), own_time(slot.name())) {
                (Some(found), _) => Self::Rows(found, 1.0),
                (None, Some(time)) if time(sample).is_some() => Self::Sample(time),
                _ => Self::Missing(Absence::NotRecorded.into()),
            },
            SlotKind::SourceCount => match found().map(|found| found.boxes) {
                Some(boxes @ 2..) => Self::Fixed(boxes as f64),
                _ => Self::Missing(unset(&slot)),
            },
            SlotKind::AggrNr if sample.cpus.is_some() => Self::Sample(|s| s.cpus.map(f64::from)),
            _ => Self::Missing(unset(&slot)),
        }
    }

    /// `factors` has one for each row.
    #[inline(always)]
    pub fn read<'a>(
        &'a self,
        sample: &'a Sample,
        picks: &Picks,
        factors: &'a [SlotValue],
    ) -> Reading<'a> {
        static NO_VALUE: LazyLock<Reason> = LazyLock::new(|| Reason::new(None, "no value"));
        let part = |rows: &[usize]| -> Reading<'a> {
            let at = serving(rows, sample, picks);
            let row = &sample.counts[at];
            let why = || row.why.as_ref().unwrap_or_else(|| &NO_VALUE);
            Ok(row.value.ok_or_else(why)?.as_f64() * factors[at].as_ref()?)
        };
        match self {
            Self::Rows(found, factor) => {
                // Adding to -0 changes no number, not even a 0.
                let mut sum = -0.0;
                for rows in &found.parts {
                    sum += part(rows)?;
                }
                Ok(sum * factor)
            }
            Self::TimeOf(clock, rows) => {
                let count = &sample.counts[serving(rows, sample, picks)];
                super::frequency::time_of(count, clock.read(sample, picks, factors)?)
            }
            Self::Sample(number) => Ok(number(sample).unwrap_or(f64::NAN)),
            Self::Fixed(number) => Ok(*number),
            Self::Missing(why) => Err(why),
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing(_))
    }

    pub fn is_available(&self, sample: &Sample) -> bool {
        self.found().map_or(!self.is_missing(), |found| is_counted(found, sample))
    }

    pub fn found(&self) -> Option<&Found> {
        match self {
            Self::Rows(found, _) => Some(found),
            Self::TimeOf(clock, _) => clock.found(),
            _ => None,
        }
    }

    pub fn parts(&self) -> &[Vec<usize>] {
        self.found().map_or(&[], |found| &found.parts)
    }
}

/// Of the rows for one event, the one that was picked, or else the first that has a value.
#[inline]
pub fn serving(rows: &[usize], sample: &Sample, picks: &Picks) -> usize {
    if let [only] = rows {
        return *only;
    }
    let counted = || rows.iter().find(|&&row| sample.counts[row].value.is_some());
    *picks.get(&rows[0]).or_else(counted).unwrap_or(&rows[0])
}

/// Whether the sample has the event, as `has_event` asks.
pub fn has_event(event: &str, pmu: &str, finder: &Finder<'_>, sample: &Sample) -> bool {
    let mut found = finder.find(event, pmu).peekable();
    match found.peek() {
        Some(_) => found.any(|found| is_counted(&found, sample)),
        None => own_time(event).is_some_and(|time| time(sample).is_some()),
    }
}

fn is_counted(found: &Found, sample: &Sample) -> bool {
    found.parts.iter().flatten().any(|&row| !sample.counts[row].is_unsupported())
}

fn own_time(event: &str) -> Option<fn(&Sample) -> Option<f64>> {
    Some(match event.to_ascii_lowercase().as_str() {
        "duration_time" => |sample| Some(sample.duration? * NANOSECONDS_IN_A_SECOND),
        "user_time" => |sample| Some(sample.user_time? * NANOSECONDS_IN_A_SECOND),
        "system_time" => |sample| Some(sample.system_time? * NANOSECONDS_IN_A_SECOND),
        _ => return None,
    })
}
