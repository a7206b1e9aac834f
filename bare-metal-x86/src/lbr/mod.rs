//! Last branch records (LBR): enables them, reads them in the handler, and restores them.
//!
//! Linux reads them in `intel_pmu_lbr_read_64`, `intel_pmu_arch_lbr_read` and `amd_pmu_lbr_read`.

mod stack;

use truecount_core::Absence;
use truecount_core::trace::Branch;

use crate::msr::{self, LASTBRANCH_TOS, LBR_CTL, LBR_DEPTH, LBR_SELECT, debug, global, when};
use crate::registers::set_up;
use crate::{Driver, Errata, Erratum, Fault, Registers};
use stack::{Kind, Stack};

/// The deepest stack that CPUID leaf 0x1C can enumerate.
const MAX_ENTRIES: usize = 64;
/// FROM, TO and INFO of each entry, and the controls.
const MAX_REGISTERS: usize = 3 * MAX_ENTRIES + 4;

const SUPPRESS_KERNEL: u64 = 1 << 0;
const SUPPRESS_USER: u64 = 1 << 1;
/// The bit of MSR_LBR_SELECT that suppresses each `BranchKind`. AMD's register has the same.
const SUPPRESS_KIND: [u64; 7] = [1 << 2, 1 << 7, 1 << 6, 1 << 3, 1 << 4, 1 << 5, 1 << 8];
pub const ALL_KINDS: u8 = 0x7f;

const CTL_ENABLE: u64 = 1 << 0;
const CTL_KERNEL: u64 = 1 << 1;
const CTL_USER: u64 = 1 << 2;
const CTL_FIRST_KIND: u32 = 16;

const ARCHITECTURAL_LEAF: u32 = 0x1c;
const CAN_FILTER_RINGS: u32 = 1 << 0;
const CAN_FILTER_BRANCHES: u32 = 1 << 1;

const AMD_ENABLE: u64 = 1 << 6;
const AMD_LEAF: u32 = 0x8000_0022;
const AMD_CAN_FREEZE: u32 = 1 << 2;

/// Which branches are recorded.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    pub kernel: bool,
    pub user: bool,
    /// A bit for each `BranchKind`.
    pub kinds: u8,
}

impl Filter {
    /// The value of MSR_LBR_SELECT.
    fn suppressed(self) -> u64 {
        let rings = when(!self.kernel, SUPPRESS_KERNEL) | when(!self.user, SUPPRESS_USER);
        let kinds = SUPPRESS_KIND.into_iter().zip(0..u8::BITS);
        kinds.fold(rings, |bits, (bit, kind)| bits | when(self.kinds >> kind & 1 == 0, bit))
    }
}

pub struct Recorder {
    stack: Stack,
    /// The stack at its original depth. Entries past that depth raise #GP.
    found: Stack,
    errata: Errata,
    /// From version 4 and on AMD a freeze is a status bit, which this register clears. Before, a
    /// freeze clears the enable in DEBUGCTL.
    status_clear: Option<u32>,
    /// DEBUGCTL while recording.
    recording: u64,
    /// The old values of [`Self::state`], in its order.
    saved: heapless::Vec<u64, MAX_REGISTERS>,
    newest: [Branch; MAX_ENTRIES],
}

impl Recorder {
    /// The core's stack, if an interrupt freezes it. Otherwise it would hold the handler's branches.
    fn stack_of<R: Registers>(driver: &Driver<R>) -> Option<Stack> {
        Stack::of(&driver.cpu, driver.map.capabilities).filter(|stack| match stack.kind {
            Kind::Amd => driver.registers.cpuid(AMD_LEAF, 0)[0] & AMD_CAN_FREEZE != 0,
            _ => !Erratum::BranchRecordsUnfrozen.affects(&driver.cpu),
        })
    }

    /// Whether the core has a stack that can be filtered by ring and by kind.
    pub fn can_filter<R: Registers>(driver: &Driver<R>) -> bool {
        const BOTH: u32 = CAN_FILTER_RINGS | CAN_FILTER_BRANCHES;
        Self::stack_of(driver).is_some_and(|stack| match stack.kind {
            Kind::Architectural => driver.registers.cpuid(ARCHITECTURAL_LEAF, 0)[1] & BOTH == BOTH,
            Kind::Legacy { has_filter, .. } => has_filter,
            Kind::Amd => true,
        })
    }

    pub fn find<R: Registers>(driver: &Driver<R>) -> Result<Self, Absence> {
        let stack = Self::stack_of(driver).ok_or(Absence::NotSupported)?;
        let freezes_by_status = driver.cpu.version() >= 4 || stack.kind == Kind::Amd;
        let depth = match stack.kind {
            Kind::Architectural => stack.depth.min(driver.registers.read_msr(LBR_DEPTH)? as u8),
            Kind::Legacy { .. } | Kind::Amd => stack.depth,
        };
        Ok(Self {
            stack,
            found: Stack { depth, ..stack },
            errata: driver.errata(),
            status_clear: driver.map.globals.filter(|_| freezes_by_status).map(|it| it.clear),
            recording: 0,
            saved: heapless::Vec::new(),
            newest: [[0; 2]; MAX_ENTRIES],
        })
    }

    /// Every register that recording changes, in an order in which they can be written back:
    /// first those that stop it, then the depth, which clears the entries.
    fn state(&self) -> impl Iterator<Item = u32> + use<> {
        let controls = match self.stack.kind {
            Kind::Architectural => [Some(LBR_CTL), Some(LBR_DEPTH)],
            Kind::Amd => [Some(msr::AMD_DEBUG_EXTENSION), Some(msr::AMD_LBR_SELECT)],
            Kind::Legacy { has_filter, .. } => {
                [has_filter.then_some(LBR_SELECT), Some(LASTBRANCH_TOS)]
            }
        };
        let controls = [msr::DEBUGCTL].into_iter().chain(controls.into_iter().flatten());
        controls.chain(self.found.registers())
    }

