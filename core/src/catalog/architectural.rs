//! Architectural events, whose codes are the same on all of a vendor's designs.

use crate::event::{Code, Generic, Raw};

/// Intel's architectural events, in the order of their bits in CPUID.0AH:EBX.
const INTEL: [(&str, u16, Option<Generic>); 13] = [
    ("arch.unhalted_core_cycles", 0x003c, Some(Generic::Cycles)),
    ("arch.instructions_retired", 0x00c0, Some(Generic::Instructions)),
    ("arch.unhalted_reference_cycles", 0x013c, Some(Generic::BusCycles)),
    ("arch.llc_references", 0x4f2e, Some(Generic::CacheReferences)),
    ("arch.llc_misses", 0x412e, Some(Generic::CacheMisses)),
    ("arch.branches_retired", 0x00c4, Some(Generic::Branches)),
    ("arch.branch_misses_retired", 0x00c5, Some(Generic::BranchMisses)),
    ("arch.topdown_slots", 0x01a4, None),
    ("arch.topdown_backend_bound", 0x02a4, None),
    ("arch.topdown_bad_speculation", 0x0073, None),
    ("arch.topdown_frontend_bound", 0x019c, None),
    ("arch.topdown_retiring", 0x02c2, None),
    ("arch.lbr_inserts", 0x01e4, None),
];

/// The generic events that have one code on all of AMD's designs.
const AMD: [(Generic, u8); 4] = [
    (Generic::Cycles, 0x76),
    (Generic::Instructions, 0xc0),
    (Generic::Branches, 0xc2),
    (Generic::BranchMisses, 0xc3),
];

/// What Intel's first three fixed counters count, in their order.
const FIXED: [(&str, Generic); 3] = [
    ("fixed.instructions_retired", Generic::Instructions),
    ("fixed.unhalted_core_cycles", Generic::Cycles),
    ("fixed.unhalted_reference_cycles", Generic::RefCycles),
];

/// General-counter codes that a fixed counter counts too, and which one.
pub(crate) const FIXED_EQUIVALENTS: [(u16, u8); 5] =
    [(0x00c0, 0), (0x003c, 1), (0x0073, 4), (0x019c, 5), (0x02c2, 6)];

/// Linux's pseudo-code for fixed counter 2, whose event no general counter can count.
const INTEL_REFERENCE_CYCLES: u64 = 0x0300;

/// Each name and its code. The code is `None` if `present` lacks the event and it has no generic
/// equivalent.
pub(super) fn events(present: u16) -> impl Iterator<Item = (&'static str, Option<Code>)> {
    let general = INTEL.iter().enumerate().map(move |(bit, &(name, code, generic))| {
        let raw = (present >> bit & 1 == 1).then_some(Code::Raw(Raw::new(code.into())));
        (name, generic.map(Code::Generic).or(raw))
    });
    general.chain(FIXED.iter().map(|&(name, generic)| (name, Some(Code::Generic(generic)))))
}

/// The number and code of Intel's architectural event of that name, such as `arch.topdown_slots`.
pub fn architectural_event(name: &str) -> Option<(u8, Raw)> {
    let (row, number) = INTEL.iter().zip(0..).find(|(row, _)| row.0.eq_ignore_ascii_case(name))?;
    Some((number, Raw::new(row.1.into())))
}

pub(super) fn intel_code(event: Generic, present: u16) -> Option<u64> {
    if event == Generic::RefCycles {
        return Some(INTEL_REFERENCE_CYCLES);
    }
    // A copy without the names, so that scheduling links none.
    const CODES: [(Option<Generic>, u16); INTEL.len()] = {
        let (mut codes, mut bit) = ([(None, 0); _], 0);
        while bit < INTEL.len() {
            codes[bit] = (INTEL[bit].2, INTEL[bit].1);
            bit += 1;
        }
        codes
    };
    let (row, bit) = CODES.iter().zip(0..u16::BITS).find(|(row, _)| row.0 == Some(event))?;
    (present >> bit & 1 == 1).then_some(row.1.into())
}

pub(super) fn amd_code(event: Generic) -> Option<u64> {
    AMD.iter().find(|row| row.0 == event).map(|row| row.1.into())
}
