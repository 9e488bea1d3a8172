//! Launches CubeCL kernels from annotated functions, and prints the report.
//!
//! ```sh
//! cargo run --manifest-path profiler-cubecl/Cargo.toml --example kernels -- cubecl.kscope
//! ```

mod work;

use std::error::Error;
use std::process::ExitCode;

use cubecl::wgpu::{WgpuDevice, WgpuRuntime};
use kernscope::{Session, annotate, step};
use work::Vector;

#[annotate("encoder", green)]
fn encoder(vector: &Vector) {
    vector.add_ones(800);
}

#[annotate("decoder", blue)]
fn decoder(vector: &Vector) {
    vector.add_ones(100);
    vector.double();
}

fn run() -> Result<(), Box<dyn Error>> {
    let trace = std::env::args().nth(1).ok_or("usage: kernels OUT.kscope")?;
    let device = WgpuDevice::default();
    let _observation = kernscope_cubecl::observe_wgpu::<WgpuRuntime>(&device)?;
    let vector = Vector::zeros(&cubecl::Device::Wgpu(device).client(), 1024);

    let session = Session::start(trace)?;
    for i in 0..3_u64 {
        let _step = step!("train", i);
        encoder(&vector);
        decoder(&vector);
    }
    let result = vector.last();
    println!("The result is {result}.\n\n{}", session.stop()?.report()?);
    Ok(())
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
