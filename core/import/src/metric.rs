//! A metric that owns its text, and how Linux's files give one.

use std::collections::HashSet;

use itertools::Itertools;
use truecount_core::metric::Metric;

use crate::perf_list::DEFAULT_CORE;
use crate::record::{Broken, Record};

const OPTIONAL_KEYS: [&str; 3] = ["MetricThreshold", "ScaleUnit", "MetricGroup"];

#[derive(Clone, Debug, Default)]
pub(crate) struct OwnedMetric {
    pub name: String,
    pub formula: String,
    pub threshold: String,
    pub scale_unit: String,
    pub groups: String,
    pub pmu: String,
    pub title: String,
    pub description: String,
    pub parent: String,
    pub sample_next: String,
}

impl OwnedMetric {
    pub fn read(record: Record<'_>) -> Result<Self, Broken> {
        let description = record.description()?;
        let after_marker =
            description.split_once("Sample with:").map(|(_, rest)| rest.trim_start());
        let listed = after_marker.and_then(|rest| rest.split_whitespace().next()).unwrap_or("");
        let metric = Self {
            name: record.required("MetricName")?,
            formula: record.required("MetricExpr")?,
            threshold: record.text("MetricThreshold")?,
            scale_unit: record.text("ScaleUnit")?,
            groups: record.text("MetricGroup")?,
            pmu: Some(record.text("Unit")?).filter(|pmu| pmu != DEFAULT_CORE).unwrap_or_default(),
            title: String::new(),
            parent: String::new(),
            sample_next: events_to_sample(listed.trim_end_matches('.')),
            description,
        };
        record.check_spelling(&OPTIONAL_KEYS, 2)?;
        metric.find_mistake().map_or(Ok(metric), Err)
    }

    /// A mistake that perf would accept in silence, and that gives a wrong value or threshold.
    fn find_mistake(&self) -> Option<Broken> {
        let (Self { name, threshold, scale_unit, .. }, unit) =
            (self, self.borrowed().scale_and_unit().1);
        let first_word = unit.split_whitespace().next().unwrap_or_default();
        if unit.starts_with(',') || first_word.trim_end_matches('%').parse::<f64>().is_ok() {
            return Some(format!(
                "the factor of ScaleUnit `{scale_unit}` should be one plain number, as in 0.5% or 1000MB"
            ));
        }
        let is_number = threshold.parse::<f64>().is_ok();
        is_number
            .then(|| format!("MetricThreshold should be a formula, as in `{name} > {threshold}`"))
    }

    /// Adds the groups of another record of the same metric.
    pub fn join_groups(&mut self, other: &Self) {
        let separator = if self.groups.is_empty() { "" } else { ";" };
        if !other.groups.is_empty() && other.groups != self.groups {
            self.groups.extend([separator, &other.groups]);
        }
    }

    pub fn borrowed(&self) -> Metric<'_> {
        let mut metric = Metric::new(&self.name, &self.formula);
        metric.threshold = &self.threshold;
        metric.scale_unit = &self.scale_unit;
        metric.groups = &self.groups;
        metric.pmu = &self.pmu;
        metric.title = &self.title;
        metric.description = &self.description;
        metric.parent = &self.parent;
        metric.sample_next = &self.sample_next;
        metric
    }
}

/// Intel's list, in event specs that perf takes: `_PS` is no part of a name, but asks for precision.
pub(crate) fn events_to_sample(listed: &str) -> String {
    let events = listed.split(';').map(str::trim).filter(|event| !matches!(*event, "" | "#NA"));
    let mut specs = events.map(|event| match event.strip_suffix("_PS") {
        Some(name) => format!("{name}:pp"),
        None => event.into(),
    });
    specs.join(";")
}

/// Linux's files put the children of metric `x` in the group `x_group`.
pub(crate) fn link_parents(metrics: &mut [OwnedMetric]) {
    let names: HashSet<_> = metrics.iter().map(|metric| metric.name.clone()).collect();
    for metric in metrics.iter_mut().filter(|metric| metric.parent.is_empty()) {
        let mut parents = metric.groups.split(';').filter_map(|group| group.strip_suffix("_group"));
        if let Some(parent) = parents.find(|&name| name != metric.name && names.contains(name)) {
            metric.parent = parent.into();
        }
    }
}
