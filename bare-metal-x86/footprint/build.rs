//! Generates the firmware's metrics, and links the x86 programs as kernels.

use std::env;
use std::error::Error;
use std::path::Path;

use truecount_import::generate::Build;

fn main() -> Result<(), Box<dyn Error>> {
    let haswell = Build::new().cpus("haswell");
    let itlb = "itlb_walk_cycles_per_miss,itlb_walk_cycle_percent";
    haswell.clone().metrics("TSX").metrics(itlb).write("tsx_and_itlb");
    haswell.metrics("IPC").metrics(itlb).write("ipc_and_itlb");

    let script = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../examples/boot/link.ld");
    println!("cargo::rerun-if-changed={}", script.display());
    if env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        println!("cargo::rustc-link-arg=--script={}", script.display());
    }
    Ok(())
}
