//! Kernel records find their launches, however awkwardly they arrive.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use kernscope::{Scope, Session, annotate, range};
use kernscope_cuda_support::{Fakes, Fate, Gpu, Kernel, Stream, call, calls, through_runtime};
use kernscope_trace::{OpKind, Shape};

use crate::trace::{BRIEF, eventually, read, record, record_within};

#[annotate("attention")]
fn attention(stream: Stream) {
    stream.run("qk", 3000);
    let _softmax = range!("softmax");
    stream.run("exp", 500);
}

const ATTENTION: [&str; 2] = ["launch /attention qk 3000", "launch /attention/softmax exp 500"];

#[test]
fn names_land_on_kernels_with_every_version_of_the_records() {
    for version in [11080, 12040, 12090, 13000, 13050] {
        Fakes::new().set("version", version).run(|| {
            let stream = Gpu::open(0).stream();
            for _ in 0..2 {
                let trace = record(|| attention(stream));
                assert_eq!(trace.ops(), ATTENTION);
                assert_eq!(
                    (trace.unavailable(), trace.recording.lost(), trace.pending()),
                    (None, 0, 0)
                );
            }
        });
    }
}

#[test]
fn a_kernel_keeps_its_device_stream_and_shape() {
    Fakes::new().set("devices", 2).run(|| {
        let trace = record(|| {
            Gpu::open(0).stream().run("first", 10);
            Gpu::open(1).stream().run("second", 20);
        });
        let ops = trace.sorted_ops();
        let devices: Vec<_> =
            ops.iter().map(|op| &trace.process.devices[op.device().index()]).collect();
        assert_eq!(
            [(devices[0].ordinal, ops[0].stream()), (devices[1].ordinal, ops[1].stream())],
            [(0, 8), (1, 10)]
        );
        assert_eq!(
            (devices[1].name.as_str(), devices[1].memory_bytes),
            ("Fake GPU 1", Some(16 << 30))
        );
        let properties: Vec<_> =
            devices[1].properties.iter().map(|(k, v)| format!("{k}={v}")).collect();
        assert_eq!(
            properties,
            [
                "compute_capability=8.6",
                "multiprocessors=108",
                "clock_khz=1410000",
                "memory_clock_khz=1215000",
                "memory_bus_bits=5120",
                "l2_bytes=1048576",
                "cuda_driver=12.9"
            ]
        );
        let shape =
            Shape { grid: [4, 2, 1], block: [128, 1, 1], registers: 32, shared_bytes: 1536 };
        assert_eq!(ops[1].kind(), OpKind::Kernel(shape));
        assert_eq!(trace.process.source_of(ops[1].device()), "cupti");
    });
}

#[test]
fn device_times_are_moved_onto_the_hosts_clock() {
    Fakes::new().run(|| {
        let trace = record(|| Gpu::open(0).stream().run("k", 10));
        let op = trace.sorted_ops()[0];
        // The fake's clock is decades from the host's, so any alignment within the run is the right one.
        let second = 1_000_000_000;
        let run = trace.process.start_ns - second..trace.process.end_ns + second;
        assert!(
            run.contains(&op.start_ns().unwrap()) && !run.contains(&op.device_start_ns().unwrap())
        );
        assert!(op.start_ns().unwrap() > op.launch().unwrap().start_ns - second);
    });
}

#[test]
fn many_threads_keep_their_own_scopes_across_small_late_buffers() {
    for lazy in [0, 1] {
        Fakes::new().set("buffer_records", 7).set("late_buffers", 1).set("lazy_records", lazy).run(
            || {
                let gpu = Gpu::open(0);
                let trace = record(|| {
                    let _job = range!("job");
                    let job = Scope::current();
                    thread::scope(|threads| {
                        for worker in 0..4_u64 {
                            threads.spawn(move || {
                                let (_job, _worker) =
                                    (job.enter(), range!("worker", index = worker));
                                let stream = gpu.stream();
                                (0..100).for_each(|_| stream.run("k", 1000 + worker));
                            });
                        }
                    });
                });
                let mut ops = trace.ops();
                ops.sort();
                let expected =
                    (0..400).map(|n| format!("launch /job/worker[{0}] k 100{0}", n / 100));
                assert_eq!(ops, expected.collect::<Vec<_>>());
            },
        );
    }
}

#[test]
fn a_runtime_call_counts_once_whichever_id_its_records_carry() {
    for nested_ids in [0, 1, 2] {
        Fakes::new().set("nested_ids", nested_ids).run(|| {
            let stream = Gpu::open(0).stream();
            let launch = || through_runtime("cudaLaunchKernel_v7000", || stream.run("k", 40));
            let trace = record(|| {
                let _blas = range!("blas");
                launch();
                launch();
            });
            assert_eq!(trace.ops(), ["launch /blas k 40"; 2]);
            assert_eq!(trace.calls(), ["cudaLaunchKernel Kernel Done"; 2]);
            assert_eq!(kernscope::measure(launch).unwrap().total().unwrap().as_nanos(), 40);
        });
    }
}

