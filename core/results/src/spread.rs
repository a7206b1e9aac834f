//! How much values vary from run to run.

use truecount_core::Mean;

use crate::{CountRow, Number, Sample, Usage};

/// The standard error as a fraction of the mean, like perf's `rel_stddev_stats`.
fn relative_error(mean: &Mean) -> Option<f64> {
    let error = mean.standard_error()?;
    let fraction = if error == 0.0 { 0.0 } else { error / mean.get()?.abs() };
    fraction.is_finite().then_some(fraction)
}

fn spread(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    relative_error(&values.flatten().collect())
}

/// A run in which the target never met the counter, as on a hybrid's other core type, adds 0 to the mean.
fn count(row: &CountRow) -> Option<Number> {
    row.value.or(row.why.as_ref().filter(|why| why.is_idle()).map(|_| Number::Whole(0)))
}

/// Each value of each sample over repeated runs.
#[derive(Debug, Default)]
pub struct Spreads(Vec<Runs>);

/// One sample's usage in each run, and for each of its rows the value in each run.
#[derive(Clone, Debug, Default)]
struct Runs {
    usages: Vec<Usage>,
    rows: Vec<Vec<Option<Number>>>,
}

impl Spreads {
    /// Adds one run, with its peak memory in bytes. Every run has the same samples and rows.
    pub fn add(&mut self, run: Vec<Sample>, peak_memory: Option<u64>) {
        self.0.resize(run.len(), Runs::default());
        for (sample, runs) in run.into_iter().zip(&mut self.0) {
            let Sample { duration, user_time, system_time, counts, metrics, .. } = sample;
            runs.rows.resize(counts.len() + metrics.len(), vec![None; runs.usages.len()]);
            runs.usages.push(Usage { duration, user_time, system_time, peak_memory });
            let metrics = metrics.iter().map(|row| row.scaled.map(Number::Real));
            let values = counts.iter().map(count).chain(metrics);
            runs.rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
        }
    }

    /// Gives `means`, the average of those runs, their spreads and each run's values.
    pub fn annotate(&self, means: &mut [Sample]) {
        for (sample, runs) in means.iter_mut().zip(&self.0).filter(|(_, it)| it.usages.len() > 1) {
            sample.duration_spread = spread(runs.usages.iter().map(|usage| usage.duration));
            sample.runs.clone_from(&runs.usages);
            let counts = sample
                .counts
                .iter_mut()
                .map(|row| row.value.map(|_| (&mut row.spread, &mut row.runs)));
            let metrics = sample
                .metrics
                .iter_mut()
                .map(|row| row.value.map(|_| (&mut row.spread, &mut row.runs)));
            for (row, values) in counts.chain(metrics).zip(&runs.rows) {
                let Some((error, kept)) = row else { continue };
                *error = spread(values.iter().map(|value| value.map(Number::as_f64)));
                kept.clone_from(values);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    fn spread(values: &[f64]) -> Option<f64> {
        super::spread(values.iter().copied().map(Some))
    }

    #[test]
    fn the_spread_is_the_standard_error_over_the_mean() {
        assert_eq!(spread(&[90.0, 110.0]), Some(0.1));
        assert_eq!(spread(&[0.0, 0.0, 0.0]), Some(0.0));
        assert_eq!(spread(&[5.0]), None);
    }
}
