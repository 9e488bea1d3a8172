//! Declares the CUDA devices to the trace, and maps contexts to them.

use std::sync::{Mutex, Once};

use kernscope_core::backend::{Device, Port};
use kernscope_core::trace::gpu_metrics;

use crate::map::{self, Map};
use crate::{Libraries, early_start, lock};

static ORDINAL_BY_CONTEXT: Mutex<Map<u32, u32>> = Mutex::new(map::new());
/// Each device, and whether any record has been of it.
static ID_BY_ORDINAL: Mutex<Map<u32, (Device, bool)>> = Mutex::new(map::new());

/// Declares every device that the driver lists, once.
pub fn declare(libraries: &Libraries, port: Port) {
    static DECLARED: Once = Once::new();
    DECLARED.call_once(|| {
        for ordinal in 0..libraries.device_count() {
            let id = declare_one(libraries, port, ordinal);
            lock(&ID_BY_ORDINAL).insert(ordinal, (id, false));
        }
    });
}

fn declare_one(libraries: &Libraries, port: Port, ordinal: u32) -> Device {
    let info = libraries.driver.device(ordinal);
    let dotted = |(major, minor)| format!("{major}.{minor}");
    let number = |value: Option<i32>| value.map(|value| value.to_string());
    let driver = libraries.driver.version().map(|v| (v as i32 / 1000, v as i32 % 1000 / 10));
    let properties = [
        ("compute_capability", info.compute_capability.map(dotted)),
        ("multiprocessors", number(info.multiprocessors)),
        (gpu_metrics::RATED_CLOCK, number(info.clock_khz)),
        ("memory_clock_khz", number(info.memory_clock_khz)),
        ("memory_bus_bits", number(info.memory_bus_bits)),
        ("l2_bytes", number(info.l2_bytes)),
        ("cuda_driver", driver.map(dotted)),
    ];
    let known: Vec<_> =
        properties.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))).collect();
    port.device_with(ordinal, &info.name, info.memory_bytes, &known)
}

/// The device `ordinal`, for a record of it, even if the driver didn't list it.
pub fn id(port: Port, ordinal: u32) -> Device {
    // A device keeps its first description.
    _ = early_start::wait_for_devices();
    let declare_unlisted = || (port.device(ordinal, ""), true);
    let mut devices = lock(&ID_BY_ORDINAL);
    let (id, has_records) = devices.entry(ordinal).or_insert_with(declare_unlisted);
    *has_records = true;
    *id
}

/// Whether any record has been of the device `ordinal`.
pub fn has_records(ordinal: u32) -> bool {
    lock(&ID_BY_ORDINAL).get(&ordinal).is_some_and(|&(_, has_records)| has_records)
}

pub fn set_ordinal_of_context(context: u32, ordinal: u32) {
    lock(&ORDINAL_BY_CONTEXT).insert(context, ordinal);
}

/// The device of the context with this ID. Device 0 if that is unknown.
pub fn id_of_context(port: Port, context: u32) -> Device {
    let ordinal = lock(&ORDINAL_BY_CONTEXT).get(&context).copied().unwrap_or(0);
    id(port, ordinal)
}
