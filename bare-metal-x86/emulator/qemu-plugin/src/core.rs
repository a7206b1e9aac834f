//! One core: follows its blocks and interrupts, and retires their instructions in the model.

use truecount_emulator_common::{Special, walk};
use truecount_model::{Access, Branch, BranchKind, Instruction, Operation, Page, Processor, Ring};

use crate::apic::Apic;
use crate::block::{Block, PAGE_BYTES, Step, position, set_position};
use crate::privileged::Fixup;
use crate::transaction::Transaction;
use crate::vcpu::{CR0, CS, RIP, RSP, Vcpu};

const NO_PAGE: u64 = u64::MAX;
/// This bound makes an endless loop still reach the instruction limit.
const MAX_UNRETIRED: u64 = 1 << 20;

pub struct Core {
    pub cpu: Processor,
    pub instructions: u64,
    pub apic: Apic,
    /// What must be done to the registers once QEMU has run the current instruction.
    pub fixup: Option<Fixup>,
    pub transaction: Option<Transaction>,
    /// CR3, while four-level paging is on.
    pub page_tables: Option<u64>,
    /// Whether RDTSC gives the model's time, and not QEMU's.
    pub has_own_tsc: bool,
    /// Whether it has not started, or has halted with interrupts off.
    pub is_stopped: bool,
    /// Whether it has not started, or has halted in any way.
    pub is_halted: bool,
    /// Exceptions raised since the last one was delivered.
    pub raised: u32,
    /// Its position in its block, while another core runs.
    pub saved_position: usize,
    /// The block that is running, or that ran last and is not yet retired.
    block: Option<&'static Block>,
    address: u64,
    /// How many of its instructions are retired.
    retired: usize,
    /// Earlier iterations of a plain loop that are not yet retired, and the most that may wait.
    iterations: u64,
    max_iterations: u64,
    code_page: u64,
}

impl Core {
    pub fn new(mut cpu: Processor, apic: Apic, has_own_tsc: bool) -> Self {
        cpu.bypass_apic();
        Self {
            cpu,
            instructions: 0,
            apic,
            fixup: None,
            transaction: None,
            page_tables: None,
            has_own_tsc,
            is_stopped: true,
            is_halted: true,
            raised: 0,
            block: None,
            address: 0,
            retired: 0,
            saved_position: 0,
            iterations: 0,
            max_iterations: 0,
            code_page: NO_PAGE,
        }
    }

    /// Runs before each block. If it repeats a plain loop, this only counts the iteration: the
    /// checks spend nearly all their time in such loops.
    #[inline(always)]
    pub fn repeats_loop(&mut self, block: &Block) -> bool {
        let is_repeat = self.iterations < self.max_iterations
            && self.block.is_some_and(|last| std::ptr::eq(last, block))
            && position() + 1 == block.steps.len();
        if is_repeat {
            self.iterations += 1;
            set_position(0);
        }
        is_repeat
    }

    #[cold]
    fn retire_iterations(&mut self, block: &Block) {
        let iterations = std::mem::take(&mut self.iterations);
        self.instructions += iterations * block.steps.len() as u64;
        self.cpu.retire_loop(&block.iteration(self.address), iterations);
    }

    /// Runs before every other block. Returns an address if the core must jump there instead.
    #[inline(always)]
    pub fn enter(&mut self, vcpu: &Vcpu, block: &'static Block) -> Option<u64> {
        let known = self.block.and_then(|last| last.address_of(block, self.address));
        let address = known.unwrap_or_else(|| vcpu.get(RIP));
        let ring = block.ring.get().unwrap_or_else(|| cache_ring(vcpu, block));
        self.finish_block(address, ring);
        if self.fixup.is_some() {
            self.apply_fixup(vcpu);
        }
        if self.transaction.is_some()
            && let Some(fallback) = self.abort_before(vcpu, block)
        {
            return Some(fallback);
        }
        // QEMU looks for interrupts only when a block is left. Leaving one in the middle would
        // lose the arithmetic flags, so a PMI skids to the next block.
        if self.cpu.take_pmi() && self.apic.send_pmi(vcpu, self.cpu.masks_pmi()) {
            return Some(address);
        }
        if ring != self.cpu.ring() {
            self.cpu.set_ring(ring);
        }
        (self.block, self.address, self.retired) = (Some(block), address, 0);
        set_position(0);
        self.is_stopped = false;
        self.max_iterations = match block.is_plain_loop {
            true => self.cpu.quiet_instructions().min(MAX_UNRETIRED) / block.steps.len() as u64,
            false => 0,
        };
        let page = address & !(PAGE_BYTES - 1);
        if page != self.code_page {
            self.code_page = page;
            self.access(vcpu, Access::Fetch, page);
        }
        None
    }

