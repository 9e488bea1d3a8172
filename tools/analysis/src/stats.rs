//! Sums that saturate, and order statistics.

use std::cmp::Ordering;
use std::ops::AddAssign;

use serde::Serialize;

/// Times in a trace are untrusted, so every sum of them saturates.
#[inline]
pub(crate) fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

pub(crate) fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

/// The length of `start..end`, or 0 if it runs backwards.
#[inline]
pub(crate) fn length(start: i64, end: i64) -> u64 {
    if end > start { end.abs_diff(start) } else { 0 }
}

/// `part` over `whole`, or 0 of nothing.
pub(crate) fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// The middle value, or the `midpoint` of the middle two. Reorders `values`.
pub(crate) fn median_by<T: Copy>(
    values: &mut [T],
    compare: impl Fn(&T, &T) -> Ordering,
    midpoint: impl Fn(T, T) -> T,
) -> Option<T> {
    let count = values.len();
    if count == 0 {
        return None;
    }
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, &compare);
    Some(match below.iter().copied().max_by(&compare) {
        Some(lower) if count.is_multiple_of(2) => midpoint(lower, upper),
        _ => upper,
    })
}

/// The median of some times, or 0 of none. Reorders `values`.
pub(crate) fn median(values: &mut [u64]) -> u64 {
    median_by(values, u64::cmp, u64::midpoint).unwrap_or(0)
}

pub(crate) fn median_of(values: impl IntoIterator<Item = u64>) -> u64 {
    median(&mut values.into_iter().collect::<Vec<_>>())
}

/// The median of `values` and as many `zeros`, without storing those. Reorders `values`.
pub(crate) fn median_with_zeros(values: &mut [u64], zeros: usize) -> u64 {
    if zeros == 0 {
        return median(values);
    }
    values.sort_unstable();
    let count = values.len() + zeros;
    let at = |rank: usize| rank.checked_sub(zeros).map_or(0, |index| values[index]);
    at((count - 1) / 2).midpoint(at(count / 2))
}

/// The smallest value that `percent` of them do not exceed, or 0 of none. Reorders `values`.
pub(crate) fn percentile(values: &mut [u64], percent: usize) -> u64 {
    match (values.len() * percent).div_ceil(100) {
        0 => 0,
        rank => *values.select_nth_unstable(rank - 1).1,
    }
}

/// Some device operations, and their time.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// How many, timed or not.
    pub ops: u64,
    /// Their durations, added.
    pub sum_ns: u64,
    /// The part of `sum_ns` that ran on a CPU, which no share mixes with a GPU's time.
    pub cpu_ns: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.ops += other.ops;
        add(&mut self.sum_ns, other.sum_ns);
        add(&mut self.cpu_ns, other.cpu_ns);
    }
}

/// The least, middle and greatest of some times.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Spread {
    /// The least.
    pub min_ns: u64,
    /// The middle one.
    pub median_ns: u64,
    /// The greatest.
    pub max_ns: u64,
}

impl Spread {
    pub(crate) fn of(values: impl IntoIterator<Item = u64>) -> Self {
        Self::with_zeros(values.into_iter().collect(), 0)
    }

    /// The spread of `values` and as many `zeros`.
    pub(crate) fn with_zeros(mut values: Vec<u64>, zeros: usize) -> Self {
        Self {
            min_ns: if zeros > 0 { 0 } else { values.iter().copied().min().unwrap_or(0) },
            max_ns: values.iter().copied().max().unwrap_or(0),
            median_ns: median_with_zeros(&mut values, zeros),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_rates_have_the_same_median() {
        let of_rates = |rates: &mut [f64]| median_by(rates, f64::total_cmp, f64::midpoint);
        assert_eq!((median(&mut [9, 1, 4]), of_rates(&mut [9.0, 1.0, 4.0])), (4, Some(4.0)));
        assert_eq!(
            (median(&mut [9, 2, 1, 4]), of_rates(&mut [9.0, 2.0, 1.0, 4.0])),
            (3, Some(3.0))
        );
        assert_eq!((median(&mut []), of_rates(&mut [])), (0, None));
    }
}
