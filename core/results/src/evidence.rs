//! What a vendor needs to reproduce a failure.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::is_default;

/// Where a failure happened, and how it was set up. What the platform did not say is absent.
///
/// What was expected and what was seen are in the failure's `why`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evidence {
    /// The local APIC's ID.
    #[serde(skip_serializing_if = "is_default")]
    pub apic_id: Option<u32>,
    /// The package, or socket.
    #[serde(skip_serializing_if = "is_default")]
    pub package: Option<u32>,
    /// The core in that package.
    #[serde(skip_serializing_if = "is_default")]
    pub core: Option<u32>,
    /// The SMT thread of that core.
    #[serde(skip_serializing_if = "is_default")]
    pub thread: Option<u32>,
    /// That core's microcode revision, in hexadecimal.
    #[serde(skip_serializing_if = "is_default")]
    pub microcode: Option<String>,
    /// What ran while the counter counted.
    #[serde(skip_serializing_if = "is_default")]
    pub workload: Option<String>,
    /// The event's raw code, such as `r1085`.
    #[serde(skip_serializing_if = "is_default")]
    pub code: Option<String>,
    /// The writes that set the measurement up, in order. Under Linux the kernel makes them unseen.
    #[serde(skip_serializing_if = "is_default")]
    pub msrs: Vec<MsrWrite>,
    /// The command line that runs this check alone on this core.
    #[serde(skip_serializing_if = "is_default")]
    pub repeat: Option<String>,
}

/// One write to a model-specific register. The numbers are text, since JSON's lose bits above 2⁵³.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MsrWrite {
    /// The address, in hexadecimal.
    pub address: String,
    /// The vendor's name for the register, where it is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The value, in hexadecimal.
    pub value: String,
}

impl MsrWrite {
    /// A write of `value` to the MSR at `address`.
    pub fn new(address: u32, value: u64) -> Self {
        Self { address: format!("{address:#x}"), name: name(address), value: format!("{value:#x}") }
    }
}

/// As in `IA32_PERFEVTSEL2 (0x188) = 0x4200c0`.
impl fmt::Display for MsrWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or("MSR");
        write!(f, "{name} ({}) = {}", self.address, self.value)
    }
}

/// The names in Intel's SDM vol. 4 and AMD's APM vol. 2.
fn name(address: u32) -> Option<String> {
    let (is_odd, place_in_block) = (address % 2 == 1, address % 4);
    let single = match address {
        0xc1..=0xca => return Some(format!("IA32_PMC{}", address - 0xc1)),
        0x186..=0x18f => return Some(format!("IA32_PERFEVTSEL{}", address - 0x186)),
        0x1a6..=0x1a7 => return Some(format!("MSR_OFFCORE_RSP_{}", address - 0x1a6)),
        0x309..=0x310 => return Some(format!("IA32_FIXED_CTR{}", address - 0x309)),
        0x4c1..=0x4ca => return Some(format!("IA32_A_PMC{}", address - 0x4c1)),
        0x1900..0x1980 if place_in_block < 2 => {
            let register = if is_odd { "CFG_A" } else { "CTR" };
            return Some(format!("IA32_PMC_GP{}_{register}", (address - 0x1900) / 4));
        }
        0x1980..0x1a00 if place_in_block == 0 => {
            return Some(format!("IA32_PMC_FX{}_CTR", (address - 0x1980) / 4));
        }
        0xc001_0000..=0xc001_0003 => return Some(format!("PerfEvtSel{place_in_block}")),
        0xc001_0004..=0xc001_0007 => return Some(format!("PerfCtr{place_in_block}")),
        0xc001_0200..=0xc001_021f => {
            let register = if is_odd { "PerfCtr" } else { "PerfEvtSel" };
            return Some(format!("{register}{}", (address - 0xc001_0200) / 2));
        }
        0x1c8 => "MSR_LBR_SELECT",
        0x1d9 => "IA32_DEBUGCTL",
        0x329 => "IA32_PERF_METRICS",
        0x38d => "IA32_FIXED_CTR_CTRL",
        0x38f => "IA32_PERF_GLOBAL_CTRL",
        0x390 => "IA32_PERF_GLOBAL_STATUS_RESET",
        0x391 => "IA32_PERF_GLOBAL_STATUS_SET",
        0x3f7 => "MSR_PEBS_FRONTEND",
        0x14ce => "IA32_LBR_CTL",
        0x14cf => "IA32_LBR_DEPTH",
        0xc000_010e => "LBR_SELECT",
        0xc000_010f => "DebugExtnCtl",
        0xc000_0301 => "PerfCntrGlobalCtl",
        0xc000_0302 => "PerfCntrGlobalStatusClr",
        0xc000_0303 => "PerfCntrGlobalStatusSet",
        _ => return None,
    };
    Some(single.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_named_with_its_counter() {
        let shown = [0x188, 0x1909, 0x1984, 0xc001_0205, 0x1902]
            .map(|address| MsrWrite::new(address, 1 << 63).to_string());
        let expected = [
            "IA32_PERFEVTSEL2 (0x188)",
            "IA32_PMC_GP2_CFG_A (0x1909)",
            "IA32_PMC_FX1_CTR (0x1984)",
            "PerfCtr2 (0xc0010205)",
            "MSR (0x1902)",
        ];
        assert_eq!(shown, expected.map(|register| format!("{register} = 0x8000000000000000")));
    }
}
