//! CSV with a header and fixed columns. What is unknown is an empty cell.

use std::borrow::Cow;
use std::io;
use std::iter::repeat;

use itertools::Itertools;
use serde::Serialize;

use super::SampleFormat;
use super::differences::Sheet;
use super::repeated::{self, Around, LastNumber, RowTexts};
use super::text::Printable;
use crate::{
    Caveat, Check, CountRow, Failure, MetricInfo, Number, RowTrust, Run, SCHEMA, Sample, Usage,
    Verdict, Verification,
};

const SAMPLE_HEADER: &str = "schema,time,duration,scope,cgroup,kind,name,pmu,value,unit,running,\
                             spread,threshold,why,caveats,running_ns,sample,cpus,duration_spread,\
                             user_time,system_time,failure,details\n";
const CHECK_HEADER: &str =
    "schema,complete,check,cpu,counter,event,hardware,verdict,why,name,value\n";
const CHANGE_HEADER: &str = "schema,kind,name,before,after,regression,caveats,unit,command,\
                             before_median,before_deviation,after_median,after_deviation,change,\
                             low,high,noise\n";

/// Text that a spreadsheet shows in one cell, and does not run as a formula.
pub(super) fn cell(text: &str) -> Cow<'_, str> {
    let mut text = Printable(text).text();
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        text.to_mut().insert(0, '\'');
    }
    // Some locales' spreadsheets split at semicolons.
    if text.bytes().any(|byte| matches!(byte, b',' | b';' | b'"')) {
        text = format!("\"{}\"", text.replace('"', "\"\"")).into();
    }
    text
}

/// Appends cells to a line. A general CSV writer takes longer than all the rest of `eval`.
struct Line<'a>(&'a mut Vec<u8>);

impl Line<'_> {
    fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend(cell(text).as_bytes());
        self.empty()
    }

    #[inline(always)]
    fn optional(&mut self, text: Option<&str>) -> &mut Self {
        if let Some(text) = text { self.text(text) } else { self.empty() }
    }

    /// Adds a number or a boolean, written as in JSON.
    #[inline(always)]
    fn scalar(&mut self, value: Option<impl Serialize>) -> &mut Self {
        if let Some(value) = value {
            repeated::scalar(self.0, &value);
        }
        self.empty()
    }

    /// Likewise for a number that is often the same as the last one.
    #[inline(always)]
    fn repeated(&mut self, last: &mut LastNumber, value: Option<f64>) -> &mut Self {
        if let Some(value) = value {
            last.real(self.0, value);
        }
        self.empty()
    }

    /// Adds cells that are encoded already.
    #[inline(always)]
    fn cells(&mut self, cells: &[u8]) -> &mut Self {
        self.0.extend_from_slice(cells);
        self
    }

    #[inline(always)]
    fn empty(&mut self) -> &mut Self {
        self.0.push(b',');
        self
    }

    #[inline(always)]
    fn remarks(&mut self, why: Option<&str>, caveats: &[Caveat]) -> &mut Self {
        match (why, caveats) {
            (None, []) => self.cells(b",,"),
            _ => self.optional(why).caveats(caveats),
        }
    }

    fn caveats(&mut self, caveats: &[Caveat]) -> &mut Self {
        self.text(&caveats.iter().join("; "))
    }

    #[inline(always)]
    fn end(&mut self) {
        self.0.pop();
        self.0.push(b'\n');
    }
}

/// One row for each value of each check and surveyed event, or one if it has no values, and one
/// for each unmet requirement.
pub fn verification(out: &mut Vec<u8>, verification: &Verification) {
    out.extend(CHECK_HEADER.bytes());
    let unmet = |what| Check {
        why: Some(format!("not verified: {what}")),
        ..Check::new("required", Verdict::Fail)
    };
    let mut rows = |check: &Check, verdict: &str| {
        let values = check.values.iter().map(|(name, value)| (name.as_str(), *value));
        for (name, value) in values.chain(check.values.is_empty().then_some(("", None))) {
            let mut line = Line(out);
            line.scalar(Some(SCHEMA)).scalar(Some(verification.complete)).text(&check.name);
            line.scalar(check.cpu).optional(check.counter.as_deref());
            line.optional(check.event.as_deref()).scalar(Some(check.hardware));
            line.text(verdict).optional(check.why.as_deref());
            line.text(name).scalar(value.filter(|value| value.is_finite())).end();
        }
    };
    verification.checks.iter().for_each(|check| rows(check, check.verdict.as_str()));
    verification.events.iter().for_each(|event| rows(&event.as_check(), event.verdict.as_str()));
    verification.unmet.iter().for_each(|what| rows(&unmet(what), Verdict::Fail.as_str()));
}

pub fn comparisons(out: &mut Vec<u8>, sheet: Sheet<'_>) {
    out.extend(CHANGE_HEADER.bytes());
    let changes =
        sheet.comparisons.iter().flat_map(|it| it.changes.iter().zip(repeat(&it.subject)));
    for (change, command) in changes {
        let mut line = Line(out);
        line.scalar(Some(SCHEMA)).text(change.kind).text(&change.name);
        for side in [&change.before, &change.after] {
            match side.as_str() {
                Some(text) => line.text(text),
                None => line.scalar(side.as_number()),
            };
        }
        line.scalar(Some(change.regression)).text(&change.caveats.join("; "));
        line.text(&change.unit).optional(command.as_deref());
        let difference = change.difference.as_deref();
        for runs in [difference.map(|it| &it.before), difference.map(|it| &it.after)] {
            line.scalar(runs.and_then(|runs| runs.median)).scalar(runs.map(|runs| runs.deviation));
        }
        let shares = difference.filter(|it| it.relative);
        line.scalar(shares.map(|it| it.change));
        line.scalar(shares.map(|it| it.interval[0])).scalar(shares.map(|it| it.interval[1]));
        line.scalar(difference.map(|it| it.noise)).end();
    }
}

