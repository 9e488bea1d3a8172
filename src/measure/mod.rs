//! The device time of one closure.
//!
//! The functions that sort are `#[inline]` to keep the SDK's build short: their generic code is then
//! compiled only in programs that measure.

mod times;

use std::time::{Duration, Instant};

use kernscope_core::measure::{self as engine, Collected, MeasureError};
use kernscope_model::join::{Join, Joined};

pub(crate) use self::times::RunTable;
pub use self::times::{KernelTimes, Times};
use crate::work::{Rates, Work};

/// Runs `work`, waits for the kernels that it launched, and returns their times.
///
/// It counts the launches of this thread, and of other threads under a [`Scope`](crate::Scope)
/// handed over from inside `work`. Calls may be nested, concurrent, and inside a
/// [`Session`](crate::Session). [`Measure`] has the options.
///
/// ```
/// let stream = kernscope::host::Stream::new("compute");
/// let measured = kernscope::measure(|| stream.launch("scale", || {}))?;
/// println!("{:?}", measured.total());
/// # Ok::<(), kernscope::MeasureError>(())
/// ```
pub fn measure<T>(work: impl FnOnce() -> T) -> Result<Measured<T>, MeasureError> {
    Measure::new().once(work)
}

/// [`measure`], with options.
///
/// ```
/// let stream = kernscope::host::Stream::new("compute");
/// let times = kernscope::Measure::new().warm_up(2).repeat(10, || stream.launch("scale", || {}))?;
/// for kernel in times.kernels() {
///     println!("{} {:?}", kernel.name, kernel.times.median());
/// }
/// # Ok::<(), kernscope::MeasureError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Measure {
    all_threads: bool,
    timeout: Duration,
    warm_up: u32,
}

impl Default for Measure {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure {
    /// The options that [`measure`] uses.
    pub fn new() -> Self {
        Self { all_threads: false, timeout: Duration::from_secs(30), warm_up: 0 }
    }

    /// Counts what every thread launches during the call.
    pub fn all_threads(mut self, all_threads: bool) -> Self {
        self.all_threads = all_threads;
        self
    }

    /// Sets how long to wait for the kernels after the closure returns. Defaults to 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how many unmeasured runs [`repeat`](Measure::repeat) makes first. Defaults to none.
    pub fn warm_up(mut self, runs: u32) -> Self {
        self.warm_up = runs;
        self
    }

    /// Measures one run of `work`.
    pub fn once<T>(&self, work: impl FnOnce() -> T) -> Result<Measured<T>, MeasureError> {
        crate::register_built_in_backends();
        let timed = || {
            let start = Instant::now();
            (work(), start.elapsed())
        };
        let ((value, host_time), collected) =
            engine::collect(self.all_threads, self.timeout, timed)?;
        let joined = join(collected);
        Ok(Measured { value, kernels: kernels(&joined), work: Work::of(&joined), host_time })
    }

    /// Measures `iterations` runs of `work`, or one if that is 0. Each must run the same kernels.
    pub fn repeat<T>(
        &self,
        iterations: u32,
        mut work: impl FnMut() -> T,
    ) -> Result<Repeated<T>, MeasureError> {
        crate::register_built_in_backends();
        let _running = engine::keep_running();
        for _ in 0..self.warm_up {
            self.once(&mut work)?;
        }
        let Measured { mut value, kernels, work: declared, host_time } = self.once(&mut work)?;
        let mut host_times = Times(vec![host_time]);
        let mut table = RunTable::new(kernels);
        for iteration in 1..iterations {
            let measured = self.once(&mut work)?;
            if !table.add(measured.kernels) {
                return Err(engine::iterations_differ(iteration));
            }
            value = measured.value;
            host_times.0.push(measured.host_time);
        }
        let (total, kernels) = table.finish();
        Ok(Repeated { value, total, kernels, work: declared, host_times })
    }
}

/// Joins the operations to their scopes as a report would.
#[inline]
pub(crate) fn join(collected: Collected) -> Joined {
    let mut join = Join::default();
    collected.replay(&mut join);
    join.finish().pop().unwrap_or_default()
}

/// The kernels, in launch order.
#[inline]
pub(crate) fn kernels(joined: &Joined) -> Vec<Kernel> {
    // The untimed operations are no kernels, and only carry declared work.
    let mut ops: Vec<_> = joined.ops().filter(|op| op.duration_ns().is_some()).collect();
    ops.sort_by_key(|op| (op.launch().map(|launch| launch.start_ns), op.start_ns()));
    let kernel = |op: kernscope_model::join::JoinedOp<'_>| Kernel {
        name: op.name().into(),
        scope: joined.scopes.path(op.scope()).join("/"),
        duration: Duration::from_nanos(op.duration_ns().unwrap_or(0)),
    };
    ops.into_iter().map(kernel).collect()
}

/// One kernel that a measured closure launched.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel {
    /// Its name as the device reported it, which for C++ is mangled.
    pub name: String,
    /// The whole path of the scope that launched it, such as `model/layer[3]`.
    pub scope: String,
    /// How long it ran, by the device's clock.
    pub duration: Duration,
}

/// A closure's value, and the kernels that it launched.
#[derive(Debug, Clone)]
pub struct Measured<T> {
    value: T,
    kernels: Vec<Kernel>,
    work: Work,
    /// How long the closure ran.
    host_time: Duration,
}

impl<T> Measured<T> {
    /// The sum of the kernels' durations, or `None` if no kernel ran. Copies are not in it.
    pub fn total(&self) -> Option<Duration> {
        self.kernels.iter().map(|kernel| kernel.duration).reduce(Duration::saturating_add)
    }

    /// The kernels, in the order of their launches.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The work that the closure's ranges declared, and that of the graphs and programs that it ran.
    pub fn work(&self) -> Work {
        self.work
    }

    /// That work over [`total`](Self::total), or over the closure's own time if no kernel ran.
    ///
    /// ```
    /// let stream = kernscope::host::Stream::new("compute");
    /// let measured = kernscope::measure(|| {
    ///     let _range = kernscope::range!("scale", flops = 1024, bytes = 8 * 1024);
    ///     stream.launch("scale", || {});
    /// })?;
    /// assert_eq!(measured.work().flops, Some(1024));
    /// println!("{}", measured.rates());
    /// # Ok::<(), kernscope::MeasureError>(())
    /// ```
    pub fn rates(&self) -> Rates {
        self.work.rates(self.total().unwrap_or(self.host_time))
    }

    /// What the closure returned.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Takes what the closure returned.
    pub fn into_value(self) -> T {
        self.value
    }
}

/// A closure's last value, and its kernels' times over several runs.
#[derive(Debug, Clone)]
pub struct Repeated<T> {
    value: T,
    total: Option<Times>,
    kernels: Vec<KernelTimes>,
    work: Work,
    host_times: Times,
}

impl<T> Repeated<T> {
    /// The sum of the kernels' durations in each run, or `None` if no kernel ran.
    pub fn total(&self) -> Option<&Times> {
        self.total.as_ref()
    }

    /// The kernels of one run, in the order of their launches.
    pub fn kernels(&self) -> &[KernelTimes] {
        &self.kernels
    }

    /// The work of the first measured run. See [`Measured::work`].
    pub fn work(&self) -> Work {
        self.work
    }

    /// That work over the median [`total`](Self::total), or over the closure's own median time if no
    /// kernel ran.
    #[inline]
    pub fn rates(&self) -> Rates {
        self.work.rates(self.total().unwrap_or(&self.host_times).median())
    }

    /// Takes what the closure returned in the last run.
    pub fn into_value(self) -> T {
        self.value
    }
}
