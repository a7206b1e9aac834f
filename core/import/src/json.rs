//! Splits a JSON file into records. Each is parsed in its turn, since a tree of the whole file
//! would take twenty times its size.

use std::fmt;
use std::path::Path;

use itertools::Itertools;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Error;
use crate::record::Broken;
use crate::suggest::shortened;
use crate::telemetry::{self, Specification};

/// The records of a well-formed file, still as text.
pub(crate) enum Document<'a> {
    /// Linux's events and metrics, or perfmon's events.
    Records(Vec<&'a RawValue>),
    PerfmonMetrics(Vec<&'a RawValue>),
    /// perfmon's retirement latencies, by event.
    Latencies(Vec<(String, &'a RawValue)>),
    /// The output of `perf list -j`.
    PerfList(Vec<&'a RawValue>),
    Telemetry(Specification<'a>),
}

/// The file's one value, if it is well-formed.
pub(crate) fn whole<'a>(text: &'a str, path: &Path) -> Result<&'a RawValue, Error> {
    serde_json::from_str(text).map_err(|error| {
        let mut cause =
            if text.trim().is_empty() { "it is empty".into() } else { error.to_string() };
        if cause.starts_with("invalid escape") {
            cause += r" (in JSON, write \\ for a backslash)";
        }
        Error::Syntax { path: path.into(), cause }
    })
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str, path: &Path) -> Result<Self, Error> {
        let syntax = |cause| Error::Syntax { path: path.into(), cause };
        let whole = whole(text, path)?;
        let members = members(whole);
        let get = |wanted| member(&members, wanted);
        if get("EventName").or(get("MetricName")).is_some() {
            return Ok(Self::Records(vec![whole]));
        }
        let latencies = get("Platform").and(get("Data")).map(self::members);
        let objects = [Some(&members), latencies.as_ref()].into_iter().flatten();
        objects.map(Vec::as_slice).try_for_each(check_keys).map_err(syntax)?;
        Ok(match (get("Metrics"), latencies) {
            (Some(metrics), _) => Self::PerfmonMetrics(items(metrics)),
            (None, Some(latencies)) => Self::Latencies(latencies),
            _ if get(telemetry::PRODUCT).is_some() => {
                Self::Telemetry(Specification::new(whole).map_err(syntax)?)
            }
            (None, None) => match items(get("Events").unwrap_or(whole)) {
                records if records.first().is_some_and(|it| is_perfs(it)) => {
                    Self::PerfList(records)
                }
                records => Self::Records(records),
            },
        })
    }
}

/// perf lists its events first, with keys that no vendor's file has.
fn is_perfs(record: &RawValue) -> bool {
    members(record).iter().any(|(key, _)| key == "EventType" || key == "Encoding")
}

pub(crate) fn member<'a>(members: &[(String, &'a RawValue)], wanted: &str) -> Option<&'a RawValue> {
    members.iter().find(|(key, _)| key == wanted).map(|&(_, value)| value)
}

/// Parses one record. Of a repeated key it keeps the last value, so call [`check_repeats`] too.
pub(crate) fn value(record: &RawValue) -> Result<Value, Broken> {
    serde_json::from_str(record.get()).map_err(|error| format!("{error} of the record"))
}

/// Refuses a key that an object has twice. [`value`] has already bounded the depth.
pub(crate) fn check_repeats(record: &RawValue) -> Result<(), Broken> {
    let members = members(record);
    check_keys(&members)?;
    members.iter().map(|&(_, value)| value).chain(items(record)).try_for_each(check_repeats)
}

fn check_keys(members: &[(String, &RawValue)]) -> Result<(), Broken> {
    let repeated = members.iter().map(|(key, _)| key).duplicates().next();
    repeated.map_or(Ok(()), |key| Err(format!("the key {} is given twice", shortened(key))))
}

/// The items of a list. Anything else has none.
fn items(list: &RawValue) -> Vec<&RawValue> {
    let list = Some(list.get()).filter(|text| text.starts_with('['));
    list.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// The keys and values of an object, with any repeats. Anything else has none.
pub(crate) fn members(object: &RawValue) -> Vec<(String, &RawValue)> {
    let object = Some(object.get()).filter(|text| text.starts_with('{'));
    object.and_then(|text| serde_json::from_str::<Members<'_>>(text).ok()).unwrap_or_default().0
}

#[derive(Default)]
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