    /// Runs once QEMU has delivered an interrupt or an exception that came at `from`.
    pub fn interrupt(&mut self, vcpu: &Vcpu, from: u64, handler: u64) {
        let was_raised = std::mem::take(&mut self.raised) > 0;
        if let Some((address, step)) = self.catch_up()
            && was_raised
            && address == from
        {
            self.block = None;
            if matches!(step.decoded.special, Some(Special::SoftwareInterrupt(_))) {
                return self.cpu.transfer(from, handler, Ring::Kernel);
            }
        }
        // Only a far transfer changes the ring, and then the frame tells which it entered.
        let is_after_transfer = self.catch_up().is_some_and(|(_, step)| step.is_far());
        let ring = if is_after_transfer { interrupted_ring(vcpu, from) } else { None };
        self.finish_block(from, ring.unwrap_or(self.cpu.ring()));
        self.apply_fixup(vcpu);
        self.abort_for_interrupt(vcpu, from);
        self.cpu.enter_handler(from, handler);
    }

    /// Retires everything before the last instruction that began, and returns that one and its address.
    #[inline(always)]
    pub fn catch_up(&mut self) -> Option<(u64, &'static Step)> {
        let block = self.block?;
        if self.iterations > 0 {
            self.retire_iterations(block);
        }
        let (current, before) = block.steps[..=position()].split_last()?;
        for step in &before[self.retired..] {
            let address = self.address.wrapping_add(step.offset.into());
            self.access_stack(step);
            self.retire(address, step.decoded.operation);
        }
        self.retired = before.len();
        Some((self.address.wrapping_add(current.offset.into()), current))
    }

    /// Retires the block, now that control has gone to `next` in `ring`.
    #[inline(always)]
    fn finish_block(&mut self, next: u64, ring: Ring) {
        let Some((address, step)) = self.catch_up() else { return };
        let decoded = &step.decoded;
        self.access_stack(step);
        self.instructions += self.retired as u64 + 1;
        self.block = None;
        match decoded.operation {
            Operation::Branch(Branch { kind: BranchKind::Far, .. }) => {
                self.cpu.transfer(address, next, ring);
            }
            Operation::Branch(Branch { kind, .. }) => {
                let falls_through = next == address.wrapping_add(decoded.length.into());
                let target = (kind != BranchKind::Conditional || !falls_through).then_some(next);
                let operation = Operation::Branch(Branch { kind, target });
                self.cpu.retire(Instruction { address, operation });
            }
            // Another repetition of a REP, or QEMU starts the instruction again.
            _ if next == address => {}
            operation => self.retire(address, operation),
        }
    }

    #[inline(always)]
    fn access_stack(&mut self, step: &Step) {
        if step.only_uses_stack {
            let operands = step.decoded.operands.iter().flatten();
            operands.for_each(|operand| self.cpu.access_stack(operand.access));
        }
    }

    /// Most instructions are simple, and that case is short enough to inline.
    #[inline(always)]
    fn retire(&mut self, address: u64, operation: Operation) {
        match operation {
            Operation::Simple => {
                self.cpu.retire(Instruction { address, operation: Operation::Simple });
            }
            _ => self.retire_any(Instruction { address, operation }),
        }
    }

    #[inline(never)]
    fn retire_any(&mut self, instruction: Instruction) {
        self.cpu.retire(instruction);
    }

    #[inline]
    pub fn access(&mut self, vcpu: &Vcpu, access: Access, address: u64) {
        let page_tables = self.page_tables;
        self.cpu.access(access, address, |address| page(vcpu, page_tables, address));
    }

    pub fn flush_tlbs(&mut self, address: Option<u64>) {
        self.cpu.flush_tlbs(address);
        self.code_page = NO_PAGE;
    }

    pub fn flush_line(&mut self, vcpu: &Vcpu, address: u64) {
        if let Some(page) = page(vcpu, self.page_tables, address) {
            self.cpu.flush_caches(Some(page.physical));
        }
    }
}

fn page(vcpu: &Vcpu, page_tables: Option<u64>, address: u64) -> Option<Page> {
    walk(page_tables, address, |entry| vcpu.read_physical(entry, 8))
}

pub fn current_ring(vcpu: &Vcpu) -> Ring {
    let is_protected = vcpu.get(CR0) & 1 == 1;
    if is_protected { ring_of(vcpu.get(CS)) } else { Ring::Kernel }
}

fn ring_of(selector: u64) -> Ring {
    if selector & 3 == 0 { Ring::Kernel } else { Ring::User }
}

#[cold]
fn cache_ring(vcpu: &Vcpu, block: &Block) -> Ring {
    let ring = current_ring(vcpu);
    block.ring.set(Some(ring));
    ring
}

/// The address of the 64-bit interrupt frame that returns to `from`, past any error code.
pub fn frame(vcpu: &Vcpu, from: u64) -> Option<u64> {
    let top = vcpu.get(RSP);
    [top, top.wrapping_add(8)].into_iter().find(|&slot| vcpu.read(slot, 8) == Some(from))
}

fn interrupted_ring(vcpu: &Vcpu, from: u64) -> Option<Ring> {
    vcpu.read(frame(vcpu, from)? + 8, 2).map(ring_of)
}
