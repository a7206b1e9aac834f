//! Made-up results that hold every verdict, a gap in time, and a name that tries to escape.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xshell::cmd;

use crate::tools;

/// The part of [`HOSTILE`] that every format must show as it is.
pub const MARKUP: &str = "</title></svg><img src=x onerror=alert(1)><script>alert(1)</script>";
const HOSTILE: &str = "=\"\\ # SKIP ]]>&\u{1b}[2J\nnot ok 1 ";

fn hostile() -> String {
    format!("{HOSTILE}{MARKUP}")
}

/// Two passes, a failure, an inconclusive check and a skip.
pub fn checks() -> Value {
    let check = |name: &str, counter: &str, verdict: &str, slope: u64| {
        let points: Vec<_> =
            (1..=10).map(|step| [step * 1000, step * 1000 * slope + step % 3]).collect();
        json!({
            "name": name, "cpu": null, "counter": counter, "event": name, "hardware": true,
            "verdict": verdict, "why": (verdict != "pass").then(hostile),
            "values": {format!("{name}_slope"): slope}, "expected_slope": 1,
            "evidence": (verdict == "fail").then(|| json!({
                "apic_id": 0, "workload": hostile(), "repeat": hostile(),
                "msrs": [{"address": "0x187", "name": hostile(), "value": "0x4200c4"}],
            })),
            "points": if verdict == "skip" { Vec::new() } else { points },
        })
    };
    let checks = [
        check("branches", "pmc0", "pass", 1),
        check(&hostile(), "pmc0", "pass", 1),
        check("branches", "pmc1", "fail", 2),
        check("cycles", "fixed1", "inconclusive", 0),
        check("lbr", "pmc0", "skip", 0),
    ];
    json!({"schema": 1, "machine": {"board": hostile()}, "checks": checks})
}

/// One check on four counters of 512 CPUs, of which `pmc2` of CPU 137 counts double.
pub fn server() -> Value {
    let checks = (0..512 * 4).map(|index| {
        let (cpu, counter) = (index / 4, index % 4);
        let (slope, verdict) = if (cpu, counter) == (137, 2) { (2, "fail") } else { (1, "pass") };
        json!({
            "name": "branches", "cpu": cpu, "counter": format!("pmc{counter}"), "event": "branches",
            "hardware": true, "verdict": verdict, "values": {"branches_slope": slope},
            "points": [[1000, 1000 * slope], [2000, 2000 * slope]], "expected_slope": 1,
            "evidence": (verdict == "fail").then(|| json!({"apic_id": 274})),
        })
    });
    json!({"schema": 1, "checks": Value::from_iter(checks)})
}

/// A survey of that many events, with every verdict, copies, and a workload that some lack.
pub fn survey(length: usize) -> Value {
    let events = (0..length).map(|number| {
        let verdict = ["responds", "pass", "responds", "silent", "skip", "fail"][number % 6];
        let workloads = (0..30).map(|it| format!("workload-{it}")).chain([hostile()]);
        let slopes = workloads.zip(0..).take(31 - number % 2).map(|(name, workload)| {
            let is_moved = verdict != "silent" && (number / 3 + workload) % 7 == 0;
            (name, if is_moved { 0.03 * 4_f64.powi(workload as i32 % 8) } else { 0.0 })
        });
        json!({
            "name": if number == 0 { hostile() } else { format!("SOME_EVENT.NUMBER_{number}") },
            "code": format!("r{number:x}"), "hardware": true, "verdict": verdict,
            "why": matches!(verdict, "skip" | "fail").then(hostile),
            "errata": Vec::from_iter((number == 1).then(hostile)),
            "slopes": Value::from_iter(slopes.filter(|_| verdict != "skip")),
        })
    });
    json!({"schema": 1, "checks": [], "events": Value::from_iter(events)})
}

/// Twenty intervals of two counts and three metrics. One of each has no value in the fifth.
pub fn counts() -> Value {
    let samples = (1..=20).map(|time| {
        let metric = |name: &str, parent: &str, percent: Option<u32>| {
            json!({
                "name": name, "parent": parent, "plot_group": "Top-down", "unit": "%",
                "description": hostile(), "sample_next": [hostile()],
                "scaled": percent, "threshold": percent.map(|percent| percent > 30),
            })
        };
        let value = (time != 5).then_some(time * 2);
        let count = json!({"event": hostile(), "value": value, "running": 0.5});
        let metrics = [
            metric("fetch_latency", "frontend_bound", value),
            metric("frontend_bound", "", Some(time * 3)),
            metric(&hostile(), "", Some(7)),
        ];
        json!({"time": time, "duration": 1, "counts": [count, {"event": hostile(), "value": 1}], "metrics": metrics})
    });
    json!({"schema": 1, "subject": hostile(), "samples": samples.collect::<Vec<_>>()})
}

/// What `truecount report` prints for a result.
pub fn report(result: &Value, args: &[&str]) -> Result<String> {
    let (sh, truecount) = (tools::shell()?, tools::truecount()?);
    let command = cmd!(sh, "{truecount} report - {args...}").stdin(result.to_string());
    let output = command.ignore_status().output()?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{messages}");
    Ok(String::from_utf8(output.stdout)?)
}
