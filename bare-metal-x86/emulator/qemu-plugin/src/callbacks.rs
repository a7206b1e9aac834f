//! What QEMU calls: installation, translation, and the callbacks in translated code.
#![allow(unsafe_code, reason = "QEMU passes raw pointers, and calls back through them")]

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::process;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use clap::Parser;
use truecount_emulator_common::{Decoded, Decoder, Special};
use truecount_model::Access;

use crate::block::{Block, POSITION, Step};
use crate::core::{Core, current_ring};
use crate::guest::{Guest, Options};
use crate::qemu::*;
use crate::stand_in::{StandIns, Unimplemented};
use crate::vcpu::{RIP, Vcpu};

/// QEMU's exit status when the plugin gives up. The exit device makes only odd ones.
const GAVE_UP: i32 = 2;

struct Plugin {
    guest: Guest,
    /// Made at the first translation, when a core is running.
    vcpu: Option<Vcpu>,
    decoder: Decoder,
    stand_ins: StandIns,
    scoreboard: Handle,
}

static mut PLUGIN: *mut Plugin = null_mut();

/// # Safety
/// The caller is a callback, and calls this once. They all run on one thread, except the last,
/// which runs when the cores have stopped.
#[inline(always)]
unsafe fn plugin() -> &'static mut Plugin {
    // SAFETY: it is set before any callback is registered, and is never freed.
    unsafe { &mut *PLUGIN }
}

impl Plugin {
    #[inline(always)]
    fn running(&mut self) -> (&mut Core, &Vcpu) {
        let vcpu = self.vcpu.as_ref().expect("code is translated before it runs");
        (self.guest.switch_to(vcpu.index()), vcpu)
    }
}

#[unsafe(export_name = "qemu_plugin_version")]
static VERSION: c_int = API_VERSION;

#[unsafe(no_mangle)]
unsafe extern "C" fn qemu_plugin_install(
    id: Id,
    info: &Info,
    count: c_int,
    arguments: *const *const c_char,
) -> c_int {
    // SAFETY: QEMU passes that many C strings.
    let argument = |at| unsafe { CStr::from_ptr(*arguments.offset(at)) }.to_string_lossy();
    let arguments = (0..count as isize).map(|at| format!("--{}", argument(at)));
    let guest = guest(info, arguments).unwrap_or_else(|error| give_up(&format!("{error:#}")));
    // On one thread, QEMU 11.1 makes bad code when it multiplies a core's index by any other size.
    let scoreboard = qemu_plugin_scoreboard_new(1);
    let (decoder, stand_ins) = Default::default();
    let plugin = Box::new(Plugin { guest, vcpu: None, decoder, stand_ins, scoreboard });
    // SAFETY: nothing else runs yet, and each callback has the type that QEMU declares.
    unsafe {
        PLUGIN = Box::into_raw(plugin);
        qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation, null_mut());
        qemu_plugin_register_vcpu_discon_cb(id, DELIVERED | RAISED, on_discontinuity, null_mut());
        qemu_plugin_register_atexit_cb(id, on_exit, null_mut());
    }
    0
}

fn guest(info: &Info, arguments: impl Iterator<Item = String>) -> Result<Guest> {
    let version = info.version;
    ensure!(
        version == API_VERSION,
        "this QEMU has version {version} of the plugin API, and the plugin is for {API_VERSION}"
    );
    Guest::new(Options::try_parse_from(arguments)?, info.vcpus as usize)
}

fn give_up(why: &str) -> ! {
    eprintln!("error: {}", why.trim_start_matches("error: "));
    process::exit(GAVE_UP)
}

unsafe extern "C" fn on_exit(_: UserData) {
    // SAFETY: this is a callback.
    if let Err(error) = unsafe { plugin() }.guest.finish() {
        eprintln!("error: {error:#}");
        // SAFETY: the process is ending, and only this can still change its status.
        unsafe { libc::_exit(GAVE_UP) }
    }
}

/// An instruction of a block that is being translated.
struct Translated {
    handle: Handle,
    host: *mut u8,
    step: Step,
}

