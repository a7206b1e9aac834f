//! The registers and the memory of the core that is running.
#![allow(unsafe_code, reason = "it wraps QEMU's functions")]

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::slice;

use anyhow::{Context, Result, ensure};

use crate::qemu::*;

/// The general registers come first, in the order of their numbers.
const NAMES: [&str; 23] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "rip", "eflags", "cs", "cr0", "cr3", "cr4", "efer",
];
pub const GENERAL_REGISTERS: usize = 16;
pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RDX: usize = 2;
pub const RBX: usize = 3;
pub const RSP: usize = 4;
/// RIP is up to date only at the start of a block.
pub const RIP: usize = 16;
/// RFLAGS lacks the arithmetic flags, which QEMU computes only when it needs them.
pub const RFLAGS: usize = 17;
pub const CS: usize = 18;
pub const CR0: usize = 19;
pub const CR3: usize = 20;
pub const CR4: usize = 21;
pub const EFER: usize = 22;

/// Holding one proves that this is the cores' thread, inside a callback.
pub struct Vcpu {
    registers: Vec<Handle>,
    buffer: *mut Array<u8>,
    /// QEMU's `current_cpu`, and its value for each core. A single core needs neither.
    current: Option<(*const Handle, Vec<Handle>)>,
    /// The index that was found last, which saves a search of hundreds of cores.
    last: Cell<usize>,
}

impl Vcpu {
    /// # Safety
    /// The caller is a callback on the cores' thread, and only such callbacks use the result.
    pub unsafe fn new(cores: usize) -> Result<Self> {
        // SAFETY: a core is running. The array is never freed, and its names are C strings.
        let described = unsafe {
            let array = &*qemu_plugin_get_registers();
            let all = slice::from_raw_parts(array.data, array.len as usize).iter();
            Vec::from_iter(all.map(|register| (CStr::from_ptr(register.name), register.handle)))
        };
        let find = |name: &&str| {
            let found = described.iter().find(|(known, _)| known.to_bytes() == name.as_bytes());
            found.map(|&(_, handle)| handle).with_context(|| format!("QEMU shows no {name}"))
        };
        Ok(Self {
            registers: NAMES.iter().map(find).collect::<Result<_>>()?,
            buffer: g_byte_array_new(),
            current: (cores > 1).then(|| identities(cores)).transpose()?,
            last: Cell::new(0),
        })
    }

    /// The index of the running core. On one thread, the index that QEMU passes to a callback is
    /// that of the core which translated the block.
    #[inline(always)]
    pub fn index(&self) -> usize {
        let Some((current, cores)) = &self.current else { return 0 };
        // SAFETY: the variable belongs to this thread, which lasts as long as the cores.
        let current = unsafe { current.read() };
        if cores[self.last.get()] != current {
            self.last.set(cores.iter().position(|&it| it == current).expect("a known core runs"));
        }
        self.last.get()
    }

    pub fn get(&self, register: usize) -> u64 {
        // SAFETY: the handle and the buffer are valid.
        let read = |buffer| unsafe { qemu_plugin_read_register(self.registers[register], buffer) };
        self.fetch(read).expect("the callback was registered to read registers")
    }

    pub fn set(&self, register: usize, value: u64) {
        let value = self.holding(&value.to_le_bytes());
        // SAFETY: the handle is valid, and the buffer holds as much as any of these registers.
        let is_written = unsafe { qemu_plugin_write_register(self.registers[register], value) };
        assert!(is_written, "the callback was registered to write registers");
    }

    /// EDX:EAX.
    pub fn pair(&self) -> u64 {
        self.get(RDX) << 32 | self.get(RAX) & u64::from(u32::MAX)
    }

    pub fn set_pair(&self, value: u64) {
        self.set(RAX, value & u64::from(u32::MAX));
        self.set(RDX, value >> 32);
    }

    /// Reads up to eight bytes at a linear address.
    pub fn read(&self, address: u64, bytes: usize) -> Option<u64> {
        // SAFETY: the buffer is valid, and QEMU sizes it.
        self.fetch(|buffer| unsafe { qemu_plugin_read_memory_vaddr(address, buffer, bytes) })
    }

    /// Writes as a debugger does: past the page's protection, and discarding translations of it.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        // SAFETY: the buffer is valid.
        unsafe { qemu_plugin_write_memory_vaddr(address, self.holding(bytes)) };
    }

    pub fn read_physical(&self, address: u64, bytes: usize) -> Option<u64> {
        // SAFETY: the buffer is valid, and QEMU sizes it.
        self.fetch(|buffer| unsafe { qemu_plugin_read_memory_hwaddr(address, buffer, bytes) } == 0)
    }

    pub fn write_physical(&self, address: u64, value: u32) {
        // SAFETY: the buffer is valid.
        unsafe { qemu_plugin_write_memory_hwaddr(address, self.holding(&value.to_le_bytes())) };
    }

    pub fn physical(&self, address: u64) -> Option<u64> {
        let mut physical = 0;
        // SAFETY: it writes one integer.
        unsafe { qemu_plugin_translate_vaddr(address, &mut physical) }.then_some(physical)
    }

    fn holding(&self, bytes: &[u8]) -> *mut Array<u8> {
        // SAFETY: nothing else refers to the buffer, and GLib makes room for what is appended.
        unsafe {
            (*self.buffer).len = 0;
            g_byte_array_append(self.buffer, bytes.as_ptr(), bytes.len() as u32)
        }
    }

    /// The little-endian number that `fill` puts in an empty buffer.
    fn fetch(&self, fill: impl FnOnce(*mut Array<u8>) -> bool) -> Option<u64> {
        // SAFETY: nothing else refers to the buffer, which holds `len` bytes once it is filled.
        let bytes = unsafe {
            (*self.buffer).len = 0;
            fill(self.buffer).then_some(())?;
            slice::from_raw_parts((*self.buffer).data, (*self.buffer).len as usize)
        };
        Some(match bytes.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)),
        })
    }
}

/// The plugin interface cannot tell the cores of one thread apart, so this uses two of the symbols
/// that QEMU exports for its own modules.
fn identities(cores: usize) -> Result<(*const Handle, Vec<Handle>)> {
    // SAFETY: the names are C strings.
    let symbol = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let (current, by_index) = (symbol(c"current_cpu"), symbol(c"qemu_get_cpu"));
    ensure!(
        !current.is_null() && !by_index.is_null(),
        "more than one core needs a QEMU that was built with modules, as Debian's is"
    );
    // SAFETY: `hw/core/cpu.h` declares it so.
    let by_index: extern "C" fn(c_int) -> *mut c_void = unsafe { std::mem::transmute(by_index) };
    Ok((current.cast(), (0..cores as c_int).map(|index| by_index(index)).collect()))
}
