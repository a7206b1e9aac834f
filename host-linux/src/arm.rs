//! Which core an Arm PMU belongs to, and which events it has. A code that a core lacks opens and
//! reads 0, so that has to be known before counting.

use itertools::Itertools;
use truecount_core::catalog::{ArmCore, Catalog};
use truecount_core::event::{Code, Event, Raw, Ring};

use crate::format::Origin;
use crate::{Machine, Plan, Pmu, ResolvedEvent};

/// Basic events that sysfs lists on every real core that has them. If one is missing, an emulator or
/// a hypervisor's filter stands between the kernel and the core.
const BASIC_EVENTS: [&str; 10] = [
    "inst_retired",
    "br_pred",
    "br_mis_pred",
    "exc_taken",
    "mem_access",
    "l1d_cache",
    "l1d_cache_refill",
    "l1d_tlb_refill",
    "l1i_cache_refill",
    "l1i_tlb_refill",
];

/// The last event of Armv8.1. Only the drivers that have `caps/slots` surely name all later ones.
const NAMED_BY_EVERY_DRIVER: u64 = 0x30;

/// PMCR_EL0.N has five bits.
const MAX_EVENT_COUNTERS: usize = 31;

const INST_RETIRED: Code = Code::Raw(Raw::new(0x8));

/// Whether a PMU has an event that a catalog names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Present,
    /// It is counted, but only a count other than 0 shows that it is there.
    Unconfirmed,
    Missing,
}

/// A raw code with no `origin` is the kernel's own, or the user typed it.
pub(crate) fn presence(
    pmu: &Pmu,
    catalog: &Catalog,
    code: Code,
    origin: Option<Origin>,
) -> Presence {
    match (origin, code.attributes()) {
        (Some(origin), Some((_, [number, ..]))) => of_named(pmu, catalog, number, origin),
        // The kernel would refuse it too, but a plan may count it by another event's equal code.
        _ if !ArmCore::kernel_names(code).is_empty() && pmu.alias_for(code).is_none() => {
            Presence::Missing
        }
        _ => Presence::Present,
    }
}

fn of_named(pmu: &Pmu, catalog: &Catalog, code: u64, origin: Origin) -> Presence {
    if !ArmCore::is_pmu_name(pmu.name()) {
        return Presence::Missing;
    }
    let events = pmu.events();
    let in_sysfs = |name: &str| events.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    if ArmCore::is_enumerated(code) {
        let would_be_named = code <= NAMED_BY_EVERY_DRIVER || pmu.capability("slots").is_some();
        match ArmCore::architectural_name(code) {
            Some(name) if in_sysfs(name.as_str()) => return Presence::Present,
            Some(_) if would_be_named => return Presence::Missing,
            Some(_) => return Presence::Unconfirmed,
            None => {}
        }
    }
    if origin == Origin::BuiltIn && !catalog.arm_core().is_some_and(ArmCore::is_known) {
        return Presence::Missing;
    }
    let mut expected = BASIC_EVENTS.into_iter().filter(|name| catalog.event(name).is_ok());
    if expected.all(in_sysfs) { Presence::Present } else { Presence::Unconfirmed }
}

/// The one catalog that all of them are, or else the architecture's.
pub(crate) fn in_common(catalogs: impl Iterator<Item = Catalog>) -> Option<Catalog> {
    match catalogs.dedup_by(|one, other| one.name() == other.name()).at_most_one() {
        Ok(only) => only,
        Err(_) => Catalog::arm(ArmCore::ARCHITECTURE),
    }
}

impl Machine {
    /// The catalog of its Arm PMUs. Where the core types differ, it has what is true of them all.
    pub(crate) fn arm_catalog(&self) -> Option<Catalog> {
        in_common(self.cores().filter_map(Pmu::arm_catalog).copied())
    }
}

impl Plan {
    /// A catalog for scheduling on the PMU of a live Arm event. It has as many event counters as the
    /// kernel gives, up to `wanted`. sysfs does not tell that number, so a group of that size is tried.
    pub(crate) fn with_real_counters(&self, like: &ResolvedEvent, wanted: usize) -> Catalog {
        let event = Event::new(INST_RETIRED).in_ring(Ring::User);
        let copy = ResolvedEvent { pmus: like.pmus.clone(), ..ResolvedEvent::new("", event) };
        let trial = Self::exact(&self.machine, vec![copy; wanted.min(MAX_EVENT_COUNTERS)]);
        let largest = trial.ok().and_then(|trial| trial.groups.iter().map(Vec::len).max());
        // The kernel may have generic events that the core's own list leaves out.
        let catalog = Catalog::arm(ArmCore::ARCHITECTURE).unwrap_or(*self.catalog(like));
        largest.map_or(catalog, |counters| catalog.with_event_counters(counters as u8))
    }
}
