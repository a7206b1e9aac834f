//! Resolves event specs for a machine: by the catalogs, then by sysfs and tracefs.

use std::mem;
use std::path::Path;
use std::sync::Arc;

use truecount_core::Absence;
use truecount_core::catalog::Catalog;
use truecount_core::event::{Code, CorePmu, Event, EventError, Ring, Spec};
use truecount_core::metric::Fact;
use truecount_import::{CoreTypes, Environment, Sources};
use wildmatch::WildMatch;

use crate::arm::{self, Presence};
use crate::event::Pmus;
use crate::format::SysfsFormat;
use crate::pmu::{file_names, read_text, read_value};
use crate::{Cpus, Error, Machine, Obstacle, Pmu, ResolvedEvent};

const PERF_TYPE_TRACEPOINT: u32 = 2;

/// Resolves every event spec that perf's `-e` takes on one machine.
#[derive(Clone, Copy, Debug)]
pub struct Resolver<'a> {
    machine: &'a Machine,
    sources: &'a Sources,
    /// The CPUs that are counted, unless tasks are.
    pub(crate) cpus: Option<&'a Cpus>,
}

impl<'a> Resolver<'a> {
    /// Knows the names of `sources`, and the kernel's.
    pub fn new(machine: &'a Machine, sources: &'a Sources) -> Self {
        Self { machine, sources, cpus: None }
    }

