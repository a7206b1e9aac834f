//! The addresses and widths of one core's counters.

use truecount_core::adapter::WriteWidth;
use truecount_core::cpu::{Cpu, Feature, Vendor};
use truecount_core::{Counter, CounterSet};

use crate::msr::{self, capability};
use crate::{Fault, Registers, SetUp};

pub const MAX_GENERAL: u8 = 16;
pub const MAX_FIXED: u8 = 8;
pub const SLOTS: Counter = Counter::Fixed(3);

/// Intel's first range ends at IA32_PERFEVTSEL9. Arrow Lake H, at version 5, needs all of it.
const MAX_LEGACY_GENERAL: u8 = 10;
/// From version 6, only the counters of leaf 0xA are sure to be in the first range too.
const MAX_ALIASED_GENERAL: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Addressing {
    Intel,
    IntelBlocks,
    AmdLegacy,
    AmdExtended,
}

/// The addresses of the registers that hold a bit for each counter.
#[derive(Clone, Copy, Debug)]
pub struct Globals {
    pub control: u32,
    pub status: u32,
    pub clear: u32,
}

const INTEL_GLOBALS: Globals = Globals {
    control: msr::PERF_GLOBAL_CTRL,
    status: msr::PERF_GLOBAL_STATUS,
    clear: msr::PERF_GLOBAL_STATUS_RESET,
};

const AMD_GLOBALS: Globals = Globals {
    control: msr::AMD_GLOBAL_CTL,
    status: msr::AMD_GLOBAL_STATUS,
    clear: msr::AMD_GLOBAL_STATUS_CLR,
};

#[derive(Clone, Copy, Debug)]
pub struct RegisterMap {
    addressing: Addressing,
    /// The counters whose addresses are known.
    pub counters: CounterSet,
    pub globals: Option<Globals>,
    /// IA32_PERF_CAPABILITIES, or 0 without it.
    pub capabilities: u64,
    pub has_perf_metrics: bool,
    general_width: u8,
    fixed_width: u8,
}

impl RegisterMap {
    #[inline(never)] // Inlining it makes firmware larger.
    pub fn new(cpu: &Cpu, registers: &impl Registers) -> Self {
        let (addressing, globals) = match cpu.identity().vendor() {
            Vendor::Amd if cpu.has(Feature::AmdPerfMonV2) => {
                (Addressing::AmdExtended, Some(AMD_GLOBALS))
            }
            Vendor::Amd if cpu.has(Feature::AmdExtendedCounters) => (Addressing::AmdExtended, None),
            Vendor::Amd => (Addressing::AmdLegacy, None),
            _ if cpu.version() >= 6 => (Addressing::IntelBlocks, Some(INTEL_GLOBALS)),
            _ => (Addressing::Intel, (cpu.version() >= 2).then_some(INTEL_GLOBALS)),
        };
        let general =
            if addressing == Addressing::Intel { MAX_LEGACY_GENERAL } else { MAX_GENERAL };
        let addressable = CounterSet::from_masks((1 << general) - 1, (1 << MAX_FIXED) - 1);
        let counters = cpu.counters() & addressable;

        let capabilities = if cpu.has(Feature::PerfCapabilities) && !counters.is_empty() {
            registers.read_msr(msr::PERF_CAPABILITIES).unwrap_or(0)
        } else {
            0
        };
        // A hybrid processor may enumerate only what all of its core types have.
        let hides_metrics = cpu.has(Feature::Hybrid) && !cpu.has(Feature::Hypervisor);
        let has_perf_metrics = counters.contains(SLOTS)
            && (capabilities & capability::PERF_METRICS != 0 || hides_metrics);
        Self {
            addressing,
            counters,
            globals,
            capabilities,
            has_perf_metrics,
            general_width: cpu.general_width(),
            fixed_width: cpu.fixed_width(),
        }
    }

    /// Whether a free counter keeps a written value, as Linux's `check_hw_exists` tests. The old
    /// value is restored.
    pub fn is_writable(&self, registers: &impl Registers, counter: Counter) -> bool {
        let probe = || {
            let old = self.read_count(registers, counter)?;
            self.write_count(registers, counter, !old)?;
            let new = self.read_count(registers, counter)?;
            self.write_count(registers, counter, old)?;
            Ok::<_, Fault>(new == !old & self.mask(counter))
        };
        probe().unwrap_or(false)
    }

    pub fn is_amd(&self) -> bool {
        matches!(self.addressing, Addressing::AmdLegacy | Addressing::AmdExtended)
    }

