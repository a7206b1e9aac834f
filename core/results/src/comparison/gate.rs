//! Limits on how far a count, metric or time may change: `--fail-if`.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use truecount_core::catalog::Catalog;

use super::Change;
use super::noise::{ROUNDING, signed};
use crate::evaluation::EventName;
use crate::{Error, Verdict};

/// The rows that every run of a command has.
pub(super) const TIMES: [&str; 3] = ["elapsed", "user", "system"];
pub(super) const PEAK_MEMORY: &str = "peak-memory";

/// A limit such as `instructions>+2%` or `IPC<-5%`. A change fails it only if it is beyond both the
/// limit and the noise.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("{name}{}{percent}%", if *is_rise { ">+" } else { "<-" })]
pub struct Gate {
    name: String,
    is_rise: bool,
    percent: f64,
}

/// What a gate says of one row.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GateResult {
    /// The gate, as in `instructions>+2%`.
    pub gate: String,
    /// The count, metric or time, with its scope.
    pub name: String,
    /// It is inconclusive if a value is missing, or is beyond the limit with unknown noise.
    pub verdict: Verdict,
    /// The change and what follows from it, in words.
    pub why: String,
    /// The limit, as a share with its sign.
    #[serde(skip)]
    pub(crate) limit: f64,
}

impl FromStr for Gate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let at = text.rfind(['<', '>']).ok_or(Error::Gate(
            "it has no limit: write it as 'instructions>+2%', in quotes, since a shell takes > and <",
        ))?;
        let (name, is_rise) = (text[..at].trim(), text[at..].starts_with('>'));
        let limit = text[at + 1..].trim().replace('−', "-");
        let number = limit.strip_suffix('%').map(|number| number.replace(' ', ""));
        let number = number.ok_or(Error::Gate("the limit is a change in percent, as in +2%"))?;
        let percent = number.parse::<f64>().ok().filter(|percent| percent.is_finite());
        let percent = percent.ok_or(Error::Gate("the limit is no number, such as +2% or -0.5%"))?;
        Err(Error::Gate(match (is_rise, percent) {
            _ if name.is_empty() => "it names no event, metric or time",
            _ if name.contains(['<', '>']) => "it has several limits: give each as an option",
            (true, ..0.0) => "> limits a rise: for a fall, write NAME<-2%",
            (false, ..=-100.0) => "a count cannot fall by more than all of it",
            (false, 0.0..) if percent != 0.0 => "< limits a fall: write NAME<-2%",
            _ => return Ok(Self { name: name.to_owned(), is_rise, percent: percent.abs() }),
        }))
    }
}

impl Serialize for Gate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Gate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl Gate {
    /// The event, metric or time that it limits.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it limits `elapsed`, `user`, `system` or `peak-memory`, which need no counter.
    pub fn limits_usage(&self) -> bool {
        TIMES.into_iter().chain([PEAK_MEMORY]).any(|name| self.limits_metric(name))
    }

    /// Whether it limits the metric of that name.
    pub fn limits_metric(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
            || name == PEAK_MEMORY && self.name.replace(['_', ' '], "-").eq_ignore_ascii_case(name)
    }

    /// Whether it limits the event, under any of its generic names. A gate that names no mode
    /// also takes user mode, since an ordinary user's `cycles` is counted as `cycles:u`.
    pub fn limits_event(&self, event: &str) -> bool {
        let (own, other) = (EventName::new(&self.name), EventName::new(event));
        let code = |name: &EventName| Catalog::PORTABLE.event(&name.body).ok().map(|it| it.code);
        let is_same =
            own.body == other.body || code(&own).is_some_and(|it| Some(it) == code(&other));
        is_same
            && (own.pmu == other.pmu || own.pmu.is_empty())
            && (own.core_type == other.core_type || own.core_type.is_none())
            && (own.modifiers == other.modifiers
                || own.modifiers.is_empty() && other.modifiers == "u")
    }

    /// Whether the event is counted in exactly the modes that the gate names.
    pub fn has_modes_of(&self, event: &str) -> bool {
        EventName::new(&self.name).modifiers == EventName::new(event).modifiers
    }

    pub(super) fn result(&self, name: &str, verdict: Verdict, why: String) -> GateResult {
        let limit = self.percent / if self.is_rise { 100.0 } else { -100.0 };
        GateResult { gate: self.to_string(), name: name.to_owned(), verdict, why, limit }
    }

    pub(super) fn judge(&self, row: &Change) -> GateResult {
        let result = |verdict, why| self.result(&row.name, verdict, why);
        let Some((before, after)) = row.before.as_f64().zip(row.after.as_f64()) else {
            return result(Verdict::Inconclusive, row.caveats.join("; "));
        };
        let (change, is_share) = match (&row.difference, row.relative()) {
            (Some(difference), _) => (difference.change, difference.relative),
            (None, Some(share)) => (share, true),
            (None, None) => (after - before, false),
        };
        // Any change from 0 is beyond every percentage.
        let limit = if is_share { self.percent / 100.0 + ROUNDING } else { 0.0 };
        let is_beyond = if self.is_rise { change > limit } else { change < -limit };
        let change = match change {
            _ if is_share => signed(change),
            0.0 => "no change".to_owned(),
            _ => "a change from 0".to_owned(),
        };
        match &row.difference {
            _ if !is_beyond => result(Verdict::Pass, format!("{change} is within the limit")),
            None => result(
                Verdict::Inconclusive,
                format!(
                    "{change} is beyond the limit, but the noise is unknown: count it on both sides with -r"
                ),
            ),
            Some(difference) if difference.noise => result(
                Verdict::Pass,
                format!("{change} is beyond the limit, but within the noise: more runs would tell"),
            ),
            Some(_) => result(Verdict::Fail, format!("{change} is beyond the limit and the noise")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_is_read_as_people_type_it() {
        for (typed, expected) in [
            ("instructions>+2%", "instructions>+2%"),
            (" IPC < − 0.5 % ", "IPC<-0.5%"),
            ("cpu/event=1,umask=2/u>2%", "cpu/event=1,umask=2/u>+2%"),
            ("x<0%", "x<-0%"),
        ] {
            assert_eq!(typed.parse::<Gate>().unwrap().to_string(), expected);
        }
        for bad in ["x", ">2%", "x>2", "x>2,5%", "x>=2%", "x>-2%", "x<2%", "x>inf%", "a>1%,b>1%"] {
            assert!(bad.parse::<Gate>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_gate_takes_the_other_names_of_its_event_and_no_other_mode() {
        let limits =
            |gate: &str, event| format!("{gate}>1%").parse::<Gate>().unwrap().limits_event(event);
        assert!(limits("cycles", "cpu-cycles:u") && limits("Faults", "page-faults"));
        assert!(limits("cycles:u", "cpu_atom/cycles/u"));
        assert!(!limits("cycles:k", "cycles:u") && !limits("cycles:u", "cycles"));
        assert!(!limits("cycles", "cycles:k"));
        assert!(!limits("cpu_core/cycles/", "cpu_atom/cycles/") && !limits("a", "b"));
    }
}
