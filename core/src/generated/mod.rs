//! What generated tables are made of.
//!
//! A vendor's code means something else on another processor, or nothing. So a generated event is
//! a [`Code::Generated`](crate::event::Code::Generated), with an [`Encoding`] for each set of [`Cores`] that it was generated for.
//! An adapter takes the one for its [`Processor`], and without one the count is
//! [`Absence::OtherProcessor`](crate::Absence::OtherProcessor).
//!
//! Rust gets these as constants, and C as the bytes that [`packed`] reads.

pub mod packed;

use core::ops::RangeInclusive;

use crate::CounterSet;
use crate::cpu::Vendor;
use crate::event::{CorePmu, Raw};

/// The model and core type that counts come from. [`Catalog::processor`](crate::catalog::Catalog::processor) gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Processor {
    pub(crate) vendor: Vendor,
    pub(crate) family: u16,
    pub(crate) model: u8,
    pub(crate) stepping: u8,
    pub(crate) pmu: CorePmu,
    /// Bit n is set if the core has Intel's architectural event n.
    pub(crate) architectural_events: u16,
}

impl Processor {
    /// Whether it is in any of the sets.
    pub fn is_among(&self, sets: &[Cores]) -> bool {
        sets.iter().any(|cores| cores.contain(self))
    }
}

/// A set of cores. It goes by CPUID, so that it needs no catalog.
///
/// Its eight bytes are a kind, a core type, a family, a first and a last model, and a bit for each
/// stepping. Saved tables hold them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct Cores {
    kind: u8,
    pmu: u8,
    family: [u8; 2],
    models: [u8; 2],
    steppings: [u8; 2],
}

/// The kinds of [`Cores`] that are not a vendor's models.
const EVERY_CORE: u8 = 0x80;
const WITH_ARCHITECTURAL_EVENT: u8 = 0x81;

const fn vendor_number(vendor: Vendor) -> u8 {
    match vendor {
        Vendor::Intel => 0,
        Vendor::Amd => 1,
        Vendor::Other => 2,
    }
}

const fn pmu_number(pmu: CorePmu) -> u8 {
    match pmu {
        CorePmu::Cpu => 0,
        CorePmu::Core => 1,
        CorePmu::Atom => 2,
        CorePmu::LowPower => 3,
    }
}

impl Cores {
    /// Every core.
    pub const ALL: Self = Self::from_bytes([EVERY_CORE, 0, 0, 0, 0, 0, 0, 0]);

    /// One core type of a range of models. `steppings` has a bit for each.
    pub const fn models(
        vendor: Vendor,
        family: u16,
        models: RangeInclusive<u8>,
        steppings: u16,
        pmu: CorePmu,
    ) -> Self {
        Self {
            kind: vendor_number(vendor),
            pmu: pmu_number(pmu),
            family: family.to_le_bytes(),
            models: [*models.start(), *models.end()],
            steppings: steppings.to_le_bytes(),
        }
    }

    /// Every core whose CPUID enumerates Intel's architectural event of that number.
    pub const fn with_architectural_event(number: u8) -> Self {
        Self::from_bytes([WITH_ARCHITECTURAL_EVENT, 0, 0, 0, number, number, 0, 0])
    }

    /// The set with these bytes.
    pub const fn from_bytes([kind, pmu, a, b, c, d, e, f]: [u8; 8]) -> Self {
        Self { kind, pmu, family: [a, b], models: [c, d], steppings: [e, f] }
    }

    /// The bytes of the set.
    pub fn to_bytes(self) -> [u8; 8] {
        bytemuck::cast(self)
    }

    fn contain(&self, core: &Processor) -> bool {
        let [first, last] = self.models;
        match self.kind {
            EVERY_CORE => true,
            WITH_ARCHITECTURAL_EVENT => core.architectural_events >> (first & 15) & 1 == 1,
            vendor => {
                (vendor, self.pmu) == (vendor_number(core.vendor), pmu_number(core.pmu))
                    && self.family == core.family.to_le_bytes()
                    && (first..=last).contains(&core.model)
                    && u16::from_le_bytes(self.steppings) >> (core.stepping & 15) & 1 == 1
            }
        }
    }
}

/// How some cores count an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Encoding {
    /// The cores.
    pub cores: &'static [Cores],
    /// Their code.
    pub raw: Raw,
    /// The counters that the vendor allows there.
    pub counters: CounterSet,
}
