//! Declared work and counters, from the macros to the report and to `measure`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use kernscope::backend::{self, Backend, BackendError, Port};
use kernscope::host::Stream;
use kernscope::program::{Builder, OpId, Place, Program};
use kernscope::{Measure, Scope, Session, annotate, counter, measure, range, start_range, step};
use serde_json::{Value, json};

use crate::common::*;

/// One amount of each scope that has it, by path.
fn amounts(report: &Value, key: &str) -> BTreeMap<String, u64> {
    let rows = report["scopes"].as_array().unwrap().iter();
    rows.filter_map(|row| {
        let names: Vec<_> = row["path"].as_array()?.iter().filter_map(Value::as_str).collect();
        Some((names.join("/"), row[key].as_u64()?))
    })
    .collect()
}

fn row<'a>(report: &'a Value, path: &[&str]) -> &'a Value {
    report["scopes"].as_array().unwrap().iter().find(|row| row["path"] == json!(path)).unwrap()
}

#[annotate("gemm", flops = 2 * m * n * k, bytes = 4 * (m * k + k * n + m * n))]
fn gemm(stream: &Stream, m: u64, n: u64, k: u64) {
    stream.launch("gemm", || {});
}

#[test]
fn a_scope_has_what_it_declares_or_else_the_sum_over_its_children() {
    isolated(|| {
        let stream = Stream::new("compute");
        let report = Trace::of(|| {
            for i in 0..3 {
                let _step = step!("train", i, items = 10_usize);
                gemm(&stream, 2, 3, 4);
                let _fused = range!("fused", flops = 1000, items = 7);
                gemm(&stream, 1, 1, 1);
            }
        })
        .report();
        let flops =
            [("train", 3144), ("train/gemm", 144), ("train/fused", 3000), ("train/fused/gemm", 6)];
        assert_eq!(amounts(&report, "flops"), table(flops));
        assert_eq!(amounts(&report, "bytes")["train"], 3 * (104 + 12));
        assert_eq!(amounts(&report, "items"), table([("train", 30), ("train/fused", 21)]));
        let train = row(&report, &["train"]);
        assert_eq!(
            (&train["rates"]["time"], &train["rates"]["time_ns"]),
            (&json!("device"), &train["device_ns"])
        );
    });
}

#[test]
fn work_is_evaluated_only_while_something_listens() {
    isolated(|| {
        let count = Cell::new(0);
        let annotate = || {
            let next = || count.replace(count.get() + 1);
            drop(range!("range", flops = next()));
            drop(step!("step", 0, items = next()));
            drop(start_range!("request", bytes = next()));
            count.take()
        };
        assert_eq!([annotate(), annotate()], [0, 0]);
        Trace::of(|| assert_eq!(annotate(), 3));
        assert_eq!(measure(annotate).unwrap().into_value(), 3);
        let builder = Builder::new("program");
        assert_eq!(annotate(), 3);
        builder.finish();
        assert_eq!(annotate(), 0);
    });
}

#[test]
fn any_integer_is_an_amount_and_a_large_constant_needs_no_suffix() {
    #[annotate(flops = *flops, bytes = bytes.len(), items = items, dtype = dtype)]
    fn named_like_the_keys(flops: &i128, bytes: Vec<u8>, items: i32, dtype: String) -> Vec<u8> {
        bytes
    }
    let work = |run: &dyn Fn()| {
        let work = measure(run).unwrap().work();
        [work.flops, work.bytes, work.items]
    };
    let odd = work(&|| drop(named_like_the_keys(&9, vec![0; 3], -1, "bf16".into())));
    assert_eq!(odd, [Some(9), Some(3), Some(0)]);
    assert_eq!(
        work(&|| drop(range!("large", flops = 2 * 4096 * 4096 * 4096))),
        [Some(1 << 37), None, None]
    );
    // As before, a variable with one of these names is a name, a number or a payload.
    let (flops, bytes, items) = ("name", 3, 4.5);
    assert_eq!(work(&|| drop(step!(flops, bytes, payload = items))), [None; 3]);
}

#[test]
fn a_future_counts_once_however_often_it_is_polled() {
    #[annotate(bytes = buffer.len())]
    async fn send(buffer: Vec<u8>) -> Vec<u8> {
        let _held = range!("held", items = 2);
        let mut polls = 0..3;
        poll_fn(|_| if polls.next().is_some() { Poll::Pending } else { Poll::Ready(()) }).await;
        buffer
    }
    isolated(|| {
        let report = Trace::of(|| {
            let mut task = pin!(send(vec![0; 64]));
            while task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
            let request = start_range!("request", items = 5);
            thread::spawn(move || request.end()).join().unwrap();
        })
        .report();
        assert_eq!(amounts(&report, "bytes"), table([("send", 64)]));
        assert_eq!(
            amounts(&report, "items"),
            table([("send", 2), ("send/held", 2), ("request", 5)])
        );
        assert_eq!(row(&report, &["send"])["rates"]["time"], "host");
        assert_eq!(row(&report, &["request"])["rates"]["time"], "alive");
    });
}

#[test]
fn measure_has_the_work_of_its_own_threads_and_of_one_run() {
    let stream = Stream::new("compute");
    let _outside = range!("outside", flops = 1_000_000);
    let run = || {
        gemm(&stream, 2, 3, 4);
        let scope = Scope::current();
        thread::scope(|threads| {
            threads.spawn(|| {
                let _entered = scope.enter();
                gemm(&stream, 1, 1, 1);
            });
            threads.spawn(|| gemm(&stream, 100, 100, 100));
        });
    };
    let measured = measure(run).unwrap();
    assert_eq!(measured.work().flops, Some(50));
    assert_eq!(measured.rates(), measured.work().rates(measured.total().unwrap()));
    assert_eq!(Measure::new().warm_up(1).repeat(3, run).unwrap().work(), measured.work());
}

