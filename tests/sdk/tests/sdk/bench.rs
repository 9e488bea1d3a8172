//! Benchmarks, on a modelled device whose times the tests choose.

use std::cell::Cell;
use std::time::Duration;

use kernscope::backend::{self, Backend, Device, Operation, Port};
use kernscope::bench::{Bench, BenchError, Table, Verdict};
use kernscope::host::Stream;
use kernscope::{MeasureError, range};

use crate::common::isolated;

struct Modelled;

impl Backend for Modelled {}

#[derive(Clone, Copy)]
struct Model(Port, Device);

impl Model {
    fn run(self, name: &str, duration_ns: u64) {
        let Self(port, device) = self;
        let id = port.new_correlation();
        port.launch(backend::name("launch"), id, || Ok::<_, ()>(())).unwrap();
        port.report(Operation::kernel(device, id, name).time(0, duration_ns as i64, 0));
    }
}

fn on_model(test: impl FnOnce(Model)) {
    isolated(|| {
        let port = backend::register("modelled", Modelled);
        test(Model(port, port.device(0, "Model 1")));
    });
}

/// Options under which only the samples decide, and never the speed of this machine.
fn untimed(max_samples: u32) -> Bench {
    Bench::new().min_time(Duration::ZERO).max_time(Duration::MAX).max_samples(max_samples)
}

/// A shared machine: 3% of jitter, a speed that drifts by 30%, one run in 20 that is up to 4 times as
/// long, and a penalty of 2% for every second run.
struct Noise {
    state: Cell<u64>,
    runs: Cell<u64>,
}

impl Noise {
    fn new(seed: u64) -> Self {
        Self {
            state: Cell::new(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1),
            runs: Cell::new(7 * seed),
        }
    }

    /// From 0 to 1, by xorshift.
    fn uniform(&self) -> f64 {
        let mut x = self.state.get();
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
        self.state.set(x);
        x as f64 / u64::MAX as f64
    }

    fn disturb(&self, duration_ns: f64) -> u64 {
        let run = self.runs.replace(self.runs.get() + 1);
        let jitter = 1.0 - 0.03 * self.uniform().ln();
        let drift = 1.15 + 0.15 * (run as f64 / 40.0).sin();
        let outlier = if self.uniform() < 0.05 { 1.0 + 3.0 * self.uniform() } else { 1.0 };
        (duration_ns * jitter * drift * outlier * (1.0 + 0.02 * (run % 2) as f64)) as u64
    }
}

fn words(text: impl ToString) -> Vec<String> {
    let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text.to_string().lines().map(line).collect()
}

#[test]
fn in_20_noisy_trials_equals_differ_at_most_once_and_10_percent_is_missed_at_most_once() {
    on_model(|model| {
        let count = |factor: f64, is_counted: fn(Verdict) -> bool| {
            let trial = |seed: &u64| {
                let noise = Noise::new(*seed);
                let run = |ns| model.run("k", noise.disturb(ns));
                let compared =
                    untimed(100).compare(("a", || run(1e5)), ("b", || run(1e5 * factor)));
                is_counted(compared.unwrap().verdict)
            };
            (1..=20).filter(trial).count()
        };
        assert!(count(1.0, |verdict| matches!(verdict, Verdict::Faster | Verdict::Slower)) <= 1);
        assert!(count(1.1, |verdict| verdict == Verdict::Slower) >= 19);
        assert!(count(0.9, |verdict| verdict == Verdict::Faster) >= 19);
    });
}

#[test]
fn a_comparison_says_the_same_only_when_its_samples_show_that() {
    on_model(|model| {
        let compare = |bench: Bench, new_ns| {
            let (base, new) = (|| model.run("k", 1000), || model.run("k", new_ns));
            let comparison = bench.compare(("old", base), ("new", new)).unwrap();
            (comparison.verdict, words(&comparison).pop().unwrap())
        };
        let same =
            "new is as fast as old: it takes 1.002 times as long (99% interval: 1.002 to 1.002).";
        assert_eq!(compare(untimed(100), 1002), (Verdict::Same, same.into()));
        let few = "The samples don't tell new from old: it takes 2.000 times as long.";
        assert_eq!(compare(untimed(5), 2000), (Verdict::Inconclusive, few.into()));
        assert_eq!(compare(untimed(100), 0).0, Verdict::Faster);
    });
}

