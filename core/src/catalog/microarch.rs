//! The core designs, with one row of `Facts` for each, and the processors that they are in.
//!
//! A row that ends in `..` has its predecessor's value for every field that it does not state.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

use super::facts::{Quirk::*, *};
use crate::CounterSet;
use crate::event::Generic::*;

/// A core design, or several that have the same PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Microarch {
    /// Nehalem.
    Nehalem,
    /// Westmere.
    Westmere,
    /// Sandy Bridge and its server parts.
    SandyBridge,
    /// Ivy Bridge and its server parts.
    IvyBridge,
    /// Haswell.
    Haswell,
    /// Broadwell.
    Broadwell,
    /// Skylake to Comet Lake, and Cascade Lake.
    Skylake,
    /// Ice Lake, Tiger Lake and Rocket Lake.
    SunnyCove,
    /// Sapphire and Emerald Rapids, and the P-cores of Alder and Raptor Lake.
    GoldenCove,
    /// Granite Rapids, and Meteor Lake's P-cores.
    RedwoodCove,
    /// The P-cores of Lunar and Arrow Lake.
    LionCove,
    /// Panther Lake's P-cores.
    CougarCove,
    /// Nova Lake's P-cores.
    CoyoteCove,
    /// The first Atoms.
    Bonnell,
    /// Silvermont and Airmont.
    Silvermont,
    /// Xeon Phi.
    KnightsLanding,
    /// Goldmont.
    Goldmont,
    /// Goldmont Plus.
    GoldmontPlus,
    /// Elkhart Lake, Jasper Lake and Snow Ridge.
    Tremont,
    /// Alder Lake-N, and the E-cores of Alder and Raptor Lake.
    Gracemont,
    /// Sierra Forest, Grand Ridge, Meteor Lake's E-cores and Arrow Lake's low-power ones.
    Crestmont,
    /// The E-cores of Lunar and Arrow Lake.
    Skymont,
    /// Clearwater Forest, and Panther Lake's E-cores.
    Darkmont,
    /// Nova Lake's E-cores.
    ArcticWolf,
    /// Zen and Zen+.
    Zen1,
    /// Zen 2.
    Zen2,
    /// Zen 3.
    Zen3,
    /// Zen 4.
    Zen4,
    /// Zen 5.
    Zen5,
    /// Zen 6.
    Zen6,
}

impl Microarch {
    pub(super) const fn facts(self) -> &'static Facts {
        match self {
            Self::Nehalem => &NEHALEM,
            Self::Westmere => &WESTMERE,
            Self::SandyBridge => &SANDY_BRIDGE,
            Self::IvyBridge => &IVY_BRIDGE,
            Self::Haswell => &HASWELL,
            Self::Broadwell => &BROADWELL,
            Self::Skylake => &SKYLAKE,
            Self::SunnyCove => &SUNNY_COVE,
            Self::GoldenCove | Self::RedwoodCove => &GOLDEN_COVE,
            Self::LionCove => &LION_COVE,
            Self::CougarCove => &COUGAR_COVE,
            Self::CoyoteCove => &COYOTE_COVE,
            Self::Bonnell => &BONNELL,
            Self::Silvermont => &SILVERMONT,
            Self::KnightsLanding => &KNIGHTS_LANDING,
            Self::Goldmont => &GOLDMONT,
            Self::GoldmontPlus => &GOLDMONT_PLUS,
            Self::Tremont => &TREMONT,
            Self::Gracemont => &GRACEMONT,
            Self::Crestmont => &CRESTMONT,
            Self::Skymont => &SKYMONT,
            Self::Darkmont => &DARKMONT,
            Self::ArcticWolf => &ARCTIC_WOLF,
            Self::Zen1 => &ZEN1,
            Self::Zen2 | Self::Zen3 => &ZEN2,
            Self::Zen4 => &ZEN4,
            Self::Zen5 => &ZEN5,
            Self::Zen6 => &ZEN6,
        }
    }
}

