//! Captures a model into a CUDA graph once, and shows that its replays keep the model's names.
//!
//! `cargo run --release -p kernscope-cuda-examples --bin graph`

use std::process::ExitCode;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use kernscope::cuda::{Detach, Options};
use kernscope::range;
use kernscope_cuda_examples::{Model, Result, finish};

fn run() -> Result {
    // Subscribe now, because the graph is built before anything is measured.
    Options::new().detach(Detach::Never).apply();
    let _profiler = kernscope::init();

    let model = Model::new()?;
    let mut x = model.load()?;
    model.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    model.forward(&mut x)?;
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = model.stream.end_capture(flags)?.ok_or("the capture is empty")?;

    let measured = kernscope::measure(|| {
        let _decode = range!("decode");
        graph.launch()
    })?;
    for kernel in measured.kernels() {
        println!("{:<36} {:<8} {:?}", kernel.scope, kernel.name, kernel.duration);
    }
    Ok(measured.into_value()?)
}

fn main() -> ExitCode {
    finish(run())
}
