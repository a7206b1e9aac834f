//! Counts in each output format.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::common::*;

const RECORDING: &str =
    "1.000000000,CPU0,1500,,cycles,5,50.00\n1.000000000,CPU0,<not counted>,,cs,0,0.00\n";
const HOSTILE: &str = r#"{"=1+1 <script>\"\\ # SKIP\u001b[2J\nok 9": 5}"#;

fn rendered(format: &str, recording: &str) -> String {
    run(&format!("eval - --format {format}"), recording).success().out().to_owned()
}

#[test]
fn no_format_shows_an_absent_count_as_zero() {
    for (format, expected) in [
        (
            "table",
            &["1,500    cycles      ran 50.00% of the time\n", "-    cs          not counted\n"][..],
        ),
        (
            "csv",
            &[
                "\n1,1.0,1.0,CPU0,,count,cycles,,1500,,0.5,,,,,5,1,,,,,,\n",
                "\n1,1.0,1.0,CPU0,,count,cs,,,,,,,not counted,,,1,,,,,,\n",
            ],
        ),
        (
            "ktap",
            &["KTAP version 1\n1..1\n", "\n  ok 2 cs 1s CPU0 # SKIP not counted\nok 1 intervals\n"],
        ),
        ("junit", &["tests=\"2\" failures=\"0\" errors=\"0\" skipped=\"1\"", "value = 1500"]),
        (
            "prometheus",
            &[
                "value{event=\"cycles\",scope=\"CPU0\"} 1500\n#",
                "measured{event=\"cs\",scope=\"CPU0\"} 0",
            ],
        ),
    ] {
        let out = rendered(format, RECORDING);
        assert!(expected.iter().all(|part| out.contains(part)), "{out}");
    }
    assert_eq!(rendered("keyval", RECORDING), "1s.CPU0.cycles{perf}=1500\n");
}

#[test]
fn a_users_names_stay_text_in_every_format() {
    for (format, expected) in [
        ("table", r#"=1+1 <script>"\ # SKIP\u{1b}[2J\nok 9"#),
        ("csv", r#","'=1+1 <script>""\ # SKIP\u{1b}[2J\nok 9","#),
        ("ktap", r#"ok 1 =1+1 <script>"\ _ SKIP\u{1b}[2J\nok 9"#),
        ("junit", r#"name="=1+1 &lt;script&gt;&quot;\ # SKIP\u{1b}[2J\nok 9""#),
        ("prometheus", r#"{event="=1+1 <script>\"\\ # SKIP\\u{1b}[2J\\nok 9"} 5"#),
        ("keyval", "_1_1__script______SKIP__2J_ok_9{perf}=5"),
    ] {
        let out = rendered(format, HOSTILE);
        assert!(out.contains(expected), "{out}");
    }
    run("eval - -o /dev/null --html -", HOSTILE)
        .stdout(contains("&lt;script&gt;").and(contains("<script").not()));
}

#[test]
fn the_elapsed_time_is_shown_once_for_all_scopes() {
    let table =
        "Performance counter stats for 'x':\nCPU0  1  a\nCPU1  2  a\n 2.5 seconds time elapsed\n";
    let out = rendered("table", table);
    let lines: Vec<_> =
        out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines, ["Counts for 'x'", "", "CPU0 1 a", "CPU1 2 a", "", "2.500 s elapsed"]);
}

#[test]
fn an_event_counted_twice_repeats_no_key_or_series() {
    let twice = "1,,cs,5,100.00\n2,,cs,5,100.00\n";
    assert_eq!(rendered("keyval", twice), "cs{perf}=1\ncs.2{perf}=2\n");
    let series = "truecount_event_value{event=\"cs\",copy=\"2\"} 2\n";
    assert!(rendered("prometheus", twice).contains(series));
}

#[test]
fn an_error_late_in_a_recording_leaves_the_old_result() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.json");
    fs::write(&path, "old").unwrap();
    let mut recording: String =
        (1..5000).map(|time| format!("{time}.000000000,1,,cs,5,100.00\n")).collect();
    recording.push_str("5000.000000000,1,,c");
    run(&format!("eval - --format=json -o '{}'", path.display()), recording).code(2);
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_result_does_not_replace_its_own_recording() {
    let (file, path) = file(RECORDING);
    run(&format!("eval {path} -o {path}"), "").code(2);
    assert_eq!(fs::read_to_string(file).unwrap(), RECORDING);
}

#[test]
fn the_prometheus_file_follows_a_pipe() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("truecount.prom");
    let mut command = truecount("eval - --format=prometheus -o");
    let mut child = command.arg(&path).stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    (1..=5).for_each(|time| writeln!(pipe, "{time}.000000000,{time},,cs,5,100.00").unwrap());
    let shows = |value: &str| {
        let series = format!("truecount_event_value{{event=\"cs\"}} {value}\n");
        fs::read_to_string(&path)
            .is_ok_and(|text| text.contains(&series) && text.matches("value{").count() == 1)
    };
    let deadline = Instant::now() + Duration::from_secs(120);
    while !shows("4") {
        assert!(Instant::now() < deadline, "the fourth interval never appeared");
        std::thread::sleep(Duration::from_millis(10));
    }
    drop(pipe);
    assert!(child.wait().unwrap().success() && shows("5"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    // Another test's child may hold the reading end for a moment, between its fork and its exec.
    truecount("completions bash").stdout(writer).assert().code(&[0, 141][..]).stderr("");
}

#[test]
fn completions_and_man_pages_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        truecount("completions").arg(shell).assert().stdout(contains("decimal-mark"));
    }
    run("man", "").stdout(contains("Exit status"));
    run("man eval", "").stdout(contains(r"\-\-decimal\-mark"));
}
