//! What a stack costs beside glibc's `backtrace`, and how much sampling slows a program.
//!
//! `cargo bench -p kernscope-stacks --bench stacks`

#![allow(unsafe_code, reason = "it calls `backtrace`")]

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use kernscope_test_support::bench::{median, turns, verdict};
use kernscope_test_support::run;

const FRAMES: usize = 30;
const STACKS_IN_A_ROUND: u32 = 2_000;
const ROUNDS: usize = 21;

/// Calls `leaf` from `depth` more frames, each at an address of its own.
fn descend(depth: usize, leaf: &mut dyn FnMut()) {
    type Level = fn(usize, &mut dyn FnMut());
    #[inline(never)]
    fn level<const N: usize>(depth: usize, leaf: &mut dyn FnMut()) {
        let locals = black_box([depth; N]);
        match depth.checked_sub(1) {
            Some(below) => LEVELS[below](below, leaf),
            None => leaf(),
        }
        black_box(&locals);
    }
    macro_rules! levels {
        ($($number:literal)+) => { [$(level::<$number>),+] };
    }
    static LEVELS: [Level; FRAMES] =
        levels!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
    LEVELS[depth - 1](depth - 1, leaf);
}

fn backtrace() -> usize {
    let mut addresses = [std::ptr::null_mut(); 128];
    // SAFETY: the array has room for that many.
    unsafe { libc::backtrace(addresses.as_mut_ptr(), 128) as usize }
}

/// The nanoseconds that `take` needs at this depth, and the frames that `backtrace` sees there.
fn time_stack(depth: usize, take: fn() -> usize) -> (f64, usize) {
    let mut measured = (0.0, 0);
    descend(depth, &mut || {
        let start = Instant::now();
        for _ in 0..STACKS_IN_A_ROUND {
            assert_ne!(black_box(take)(), 0);
        }
        measured = (start.elapsed().as_nanos() as f64 / f64::from(STACKS_IN_A_ROUND), backtrace());
    });
    measured
}

fn stack_cost() {
    let cases: [fn() -> usize; 2] = [backtrace, || kernscope_stacks::current_stack().index()];
    let depth = FRAMES + 1 - time_stack(1, backtrace).1;
    let mut least = [f64::MAX; 2];
    let mut frames = 0;
    for case in turns(2, ROUNDS) {
        let time_ns;
        (time_ns, frames) = time_stack(depth, cases[case]);
        least[case] = least[case].min(time_ns);
    }
    let [theirs, ours] = least;
    println!(
        "A stack of {frames} frames: backtrace {theirs:.0} ns, kernscope {ours:.0} ns with its ID"
    );
    verdict("A stack, in percent of backtrace", 100.0 * ours / theirs, 12.5);
}

/// Does a fixed amount of arithmetic under 30 frames, and prints how long that took.
fn work(trace: Option<&str>) {
    let session = trace.map(|path| kernscope::Session::start(path).unwrap());
    if session.is_some() {
        kernscope_stacks::start_sampling(|| ()).unwrap();
    }
    let start = Instant::now();
    descend(FRAMES, &mut || {
        black_box(
            (0..200_000_000_u64)
                .fold(black_box(1_u64), |x, i| x.rotate_left(5).wrapping_mul(31) ^ i),
        );
    });
    println!("{}", start.elapsed().as_secs_f64());
}

fn sampling_cost() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("sampled.kscope");
    let mut times = [Vec::new(), Vec::new()];
    for case in turns(2, ROUNDS) {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("work").args((case == 1).then_some(&trace));
        times[case].push(run(&mut child).trim().parse::<f64>().unwrap());
    }
    let slowdown = median(times[1].iter().zip(&times[0]).map(|(sampled, plain)| sampled / plain));
    let [plain, sampled] = times.map(|times| 1e3 * median(times));
    let bytes = trace.metadata().unwrap().len();
    println!(
        "Arithmetic: {plain:.1} ms alone, {sampled:.1} ms sampled, with a trace of {bytes} bytes"
    );
    verdict("Slowdown by sampling, in percent", 100.0 * (slowdown - 1.0), 3.0);
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    if arguments.get(1).is_some_and(|mode| mode == "work") {
        return work(arguments.get(2).map(String::as_str));
    }
    stack_cost();
    sampling_cost();
}