    /// The catalog of the core PMU at that position. CPUID cannot be read on a core type that a
    /// cpuset excludes, and such a type has only the common events.
    pub(crate) fn catalog(&self, core: usize) -> &'a Catalog {
        let pmu = self.machine.cores().nth(core);
        // The sources of a big.LITTLE machine have only what its core types have in common.
        if let Some(own) = pmu.and_then(Pmu::arm_catalog).filter(|_| self.machine.is_hybrid()) {
            return own;
        }
        let named = pmu.and_then(|pmu| CorePmu::from_name(pmu.name())).unwrap_or(CorePmu::Cpu);
        let catalog = self.sources.core(named);
        let suits = named == catalog.pmu() || [named, catalog.pmu()].contains(&CorePmu::Cpu);
        if suits { catalog } else { &Catalog::PORTABLE }
    }

    /// The catalog of the cores that count an event.
    pub fn catalog_of(&self, event: &ResolvedEvent) -> &'a Catalog {
        self.catalog(self.machine.cores().position(|pmu| Some(pmu) == event.pmu()).unwrap_or(0))
    }

    /// What a spec stands for: one event for each core type that has it, for each tracepoint
    /// that it matches, or for all instances of another PMU together. A known name that this
    /// machine cannot count gives an absent event.
    pub fn resolve(&self, spec: &Spec<'_>) -> Result<Vec<ResolvedEvent>, Error> {
        self.resolve_for(spec, "")
    }

    /// Resolves each spec of a list. An error names the list and the nearest known events.
    pub fn resolve_list<'s>(
        &self,
        list: &'s str,
    ) -> Result<Vec<(Spec<'s>, Vec<ResolvedEvent>)>, Error> {
        let specs = Spec::parse_list(list).map(|spec| Ok((spec.clone()?, self.resolve(&spec?)?)));
        specs.collect::<Result<_, _>>().map_err(|error| match error {
            Error::Event(error) => self.sources.explain(list, error).into(),
            error => error,
        })
    }

    /// Like [`resolve`](Self::resolve), for an event that a metric for `metric_pmu` names.
    pub(crate) fn resolve_for(
        &self,
        spec: &Spec<'_>,
        metric_pmu: &str,
    ) -> Result<Vec<ResolvedEvent>, Error> {
        let spec = &self.sources.library().with_known_head(spec);
        let core_types = self.core_types();
        let on_cores = core_types.resolve(spec, metric_pmu, |core| self.on_core(spec, core));
        let is_hardware = on_cores.as_ref().is_ok_and(|events| events[0].event.is_hardware());
        let names_an_online_core = self.machine.cores().any(|pmu| pmu.answers_to(spec.head()));
        let is_offline = match spec.has_terms() {
            true if names_an_online_core => false,
            true if self.machine.is_offline(spec.head()) => true,
            _ => is_hardware && self.machine.is_offline(metric_pmu),
        };
        let mut events = match on_cores {
            _ if is_offline => vec![ResolvedEvent::absent(spec.to_string(), Absence::NotCounted)],
            Ok(events) => events,
            Err(error) => self.outside_the_cores(spec, error)?,
        };
        if let Some(label) = spec.label() {
            let is_alone = events.len() == 1;
            for event in &mut events {
                let name = match event.pmu() {
                    Some(pmu) if !is_alone => format!("{}/{label}/", pmu.name()),
                    _ => label.to_owned(),
                };
                event.labelled = Some(mem::replace(&mut event.name, name));
            }
        }
        Ok(events)
    }

    fn on_core(&self, spec: &Spec<'_>, core: usize) -> Result<ResolvedEvent, EventError> {
        let (catalog, library) = (self.catalog(core), self.sources.library());
        let resolved = |event| ResolvedEvent {
            name: spec.to_string(),
            ..ResolvedEvent::on_core(event, self.machine, core, catalog)
        };
        let Some(pmu) = self.machine.cores().nth(core) else {
            return self.sources.resolve_on(catalog, spec).map(resolved);
        };
        let loaded = |name: &str| library.core_event(name, catalog.pmu());
        let built_in = catalog.format(&loaded);
        let format = SysfsFormat::new(pmu, library, Some(&built_in));
        // A spec may name this PMU even if the catalog is not that of a hybrid's core type.
        let is_named = self.core_types().named_by(spec.text()) == Some(core);
        let resolver = if is_named { &Catalog::PORTABLE } else { catalog };
        let mut event = resolved(resolver.resolve_with(spec, &format)?);
        if event.event.is_hardware() {
            event.event.pmu = catalog.pmu();
        }
        if format.would_truncate(&event.event) {
            (event.absence, event.lacks_a_field) = (Some(Absence::NotSupported), true);
        }
        if catalog.arm_core().is_some() && !self.machine.is_assumed {
            match arm::presence(pmu, catalog, event.event.code, format.origin.get()) {
                Presence::Present => {}
                Presence::Unconfirmed => event.is_unconfirmed = true,
                Presence::Missing => event.absence = Some(Absence::NotSupported),
            }
        }
        if let Pmus::CoreType(pmu) = &event.pmus {
            event.name = name_on(spec, pmu);
        }
        if let Some(alias) = format.alias.take() {
            event.scale_as(alias);
        }
        Ok(event)
    }

    fn outside_the_cores(
        &self,
        spec: &Spec<'_>,
        error: EventError,
    ) -> Result<Vec<ResolvedEvent>, Error> {
        let unsupported =
            || Ok(vec![ResolvedEvent::absent(spec.to_string(), Absence::NotSupported)]);
        if error.is_unsupported() {
            return unsupported();
        }
        if error.unknown_name().is_none() {
            let core = self.core_types().named_by(spec.text()).unwrap_or(0);
            return Err(in_terms(spec, self.machine.cores().nth(core), error));
        }
        if let Some(event) = self.on_other_pmus(spec)? {
            return Ok(vec![event]);
        }
        let bare_terms = spec.terms().filter(|term| term.value.is_none()).map(|term| term.name);
        let is_listed = |name| self.sources.library().events_named(name).next().is_some();
        if bare_terms.chain([spec.head()]).any(is_listed) {
            return unsupported();
        }
        Some(self.tracepoints(spec)?).filter(|found| !found.is_empty()).ok_or(error.into())
    }

    fn on_other_pmus(&self, spec: &Spec<'_>) -> Result<Option<ResolvedEvent>, Error> {
        let (mut instances, mut first, mut fault) = (Vec::new(), None, None);
        for pmu in self.machine.pmus.iter().filter(|pmu| !pmu.is_core()) {
            let format = SysfsFormat::new(pmu, self.sources.library(), None);
            if !(spec.has_terms() && pmu.answers_to(spec.head())
                || format.define(spec.head()).is_some())
            {
                continue;
            }
            match spec.encode(&format) {
                Ok(event) => {
                    let (_, config) = event.code.attributes().unwrap_or_default();
                    instances.push((self.confined(pmu, spec)?, config));
                    first.get_or_insert((event, format.alias.take()));
                }
                Err(error) => _ = fault.get_or_insert_with(|| in_terms(spec, Some(pmu), error)),
            }
        }
        let Some((event, alias)) = first else { return fault.map_or(Ok(None), Err) };
        let mut event = ResolvedEvent::new(spec.to_string(), event);
        event.pmus = Pmus::Instances(instances);
        if let Some(alias) = alias {
            let mut left_open =
                alias.terms.split(',').filter_map(|term| term.trim().strip_suffix("=?"));
            if let Some(name) = left_open.find(|&name| spec.terms().all(|term| term.name != name)) {
                return Err(bad_term(spec, format!("the event needs a value for `{name}`")));
            }
            event.scale_as(alias);
        }
        Ok(Some(event))
    }

    /// The PMU as `cpu=` terms confine it, each to CPUs or to a core type.
    fn confined(&self, pmu: &Arc<Pmu>, spec: &Spec<'_>) -> Result<Arc<Pmu>, Error> {
        let mut cpus = Vec::new();
        for value in spec.terms().filter(|term| term.name == "cpu").map(|term| term.value) {
            let value = value.unwrap_or_default();
            let of_type =
                self.machine.cores().find(|core| core.name() == value).and_then(Pmu::cpus);
            let named =
                of_type.cloned().or_else(|| value.parse().ok()).filter(|set| !set.is_empty());
            let neither =
                || bad_term(spec, format!("`cpu={value}` names neither CPUs nor a core type"));
            cpus.extend(named.ok_or_else(neither)?.iter());
        }
        let mut pmu = Arc::clone(pmu);
        if !cpus.is_empty() {
            Arc::make_mut(&mut pmu).only_on = Some(cpus.into_iter().collect());
        }
        Ok(pmu)
    }

    fn tracepoints(&self, spec: &Spec<'_>) -> Result<Vec<ResolvedEvent>, Error> {
        let mut suffixes = spec.suffixes();
        // In `cylces:u` the event is misspelt: `u` is no tracepoint.
        let is_no_suffix = |name: &&str| Catalog::PORTABLE.event(&format!("r1:{name}")).is_err();
        let Some(pattern) = suffixes.next().filter(is_no_suffix).filter(|_| !spec.has_terms())
        else {
            return Ok(Vec::new());
        };
        let (modifiers, text) = (spec.modifiers(suffixes)?, spec.to_string());
        let tracepoint = |name: String, id| {
            let event =
                Event::new(Code::Other { kind: PERF_TYPE_TRACEPOINT, config: [id, 0, 0, 0] });
            let mut resolved = ResolvedEvent::new(name, event);
            resolved.event.modifiers = modifiers;
            resolved
        };
        if self.machine.has_only_cores() {
            // With no tracefs to ask, a dot still tells a vendor's event from a subsystem.
            return Ok(Vec::from_iter((!spec.head().contains('.')).then(|| tracepoint(text, 0))));
        }
        let folder = self.machine.tracepoints().ok_or(Error::Blocked(Obstacle::NoTracefs))?;
        let letters = &text[spec.head().len() + 1 + pattern.len()..];
        let mut events = Vec::new();
        for system in matching(&folder, spec.head()) {
            for name in matching(&folder.join(&system), pattern) {
                let id = read_value(&folder.join(&system).join(&name).join("id"));
                let Some(id) = id else { continue };
                let mut event = tracepoint(format!("{system}:{name}{letters}"), id);
                if !modifiers.counts_in(Ring::Kernel)
                    && !fires_in_user_mode(&folder, &system, &name)
                {
                    event.absence = Some(Absence::KernelOnly);
                }
                events.push(event);
            }
        }
        Ok(events)
    }

    /// Refuses an unknown event in the user's own formula. With `--cpu` there is no sysfs, so any
    /// uncore PMU is accepted.
    pub(crate) fn check_known(&self, name: &str) -> Result<(), Error> {
        let is_outside = |spec: Spec<'_>| {
            let error = self.sources.resolve(&spec).err();
            spec.has_terms() && error.is_some_and(|error| error.unknown_name() == Some(spec.head()))
        };
        let may_exist = self.machine.has_only_cores() && Spec::parse(name).is_ok_and(is_outside);
        if may_exist { Ok(()) } else { self.resolve_list(name).map(drop) }
    }

    /// What a formula's event stands for, or nothing if it names no event.
    pub(crate) fn find(&self, spec: &str, metric_pmu: &str) -> Vec<ResolvedEvent> {
        let Ok(parsed) = Spec::parse(spec) else { return Vec::new() };
        match self.resolve_for(&parsed, metric_pmu) {
            Err(Error::Blocked(obstacle)) => vec![ResolvedEvent::absent(spec, obstacle.absence())],
            found => found.unwrap_or_default(),
        }
    }
}

