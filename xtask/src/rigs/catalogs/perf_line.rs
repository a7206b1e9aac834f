//! The `perf stat` and `eval` commands that `plan` prints, as far as they need no PMU.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use truecount_core::catalog::{ArmCore, Catalog};
use truecount_core::event::Spec;
use xshell::cmd;

use super::{items, truecount};
use crate::tools;

/// The processors whose published metrics are planned too, beside the built-in ones of all.
const WITH_FILES: [&str; 6] =
    ["skylake", "sapphirerapids", "alderlake", "lunarlake", "amdzen4", "neoverse-v2"];

fn plan(args: &[&str]) -> Result<Value> {
    truecount(&[&["plan"], args].concat(), &Value::Null).with_context(|| args.join(" "))
}

fn text<'a>(plan: &'a Value, key: &str) -> Result<&'a str> {
    plan["perf"][key].as_str().with_context(|| format!("the plan has no {key}"))
}

/// Runs the plan's `eval` command on the recording in `folder`.
fn evaluate(plan: &Value, folder: &Path) -> Result<Vec<Value>> {
    let words = shlex::split(text(plan, "eval")?).context("the command is badly quoted")?;
    let (sh, truecount, args) = (tools::shell()?, tools::truecount()?, &words[1..]);
    sh.change_dir(folder);
    let output =
        cmd!(sh, "{truecount} {args...} --format json").quiet().ignore_status().output()?;
    let result: Value = serde_json::from_slice(&output.stdout)
        .context(String::from_utf8_lossy(&output.stderr).into_owned())?;
    Ok(items(&result["samples"][0]["metrics"]).to_vec())
}