/// The designs in a catalog's processors, P-cores first, and the first one's row where these
/// processors differ from the design. The generated index calls this at compile time.
pub(super) const fn designs_of(catalog: &str) -> (&'static [Microarch], Option<&'static Facts>) {
    use Microarch::*;
    match catalog.as_bytes() {
        b"nehalemep" | b"nehalemex" => (&[Nehalem], None),
        b"westmereep-dp" | b"westmereep-sp" | b"westmereex" => (&[Westmere], None),
        b"sandybridge" | b"jaketown" => (&[SandyBridge], None),
        b"ivybridge" | b"ivytown" => (&[IvyBridge], None),
        b"haswell" | b"haswellx" => (&[Haswell], None),
        b"broadwell" | b"broadwellde" | b"broadwellx" => (&[Broadwell], None),
        b"skylake" | b"skylakex" | b"cascadelakex" => (&[Skylake], None),
        b"icelake" | b"rocketlake" => (&[SunnyCove], None),
        b"icelakex" => (&[SunnyCove], Some(&ICE_LAKE_SERVER)),
        b"tigerlake" => (&[SunnyCove], Some(&TIGER_LAKE)),
        b"sapphirerapids" | b"emeraldrapids" => (&[GoldenCove], Some(&SAPPHIRE_RAPIDS)),
        b"graniterapids" => (&[RedwoodCove], Some(&SAPPHIRE_RAPIDS)),
        b"alderlake" => (&[GoldenCove, Gracemont], Some(&ALDER_LAKE)),
        b"meteorlake" => (&[RedwoodCove, Crestmont], None),
        b"lunarlake" => (&[LionCove, Skymont], None),
        b"arrowlake" => (&[LionCove, Skymont, Crestmont], Some(&ARROW_LAKE)),
        b"pantherlake" => (&[CougarCove, Darkmont], None),
        b"novalake" => (&[CoyoteCove, ArcticWolf], None),
        b"bonnell" => (&[Bonnell], None),
        b"silvermont" => (&[Silvermont], None),
        b"knightslanding" => (&[KnightsLanding], None),
        b"goldmont" => (&[Goldmont], None),
        b"goldmontplus" => (&[GoldmontPlus], None),
        b"elkhartlake" | b"snowridgex" => (&[Tremont], None),
        b"alderlaken" => (&[Gracemont], None),
        b"sierraforest" | b"grandridge" => (&[Crestmont], None),
        b"clearwaterforest" => (&[Darkmont], Some(&CLEARWATER_FOREST)),
        b"amdzen1" => (&[Zen1], None),
        b"amdzen2" => (&[Zen2], None),
        b"amdzen3" => (&[Zen3], None),
        b"amdzen4" => (&[Zen4], None),
        b"amdzen5" => (&[Zen5], None),
        b"amdzen6" => (&[Zen6], None),
        _ => panic!("add this catalog to `designs_of` in microarch.rs"),
    }
}

const NEHALEM: Facts = Facts {
    l2_kib: (256, 256),
    width: 4,
    counters: CounterSet::from_masks(0xf, 0x7),
    extra_registers: &[offcore_0(0x01b7, 0), latency(0x100b)],
    slot_shares: 0,
    architectural_events: 0x7f,
    any_thread: true,
    wide_selector: false,
    legacy_lbr_depth: 16,
    generic: &[NOTHING_ISSUED, (StalledCyclesBackend, cycles_without(0x3fb1))],
    caches: &[caches::NEHALEM, caches::WESTMERE],
    aliases: &[aliases::NEHALEM],
    tsx: None,
    walks: None,
    topdown: None,
    multiply_latency: 3,
    pages_per_tlb_entry: 1,
    quirks: &[ShortPeriod, StaleEventLogic],
};

const WESTMERE: Facts = Facts {
    extra_registers: &[offcore_0(0x01b7, 0), offcore_1(0x01bb, 0), latency(0x100b)],
    caches: &[caches::WESTMERE],
    walks: Some(Walks::Westmere),
    quirks: &[StaleEventLogic],
    ..NEHALEM
};

