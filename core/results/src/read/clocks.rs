//! The unit of a clock that was recorded without one.

use super::row::Row;
use crate::{Caveat, CountRow, Number, Problem, Sample};

/// The most CPUs that Linux can be built for.
const MAX_CPUS: f64 = 8192.0;
/// No process starts and ends in fewer seconds.
const SHORTEST_RUN: f64 = 1e-4;

/// What the source of a row says about a time that has no unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// perf printed it: milliseconds have decimals, and nanoseconds have none.
    Perf { has_decimals: bool },
    /// `perf stat -j` printed it, where everything has decimals and msec is always named.
    PerfJson,
    /// Version 1 of the saved formats took a fraction as milliseconds, and the rest as nanoseconds.
    Saved,
    /// It is an integer in a JSON object, where times are in nanoseconds.
    JsonInteger,
    /// Someone typed or exported it.
    Typed,
}

impl Source {
    /// For a line in the layout of perf's. Others may use that too, but not for six decimals.
    pub fn of_numeral(numeral: &str, is_by_perf: bool) -> Self {
        let digits = numeral.bytes().rev().position(|byte| matches!(byte, b'.' | b','));
        match digits {
            Some(6) => Self::Perf { has_decimals: true },
            _ if is_by_perf => Self::Perf { has_decimals: digits.is_some_and(|n| n != 3) },
            _ => Self::Typed,
        }
    }
}

/// Whether the event is one of these, with any PMU, terms or modifiers.
fn is_one_of(event: &str, names: &[&str]) -> bool {
    let mut parts =
        event.as_bytes().split(|byte| matches!(byte, b'/' | b':' | b',' | b' ')).take(2);
    parts.any(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name.as_bytes())))
}

fn is_elapsed_time(event: &str) -> bool {
    is_one_of(event, &["duration_time"])
}

pub fn seconds(row: &CountRow) -> Option<f64> {
    Some(row.value?.as_f64() * row.nanoseconds_in_unit()? / 1e9)
}

/// The `duration_time` row in seconds. perf prints it for one scope, and it applies to all.
pub fn counted_duration(samples: &[Sample]) -> Option<f64> {
    let rows = samples.iter().flat_map(|sample| &sample.counts);
    rows.filter(|row| is_elapsed_time(&row.event)).find_map(seconds)
}

/// The number in perf's `0.998 CPUs utilized`, in any of its formats.
pub fn stated_cpus(line: &str) -> Option<f64> {
    let end = memchr::memmem::find(line.as_bytes(), b"CPUs utilized")?;
    let before = line[..end].trim_end_matches(|c: char| !c.is_ascii_digit());
    let (whole, fraction) = before.rsplit_once(['.', ',']).filter(|(_, it)| it.len() >= 3)?;
    let whole = whole.rsplit(|c: char| !c.is_ascii_digit()).next()?;
    format!("{whole}.{fraction}").parse().ok()
}

/// A kernel's clock counts the time that it was enabled, so its run time shows its unit.
pub fn unit_by_run_time(row: &Row<'_>) -> Option<&'static str> {
    let enabled = row.running_ns? as f64 / row.running?;
    let size = enabled / row.value.ok()?.as_f64();
    let fits = |(_, nanoseconds): &(_, f64)| (0.5..2.0).contains(&(size / nanoseconds));
    [("ns", 1.0), ("msec", 1e6)].into_iter().find(fits).map(|(unit, _)| unit)
}

/// A kind of event that counts time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// `task-clock` or `cpu-clock`, which the kernel counts in nanoseconds and perf shows in msec.
    Kernel,
    /// `duration_time`, `user_time` or `system_time`, which perf shows in nanoseconds.
    Tool,
}

impl Clock {
    pub fn of(event: &str) -> Option<Self> {
        if is_one_of(event, &["task-clock", "cpu-clock"]) {
            return Some(Self::Kernel);
        }
        is_one_of(event, &["duration_time", "user_time", "system_time"]).then_some(Self::Tool)
    }

    /// The unit of a value that has none, if its source decides it.
    pub fn unit(self, value: Number, source: Source) -> Result<Option<&'static str>, Problem> {
        let (number, is_whole) = (value.as_f64(), value.as_f64().fract() == 0.0);
        Ok(match (self, source) {
            (Self::Tool, Source::Typed | Source::JsonInteger) if 0.0 < number && number < 1e3 => {
                return Err(Problem::Unreadable(
                    "a time with no unit is in nanoseconds, and nothing takes under 1 µs: \
                     give its unit, as in `2.5 sec`",
                ));
            }
            (Self::Tool, _) | (_, Source::JsonInteger | Source::PerfJson) => Some("ns"),
            (_, Source::Typed) => None,
            (_, Source::Perf { has_decimals: true }) => Some("msec"),
            (_, Source::Perf { .. } | Source::Saved) => Some(if is_whole { "ns" } else { "msec" }),
        })
    }
}

