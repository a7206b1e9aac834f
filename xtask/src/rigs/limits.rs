//! Each limit on input, just below and far above, through the command.
//!
//! The caps on memory and CPU time are many times what a debug build needs. They are not benchmarks:
//! they stop work that grows with the square of the input, or that goes on after a limit is passed.

use std::process::Output;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use truecount_core::metric::{MAX_FORMULA_BYTES, MAX_METRICS, MAX_NESTING, MAX_REFERENCE_CHAIN};
use xshell::{TempDir, cmd};

use super::Case;
use crate::tools;

const MIB: usize = 1 << 20;
const CPU_SECONDS: &str = "60";
const MEMORY: usize = 1024 * MIB;
/// An input with no end, which only a limit can stop.
const ENDLESS: &str = "/dev/zero";

pub fn cases() -> Vec<Case> {
    [formulas(), catalogs(), recordings(), reports(), other_files()].into_iter().flatten().collect()
}

fn formulas() -> Vec<Case> {
    vec![
        Case::new("a formula may have 256 KiB", || {
            let sum = |terms: usize| [format!("a{}", "+a".repeat(terms - 1))];
            shows(metrics(sum(MAX_FORMULA_BYTES / 2), "all")?, "m0{perf}=131072")?;
            shows(metrics([of_many_events(MAX_FORMULA_BYTES), "a".into()], "all")?, "m1{perf}=1")?;
            refuses(metrics(sum(16 * MIB), "all")?, "limit of 256 KiB")
        })
        .quick(),
        Case::new("brackets may nest 64 deep", || {
            let nested = |depth| [format!("{}a{}", "(a+".repeat(depth), ")".repeat(depth))];
            shows(metrics(nested(MAX_NESTING), "all")?, "m0{perf}=65")?;
            refuses(metrics(nested(60_000), "all")?, "limit of 64")
        })
        .quick(),
        Case::new("a chain may have 64 references, which are shared", || {
            let doubling = |links| {
                ["a".into()].into_iter().chain((0..links).map(|link| format!("m{link} + m{link}")))
            };
            shows(metrics(doubling(MAX_REFERENCE_CHAIN), "m64")?, "m64{perf}=1844674407370955")?;
            refuses(metrics(doubling(10_000), "m10000")?, "limit of 64")
        })
        .quick(),
        Case::new("a program may have 16,384 metrics", || {
            let many = |count| (0..count).map(|index| format!("a + {index}"));
            shows(metrics(many(MAX_METRICS), "all")?, "m16383{perf}=16384")?;
            refuses(metrics(many(100_000), "all")?, "limit of 16384")
        }),
        Case::new(
            "metrics may share a long formula until their lists of events have 64 MiB",
            || {
                let sharing = |shared: String, count| {
                    [shared].into_iter().chain((1..count).map(|index| format!("m0 + {index}")))
                };
                let of_one_event = format!("a{}", "+a".repeat(MAX_FORMULA_BYTES / 2 - 1));
                shows(metrics(sharing(of_one_event, MAX_METRICS), "all")?, "m16383{perf}=147455")?;
                let long = || of_many_events(MAX_FORMULA_BYTES);
                shows(metrics(sharing(long(), 250).chain(["a".into()]), "all")?, "m250{perf}=1")?;
                refuses(metrics(sharing(long(), MAX_METRICS), "all")?, "limit of 64 MiB")
            },
        ),
    ]
}

