//! What a PVH or multiboot2 boot loader hands over.

use core::ffi::CStr;
use core::ops::Range;
use core::{ptr, slice};

use multiboot2::{BootInformation, MemoryAreaType};
use truecount_image::command_line::CommandLine;
use truecount_image::memory_map::FreeMemory;

use super::{framebuffer, start};
use crate::platform::BootInfo;
use crate::platform::firmware::AcpiRoot;
use crate::platform::paging::Arena;

const PVH_MAGIC: u32 = 0x336e_c578;
const PVH_RAM: u32 = 1;

unsafe extern "C" {
    static image_end: u8;
}

/// A copy of the boot loader's information, since the original's memory is about to be reused.
#[derive(Debug)]
pub struct Handover {
    pub command_line: CommandLine,
    pub machine: BootInfo,
}

/// Xen's `hvm_start_info`.
#[repr(C)]
struct PvhInfo {
    magic: u32,
    version: u32,
    _flags: u32,
    _module_count: u32,
    _modules: u64,
    command_line: *const core::ffi::c_char,
    rsdp: usize,
    // From version 1.
    memory_map: *const PvhRegion,
    region_count: u32,
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct PvhRegion {
    start: u64,
    length: u64,
    kind: u32,
    _reserved: u32,
}

pub unsafe fn from_multiboot2(info: usize) -> Option<Handover> {
    // SAFETY: the caller vouches for the address.
    let info = unsafe { BootInformation::load(ptr::with_exposed_provenance(info)) }.ok()?;
    let areas = info.memory_map_tag().map_or(&[][..], |tag| tag.memory_areas());
    let map = areas.iter().map(|area| {
        (region(area.start_address(), area.size()), area.typ() == MemoryAreaType::Available)
    });
    let xsdt = info.rsdp_v2_tag().map(|tag| tag.xsdt_address()).filter(|&address| address != 0);
    let rsdt = info.rsdp_v1_tag().map(|tag| tag.rsdt_address());
    let text = info.command_line_tag().map_or(Ok(""), |tag| tag.cmdline()).map(str::as_bytes);
    let arena = claim_memory(map);
    let machine = BootInfo {
        protocol: "multiboot2",
        arena,
        acpi: xsdt.map(AcpiRoot::Xsdt).or(rsdt.map(AcpiRoot::Rsdt)),
        uefi: info.efi_sdt64_tag().map(|tag| tag.sdt_address() as u64),
    };
    let command_line = text.map_or(CommandLine::UNREADABLE, CommandLine::copy);
    if let Some(Ok(tag)) = info.framebuffer_tag() {
        // SAFETY: the boot loader has set this mode up.
        unsafe { framebuffer::open(tag) };
    }
    Some(Handover { command_line, machine })
}

pub unsafe fn from_pvh(info: usize) -> Option<Handover> {
    // SAFETY: the caller vouches for the address.
    let info = unsafe { ptr::with_exposed_provenance::<PvhInfo>(info).read_unaligned() };
    if info.magic != PVH_MAGIC {
        return None;
    }
    let command_line = if info.command_line.is_null() {
        c""
    } else {
        // SAFETY: the protocol ends the text with a zero.
        unsafe { CStr::from_ptr(info.command_line) }
    };
    let regions = if info.version == 0 || info.memory_map.is_null() {
        &[]
    } else {
        // SAFETY: the protocol puts that many regions there.
        unsafe { slice::from_raw_parts(info.memory_map, info.region_count as usize) }
    };
    let map =
        regions.iter().map(|entry| (region(entry.start, entry.length), entry.kind == PVH_RAM));
    let arena = claim_memory(map);
    let machine = BootInfo {
        protocol: "pvh",
        arena,
        acpi: (info.rsdp != 0).then_some(AcpiRoot::Rsdp(info.rsdp)),
        uefi: None,
    };
    Some(Handover { command_line: CommandLine::copy(command_line.to_bytes()), machine })
}

fn region(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

fn claim_memory(map: impl Iterator<Item = (Range<u64>, bool)> + Clone) -> Arena {
    let free = FreeMemory::choose(map, (&raw const image_end).addr() as u64);
    start::REAL_MODE_PAGE.call_once(|| free.real_mode_page);
    // SAFETY: the map says that it is free, it lies above the image, and the machine boots once.
    unsafe { Arena::new(free.arena) }
}
