//! Builds images, regenerates tables, and sets up and runs the rigs.

use std::process::ExitCode;

use clap::Parser;

mod bench;
mod bench_papi;
mod bench_recording;
mod catalog;
mod emulate;
mod ffi;
mod fuzz;
mod guest;
mod image;
mod image_catalog;
mod lint;
mod rigs;
mod size;
mod toolchain;
mod tools;

/// Builds images, regenerates tables, and sets up and runs the rigs.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Bench(bench::Args),
    BenchRecording(bench_recording::Args),
    Emulate(emulate::Args),
    Catalog(catalog::Args),
    Ffi(ffi::Args),
    Fuzz(fuzz::Args),
    Guest(guest::Args),
    Image(image::Args),
    Lint(lint::Args),
    Rigs(rigs::Args),
    Size(size::Args),
}

fn main() -> ExitCode {
    let status = match Task::parse() {
        Task::Bench(args) => bench::run(args),
        Task::BenchRecording(args) => bench_recording::run(args),
        Task::Emulate(args) => emulate::run(args),
        Task::Catalog(args) => catalog::run(args),
        Task::Ffi(args) => ffi::run(args),
        Task::Fuzz(args) => fuzz::run(args),
        Task::Guest(args) => guest::run(args),
        Task::Image(args) => image::run(args),
        Task::Lint(args) => lint::run(args),
        Task::Rigs(args) => rigs::run(args),
        Task::Size(args) => size::run(args),
    };
    status.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
