//! Events, and the event specs that name them.
//!
//! A [`Spec`] is a parsed event spec, of which only the syntax has been checked.
//! [`Catalog::resolve`](crate::catalog::Catalog::resolve) turns it into an [`Event`] for one CPU.

mod breakpoint;
pub(crate) mod cache;
mod error;
mod kernel;
mod modifiers;
mod spec;
mod terms;

pub use breakpoint::{Access, Breakpoint};
pub use cache::Cache;
pub use error::EventError;
pub(crate) use error::Problem;
pub use kernel::{Generic, Software, Tool};
pub(crate) use kernel::{kernel_events, named_kernel_event};
pub use modifiers::{Modifiers, Ring};
pub use spec::{Spec, Term};
pub use terms::{Field, Format};

use core::fmt;

use crate::generated::Encoding;
use crate::{Counter, CounterSet};

/// Something to count, and the conditions under which to count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Event {
    /// What is counted.
    pub code: Code,
    /// In which rings, and how precisely.
    pub modifiers: Modifiers,
    /// The core type whose code this is.
    pub pmu: CorePmu,
    /// The counters that both the vendor and the caller allow. The scheduler may allow fewer.
    pub counters: CounterSet,
    /// Whether the vendor lists it as a precise event.
    pub precision: Precision,
}

impl Event {
    /// An event with no modifiers, on any counter.
    ///
    /// A catalog's events also know which counters the vendor allows, so prefer those.
    pub const fn new(code: Code) -> Self {
        Self {
            code,
            modifiers: Modifiers::NONE,
            pmu: CorePmu::Cpu,
            counters: CounterSet::ALL,
            precision: Precision::Unstated,
        }
    }

    /// The same event, counted in that ring alone.
    pub const fn in_ring(mut self, ring: Ring) -> Self {
        self.modifiers = self.modifiers.only(ring);
        self
    }

    /// The same event, restricted to that counter.
    pub fn only_on(mut self, counter: Counter) -> Self {
        self.counters = self.counters & counter;
        self
    }

    /// Whether it takes a counter of the core's PMU.
    pub const fn is_hardware(&self) -> bool {
        matches!(self.code, Code::Generic(_) | Code::Cache(_) | Code::Raw(_) | Code::Generated(_))
    }
}

/// What an event counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Code {
    /// A generic hardware event, whose raw code depends on the CPU.
    Generic(Generic),
    /// A generic cache or TLB event.
    Cache(Cache),
    /// A raw code of the core's PMU.
    Raw(Raw),
    /// The raw codes that a [generated table](crate::generated) has for its processors.
    /// [`Catalog::select`](crate::catalog::Catalog::select) picks one.
    Generated(&'static [Encoding]),
    /// An event that the kernel counts.
    Software(Software),
    /// Hits of a debug register.
    Breakpoint(Breakpoint),
    /// A time that the measuring tool takes itself.
    Tool(Tool),
    /// An event of another PMU that Linux lists: an uncore box, a tracepoint, an MSR.
    Other {
        /// The PMU's type number.
        kind: u32,
        /// `config` to `config3`.
        config: [u64; 4],
    },
}

impl Code {
    /// perf_event's `type`, and `config` to `config3`. A [`Tool`] event has none, nor has a generated
    /// one until its code is selected.
    pub const fn attributes(&self) -> Option<(u32, [u64; 4])> {
        Some(match *self {
            Self::Generic(generic) => (0, [generic as u64, 0, 0, 0]),
            Self::Software(software) => (1, [software as u64, 0, 0, 0]),
            Self::Cache(cache) => (3, [cache.config(), 0, 0, 0]),
            Self::Raw(raw) => (4, [raw.config, raw.config1, 0, 0]),
            Self::Breakpoint(point) => (5, [0, point.address, point.length as u64, 0]),
            Self::Other { kind, config } => (kind, config),
            Self::Tool(_) | Self::Generated(_) => return None,
        })
    }
}

/// A core PMU's encoding of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Raw {
    /// On x86, the event's bits of IA32_PERFEVTSEL. Event 0 with umask n stands for fixed
    /// counter n - 1, and with umask 0x80 + n for byte n of PERF_METRICS, as in Linux.
    pub config: u64,
    /// The value of the event's extra MSR, if it has one.
    pub config1: u64,
}

impl Raw {
    /// A code that needs no extra MSR.
    pub const fn new(config: u64) -> Self {
        Self { config, config1: 0 }
    }
}

/// The event spec of the code, as in `r1085`.
impl fmt::Display for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { config, config1: 0 } => write!(f, "r{config:x}"),
            Self { config, config1 } => write!(f, "cpu/config=0x{config:x},config1=0x{config1:x}/"),
        }
    }
}

/// Linux's name for a core PMU. Hybrid CPUs have one for each core type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CorePmu {
    /// `cpu`: all cores are alike, or no core type was chosen.
    Cpu,
    /// `cpu_core`: performance cores.
    Core,
    /// `cpu_atom`: efficiency cores.
    Atom,
    /// `cpu_lowpower`: a second, older kind of efficiency core.
    LowPower,
}

impl CorePmu {
    /// The name in event specs and in sysfs.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Core => "cpu_core",
            Self::Atom => "cpu_atom",
            Self::LowPower => "cpu_lowpower",
        }
    }

    /// The PMU of that name, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        let all = [Self::Cpu, Self::Core, Self::Atom, Self::LowPower];
        all.into_iter().find(|pmu| pmu.name().eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for CorePmu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Whether an event can be sampled without skid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[doc(alias = "PEBS")]
pub enum Precision {
    /// The catalog does not say. From Ice Lake on, Linux's catalogs seldom do.
    Unstated,
    /// It can be sampled precisely.
    Able,
    /// It is only valid when sampled precisely.
    Required,
}