fn catalogs() -> Vec<Case> {
    vec![
        Case::new("a catalog may have 64 MiB", || {
            let formula = "a + ".repeat(1000) + "1";
            let formulas = vec![formula.clone(); 64 * MIB / (formula.len() + 50)];
            shows(metrics(formulas, "m7")?, "m7{perf}=1001")?;
            refuses(truecount(&["list", "metrics", "--catalog", ENDLESS], MEMORY)?, "64 MiB")
        })
        .quick(),
        Case::new(
            "all of a large catalog may be selected, up to 8,388,608 different terms",
            || {
                let negated = |term: usize| format!("{}(a + {term})", "-".repeat(200_000));
                shows(metrics((0..80).map(|_| negated(1)), "all")?, "m79{perf}=2")?;
                refuses(metrics((0..45).map(negated), "all")?, "limit of 8388608")
            },
        ),
        Case::new("a catalog may have any number of broken formulas and records", || {
            let broken = (1..MAX_METRICS).map(|index| format!("m0 * {index} +"));
            shows(metrics(["a".into()].into_iter().chain(broken), "all")?, "m0{perf}=1")?;
            let catalog = file("catalog.json", format!("[{}0]", "{},".repeat(4_000_000)))?;
            shows(eval("a 1", &["--catalog", &catalog.path], MEMORY / 4)?, "a{perf}=1")
        }),
        Case::new("metrics may have 524,288 different events, and a plan 8,192", || {
            let sum = |part: usize| {
                (0..16_384).map(|at| format!("e{part}_{at}+")).collect::<String>() + "a"
            };
            refuses(metrics((0..40).map(sum), "all")?, "limit of 524288")?;
            let plan = |formulas: Vec<String>| {
                let record =
                    |(at, formula)| json!({"MetricName": format!("m{at}"), "MetricExpr": formula});
                let records = Value::from_iter(formulas.into_iter().enumerate().map(record));
                let catalog = file("catalog.json", records.to_string())?;
                truecount(
                    &["plan", "--cpu=haswell", "-ecycles", "-Mall", "--catalog", &catalog.path],
                    MEMORY,
                )
            };
            shows(plan((0..4).map(sum).collect())?, "cycles")?;
            let raw = |at: usize| format!("r{:x}", 0xc4 | (at % 256) << 8 | (at / 256) << 24);
            refuses(plan((0..MAX_METRICS).map(raw).collect())?, "limit of 8192")
        }),
        Case::new("one metric may be on any number of PMUs", || {
            let record = |name, formula: &str, pmu| json!({"MetricName": name, "MetricExpr": formula, "Unit": format!("box{pmu}")});
            let sum = format!("x{}", "+x".repeat(99));
            let pair = |pmu| [record("x", "1", pmu), record("y", &sum, pmu)];
            let catalog =
                file("catalog.json", Value::from_iter((0..8000).flat_map(pair)).to_string())?;
            shows(eval("a 1", &["--catalog", &catalog.path, "-My"], MEMORY)?, "=100")
        }),
        Case::new("one event may be on any number of PMUs", || {
            let event =
                |pmu| json!({"EventName": "e", "EventCode": "1", "Unit": format!("box{pmu}")});
            let catalog =
                file("catalog.json", Value::from_iter((0..100_000).map(event)).to_string())?;
            shows(
                truecount(&["list", "cpus", "haswell", "--catalog", &catalog.path], MEMORY)?,
                "haswell",
            )
        }),
        Case::new("perfmon's aliases cannot take a formula past its limit", || {
            let events = [json!({"Name": "E".repeat(MIB), "Alias": "a"})];
            let metric =
                json!({"MetricName": "m", "Events": events, "Formula": "a+".repeat(50_000)});
            let catalog = file("catalog.json", json!({"Metrics": [metric]}).to_string())?;
            refuses(eval("a 1", &["--catalog", &catalog.path, "-Mm"], MEMORY)?, "limit of 256 KiB")
        })
        .quick(),
    ]
}