/// Writes what perf would print for the line. No metric that has its events in the plan may then
/// lack one in `eval`, and each event of the line must have the code that was planned.
pub fn reads_back(reference: &Path) -> Result<()> {
    let (tree, folder) = (reference.join("pmu-events"), tempfile::tempdir()?);
    let tree = format!("--catalog={}", tree.display());
    let built_in = Catalog::names().chain(ArmCore::names()).map(|cpu| (cpu, None));
    let (mut metrics, mut faults) = (0, Vec::new());
    for (cpu, files) in built_in.chain(WITH_FILES.map(|cpu| (cpu, Some(&*tree)))) {
        let mut args = vec!["--cpu", cpu, "-M", "all", "--set", "smt_on=1"];
        args.extend(files);
        let plan = plan(&args)?;
        let mut recording = String::from(" Performance counter stats for 'true':\n\n");
        for (number, spec) in Spec::parse_list(text(&plan, "events")?).enumerate() {
            let spec = spec?;
            let name = spec.label().unwrap_or(spec.text());
            let unit = if name.ends_with("-clock") { "msec" } else { "" };
            writeln!(recording, "{:>18} {unit:4} {name}", 1000 + number)?;
        }
        recording += "\n 1.0 seconds time elapsed\n\n 0.5 seconds user\n 0.5 seconds sys\n";
        std::fs::write(folder.path().join("perf-stat.txt"), recording)?;
        has_the_planned_codes(&plan, cpu).context(cpu)?;

        let evaluated = evaluate(&plan, folder.path()).context(cpu)?;
        let label = |metric: &Value| match (metric["name"].as_str(), metric["pmu"].as_str()) {
            (Some(name), Some(pmu)) => format!("{name} [{pmu}]"),
            (name, _) => name.unwrap_or_default().to_owned(),
        };
        let is_whole = |row: &&Value| row["group"].is_u64() && row["why"].is_null();
        for row in items(&plan["metrics"]).iter().filter(is_whole) {
            let metric = evaluated.iter().find(|metric| row["name"] == label(metric));
            let why = metric.map_or("not recorded", |it| it["why"].as_str().unwrap_or_default());
            if why.contains("not recorded") {
                faults.push(format!("{cpu} {}: {why}", row["name"]));
            }
            metrics += 1;
        }
    }
    println!("     {metrics} metrics");
    ensure!(metrics > 0 && faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

fn has_the_planned_codes(plan: &Value, cpu: &str) -> Result<()> {
    let sources = truecount_import::Sources::built_in(Some(cpu))?;
    let specs = Spec::parse_list(text(plan, "events")?).collect::<Result<Vec<_>, _>>()?;
    let on_cores = specs.iter().filter_map(|spec| {
        let event = sources.resolve(spec).ok()?[0];
        event.is_hardware().then_some((spec.group(), event))
    });
    let on_cores = Vec::from_iter(on_cores);
    let mut planned = items(&plan["groups"]).iter();
    for events in on_cores.chunk_by(|one, other| one.0 == other.0) {
        let rows = items(&planned.next().context("the line has a group too many")?["events"]);
        ensure!(events.len() == rows.len(), "a group differs in size");
        for ((_, event), row) in events.iter().zip(rows) {
            let core = sources.core(event.pmu);
            let digits = row["config"].as_str().and_then(|config| config.strip_prefix("0x"));
            let mut wanted = *event;
            let config = u64::from_str_radix(digits.context("no config")?, 16)?;
            wanted.code = core.event(&format!("r{config:x}"))?.code;
            let wanted = core.architectural_equivalent(&wanted).map_or(config, |raw| raw.config);
            // The scheduler may move an event to the other offcore register, with its code.
            let is_same = core.raw(event).is_none_or(|raw| match raw.config1 {
                0 => raw.config == wanted,
                value => row["extra_msr"]["value"] == format!("{value:#x}"),
            });
            ensure!(is_same, "{row} became {event:x?}");
        }
    }
    ensure!(planned.next().is_none(), "the line lacks a group");
    Ok(())
}

/// perf reads the PMUs' formats from a copy of sysfs, and then fails to open the events, at worst.
pub fn is_parsed(reference: &Path) -> Result<()> {
    tools::need(&[("perf", "linux-perf")])?;
    let sh = tools::shell()?;
    let parses = |sysfs: &Path, events: &str| -> Result<Option<String>> {
        let perf = cmd!(sh, "perf stat -e {events} true").env("SYSFS_PATH", sysfs);
        let said = String::from_utf8(perf.quiet().ignore_status().output()?.stderr)?;
        Ok(said.contains("event syntax error").then_some(said))
    };
    for cpu in ["haswell", "sapphirerapids", "alderlake", "amdzen4", "neoverse-n2"] {
        // Arm's line names no PMU.
        let of_x86 = reference.join("sysfs").join(cpu);
        let sysfs = if Catalog::arm(cpu).is_some() { Path::new("/sys") } else { &of_x86 };
        let plan = plan(&["--cpu", cpu, "-M", "all"])?;
        let fault = parses(sysfs, text(&plan, "events")?)?;
        ensure!(fault.is_none(), "{cpu}: {}", fault.unwrap_or_default());
        ensure!(parses(sysfs, "cpu/nonsense=1/")?.is_some(), "perf takes anything");
    }
    Ok(())
}

/// The line goes through a shell, as it does when it is pasted.
pub fn counts() -> Result<()> {
    tools::need(&[("perf", "linux-perf")])?;
    let formula = r"--expr=pages=page\-faults:u / #num_cpus_online * #num_cpus_online";
    let metrics = ["-M", "cpus_utilized", formula];
    let (plan, folder) = (plan(&metrics)?, tempfile::tempdir()?);
    let work = "dd if=/dev/zero of=/dev/null bs=1k count=1 status=none";
    let (sh, line) = (tools::shell()?, text(&plan, "stat")?.replace("COMMAND", work));
    sh.change_dir(folder.path());
    cmd!(sh, "sh -c {line}").quiet().run()?;
    let from_perf = evaluate(&plan, folder.path())?;

    let args = ["stat", "-o", "-", "--format", "json"].into_iter().chain(metrics).chain(["--"]);
    let (truecount, args) = (tools::truecount()?, args.chain(work.split(' ')));
    let ours: Value = serde_json::from_str(&cmd!(sh, "{truecount} {args...}").quiet().read()?)?;
    let value = |metrics: &[Value], name: &str| {
        let metric = metrics.iter().find(|metric| metric["name"] == name);
        metric
            .and_then(|it| it["value"].as_f64())
            .with_context(|| format!("no {name}: {metrics:?}"))
    };
    value(&from_perf, "cpus_utilized")?;
    let (seen, wanted) =
        (value(&from_perf, "pages")?, value(items(&ours["samples"][0]["metrics"]), "pages")?);
    // Address randomization moves a few pages.
    ensure!((seen - wanted).abs() <= 0.2 * wanted, "{seen} faults by perf, and {wanted} by stat");
    Ok(())
}
