//! perf's options on what runs, what is counted and where the result goes, beside the installed perf.

use std::process::Command;

use itertools::Itertools;
use regex_lite::Regex;

use crate::common::*;
use crate::perf::{FAULT, both, count, masked, ours, rows, values};
use crate::{can_count, samples, skip, stat};

#[test]
fn each_option_of_the_installed_perf_is_taken_or_named_as_unsupported() {
    let Some([help, _]) = both("", "stat -h 2>&1") else { return };
    let option = Regex::new(r"(?m)^ {4}(?:(-\w), | {4})(--[\w-]+)").unwrap();
    let options = option.captures_iter(help.out()).collect_vec();
    assert!(options.len() > 50, "{help}");
    for word in options.iter().flat_map(|it| it.iter().skip(1).flatten()).map(|it| it.as_str()) {
        // If the option takes a value, the first of these may be that.
        let ran = truecount(&format!("stat {word} --help --help")).assert();
        let is_refused =
            ran.err().contains(&format!("perf stat's {word} ")) && ran.out().is_empty();
        let is_taken = ran.out().contains("Usage:") || ran.err().contains("a value is required");
        assert!(is_refused || is_taken, "{word}: {ran}");
    }
}

#[test]
fn an_unsupported_option_is_named_however_it_is_written() {
    let cases = [
        ("--filter 'x>1'", "--filter is not supported\n"),
        ("-e faults --iostat=list", "--iostat is not supported: "),
        ("-av", "-v (--verbose) is not supported: "),
        ("-x, -dg", "-g (--group) is not supported: put the events in braces"),
        ("-b 7", "-b (--bpf-prog) is not supported\n"),
        ("--smi", "--smi-cost is not supported: "),
        ("--no-scale", "--no-scale is not supported: --no-multiplex"),
        ("--no-append", "--no-append is not supported: leave out --append"),
        ("-e faults record -o x", "record is not supported: "),
        ("report", "report is not supported: `truecount report`"),
    ];
    for (args, words) in cases {
        let ran = truecount(&format!("stat {args} echo ran")).assert();
        let ran = ran.refused(&format!("truecount: perf stat's {words}")).stdout("");
        assert_eq!(ran.err().lines().count(), 1, "{ran}");
    }
}

#[test]
fn values_and_the_commands_words_are_no_options() {
    for (args, said) in [
        ("-n echo --filter -v record", "--filter -v record\n"),
        ("-n -- echo -T", "-T\n"),
        ("-n -x -v echo a", "a\n"),
        ("-nx-T echo a", "a\n"),
        ("-n --pre=true --field -g --field-sep=, echo a", "a\n"),
    ] {
        truecount(&format!("stat {args}")).assert().success().stdout(said);
    }
    truecount("stat -n -- record").assert().refused("cannot run record");
}

#[test]
fn what_perf_refuses_is_refused() {
    let cases = ["--table", "-B -x,", "--log-fd 1 -o x", "--all-user --all-kernel", "--log-fd 9"];
    for options in cases {
        let Some([perfs, ours]) = both("", &format!("stat {options} echo ran")) else { return };
        perfs.failure().stdout("");
        ours.code(2).stdout("");
    }
}

#[test]
fn pre_and_post_surround_each_run_and_are_not_counted() {
    let options =
        format!("-x ';' -e page-faults -S --pre 'echo pre; {FAULT}' --post 'echo post; {FAULT}'");
    let Some(results) = both("", &format!("stat {options} -r 2 echo run")) else { return };
    for ran in results {
        let ran = ran.success().stdout("pre\nrun\npost\n".repeat(2));
        assert!(count(ran.err(), "page-faults") < 1000.0, "{ran}");
    }
    // perf 6.1 can miss the status of a command that ends at once, so this is not compared.
    ours(&format!("stat {options} sh -c 'exit 7'")).code(7).stdout("pre\n");
}

#[test]
fn a_failure_of_pre_or_post_ends_the_runs_and_keeps_those_that_were_made() {
    let options = "-x ';' -e page-faults";
    let script = format!("stat {options} --pre 'exit 5' echo run");
    let Some([perfs, failed]) = both("", &script) else { return };
    perfs.stdout("");
    failed.refused("--pre failed: the command exited with status 5").stdout("");
    for (hook, runs) in [("--pre", "run\n"), ("--post", "run\nrun\n")] {
        let ran = ours(&format!("stat {options} -r 3 {hook} 'mkdir once' echo run"));
        let ran = ran.refused(&format!("{hook} failed: ")).stdout(runs);
        assert!(count(ran.err(), "page-faults") > 0.0);
    }
}

