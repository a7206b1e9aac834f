//! Compiles what `truecount generate` writes, and compares its results with perf's.

mod processors;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::Case;
use crate::tools;

const RUNNER: &str = include_str!("runner.rs");

/// Names that would end a string or a comment, or that map to the same identifier.
const AWKWARD_NAMES: [&str; 6] =
    ["a\"]; */ ??/ \\", "two\nlines \u{202e}é", "a-b", "a.b", "9", "#{}"];

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("awkward names stay text in Rust", || awkward_rust(&tools::shell()?)),
        Case::new("awkward names stay text in C", || awkward_c(&tools::shell()?)).quick(),
        Case::new(
            "one build has each processor's own formulas",
            processors::each_gets_its_own_formulas,
        ),
        Case::new("a wrong name fails a build script", processors::a_wrong_name_fails_the_build),
        Case::with_reference(
            "Rust gives the reference values for every x86 catalog",
            |reference| every_catalog(&tools::shell()?, reference),
        )
        .takes_seconds(180),
    ]
}

/// Builds the runner with these modules, each a name and its code. A warning is an error.
fn build(sh: &Shell, name: &str, modules: &[(String, String)]) -> Result<PathBuf> {
    let folder = tools::cache("generated")?.join(name);
    let core = tools::root().join("core");
    let manifest = format!(
        "[package]\nname = \"{name}\"\nedition = \"2024\"\n[workspace]\n\
         [dependencies]\ntruecount-core = {{ path = {core:?}, default-features = false }}\n\
         [profile.dev]\ndebug = false\nincremental = false\n"
    );
    let mut main = format!("#![deny(warnings)]\n{RUNNER}");
    for (module, code) in modules {
        sh.write_file(folder.join(format!("src/{module}.rs")), code)?;
        writeln!(main, "mod {module};")?;
    }
    let names: Vec<_> = modules.iter().map(|(module, _)| module.as_str()).collect();
    writeln!(main, "main!({});", names.join(" "))?;
    sh.write_file(folder.join("src/main.rs"), main)?;
    sh.write_file(folder.join("Cargo.toml"), manifest)?;
    sh.copy_file(tools::root().join("Cargo.lock"), &folder)?;
    let (manifest, target) = (folder.join("Cargo.toml"), folder.with_file_name("target"));
    cmd!(sh, "cargo build --quiet --manifest-path {manifest} --target-dir {target}")
        .quiet()
        .run()?;
    Ok(target.join("debug").join(name))
}

