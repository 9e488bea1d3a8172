//! Records large traces with the SDK, reports on them with the command, and compares the two.
//!
//! Each runs in a process of its own, whose CPU time and peak memory the operating system gives.
//! If `KERNSCOPE_BASELINE` names the command of release 0.1.0, that takes turns on the largest trace.

use std::convert::Infallible;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use kernscope::backend::{self, Backend, Operation, now_ns};
use kernscope::{Name, Session, range, step};
use kernscope_test_support::Value;
use kernscope_test_support::bench::{Usage, median, release_command, turns, usage, verdict};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const KERNELS_A_STEP: u64 = 1_000;
const KERNEL_NAMES: [&str; 4] = ["gemm", "softmax", "layer_norm", "gelu"];
/// The reports take turns this often, and the median of each counts.
const ROUNDS: usize = 7;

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

struct Case {
    ranges: u64,
    kernels: u64,
    trace: PathBuf,
    recording: Usage,
    reports: Vec<Usage>,
}

impl Case {
    fn record(folder: &Path, ranges: u64, kernels: u64) -> Result<Self> {
        let trace = folder.join(format!("{ranges}-{kernels}.kscope"));
        let sizes = [ranges, kernels].map(|size| size.to_string());
        let recording =
            usage(Command::new(std::env::current_exe()?).arg("record").arg(&trace).args(sizes));
        Ok(Self { ranges, kernels, trace, recording, reports: Vec::new() })
    }

    fn report(&self, cli: &Path) -> Result<Usage> {
        let used = usage(Command::new(cli).args(["report", "--format", "json"]).arg(&self.trace));
        let report: Value = serde_json::from_str(&used.output)?;
        let scopes = report["scopes"].as_array().into_iter().flatten();
        let calls: u64 = scopes.filter_map(|scope| scope["calls"].as_u64()).sum();
        let steps = self.kernels / KERNELS_A_STEP;
        assert_eq!(calls, self.ranges + steps, "every range and step is reported");
        assert_eq!(report["attribution"]["launch"]["ops"], self.kernels, "all are attributed");
        Ok(used)
    }

    fn cpu_seconds(&self) -> f64 {
        median(self.reports.iter().map(|report| report.cpu_seconds))
    }

    fn peak_bytes(&self) -> f64 {
        median(self.reports.iter().map(|report| report.peak_bytes))
    }
}

fn main() -> Result<()> {
    if let [_, mode, path, ranges, kernels] = &std::env::args().collect::<Vec<_>>()[..]
        && mode == "record"
    {
        return record(path, ranges.parse()?, kernels.parse()?);
    }
    let cli = release_command();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut cases = [
        Case::record(folder.path(), 10_000_000, 1_000_000)?,
        Case::record(folder.path(), 100_000_000, 1_000_000)?,
        Case::record(folder.path(), 100_000_000, 10_000_000)?,
    ];
    let mut baseline = std::env::var_os("KERNSCOPE_BASELINE").map(|cli| (cli, Vec::new()));
    for at in turns(cases.len() + 1, ROUNDS) {
        if let Some(case) = cases.get_mut(at) {
            let used = case.report(&cli)?;
            case.reports.push(used);
        } else if let Some((cli, seconds)) = &mut baseline {
            seconds.push(cases[2].report(cli.as_ref())?.cpu_seconds);
        }
    }

    println!("     ranges    kernels  file MB  record s  report s  report MB");
    for case in &cases {
        println!(
            "{:>11} {:>10} {:>8.0} {:>9.2} {:>9.2} {:>10.1}",
            case.ranges,
            case.kernels,
            case.trace.metadata()?.len() as f64 / 1e6,
            case.recording.cpu_seconds,
            case.cpu_seconds(),
            case.peak_bytes() / 1e6,
        );
    }
    println!();
    let [small, more_ranges, large] = &cases;
    let over_recording = large.cpu_seconds() / large.recording.cpu_seconds;
    verdict("report's CPU time over recording's", over_recording, 2.0);
    if let Some((_, seconds)) = baseline {
        let seconds = median(seconds);
        let name = format!("CPU time over the baseline's {seconds:.2} s");
        verdict(&name, large.cpu_seconds() / seconds, 1.5);
    }
    verdict("CPU time, for ten times the input", large.cpu_seconds() / small.cpu_seconds(), 12.0);
    verdict("peak bytes a device operation", large.peak_bytes() / large.kernels as f64, 96.0);
    let growth = more_ranges.peak_bytes() / small.peak_bytes();
    verdict("peak memory, for ten times the ranges", growth, 1.05);
    Ok(())
}
