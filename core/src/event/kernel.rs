//! Events that have the same name on every CPU, numbered as in `linux/perf_event.h`.

use super::Code;

/// Defines an enum of events and the table of their names. The usual name comes first.
macro_rules! events {
    (#[$doc:meta] $kind:ident { $($(#[$about:meta])* $event:ident = $names:literal,)* }) => {
        #[$doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum $kind {
            $(#[doc = concat!("`", $names, "`.")] $(#[$about])* $event,)*
        }

        impl $kind {
            /// Every event, in the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$event),*];

            fn names() -> impl Iterator<Item = (Code, &'static str)> {
                const NAMES: &[($kind, &str)] = &[$(($kind::$event, $names)),*];
                NAMES.iter().map(|&(event, names)| (Code::$kind(event), names))
            }
        }
    };
}

events! {
    /// A hardware event that most CPUs have. The values are `PERF_COUNT_HW_*`.
    Generic {
        /// Core clock cycles while not halted.
        Cycles = "cycles cpu-cycles",
        /// Retired instructions.
        Instructions = "instructions",
        /// Requests to the last-level cache, or to L2 on AMD.
        CacheReferences = "cache-references",
        /// Misses of the last-level cache, or of L2 on AMD.
        CacheMisses = "cache-misses",
        /// Retired branches.
        Branches = "branches branch-instructions",
        /// Retired branches that were mispredicted.
        BranchMisses = "branch-misses",
        /// Ticks of a constant-rate clock whose frequency depends on the model.
        BusCycles = "bus-cycles",
        /// Cycles in which nothing was issued.
        StalledCyclesFrontend = "stalled-cycles-frontend idle-cycles-frontend",
        /// Cycles in which nothing was executed.
        StalledCyclesBackend = "stalled-cycles-backend idle-cycles-backend",
        /// Time-stamp counter ticks while not halted.
        RefCycles = "ref-cycles",
    }
}

events! {
    /// An event that the kernel counts. The values are `PERF_COUNT_SW_*`.
    Software {
        /// Nanoseconds on the CPU's timer.
        CpuClock = "cpu-clock",
        /// Nanoseconds for which the task ran.
        TaskClock = "task-clock",
        PageFaults = "page-faults faults",
        /// They happen in the kernel, so `:u` counts none.
        ContextSwitches = "context-switches cs",
        /// They happen in the kernel, so `:u` counts none.
        CpuMigrations = "cpu-migrations migrations",
        /// Page faults that needed no I/O.
        MinorFaults = "minor-faults",
        /// Page faults that needed I/O.
        MajorFaults = "major-faults",
        AlignmentFaults = "alignment-faults",
        /// Instructions that the kernel emulated.
        EmulationFaults = "emulation-faults",
        /// Counts nothing.
        Dummy = "dummy",
        /// Carries samples from BPF programs.
        BpfOutput = "bpf-output",
        /// Context switches to a task of another cgroup.
        CgroupSwitches = "cgroup-switches",
    }
}

events! {
    /// A time in nanoseconds that the measuring tool takes itself.
    Tool {
        /// Wall-clock time.
        Duration = "duration_time",
        /// CPU time in user mode.
        UserTime = "user_time",
        /// CPU time in the kernel.
        SystemTime = "system_time",
    }
}

impl Generic {
    /// The event with that name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.get(Self::names().position(|(_, names)| is_among(name, names))?).copied()
    }
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(name))
}

fn names() -> impl Iterator<Item = (Code, &'static str)> {
    Generic::names().chain(Software::names()).chain(Tool::names())
}

/// Each event with its usual name.
pub(crate) fn kernel_events() -> impl Iterator<Item = (Code, &'static str)> {
    names().filter_map(|(code, names)| Some((code, names.split_ascii_whitespace().next()?)))
}

pub(crate) fn named_kernel_event(name: &str) -> Option<Code> {
    names().find_map(|(code, names)| is_among(name, names).then_some(code))
}
