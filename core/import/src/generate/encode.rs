//! Finds how each of a table's processors counts an event.

use truecount_core::CounterSet;
use truecount_core::catalog::{Catalog, architectural_event};
use truecount_core::event::{
    Code, CorePmu, Event, EventError, Generic, Precision, Raw, Ring, Spec,
};
use truecount_core::generated::Cores;

use crate::{CoreTypes, Error, Sources, tree};

/// An event of a table. With no encoding and nothing portable, no processor counts it.
#[derive(Clone, Debug)]
pub(super) struct Encoded {
    /// Of an event's modifiers, only `u` and `k` apply outside Linux.
    pub ring: Option<Ring>,
    pub precision: Precision,
    /// How any processor counts it, if it means the same on all.
    pub portable: Option<Portable>,
    /// How the named processors count it.
    pub encodings: Vec<Encoding>,
}

/// A ring, and either a portable event or the code on each of the named processors.
pub(super) type Identity = (Option<bool>, Option<Portable>, Vec<(Vec<Cores>, Raw)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Portable {
    Generic(Generic),
    /// Intel's architectural event of that number.
    Architectural(u8, Raw),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Encoding {
    pub cores: Vec<Cores>,
    pub raw: Raw,
    pub counters: CounterSet,
}

impl Encoded {
    pub const NOWHERE: Self =
        Self { ring: None, precision: Precision::Unstated, portable: None, encodings: Vec::new() };

    pub fn is_nowhere(&self) -> bool {
        self.portable.is_none() && self.encodings.is_empty()
    }

    pub fn add(&mut self, new: Encoding) {
        let mut known = self.encodings.iter_mut();
        match known.find(|known| (known.raw, known.counters) == (new.raw, new.counters)) {
            Some(known) => {
                let more = Vec::from_iter(new.cores.iter().filter(|it| !known.cores.contains(it)));
                known.cores.extend(more);
            }
            None => self.encodings.push(new),
        }
    }

    /// One counter can serve two events that share any of these.
    pub fn identities(&self) -> Vec<Identity> {
        let ring = self.ring.map(|ring| ring == Ring::User);
        let codes = Vec::from_iter(self.encodings.iter().map(|it| (it.cores.clone(), it.raw)));
        let of_codes = (!codes.is_empty()).then_some((ring, None, codes));
        self.portable.map(|it| (ring, Some(it), Vec::new())).into_iter().chain(of_codes).collect()
    }

    /// What the table holds: a generic event, or else encodings.
    pub fn written(&self) -> Result<Generic, Vec<Encoding>> {
        match self.portable {
            Some(Portable::Generic(generic)) => Ok(generic),
            Some(Portable::Architectural(number, raw)) => {
                let cores = vec![Cores::with_architectural_event(number)];
                Err(vec![Encoding { cores, raw, counters: CounterSet::ALL }])
            }
            None => Err(self.encodings.clone()),
        }
    }
}

/// The core types that one [`Sources`] stands for.
#[derive(Clone, Debug)]
pub(super) struct Target<'a> {
    pub sources: &'a Sources,
    pub catalogs: Vec<Catalog>,
    /// The CPU that was named, or that the vendor's files are for.
    pub cpu: Option<&'a str>,
}

impl<'a> Target<'a> {
    pub fn of(sources: &'a Sources) -> Result<Self, Error> {
        let (cpu, catalogs) = match (sources.cpu(), sources.library().processors()) {
            (cpu @ Some(_), _) | (cpu, []) => (cpu, sources.cores().to_vec()),
            (None, [files]) if Catalog::named(files.name()).next().is_some() => {
                (Some(files.name()), Catalog::named(files.name()).collect())
            }
            (None, [files]) if files.are_arm() => (Some(files.name()), sources.cores().to_vec()),
            (None, [files, ..]) => return Err(Error::FilesNeedCpu(files.name().into())),
        };
        // A processor that has no catalog may borrow another's.
        if let (Some(cpu), Some(_)) = (sources.cpu(), catalogs[0].name())
            && let Some(path) = sources.paths.iter().find(|path| !tree::may_be_for(path, cpu))
        {
            return Err(Error::FilesOfOtherCpu(path.clone()));
        }
        Ok(Self { sources, catalogs, cpu })
    }

    pub fn cores(&self) -> Vec<Cores> {
        Vec::from_iter(self.catalogs.iter().flat_map(|catalog| self.cores_of(catalog)))
    }

    /// A raw code that was typed with no CPU is the user's to get right, and applies everywhere.
    fn cores_of(&self, catalog: &Catalog) -> Vec<Cores> {
        if self.cpu.is_some() { catalog.cores().collect() } else { vec![Cores::ALL] }
    }

    /// The event on each core type that counts it, with the PMU's name if there are several.
    pub fn encode_for_each_type(
        &self,
        spec: &Spec<'_>,
    ) -> Result<Vec<(&'static str, Encoded)>, EventError> {
        let whole = self.encode(spec, "")?;
        let types = CoreTypes(self.catalogs.iter().map(|core| core.pmu().name()).collect());
        if types.0.len() == 1 {
            return Ok(Vec::from_iter(whole.map(|event| ("", event))));
        }
        let meant = types.named_by(spec.text());
        let types =
            types.0.into_iter().enumerate().filter(|(at, _)| meant.is_none_or(|it| it == *at));
        Ok(types.filter_map(|(_, pmu)| Some((pmu, self.encode(spec, pmu).ok()??))).collect())
    }

    /// The event that a spec names for a metric of `pmu`, or none if no counter of a core gives it.
    pub fn encode(&self, spec: &Spec<'_>, pmu: &str) -> Result<Option<Encoded>, EventError> {
        let is_unknown =
            self.catalogs == [Catalog::PORTABLE] || self.catalogs[0].arm_core().is_some();
        let architectural = architectural_event(spec.head());
        let listed = |name: &str| {
            let (_, raw) = architectural.filter(|_| name.eq_ignore_ascii_case(spec.head()))?;
            // Those that have a generic twin stay generic, so that AMD counts them too.
            (is_unknown && Catalog::PORTABLE.event(name).is_err())
                .then_some(Event::new(Code::Raw(raw)))
        };
        let resolve = |core: usize| match listed(spec.head()) {
            Some(_) => Catalog::PORTABLE.resolve(spec, &listed),
            None => self.sources.resolve_on(&self.catalogs[core], spec),
        };
        let types = CoreTypes(self.catalogs.iter().map(|core| core.pmu().name()).collect());
        let found = types.resolve(spec, pmu, |core| Ok((core, resolve(core)?)))?;

        let Event { code, modifiers, precision, pmu: first_pmu, .. } = found[0].1;
        let ring = match [Ring::User, Ring::Kernel].map(|ring| modifiers.counts_in(ring)) {
            // Firmware counts neither latencies, nor a guest or a hypervisor alone.
            _ if modifiers.retire_latency() || modifiers.exclude_host() => return Ok(None),
            [false, false] => return Ok(None),
            [true, false] => Some(Ring::User),
            [false, true] => Some(Ring::Kernel),
            [true, true] => None,
        };
        let names_a_type = CorePmu::from_name(spec.head()).is_some_and(|it| it != CorePmu::Cpu);
        let portable = match (code, architectural) {
            _ if names_a_type || found.len() < self.catalogs.len() => None,
            (Code::Generic(generic), _) => Some(Portable::Generic(generic)),
            (Code::Raw(raw), Some((number, _))) => Some(Portable::Architectural(number, raw)),
            _ => None,
        };
        let mut encoded = Encoded { ring, precision, portable, encodings: Vec::new() };
        if is_unknown && portable.is_some() {
            return Ok(Some(encoded));
        }
        if is_unknown && !matches!(code, Code::Raw(_)) {
            // Every known core has its own code for a cache event.
            let known = Catalog::names().flat_map(Catalog::named);
            for core in known.filter(|core| !names_a_type || core.pmu() == first_pmu) {
                let event = core.resolve(spec, &|_| None).ok();
                let own = event.and_then(|event| encoding(&core, core.cores().collect(), &event));
                own.into_iter().for_each(|own| encoded.add(own));
            }
        }
        for (core, event) in &found {
            let catalog = &self.catalogs[*core];
            let own = encoding(catalog, self.cores_of(catalog), event);
            own.into_iter().for_each(|own| encoded.add(own));
        }
        Ok(Some(encoded).filter(|encoded| !encoded.encodings.is_empty()))
    }
}

fn encoding(catalog: &Catalog, cores: Vec<Cores>, event: &Event) -> Option<Encoding> {
    let Code::Raw(raw) = catalog.canonical(event).code else { return None };
    Some(Encoding { cores, raw, counters: event.counters })
}
