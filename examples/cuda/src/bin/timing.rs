//! Times a closure: between two CUDA events, and then kernel by kernel with CUPTI.
//!
//! `cargo run --release -p kernscope-cuda-examples --bin timing`

use std::process::ExitCode;

use kernscope::Measure;
use kernscope::cuda::measure_events;
use kernscope_cuda_examples::{Model, Result, finish};

fn run() -> Result {
    let model = Model::new()?;
    let mut x = model.load()?;
    model.forward(&mut x)?;

    let timed = measure_events(&model.stream, || model.forward(&mut x))?;
    println!("events: {:?}, gaps included", timed.elapsed());
    timed.into_value()?;

    let measured = kernscope::measure(|| model.forward(&mut x))?;
    println!(
        "cupti: {:?} in {} kernels",
        measured.total().unwrap_or_default(),
        measured.kernels().len()
    );
    measured.into_value()?;

    let repeated = Measure::new().warm_up(2).repeat(20, || model.forward(&mut x))?;
    for kernel in repeated.kernels() {
        let (median, spread) = (kernel.times.median(), kernel.times.spread());
        println!("{:<28} {:<8} median {median:?}, spread {spread:?}", kernel.scope, kernel.name);
    }
    repeated.into_value()
}

fn main() -> ExitCode {
    finish(run())
}
