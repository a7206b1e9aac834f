use std::fmt::Write;

use truecount_core::Counter;
use truecount_core::log::{self, Log};
use truecount_core::verdict::{self as written, Figure, Outcome, Report};

use super::*;
use crate::Check;

const ODD_TEXT: &str = "r² \\x41 # SKIP\r\nok 9 \x1b[31m";

/// A log of one pass on CPU 2, then whatever `more` adds.
fn log_with(more: impl FnOnce(&mut dyn Report)) -> String {
    let mut text = String::new();
    let mut log = Log::start(|line| writeln!(text, "{line}").unwrap());
    log.fact("version", 3);
    log.fact("board", "007");
    log.note("a model");
    log.set_cpu(Some(2));
    log.starting("instructions");
    let mut pass = Outcome::new("instructions", written::Verdict::Pass);
    pass.counter = Some(Counter::General(1));
    pass.event = Some("instructions");
    pass.hardware = true;
    pass.expected_slope = Some(2.0);
    pass.points = &[(10, 25), (10, 26), (20, u64::MAX)];
    pass.values = const {
        &[Figure::new("instructions", "slope", 0.1 + 0.2), Figure::new("", "ratio", f64::NAN)]
    };
    log.outcome(&pass);
    more(&mut log);
    log.finish();
    text
}

fn log_ending_in(verdict: written::Verdict) -> String {
    log_with(|log| {
        log.starting("lbr");
        log.outcome(&Outcome::new("lbr", verdict));
    })
}

fn read_text(text: &str) -> Verification {
    read(text.as_bytes()).unwrap()
}

#[test]
fn a_skip_keeps_a_run_from_passing_only_if_the_check_was_named() {
    for (named, verdict) in
        [("instructions", Verdict::Pass), ("instructions,LBR", Verdict::Inconclusive)]
    {
        let mut text = String::new();
        let mut log = Log::start(|line| writeln!(text, "{line}").unwrap());
        log.fact("checks", named);
        for (check, verdict) in [("instructions", Verdict::Pass), ("lbr", Verdict::Skip)] {
            log.starting(check);
            log.outcome(&Outcome::new(check, verdict));
        }
        log.finish();
        assert_eq!(read_text(&text).verdict(), verdict);
    }
}

#[test]
fn everything_in_a_result_comes_back() {
    let result = read_text(&log_with(|_| {}));
    let values = [("instructions_slope".into(), Some(0.1 + 0.2)), ("ratio".into(), None)];
    let expected = Check {
        cpu: Some(2),
        counter: Some("pmc1".into()),
        event: Some("instructions".into()),
        hardware: true,
        values: values.into(),
        points: vec![(10, 25), (10, 26), (20, u64::MAX)],
        expected_slope: Some(2.0),
        ..Check::new("instructions", Verdict::Pass)
    };
    assert_eq!(result.checks, [expected]);
    assert_eq!(result.machine.get("version"), Some(&3.into()));
    assert_eq!(result.machine.get("board"), Some(&"007".into()));
    assert_eq!(result.notes, ["a model"]);
    assert_eq!(result.verdict(), Verdict::Pass);
}

#[test]
fn an_expected_slope_that_is_not_finite_is_undefined() {
    for slope in [f64::NAN, f64::INFINITY] {
        let mut outcome = Outcome::new("lbr", written::Verdict::Fail);
        outcome.expected_slope = Some(slope);
        let result = read_text(&log_with(|log| log.outcome(&outcome)));
        assert_eq!(result.checks[1].expected_slope, None);
    }
}

#[test]
fn points_come_back_in_their_order_whatever_their_sizes() {
    let rounds = (0..24).map(|run| (run % 12 + 1) * 1000);
    let sizes = rounds.chain([5, 5, 3, 0, u64::MAX - 1, u64::MAX, 1]);
    let points: Vec<(u64, u64)> = sizes.zip(0..).collect();
    let result = read_text(&log_with(|log| {
        let mut outcome = Outcome::new("series", written::Verdict::Pass);
        outcome.points = &points;
        log.outcome(&outcome);
    }));
    assert_eq!(result.checks[1].points, points);
}

#[test]
fn each_verdict_comes_back_with_its_text_unchanged() {
    for (sent, expected) in [
        (written::Verdict::Pass, Verdict::Pass),
        (written::Verdict::Fail, Verdict::Fail),
        (written::Verdict::Skip, Verdict::Skip),
        (written::Verdict::Inconclusive, Verdict::Inconclusive),
    ] {
        let result = read_text(&log_with(|log| {
            let why = format_args!("{ODD_TEXT}");
            let mut outcome = Outcome::new(ODD_TEXT, sent);
            outcome.why = Some(why);
            log.outcome(&outcome);
        }));
        let expected =
            Check { cpu: Some(2), why: Some(ODD_TEXT.into()), ..Check::new(ODD_TEXT, expected) };
        assert_eq!(result.checks[1], expected);
    }
}

