//! Generated Rust for several processors, made by a build script as a kernel's is.

use std::process::Output;

use anyhow::{Result, ensure};
use truecount_core::catalog::Catalog;
use truecount_import::generate::Build;
use xshell::cmd;

use crate::tools;

const METRICS: &str = "Everyday,TLB,TopdownL1";

/// Prints every metric on the first core type of every processor, from counts made of slots' names.
const MAIN: &str = r#"#![deny(warnings)]
truecount_x86::include_tables!(tables);

fn main() {
    let sample = tables::SLOTS.map(|name| name.bytes().map(u64::from).sum::<u64>());
    for cpu in tables::CPUS {
        let core = truecount_x86::Catalog::named(cpu).next().unwrap();
        for (name, value) in tables::METRICS.iter().zip(tables::evaluate_on(core.processor(), &sample)) {
            println!("{cpu} {name} {value:.12}");
        }
    }
}
"#;

/// Runs a program whose build script is this one call, with one dependency for each.
fn run(call: &str) -> Result<Output> {
    let _building = tools::lock("generated-by-script")?;
    let (sh, folder) = (tools::shell()?, tools::cache("generated")?.join("by-script"));
    let [driver, import] = ["bare-metal-x86", "core/import"].map(|path| tools::root().join(path));
    let manifest = format!(
        "[package]\nname = \"by-script\"\nedition = \"2024\"\n[workspace]\n\
         [dependencies]\ntruecount-x86 = {{ path = {driver:?} }}\n\
         [build-dependencies]\ntruecount-import = {{ path = {import:?} }}\n\
         [profile.dev]\ndebug = false\nincremental = false\n"
    );
    let script = format!("fn main() {{ truecount_import::generate::Build::new(){call}; }}");
    for (file, text) in [("Cargo.toml", &*manifest), ("build.rs", &script), ("src/main.rs", MAIN)] {
        sh.write_file(folder.join(file), text)?;
    }
    sh.copy_file(tools::root().join("Cargo.lock"), &folder)?;
    let (manifest, target) = (folder.join("Cargo.toml"), folder.with_file_name("target"));
    let cargo = cmd!(sh, "cargo run --quiet --manifest-path {manifest} --target-dir {target}");
    Ok(cargo.quiet().ignore_status().output()?)
}

pub fn each_gets_its_own_formulas() -> Result<()> {
    let call =
        format!(r#".cpus("all").metrics("{METRICS}").set("smt_on", 0.0).set("core_wide", 0.0)"#);
    let ran = run(&format!("{call}.write(\"tables\")"))?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let printed = String::from_utf8(ran.stdout)?;
    for cpu in Catalog::names() {
        let own = Build::new().cpus(cpu).set("smt_on", 0.0).set("core_wide", 0.0);
        let has = |word: &&str| own.clone().metrics(word).compile(&mut |_| {}).is_ok();
        let words = Vec::from_iter(METRICS.split(',').filter(has)).join(",");
        let alone = own.metrics(&words).compile(&mut |_| {})?;
        let program = alone.program();
        let count = |name: &str| name.bytes().map(u64::from).sum::<u64>();
        let sample = Vec::from_iter(program.slots().map(|slot| count(slot.name())));
        let mut scratch = vec![0; program.scratch_bytes()];
        let values = program.evaluate(&sample, &mut scratch)?;
        let line = |(output, value): (truecount_core::metric::Output<'_>, _)| {
            format!("{cpu} {} {value:.12}", output.name())
        };
        let mut expected = Vec::from_iter(program.outputs().zip(values.iter()).map(line));
        let is_shown = |line: &&str| {
            line.starts_with(&format!("{cpu} ")) && !line.ends_with("for another processor")
        };
        let mut shown = Vec::from_iter(printed.lines().filter(is_shown));
        expected.sort();
        shown.sort_unstable();
        ensure!(shown == expected, "{cpu} has {shown:#?}, and alone it has {expected:#?}");
    }
    Ok(())
}

pub fn a_wrong_name_fails_the_build() -> Result<()> {
    let ran = run(r#".formula("mine", "instructions / cycels").write("tables")"#)?;
    let said = String::from_utf8_lossy(&ran.stderr);
    ensure!(!ran.status.success() && said.contains("cycels") && said.contains("cycles"), "{said}");
    Ok(())
}
