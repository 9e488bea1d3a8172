//! Counts launches and their records since tracing started, to tell whether CUPTI still owes us
//! some. Graph launches are tracked in [`crate::graph::launches`] instead.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Every kernel launch that succeeds leaves one record.
pub static KERNELS: Counts = Counts::new();
/// Copies and memsets. NVIDIA doesn't promise that each of those leaves a record.
pub static TRANSFERS: Counts = Counts::new();

pub struct Counts {
    launched: AtomicU64,
    recorded: AtomicU64,
}

impl Counts {
    const fn new() -> Self {
        Self { launched: AtomicU64::new(0), recorded: AtomicU64::new(0) }
    }

    #[inline(always)]
    pub fn add_launch(&self) {
        self.launched.fetch_add(1, Relaxed);
    }

    pub fn add_records(&self, count: u64) {
        self.recorded.fetch_add(count, Relaxed);
    }

    pub fn launched(&self) -> u64 {
        self.launched.load(Relaxed)
    }

    pub fn recorded(&self) -> u64 {
        self.recorded.load(Relaxed)
    }

    /// A lower bound on how many of the first `launched` launches have no record. It is only a bound
    /// because the records of later launches are counted too.
    pub fn missing(&self, launched: u64) -> u64 {
        launched.saturating_sub(self.recorded.load(Relaxed))
    }

    /// Whether every launch so far has its record.
    pub fn are_equal(&self) -> bool {
        self.missing(self.launched()) == 0
    }
}

pub fn reset() {
    for counts in [&KERNELS, &TRANSFERS] {
        counts.launched.store(0, Relaxed);
        counts.recorded.store(0, Relaxed);
    }
}
