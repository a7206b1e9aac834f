//! The built-in checks, and the type by which users add their own.

mod agreement;
mod branch_filters;
mod capacity;
mod emulation;
mod kernel;
mod last_branches;
mod loops;
mod memory;
mod multiplexing;
mod offcore;
mod perf_metrics;
mod registers;
mod same_event;
mod sampling;
mod thresholds;
mod transactions;
mod walks;

use truecount_core::event::Ring;

use crate::survey::known_events;
use crate::{Finding, Session};

/// A check's body. It reports outcomes through the session, and an error becomes one more.
type Run<'a> = &'a dyn Fn(&mut Session<'_>) -> Result<(), Finding>;

const LOOP: &str = "the empty loop";
const CHAIN: &str = "a loop of dependent multiplies";
const RANDOM: &str = "random branches";
const NONE: &str = "none: only registers are written and read";

/// Which cores of a machine run a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// All of them, and at the same time, since it shares nothing with other cores.
    Together,
    /// One core of each type and package, while the others are idle.
    OncePerPackage,
    /// Each core in turn, while the others are idle.
    InTurn,
}

/// A named test of counters.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub(crate) name: &'a str,
    description: &'a str,
    /// What a failure names as its workload, unless the check is more exact.
    pub(crate) workload: &'a str,
    pub(crate) reach: Reach,
    pub(crate) hardware: bool,
    /// The ring that workloads must run in, if the check is only for one platform.
    ring: Option<Ring>,
    pub(crate) needs_assembly: bool,
    pub(crate) run: Run<'a>,
}

