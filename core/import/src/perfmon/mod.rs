//! The metrics of Intel's perfmon repository, translated into perf's language.

mod formula;

use std::collections::HashMap;

use serde_json::value::RawValue;
use truecount_core::event::CorePmu;

use crate::json;
use crate::metric::{OwnedMetric, events_to_sample};
use crate::record::{Broken, Record};

const TOP_LEVEL: [&str; 4] = ["Frontend_Bound", "Bad_Speculation", "Backend_Bound", "Retiring"];

/// The metrics of one file, by the long names under which thresholds refer to them.
pub(crate) struct MetricFile {
    by_legacy_name: HashMap<String, Target>,
    pmu: CorePmu,
}

struct Target {
    name: String,
    percent: bool,
}

impl MetricFile {
    pub fn new(records: &[&RawValue], pmu: CorePmu) -> Self {
        let entry = |value| -> Result<_, Broken> {
            let value = json::value(value)?;
            let record = Record::new(&value)?;
            let percent = record.text("UnitOfMeasure")? == "percent";
            let target = Target { name: record.required("MetricName")?, percent };
            Ok((record.required("LegacyName")?, target))
        };
        // A broken record is reported when it is read in its turn.
        Self {
            by_legacy_name: records.iter().filter_map(|&value| entry(value).ok()).collect(),
            pmu,
        }
    }

    pub fn read(&self, record: Record<'_>) -> Result<OwnedMetric, Broken> {
        let (name, parent) = (record.required("MetricName")?, record.text("ParentCategory")?);
        let mut groups = vec![record.text("MetricGroup")?];
        if !parent.is_empty() || TOP_LEVEL.contains(&&*name) {
            groups.push(format!("TopdownL{}", record.number("Level")?));
        }
        groups.retain(|group| !group.is_empty());

        Ok(OwnedMetric {
            formula: formula::value(record)?,
            threshold: self.threshold(record)?,
            scale_unit: match &*record.text("UnitOfMeasure")? {
                "" => String::new(),
                "percent" => "1%".into(),
                unit => format!("1 {unit}"),
            },
            groups: groups.join(";"),
            pmu: if self.pmu == CorePmu::Cpu { String::new() } else { self.pmu.name().into() },
            title: String::new(),
            description: record.description()?,
            sample_next: events_to_sample(&record.text("LocateWith")?),
            name,
            parent,
        })
    }

    fn threshold(&self, metric: Record<'_>) -> Result<String, Broken> {
        let Some(threshold) = metric.0.get("Threshold").filter(|value| !value.is_null()) else {
            return Ok(String::new());
        };
        let threshold = Record::new(threshold).map_err(|_| "Threshold is not an object")?;
        let target = |legacy_name: &str| {
            let unknown = || format!("its threshold names `{legacy_name}`, which the file lacks");
            self.by_legacy_name.get(legacy_name).ok_or_else(unknown)
        };
        let mut aliases = HashMap::new();
        for alias in threshold.records("ThresholdMetrics")? {
            let name = formula::escaped(&target(&alias.required("Value")?)?.name);
            aliases.insert(alias.required("Alias")?, name);
        }
        formula::substitute(&threshold.text("Formula")?, |word| match aliases.get(word) {
            Some(name) => Ok(Some(name.clone())),
            // Thresholds that name metrics directly compare percentages as fractions of 1.
            None if word.starts_with("metric_") => {
                let Target { name, percent } = target(word)?;
                let name = formula::escaped(name);
                Ok(Some(if *percent { format!("({name} / 100)") } else { name }))
            }
            None => Ok(None),
        })
    }
}
