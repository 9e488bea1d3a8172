//! kernscope's part of a launch, while a session records: the entry and the exit callback together.
//!
//! The fake CUPTI calls both in a bare loop, so nothing here is the cost of CUDA or of CUPTI.

#![allow(unsafe_code, reason = "the floor reads the cycle counter")]

use std::hint::black_box;
use std::process::{Command, ExitCode};
use std::time::Duration;

use cpu_time::ThreadTime;
use kernscope::{Session, range};
use kernscope_cuda_support::{Fakes, Gpu, Stream, bare_launches};

const LAUNCHES: u32 = 20_000;
const ROUNDS: usize = 101;
const TARGET: f64 = 2.0;

#[cfg(target_arch = "x86_64")]
fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
fn ticks() -> u64 {
    kernscope::backend::now_ns() as u64
}

/// The calling thread's CPU time, as in the range benchmark.
fn nanoseconds_each(work: impl FnOnce()) -> f64 {
    let start = ThreadTime::now();
    work();
    start.elapsed().as_nanos() as f64 / f64::from(LAUNCHES)
}

/// Two clock reads and two stores.
fn floor(buffer: &mut [[u64; 2]]) -> f64 {
    nanoseconds_each(|| {
        for launch in buffer.iter_mut() {
            launch[0] = ticks();
            black_box(());
            launch[1] = ticks();
        }
        black_box(buffer);
    })
}

fn callbacks(stream: Stream) -> f64 {
    let folder = tempfile::tempdir().expect("a temporary folder");
    // No record will ever come for these launches.
    let builder = Session::builder().device_timeout(Duration::ZERO);
    let session = builder.start(folder.path().join("run.kscope")).expect("a session");
    let _scope = range!("model");
    let cost = nanoseconds_each(|| bare_launches(stream, LAUNCHES));
    let recording = session.stop().expect("a recording");
    assert_eq!((recording.unfinished(), recording.lost()), (LAUNCHES.into(), 0));
    cost
}

/// The least and the median. The range benchmark's figures are the least, too.
fn summary(mut values: Vec<f64>) -> [f64; 2] {
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2]]
}

fn main() -> ExitCode {
    if std::env::var_os("FAKE_CUDA").is_none() {
        let mut again = Command::new(std::env::current_exe().expect("the benchmark's path"));
        let status = Fakes::new().apply(&mut again).status().expect("the benchmark starts");
        return if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let stream = Gpu::open(0).stream();
    let mut buffer = vec![[0; 2]; LAUNCHES as usize];
    let (floors, ours) = (0..ROUNDS).map(|_| (floor(&mut buffer), callbacks(stream))).unzip();
    let rounds = summary(floors).into_iter().zip(summary(ours));
    for (round, (floor, ours)) in ["least", "median"].into_iter().zip(rounds) {
        let ratio = ours / floor;
        println!(
            "{round:<6} floor {floor:.1} ns, ours {ours:.1} ns: {ratio:.2}x, target {TARGET}x"
        );
    }
    ExitCode::SUCCESS
}
