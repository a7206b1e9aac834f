//! Each release, and the programs in its user docs.
//!
//! To add a release, list it here and give it a folder in `xtask/released`. The case that looks
//! for missing programs names what is left to do.

pub struct Release {
    pub commit: &'static str,
    pub programs: &'static [Program],
}

pub struct Program {
    /// Its main file, in the release or in the release's folder in `xtask/released`.
    pub path: &'static str,
    pub kind: Kind,
    /// Text that its output must hold.
    pub prints: &'static [&'static str],
}

/// How a program is built and run.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A Cargo example that needs no counters.
    Portable,
    /// A Cargo example that counts with this machine's kernel.
    Linux,
    /// The same, as a Criterion benchmark.
    Benchmark,
    /// A kernel that runs under the emulator.
    RustKernel,
    CKernel,
    /// A page that shows one call of the command.
    Command,
}

const fn program(path: &'static str, kind: Kind, prints: &'static [&'static str]) -> Program {
    Program { path, kind, prints }
}

pub const RELEASES: &[Release] = &[Release {
    commit: "d7421b7",
    programs: &[
        program("host-linux/examples/evaluate.rs", Kind::Portable, &["1 metric"]),
        program(
            "host-linux/examples/generated.rs",
            Kind::Portable,
            &["tsx_cycles_percent: Ok(1.0)"],
        ),
        program(
            "host-linux/examples/log.rs",
            Kind::Portable,
            &["KTAP version 1", "board = Rev B", "1..0"],
        ),
        program("host-linux/examples/meter.rs", Kind::Linux, &["faults_per_ms", "Some(Ok("]),
        program(
            "host-linux/examples/check_and_measure.rs",
            Kind::Linux,
            &["page-faults: pass", "Finding 82025 primes"],
        ),
        program(
            "host-linux/examples/criterion.rs",
            Kind::Benchmark,
            &["allocate/filled", "page-faults"],
        ),
        program(
            "host-linux/cli/examples/own-metrics/README.md",
            Kind::Command,
            &["walk_share", "5.00", "25.00 k/s"],
        ),
        program(
            "bare-metal-x86/examples/rust-kernel/src/main.rs",
            Kind::RustKernel,
            &["instructions: 2000", "per_branch: 2.000"],
        ),
        program(
            "bare-metal-x86/examples/rust-kernel/src/bin/region.rs",
            Kind::RustKernel,
            &["200 thousand instructions", "IPC is their ratio: true"],
        ),
        program(
            "bare-metal-x86/examples/rust-kernel/src/bin/sample.rs",
            Kind::RustKernel,
            &["one sample in each period: true"],
        ),
        program(
            "bare-metal-x86/examples/rust-kernel/src/bin/own_check.rs",
            Kind::RustKernel,
            &["chain: pass"],
        ),
        program(
            "bare-metal-x86/examples/c-kernel/kernel.c",
            Kind::CKernel,
            &["pass interrupt pmc0", "instructions: 2000", "IPC: ", "done"],
        ),
        program(
            "bare-metal-x86/examples/c-kernel/region.c",
            Kind::CKernel,
            &["thousands of instructions: 200"],
        ),
    ],
}];
