//! The CUPTI and CUDA driver back end.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! CUPTI calls us twice about a kernel. An API callback runs on the launching thread, and reports
//! the launch with its correlation ID. Much later a buffer of activity records comes back with the
//! kernel's times and the same ID.
//!
//! | Module | Job |
//! |---|---|
//! | `backend` | Implements the `Backend` trait with the modules below |
//! | `discover`, `load`, `sys` | Find, load and call the driver and CUPTI |
//! | `early_start` | Starts from inside `cuInit`, under `kernscope run` |
//! | `subscription` | Subscribes to CUPTI, and switches callbacks and activity kinds on and off |
//! | `api`, `callback` | Choose the API functions to watch, and report calls to them |
//! | `buffers`, `activity`, `clock`, `operation` | Lend buffers to CUPTI, and convert the records in them |
//! | `streams`, `fence`, `counts`, `flush` | Wait until the device has finished and its records have arrived |
//! | `graph` | Remembers where each graph node was built, and which launch ran it |
//! | `failure` | Reports CUPTI's own errors |
//! | `events`, `capture_range` | Events mode and capture ranges, which need no CUPTI |
//! | `monitor`, `metrics` | Read a GPU's clocks through NVML, and sample them into a recording |
//! | `cache` | Empties a GPU's cache for a benchmark |

mod activity;
pub mod api;
mod backend;
mod buffers;
mod cache;
mod callback;
mod capture_range;
mod clock;
mod correlation;
mod counts;
mod devices;
pub mod discover;
mod early_start;
mod error;
mod events;
mod failure;
mod fence;
mod flush;
mod graph;
mod load;
mod map;
mod metrics;
mod monitor;
mod operation;
mod options;
mod poll;
pub mod probe;
mod streams;
mod subscription;
pub mod sys;
mod version;

use kernscope_core::lock;

pub use backend::{init, is_registered, register, register_inside_cu_init, try_tracing};
pub use cache::CacheFlusher;
pub use capture_range::{CaptureRange, capture_range};
pub use error::Error;
#[cfg(feature = "cudarc")]
pub use events::measure_events;
pub use events::{Events, Timed};
pub use load::Libraries;
pub use metrics::request_metrics;
pub use monitor::Monitor;
pub use options::{Detach, Options, invalid_settings};
