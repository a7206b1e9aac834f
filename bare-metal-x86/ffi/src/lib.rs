//! A freestanding C interface to truecount's x86 driver, metrics and checks.
//!
//! `cargo xtask ffi` builds the static library and its header. Only that header is stable from
//! release to release. Rust programs should use the crates behind it.
//!
//! | To | Call |
//! |---|---|
//! | Take and give back one CPU's PMU | [`truecount_init`], [`truecount_describe`], [`truecount_release`] |
//! | Count events around a function | [`truecount_lookup`], [`truecount_measure`] |
//! | Count events around a region | [`truecount_open`], [`truecount_start`], [`truecount_stop`], [`truecount_read`] |
//! | Count and evaluate generated tables | [`truecount_open_generated`], [`truecount_evaluate_generated`] |
//! | Evaluate a program with no PMU | [`truecount_evaluate`] |
//! | Run the checks | [`truecount_verify`], with [`truecount_use_interrupt`] for those that sample |
//!
//! The caller owns all memory, and may supply the register accesses in a [`truecount_host`]. This
//! host's CPUID shows no PMU, so the example needs no ring 0, and the check skips:
//!
//! ```
//! use std::{ffi::c_void, mem::zeroed, ptr::null};
//! use truecount_ffi::*;
//!
//! extern "C" fn cpuid(_: *mut c_void, _leaf: u32, _subleaf: u32, _registers: *mut u32) {}
//!
//! // SAFETY: zeros are valid in these structs, and every pointer is to a local or is null.
//! unsafe {
//!     let (mut pmu, mut summary, mut scratch_bytes) = (zeroed(), zeroed(), 0);
//!     let host = truecount_host { cpuid: Some(cpuid), ..zeroed() };
//!     assert_eq!(truecount_init(&mut pmu, &host), TRUECOUNT_OK);
//!
//!     truecount_verify_size(null(), &mut scratch_bytes, &mut 0);
//!     let mut words = vec![0_u64; scratch_bytes / 8];
//!     let (names, scratch) = (c"cycles".as_ptr(), words.as_mut_ptr().cast());
//!     let checks = truecount_checks { names, scratch, scratch_bytes, ..zeroed() };
//!     assert_eq!(truecount_verify(&mut pmu, &checks, &mut summary), TRUECOUNT_OK);
//!     assert_eq!((summary.passed, summary.skipped), (0, 1));
//!     truecount_release(&mut pmu);
//! }
//! ```
#![cfg(target_arch = "x86_64")]
#![no_std]
#![allow(unsafe_code, reason = "every function takes pointers from C")]
#![allow(non_camel_case_types, reason = "the types have their C names")]

mod generated;
mod group;
mod host;
mod interrupt;
mod measure;
mod metrics;
mod pmu;
mod pointer;
mod status;
mod verify;

pub use generated::*;
pub use group::*;
pub use host::*;
pub use interrupt::*;
pub use measure::*;
pub use metrics::*;
pub use pmu::*;
pub use status::*;
pub use verify::*;

/// Nothing unwinds. A bug in the library raises #UD, which the host's own handler reports.
#[cfg(all(feature = "panic-handler", any(target_os = "none", target_os = "uefi")))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: UD2 only raises the exception.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