    pub fn selector(&self, index: u8) -> u32 {
        let index = u32::from(index);
        match self.addressing {
            Addressing::Intel => msr::PERFEVTSEL0 + index,
            Addressing::IntelBlocks => msr::PMC_GP0_CFG_A + msr::PMC_BLOCK_STRIDE * index,
            Addressing::AmdLegacy => msr::AMD_LEGACY_PERF_CTL0 + index,
            Addressing::AmdExtended => msr::AMD_PERF_CTL0 + msr::AMD_PAIR_STRIDE * index,
        }
    }

    /// The address at which a counter is read.
    fn count(&self, counter: Counter) -> u32 {
        let (Counter::General(index) | Counter::Fixed(index)) = counter;
        let (first, stride) = match (self.addressing, counter) {
            (Addressing::IntelBlocks, Counter::General(_)) => {
                (msr::PMC_GP0_CTR, msr::PMC_BLOCK_STRIDE)
            }
            (Addressing::IntelBlocks, Counter::Fixed(_)) => {
                (msr::PMC_FX0_CTR, msr::PMC_BLOCK_STRIDE)
            }
            (_, Counter::Fixed(_)) => (msr::FIXED_CTR0, 1),
            (Addressing::Intel, _) => (msr::PMC0, 1),
            (Addressing::AmdLegacy, _) => (msr::AMD_LEGACY_PERF_CTR0, 1),
            (Addressing::AmdExtended, _) => (msr::AMD_PERF_CTR0, msr::AMD_PAIR_STRIDE),
        };
        first + stride * u32::from(index)
    }

    /// The address for writes of that width, if there is one: Intel SDM vol. 3B, "Full-Width
    /// Writes to Performance Counter Registers".
    pub fn count_for_writing(&self, counter: Counter, width: WriteWidth) -> Option<u32> {
        match (counter, width) {
            (Counter::General(index), WriteWidth::SignExtended) => {
                let exists = self.addressing == Addressing::Intel
                    || self.addressing == Addressing::IntelBlocks && index < MAX_ALIASED_GENERAL;
                exists.then_some(msr::PMC0 + u32::from(index))
            }
            (Counter::Fixed(_), WriteWidth::SignExtended) => None,
            (Counter::General(index), WriteWidth::Full) if self.addressing == Addressing::Intel => {
                let exists = self.capabilities & capability::FULL_WIDTH_WRITE != 0;
                exists.then_some(msr::A_PMC0 + u32::from(index))
            }
            (_, WriteWidth::Full) => Some(self.count(counter)),
        }
    }

    pub fn width(&self, counter: Counter) -> u8 {
        match counter {
            Counter::General(_) => self.general_width,
            Counter::Fixed(_) => self.fixed_width,
        }
    }

    /// The largest value that the counter holds.
    pub fn mask(&self, counter: Counter) -> u64 {
        1_u64.checked_shl(self.width(counter).into()).map_or(u64::MAX, |limit| limit - 1)
    }

    /// The longest period that one write can preset.
    pub fn longest_preset(&self, counter: Counter) -> u64 {
        let half_range = self.mask(counter) >> 1;
        match self.count_for_writing(counter, WriteWidth::Full) {
            Some(_) => half_range,
            None => half_range.min(i32::MAX as u64),
        }
    }

    pub fn read_count(&self, registers: &impl Registers, counter: Counter) -> Result<u64, Fault> {
        registers.read_msr(self.count(counter))
    }

    /// Sets a counter with the widest write available. Bits above its width would raise #GP.
    pub fn write_count(
        &self,
        registers: &impl Registers,
        counter: Counter,
        value: u64,
    ) -> Result<(), Fault> {
        registers.write_msr(self.widest(counter), value & self.mask(counter))
    }

    /// Tells the host that a measurement starts from this value.
    pub fn observe_preset(&self, registers: &impl Registers, counter: Counter, value: u64) {
        registers.observe(SetUp::Preset(counter));
        registers.observe(SetUp::Write(self.widest(counter), value & self.mask(counter)));
    }

    fn widest(&self, counter: Counter) -> u32 {
        self.count_for_writing(counter, WriteWidth::Full).unwrap_or(self.count(counter))
    }

    /// The global status, or 0 where there is none.
    pub fn status(&self, registers: &impl Registers) -> Result<u64, Fault> {
        self.globals.map_or(Ok(0), |globals| registers.read_msr(globals.status))
    }

    pub fn clear_status(&self, registers: &impl Registers, bits: u64) -> Result<(), Fault> {
        match self.globals {
            Some(globals) if bits != 0 => registers.write_msr(globals.clear, bits),
            _ => Ok(()),
        }
    }
}

pub fn rdpmc_index(counter: Counter) -> u32 {
    match counter {
        Counter::General(index) => index.into(),
        Counter::Fixed(index) => msr::RDPMC_FIXED | u32::from(index),
    }
}
