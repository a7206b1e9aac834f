//! Evaluates samples, and says why a value is undefined.

use indexmap::IndexMap;
use truecount_core::metric::{Batch, Input, Program, Slot, SlotKind, Undefined, Value};

use super::Evaluator;
use super::evaluator::Shown;
use crate::batch::{self, Columns, LANES};
use crate::reason::Lack;
use crate::{Absence, Caveat, MetricRow, Reason};

/// One slot's number in one sample, or why there is none. Clocks and times are in nanoseconds.
pub type SlotValue = Result<f64, Reason>;

/// The same with a borrowed reason. Cloning one for every sample would take an atomic operation.
pub(super) type Reading<'a> = Result<f64, &'a Reason>;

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
        let slots = Vec::from_iter(0..self.program().slots().len());
        let read = |sample: usize, slot: usize| samples[sample][slot].as_ref().copied();
        self.some_rows(samples.len(), &slots, read, |_| &all, Vec::new())
    }

    /// Likewise for so many samples, whose slots `read` gives. Only those in `present` can have a
    /// value. `wanted` gives the positions of a sample's metrics, in their order. The `spare`
    /// lists are empty, and are used before any is allocated.
    pub(super) fn some_rows<'a>(
        &'a self,
        samples: usize,
        present: &[usize],
        read: impl Fn(usize, usize) -> Reading<'a>,
        wanted: impl Fn(usize) -> &'a [usize],
        spare: Vec<Vec<MetricRow>>,
    ) -> Vec<Vec<MetricRow>> {
        let program = self.program();
        let mut writer = RowWriter::new(self, program, spare);
        let (absent, number) =
            (None::<f64>.to_f64(), |sample, slot| read(sample, slot).ok().to_f64());
        let batched = match samples % LANES {
            _ if Batch::<LANES>::enough_memory(&program) > MAX_BATCH_BYTES => 0,
            left_over @ ..MIN_BATCH => samples - left_over,
            _ => samples,
        };
        let mut rows = Vec::with_capacity(samples);

        if batched > 0 {
            let mut memory = vec![0; Batch::<LANES>::enough_memory(&program)];
            let mut laid_out = Batch::new(program, &mut memory).expect(SIZED);
            let mut counts = Columns::new(program.slots().len());
            let mut values = Columns::new(program.outputs().len());
            for first in (0..batched).step_by(LANES) {
                let (batch, counts) = (first..batched.min(first + LANES), &mut *counts);
                counts.fill([absent; LANES]);
                for (lane, sample) in batch.clone().enumerate() {
                    present.iter().for_each(|&slot| counts[slot][lane] = number(sample, slot));
                }
                let results = batch::evaluate(&mut laid_out, counts, &mut values).expect(SIZED);
                for (lane, sample) in batch.enumerate() {
                    let read = |slot| read(sample, slot);
                    rows.push(writer.rows(results.sample(lane), &read, wanted(sample)));
                }
            }
        }
        let mut scratch = vec![0; program.scratch_bytes()];
        let mut counts = vec![absent; program.slots().len()];
        for sample in batched..samples {
            present.iter().for_each(|&slot| counts[slot] = number(sample, slot));
            let values = program.evaluate(&counts, &mut scratch).expect(SIZED);
            rows.push(writer.rows(values.iter(), &|slot| read(sample, slot), wanted(sample)));
        }
        rows
    }
}

/// Gives a slot's reading in one sample.
type Slots<'r, 'a> = &'r dyn Fn(usize) -> Reading<'a>;

/// Why each slot that a metric needs was absent, if it was, and the words for that.
type Lacked<'a> = (Vec<Option<&'a Reason>>, Reason);

/// Makes rows. It words a reason again only if it differs from the last one.
struct RowWriter<'a> {
    program: Program<'a>,
    shown: &'a [Shown],
    /// For each metric, what it lacked last.
    lacked: Vec<Option<Lacked<'a>>>,
    /// The last cause that was no absence, such as a division by zero.
    other: Option<(Undefined, Reason)>,
    spare: Vec<Vec<MetricRow>>,
}

