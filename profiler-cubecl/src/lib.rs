//! kernscope for CubeCL, which Burn runs on: each kernel gets the scope that launched it, although
//! a server thread makes the real launch.
//!
//! [`observe`] works on every runtime, and makes each launch wait for that thread.
//! [`observe_wgpu`] does not wait, and is for one wgpu device.
//!
//! ```no_run
//! use cubecl::wgpu::{WgpuDevice, WgpuRuntime};
//!
//! let _observation = kernscope_cubecl::observe_wgpu::<WgpuRuntime>(&WgpuDevice::default())?;
//! let _profiler = kernscope::init();
//! # Ok::<(), kernscope_cubecl::Error>(())
//! ```

mod clock;
mod deferred;
mod error;
mod launch;
mod queued;
mod reader;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cubecl_common::device_handle::DeviceHandle;
use cubecl_runtime::logging::LaunchObservation;
use cubecl_runtime::runtime::Runtime;

pub use error::Error;

/// Records CubeCL's launches until it is dropped, whenever a session or `measure` is listening.
///
/// CubeCL has one observer at a time, so this displaces any other for as long as it lives.
#[derive(Debug)]
#[must_use = "launches are recorded only while this lives: bind it, as in `let _observation = ...`"]
pub struct Observation {
    _installed: LaunchObservation,
}

/// Records the launches on every device of every runtime, with CubeCL's own deferred timing.
///
/// While something is listening, a launch returns only once the server thread has submitted it, and
/// on some drivers once it has run. CubeCL does not say which device a launch is for, so the report
/// shows them all as one.
pub fn observe() -> Observation {
    Observation { _installed: LaunchObservation::new(Arc::new(deferred::Deferred::new())) }
}

/// Records the launches on one wgpu device, without making them wait for the server thread.
///
/// Each thread must launch on a stream of its own, which is CubeCL's default, and on this device
/// alone. A graph replay would be timed as part of the launch before it. Where any of this
/// does not suit, use [`observe`].
///
/// # Errors
///
/// If the device cannot be opened, as when there is no driver, or `R` is not wgpu.
pub fn observe_wgpu<R: Runtime>(device: &R::Device) -> Result<Observation, Error> {
    // CubeCL panics when it finds no adapter.
    let client = catch_unwind(AssertUnwindSafe(|| R::client(device)))
        .map_err(|_| Error::NoDevice { device: format!("{device:?}") })?;
    if !client.name().starts_with("wgpu") {
        return Err(Error::NotWgpu { runtime: client.name() });
    }
    let server = DeviceHandle::<R::Server>::new(client.service_id().device);
    let observer = queued::Queued::new(server, &client.properties().identity.name);
    Ok(Observation { _installed: LaunchObservation::new(Arc::new(observer)) })
}
