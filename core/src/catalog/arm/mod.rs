//! Arm's cores, whose counters are those of the PMUv3 architecture.
//!
//! Only the feature `arm64` links them. A catalog then has one more field, and without the feature
//! [`Catalog::arm_core`] is a constant `None`, so x86 firmware keeps none of this code.

mod designs;

use core::fmt;

pub(crate) use designs::Topdown;
use designs::{ARCHITECTURE, DESIGNS, Design};

use super::table::Table;
use super::{Catalog, Name};
use crate::event::cache::{BRANCH, DTLB, ITLB, L1D, L1I, LLC};
use crate::event::{Code, Event, Field, Generic, Problem, Raw};
use crate::{Counter, CounterSet};

/// A catalog's Arm core, in an array that is empty without the feature.
pub(super) type Slot = [Option<ArmCore>; cfg!(feature = "arm64") as usize];

/// PMCCNTR_EL0.
pub(crate) const CYCLE_COUNTER: Counter = Counter::Fixed(0);
pub(crate) const CPU_CYCLES: u64 = 0x11;
/// The bits of `config` that select the event.
pub(crate) const EVENT: u64 = 0xffff;
/// The bit of `config1` that asks Linux for a counter of 64 bits.
pub(crate) const LONG: u64 = 1;

/// The bits of a MIDR that hold the variant and the revision.
const VERSION: u32 = 0xf << 20 | 0xf;
/// Apple's cores have a PMU of their own, with other codes.
const APPLE: u32 = 0x61;

/// Generic and cache events, each with the events that Linux may count for it, best first. The
/// pairs are those of `armv8_pmuv3_perf_map` and its cache map.
const KERNEL_EVENTS: [(Code, &[&str]); 21] = [
    (Code::Generic(Generic::Cycles), &["cpu_cycles"]),
    (Code::Generic(Generic::Instructions), &["inst_retired"]),
    (Code::Generic(Generic::CacheReferences), &["l1d_cache"]),
    (Code::Generic(Generic::CacheMisses), &["l1d_cache_refill"]),
    (Code::Generic(Generic::Branches), &["br_retired", "pc_write_retired"]),
    (Code::Generic(Generic::BranchMisses), &["br_mis_pred"]),
    (Code::Generic(Generic::BusCycles), &["bus_cycles"]),
    (Code::Generic(Generic::StalledCyclesFrontend), &["stall_frontend"]),
    (Code::Generic(Generic::StalledCyclesBackend), &["stall_backend"]),
    (Code::Cache(L1D), &["l1d_cache"]),
    (Code::Cache(L1D.misses()), &["l1d_cache_refill"]),
    (Code::Cache(L1I), &["l1i_cache"]),
    (Code::Cache(L1I.misses()), &["l1i_cache_refill"]),
    (Code::Cache(LLC), &["ll_cache_rd"]),
    (Code::Cache(LLC.misses()), &["ll_cache_miss_rd"]),
    (Code::Cache(DTLB), &["l1d_tlb"]),
    (Code::Cache(DTLB.misses()), &["l1d_tlb_refill"]),
    (Code::Cache(ITLB), &["l1i_tlb"]),
    (Code::Cache(ITLB.misses()), &["l1i_tlb_refill"]),
    (Code::Cache(BRANCH), &["br_pred"]),
    (Code::Cache(BRANCH.misses()), &["br_mis_pred"]),
];

/// An Arm core design, with its revision if a MIDR gave one. [`Catalog::arm_core`] has it.
///
/// `Display` gives the MIDR or the name, as [`Catalog::arm`] takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArmCore {
    design: &'static Design,
    midr: Option<u32>,
}

impl ArmCore {
    /// The name of the catalog that has all of the architecture's events, and no core's own.
    pub const ARCHITECTURE: &str = ARCHITECTURE.name;

