//! Finds the log's lines among whatever else a terminal saved, and parses them.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::{Check, Verdict};

/// A line may follow a timestamp, or the tail of something that firmware printed.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let fields = "truecount-log|machine|note|running|hardware|expected-slope|points|value|sum|\
                  workloads|slopes|cpu|workload|wrmsr|repeat";
    let keywords = format!(r"# (interned|{fields}):|\b(ok|not ok) \d|\b(1\.\.)\d+$|(Bail out!)");
    Regex::new(&keywords).expect("the pattern is valid")
});
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\x([0-9a-f]{2})").expect("the pattern is valid"));

/// One line of a log.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// The line as it was sent, which is what a checksum covers.
    pub sent: &'a str,
    pub keyword: &'a str,
    /// What follows the keyword.
    pub body: &'a str,
}

impl<'a> Line<'a> {
    pub fn find(saved: &'a str) -> Option<Self> {
        let saved = saved.trim_end();
        let found = LINE.captures(saved)?;
        let mut groups = found.iter().flatten();
        let (whole, keyword) = (groups.next()?, groups.next()?);
        // defmt's tools print this line, whose phrases look like the starts of other lines.
        if keyword.as_str() == "interned" {
            return None;
        }
        let rest = &saved[keyword.end()..];
        Some(Self {
            sent: &saved[whole.start()..],
            keyword: keyword.as_str(),
            body: rest.strip_prefix(':').unwrap_or(rest).trim_start(),
        })
    }

    pub fn is_result(&self) -> bool {
        matches!(self.keyword, "ok" | "not ok")
    }

    /// The number and the verdict on a result line.
    pub fn result(&self) -> Option<(usize, Check)> {
        let (description, comment) = self.body.split_once(" #").unwrap_or((self.body, ""));
        let (number, subject) = description.split_once(' ')?;
        let comment = comment.trim_start();
        let (verdict, why) = match (self.keyword, comment.strip_prefix("SKIP")) {
            ("not ok", _) => (Verdict::Fail, comment),
            (_, None) => (Verdict::Pass, comment),
            (_, Some(why)) => match why.strip_prefix(" inconclusive:") {
                Some(why) => (Verdict::Inconclusive, why),
                None => (Verdict::Skip, why),
            },
        };
        let mut check = check(subject, verdict);
        check.why = Some(unescape(why.trim_start())).filter(|why| !why.is_empty());
        Some((number.parse().ok()?, check))
    }

    /// The value of a `name=value` before the line's comment.
    pub fn detail(&self, name: &str) -> Option<String> {
        let mut details = self.body.split(' ').take_while(|&word| word != "#");
        details.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).map(unescape)
    }

    /// The two sides of `name = value`.
    pub fn name_and_value(&self) -> Option<(String, String)> {
        let (name, value) = self.body.split_once(" =")?;
        Some((unescape(name), unescape(value.trim_start())))
    }

    /// The points of `1000 step 500 [count, count]`.
    pub fn points(&self) -> Option<Vec<(u64, u64)>> {
        let (sizes, counts) = self.body.strip_suffix(']')?.split_once(" [")?;
        let (first, step) = sizes.split_once(" step ")?;
        let (first, step): (u64, u64) = (first.parse().ok()?, step.parse().ok()?);
        let point = |(count, index): (&str, u64)| {
            Some((first.checked_add(step.checked_mul(index)?)?, count.parse().ok()?))
        };
        counts.split(", ").zip(0..).map(point).collect()
    }
}

/// The check that `name cpu=0 counter=pmc0 event=cycles` describes.
pub fn check(subject: &str, verdict: Verdict) -> Check {
    let mut words = subject.split(' ');
    let mut check = Check::new(unescape(words.next().unwrap_or_default()), verdict);
    check.hardware = true;
    for detail in words.filter_map(|word| word.split_once('=')) {
        match detail {
            ("cpu", cpu) => check.cpu = cpu.parse().ok(),
            ("counter", counter) => check.counter = Some(unescape(counter)),
            ("event", event) => check.event = Some(unescape(event)),
            ("withheld", "true") => check.withheld = true,
            _ => {}
        }
    }
    check
}

pub fn unescape(text: &str) -> String {
    let character = |escape: &Captures<'_>| {
        let code = u8::from_str_radix(&escape[1], 16).expect("the pattern matched hex digits");
        char::from(code).to_string()
    };
    ESCAPE.replace_all(text, character).into_owned()
}
