//! `stat --drill-down` on programs whose bottlenecks are known, and the clock frequency.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::super::{STAT, counts, number, within};
use super::{Boot, Case, HYBRID, Printed, named};
use crate::emulate::ModelOptions;
use crate::guest::{Arch, Guest, KernelVersion};
use crate::rigs::case::reference;
use crate::tools;

/// Each program's name, source, and bytes of working set and steps. On every modelled core, the
/// working sets are too large for the level above the one that they are named for.
const PROGRAMS: [(&str, &str, u64, u64); 5] = [
    ("chase-l2", "chase.s", 128 << 10, 2_000_000),
    ("chase-l3", "chase.s", 4 << 20, 3_000_000),
    ("chase", "chase.s", 32 << 20, 4_000_000),
    ("chase-forever", "chase.s", 32 << 20, u64::MAX),
    ("coin", "coin.s", 0, 2_000_000),
];

/// Intel's metrics for Sapphire Rapids, by their names in the guest and in the reference data.
const CATALOGS: [(&str, &str); 2] = [
    ("linux.json", "pmu-events/x86/sapphirerapids/spr-metrics.json"),
    ("perfmon.json", "perfmon/SPR/metrics/sapphirerapids_metrics.json"),
];

const MEMORY: [&str; 2] = ["tma_backend_bound", "tma_memory_bound"];
const DRAM: [&str; 3] = [MEMORY[0], MEMORY[1], "tma_dram_bound"];
const MISPREDICTS: [&str; 2] = ["tma_bad_speculation", "tma_branch_mispredicts"];

/// Parts of the names of events that only the nodes below one level 1 node need, on any core.
const OF_MEMORY: &[&str] =
    &["mem-bound", "CYCLE_ACTIVITY", "MEMORY_", "EXE_ACTIVITY", "MEM_LOAD", "ex_no_retire"];
const OF_MISPREDICTS: &[&str] = &["br-mispredict", "BR_MISP", "MACHINE_CLEARS", "ex_ret_brn_misp"];
const OF_RETIRING: &[&str] = &["heavy-ops", "MACRO_FUSED", "IDQ.MS_UOPS", "ex_ret_ucode_ops"];

/// The model's core runs a quarter faster than its time-stamp counter, which the guest has at 1 GHz.
const GHZ_BY_REFERENCE_CYCLES: f64 = 1.25;

fn boot(cpu: &'static str) -> Boot {
    Boot::new(120, move || {
        let model = ModelOptions { tlb_entries: None, ..named(cpu) };
        let mut guest = Guest::new(Arch::X86_64, KernelVersion::Stable)?.on(model);
        for (name, ..) in PROGRAMS {
            guest.add_file(&format!("bin/{name}"), &programs()?.join(name));
        }
        for (name, path) in CATALOGS {
            if let Ok(folder) = reference() {
                guest.add_file(&format!("work/{name}"), &folder.join(path));
            }
        }
        Ok(guest)
    })
}

/// Assembles the programs, and gives their folder.
fn programs() -> Result<&'static PathBuf> {
    static BUILT: OnceLock<Result<PathBuf>> = OnceLock::new();
    tools::once(&BUILT, || {
        let (sh, folder) = (tools::shell()?, tools::cache("drill")?);
        for (name, source, bytes, steps) in PROGRAMS {
            let sizes = format!("-Wa,--defsym,LINES={},--defsym,STEPS={steps:#x}", bytes / 64);
            cmd!(sh, "cc -nostdlib -static {sizes} -o {folder}/{name}")
                .arg(format!("xtask/src/rigs/guests/x86/{source}"))
                .quiet()
                .run()?;
        }
        Ok(folder)
    })
}

