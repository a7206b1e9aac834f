//! Generates the tables of `per-cpu`, and links the kernels at a fixed physical address.

fn main() {
    truecount_import::generate::Build::new()
        .cpus("haswell,sapphirerapids,amdzen4")
        .metrics("IPC,itlb_walk_cycle_percent")
        .formula("per_branch", "instructions / branches")
        .write("metrics");

    let script = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it") + "/../boot/link.ld";
    println!("cargo::rerun-if-changed={script}");
    for argument in ["--script", &script, "--no-pie", "-znorelro"] {
        println!("cargo::rustc-link-arg={argument}");
    }
}
