//! One run of a closure: empties the caches, measures it, and asks whether the GPU was throttled.

use std::any::Any;
use std::time::{Duration, Instant};

use kernscope_core::measure::{self as engine, OpenCall};
use kernscope_core::trace::gpu_metrics::{Throttling, rated_mhz};
use kernscope_core::trace::{Device, DeviceKind};
use kernscope_cupti::{CacheFlusher, Error, Monitor};
use kernscope_model::join::Joined;

use super::host_cache::HostCacheFlusher;
use super::{Bench, BenchError};
use crate::{Kernel, Work, measure};

/// The source of the time of a closure that launches no kernel.
const WALL_CLOCK: &str = "wall-clock";

/// A device that ran some of a closure's kernels.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct UsedDevice {
    pub source: String,
    pub device: Device,
}

impl UsedDevice {
    pub fn is_cuda(&self) -> bool {
        self.source == "cupti"
    }

    fn is_host(&self) -> bool {
        DeviceKind::of_source(&self.source) == DeviceKind::Cpu
    }

    pub fn can_empty_cache(&self) -> bool {
        self.is_cuda() || self.is_host()
    }
}

/// Where a time came from: the sources, and the devices' names.
pub(super) fn describe_origin(devices: &[UsedDevice]) -> (String, String) {
    if devices.is_empty() {
        return (WALL_CLOCK.into(), "host".into());
    }
    let mut sources = Vec::new();
    for used in devices {
        if !sources.contains(&&*used.source) {
            sources.push(&*used.source);
        }
    }
    let names: Vec<_> = devices.iter().map(|used| &*used.device.name).collect();
    (sources.join("+"), names.join(" and "))
}

pub(super) struct Run {
    /// The sum of the kernels or, if there are none, the closure's own time.
    pub time: Duration,
    pub kernels: Vec<Kernel>,
    pub devices: Vec<UsedDevice>,
    pub work: Work,
    /// The lowest clock of the run's GPUs just after it, in MHz.
    pub clock_mhz: Option<u32>,
    /// What held a GPU below the threshold, if anything did.
    pub throttled: Option<Throttling>,
}

/// A run whose closure has not returned.
pub struct OpenRun {
    call: OpenCall,
    throttled: Option<Throttling>,
    start: Instant,
}

/// A CUDA device that a closure has used.
struct Gpu {
    ordinal: u32,
    rated_mhz: Option<f64>,
    flusher: Option<CacheFlusher>,
    /// After its first error, NVML is not asked again.
    monitor: Result<Monitor, Error>,
    was_throttled: bool,
}

impl Gpu {
    fn new(device: &Device, cold_cache: bool) -> Result<Self, BenchError> {
        let flusher = cold_cache.then(|| CacheFlusher::new(device.ordinal));
        Ok(Self {
            ordinal: device.ordinal,
            rated_mhz: rated_mhz(device),
            flusher: flusher.transpose().map_err(BenchError::ColdCache)?,
            monitor: Monitor::open(device.ordinal),
            was_throttled: false,
        })
    }

    /// The clock in MHz, and what holds it below `threshold`.
    fn read_clock(&mut self, threshold: f64) -> (Option<u32>, Option<Throttling>) {
        let (clock_mhz, reasons) = match self.monitor.clone().and_then(Monitor::clock) {
            Ok(reading) => reading,
            Err(error) => {
                self.monitor = Err(error);
                return (None, None);
            }
        };
        self.was_throttled = reasons.holds_clock_below(clock_mhz.into(), self.rated_mhz, threshold);
        (Some(clock_mhz), self.was_throttled.then_some(reasons))
    }
}

/// Keeps the back ends attached, and what it needs for each device that its runs have used.
pub(super) struct Runner {
    pub options: Bench,
    gpus: Vec<Gpu>,
    host_flusher: Option<HostCacheFlusher>,
    _attached: Box<dyn Any>,
}

