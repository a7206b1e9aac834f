//! The fast path must read what the parsers read, and refuse what they refuse.

use super::*;
use crate::read::recording::Path;
use crate::{Error, Reader, RecordingOptions};

const SEPARATED: [&str; 8] = [
    "     9.000412345,CPU3,999.33,msec,cpu-clock,1000412345,100.00,1.234,M/sec",
    "     9.000412345,5546857950,,instructions:u,834300,83.43,,",
    "     9.000412345,S0-D0-C1,2,12,,cpu/cycles/,5,0.50",
    "     9.000412345,bash-42,<not counted>,,cs,0,0.00,,",
    "9.000412345,7.500000,,task-clock,web/a,7500000,100.00,0.9,CPUs utilized",
    "9.000412345,N0,4,18446744073709551,Joules,power/energy-pkg/,9,199.99",
    "     9.000412345;CPU3;405,45;msec;task-clock;405454468;62,50;3;CPUs utilized",
    "     9.000412345|<not supported>||r1a||0|100.00",
];
const TEXT: [&str; 8] = [
    "     9.000412345 CPU3        1,002.07 msec cpu-clock      #    1.002 CPUs utilized   ",
    "     9.000412345     5,109,360,888      cycles     #  2.5% of all  (38.46%)",
    "     9.000412345 S0-D0  4    5.109.360      cpu/event=0x3c,umask=1/      (46,15%)",
    "     9.000412345     bash-42     <not counted>      cs                  (0.00%)",
    "     9.000412345 5 cs   # a-1 5",
    "9.000412345 CPU1 1.002,50 Joules power/energy-pkg/ #",
    "     9.000412345            1234 ns   duration_time",
    "     9.000412345   18,446,744,073,709,551,615   task-clock",
];
const JSON: [&str; 4] = [
    r#"{"interval" : 9.000412345, "cpu" : "3", "counter-value" : "999.330000", "unit" : "msec", "event" : "cpu-clock", "event-runtime" : 1000412345, "pcnt-running" : 100.00, "metric-value" : "1.234000", "metric-unit" : "M/sec"}"#,
    r#"{"interval" : 9.000412345, "socket" : "S0", "aggregate-number" : 4, "counter-value" : "<not counted>", "unit" : "", "event" : "cs", "event-runtime" : 0, "pcnt-running" : 0.00, "metric-value" : 0.000000, "metric-unit" : "(null)"}"#,
    r#"{"interval" : 9.000412345, "counter-value" : "12,000000", "unit" : "", "event" : "task-clock", "cgroup" : "/a", "event-runtime" : 12, "pcnt-running" : 50,00}"#,
    r#"{"interval" : 9.000412345, "thread" : "a b-1", "counter-value" : "5", "unit" : "", "event" : "cs", "event-runtime" : 1, "pcnt-running" : 99.99}"#,
];

/// What damages a line, or changes what it means.
const PIECES: [&str; 36] = [
    "",
    " ",
    "   ",
    "\t",
    ",",
    ";",
    ".",
    "0",
    "7",
    "123",
    ",000",
    ".000",
    "99999999999",
    "a",
    "e5",
    "-1",
    "-1 5",
    "/",
    "=",
    "%",
    "#",
    "(",
    "[",
    "<",
    "←",
    "(1.00%)",
    "\"",
    "\\",
    "{",
    "}",
    "\n",
    "\n#",
    "msec ",
    "CPU",
    "percore=",
    "seconds ",
];

/// The samples, warnings and error of a recording.
fn outcome(recording: &str, path: Path) -> String {
    let (mut samples, mut warnings) = (Vec::new(), Vec::new());
    let options = RecordingOptions { skip_unreadable: true, ..RecordingOptions::default() };
    let reader = Reader::new(recording.as_bytes(), |warning| warnings.push(warning));
    let result = reader.read_recording::<Error>(&options, path, &mut |run, read| {
        samples.push((run.clone(), read.to_vec()));
        Ok(())
    });
    format!("{result:?} {warnings:?} {samples:?}")
}

/// Tries each piece at each place in each line, both between bytes and in place of one.
fn agrees_with_the_parser(lines: &[&str], is_regular: impl Fn(&str, &str) -> bool) {
    let mut compared = 0;
    for line in lines {
        assert!(is_regular(line, line), "{line}");
        let heading = if lines == TEXT { "# time counts unit events\n" } else { "" };
        let [before, after] = ["8.0004", "10.0004"].map(|time| line.replacen("9.0004", time, 1));
        let edits = itertools::iproduct!(0..=line.len(), 0..2, PIECES);
        for (at, removed, piece) in edits.filter(|(at, removed, _)| at + removed <= line.len()) {
            let changed = [&line[..at], piece, &line[at + removed..]].concat();
            // A line that the fast path declines is the parser's either way. A broken one may
            // still leave a state behind that matters for the next.
            if !is_regular(line, &changed) && !piece.starts_with('\n') {
                continue;
            }
            let recording = format!("{heading}{before}\n{line}\n{changed}\n{after}\n");
            let [fast, general] = [Path::Fast, Path::General].map(|it| outcome(&recording, it));
            assert_eq!(fast, general, "{recording}");
            compared += 1;
        }
    }
    assert!(compared > 500 * lines.len(), "only {compared} recordings were compared");
}

/// The state after a line with the same timestamp.
fn after(line: &str) -> LastTime {
    let mut time = LastTime::default();
    time.read(&mut Cursor::new(line.trim_start_matches(r#"{"interval" : "#)));
    time
}

#[test]
fn separated_rows_are_read_as_by_their_parser() {
    agrees_with_the_parser(&SEPARATED, |line, changed| {
        let separator = line.bytes().find(|byte| b",;|".contains(byte)).unwrap();
        separated(changed, separator, &mut after(line)).is_some()
    });
}

#[test]
fn rows_of_text_are_read_as_by_their_parser() {
    agrees_with_the_parser(&TEXT, |line, changed| text(changed, 14, &mut after(line)).is_some());
}

#[test]
fn objects_are_read_as_by_their_parser() {
    agrees_with_the_parser(&JSON, |line, changed| {
        json(changed, &mut String::new(), &mut after(line)).is_some()
    });
}
