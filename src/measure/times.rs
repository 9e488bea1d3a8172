//! Durations over repeated runs.

use std::time::Duration;

use super::Kernel;

/// One duration from each run. There is at least one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Times(pub(super) Vec<Duration>);

impl Times {
    pub(crate) fn new(times: Vec<Duration>) -> Self {
        debug_assert!(!times.is_empty());
        Self(times)
    }

    /// The durations, in the order of the runs.
    pub fn all(&self) -> &[Duration] {
        &self.0
    }

    /// The shortest.
    pub fn min(&self) -> Duration {
        self.0.iter().copied().min().unwrap_or_default()
    }

    /// The middle one, or the mean of the middle two.
    #[inline]
    pub fn median(&self) -> Duration {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        let (low, high) = (sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]);
        low + (high - low) / 2
    }

    /// The longest minus the shortest.
    pub fn spread(&self) -> Duration {
        self.0.iter().copied().max().unwrap_or_default() - self.min()
    }
}

/// One kernel of a closure, over repeated runs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTimes {
    /// As in [`Kernel::name`].
    pub name: String,
    /// As in [`Kernel::scope`].
    pub scope: String,
    /// How long it took in each run.
    pub times: Times,
}

/// Lines the kernels of each run up with those of the first.
pub(crate) struct RunTable {
    rows: Vec<KernelTimes>,
    /// The rows' indices, sorted by scope, name and launch order. Threads may launch in another order each run.
    sorted: Vec<usize>,
}

impl RunTable {
    #[inline]
    pub fn new(first: Vec<Kernel>) -> Self {
        let mut sorted: Vec<_> = (0..first.len()).collect();
        sorted.sort_by_key(|&at| (&first[at].scope, &first[at].name));
        let row = |Kernel { name, scope, duration }| KernelTimes {
            name,
            scope,
            times: Times(vec![duration]),
        };
        Self { rows: first.into_iter().map(row).collect(), sorted }
    }

    /// Adds a run, and returns false if its kernels differ from the first run's.
    #[inline]
    pub fn add(&mut self, mut run: Vec<Kernel>) -> bool {
        if run.len() != self.rows.len() {
            return false;
        }
        run.sort_by(|a, b| (&a.scope, &a.name).cmp(&(&b.scope, &b.name)));
        for (&at, kernel) in self.sorted.iter().zip(run) {
            let row = &mut self.rows[at];
            if row.scope != kernel.scope || row.name != kernel.name {
                return false;
            }
            row.times.0.push(kernel.duration);
        }
        true
    }

    /// The total of each run, and the rows.
    #[inline]
    pub fn finish(self) -> (Option<Times>, Vec<KernelTimes>) {
        let add = |a: Times, b: Times| {
            Times(a.0.iter().zip(b.0).map(|(a, b)| a.saturating_add(b)).collect())
        };
        (self.rows.iter().map(|row| row.times.clone()).reduce(add), self.rows)
    }
}