/// Gives the clocks of a saved sample the units that version 1 left out.
pub fn migrate(sample: &mut Sample) {
    let bare = |row: &&mut CountRow| row.unit.is_empty() && !row.caveats.contains(&Caveat::NoUnit);
    for row in sample.counts.iter_mut().filter(bare) {
        let unit = |(clock, value): (Clock, _)| clock.unit(value, Source::Saved).ok().flatten();
        if let Some(unit) = Clock::of(&row.event).zip(row.value).and_then(unit) {
            row.unit = unit.into();
        }
    }
}

/// What the rows of one run or interval show about the units of their clocks.
#[derive(Debug, Default)]
pub struct Evidence {
    /// Whether only the format gave a kernel's clock its unit.
    has_assumed_unit: bool,
    /// The seconds of the largest such clock, and of a `duration_time` that had no unit.
    busy: f64,
    assumed_elapsed: Option<f64>,
    /// The highest `CPUs utilized`, and the elapsed seconds that it implies with its clock.
    stated: Option<(f64, f64)>,
}

impl Evidence {
    /// Notes a clock, and the `CPUs utilized` on its line.
    #[inline]
    pub fn add(
        &mut self,
        row: &CountRow,
        clock: Option<Clock>,
        is_assumed: bool,
        cpus: Option<f64>,
    ) -> Result<(), Problem> {
        let Some(seconds) = seconds(row).filter(|&seconds| seconds > 0.0) else { return Ok(()) };
        if clock == Some(Clock::Kernel) {
            self.has_assumed_unit |= is_assumed;
            self.busy = self.busy.max(seconds);
            let cpus = cpus.filter(|&cpus| self.stated.is_none_or(|(highest, _)| cpus > highest));
            self.stated = cpus.map(|cpus| (cpus, seconds / cpus)).or(self.stated);
        } else if is_assumed && is_elapsed_time(&row.event) {
            self.assumed_elapsed = Some(seconds);
        }
        if self.assumed_elapsed.is_some_and(|elapsed| self.busy > MAX_CPUS * elapsed) {
            let advice = "is too short for the CPU time if it is in nanoseconds: give its unit";
            return Err(Problem::Named("duration_time".into(), advice));
        }
        Ok(())
    }

    /// The period of `-I`, by which perf divides. Three decimals say too little of a small number.
    pub fn period(&self) -> Option<f64> {
        self.stated.filter(|&(cpus, _)| cpus >= 0.01).map(|(_, seconds)| seconds)
    }

    /// What still holds for rows that are moved to the next run.
    pub fn for_next_run(&self) -> Self {
        Self { assumed_elapsed: None, stated: None, ..*self }
    }

    /// Corrects or takes back assumed units that the elapsed time contradicts.
    pub fn correct(&self, sample: &mut Sample) {
        let elapsed = sample.duration.filter(|&seconds| self.has_assumed_unit && seconds > 0.0);
        let Some(elapsed) = elapsed else { return };
        for row in &mut sample.counts {
            let is_kernels = Clock::of(&row.event) == Some(Clock::Kernel);
            let Some(seconds) = seconds(row).filter(|&it| is_kernels && it > 0.0) else { continue };
            match (&*row.unit, self.stated) {
                ("msec", _) if seconds > MAX_CPUS * elapsed => row.unit = "ns".into(),
                ("ns", Some((_, stated))) if stated < elapsed / 1e3 => row.unit = "msec".into(),
                ("ns", None) if self.busy < SHORTEST_RUN.min(elapsed / 1e3) => {
                    row.unit = "".into();
                    row.caveats.push(Caveat::NoUnit);
                }
                _ => {}
            }
        }
    }
}

/// A clock is in nanoseconds if no machine could count so many milliseconds in the elapsed time.
pub fn settle(sample: &mut Sample) {
    let Some(seconds) = sample.duration.filter(|&seconds| seconds > 0.0) else { return };
    for row in sample.counts.iter_mut().filter(|row| row.caveats.contains(&Caveat::NoUnit)) {
        if row.value.is_some_and(|value| value.as_f64() / 1e3 > MAX_CPUS * seconds) {
            row.unit = "ns".into();
            row.caveats.retain(|caveat| *caveat != Caveat::NoUnit);
        }
    }
}
