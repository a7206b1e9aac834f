//! Resolves an event spec against a catalog.

use super::{ArmCore, Catalog, Microarch, architectural, selector};
use crate::CounterSet;
use crate::event::{
    Cache, Code, CorePmu, Event, EventError, Field, Format, Problem, Raw, Spec, named_kernel_event,
};

/// perf's PMUs for the events that need no hardware, as in `software/cpu-clock/`.
const KERNEL_PMUS: [&str; 2] = ["software", "tool"];

impl Catalog {
    /// Resolves one event spec, in any case. It takes what perf's `-e` takes for core, software and
    /// breakpoint events, and names with Intel's suffixes.
    ///
    /// ```
    /// use truecount_core::catalog::Catalog;
    ///
    /// let haswell = Catalog::named("haswell").next().unwrap();
    /// let event = haswell.event("cpu/cycles-t,cmask=1/u")?;
    /// assert_eq!(haswell.raw(&event).unwrap().config, 0x1_0100_003c);
    /// # Ok::<(), truecount_core::event::EventError>(())
    /// ```
    pub fn event(&self, spec: &str) -> Result<Event, EventError> {
        self.resolve(&Spec::parse(spec)?, &|_| None)
    }

    /// Resolves a parsed spec. `loaded` looks up more names, such as those of a vendor's file, and
    /// they override the built-in ones.
    pub fn resolve(
        &self,
        spec: &Spec<'_>,
        loaded: &dyn Fn(&str) -> Option<Event>,
    ) -> Result<Event, EventError> {
        self.resolve_with(spec, &self.format(loaded))
    }

    /// Like [`resolve`](Self::resolve), with the fields and names of `format`.
    pub fn resolve_with(&self, spec: &Spec<'_>, format: &impl Format) -> Result<Event, EventError> {
        let fail = |problem| spec.error(problem, spec.head());
        let pmu = match CorePmu::from_name(spec.head()).filter(|_| spec.has_terms()) {
            Some(typed) => self.pmu_for(typed).ok_or_else(|| fail(Problem::OtherCore))?,
            None => self.pmu(),
        };
        let sets_a_field = || spec.terms().any(|term| format.field(term.name).is_some());
        if KERNEL_PMUS.contains(&spec.head()) && sets_a_field() {
            return Err(fail(Problem::UnknownPmu));
        }
        let event = spec.encode(format)?;
        Ok(if event.is_hardware() { Event { pmu, ..event } } else { event })
    }

    /// This core's format fields and event names, which `loaded` overrides.
    pub fn format<'a>(&'a self, loaded: &'a dyn Fn(&str) -> Option<Event>) -> impl Format + 'a {
        CatalogFormat { catalog: self, loaded }
    }

    /// With no CPU known, any core type may be named.
    fn pmu_for(&self, typed: CorePmu) -> Option<CorePmu> {
        match typed {
            CorePmu::Cpu => Some(self.pmu()),
            _ => (typed == self.pmu() || *self == Self::PORTABLE).then_some(typed),
        }
    }

    /// An event with the counters that the vendor allows for its code.
    pub(super) fn constrained(&self, code: Code) -> Event {
        let mut event = Event::new(code);
        if event.is_hardware() {
            event.pmu = self.pmu();
        }
        // Architectural events can use every counter, even the extra ones with SMT off.
        if let (Some(raw), Code::Cache(_) | Code::Raw(_)) = (self.raw(&event), code) {
            event.counters = self.table.counters_for(raw.config & !selector::CONTROL);
        }
        event
    }

    /// Like [`Self::constrained`], for a cache event or one of the kernel's aliases. Those work
    /// without the vendor's table, so they need its limits without it too.
    pub(super) fn with_own_limits(&self, code: Code) -> Event {
        use Microarch::*;
        let mut event = self.constrained(code);
        let unlisted = self.microarch().filter(|_| self.table.0.is_empty());
        let (Some(design), Some(raw), Code::Cache(_) | Code::Raw(_)) =
            (unlisted, self.raw(&event), code)
        else {
            return event;
        };
        let general = match (design, raw.config & selector::EVENT) {
            (Nehalem | Westmere, 0x40..=0x51) => 0b11,
            (Nehalem, 0xb7) => 0b100,
            (Westmere, 0xb7) if self.name() == Some("westmereex") => 0b100,
            (SandyBridge | IvyBridge | Haswell | Broadwell | Skylake, 1..) => 0xf,
            (SunnyCove | GoldenCove | RedwoodCove, 0x01..=0x3b | 0x3d..=0x8f | 0xb7 | 0xd0) => 0xf,
            (LionCove | CougarCove | CoyoteCove, 0xd0) => 0xf,
            _ => u32::MAX,
        };
        event.counters = CounterSet::from_masks(general, u16::MAX);
        event
    }

    /// `Ok(None)` for a name that is unknown.
    pub(super) fn built_in(&self, name: &str) -> Result<Option<Event>, Problem> {
        let is_named = |known: &str| known.eq_ignore_ascii_case(name);
        if let Some(code) = named_kernel_event(name).or_else(|| Cache::named(name).map(Code::Cache))
        {
            return Ok(Some(self.with_own_limits(code)));
        }
        let listed =
            architectural::events(self.processor.architectural_events).chain(self.aliases());
        for (known, code) in listed {
            if is_named(known) {
                return Ok(Some(self.with_own_limits(code.ok_or(Problem::NoRawCode)?)));
            }
        }
        let raw = raw_code(name)?.map(|config| self.constrained(Code::Raw(Raw::new(config))));
        match (raw, self.arm_core()) {
            (None, Some(core)) => core.event(name),
            _ => Ok(raw.or_else(|| self.table.find(name))),
        }
    }
}

/// `r1085` or `r0x1085`.
fn raw_code(name: &str) -> Result<Option<u64>, Problem> {
    let Some(digits) = name.strip_prefix("r0x").or_else(|| name.strip_prefix('r')) else {
        return Ok(None);
    };
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(None);
    }
    u64::from_str_radix(digits, 16).map(Some).map_err(|_| Problem::OutOfRange { max: u64::MAX })
}

struct CatalogFormat<'a> {
    catalog: &'a Catalog,
    loaded: &'a dyn Fn(&str) -> Option<Event>,
}

impl Format for CatalogFormat<'_> {
    fn is_named(&self, name: &str) -> bool {
        CorePmu::from_name(name).is_some()
            || KERNEL_PMUS.contains(&name)
            || self.catalog.arm_core().is_some() && ArmCore::is_pmu_name(name)
    }

    fn field(&self, name: &str) -> Option<Field> {
        match self.catalog.arm_core() {
            Some(_) => ArmCore::field(name),
            None => self.catalog.field(name),
        }
    }

    fn event(&self, name: &str) -> Result<Option<Event>, EventError> {
        let built_in = || self.catalog.built_in(name).map_err(|why| EventError::new(why, name, 0));
        (self.loaded)(name).map_or_else(built_in, |event| Ok(Some(event)))
    }

    fn config(&self, event: &Event) -> Option<[u64; 4]> {
        self.catalog.raw(event).map(|raw| [raw.config, raw.config1, 0, 0])
    }

    fn with_config(&self, event: Option<Event>, [config, config1, ..]: [u64; 4]) -> Event {
        let code = Code::Raw(Raw { config, config1 });
        let mut event = event.unwrap_or(Event::new(Code::Raw(Raw::new(0))));
        if self.catalog.raw(&event).is_none_or(|before| before.config != config) {
            event.counters = self.catalog.constrained(code).counters;
        }
        Event { code, ..event }
    }
}