#[test]
fn a_file_starts_with_perfs_heading_and_append_keeps_what_it_holds() {
    let script = "stat -x ';' -e page-faults -o log true; echo other >>log
        for run in 2 3; do stat -x ';' -e page-faults -o log --append true; done; cat log";
    let Some([perfs, ours]) = both("", script) else { return };
    let date = Regex::new(r"on \w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}\n").unwrap();
    let form = |text| masked(&date.replace_all(text, "on DATE\n"));
    assert_eq!(form(ours.out()), form(perfs.out()));
    assert_eq!(form(ours.out()).matches("# started on DATE\n\n").count(), 3);
}

#[test]
fn appended_results_are_read_back_as_runs() {
    if !can_count("-e page-faults:u") {
        return;
    }
    for format in ["-x,", "-j", "--format json", "--format csv"] {
        let append = format!("stat -e page-faults:u,minor-faults:u {format} -o log --append true");
        let ran = ours(&format!("{append}; {append}; $TOOL eval log --format json"));
        assert_eq!(ran.array("samples").len(), 2, "{format}: {ran}");
    }
}

#[test]
fn appending_loses_nothing_of_a_file_even_if_it_cannot_grow() {
    let append = "stat -n -o log --append";
    ours(&format!("printf old >log; {append} sh -c 'printf er >>log'; cat log"))
        .stdout(predicate::str::starts_with("older\n# started on "));
    ours(&format!("echo old >log; {append} -e duration_time -I 600000 true; cat log"))
        .stdout(predicate::str::starts_with("old\n# started on ").and(contains("duration_time")));
    ours(&format!("echo old >log; {append} /no/such/program; cat log")).stdout("old\n");
    // The limit is 512 bytes, so a part of the result fits.
    ours(&format!("head -c 500 /dev/zero >log; (ulimit -f 1; {append} true); wc -c <log"))
        .stdout("500\n")
        .stderr(contains("File too large").and(contains("elapsed")));
}

#[test]
fn a_file_of_pre_or_post_is_not_replaced_but_an_earlier_result_is() {
    let ran = ours("echo true >setup; stat -n -o setup --pre 'sh setup' true; cat setup");
    ran.stdout("true\n").stderr(contains("setup is named in the command"));
    for format in ["-j", "-j --metric-only --expr m=1"] {
        let once = format!("stat -e duration_time {format} -o bench echo bench");
        ours(&format!("{once} && {once}")).success();
    }
}

#[test]
fn log_fd_writes_where_the_descriptor_stands() {
    let script = "(echo before; stat -x ';' -e page-faults --log-fd 3 true 3>&1; echo after) >log
        stat -x ';' -e page-faults --log-fd 3 --append true 3<>log; cat log";
    let Some([perfs, ours]) = both("", script) else { return };
    assert_eq!(masked(ours.out()), masked(perfs.out()));
    assert_eq!(ours.stderr("").out().lines().count(), 4);
}

#[test]
fn null_gives_only_the_times_unless_events_are_named() {
    let script =
        "stat -n -d -x ';' true; stat -n -x ';' -e page-faults true; stat -n --log-fd 1 true";
    let Some(results) = both("", script) else { return };
    for ran in results {
        let ran = ran.success();
        assert_eq!(rows(ran.err()).iter().map(|row| row[2]).collect_vec(), ["page-faults"]);
        let with_numbers = ran.out().lines().filter(|line| line.contains(char::is_numeric));
        let names = with_numbers.map(|line| &line.split_whitespace().last().unwrap()[..3]);
        assert_eq!(names.collect_vec(), ["ela", "use", "sys"], "{ran}");
    }
}

#[test]
fn quiet_prints_nothing_and_keeps_the_status() {
    ours("stat --quiet -n -x, sh -c 'exit 4'").code(4).stdout("").stderr("");
    for ran in both("", "stat --quiet -x, -e page-faults true").into_iter().flatten() {
        ran.success().stdout("").stderr("");
    }
}

