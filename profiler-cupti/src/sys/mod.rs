//! The C interfaces of the driver, CUPTI and NVML, loaded at run time.
//!
//! Codes are integers rather than enums, because newer libraries send values that we don't know.
//! Every constant, field and function is declared through a macro that also lists it, and the tests
//! check those lists against NVIDIA's headers.

#![allow(unsafe_code, reason = "this module is the C interface")]

pub mod constants;
mod cupti;
mod driver;
pub mod layout;
mod library;
pub mod nvml;
pub mod record;

pub use cupti::{Cupti, CuptiFunctions, Subscription};
pub use driver::{ContextGuard, DeviceInfo, Driver, DriverFunctions, Event, RelaxedCaptureMode};
pub use library::Signature;
pub(crate) use library::{open, out};

/// A pointer that only the driver follows: a context, a stream, an event or a graph.
pub type Handle = usize;