#[test]
fn what_terminals_and_board_farms_add_changes_nothing() {
    let clean = log_ending_in(written::Verdict::Skip);
    let mut saved = b"\xef\xbb\xbfBIOS 1..4 ok 3 banks\xff\0\0\x1b[2J\x1b[01;01HBooting".to_vec();
    for line in clean.lines() {
        let stamp = "\x1b[32m[2026-01-02 03:04:05.678]\x1b[0m\t";
        saved.extend(format!("{stamp}{line}\x1b[K  \r\r\n\0{stamp}BMC: fan 2 is ok\r\n").bytes());
    }
    saved.extend(b"not ok 1 some other suite\n");
    assert_eq!(read(&saved).unwrap(), read_text(&clean));
}

#[test]
fn a_log_cut_anywhere_is_no_success_and_invents_no_pass() {
    let whole = log_ending_in(written::Verdict::Skip);
    for length in 0..whole.trim_end().len() {
        let Ok(result) = read(&whole.as_bytes()[..length]) else { continue };
        assert_eq!(result.verdict(), Verdict::Inconclusive, "cut at {length}");
        assert!(result.with(Verdict::Pass).all(|check| check.points.len() == 3), "cut at {length}");
    }
}

#[test]
fn a_cut_log_names_the_check_that_was_running() {
    let whole = log_ending_in(written::Verdict::Pass);
    let result = read_text(&whole[..whole.find("# hardware").unwrap()]);
    let last = result.checks.last().unwrap();
    assert_eq!((&*last.name, last.cpu, last.verdict), ("lbr", Some(2), Verdict::Inconclusive));
    assert_eq!(result.notes[1], "Incomplete: the log ends while `lbr` was running on CPU 2.");
}

#[test]
fn a_crash_is_reported_with_its_cause() {
    let whole = log_with(|log| log.starting("tsx"));
    let crashed =
        whole.replace("# results: 1..1", &log::Line::bail_out(&"machine check").to_string());
    let result = read_text(&crashed);
    assert_eq!(result.verdict(), Verdict::Inconclusive);
    assert!(result.notes[1].contains("(machine check) while `tsx` was running"));
}

#[test]
fn a_lost_byte_either_changes_nothing_or_is_noticed() {
    let whole = log_ending_in(written::Verdict::Fail);
    let intact = read_text(&whole);
    for lost in 0..whole.len() {
        let mut saved = whole.clone().into_bytes();
        saved.remove(lost);
        let Ok(result) = read(&saved) else { continue };
        assert!(result == intact || !result.complete, "byte {lost} of {whole}");
        assert!(result.with(Verdict::Pass).all(|check| *check == intact.checks[0]), "byte {lost}");
    }
}

#[test]
fn a_result_that_is_lost_whole_is_noticed() {
    let whole = log_ending_in(written::Verdict::Fail);
    let (start, end) = (whole.find("# running: lbr").unwrap(), whole.find("# results:").unwrap());
    let result = read_text(&[&whole[..start], &whole[end..]].concat());
    assert_eq!(result.verdict(), Verdict::Inconclusive);
}