#[test]
fn all_user_and_all_kernel_count_as_perf_does_and_keep_the_names() {
    let script = |mode| format!("stat -x ';' --log-fd 1 -e page-faults --all-{mode} {FAULT}");
    let counts = ["user", "kernel"].map(|mode| {
        both("", &script(mode)).map(|results| results.map(|ran| count(ran.out(), "page-faults")))
    });
    let [Some([perfs_user, user]), Some([perfs_kernel, kernel])] = counts else { return };
    assert!((user - perfs_user).abs() <= 0.2 * perfs_user, "{counts:?}");
    assert!((kernel - perfs_kernel).abs() <= 0.01 * perfs_kernel + 5.0, "{counts:?}");
}

#[test]
fn one_mode_is_named_in_a_saved_result_and_invents_nothing() {
    if !can_count("-e page-faults:k") {
        return;
    }
    let args = r"--all-user -e faults,faults:k,cs,task-clock --expr 'share=faults:k/faults' true";
    let sample = &samples(&mut stat(args))[0];
    let counts = sample["counts"].as_array().unwrap().iter();
    let counts = counts.map(|row| (row["event"].as_str().unwrap(), row["value"].is_number()));
    let expected = [("faults:u", true), ("faults:k", true), ("cs:u", false), ("task-clock", true)];
    assert_eq!(counts.collect_vec(), expected);
    assert!(sample["metrics"][0]["why"].as_str().unwrap().contains("only user space"), "{sample}");
}

#[test]
fn with_no_target_all_cpus_are_counted_until_an_interrupt() {
    // The answer to `ping` shows that counting has begun.
    let script = "mkfifo c a
        env --default-signal $TOOL stat -x ';' -e cpu-clock -A --log-fd 1 --control fifo:c,a &
        echo ping >c; read answer <a; kill -INT $!; wait";
    let Some([perfs, ours]) = both("-a", script) else { return };
    let cpus = |text| rows(text).iter().map(|row| (row[0], masked(row[1]))).collect_vec();
    assert_eq!(cpus(ours.out()), cpus(perfs.out()));
    assert_eq!(cpus(ours.out()).len(), truecount_linux::Machine::this().online().len());
}

/// `-a --per-thread` opens counters on every thread that it sees, so it sees only a test's own.
const ISOLATED: &str = "unshare --pid --fork --mount-proc --kill-child";

fn can_isolate() -> bool {
    let trial = Command::new("sh").args(["-c", &format!("{ISOLATED} true")]).output().unwrap();
    if !trial.status.success() {
        skip("this user may not make a PID namespace");
    }
    trial.status.success()
}

#[test]
fn threads_of_other_users_are_left_out_with_a_note() {
    let as_user = "setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/3 stat";
    if !ours(&format!("{as_user} -e page-faults:u true 3<$TOOL")).get_output().status.success() {
        return skip("this test cannot count as an ordinary user");
    }
    if can_isolate() {
        let count = format!("{as_user} -a --per-thread -e page-faults:u --format json -o - true");
        let result = ours(&format!("{ISOLATED} sh -c '{count}; true' 3<$TOOL")).json();
        assert!(
            result["notes"].to_string().contains("may not count 1 of the 2 threads"),
            "{result}"
        );
        assert_eq!(result["samples"].as_array().unwrap().len(), 1, "{result}");
    }
}

#[test]
fn all_threads_that_ran_are_shown_and_those_that_slept_are_not() {
    if !can_isolate() {
        return;
    }
    let inner = r#"cp /bin/sh idle; cp /bin/sh busy; mkfifo never go done
        ./idle -c "echo >done; read line <never" & idle=$!; read line <done
        ./busy -c "echo >done; read line <go; env true; echo >done; read line <never" & read line <done
        until grep -q "^State:.S" /proc/$idle/status; do :; done
        $TOOL stat -a --per-thread -x ";" -e page-faults,alignment-faults --log-fd 1 -- \
            sh -c "echo >go; read line <done""#;
    let Some(results) = both("-a", &format!("{ISOLATED} sh -c '{inner}'")) else { return };
    for ran in results {
        let of = |name| rows(ran.out()).into_iter().filter(move |row| row[0].starts_with(name));
        let busy = of("busy-").map(|row| masked(&row.join(";"))).collect_vec();
        assert_eq!(busy, ["busy-9;9;;page-faults;9;9.9;;"], "{ran}");
        assert_eq!(of("idle-").count(), 0, "{ran}");
        assert!(values(ran.out(), "alignment-faults").is_empty(), "{ran}");
    }
}
