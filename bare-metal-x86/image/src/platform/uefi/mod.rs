//! The UEFI application, which borrows the machine from its firmware.

mod console;
mod files;
mod services;
mod start;
mod takeover;

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use spin::Once;
use truecount_core::cpu::Topology;
use truecount_image::command_line::CommandLine;
use truecount_image::memory_map::{LARGE_PAGE, PAGE};
use truecount_image::options::{Baud, Ending, Uart};
use truecount_x86::Registers;
use uefi::boot::{
    self, AllocateType, MemoryType, OpenProtocolAttributes, OpenProtocolParams, ScopedProtocol,
};
use uefi::proto::ProtocolPointer;
use uefi::proto::loaded_image::LoadedImage;
use uefi::proto::shell_params::ShellParameters;
use uefi::runtime::{self, ResetType};
use uefi::table::cfg::ConfigTableEntry;
use uefi::{Handle, system};
use x86_64::structures::paging::PageTableFlags as Flags;

pub use self::console::{columns, show};
pub use self::files::{file_status, save, sync};
use self::services::in_firmware;
pub use self::services::{serve_other_core, wait_for_crash};
pub use self::start::with_cores;
use super::firmware::AcpiRoot;
use super::paging::{self, Arena};
use super::registers::Guarded;
use super::{BootInfo, cores, power};
use crate::Status;
use crate::screen::{self, Tone};

/// The APICs stay in their mode, since x2APIC mode cannot be left without a reset.
pub const KEEPS_THE_MACHINE: bool = false;

/// What `cargo xtask image --uefi --append` built in.
const BUILT_IN_WORDS: Option<&str> = option_env!("TRUECOUNT_IMAGE_WORDS");
/// Enough for the workloads and for over 2,000 cores.
const MAX_PAGES: usize = (2 << 30) / PAGE as usize;
const PAGES_LEFT_TO_FIRMWARE: usize = (16 << 20) / PAGE as usize;

/// The address and the number of the arena's pages.
static MEMORY: Once<(usize, usize)> = Once::new();
static IS_FROM_SHELL: AtomicBool = AtomicBool::new(false);
static HAS_CRASHED: AtomicBool = AtomicBool::new(false);

#[uefi::entry]
fn entry() -> uefi::Status {
    services::FIRST.store(own_apic_id(), SeqCst);
    let top = (&raw mut cores::FIRST_STACK).expose_provenance() + cores::FIRST_STACK_BYTES;
    // SAFETY: nothing else uses that stack.
    unsafe { takeover::on_stack(top as u64, &mut || first_core()) };
    unreachable!("the application ends through `end`")
}

fn first_core() -> ! {
    // The boot manager would otherwise reset the machine after five minutes.
    let _ = boot::set_watchdog_timer(0, 0x1_0000, None);
    let image = open::<LoadedImage>(boot::image_handle()).expect("every image has the protocol");
    let mut command_line = CommandLine::copy(BUILT_IN_WORDS.unwrap_or_default().as_bytes());
    files::open(&image, &mut command_line);
    add_arguments(&image, &mut command_line);
    let (base, length) = image.info();
    drop(image);
    // This reads the system table, which the application's own page tables may not map.
    if console::columns().is_some() && !IS_FROM_SHELL.load(SeqCst) {
        console::clear();
    }

    let uefi = uefi::table::system_table_raw().map(|table| table.addr().get() as u64);
    let rsdp = system::with_config_table(|tables| {
        let find = |guid| tables.iter().find(|table| table.guid == guid);
        let found =
            find(ConfigTableEntry::ACPI2_GUID).or_else(|| find(ConfigTableEntry::ACPI_GUID));
        found.map(|table| table.address.addr())
    });
    let machine =
        BootInfo { protocol: "uefi", arena: claim_memory(), acpi: rsdp.map(AcpiRoot::Rsdp), uefi };
    if takeover::has_shadow_stack() {
        crate::bail_out(&"the firmware uses shadow stacks, which the workloads cannot run under");
    }
    // SAFETY: this is the first core, once, and its stacks are part of the image.
    unsafe {
        takeover::make_page_tables();
        paging::map(base.addr() as u64, length, Flags::empty());
        services::take_first_core();
    }
    crate::main(&command_line, machine)
}

/// Opens a protocol without taking it from its other users.
fn open<P: ProtocolPointer + ?Sized>(handle: Handle) -> uefi::Result<ScopedProtocol<P>> {
    let params = OpenProtocolParams { handle, agent: boot::image_handle(), controller: None };
    // SAFETY: the application uninstalls nothing, and no other runs beside it.
    unsafe { boot::open_protocol(params, OpenProtocolAttributes::GetProtocol) }
}