fn recordings() -> Vec<Case> {
    vec![
        Case::new("a line of a recording may have 1 MiB, whatever is in it", || {
            let rows = [
                "Performance counter stats for 'x':\n 7 cs\n 1.0 seconds time elapsed",
                "1.000000000,7,,cs,5,100.00",
                r#"{"counter-value": "7", "event": "cs"}"#,
            ];
            for row in rows {
                for piece in [r#"\""#, "(1%)", " 111", "x,"] {
                    let line = format!("#\"{}", piece.repeat((MIB - 2) / piece.len()));
                    shows(read(format!("{row}\n{line}\n"))?, "cs{perf}=7")?;
                }
            }
            refuses(truecount(&["eval", ENDLESS], MEMORY)?, "limit of 1 MiB")
        })
        .quick(),
        Case::new("a recording streams, and so do saved CSV and a result with sorted keys", || {
            let (intervals, little) = (1..=100_000, 24 * MIB);
            let row = |time| format!("{time}.000000000,7,,cs,5,100.00\n");
            let recording: String = intervals.clone().map(row).collect();
            shows(eval(recording, &[], little)?, "100000s.cs{perf}=7")?;
            let row = |time| format!("1,{time},count,cs,7,{:100}\n", "");
            let saved: String = intervals.clone().map(row).collect();
            let saved = format!("schema,time,kind,name,value,why\n{saved}");
            shows(eval(saved, &[], little)?, "100000s.cs{perf}=7")?;
            let sample = |time| json!({"time": time, "counts": [{"event": "cs", "value": 7}]});
            let sorted =
                format!(r#"{{"samples":{},"schema":1}}"#, Value::from_iter(intervals.map(sample)));
            shows(eval(sorted, &[], 2 * little)?, "100000s.cs{perf}=7")
        }),
        Case::new("a table of counts may have many columns, or 8 MiB", || {
            let headings = format!("event,count{}\n", ",x".repeat(100_000));
            let rows: String = (0..20_000).map(|row| format!("e{row},7\n")).collect();
            shows(read(headings + &rows)?, "e19999{perf}=7")?;
            let padded = |bytes| format!("{{{}\"cs\": 7}}", " ".repeat(bytes));
            shows(read(padded(8 * MIB - 16))?, "cs{perf}=7")?;
            refuses(read(padded(64 * MIB))?, "limit of 8 MiB")
        })
        .quick(),
    ]
}

fn reports() -> Vec<Case> {
    vec![
        Case::new("every format takes an event that is repeated 20,000 times", || {
            let count = json!({"event": "cs", "value": 7, "running": 0.5});
            let metric = json!({"name": "m", "events": ["cs"], "scaled": 1});
            let sample = json!({"counts": vec![count; 20_000], "metrics": vec![metric; 20_000]});
            let result = saved([sample.to_string()])?;
            for (option, expected) in [
                ("--format=keyval", "cs.20000{perf}=7"),
                ("--format=prometheus", r#"copy="20000"} 7"#),
                ("--format=ktap", "ok 40000 m"),
                ("--format=junit", r#"tests="40000""#),
                ("--format=table", "ran 50.00%"),
                (&format!("--against={}", result.path), "Nothing changed"),
            ] {
                shows(truecount(&["report", &result.path, option], MEMORY)?, expected)?;
            }
            let check = json!({"name": "c", "verdict": "pass", "values": {"x": 1}});
            let checks = json!({"schema": 1, "checks": vec![check; 20_000]});
            let result = file("result.json", checks.to_string())?;
            shows(truecount(&["report", &result.path, "--format=keyval"], MEMORY)?, "c.x.19999{")
        }),
        Case::new("512 CPUs with 71 events are compared", || {
            let [before, after] = [1, 2].map(|value| saved(on_cpus(512, 71, value)));
            shows(against(&before?, &after?, MEMORY)?, "CPU511 e70")
        })
        .quick(),
        Case::new("a comparison may have 1,048,576 rows, or 131,072 scopes", || {
            // A debug build compares a quarter of the rows within the cap on time.
            for (cpus, events, memory) in [(1024, 256, MEMORY / 2), (131_072, 1, MEMORY)] {
                let [before, after] = [1, 2].map(|value| saved(on_cpus(cpus, events, value)));
                let last = format!("CPU{} e{}", cpus - 1, events - 1);
                shows(against(&before?, &after?, memory)?, &last)?;
            }
            for (cpus, events) in [(1025, 1024), (131_073, 1)] {
                let result = saved(on_cpus(cpus, events, 1))?;
                refuses(against(&result, &result, MEMORY)?, "limit of 1,048,576")?;
            }
            Ok(())
        }),
        Case::new("the page of 512 cores folds 16,896 failures into 11 cards", || {
            let points = Value::from_iter((1..=30).map(|step| [step * 1000, step * 2000]));
            let check = |index: u32| {
                let (cpu, name, counter) = (index / 66, index % 66 / 6, index % 6);
                let (verdict, why) =
                    if counter < 3 { ("fail", r#""counts 2 for each""#) } else { ("pass", "null") };
                format!(
                    r#"{{"name":"c{name}","cpu":{cpu},"counter":"pmc{counter}","verdict":"{verdict}",
                    "why":{why},"values":{{"slope":2}},"points":{points}}}"#
                )
            };
            let checks = Vec::from_iter((0..512 * 66).map(check)).join(",");
            let result = file("result.json", format!(r#"{{"schema":1,"checks":[{checks}]}}"#))?;
            let output = truecount(&["report", &result.path, "-o/dev/null", "--html=-"], MEMORY)?;
            let page = String::from_utf8_lossy(&output.stdout);
            let causes = page.matches(">counts 2 for each").count();
            ensure!(causes == 11, "{causes} failures are shown, and {}", ending(&output));
            let has_last = page.contains("c10 on cpu0-511 pmc0-2<");
            ensure!(has_last && page.len() < MIB, "{} bytes", page.len());
            Ok(())
        }),
    ]
}

/// One interval on each CPU, in which every event has this value.
fn on_cpus(cpus: u32, events: u32, value: u32) -> impl Iterator<Item = String> {
    let count = |event| format!(r#"{{"event":"e{event}","value":{value}}}"#);
    let counts = Vec::from_iter((0..events).map(count)).join(",");
    (0..cpus).map(move |cpu| format!(r#"{{"time":1,"scope":"CPU{cpu}","counts":[{counts}]}}"#))
}

fn saved(samples: impl IntoIterator<Item = String>) -> Result<File> {
    let samples = Vec::from_iter(samples).join(",");
    file("result.json", format!(r#"{{"schema":1,"samples":[{samples}]}}"#))
}

fn against(before: &File, after: &File, memory: usize) -> Result<Output> {
    truecount(&["report", &after.path, "--against", &before.path], memory)
}

fn other_files() -> Vec<Case> {
    vec![
        Case::new("a result may have any number of checks, and a serial log 256 MiB", || {
            for name in [|_| "same".to_owned(), |index| format!("c{index}")] {
                let check = |index: u32| json!({"name": name(index), "verdict": "skip"});
                let mut checks = Vec::from_iter((0..50_000).map(check));
                checks.push(json!({"name": "last", "verdict": "pass"}));
                let result =
                    file("result.json", json!({"schema": 1, "checks": checks}).to_string())?;
                shows(
                    truecount(&["report", &result.path, "--format=ktap"], MEMORY)?,
                    "ok 50001 last",
                )?;
            }
            refuses(truecount(&["report", ENDLESS], MEMORY)?, "limit of 256 MiB")
        })
        .quick(),
        Case::new("a CPUID dump may have 8,192 CPUs", || {
            let cpu = |number: u32| {
                let zeros = "ebx=0x00000000 ecx=0x00000000 edx=0x00000000";
                format!("CPU:\n0x0: eax=0x00000001 {zeros}\n0x1: eax={number:#010x} {zeros}\n")
            };
            let doctor = |cpus| {
                let dump = file("cpuid.txt", (0..cpus).map(cpu).collect::<String>())?;
                truecount(&["doctor", "--cpuid", &dump.path], MEMORY)
            };
            shows(doctor(8192)?, "8191")?;
            refuses(doctor(200_000)?, "limit of 8192 CPUs")
        })
        .quick(),
    ]
}

/// A sum of different events, just short of `bytes` long.
fn of_many_events(bytes: usize) -> String {
    let terms = (0..bytes / "+some_event_000000".len()).map(|at| format!("some_event_{at:06}"));
    terms.collect::<Vec<_>>().join("+")
}

/// Evaluates formulas, named `m0`, `m1` and so on, where `a` is 1.
fn metrics(formulas: impl IntoIterator<Item = String>, selection: &str) -> Result<Output> {
    // Escaping with a JSON library would take a debug build longer than the case itself.
    let record =
        |(index, formula)| format!(r#"{{"MetricName":"m{index}","MetricExpr":"{formula}"}}"#);
    let records: Vec<_> = formulas.into_iter().enumerate().map(record).collect();
    let catalog = file("catalog.json", format!("[{}]", records.join(",")))?;
    eval("a 1", &["--catalog", &catalog.path, "-M", selection], MEMORY)
}

fn read(recording: String) -> Result<Output> {
    eval(recording, &[], MEMORY)
}

fn eval(recording: impl AsRef<[u8]>, more: &[&str], memory: usize) -> Result<Output> {
    let recording = file("recording.txt", recording)?;
    truecount(&[&["eval", &recording.path, "--format=keyval"], more].concat(), memory)
}

/// An input that lasts until it is dropped.
struct File {
    path: String,
    _folder: TempDir,
}

fn file(name: &str, content: impl AsRef<[u8]>) -> Result<File> {
    let folder = tools::shell()?.create_temp_dir()?;
    let path = folder.path().join(name);
    std::fs::write(&path, content)?;
    Ok(File { path: path.display().to_string(), _folder: folder })
}

fn truecount(args: &[&str], memory: usize) -> Result<Output> {
    tools::need(&[("prlimit", "util-linux")])?;
    let (sh, program, memory) = (tools::shell()?, tools::truecount()?, memory.to_string());
    let capped =
        cmd!(sh, "prlimit --cpu={CPU_SECONDS} --data={memory} --core=0 {program} {args...}");
    Ok(capped.ignore_status().output()?)
}

fn shows(output: Output, expected: &str) -> Result<()> {
    let is_shown = String::from_utf8_lossy(&output.stdout).contains(expected);
    ensure!(output.status.success() && is_shown, "expected {expected}, but {}", ending(&output));
    Ok(())
}

fn refuses(output: Output, limit: &str) -> Result<()> {
    let is_named = String::from_utf8_lossy(&output.stderr).contains(limit);
    ensure!(
        output.status.code() == Some(2) && is_named,
        "expected {limit}, but {}",
        ending(&output)
    );
    Ok(())
}

fn ending(output: &Output) -> String {
    format!("it ended with {}: {:.400}", output.status, String::from_utf8_lossy(&output.stderr))
}