const SANDY_BRIDGE: Facts = Facts {
    extra_registers: &[offcore_0(0x01b7, 0), offcore_1(0x01bb, 0), latency(0x01cd)],
    generic: &[NOTHING_ISSUED, (StalledCyclesBackend, cycles_without(0x01b1))],
    caches: &[caches::SANDY_BRIDGE, caches::RETIRED],
    aliases: &[aliases::MEMORY, aliases::SLOT_USE],
    walks: Some(Walks::SandyBridge),
    topdown: Some(Topdown::SandyBridge),
    quirks: &[SiblingLeak],
    ..WESTMERE
};

const IVY_BRIDGE: Facts = Facts {
    generic: &[NOTHING_ISSUED],
    caches: &[caches::IVY_BRIDGE, caches::SANDY_BRIDGE, caches::RETIRED],
    topdown: Some(Topdown::IvyBridge),
    ..SANDY_BRIDGE
};

const HASWELL: Facts = Facts {
    generic: &[],
    caches: &[caches::HASWELL, caches::RETIRED],
    aliases: &[aliases::HASWELL_STORES, aliases::MEMORY, aliases::SLOT_USE],
    tsx: Some(Tsx::Haswell),
    walks: Some(Walks::Haswell),
    topdown: Some(Topdown::Haswell),
    quirks: &[SiblingLeak, InstructionPeriod, ShortPeriod, AbortRecordedTwice, BranchRecordSign],
    ..IVY_BRIDGE
};

const BROADWELL: Facts = Facts {
    caches: &[caches::BROADWELL, caches::HASWELL, caches::RETIRED],
    topdown: Some(Topdown::Broadwell),
    quirks: &[InstructionPeriod, WalkEventsFlagged, BranchRecordSign],
    ..HASWELL
};

const SKYLAKE: Facts = Facts {
    l2_kib: (256, 1024),
    extra_registers: &[
        offcore_0(0x01b7, 0),
        offcore_1(0x01bb, 0),
        latency(0x01cd),
        frontend(0x01c6),
    ],
    legacy_lbr_depth: 32,
    caches: &[caches::SKYLAKE_ITLB_HITS, caches::SKYLAKE, caches::RETIRED],
    tsx: Some(Tsx::Skylake),
    walks: Some(Walks::Skylake),
    topdown: Some(Topdown::Skylake),
    quirks: &[],
    ..BROADWELL
};

const SUNNY_COVE: Facts = Facts {
    l2_kib: (512, 1280),
    width: 5,
    counters: CounterSet::from_masks(0xff, 0xf),
    slot_shares: 4,
    architectural_events: 0xff,
    any_thread: false,
    caches: &[caches::SKYLAKE, caches::RETIRED],
    aliases: &[aliases::HASWELL_STORES, aliases::MEMORY, aliases::SLOTS],
    tsx: Some(Tsx::IceLake),
    topdown: Some(Topdown::SunnyCove),
    ..SKYLAKE
};

const TIGER_LAKE: Facts = Facts { tsx: Some(Tsx::TigerLake), ..SUNNY_COVE };
const ICE_LAKE_SERVER: Facts =
    Facts { caches: &[caches::ICE_LAKE_SERVER, caches::SKYLAKE, caches::RETIRED], ..TIGER_LAKE };

const GOLDEN_COVE: Facts = Facts {
    l2_kib: (1280, 2048),
    width: 6,
    extra_registers: &[
        offcore_0(0x012a, 0),
        offcore_1(0x012b, 0),
        latency(0x01cd),
        frontend(0x01c6),
        frontend(0x02c6),
        frontend(0x03c6),
        frontend(0x40ad),
        frontend(0x04c2),
    ],
    slot_shares: 8,
    legacy_lbr_depth: 0,
    caches: &[caches::GOLDEN_COVE, caches::RETIRED],
    aliases: &[aliases::MEMORY, aliases::SLOTS, aliases::GOLDEN_COVE],
    tsx: Some(Tsx::GoldenCove),
    walks: Some(Walks::GoldenCove),
    topdown: Some(Topdown::GoldenCove),
    ..SUNNY_COVE
};

