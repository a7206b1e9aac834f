//! Gathers a recording's intervals into batches, to be evaluated with vector instructions.

use std::mem;

use super::{Reader, RecordingOptions};
use crate::batch::LANES;
use crate::{Error, Run, Sample};

/// A batch also ends at this many counts, which bounds the memory for very large intervals.
const MAX_COUNTS: usize = 1 << 16;

impl Reader<'_> {
    /// Like [`recording`](Self::recording), but passes on several small intervals at a time,
    /// which are then faster to evaluate.
    ///
    /// Do not use it on a pipe, where an interval would wait for later ones.
    pub fn recording_in_batches<E: From<Error>>(
        self,
        options: &RecordingOptions,
        mut consumer: impl FnMut(&Run, &mut [Sample]) -> Result<(), E>,
    ) -> Result<(), E> {
        // The samples past `length` are used ones. The reader gets them back, for their memory.
        let (mut batch, mut length, mut counts, mut first_run) = (Vec::new(), 0, 0, None);
        let read = self.recording(options, |run, samples| {
            let run = first_run.get_or_insert_with(|| run.clone());
            if length == 0 && samples.len() >= LANES {
                return consumer(run, samples);
            }
            counts += samples.iter().map(|sample| sample.counts.len()).sum::<usize>();
            batch.resize_with(batch.len().max(length + samples.len()), Sample::default);
            batch[length..][..samples.len()].swap_with_slice(samples);
            length += samples.len();
            if length < LANES && counts < MAX_COUNTS {
                return Ok(());
            }
            counts = 0;
            batch.truncate(length);
            consumer(run, &mut batch[..mem::take(&mut length)])
        });
        // The samples before a bad line are still passed on.
        let rest = first_run.filter(|_| length > 0);
        rest.map_or(Ok(()), |run| consumer(&run, &mut batch[..length])).and(read)
    }
}
