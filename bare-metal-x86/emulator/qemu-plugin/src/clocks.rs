//! How long a run would take if its cores really ran at once.
//!
//! A halted core counts no cycles, so its clock catches up when it wakes. This assumes what the
//! image does: the first core wakes the others, and wakes when they are all done. A core that is
//! emulated later than the first one seems to start later too, so the time is an upper bound.

use crate::core::Core;

/// The cycles that each core has spent halted.
pub struct Clocks(Vec<u64>);

impl Clocks {
    pub fn new(cores: usize) -> Self {
        Self(vec![0; cores])
    }

    fn of(&self, index: usize, cores: &[Core]) -> u64 {
        cores[index].cpu.cycles() + self.0[index]
    }

    pub fn latest(&self, cores: &[Core]) -> u64 {
        (0..cores.len()).map(|index| self.of(index, cores)).max().unwrap_or(0)
    }

    #[cold]
    pub fn wake(&mut self, index: usize, cores: &[Core]) {
        let now = if index == 0 { self.latest(cores) } else { self.of(0, cores) };
        self.0[index] += now.saturating_sub(self.of(index, cores));
    }
}
