//! A TCG plugin that gives each core of a QEMU guest the model's PMU.
//!
//! QEMU executes the instructions, a block at a time. A callback before each block feeds the last
//! one to the model. The plugin corrects what CPUID and RDMSR return, has QEMU run stand-ins for
//! the instructions that it lacks, and sends PMIs through QEMU's own APIC.
//!
//! All cores must share one thread, as they do under `-icount`.

mod apic;
mod block;
mod callbacks;
mod clocks;
mod core;
mod cpuid;
mod guest;
mod privileged;
mod qemu;
mod stand_in;
mod transaction;
mod vcpu;
