//! Tells a change between two sets of runs from their noise.
//!
//! Runs on a busy machine have outliers and several modes, so the interval is the one that belongs
//! to the Mann-Whitney test, which assumes no distribution. Too few runs for it get Student's.

use serde::Serialize;
use truecount_core::Mean;

/// The confidence of every interval. A comparison has many rows, and CI makes many comparisons,
/// so at the usual 95% there would be false alarms every day.
pub const CONFIDENCE: f64 = 0.999;
/// The standard normal quantile at 1 - (1 - [`CONFIDENCE`]) / 2.
const Z: f64 = 3.290_526_731;
/// Up to this many pairs of runs, the distribution of Mann and Whitney's U is computed exactly.
const MAX_EXACT_PAIRS: usize = 2500;
/// Sums and conversions differ by this share from rounding alone.
pub(super) const ROUNDING: f64 = 1e-9;
/// The variance that rounding to whole numbers hides: two equal counts do not show that there is none.
const VARIANCE_OF_ROUNDING: f64 = 1.0 / 12.0;

/// One quantity over repeated runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Runs {
    /// How many runs gave a value. It is at least 2.
    pub count: usize,
    /// Their median. `None` if either side of the comparison saved only its mean.
    pub median: Option<f64>,
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation.
    pub deviation: f64,
    /// Each run's value in order, if they were saved.
    pub values: Vec<f64>,
}

impl Runs {
    /// `None` for fewer than two values.
    pub fn new(values: Vec<f64>) -> Option<Self> {
        let (mean, count) = (Mean::from_iter(values.iter().copied()), values.len());
        let deviation = mean.standard_error()? * (count as f64).sqrt();
        let sorted = sorted(&values, |value| value);
        let median = Some(sorted[(count - 1) / 2].midpoint(sorted[count / 2]));
        Some(Self { count, median, mean: mean.get()?, deviation, values })
    }

    /// From what `perf stat -r` gives: the mean, and its standard error as a share of it.
    pub fn from_mean(count: usize, mean: f64, spread: f64) -> Option<Self> {
        let deviation = (spread * mean).abs() * (count as f64).sqrt();
        (count > 1).then_some(Self { count, median: None, mean, deviation, values: Vec::new() })
    }

    /// The median, or else the mean.
    pub fn center(&self) -> f64 {
        self.median.unwrap_or(self.mean)
    }
}

/// How one quantity differs between two sets of runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The earlier runs.
    pub before: Runs,
    /// The later runs.
    pub after: Runs,
    /// The change from one [center](Runs::center) to the other.
    pub change: f64,
    /// The ends of the change's interval, at a confidence of 99.9%.
    pub interval: [f64; 2],
    /// Whether those are shares of the earlier center, so that 0.5 is a rise of 50%. If that center
    /// is 0, they are in the quantity's own unit.
    pub relative: bool,
    /// Whether the interval includes no change.
    pub noise: bool,
}

impl Difference {
    /// `None` if the values are so large that the arithmetic overflows.
    pub fn new(mut before: Runs, mut after: Runs) -> Option<Self> {
        if before.median.and(after.median).is_none() {
            (before.median, after.median) = (None, None);
        }
        let sides = [&before, &after];
        // Noise grows with the value, so a ratio is judged by logarithms wherever it has them.
        let is_ratio =
            sides.iter().all(|runs| runs.mean > 0.0 && runs.values.iter().all(|&it| it > 0.0));
        let ends =
            rank_interval(sides, is_ratio).unwrap_or_else(|| student_interval(sides, is_ratio));
        let base = before.center().abs();
        let (relative, unit) = (base > 0.0, if base > 0.0 { base } else { 1.0 });
        let [low, high] = ends.map(|end| if is_ratio { end.exp_m1() } else { end / unit });
        let change = (after.center() - before.center()) / unit;
        let cannot_be_negative = |runs: &&Runs| runs.values.iter().all(|&it| it >= 0.0);
        let is_bounded =
            relative && before.median.is_some() && sides.iter().all(cannot_be_negative);
        let low = if is_bounded { low.max(-1.0) } else { low };
        let noise = low.min(change) <= ROUNDING && high.max(change) >= -ROUNDING;
        let interval = [low.min(change), high.max(change).min(f64::MAX)];
        let figures = [change, low, before.deviation, after.deviation];
        (figures.iter().all(|figure| figure.is_finite()) && !high.is_nan()).then_some(Self {
            before,
            after,
            change,
            interval,
            relative,
            noise,
        })
    }
}

fn sorted(values: &[f64], scale: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut values = Vec::from_iter(values.iter().copied().map(scale));
    values.sort_by(f64::total_cmp);
    values
}