    /// The names of the catalogs: each design's, then the architecture's.
    pub fn names() -> impl Iterator<Item = &'static str> {
        designs().map(|design| design.name)
    }

    fn find(cpu: &str) -> Option<Self> {
        let Some(digits) = cpu.strip_prefix("0x").or_else(|| cpu.strip_prefix("0X")) else {
            let design = designs().find(|design| design.name.eq_ignore_ascii_case(cpu))?;
            return Some(Self { design, midr: None });
        };
        let midr = u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
        let design = designs().find(|design| design.midrs.contains(&(midr & !VERSION)));
        let has_pmuv3 = !matches!(midr >> 24, 0 | APPLE);
        has_pmuv3.then_some(Self { design: design.unwrap_or(&ARCHITECTURE), midr: Some(midr) })
    }

    /// `None` for a MIDR that no catalog covers.
    pub(super) fn name(self) -> Option<&'static str> {
        (self.is_known() || self.midr.is_none()).then_some(self.design.name)
    }

    /// Whether the catalog lists the events of this design, and not all of the architecture's.
    pub fn is_known(self) -> bool {
        !self.design.midrs.is_empty()
    }

    /// For each part number of the design, the lowest and the highest MIDR that it can have.
    pub fn midrs(self) -> impl Iterator<Item = u32> {
        self.design.midrs.iter().flat_map(|&midr| [midr, midr | VERSION])
    }

    /// The variant and the revision, which are 0 and 3 in r0p3.
    pub fn revision(self) -> Option<(u8, u8)> {
        self.midr.map(|midr| ((midr >> 20 & 0xf) as u8, (midr & 0xf) as u8))
    }

    /// The top-down slots in a cycle: a formula's `#slots`.
    pub fn slots(self) -> Option<u8> {
        self.design.slots
    }

    pub(crate) fn topdown(self) -> Option<Topdown> {
        self.design.topdown
    }

    /// Whether its event counters have 64 bits. Otherwise Linux chains two for a `long` event.
    pub(crate) fn has_long_counters(self) -> bool {
        self.design.has_long_counters
    }

    /// Whether the PMCEID registers have a bit that says if a core implements this event.
    pub const fn is_enumerated(code: u64) -> bool {
        matches!(code, 0..0x40 | 0x4000..0x4040)
    }

    /// The architecture's name for an event number.
    pub fn architectural_name(code: u64) -> Option<Name> {
        let is_it = |event: Event| event.code == Code::Raw(Raw::new(code));
        let mut events = Table(ARCHITECTURE.events).entries();
        events.find(|(_, row)| row.event().is_some_and(is_it)).map(|(name, _)| name)
    }

    /// The events that Linux may count for a generic or cache event, best first, as sysfs names them.
    pub fn kernel_names(code: Code) -> &'static [&'static str] {
        KERNEL_EVENTS.iter().find(|(known, _)| *known == code).map_or(&[], |(_, names)| names)
    }

    /// The code that the core counts for a hardware event.
    pub(crate) fn code(self, code: Code) -> Option<Raw> {
        let mut listed = Self::kernel_names(code).iter();
        let listed = listed.find_map(|name| Table(self.design.events).find(name));
        match listed.map_or(code, |event| event.code) {
            Code::Raw(raw) => Some(raw),
            _ => None,
        }
    }

    /// The event of that name. One of the architecture's that this design lacks is an error, since
    /// its code would open and read 0.
    pub(super) fn event(self, name: &str) -> Result<Option<Event>, Problem> {
        match Table(self.design.events).find(name) {
            None if Table(ARCHITECTURE.events).find(name).is_some() => Err(Problem::NoRawCode),
            listed => Ok(listed),
        }
    }

    /// The terms that every version of Linux's driver has.
    pub(super) fn field(name: &str) -> Option<Field> {
        let (word, mask) = match name {
            "config" => (0, u64::MAX),
            "config1" => (1, u64::MAX),
            "event" => (0, EVENT),
            "long" => (1, LONG),
            _ => return None,
        };
        Some(Field { word, mask })
    }

    /// Whether Linux names a PMUv3 so, as in `armv8_pmuv3_0` or `armv9_neoverse_n2`.
    pub fn is_pmu_name(name: &str) -> bool {
        let start = name.get(..6).unwrap_or_default();
        ["armv8_", "armv9_"].iter().any(|known| known.eq_ignore_ascii_case(start))
    }
}

fn designs() -> impl Iterator<Item = &'static Design> {
    DESIGNS.iter().chain([&ARCHITECTURE]).filter(|_| cfg!(feature = "arm64"))
}

fn counters(general: u8) -> CounterSet {
    CounterSet::from_iter((0..general).map(Counter::General)) | CYCLE_COUNTER
}

impl fmt::Display for ArmCore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.midr {
            Some(midr) => write!(f, "{midr:#x}"),
            None => f.write_str(self.design.name),
        }
    }
}

impl Catalog {
    /// The catalog of an Arm core, by one of the [names](ArmCore::names) in any case, or by a MIDR.
    /// A MIDR that no catalog covers gets the architecture's events. It needs the feature `arm64`.
    ///
    /// ```
    /// use truecount_core::catalog::Catalog;
    ///
    /// # #[cfg(feature = "arm64")] {
    /// let core = Catalog::arm("0x410fd493").unwrap();
    /// assert_eq!(core.name(), Some("neoverse-n2"));
    /// assert_eq!(core.raw(&core.event("stall_slot:u").unwrap()).unwrap().config, 0x3f);
    /// # }
    /// ```
    pub fn arm(cpu: &str) -> Option<Self> {
        let core = ArmCore::find(cpu)?;
        let (table, counters) = (Table(core.design.events), counters(core.design.counters));
        let mut catalog = Self { table, counters, ..Self::PORTABLE };
        *catalog.arm.first_mut()? = Some(core);
        Some(catalog)
    }

    /// The core, if this is an [Arm catalog](Self::arm).
    #[inline(always)]
    pub fn arm_core(&self) -> Option<ArmCore> {
        self.arm.first().copied().flatten()
    }

    /// The same Arm catalog with another number of event counters. Some designs leave that number
    /// to the chip's maker, and a hypervisor may keep some for itself.
    #[must_use]
    pub fn with_event_counters(self, general: u8) -> Self {
        if self.arm_core().is_some() { Self { counters: counters(general), ..self } } else { self }
    }
}
