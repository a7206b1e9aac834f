//! What the kernel does not count for an ordinary user, or in user mode.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::common::user::*;
use crate::common::*;
use crate::{can_count, ended, samples, skip, stat, wait_for_a_line};

const STAT: &str = "stat --format json -o -";
const DROPPED: &str = "dropped by the kernel at the exec of a privileged or unreadable program";

fn shells() -> Option<TempDir> {
    let folder = folder_after(&format!("{SHELLS}; echo '#!hidden/sh' >script; chmod 755 script"));
    let status = as_user(&folder, "stat -e page-faults -- true").output().unwrap().status;
    if !status.success() {
        skip("an ordinary user may not count");
    } else if fs::read_to_string("/proc/sys/fs/suid_dumpable").unwrap().trim() == "1" {
        skip("this kernel is set to keep every counter");
    } else {
        return Some(folder);
    }
    None
}

fn children_are_watched() -> bool {
    truecount_linux::Machine::this().online().len() <= 16
}

#[track_caller]
fn assert_dropped(sample: &Value) {
    let count = &sample["counts"][0];
    assert!(count["value"].is_null() && count["why"] == DROPPED, "{sample}");
}

#[test]
fn an_unreadable_program_has_no_counts_however_it_is_reached() {
    let Some(folder) = shells() else { return };
    for command in [
        "hidden/sh -c :",
        "env hidden/sh -c :",
        "./script",
        "sh -c 'exec hidden/sh -c :'",
        "sh -c 'env true; (hidden/sh -c :); env true'",
        "sh -c 'for i in $(seq 300); do env true; done; hidden/sh -c :; :'",
    ] {
        if command.contains("env true") && !children_are_watched() {
            continue;
        }
        let args = format!("{STAT} -e page-faults -M cpus_utilized -- {command}");
        let result = as_user(&folder, &args).assert().code(3).json();
        assert_dropped(&result["samples"][0]);
        assert!(result["samples"][0]["metrics"][0]["why"].as_str().unwrap().contains(DROPPED));
        assert!(result["notes"].to_string().contains("dropped the counters when `"), "{result}");
    }
    let alone = format!("{STAT} -e page-faults -i -- env hidden/sh -c :");
    assert_dropped(&as_user(&folder, &alone).assert().code(3).json()["samples"][0]);
    for counted in ["-- open/sh -c :", "-i -- sh -c 'hidden/sh -c :; :'"] {
        let ran = as_user(&folder, &format!("{STAT} -e page-faults {counted}")).assert().success();
        assert!(ran.json()["samples"][0]["counts"][0]["value"].as_u64() > Some(10));
    }
}

#[test]
fn a_program_that_changes_the_user_or_group_has_no_counts() {
    let Some(folder) = shells() else { return };
    let flags = rustix::fs::statvfs(folder.path()).unwrap().f_flag;
    if !is_root() || flags.contains(rustix::fs::StatVfsMountFlags::NOSUID) {
        return skip("this needs root, and a folder that honours setuid");
    }
    // A copy of `true` gives nobody anything.
    let folder = folder_after("cp /bin/true .");
    for mode in [0o4755, 0o2755] {
        set_mode(folder.path().join("true"), mode);
        let ran = as_user(&folder, &format!("{STAT} -e page-faults -- ./true")).assert().code(3);
        assert_dropped(&ran.json()["samples"][0]);
        stat("-e page-faults -- ./true").current_dir(&folder).assert().success();
    }
}