const ALDER_LAKE: Facts = Facts { quirks: &[HiddenCounters], ..GOLDEN_COVE };
const SAPPHIRE_RAPIDS: Facts = Facts {
    caches: &[caches::SAPPHIRE_RAPIDS, caches::GOLDEN_COVE, caches::RETIRED],
    ..GOLDEN_COVE
};

const LION_COVE: Facts = Facts {
    l2_kib: (2560, 3072),
    width: 8,
    counters: CounterSet::from_masks(0x3ff, 0xf),
    wide_selector: true,
    caches: &[caches::LION_COVE, caches::GOLDEN_COVE, caches::RETIRED],
    tsx: None,
    topdown: Some(Topdown::LionCove),
    ..GOLDEN_COVE
};

const ARROW_LAKE: Facts =
    Facts { caches: &[caches::ARROW_LAKE, caches::GOLDEN_COVE, caches::RETIRED], ..LION_COVE };

const COUGAR_COVE: Facts = Facts { topdown: Some(Topdown::CougarCove), ..LION_COVE };

const COYOTE_COVE: Facts = Facts {
    l2_kib: (2560, 4096),
    width: 12,
    counters: CounterSet::from_masks(0xff, 0xf),
    // There are four off-module registers, but the event list gives only the first one's umask.
    extra_registers: &[
        register(Role::Offmodule, 0x01d6, 0x3e0),
        register(Role::Offcore, 0x012a, 0x3e0),
        register(Role::Offcore, 0x022a, 0x3e1),
        latency(0x01cd),
        frontend(0x02c6),
        frontend(0x03c6),
        frontend(0x40ad),
        frontend(0x04c2),
    ],
    caches: &[caches::COYOTE_COVE, caches::GOLDEN_COVE, caches::RETIRED],
    topdown: Some(Topdown::CoyoteCove),
    ..COUGAR_COVE
};

const BONNELL: Facts = Facts {
    l2_kib: (512, 512),
    width: 2,
    counters: CounterSet::from_masks(0x3, 0x7),
    extra_registers: &[],
    legacy_lbr_depth: 8,
    generic: &[],
    caches: &[caches::BONNELL, caches::ATOM],
    aliases: &[],
    multiply_latency: 12,
    quirks: &[NoSmiCount, Core2LbrAddresses, NoLbrFilter],
    ..NEHALEM
};

const SILVERMONT: Facts = Facts {
    l2_kib: (512, 1024),
    extra_registers: &[offcore_0(0x01b7, 0), offcore_1(0x02b7, OUTSTANDING)],
    caches: &[caches::SILVERMONT, caches::ATOM],
    multiply_latency: 5,
    quirks: &[Core2LbrAddresses],
    ..BONNELL
};

const KNIGHTS_LANDING: Facts = Facts {
    extra_registers: &[offcore_0(0x01b7, 0x4900), offcore_1(0x02b7, OUTSTANDING)],
    caches: &[caches::KNIGHTS_LANDING, caches::SILVERMONT, caches::ATOM],
    quirks: &[],
    ..SILVERMONT
};

const GOLDMONT: Facts = Facts {
    l2_kib: (1024, 4096),
    width: 3,
    counters: CounterSet::from_masks(0xf, 0x7),
    legacy_lbr_depth: 32,
    caches: &[caches::GOLDMONT, caches::ATOM, caches::RETIRED],
    quirks: &[],
    ..SILVERMONT
};

const GOLDMONT_PLUS: Facts = Facts {
    any_thread: false,
    caches: &[caches::GOLDMONT_PLUS, caches::ATOM, caches::RETIRED],
    walks: Some(Walks::GoldmontPlus),
    ..GOLDMONT
};

const TREMONT: Facts = Facts {
    l2_kib: (1536, 4608),
    width: 4,
    extra_registers: &[offcore_0(0x01b7, 0), offcore_1(0x02b7, 1 << 63)],
    caches: &[caches::TREMONT, caches::GOLDMONT_PLUS, caches::RETIRED],
    aliases: &[aliases::TREMONT, aliases::GRACEMONT],
    walks: Some(Walks::Tremont),
    ..GOLDMONT_PLUS
};

