//! The events of one core type: their names, codes and counters.
//!
//! Each vendor catalog is a cargo feature, named as in perf's tree (`haswell`, `amdzen4`), and
//! `all-catalogs` enables them all. Without its feature, a core lacks only the vendor's event
//! names: it still has generic, cache, architectural and raw events. The feature `arm64` adds
//! [Arm's cores](Catalog::arm).

mod architectural;
pub(crate) mod arm;
mod errata;
pub(crate) mod facts;
mod index;
mod microarch;
mod resolve;
pub(crate) mod selector;
mod table;
#[rustfmt::skip]
mod tables;
#[cfg(all(test, feature = "all-catalogs"))]
mod tests;

pub(crate) use architectural::FIXED_EQUIVALENTS;
pub use architectural::architectural_event;
pub use arm::ArmCore;
pub use facts::{ExtraRegister, Quirk};
pub(crate) use index::{Core, may_use_extra_register};
pub use microarch::Microarch;
pub use table::Name;

use core::fmt;

use crate::cpu::{CoreType, Cpu, Feature, Identity, Vendor};
use crate::event::cache::ITLB;
use crate::event::{Cache, Code, CorePmu, Event, Generic, Raw, kernel_events};
use crate::generated::{Cores, Encoding, Processor};
use crate::{Counter, CounterSet};
use facts::{Facts, Tsx};
use index::{Models, VendorCatalog};
use table::Table;

/// What one core type can count. It is small, and cheap to copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Catalog {
    pub(crate) core: Option<&'static Core>,
    pub(crate) facts: Option<&'static Facts>,
    pub(crate) extra_registers: &'static [ExtraRegister],
    table: Table,
    pub(crate) processor: Processor,
    counters: CounterSet,
    any_thread: bool,
    wide_selector: bool,
    tsx: bool,
    arm: arm::Slot,
}

const NETBURST_FAMILY: u16 = 15;
pub(crate) const ZEN_FAMILY: u16 = 0x17;

impl Catalog {
    /// The catalog of an unknown CPU. It has Linux's generic events and raw codes, but
    /// knows no encodings and no counters.
    pub const PORTABLE: Self = Self::portable(CorePmu::Cpu);

    /// [`Self::PORTABLE`] for one core type of an unknown hybrid CPU.
    pub const fn portable(pmu: CorePmu) -> Self {
        let (vendor, architectural_events) = (Vendor::Other, 0);
        Self {
            core: None,
            facts: None,
            extra_registers: &[],
            table: Table(""),
            processor: Processor {
                vendor,
                family: 0,
                model: 0,
                stepping: 0,
                pmu,
                architectural_events,
            },
            counters: CounterSet::EMPTY,
            any_thread: true,
            wide_selector: true,
            tsx: true,
            arm: [None; _],
        }
    }

    /// The catalog of an identity that no vendor catalog covers: the vendor's architectural events,
    /// and the counters that every recent processor has.
    pub fn architectural(identity: &Identity) -> Self {
        let oldest = match identity.vendor() {
            Vendor::Amd => Microarch::Zen1.facts(),
            _ => Microarch::Nehalem.facts(),
        };
        let processor = processor_of(identity, CorePmu::Cpu, oldest.architectural_events);
        Self { processor, counters: oldest.counters, ..Self::PORTABLE }
    }

    /// The catalog of a real core, with the counters and features that its CPUID gives.
    ///
    /// An unknown core has no [name](Self::name), but has the architectural events.
    pub fn for_cpu(cpu: &Cpu) -> Self {
        Self::minimal(cpu).with_names()
    }

    /// As much of [`Self::for_cpu`] as generic events and plain raw codes need. A program that
    /// calls neither [`Self::with_codes`] nor [`Self::with_names`] links none of the rest.
    pub fn minimal(cpu: &Cpu) -> Self {
        let core = Core::of(cpu);
        let unknown_pmu = match cpu.core_type().filter(|_| cpu.has(Feature::Hybrid)) {
            Some(CoreType::Core) => CorePmu::Core,
            Some(CoreType::Atom) => CorePmu::Atom,
            None => CorePmu::Cpu,
        };
        let pmu = core.map_or(unknown_pmu, |core| core.pmu);
        Self {
            core,
            processor: processor_of(&cpu.identity(), pmu, cpu.architectural_events()),
            counters: cpu.counters(),
            any_thread: cpu.has(Feature::AnyThread),
            wide_selector: cpu.has(Feature::Umask2),
            tsx: cpu.has(Feature::Hle) || cpu.has(Feature::Rtm),
            ..Self::PORTABLE
        }
    }

