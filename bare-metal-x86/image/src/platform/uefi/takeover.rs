//! Takes a core from the firmware, and gives it back as it was.

use core::arch::asm;
use core::ptr;
use core::sync::atomic::Ordering;

use truecount_image::memory_map::PAGE;
use x86::apic::xapic::{XAPIC_SVR, XAPIC_TPR};
use x86_64::PhysAddr;
use x86_64::VirtAddr;
use x86_64::instructions::interrupts;
use x86_64::instructions::segmentation::{CS, DS, ES, FS, GS, SS, Segment};
use x86_64::instructions::tables::{lidt, sgdt, sidt};
use x86_64::registers::control::{Cr4, Cr4Flags};
use x86_64::registers::model_specific::{CetFlags, FsBase, GsBase, SCet};
use x86_64::registers::xcontrol::XCr0;
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::gdt::SegmentSelector;
use x86_64::structures::paging::{PageTable, PageTableFlags as Flags};

use crate::platform::traps::{self, Traps};
use crate::platform::{apic, paging, registers};

/// Linear address-space separation.
const CR4_LASS: u64 = 1 << 27;
/// These would stop ring 0 from using pages that are open to ring 3, or from indirect jumps.
/// Clearing the last flushes the firmware's global pages.
const CR4_CLEARED: u64 = CR4_LASS
    | Cr4Flags::SUPERVISOR_MODE_EXECUTION_PROTECTION.bits()
    | Cr4Flags::SUPERVISOR_MODE_ACCESS_PREVENTION.bits()
    | Cr4Flags::CONTROL_FLOW_ENFORCEMENT.bits()
    | Cr4Flags::PAGE_GLOBAL.bits();

/// Level 4, and level 5 for firmware that uses five levels.
static mut TOP: [PageTable; 2] = [const { PageTable::new() }; 2];

/// Makes the application's page tables, with the first 4 GiB mapped.
///
/// # Safety
///
/// It is called once, before any other use of [`paging`].
pub unsafe fn make_page_tables() {
    let level_4 = (&raw mut TOP).expose_provenance() as u64;
    // SAFETY: nothing uses the tables yet.
    let level_5 = unsafe { &mut TOP[1] };
    level_5[0].set_addr(PhysAddr::new(level_4), paging::OPEN);
    paging::ROOT.store(level_4, Ordering::Relaxed);
    paging::map(0, 4 << 30, Flags::empty());
}

/// Whether ring 0 has a shadow stack, which could not be resumed from another function.
pub fn has_shadow_stack() -> bool {
    Cr4::read().contains(Cr4Flags::CONTROL_FLOW_ENFORCEMENT)
        && SCet::read().0.contains(CetFlags::SS_ENABLE)
}

#[repr(C, align(16))]
struct VectorRegisters([u8; 512]);

/// What the firmware had in the registers that the application changes.
pub struct Saved {
    had_interrupts: bool,
    cr3: u64,
    cr4: u64,
    xcr0: Option<u64>,
    gdt: DescriptorTablePointer,
    idt: DescriptorTablePointer,
    /// CS, SS, DS and ES.
    segments: [u16; 4],
    /// A return to ring 3 clears FS and GS.
    fs_and_gs: [(SegmentSelector, VirtAddr); 2],
    task: Option<(u16, [u64; 2])>,
    /// The spurious vector and the task priority, unless the APIC faults.
    apic: Option<[u32; 2]>,
    vector_registers: VectorRegisters,
}

