//! Recordings in and reports out, through the real command.

mod against;
mod caveats;
mod clocks;
mod columns;
#[path = "../common/mod.rs"]
mod common;
mod contradictions;
mod excerpts;
mod formats;
mod gates;
mod logs;
mod overwrite;
mod perf_rows;
mod perf_text;
mod readable;
mod report;
mod surveys;
mod tables;
mod trust;
mod version_1;

use assert_cmd::assert::Assert;
use serde_json::Value;

use crate::common::*;

/// Each count as `[time] [scope] [cgroup] event=value[unit]`.
#[track_caller]
fn rows(ran: &Assert) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let mut rows = Vec::new();
    for sample in ran.array("samples") {
        let location = ["time", "scope", "cgroup"].map(|key| &sample[key]);
        let known = location.into_iter().filter(|part| !part.is_null());
        let location: String = known.map(|part| text(part) + " ").collect();
        for count in sample["counts"].as_array().unwrap() {
            let value = if count["value"].is_null() { &count["why"] } else { &count["value"] };
            let (event, unit) = (text(&count["event"]), text(&count["unit"]));
            rows.push(format!("{location}{event}={}{unit}", text(value)));
        }
    }
    rows
}

fn eval(recording: impl AsRef<[u8]>) -> Assert {
    run("eval - --format json", recording)
}

/// One field of each sample.
#[track_caller]
fn of_samples(recording: impl AsRef<[u8]>, key: &str) -> Value {
    eval(recording).array("samples").iter().map(|sample| sample[key].clone()).collect()
}

fn titled(rows: &str) -> String {
    format!(
        "\n Performance counter stats for './job':\n\n{rows}\n\n       2.500000000 seconds time elapsed\n"
    )
}

/// Checks the counts of a recording, with each kind of line ending.
#[track_caller]
fn assert_reads(recording: &str, expected: &[&str]) {
    let from_windows = format!("\u{feff}{}", recording.replace('\n', " \r\n"));
    for recording in [recording, &from_windows, &recording.replace('\n', "\r")] {
        assert_eq!(rows(&eval(recording)), expected);
    }
}
