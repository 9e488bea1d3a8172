//! The result of a paired comparison.
//!
//! Each round gives the ratio of the two closures' times. A coin decides which runs first, so if they
//! are alike, a ratio is as likely to be above 1 as below, whatever the machine's noise is like.

use std::fmt;
use std::ops::RangeInclusive;

use super::statistics::Estimate;
use super::table::printable;
use super::{Benchmark, Table};

/// How the new closure's time compares with the base's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It is shorter by more than [`Bench::noise`](super::Bench::noise), with 99% confidence.
    Faster,
    /// It is longer by more than the noise.
    Slower,
    /// They are within twice the noise of each other.
    Same,
    /// Sampling reached a limit before any of those could be said.
    Inconclusive,
}

impl Verdict {
    /// `Same` overlaps the other two, so that enough samples always settle on one.
    pub(super) fn of(ratio: &Estimate, noise: f64) -> Self {
        let Some((low, high)) = ratio.interval else { return Self::Inconclusive };
        if low > 1.0 + noise {
            Self::Slower
        } else if 1.0 / high > 1.0 + noise {
            Self::Faster
        } else if high.max(1.0 / low) <= 1.0 + 2.0 * noise {
            Self::Same
        } else {
            Self::Inconclusive
        }
    }
}

/// Two closures that were timed in turn. It prints as a table and a conclusion.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Comparison {
    /// The first closure.
    pub base: Benchmark,
    /// The second.
    pub new: Benchmark,
    /// The median over the rounds of the new time divided by the base's. Below 1, the new is faster.
    pub ratio: f64,
    /// The 99% confidence interval of that ratio. Fewer than 9 samples give none.
    pub interval: Option<RangeInclusive<f64>>,
    /// What the interval shows.
    pub verdict: Verdict,
}

impl Comparison {
    pub(super) fn new([base, new]: [Benchmark; 2], ratio: &Estimate, noise: f64) -> Self {
        let interval = ratio.interval.map(|(low, high)| low..=high);
        Self { base, new, ratio: ratio.median, interval, verdict: Verdict::of(ratio, noise) }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", Table::new([&self.base, &self.new]))?;
        let (base, new) = (printable(&self.base.name), printable(&self.new.name));
        match self.verdict {
            Verdict::Faster => write!(f, "{new} is faster than {base}")?,
            Verdict::Slower => write!(f, "{new} is slower than {base}")?,
            Verdict::Same => write!(f, "{new} is as fast as {base}")?,
            Verdict::Inconclusive => write!(f, "The samples don't tell {new} from {base}")?,
        }
        write!(f, ": it takes {:.3} times as long", self.ratio)?;
        if let Some(interval) = &self.interval {
            write!(f, " (99% interval: {:.3} to {:.3})", interval.start(), interval.end())?;
        }
        f.write_str(".")
    }
}
