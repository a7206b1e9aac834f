//! Page tables. Every address maps to itself, and is open to ring 3.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering};
use core::{ptr, slice};

use spin::Mutex;
use truecount_core::adapter::Memory;
use truecount_image::memory_map::{ADDRESS_LIMIT, LARGE_PAGE, PAGE};
use x86_64::instructions::tlb;
use x86_64::structures::paging::page_table::PageTableEntry;
use x86_64::structures::paging::{PageTable, PageTableFlags as Flags};
use x86_64::{PhysAddr, VirtAddr};

pub(super) const OPEN: Flags = Flags::PRESENT.union(Flags::WRITABLE).union(Flags::USER_ACCESSIBLE);
pub(super) const UNCACHED: Flags = Flags::NO_CACHE.union(Flags::WRITE_THROUGH);

/// The most that the arena's own tables can map.
const MAX_SPAN: u64 = LARGE_PAGE / PAGE * LARGE_PAGE;

type Spare = heapless::Vec<PageTable, 32>;

/// Tables for what the boot code has not mapped: a UART, a screen, or firmware's tables.
static SPARE: Mutex<Spare> = Mutex::new(heapless::Vec::new());
/// The address of the level 4 table, which need not be the one in use.
pub(super) static ROOT: AtomicU64 = AtomicU64::new(0);

/// Firmware's data, which nothing changes while the image runs. Empty if the address is invalid.
pub(super) fn firmware_bytes(address: u64, length: u64) -> &'static [u8] {
    if address == 0 || address.saturating_add(length) >= ADDRESS_LIMIT {
        return &[];
    }
    map(address, length, Flags::empty());
    // SAFETY: the bytes were just mapped, and lie outside the memory that the image writes to.
    unsafe {
        slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), length as usize)
    }
}

/// Maps firmware's data, or with [`UNCACHED`] a device's registers, at any address.
pub(super) fn map(address: u64, length: u64, caching: Flags) {
    let (first, mut spare) = (address / LARGE_PAGE * LARGE_PAGE, SPARE.lock());
    for page in (first..address + length).step_by(LARGE_PAGE as usize) {
        let entry = directory_entry(page, &mut spare);
        entry.set_addr(PhysAddr::new(page), entry.flags() | OPEN | Flags::HUGE_PAGE | caching);
        tlb::flush(VirtAddr::new(page));
    }
}

/// Free memory that is mapped in 4 KiB pages as it is asked for, writable and executable.
#[derive(Debug)]
pub struct Arena {
    tables: u64,
    pages: Range<u64>,
    split_end: u64,
}

impl Arena {
    /// The first large page holds the tables, which are enough for 1 GiB.
    ///
    /// # Safety
    ///
    /// `free` is whole large pages of mapped memory that nothing else uses.
    pub(super) unsafe fn new(free: Range<u64>) -> Self {
        let start = free.end.min(free.start + LARGE_PAGE);
        Self { tables: free.start, pages: start..free.end, split_end: start }
    }

    /// Gives up memory for good, in whole pages that hold whatever they held before.
    pub(super) fn reserve(&mut self, bytes: usize) -> Option<Range<u64>> {
        let start = self.pages.end.checked_sub((bytes as u64).next_multiple_of(PAGE))?;
        (start >= self.split_end).then(|| start..core::mem::replace(&mut self.pages.end, start))
    }

    /// Likewise, for words.
    pub fn reserve_words(&mut self, count: usize) -> Option<&'static mut [u64]> {
        let start = ptr::with_exposed_provenance_mut(self.reserve(8 * count)?.start as usize);
        // SAFETY: the memory is aligned RAM that has left the arena, and any word is valid.
        Some(unsafe { slice::from_raw_parts_mut(start, count) })
    }

    /// Likewise, for at most `capacity` items.
    pub fn collect<T>(
        &mut self,
        capacity: usize,
        mut next: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<&'static mut [T]> {
        let start = self.reserve(capacity * size_of::<T>())?.start;
        let start = ptr::with_exposed_provenance_mut::<T>(start as usize);
        let items = core::iter::from_fn(|| next(self)).take(capacity);
        // SAFETY: the memory is page-aligned and has left the arena, and only filled items are lent.
        unsafe {
            let count = items.enumerate().map(|(index, item)| start.add(index).write(item)).count();
            Some(slice::from_raw_parts_mut(start, count))
        }
    }

    fn capacity(&self) -> usize {
        (self.pages.end - self.pages.start).min(MAX_SPAN) as usize
    }

    /// The first `length` bytes, holding whatever they held before.
    fn take(&mut self, length: usize) -> Option<&mut [u8]> {
        if length > self.capacity() || self.capacity() == 0 {
            return None;
        }
        while self.split_end < self.pages.start + length as u64 {
            self.split_next();
        }
        tlb::flush_all();
        let start = ptr::with_exposed_provenance_mut(self.pages.start as usize);
        // SAFETY: the memory is the arena's, and is borrowed for as long as the arena is.
        Some(unsafe { slice::from_raw_parts_mut(start, length) })
    }

    fn split_next(&mut self) {
        let table = self.tables + (self.split_end - self.pages.start) / LARGE_PAGE * PAGE;
        let pages = (self.split_end..).step_by(PAGE as usize);
        // The accessed and dirty bits are set now, so that the first pass costs no more than the rest.
        let flags = OPEN | Flags::ACCESSED | Flags::DIRTY;
        for (entry, page) in table_at(table).iter_mut().zip(pages) {
            entry.set_addr(PhysAddr::new(page), flags);
        }
        directory_entry(self.split_end, &mut SPARE.lock()).set_addr(PhysAddr::new(table), OPEN);
        self.split_end += LARGE_PAGE;
    }
}

impl Memory for Arena {
    fn page_size(&self) -> usize {
        PAGE as usize
    }

    fn can_span(&self, bytes: usize) -> bool {
        bytes <= self.capacity()
    }

    fn data(&mut self, bytes: usize) -> Option<&mut [u8]> {
        self.take(bytes)
    }

    fn code(&mut self, bytes: usize, write: &mut dyn FnMut(&mut [u8])) -> Option<&[u8]> {
        let code = self.take(bytes)?;
        write(code);
        // A write to CR3 serializes, so nothing that was fetched from the old contents can run.
        tlb::flush_all();
        Some(code)
    }

    fn writable_code(&mut self) -> Option<&mut [u8]> {
        self.take(PAGE as usize)
    }
}

fn directory_entry(address: u64, spare: &mut Spare) -> &'static mut PageTableEntry {
    let address = VirtAddr::new(address);
    let level_4 = table_at(ROOT.load(Ordering::Relaxed));
    let level_3 = table_under(&mut level_4[address.p4_index()], spare);
    let level_2 = table_under(&mut level_3[address.p3_index()], spare);
    &mut level_2[address.p2_index()]
}

fn table_under(entry: &mut PageTableEntry, spare: &mut Spare) -> &'static mut PageTable {
    if entry.is_unused() {
        let index = spare.len();
        assert!(spare.push(PageTable::new()).is_ok(), "out of page tables");
        entry.set_addr(PhysAddr::new((&raw mut spare[index]).expose_provenance() as u64), OPEN);
    }
    table_at(entry.addr().as_u64())
}

fn table_at(address: u64) -> &'static mut PageTable {
    // SAFETY: tables are mapped to themselves, and a caller holds SPARE or the arena.
    unsafe { &mut *ptr::with_exposed_provenance_mut(address as usize) }
}
