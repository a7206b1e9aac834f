//! Finds the runs in a file to which perf's output was appended with nothing between them.

use crate::Sample;

/// Splits runs of `perf stat -x 2>>FILE` where the list of events repeats, as nothing marks them.
pub fn split_appended_runs(samples: Vec<Sample>) -> Vec<Vec<Sample>> {
    let runs = repetitions(&samples[0]);
    if runs == 1 || samples.iter().any(|sample| repetitions(sample) != runs) {
        return vec![samples];
    }
    let mut split = vec![Vec::new(); runs];
    for mut sample in samples {
        let counts = std::mem::take(&mut sample.counts);
        for (run, counts) in split.iter_mut().zip(counts.chunks(counts.len() / runs)) {
            run.push(Sample { counts: counts.to_vec(), ..sample.clone() });
        }
    }
    split
}

/// How many times the same list of events is repeated in the rows.
fn repetitions(sample: &Sample) -> usize {
    let rows = &sample.counts;
    // perf may count one event twice, but a typed row with its own duration is a run.
    let is_timed = sample.duration.is_some() && rows[0].running.is_none();
    let repeats_after =
        |period: usize| rows.iter().zip(&rows[period..]).all(|(a, b)| a.event == b.event);
    let mut periods = (1..=rows.len() / 2).filter(|&period| rows.len().is_multiple_of(period));
    match periods.find(|&period| repeats_after(period)) {
        Some(period) if period > 1 || is_timed => rows.len() / period,
        _ => 1,
    }
}
