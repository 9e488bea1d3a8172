//! Benchmarks on CUPTI: the cold cache, and samples of a throttled GPU.

use std::time::Duration;

use kernscope::bench::{Bench, BenchError, Verdict};
use kernscope::{measure, range};
use kernscope_cuda_support::{Fakes, Gpu, calls, set_clock};

use crate::trace::{kernels, record};

/// The fake GPU's rated clock in MHz, and two of NVML's reasons.
const RATED: usize = 1410;
const POWER_CAP: usize = 0x4;
const HW_THERMAL: usize = 0x40;

fn samples(count: u32) -> Bench {
    Bench::new().warm_up(1).min_samples(count).max_samples(count)
}

#[test]
fn a_cold_run_follows_a_memset_that_is_in_no_result() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let mut memsets_before = Vec::new();
        let trace = record(|| {
            let outer = measure(|| {
                let cold = samples(3).cold_cache(true).run("cold", || {
                    memsets_before.push(calls("cuMemsetD8Async"));
                    stream.run("k", 700);
                });
                cold.unwrap()
            });
            let outer = outer.unwrap();
            assert_eq!(kernels(&outer), ["/ k 700"; 4]);
            assert!(outer.value().cold_cache);
            assert_eq!(outer.value().times.all(), [Duration::from_nanos(700); 3]);
        });
        assert_eq!(memsets_before, [0, 1, 2, 3]);
        assert_eq!(trace.ops(), ["no_scope / k 700"; 4]);
        assert_eq!(trace.calls(), ["cuLaunchKernel Kernel Done"; 4]);
        assert!(trace.process.memory.is_empty() && trace.process.syncs.is_empty());
        assert_eq!((calls("cuMemAlloc_v2"), calls("cuMemFree_v2")), (1, 1));

        assert!(!samples(3).run("warm", || stream.run("k", 700)).unwrap().cold_cache);
        assert_eq!(calls("cuMemsetD8Async"), 3);
    });
}

#[test]
fn it_attaches_once_and_takes_the_peak_from_the_driver() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let copy = samples(10).run("copy", || {
            // Half of 2 x 1,215 MHz x 5,120 bits, for 10 µs.
            let _copy = range!("copy", bytes = 7_776_000);
            stream.run("copy", 10_000);
        });
        let copy = copy.unwrap();
        assert_eq!((&*copy.source, &*copy.device), ("cupti", "Fake GPU 0"));
        assert!((copy.share_of_peak().unwrap() - 0.5).abs() < 1e-9, "{copy}");
        assert!(copy.to_string().contains("memory is 1.56 TB/s, from the driver's"), "{copy}");
        assert_eq!(calls("cuptiSubscribe"), 1);
    });
}

#[test]
fn samples_of_a_throttled_gpu_are_dropped_and_counted() {
    Fakes::new().set("devices", 2).run(|| {
        // The other GPU is throttled throughout, and is none of this benchmark's concern.
        set_clock(0, 300, HW_THERMAL);
        let stream = Gpu::open(1).stream();
        let mut run = 0;
        let benchmark = samples(12).run("k", || {
            run += 1;
            let is_slow = matches!(run, 4 | 5);
            set_clock(
                1,
                if is_slow { RATED / 2 } else { RATED },
                if is_slow { POWER_CAP } else { 0 },
            );
            // Run 6 began while the GPU was still slow.
            stream.run("k", if is_slow || run == 6 { 2000 } else { 1000 });
        });
        let benchmark = benchmark.unwrap();
        assert_eq!(benchmark.times.all(), [Duration::from_micros(1); 9]);
        assert_eq!(benchmark.dropped, 3);
        assert!(benchmark.to_string().contains("throttled by the power limit."), "{benchmark}");
    });
}

#[test]
fn a_comparison_drops_both_runs_of_a_throttled_round() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let mut run = 0;
        let new = || {
            run += 1;
            set_clock(0, if run == 3 { 500 } else { RATED }, POWER_CAP);
            stream.run("k", 500);
        };
        let comparison = samples(15).compare(("base", || stream.run("k", 1000)), ("new", new));
        let comparison = comparison.unwrap();
        assert_eq!((comparison.verdict, comparison.ratio), (Verdict::Faster, 0.5));
        for side in [comparison.base, comparison.new] {
            assert_eq!((side.times.all().len(), side.dropped), (13, 2));
        }
    });
}

#[test]
fn a_gpu_that_is_idle_or_locked_low_or_barely_slowed_is_not_throttled() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let (idle, application_clocks) = (0x1, 0x2);
        for (clock, reasons) in
            [(210, idle | POWER_CAP), (700, application_clocks), (1350, POWER_CAP)]
        {
            set_clock(0, clock, reasons);
            assert_eq!(samples(3).run("k", || stream.run("k", 9)).unwrap().dropped, 0);
        }
    });
}

#[test]
fn a_gpu_that_stays_throttled_is_an_error_unless_the_threshold_is_lowered() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        set_clock(0, 700, POWER_CAP | HW_THERMAL);
        let error = samples(2).run("k", || stream.run("k", 9)).unwrap_err();
        assert!(matches!(error, BenchError::Throttled { dropped: 2, .. }));
        assert!(error.to_string().contains("by the power limit and overheating"), "{error}");
        let kept = samples(2).throttle_threshold(0.0).run("k", || stream.run("k", 9)).unwrap();
        assert!(kept.to_string().contains("The GPU ran at 700 MHz."), "{kept}");
    });
}

#[test]
fn without_nvml_it_runs_and_says_that_throttling_was_not_checked() {
    Fakes::new().set("nvml_error", 18).run(|| {
        let stream = Gpu::open(0).stream();
        let table = samples(2).run("k", || stream.run("k", 9)).unwrap().to_string();
        assert!(table.contains("Throttling was not checked. nvmlInit_v2 failed"), "{table}");
        assert!(!table.contains("dropped"), "{table}");
    });
}

#[test]
fn without_cupti_a_gpu_benchmark_fails_rather_than_time_the_launches() {
    Fakes::new().set("subscribe_error", 39).run(|| {
        let stream = Gpu::open(0).stream();
        let error = samples(2).run("k", || stream.run("k", 9)).unwrap_err();
        assert!(error.to_string().contains("CUPTI is held by another tool"), "{error}");
    });
}
