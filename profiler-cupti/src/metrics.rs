//! Samples NVML's readings into a recording, as counters of the devices that the process uses.
//!
//! It has no thread of its own. The recorder flushes the back ends every 40 ms, on a thread that may
//! block on a vendor's library, and each flush takes a sample. NVML is loaded at the first one.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use kernscope_core::backend::{self, Port};
use kernscope_core::setting;
use kernscope_core::trace::gpu_metrics::*;

use crate::{Error, Libraries, Monitor, devices, lock, options};

/// A wait flushes every millisecond, which is far more often than NVML's readings change.
const MIN_INTERVAL: Duration = Duration::from_millis(30);
/// 1 while a session that asked for samples is running, in whichever copy of the SDK.
const SETTING: &str = "nvml";

/// `Some` while a recording runs.
static SAMPLER: Mutex<Option<Sampler>> = Mutex::new(None);

struct Sampler {
    /// What `KERNSCOPE_NVML` says, which overrides the session.
    variable: Option<bool>,
    last_sample: Option<Instant>,
    /// The devices that the process has used, by ordinal. `None` if NVML can't read one.
    monitors: Vec<(u32, Option<Monitor>)>,
}

/// Sets whether the running session wants samples.
pub fn request_metrics(wanted: bool) {
    setting(SETTING).store(wanted.into(), Relaxed);
}

/// Notes whether a recording is running. Each one starts afresh.
pub fn set_recording(is_recording: bool) {
    let mut sampler = lock(&SAMPLER);
    if !is_recording {
        *sampler = None;
    } else if sampler.is_none() {
        let variable = options::nvml_variable(&mut Vec::new());
        *sampler = Some(Sampler { variable, last_sample: None, monitors: Vec::new() });
    }
}

/// Takes a sample, if one is wanted and due.
pub fn sample(libraries: &Libraries, port: Port) {
    // A thread that is waiting in `measure` must not also wait for another thread's call to NVML.
    let Ok(mut sampler) = SAMPLER.try_lock() else { return };
    let Some(sampler) = sampler.as_mut() else { return };
    let is_wanted = sampler.variable.unwrap_or_else(|| setting(SETTING).load(Relaxed) != 0);
    if !is_wanted || sampler.last_sample.is_some_and(|last| last.elapsed() < MIN_INTERVAL) {
        return;
    }
    for ordinal in 0..libraries.device_count() {
        // On a node with a process for each GPU, the other GPUs are not this process's concern.
        let is_used =
            || devices::has_records(ordinal) || libraries.driver.has_primary_context(ordinal);
        if sampler.monitors.iter().all(|known| known.0 != ordinal) && is_used() {
            sampler.monitors.push((ordinal, open(port, ordinal)));
        }
    }
    for &(ordinal, monitor) in &sampler.monitors {
        if let Some(monitor) = monitor {
            report(port, ordinal, monitor);
        }
    }
    sampler.last_sample = Some(Instant::now());
}

/// Tells the report's reader if throttling can't be seen on this device.
fn open(port: Port, ordinal: u32) -> Option<Monitor> {
    let monitor = Monitor::open(ordinal);
    if let Err(error) = monitor.clone().and_then(Monitor::clock) {
        port.note(&format!(
            "The clock and throttling of device {ordinal} were not sampled. {error}"
        ));
    }
    monitor.ok()
}

/// Reports each reading that the device gives. Virtual GPUs and MIG instances refuse some.
fn report(port: Port, ordinal: u32, monitor: Monitor) {
    let (nvml, clock) = (monitor.0, monitor.clock());
    let readings: [(_, _, Result<f64, Error>); 5] = [
        (SM_CLOCK, "MHz", clock.clone().map(|(megahertz, _)| megahertz.into())),
        (THROTTLING, "", clock.map(|(_, reasons)| reasons.bits() as f64)),
        (MEMORY_CLOCK, "MHz", nvml.memory_clock_mhz().map(f64::from)),
        (POWER, "W", nvml.power_milliwatts().map(|milliwatts| f64::from(milliwatts) / 1e3)),
        (MEMORY_USED, "bytes", nvml.memory_used_bytes().map(|bytes| bytes as f64)),
    ];
    let device = devices::id(port, ordinal);
    for (name, unit, reading) in readings {
        if let Ok(value) = reading {
            port.report_counter(Some(device), backend::name(name), backend::name(unit), value);
        }
    }
}
