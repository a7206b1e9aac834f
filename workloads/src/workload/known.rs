//! The built-in workloads that events are surveyed and judged under. Each repeats one operation.

use truecount_core::adapter::Memory;

use super::code::storing_into_code;
use super::{Chase, Spread, Tour, not_on_this_core};
use crate::arch::kernels;
use crate::{Finding, Options, Session, Workload};

macro_rules! workloads {
    ($($variant:ident, $name:literal, $cycles:literal, $operation:literal;)*) => {
        /// A built-in workload. Its size is the number of times that it does its operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum KnownWorkload {
            $(#[doc = concat!("`", $name, "`: ", $operation, ".")] $variant,)*
        }

        impl KnownWorkload {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name on a command line, and in the keys of values.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What one unit of its size is, such as `a direct jump`.
            pub const fn operation(self) -> &'static str {
                match self { $(Self::$variant => $operation,)* }
            }

            /// Roughly what the operation costs. It only sets the sizes.
            const fn cycles(self) -> u64 {
                match self { $(Self::$variant => $cycles,)* }
            }
        }
    };
}

workloads! {
    Loop, "loop", 1, "an iteration of 2 instructions";
    Multiplies, "multiplies", 24, "a chain of 8 dependent multiplies";
    Divides, "divides", 16, "an integer division";
    Adds, "adds", 8, "a block of 32 independent additions";
    Rotates, "rotates", 8, "a microcoded rotate through the carry flag";
    TakenBranches, "taken-branches", 3, "a conditional branch that is taken";
    UntakenBranches, "untaken-branches", 3, "a conditional branch that is not taken";
    Jumps, "jumps", 3, "a direct jump";
    IndirectJumps, "indirect-jumps", 8, "an indirect jump";
    Calls, "calls", 8, "a direct call that does not return";
    IndirectCalls, "indirect-calls", 8, "an indirect call that does not return";
    Returns, "returns", 24, "a return without a call";
    RandomBranches, "random-branches", 16, "a branch that goes either way at random";
    ShortBlocks, "short-blocks", 32, "a run of 16 blocks, each of an addition and a jump";
    Loads, "loads", 3, "a load from one word";
    Stores, "stores", 3, "a store to one word";
    ScalarSingle, "scalar-single", 8, "a scalar single-precision addition";
    ScalarDouble, "scalar-double", 8, "a scalar double-precision addition";
    Vector128Single, "vector-128-single", 8, "a 128-bit single-precision addition";
    Vector128Double, "vector-128-double", 8, "a 128-bit double-precision addition";
    Vector256Single, "vector-256-single", 8, "a 256-bit single-precision addition";
    Vector256Double, "vector-256-double", 8, "a 256-bit double-precision addition";
    L1Hits, "l1-hits", 8, "a load from a working set that fits in L1";
    L2Hits, "l2-hits", 16, "a load from a working set that fits in L2 and not in L1";
    L3Hits, "l3-hits", 64, "a load from a working set of three times the size of L2";
    FlushedLines, "flushed-lines", 300, "a load from a line that is in no cache";
    DataPages, "data-pages", 100, "a load from a page that is in no TLB";
    StorePages, "store-pages", 100, "a store to a page that is in no TLB";
    CodeLines, "code-lines", 16, "a jump to the next line, which is not in the L1 instruction cache";
    CodePages, "code-pages", 100, "a jump to a page that is in no TLB";
    CodeStores, "code-stores", 300, "a store into the line of code that is running";
}

use KnownWorkload::*;

/// About how long the smallest size takes in a survey.
const STEP_CYCLES: u64 = 100_000;
/// A shorter run would fit in the reorder buffer, and so would never stall.
const MIN_STEP: u64 = 512;
/// These span 320 MiB.
const MAX_FLUSHED_LINES: u64 = 1 << 20;
const L1_SET_KIB: usize = 4;
/// This is more than any instruction cache or uop cache holds.
const CODE_SET_KIB: usize = 256;
/// The smallest and the largest L2 cache to allow for on a core whose design is unknown.
const USUAL_L2_KIB: (u16, u16) = (512, 2048);

impl KnownWorkload {
    /// The workload of that name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|workload| workload.name().eq_ignore_ascii_case(name))
    }

    /// Whether it is the empty loop with its operation added. The others have no loop around it.
    pub(crate) fn extends_the_loop(self) -> bool {
        !matches!(self, Loop | CodeLines | CodePages)
    }

    /// Its smallest size in a survey.
    pub(crate) fn step(self, options: &Options) -> u64 {
        self.step_lasting(STEP_CYCLES, options).max(MIN_STEP)
    }

    /// The size that takes about that many cycles, unless the options say otherwise.
    pub(crate) fn step_lasting(self, cycles: u64, options: &Options) -> u64 {
        options.multiplier_or(cycles / self.cycles(), MIN_STEP)
    }

    fn uses_vector_registers(self) -> bool {
        (ScalarSingle as u8..=Vector256Double as u8).contains(&(self as u8))
    }
}

