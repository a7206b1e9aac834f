//! The events and metrics of any number of vendor files.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;
use serde_json::value::RawValue;
use truecount_core::event::{CorePmu, Event, Spec};
use truecount_core::metric::Metric;

use crate::event::Setting;
use crate::json::{self, Document};
use crate::metric::{OwnedMetric, link_parents};
use crate::perf_list::PerfList;
use crate::perfmon::MetricFile;
use crate::record::{Broken, Record};
use crate::standard::{self, Standard};
use crate::telemetry::{self, Specification};
use crate::tree::{self, Processors};
use crate::{Error, Omission, VendorEvent, file, suggest};

/// Records that vendors ship beside events and metrics have one of these keys.
const OTHER_RECORDS: [&str; 4] =
    ["CountersNumGeneric", "CountersNumFixed", "MATRIX_REQUEST", "BitName"];

/// How many of one file's broken records are named.
const MAX_NAMED_OMISSIONS: usize = 100;

/// Events and metrics loaded from Linux's `pmu-events`, Intel's `perfmon`, Arm's telemetry
/// specifications or the output of `perf list -j`.
///
/// Of two with one name and PMU, the one loaded first wins.
#[derive(Debug, Default)]
pub struct Library {
    events: Vec<VendorEvent>,
    /// Positions in `events`, by lower-case name.
    by_name: HashMap<String, Vec<usize>>,
    /// Positions in `events`, by lower-case name, PMU and `Compat`.
    known: HashMap<[String; 3], usize>,
    /// Mean retirement latencies in cycles, by core type and then by lower-case name.
    latencies: BTreeMap<CorePmu, HashMap<String, f64>>,
    metrics: Vec<OwnedMetric>,
    omissions: Vec<Omission>,
    processors: Vec<Processors>,
}

impl Library {
    /// Adds a JSON file, one CPU's folder, or one CPU's part of a whole tree.
    ///
    /// Only a tree needs `cpu`: a name such as `haswell` or `neoverse-v1`, an identity such as
    /// `GenuineIntel-6-3C-3`, or an Arm MIDR. A broken record does not fail the load; it is left
    /// out and listed in [`Self::omissions`].
    pub fn load(&mut self, path: impl AsRef<Path>, cpu: Option<&str>) -> Result<(), Error> {
        let path = path.as_ref();
        let before = self.sizes();
        let mut standards = HashMap::<Option<PathBuf>, Standard>::new();
        for source in tree::sources(path, cpu)? {
            if source.path != path && !source.path.exists() {
                self.omit(&source.path, "mapfile.csv lists this file, but it is missing".into());
                continue;
            }
            let architecture = tree::architecture_of(&source.path);
            if !standards.contains_key(&architecture) {
                let standard = architecture.as_deref().map(Standard::read).transpose()?;
                standards.insert(architecture.clone(), standard.unwrap_or_default());
            }
            let x86 = match &architecture {
                Some(_) => standards[&architecture].is_empty(),
                None => tree::is_x86(cpu),
            };
            if cpu.is_none() {
                let new = Processors::of(&source.path).filter(|it| !self.processors.contains(it));
                self.processors.extend(new);
            }
            let built_in = &tree::catalogs_of(&source.path, cpu);
            let setting = Setting { x86, pmu: source.pmu, built_in };
            self.load_file(&source.path, &standards[&architecture], setting)?;
        }
        if before == self.sizes() {
            self.omit(path, "it adds no events or metrics".into());
        }
        link_parents(&mut self.metrics);
        Ok(())
    }

    fn sizes(&self) -> [usize; 4] {
        let latencies = self.latencies.values().map(HashMap::len).sum();
        [self.events.len(), self.metrics.len(), latencies, self.omissions.len()]
    }

