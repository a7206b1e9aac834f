//! A rayon program, counted by a meter and by `perf stat` in the same run.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;
use std::thread;

use rayon::prelude::*;
use truecount_linux::{Meter, Target};
use truecount_workloads::workload::empty_loop;

use crate::support::{again, counts, output_of, pool, role, skip, touch};

const TASKS: u64 = 40;

/// It runs `TASKS` tasks: on a pool that runs already, on one that starts in the region and
/// outlives it, and on a thread that starts and ends there. perf is switched on just around that.
fn program(folder: &Path, event: &str, task: fn()) {
    let open = |name| File::options().read(true).write(true).open(folder.join(name)).unwrap();
    let (mut control, mut answers) = (open("control"), open("answers"));
    let mut tell_perf = |command: &str| {
        control.write_all(command.as_bytes()).unwrap();
        assert!(answers.read(&mut [0; 16]).unwrap() > 0);
    };
    let (early, tasks) = (pool(4), |count| (0..count).into_par_iter().for_each(|_: u64| task()));
    let mut meter = Meter::builder().events(event).target(Target::ThisProcess).open().unwrap();
    // The first use of the meter's own code takes page faults.
    meter.measure(|| ()).unwrap();
    tell_perf("enable\n");
    let work = || {
        early.install(|| tasks(TASKS - 15));
        let late = pool(3);
        late.install(|| tasks(14));
        thread::spawn(task).join().unwrap();
        late
    };
    let (_late, region) = meter.measure(work).unwrap();
    tell_perf("disable\n");
    let count = region.count(event).unwrap().unwrap();
    fs::write(folder.join("meter"), if region.is_estimate() { 0 } else { count }.to_string())
        .unwrap();
}

fn agrees(event: &str, task: fn(), each_task: u64) {
    if let Some(folder) = role() {
        return program(folder.as_ref(), event, task);
    }
    if !counts(event) {
        return;
    }
    let tried = Command::new("perf").args(["stat", "-D", "-1", "-e", event, "true"]).output();
    if !tried.is_ok_and(|output| output.status.success()) {
        return skip("this needs perf 5.10 or later");
    }
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let made = Command::new("mkfifo").args(["control", "answers"]).current_dir(folder).status();
    assert!(made.unwrap().success());
    let mut perf = Command::new("perf");
    // On a hybrid, perf would scale each core type's count by the time on the other too.
    perf.args(["stat", "-x,", "-o", "perf", "--no-scale", "-e", event]).current_dir(folder);
    perf.args(["-D", "-1", "--control", "fifo:control,answers", "--"]);
    output_of(&mut again(Some(perf), folder.to_str().unwrap()));

    let [ours, perfs] = ["meter", "perf"].map(|name| {
        let text = fs::read_to_string(folder.join(name)).unwrap();
        text.lines().filter_map(|line| line.split(',').next()?.parse::<u64>().ok()).sum::<u64>()
    });
    if ours == 0 {
        return skip("others hold the counters");
    }
    println!("{event}: {ours} by the meter, and {perfs} by perf");
    assert!(ours >= TASKS * each_task && ours.abs_diff(perfs) <= perfs / 1000);
}

#[test]
fn page_faults_of_a_rayon_program_agree_with_perf() {
    agrees("page-faults:u", || touch(1024), 1024);
}

#[test]
fn instructions_of_a_rayon_program_agree_with_perf() {
    agrees("instructions:u", || empty_loop(5_000_000), 10_000_000);
}
