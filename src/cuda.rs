//! CUDA: settings, events mode and capture ranges.
//!
//! Sessions and [`measure`](crate::measure()) need nothing from this module. They load the driver
//! and CUPTI at run time, and see the work of every CUDA library in the process.
//!
//! ```
//! use kernscope::cuda::{Detach, Options};
//!
//! // Graphs that are built before a capture keep their names.
//! Options::new().detach(Detach::Never).apply();
//! let _profiler = kernscope::init();
//! ```

#[cfg(feature = "cudarc")]
pub use kernscope_cupti::measure_events;
pub use kernscope_cupti::{CaptureRange, Detach, Error, Events, Options, Timed, capture_range};