/// Moses's interval for a shift: of all differences between a later and an earlier run, it leaves
/// out as many at each end as the Mann-Whitney test allows.
fn rank_interval(sides: [&Runs; 2], is_ratio: bool) -> Option<[f64; 2]> {
    let scale = |value: f64| if is_ratio { value.ln() } else { value };
    let [before, after] = sides.map(|runs| sorted(&runs.values, scale));
    let left_out = critical_u(before.len(), after.len())?;
    let ranks = [left_out, before.len() * after.len() - 1 - left_out];
    Some(ranks.map(|rank| nth_difference(&before, &after, rank)))
}

/// The greatest U that is significant for samples of these sizes, if any is.
fn critical_u(m: usize, n: usize) -> Option<usize> {
    let pairs = m * n;
    if pairs > MAX_EXACT_PAIRS {
        // U has lighter tails than the normal distribution, so this errs towards a wide interval.
        let deviation = (pairs as f64 * (m + n + 1) as f64 / 12.0).sqrt();
        let critical = pairs as f64 / 2.0 - Z * deviation - 0.5;
        return (critical >= 0.0).then_some(critical as usize);
    }
    // The numbers of orderings with each U are the coefficients of a Gaussian binomial.
    let (few, many) = (m.min(n), m.max(n));
    let mut orderings = vec![0_i128; pairs + 1];
    orderings[0] = 1;
    for step in 1..=few {
        (many + step..=pairs).rev().for_each(|u| orderings[u] -= orderings[u - many - step]);
        (step..=pairs).for_each(|u| orderings[u] += orderings[u - step]);
    }
    let allowed = orderings.iter().sum::<i128>() as f64 * (1.0 - CONFIDENCE) / 2.0;
    let tails = orderings.iter().scan(0, |tail, count| {
        *tail += count;
        Some(*tail as f64)
    });
    tails.take_while(|&tail| tail <= allowed).count().checked_sub(1)
}

/// The difference of that rank, from 0, among all pairs of two sorted samples. It bisects the
/// floating-point numbers, since the pairs of many runs would not fit in memory.
fn nth_difference(before: &[f64], after: &[f64], rank: usize) -> f64 {
    let pairs_up_to = |limit: f64| {
        let mut first = 0;
        let pairs_of = |later: &f64| {
            first += before[first..].iter().take_while(|&earlier| later - earlier > limit).count();
            before.len() - first
        };
        after.iter().map(pairs_of).sum::<usize>()
    };
    let number = |key: i64| f64::from_bits(key.unsigned_abs()).copysign(key as f64);
    let mut high = f64::INFINITY.to_bits() as i64;
    let mut low = -high;
    while low + 1 < high {
        let middle = low.midpoint(high);
        *(if pairs_up_to(number(middle)) > rank { &mut high } else { &mut low }) = middle;
    }
    number(high)
}

/// Student's interval for the difference of the means, or of their logarithms. The variances are
/// pooled: they are equal if nothing has changed, and so few runs could not estimate each.
fn student_interval(sides: [&Runs; 2], is_ratio: bool) -> [f64; 2] {
    let values = || sides.iter().flat_map(|runs| &runs.values);
    let are_counts = values().all(|it| it.fract() == 0.0) && values().any(|&it| it != 0.0);
    let [(from, a, m), (to, b, n)] = sides.map(|&Runs { mean, deviation, count, .. }| {
        let variance = deviation.powi(2).max(if are_counts { VARIANCE_OF_ROUNDING } else { 0.0 });
        let count = count as f64;
        if is_ratio { (mean.ln(), variance / mean / mean, count) } else { (mean, variance, count) }
    });
    let freedom = m + n - 2.0;
    let variance = (a * (m - 1.0) + b * (n - 1.0)) / freedom * (1.0 / m + 1.0 / n);
    let margin = variance.sqrt() * Mean::critical_t(CONFIDENCE, freedom as u64);
    [to - from - margin, to - from + margin]
}

