//! Records a few steps of an annotated model.
//!
//! `cargo run --release -p kernscope-cuda-examples --bin layers`

use std::process::ExitCode;

use kernscope::{Session, step};
use kernscope_cuda_examples::{Model, Result, finish};

fn run() -> Result {
    let model = Model::new()?;
    let session = Session::start("layers.kscope")?;
    // Under `nsys profile -c cudaProfilerApi`, Nsight records this much and no more.
    let _capture = kernscope::cuda::capture_range()?;
    for i in 0..4_u64 {
        let _step = step!("infer", i);
        let mut x = model.load()?;
        model.forward(&mut x)?;
        model.stream.synchronize()?;
    }
    let recording = session.stop()?;
    for reason in recording.backends().iter().filter_map(|backend| backend.unavailable.as_ref()) {
        eprintln!("{reason}");
    }
    println!("Now run: kernscope report {}", recording.path().display());
    Ok(())
}

fn main() -> ExitCode {
    finish(run())
}
