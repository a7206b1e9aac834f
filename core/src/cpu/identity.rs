//! A processor's vendor, family, model and stepping.

use core::fmt;
use core::str::FromStr;

/// The vendor whose PMU architecture a processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Vendor {
    /// Intel.
    Intel,
    /// AMD, and Hygon, whose cores are Zen.
    Amd,
    /// Anyone else.
    Other,
}

/// An x86 processor model, written as perf does: `GenuineIntel-6-3C-3`. The stepping is optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Identity {
    vendor_id: [u8; 12],
    vendor: Vendor,
    family: u16,
    model: u8,
    stepping: Option<u8>,
}

const KNOWN_VENDORS: [([u8; 12], Vendor); 3] = [
    (*b"GenuineIntel", Vendor::Intel),
    (*b"AuthenticAMD", Vendor::Amd),
    (*b"HygonGenuine", Vendor::Amd),
];

fn vendor_of(id: [u8; 12]) -> Vendor {
    KNOWN_VENDORS.iter().find(|known| known.0 == id).map_or(Vendor::Other, |known| known.1)
}

impl Identity {
    /// From CPUID leaf 0, and EAX of leaf 1.
    pub(super) fn decode([_, ebx, ecx, edx]: [u32; 4], signature: u32) -> Self {
        let nibble = |position: u32| (signature >> position & 0xf) as u8;
        let base_family = u16::from(nibble(8));
        let extended_family = if base_family == 0xf { (signature >> 20 & 0xff) as u16 } else { 0 };
        let extended_model = if base_family >= 6 { nibble(16) << 4 } else { 0 };
        let vendor_id = bytemuck::cast([ebx.to_le(), edx.to_le(), ecx.to_le()]);
        Self {
            vendor_id,
            vendor: vendor_of(vendor_id),
            family: base_family + extended_family,
            model: extended_model | nibble(4),
            stepping: Some(nibble(0)),
        }
    }

    /// The vendor.
    pub fn vendor(&self) -> Vendor {
        self.vendor
    }

    /// The family, with its extended part.
    pub fn family(&self) -> u16 {
        self.family
    }

    /// The model, with its extended part.
    pub fn model(&self) -> u8 {
        self.model
    }

    /// The stepping, unless the identity was written without one.
    pub fn stepping(&self) -> Option<u8> {
        self.stepping
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for byte in self.vendor_id {
            let printable = byte.is_ascii_graphic() || byte == b' ';
            fmt::Write::write_char(f, if printable { byte.into() } else { '?' })?;
        }
        write!(f, "-{}-{:X}", self.family, self.model)?;
        self.stepping.map_or(Ok(()), |stepping| write!(f, "-{stepping:X}"))
    }
}

/// The text is not a processor identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("an identity is VENDOR-FAMILY-MODEL[-STEPPING], as in GenuineIntel-6-3C")]
#[non_exhaustive]
pub struct ParseIdentityError;

impl FromStr for Identity {
    type Err = ParseIdentityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text).ok_or(ParseIdentityError)
    }
}

fn parse(text: &str) -> Option<Identity> {
    let mut parts = text.split('-');
    let typed: [u8; 12] = parts.next()?.as_bytes().try_into().ok()?;
    let mut known = KNOWN_VENDORS.into_iter();
    let (vendor_id, vendor) =
        known.find(|(id, _)| id.eq_ignore_ascii_case(&typed)).unwrap_or((typed, Vendor::Other));
    let family = parts.next()?.parse().ok()?;
    let model = u8::from_str_radix(parts.next()?, 16).ok()?;
    let stepping = match parts.next() {
        Some(digit) => Some(u8::from_str_radix(digit, 16).ok().filter(|&stepping| stepping < 16)?),
        None => None,
    };
    parts.next().is_none().then_some(Identity { vendor_id, vendor, family, model, stepping })
}
