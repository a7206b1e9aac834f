//! Links the image at a fixed physical address, with the events of any vendor's file.

use std::path::Path;
use std::{env, fs};

/// Names the file that `cargo xtask image --catalog` generates.
const CATALOG: &str = "TRUECOUNT_IMAGE_CATALOG";
const NO_CATALOG: &str = "Loaded { events: &[], registers: &[] }";

fn main() {
    // With the whole path, and not one fixed at compile time, a moved checkout runs this again.
    let folder = env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    println!("cargo::rerun-if-changed={folder}/link.ld");
    // Firmware relocates the UEFI application.
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "none") {
        for argument in [&format!("-T{folder}/link.ld"), "-Tdefmt.x", "--no-pie", "-znorelro"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }

    println!("cargo::rerun-if-env-changed={CATALOG}");
    let catalog = env::var(CATALOG).map_or(NO_CATALOG.to_owned(), |path| {
        println!("cargo::rerun-if-changed={path}");
        fs::read_to_string(path).expect("the generated catalog can be read")
    });
    let out = env::var("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("catalog.rs"), catalog).expect("OUT_DIR can be written");
}
