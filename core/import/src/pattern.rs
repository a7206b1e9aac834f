//! The CPU patterns of `mapfile.csv` and `strcmp_cpuid_str`.

use regex_lite::Regex;

use crate::record::parse_number;

/// The bits of an Arm MIDR that hold the variant and the revision.
pub(crate) const MIDR_VERSION: u64 = 0xf << 20 | 0xf;

/// A set of processors: a POSIX pattern over x86 identities, or an Arm MIDR.
#[derive(Clone, Debug)]
pub struct CpuPattern(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Identities(Regex),
    Midr(u64),
}

impl CpuPattern {
    /// `None` for text that is neither.
    pub fn new(pattern: &str) -> Option<Self> {
        Some(Self(match midr(pattern) {
            Some(midr) => Kind::Midr(midr),
            // A pattern that names no stepping takes any.
            None => Kind::Identities(Regex::new(&format!("(?i)^({pattern})(-[0-9A-F])?$")).ok()?),
        }))
    }

    /// Whether it covers an identity such as `GenuineIntel-6-55-4`, or a MIDR such as
    /// `0x410fd493`. A MIDR covers its part from its own revision on.
    pub fn matches(&self, cpu: &str) -> bool {
        match self.0 {
            Kind::Identities(ref pattern) => pattern.is_match(cpu),
            Kind::Midr(first) => midr(cpu)
                .is_some_and(|cpu| cpu & !MIDR_VERSION == first & !MIDR_VERSION && cpu >= first),
        }
    }
}

pub(crate) fn midr(text: &str) -> Option<u64> {
    parse_number(text).filter(|_| !text.bytes().all(|byte| byte.is_ascii_digit()))
}
