//! Links the kernel at a fixed physical address.

fn main() {
    let script = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it") + "/../boot/link.ld";
    println!("cargo::rerun-if-changed={script}");
    for argument in ["--script", &script, "--no-pie", "-znorelro"] {
        println!("cargo::rustc-link-arg={argument}");
    }
}
