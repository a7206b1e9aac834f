//! Errata of particular processors.

use core::fmt;

use truecount_core::catalog::Quirk;
use truecount_core::cpu::{Cpu, Feature, Vendor};

/// Declares [`Erratum`] from one list, so that no erratum lacks a name or is never looked for.
macro_rules! errata {
    ($($(#[$doc:meta])* $erratum:ident = $name:literal,)*) => {
        /// A known hardware bug. Each says what the driver does about it, and where it is documented.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum Erratum { $($(#[$doc])* $erratum),* }

        impl Erratum {
            const ALL: &[Self] = &[$(Self::$erratum),*];

            /// A short name for logs, such as `sibling-leak`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$erratum => $name),* }
            }
        }
    };
}

errata! {
    /// With SMT on, events 0xD0 to 0xD3 leak into the sibling thread's counter of the same index
    /// (BJ122, BV98, HSD29). The driver cannot see the sibling: keep that one idle.
    SiblingLeak = "sibling-leak",
    /// Transactions corrupt general counter 3 on parts with MSR_TSX_FORCE_ABORT. The driver
    /// leaves that counter alone.
    TsxCorruptsPmc3 = "tsx-corrupts-pmc3",
    /// Event 01:C0 is sampled wrongly at short periods (HSW11, BDM11, BDM55). The driver refuses
    /// periods under 128, and presets multiples of 64 as Linux's `bdw_limit_period` does.
    InstructionPeriod = "instruction-period",
    /// Short periods can keep the overflow interrupt firing. Like Linux's `hsw_limit_period`, the
    /// driver presets no fewer than 32 events.
    ShortPeriod = "short-period",
    /// Intel's event list marks the TLB walk events with BDM69. Nothing is done.
    WalkEventsFlagged = "walk-events-flagged",
    /// Far transfers add to the count of instructions, and on most models to that of branches,
    /// as kvm-unit-tests notes of server Atoms. Nothing is done.
    FarTransferOvercount = "far-transfer-overcount",
    /// In a guest, each VMRUN counts as a branch, as kvm-unit-tests notes. Nothing is done.
    VmrunCountsAsBranch = "vmrun-counts-as-branch",
    /// Speculative locking makes the count of branches vary, as rr found. Nothing is done.
    SpeculativeLockMap = "speculative-lock-map",
    /// A transaction's abort may be in the branch records twice. Like Linux, the driver drops one.
    AbortRecordedTwice = "abort-recorded-twice",
    /// With TSX off, a branch record cannot be written back as it reads. The driver first
    /// extends its sign, as Linux's `lbr_from_signext_quirk_wr` does.
    BranchRecordSign = "branch-record-sign",
    /// Early Bonnell steppings do not freeze branch records on an interrupt. Like Linux, the
    /// driver offers none there.
    BranchRecordsUnfrozen = "branch-records-unfrozen",
    /// A general counter that is given a new event may count cycles, or nothing (AAK100, AAP53,
    /// BD53). The driver first runs the three events that Intel names to clear it.
    StaleEventLogic = "stale-event-logic",
}

const OVERCOUNTING_ATOMS: [u8; 5] = [0x4d, 0x5f, 0x86, 0xaf, 0xdd];
const FIRST_BONNELL: u8 = 0x1c;
const FIRST_FIXED_BONNELL_STEPPING: u8 = 10;
const ZEN_FAMILY: u16 = 0x17;

impl Erratum {
    /// It is inlined, so that a caller links the test of its own erratum alone.
    #[inline(always)]
    pub(crate) fn affects(self, cpu: &Cpu) -> bool {
        let identity = cpu.identity();
        let is_amd = identity.vendor() == Vendor::Amd;
        let is_intel = identity.vendor() == Vendor::Intel && identity.family() == 6;
        let has_tsx = cpu.has(Feature::Hle) || cpu.has(Feature::Rtm);
        match self {
            Self::SiblingLeak => cpu.has_quirk(Quirk::SiblingLeak),
            Self::TsxCorruptsPmc3 => {
                cpu.has(Feature::TsxForceAbort) && !cpu.has(Feature::RtmAlwaysAborts)
            }
            Self::InstructionPeriod => cpu.has_quirk(Quirk::InstructionPeriod),
            Self::ShortPeriod => cpu.has_quirk(Quirk::ShortPeriod),
            Self::WalkEventsFlagged => cpu.has_quirk(Quirk::WalkEventsFlagged),
            Self::FarTransferOvercount => {
                is_intel && OVERCOUNTING_ATOMS.contains(&identity.model())
            }
            Self::VmrunCountsAsBranch => is_amd && cpu.has(Feature::Hypervisor),
            Self::SpeculativeLockMap => is_amd && identity.family() >= ZEN_FAMILY,
            Self::AbortRecordedTwice => cpu.has_quirk(Quirk::AbortRecordedTwice) && has_tsx,
            Self::BranchRecordSign => cpu.has_quirk(Quirk::BranchRecordSign) && !has_tsx,
            Self::BranchRecordsUnfrozen => {
                is_intel
                    && identity.model() == FIRST_BONNELL
                    && identity.stepping() < Some(FIRST_FIXED_BONNELL_STEPPING)
            }
            Self::StaleEventLogic => cpu.has_quirk(Quirk::StaleEventLogic),
        }
    }
}

impl fmt::Display for Erratum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The errata of one core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Errata(u32);

impl Errata {
    pub(crate) fn of(cpu: &Cpu) -> Self {
        let present = Erratum::ALL.iter().copied().filter(|erratum| erratum.affects(cpu));
        Self(present.fold(0, |bits, erratum| bits | 1 << erratum as u32))
    }

    /// Whether the core has this one.
    pub const fn contains(self, erratum: Erratum) -> bool {
        self.0 & 1 << erratum as u32 != 0
    }

    /// The errata that the core has.
    pub fn iter(self) -> impl Iterator<Item = Erratum> {
        Erratum::ALL.iter().copied().filter(move |&erratum| self.contains(erratum))
    }
}