impl Saved {
    /// Switches this core to the application's tables, with interrupts off.
    ///
    /// # Safety
    ///
    /// The firmware has the core, and the stack and the traps are this core's own and mapped.
    pub unsafe fn take_core(traps: &'static Traps) -> Self {
        let had_interrupts = interrupts::are_enabled();
        interrupts::disable();
        let (cr4, gdt) = (Cr4::read_raw(), sgdt());
        // SAFETY: the new tables map all that is in use to itself, as the firmware's do.
        unsafe {
            let mut saved = Self {
                had_interrupts,
                cr3: x86::controlregs::cr3(),
                cr4,
                xcr0: None,
                gdt,
                idt: sidt(),
                segments: [CS::get_reg(), SS::get_reg(), DS::get_reg(), ES::get_reg()]
                    .map(|it| it.0),
                fs_and_gs: [(FS::get_reg(), FsBase::read()), (GS::get_reg(), GsBase::read())],
                task: task(&gdt),
                apic: None,
                vector_registers: VectorRegisters([0; _]),
            };
            asm!("fxsave64 [{}]", in(reg) &raw mut saved.vector_registers);
            Cr4::write_raw(cr4 & !CR4_CLEARED);
            let has_five_levels = cr4 & Cr4Flags::L5_PAGING.bits() != 0;
            x86::controlregs::cr3_write(
                paging::ROOT.load(Ordering::Relaxed) + u64::from(has_five_levels) * PAGE,
            );
            traps.install();
            saved.xcr0 = registers::enable_vector_registers();
            let [spurious, priority] = [XAPIC_SVR, XAPIC_TPR].map(apic::read);
            saved.apic = spurious.ok().zip(priority.ok()).map(Into::into);
            saved
        }
    }

    /// Gives the core back.
    ///
    /// # Safety
    ///
    /// It is the core that was taken, in ring 0.
    pub unsafe fn restore(&self) {
        if let Some([spurious, priority]) = self.apic {
            // Nothing more can be done for a register that refuses its own old value.
            let _ = apic::write(XAPIC_TPR, priority).and(apic::write(XAPIC_SVR, spurious));
        }
        let [(fs, fs_base), (gs, gs_base)] = self.fs_and_gs;
        // SAFETY: every value is the firmware's own. Its tables are read only under its own paging.
        unsafe {
            self.xcr0.into_iter().for_each(|xcr0| XCr0::write_raw(xcr0));
            asm!("fxrstor64 [{}]", in(reg) &raw const self.vector_registers);
            x86::controlregs::cr3_write(self.cr3);
            Cr4::write_raw(self.cr4);
            self.task.into_iter().for_each(|(selector, it)| traps::load_task(selector, it));
            traps::load_segments(&self.gdt, self.segments);
            lidt(&self.idt);
            FS::set_reg(fs);
            GS::set_reg(gs);
        }
        FsBase::write(fs_base);
        GsBase::write(gs_base);
        if self.had_interrupts {
            interrupts::enable();
        }
    }
}

/// The firmware's task register and its descriptor, if it has loaded one.
unsafe fn task(gdt: &DescriptorTablePointer) -> Option<(u16, [u64; 2])> {
    // SAFETY: the descriptor lies inside the table that is loaded.
    unsafe {
        let selector = x86::task::tr().bits();
        let offset = u64::from(selector & !7);
        let place = ptr::with_exposed_provenance::<[u64; 2]>((gdt.base.as_u64() + offset) as usize);
        let is_in_table = offset != 0 && offset + 15 <= gdt.limit.into();
        // A present 64-bit TSS, busy or not. TR may be left from before firmware's last GDT.
        let is_tss = |&[low, _]: &[u64; 2]| low >> 40 & 0x9d == 0x89;
        is_in_table.then(|| place.read_unaligned()).filter(is_tss).map(|it| (selector, it))
    }
}

/// Calls `run` on another stack.
///
/// # Safety
///
/// `top` is aligned to 16 bytes, and ends a stack that nothing else uses.
pub unsafe fn on_stack(top: u64, mut run: &mut dyn FnMut()) {
    extern "sysv64" fn call(run: &mut &mut dyn FnMut()) {
        run();
    }
    // SAFETY: R12 is kept across the call, and brings the old stack back.
    unsafe {
        asm!(
            "mov r12, rsp",
            "mov rsp, {top}",
            "call {call}",
            "mov rsp, r12",
            top = in(reg) top,
            call = sym call,
            in("rdi") &raw mut run,
            out("r12") _,
            clobber_abi("sysv64"),
        );
    }
}