pub fn cases() -> Vec<Case> {
    let cpus = ["sapphirerapids", "skylake", "haswell", "amdzen4", HYBRID];
    let [golden_cove, skylake, haswell, zen, hybrid] = cpus.map(boot);
    let mut cases = Vec::new();
    for (cpu, boot, path) in [
        ("sapphirerapids", &golden_cove, &DRAM[..]),
        ("skylake", &skylake, &DRAM),
        ("haswell", &haswell, &DRAM),
        ("amdzen4", &zen, &MEMORY),
    ] {
        cases.extend([
            boot.case(
                format!("drill-down on {cpu}: a pointer chase ends at memory"),
                format!("{STAT} --drill-down -- chase"),
                move |printed| {
                    ends_at(printed, path)?;
                    ensure!(levels(printed) == path.len(), "it ran for other levels");
                    omits(printed, &[OF_MISPREDICTS, OF_RETIRING].concat())
                },
            ),
            boot.case(
                match cpu {
                    "amdzen4" => format!(
                        "drill-down on {cpu}: one path of random branches ends at mispredictions"
                    ),
                    _ => format!("drill-down on {cpu}: random branches end at mispredictions"),
                },
                format!("{STAT} --drill-down -- coin"),
                move |printed| {
                    match cpu {
                        "amdzen4" => also_ends_at_mispredicts(printed)?,
                        _ => ends_at(printed, &MISPREDICTS)?,
                    }
                    omits(printed, &[OF_MEMORY, OF_RETIRING].concat())
                },
            ),
            // The reference clock ticks in whole steps, so user space must run in long stretches.
            boot.case(
                format!("drill-down on {cpu}: the frequency leaves out idle time and the kernel"),
                format!(
                    "{STAT} -- coin; {STAT} -a -M clock_frequency -- sleep 0.2
                     sysctl -qw kernel.perf_event_paranoid=2
                     su user -c '{STAT} -- dd if=/dev/zero of=/dev/null bs=256k count=8'"
                ),
                frequency_is_right,
            ),
        ]);
    }
    for (cpu, boot) in [("sapphirerapids", &golden_cove), ("skylake", &skylake)] {
        for (program, node) in [("chase-l2", "tma_l2_bound"), ("chase-l3", "tma_l3_bound")] {
            cases.push(boot.case(
                format!("drill-down on {cpu}: a smaller working set ends at {node}"),
                format!("{STAT} --drill-down --no-multiplex -- {program}"),
                move |printed| ends_at(printed, &[MEMORY[0], MEMORY[1], node]),
            ));
        }
    }
    let of_perfmon = ["Backend_Bound", "Memory_Bound", "L3_Miss_Bound", "MEM_Latency"];
    let of_linux = [DRAM[0], DRAM[1], DRAM[2], "tma_mem_latency"];
    for ((catalog, _), path) in CATALOGS.into_iter().zip([of_linux, of_perfmon]) {
        cases.push(golden_cove.case(
            format!("drill-down on sapphirerapids: with {catalog}, it goes on to memory latency"),
            format!("{STAT} --drill-down --catalog {catalog} -- chase"),
            move |printed| reference().and_then(|_| passes_through(printed, &path).map(drop)),
        ));
    }
    cases.extend([
        golden_cove.case(
            "drill-down on sapphirerapids: it follows a running process, and all CPUs",
            format!(
                "chase-forever & sleep 0.05; {STAT} --drill-down -p $! --timeout 10
                 {STAT} --drill-down -a -M tma_memory_bound --timeout 10; kill $!"
            ),
            |printed| {
                ends_at(printed, &DRAM)?;
                let path = paths(&printed.json(1)?)?.remove(0);
                ensure!(path == DRAM[1..], "on all CPUs it went through {path:?}");
                Ok(())
            },
        ),
        hybrid.case(
            "drill-down on a hybrid: each core type goes down its own tree",
            format!("{STAT} --drill-down -- sh -c 'taskset -c 0 chase; taskset -c 1 coin'"),
            |printed| {
                let paths = paths(&printed.json(0)?)?;
                ensure!(paths == [&DRAM[..], &MISPREDICTS[..1]], "it went through {paths:?}");
                printed
                    .says("The bottleneck on cpu_core")
                    .and(printed.says("The bottleneck on cpu_atom"))?;
                only_goes_below_what_crossed(printed)
            },
        ),
        hybrid.case(
            "drill-down on a hybrid: each core type's frequency is over its own time",
            format!(
                "both='taskset -c 0 coin; taskset -c 1 coin; taskset -c 1 coin'
                 {STAT} -M clock_frequency -- sh -c \"$both\" | tee both.json
                 truecount eval both.json --format json
                 for cpu in 0 1; do taskset -c $cpu {STAT} -M clock_frequency -- coin; done"
            ),
            |printed| {
                let [live, saved, on_core, on_atom] =
                    [0, 1, 2, 3].map(|position| frequencies(printed, position));
                let (live, alone) = (live?, [on_core?, on_atom?].concat());
                ensure!(live.len() == 2 && alone.len() == 2, "{live:?} and {alone:?}");
                // Starting the programs is a small part of the run, with other cycles for its time.
                live.iter().zip(alone).try_for_each(|(&seen, alone)| within(0.1, seen, alone))?;
                let saved = saved?;
                ensure!(saved.len() == 2, "eval gives {saved:?}");
                saved.iter().zip(live).try_for_each(|(&seen, live)| within(1e-6, seen, live))
            },
        ),
    ]);
    cases
}

