//! Arm's telemetry specifications: one JSON file for each revision of a core.

mod formula;
pub(crate) mod tree;

use std::collections::{HashMap, HashSet, VecDeque};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use truecount_core::event::CorePmu;

use crate::event::Setting;
use crate::metric::OwnedMetric;
use crate::record::{Broken, Record};
use crate::{VendorEvent, json};

/// The key by which a specification is known.
pub(crate) const PRODUCT: &str = "product_configuration";

/// A specification's records, by name, and the structure around its metrics.
pub(crate) struct Specification<'a> {
    pub events: Vec<(String, &'a RawValue)>,
    pub metrics: Vec<(String, &'a RawValue)>,
    pub outline: Outline,
}

/// The groups and the top-down tree.
#[derive(Default)]
pub(crate) struct Outline {
    /// Each metric's groups.
    groups: HashMap<String, Vec<String>>,
    nodes: HashMap<String, Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metrics: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DecisionTree {
    root_nodes: Vec<String>,
    metrics: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    name: String,
    /// Its children, and the groups to look at next.
    next_items: Vec<String>,
    sample_events: Vec<String>,
    #[serde(skip)]
    parent: String,
}

impl<'a> Specification<'a> {
    pub fn new(whole: &'a RawValue) -> Result<Self, String> {
        let at = |path: &[&str]| {
            path.iter().try_fold(whole, |object, key| json::member(&json::members(object), key))
        };
        let members = |path| at(path).map(json::members).unwrap_or_default();
        let mut outline = Outline::default();
        for (name, group) in members(&["groups", "metrics"]) {
            let group: Group = serde_json::from_str(group.get())
                .map_err(|error| format!("{error} of the group {name}"))?;
            group.metrics.iter().for_each(|metric| outline.join(metric, name.clone()));
        }
        if let Some(tree) = at(&["methodologies", "topdown_methodology", "decision_tree"]) {
            let tree = serde_json::from_str(tree.get());
            outline.add_tree(tree.map_err(|error| format!("{error} of the decision tree"))?);
        }
        Ok(Self { events: members(&["events"]), metrics: members(&["metrics"]), outline })
    }
}

impl Outline {
    fn join(&mut self, metric: &str, group: String) {
        self.groups.entry(metric.into()).or_default().push(group);
    }

    /// Gives the nodes the groups that Linux's trees have. Of several parents, the highest counts.
    fn add_tree(&mut self, tree: DecisionTree) {
        self.nodes = tree.metrics.into_iter().map(|node| (node.name.clone(), node)).collect();
        let roots = tree.root_nodes.into_iter().map(|root| (root, String::new(), 1));
        let (mut queue, mut seen) = (VecDeque::from_iter(roots), HashSet::new());
        while let Some((name, parent, level)) = queue.pop_front() {
            let Some(node) = self.nodes.get_mut(&name).filter(|_| seen.insert(name.clone())) else {
                continue;
            };
            queue.extend(node.next_items.iter().map(|it| (it.clone(), name.clone(), level + 1)));
            node.parent.clone_from(&parent);
            self.join(&name, format!("TopdownL{level}"));
            if level > 1 {
                self.join(&name, format!("{parent}_group"));
            }
        }
    }

    pub fn metric(&self, name: &str, record: Record<'_>) -> Result<OwnedMetric, Broken> {
        let leaf = Node::default();
        let node = self.nodes.get(name).unwrap_or(&leaf);
        let mut description = paragraph(record, "description")?;
        let next = node.next_items.iter().filter(|item| !self.nodes.contains_key(*item)).join(",");
        if !next.is_empty() {
            description += &format!(" If it is high, look at -M {next}.");
        }
        let mut to_sample = record.texts("sample_events")?;
        to_sample.extend_from_slice(&node.sample_events);
        Ok(OwnedMetric {
            name: name.into(),
            formula: formula::translate(&record.required("formula")?)?,
            // Any factor is in the formula.
            scale_unit: match &*record.text("units")? {
                "" => String::new(),
                unit => format!("1 {unit}"),
            },
            groups: self.groups.get(name).into_iter().flatten().unique().join(";"),
            title: record.text("title")?,
            description,
            parent: node.parent.clone(),
            sample_next: to_sample.iter().unique().join(";"),
            ..OwnedMetric::default()
        })
    }
}

/// `None` for an event that only the trace unit sees.
pub(crate) fn event(name: &str, record: Record<'_>) -> Result<Option<VendorEvent>, Broken> {
    if record.has("accesses") && !record.texts("accesses")?.iter().any(|access| access == "PMU") {
        return Ok(None);
    }
    record.required("code")?;
    let as_in_linux = json!({
        "EventName": name,
        "EventCode": record.field("code", 16)?,
        "BriefDescription": record.text("title")?,
        "PublicDescription": paragraph(record, "description")?,
    });
    let setting = Setting { x86: false, pmu: CorePmu::Cpu, built_in: &[] };
    VendorEvent::read(Record::new(&as_in_linux)?, setting)
}

/// Arm's texts are broken into lines.
fn paragraph(record: Record<'_>, key: &str) -> Result<String, Broken> {
    Ok(record.text(key)?.split_whitespace().join(" "))
}