impl Runner {
    pub fn new(options: Bench) -> Self {
        crate::register_built_in_backends();
        let _attached = Box::new(engine::keep_running());
        Self { options, gpus: Vec::new(), host_flusher: None, _attached }
    }

    #[inline]
    pub fn run(&mut self, work: &mut dyn FnMut()) -> Result<Run, BenchError> {
        let open = self.begin()?;
        work();
        self.finish(open)
    }

    pub fn begin(&mut self) -> Result<OpenRun, BenchError> {
        let mut throttled = None;
        for gpu in &mut self.gpus {
            // Otherwise the reading after the last run also serves as the one before this.
            if gpu.was_throttled {
                throttled = throttled.or(gpu.read_clock(self.options.throttle_threshold).1);
            }
            if let Some(flusher) = &gpu.flusher {
                flusher.flush(self.options.timeout).map_err(BenchError::ColdCache)?;
            }
        }
        if let Some(flusher) = &mut self.host_flusher {
            flusher.flush();
        }
        let call = OpenCall::begin(self.options.all_threads);
        Ok(OpenRun { call, throttled, start: Instant::now() })
    }

    #[inline]
    pub fn finish(&mut self, open: OpenRun) -> Result<Run, BenchError> {
        let closure_time = open.start.elapsed();
        let joined = measure::join(open.call.finish(self.options.timeout)?);
        let kernels = measure::kernels(&joined);
        let total = kernels.iter().map(|kernel| kernel.duration).reduce(Duration::saturating_add);
        let mut run = Run {
            time: total.unwrap_or(closure_time),
            kernels,
            devices: used_devices(&joined),
            work: Work::of(&joined),
            clock_mhz: None,
            throttled: open.throttled,
        };
        self.prepare_for(&run.devices)?;
        for gpu in &mut self.gpus {
            if run.devices.iter().any(|used| used.is_cuda() && used.device.ordinal == gpu.ordinal) {
                let (clock_mhz, throttled) = gpu.read_clock(self.options.throttle_threshold);
                run.clock_mhz = run.clock_mhz.into_iter().chain(clock_mhz).min();
                run.throttled = run.throttled.or(throttled);
            }
        }
        Ok(run)
    }

    /// Gets ready for later runs on these devices.
    fn prepare_for(&mut self, devices: &[UsedDevice]) -> Result<(), BenchError> {
        let cold_cache = self.options.cold_cache;
        if cold_cache && (devices.is_empty() || devices.iter().any(UsedDevice::is_host)) {
            self.host_flusher.get_or_insert_with(HostCacheFlusher::new);
        }
        for UsedDevice { device, .. } in devices.iter().filter(|used| used.is_cuda()) {
            if self.gpus.iter().all(|gpu| gpu.ordinal != device.ordinal) {
                self.gpus.push(Gpu::new(device, cold_cache)?);
            }
        }
        Ok(())
    }

    /// What the runs on `devices` could not do, a sentence each.
    pub fn caveats(&self, devices: &[UsedDevice]) -> Vec<String> {
        let mut caveats = Vec::new();
        for used @ UsedDevice { source, device } in devices {
            if self.options.cold_cache && !used.can_empty_cache() {
                caveats.push(format!(
                    "The cache was warm: kernscope can't empty it through {source}."
                ));
            }
            let gpu = self.gpus.iter().find(|gpu| used.is_cuda() && gpu.ordinal == device.ordinal);
            if let Some(Gpu { monitor: Err(error), .. }) = gpu {
                caveats.push(format!("Throttling was not checked. {error}"));
            }
        }
        caveats
    }
}

fn used_devices(joined: &Joined) -> Vec<UsedDevice> {
    let has_kernels =
        |id: &_| joined.ops().any(|op| op.device() == *id && op.duration_ns().is_some());
    let describe = |id| UsedDevice {
        source: joined.source_of(id).into(),
        device: joined.devices[id.index()].clone(),
    };
    joined.device_ids().filter(has_kernels).map(describe).collect()
}
