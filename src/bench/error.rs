//! Why a benchmark has no result.

use std::error::Error;
use std::fmt;

use crate::{MeasureError, cuda};

/// Why a benchmark has no result.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum BenchError {
    /// A run could not be measured, or launched other kernels than the first.
    Measure(MeasureError),
    /// The GPU's cache could not be emptied.
    ColdCache(cuda::Error),
    /// The GPU was throttled in every sample.
    #[non_exhaustive]
    Throttled {
        /// How many samples were dropped.
        dropped: u64,
        /// What slowed the GPU, in words.
        reasons: String,
    },
}

impl From<MeasureError> for BenchError {
    fn from(error: MeasureError) -> Self {
        Self::Measure(error)
    }
}

impl fmt::Display for BenchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Measure(MeasureError::IterationsDiffer { iteration, .. }) => write!(
                f,
                "sample {iteration} ran other kernels than the first. If the early runs set things \
                 up, raise `Bench::warm_up`."
            ),
            Self::Measure(MeasureError::TimedOut { timeout, unfinished, .. }) => write!(
                f,
                "{unfinished} of the launches had no record after {timeout:?}. If the work takes \
                 longer, raise `Bench::timeout`."
            ),
            Self::Measure(error) => write!(f, "{error:#}"),
            Self::ColdCache(error) => write!(f, "can't empty the GPU's cache: {error}"),
            Self::Throttled { dropped, reasons } => write!(
                f,
                "all {dropped} samples were dropped, because the GPU was throttled by {reasons}. Let \
                 it cool, or lower `Bench::throttle_threshold` to measure it as it is."
            ),
        }
    }
}

/// The message includes the cause, so there is no `source`.
impl Error for BenchError {}
