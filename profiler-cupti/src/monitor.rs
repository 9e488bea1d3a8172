//! Reads a CUDA device's clock and what is slowing it.

use kernscope_core::trace::gpu_metrics::Throttling;

use crate::Error;
use crate::sys::Driver;
use crate::sys::nvml::NvmlDevice;

/// NVML's view of one CUDA device.
#[derive(Debug, Clone, Copy)]
pub struct Monitor(pub(crate) NvmlDevice);

impl Monitor {
    /// Finds the CUDA device `ordinal` in NVML. The driver must be initialised.
    pub fn open(ordinal: u32) -> Result<Self, Error> {
        NvmlDevice::find(Driver::load()?.device_uuid(ordinal)?).map(Self)
    }

    /// The multiprocessors' clock in MHz, and what is slowing it.
    pub fn clock(self) -> Result<(u32, Throttling), Error> {
        Ok((self.0.sm_clock_mhz()?, Throttling::from_bits(self.0.clock_reasons()?)))
    }
}
