//! One parsed count, and the tokens that perf's formats have in common.

use super::clocks::Source;
use super::number::is_digits;
use crate::{Absence, Number};

pub const METRICS_ONLY: &str = "the line has numbers but no event: --metric-only records no counts";

/// The keys under which `perf stat -j` names a scope other than a CPU.
pub const SCOPE_KEYS: [&str; 7] = ["core", "cache", "cluster", "die", "socket", "node", "thread"];

/// A count, or why there is none.
pub type Value = Result<Number, Absence>;

/// When and where a count was taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    pub time: Option<f64>,
    pub scope: Option<&'a str>,
    pub cpus: Option<u32>,
    pub cgroup: Option<&'a str>,
    /// The length of the interval or run, if the row gives it.
    pub duration: Option<f64>,
    /// The number of the sample, if the row gives it.
    pub sample: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub origin: Origin<'a>,
    pub event: &'a str,
    pub value: Value,
    pub unit: &'a str,
    pub source: Source,
    pub running: Option<f64>,
    pub running_ns: Option<u64>,
    pub spread: Option<f64>,
}

impl<'a> Row<'a> {
    pub fn new(
        origin: Origin<'a>,
        event: &'a str,
        value: Value,
        unit: &'a str,
        source: Source,
    ) -> Self {
        Self { origin, event, value, unit, source, running: None, running_ns: None, spread: None }
    }
}

/// Splits `<not counted>` or `<not supported>` off the start.
pub fn split_absence(text: &str) -> Option<(Absence, &str)> {
    [("<not counted>", Absence::NotCounted), ("<not supported>", Absence::NotSupported)]
        .into_iter()
        .find_map(|(words, why)| Some((why, text.strip_prefix(words)?)))
}

/// perf prints the end of an interval with a point and nine decimals, in every locale.
pub fn is_timestamp(word: &str) -> bool {
    let Some(point) = word.len().checked_sub(10) else { return false };
    word.as_bytes()[point] == b'.' && is_digits(&word[..point]) && is_digits(&word[point + 1..])
}

/// `CPU3`.
#[inline]
pub fn is_cpu(word: &str) -> bool {
    word.strip_prefix("CPU").is_some_and(is_digits)
}

/// A node, socket, die, cluster, cache or core, such as `N0` or `S0-D0-L3-ID1`.
pub fn is_group_of_cpus(word: &str) -> bool {
    if !matches!(word.as_bytes(), [b'S' | b'N', b'0'..=b'9', ..]) {
        return false;
    }
    let mut follows_level = false;
    word.split('-').all(|part| {
        let number = part.trim_start_matches(|c: char| c.is_ascii_uppercase());
        // A level that the kernel does not know is printed as -1, or left empty.
        let is_level = ["D", "CLS", "ID", "C"].contains(&part);
        let may_be_bare = std::mem::replace(&mut follows_level, is_level);
        is_level || (is_digits(number) && (may_be_bare || number.len() < part.len()))
    })
}

/// A thread's name and id, such as `bash-4242`.
#[inline]
pub fn is_thread(word: &str) -> bool {
    let last = word.bytes().rposition(|byte| !byte.is_ascii_digit());
    last.is_some_and(|at| at + 1 < word.len() && word.as_bytes()[at] == b'-')
}

/// Whether the event has the `percore` term, for which perf prints a core with no number of CPUs.
pub fn is_per_core_event(line: &str) -> bool {
    line.contains("percore=") || line.contains("percore/")
}

pub fn could_be_event(word: &str) -> bool {
    word.contains(char::is_alphabetic) && !word.starts_with(['%', '#', '<', '('])
}

/// The units that kernels and perf's event tables give.
pub fn is_known_unit(word: &str) -> bool {
    matches!(
        word,
        "msec"
            | "msecs"
            | "ns"
            | "nsec"
            | "us"
            | "µs"
            | "usec"
            | "ms"
            | "sec"
            | "Joules"
            | "mWatts"
            | "Watts"
            | "Bytes"
            | "bytes"
            | "KiB"
            | "MiB"
            | "MB"
            | "GB"
            | "MHz"
    )
}
