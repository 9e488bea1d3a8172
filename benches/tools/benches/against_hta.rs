//! `kernscope report` against HolisticTraceAnalysis (HTA), on the trace `diff_control`.
//!
//! `benches/tools/against_hta.sh` installs HTA and runs this. It fails if a target is missed.

use std::process::{Command, ExitCode, Stdio};

use kernscope_test_support::bench::{median, release_command, usage};
use kernscope_test_support::{root, shared_traces, tool};

const ROUNDS: usize = 5;
/// The rank that recorded `diff_control`, which HTA has to be told.
const RANK: &str = "3";
const CPU_TARGET: f64 = 15.0;
const MEMORY_TARGET: f64 = 10.0;

fn main() -> ExitCode {
    let trace = shared_traces().join("diff_control/trace.json.gz");
    let mut kernscope = Command::new(release_command());
    kernscope.arg("report").arg(&trace);
    let mut hta = Command::new(tool("KERNSCOPE_TEST_HTA_PYTHON"));
    hta.arg(root().join("benches/tools/hta_breakdowns.py")).arg(&trace).arg(RANK);
    hta.stderr(Stdio::null());

    let (ours, theirs): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| (usage(&mut kernscope), usage(&mut hta))).unzip();
    let our_cpu = median(ours.iter().map(|run| run.cpu_seconds));
    let our_memory = median(ours.iter().map(|run| run.peak_bytes / 1e6));
    let their_memory = median(theirs.iter().map(|run| run.peak_bytes / 1e6));
    let their_whole_cpu = median(theirs.iter().map(|run| run.cpu_seconds));
    // The script's last line is what starting Python and importing HTA took.
    let their_cpu =
        median(theirs.iter().map(|run| {
            run.cpu_seconds - run.output.lines().last().unwrap().parse::<f64>().unwrap()
        }));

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