impl<'a> RowWriter<'a> {
    fn new(evaluator: &'a Evaluator, program: Program<'a>, mut spare: Vec<Vec<MetricRow>>) -> Self {
        spare.reverse();
        let lacked = vec![None; evaluator.shown.len()];
        Self { program, shown: &evaluator.shown, lacked, other: None, spare }
    }

    #[inline(always)]
    fn rows(
        &mut self,
        mut values: impl Iterator<Item = Value>,
        slots: Slots<'_, 'a>,
        wanted: &[usize],
    ) -> Vec<MetricRow> {
        let (mut rows, mut next) = (self.spare.pop().unwrap_or_default(), 0);
        rows.reserve_exact(wanted.len());
        for &index in wanted {
            let shown = &self.shown[index];
            // The compiler drops the work for an output that is not used.
            for _ in next..shown.output {
                values.next();
            }
            let value = values.next().expect("each metric has an output");
            next = shown.output + 1;
            let info = shown.info.clone();
            match value.scaled() {
                Ok(scaled) if !(shown.is_placeholder && value.get() == Ok(0.0)) => {
                    let is_doubtful = shown.is_share && is_outside_0_to_100(scaled);
                    rows.push(MetricRow {
                        info,
                        value: value.get().ok(),
                        scaled: Some(scaled),
                        threshold: value.threshold(),
                        spread: None,
                        runs: Vec::new(),
                        why: None,
                        caveats: if is_doubtful {
                            vec![Caveat::ShareOutOfRange]
                        } else {
                            Vec::new()
                        },
                        trust: None,
                    });
                }
                scaled => rows.push(MetricRow {
                    info,
                    value: scaled.err().and(value.get().ok()),
                    scaled: None,
                    threshold: scaled.err().and(value.threshold()),
                    spread: None,
                    runs: Vec::new(),
                    why: Some(self.reason(index, scaled.err(), slots)),
                    caveats: Vec::new(),
                    trust: None,
                }),
            }
        }
        rows
    }

    /// Why a metric is undefined. With no cause, its formula gave a placeholder.
    fn reason(&mut self, index: usize, cause: Option<Undefined>, slots: Slots<'_, 'a>) -> Reason {
        match cause {
            None => Reason::new(
                Some(Absence::NotRecorded),
                "needs an event that has_event did not find",
            ),
            Some(Undefined::Absent { .. }) => {
                let needs = &self.shown[index].needs;
                let whys = || needs.iter().map(|&slot| slots(slot).err());
                let lacked = &mut self.lacked[index];
                lacked.take_if(|(known, _)| !whys().eq(known.iter().copied()));
                let word = || (whys().collect(), lacking(&self.program, needs, slots));
                lacked.get_or_insert_with(word).1.clone()
            }
            Some(other) => {
                self.other.take_if(|(known, _)| *known != other);
                let word = || (other, Reason::new(None, other.to_string()));
                self.other.get_or_insert_with(word).1.clone()
            }
        }
    }
}

/// Allows 0.05 points for rounding.
fn is_outside_0_to_100(percent: f64) -> bool {
    !(-0.05..=100.05).contains(&percent)
}

/// What a metric lacks, by cause.
fn lacking(program: &Program<'_>, needs: &[usize], slots: Slots<'_, '_>) -> Reason {
    let mut by_reason = IndexMap::<&str, Lack>::new();
    for &slot in needs {
        let (Err(why), Some(slot)) = (slots(slot), program.slot(slot)) else { continue };
        let new = || Lack { why: why.clone(), names: Vec::new(), unnamed: 0 };
        match by_reason.entry(why).or_insert_with(new) {
            lack if lack.names.len() < Lack::NAMED => lack.names.push(slot.to_string()),
            lack => lack.unnamed += 1,
        }
    }
    let absences = needs.iter().filter_map(|&slot| slots(slot).err()?.absence());
    let absence = absences.min_by_key(|&absence| absence != Absence::NotRecorded);
    Reason::lacking(absence, by_reason.into_values().collect())
}
