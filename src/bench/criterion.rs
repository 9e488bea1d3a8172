//! Kernel times as criterion's measurement.

use std::cell::RefCell;
use std::fmt;
use std::time::Duration;

use criterion::Throughput;
use criterion::measurement::{Measurement, ValueFormatter, WallTime};

use super::runner::{OpenRun, Run, Runner, describe_origin};
use super::table::{printable, thousands};
use super::{Bench, BenchError};

/// A criterion [`Measurement`] of the kernels that a benchmark launches.
///
/// It attaches to the back ends once, when it is made, and stays attached until it is dropped. A sample
/// that launches no kernel is timed by the wall clock. The source of the times is printed to standard
/// error whenever it changes.
///
/// ```no_run
/// use criterion::Criterion;
/// use kernscope::{bench::KernelTime, host::Stream};
///
/// let stream = Stream::new("compute");
/// let mut criterion = Criterion::default().with_measurement(KernelTime::new());
/// criterion.bench_function("scale", |bencher| bencher.iter(|| stream.launch("scale", || {})));
/// ```
///
/// # Panics
///
/// If a sample can't be measured, since criterion has no way to take an error.
pub struct KernelTime {
    runner: RefCell<Runner>,
    formatter: Formatter,
    /// What was last printed about the source of the times, and about throttling.
    announced: RefCell<Vec<String>>,
}

impl KernelTime {
    /// Attaches, with the default options.
    pub fn new() -> Self {
        Self::with(Bench::new())
    }

    /// Attaches, and takes `all_threads`, `timeout`, `cold_cache` and `throttle_threshold` from
    /// `options`. criterion has its own warm-up and stopping rule.
    ///
    /// The cache is emptied before each batch, so a cold benchmark needs `BatchSize::PerIteration`.
    /// criterion can't drop a sample, so a throttled GPU gets a warning.
    pub fn with(options: Bench) -> Self {
        let formatter = Formatter { elements_are_flops: false };
        Self { runner: Runner::new(options).into(), formatter, announced: RefCell::default() }
    }

    /// Prints a `Throughput::Elements` as FLOP/s.
    #[must_use]
    pub fn elements_are_flops(self) -> Self {
        Self { formatter: Formatter { elements_are_flops: true }, ..self }
    }

    /// Prints what the user must know about `run`, unless that has been said since the source changed.
    fn announce(&self, run: &Run) {
        let (source, device) = describe_origin(&run.devices);
        let mut lines = vec![format!("The times are from {source}, on {device}.")];
        lines.extend(self.runner.borrow().caveats(&run.devices));
        if let Some(reasons) = run.throttled {
            lines.push(format!(
                "The GPU is throttled by {}, so the times are too long.",
                reasons.describe()
            ));
        }
        let mut announced = self.announced.borrow_mut();
        if announced.first() != lines.first() {
            announced.clear();
        }
        for line in lines {
            if !announced.contains(&line) {
                eprintln!("kernscope: {}", printable(&line));
                announced.push(line);
            }
        }
    }
}

impl Default for KernelTime {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for KernelTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelTime").finish_non_exhaustive()
    }
}

fn or_panic<T>(result: Result<T, BenchError>) -> T {
    result.unwrap_or_else(|error| panic!("kernscope: {error}"))
}

impl Measurement for KernelTime {
    type Intermediate = OpenRun;
    type Value = Duration;

    fn start(&self) -> OpenRun {
        or_panic(self.runner.borrow_mut().begin())
    }

    fn end(&self, open: OpenRun) -> Duration {
        let run = or_panic(self.runner.borrow_mut().finish(open));
        self.announce(&run);
        run.time
    }

    fn add(&self, first: &Duration, second: &Duration) -> Duration {
        first.saturating_add(*second)
    }

    fn zero(&self) -> Duration {
        Duration::ZERO
    }

    fn to_f64(&self, value: &Duration) -> f64 {
        value.as_nanos() as f64
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        &self.formatter
    }
}

/// criterion's own formatter of times, except for FLOP/s.
struct Formatter {
    elements_are_flops: bool,
}

impl ValueFormatter for Formatter {
    fn scale_values(&self, typical_ns: f64, values: &mut [f64]) -> &'static str {
        WallTime.formatter().scale_values(typical_ns, values)
    }

    fn scale_throughputs(
        &self,
        typical_ns: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        const UNITS: [&str; 6] = ["FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s"];
        match *throughput {
            Throughput::Elements(flops) if self.elements_are_flops => {
                let per_second = |ns: f64| flops as f64 * 1e9 / ns;
                let power = thousands(per_second(typical_ns), UNITS.len() - 1);
                for value in values {
                    *value = per_second(*value) / 1e3_f64.powi(power as i32);
                }
                UNITS[power]
            }
            _ => WallTime.formatter().scale_throughputs(typical_ns, throughput, values),
        }
    }

    fn scale_for_machines(&self, values: &mut [f64]) -> &'static str {
        WallTime.formatter().scale_for_machines(values)
    }
}