    fn load_file(
        &mut self,
        path: &Path,
        standard: &Standard,
        setting: Setting<'_>,
    ) -> Result<(), Error> {
        let text = file::text(path)?;
        let (formulas, formula_bytes, broken, names) = Default::default();
        let first_event = self.events.len();
        let mut file =
            File { library: self, path, first_event, formulas, formula_bytes, broken, names };
        match Document::parse(&text, path)? {
            Document::Records(records) => {
                file.read(records, |file, _, record| match record.has(standard::REFERENCE) {
                    true => file.add(Record(&standard.complete(record)?), setting),
                    false => file.add(record, setting),
                })
            }
            Document::PerfmonMetrics(records) => {
                let metrics = MetricFile::new(&records, setting.pmu);
                file.read(records, |file, _, record| {
                    file.add_metric(metrics.read(record)?, String::new())
                })
            }
            Document::Latencies(latencies) => {
                let (names, records): (Vec<_>, _) = latencies.into_iter().unzip();
                file.read(records, |file, position, record| {
                    file.add_latency(&names[position], setting.pmu, record.cycles("MEAN")?);
                    Ok(())
                })
            }
            Document::PerfList(records) => {
                let (list, mut has_unitless) = (PerfList::new(&records), false);
                file.read(records, |file, _, record| {
                    if !record.has("MetricName") {
                        let event = list.event(record, setting)?;
                        return event.map_or(Ok(()), |event| file.add_event(event, None));
                    }
                    if list.is_hybrid() && !record.has("Unit") {
                        has_unitless = true;
                        return Ok(());
                    }
                    let mut metric = OwnedMetric::read(record)?;
                    // perf lists a metric that has no group under one of these.
                    if metric.groups == metric.name || metric.groups == "No_group" {
                        metric.groups.clear();
                    }
                    file.add_metric(metric, String::new())
                })?;
                let lacks = match has_unitless {
                    true => {
                        "its metrics are left out, since this perf does not say which core type each is for"
                    }
                    false => {
                        "perf lists a metric that several core types have for only one of them"
                    }
                };
                if list.is_hybrid() {
                    self.omit(path, format!("{lacks}. Linux's pmu-events folder has them all"));
                }
                Ok(())
            }
            Document::Telemetry(Specification { events, metrics, outline }) => {
                let first_metric = events.len();
                let records;
                (file.names, records) = events.into_iter().chain(metrics).unzip();
                file.read(records, |file, position, record| {
                    let name = &file.names[position];
                    if position >= first_metric {
                        return file.add_metric(outline.metric(name, record)?, String::new());
                    }
                    telemetry::event(name, record)?.map_or(Ok(()), |it| file.add_event(it, None))
                })
            }
        }
    }

    /// Adds another library's events, and perhaps its metrics. Its omissions were shown when its
    /// catalog was added.
    pub(crate) fn append(&mut self, other: Self, with_metrics: bool) {
        for event in other.events {
            self.add_event(event);
        }
        for (pmu, means) in other.latencies {
            let known = self.latencies.entry(pmu).or_default();
            means.into_iter().for_each(|(name, mean)| _ = known.entry(name).or_insert(mean));
        }
        self.metrics.extend(other.metrics.into_iter().filter(|_| with_metrics));
    }

    /// Gives the position of the earlier event of that name and PMU, if it has another code.
    fn add_event(&mut self, event: VendorEvent) -> Option<usize> {
        let Self { events, by_name, known, .. } = self;
        let name = event.name.to_lowercase();
        let first = *known
            .entry([name.clone(), event.pmu.clone(), event.compat.clone()])
            .or_insert(events.len());
        if first < events.len() {
            return Some(first).filter(|&first| events[first].encoding != event.encoding);
        }
        by_name.entry(name).or_default().push(first);
        events.push(event);
        None
    }

    pub(crate) fn omit(&mut self, path: &Path, what: String) {
        self.omissions.push(Omission { path: path.into(), what });
    }

    /// What was left out, and why. Show these to the user.
    pub fn omissions(&self) -> &[Omission] {
        &self.omissions
    }

    /// What the files that were loaded with no CPU are for, as far as their places say.
    pub fn processors(&self) -> &[Processors] {
        &self.processors
    }

    /// The metrics, in the order of their files.
    pub fn metrics(&self) -> impl ExactSizeIterator<Item = Metric<'_>> {
        self.metrics.iter().map(OwnedMetric::borrowed)
    }

    /// The events, in the order of their files.
    pub fn events(&self) -> &[VendorEvent] {
        &self.events
    }

    /// The events of that name, in any case: one for each PMU that has it.
    pub fn events_named(&self, name: &str) -> impl Iterator<Item = &VendorEvent> + use<'_> {
        let positions = self.by_name.get(&name.to_lowercase()).into_iter().flatten();
        positions.map(|&position| &self.events[position])
    }

    /// The event of that name on one core type, as
    /// [`Catalog::resolve`](truecount_core::catalog::Catalog::resolve) asks for it.
    /// [`CorePmu::Cpu`], on either side, stands for any kind.
    pub fn core_event(&self, name: &str, pmu: CorePmu) -> Option<Event> {
        let mut events = self.events_named(name).filter_map(VendorEvent::core_event);
        events.find(|event| is_either(event.pmu, pmu))
    }

    /// The same spec, with any colons of a loaded event's name as part of its head.
    pub fn with_known_head<'s>(&self, spec: &Spec<'s>) -> Spec<'s> {
        spec.with_known_head(|name| self.events_named(name).next().is_some())
    }

    /// The vendor's mean for a spec such as `EVENT:R` or `cpu_core/EVENT/R`, in a metric for `pmu`.
    pub(crate) fn retire_latency(&self, spec: &str, pmu: &str) -> Option<f64> {
        let spec =
            self.with_known_head(&Spec::parse(spec).ok().filter(|_| !self.latencies.is_empty())?);
        let letters = spec.suffixes().map(|it| if it == "retire_latency" { "R" } else { it });
        spec.modifiers(letters).ok().filter(|modifiers| modifiers.retire_latency())?;
        let (name, pmu) = match spec.has_terms() {
            true => (spec.terms().exactly_one().ok()?.name, CorePmu::from_name(spec.head())?),
            false => (spec.head(), CorePmu::from_name(pmu).unwrap_or(CorePmu::Cpu)),
        };
        let mut of_core = self.latencies.iter().filter(|&(&core, _)| is_either(core, pmu));
        of_core.find_map(|(_, means)| means.get(&name.to_lowercase()).copied())
    }
}

