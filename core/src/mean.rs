//! The mean of repeated measurements, and its uncertainty.

use core::f64::consts::{FRAC_2_PI, FRAC_PI_2};
use core::ops::RangeInclusive;

/// A running mean and variance, by Welford's method, as in perf's `stddev_stats`.
///
/// ```
/// let runs: truecount_core::Mean = [90.0, 110.0].into_iter().collect();
/// assert_eq!((runs.get(), runs.standard_error()), (Some(100.0), Some(10.0)));
/// assert_eq!(format!("{:.2?}", runs.interval(0.95).unwrap()), "-27.06..=227.06");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Mean {
    count: u64,
    mean: f64,
    squared_deviations: f64,
}

impl Mean {
    /// Adds one measurement.
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        let deviation = value - self.mean;
        self.mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (value - self.mean);
    }

    /// The mean, if there is a measurement.
    pub fn get(&self) -> Option<f64> {
        (self.count > 0).then_some(self.mean)
    }

    /// The standard error of the mean, if there are at least two measurements.
    pub fn standard_error(&self) -> Option<f64> {
        let count = self.count as f64;
        (self.count > 1).then(|| libm::sqrt(self.squared_deviations / (count - 1.0) / count))
    }

    /// The two-sided confidence interval, by Student's t distribution. It needs at least two
    /// measurements, and a `confidence` between 0 and 1.
    pub fn interval(&self, confidence: f64) -> Option<RangeInclusive<f64>> {
        let error = self.standard_error().filter(|_| 0.0 < confidence && confidence < 1.0)?;
        let margin = error * Self::critical_t(confidence, self.count - 1);
        Some(self.mean - margin..=self.mean + margin)
    }

    /// The t for which P(|T| < t) = `confidence`, with that many degrees of freedom, and at least 1.
    pub fn critical_t(confidence: f64, freedom: u64) -> f64 {
        // This bisects. With t = sqrt(freedom) * tan(angle), the probability is a finite series, with
        // one term for every two degrees of freedom.
        // The cap bounds the time. It widens a 99% interval by less than 0.002%.
        let freedom = freedom.clamp(1, 100_000) as u32;
        let (mut low, mut high) = (0.0, FRAC_PI_2);
        for _ in 0..64 {
            let angle = f64::midpoint(low, high);
            let (sin, cos) = libm::sincos(angle);
            let (first, mut probability, mut term) = match freedom % 2 {
                1 => (1, FRAC_2_PI * angle, FRAC_2_PI * sin * cos),
                _ => (2, sin, sin * cos * cos / 2.0),
            };
            for n in (first..freedom).step_by(2).map(f64::from) {
                probability += term;
                term *= cos * cos * (n + 1.0) / (n + 2.0);
            }
            (low, high) = if probability < confidence { (angle, high) } else { (low, angle) };
        }
        libm::sqrt(freedom.into()) * libm::tan(high)
    }
}

impl FromIterator<f64> for Mean {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut mean = Self::default();
        values.into_iter().for_each(|value| mean.add(value));
        mean
    }
}