impl<'a> Check<'a> {
    /// Every built-in check. Those that find bad counters come first, so that the rest avoid them.
    pub const BUILT_IN: &'static [Check<'static>] = &[
        Check::any("instructions", "A loop of known length", &loops::instructions).of(LOOP),
        Check::any("cycles", "A loop, and a chain of dependent multiplies", &loops::cycles)
            .of(LOOP),
        Check::any("branches", "A loop with one branch", &loops::branches).of(LOOP),
        Check::bare_metal("read-back", "A written value returns", &registers::read_back).of(NONE),
        Check::bare_metal("width", "Counts carry past bit 31, and wrap", &registers::width)
            .of(RANDOM),
        Check::bare_metal("stop", "Each enable bit holds a counter still", &registers::stop)
            .of(RANDOM),
        Check::bare_metal("privilege", "USR counts ring 3, and OS ring 0", &registers::privilege)
            .of(RANDOM),
        Check::bare_metal("isolation", "No counter leaks into another", &registers::isolation)
            .of(RANDOM),
        Check::bare_metal("rdpmc", "RDPMC agrees with RDMSR", &registers::rdpmc).of(NONE),
        Check::bare_metal("overflow", "Overflow status sets and clears", &registers::overflow)
            .of(RANDOM),
        Check::bare_metal("interrupt", "One interrupt for each overflow", &registers::interrupt)
            .of(RANDOM),
        Check::bare_metal(
            "status-isolation",
            "An overflow bit is its own counter's",
            &registers::status_isolation,
        )
        .of(RANDOM),
        Check::bare_metal("status-set", "Overflow bits can be set", &registers::status_set)
            .of(NONE),
        Check::bare_metal(
            "running-write",
            "A running counter takes a write",
            &registers::running_write,
        )
        .of(RANDOM),
        Check::bare_metal("bad-rdpmc", "A bad RDPMC index raises #GP", &registers::bad_rdpmc)
            .of(NONE),
        Check::any("agreement", "Fixed counters agree with others", &agreement::agreement)
            .of(RANDOM),
        Check::any("same-event", "Counters of one event agree", &same_event::same_event),
        Check::any("cmask", "Thresholds add up to the count", &thresholds::cmask)
            .of("multiplies, then a burst"),
        Check::any("invert", "INV counts the other cycles", &thresholds::invert).of(CHAIN),
        Check::any("edge", "One edge for each burst", &thresholds::edge).of(CHAIN),
        Check::any(
            "emulated-instructions",
            "CPUID is counted once",
            &emulation::emulated_instructions,
        )
        .of("a loop with CPUID"),
        Check::any("branch-misses", "Predictable, then random branches", &loops::branch_misses)
            .of(RANDOM),
        Check::any("llc", "A pointer chase through flushed lines", &memory::llc).once_per_package(),
        Check::any("itlb", "Calls across more pages than the TLBs hold", &memory::itlb)
            .once_per_package(),
        Check::any("dtlb", "Reads across more pages than the TLBs hold", &memory::dtlb)
            .once_per_package(),
        Check::any("offcore", "Offcore filters, in both registers", &offcore::offcore)
            .of("loads and stores that miss L2")
            .once_per_package(),
        Check::any("known-events", "Events whose definitions give an answer", &known_events)
            .once_per_package(),
        Check::any("perf-metrics", "Each field of PERF_METRICS", &perf_metrics::perf_metrics)
            .of("the top-down kernels")
            .once_per_package(),
        Check::any("tlb-miss-cost", "Page-walk cycles for each iTLB miss", &walks::tlb_miss_cost)
            .of("jumps from page to page")
            .once_per_package(),
        Check::any("lbr", "Branch stacks hold the loop's own branch", &last_branches::lbr)
            .of(CHAIN),
        Check::bare_metal(
            "lbr-freeze",
            "An interrupt freezes the stack",
            &branch_filters::lbr_freeze,
        )
        .of(CHAIN),
        Check::any("lbr-filters", "Stacks of one ring or kind", &branch_filters::lbr_filters)
            .of("a loop with each kind of branch"),
        Check::any("programmable-counters", "Samples of four events", &sampling::programmable)
            .of("flushed lines and random branches")
            .once_per_package(),
        Check::any("fixed-counters", "Samples of the fixed counters' events", &sampling::fixed)
            .of(CHAIN),
        Check::any("tsx", "Committed and aborted transactions", &transactions::tsx),
        // Counters that never thaw would fail every later check.
        Check::bare_metal("freeze", "An interrupt can freeze the counters", &registers::freeze)
            .of(RANDOM),
        Check::software("page-faults", "One write to each fresh page", &kernel::page_faults),
        Check::software("breakpoint", "Calls, counted and sampled", &kernel::breakpoint),
        Check::software("watchpoint", "Writes to a word, counted and sampled", &kernel::watchpoint),
        Check::software("context-switches", "A thread that blocks", &kernel::context_switches),
        Check::hosted("capacity", "As many counters as fit, at once", &capacity::capacity).of(LOOP),
        Check::hosted("multiplexing", "More events than counters", &multiplexing::multiplexing)
            .of(LOOP)
            .once_per_package(),
    ];

    /// A check of hardware counters, for any platform. Of several cores, each runs it in turn.
    pub const fn new(name: &'a str, description: &'a str, run: Run<'a>) -> Self {
        let (workload, reach) = (description, Reach::InTurn);
        Self {
            name,
            description,
            workload,
            reach,
            hardware: true,
            ring: None,
            needs_assembly: false,
            run,
        }
    }

    /// Marks a check that is long, or uses shared caches or TLBs. Of several cores, only one of each
    /// type and package runs it.
    #[must_use]
    pub const fn once_per_package(self) -> Self {
        Self { reach: Reach::OncePerPackage, ..self }
    }

    const fn of(self, workload: &'a str) -> Self {
        Self { workload, ..self }
    }

    /// Marks a check whose pass verifies no hardware counter.
    #[must_use]
    pub const fn not_hardware(self) -> Self {
        Self { hardware: false, ..self }
    }

    const fn any(name: &'a str, description: &'a str, run: Run<'a>) -> Self {
        Self { needs_assembly: true, reach: Reach::Together, ..Self::new(name, description, run) }
    }

    const fn bare_metal(name: &'a str, description: &'a str, run: Run<'a>) -> Self {
        Self { ring: Some(Ring::Kernel), ..Self::any(name, description, run) }
    }

    const fn hosted(name: &'a str, description: &'a str, run: Run<'a>) -> Self {
        Self { ring: Some(Ring::User), ..Self::any(name, description, run) }
    }

    const fn software(name: &'a str, description: &'a str, run: Run<'a>) -> Self {
        Self { needs_assembly: false, ..Self::hosted(name, description, run).not_hardware() }
    }

    /// The check of that name, in any case: one of the caller's own, or else a built-in one.
    pub fn find(name: &str, own: &'a [Self]) -> Option<&'a Self> {
        own.iter().chain(Self::BUILT_IN).find(|check| check.name.eq_ignore_ascii_case(name))
    }

    /// The name by which it is run and reported.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// What it does, in a few words.
    pub fn description(&self) -> &'a str {
        self.description
    }

    /// Whether a pass says something about a hardware counter.
    pub fn is_hardware(&self) -> bool {
        self.hardware
    }

    /// Whether it runs on bare metal, where workloads are in ring 0.
    pub fn runs_on_bare_metal(&self) -> bool {
        self.runs_in(Ring::Kernel)
    }

    /// Whether it runs under an operating system.
    pub fn runs_hosted(&self) -> bool {
        self.runs_in(Ring::User)
    }

    pub(crate) fn runs_in(&self, ring: Ring) -> bool {
        self.ring.is_none_or(|own| own == ring)
    }
}

crate::debug_by_field!(Check, name);