    /// Saves the registers, unless someone else is recording.
    pub fn save(&mut self, registers: &impl Registers) -> Result<(), Absence> {
        let is_held = match self.stack.kind {
            Kind::Architectural => registers.read_msr(LBR_CTL)? & CTL_ENABLE != 0,
            Kind::Legacy { .. } => registers.read_msr(msr::DEBUGCTL)? & debug::LBR != 0,
            Kind::Amd => registers.read_msr(msr::AMD_DEBUG_EXTENSION)? & AMD_ENABLE != 0,
        };
        if is_held {
            return Err(Absence::NoCounter);
        }
        for address in self.state() {
            self.saved.push(registers.read_msr(address)?).map_err(|_| Absence::NotSupported)?;
        }
        Ok(())
    }

    /// Starts on an empty stack.
    pub fn start(&mut self, registers: &impl Registers, filter: Filter) -> Result<(), Fault> {
        self.recording = registers.read_msr(msr::DEBUGCTL)? | debug::FREEZE_LBRS_ON_PMI;
        match self.stack.kind {
            Kind::Architectural => {
                set_up(registers, LBR_DEPTH, self.stack.depth.into())?;
                set_up(registers, LBR_CTL, architectural_control(registers, filter))?;
            }
            Kind::Legacy { has_filter, .. } => {
                self.stack.registers().try_for_each(|address| registers.write_msr(address, 0))?;
                if has_filter {
                    set_up(registers, LBR_SELECT, filter.suppressed())?;
                }
                self.recording |= debug::LBR;
            }
            Kind::Amd => {
                self.stack.registers().try_for_each(|address| registers.write_msr(address, 0))?;
                set_up(registers, msr::AMD_LBR_SELECT, filter.suppressed())?;
                let extension = registers.read_msr(msr::AMD_DEBUG_EXTENSION)?;
                set_up(registers, msr::AMD_DEBUG_EXTENSION, extension | AMD_ENABLE)?;
            }
        }
        self.clear_freeze(registers)?;
        set_up(registers, msr::DEBUGCTL, self.recording)
    }

    /// The frozen stack, newest first, as far as it is filled and can be read.
    pub fn read(&mut self, registers: &impl Registers) -> &[Branch] {
        let top = match self.stack.kind {
            Kind::Architectural | Kind::Amd => Ok(0),
            Kind::Legacy { .. } => registers.read_msr(LASTBRANCH_TOS),
        };
        let mut length = 0_usize;
        for age in 0..u32::from(self.stack.depth) {
            let Ok((from @ 1.., to)) = top.and_then(|top| self.entry(registers, top, age)) else {
                break;
            };
            if !self.stack.is_valid(to) {
                continue;
            }
            // The newer of an abort's two records lacks the flag.
            if self.errata.contains(Erratum::AbortRecordedTwice) && self.stack.is_abort(from) {
                length = length.saturating_sub(1);
            }
            let Some(place) = self.newest.get_mut(length) else { break };
            *place = self.stack.decode(from, to);
            length += 1;
        }
        self.newest.get(..length).unwrap_or_default()
    }

    fn entry(&self, registers: &impl Registers, top: u64, age: u32) -> Result<(u64, u64), Fault> {
        let index = match self.stack.kind {
            Kind::Architectural => age,
            Kind::Amd => age.wrapping_mul(2),
            // Every legacy depth is a power of two.
            Kind::Legacy { .. } => {
                (top as u32).wrapping_sub(age) & u32::from(self.stack.depth).wrapping_sub(1)
            }
        };
        let read = |first: u32| registers.read_msr(first.wrapping_add(index));
        Ok((read(self.stack.from)?, self.stack.to.map_or(Ok(0), read)?))
    }

    /// Resumes recording after an interrupt. If that faults, later stacks repeat this one.
    pub fn unfreeze(&self, registers: &impl Registers, status: u64) {
        if self.status_clear.is_none() {
            let _ = registers.write_msr(msr::DEBUGCTL, self.recording);
        } else if status & global::LBR_FROZEN != 0 {
            let _ = self.clear_freeze(registers);
        }
    }

    fn clear_freeze(&self, registers: &impl Registers) -> Result<(), Fault> {
        self.status_clear.map_or(Ok(()), |address| registers.write_msr(address, global::LBR_FROZEN))
    }

    /// A register that faults now cannot be restored, and must not stop the others.
    pub fn restore(&self, registers: &impl Registers) {
        for (address, &value) in self.state().zip(&self.saved) {
            let value = if self.errata.contains(Erratum::BranchRecordSign) {
                self.stack.with_sign_for_flags(address, value)
            } else {
                value
            };
            let _ = registers.write_msr(address, value);
        }
        let _ = self.clear_freeze(registers);
    }
}

/// A core that cannot filter records everything, and faults on the filter's bits.
fn architectural_control(registers: &impl Registers, filter: Filter) -> u64 {
    let [_, abilities, ..] = registers.cpuid(ARCHITECTURAL_LEAF, 0);
    let rings = when(filter.kernel, CTL_KERNEL) | when(filter.user, CTL_USER);
    let kinds = u64::from(filter.kinds) << CTL_FIRST_KIND;
    CTL_ENABLE
        | when(abilities & CAN_FILTER_RINGS != 0, rings)
        | when(abilities & CAN_FILTER_BRANCHES != 0, kinds)
}
