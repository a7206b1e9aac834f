//! Reads the list of cores from ACPI.

use core::ptr::{self, NonNull};

use acpi::madt::{Madt, MadtEntry};
use acpi::{AcpiHandler, AcpiTables, PhysicalMapping};
use x86_64::structures::paging::PageTableFlags as Flags;

use super::paging;

const CORE_ENABLED: u32 = 1;

/// Where the boot loader says that the tables begin.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(target_os = "uefi", expect(dead_code, reason = "UEFI always gives the RSDP"))]
pub enum AcpiRoot {
    Rsdp(usize),
    Rsdt(usize),
    Xsdt(usize),
}

/// The machine's ACPI tables.
pub struct Firmware(pub(super) AcpiTables<IdentityMap>);

#[derive(Clone, Copy)]
pub(super) struct IdentityMap;

impl AcpiHandler for IdentityMap {
    unsafe fn map_physical_region<T>(&self, start: usize, size: usize) -> PhysicalMapping<Self, T> {
        paging::map(start as u64, size as u64, Flags::empty());
        let pointer = NonNull::new(ptr::with_exposed_provenance_mut(start));
        let pointer = pointer.expect("an ACPI table is at address 0");
        // SAFETY: the region was just mapped to itself.
        unsafe { PhysicalMapping::new(start, pointer, size, size, Self) }
    }

    fn unmap_physical_region<T>(_: &PhysicalMapping<Self, T>) {}
}

impl Firmware {
    /// Opens the tables. With no root, it searches the BIOS area.
    pub fn find(root: Option<AcpiRoot>) -> Option<Self> {
        // SAFETY: the addresses are the boot loader's, and the crate checks each signature and sum.
        let tables = unsafe {
            match root {
                Some(AcpiRoot::Rsdp(address)) => AcpiTables::from_rsdp(IdentityMap, address),
                Some(AcpiRoot::Rsdt(address)) => AcpiTables::from_rsdt(IdentityMap, 0, address),
                Some(AcpiRoot::Xsdt(address)) => AcpiTables::from_rsdt(IdentityMap, 2, address),
                None => AcpiTables::search_for_rsdp_bios(IdentityMap),
            }
        };
        tables.ok().map(Self)
    }

    /// Calls `visit` with the APIC ID of each enabled core. One may be listed twice.
    pub fn each_core(&self, mut visit: impl FnMut(u32)) {
        let Ok(madt) = self.0.find_table::<Madt>() else { return };
        for entry in madt.get().entries() {
            let (id, flags) = match entry {
                MadtEntry::LocalApic(core) if core.apic_id != u8::MAX => {
                    (core.apic_id.into(), core.flags)
                }
                MadtEntry::LocalX2Apic(core) if { core.x2apic_id } != u32::MAX => {
                    (core.x2apic_id, core.flags)
                }
                _ => continue,
            };
            if flags & CORE_ENABLED != 0 {
                visit(id);
            }
        }
    }
}