#[test]
fn more_noise_takes_more_samples_and_a_limit_is_reported() {
    on_model(|model| {
        let run = |bench: Bench, width_ns: f64| {
            let noise = Noise::new(3);
            let time = || (1e5 + width_ns * (noise.uniform() - 0.5)) as u64;
            bench.run("k", || model.run("k", time())).unwrap()
        };
        let [quiet, noisy] = [500.0, 5000.0].map(|width_ns| run(untimed(5000), width_ns));
        assert!(quiet.converged && noisy.converged);
        assert_eq!(quiet.times.all().len(), 10);
        assert!(noisy.times.all().len() > 50, "{noisy}");
        let interval = noisy.interval.unwrap();
        assert!(interval.contains(&Duration::from_micros(100)), "{interval:?}");
        assert!(*interval.end() - *interval.start() <= Duration::from_nanos(1010));

        let cut_short = run(untimed(20), 5000.0);
        assert!(
            !cut_short.converged && cut_short.to_string().contains("noise than was asked for: k.")
        );
    });
}

#[test]
fn the_table_has_rates_the_share_of_a_given_peak_and_each_kernel_by_name() {
    on_model(|model| {
        let layer = || {
            let _layer = range!("layer", flops = 8_000_000, bytes = 20_000, items = 64);
            model.run("gemm", 1500);
            model.run("re\x1blu", 1000);
            model.run("gemm", 1500);
        };
        let given = untimed(10).peak_flops(1e13).peak_bandwidth(1e11).run("layer", layer).unwrap();
        let plain = untimed(10).run("plain", || model.run("k", 25)).unwrap();
        assert_eq!(
            words(Table::new([&given, &plain])),
            [
                "benchmark median 99% interval samples cache compute memory items of peak source",
                "layer 4.000 µs -0.0% +0.0% 10 warm 2.00 TFLOP/s 5.00 GB/s 16.0M items/s 20.0% of compute modelled",
                "gemm x2 3.000 µs",
                "re\\u{1b}lu 1.000 µs",
                "plain 25.00 ns -0.0% +0.0% 10 warm modelled",
                "modelled: the sum of the kernels' times on Model 1.",
                "The peak for f32 is 10.0 TFLOP/s, as given.",
            ]
        );

        let too_fast = untimed(10).peak_flops(1e12).run("layer", layer).unwrap();
        assert!(too_fast.to_string().contains("A share above 100% means"), "{too_fast}");

        let unknown = untimed(10).run("layer", layer).unwrap();
        assert_eq!((unknown.rates().flops_per_second, unknown.share_of_peak()), (Some(2e12), None));
    });
}

#[test]
fn work_that_varies_gives_no_rates_and_kernels_that_vary_give_an_error() {
    on_model(|model| {
        let mut runs = 0;
        let varying = untimed(10).run("k", || {
            runs += 1;
            let _batch = range!("batch", items = runs);
            model.run("k", 5);
        });
        let varying = varying.unwrap();
        assert_eq!(varying.rates().items_per_second, None);
        assert!(varying.to_string().contains("different amounts of work"));

        let mut names = ["warm-up", "a", "a", "b"].into_iter();
        let error = untimed(10).warm_up(0).run("k", || model.run(names.next().unwrap(), 5));
        assert!(matches!(
            error,
            Err(BenchError::Measure(MeasureError::IterationsDiffer { iteration: 2, .. }))
        ));
    });
}

#[test]
fn a_cache_that_cannot_be_emptied_is_reported_as_warm() {
    on_model(|model| {
        let benchmark = untimed(10).cold_cache(true).run("k", || model.run("k", 5)).unwrap();
        assert!(!benchmark.cold_cache);
        assert!(benchmark.to_string().contains("can't empty it through modelled"), "{benchmark}");
    });
}

#[test]
fn on_a_cpu_the_time_is_the_host_streams_or_else_the_closures_own() {
    isolated(|| {
        const PAUSE: Duration = Duration::from_millis(2);
        let bench = untimed(2).warm_up(1).cold_cache(true);
        let stream = Stream::new("compute");
        let launched = bench.run("launched", || stream.launch("k", || std::thread::sleep(PAUSE)));
        let direct = bench.run("direct", || {
            let _direct = range!("direct", flops = 1000);
            std::thread::sleep(PAUSE);
        });
        let [launched, direct] = [launched, direct].map(Result::unwrap);
        assert_eq!([&launched.source, &direct.source], ["host", "wall-clock"]);
        assert!([&launched, &direct].iter().all(|it| it.cold_cache && it.times.min() >= PAUSE));
        assert_eq!(direct.work.flops, Some(1000));
        assert!(direct.to_string().contains("wall-clock: the closure's own time"));
    });
}
