//! A PMU's formats and aliases in sysfs, for core's term encoder.

use std::cell::{Cell, RefCell};

use regex_lite::Regex;
use truecount_core::catalog::{ArmCore, Catalog};
use truecount_core::event::{Code, Event, EventError, Field, Format, Spec};
use truecount_core::metric::Metric;
use truecount_import::{Encoding, Library, VendorEvent};

use crate::Pmu;
use crate::pmu::Alias;

/// One PMU's format. It remembers the alias that a spec used, for its scale and unit.
pub(crate) struct SysfsFormat<'a> {
    pmu: &'a Pmu,
    /// `None` while an alias is encoded, since its terms name no further event.
    library: Option<&'a Library>,
    /// The built-in format, if this is a core PMU.
    catalog: Option<&'a dyn Format>,
    pub alias: RefCell<Option<Alias>>,
    /// Where the spec's name for a raw code came from, if not from the kernel.
    pub origin: Cell<Option<Origin>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    BuiltIn,
    Loaded,
}

impl<'a> SysfsFormat<'a> {
    pub fn new(pmu: &'a Pmu, library: &'a Library, catalog: Option<&'a dyn Format>) -> Self {
        Self { library: Some(library), catalog, ..Self::bare(pmu) }
    }

    fn bare(pmu: &'a Pmu) -> Self {
        let (alias, origin) = Default::default();
        Self { pmu, library: None, catalog: None, alias, origin }
    }

    /// What a name stands for: by the vendor's files, or else by the kernel.
    pub fn define(&self, name: &str) -> Option<Alias> {
        let mut listed =
            self.library?.events_named(name).filter(|event| self.is_for_this_pmu(event));
        let loaded = listed.find_map(|event| {
            let Encoding::Terms(terms) = &event.encoding else { return None };
            let mut scaled = Metric::new("", "");
            scaled.scale_unit = &event.scale_unit;
            let (scale, unit) = scaled.scale_and_unit();
            Some(Alias { terms: terms.clone(), scale, unit: unit.into(), is_for_display: true })
        });
        loaded.or_else(|| self.pmu.alias(name))
    }

    /// Whether the x86 driver would drop bits that its formats do not list, and count another
    /// event in silence. It does so with the second umask and the extra MSRs of a processor that
    /// it does not know.
    pub fn would_truncate(&self, event: &Event) -> bool {
        /// The low half of the selector, but for AnyThread.
        const IN_EVERY_VERSION: u64 = 0xffdf_ffff;
        let Code::Raw(raw) = event.code else { return false };
        let mut unlisted = [raw.config & !IN_EVERY_VERSION, raw.config1, 0, 0];
        if unlisted == [0; 4] || self.pmu.field("umask").is_none() {
            return false;
        }
        for field in self.pmu.field_names().iter().filter_map(|name| self.pmu.field(name)) {
            unlisted[field.word] &= !field.mask;
        }
        unlisted != [0; 4]
    }

    /// An event with a `Compat` is only for the PMUs that report that version of the device.
    fn is_for_this_pmu(&self, event: &VendorEvent) -> bool {
        let fits = |id: String| {
            Regex::new(&format!("^({})$", event.compat)).is_ok_and(|it| it.is_match(&id))
        };
        self.pmu.answers_to(&event.pmu)
            && (event.compat.is_empty() || self.pmu.identifier().is_some_and(fits))
    }

    fn encode(&self, alias: &Alias) -> Result<Event, EventError> {
        // The user fills in a `?`, and a vendor may set to 0 a field that only some kernels have.
        let is_encoded = |term: &&str| match term.trim().split_once('=') {
            Some((name, "0" | "0x0" | "0x00")) => self.pmu.field(name).is_some(),
            Some((_, value)) => value != "?",
            None => true,
        };
        let terms = Vec::from_iter(alias.terms.split(',').filter(is_encoded)).join(",");
        let bare = Self { catalog: self.catalog, ..Self::bare(self.pmu) };
        Spec::parse(&format!("{}/config=0,{terms}/", self.pmu.name()))?.encode(&bare)
    }
}

/// A core PMU's own `config` words for a generic or cache event, where sysfs lists it.
pub(crate) fn own_config(pmu: &Pmu, code: Code) -> Option<[u64; 4]> {
    let format = SysfsFormat::bare(pmu);
    format.config(&format.encode(&pmu.alias_for(code)?).ok()?)
}

impl Format for SysfsFormat<'_> {
    fn is_named(&self, name: &str) -> bool {
        // An Arm catalog takes the name of any of Arm's PMUs, but a real one has only its own.
        let is_another = ArmCore::is_pmu_name(name) && ArmCore::is_pmu_name(self.pmu.name());
        self.pmu.answers_to(name) || !is_another && self.catalog.is_some_and(|it| it.is_named(name))
    }

    /// The kernel drops bits that its formats do not list, so the catalog never adds to them.
    fn field(&self, name: &str) -> Option<Field> {
        let built_in = || self.catalog?.field(name).filter(|_| self.pmu.field_names().is_empty());
        self.pmu.field(name).or_else(built_in)
    }

    fn event(&self, name: &str) -> Result<Option<Event>, EventError> {
        let portable = Catalog::PORTABLE.event(name).map(|event| event.code);
        let known = match (self.catalog, &portable) {
            (Some(catalog), _) => catalog.event(name),
            (None, Ok(Code::Raw(raw))) if name.starts_with('r') => {
                Ok(Some(self.with_config(None, [raw.config, 0, 0, 0])))
            }
            (None, _) => Ok(None),
        };
        // The kernel maps generic events itself, and knows best what its own names mean.
        let known_event = known.as_ref().ok().copied().flatten();
        let is_generic = known_event
            .is_some_and(|event| !matches!(event.code, Code::Raw(_) | Code::Other { .. }));
        let Some(alias) = (!is_generic).then(|| self.define(name)).flatten() else {
            if known_event.is_some() && portable.is_err() {
                let is_loaded = self.library.is_some_and(|it| it.events_named(name).count() > 0);
                self.origin.set(Some(if is_loaded { Origin::Loaded } else { Origin::BuiltIn }));
            }
            return known;
        };
        let event = self.encode(&alias)?;
        self.alias.replace(Some(alias));
        // The catalog also knows which counters take the event.
        Ok(known_event.filter(|known| known.code == event.code).or(Some(event)))
    }

    fn config(&self, event: &Event) -> Option<[u64; 4]> {
        match event.code {
            Code::Other { config, .. } => Some(config),
            // The catalog may give a fixed counter's code, as for `ref-cycles`, which takes no terms.
            code => own_config(self.pmu, code).or_else(|| self.catalog?.config(event)),
        }
    }

    fn with_config(&self, event: Option<Event>, config: [u64; 4]) -> Event {
        match self.catalog {
            Some(catalog) if config[2..] == [0, 0] => catalog.with_config(event, config),
            _ => Event::new(Code::Other { kind: self.pmu.pmu_type, config }),
        }
    }

    fn default_event(&self) -> Option<Event> {
        Some(self.with_config(None, [0; 4])).filter(|_| !self.pmu.is_core())
    }

    /// `cpu=` confines an event outside the cores to some CPUs.
    fn skips(&self, term: &str) -> bool {
        term == "cpu" && !self.pmu.is_core()
    }
}
