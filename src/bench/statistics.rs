//! The median and its confidence interval.
//!
//! Times are skewed, and a shared machine adds outliers of any size. So the interval is that of the
//! sign test: two of the sorted samples, whose ranks follow from the binomial distribution. It assumes
//! only that the samples are independent.

/// The quantile of the normal distribution that leaves 0.5% in each tail.
const Z_99: f64 = 2.576;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Estimate {
    pub median: f64,
    /// The 99% confidence interval of the median. Fewer than 9 values give none.
    pub interval: Option<(f64, f64)>,
}

impl Estimate {
    /// Sorts `values`. It is `None` if there are none.
    #[inline]
    pub fn of(values: &mut [f64]) -> Option<Self> {
        values.sort_unstable_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        let interval = outside_each_end(values.len()).map(|at| (values[at], values[last - at]));
        Some(Self { median: values[last / 2].midpoint(values[values.len() / 2]), interval })
    }

    /// Whether half of the interval's width is at most `share` of the median.
    pub fn is_within(&self, share: f64) -> bool {
        self.interval.is_some_and(|(low, high)| (high - low) / 2.0 <= share * self.median)
    }
}

/// How many of `count` sorted values lie below the interval, and as many above it. This is the normal
/// approximation with a continuity correction.
fn outside_each_end(count: usize) -> Option<usize> {
    let count = count as f64;
    let rank = (count + 1.0 - Z_99 * count.sqrt()) / 2.0;
    (rank as usize).checked_sub(1)
}

/// A fair coin, with a fixed seed: Knuth's 64-bit linear congruential generator.
pub(super) struct Coin(u64);

impl Coin {
    pub fn new() -> Self {
        Self(1)
    }

    pub fn flip(&mut self) -> bool {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.0 >> 63 == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chance that at most `heads` of `flips` fair coins come up heads.
    fn binomial_tail(flips: usize, heads: usize) -> f64 {
        let mut term = 0.5_f64.powi(flips as i32);
        let mut sum = term;
        for k in 1..=heads {
            term *= (flips - k + 1) as f64 / k as f64;
            sum += term;
        }
        sum
    }

    #[test]
    fn the_interval_covers_the_median_99_times_in_100_and_is_at_most_one_rank_wider_than_it_must_be()
     {
        assert_eq!((0..9).find_map(outside_each_end), None);
        for count in 9..=1000 {
            let outside = outside_each_end(count).unwrap();
            assert!(2.0 * binomial_tail(count, outside) <= 0.01, "{count}");
            assert!(2.0 * binomial_tail(count, outside + 2) > 0.01, "{count}");
        }
    }

    #[test]
    fn an_outlier_moves_neither_the_median_nor_its_interval() {
        let mut values: Vec<_> = (1..=20).rev().map(f64::from).collect();
        values[0] = 1e12;
        let expected = Estimate { median: 10.5, interval: Some((4.0, 17.0)) };
        assert_eq!(Estimate::of(&mut values), Some(expected));
        assert_eq!(Estimate::of(&mut []), None);
    }
}
