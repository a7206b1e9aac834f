//! What `verify` and `survey` share: the choice of CPUs, progress, and stopping on a signal.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use nix::sys::signal::{SigHandler, Signal, signal};
use truecount_linux::verify::Progress;
use truecount_linux::{Cpus, Machine};

#[derive(Debug, clap::Args)]
pub struct CpuArgs {
    /// Run on every CPU
    #[arg(short, long, conflicts_with = "cpus")]
    all_cpus: bool,
    /// Run on these CPUs, as in 0-3,8
    #[arg(short = 'C', long, value_name = "LIST")]
    cpus: Option<Cpus>,
}

impl CpuArgs {
    /// The CPUs that were asked for, if any.
    pub fn chosen(&self, machine: &Machine) -> Option<Cpus> {
        self.cpus.as_ref().or(self.all_cpus.then(|| machine.online())).cloned()
    }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Whether a signal has asked for the run to end.
pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Catches SIGINT and SIGTERM, and gives `run` a function that shows its progress on the terminal.
pub fn with_progress<T>(run: impl FnOnce(&dyn Fn(&Progress)) -> T) -> Result<T> {
    handle_signals(SigHandler::Handler(on_signal))?;
    // The bar has no thread of its own to tick it, since that would disturb the measurements.
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template("{msg}")?);
    let result = run(&|progress| bar.set_message(describe(progress)));
    bar.finish_and_clear();
    Ok(result)
}

fn describe(Progress { cpu, check, checks, runs, events, .. }: &Progress) -> String {
    let (number, total) = events.unwrap_or(*checks);
    let cpu = cpu.map(|cpu| format!("CPU {cpu}: ")).unwrap_or_default();
    let run = runs.map(|(number, total)| format!("run {number} of {total}")).unwrap_or_default();
    format!("[{number}/{total}] {cpu}{check} {run}")
}

/// The first SIGINT or SIGTERM ends the run and keeps its verdicts. A second ends the process.
extern "C" fn on_signal(_: c_int) {
    INTERRUPTED.store(true, Ordering::Relaxed);
    let _ = handle_signals(SigHandler::SigDfl);
}

#[expect(unsafe_code, reason = "installs a signal handler")]
fn handle_signals(handler: SigHandler) -> nix::Result<()> {
    // SAFETY: `on_signal` only stores to an atomic and calls `signal`, which is async-signal-safe.
    let install = |which| unsafe { signal(which, handler) }.map(drop);
    install(Signal::SIGINT).and_then(|()| install(Signal::SIGTERM))
}
