//! A counter's reading, or the reason why there is none.

use core::fmt;

/// One event's result. An unknown count is never reported as 0.
///
/// `Display` and defmt give the number, mark it if it is an estimate, or give the cause. Dividing
/// one count by another gives a [`Value`](crate::metric::Value).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// The event was on a counter for the whole run.
    Measured(u64),
    /// The event was multiplexed, so its value is an estimate.
    Scaled {
        /// The count while the event was on a counter.
        counted: u64,
        /// How long the event was enabled: perf's `time_enabled`.
        enabled: u64,
        /// How long it was on a counter: perf's `time_running`.
        running: u64,
    },
    /// There is no number.
    Absent(Absence),
}

/// Declares [`Absence`] from one list, so that `Display` and defmt give the same words.
macro_rules! absences {
    ($($(#[$doc:meta])* $cause:ident = $words:literal,)*) => {
        /// Why there is no count.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
        #[non_exhaustive]
        pub enum Absence { $($(#[$doc])* #[error($words)] $cause),* }

        impl Absence {
            /// Every cause, at the position of its number.
            pub(crate) const ALL: &[Self] = &[$(Self::$cause),*];
        }

        #[cfg(feature = "defmt")]
        impl defmt::Format for Absence {
            fn format(&self, f: defmt::Formatter<'_>) {
                match self { $(Self::$cause => defmt::write!(f, $words)),* }
            }
        }
    };
}

absences! {
    /// The machine offers no hardware counters at all, as in most VMs.
    NoPmu = "not supported: this machine has no PMU",
    /// The machine has no such event.
    NotSupported = "not supported",
    /// The event was accepted but was never on a counter.
    NotCounted = "not counted",
    /// The caller may not count this event.
    NotPermitted = "not permitted",
    /// Every counter that could take the event is held by someone else, or is distrusted.
    NoCounter = "no counter is free",
    /// The counter is enumerated, but touching its registers raises an exception.
    Faulted = "enumerated, but faults",
    /// The platform ran out of something else, such as open files or memory.
    NoResources = "out of resources",
    /// A recording has no row for the event.
    NotRecorded = "not recorded",
    /// In a virtual machine, the event always reads 0 on counters that count other events.
    Withheld = "withheld by the hypervisor",
    /// The event has only ever read 0 in a virtual machine, and nothing shows that it can count.
    Unconfirmed = "reads 0, and has not been seen to count in this virtual machine",
    /// The processor enumerates counters, but the operating system does not offer them.
    NoDriver = "not supported: the kernel does not drive this processor's counters",
    /// The kernel removed the counter from a task that ran a privileged or unreadable program.
    Dropped = "dropped by the kernel at the exec of a privileged or unreadable program",
    /// The event happens only in the kernel, and the kernel is excluded, so it would read 0.
    KernelOnly = "happens only in the kernel, which is excluded",
    /// The event or formula comes from a table that was generated for other processors.
    OtherProcessor = "not supported: generated for another processor",
}

impl Absence {
    /// Whether the machine lacks the event, which perf shows as `<not supported>`.
    pub const fn is_unsupported(self) -> bool {
        matches!(self, Self::NotSupported | Self::NoPmu | Self::NoDriver | Self::OtherProcessor)
    }
}

impl Count {
    /// Classifies a reading by how long the event was enabled and how long it ran.
    pub const fn timed(counted: u64, enabled: u64, running: u64) -> Self {
        if running == 0 {
            Self::Absent(Absence::NotCounted)
        } else if running >= enabled {
            Self::Measured(counted)
        } else {
            Self::Scaled { counted, enabled, running }
        }
    }

    /// The count, scaled up to the whole run if the event ran for part of it.
    pub fn value(self) -> Result<u64, Absence> {
        match self {
            Self::Measured(value) => Ok(value),
            Self::Scaled { counted, enabled, running } => {
                let whole = u128::from(counted) * u128::from(enabled);
                let scaled = whole.checked_div(running.into()).ok_or(Absence::NotCounted)?;
                Ok(u64::try_from(scaled).unwrap_or(u64::MAX))
            }
            Self::Absent(why) => Err(why),
        }
    }

    /// The fraction of the run for which the event was on a counter.
    pub fn running(self) -> Option<f64> {
        match self {
            Self::Measured(_) => Some(1.0),
            Self::Scaled { enabled, running, .. } => Some(running as f64 / enabled as f64),
            Self::Absent(_) => None,
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.value(), self) {
            (Ok(count), Self::Measured(_)) => count.fmt(f),
            (Ok(count), _) => count.fmt(f).and_then(|()| f.write_str(" (estimate)")),
            (Err(why), _) => why.fmt(f),
        }
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Count {
    fn format(&self, f: defmt::Formatter<'_>) {
        match (self.value(), self) {
            (Ok(count), Self::Measured(_)) => defmt::write!(f, "{=u64}", count),
            (Ok(count), _) => defmt::write!(f, "{=u64} (estimate)", count),
            (Err(why), _) => why.format(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_prints_as_its_number_or_its_cause() {
        assert_eq!(format!("{:>4}", Count::Measured(12)), "  12");
        assert_eq!(Count::timed(10, 3, 1).to_string(), "30 (estimate)");
        assert_eq!(Count::Absent(Absence::NoCounter).to_string(), "no counter is free");
    }

    #[test]
    fn an_event_that_never_ran_is_absent_and_not_zero() {
        assert_eq!(Count::timed(0, 100, 0).value(), Err(Absence::NotCounted));
        assert_eq!(Count::timed(0, 100, 100).value(), Ok(0));
    }

    #[test]
    fn scaling_a_long_run_does_not_overflow() {
        let count = Count::timed(1 << 50, 3 << 40, 1 << 40);
        assert_eq!(count.value(), Ok(3 << 50));
        assert_eq!(count.running(), Some(1.0 / 3.0));
    }
}
