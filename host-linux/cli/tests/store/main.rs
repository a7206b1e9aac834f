//! `truecount catalog`, and what the other commands do with added catalogs. Each test has a store
//! of its own.

#[path = "../common/mod.rs"]
mod common;
mod folders;
mod git;
mod perf;
mod precedence;
mod results;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::assert::Assert;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::*;

const MAPFILE: &str = "Family-model,Version,Filename,EventType\n\
    GenuineIntel-6-3C,v1,haswell,core\n\
    AuthenticAMD-23-1,v1,first,core\n\
    AuthenticAMD-23-[[:xdigit:]]+,v1,later,core\n";
const COUNTS: &str = r#"{"instructions": 600, "cycles": 200, "UNC_NEW.THING": 50}"#;

/// A working folder, with the store in its folder `store`.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        home.write("counts.json", COUNTS);
        home
    }

    fn path(&self, below: &str) -> PathBuf {
        self.0.path().join(below)
    }

    fn write(&self, below: &str, content: impl ToString) {
        fs::create_dir_all(self.path(below).parent().unwrap()).unwrap();
        fs::write(self.path(below), content.to_string()).unwrap();
    }

    /// A tree like Linux's, in which Haswell's `speed` is the IPC times `factor`.
    fn tree(&self, folder: &str, factor: u32) {
        self.write(&format!("{folder}/mapfile.csv"), MAPFILE);
        let events = json!([
            {"EventName": "UNC_NEW.THING", "EventCode": "0x4", "Unit": "iMC",
             "BriefDescription": "Counts each open\n page of DRAM"},
            {"EventName": "BR_INST_RETIRED.ALL_BRANCHES", "EventCode": "0xc4",
             "BriefDescription": "Every jump"},
        ]);
        let metrics = json!([
            metric("speed", "base * instructions / cycles"),
            metric("base", &factor.to_string()),
            metric(&format!("only_{factor}"), "speed"),
            metric("page_faults_per_second", "7"),
        ]);
        self.write(&format!("{folder}/haswell/events.json"), events);
        self.write(&format!("{folder}/haswell/metrics.json"), metrics);
        for zen in ["first", "later"] {
            self.write(&format!("{folder}/{zen}/metrics.json"), json!([metric(zen, "1")]));
        }
    }

    fn command(&self, args: &str) -> Command {
        let mut command = truecount(args);
        command.current_dir(&self.0).env("TRUECOUNT_CATALOGS", self.path("store"));
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("GIT_ALLOW_PROTOCOL", "file").env_remove("PERF_CPUID");
        command
    }

    fn run(&self, args: &str) -> Assert {
        self.command(args).assert()
    }

    #[track_caller]
    fn add(&self, args: &str) -> Assert {
        self.run(&format!("catalog add {args}")).success()
    }

    fn eval(&self, args: &str) -> Assert {
        self.run(&format!("eval counts.json --format json {args}"))
    }

    /// The value of the first metric, on Haswell.
    #[track_caller]
    fn value(&self, args: &str) -> Value {
        let ran = self.eval(&format!("--cpu haswell {args}")).success();
        ran.json()["samples"][0]["metrics"][0]["value"].clone()
    }

    /// One field of each added catalog.
    fn listed(&self, key: &str) -> Value {
        column(&self.run("catalog list --format json").json()["catalogs"], key)
    }

    /// The folder of the copies of the last catalog that was added.
    fn copies(&self) -> PathBuf {
        self.listed("path")[0].as_str().unwrap().into()
    }
}

fn metric(name: &str, formula: &str) -> Value {
    json!({"MetricName": name, "MetricExpr": formula, "MetricGroup": "Vendor"})
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

/// The files in a folder and below it, by their paths from it.
fn files_in(folder: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.map(|file| file.path().strip_prefix(folder).unwrap().display().to_string()).collect()
}