unsafe extern "C" fn on_translation(handle: Handle, _: UserData) {
    // SAFETY: this is a callback.
    let plugin = unsafe { plugin() };
    let cores = plugin.guest.cores();
    // SAFETY: this is the cores' thread.
    let new = || unsafe { Vcpu::new(cores.len()) }.unwrap_or_else(|why| give_up(&why.to_string()));
    let index = plugin.vcpu.get_or_insert_with(new).index();
    let rtm = cores[index].cpu.has_transactions();
    // SAFETY: the block is valid during this callback.
    let (address, instructions) = unsafe { read_block(plugin, handle) };

    let lacks = |Translated { host, step, .. }: &Translated| {
        let is_stand_in = plugin.stand_ins.original(*host).is_some();
        // SAFETY: QEMU gave the pointer for this instruction.
        unsafe { Unimplemented::new(step.offset, *host, step.decoded, rtm) }
            .filter(|_| !is_stand_in)
    };
    let missing: Vec<Unimplemented> = instructions.iter().filter_map(lacks).collect();
    // SAFETY: the handles are valid, and each callback gets the data that it expects. That is
    // leaked, since QEMU does not say when it drops a block.
    unsafe {
        if !missing.is_empty() {
            let data = Box::into_raw(Box::new(missing)).cast();
            return qemu_plugin_register_vcpu_tb_exec_cb(handle, on_unimplemented, SETS_PC, data);
        }
        // Translated code stores only to a scoreboard, at any offset from the core's element.
        let element = qemu_plugin_scoreboard_find(plugin.scoreboard, index as c_uint);
        let offset = POSITION.as_ptr().expose_provenance().wrapping_sub(element.addr());
        let entry = ScoreboardEntry { scoreboard: plugin.scoreboard, offset };
        let mut follows_special = false;
        for (position, instruction) in instructions.iter().enumerate() {
            plugin.stand_ins.remove(instruction.host);
            instrument(instruction, position, follows_special, entry);
            follows_special = needs_callback(&instruction.step.decoded);
        }
        let steps = instructions.into_iter().map(|instruction| instruction.step).collect();
        let block = Box::new(Block::new(address, steps));
        qemu_plugin_register_vcpu_tb_exec_cb(
            handle,
            on_block,
            SETS_PC,
            Box::into_raw(block).cast(),
        );
    }
}

/// The block's address, and its instructions as the guest wrote them.
unsafe fn read_block(plugin: &mut Plugin, block: Handle) -> (u64, Vec<Translated>) {
    // SAFETY: the caller's block is valid, and so are its instructions. It has at least one.
    unsafe {
        let start = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(block, 0));
        let read = |index| {
            let handle = qemu_plugin_tb_get_insn(block, index);
            let mut bytes = [0; 16];
            let length = qemu_plugin_insn_data(handle, bytes.as_mut_ptr(), bytes.len());
            let host = qemu_plugin_insn_haddr(handle);
            let original = plugin.stand_ins.original(host);
            let decoded = original.unwrap_or_else(|| decode(&mut plugin.decoder, &bytes, length));
            let offset = qemu_plugin_insn_vaddr(handle).wrapping_sub(start) as u16;
            Translated { handle, host, step: Step::new(offset, decoded) }
        };
        (start, (0..qemu_plugin_tb_n_insns(block)).map(read).collect())
    }
}

/// QEMU does not say which mode it translates for, but the length shows it wherever it matters.
fn decode(decoder: &mut Decoder, bytes: &[u8], length: usize) -> Decoded {
    let long = decoder.decode(bytes, 64);
    let fits = |decoded: &Decoded| usize::from(decoded.length) == length;
    // QEMU reads only part of an instruction that it does not implement.
    if fits(&long) || long.special.is_some() && usize::from(long.length) > length {
        return long;
    }
    let mut others = [32, 16].into_iter().map(|bitness| decoder.decode(bytes, bitness));
    others.find(fits).unwrap_or(Decoded { length: length as u8, ..long })
}

