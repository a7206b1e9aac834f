//! Where a logical CPU sits: Intel SDM vol. 3A, "Programming Considerations for Hardware
//! Multi-Threading Capable Processors", and AMD APM vol. 3, appendix E.

/// A logical CPU's place in the machine. SMT siblings differ only in `thread`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Topology {
    /// The local APIC's ID, on x86.
    pub apic_id: Option<u32>,
    /// The package, or socket.
    pub package: u32,
    /// The core in that package.
    pub core: u32,
    /// The SMT thread of that core.
    pub thread: u32,
}

type Cpuid<'a> = &'a dyn Fn(u32, u32) -> [u32; 4];

impl Topology {
    /// A place with no APIC ID.
    pub const fn new(package: u32, core: u32, thread: u32) -> Self {
        Self { apic_id: None, package, core, thread }
    }

    /// Splits the APIC ID of the CPU that `cpuid` runs on.
    pub fn from_cpuid(cpuid: impl Fn(u32, u32) -> [u32; 4]) -> Self {
        let (id, thread_bits, package_shift) = extended(&cpuid).unwrap_or_else(|| legacy(&cpuid));
        let low = |bits: u32| id & !(u32::MAX << bits.min(31));
        Self {
            apic_id: Some(id),
            package: id.checked_shr(package_shift).unwrap_or(0),
            core: low(package_shift).checked_shr(thread_bits).unwrap_or(0),
            thread: low(thread_bits),
        }
    }
}

/// The x2APIC ID, and the bits below the core and below the package, from leaf 0x1F or 0xB.
fn extended(cpuid: Cpuid<'_>) -> Option<(u32, u32, u32)> {
    const SMT: u32 = 1;
    let exists = |&leaf: &u32| leaf <= cpuid(0, 0)[0] && cpuid(leaf, 0)[1] != 0;
    let leaf = [0x1f, 0xb].into_iter().find(exists)?;
    let levels = (0..8).map(|level| cpuid(leaf, level));
    let mut levels = levels.map(|[shift, _, kind, _]| (kind >> 8 & 0xff, shift & 0x1f));
    let (_, package_shift) = levels.clone().take_while(|&(kind, _)| kind != 0).last()?;
    let thread_bits = levels.next().filter(|&(kind, _)| kind == SMT).map_or(0, |level| level.1);
    Some((cpuid(leaf, 0)[3], thread_bits, package_shift))
}

/// The same for a processor that has neither leaf.
fn legacy(cpuid: Cpuid<'_>) -> (u32, u32, u32) {
    const HAS_THREADS: u32 = 1 << 28;
    const TOPOLOGY_EXTENSIONS: u32 = 1 << 22;
    let bits = |count: u32| count.next_power_of_two().trailing_zeros();
    let leaf = |number: u32| {
        if number <= cpuid(number & 1 << 31, 0)[0] { cpuid(number, 0) } else { [0; 4] }
    };
    let [_, basic, _, features] = cpuid(1, 0);
    let logical = if features & HAS_THREADS == 0 { 1 } else { basic >> 16 & 0xff };
    // Only Intel has leaf 4, and only AMD gives a size in leaf 0x80000008.
    let [cache, ..] = leaf(4);
    let package_shift = bits(logical).max(leaf(0x8000_0008)[2] >> 12 & 0xf);
    let thread_bits = if cache & 0x1f != 0 {
        package_shift.saturating_sub(bits((cache >> 26) + 1))
    } else if leaf(0x8000_0001)[2] & TOPOLOGY_EXTENSIONS != 0 {
        // Before Zen these are the cores of a compute unit, which share as much as siblings do.
        bits((leaf(0x8000_001e)[1] >> 8 & 0xff) + 1)
    } else {
        0
    };
    (basic >> 24, thread_bits, package_shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(leaves: &[((u32, u32), [u32; 4])]) -> (Option<u32>, u32, u32, u32) {
        let find = |leaf, subleaf| leaves.iter().find(|(key, _)| *key == (leaf, subleaf));
        let it =
            Topology::from_cpuid(|leaf, subleaf| find(leaf, subleaf).map_or([0; 4], |it| it.1));
        (it.apic_id, it.package, it.core, it.thread)
    }

    #[test]
    fn the_last_level_of_the_newest_leaf_ends_the_package() {
        let leaves = [
            ((0, 0), [0x20, 0, 0, 0]),
            ((0xb, 0), [1, 2, 0x100, 0x189]),
            ((0xb, 1), [5, 32, 0x201, 0x189]),
            ((0x1f, 0), [1, 2, 0x100, 0x189]),
            ((0x1f, 1), [5, 32, 0x201, 0x189]),
            ((0x1f, 2), [8, 128, 0x502, 0x189]),
        ];
        assert_eq!(place(&leaves), (Some(0x189), 1, 0x44, 1));
        assert_eq!(place(&leaves[..3]), (Some(0x189), 12, 4, 1));
    }

    #[test]
    fn older_processors_give_their_threads_in_other_leaves() {
        let basic = |logical: u32| ((1, 0), [0, 0x13 << 24 | logical << 16, 0, 1 << 28]);
        let bonnell = [((0, 0), [0xa, 0, 0, 0]), basic(4), ((4, 0), [1 << 26 | 1, 0, 0, 0])];
        assert_eq!(place(&bonnell), (Some(0x13), 4, 1, 1));
        let zen = [
            ((0, 0), [0xd, 0, 0, 0]),
            basic(12),
            ((0x8000_0000, 0), [0x8000_001f, 0, 0, 0]),
            ((0x8000_0008, 0), [0, 0, 4 << 12, 0]),
            ((0x8000_0001, 0), [0, 0, 1 << 22, 0]),
            ((0x8000_001e, 0), [0x13, 1 << 8, 0, 0]),
        ];
        assert_eq!(place(&zen), (Some(0x13), 1, 1, 1));
        assert_eq!(place(&zen[..4]), (Some(0x13), 1, 3, 0));
    }
}
