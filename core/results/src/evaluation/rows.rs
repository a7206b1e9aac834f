//! Evaluates samples, and says why a value is undefined.

use indexmap::IndexMap;
use itertools::Itertools;
use truecount_core::metric::{Batch, Input, Program, Slot, SlotKind, Undefined, Value};

use super::Evaluator;
use super::evaluator::Shown;
use crate::batch::{self, Columns, LANES};
use crate::reason::Lack;
use crate::{Absence, Caveat, MetricRow, Reason};

/// One slot's number in one sample, or why there is none. Clocks and times are in nanoseconds.
pub type SlotValue = Result<f64, Reason>;

/// Why a slot that is no count has no value, and how to give it one.
pub fn unset(slot: &Slot<'_>) -> Reason {
    let advice = match slot.kind() {
        SlotKind::CpuMatch => "give the CPU's MIDR or full identity with --cpu".to_owned(),
        SlotKind::SourceCount => "give --set source_count=VALUE".to_owned(),
        SlotKind::AggrNr => "give --set aggr_nr=VALUE".to_owned(),
        _ => format!("give --set {}=VALUE", slot.name().to_ascii_lowercase()),
    };
    Reason::new(Some(Absence::NotRecorded), format!("unknown: {advice}"))
}

const SIZED: &str = "the buffers are sized for the program";

/// A batch costs the same however full it is, which is about as much as this many lone samples.
const MIN_BATCH: usize = 20;
/// A batch takes room for 64 samples of each register, which is gigabytes for the largest programs.
const MAX_BATCH_BYTES: usize = 64 << 20;

impl Evaluator {
    /// The metrics of each sample, which has one reading for each slot.
    pub fn rows(&self, samples: &[Vec<SlotValue>]) -> Vec<Vec<MetricRow>> {
        let all = Vec::from_iter(0..self.shown.len());
        self.some_rows(samples, |_| &all)
    }

    /// Likewise, but only the metrics at the positions that `wanted` gives for each sample's number.
    pub(super) fn some_rows<'w>(
        &self,
        samples: &[Vec<SlotValue>],
        wanted: impl Fn(usize) -> &'w [usize],
    ) -> Vec<Vec<MetricRow>> {
        let program = self.program();
        let mut writer = RowWriter::new(self, program);
        let left_over = samples.len() % LANES;
        let alone = match left_over {
            _ if Batch::<LANES>::enough_memory(&program) > MAX_BATCH_BYTES => samples.len(),
            ..MIN_BATCH => left_over,
            _ => 0,
        };
        let (batched, alone) = samples.split_at(samples.len() - alone);
        let mut rows = Vec::with_capacity(samples.len());

        if !batched.is_empty() {
            let mut memory = vec![0; Batch::<LANES>::enough_memory(&program)];
            let mut laid_out = Batch::new(program, &mut memory).expect(SIZED);
            let mut counts = Columns::new(program.slots().len());
            let mut values = Columns::new(program.outputs().len());
            for samples in batched.chunks(LANES) {
                for (lane, readings) in samples.iter().enumerate() {
                    counts.iter_mut().zip(numbers(readings)).for_each(|(to, n)| to[lane] = n);
                }
                let results =
                    batch::evaluate(&mut laid_out, &mut counts, &mut values).expect(SIZED);
                for (lane, readings) in samples.iter().enumerate() {
                    rows.push(writer.rows(results.sample(lane), readings, wanted(rows.len())));
                }
            }
        }
        let mut scratch = vec![0; program.scratch_bytes()];
        for readings in alone {
            let values =
                program.evaluate(&numbers(readings).collect_vec(), &mut scratch).expect(SIZED);
            rows.push(writer.rows(values.iter(), readings, wanted(rows.len())));
        }
        rows
    }
}

fn numbers(readings: &[SlotValue]) -> impl Iterator<Item = f64> {
    readings.iter().map(|reading| reading.as_ref().ok().copied().to_f64())
}

/// Makes rows. It words a reason again only when other counts are absent than in the last sample.
struct RowWriter<'a> {
    program: Program<'a>,
    shown: &'a [Shown],
    values: Vec<Value>,
    last: &'a [SlotValue],
    /// For each metric, what it lacked in `last`.
    lacks: Vec<Option<Reason>>,
}

impl<'a> RowWriter<'a> {
    fn new(evaluator: &'a Evaluator, program: Program<'a>) -> Self {
        let lacks = vec![None; evaluator.shown.len()];
        Self { program, shown: &evaluator.shown, values: Vec::new(), last: &[], lacks }
    }

    fn rows(
        &mut self,
        values: impl Iterator<Item = Value>,
        readings: &'a [SlotValue],
        wanted: &[usize],
    ) -> Vec<MetricRow> {
        let absences = |readings: &'a [SlotValue]| readings.iter().map(|one| one.as_ref().err());
        if !absences(readings).eq(absences(self.last)) {
            self.lacks.fill(None);
        }
        self.last = readings;
        self.values.clear();
        self.values.extend(values);
        wanted.iter().map(|&index| self.row(index)).collect()
    }

    fn row(&mut self, index: usize) -> MetricRow {
        let shown = &self.shown[index];
        let value = self.values[shown.output];
        if shown.is_placeholder && value.get() == Ok(0.0) {
            let why = Reason::new(
                Some(Absence::NotRecorded),
                "needs an event that has_event did not find",
            );
            return MetricRow { info: shown.info.clone(), why: Some(why), ..MetricRow::default() };
        }
        let scaled = value.scaled();
        let why = scaled.err().map(|undefined| match undefined {
            Undefined::Absent { .. } => {
                let word = || lacking(&self.program, &shown.needs, self.last);
                self.lacks[index].get_or_insert_with(word).clone()
            }
            other => Reason::new(None, other.to_string()),
        });
        let out_of_range = shown.is_share && scaled.is_ok_and(is_outside_0_to_100);
        MetricRow {
            runs: Vec::new(),
            info: shown.info.clone(),
            value: value.get().ok(),
            scaled: scaled.ok(),
            threshold: value.threshold(),
            spread: None,
            trust: None,
            why,
            caveats: if out_of_range { vec![Caveat::ShareOutOfRange] } else { Vec::new() },
        }
    }
}

/// Allows 0.05 points for rounding.
fn is_outside_0_to_100(percent: f64) -> bool {
    !(-0.05..=100.05).contains(&percent)
}

/// What a metric lacks, by cause.
fn lacking(program: &Program<'_>, needs: &[usize], readings: &[SlotValue]) -> Reason {
    let mut by_reason = IndexMap::<&str, Lack>::new();
    for &slot in needs {
        let (Err(why), Some(slot)) = (&readings[slot], program.slot(slot)) else { continue };
        let new = || Lack { why: why.clone(), names: Vec::new(), unnamed: 0 };
        match by_reason.entry(why).or_insert_with(new) {
            lack if lack.names.len() < Lack::NAMED => lack.names.push(slot.to_string()),
            lack => lack.unnamed += 1,
        }
    }
    let absences = needs.iter().filter_map(|&slot| readings[slot].as_ref().err()?.absence());
    let absence = absences.min_by_key(|&absence| absence != Absence::NotRecorded);
    Reason::lacking(absence, by_reason.into_values().collect())
}
