//! Compiles the chosen metrics for one processor, and finds their events.

use std::collections::HashSet;

use truecount_core::builtin;
use truecount_core::catalog::Catalog;
use truecount_core::event::{CorePmu, Event, Spec};
use truecount_core::metric::{Fact, Metric};

use super::Tables;
use super::encode::{Encoded, Target};
use super::tables::Part;
use crate::selection::unescape;
use crate::{CoreTypes, Environment, Error, Selection, Sources};

/// Says what to generate for one processor. [`Build`](super::Build) does it for several.
///
/// A hybrid processor gets a metric and an event of each name for each core type.
#[derive(Clone, Debug)]
pub struct Generator<'a> {
    sources: &'a Sources,
    metrics: Selection<'a>,
    events: Vec<String>,
    inputs: Vec<String>,
    thresholds: bool,
}

impl<'a> Generator<'a> {
    /// For the chosen `metrics`, and the events that they need.
    pub fn new(sources: &'a Sources, metrics: &'a Selection<'a>) -> Self {
        let (events, inputs) = Default::default();
        // Firmware could not say why a metric is missing, so any broken one fails the build.
        let metrics = metrics.clone().with_all_named();
        Self { sources, metrics, events, inputs, thresholds: true }
    }

    /// Adds events to the table, as `-e` lists them.
    #[must_use]
    pub fn events(mut self, list: &str) -> Self {
        self.events.push(list.into());
        self
    }

    /// Lets formulas use a name that no catalog knows, for a count that the firmware takes itself.
    #[must_use]
    pub fn input(mut self, name: &str) -> Self {
        self.inputs.push(name.into());
        self
    }

    /// Gives a value to a `#literal`, to `source_count` or to `aggr_nr`.
    #[must_use]
    pub fn set(mut self, name: &str, value: f64) -> Self {
        self.metrics.set(name, value);
        self
    }

    /// Whether to include thresholds, which may need more events. The default is to.
    #[must_use]
    pub fn thresholds(self, thresholds: bool) -> Self {
        Self { thresholds, ..self }
    }

    /// Compiles the formulas, and checks every name.
    pub fn compile(&self) -> Result<Tables, Error> {
        Tables::of(vec![self.part()?])
    }

    pub(super) fn part(&self) -> Result<Part, Error> {
        let firmware = Firmware { target: Target::of(self.sources)?, inputs: &self.inputs };
        let metrics = self.metrics.compile(&firmware, self.thresholds)?;
        let (target, program) = (&firmware.target, metrics.program());
        let mut part = Part::new(target.cpu, target.cores(), program);

        for list in &self.events {
            for spec in Spec::parse_list(list) {
                let spec = spec.map_err(|error| self.sources.explain(list, error))?;
                let name = spec.to_string();
                match target.encode_for_each_type(&spec) {
                    Ok(events) if !events.is_empty() => {
                        let keyed = |(pmu, event): (&str, _)| ((name.clone(), pmu.into()), event);
                        part.listed.extend(events.into_iter().map(keyed));
                    }
                    failed => {
                        let error = failed.err().map(|error| self.sources.explain(list, error));
                        let event = part
                            .lack(name.clone(), error.unwrap_or(Error::NoCounter(name.clone())));
                        part.listed.push(((name, String::new()), event));
                    }
                }
            }
        }
        for slot in program.slots() {
            let event = match firmware.event_of(slot.name(), slot.pmu()) {
                // Another of the table's processors may have what the user named.
                Err(error) if self.metrics.is_own(slot.name()) => {
                    Some(part.lack(slot.name().into(), error))
                }
                event => event?,
            };
            part.slots.push(event);
        }
        let specific = target.cpu.map(|_| model_specific(&self.metrics)).unwrap_or_default();
        for metric in &metrics.metrics {
            let is_portable = !specific.contains(&metric.definition.name.to_lowercase());
            part.metrics.push((is_portable, metric.needs.clone()));
        }
        part.mistakes = metrics.mistakes;
        Ok(part)
    }
}

