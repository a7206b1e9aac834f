//! What `perf stat -j` prints: one object a line.
//!
//! A JSON parser cannot be used. perf prints decimal commas and bare `nan`, and some versions
//! leave out a comma or the closing brace.

use super::assemble::Assembler;
use super::clocks::Source;
use super::lines::Line;
use super::notice;
use super::number;
use super::recording::Parser;
use super::regular::{self, LastTime};
use super::row::{self, Origin, Row};
use super::unused::Unused;
use crate::Problem;

/// How many unknown members of one object are compared.
const MAX_OTHERS: usize = 64;
const CUT_SHORT: Problem = Problem::Unreadable("the object is cut short");

pub fn is_row(line: &[u8]) -> bool {
    memchr::memmem::find(line, b"\"counter-value\"").is_some()
}

/// The members of the object being read, which `jq` may have spread over several lines.
#[derive(Default)]
pub struct PerfJson {
    value: String,
    unit: String,
    event: String,
    scope: String,
    cgroup: String,
    time: Option<f64>,
    cpus: Option<u32>,
    running: Option<f64>,
    running_ns: Option<u64>,
    spread: Option<f64>,
    /// A member that should be a number and is not.
    damage: Option<Problem>,
    /// The members that perf does not print.
    others: Vec<(String, String)>,
    unused: Option<Unused>,
    /// Whether the last member was followed by a comma, and so is whole.
    is_at_comma: bool,
    /// Whether a member has been read since the last object ended.
    is_in_object: bool,
    last_time: LastTime,
    /// The scope of a regular row.
    cpu: String,
}

/// Splits the contents of a leading string from the rest of the text.
fn split_string(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('"')?;
    let mut escaped = false;
    let end = text.bytes().position(|byte| {
        let ends = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    })?;
    Some((&text[..end], &text[end + 1..]))
}

/// The key and value of the member that starts the text, and what follows it.
fn split_member(text: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = split_string(text)?;
    let rest = rest.trim_ascii_start().strip_prefix(':')?.trim_ascii_start();
    if rest.starts_with('"') {
        return split_string(rest).map(|(value, rest)| (key, value, rest));
    }
    let end = rest.bytes().position(|byte| matches!(byte, b' ' | b'"' | b'}'));
    let (value, rest) = rest.split_at(end.unwrap_or(rest.len()));
    Some((key, value.trim_end_matches(','), rest))
}

fn assign(field: &mut String, text: &str) {
    // perf escapes nothing, but a tool that rewrote the file does.
    let unescaped = text.contains('\\').then(|| serde_json::from_str(&format!("\"{text}\"")).ok());
    match unescaped.flatten() {
        Some(unescaped) => *field = unescaped,
        None => text.clone_into(field),
    }
}

impl PerfJson {
    fn member(&mut self, key: &str, value: &str) {
        self.is_in_object = true;
        match key {
            "counter-value" => assign(&mut self.value, value),
            "unit" => assign(&mut self.unit, value),
            "event" => assign(&mut self.event, value),
            "cgroup" => assign(&mut self.cgroup, value),
            "cpu" => {
                "CPU".clone_into(&mut self.scope);
                self.scope.push_str(value.trim_start_matches("CPU"));
            }
            "aggregate-number" | "counters" => self.cpus = self.number(value.parse().ok()),
            "interval" | "timestamp" => self.time = self.number(number::real(value)),
            "event-runtime" => {
                let whole =
                    value.parse().ok().or_else(|| number::real(value).map(|real| real as u64));
                self.running_ns = self.number(whole);
            }
            "pcnt-running" => self.running = self.number(number::share(value)),
            "variance" => self.spread = number::share(value),
            _ if row::SCOPE_KEYS.contains(&key) => assign(&mut self.scope, value),
            _ if key.starts_with("metric") => {}
            _ if self.others.len() < MAX_OTHERS => self.others.push((key.into(), value.into())),
            _ => {}
        }
    }

    fn number<T>(&mut self, number: Option<T>) -> Option<T> {
        if number.is_none() {
            self.damage = Some(Problem::Unreadable("a time or a share is not a number"));
        }
        number
    }

