//! How often a paired comparison is wrong, on real timing: with identical closures, and with one that
//! does 10% more work.

use std::hint::black_box;
use std::time::Duration;

use kernscope::bench::{Bench, BenchError, Verdict};
use kernscope::host::Stream;
use kernscope_test_support::bench::verdict;

const TRIALS: usize = 20;
const STEPS: u64 = 100_000;

/// A chain of dependent multiplications, whose time is proportional to its length.
#[inline(never)]
fn work(steps: u64) {
    (0..steps).fold(1_u64, |state, step| black_box(state.wrapping_mul(31) ^ step));
}

fn trials(source: &str, run: impl Fn(u64)) -> Result<(), BenchError> {
    let bench =
        Bench::new().min_time(Duration::from_millis(50)).max_time(Duration::from_millis(500));
    let (mut false_alarms, mut misses) = (0, 0);
    for _ in 0..TRIALS {
        let against = |steps| bench.compare(("base", || run(STEPS)), ("new", || run(steps)));
        false_alarms +=
            u32::from(matches!(against(STEPS)?.verdict, Verdict::Faster | Verdict::Slower));
        misses += u32::from(against(STEPS + STEPS / 10)?.verdict != Verdict::Slower);
    }
    verdict(&format!("{source}: equals told apart, of {TRIALS}"), false_alarms.into(), 1.0);
    verdict(&format!("{source}: 10% missed, of {TRIALS}"), misses.into(), 1.0);
    Ok(())
}

fn main() -> Result<(), BenchError> {
    trials("wall clock", work)?;
    let stream = Stream::new("compute");
    trials("host stream", |steps| stream.launch("work", move || work(steps)))
}
