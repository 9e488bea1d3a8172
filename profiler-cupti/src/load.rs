//! Loads the driver and then CUPTI, in the order that keeps CUPTI from crashing.

#![allow(unsafe_code, reason = "it vouches for the order of loading")]

use once_cell::sync::OnceCell;

use crate::sys::{Cupti, Driver};
use crate::{Error, discover};

/// A driver that has a device, and a CUPTI for it.
#[derive(Debug)]
pub struct Libraries {
    /// The driver, initialised.
    pub driver: &'static Driver,
    /// CUPTI.
    pub cupti: Cupti,
    /// The number of devices.
    pub devices: u32,
}

static LIBRARIES: OnceCell<Libraries> = OnceCell::new();

fn find_cupti(driver: &Driver) -> Result<Cupti, Error> {
    let driver_version = driver.version();
    let search = discover::search(driver_version);
    // SAFETY: `Libraries::load` has found a device.
    let load = |path: &std::path::PathBuf| unsafe { Cupti::load(path) };
    let mut first_error = None;
    for candidate in &search.candidates {
        match load(candidate) {
            Ok(cupti) => return Ok(cupti),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    let from_loader = search.loader_names.iter().find_map(|name| load(name).ok());
    from_loader.ok_or(first_error.unwrap_or(Error::CuptiNotFound { driver_version }))
}

impl Libraries {
    /// Calls `cuInit`. After a failure it tries again, since the program may have loaded CUPTI.
    pub fn load() -> Result<&'static Self, Error> {
        let driver = Driver::load()?;
        LIBRARIES.get_or_try_init(|| {
            let devices = driver.initialize()?;
            Ok(Self { driver, cupti: find_cupti(driver)?, devices })
        })
    }

    /// The libraries, if they are loaded.
    pub fn get() -> Option<&'static Self> {
        LIBRARIES.get()
    }
}