#[test]
fn a_process_has_counts_only_until_it_runs_such_a_program() {
    let Some(folder) = shells() else { return };
    let mut target = Command::new("sh");
    target.args(["-c", "echo ready; read go; exec hidden/sh -c :"]);
    drop_privileges(target.stdin(Stdio::piped()).stdout(Stdio::piped()), &folder);
    let mut target = target.spawn().unwrap();
    wait_for_a_line(&mut target);
    let args = format!("{STAT} -e page-faults -I 10 --summary -p {}", target.id());
    let mut child = as_user(&folder, &args).spawn().unwrap();
    assert!(!wait_for_a_line(&mut child).contains(DROPPED));
    target.wait().unwrap();

    let note = "dropped the counters when `sh` started";
    let ran = ended(child).code(3).stderr(contains(note).and(contains("counted to the end")));
    for line in ran.out().lines().rev().take(2) {
        assert!(line.contains(note), "{line}");
        assert_dropped(&serde_json::from_str::<Value>(line).unwrap()["samples"][0]);
    }
}

#[test]
fn a_drop_leaves_the_counts_of_other_processes() {
    if !children_are_watched() {
        return skip("this machine has too many CPUs for children to be watched");
    }
    let Some(folder) = shells() else { return };
    let mut targets = ["hidden", "open"].map(|shell| {
        let mut target = Command::new("sh");
        target.args(["-c", &format!("echo ready; read go; {shell}/sh -c :; :")]);
        drop_privileges(target.stdin(Stdio::piped()).stdout(Stdio::piped()), &folder);
        let mut target = target.spawn().unwrap();
        wait_for_a_line(&mut target);
        target
    });
    let [hidden, open] = targets.each_ref().map(|target| target.id());
    let args = format!("{STAT} -e page-faults -I 10 --summary --per-thread -p {hidden},{open}");
    let mut child = as_user(&folder, &args).spawn().unwrap();
    wait_for_a_line(&mut child);
    targets.iter_mut().for_each(|target| _ = target.wait().unwrap());

    let ran = ended(child).success();
    let last: Value = serde_json::from_str(ran.out().lines().last().unwrap()).unwrap();
    let samples = last["samples"].as_array().unwrap();
    let of = |pid| samples.iter().find(|it| it["scope"] == format!("sh-{pid}")).unwrap();
    assert_dropped(of(hidden));
    assert!(of(open)["counts"][0]["value"].as_u64() > Some(10), "{last}");
}

#[test]
fn formats_for_scripts_tell_of_a_drop_and_of_nothing_ordinary() {
    let Some(folder) = shells() else { return };
    for (format, start) in
        [("-x,", "# "), ("--format keyval", "caveat.1{attr}="), ("-x, -I 600000", "# ")]
    {
        let ran =
            |shell| as_user(&folder, &format!("stat -e faults {format} {shell}/sh -c :")).assert();
        ran("hidden").stderr(contains(format!("{start}The kernel dropped")).count(1));
        assert_eq!(ran("open").err().lines().count(), 1);
    }
}

#[test]
fn a_drop_during_a_pause_takes_nothing_from_the_counts_and_one_before_it_does() {
    let Some(folder) = shells() else { return };
    Command::new("mkfifo").args(["-m666", "c", "a"]).current_dir(&folder).assert().success();
    let [on, off] = ["enable", "disable"].map(|order| format!("echo {order} >c; read answer <a"));
    let sample = |script: String| {
        let args = format!("{STAT} -e faults --control fifo:c,a -- sh -c '{script}'");
        samples(&mut as_user(&folder, &args)).remove(0)
    };
    let paused = sample(format!("{off}; hidden/sh -c :; {on}; {off}; hidden/sh -c :; :"));
    assert!(paused["counts"][0]["value"].is_number(), "{paused}");
    if children_are_watched() {
        assert_dropped(&sample(format!("hidden/sh -c :; {off}; {on}")));
    }
}

#[test]
fn a_clock_is_not_said_to_be_of_user_space() {
    let Some(folder) = shells() else { return };
    let args = format!("{STAT} -e task-clock,cpu-clock -- true");
    let result = as_user(&folder, &args).assert().success().json();
    let counts = result["samples"][0]["counts"].as_array().unwrap();
    assert!(counts.iter().map(|row| &row["event"]).eq(["task-clock", "cpu-clock"]), "{result}");
    assert!(result["notes"].is_null() && counts[0]["caveats"].is_null(), "{result}");

    let counts = &samples(&mut stat("-e task-clock:u,task-clock:k -- true"))[0]["counts"];
    assert!(counts[0]["caveats"].to_string().contains("cannot leave out the kernel"), "{counts}");
    assert!(counts[1]["value"].is_null(), "{counts}");
}