/// [`CorePmu::Cpu`] stands for any core type.
pub(crate) fn is_either(one: CorePmu, other: CorePmu) -> bool {
    one == other || one == CorePmu::Cpu || other == CorePmu::Cpu
}

/// A file that is being added to a library.
struct File<'a> {
    library: &'a mut Library,
    path: &'a Path,
    /// Where its events start among the library's.
    first_event: usize,
    /// Positions among the library's metrics, by name, PMU and `Compat`.
    formulas: HashMap<[String; 3], usize>,
    formula_bytes: usize,
    broken: usize,
    /// The records' names, where those are keys outside them.
    names: Vec<String>,
}

impl File<'_> {
    /// Gives each record and its position to `add`, and names those that are left out.
    fn read(
        mut self,
        records: Vec<&RawValue>,
        mut add: impl FnMut(&mut Self, usize, Record<'_>) -> Result<(), Broken>,
    ) -> Result<(), Error> {
        for (position, text) in records.into_iter().enumerate() {
            let value = json::value(text);
            let added = value.as_ref().map_err(Clone::clone).and_then(|value| {
                json::check_repeats(text)?;
                add(&mut self, position, Record::new(value)?)
            });
            if let Err(cause) = added {
                self.omit(position, &value.unwrap_or_default(), &cause);
            }
            // perfmon's aliases can make the formulas far longer than their file.
            if self.formula_bytes as u64 > file::MAX_MIB << 20 {
                return Err(Error::TooLarge(self.path.into()));
            }
        }
        if let more @ 1.. = self.broken.saturating_sub(MAX_NAMED_OMISSIONS) {
            self.library.omit(self.path, format!("{more} more broken records are left out"));
        }
        Ok(())
    }

    fn omit(&mut self, position: usize, record: &Value, cause: &str) {
        self.broken += 1;
        if self.broken <= MAX_NAMED_OMISSIONS {
            let name = ["EventName", "MetricName"].iter().find_map(|key| record.get(key)?.as_str());
            let name = name.or(self.names.get(position).map(String::as_str));
            let name =
                name.map(|name| format!(" ({})", suggest::shortened(name))).unwrap_or_default();
            self.library
                .omit(self.path, format!("record {}{name} is left out: {cause}", position + 1));
        }
    }

    /// A record may be both an event and a metric.
    fn add(&mut self, record: Record<'_>, setting: Setting<'_>) -> Result<(), Broken> {
        let is_metric = record.has("MetricName") || record.has("MetricExpr");
        if record.has("EventName") {
            let latency = record.cycles("RetirementLatencyMean")?;
            VendorEvent::read(record, setting)?
                .map_or(Ok(()), |event| self.add_event(event, latency))?;
        } else if !is_metric && !OTHER_RECORDS.iter().any(|key| record.has(key)) {
            return Err("it has neither an EventName nor a MetricName".into());
        }
        if is_metric {
            self.add_metric(OwnedMetric::read(record)?, record.text("Compat")?)?;
        }
        Ok(())
    }

    fn add_event(&mut self, event: VendorEvent, latency: Option<f64>) -> Result<(), Broken> {
        if let Some(pmu) = CorePmu::from_name(&event.pmu) {
            self.add_latency(&event.name, pmu, latency);
        }
        if self.library.add_event(event).is_some_and(|first| first >= self.first_event) {
            return Err("an earlier record has that name, with another code".into());
        }
        Ok(())
    }

    fn add_metric(&mut self, metric: OwnedMetric, compat: String) -> Result<(), Broken> {
        let metrics = &mut self.library.metrics;
        let first = *self
            .formulas
            .entry([metric.name.clone(), metric.pmu.clone(), compat])
            .or_insert(metrics.len());
        match metrics.get_mut(first) {
            Some(first) if first.formula != metric.formula => {
                return Err("an earlier record has that name, with another formula".into());
            }
            // perf lists a metric once for each of its groups.
            Some(first) => first.join_groups(&metric),
            None => {
                self.formula_bytes += metric.formula.len() + metric.threshold.len();
                metrics.push(metric);
            }
        }
        Ok(())
    }

    fn add_latency(&mut self, event: &str, pmu: CorePmu, mean: Option<f64>) {
        if let Some(mean) = mean {
            self.library
                .latencies
                .entry(pmu)
                .or_default()
                .entry(event.to_lowercase())
                .or_insert(mean);
        }
    }
}