fn awkward(sh: &Shell, language: &str) -> Result<String> {
    let truecount = tools::truecount()?;
    let formulas = AWKWARD_NAMES.map(|name| format!(r#"--expr={name}=cycles:k / q\"\\\*\/"#));
    let (input, event) = (r#"q"\*/"#, r#"cpu/event=0xc0,name='a"??(\é'/"#);
    let command = cmd!(sh, "{truecount} generate --lang {language} --cpu haswell {formulas...}");
    Ok(command.args(["--input", input, "-e", event]).quiet().read()?)
}

fn awkward_rust(sh: &Shell) -> Result<()> {
    let runner = build(sh, "awkward", &[("names".into(), awkward(sh, "rust")?)])?;
    let printed = cmd!(sh, "{runner} names").stdin("cycles:k\t6\nq\"\\*/\t4\n").quiet().read()?;
    let expected = AWKWARD_NAMES.map(|name| format!("{name:?}\t\t1.5\tnull"));
    ensure!(printed.lines().eq(&expected), "it printed:\n{printed}");
    Ok(())
}

fn awkward_c(sh: &Shell) -> Result<()> {
    tools::need(&[("cc", "gcc")])?;
    let folder = tools::cache("generated")?;
    let (source, program) = (folder.join("awkward.c"), folder.join("awkward-c"));
    let main = "#include <stdio.h>\n\
        int main(void) { return puts(metrics_events[0].spelling) < 0 || METRICS_METRICS != 6; }\n";
    sh.write_file(&source, format!("{}\n{main}", awkward(sh, "c")?))?;
    cmd!(sh, "cc -std=c99 -pedantic -Werror -o {program} {source}").quiet().run()?;
    let printed = cmd!(sh, "{program}").quiet().read()?;
    ensure!(printed == r#"cpu/event=0xc0,name='a"??(\é'/"#, "it printed {printed}");
    Ok(())
}

/// One file of reference answers, with SMT off or on.
struct Answers {
    module: String,
    smt: u8,
    file: Value,
}

fn every_catalog(sh: &Shell, reference: &Path) -> Result<()> {
    let (mut all, mut modules) = (Vec::new(), Vec::<(String, String)>::new());
    for path in sh.read_dir(reference.join("metrics"))? {
        let file: Value = serde_json::from_str(&sh.read_file(path)?)?;
        let Some(cpu) = file["catalog"].as_str().and_then(|name| name.strip_prefix("x86/")) else {
            continue;
        };
        for smt in [0, 1] {
            let code = generate(sh, reference, cpu, &file, smt)?;
            // Many catalogs generate the same code with SMT on, and so do their files of zeros.
            let known = modules.iter().position(|(_, other)| *other == code);
            let index = known.unwrap_or_else(|| {
                modules.push((format!("{cpu}_{}", modules.len()), code));
                modules.len() - 1
            });
            all.push(Answers { module: modules[index].0.clone(), smt, file: file.clone() });
        }
    }
    ensure!(!all.is_empty(), "the reference has no x86 catalog");
    let runner = build(sh, "catalogs", &modules)?;
    let compared =
        all.iter().map(|answers| compare(sh, &runner, answers)).sum::<Result<usize>>()?;
    println!("     {compared} values and thresholds from {} generated modules", modules.len());
    Ok(())
}

fn generate(sh: &Shell, reference: &Path, cpu: &str, file: &Value, smt: u8) -> Result<String> {
    let (truecount, folder) = (tools::truecount()?, reference.join("pmu-events/x86").join(cpu));
    let facts = entries(&file["set"]).map(|(name, value)| format!("--set={name}={value}"));
    // The reference machine has the kernel's TSX aliases whatever its CPU.
    let aliases = entries(&file["counts"]).filter(|(name, _)| !name.contains(['.', '/', ':']));
    let command =
        cmd!(sh, "{truecount} generate --lang rust --cpu {cpu} --catalog {folder} -M all");
    let command = command.args(facts).arg(format!("--set=smt_on={smt}"));
    tools::without_warnings(command.args(aliases.map(|(name, _)| format!("--input={name}"))))
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Returns the number of metrics that were compared.
fn compare(sh: &Shell, runner: &Path, Answers { module, smt, file }: &Answers) -> Result<usize> {
    let counts: String =
        entries(&file["counts"]).map(|(name, n)| format!("{name}\t{n}\n")).collect();
    let printed = cmd!(sh, "{runner} {module}").stdin(counts).quiet().read()?;
    let rows: Vec<Vec<_>> = printed.lines().map(|line| line.split('\t').collect()).collect();
    let metrics = file["metrics"].as_array().context("the file lists no metrics")?;
    for metric in metrics {
        let (name, pmu) = (metric["name"].to_string(), metric["pmu"].as_str().unwrap_or_default());
        let row = rows.iter().find(|row| row[..2] == [&name, pmu]);
        let row = row.with_context(|| format!("{module} lacks {name}"))?;
        let want = &metric[if *smt == 1 && metric["smt1"] != "same" { "smt1" } else { "smt0" }];
        let is_close = match (row[2].parse::<f64>().ok(), want["value"].as_f64()) {
            (Some(got), Some(want)) => (got - want).abs() <= 1e-12 * want.abs(),
            (got, want) => got == want,
        };
        ensure!(
            is_close && row[3].parse().ok() == want["threshold"].as_bool(),
            "{module} with smt_on={smt} gives {row:?}, and the reference has {want}"
        );
    }
    Ok(metrics.len())
}
