//! Descriptor tables, exceptions and ring 3.

use core::arch::{asm, global_asm};
use core::ops::Range;
use core::ptr;

use spin::Once;
use truecount_core::adapter::UserMode;
use truecount_x86::Interrupt;
use x86::irq;
use x86_64::instructions::segmentation::{CS, DS, ES, SS, Segment};
use x86_64::instructions::tables::{lgdt, lidt, load_tss};
use x86_64::registers::control::Cr2;
use x86_64::registers::rflags::RFlags;
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::gdt::{Descriptor, DescriptorFlags, SegmentSelector};
use x86_64::structures::idt::{Entry, HandlerFunc};
use x86_64::structures::tss::TaskStateSegment;
use x86_64::{PrivilegeLevel, VirtAddr};

use super::registers::{Guarded, PROBE_LENGTH, is_probe};

const KERNEL_CODE: u16 = 0x08;
const KERNEL_DATA: u16 = 0x10;
const USER_CODE: u16 = 0x18 | 3;
const USER_DATA: u16 = 0x20 | 3;
/// TR cannot be made null again. EDK II reloads it from its own GDT whenever it wakes a core, unless
/// it lies beyond that table, as this one does.
const TASK: u16 = 0xfff0;

static GDT: [u64; 5] = [
    0,
    DescriptorFlags::KERNEL_CODE64.bits(),
    DescriptorFlags::KERNEL_DATA.bits(),
    DescriptorFlags::USER_CODE64.bits(),
    DescriptorFlags::USER_DATA.bits(),
];

const EXCEPTIONS: u8 = 32;
const LEAVE_RING_3: u8 = 0x80;
/// A bit for each of vectors 8, 10 to 14, 17, 21, 29 and 30.
const WITH_ERROR_CODE: u32 = 0x6022_7d00;
const STUB_SIZE: usize = 16;

global_asm!(
    include_str!("traps.s"),
    handler = sym handle,
    stub_size = const STUB_SIZE,
    with_error_code = const WITH_ERROR_CODE,
    kernel_code = const KERNEL_CODE,
    kernel_data = const KERNEL_DATA,
    options(att_syntax),
);

unsafe extern "C" {
    static exception_stubs: u8;
    static ignore_interrupt: u8;
    static regain_ring_0: u8;
}

/// What one core needs to take exceptions and NMIs.
#[derive(Debug)]
pub struct Traps {
    tss: TaskStateSegment,
    pub overflow: Interrupt,
}

/// What the stubs and the processor push.
#[repr(C)]
struct Frame {
    vector: usize,
    error_code: u64,
    instruction: u64,
    code_segment: u64,
    flags: u64,
    stack: [u64; 2],
}

impl Traps {
    /// Divides the memory into stacks for leaving ring 3, for NMIs, and for fatal exceptions.
    ///
    /// # Safety
    ///
    /// The memory is mapped, aligned to 16 bytes, and used for nothing else.
    pub(super) unsafe fn new(stacks: Range<u64>) -> Self {
        let third = (stacks.end - stacks.start) / 48 * 16;
        let [entry, nmi, fatal] = [1, 2, 3].map(|n| VirtAddr::new(stacks.start + n * third));
        let mut tss = TaskStateSegment::new();
        tss.privilege_stack_table[0] = entry;
        // The words above an NMI's frame tell the handler which core it is on.
        tss.interrupt_stack_table[0] = nmi - 16;
        tss.interrupt_stack_table[1] = fatal;
        Self { tss, overflow: Interrupt::new() }
    }

    /// Loads the GDT, the IDT and this TSS.
    ///
    /// # Safety
    ///
    /// Interrupts are off, and no other core has these traps.
    pub(super) unsafe fn install(&'static self) {
        static IDT: Once<[Entry<HandlerFunc>; 256]> = Once::new();
        let Descriptor::SystemSegment(low, high) = Descriptor::tss_segment(&self.tss) else {
            unreachable!("a TSS is a system segment")
        };
        let [nmi_stack, ..] = { self.tss.interrupt_stack_table };
        // SAFETY: the tables are complete and static, and `new` kept those words free.
        unsafe {
            nmi_stack.as_mut_ptr::<&Interrupt>().write(&self.overflow);
            load_task(TASK, [low, high]);
            load_segments(&pointer_to(&GDT), [KERNEL_CODE, KERNEL_DATA, KERNEL_DATA, KERNEL_DATA]);
            // Each gate takes the code segment that is loaded when it is filled.
            lidt(&pointer_to(IDT.call_once(|| core::array::from_fn(|vector| gate(vector as u8)))));
        }
    }
}