/// Two calls of `layer`, each of two ops, and then all four fused. The first op is never run.
fn build() -> (Program, [OpId; 5]) {
    let _setup = range!("setup");
    let mut builder = Builder::new("forward");
    let [[a, b], [c, d]] = [(); 2].map(|()| {
        let _layer = range!("layer", flops = 100);
        let dot = builder.op("dot");
        let _bias = range!("bias", bytes = 8);
        [dot, builder.op("add")]
    });
    let fused = builder.fuse("fusion", [a, b, c, d]);
    (builder.finish(), [a, b, c, d, fused])
}

/// Runs each of `ops` three times, with two kernels a run.
fn infer(program: &Program, ops: &[OpId]) {
    let stream = Stream::new("compute");
    for _ in 0..3 {
        let _infer = range!("infer");
        for &op in ops {
            let _running = program.run(op);
            (0..2).for_each(|_| stream.launch("kernel", || {}));
        }
    }
    stream.synchronize();
}

#[test]
fn a_programs_work_counts_once_for_each_run_and_not_for_the_build() {
    isolated(|| {
        for run in [1..4, 4..5] {
            let report = Trace::of(|| {
                let (program, ops) = build();
                infer(&program, &ops[run]);
            })
            .report();
            assert_eq!(amounts(&report, "flops"), table([("infer", 600), ("infer/layer", 600)]));
            assert_eq!(amounts(&report, "bytes")["infer/layer/bias"], 48);
        }
    });
}

#[test]
fn a_programs_work_survives_a_compile_cache_and_a_compiler_that_keeps_only_names() {
    isolated(|| {
        let (program, ops) = build();
        let mut renamed = Builder::new("forward");
        let through_name = |place: &Place| {
            Place::new(place.path(), "", 0).with_work_of(&format!("op{}", place.work_suffix()))
        };
        let fused = renamed.op_at("fusion", program.ops()[4].places().iter().map(through_name));
        let loaded = Program::from_bytes(&program.to_bytes()).unwrap();
        for (program, op) in [(loaded, ops[4]), (renamed.finish(), fused)] {
            let work = measure(|| infer(&program, &[op])).unwrap().work();
            assert_eq!((work.flops, work.bytes), (Some(600), Some(48)));
        }
    });
}

struct Sampler;

impl Backend for Sampler {
    fn start(&self, _: Port) -> Result<(), BackendError> {
        Ok(())
    }
}

/// Uses each record and event that has work or a counter, `steps` times.
fn everything(steps: u64) {
    static PORT: std::sync::LazyLock<Port> =
        std::sync::LazyLock::new(|| backend::register("sampler", Sampler));
    let (program, ops) = build();
    let (device, [name, unit]) = (PORT.device(2, "Sampled"), ["clock", "MHz"].map(backend::name));
    for number in 0..steps {
        let _step = step!("train", number, items = 4);
        counter!("loss", 1.0 / (number + 1) as f64);
        counter!("queue", -3, index = 1);
        counter!("loss", f64::NAN);
        PORT.report_counter(Some(device), name, unit, 1980.0);
        let correlation = PORT.new_correlation();
        PORT.call(backend::CallKind::Program, name, correlation, || Ok::<_, ()>(())).unwrap();
        for &op in &ops[..4] {
            let kernel = backend::Operation::kernel(device, correlation, "kernel");
            let now_ns = backend::now_ns();
            PORT.report(kernel.origin(program.origin(op)).time(now_ns, now_ns + 25, 0));
        }
    }
}

fn has_everything(report: &Value, steps: u64) {
    assert_eq!(amounts(report, "items"), table([("train", 4 * steps)]));
    assert_eq!(
        amounts(report, "flops"),
        table([("train", 200 * steps), ("train/layer", 200 * steps)])
    );
    assert_eq!(row(report, &["train", "layer"])["rates"]["flops_per_s"], 2e9);
    let least = 1.0 / steps as f64;
    let expected = json!([
        {"name": "loss", "unit": "", "device": null, "count": steps, "min": least, "max": 1.0, "last": least},
        {"name": "queue[1]", "unit": "", "device": null, "count": steps, "min": -3.0, "max": -3.0, "last": -3.0},
        {"name": "clock", "unit": "MHz", "device": 2, "count": steps, "min": 1980.0, "max": 1980.0, "last": 1980.0},
    ]);
    assert_eq!(report["counters"], expected);
}

#[test]
fn work_and_counters_are_whole_across_the_parts_of_a_rotated_recording() {
    isolated(|| {
        let folder = tempfile::tempdir().unwrap();
        let session = Session::builder().rotate(64 << 10, usize::MAX).start(folder.path()).unwrap();
        everything(2048);
        session.stop().unwrap();
        let mut parts: Vec<_> =
            folder.path().read_dir().unwrap().map(|part| part.unwrap().path()).collect();
        parts.retain(|part| part.extension().is_some_and(|extension| extension == "kscope"));
        parts.sort();
        assert!(parts.len() > 2, "{parts:?}");
        // Each part defines what it uses.
        for part in &parts {
            assert!(!report(part).to_string().contains("<lost"), "{part:?}");
        }
        let whole = Trace::new();
        let bytes: Vec<_> = parts.iter().flat_map(|part| std::fs::read(part).unwrap()).collect();
        std::fs::write(&whole.path, bytes).unwrap();
        has_everything(&whole.report(), 2048);
    });
}

#[test]
fn the_stored_trace_with_work_and_counters_reads_whole() {
    has_everything(
        &report(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1-work.kscope")),
        4,
    );
}
