//! Benchmarks of kernels, on [`measure`](crate::measure()).
//!
//! A [`Bench`] runs a closure until its median time is known well enough. The time is the sum of the
//! closure's kernels, or the closure's own time by the wall clock if it launches none, so the same
//! benchmark serves a CPU build and a GPU build. The result says which it is.
//!
//! ```
//! use kernscope::{bench::Bench, host::Stream, range};
//!
//! let stream = Stream::new("compute");
//! let scale = || {
//!     let _scale = range!("scale", flops = 1 << 20, bytes = 8 << 20);
//!     stream.launch("scale", || {});
//! };
//! let benchmark = Bench::new().max_samples(50).run("scale", scale)?;
//! println!("{benchmark}");
//! assert_eq!(benchmark.source, "host");
//! # Ok::<(), kernscope::bench::BenchError>(())
//! ```

mod benchmark;
mod comparison;
#[cfg(feature = "criterion")]
mod criterion;
mod error;
mod host_cache;
mod runner;
mod statistics;
mod stopping;
mod table;

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use kernscope_core::trace::gpu_metrics::THROTTLED_BELOW;

pub use self::benchmark::Benchmark;
use self::benchmark::Samples;
pub use self::comparison::{Comparison, Verdict};
#[cfg(feature = "criterion")]
pub use self::criterion::KernelTime;
pub use self::error::BenchError;
use self::runner::{Run, Runner};
use self::statistics::{Coin, Estimate};
use self::stopping::{Limits, Stop, StoppingRule};
pub use self::table::Table;

/// How long a throttled GPU is left alone before the next sample.
const RECOVERY_PAUSE: Duration = Duration::from_millis(50);

/// The options of a benchmark.
#[derive(Debug, Clone)]
#[must_use]
pub struct Bench {
    all_threads: bool,
    timeout: Duration,
    warm_up: u32,
    cold_cache: bool,
    throttle_threshold: f64,
    noise: f64,
    limits: Limits,
    peak_flops: Option<f64>,
    peak_bandwidth: Option<f64>,
}

impl Default for Bench {
    fn default() -> Self {
        Self::new()
    }
}

impl Bench {
    /// The default options.
    pub fn new() -> Self {
        Self {
            all_threads: false,
            timeout: Duration::from_secs(30),
            warm_up: 3,
            cold_cache: false,
            throttle_threshold: THROTTLED_BELOW,
            noise: 0.005,
            limits: Limits {
                min_samples: 10,
                max_samples: 100_000,
                min_time: Duration::from_millis(500),
                max_time: Duration::from_secs(5),
            },
            peak_flops: None,
            peak_bandwidth: None,
        }
    }

    /// Counts what every thread launches, as [`Measure::all_threads`](crate::Measure::all_threads) does.
    pub fn all_threads(self, all_threads: bool) -> Self {
        Self { all_threads, ..self }
    }

    /// Sets how long to wait for the device after each run. Defaults to 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how many runs come before the first sample. Defaults to 3. There is always one, which
    /// shows what devices the closure uses.
    pub fn warm_up(self, runs: u32) -> Self {
        Self { warm_up: runs.max(1), ..self }
    }

    /// Empties the cache before each run: a CUDA device's L2, or the host's caches for a closure that
    /// runs on the host. That is in no result. Defaults to `false`.
    pub fn cold_cache(self, cold_cache: bool) -> Self {
        Self { cold_cache, ..self }
    }

    /// Drops a sample if power or heat holds the GPU below this share of its rated clock. Defaults
    /// to 0.9. With 0, every sample is kept.
    pub fn throttle_threshold(self, share: f64) -> Self {
        Self { throttle_threshold: share, ..self }
    }

    /// Sets how precise the median must be: half the width of its 99% confidence interval, as a share
    /// of it. A comparison also reports no difference that is smaller. Defaults to 0.005.
    pub fn noise(self, share: f64) -> Self {
        Self { noise: share.max(0.0), ..self }
    }

    /// Sets how many samples are taken however long they take. Defaults to 10.
    pub fn min_samples(mut self, samples: u32) -> Self {
        self.limits.min_samples = samples as usize;
        self
    }

    /// Sets how many samples end the benchmark, whatever the other options say. Defaults to 100,000.
    pub fn max_samples(mut self, samples: u32) -> Self {
        self.limits.max_samples = samples as usize;
        self
    }

    /// Sets how long sampling goes on even if the median is precise. Defaults to 0.5 seconds.
    pub fn min_time(mut self, time: Duration) -> Self {
        self.limits.min_time = time;
        self
    }

