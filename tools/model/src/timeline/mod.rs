//! What happened over time, yielded piece by piece instead of being kept.
//!
//! | Piece | From |
//! |---|---|
//! | [`Range`]s, [`Span`]s, [`Mark`]s and [`OperatorRun`]s | a [`Visitor`], in another pass over the sources |
//! | `Projection`s of scopes onto streams | `project`, with the `ScopeCalls` of such a pass |
//! | `WallTime`, in which threads that run at once count once | a `WallTimer`, in such a pass |
//! | `CounterLevel`s | `Joined::counter_levels`, and `Joined::payload_level` for each mark |
//!
//! Raw host events are interpreted in one place, the tracker in this module. The join's own host
//! totals and inferred scopes come from it too. Times are on the process's clock.

mod arrival;
#[cfg(feature = "read")]
mod counters;
mod host;
#[cfg(feature = "read")]
mod projection;
#[cfg(feature = "read")]
mod replay;
#[cfg(feature = "read")]
mod scope_calls;
mod tracker;
#[cfg(feature = "read")]
mod wall;

pub(crate) use arrival::Arrivals;
#[cfg(feature = "read")]
pub use counters::{Counter, CounterLevel, MemoryChange};
pub use host::{Argument, ArgumentValue, Declared, Mark, OperatorRun, Range, Span, Visitor};
#[cfg(feature = "read")]
pub use projection::{Edge, Projection, project};
#[cfg(feature = "read")]
pub use replay::SequentialVisitors;
#[cfg(feature = "read")]
pub(crate) use replay::visit_source;
#[cfg(feature = "read")]
pub use scope_calls::ScopeCalls;
pub(crate) use tracker::Tracker;
#[cfg(feature = "read")]
pub use wall::{WallTime, WallTimer};
