//! The totals of running counters at one moment, and the counts between two moments.

use core::fmt;
use core::ops::{AddAssign, Deref, Sub};
use core::sync::atomic::{AtomicU32, Ordering};

use truecount_core::{Absence, Count};

/// The totals of [`Counters`](crate::Counters) at one moment. `later - earlier` gives [`Counts`].
///
/// Every count is [`Absence::NotCounted`] if the two come from different counters, as they do when
/// a thread has moved to another CPU. So is a count that would be negative.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot<const N: usize> {
    pub(crate) totals: [u64; N],
    pub(crate) stamp: Stamp<N>,
}

/// Which counters a snapshot is of, and why some have no total. It is aligned to copy in words.
#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
pub struct Stamp<const N: usize> {
    owner: u32,
    pub absent: [Option<Absence>; N],
}

impl<const N: usize> Stamp<N> {
    pub fn unique() -> Self {
        static OWNERS: AtomicU32 = AtomicU32::new(0);
        Self { owner: OWNERS.fetch_add(1, Ordering::Relaxed), absent: [None; N] }
    }
}

impl<const N: usize> Sub for Snapshot<N> {
    type Output = Counts<N>;

    #[inline(never)] // Inlining it makes firmware larger.
    fn sub(self, earlier: Self) -> Counts<N> {
        let mut counts = [Count::Absent(Absence::NotCounted); N];
        for (at, count) in counts.iter_mut().enumerate() {
            if let Some(why) = self.stamp.absent[at].or(earlier.stamp.absent[at]) {
                *count = Count::Absent(why);
            } else if self.stamp.owner == earlier.stamp.owner
                && let Some(between) = self.totals[at].checked_sub(earlier.totals[at])
            {
                *count = Count::Measured(between);
            }
        }
        Counts(counts)
    }
}

/// One count for each event, in their order. It dereferences to the array.
///
/// `+=` adds intervals up, such as a thread's time slices. A sum with an absent part is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts<const N: usize>([Count; N]);

impl<const N: usize> Counts<N> {
    /// The counts of no time at all, to add to.
    pub const ZERO: Self = Self([Count::Measured(0); N]);
}

impl<const N: usize> Deref for Counts<N> {
    type Target = [Count; N];

    fn deref(&self) -> &[Count; N] {
        &self.0
    }
}

impl<const N: usize> AddAssign for Counts<N> {
    fn add_assign(&mut self, more: Self) {
        for (sum, more) in self.0.iter_mut().zip(more.0) {
            match (*sum, more) {
                (Count::Measured(a), Count::Measured(b)) => {
                    *sum = Count::Measured(a.saturating_add(b));
                }
                (Count::Measured(_), absent) => *sum = absent,
                _ => {}
            }
        }
    }
}

/// As in `[2000, no counter is free]`.
impl<const N: usize> fmt::Display for Counts<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (at, count) in self.0.iter().enumerate() {
            write!(f, "{}{count}", if at == 0 { "" } else { ", " })?;
        }
        f.write_str("]")
    }
}

#[cfg(feature = "defmt")]
impl<const N: usize> defmt::Format for Counts<N> {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.0.format(f);
    }
}