#[test]
fn launch_variants_and_default_streams_are_seen() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let kernel = Kernel::new("k", 2_000_000, Fate::Runs);
        let config = [1 << 32 | 1, 1 << 32 | 1, 1 << 32 | 1, 0, stream.0];
        let trace = record(|| {
            let _all = range!("all");
            assert_eq!(call("cuLaunchKernel_ptsz", &[kernel.0, 1, 1, 1, 1, 1, 1]), 0);
            assert_eq!(call("cuLaunchKernelEx", &[config.as_ptr() as usize, kernel.0]), 0);
            Stream(0).launch(kernel);
        });
        assert_eq!(trace.ops(), ["launch /all k 2000000"; 3]);
    });
}

#[test]
fn correlation_ids_may_wrap() {
    for nested_ids in [0, 1] {
        Fakes::new().set("first_correlation", u32::MAX - 60).set("nested_ids", nested_ids).run(
            || {
                let stream = Gpu::open(0).stream();
                let trace = record(|| {
                    for i in 0..60_u64 {
                        let _call = range!("call", index = i);
                        through_runtime("cudaLaunchKernel_v7000", || stream.run("k", i));
                    }
                });
                assert_eq!(
                    trace.ops(),
                    (0..60).map(|i| format!("launch /call[{i}] k {i}")).collect::<Vec<_>>()
                );
                assert!(trace.sorted_ops()[59].correlation() > Some(1 << 32));
            },
        );
    }
}

#[test]
fn failed_untimed_nameless_and_dropped_kernels_are_each_accounted_for() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record_within(BRIEF, || {
            assert_ne!(stream.try_launch(Kernel::new("failed", 1, Fate::Fails)), 0);
            stream.launch(Kernel::new("blank", 2, Fate::Untimed));
            stream.launch(Kernel::new("", 3, Fate::Nameless));
            stream.launch(Kernel::new("dropped", 4, Fate::Dropped));
            stream.run("instant", 0);
            stream.synchronize();
        });
        assert_eq!(
            trace.ops(),
            ["no_scope / blank untimed", "no_scope / (unnamed kernel) 3", "no_scope / instant 0"]
        );
        assert_eq!(trace.calls()[0], "cuLaunchKernel Kernel Failed");
        assert_eq!((trace.pending(), trace.process.losses["cupti_dropped"]), (1, 1));
    });
}

#[test]
fn stop_gives_up_on_a_kernel_that_never_ends_and_keeps_the_rest() {
    for late in [0, 1] {
        Fakes::new().set("late_buffers", late).run(|| {
            let gpu = Gpu::open(0);
            let (stuck, free) = (gpu.stream(), gpu.stream());
            let trace = record_within(BRIEF, || {
                stuck.launch(Kernel::new("collective", 1, Fate::Held));
                attention(free);
                free.synchronize();
            });
            assert_eq!(trace.ops(), ["no_scope / collective untimed", ATTENTION[0], ATTENTION[1]]);
            assert!(trace.process.complete && trace.has_note("still busy"));
            // The kernel is still running, and doesn't get in the next session's way.
            let next = record(|| attention(free));
            assert_eq!(
                (next.ops(), next.process.notes.len()),
                (ATTENTION.map(String::from).to_vec(), 0)
            );
        });
    }
}

#[test]
fn kernels_between_sessions_are_in_neither() {
    Fakes::new().set("version", 12040).set("late_buffers", 1).run(|| {
        let gpu = Gpu::open(0);
        record(|| attention(gpu.stream()));
        gpu.stream().run("between", 5);
        gpu.stream().launch(Kernel::new("between", 5, Fate::Held));
        assert_eq!(record(|| attention(gpu.stream())).ops(), ATTENTION);
    });
}

#[test]
fn stop_does_not_wait_for_a_thread_that_keeps_launching() {
    Fakes::new().run(|| {
        let gpu = Gpu::open(0);
        let stopped = AtomicBool::new(false);
        thread::scope(|threads| {
            let trace = record(|| {
                let before = calls("cuLaunchKernel");
                threads.spawn(|| {
                    // The queue never runs dry, so CUPTI's buffer always has an unfinished record.
                    let stream = gpu.stream();
                    while !stopped.load(Ordering::Relaxed) {
                        stream.run("busy", 2_000_000);
                        thread::sleep(std::time::Duration::from_millis(1));
                    }
                });
                eventually(|| calls("cuLaunchKernel") > before + 10);
            });
            stopped.store(true, Ordering::Relaxed);
            let whole = trace.ops().iter().filter(|op| *op == "no_scope / busy 2000000").count();
            // One launch may be under way as the session stops.
            assert!(whole >= 10 && trace.ops().len() - whole <= 1, "{:?}", trace.ops());
            assert!(!trace.has_note("still busy"));
        });
    });
}

#[test]
fn finished_kernels_reach_the_file_while_the_session_runs() {
    Fakes::new().run(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("live.kscope");
        let _session = Session::start(&path).unwrap();
        attention(Gpu::open(0).stream());
        eventually(|| path.metadata().unwrap().len() > 0);
        eventually(|| read(&path).ops().filter(|op| op.launch().is_some()).count() == 2);
        assert_eq!(calls("forced flush"), 0);
    });
}