    /// Sets when sampling stops even if the median is not precise. Defaults to 5 seconds.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.limits.max_time = time;
        self
    }

    /// Sets the peak rate of arithmetic, in FLOP/s, in place of what is known of the device.
    pub fn peak_flops(self, per_second: f64) -> Self {
        Self { peak_flops: Some(per_second), ..self }
    }

    /// Sets the peak bandwidth of memory, in bytes/s, in place of what is known of the device.
    pub fn peak_bandwidth(self, per_second: f64) -> Self {
        Self { peak_bandwidth: Some(per_second), ..self }
    }

    /// Samples `work`, which must launch the same kernels each time.
    ///
    /// Its value goes through [`black_box`] and is dropped, so it should panic if it fails.
    pub fn run<T>(&self, name: &str, mut work: impl FnMut() -> T) -> Result<Benchmark, BenchError> {
        let is_precise = |time: &Estimate| time.is_within(self.noise);
        let sampled =
            self.sample([(name, &mut || _ = black_box(work()))], |[time]| time, is_precise)?;
        let [benchmark] = sampled.benchmarks;
        Ok(benchmark)
    }

    /// Compares two named closures. Each sample is a run of both, so that a drift of the machine's
    /// speed affects them alike.
    ///
    /// ```
    /// use kernscope::bench::{Bench, Verdict};
    ///
    /// let sum = |count: u64| (0..count).map(std::hint::black_box).sum::<u64>();
    /// let bench = Bench::new().max_samples(50);
    /// let comparison = bench.compare(("all", || sum(20_000)), ("a tenth", || sum(2_000)))?;
    /// println!("{comparison}");
    /// assert_ne!(comparison.verdict, Verdict::Slower);
    /// # Ok::<(), kernscope::bench::BenchError>(())
    /// ```
    pub fn compare<A, B>(
        &self,
        (base_name, mut base): (&str, impl FnMut() -> A),
        (new_name, mut new): (&str, impl FnMut() -> B),
    ) -> Result<Comparison, BenchError> {
        let is_settled = |ratio: &Estimate| {
            ratio.is_within(self.noise) && Verdict::of(ratio, self.noise) != Verdict::Inconclusive
        };
        let Sampled { benchmarks, estimate } = self.sample(
            [(base_name, &mut || _ = black_box(base())), (new_name, &mut || _ = black_box(new()))],
            // A device may report a time of 0.
            |[base_ns, new_ns]| new_ns.max(1.0) / base_ns.max(1.0),
            is_settled,
        )?;
        Ok(Comparison::new(benchmarks, &estimate, self.noise))
    }

    /// Runs rounds of one run of each closure, until the median of `figure` is settled or a limit is
    /// reached. `figure` reduces a round's times, in nanoseconds, to one number.
    fn sample<const N: usize>(
        &self,
        mut closures: [(&str, &mut dyn FnMut()); N],
        figure: fn([f64; N]) -> f64,
        is_settled: impl Fn(&Estimate) -> bool,
    ) -> Result<Sampled<N>, BenchError> {
        let mut runner = Runner::new(self.clone());
        for _ in 0..self.warm_up {
            for (_, work) in &mut closures {
                runner.run(work)?;
            }
        }

        let mut samples = closures.each_ref().map(|(name, _)| Samples::new(name));
        let (mut rule, mut coin) = (StoppingRule::new(self.limits), Coin::new());
        let start = Instant::now();
        let stop = loop {
            // A fixed order would favour one closure, or could keep in step with a periodic disturbance.
            let is_reversed = coin.flip();
            let mut runs = [const { None }; N];
            for turn in 0..N {
                let at = if is_reversed { N - 1 - turn } else { turn };
                runs[at] = Some(runner.run(closures[at].1)?);
            }
            let runs: [Run; N] = runs.map(|run| run.expect("each closure has had its turn"));
            if let Some(reasons) = runs.iter().find_map(|run| run.throttled) {
                samples.iter_mut().for_each(|samples| samples.count_dropped(reasons));
                rule.count_dropped();
                thread::sleep(RECOVERY_PAUSE);
            } else {
                rule.add(figure(runs.each_ref().map(|run| run.time.as_nanos() as f64)));
                for (samples, run) in samples.iter_mut().zip(runs) {
                    samples.add(run)?;
                }
            }
            if let Some(stop) = rule.check(start.elapsed(), &is_settled) {
                break stop;
            }
        };

        let estimate = rule.estimate().ok_or_else(|| samples[0].all_dropped())?;
        let benchmarks = samples.map(|samples| samples.finish(&runner, stop == Stop::Settled));
        Ok(Sampled { benchmarks, estimate })
    }
}

struct Sampled<const N: usize> {
    benchmarks: [Benchmark; N],
    /// Of the rounds' figures.
    estimate: Estimate,
}