    /// Adds all but the vendor's event names to a [minimal](Self::minimal) catalog: the codes of
    /// cache events, the extra MSRs and the kernel's aliases. That is enough to schedule any event.
    #[must_use]
    pub fn with_codes(self) -> Self {
        let facts = self.core.and_then(Core::facts);
        let extra_registers = facts.map_or(self.extra_registers, |facts| facts.extra_registers);
        Self { facts, extra_registers, ..self }
    }

    /// Adds the vendor's event names too, if that catalog's feature is on.
    #[must_use]
    pub fn with_names(self) -> Self {
        Self { table: self.core.map_or(self.table, Core::table), ..self.with_codes() }
    }

    /// The same catalog, with these extra MSRs if the core is unknown. A known one keeps its own.
    #[must_use]
    pub fn with_extra_registers(self, extra_registers: &'static [ExtraRegister]) -> Self {
        if self.core.is_some() { self } else { Self { extra_registers, ..self } }
    }

    /// One catalog for each core type in the x86 processors of that name, in any case; none for
    /// an unknown name. Counters are those of a typical part with SMT on.
    pub fn named(name: &str) -> impl Iterator<Item = Self> + use<> {
        let name = Self::names().find(|known| known.eq_ignore_ascii_case(name));
        Core::all().filter(move |core| Some(core.name()) == name).filter_map(Self::typical)
    }

    fn typical(core: &'static Core) -> Option<Self> {
        let facts = core.facts()?;
        let &Models(vendor, family, model, _, steppings) = core.models().first()?;
        let processor = Processor {
            vendor,
            family: family.into(),
            model,
            stepping: steppings.trailing_zeros() as u8,
            pmu: core.pmu,
            architectural_events: facts.architectural_events,
        };
        let catalog = Self {
            core: Some(core),
            processor,
            counters: facts.counters,
            any_thread: facts.any_thread,
            wide_selector: facts.wide_selector,
            // Hybrid processors have no TSX, though the design of their P-cores does.
            tsx: facts.tsx.is_some() && core.pmu == CorePmu::Cpu,
            ..Self::PORTABLE
        };
        Some(catalog.with_names())
    }

