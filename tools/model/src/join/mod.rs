//! The one join of device operations to launches and scopes.
//!
//! A back end says that a launch happened on a thread, and later that an operation ran. The join
//! pairs the two by (process, back end, correlation ID), in whatever order they arrive, and gives
//! each operation a scope and a [`Class`]. Reports, exports, the viewer and `measure` all read its
//! result, so they agree.
//!
//! - [`Job::read`] joins whole [`Source`](kernscope_trace::Source)s in parallel, infers scopes and filters.
//! - [`Join`] is the [`Sink`](kernscope_trace::Sink) beneath it, for records that can be seen only once.
//!
//! Either gives a [`Joined`] for each process. An operation takes 28 bytes and a call 24 until they
//! are paired, and about a quarter of that once they are packed. Ranges are only added up: to see them
//! one by one, use [`Job::timelines`].
//!
//! Functions that sort or hash are `#[inline]` for the sake of build time, not speed: an inline
//! function is compiled only where it is used, so a program that never calls `measure` skips them.

mod backward;
mod collect;
mod counters;
mod definitions;
mod filter;
#[cfg(feature = "read")]
mod folding;
#[cfg(feature = "read")]
mod functions;
mod histogram;
mod host;
#[cfg(feature = "read")]
mod infer;
#[cfg(feature = "read")]
mod job;
mod joined;
#[cfg(feature = "read")]
mod limits;
mod ops;
mod path;
mod resolve;
mod rows;
#[cfg(feature = "read")]
mod scope_work;
mod stacks;
mod steps;
mod thread_log;
mod tree;
mod work;

pub use backward::Forward;
pub use collect::Join;
pub use counters::CounterId;
pub use filter::{Filter, Selection};
#[cfg(feature = "read")]
pub use functions::{FunctionHost, FunctionRun, JoinedSample};
pub use histogram::Histogram;
pub use host::HostTotals;
#[cfg(feature = "read")]
pub use job::{Job, Options};
pub use joined::Joined;
pub use ops::{Class, JoinedOp, Launch};
pub use path::ScopePath;
#[cfg(feature = "read")]
pub use scope_work::{RateTime, ScopeWork};
pub use steps::Step;
#[cfg(feature = "read")]
pub(crate) use thread_log::Task;
pub use tree::{BuildNode, FunctionNode, NodeId, OperatorNode, ScopeNode, ScopeTree};
pub use work::WorkTotals;

/// The length of `start..end`, or 0 if it runs backwards.
#[inline]
pub(crate) fn elapsed(start: i64, end: i64) -> u64 {
    if end > start { end.abs_diff(start) } else { 0 }
}