fn own_apic_id() -> u32 {
    Topology::from_cpuid(|leaf, subleaf| Guarded.cpuid(leaf, subleaf)).apic_id.unwrap_or_default()
}

/// Adds the shell's arguments, or else those of the boot option.
fn add_arguments(image: &LoadedImage, command_line: &mut CommandLine) {
    if let Ok(shell) = open::<ShellParameters>(boot::image_handle()) {
        IS_FROM_SHELL.store(true, SeqCst);
        let words = shell.args().skip(1);
        return words.for_each(|word| command_line.add_utf16(word.to_u16_slice().iter().copied()));
    }
    let (units, _) = image.load_options_as_bytes().unwrap_or_default().as_chunks();
    let units = units.iter().copied().map(u16::from_le_bytes).take_while(|&unit| unit != 0);
    // The options that firmware makes for a stick hold binary data.
    let is_text = |unit: u16| {
        u8::try_from(unit).is_ok_and(|it| it.is_ascii_graphic() || it.is_ascii_whitespace())
    };
    if units.clone().all(is_text) && units.clone().any(|unit| unit == b'='.into()) {
        // Some boot managers put the application's own path first.
        let path = units.clone().position(|unit| unit == b' '.into()).unwrap_or(0);
        let has_path = !units.clone().take(path).any(|unit| unit == b'='.into());
        command_line.add_utf16(units.skip(if has_path { path } else { 0 }));
    }
}

/// Takes about the largest free range below 4 GiB.
fn claim_memory() -> Arena {
    let below_4_gib = AllocateType::MaxAddress(u32::MAX.into());
    let allocate = |pages| boot::allocate_pages(below_4_gib, MemoryType::LOADER_DATA, pages).ok();
    let held_back = allocate(PAGES_LEFT_TO_FIRMWARE);
    let mut sizes = core::iter::successors(Some(MAX_PAGES), |pages| Some(pages * 15 / 16))
        .take_while(|&it| it > 0);
    let found =
        sizes.find_map(|pages| Some((allocate(pages)?.as_ptr().expose_provenance(), pages)));
    let (address, pages) = *MEMORY.call_once(|| found.unwrap_or_default());
    let start = (address as u64).next_multiple_of(LARGE_PAGE);
    let end = (address as u64 + pages as u64 * PAGE) / LARGE_PAGE * LARGE_PAGE;
    // SAFETY: both allocations are the application's own, and the first is not used.
    unsafe {
        held_back.map(|pages| boot::free_pages(pages, PAGES_LEFT_TO_FIRMWARE));
        Arena::new(start..end.max(start))
    }
}

/// None: the firmware's console may be using it.
pub fn default_uart(_: Option<AcpiRoot>) -> Option<(Uart, Baud)> {
    None
}

/// Takes the log from code that a panic interrupted.
pub fn seize() {
    HAS_CRASHED.store(true, SeqCst);
    files::seize();
}

/// Returns to the firmware, unless the user or a crash rules that out.
pub fn end(ending: Option<Ending>, _: Option<AcpiRoot>, status: Status) -> ! {
    let code = match status {
        Status::Done => uefi::Status::SUCCESS,
        Status::Failed => uefi::Status::DEVICE_ERROR,
        Status::BailedOut => uefi::Status::INVALID_PARAMETER,
        Status::Unverified => uefi::Status::UNSUPPORTED,
    };
    match ending {
        Some(Ending::PowerOff) => in_firmware(|| runtime::reset(ResetType::SHUTDOWN, code, None)),
        Some(Ending::Exit) => power::exit_emulator(status as u8),
        Some(Ending::Halt) => {}
        _ if HAS_CRASHED.load(SeqCst) || start::has_cores() => {
            screen::line(Tone::Plain, "The machine cannot be given back as it was. Reset it.");
        }
        Some(Ending::Return) => exit(code, false),
        // A boot manager would clear the screen at once.
        None => exit(code, !IS_FROM_SHELL.load(SeqCst)),
    }
    power::halt()
}

fn exit(code: uefi::Status, waits: bool) -> ! {
    if waits {
        screen::line(Tone::Plain, "Press a key to return to the firmware.");
    }
    // SAFETY: only the first core is left. Nothing uses the arena again, and no event is open.
    unsafe {
        services::release_first_core();
        files::close();
        let &(address, pages) = MEMORY.get().expect("it is claimed at the start");
        NonNull::new(ptr::with_exposed_provenance_mut(address))
            .map(|it| boot::free_pages(it, pages));
        if waits {
            console::wait_for_key();
        }
        boot::exit(boot::image_handle(), code, 0, ptr::null_mut())
    }
}
