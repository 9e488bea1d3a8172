//! The CUPTI and CUDA driver back end.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! CUPTI calls us twice about a kernel. An API `callback` runs on the launching thread, and reports
//! the launch with its correlation ID. Much later an `activity` buffer comes back with the kernel's
//! times and the same ID. `backend` switches both on and off, and a `fence` tells it when the device
//! has finished. `graph` remembers where each graph node was built. `events` needs none of this.

mod activity;
pub mod api;
mod backend;
mod buffers;
mod callback;
mod capture_range;
mod correlation;
pub mod discover;
mod error;
mod events;
mod fence;
mod graph;
mod load;
mod map;
mod options;
pub mod probe;
mod streams;
mod subscription;
pub mod sys;
mod wait;

use kernscope_core::lock;

pub use backend::{init, register, try_tracing};
pub use capture_range::{CaptureRange, capture_range};
pub use error::Error;
#[cfg(feature = "cudarc")]
pub use events::measure_events;
pub use events::{Events, Timed};
pub use load::Libraries;
pub use options::{Detach, Options, complaints};
