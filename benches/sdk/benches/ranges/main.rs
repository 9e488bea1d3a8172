//! What a range and a launch cost, beside the floor and the peers:
//! `cargo bench -p kernscope-sdk-bench --bench ranges`.
//!
//! The cases take turns. Verdicts are on each one's least CPU time, and its median is shown too.

mod cases;
#[path = "../floor/mod.rs"]
mod floor;
mod idle;
mod system;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{array, env, fs, thread};

use cases::Cost;
use kernscope::{Session, cuda};
use kernscope_cuda_support::Fakes;
use kernscope_test_support::bench::{median, turns, verdict};

const ROUNDS: usize = 31;
const LONG_RUNS: usize = 5;
const LONG_RANGES: f64 = 20e6;

type Case = fn(&Path) -> Option<Cost>;

const CASES: [(&str, Case); 14] = [
    ("kernscope, not recording", idle::kernscope),
    ("tracing, no subscriber", idle::tracing),
    ("kernscope, recording", cases::recording),
    ("kernscope, 4,096 scopes", cases::many_scopes),
    ("kernscope, two threads", cases::two_threads),
    ("kernscope, a launch's callbacks", cases::launch),
    ("the floor", cases::floor),
    ("puffin", cases::puffin),
    ("fastrace", cases::fastrace),
    ("kernscope, the same loop without work", idle::without_work),
    ("kernscope, with work, not recording", idle::with_work),
    ("kernscope, with work, recording", cases::with_work),
    ("kernscope, a mark with a payload", cases::marks),
    ("kernscope, a counter", cases::counters),
];

fn main() {
    // Only the launches need CUPTI.
    cuda::Options::new().enabled(false).apply();
    if let Some(path) = env::var_os("KERNSCOPE_BENCH_LONG_RUN") {
        return long_run(Path::new(&path));
    }
    if env::var_os("FAKE_CUDA").is_none() {
        let mut again = Command::new(env::current_exe().expect("the benchmark has a path"));
        return assert!(Fakes::new().apply(&mut again).status().expect("it starts").success());
    }
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let path = folder.path().join("bench.kscope");

    let mut rounds = CASES.map(|_| Vec::new());
    for at in turns(CASES.len(), ROUNDS) {
        rounds[at].extend(CASES[at].1(&path));
    }
    let show = |name: &str, ns: Vec<f64>| {
        let least = ns.iter().copied().reduce(f64::min).expect("some round lost nothing");
        println!("{name:<44} {least:>8.1} ns   median {:.1} ns", median(ns));
        least
    };
    let least: [_; CASES.len()] =
        array::from_fn(|at| show(CASES[at].0, rounds[at].iter().map(|cost| cost.thread).collect()));
    let [idle, tracing, recording, many, two, launch, floor, puffin, ..] = least;
    let [.., no_work, idle_work, work, mark, counter] = least;
    let whole = rounds[2].iter().map(|cost| cost.process).collect();
    let whole = show("kernscope, recording, whole process", whole);
    println!();
    verdict("not recording / tracing", idle / tracing, 1.0);
    verdict("recording / floor", recording / floor, 1.2);
    verdict("recording / puffin", recording / puffin, 0.45);
    verdict("4,096 scopes / recording", many / recording, 1.25);
    verdict("two threads / recording", two / recording, 1.25);
    verdict("whole process / floor", whole / floor, 2.0);
    verdict("a launch's callbacks / floor", launch / floor, 2.0);
    verdict("with work / plain, not recording", idle_work / no_work, 1.0);
    verdict("with work, recording / floor", work / floor, 1.5);
    verdict("a counter / a mark", counter / mark, 1.0);

    let runs: Vec<_> = (0..LONG_RUNS).map(|_| spawn_long_run(&path)).collect();
    let sorted = |column: usize| {
        let mut values: Vec<_> = runs.iter().map(|run| run[column]).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    verdict("20 million ranges: lost, median run", sorted(0)[LONG_RUNS / 2], 0.0);
    verdict("20 million ranges: bytes each, worst run", sorted(1)[LONG_RUNS - 1], 6.0);
    verdict("20 million ranges: peak MB, worst run", sorted(2)[LONG_RUNS - 1], 32.0);
    println!("lost in each run: {:?}", sorted(0));
    verdict("ms until a range is in the file, worst", worst_delay_ms(&path), 250.0);
}

/// How long after a range of an otherwise idle thread the file grows.
fn worst_delay_ms(path: &Path) -> f64 {
    let length = || fs::metadata(path).expect("the file is there").len();
    let _session = Session::start(path).expect("the file can be made");
    let delay = |pause_ms| {
        // The pauses differ, so that ranges fall at every phase of the writer's timer.
        thread::sleep(Duration::from_millis(pause_ms));
        let (before, start) = (length(), Instant::now());
        drop(kernscope::range!("alone"));
        while length() == before {
            thread::sleep(Duration::from_micros(200));
        }
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..50).rev().map(delay).fold(0.0, f64::max)
}

/// In a process of its own, so that the peak memory is this run's.
fn spawn_long_run(path: &Path) -> Vec<f64> {
    let program = env::current_exe().expect("the benchmark has a path");
    let output =
        Command::new(program).env("KERNSCOPE_BENCH_LONG_RUN", path).output().expect("it runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout)
        .split_whitespace()
        .map(|number| number.parse().expect("a number"))
        .collect()
}

/// Prints the ranges lost, the file's bytes a range, and the peak memory in MB.
fn long_run(path: &Path) {
    let session = Session::start(path).expect("the file can be made");
    (0..LONG_RANGES as usize / 1000).for_each(|_| cases::kernscope_root());
    let lost = session.stop().expect("the file can be written").lost() as f64;
    let bytes = fs::metadata(path).expect("the file is there").len() as f64;
    println!("{lost} {} {}", bytes / (LONG_RANGES - lost), system::peak_bytes() / 1e6);
}
