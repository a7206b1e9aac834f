//! Writes a sample exactly as its `Serialize` does, in a fraction of the time.
//!
//! Most of a long result is keys and repeated descriptions of metrics. Here keys are
//! copied as they are, and a name or description is escaped once.

use std::io;
use std::sync::Arc;

use serde::Serialize;

use super::repeated::{Around, LastNumber, RowTexts, scalar};
use crate::{Caveat, CountRow, MetricInfo, MetricRow, Number, RowTrust, Sample};

#[derive(Debug, Default)]
pub struct Encoder {
    rows: RowTexts,
    time: LastNumber,
    duration: LastNumber,
    running: LastNumber,
    running_ns: LastNumber,
}

#[inline(always)]
fn member(out: &mut Vec<u8>, key: &str, value: &impl Serialize) -> io::Result<()> {
    out.extend(key.as_bytes());
    Ok(serde_json::to_writer(out, value)?)
}

#[inline(always)]
fn optional(out: &mut Vec<u8>, key: &str, value: &Option<impl Serialize>) -> io::Result<()> {
    value.as_ref().map_or(Ok(()), |value| member(out, key, value))
}

#[inline(always)]
fn list(out: &mut Vec<u8>, key: &str, items: &[impl Serialize]) -> io::Result<()> {
    optional(out, key, &Some(items).filter(|items| !items.is_empty()))
}

/// The members that end both kinds of row.
#[inline(always)]
fn end_row(
    out: &mut Vec<u8>,
    (spread, runs): (Option<f64>, &[Option<Number>]),
    why: Option<&str>,
    caveats: &[Caveat],
    trust: &Option<Arc<RowTrust>>,
) -> io::Result<()> {
    optional(out, r#","spread":"#, &spread)?;
    list(out, r#","runs":"#, runs)?;
    match why {
        Some(why) => member(out, r#","why":"#, &why)?,
        None => out.extend_from_slice(br#","why":null"#),
    }
    list(out, r#","caveats":"#, caveats)?;
    optional(out, r#","trust":"#, trust)?;
    out.extend(b"},");
    Ok(())
}

fn end_array(out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(b']');
}

fn around_count(row: &CountRow) -> Around {
    let [event, unit] = [&row.event, &row.unit].map(|text| serde_json::Value::from(&**text));
    [format!(r#"{{"event":{event},"value":"#), format!(r#","unit":{unit},"running":"#)]
        .map(Vec::from)
}

fn around_metric(info: &MetricInfo) -> Around {
    let mut opening = serde_json::to_vec(info).expect("a metric has only string keys");
    opening.pop();
    opening.extend(br#","value":"#);
    [opening, Vec::new()]
}

#[inline]
fn repeated(out: &mut Vec<u8>, last: &mut LastNumber, number: Option<f64>) {
    match number {
        Some(number) => last.real(out, number),
        None => out.extend_from_slice(b"null"),
    }
}

impl Encoder {
    pub fn write(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        let Sample {
            time,
            scope,
            cgroup,
            cpus,
            duration,
            duration_spread,
            user_time,
            system_time,
            runs,
            failure,
            counts,
            metrics,
        } = sample;
        out.extend_from_slice(br#"{"time":"#);
        repeated(out, &mut self.time, *time);
        member(out, r#","scope":"#, scope)?;
        optional(out, r#","cgroup":"#, cgroup)?;
        optional(out, r#","cpus":"#, cpus)?;
        if let Some(duration) = *duration {
            out.extend_from_slice(br#","duration":"#);
            self.duration.real(out, duration);
        }
        optional(out, r#","duration_spread":"#, duration_spread)?;
        optional(out, r#","user_time":"#, user_time)?;
        optional(out, r#","system_time":"#, system_time)?;
        list(out, r#","runs":"#, runs)?;
        optional(out, r#","failure":"#, failure)?;
        out.extend(br#","counts":["#);
        counts.iter().enumerate().try_for_each(|(index, row)| self.count(out, index, row))?;
        end_array(out);
        out.extend(br#","metrics":["#);
        metrics.iter().enumerate().try_for_each(|(index, row)| self.metric(out, index, row))?;
        end_array(out);
        out.push(b'}');
        Ok(())
    }

    fn count(&mut self, out: &mut Vec<u8>, index: usize, row: &CountRow) -> io::Result<()> {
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
        let [before, after] = self.rows.count(index, row, around_count);
        out.extend_from_slice(before);
        scalar(out, value);
        out.extend_from_slice(after);
        repeated(out, &mut self.running, *running);
        if let Some(nanoseconds) = *running_ns {
            out.extend_from_slice(br#","running_ns":"#);
            self.running_ns.whole(out, nanoseconds);
        }
        end_row(out, (*spread, runs), why.as_deref(), caveats, trust)
    }

    fn metric(&mut self, out: &mut Vec<u8>, index: usize, row: &MetricRow) -> io::Result<()> {
        let MetricRow { info: _, value, scaled, threshold, spread, runs, why, caveats, trust } =
            row;
        out.extend_from_slice(&self.rows.metric(index, row, around_metric)[0]);
        let start = out.len();
        scalar(out, value);
        let digits = start..out.len();
        out.extend_from_slice(br#","scaled":"#);
        // Most metrics have no scale, and finding the digits is the costly part of a row.
        match scaled.map(f64::to_bits) == value.map(f64::to_bits) {
            true => out.extend_from_within(digits),
            false => scalar(out, scaled),
        }
        member(out, r#","threshold":"#, threshold)?;
        end_row(out, (*spread, runs), why.as_deref(), caveats, trust)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_agrees_with_the_derived_form_as_the_metrics_change() {
        let caveats = json!([{"kind": "not_counted_together"}]);
        let full = json!({
            "time": 1.5, "scope": "S0", "cgroup": "/", "cpus": 2, "duration": 0.5,
            "duration_spread": 0.1, "user_time": 0.2, "system_time": 0.3,
            "runs": [{"duration": 0.5}],
            "failure": {"kind": "status", "code": 1},
            "counts": [{}, {"event": "a\"", "value": 1, "unit": "ns", "running": 0.5,
                            "running_ns": 7, "spread": 0.1, "runs": [1, null], "why": "w", "caveats": caveats,
                "trust": {"status": "verified"}}],
            "metrics": [{}, {"name": "m", "description": "d\n", "value": 0.5, "scaled": 50.0,
                             "threshold": true, "spread": 0.1, "runs": [1, null], "why": "w", "caveats": caveats,
                "trust": {"status": "verified"}}],
        });
        let full: Sample = serde_json::from_value(full).unwrap();
        let mut reversed = full.clone();
        reversed.metrics.reverse();
        reversed.counts.reverse();
        let mut encoder = Encoder::default();
        for sample in [&full, &full, &reversed, &Sample::default()] {
            let mut out = Vec::new();
            encoder.write(&mut out, sample).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), serde_json::to_string(sample).unwrap());
        }
    }
}
