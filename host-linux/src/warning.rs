//! Problems that make counting worse. `doctor` and `stat` share these messages.

use truecount_workloads::diagnosis::Fault;

/// Something that makes counting worse, but does not prevent it. `Display` gives the cause.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[non_exhaustive]
pub enum Warning {
    /// The NMI watchdog holds a counter.
    #[display("The NMI watchdog holds one hardware counter")]
    Watchdog,
    /// Counters cannot be read from user space.
    #[display("Reading a counter takes a system call")]
    NoUserReads,
    /// No catalog is built in for the processor with this identity.
    #[display("There is no built-in catalog for the CPU {_0}")]
    UnknownCpu(String),
    /// This event read 0 during work that must increase it.
    #[display("The event {_0} opens and runs, but reads 0")]
    ReadsZero(String),
    /// A counter gives wrong counts.
    #[display("{counter} {}", match (fault, other) {
        (Fault::Leaks(_), Some(other)) => format!("leaks into {other}"),
        (Fault::ReadsAs(_), Some(other)) => format!("reads as {other}"),
        _ => fault.to_string(),
    })]
    Broken {
        /// Its name.
        counter: String,
        /// What is wrong with it.
        fault: Fault,
        /// The name of the other counter, if the fault involves one.
        other: Option<String>,
    },
    /// This counter does not advance in a virtual machine.
    #[display("{_0} is stuck, or the host holds it")]
    StuckInGuest(String),
    /// An exec at which the kernel drops counters may have gone unnoticed.
    #[display("Not every program that the target started could be watched")]
    UnwatchedExecs,
}

impl Warning {
    /// What to do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Watchdog => "To free it, run `sudo sysctl kernel.nmi_watchdog=0`.",
            Self::NoUserReads if cfg!(target_arch = "aarch64") => {
                "For cheaper reads, run `sudo sysctl kernel.perf_user_access=1`."
            }
            Self::NoUserReads => {
                "Counts are still correct. On x86, cheaper reads need 1 in \
                 /sys/bus/event_source/devices/cpu/rdpmc, and a TSC that the kernel trusts."
            }
            Self::UnknownCpu(_) => {
                "Generic, raw and kernel-named events still work. For the vendor's names, give \
                 `truecount catalog add` or `--catalog` a pmu-events or perfmon tree."
            }
            Self::ReadsZero(_) => {
                "A hypervisor may offer counters that it does not back, or the processor may lack \
                 this event. Do not trust it until `truecount verify` passes."
            }
            Self::Broken { .. } => {
                "Linux may put any event there, so distrust this machine's hardware counts. The \
                 bring-up image examines each counter without a kernel."
            }
            Self::StuckInGuest(_) => {
                "If the host's NMI watchdog has it, run `sudo sysctl \
                 kernel.nmi_watchdog=0` there. Until then, count fewer events at once."
            }
            Self::UnwatchedExecs => {
                "If one was setuid, setgid or unreadable, or had file capabilities, the counts \
                 lack its work."
            }
        }
    }

    /// The cause and then the remedy.
    pub fn advice(&self) -> String {
        format!("{self}. {}", self.remedy())
    }
}
