//! The output of `perf list -j`, which gives each event as terms and a metric once for each group.

use std::collections::BTreeSet;

use serde_json::value::RawValue;
use serde_json::{Map, Value};
use truecount_core::event::{Code, CorePmu};

use crate::event::Setting;
use crate::record::{Broken, Record, parse_number};
use crate::{Encoding, VendorEvent, json};

/// perf's name for the core PMU, whatever the kernel calls it.
pub(crate) const DEFAULT_CORE: &str = "default_core";

/// The terms of a core's event, and the keys of Linux's files that they came from.
const KEYS: [(&str, &str); 8] = [
    ("event", "EventCode"),
    ("umask", "UMask"),
    ("cmask", "CounterMask"),
    ("inv", "Invert"),
    ("edge", "EdgeDetect"),
    ("any", "AnyThread"),
    ("eq", "Equal"),
    ("config", "ConfigCode"),
];

/// The terms that go to `config1`, and the MSRs that take them, where all cores agree.
const EXTRA_TERMS: [(&str, &[u32]); 6] = [
    ("offcore_rsp", &[0x1a6, 0x1a7]),
    ("ldlat", &[0x3f6]),
    ("frontend", &[0x3f7]),
    ("snoop_rsp", &[]),
    ("offmodule_rsp", &[]),
    ("config1", &[]),
];

/// The sample period, which some versions print without its name.
const PERIODS: [&str; 2] = ["period", "(null)"];

/// The starts of the PMU names under which perf lists the kernel's events and its own.
const NOT_VENDORS: [&str; 6] = ["software", "tool", "tracepoint", "hwmon", "drm", "pfm"];

/// The starts of the names that Linux gives to Arm's core PMUs.
const ARM_CORES: [&str; 3] = ["armv8_", "armv9_", "apple_"];

/// What holds for a whole list.
pub(crate) struct PerfList {
    /// The core PMUs that have events.
    cores: BTreeSet<String>,
}

impl PerfList {
    pub fn new(records: &[&RawValue]) -> Self {
        let unit = |record: &&RawValue| {
            let members = json::members(record);
            json::member(&members, "EventName")?;
            serde_json::from_str::<String>(json::member(&members, "Unit")?.get()).ok()
        };
        let is_core = |unit: &String| {
            CorePmu::from_name(unit).is_some() || ARM_CORES.iter().any(|it| unit.starts_with(it))
        };
        Self { cores: records.iter().filter_map(unit).filter(is_core).collect() }
    }

    pub fn is_hybrid(&self) -> bool {
        self.cores.len() > 1
    }

    /// `None` for what is not from a vendor's file: tracepoints, sysfs's aliases, perf's own
    /// events, and the rows that explain the syntax.
    pub fn event(
        &self,
        record: Record<'_>,
        setting: Setting<'_>,
    ) -> Result<Option<VendorEvent>, Broken> {
        let (topic, encoding) = (record.text("Topic")?, record.text("Encoding")?);
        let Some((head, terms)) = encoding.trim_end_matches('/').split_once('/') else {
            return Ok(None);
        };
        let unit = Some(record.text("Unit")?).filter(|it| !it.is_empty()).unwrap_or(head.into());
        if topic.is_empty()
            || terms.starts_with("legacy-")
            || NOT_VENDORS.iter().any(|start| unit.starts_with(start))
        {
            return Ok(None);
        }
        let terms = terms.split(',').map(|term| term.split_once('=').unwrap_or((term, "1")));
        let terms = Vec::from_iter(terms.filter(|(name, _)| !PERIODS.contains(name)));
        let is_only_core = unit == DEFAULT_CORE || self.cores.contains(&unit) && !self.is_hybrid();
        let core = CorePmu::from_name(&unit).or(is_only_core.then_some(CorePmu::Cpu));

        let mut fields = described(record)?;
        let (mut config1, mut registers) = (0, &[][..]);
        for &(name, value) in terms.iter().filter(|_| core.is_some()) {
            let key = KEYS.iter().find(|(term, _)| *term == name);
            match (key, EXTRA_TERMS.iter().find(|(term, _)| *term == name)) {
                (Some((_, key)), _) => _ = fields.insert((*key).into(), value.into()),
                (_, Some((_, addresses))) => {
                    let bad = || format!("{name} should be a number, but is `{value}`");
                    (config1, registers) = (parse_number(value).ok_or_else(bad)?, addresses);
                }
                _ => return Err(format!("its Encoding has the unknown term `{name}`")),
            }
        }
        fields.insert("Unit".into(), core.map_or("uncore", |pmu| pmu.name()).into());
        let Some(mut listed) = VendorEvent::read(Record(&fields), setting)? else {
            return Ok(None);
        };
        if let Encoding::Core { event, extra_registers } = &mut listed.encoding {
            if let Code::Raw(raw) = &mut event.code {
                (raw.config1, *extra_registers) = (config1, registers.into());
            }
            // The list does not say which counters take an event.
            let cores = setting.built_in.iter().filter(|core| core.pmu() == event.pmu);
            let mut built_in = cores.filter_map(|core| core.event(&listed.name).ok());
            *event = built_in.find(|known| known.code == event.code).unwrap_or(*event);
        } else {
            let terms = Vec::from_iter(terms.iter().map(|(name, value)| format!("{name}={value}")));
            listed.encoding = Encoding::Terms(terms.join(","));
            listed.pmu = without_instance(&unit).into();
        }
        Ok(Some(listed))
    }
}

/// The fields that do not depend on the PMU. perf appends errata and precision to a description.
fn described(record: Record<'_>) -> Result<Map<String, Value>, Broken> {
    const KEPT: [&str; 5] =
        ["EventName", "BriefDescription", "PublicDescription", "ScaleUnit", "Deprecated"];
    let kept = record.0.iter().filter(|(key, _)| KEPT.contains(&key.as_str()));
    let mut fields = Map::from_iter(kept.map(|(key, value)| (key.clone(), value.clone())));
    let brief = record.text("BriefDescription")?;
    if let Some((_, rest)) = brief.split_once("Spec update: ") {
        fields.insert("Errata".into(), rest.split(['(', '.']).next().into());
    }
    let marks = [("(Precise event)", 1), ("(Must be precise)", 2)];
    if let Some(&(_, level)) = marks.iter().find(|(mark, _)| brief.contains(mark)) {
        fields.insert("PEBS".into(), level.into());
    }
    Ok(fields)
}

/// Older versions list an uncore event once for each box, as `uncore_imc_0` and so on.
fn without_instance(unit: &str) -> &str {
    let numbered = unit.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
    let is_of_boxes = |(stem, _): &(&str, &str)| !ARM_CORES.iter().any(|it| stem.starts_with(it));
    numbered.filter(is_of_boxes).map_or(unit, |(stem, _)| stem)
}