impl Session<'_> {
    /// Sets the workload up, and calls `then` with its smallest size and the workload itself.
    pub(crate) fn with_workload<T>(
        &mut self,
        workload: KnownWorkload,
        then: impl FnOnce(&mut Self, u64, &dyn Workload) -> Result<T, Finding>,
    ) -> Result<T, Finding> {
        self.with_workload_from(workload, workload.step(&self.options), then)
    }

    /// Likewise, with about that smallest size.
    pub(crate) fn with_workload_from<T>(
        &mut self,
        workload: KnownWorkload,
        step: u64,
        then: impl FnOnce(&mut Self, u64, &dyn Workload) -> Result<T, Finding>,
    ) -> Result<T, Finding> {
        let (mut then, mut result) = (Some(then), None);
        self.set_up(workload, step, &mut |session, step, work| {
            let outer = core::mem::replace(&mut session.log.workload, workload.name());
            result = then.take().map(|then| then(session, step, work));
            session.log.workload = outer;
        })?;
        result.unwrap_or_else(|| Err(not_on_this_core()))
    }

    fn set_up(
        &mut self,
        workload: KnownWorkload,
        step: u64,
        then: &mut dyn FnMut(&mut Self, u64, &dyn Workload),
    ) -> Result<(), Finding> {
        super::require_assembly()?;
        match workload {
            Loop => then(self, step, &super::empty_loop),
            Multiplies => then(self, step, &super::multiply_chain),
            RandomBranches => then(self, step, &super::reseeded_branches()),
            L1Hits | L2Hits | L3Hits | FlushedLines | DataPages | StorePages | CodeLines
            | CodePages | CodeStores => self
                .using_memory(|session, memory| session.set_up_in(memory, workload, step, then))?,
            Calls | IndirectCalls | Returns if kernels::has_shadow_stack() => {
                return Err(Finding::skip("a shadow stack forbids unpaired calls and returns"));
            }
            _ => {
                let find = match workload.uses_vector_registers() {
                    true => self.floating_point,
                    false => Some(kernels::of as _),
                };
                let find = find.ok_or_else(|| {
                    Finding::skip("the platform does not offer its vector registers")
                })?;
                let kernel = find(workload).ok_or_else(not_on_this_core)?;
                then(self, step, &|size| kernel(size, &mut 0));
            }
        }
        Ok(())
    }

    /// Lines that L2 cannot hold, and L3 can.
    pub(crate) fn beyond_l2(&self) -> Spread {
        let (_, largest_l2) = self.pmu.catalog().l2_kib().unwrap_or(USUAL_L2_KIB);
        Spread::working_set(3 * usize::from(largest_l2))
    }

    fn set_up_in(
        &mut self,
        memory: &mut dyn Memory,
        workload: KnownWorkload,
        step: u64,
        then: &mut dyn FnMut(&mut Self, u64, &dyn Workload),
    ) -> Result<(), Finding> {
        let (smallest_l2, _) = self.pmu.catalog().l2_kib().unwrap_or(USUAL_L2_KIB);
        let spread = match workload {
            L1Hits => Spread::working_set(L1_SET_KIB),
            L2Hits => Spread::working_set(usize::from(smallest_l2 / 2).min(512)),
            L3Hits => self.beyond_l2(),
            // Where a predictor loses track of these jumps, it still fetches the right lines.
            CodeLines => Spread::working_set(CODE_SET_KIB).ascending(),
            _ => self.beyond_tlbs(memory),
        };
        match workload {
            FlushedLines => {
                let step = step.min(MAX_FLUSHED_LINES / self.options.sizes);
                let chase = Chase::flushable(memory, step.saturating_mul(self.options.sizes))?;
                then(self, step, &chase.flushed());
            }
            CodeStores => then(self, step, &storing_into_code(memory)?),
            CodeLines | CodePages => {
                let (leg, tour) = Tour::in_legs(memory, spread)?;
                tour(spread.locations as u64);
                then(self, step.next_multiple_of(leg), &tour);
            }
            StorePages => {
                let chase = Chase::new(memory, spread)?;
                let stores = chase.stores().ok_or_else(not_on_this_core)?;
                stores(spread.locations as u64);
                then(self, step, &stores);
            }
            _ => {
                let chase = Chase::new(memory, spread)?;
                chase.run(2 * spread.locations as u64);
                // What runs between two counts may evict the set from L2. If every run makes a
                // whole round, that adds the same to each, and nothing to the slope.
                let least = if workload == L2Hits { spread.locations as u64 } else { 0 };
                then(self, step.max(least), &|size| chase.run(size));
            }
        }
        Ok(())
    }
}
