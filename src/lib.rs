//! Which of my functions is this device time?
//!
//! Name code once, with [`#[annotate]`](annotate) or [`range!`]. The names of the open ranges form
//! the thread's [`Scope`], such as `train/layer[3]/attention`. Each kernel launch takes the current
//! scope, and the device's record of that kernel finds its launch by correlation ID, however much
//! later it runs. Every name also goes to NVTX, for Nsight.
//!
//! ```
//! use kernscope::{Session, annotate, host::Stream, range, step};
//!
//! #[annotate("attention", green)]
//! fn attention(stream: &Stream) {
//!     let _range = range!("softmax");
//!     stream.launch("softmax_kernel", || { /* runs later, on the stream's thread */ });
//! }
//!
//! # let path = std::env::temp_dir().join(format!("kernscope-doc-{}.kscope", std::process::id()));
//! let session = Session::start(&path)?;
//! let stream = Stream::new("compute");
//! for i in 0..3 {
//!     let _step = step!("train", i);
//!     attention(&stream);
//! }
//! session.stop()?; // then: kernscope report run.kscope
//!
//! let measured = kernscope::measure(|| attention(&stream))?;
//! assert_eq!(measured.kernels()[0].scope, "attention/softmax");
//! # std::fs::remove_file(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! CUDA kernels need no more than that: CUPTI is loaded at run time, where there is a GPU.
//!
//! | Feature | Adds |
//! |---|---|
//! | `report` | `Recording::report`, the command's report in-process |
//! | `tracing` | `layer()`, which makes scopes of `tracing` spans |
//! | `server` | capture from outside the process, and a flight recorder |
//! | `criterion` | `bench::KernelTime`, which gives criterion the kernels' times |
//! | `cudarc` | events mode on a cudarc stream |
//! | `nvtx-sdk` | NVTX through NVIDIA's `nvtx` crate |
//! | `off` | nothing: every annotation compiles away |

#![forbid(unsafe_code)]

pub mod bench;
pub mod cuda;
mod init;
mod macros;
mod measure;
pub mod program;
mod recording;
#[cfg(feature = "report")]
mod report;
#[cfg(feature = "server")]
pub mod server;
mod session;
pub mod thread;
#[cfg(feature = "tracing")]
mod tracing;
mod work;

pub use init::{Profiler, init};
pub use kernscope_core::measure::MeasureError;
pub use kernscope_core::{Entered, FutureExt, MovableRange, Name, Range, Scope, Scoped};
pub use macros::annotate;
pub use measure::{Kernel, KernelTimes, Measure, Measured, Repeated, Times, measure};
pub use recording::{BackendStatus, Recording};
#[cfg(feature = "report")]
pub use report::{Report, ReportError};
pub use session::{Session, SessionBuilder, StartError, StopError};
pub use work::{Rates, Work};

#[cfg(feature = "tracing")]
pub use self::tracing::{TracingLayer, layer};

pub mod host {
    //! A stream that runs on the host, for programs with no device.

    pub use kernscope_core::host::Stream;
}

pub mod backend {
    //! For instrumenting a runtime of your own.
    //!
    //! A back end reports two things through its [`Port`]: that launch N is happening on this
    //! thread now, and later that operation N ran on some device from A to B. It never handles
    //! scopes.

    pub use kernscope_core::backend::{
        Backend, BackendError, CallKind, CopyDirection, Device, HostMemory, MemoryAction,
        Operation, Origin, Outcome, PendingLaunch, Port, SyncEvent, SyncKind, is_running, name,
        now_ns, pop_library_range, push_library_range, register,
    };
}

/// Registers the back ends that need no call from the program. Under `kernscope run`, recording
/// starts.
fn register_built_in_backends() {
    kernscope_core::link_runtime();
    kernscope_core::injection::notify(kernscope_core::injection::Event::Activity);
    kernscope_cupti::register();
}

/// What the macros expand to, and what the injected library uses. None of it is promised.
#[doc(hidden)]
pub mod __private {
    pub use kernscope_core::color::colors;
    pub use kernscope_core::table::site::{CallSite, Description};
    pub use kernscope_core::trace::{DataType, Work};
    pub use kernscope_core::work::{data_type_of_literal, declare_here};
    pub use kernscope_core::{Amount, Annotation, NO_MOVABLE_RANGE, NO_RANGE};
    pub use kernscope_macros::annotation;

    pub use crate::init::env_session::{EnvSession, Finished};
}
