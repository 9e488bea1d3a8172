//! The `throttled` rule, on a GPU whose rated clock is 1,600 MHz.

use kernscope_analysis::{Report, Rule};
use kernscope_trace::gpu_metrics::{RATED_CLOCK, SM_CLOCK, THROTTLING};
use kernscope_trace::{CounterSample, Record};

use crate::trace::*;

const IDLE: u64 = 0x1;
const LOCKED: u64 = 0x2;
const POWER_CAP: u64 = 0x4;
const HW_THERMAL: u64 = 0x40;

/// `prefill` runs from 40 to 120 ms and `decode` from there to 200 ms, on each of `streams`. Each
/// reading is a clock and a mask, and holds for 40 ms from the start.
fn sampled(streams: u64, readings: [(u32, u64); 6]) -> Report {
    let mut trace = Trace::new();
    trace.set_property(GPU, RATED_CLOCK, "1600000");
    for stream in 0..streams {
        trace.stream = stream;
        for (scope, start) in [("prefill", 40 * MS), ("decode", 120 * MS)] {
            trace.kernel(scope, "gemm", start - (1 + stream as i64) * MS, start, 80 * MS);
        }
    }
    for (at, (clock, mask)) in (0..).zip(readings) {
        for (name, value) in [(SM_CLOCK, clock.into()), (THROTTLING, mask as f64)] {
            let (name, unit, time_ns) =
                (trace.string(name), trace.string(""), trace.process.start_ns + at * 40 * MS);
            let sample = CounterSample { time_ns, name, unit, device: Some(GPU), value };
            trace.records.push(Record::Counter(sample));
        }
    }
    trace.report()
}

#[test]
fn kernels_that_ran_at_a_lowered_clock_get_a_finding_with_the_most_that_it_cost() {
    let full = (1600, 0);
    let readings = [(200, IDLE), full, full, (1200, POWER_CAP), (800, HW_THERMAL), (200, IDLE)];
    for streams in [1, 2] {
        let report = sampled(streams, readings);
        let message = &fires(&report, Rule::Throttled, "decode", 10 * MS + 20 * MS).message;
        for words in ["the power limit and overheating for 50", "800 MHz, from a rated 1600 MHz"] {
            assert!(message.contains(words), "{message}");
        }
    }
}

#[test]
fn a_gpu_that_is_idle_or_locked_low_or_barely_slowed_is_not_throttled() {
    for reading in
        [(200, IDLE), (200, IDLE | POWER_CAP), (800, LOCKED), (800, 0), (1500, POWER_CAP)]
    {
        is_silent(&sampled(1, [reading; 6]), Rule::Throttled);
    }
}

#[test]
fn throttling_while_no_kernel_ran_is_no_finding() {
    let (full, slow) = ((1600, 0), (400, HW_THERMAL));
    is_silent(&sampled(1, [slow, full, full, full, full, slow]), Rule::Throttled);
}
