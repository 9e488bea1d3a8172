//! What each rank's wall time was spent on.

mod host_scopes;
mod tracer;
mod windows;

use kernscope_model::dependencies::{Cause, Segment};
use kernscope_model::join::ScopePath;
use serde::Serialize;

pub(crate) use self::host_scopes::{HostScopes, HostTimes};
pub(crate) use self::tracer::{Delays, PathTracer};
pub(crate) use self::windows::step_windows;
use crate::stats::{add, sum};

/// Takes each segment of a path, with the index of the process whose path it is.
pub(crate) type SegmentVisitor<'v> = &'v mut dyn FnMut(usize, &Segment<'_>);

/// The chain of work and waits that determined the length of one rank's trace, or of the part that
/// a filter by step or time chooses.
#[derive(Debug, Clone, Serialize)]
pub struct CriticalPath {
    /// The rank that it ends on.
    pub rank: u32,
    /// Its length.
    pub total_ns: u64,
    /// What has the largest part of it.
    pub bound_by: Bound,
    /// Its parts, which add up to `total_ns`.
    pub causes: Causes,
    /// The scopes that have time on it, each before its children.
    pub scopes: Vec<ScopeOnPath>,
    /// Its time outside every scope. Unknown time is in no scope, and not in this.
    pub unscoped_ns: u64,
    /// The kernels that have time on it, the most first.
    pub kernels: Vec<KernelOnPath>,
    /// The other ranks that it runs through because a collective waited for them, the most first.
    pub other_ranks: Vec<RankOnPath>,
    /// Its part in each step of the main series. Empty if those steps overlap.
    pub steps: Vec<StepOnPath>,
}

/// The parts of a critical path.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Causes {
    /// Kernels.
    pub compute: u64,
    /// Copies and memsets.
    pub copy: u64,
    /// Communication kernels, from when the last rank joined them.
    pub communication: u64,
    /// Launch calls, and the latency of starting an operation or of waking a thread.
    pub launch: u64,
    /// All other work of host threads.
    pub host: u64,
    /// Time whose cause wasn't recorded.
    pub unknown: u64,
}

impl Causes {
    #[inline]
    fn add(&mut self, cause: Cause, time_ns: u64) {
        let part = match cause {
            Cause::Compute => &mut self.compute,
            Cause::Copy => &mut self.copy,
            Cause::Communication => &mut self.communication,
            Cause::Launch => &mut self.launch,
            Cause::Host => &mut self.host,
            Cause::Unknown => &mut self.unknown,
        };
        add(part, time_ns);
    }

    /// All of them, added up.
    pub fn total_ns(&self) -> u64 {
        sum([self.compute, self.copy, self.communication, self.launch, self.host, self.unknown])
    }

    /// What has the largest part.
    pub fn bound_by(&self) -> Bound {
        let parts = [
            (self.unknown, Bound::Unknown),
            (self.copy, Bound::Copies),
            (self.communication, Bound::Communication),
            (self.compute, Bound::Device),
            (self.host.saturating_add(self.launch), Bound::Host),
        ];
        parts.into_iter().max_by_key(|part| part.0).map_or(Bound::Unknown, |part| part.1)
    }
}

/// What has the largest part of a critical path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    /// Kernels.
    Device,
    /// Host work and launches together.
    Host,
    /// Copies and memsets.
    Copies,
    /// Communication kernels.
    Communication,
    /// Time whose cause wasn't recorded.
    Unknown,
}

/// One scope's time on a critical path: its host work, its launches and its operations.
#[derive(Debug, Clone, Serialize)]
pub struct ScopeOnPath {
    /// The scope.
    pub path: ScopePath,
    /// With its children.
    pub ns: u64,
    /// Without them.
    pub self_ns: u64,
}

/// One kernel's time on a critical path.
#[derive(Debug, Clone, Serialize)]
pub struct KernelOnPath {
    /// Its name, as in the report's `kernels`.
    pub name: String,
    /// How long it ran on the path.
    pub ns: u64,
}

/// Another rank's time on a critical path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct RankOnPath {
    /// The rank.
    pub rank: u32,
    /// The time.
    pub ns: u64,
}

/// The part of a critical path from when one step could begin until the next could.
#[derive(Debug, Clone, Serialize)]
pub struct StepOnPath {
    /// The user's number for it.
    pub number: u64,
    /// Its length.
    pub total_ns: u64,
    /// Its parts, which add up to `total_ns`.
    pub causes: Causes,
}
