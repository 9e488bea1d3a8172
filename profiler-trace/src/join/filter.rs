//! Choosing part of a job.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Which part of a job to keep. The default keeps all of it.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Filter {
    /// Keeps the scopes whose path ends in these names, joined by `/`, and what is under them.
    /// `layer` also matches `layer[3]`.
    pub scope: Option<String>,
    /// Keeps what starts this long after the job's start, or later.
    pub from: Option<Duration>,
    /// Keeps what starts before this long after the job's start.
    pub until: Option<Duration>,
    /// Keeps these steps. Empty keeps everything, in a step or not.
    pub steps: Vec<RangeInclusive<u64>>,
    /// Keeps these ranks. Empty keeps all.
    pub ranks: Vec<RangeInclusive<u64>>,
    /// Folds deeper scopes into their ancestor at this depth.
    pub depth: Option<u32>,
}
