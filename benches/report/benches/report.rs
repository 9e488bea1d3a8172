//! Records large traces with the SDK, reports on them with the command, and compares the two.
//!
//! Each runs in a process of its own, whose CPU time and peak memory the operating system gives.

use std::convert::Infallible;
use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use kernscope::backend::{self, Backend, Operation, now_ns};
use kernscope::{Name, Session, range, step};
use kernscope_bench_support::{Usage, usage, verdict};
use kernscope_test_support::{Value, build};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const KERNELS_A_STEP: u64 = 1_000;
const KERNEL_NAMES: [&str; 4] = ["gemm", "softmax", "layer_norm", "gelu"];
/// Each report is run this often, and the run with the median CPU time counts.
const RUNS: usize = 3;

/// A device that costs nothing, so that the recording time is all kernscope's.
struct Idle;

impl Backend for Idle {}

fn record(path: &str, ranges: u64, kernels: u64) -> Result<()> {
    let port = backend::register("bench", Idle);
    let (device, api) = (port.device(0, "bench"), Name::new("launch"));
    let session = Session::builder().buffer_bytes(256 << 20).start(path)?;
    for number in 0..kernels / KERNELS_A_STEP {
        let _step = step!("train", number);
        for kernel in 0..KERNELS_A_STEP {
            let _layer = range!("layer", index = kernel % 24);
            for _ in 2..ranges / kernels {
                let _prepare = range!("prepare");
            }
            let _launch = range!("launch");
            let correlation = port.new_correlation();
            port.launch(api, correlation, || Ok::<_, Infallible>(()))?;
            let (name, start_ns) = (KERNEL_NAMES[kernel as usize % 4], now_ns());
            let end_ns = start_ns + 50 + (correlation * 7919 % 200) as i64;
            port.report(Operation::kernel(device, correlation, name).time(start_ns, end_ns, 0));
        }
        // Lets the writer keep up on a busy machine. It also idles the device, so that the report
        // has gaps to explain, and must read the ranges a second time.
        std::thread::sleep(Duration::from_millis(2));
    }
    let recording = session.stop()?;
    if recording.lost() > 0 {
        return Err(format!("the recording lost {:?}", recording.losses()).into());
    }
    Ok(())
}

/// The usage of recording, and of reporting.
fn compare(cli: &Path, ranges: u64, kernels: u64) -> Result<(Usage, Usage)> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let trace = folder.path().join("big.kscope");
    let sizes = [ranges, kernels].map(|size| size.to_string());
    let recording =
        usage(Command::new(std::env::current_exe()?).arg("record").arg(&trace).args(sizes));

    let mut report = Command::new(cli);
    report.args(["report", "--format", "json"]).arg(&trace);
    let mut runs: Vec<_> = (0..RUNS).map(|_| usage(&mut report)).collect();
    runs.sort_by(|a, b| a.cpu_seconds.total_cmp(&b.cpu_seconds));
    let reporting = runs.swap_remove(RUNS / 2);

    let report: Value = serde_json::from_str(&reporting.output)?;
    let scopes = report["scopes"].as_array().into_iter().flatten();
    let calls: u64 = scopes.filter_map(|scope| scope["calls"].as_u64()).sum();
    assert_eq!(calls, ranges + kernels / KERNELS_A_STEP, "every range and step is reported");
    assert_eq!(report["attribution"]["launch"]["ops"], kernels, "every kernel is attributed");
    println!(
        "{ranges:>11} {kernels:>10} {:>8.0} {:>9.2} {:>9.2} {:>10.1}",
        trace.metadata()?.len() as f64 / 1e6,
        recording.cpu_seconds,
        reporting.cpu_seconds,
        reporting.peak_bytes / 1e6,
    );
    Ok((recording, reporting))
}

fn main() -> Result<()> {
    if let [_, mode, path, ranges, kernels] = &std::env::args().collect::<Vec<_>>()[..]
        && mode == "record"
    {
        return record(path, ranges.parse()?, kernels.parse()?);
    }
    let cli = build(&["--release", "-p", "kernscope-cli"], "kernscope");
    println!("     ranges    kernels  file MB  record s  report s  report MB");
    let (_, small) = compare(&cli, 10_000_000, 1_000_000)?;
    let (_, more_ranges) = compare(&cli, 100_000_000, 1_000_000)?;
    let (recording, large) = compare(&cli, 100_000_000, 10_000_000)?;

    println!();
    for (what, figure, target) in [
        ("report's CPU time over recording's", large.cpu_seconds / recording.cpu_seconds, 2.0),
        ("CPU time, for ten times the input", large.cpu_seconds / small.cpu_seconds, 12.0),
        ("peak bytes a device operation", large.peak_bytes / 1e7, 64.0),
        ("peak memory, for ten times the ranges", more_ranges.peak_bytes / small.peak_bytes, 1.05),
    ] {
        verdict(what, figure, target);
    }
    Ok(())
}