fn metrics(result: &Value) -> Result<&Vec<Value>> {
    result["samples"][0]["metrics"].as_array().context("there are no metrics")
}

/// The names in each path that the last note gives.
fn paths(result: &Value) -> Result<Vec<Vec<String>>> {
    let last = result["notes"].as_array().and_then(|notes| notes.last()?.as_str());
    let ending = last.context("there is no ending")?;
    println!("     {ending}");
    let names = |sentence: &str| {
        let path = sentence.split_once(" is ").and_then(|(_, rest)| rest.split(", ").next());
        let words = Vec::from_iter(path.unwrap_or_default().split(' '));
        let with_values = words.windows(2).filter(|pair| pair[1].starts_with('('));
        with_values.map(|pair| pair[0].to_owned()).collect()
    };
    let paths = Vec::from_iter(ending.split("The bottleneck").skip(1).map(names));
    ensure!(!paths.is_empty(), "it names no bottleneck");
    Ok(paths)
}

fn levels(printed: &Printed) -> usize {
    printed.stderr.matches("counting level").count()
}

/// Gives the length of the whole path.
fn passes_through(printed: &Printed, nodes: &[&str]) -> Result<usize> {
    let path = paths(&printed.json(0)?)?.remove(0);
    ensure!(printed.status == 0 && path.iter().take(nodes.len()).eq(nodes), "it took {path:?}");
    only_goes_below_what_crossed(printed)?;
    Ok(path.len())
}

fn ends_at(printed: &Printed, path: &[&str]) -> Result<()> {
    ensure!(passes_through(printed, path)? == path.len(), "it went further");
    printed.says("has no deeper level")
}

/// AMD's bad speculation is only the ops that were dispatched in vain. The rest of a misprediction
/// leaves slots without ops, which is fetch latency, so either may be the larger.
fn also_ends_at_mispredicts(printed: &Printed) -> Result<()> {
    passes_through(printed, &MISPREDICTS).map(drop).or_else(|_| {
        ends_at(printed, &["tma_frontend_bound", "tma_fetch_latency"])?;
        printed.says("ahead of tma_branch_mispredicts")
    })
}

fn only_goes_below_what_crossed(printed: &Printed) -> Result<()> {
    let result = printed.json(0)?;
    let rows = metrics(&result)?;
    for row in rows.iter().filter(|row| row["parent"].is_string()) {
        let is_parent = |it: &&Value| it["name"] == row["parent"] && it["pmu"] == row["pmu"];
        let crossed = rows.iter().find(is_parent).is_some_and(|parent| parent["threshold"] == true);
        ensure!(crossed, "{} was counted, although its parent did not cross", row["name"]);
    }
    Ok(())
}

fn omits(printed: &Printed, parts_of_names: &[&str]) -> Result<()> {
    for row in counts(printed, 0)? {
        let event = row["event"].as_str().unwrap_or_default();
        ensure!(!parts_of_names.iter().any(|part| event.contains(part)), "{event} was counted");
    }
    Ok(())
}

fn frequencies(printed: &Printed, position: usize) -> Result<Vec<f64>> {
    let result = printed.json(position)?;
    let rows = metrics(&result)?.iter().filter(|row| row["name"] == "clock_frequency");
    Ok(rows.filter_map(|row| row["scaled"].as_f64()).collect())
}

/// The guest's clock counts instructions, so a task's frequency is its cycles per instruction.
fn frequency_is_right(printed: &Printed) -> Result<()> {
    let rows = counts(printed, 0)?;
    let count = |event: &str| {
        number(
            &rows.iter().find(|row| row["event"] == event).context("a count is missing")?["value"],
        )
    };
    let of_a_task = count("cycles")? / count("instructions")?;
    for (position, expected) in
        [of_a_task, GHZ_BY_REFERENCE_CYCLES, GHZ_BY_REFERENCE_CYCLES].into_iter().enumerate()
    {
        let seen = *frequencies(printed, position)?.first().context("a frequency is missing")?;
        within(0.01, seen, expected)?;
    }
    Ok(())
}
