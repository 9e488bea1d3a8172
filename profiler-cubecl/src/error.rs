//! What can go wrong.

use std::fmt;

/// Why a device cannot be observed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// CubeCL could not open the device.
    #[non_exhaustive]
    NoDevice {
        /// The device, as CubeCL prints it.
        device: String,
    },
    /// The device is of another runtime.
    #[non_exhaustive]
    NotWgpu {
        /// That runtime's name.
        runtime: &'static str,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDevice { device } => write!(
                f,
                "CubeCL cannot open {device}. Install your GPU's driver, or Mesa's software Vulkan \
                 (Debian's mesa-vulkan-drivers) to run on the CPU."
            ),
            Self::NotWgpu { runtime } => {
                write!(f, "observe_wgpu cannot time CubeCL's {runtime} runtime. Use observe.")
            }
        }
    }
}

impl std::error::Error for Error {}