/// A share as a percentage with its sign. It is 0 only if it is so exactly.
pub(crate) fn signed(share: f64) -> String {
    let value = 100.0 * share;
    let decimals = match value.abs() {
        0.0 => return "0%".to_owned(),
        1e9.. | ..1e-9 => return format!("{value:+.1e}%"),
        // A fall of almost everything must not read as all of it.
        99.9..100.0 => return format!("{:+}%", 99.9_f64.copysign(value)),
        100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        small => 1 + (-small.log10()).ceil() as usize,
    };
    format!("{value:+.decimals$}%")
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    fn difference(before: &[f64], after: &[f64]) -> Difference {
        let [before, after] = [before, after].map(|values| Runs::new(values.to_vec()).unwrap());
        Difference::new(before, after).unwrap()
    }

    /// Uniform numbers between 0 and 1, from a fixed seed.
    fn uniform() -> impl FnMut() -> f64 {
        let mut state = 1_u64;
        move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            ((state >> 11) as f64 + 0.5) / (1_u64 << 53) as f64
        }
    }

    #[test]
    fn the_critical_u_is_that_of_counting_every_ordering() {
        for (m, n) in [(6, 7), (7, 7), (5, 12), (9, 9), (2, 16)] {
            let orderings = (0_u32..1 << (m + n)).filter(|bits| bits.count_ones() == m);
            let u = |bits: u32| {
                let ones = (0..m + n).filter(|at| bits >> at & 1 == 1);
                ones.map(|at| (!bits & ((1 << at) - 1)).count_ones() as usize).sum::<usize>()
            };
            let mut all = Vec::from_iter(orderings.map(u));
            all.sort_unstable();
            let expected = all[all.len() / 2000].checked_sub(1);
            assert_eq!(critical_u(m as usize, n as usize), expected, "{m} {n}");
        }
        assert_eq!([critical_u(6, 6), critical_u(7, 7), critical_u(0, 9)], [None, Some(0), None]);
        // The approximation takes over without a jump, and on the safe side.
        let (exact, approximate) = (critical_u(50, 50).unwrap(), critical_u(50, 51).unwrap());
        assert!((exact..exact + 20).contains(&approximate), "{exact} {approximate}");
    }

    #[test]
    fn every_rank_of_the_differences_is_found() {
        let (before, after) = ([-3.0, 0.0, 0.0, 1.5, 1e9], [-7.25, 0.0, 1.5, 2.0]);
        let all = Vec::from_iter(iproduct!(before, after).map(|(before, after)| after - before));
        for (rank, expected) in sorted(&all, |it| it).into_iter().enumerate() {
            assert_eq!(nth_difference(&before, &after, rank), expected);
        }
    }

    #[test]
    fn few_runs_get_the_interval_that_is_worked_out_by_hand() {
        // There are 4 degrees of freedom, for which the tables have t = 8.610.
        let found = difference(&[-1.5, 0.0, 1.5], &[8.5, 10.0, 11.5]);
        let margin = 8.610 * (2.0 * 2.25_f64 / 3.0).sqrt();
        assert!((found.interval[1] - 10.0 - margin).abs() < 1e-3, "{found:?}");
        assert!(!found.relative && found.noise && found.change == 10.0);
    }

    #[test]
    fn the_interval_holds_the_true_change_whatever_the_noise_is_like() {
        let mut random = uniform();
        let shapes: [fn(f64, f64) -> f64; 3] = [
            |a, b| 100.0 + a + b,
            |a, b| if a < 0.5 { 100.0 + b } else { 160.0 + b },
            |a, b| 100.0 / a.sqrt() + b,
        ];
        for (shape, runs) in iproduct!(shapes, [7, 12]) {
            let mut sample =
                |factor: f64| Vec::from_iter((0..runs).map(|_| factor * shape(random(), random())));
            let misses = (0..1000).filter(|_| {
                let [low, high] = difference(&sample(1.0), &sample(3.0)).interval;
                !(low..=high).contains(&2.0)
            });
            // One miss is expected, and more than five have a chance of 0.06%.
            assert!(misses.count() <= 5, "{runs} runs");
        }
    }

    #[test]
    fn one_outlier_among_twelve_runs_hides_no_change() {
        let mut before = Vec::from_iter((0..12).map(|run| f64::from(1000 + run % 3)));
        let after = Vec::from_iter(before.iter().map(|value| value + 30.0));
        before[4] = 9000.0;
        let found = difference(&before, &after);
        assert!(!found.noise && (found.change - 0.03).abs() < 1e-3, "{found:?}");
    }

    #[test]
    fn three_runs_show_a_large_change() {
        assert!(!difference(&[0.91, 0.94, 0.98], &[11.3, 11.5, 15.4]).noise);
    }

    #[test]
    fn a_few_equal_counts_do_not_prove_a_change_of_one() {
        assert!(difference(&[101.0; 3], &[102.0; 3]).noise);
        assert!(!difference(&[1000.0; 2], &[1030.0; 2]).noise);
        assert!(!difference(&[101.0; 12], &[102.0; 12]).noise);
        assert!(difference(&[0.0; 12], &[0.0; 12]).noise && difference(&[0.5; 2], &[0.5; 2]).noise);
    }

    #[test]
    fn a_change_is_never_rounded_to_none_or_all() {
        let shares = [0.0, 2e-6, 0.0302, -0.5, -0.999_95, 12.34];
        let expected = ["0%", "+0.00020%", "+3.02%", "-50.0%", "-99.9%", "+1234%"];
        assert_eq!(shares.map(signed), expected);
    }
}