#[test]
fn the_last_of_several_runs_counts_and_the_others_are_mentioned() {
    let result = read_text(&(log_ending_in(written::Verdict::Fail) + &log_with(|_| {})));
    assert_eq!(result.checks.len(), 1);
    assert_eq!(result.notes[1], "This is the log's last run. Run 1 before it had failures.");
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    for (saved, cause) in [
        ("KTAP version 1\nok 1 a\n1..1\n", "no serial log, or its start is missing"),
        ("# truecount-log: 4\n", "version is `4`"),
        ("# truecount-log: 1\nBail out! bad word\n", "ran no check: bad word"),
    ] {
        let error = read(saved.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// Two boots of the image, on the PMU model with `pmc1` counting double. Every later
/// release must read them, so they are never made anew.
const VERSION_1_KTAP: &[u8] = include_bytes!("../../tests/serial_logs/version-1.ktap");
const VERSION_1_DEFMT: &[u8] = include_bytes!("../../tests/serial_logs/version-1.defmt");
/// What defmt-decoder 1.2 printed for those frames, given the image's ELF file.
const VERSION_1_DECODED: &[u8] = include_bytes!("../../tests/serial_logs/version-1.decoded");
/// A boot with the same fault, in frames of version 2, and what defmt-decoder printed for them.
const VERSION_2_DEFMT: &[u8] = include_bytes!("../../tests/serial_logs/version-2.defmt");
const VERSION_2_DECODED: &[u8] = include_bytes!("../../tests/serial_logs/version-2.decoded");

#[test]
fn saved_logs_of_every_version_still_open() {
    for (saved, checks) in [(VERSION_1_KTAP, 8), (VERSION_1_DEFMT, 8), (VERSION_2_DEFMT, 6)] {
        let result = read(saved).unwrap();
        assert!(result.complete);
        assert_eq!(result.checks.len(), checks);
        let failed: Vec<_> = result.with(Verdict::Fail).collect();
        let [failed] = failed[..] else { panic!("{failed:?}") };
        assert_eq!(failed.location(), "cpu0.pmc1");
        assert_eq!(failed.points, [(1000, 2008), (2000, 4008), (3000, 6008)]);
    }
}

#[test]
fn a_log_may_end_in_a_bare_plan_or_in_the_comment_that_replaced_it() {
    let whole = log_ending_in(written::Verdict::Pass);
    let (commented, bare) = (read_text(&whole), read_text(&whole.replace("# results: ", "")));
    assert!(commented.complete);
    assert_eq!(commented, bare);
    assert!(!read_text(&whole.replace("# results: 1..2", "# results: 1..3")).complete);
}

#[test]
fn frames_read_as_defmts_own_decoder_reads_them() {
    assert_eq!(read(VERSION_1_DEFMT).unwrap(), read(VERSION_1_DECODED).unwrap());
    assert_eq!(read(VERSION_2_DEFMT).unwrap(), read(VERSION_2_DECODED).unwrap());
}

#[test]
fn firmware_text_around_the_frames_changes_nothing() {
    for frames in [VERSION_1_DEFMT, VERSION_2_DEFMT] {
        let saved = [b"\x1b[2JSeaBIOS \xff\r\nGRUB", frames, b"Powering off\r\n"].concat();
        assert_eq!(read(&saved).unwrap(), read(frames).unwrap());
    }
}

#[test]
fn a_firmwares_own_timestamps_and_frames_change_nothing() {
    const OTHER_FORMAT: [u8; 2] = [0xf0, 0x01];
    let frames = VERSION_2_DEFMT.split(|&byte| byte == 0).filter(|frame| !frame.is_empty());
    let mut saved = Vec::new();
    // Small numbers, which collide with the indexes of the phrases.
    for (frame, time) in frames.zip(0_u32..) {
        let (frame, time) = (rzcobs::decode(frame).unwrap(), time.to_le_bytes());
        let (format, arguments) = frame.split_at(2);
        for parts in [[format, &time, arguments], [&OTHER_FORMAT, &time, &time]] {
            saved.extend(rzcobs::encode(&parts.concat()));
            saved.push(0);
        }
    }
    assert_eq!(read(&saved).unwrap(), read(VERSION_2_DEFMT).unwrap());
}

#[test]
fn one_capture_may_hold_frames_of_both_versions() {
    for [first, last] in [[VERSION_1_DEFMT, VERSION_2_DEFMT], [VERSION_2_DEFMT, VERSION_1_DEFMT]] {
        let result = read(&[first, last].concat()).unwrap();
        assert!(result.complete && result.notes.last().unwrap().contains("had failures"));
        assert_eq!(result.checks, read(last).unwrap().checks);
    }
}

#[test]
fn frames_that_are_cut_or_changed_invent_no_pass() {
    for frames in [VERSION_1_DEFMT, VERSION_2_DEFMT] {
        let intact = read(frames).unwrap();
        // Every byte of the header, since later frames depend on it, and a sample of the rest.
        for place in (0..130).chain((130..frames.len() - 8).step_by(41)) {
            let mut changed = frames.to_vec();
            changed[place] ^= 0x04;
            if let Ok(result) = read(&changed) {
                assert!(result == intact || !result.complete, "byte {place}");
                assert!(result.with(Verdict::Pass).all(|check| intact.checks.contains(check)));
            }
            if let Ok(result) = read(&frames[..place]) {
                assert!(!result.complete, "cut at {place}");
                assert!(result.with(Verdict::Pass).all(|check| intact.checks.contains(check)));
            }
        }
    }
}

#[test]
fn an_earlier_run_does_not_stand_in_for_one_whose_opening_line_is_lost() {
    let log = log_with(|_| {});
    let damaged = log.replace("truecount-log", "truec?unt-log");
    assert!(matches!(read((log + &damaged).as_bytes()), Err(Error::LostLogStart)));
}
