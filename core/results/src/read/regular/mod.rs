//! The fast path for the rows of intervals, where they are exactly as perf prints them.
//!
//! A long recording is millions of such rows. Each function here reads one in a single pass, and
//! gives what the format's parser would. It gives `None` for any other line, and so leaves every
//! doubt and every error to that parser.

mod cursor;
#[cfg(test)]
mod tests;

use self::cursor::{Cursor, Numeral};
use super::clocks::Source;
use super::number;
use super::perf_words::Tail;
use super::row::{self, Origin, Row};

/// The last timestamp, which every row of an interval repeats.
#[derive(Default)]
pub struct LastTime {
    /// With its padding.
    text: String,
    seconds: Option<f64>,
}

impl LastTime {
    /// The caller checks that no digit follows.
    #[inline(always)]
    fn read(&mut self, line: &mut Cursor<'_>) -> Option<f64> {
        if self.seconds.is_none() || line.skip(self.text.as_bytes()).is_none() {
            let start = line.position();
            line.spaces();
            let word = line.take_while(|byte| byte.is_ascii_digit() || byte == b'.')?;
            let seconds = row::is_timestamp(word).then(|| number::real(word))??;
            line.since(start)?.clone_into(&mut self.text);
            self.seconds = Some(seconds);
        }
        self.seconds
    }
}

/// Reads the time and any scope, each of which is followed by what `separator` skips.
#[inline(always)]
fn origin<'a>(
    line: &mut Cursor<'a>,
    time: &mut LastTime,
    separator: impl Fn(&mut Cursor<'a>) -> Option<()>,
) -> Option<Origin<'a>> {
    let mut origin = Origin { time: Some(time.read(line)?), ..Origin::default() };
    separator(line)?;
    if !line.peek()?.is_ascii_alphabetic() {
        return Some(origin);
    }
    let scope = line.word()?;
    separator(line)?;
    if !row::is_cpu(scope) {
        if row::is_group_of_cpus(scope) {
            origin.cpus = Some(line.digits()?.0.try_into().ok()?);
            separator(line)?;
        } else if !row::is_thread(scope) {
            return None;
        }
    }
    Some(Origin { scope: Some(scope), ..origin })
}

/// A percentage with two decimals, as a share.
#[inline(always)]
fn share(line: &mut Cursor<'_>, other_mark: u8) -> Option<f64> {
    let (percent, decimals) = line.decimal(other_mark)?;
    (decimals == 2).then(|| number::as_share(percent))
}

/// `time,[scope,[cpus,]]value,[unit],event,[cgroup,]run-time,share[,metric]`
#[inline(always)]
pub fn separated<'a>(line: &'a str, separator: u8, time: &mut LastTime) -> Option<Row<'a>> {
    let other_mark = match separator {
        b',' => b'.',
        b';' | b'|' => b',',
        _ => return None,
    };
    let mut line = Cursor::new(line);
    let next = |line: &mut Cursor<'_>| line.skip(&[separator]);
    let mut origin = origin(&mut line, time, next)?;
    // Three decimals may be a spreadsheet's thousands.
    let Numeral { value, decimals } = line.count(other_mark).filter(|it| it.decimals != 3)?;
    next(&mut line)?;
    let unit = line.take_while(|byte| byte.is_ascii_alphabetic())?;
    next(&mut line)?;
    let event = line.name()?;
    next(&mut line)?;
    if !line.peek()?.is_ascii_digit() {
        // Such a field may be more of the event's terms.
        let is_cgroup = |word: &&str| !word.contains('=') && !event.contains('/');
        origin.cgroup = Some(line.word().filter(is_cgroup)?);
        next(&mut line)?;
    }
    let running_ns = Some(line.digits()?.0);
    next(&mut line)?;
    let running = Some(share(&mut line, other_mark).filter(|&share| share < 2.0)?);
    let row = Row::new(origin, event, value, unit, Source::Perf { has_decimals: decimals > 0 });
    line.peek().is_none_or(|byte| byte == separator).then_some(Row { running, running_ns, ..row })
}