/// Whether the model must see an instruction before it runs.
fn needs_callback(decoded: &Decoded) -> bool {
    use Special::*;
    !matches!(
        decoded.special,
        None | Some(SoftwareInterrupt(_) | InterruptReturn | Undefined | Unspeculative)
    )
}

unsafe fn instrument(
    of: &Translated,
    position: usize,
    follows_special: bool,
    entry: ScoreboardEntry,
) {
    let Translated { handle, step, .. } = of;
    // SAFETY: the caller's handles are valid, and these callbacks take no data.
    unsafe {
        if position > 0 {
            let store = qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu;
            store(*handle, INLINE_STORE, entry, position as u64);
        }
        if follows_special || needs_callback(&step.decoded) {
            let before = qemu_plugin_register_vcpu_insn_exec_cb;
            before(*handle, on_special, WRITES_REGISTERS, null_mut());
        }
        if step.touches_memory() && step.decoded.special.is_none() && !step.is_far() {
            let after = qemu_plugin_register_vcpu_mem_cb;
            after(*handle, on_access::<false>, NO_REGISTERS, LOADS, null_mut());
            after(*handle, on_access::<true>, NO_REGISTERS, STORES, null_mut());
        }
    }
}

unsafe extern "C" fn on_block(_: c_uint, block: UserData) {
    // SAFETY: this is a callback, and its data is a block that is never freed.
    let (plugin, block) = unsafe { (plugin(), &*block.cast::<Block>()) };
    if !plugin.running().0.repeats_loop(block) {
        enter(plugin, block);
    }
}

/// It is not inlined, so that the callback saves no registers for an iteration of a plain loop.
#[inline(never)]
fn enter(plugin: &mut Plugin, block: &'static Block) {
    if std::mem::take(&mut plugin.running().0.is_halted) {
        plugin.guest.wake();
    }
    let limit = plugin.guest.limit;
    let (core, vcpu) = plugin.running();
    if core.instructions > limit {
        give_up(&format!("the guest ran past the limit of {limit} instructions"));
    }
    if let Some(address) = core.enter(vcpu, block) {
        // SAFETY: the callback may set the PC, and no frame that it leaves has anything to drop.
        unsafe { qemu_plugin_set_pc(address) }
    }
}

unsafe extern "C" fn on_unimplemented(_: c_uint, missing: UserData) {
    // SAFETY: this is a callback, and its data is a list that is never freed.
    let (plugin, missing) = unsafe { (plugin(), &*missing.cast::<Vec<Unimplemented>>()) };
    let vcpu = plugin.vcpu.as_ref().expect("code is translated before it runs");
    let address = vcpu.get(RIP);
    plugin.stand_ins.write(vcpu, address, current_ring(vcpu), missing);
    // SAFETY: the jump leaves no frame that has anything to drop.
    unsafe { qemu_plugin_set_pc(address) }
}

/// Runs before a special instruction, and before the one after it.
unsafe extern "C" fn on_special(_: c_uint, _: UserData) {
    // SAFETY: this is a callback.
    let plugin = unsafe { plugin() };
    let (core, vcpu) = plugin.running();
    core.prepare(vcpu);
    // QEMU would wait for ever for an interrupt.
    if core.is_stopped
        && !plugin.guest.stays
        && plugin.guest.cores().iter().all(|core| core.is_stopped)
    {
        process::exit(0);
    }
}

unsafe extern "C" fn on_access<const IS_STORE: bool>(_: c_uint, _: u32, address: u64, _: UserData) {
    // SAFETY: this is a callback.
    let (core, vcpu) = unsafe { plugin() }.running();
    core.access(vcpu, if IS_STORE { Access::Store } else { Access::Load }, address);
}

unsafe extern "C" fn on_discontinuity(_: c_uint, kind: c_int, from: u64, to: u64, _: UserData) {
    // SAFETY: this is a callback.
    let (core, vcpu) = unsafe { plugin() }.running();
    if kind == DELIVERED { core.interrupt(vcpu, from, to) } else { core.raise(vcpu, from) }
}