    /// The name of a processor's catalog. It is `None` if the identity lacks a stepping that
    /// matters, as between Skylake and Cascade Lake servers.
    pub fn name_for(identity: &Identity) -> Option<&'static str> {
        Core::of_model(identity, 0).map(Core::name)
    }

    /// The names of all x86 catalogs, whether or not their features are on.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Core::all().filter(|core| matches!(core.pmu, CorePmu::Cpu | CorePmu::Core)).map(Core::name)
    }

    /// The vendor catalog's name in perf's tree, or `None` where the core is unknown.
    pub fn name(&self) -> Option<&'static str> {
        self.core.map(Core::name).or(self.arm_core().and_then(ArmCore::name))
    }

    /// The design of an x86 core, where it is known.
    pub fn microarch(&self) -> Option<Microarch> {
        self.core.map(|core| core.microarch)
    }

    /// Linux's name for this core type's PMU.
    pub fn pmu(&self) -> CorePmu {
        self.processor.pmu
    }

    /// The core's model and type. For a [named](Self::named) catalog it is the first model.
    pub fn processor(&self) -> Processor {
        self.processor
    }

    /// The cores that this catalog is for: those of the vendor's catalog, or else this one model's.
    pub fn cores(&self) -> impl Iterator<Item = Cores> + use<> {
        let Processor { vendor, family, model, pmu, .. } = self.processor;
        let own = Cores::models(vendor, family, model..=model, u16::MAX, pmu);
        let listed = self.core.map_or(&[][..], Core::models).iter();
        let listed = listed.map(move |&Models(vendor, family, first, last, steppings)| {
            Cores::models(vendor, family.into(), first..=last, steppings, pmu)
        });
        listed.chain(self.core.is_none().then_some(own))
    }

    /// The core's counters.
    pub fn counters(&self) -> CounterSet {
        self.counters
    }

    /// The latency of a 64-bit multiply on an x86 core, in cycles.
    pub fn multiply_latency(&self) -> u8 {
        // Other cores without a catalog take 3 to 6 cycles.
        let unknown =
            if (self.processor.vendor, self.processor.family) == (Vendor::Intel, NETBURST_FAMILY) {
                10
            } else {
                5
            };
        self.facts.map_or(unknown, |facts| facts.multiply_latency)
    }

    /// How many physically contiguous 4 KiB pages one TLB entry of an x86 core can cover.
    pub fn pages_per_tlb_entry(&self) -> usize {
        let unknown = if self.processor.vendor == Vendor::Amd && self.processor.family >= ZEN_FAMILY
        {
            8
        } else {
            1
        };
        self.facts.map_or(unknown, |facts| facts.pages_per_tlb_entry.into())
    }

    /// The smallest and the largest L2 cache of the design, in KiB. CPUID is no guide to that,
    /// since hypervisors make its cache leaves up.
    pub fn l2_kib(&self) -> Option<(u16, u16)> {
        self.facts.map(|facts| facts.l2_kib)
    }

    /// The most top-down slots that the design has in a cycle.
    pub fn slots_per_cycle(&self) -> Option<u8> {
        self.facts.map(|facts| facts.width)
    }

    /// The event with the spec `group.name`, such as `arch.llc_misses`.
    pub fn lookup(&self, group: &str, name: &str) -> Option<Event> {
        let mut spec = heapless::String::<128, u8>::new();
        [group, ".", name].into_iter().try_for_each(|part| spec.push_str(part)).ok()?;
        // This avoids `event`, so that firmware does not link the spec parser.
        Some(Event { pmu: self.pmu(), ..self.built_in(&spec).ok()?? })
    }

    /// This core's raw code for a hardware event, if it has one.
    pub fn raw(&self, event: &Event) -> Option<Raw> {
        if let Some(core) = self.arm_core() {
            // The kernel's version decides which of Arm's events counts branches.
            return core.code(event.code).filter(|_| ArmCore::kernel_names(event.code).len() < 2);
        }
        match event.code {
            Code::Raw(raw) => Some(raw),
            Code::Generic(generic) => self.generic_code(generic),
            Code::Cache(cache) => {
                self.facts?.caches.iter().copied().flatten().find_map(|row| row.code(cache))
            }
            Code::Generated(encodings) => Some(self.encoding(encodings)?.raw),
            _ => None,
        }
    }

    pub(crate) fn generic_code(&self, generic: Generic) -> Option<Raw> {
        let shared = match self.processor.vendor {
            Vendor::Amd => architectural::amd_code(generic),
            _ if self.counters.is_empty() => None,
            _ => architectural::intel_code(generic, self.processor.architectural_events),
        };
        self.core.and_then(|core| core.code_of(generic)).or(shared).map(Raw::new)
    }

    /// The event with this core's code and counters in place of a [`Code::Generated`]. It is `None`
    /// if the event was generated for other processors only.
    pub fn select(&self, event: &Event) -> Option<Event> {
        let Code::Generated(encodings) = event.code else { return Some(*event) };
        let &Encoding { raw, counters, .. } = self.encoding(encodings)?;
        Some(Event { code: Code::Raw(raw), counters: counters & event.counters, ..*event })
    }

    pub(crate) fn encoding<'e>(&self, encodings: &'e [Encoding]) -> Option<&'e Encoding> {
        encodings.iter().find(|encoding| self.processor.is_among(encoding.cores))
    }

    /// The architectural code for an event that has the pseudo-code of a fixed top-down counter.
    ///
    /// Linux 6.12 does not know those pseudo-codes on Skymont. It writes them to a general counter,
    /// which then stays at 0. Every version puts the architectural code on the right counter.
    pub fn architectural_equivalent(&self, event: &Event) -> Option<Raw> {
        const FIRST_TOP_DOWN_COUNTER: u8 = 4;
        let Code::Raw(raw) = event.code else { return None };
        // A hypervisor may hide fixed counters that the design has.
        let counters = self.facts.map_or(self.counters, |facts| facts.counters | self.counters);
        let (equivalent, _) = FIXED_EQUIVALENTS.into_iter().find(|&(_, index)| {
            index >= FIRST_TOP_DOWN_COUNTER
                && raw.config & 0xffff == u64::from(index + 1) << 8
                && counters.contains(Counter::Fixed(index))
        })?;
        Some(Raw { config: raw.config & !0xffff | u64::from(equivalent), ..raw })
    }

    /// A normal form for comparing and hashing, not for measuring. Two events count the same thing
    /// on this core if their canonical forms are equal.
    pub fn canonical(&self, event: &Event) -> Event {
        let raw = self.raw(event).map(|raw| Raw { config: raw.config & !selector::CONTROL, ..raw });
        let code = raw.map_or(event.code, Code::Raw);
        Event { modifiers: event.modifiers.counted(), pmu: event.pmu, ..Event::new(code) }
    }

    /// The events that measure what instruction-TLB misses cost, where the core has them.
    pub fn itlb_walks(&self) -> Option<ItlbWalks> {
        let (walker_cycles, walking_cycles, walks) = self.facts?.walks?.codes();
        let raw = |config| self.with_own_limits(Code::Raw(Raw::new(config)));
        Some(ItlbWalks {
            walker_cycles: raw(walker_cycles),
            walking_cycles: raw(walking_cycles),
            misses: walks.map_or_else(|| self.with_own_limits(Code::Cache(ITLB.misses())), raw),
        })
    }

    /// Every event that has a name here: the kernel's, the architectural ones, then the vendor's.
    /// On a known core, generic and cache events that it lacks are left out.
    pub fn events(&self) -> impl Iterator<Item = (Name, Event)> + use<> {
        let catalog = *self;
        let kernel = kernel_events().map(|(code, name)| (Name::of(name), Some(code)));
        let caches = Cache::all().map(|cache| (Name::of(cache), Some(Code::Cache(cache))));
        let aliases = self.aliases().filter(move |&alias| {
            catalog.aliases().find(|earlier| earlier.0 == alias.0) == Some(alias)
        });
        let named = architectural::events(self.processor.architectural_events).chain(aliases);
        let named = named.filter(move |_| catalog.arm_core().is_none());
        let common = kernel
            .chain(caches)
            .chain(named.map(|(name, code)| (Name::of(name), code)))
            .filter_map(move |(name, code)| Some((name?, catalog.with_own_limits(code?))))
            .filter(move |(_, event)| match catalog.arm_core() {
                _ if !event.is_hardware() => true,
                Some(core) => core.code(event.code).is_some(),
                None => catalog.core.is_none() || catalog.raw(event).is_some(),
            });
        let vendor = self.table.entries().filter_map(move |(name, row)| {
            Some((name, Event { pmu: catalog.pmu(), ..row.event()? }))
        });
        common.chain(vendor)
    }

    /// The kernel's aliases. The first of a name wins, and TSX aliases have no code if TSX is off.
    fn aliases(&self) -> impl Iterator<Item = (&'static str, Option<Code>)> + use<> {
        let tsx = |facts: &Facts| facts.tsx.map_or(&[][..], Tsx::aliases);
        let lists = self.facts.map(|facts| [(facts.aliases, true), (tsx(facts), self.tsx)]);
        lists.into_iter().flatten().flat_map(|(lists, present)| {
            let aliases = lists.iter().copied().flatten();
            aliases.map(move |&(name, raw)| (name, present.then_some(Code::Raw(raw))))
        })
    }
}

fn processor_of(identity: &Identity, pmu: CorePmu, architectural_events: u16) -> Processor {
    let (vendor, family, model) = (identity.vendor(), identity.family(), identity.model());
    let stepping = identity.stepping().unwrap_or(0);
    Processor { vendor, family, model, stepping, pmu, architectural_events }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Catalog");
        fields
            .field("name", &self.name())
            .field("pmu", &self.pmu())
            .field("counters", &self.counters);
        fields.finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Catalog {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{} {}", self.name(), self.pmu());
    }
}

/// The events of instruction page walks. Up to Broadwell, both cycle counts are the same event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct ItlbWalks {
    /// Cycles summed over all walkers. Divide by `misses` for the cost of a miss.
    pub walker_cycles: Event,
    /// Cycles in which any walker is busy. Divide by `cycles` for the fraction of time.
    pub walking_cycles: Event,
    /// Misses that led to a walk.
    pub misses: Event,
}