/// What a row holds that has no column, or only words in one, as JSON.
#[derive(Default, Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<&'a Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<&'a Failure>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    caveats: &'a [Caveat],
    #[serde(skip_serializing_if = "Option::is_none")]
    trust: Option<&'a RowTrust>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    runs: &'a [Option<Number>],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    usages: &'a [Usage],
}

impl Details<'_> {
    /// Ends a row with their cell.
    #[inline(always)]
    fn end(&self, line: &mut Line<'_>) {
        if self.run.is_none()
            && self.failure.is_none()
            && self.caveats.is_empty()
            && self.trust.is_none()
            && self.runs.is_empty()
            && self.usages.is_empty()
        {
            line.0.push(b'\n');
        } else {
            line.text(&self.text()).end();
        }
    }

    /// The JSON in ASCII, which a cell never has to escape in its own way.
    fn text(&self) -> String {
        let json = serde_json::to_string(self).expect("these types have only string keys");
        if json.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return json;
        }
        let escaped = json.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        escaped.collect()
    }
}

/// One row for each count and metric.
#[derive(Debug, Default)]
pub struct Samples {
    /// The cells that start each row of the current sample.
    prefix: Vec<u8>,
    /// The sample's cells near the end of each row.
    suffix: Vec<u8>,
    written: u64,
    /// It goes in the first row of a count.
    run: Option<Run>,
    rows: RowTexts,
    time: LastNumber,
    duration: LastNumber,
    running: LastNumber,
    running_ns: LastNumber,
}

impl Samples {
    pub fn new(out: &mut Vec<u8>, run: &Run) -> Self {
        out.extend(SAMPLE_HEADER.bytes());
        let run = (*run != Run::default()).then(|| run.clone());
        Self { run, ..Self::default() }
    }
}

/// The cells from `kind` to `pmu`, and that of the unit.
fn around(kind: &str, name: &str, pmu: Option<&str>, unit: &str) -> Around {
    let [mut before, mut after] = Around::default();
    Line(&mut before).text(kind).text(name).optional(pmu);
    Line(&mut after).text(unit);
    [before, after]
}

fn around_count(row: &CountRow) -> Around {
    around("count", &row.event, None, &row.unit)
}

fn around_metric(info: &MetricInfo) -> Around {
    around("metric", &info.name, info.pmu.as_deref(), &info.unit)
}

impl SampleFormat for Samples {
    fn sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        // Naming every field keeps CSV as complete as JSON when one is added.
        let Sample {
            time,
            scope,
            cgroup,
            cpus,
            duration,
            duration_spread,
            user_time,
            system_time,
            runs: usages,
            failure,
            counts,
            metrics,
        } = sample;
        self.prefix.clear();
        self.suffix.clear();
        self.written += 1;
        let mut prefix = Line(&mut self.prefix);
        prefix
            .scalar(Some(SCHEMA))
            .repeated(&mut self.time, *time)
            .repeated(&mut self.duration, *duration);
        prefix.optional(scope.as_deref()).optional(cgroup.as_deref());
        let mut suffix = Line(&mut self.suffix);
        suffix.scalar(Some(self.written)).scalar(*cpus).scalar(*duration_spread);
        suffix.scalar(*user_time).scalar(*system_time);
        suffix.optional(failure.as_ref().map(ToString::to_string).as_deref());
        let mut usages = &usages[..];
        for (index, row) in counts.iter().enumerate() {
            let CountRow {
                event: _,
                value,
                unit: _,
                running,
                running_ns,
                spread,
                runs,
                why,
                caveats,
                trust,
            } = row;
            let trust = trust.as_deref();
            let details = Details {
                run: self.run.as_ref(),
                failure: failure.as_ref(),
                caveats,
                trust,
                runs,
                usages: std::mem::take(&mut usages),
            };
            let [before, after] = self.rows.count(index, row, around_count);
            let mut line = Line(out);
            line.cells(&self.prefix).cells(before).scalar(*value).cells(after);
            line.repeated(&mut self.running, *running).scalar(*spread).empty();
            line.remarks(why.as_deref(), caveats);
            if let Some(nanoseconds) = *running_ns {
                self.running_ns.whole(line.0, nanoseconds);
            }
            details.end(line.empty().cells(&self.suffix));
            self.run = None;
        }
        for (index, row) in metrics.iter().enumerate() {
            let [before, after] = self.rows.metric(index, row, around_metric);
            let mut line = Line(out);
            line.cells(&self.prefix).cells(before).scalar(row.scaled).cells(after).empty();
            line.scalar(row.spread).scalar(row.threshold);
            line.remarks(row.why.as_deref(), &row.caveats).empty().cells(&self.suffix);
            Details { trust: row.trust.as_deref(), runs: &row.runs, ..Details::default() }
                .end(&mut line);
        }
        Ok(())
    }
}
