//! When a benchmark has enough samples.

use std::time::Duration;

use super::statistics::Estimate;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub min_samples: usize,
    pub max_samples: usize,
    pub min_time: Duration,
    pub max_time: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// The estimate is good enough.
    Settled,
    /// The time or the samples ran out first.
    AtLimit,
}

pub(super) struct StoppingRule {
    limits: Limits,
    /// One for each sample that was kept, in no order.
    figures: Vec<f64>,
    dropped: usize,
    /// How many figures there must be for the next estimate. Each estimate sorts them, and is one more
    /// chance to stop on a fluke, so they are a quarter apart.
    next_estimate_at: usize,
}

impl StoppingRule {
    pub fn new(limits: Limits) -> Self {
        Self { limits, figures: Vec::new(), dropped: 0, next_estimate_at: limits.min_samples }
    }

    pub fn add(&mut self, figure: f64) {
        self.figures.push(figure);
    }

    pub fn count_dropped(&mut self) {
        self.dropped += 1;
    }

    #[inline]
    pub fn estimate(&mut self) -> Option<Estimate> {
        Estimate::of(&mut self.figures)
    }

    /// Why to stop after `elapsed` of sampling, or `None` to go on.
    pub fn check(
        &mut self,
        elapsed: Duration,
        is_settled: impl Fn(&Estimate) -> bool,
    ) -> Option<Stop> {
        let Limits { min_samples, max_samples, min_time, max_time } = self.limits;
        let kept = self.figures.len();
        // Dropped samples count here, or a GPU that stays throttled would never let the benchmark end.
        let taken = kept + self.dropped;
        let is_at_limit = taken >= max_samples || (elapsed >= max_time && taken >= min_samples);
        if is_at_limit || (elapsed >= min_time && kept >= self.next_estimate_at) {
            self.next_estimate_at = kept + kept / 4 + 1;
            if self.estimate().is_some_and(|estimate| is_settled(&estimate)) {
                return Some(Stop::Settled);
            }
        }
        is_at_limit.then_some(Stop::AtLimit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits {
        min_samples: 10,
        max_samples: 1000,
        min_time: Duration::from_millis(500),
        max_time: Duration::from_secs(5),
    };

    /// How and after how many samples it stops, if each takes `milliseconds`. `None` is a dropped one.
    fn outcome(milliseconds: u64, figure: fn(u64) -> Option<f64>) -> (Stop, u64) {
        let mut rule = StoppingRule::new(LIMITS);
        let take = |count| {
            match figure(count) {
                Some(figure) => rule.add(figure),
                None => rule.count_dropped(),
            }
            let elapsed = Duration::from_millis(count * milliseconds);
            Some((rule.check(elapsed, |estimate| estimate.is_within(0.005))?, count))
        };
        (1..).find_map(take).unwrap()
    }

    #[test]
    fn steady_times_stop_once_there_are_enough_samples_and_enough_time() {
        assert_eq!(outcome(10, |_| Some(100.0)), (Stop::Settled, 50));
        assert_eq!(outcome(100, |_| Some(100.0)), (Stop::Settled, 10));
    }

    #[test]
    fn noisy_times_stop_at_the_first_limit_but_slow_ones_get_their_least_samples() {
        let noisy = |count| Some(100.0 + (count % 2 * 50) as f64);
        assert_eq!(outcome(10, noisy), (Stop::AtLimit, 500));
        assert_eq!(outcome(1, noisy), (Stop::AtLimit, 1000));
        assert_eq!(outcome(60_000, noisy), (Stop::AtLimit, 10));
    }

    #[test]
    fn it_ends_even_if_every_sample_is_dropped() {
        assert_eq!(outcome(50, |_| None), (Stop::AtLimit, 100));
    }
}
