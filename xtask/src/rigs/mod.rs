//! Tests that need more than Rust: emulators, guests, other targets.
//!
//! Each rig lists its cases, and they all run in parallel. So a case keeps its files in a folder
//! of its own, and shared set-up goes through `tools::once` or holds a `tools::lock`.

use std::process::ExitCode;

use anyhow::{Result, ensure};

mod architectures;
mod batch;
mod boot;
mod browser;
mod case;
mod catalogs;
mod compare;
mod embedded;
mod emulated;
mod formats;
mod generated;
mod guests;
mod limits;
mod linux;
mod outcome;
mod packages;
mod released;
mod runner;
mod survey;
mod wrong_events;

use batch::Batch;
use case::{CannotRun, Case};

type Rig = fn() -> Vec<Case>;

#[rustfmt::skip]
const RIGS: &[(&str, Rig)] = &[
    ("boot", boot::cases),
    ("catalogs", catalogs::cases),
    ("browser", browser::cases),
    ("compare", compare::cases),
    ("formats", formats::cases),
    ("generated", generated::cases),
    ("embedded", embedded::cases),
    ("emulated", emulated::cases),
    ("limits", limits::cases),
    ("linux", linux::cases),
    ("architectures", architectures::cases),
    ("guests", guests::cases),
    ("packages", packages::cases),
    ("released", released::cases),
];

const HELP: &str = "A case is named RIG::CLAIM. The status is 1 if a case fails, 2 if the filter \
    matches no case, and 3 if every case that it matches is ignored.";

#[derive(Debug, clap::Args)]
#[command(about = "Installs what the rigs need, and runs them", long_about = None, after_help = HELP)]
pub struct Args {
    /// Runs every case, and not only the quick set
    #[arg(long)]
    full: bool,
    /// Prints how long each case took, with any set-up that it waited for
    #[arg(long)]
    report_time: bool,
    #[command(flatten)]
    libtest: libtest_mimic::Arguments,
}

pub fn run(Args { full, report_time, mut libtest }: Args) -> Result<ExitCode> {
    libtest.include_ignored |= full;
    let cases = RIGS.iter().flat_map(|&(rig, cases)| cases().into_iter().map(move |c| (rig, c)));
    let trials = runner::trials(cases, &libtest, report_time);
    ensure!(
        trials.iter().any(|trial| !libtest.is_filtered_out(trial)),
        "no case matches; `cargo xtask rigs --list` names them all"
    );
    let conclusion = libtest_mimic::run(&libtest, trials);
    if conclusion.has_failed() {
        return Ok(ExitCode::FAILURE);
    }
    if conclusion.num_passed == 0 && !libtest.list {
        eprintln!(
            "No case ran.{}",
            if full { "" } else { " Those outside the quick set need --full." }
        );
        return Ok(ExitCode::from(3));
    }
    Ok(ExitCode::SUCCESS)
}
