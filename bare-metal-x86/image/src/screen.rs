//! What someone at the machine sees: progress, the first failures, and the verdict.
//!
//! All of it fits on 25 lines of 80 letters, so nothing scrolls away.

use core::fmt::{self, Display, Write};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use truecount_core::verdict::Verdict;
use truecount_workloads::Tally;

use crate::platform::loader;

pub const MAX_COLUMNS: usize = 160;
/// Failures get this many lines in all, and two each.
const FAILURE_LINES: usize = 12;
const BAR: usize = 20;

/// What a line's colours say.
#[derive(Clone, Copy, Debug)]
pub enum Tone {
    Plain,
    Title,
    Warning,
    Failure,
    Banner(Verdict),
}

impl Tone {
    /// The foreground and the background, by EGA's numbers.
    pub fn colours(self) -> (u8, u8) {
        let [black, blue, green, red, grey, light_red, yellow, white] = [0, 1, 2, 4, 7, 12, 14, 15];
        match self {
            Self::Plain => (grey, black),
            Self::Title => (white, blue),
            Self::Warning => (yellow, black),
            Self::Failure => (light_red, black),
            Self::Banner(Verdict::Pass) => (black, green),
            Self::Banner(Verdict::Fail) => (white, red),
            Self::Banner(_) => (black, grey),
        }
    }
}

/// Text in which anything but printable ASCII is a question mark. What does not fit is dropped.
#[derive(Default)]
struct Ascii(heapless::String<{ 6 * MAX_COLUMNS }>);

impl Write for Ascii {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let plain = |letter: char| if matches!(letter, ' '..='~') { letter } else { '?' };
        text.chars().try_for_each(|letter| self.0.push(plain(letter))).or(Err(fmt::Error))
    }
}

/// Breaks the text at spaces into at most `most` lines, and gives their number.
fn show(tone: Tone, text: impl Display, most: usize, stays: bool) -> usize {
    let Some(columns) = loader::columns().filter(|&columns| columns > 0) else { return most };
    let mut whole = Ascii::default();
    let _ = write!(whole, "{text}");
    let (mut rest, mut lines) = (whole.0.as_str(), 0);
    while lines < most && (lines == 0 || !rest.is_empty()) {
        lines += 1;
        let space =
            rest.get(..=columns).and_then(|start| start.rfind(' ')).filter(|_| lines < most);
        let (line, after) = rest.split_at(space.unwrap_or(columns.min(rest.len())));
        let mut padded = Ascii::default();
        let _ = write!(padded, "{line:columns$}");
        loader::show(tone, &padded.0, stays);
        rest = after.trim_start();
    }
    lines
}

/// Adds a line, or a few if it is long.
pub fn line(tone: Tone, text: impl Display) {
    show(tone, text, 6, true);
}

/// Replaces the line of progress. `done` checks of `all` are finished.
pub fn progress((done, all): (usize, usize), doing: impl Display) {
    let filled = BAR * done / all.max(1);
    let (empty, number) = (BAR - filled, done + 1);
    let text = format_args!("[{:#<filled$}{:.<empty$}] {number}/{all} {doing}", "", "");
    show(Tone::Plain, text, 1, false);
}

/// Adds a failure, or a core that was skipped, if there is room for it.
pub fn finding(verdict: Verdict, text: impl Display) {
    static LINES: AtomicUsize = AtomicUsize::new(0);
    let (tone, word) =
        if verdict == Verdict::Fail { (Tone::Failure, "FAIL") } else { (Tone::Warning, "SKIP") };
    match LINES.load(Relaxed) {
        used @ ..FAILURE_LINES => {
            LINES.store(used + show(tone, format_args!("{word} {text}"), 2, true), Relaxed)
        }
        usize::MAX => {}
        _ => {
            line(tone, "The rest are only in the log.");
            LINES.store(usize::MAX, Relaxed);
        }
    }
}

pub fn verdict(verdict: Verdict, tally: &Tally, cpus: usize) {
    let words = match verdict {
        Verdict::Pass => "PASS",
        Verdict::Fail => "FAIL",
        Verdict::Skip | Verdict::Inconclusive => "NOT VERIFIED",
    };
    line(Tone::Plain, "");
    line(Tone::Banner(verdict), format_args!("  {words}"));
    let [passed, failed, unsure, skipped] =
        [Verdict::Pass, Verdict::Fail, Verdict::Inconclusive, Verdict::Skip]
            .map(|it| tally.count(it));
    let plural = if cpus == 1 { "" } else { "s" };
    line(
        Tone::Plain,
        format_args!(
            "{passed} passed, {failed} failed, {unsure} inconclusive, {skipped} skipped, on {cpus} CPU{plural}."
        ),
    );
}
