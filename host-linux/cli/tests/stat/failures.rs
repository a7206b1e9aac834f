//! Usage errors, and output that cannot be written.

use std::process::Command;

use crate::common::*;
use crate::{can_count, ended, wait_for_a_line};

#[test]
fn a_usage_error_names_its_cause_and_runs_nothing() {
    let cases = [
        ("--per-thread -C 0 -G / -- echo ran", "or all CPUs (-a)"),
        ("--per-cache=3 -a -- echo ran", "L1 to L4"),
        ("--cputype nonsense -- echo ran", "there is no core type `nonsense`"),
        ("--control 3 -- echo ran", "fd:CTL[,ACK] or fifo:CTL[,ACK]"),
        ("--control fd:3,4 -- echo ran", "file descriptor 3 is not open"),
        ("--control fd:1 -- echo ran", "file descriptor 1 is not open for reading"),
        ("--control fifo:/dev/null -- echo ran", "/dev/null is not a FIFO"),
        ("--log-fd 3 -- echo ran", "file descriptor 3 is not open"),
        (
            "--interval 5 -- echo ran",
            "perf stat has --interval-clear, --interval-count, --interval-print",
        ),
        ("-D -2 -- echo ran", "--delay"),
        ("--append --format junit -o /dev/null -- echo ran", "holds one result"),
        ("-j --format csv -- echo ran", "-j is a format of its own"),
        ("--metric-only --format csv -- echo ran", "leave out --format"),
        ("--topdown --cpu GenuineIntel-5-1 -- echo ran", "no metrics of TopdownL1 are known"),
        ("-- /no/such/program", "cannot run /no/such/program: No such file"),
        ("-e cylces -- echo ran", "nearest known: cycles"),
        ("-e {cycles -- echo ran", "never closed"),
        ("--expr 'x=1+' -- echo ran", "^"),
        ("--expr 'x=#nonsense' -- echo ran", "nonsense"),
        ("--expr x=instructions/cylces -- echo ran", "nearest known: cycles"),
        ("-M nonsense -- echo ran", "nonsense"),
        ("-p 2000000000", "no process or thread 2000000000"),
        ("-C 8000 -- echo ran", "CPU 8000 is not online"),
        ("-C 3-1 -- echo ran", "`3-1`"),
        ("-G no/such/group -- echo ran", "cannot open the cgroup no/such/group"),
        ("--cpu 8000 -- echo ran", "CPU 8000 is not online"),
        ("--cpu 0 -C 0 -- echo ran", "cannot be used with"),
        ("-A -- echo ran", "need CPUs as the target (-a or -C)"),
        ("--per-thread -- echo ran", "need running processes or threads (-p or -t)"),
        ("-I 0 -- echo ran", "--interval-print"),
        ("-r 2 -I 10 -- echo ran", "cannot be used with"),
        ("-o /no/such/folder/out -- echo ran", "cannot write /no/such/folder/out"),
    ];
    for (args, cause) in cases {
        truecount(&format!("stat {args}")).assert().refused(cause).stdout("");
    }
}

/// A row of the table of counts.
const COUNTS: &str = "s  task-clock";

#[test]
fn a_full_disk_lets_the_command_finish_and_shows_the_counts() {
    if !can_count("-e task-clock") {
        return;
    }
    for file in ["-o /dev/full", "-o /dev/full -I 5", "--html /dev/full"] {
        let args = format!("stat -e task-clock {file} -- sh -c 'sleep 0.1; echo done'");
        let ran = truecount(&args).assert().refused("cannot write /dev/full: No space left");
        ran.stdout("done\n").stderr(contains(COUNTS).count(1));
    }
}

#[test]
fn a_file_that_cannot_grow_keeps_its_old_result_and_the_counts_are_shown() {
    if can_count("-e task-clock") {
        let (file, _) = file("old");
        let script = r#"ulimit -f 0; exec "$0" stat -e task-clock -o "$1" -- true"#;
        let mut command = Command::new("sh");
        command.args(["-c", script, TRUECOUNT]).arg(file.path());
        command.assert().refused("File too large").stderr(contains(COUNTS));
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "old");
    }
}

#[test]
fn a_closed_pipe_ends_the_run_and_shows_the_counts() {
    if can_count("-e task-clock") {
        let mut child = truecount("stat -e task-clock -o - -I 5 -- sleep 600").spawn().unwrap();
        wait_for_a_line(&mut child);
        drop(child.stdout.take());
        ended(child).refused("Broken pipe").stderr(contains(COUNTS));
    }
}

#[test]
fn too_few_open_files_are_named_with_the_remedy() {
    if can_count("-e page-faults:u") {
        let events = ["page-faults:u"; 100].join(",");
        let script = format!("ulimit -n 40; exec \"$0\" stat -e {events} -- echo ran");
        let ran = Command::new("sh").args(["-c", &script, TRUECOUNT]).assert();
        ran.refused("limit of 40 open files").stderr(contains("ulimit -n")).stdout("");
    }
}

/// Makes `perf_event_open` fail with EPERM in the command, as a container runtime's filter does.
#[expect(unsafe_code, reason = "installs the filter between fork and exec")]
fn contained(mut command: Command) -> Command {
    use nix::libc::*;
    use std::os::unix::process::CommandExt;

    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_perf_event_open as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | EPERM as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        nix::sys::prctl::set_no_new_privs()?;
        // SAFETY: the program and its steps outlive the call.
        let result = unsafe { prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const program) };
        Ok(nix::errno::Errno::result(result).map(drop)?)
    };
    // SAFETY: the closure makes only system calls.
    unsafe { command.pre_exec(install) };
    command
}

#[test]
fn a_containers_filter_is_named_by_stat_and_by_doctor() {
    let stat = contained(truecount("stat -e page-faults -- true")).assert().code(3);
    let doctor = contained(truecount("doctor")).assert();
    for said in [stat.err(), doctor.out()] {
        assert!(said.contains("seccomp filter") && said.contains("--cap-add PERFMON"), "{said}");
    }
}

#[test]
fn a_command_that_vanishes_between_repeats_leaves_the_runs_so_far() {
    if can_count("-e task-clock") {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("rm");
        std::os::unix::fs::symlink("/bin/rm", &link).unwrap();
        let ran = truecount("stat -e task-clock -r 3 --").args([&link, &link]).assert();
        ran.refused("run 2 failed: cannot run").stderr(contains(COUNTS));
    }
}