/// Loads TR from a descriptor that is in no table. The caller must then load a GDT.
pub(super) unsafe fn load_task(selector: u16, [low, high]: [u64; 2]) {
    const BUSY: u64 = 1 << 41;
    let mut descriptor = [low & !BUSY, high];
    let base =
        (descriptor.as_mut_ptr().expose_provenance() as u64).wrapping_sub((selector & !7).into());
    // SAFETY: LTR reads and marks only that descriptor, and then keeps a copy.
    unsafe {
        lgdt(&DescriptorTablePointer { limit: u16::MAX, base: VirtAddr::new_truncate(base) });
        load_tss(SegmentSelector(selector));
    }
}

/// Loads a GDT, and from it CS, SS, DS and ES.
pub(super) unsafe fn load_segments(gdt: &DescriptorTablePointer, selectors: [u16; 4]) {
    let [code, stack, data, extra] = selectors.map(SegmentSelector);
    // SAFETY: the caller vouches for the table and the selectors.
    unsafe {
        lgdt(gdt);
        CS::set_reg(code);
        SS::set_reg(stack);
        DS::set_reg(data);
        ES::set_reg(extra);
    }
}

fn gate(vector: u8) -> Entry<HandlerFunc> {
    let mut gate = Entry::missing();
    let stub = match vector {
        ..EXCEPTIONS => (&raw const exception_stubs).wrapping_add(usize::from(vector) * STUB_SIZE),
        LEAVE_RING_3 => &raw const regain_ring_0,
        _ => &raw const ignore_interrupt,
    };
    // SAFETY: each stub suits its vector's frame, and `Traps::new` gives both indexes a stack.
    unsafe {
        let options = gate.set_handler_addr(VirtAddr::from_ptr(stub));
        match vector {
            irq::NONMASKABLE_INTERRUPT_VECTOR => options.set_stack_index(0),
            irq::DOUBLE_FAULT_VECTOR | irq::MACHINE_CHECK_VECTOR => options.set_stack_index(1),
            LEAVE_RING_3 => options.set_privilege_level(PrivilegeLevel::Ring3),
            _ => options,
        };
    }
    gate
}

fn pointer_to<T>(table: &T) -> DescriptorTablePointer {
    DescriptorTablePointer { limit: size_of::<T>() as u16 - 1, base: VirtAddr::from_ptr(table) }
}

unsafe extern "sysv64" fn handle(pushed: *mut Frame) {
    // SAFETY: the stub passes the frame that it has just completed.
    let frame = unsafe { &mut *pushed };
    let Frame { vector, error_code, instruction, .. } = *frame;
    match vector as u8 {
        irq::NONMASKABLE_INTERRUPT_VECTOR => {
            // SAFETY: an NMI has a stack of its own, above which `install` put this reference.
            let overflow = unsafe { pushed.add(1).cast::<&Interrupt>().read() };
            // One that is not an overflow comes from firmware or the board, and is ignored.
            overflow.handle(&Guarded, instruction);
        }
        irq::INVALID_OPCODE_VECTOR | irq::GENERAL_PROTECTION_FAULT_VECTOR
            // SAFETY: the instruction was fetched, and all memory around it is mapped.
            if unsafe { is_probe(ptr::with_exposed_provenance(instruction as usize)) } =>
        {
            frame.instruction += PROBE_LENGTH;
            frame.flags |= RFlags::CARRY_FLAG.bits();
        }
        irq::PAGE_FAULT_VECTOR => {
            panic!("page fault on {:#x} at {instruction:#x}", Cr2::read_raw())
        }
        irq::MACHINE_CHECK_VECTOR => panic!("machine check at {instruction:#x}"),
        _ => panic!("exception {vector} with error code {error_code:#x} at {instruction:#x}"),
    }
}

/// Ring 3, on the same stack and with interrupts off. Every page is open to it.
#[derive(Debug)]
pub struct Ring3;

impl UserMode for Ring3 {
    fn run(&mut self, workload: &mut dyn FnMut()) {
        enter_ring_3();
        workload();
        leave_ring_3();
    }
}

fn enter_ring_3() {
    // SAFETY: only the privilege level changes. A privileged instruction then ends the run.
    unsafe {
        asm!(
            "mov {scratch}, rsp",
            "push {data}",
            "push {scratch}",
            "pushfq",
            "push {code}",
            "lea {scratch}, [rip + 2f]",
            "push {scratch}",
            "iretq",
            "2:",
            scratch = out(reg) _,
            data = const USER_DATA,
            code = const USER_CODE,
        );
    }
}

/// Continues in ring 0, from either ring and under anyone's IDT.
pub fn leave_ring_3_if_there() {
    if CS::get_reg().rpl() == PrivilegeLevel::Ring3 {
        leave_ring_3();
    }
}

fn leave_ring_3() {
    // SAFETY: the gate comes straight back, with every register as it was.
    unsafe { asm!("int {}", const LEAVE_RING_3) };
}