#[test]
fn a_count_of_user_space_does_not_stand_in_where_a_metric_tells_modes_apart() {
    let Some(folder) = shells() else { return };
    let metrics = r"--expr 'share=faults:u/faults' --expr 'plain=faults/faults'";
    let result = as_user(&folder, &format!("{STAT} {metrics} -- true")).assert().json();
    let (counts, metrics) = (&result["samples"][0]["counts"], &result["samples"][0]["metrics"]);
    if counts[1]["event"] != "faults:u" {
        return skip("an ordinary user may count the kernel");
    }
    assert_eq!(metrics[0]["why"], "needs faults (not permitted: only user space is counted)");
    assert_eq!(metrics[1]["value"], 1.0);
}

#[test]
fn an_event_of_the_kernel_has_no_count_in_user_mode() {
    for event in ["cs:u", "cpu-migrations:u", "cgroup-switches:u", "software/config=3/u"] {
        let ran = stat(&format!("-e {event} -- sleep 0.01")).assert().code(3);
        let count = &ran.json()["samples"][0]["counts"][0];
        assert_eq!(count["why"], "happens only in the kernel, which is excluded", "{count}");
    }
}

#[test]
fn only_the_tracepoints_that_see_user_mode_are_counted_there() {
    let root = folder_after(
        "mkdir -p kernel/tracing; cd kernel/tracing; echo 'p:mine/main /bin/sh:0x10' >uprobe_events
         for event in sched/sched_switch syscalls/sys_enter_read mine/main
         do mkdir -p events/$event; echo 999999 >events/$event/id; done",
    );
    let mut command = stat("-e sched:sched_switch:u,syscalls:sys_enter_read:u,mine:main:u -- true");
    let counts = samples(command.env("SYSFS_PATH", root.path()))[0]["counts"].clone();
    let is_refused = |row: &Value| row["why"].to_string().contains("only in the kernel");
    assert!(counts.as_array().unwrap().iter().map(is_refused).eq([true, false, false]), "{counts}");
}

#[test]
fn times_do_not_make_up_for_counts_nor_counts_for_metrics() {
    if !can_count("-e page-faults:u") {
        return;
    }
    for (args, status) in [
        ("-e duration_time,user_time", 0),
        ("-e duration_time,cs:u", 3),
        ("-e duration_time,cs:u,faults:u", 0),
        ("-e faults:u --expr m=cs:u", 3),
        ("--expr m=cs:u --expr n=faults:u", 0),
        ("--expr m=faults:u/0", 0),
        ("--expr m=duration_time", 0),
        ("--expr m=2", 0),
        (&format!("-e faults:u --expr m=faults:u/cs:u -p {}", std::process::id()), 3),
    ] {
        stat(&format!("{args} -- true"))
            .assert()
            .append_context("args", args.to_owned())
            .code(status);
    }
}

#[test]
fn a_watch_that_may_count_nothing_ends_at_once() {
    let folder = folder_after(":");
    if as_user(&folder, "stat -a -e cs -- true").output().unwrap().status.success() {
        return skip("an ordinary user may count all CPUs");
    }
    // The time limit is only there in case it goes on.
    let ran = as_user(&folder, &format!("{STAT} --timeout 30000")).assert().code(3);
    assert!(ran.array("samples")[0]["duration"].as_f64() < Some(29.0));
}

#[test]
fn metric_only_has_metrics_even_if_only_events_are_named() {
    if can_count("-e page-faults") {
        let ran = truecount("stat --metric-only -x, -e page-faults -o - true").assert();
        ran.success().stdout(contains("page_faults_per_second"));
    }
}
