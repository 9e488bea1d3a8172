//! The result of a benchmark, and the samples that it is made from.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use kernscope_core::measure::iterations_differ;
use kernscope_core::trace::gpu_metrics::Throttling;
use kernscope_model::peaks::{Peaks, Roofline};

use super::runner::{Run, Runner, UsedDevice, describe_origin};
use super::statistics::Estimate;
use super::{Bench, BenchError, Table};
use crate::measure::RunTable;
use crate::{KernelTimes, Rates, Times, Work};

/// A closure's time over many runs. It prints as a table.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Benchmark {
    /// The name that it was given.
    pub name: String,
    /// Where the times came from: a back end such as `cupti`, `opencl` or `host`, several joined by
    /// `+`, or `wall-clock` if the closure launched no kernel.
    pub source: String,
    /// The name of the device that ran it.
    pub device: String,
    /// The time of each sample that was kept.
    pub times: Times,
    /// The 99% confidence interval of their median. Fewer than 9 samples give none.
    pub interval: Option<RangeInclusive<Duration>>,
    /// Whether sampling stopped because the result was precise enough, and not at a limit.
    pub converged: bool,
    /// How many samples were dropped because a GPU was throttled.
    pub dropped: u64,
    /// Whether each run began with a cold cache.
    pub cold_cache: bool,
    /// The kernels of one run, in the order of their launches.
    pub kernels: Vec<KernelTimes>,
    /// The work that one run declared.
    pub work: Work,
    pub(super) roofline: Option<Roofline>,
    /// The lowest and the highest clock of the GPU in the samples that were kept, in MHz.
    pub(super) clock_mhz: Option<(u32, u32)>,
    pub(super) dropped_for: Throttling,
    pub(super) caveats: Vec<String>,
}

impl Benchmark {
    /// The declared work over the median time.
    pub fn rates(&self) -> Rates {
        self.work.rates(self.times.median())
    }

    /// How near the rates come to the device's peak for arithmetic or for memory, whichever is nearer.
    /// 1 is the peak. It is `None` if no work was declared, or the device's peaks are unknown.
    pub fn share_of_peak(&self) -> Option<f64> {
        self.roofline.as_ref().map(|roofline| roofline.share)
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Table::new([self]).fmt(f)
    }
}

/// The runs of one closure so far.
pub(super) struct Samples {
    name: String,
    times: Vec<Duration>,
    /// `None` until a run has been kept.
    kernels: Option<RunTable>,
    devices: Vec<UsedDevice>,
    /// `None` if the runs declared different amounts.
    work: Option<Work>,
    clock_mhz: Option<(u32, u32)>,
    dropped: u64,
    dropped_for: Throttling,
}

impl Samples {
    pub fn new(name: &str) -> Self {
        let (times, kernels, devices, work, clock_mhz, dropped, dropped_for) = Default::default();
        Self { name: name.into(), times, kernels, devices, work, clock_mhz, dropped, dropped_for }
    }

    #[inline]
    pub fn add(&mut self, run: Run) -> Result<(), BenchError> {
        if let Some(table) = &mut self.kernels {
            if !table.add(run.kernels) {
                return Err(iterations_differ(self.times.len() as u32).into());
            }
            self.work.take_if(|work| *work != run.work);
        } else {
            self.kernels = Some(RunTable::new(run.kernels));
            self.work = Some(run.work);
        }
        for device in run.devices {
            if !self.devices.contains(&device) {
                self.devices.push(device);
            }
        }
        if let Some(mhz) = run.clock_mhz {
            let (low, high) = self.clock_mhz.unwrap_or((mhz, mhz));
            self.clock_mhz = Some((low.min(mhz), high.max(mhz)));
        }
        self.times.push(run.time);
        Ok(())
    }

    pub fn count_dropped(&mut self, reasons: Throttling) {
        self.dropped += 1;
        self.dropped_for = self.dropped_for.union(reasons);
    }

    /// The error of a benchmark that kept no sample.
    pub fn all_dropped(&self) -> BenchError {
        BenchError::Throttled { dropped: self.dropped, reasons: self.dropped_for.describe() }
    }

    /// At least one run must have been kept.
    #[inline]
    pub fn finish(self, runner: &Runner, converged: bool) -> Benchmark {
        let mut times_ns: Vec<_> = self.times.iter().map(|time| time.as_nanos() as f64).collect();
        let interval = Estimate::of(&mut times_ns).and_then(|estimate| estimate.interval);
        let duration = |ns: f64| Duration::from_nanos(ns as u64);
        let (times, work) = (Times::new(self.times), self.work.unwrap_or_default());
        let (source, device) = describe_origin(&self.devices);
        let mut caveats = runner.caveats(&self.devices);
        if self.work.is_none() {
            caveats
                .push("The runs declared different amounts of work, so there are no rates.".into());
        }
        Benchmark {
            name: self.name,
            source,
            device,
            interval: interval.map(|(low, high)| duration(low)..=duration(high)),
            converged,
            dropped: self.dropped,
            cold_cache: runner.options.cold_cache
                && self.devices.iter().all(UsedDevice::can_empty_cache),
            kernels: self.kernels.map(|table| table.finish().1).unwrap_or_default(),
            roofline: roofline(&runner.options, &self.devices, work, times.median()),
            times,
            work,
            clock_mhz: self.clock_mhz,
            dropped_for: self.dropped_for,
            caveats,
        }
    }
}

fn roofline(
    options: &Bench,
    devices: &[UsedDevice],
    work: Work,
    time: Duration,
) -> Option<Roofline> {
    // A sum over several devices is not any one device's time.
    let mut peaks = match devices {
        [only] => Peaks::of_device(&only.device),
        _ => Peaks::default(),
    };
    if let Some(per_second) = options.peak_flops {
        peaks = peaks.with_flops(None, per_second);
    }
    if let Some(per_second) = options.peak_bandwidth {
        peaks = peaks.with_bandwidth(per_second);
    }
    let [flops, bytes] = [work.flops, work.bytes].map(|amount| amount.map(|amount| amount as f64));
    // FLOPs of several types have no one peak.
    let data_type = work.data_type.or(flops.is_none().then(Default::default))?;
    peaks.roofline(flops, bytes, data_type, time.as_secs_f64())
}
