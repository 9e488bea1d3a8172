//! The three versions under criterion. After each, it works the rate out again without kernscope,
//! from the times in OpenCL's own events.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use kernscope::bench::KernelTime;
use kernscope_matmul_example::{FLOPS, Matmul, Result};
use opencl3::event::Event;

const SAMPLES: usize = 20;

fn gflops_by_hand(events: &[Event]) -> Result<f64> {
    let mut total_ns = 0;
    for event in events {
        total_ns += event.profiling_command_end()? - event.profiling_command_start()?;
    }
    Ok((FLOPS * events.len()) as f64 / total_ns as f64)
}

fn main() -> Result {
    let matmul = Matmul::new()?;
    let mut criterion = Criterion::default()
        .with_measurement(KernelTime::new().elements_are_flops())
        .warm_up_time(Duration::from_secs(1))
        .configure_from_args();
    let mut group = criterion.benchmark_group("matmul");
    group.sample_size(SAMPLES).sampling_mode(SamplingMode::Flat);
    group.throughput(Throughput::Elements(FLOPS as u64));

    for version in &matmul.versions {
        let mut events_by_sample = Vec::new();
        group.bench_function(version.name, |bencher| {
            let mut events = Vec::new();
            bencher.iter(|| events.push(matmul.launch(version)));
            events_by_sample.push(events);
        });
        // The batches before the samples were criterion's warm-up.
        if let Some(warm_up) = events_by_sample.len().checked_sub(SAMPLES) {
            let events: Vec<_> = events_by_sample.drain(warm_up..).flatten().collect();
            println!("{} by hand: {:.3} GFLOP/s\n", version.name, gflops_by_hand(&events)?);
        }
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
