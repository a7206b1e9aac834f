//! The fields of IA32_PERFEVTSEL and the extra MSRs, by their names in `cpu/name=value/`.

use super::Catalog;
use super::facts::Role;
use crate::cpu::Vendor;
use crate::event::Field;

pub(crate) const EVENT: u64 = 0xff;
const UMASK: u64 = 0xff << 8;
pub(crate) const EDGE: u64 = 1 << 18;
const PIN_CONTROL: u64 = 1 << 19;
pub(crate) const ANY_THREAD: u64 = 1 << 21;
pub(crate) const INVERT: u64 = 1 << 23;
pub(crate) const COUNTER_MASK: u64 = 0xff << 24;
pub(crate) const CMASK_1: u64 = 1 << 24;
pub(crate) const IN_TX: u64 = 1 << 32;
pub(crate) const IN_TXCP: u64 = 1 << 33;
const EQUALS: u64 = 1 << 36;
const UMASK2: u64 = 0xff << 40;
pub(crate) const AMD_EVENT: u64 = EVENT | 0xf << 32;
/// USR, OS, INT and EN. A raw code may include them, but only the driver sets them.
pub(crate) const CONTROL: u64 = 1 << 16 | 1 << 17 | 1 << 20 | 1 << 22;

impl Catalog {
    pub(super) fn field(&self, name: &str) -> Option<Field> {
        let (config, config1) = (|mask| Field { word: 0, mask }, |mask| Field { word: 1, mask });
        let amd = self.processor.vendor == Vendor::Amd;
        // An unknown Intel core may have any of these registers, so allow them all.
        let has_register = |role| match self.facts {
            Some(facts) => facts.extra_registers.iter().any(|register| register.role == role),
            None => !amd,
        };
        let (field, present) = match name {
            "config" => (config(u64::MAX), true),
            "config1" => (config1(u64::MAX), true),
            "event" => (config(if amd { AMD_EVENT } else { EVENT }), true),
            "umask" => (config(if self.wide_selector { UMASK | UMASK2 } else { UMASK }), true),
            "umask2" => (config(UMASK2), self.wide_selector),
            "eq" => (config(EQUALS), self.wide_selector),
            "edge" => (config(EDGE), true),
            "inv" => (config(INVERT), true),
            "cmask" => (config(COUNTER_MASK), true),
            "pc" => (config(PIN_CONTROL), !amd),
            "any" => (config(ANY_THREAD), self.any_thread),
            "in_tx" => (config(IN_TX), self.tsx),
            "in_tx_cp" => (config(IN_TXCP), self.tsx),
            "offcore_rsp" => (config1(u64::MAX), has_register(Role::Offcore)),
            "offmodule_rsp" => (config1(u64::MAX), has_register(Role::Offmodule)),
            "snoop_rsp" => (config1(u64::MAX), has_register(Role::Snoop)),
            "ldlat" => (config1(0xffff), has_register(Role::LoadLatency)),
            "frontend" => (config1(0xff_ffff), has_register(Role::Frontend)),
            _ => return None,
        };
        present.then_some(field)
    }

    /// The selector bits that would raise #GP, or mean something else, on this core.
    pub(crate) fn reserved_bits(&self) -> u64 {
        let when = |present, bits| if present { bits } else { 0 };
        let always = EVENT | UMASK | EDGE | PIN_CONTROL | INVERT | COUNTER_MASK | CONTROL;
        !(always
            | when(self.any_thread, ANY_THREAD)
            | when(self.tsx, IN_TX | IN_TXCP)
            | when(self.wide_selector, UMASK2 | EQUALS)
            | when(self.processor.vendor == Vendor::Amd, AMD_EVENT))
    }
}