const GRACEMONT: Facts = Facts {
    l2_kib: (2048, 4096),
    width: 5,
    counters: CounterSet::from_masks(0x3f, 0x7),
    extra_registers: &[offcore_0(0x01b7, 0), offcore_1(0x02b7, 1 << 63), latency(0x05d0)],
    legacy_lbr_depth: 0,
    caches: &[caches::GRACEMONT, caches::GOLDMONT_PLUS, caches::RETIRED],
    aliases: &[aliases::GRACEMONT, aliases::ATOM_MEMORY],
    walks: None,
    topdown: Some(Topdown::Gracemont),
    ..TREMONT
};

const CRESTMONT: Facts = Facts {
    width: 6,
    counters: CounterSet::from_masks(0xff, 0x7),
    extra_registers: &[
        offcore_0(0x01b7, 0),
        offcore_1(0x02b7, 1 << 63),
        latency(0x05d0),
        register(Role::Snoop, 0x0127, 0x1328),
        register(Role::Snoop, 0x0227, 0x1329),
    ],
    caches: &[caches::CRESTMONT, caches::GOLDMONT_PLUS, caches::RETIRED],
    aliases: &[aliases::CRESTMONT, aliases::GRACEMONT, aliases::ATOM_MEMORY],
    walks: Some(Walks::Tremont),
    topdown: Some(Topdown::Crestmont),
    ..GRACEMONT
};

const SKYMONT: Facts = Facts {
    width: 8,
    counters: CounterSet::from_masks(0xff, 0x77),
    architectural_events: 0x1f7f,
    wide_selector: true,
    caches: &[caches::SKYMONT, caches::GOLDMONT_PLUS, caches::RETIRED],
    aliases: &[aliases::SKYMONT, aliases::GRACEMONT, aliases::ATOM_MEMORY],
    topdown: Some(Topdown::Skymont),
    ..CRESTMONT
};

const DARKMONT: Facts = Facts { topdown: Some(Topdown::Darkmont), ..SKYMONT };
const CLEARWATER_FOREST: Facts = Facts {
    caches: &[caches::CLEARWATER_FOREST, caches::GOLDMONT_PLUS, caches::RETIRED],
    ..DARKMONT
};

const ARCTIC_WOLF: Facts = Facts {
    width: 12,
    extra_registers: &[
        register(Role::Offcore, 0x01b7, 0x3e0),
        register(Role::Offcore, 0x02b7, 0x3e1),
    ],
    caches: &[caches::ARCTIC_WOLF, caches::GOLDMONT_PLUS, caches::RETIRED],
    aliases: &[aliases::SKYMONT, aliases::GRACEMONT],
    // Its event list is still short, and has no page walks.
    walks: None,
    ..DARKMONT
};

const ZEN1: Facts = Facts {
    l2_kib: (512, 512),
    width: 6,
    counters: CounterSet::from_masks(0x3f, 0),
    extra_registers: &[],
    slot_shares: 0,
    architectural_events: 0,
    any_thread: false,
    wide_selector: false,
    legacy_lbr_depth: 0,
    generic: &[
        L2_REQUESTS,
        L2_MISSES,
        (StalledCyclesFrontend, 0x287),
        (StalledCyclesBackend, 0x187),
    ],
    caches: &[caches::ZEN],
    aliases: &[],
    tsx: None,
    walks: None,
    topdown: None,
    multiply_latency: 3,
    pages_per_tlb_entry: 8,
    quirks: &[],
};

const ZEN2: Facts =
    Facts { generic: &[L2_REQUESTS, L2_MISSES, OP_QUEUE_EMPTY], pages_per_tlb_entry: 4, ..ZEN1 };

const ZEN4: Facts = Facts {
    l2_kib: (1024, 1024),
    generic: &[L2_REQUESTS, L2_MISSES, OP_QUEUE_EMPTY, (RefCycles, 0x1_0000_0120)],
    topdown: Some(Topdown::Zen4),
    ..ZEN2
};

const ZEN5: Facts = Facts { width: 8, topdown: Some(Topdown::Zen5), ..ZEN4 };
const ZEN6: Facts = Facts { topdown: Some(Topdown::Zen6), ..ZEN5 };