    fn add_row(&mut self, is_closed: bool, out: &mut Assembler) -> Result<(), Problem> {
        // Objects that hold only a metric have neither.
        if self.value.is_empty() && self.event.is_empty() {
            return Ok(());
        }
        if self.event.is_empty() {
            return Err(Problem::Unreadable("a \"counter-value\" has no \"event\""));
        }
        // Some versions leave out the closing brace, but only after the share of time run.
        let is_whole = is_closed || (self.running.is_some() && self.is_at_comma);
        if !is_whole {
            return Err(CUT_SHORT);
        }
        self.damage.take().map_or(Ok(()), Err)?;
        let absence = row::split_absence(&self.value).map(|(why, _)| Err(why));
        let value = absence.or_else(|| number::ungrouped(&self.value).map(Ok));
        let value = value.ok_or(Problem::Unreadable("the \"counter-value\" is not a number"))?;
        let scope = Some(self.scope.as_str()).filter(|scope| !scope.is_empty());
        let (time, cpus, cgroup) = (self.time, self.cpus, Some(self.cgroup.as_str()));
        let origin = Origin { time, scope, cpus, cgroup, ..Origin::default() };
        let Self { running, running_ns, spread, .. } = *self;
        let row = Row::new(origin, &self.event, value, &self.unit, Source::PerfJson);
        if !self.others.is_empty() {
            self.unused.get_or_insert_default().check(&row, std::mem::take(&mut self.others))?;
        }
        out.add(&Row { running, running_ns, spread, ..row })
    }

    fn end_object(&mut self, is_closed: bool, out: &mut Assembler) -> Result<(), Problem> {
        let added = self.add_row(is_closed, out);
        self.others.clear();
        (self.damage, self.is_in_object) = (None, false);
        for text in
            [&mut self.value, &mut self.unit, &mut self.event, &mut self.scope, &mut self.cgroup]
        {
            text.clear();
        }
        (self.time, self.cpus, self.running, self.running_ns, self.spread) = Default::default();
        added
    }
}

impl Parser for PerfJson {
    fn read_regular(&mut self, line: Line<'_>, out: &mut Assembler) -> Option<Result<(), Problem>> {
        if self.is_in_object {
            return None;
        }
        let row = regular::json(line.text, &mut self.cpu, &mut self.last_time)?;
        Some(out.add(&row))
    }

    fn read(&mut self, line: Line<'_>, out: &mut Assembler) -> Result<(), Problem> {
        let mut rest = line.text;
        let start = rest.trim_ascii_start();
        if !start.starts_with(['{', '}', '"']) && !is_row(rest.as_bytes()) {
            // The last object may still lack its brace.
            let ended = if start.is_empty() { Ok(()) } else { self.end_object(false, out) };
            notice::read(rest, out);
            return ended;
        }
        // A row that is cut before its count has nothing else to be known by.
        let is_open = start.starts_with('{') && !start.contains('}');
        let is_cut = is_open && (!line.is_ended || start.matches('"').count() % 2 == 1);
        let lacks_count = || !is_row(start.as_bytes()) && !start.contains("\"metric");
        let mut outcome = if is_cut && lacks_count() { Err(CUT_SHORT) } else { Ok(()) };
        while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'{' | b'}' | b'"')) {
            // Trying each escaped quote of a string would take quadratic time.
            let member = if rest[..at].ends_with('\\') { None } else { split_member(&rest[at..]) };
            if let Some((key, value, after)) = member {
                self.member(key, value);
                let member = &rest[..rest.len() - after.len()];
                self.is_at_comma = member.ends_with([',', '"']) || key.starts_with("metric");
            } else if rest[at..].starts_with("\"counter-value\"") {
                outcome = outcome.and(Err(CUT_SHORT));
            } else if rest.as_bytes()[at] != b'"' {
                // The measured program may print JSON of its own, with an "event" in it.
                if self.value.is_empty() && self.running_ns.is_none() {
                    self.event.clear();
                }
                outcome = outcome.and(self.end_object(rest.as_bytes()[at] == b'}', out));
            }
            rest = member.map_or(&rest[at + 1..], |(_, _, rest)| rest);
        }
        outcome
    }

    fn finish(&mut self, out: &mut Assembler) -> Result<(), Problem> {
        self.end_object(false, out)
    }
}
