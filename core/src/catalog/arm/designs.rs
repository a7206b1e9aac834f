//! One row of facts for each of Arm's core designs.
//!
//! The part numbers are those of Linux's `mapfile.csv` and `cputype.h`. The numbers of slots are
//! from Arm's telemetry specifications and HiSilicon's formulas, and those of counters from libpfm4
//! and QEMU.

use core::fmt;

use crate::catalog::tables::arm64::*;

/// A vendor's published formulas for level 1 of top-down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topdown {
    NeoverseV1,
    NeoverseN2,
    NeoverseV2,
    /// Also that of Neoverse V3.
    NeoverseN3,
    AmpereOne,
    Hip08,
    Olympus,
}

pub(super) struct Design {
    pub name: &'static str,
    /// Its MIDRs, with the variant and the revision 0.
    pub midrs: &'static [u32],
    pub events: &'static str,
    /// The event counters. Where the chip's maker chooses, it is the smaller number.
    pub counters: u8,
    /// Whether it has FEAT_PMUv3p5.
    pub has_long_counters: bool,
    pub slots: Option<u8>,
    pub topdown: Option<Topdown>,
}

impl Design {
    /// A design with six event counters, which Arm's Base System Architecture demands.
    const fn new(name: &'static str, midrs: &'static [u32], events: &'static str) -> Self {
        let (counters, has_long_counters) = (6, false);
        Self { name, midrs, events, counters, has_long_counters, slots: None, topdown: None }
    }

    const fn counters(self, counters: u8) -> Self {
        Self { counters, ..self }
    }

    const fn long(self) -> Self {
        Self { has_long_counters: true, ..self }
    }

    const fn slots(self, slots: u8) -> Self {
        Self { slots: Some(slots), ..self }
    }

    const fn topdown(self, topdown: Topdown) -> Self {
        Self { topdown: Some(topdown), ..self }
    }
}

impl PartialEq for Design {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Design {}

impl fmt::Debug for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub(super) const ARCHITECTURE: Design = Design::new("arm64", &[], COMMON);

#[rustfmt::skip]
pub(super) static DESIGNS: [Design; 33] = [
    Design::new("neoverse-e1", &[0x410f_d4a0], CORTEX_A65_E1),
    Design::new("neoverse-n1", &[0x410f_d0c0], NEOVERSE_N1),
    // The second is Microsoft's Cobalt 100.
    Design::new("neoverse-n2", &[0x410f_d490, 0x6d0f_d490], NEOVERSE_N2_V2).long().slots(5).topdown(Topdown::NeoverseN2),
    Design::new("neoverse-n3", &[0x410f_d8e0], NEOVERSE_N3).long().slots(5).topdown(Topdown::NeoverseN3),
    Design::new("neoverse-v1", &[0x410f_d400], NEOVERSE_V1).slots(8).topdown(Topdown::NeoverseV1),
    Design::new("neoverse-v2", &[0x410f_d4f0], NEOVERSE_N2_V2).long().slots(8).topdown(Topdown::NeoverseV2),
    // The first is V3AE, which alone is in Linux's mapfile.
    Design::new("neoverse-v3", &[0x410f_d830, 0x410f_d840], NEOVERSE_V3).long().slots(10).topdown(Topdown::NeoverseN3),
    Design::new("cortex-a34", &[0x410f_d020], CORTEX_A34),
    Design::new("cortex-a35", &[0x410f_d040], CORTEX_A35),
    // The second is Broadcom's Brahma-B53.
    Design::new("cortex-a53", &[0x410f_d030, 0x420f_1000], CORTEX_A53),
    Design::new("cortex-a55", &[0x410f_d050], CORTEX_A55),
    Design::new("cortex-a57", &[0x410f_d070], CORTEX_A57_A72),
    Design::new("cortex-a65", &[0x410f_d060], CORTEX_A65_E1),
    Design::new("cortex-a72", &[0x410f_d080], CORTEX_A57_A72),
    Design::new("cortex-a73", &[0x410f_d090], CORTEX_A73),
    Design::new("cortex-a75", &[0x410f_d0a0], CORTEX_A75),
    Design::new("cortex-a76", &[0x410f_d0b0], CORTEX_A76),
    Design::new("cortex-a77", &[0x410f_d0d0], CORTEX_A77),
    Design::new("cortex-a78", &[0x410f_d410], CORTEX_A78),
    Design::new("cortex-a78c", &[0x410f_d4b0], CORTEX_A78),
    Design::new("cortex-a510", &[0x410f_d460], CORTEX_A510).long(),
    Design::new("cortex-a710", &[0x410f_d470], CORTEX_A710).long(),
    Design::new("cortex-x1", &[0x410f_d440], CORTEX_X1),
    Design::new("cortex-x1c", &[0x410f_d4c0], CORTEX_X1),
    Design::new("cortex-x2", &[0x410f_d480], CORTEX_X2).long(),
    Design::new("a64fx", &[0x460f_0010], A64FX).counters(8),
    Design::new("ampereone", &[0xc00f_ac30], AMPEREONE).long().topdown(Topdown::AmpereOne),
    Design::new("ampereonex", &[0xc00f_ac40], AMPEREONEX).long().topdown(Topdown::AmpereOne),
    Design::new("emag", &[0x500f_0000], EMAG),
    Design::new("hip08", &[0x480f_d010], HIP08).counters(12).slots(4).topdown(Topdown::Hip08),
    Design::new("monaka", &[0x460f_0030], MONAKA).long(),
    Design::new("t410", &[0x4e0f_0100], T410).long().topdown(Topdown::Olympus),
    Design::new("thunderx2", &[0x420f_5160, 0x430f_0af0], THUNDERX2),
];
