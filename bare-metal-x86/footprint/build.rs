//! Generates the firmware's metrics, and links the x86 programs as kernels.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use truecount_import::Sources;
use truecount_import::generate::Generator;

fn main() -> Result<(), Box<dyn Error>> {
    let sources = Sources::built_in(Some("haswell"))?;
    let mut metrics = sources.metrics(&[]);
    for name in ["TSX", "itlb_walk_cycles_per_miss", "itlb_walk_cycle_percent"] {
        metrics.choose(name)?;
    }
    let tables = Generator::new(&sources, &metrics).compile()?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("metrics.rs"), tables.rust())?;

    let script = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../examples/boot/link.ld");
    println!("cargo::rerun-if-changed={}", script.display());
    if env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        println!("cargo::rustc-link-arg=--script={}", script.display());
    }
    Ok(())
}
