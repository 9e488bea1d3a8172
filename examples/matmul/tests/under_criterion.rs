//! `KernelTime`, in real runs of criterion.

use std::process::Command;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use criterion::Criterion;
use kernscope::backend::{self, Backend, BackendError, Operation, Port};
use kernscope::bench::KernelTime;
use kernscope_test_support::{Value, build};

static STARTS: AtomicU32 = AtomicU32::new(0);

struct CountsStarts;

impl Backend for CountsStarts {
    fn start(&self, _: Port) -> Result<(), BackendError> {
        STARTS.fetch_add(1, Relaxed);
        Ok(())
    }
}

#[test]
fn it_attaches_once_and_gives_criterion_the_devices_times() {
    let port = backend::register("modelled", CountsStarts);
    let device = port.device(0, "model");
    let launch = || {
        let id = port.new_correlation();
        port.launch(backend::name("launch"), id, || Ok::<_, ()>(())).unwrap();
        port.report(Operation::kernel(device, id, "second").time(0, 1_000_000_000, 0));
    };
    let folder = tempfile::tempdir().unwrap();
    let mut criterion = Criterion::default()
        .with_measurement(KernelTime::new())
        .output_directory(folder.path())
        .sample_size(10)
        .nresamples(1001)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(10));
    for name in ["first", "second"] {
        criterion.bench_function(name, |bencher| bencher.iter(launch));
        let json = std::fs::read_to_string(folder.path().join(name).join("new/estimates.json"));
        let estimates: Value = json.unwrap().parse().unwrap();
        assert_eq!(estimates["mean"]["point_estimate"], 1e9);
    }
    assert_eq!(STARTS.load(Relaxed), 1);
}

#[test]
#[ignore = "needs PoCL"]
fn criterions_rates_agree_with_opencls_own_times() {
    let program = build(&["-p", "kernscope-matmul-example", "--bench", "matmul"], "matmul");
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(program)
        .args(["--bench", "--warm-up-time=0.05", "--measurement-time=0.3", "--nresamples=1001"])
        .env("CRITERION_HOME", folder.path())
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{stdout}{stderr}");
    assert_eq!(stderr.matches("kernscope: The times are from opencl, on ").count(), 1, "{stderr}");

    // The GFLOP/s that is `skip` words after each `label`.
    let rates = |label, skip| -> Vec<f64> {
        let rate = |text: &str| {
            let words: Vec<_> = text.split_whitespace().skip(skip).take(2).collect();
            let units = [("MFLOP/s", 1e-3), ("GFLOP/s", 1.0), ("TFLOP/s", 1e3)];
            words[0].parse::<f64>().unwrap() * units.iter().find(|it| it.0 == words[1]).unwrap().1
        };
        stdout.split(label).skip(1).map(rate).collect()
    };
    let (printed, by_hand) = (rates("thrpt:", 2), rates("by hand:", 0));
    assert_eq!((printed.len(), by_hand.len()), (3, 3), "{stdout}");
    for (printed, by_hand) in printed.into_iter().zip(by_hand) {
        assert!((printed / by_hand - 1.0).abs() < 0.05, "{stdout}");
    }
}
