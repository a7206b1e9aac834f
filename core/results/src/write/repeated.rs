//! Encodes once what the samples of a long result repeat: names, times and shares.

use std::sync::Arc;

use serde::Serialize;

use crate::{CountRow, MetricInfo, MetricRow, Text, is_same};

/// Appends a number or a boolean as JSON does.
#[inline]
pub fn scalar(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("a Vec takes any number");
}

/// The last number of one field, and its digits.
#[derive(Debug, Default)]
pub struct LastNumber {
    bits: Option<u64>,
    text: Vec<u8>,
}

impl LastNumber {
    #[inline]
    pub fn real(&mut self, out: &mut Vec<u8>, number: f64) {
        self.write(out, number.to_bits(), &number);
    }

    #[inline]
    pub fn whole(&mut self, out: &mut Vec<u8>, number: u64) {
        self.write(out, number, &number);
    }

    #[inline]
    fn write(&mut self, out: &mut Vec<u8>, bits: u64, number: &impl Serialize) {
        if self.bits.replace(bits) != Some(bits) {
            self.text.clear();
            scalar(&mut self.text, number);
        }
        out.extend_from_slice(&self.text);
    }
}

/// The text before a row's value, and that after it.
pub type Around = [Vec<u8>; 2];

/// That text for each row of the last sample. Rows are asked for in their order.
#[derive(Debug, Default)]
pub struct RowTexts {
    counts: Vec<(Text, Text, Around)>,
    metrics: Vec<(Arc<MetricInfo>, Around)>,
}

impl RowTexts {
    #[inline]
    pub fn count(&mut self, at: usize, row: &CountRow, encode: fn(&CountRow) -> Around) -> &Around {
        let fits = |(event, unit, _): &(Text, Text, Around)| {
            is_same(event, &row.event) && is_same(unit, &row.unit)
        };
        if !self.counts.get(at).is_some_and(fits) {
            self.counts.truncate(at);
            self.counts.push((row.event.clone(), row.unit.clone(), encode(row)));
        }
        &self.counts[at].2
    }

    #[inline]
    pub fn metric(
        &mut self,
        at: usize,
        row: &MetricRow,
        encode: fn(&MetricInfo) -> Around,
    ) -> &Around {
        if !self.metrics.get(at).is_some_and(|(known, _)| Arc::ptr_eq(known, &row.info)) {
            self.metrics.truncate(at);
            self.metrics.push((row.info.clone(), encode(&row.info)));
        }
        &self.metrics[at].1
    }
}
