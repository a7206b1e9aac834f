//! The events known for one CPU, built in and loaded.

use std::path::{Path, PathBuf};

use truecount_core::catalog::{ArmCore, Catalog};
use truecount_core::cpu::{Identity, Vendor};
use truecount_core::event::{CorePmu, Event, EventError, Spec};
use truecount_core::metric::Metric;

use crate::library::is_either;
use crate::{CoreTypes, CpuPattern, Error, Library, Origin, VendorEvent, pattern, suggest, tree};

/// A CPU's built-in catalogs, with any vendor files laid over them.
#[derive(Debug)]
pub struct Sources {
    /// An x86 identity, an Arm MIDR or a catalog's name.
    cpu: Option<String>,
    cores: Vec<Catalog>,
    pub(crate) library: Library,
    /// The files that the caller gave.
    pub(crate) paths: Vec<PathBuf>,
    /// How many of the library's metrics are from those files. The rest are from the store.
    pub(crate) given_metrics: usize,
    pub(crate) origins: Vec<Origin>,
    /// The events of added catalogs that were not needed, to suggest for a misspelt one.
    pub(crate) unloaded_names: Vec<String>,
    /// Whether it stands for one core type of a hybrid CPU, as though that were the whole CPU.
    is_one_core_type: bool,
}

impl Sources {
    /// For a CPU given by name, as [`Library::load`] takes it, or for none.
    pub fn new(cpu: Option<&str>, paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let cpu = cpu.map(str::trim);
        // Only a tree can tell whether another architecture has a CPU of that name.
        let has_tree = paths.iter().any(|path| tree::is_tree(path.as_ref()));
        let cores = cpu.map(|name| cores_named(name, has_tree)).transpose()?;
        Self::with_cores(cpu, cores.unwrap_or_default(), paths)
    }

    /// Likewise, with no files.
    pub fn built_in(cpu: Option<&str>) -> Result<Self, Error> {
        Self::new(cpu, &[] as &[&Path])
    }

    /// For a machine at hand: its identity, and the catalog of each core type, if it is x86.
    pub fn with_cores(
        cpu: Option<&str>,
        mut cores: Vec<Catalog>,
        paths: &[impl AsRef<Path>],
    ) -> Result<Self, Error> {
        if cores.is_empty() {
            cores.push(cpu.and_then(Catalog::arm).unwrap_or(Catalog::PORTABLE));
        }
        let mut library = Library::default();
        paths.iter().try_for_each(|path| library.load(path, cpu))?;
        let given_metrics = library.metrics().len();
        Ok(Self {
            cpu: cpu.map(String::from),
            cores,
            given_metrics,
            library,
            paths: paths.iter().map(|path| path.as_ref().into()).collect(),
            origins: paths.iter().map(|path| Origin::of(path.as_ref())).collect(),
            unloaded_names: Vec::new(),
            is_one_core_type: false,
        })
    }

    /// One for each core type of a named CPU.
    pub(crate) fn for_each_core_type(cpu: &str, paths: &[&Path]) -> Result<Vec<Self>, Error> {
        let whole = Self::new(Some(cpu), paths)?;
        let of_type = |&core: &Catalog| {
            Ok(Self { is_one_core_type: true, ..Self::with_cores(Some(cpu), vec![core], paths)? })
        };
        if whole.cores.len() == 1 {
            Ok(vec![whole])
        } else {
            whole.cores.iter().map(of_type).collect()
        }
    }