/// `time [scope [cpus]] value [unit] event [# metric] [(share%)]`, where the value ends in
/// `count_column` or later.
#[inline(always)]
pub fn text<'a>(
    line: &'a str,
    count_column: usize,
    time: &mut LastTime,
) -> Option<(Row<'a>, Tail<'a>)> {
    let mut line = Cursor::new(line);
    let origin = origin(&mut line, time, Cursor::gap)?;
    let value_start = line.position();
    let (Numeral { value, decimals }, is_grouped) = line.grouped_count()?;
    (line.position() >= count_column).then(|| line.gap())??;
    let (mut unit, mut start) = ("", line.position());
    let first = line.name()?;
    if row::is_known_unit(first) {
        line.gap()?;
        (unit, start) = (first, line.position());
        line.name()?;
    }
    while line.skip(b",").is_some() {
        line.name()?;
    }
    let (event, length) = (line.since(start)?, line.position() - value_start);
    let padding = line.spaces();
    let tail = tail(line.rest()?.trim_ascii_end())?;
    // The first words of a line may be a thread's name, and `1,234 msec` may be a fraction.
    let is_set_off = line.peek().is_none() || padding >= 3 || padding > 0 && length > 15;
    if !is_set_off || row::is_thread(event) || is_grouped && decimals == 0 && !unit.is_empty() {
        return None;
    }
    let row = Row::new(origin, event, value, unit, Source::Perf { has_decimals: decimals > 0 });
    Some((Row { running: tail.running.or(Some(1.0)), ..row }, tail))
}

/// `[# metric] [(share%)]`
#[inline(always)]
fn tail(text: &str) -> Option<Tail<'_>> {
    let mut line = Cursor::new(text);
    let before = line.take_until([b'(', b'[', b'<'])?;
    let mut running = None;
    if line.peek().is_some() {
        line.skip(b"(")?;
        running = Some(share(&mut line, b',').filter(|_| line.rest() == Some("%)"))?);
    }
    let metric = before.strip_prefix('#');
    (before.is_empty() || metric.is_some()).then(|| Tail { metric, running, ..Tail::default() })
}

/// A whole object on one line, with its members in perf's order. `cpu` is room for its scope.
#[inline(always)]
pub fn json<'a>(line: &'a str, cpu: &'a mut String, time: &mut LastTime) -> Option<Row<'a>> {
    let mut line = Cursor::new(line);
    line.skip(br#"{"interval" : "#)?;
    let mut origin = Origin { time: Some(time.read(&mut line)?), ..Origin::default() };
    if line.skip(br#", "cpu" : ""#).is_some() {
        cpu.clear();
        cpu.push_str("CPU");
        cpu.push_str(line.take_while(|byte| byte.is_ascii_digit())?);
        origin.scope = Some(cpu);
        line.skip(b"\"")?;
    } else if !line.rest()?.starts_with(r#", "counter-value""#) {
        line.skip(br#", ""#)?;
        line.string().filter(|key| row::SCOPE_KEYS.contains(key))?;
        line.skip(br#" : ""#)?;
        origin.scope = Some(line.string().filter(|scope| !scope.is_empty())?);
        let key = line.skip(br#", "aggregate-number" : "#);
        if key.or_else(|| line.skip(br#", "counters" : "#)).is_some() {
            origin.cpus = Some(line.digits()?.0.try_into().ok()?);
        }
    }
    line.skip(br#", "counter-value" : ""#)?;
    let value = line.count(b',')?.value;
    line.skip(br#"", "unit" : ""#)?;
    let unit = line.string()?;
    line.skip(br#", "event" : ""#)?;
    let event = line.string().filter(|event| !event.is_empty())?;
    if line.skip(br#", "cgroup" : ""#).is_some() {
        origin.cgroup = Some(line.string()?);
    }
    line.skip(br#", "event-runtime" : "#)?;
    let running_ns = Some(line.digits()?.0);
    line.skip(br#", "pcnt-running" : "#)?;
    let running = Some(share(&mut line, b',')?);
    while line.skip(br#", "metric"#).is_some() {
        line.string()?;
        line.skip(b" : ")?;
        match line.skip(b"\"") {
            Some(()) => line.string()?,
            None => line.word().filter(|word| !word.is_empty())?,
        };
    }
    let row = Row::new(origin, event, value, unit, Source::PerfJson);
    (line.rest()? == "}").then_some(Row { running, running_ns, ..row })
}
