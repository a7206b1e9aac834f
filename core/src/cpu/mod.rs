//! An x86 core and its PMU, decoded from CPUID as in Linux's `intel_pmu_init`.

mod identity;
mod topology;

pub use identity::{Identity, ParseIdentityError, Vendor};
pub use topology::Topology;

use crate::CounterSet;
use crate::catalog::{Core, Microarch, Quirk};

/// The core types in a hybrid processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CoreType {
    /// A performance core.
    Core,
    /// An efficiency core.
    Atom,
}

/// A CPUID feature flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Feature {
    /// The core is virtual.
    Hypervisor,
    /// The processor has more than one core type.
    Hybrid,
    /// IA32_PERF_CAPABILITIES exists.
    #[doc(alias = "PDCM")]
    PerfCapabilities,
    /// Hardware lock elision.
    Hle,
    /// Restricted transactional memory.
    Rtm,
    /// Microcode aborts every transaction.
    RtmAlwaysAborts,
    /// Transactions corrupt general counter 3 unless MSR_TSX_FORCE_ABORT makes them abort.
    TsxForceAbort,
    /// Architectural last branch records.
    ArchLbr,
    /// The AnyThread bit of the selectors.
    AnyThread,
    /// A second unit mask in selector bits 47:40.
    Umask2,
    /// AMD's six counters at 0xC0010200.
    #[doc(alias = "PerfCtrExtCore")]
    AmdExtendedCounters,
    /// AMD's global control and status registers.
    AmdPerfMonV2,
    /// The hypervisor has KVM's signature.
    Kvm,
}

/// One x86 core. On a hybrid processor, read the leaves on the core that is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Cpu {
    identity: Identity,
    core_type: Option<CoreType>,
    native_model: u32,
    version: u8,
    enumerated: CounterSet,
    general_width: u8,
    fixed_width: u8,
    architectural_events: u16,
    enumerated_lbr_depth: u8,
    features: u32,
}

/// Gives EAX, EBX, ECX and EDX for a leaf and a subleaf.
type Leaves<'a> = dyn FnMut(u32, u32) -> [u32; 4] + 'a;

const fn bit(register: u32, position: u32) -> bool {
    register >> position & 1 == 1
}

#[inline(never)] // Inlining it makes firmware larger.
const fn lowest_bits(count: u32) -> u32 {
    if count < 32 { (1 << count) - 1 } else { u32::MAX }
}

impl Cpu {
    /// Decodes a core. `cpuid` takes a leaf and a subleaf, and gives EAX, EBX, ECX and EDX.
    pub fn from_cpuid(mut cpuid: impl FnMut(u32, u32) -> [u32; 4]) -> Self {
        // Hardware answers a leaf above the highest with another leaf's data.
        Self::decode(&mut |leaf, subleaf| {
            let [highest, ..] = cpuid(leaf & 0xc000_0000, 0);
            if leaf <= highest { cpuid(leaf, subleaf) } else { [0; 4] }
        })
    }

    fn decode(leaves: &mut Leaves<'_>) -> Self {
        let [signature, _, basic_features, _] = leaves(1, 0);
        let mut cpu = Self {
            identity: Identity::decode(leaves(0, 0), signature),
            core_type: None,
            native_model: 0,
            version: 0,
            enumerated: CounterSet::EMPTY,
            general_width: 0,
            fixed_width: 0,
            architectural_events: 0,
            enumerated_lbr_depth: 0,
            features: 0,
        };
        cpu.set(Feature::Hypervisor, bit(basic_features, 31));
        if cpu.has(Feature::Hypervisor) {
            let ([_, a, b, c], word) = (leaves(0x4000_0000, 0), u32::from_le_bytes);
            cpu.set(Feature::Kvm, (a, b, c) == (word(*b"KVMK"), word(*b"VMKV"), word(*b"M\0\0\0")));
        }
        if cpu.identity.vendor() == Vendor::Amd {
            cpu.decode_amd_pmu(leaves);
        } else {
            cpu.set(Feature::PerfCapabilities, bit(basic_features, 15));
            cpu.decode_intel_core(leaves);
            cpu.decode_architectural_pmu(leaves);
        }
        cpu
    }

    fn decode_amd_pmu(&mut self, leaves: &mut Leaves<'_>) {
        let [_, _, extended_features, _] = leaves(0x8000_0001, 0);
        let [monitoring_features, counter_counts, ..] = leaves(0x8000_0022, 0);
        self.set(Feature::AmdExtendedCounters, bit(extended_features, 23));
        self.set(Feature::AmdPerfMonV2, bit(monitoring_features, 0));

        let has_lbr_v2 = bit(monitoring_features, 1);
        self.enumerated_lbr_depth = if has_lbr_v2 { (counter_counts >> 4) as u8 & 0x3f } else { 0 };

        // No bit enumerates the four legacy counters: every core since K7, family 6, has them.
        let counters = if self.has(Feature::AmdPerfMonV2) {
            counter_counts & 0xf
        } else if self.has(Feature::AmdExtendedCounters) {
            6
        } else if self.identity.family() >= 6 {
            4
        } else {
            0
        };
        self.enumerated = CounterSet::from_masks(lowest_bits(counters), 0);
        self.general_width = if counters > 0 { 48 } else { 0 };
    }