impl Environment for Resolver<'_> {
    fn knows_event(&self, event: &str, _pmu: &str) -> bool {
        !self.find(event, "").is_empty()
    }

    fn has_event(&self, event: &str, pmu: &str) -> bool {
        let has_counters = self.machine.missing_pmu().is_none();
        let mut present = self.find(event, pmu).into_iter().filter(|it| it.absence.is_none());
        present.any(|it| has_counters || !it.event.is_hardware())
    }

    fn constant(&self, name: &str) -> Fact {
        let value = match name {
            "target_cpu" => Some(self.cpus.is_some().into()),
            "core_wide" => {
                Some(self.cpus.is_some_and(|cpus| self.machine.covers_whole_cores(cpus)).into())
            }
            _ => self.machine.literal(name),
        };
        value.map_or(Fact::PerSample, Fact::Known)
    }

    fn core_types(&self) -> CoreTypes<'_> {
        let cores = self.machine.cores().filter(|_| self.machine.is_hybrid());
        CoreTypes(cores.map(Pmu::name).collect())
    }

    fn is_per_core_type(&self, event: &str) -> bool {
        self.find(event, "").iter().any(|event| event.core_type().is_some())
    }
}

fn bad_term(spec: &Spec<'_>, cause: String) -> Error {
    Error::Usage(format!("in `{}`: {cause}", spec.text()))
}

