//! `kernscope report` against HolisticTraceAnalysis (HTA), on the trace `diff_control`.
//!
//! `benches/import/run.sh` installs HTA and runs this. It fails if a target is missed.

use std::io::read_to_string;
use std::process::{Command, ExitCode, Stdio};

use kernscope_test_support::{build, root, shared_traces, tool};
use wait4::Wait4;

const ROUNDS: usize = 5;
/// The rank that recorded `diff_control`, which HTA has to be told.
const RANK: &str = "3";
const CPU_TARGET: f64 = 15.0;
const MEMORY_TARGET: f64 = 10.0;

struct Usage {
    cpu_seconds: f64,
    peak_megabytes: f64,
    output: String,
}

fn measure(command: &mut Command) -> Usage {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let output = read_to_string(child.stdout.take().unwrap()).unwrap();
    let ended = child.wait4().unwrap();
    assert!(ended.status.success(), "{command:?} failed");
    let cpu_seconds = (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
    Usage { cpu_seconds, peak_megabytes: ended.rusage.maxrss as f64 / 1e6, output }
}

fn median(runs: &[Usage], figure: fn(&Usage) -> f64) -> f64 {
    let mut figures: Vec<f64> = runs.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn main() -> ExitCode {
    let trace = shared_traces().join("diff_control/trace.json.gz");
    let mut kernscope = Command::new(build(&["--release", "-p", "kernscope-cli"], "kernscope"));
    kernscope.arg("report").arg(&trace);
    let mut hta = Command::new(tool("KERNSCOPE_TEST_HTA_PYTHON"));
    hta.arg(root().join("benches/import/hta_breakdowns.py")).arg(&trace).arg(RANK);

    let (ours, theirs): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| (measure(&mut kernscope), measure(&mut hta))).unzip();
    let our_cpu = median(&ours, |run| run.cpu_seconds);
    let our_memory = median(&ours, |run| run.peak_megabytes);
    let their_memory = median(&theirs, |run| run.peak_megabytes);
    let their_whole_cpu = median(&theirs, |run| run.cpu_seconds);
    // The script's last line is what starting Python and importing HTA took.
    let their_cpu = median(&theirs, |run| {
        run.cpu_seconds - run.output.lines().last().unwrap().parse::<f64>().unwrap()
    });

    let (cpu_ratio, memory_ratio) = (their_cpu / our_cpu, their_memory / our_memory);
    println!("kernscope report  {our_cpu:6.3} CPU-s  {our_memory:6.1} MB");
    println!(
        "HTA               {their_cpu:6.3} CPU-s  {their_memory:6.1} MB  ({their_whole_cpu:.3} CPU-s with start-up)"
    );
    println!(
        "ratio             {cpu_ratio:6.1}x       {memory_ratio:6.1}x    (targets {CPU_TARGET}x and {MEMORY_TARGET}x)"
    );
    ExitCode::from(u8::from(cpu_ratio < CPU_TARGET || memory_ratio < MEMORY_TARGET))
}
