//! Finding a device.

use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::get_platforms;

use crate::Error;

/// The first GPU, or else the first device of any kind.
///
/// # Errors
///
/// If OpenCL is not installed or has no device. The message says what to install.
pub fn default_device() -> Result<Device, Error> {
    let platforms = get_platforms().map_err(|error| match error {
        ClError(DLOPEN_RUNTIME_LOAD_FAILED) => Error::NoLibrary,
        ClError(CL_PLATFORM_NOT_FOUND_KHR) => Error::NoDevice,
        other => other.into(),
    })?;
    let first = |kind| platforms.iter().find_map(|it| it.get_devices(kind).ok()?.first().copied());
    let device = first(CL_DEVICE_TYPE_GPU).or_else(|| first(CL_DEVICE_TYPE_ALL));
    device.map(Device::new).ok_or(Error::NoDevice)
}
