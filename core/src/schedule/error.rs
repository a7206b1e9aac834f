//! Why events do not fit on the counters.

use crate::{Absence, CounterSet};

/// Why an event, or several together, cannot be placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ScheduleError {
    /// It is a software event, another PMU's event, or a sampled latency.
    #[error("it is not counted on the core's counters")]
    NotOnCounters,
    /// The core has no counters.
    #[error("this CPU has no PMU, or an unknown one")]
    NoPmu,
    /// The event belongs to another core type.
    #[error("it belongs to another core type")]
    OtherCore,
    /// The event comes from a table that was generated for other processors.
    #[error("it was generated for another processor")]
    OtherProcessor,
    /// The core has no such event.
    #[error("this core has no code for it")]
    NoCode,
    /// The code sets selector bits that the core lacks.
    #[error("this core's selectors lack bits {bits:#x}")]
    ReservedBits {
        /// Those bits.
        bits: u64,
    },
    /// The code has a `config1`, but no extra MSR is known to take it.
    #[error("no extra MSR of this core takes its config1")]
    NoExtraRegister,
    /// The event exists only on a fixed counter, and has a threshold or edge.
    #[error("it needs a fixed counter, which has no cmask, edge or inv")]
    FilterOnFixedCounter,
    /// Every counter that could take the event is missing, taken or distrusted.
    #[error("its counters are missing, taken or distrusted (it can use {wanted})")]
    NoCounter {
        /// The core's counters that the event could use.
        wanted: CounterSet,
    },
    /// Some events compete for too few counters.
    #[error("{events} events can use only {counters}")]
    TooFewCounters {
        /// How many compete.
        events: usize,
        /// All that they can use.
        counters: CounterSet,
    },
    /// The AMD events that take two adjacent counters leave the others no room.
    #[error("{pairs} of the events take a pair of counters each, which leaves too few")]
    TooFewPairs {
        /// How many take a pair.
        pairs: usize,
    },
    /// Events need more distinct offcore, latency or frontend values than there are MSRs.
    #[error("{values} different values compete for MSR {address:#x} and its alternates")]
    TooFewExtraRegisters {
        /// How many values compete.
        values: usize,
        /// The first MSR that they can use.
        address: u32,
    },
    /// Top-down events share the slots counter, but differ in their modifiers.
    #[error("top-down events share the slots counter, so they need the same modifiers")]
    MixedSlotModifiers,
    /// More events than any PMU counts at once.
    #[error("a group holds at most {max} events")]
    TooManyEvents {
        /// The limit.
        max: usize,
    },
    /// The caller's buffer is too short.
    #[error("the result may need room for {needed} entries")]
    NoRoom {
        /// A length that is enough.
        needed: usize,
    },
}

impl From<ScheduleError> for Absence {
    fn from(error: ScheduleError) -> Self {
        use ScheduleError::*;
        match error {
            NoPmu => Self::NoPmu,
            OtherProcessor => Self::OtherProcessor,
            NotOnCounters | OtherCore | NoCode | ReservedBits { .. } => Self::NotSupported,
            NoExtraRegister | FilterOnFixedCounter => Self::NotSupported,
            NoCounter { wanted } if wanted.is_empty() => Self::NotSupported,
            NoCounter { .. } | TooFewCounters { .. } | TooFewPairs { .. } => Self::NoCounter,
            TooFewExtraRegisters { .. } | MixedSlotModifiers => Self::NoCounter,
            TooManyEvents { .. } | NoRoom { .. } => Self::NoResources,
        }
    }
}
