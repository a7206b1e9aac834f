//! Checks the counters of a bare x86 machine, and reports on its screen and in a log.
//!
//! Built for `x86_64-unknown-none` this is the bring-up image, and for `x86_64-unknown-uefi` the
//! UEFI application. They differ only in `platform::loader`.
#![no_std]
#![no_main]

use core::fmt::Display;
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicBool, Ordering};

use spin::Once;
use truecount_core::log::{Line, Log};
use truecount_core::verdict::Verdict;
use truecount_image::command_line::CommandLine;
use truecount_image::options::{Ending, Options};

use crate::platform::firmware::AcpiRoot;
use crate::platform::{BootInfo, loader, serial};
use crate::screen::Tone;

mod events;
mod facts;
mod host;
mod metrics;
mod output;
mod platform;
mod run;
mod screen;
mod suite;

/// How a run ended, numbered as the `truecount` command's exit status is.
#[derive(Clone, Copy, Debug)]
enum Status {
    Done = 0,
    Failed = 1,
    BailedOut = 2,
    Unverified = 3,
}

/// What is needed to end a run from anywhere.
static SHUTDOWN: Once<(Option<Ending>, Option<AcpiRoot>)> = Once::new();

fn main(command_line: &CommandLine, machine: BootInfo) -> ! {
    let (options, error) = command_line.parse();
    SHUTDOWN.call_once(|| (options.ending, machine.acpi));
    let version = env!("CARGO_PKG_VERSION");
    screen::line(
        Tone::Title,
        format_args!(" truecount {version}: checking the performance counters"),
    );
    output::open(&options, machine.acpi);
    output::start_afresh();
    let log = Log::start(output::send as _);
    if let Some(error) = error {
        bail_out(&error);
    }
    end(match run::check_every_core(command_line, &options, machine, log) {
        Verdict::Pass => Status::Done,
        Verdict::Fail => Status::Failed,
        Verdict::Skip | Verdict::Inconclusive => Status::Unverified,
    })
}

fn end(status: Status) -> ! {
    let (ending, acpi) = SHUTDOWN.get().copied().unwrap_or_default();
    loader::end(ending, acpi, status)
}

/// Ends the run early, and says why in the log and on the screen.
fn bail_out(why: &dyn Display) -> ! {
    output::open(&Options::default(), None);
    output::start_afresh();
    output::send(Line::bail_out(why));
    output::sync();
    screen::line(Tone::Banner(Verdict::Inconclusive), "  STOPPED");
    screen::line(Tone::Warning, why);
    end(Status::BailedOut)
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    static PANICKED: AtomicBool = AtomicBool::new(false);
    platform::traps::leave_ring_3_if_there();
    if PANICKED.swap(true, Ordering::SeqCst) {
        loader::wait_for_crash();
    }
    serial::seize();
    loader::seize();
    match info.location() {
        Some(place) => bail_out(&format_args!("{} ({place})", info.message())),
        None => bail_out(&info.message()),
    }
}
