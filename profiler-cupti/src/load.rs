//! Loads the driver and then CUPTI, in the order that keeps CUPTI from crashing.

#![allow(unsafe_code, reason = "it guarantees the order of loading")]

use std::path::PathBuf;

use once_cell::sync::OnceCell;

use crate::discover::{self, Requirements};
use crate::sys::{Cupti, Driver};
use crate::version::Version;
use crate::{Error, early_start};

/// A driver that has a device, and a CUPTI for it.
#[derive(Debug)]
pub struct Libraries {
    /// The driver, initialised.
    pub driver: &'static Driver,
    /// CUPTI.
    pub cupti: Cupti,
    /// The ordinals of the devices that are too old for this CUPTI. That is never all of them. It is
    /// empty if the libraries were loaded from inside `cuInit`.
    pub unsupported_devices: Vec<u32>,
    pub(crate) version: Version,
}

static LIBRARIES: OnceCell<Libraries> = OnceCell::new();

fn find_cupti(requirements: Requirements) -> Result<Cupti, Error> {
    let search = discover::search(requirements);
    // SAFETY: `Libraries::load` has found a device, or the driver is asking for a tool.
    let load = |path: &PathBuf| unsafe { Cupti::load(path) };
    let mut first_error = None;
    for candidate in &search.candidates {
        match load(candidate) {
            Ok(cupti) => return Ok(cupti),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    let not_found = Error::CuptiNotFound {
        driver_version: requirements.driver_version,
        cuda_major: requirements.preferred_major(),
    };
    let from_loader = search.loader_names.iter().find_map(|name| load(name).ok());
    from_loader.ok_or(first_error.unwrap_or(not_found))
}

impl Libraries {
    /// Calls `cuInit`, unless it is called from inside that. After a failure it tries again, since the
    /// program may have loaded CUPTI.
    pub fn load() -> Result<&'static Self, Error> {
        let driver = Driver::load()?;
        early_start::wait_for_devices()?;
        let with_cupti = |requirements| {
            let cupti = find_cupti(requirements)?;
            let version = cupti.version().map(Version).unwrap_or_default();
            Ok(Self { driver, cupti, unsupported_devices: Vec::new(), version })
        };
        LIBRARIES.get_or_try_init(|| {
            if early_start::is_inside_cu_init() {
                return with_cupti(Requirements::of_driver_alone(driver));
            }
            let devices = driver.initialize()?;
            let libraries = with_cupti(Requirements::of(driver))?;
            let unsupported_devices = libraries.find_unsupported_devices();
            if unsupported_devices.len() == devices as usize {
                return Err(Error::DeviceTooOld { path: libraries.cupti.path });
            }
            Ok(Self { unsupported_devices, ..libraries })
        })
    }

    pub(crate) fn device_count(&self) -> u32 {
        self.driver.device_count().unwrap_or(0)
    }

    pub(crate) fn find_unsupported_devices(&self) -> Vec<u32> {
        let is_unsupported = |ordinal: &u32| {
            let capability = self.driver.device(*ordinal).compute_capability;
            capability.is_some_and(|capability| !self.version.can_trace(capability))
        };
        (0..self.device_count()).filter(is_unsupported).collect()
    }

    /// The libraries, if they are loaded and the driver has a device. It may wait for `cuInit`.
    pub(crate) fn usable() -> Option<&'static Self> {
        Self::get().filter(|_| early_start::wait_for_devices().is_ok())
    }

    /// The libraries, if they are loaded.
    pub fn get() -> Option<&'static Self> {
        LIBRARIES.get()
    }
}