/// The metrics, in lower case, whose formulas may assume the processor, as `4 * cycles` does for
/// its slots. Those are all but the user's own and the ones that every processor has built in.
fn model_specific(selection: &Selection<'_>) -> HashSet<String> {
    let common = Vec::from_iter(builtin::metrics(&Catalog::PORTABLE));
    let is_common = |metric: &Metric<'_>| {
        common.iter().any(|it| (it.name, it.formula) == (metric.name, metric.formula))
    };
    let definitions = selection.definitions().iter().enumerate();
    let (mut portable, specific): (Vec<_>, Vec<_>) = definitions.partition(|(at, metric)| {
        let asks = ["strcmp_cpuid_str", "has_event"].iter().any(|it| metric.formula.contains(it));
        is_common(metric) || selection.is_own_metric(*at) && !asks
    });
    let mut names = HashSet::from_iter(specific.iter().map(|it| it.1.name.to_lowercase()));
    // The vendor's metric `Instructions` is not what `instructions` names.
    let is_event = |name: &str| Catalog::PORTABLE.event(name).is_ok();
    loop {
        let is_specific = |name| names.contains(&unescape(name)) && !is_event(name);
        let more = portable.extract_if(.., |it| it.1.operands().any(is_specific));
        let more = Vec::from_iter(more.map(|it| it.1.name.to_lowercase()));
        if more.is_empty() {
            return names;
        }
        names.extend(more);
    }
}

/// Where generated code gets its counts.
struct Firmware<'a> {
    target: Target<'a>,
    inputs: &'a [String],
}

impl Firmware<'_> {
    /// The event for a formula's name, or none if it exists but no counter of a core gives it.
    fn event_of(&self, name: &str, pmu: &str) -> Result<Option<Encoded>, Error> {
        if self.inputs.iter().any(|input| input.eq_ignore_ascii_case(name)) {
            return Ok(None);
        }
        let explain = |error| self.target.sources.explain(name, error);
        let spec = Spec::parse(name).map_err(explain)?;
        match self.target.encode(&spec, pmu) {
            Err(_) if self.is_outside_the_core(&spec) => Ok(None),
            event => event.map_err(explain),
        }
    }

    /// An uncore event of a loaded catalog, or an event of a PMU that only Linux can list.
    fn is_outside_the_core(&self, spec: &Spec<'_>) -> bool {
        let library = self.target.sources.library();
        let spec = library.with_known_head(spec);
        let mut loaded = library.events_named(spec.head()).peekable();
        match loaded.peek() {
            Some(_) => loaded.all(|event| event.core_event().is_none()),
            None => {
                let mut catalogs = self.target.catalogs.iter();
                let is_event = catalogs.any(|core| core.event(spec.head()).is_ok());
                spec.has_terms() && !is_event && CorePmu::from_name(spec.head()).is_none()
            }
        }
    }
}

impl Environment for Firmware<'_> {
    fn knows_event(&self, event: &str, pmu: &str) -> bool {
        self.event_of(event, pmu).is_ok()
    }

    fn has_event(&self, event: &str, pmu: &str) -> bool {
        let has_no_code = |core: &Catalog| {
            let lacks = |event: Event| event.is_hardware() && core.raw(&event).is_none();
            core.name().is_some() && core.event(event).is_ok_and(lacks)
        };
        self.knows_event(event, pmu) && !self.target.catalogs.iter().all(has_no_code)
    }

    /// Firmware could not explain an undefined metric, so a missing constant fails the build.
    fn constant(&self, _name: &str) -> Fact {
        Fact::Unknown
    }

    /// Firmware counts on one core at a time.
    fn core_types(&self) -> CoreTypes<'_> {
        CoreTypes::default()
    }

    fn is_per_core_type(&self, _event: &str) -> bool {
        false
    }
}