    /// The metric as these sources have it. One core type keeps only its own, and without a PMU.
    pub(crate) fn adopt<'m>(&self, mut metric: Metric<'m>) -> Option<Metric<'m>> {
        match CorePmu::from_name(metric.pmu).filter(|_| self.is_one_core_type) {
            Some(pmu) if pmu == CorePmu::Cpu || pmu == self.cores[0].pmu() => metric.pmu = "",
            Some(_) => return None,
            None => {}
        }
        Some(metric)
    }

    /// The CPU's name or identity.
    pub fn cpu(&self) -> Option<&str> {
        self.cpu.as_deref()
    }

    /// One catalog for each core type. With no CPU known it is [`Catalog::PORTABLE`].
    pub fn cores(&self) -> &[Catalog] {
        &self.cores
    }

    /// The catalog of one core type, or else the first.
    pub fn core(&self, pmu: CorePmu) -> &Catalog {
        self.cores.iter().find(|core| core.pmu() == pmu).unwrap_or(&self.cores[0])
    }

    /// What the files gave.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// Where those files came from, in the order of their precedence.
    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// Whether the CPU matches a pattern of `strcmp_cpuid_str`. `None` if it is unknown, or if
    /// its name covers processors that differ in this.
    pub(crate) fn is_cpu(&self, pattern: &str) -> Option<bool> {
        let cpu = self.cpu()?;
        let Some(pattern) = CpuPattern::new(pattern) else { return Some(false) };
        if pattern::midr(cpu).is_some() {
            return Some(pattern.matches(cpu));
        }
        let mut answers = tree::identities_of(cpu).into_iter().map(|id| pattern.matches(&id));
        answers.next().filter(|&first| answers.all(|answer| answer == first))
    }

    /// The event that an event spec names on one core type. Uncore events are unknown to it.
    pub fn resolve_on(&self, core: &Catalog, spec: &Spec<'_>) -> Result<Event, EventError> {
        let spec = &self.library.with_known_head(spec);
        let pmu = CorePmu::from_name(spec.head()).filter(|&pmu| pmu != CorePmu::Cpu);
        core.resolve(spec, &|name| self.library.core_event(name, pmu.unwrap_or(core.pmu())))
    }

    /// Likewise, on each core type that has the event.
    pub fn resolve(&self, spec: &Spec<'_>) -> Result<Vec<Event>, EventError> {
        self.resolve_for(spec, "")
    }

    /// Likewise, for an event that a metric for `metric_pmu` names.
    pub(crate) fn resolve_for(
        &self,
        spec: &Spec<'_>,
        metric_pmu: &str,
    ) -> Result<Vec<Event>, EventError> {
        let core_types = CoreTypes(self.cores.iter().map(|core| core.pmu().name()).collect());
        core_types.resolve(spec, metric_pmu, |core| self.resolve_on(&self.cores[core], spec))
    }

    /// The numbers of the errata of an event spec on one core type: those of a loaded event that it
    /// names, or else [the built-in ones](Catalog::errata).
    pub fn errata(&self, core: &Catalog, spec: &str) -> Vec<String> {
        let parsed = Spec::parse(spec).ok().map(|spec| self.library.with_known_head(&spec));
        let names =
            parsed.iter().flat_map(|spec| spec.terms().map(|term| term.name).chain([spec.head()]));
        let is_here = |listed: &&VendorEvent| {
            listed.core_event().is_none_or(|event| is_either(event.pmu, core.pmu()))
        };
        match names.flat_map(|name| self.library.events_named(name)).find(is_here) {
            Some(listed) => listed.errata.clone(),
            None => core.errata(spec).map(String::from).collect(),
        }
    }

    /// The error for a pattern with `*` or `?` that matches no event, with the nearest known names.
    pub fn no_match(&self, pattern: &str) -> Error {
        let stem = pattern.split(['*', '?']).max_by_key(|part| part.len()).unwrap_or_default();
        let stem = stem.trim_matches(['.', '_', '-']);
        // A pattern mostly gives a name's start, so that is what a slip is measured against.
        let start = |name: &str| String::from_iter(name.chars().take(stem.chars().count()));
        let starts = suggest::nearest(stem, self.names().map(|name| start(&name)));
        let mut nearest = suggest::nearest(stem, self.names());
        if nearest.is_empty() {
            nearest.extend(starts.into_iter().map(|start| start + "*"));
        }
        Error::NoMatch { pattern: suggest::shortened(pattern), nearest }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = String> {
        // A CPU whose PMU a hypervisor hides lists no `cycles`, but that is still the name to suggest.
        let catalogs = self.cores.iter().chain([&Catalog::PORTABLE]);
        let built_in = catalogs.flat_map(Catalog::events).map(|(name, _)| name.to_string());
        let loaded = self.library.events().iter().map(|event| &event.name);
        built_in.chain(loaded.chain(&self.unloaded_names).cloned())
    }

    /// Adds to an error the list of events that it is in, and the nearest known names.
    pub fn explain(&self, list: &str, error: EventError) -> Error {
        let nearest = error.unknown_name().map(|name| suggest::nearest(name, self.names()));
        let list = suggest::shortened(list);
        Error::Event { list, cause: Box::new(error), nearest: nearest.unwrap_or_default() }
    }
}

fn cores_named(name: &str, has_tree: bool) -> Result<Vec<Catalog>, Error> {
    let identity = name.parse::<Identity>().ok().filter(|id| id.vendor() != Vendor::Other);
    let Some(identity) = identity else {
        let cores: Vec<_> = Catalog::named(name).chain(Catalog::arm(name)).collect();
        if cores.is_empty() && !has_tree && !name.starts_with("0x") {
            let names = Catalog::names().chain(ArmCore::names());
            let nearest = suggest::nearest(name, names.map(String::from));
            return Err(Error::UnknownCpu { name: suggest::shortened(name), nearest });
        }
        return Ok(cores);
    };
    if let Some(catalog) = Catalog::name_for(&identity) {
        return Ok(Catalog::named(catalog).collect());
    }
    match format!("{identity}-0").parse() {
        Ok(stepped) if Catalog::name_for(&stepped).is_some() => Err(Error::NoStepping(identity)),
        _ => Ok(vec![Catalog::architectural(&identity)]),
    }
}
