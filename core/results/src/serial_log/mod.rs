//! Reads the serial log of a bare-metal run, as plain KTAP or as defmt frames.
//!
//! The format is in `docs/serial-log.md`.

use truecount_core::log::VERSION;
use truecount_import::Sources;

use crate::read::lines::Lines;
use crate::{Error, Verdict, Verification};

mod alike;
#[cfg(test)]
mod cores_tests;
mod failures;
mod frames;
mod line;
mod run;
mod slopes;
#[cfg(test)]
mod survey_tests;
#[cfg(test)]
mod tests;

use line::Line;

/// Reads a log as a terminal saved it. Of several runs, the last is the result.
pub fn read(saved: &[u8]) -> Result<Verification, Error> {
    let (mut text, mut ends) = (String::new(), vec![0]);
    Lines::of_log(&with_frames_decoded(saved)).visit(|line| {
        if let Some(line) = Line::find(line) {
            text.push_str(line.sent);
            ends.push(text.len());
        }
    });
    let lines: Vec<_> = ends.windows(2).filter_map(|at| Line::find(&text[at[0]..at[1]])).collect();
    let opens_a_run = |line: &Line<'_>| line.keyword == "truecount-log";
    let runs = lines.chunk_by(|_, next| !opens_a_run(next)).filter(|run| opens_a_run(&run[0]));
    let runs: Vec<_> = runs.map(|run| (run[0].body, &run[1..])).collect();
    let (&(version, last), earlier) = runs.split_last().ok_or(Error::NoLog)?;
    if !(1..=VERSION).any(|known| version == known.to_string()) {
        return Err(Error::LogVersion(version.to_owned()));
    }
    let mut after_end =
        last.iter().skip_while(|line| !["1..", "Bail out!"].contains(&line.keyword));
    if after_end.any(|line| line.keyword == "sum") {
        return Err(Error::LostLogStart);
    }
    let mut result = run::read(last)?;
    result.add_errata(&Sources::built_in(None).expect("no CPU or file is named"));
    for (index, (_, lines)) in earlier.iter().enumerate() {
        let ending = run::read(lines).map_or("did not start", |run| ending(&run));
        let number = index + 1;
        result.notes.push(format!("This is the log's last run. Run {number} before it {ending}."));
    }
    Ok(result)
}

fn ending(run: &Verification) -> &'static str {
    match (run.verdict(), run.complete) {
        (Verdict::Fail, _) => "had failures",
        (_, false) => "is incomplete",
        (_, true) => "had no failures",
    }
}

/// A frame never holds a zero byte, and text seldom does, so each stretch between zeros is one
/// or the other. This also handles a capture of several boots in different formats.
fn with_frames_decoded(saved: &[u8]) -> Vec<u8> {
    let (mut text, mut frames) = (Vec::new(), frames::Decoder::default());
    for stretch in saved.split(|&byte| byte == 0) {
        match frames.line(stretch).filter(|line| Line::find(line).is_some()) {
            Some(line) => text.extend(format!("\n{line}\n").bytes()),
            None => text.extend(stretch),
        }
    }
    text
}