    fn decode_intel_core(&mut self, leaves: &mut Leaves<'_>) {
        let [_, ebx, _, edx] = leaves(7, 0);
        self.set(Feature::Hle, bit(ebx, 4));
        self.set(Feature::Rtm, bit(ebx, 11));
        self.set(Feature::RtmAlwaysAborts, bit(edx, 11));
        self.set(Feature::TsxForceAbort, bit(edx, 13));
        self.set(Feature::Hybrid, bit(edx, 15));
        self.set(Feature::ArchLbr, bit(edx, 19));

        let [core, ..] = leaves(0x1a, 0);
        self.native_model = core & lowest_bits(24);
        self.core_type = match core >> 24 {
            0x20 => Some(CoreType::Atom),
            0x40 => Some(CoreType::Core),
            _ => None,
        };
        if self.has(Feature::ArchLbr) {
            let [depths, ..] = leaves(0x1c, 0);
            self.enumerated_lbr_depth = 8 * (8 - (depths as u8).leading_zeros() as u8);
        }
    }

    fn decode_architectural_pmu(&mut self, leaves: &mut Leaves<'_>) {
        let [eax, missing_events, fixed_bitmap, edx] = leaves(0xa, 0);
        let [version, general_count, general_width, known_events] = eax.to_le_bytes();
        if version == 0 {
            return;
        }
        (self.version, self.general_width) = (version, general_width);
        self.architectural_events = (!missing_events & lowest_bits(known_events.into())) as u16;
        self.set(Feature::AnyThread, version >= 3 && !bit(edx, 15));

        let mut general = lowest_bits(general_count.into());
        let mut fixed = if version >= 5 { fixed_bitmap } else { 0 };
        if version >= 2 {
            fixed |= lowest_bits(edx & 0x1f);
            self.fixed_width = (edx >> 5) as u8;
        }

        // Leaf 0xA of a hybrid processor holds only what all its cores share.
        let has_leaf_0x23 = leaves(7, 0)[0] >= 1 && bit(leaves(7, 1)[0], 8);
        if has_leaf_0x23 {
            let [subleaves, selector_fields, ..] = leaves(0x23, 0);
            self.set(Feature::Umask2, bit(selector_fields, 0));
            if bit(subleaves, 1) {
                [general, fixed, _, _] = leaves(0x23, 1);
            }
            if bit(subleaves, 3) {
                self.architectural_events = leaves(0x23, 3)[0] as u16;
            }
        }
        self.enumerated = CounterSet::from_masks(general, fixed as u16);
    }

    fn set(&mut self, feature: Feature, present: bool) {
        self.features |= u32::from(present) << feature as u32;
    }

    /// Whether CPUID enumerates the feature.
    pub fn has(&self, feature: Feature) -> bool {
        bit(self.features, feature as u32)
    }

    /// Vendor, family, model and stepping.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// The core type, where CPUID gives one.
    pub fn core_type(&self) -> Option<CoreType> {
        self.core_type
    }

    /// The native model ID of CPUID leaf 0x1A, which distinguishes generations of a core type.
    pub fn native_model(&self) -> u32 {
        self.native_model
    }

    /// The version of Intel's architectural PMU: 0 without one, as on AMD.
    pub fn version(&self) -> u8 {
        self.version
    }

    /// The counters as CPUID enumerates them.
    pub fn enumerated_counters(&self) -> CounterSet {
        self.enumerated
    }

    /// The counters that the core really has. Like Linux, this corrects two known cases in which
    /// CPUID lists too few, but it trusts a hypervisor's CPUID.
    pub fn counters(&self) -> CounterSet {
        if self.has(Feature::Hypervisor) || self.identity.vendor() != Vendor::Intel {
            return self.enumerated;
        }
        // Some Core 2 and Bonnell steppings enumerate fewer than their three fixed counters.
        if (2..=4).contains(&self.version) {
            return self.enumerated | CounterSet::from_masks(0, 0b111);
        }
        let hides_counters = self.has(Feature::Hybrid)
            && self.has_quirk(Quirk::HiddenCounters)
            && self.enumerated == CounterSet::from_masks(0x3f, 0b111);
        if hides_counters { CounterSet::from_masks(0xff, 0xf) } else { self.enumerated }
    }

    /// Whether the core is sure to have counters. Nothing enumerates AMD's four legacy ones, so a
    /// hypervisor is free to leave them out.
    pub fn promises_counters(&self) -> bool {
        let are_assumed = self.identity.vendor() == Vendor::Amd
            && self.has(Feature::Hypervisor)
            && !(self.has(Feature::AmdExtendedCounters) || self.has(Feature::AmdPerfMonV2));
        !(self.enumerated.is_empty() || are_assumed)
    }

    /// Bits in a general counter: 0 without a PMU.
    pub fn general_width(&self) -> u8 {
        self.general_width
    }

    /// Bits in a fixed counter. Those that CPUID omits are as wide as the general ones.
    pub fn fixed_width(&self) -> u8 {
        match self.fixed_width {
            0 if self.counters().fixed_mask() != 0 => self.general_width,
            width => width,
        }
    }

    /// The core's design, unless it is newer or older than the catalogs.
    pub fn microarch(&self) -> Option<Microarch> {
        Some(Core::of(self)?.microarch)
    }

    /// Whether the core's design is known to have the quirk.
    pub fn has_quirk(&self, quirk: Quirk) -> bool {
        Core::of(self).is_some_and(|core| core.has_quirk(quirk))
    }

    /// The depth of the LBR stack. A hypervisor may still offer none.
    pub fn lbr_depth(&self) -> Option<u8> {
        let depth = match self.enumerated_lbr_depth {
            0 => Core::of(self)?.facts()?.legacy_lbr_depth,
            depth => depth,
        };
        (depth > 0).then_some(depth)
    }

    /// Bit n for each of Intel's architectural events that is present.
    pub(crate) fn architectural_events(&self) -> u16 {
        self.architectural_events
    }
}