/// Adds the PMU's terms to an error about an unknown one.
fn in_terms(spec: &Spec<'_>, pmu: Option<&Pmu>, error: EventError) -> Error {
    match pmu.map(|pmu| (pmu.name(), pmu.field_names().join(", "))) {
        Some((pmu, terms)) if error.is_unknown_term() && !terms.is_empty() => {
            bad_term(spec, format!("{error}; the terms of {pmu} are: {terms}"))
        }
        _ => error.into(),
    }
}

/// Only the tracepoints of system calls, and uprobes, are given the registers of user mode.
fn fires_in_user_mode(events: &Path, system: &str, name: &str) -> bool {
    let is_listed = |uprobes: String| uprobes.contains(&format!(":{system}/{name} "));
    system == "syscalls"
        || read_text(&events.with_file_name("uprobe_events")).is_some_and(is_listed)
}

fn matching(folder: &Path, pattern: &str) -> impl Iterator<Item = String> + use<> {
    let pattern = WildMatch::new(pattern);
    file_names(folder).into_iter().filter(move |name| pattern.matches(name))
}

/// The name on one core type, as perf shows it: `cycles:u` becomes `cpu_atom/cycles/u`.
fn name_on(spec: &Spec<'_>, pmu: &Pmu) -> String {
    let text = spec.to_string();
    let (head, rest) = (spec.head(), &text[spec.head().len()..]);
    match rest.strip_prefix('/') {
        Some(_) if head == "cpu" || pmu.answers_to(head) => format!("{}{rest}", pmu.name()),
        Some(terms) => format!("{}/{head},{terms}", pmu.name()),
        None => format!("{}/{head}/{}", pmu.name(), rest.trim_start_matches(':')),
    }
}
