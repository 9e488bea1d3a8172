//! The tables of a report, one module each.

pub(crate) mod counters;
pub(crate) mod devices;
pub(crate) mod functions;
mod kernel_kind;
pub(crate) mod kernels;
mod library_scopes;
pub(crate) mod memory;
pub(crate) mod operator_gaps;
pub(crate) mod operators;
pub(crate) mod overlong;
pub(crate) mod processes;
mod rank_scopes;
pub(crate) mod ranks;
pub(crate) mod sampled;
pub(crate) mod scopes;
pub(crate) mod steps;
pub(crate) mod totals;
pub(crate) mod transfers;

pub use counters::CounterRow;
pub use devices::{DeviceRow, StreamRow};
pub use functions::FunctionRow;
pub use kernel_kind::KernelKind;
pub use kernels::{BuildSite, KernelRow, LaunchShape, ScopeShare};
pub use memory::{FailedAllocation, Holder, MemoryRow};
pub use processes::{BackendRow, ProcessRow};
pub use ranks::{Lag, RankRow, Ranks, ScopeSpread, Straggler};
pub use sampled::{Breakdown, Sampled, SampledFunction, SampledScope};
pub use scopes::ScopeRow;
pub use steps::{SetApart, StepRow, StepSeries};
pub use totals::{Attribution, Totals};
pub use transfers::{EnvelopeRow, TransferRow};
