//! A sample that is being read, whose rows reuse those of an earlier interval.

use std::sync::Arc;

use crate::{CountRow, Sample, Text};

#[derive(Default)]
pub struct Open {
    pub sample: Sample,
    /// Its number, if the file gives one.
    pub number: Option<u64>,
    /// How many rows it has. Any further ones are an earlier interval's, and mostly have the names
    /// that come next. Overwriting those saves an atomic operation on each name, and another to drop it.
    pub rows: usize,
}

impl Open {
    #[inline]
    pub fn counts(&self) -> &[CountRow] {
        &self.sample.counts[..self.rows]
    }

    /// The sample with only its own rows.
    #[inline]
    pub fn trimmed(&mut self) -> &mut Sample {
        self.sample.counts.truncate(self.rows);
        &mut self.sample
    }

    /// Adds a row with these names. The caller sets its other fields.
    #[inline(always)]
    pub fn next_row(&mut self, event: &Text, unit: &Text) -> &mut CountRow {
        let counts = &mut self.sample.counts;
        match counts.get_mut(self.rows) {
            Some(row) if Arc::ptr_eq(&row.event, event) && Arc::ptr_eq(&row.unit, unit) => {}
            Some(row) => (row.event, row.unit) = (event.clone(), unit.clone()),
            None => push_named(counts, event, unit),
        }
        self.rows += 1;
        &mut counts[self.rows - 1]
    }
}

#[cold]
fn push_named(counts: &mut Vec<CountRow>, event: &Text, unit: &Text) {
    counts.push(CountRow { event: event.clone(), unit: unit.clone(), ..CountRow::default() });
}
