//! Tunes a matmul through three versions, with a cold cache and with NVML watching for throttling.
//! `examples/matmul` is the same for OpenCL.
//!
//! `cargo run --release -p kernscope-cuda-examples --bin matmul`
//!
//! `--no-verify` skips the check of the products, for a stand-in driver that computes nothing.

#![allow(unsafe_code, reason = "launching a kernel is unsafe")]

#[path = "../../../matmul/src/inputs.rs"]
mod inputs;

use std::process::ExitCode;
use std::sync::Arc;

use cudarc::driver::{CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use kernscope::annotate;
use kernscope::bench::{Bench, Table};
use kernscope_cuda_examples::{Result, finish, open_gpu};

const N: usize = 1024;

/// A kernel of `matmul.cu`.
struct Version {
    name: &'static str,
    function: CudaFunction,
    /// The side of the square of the product that one block computes.
    tile: usize,
}

struct Matrices {
    stream: Arc<CudaStream>,
    a: CudaSlice<f32>,
    b: CudaSlice<f32>,
    product: CudaSlice<f32>,
}

#[annotate("matmul", flops = 2 * N * N * N, bytes = 3 * 4 * N * N, dtype = "f32")]
fn matmul(version: &Version, matrices: &Matrices) {
    let Matrices { stream, a, b, product } = matrices;
    let (n, blocks) = (N as i32, (N / version.tile) as u32);
    let shape =
        LaunchConfig { grid_dim: (blocks, blocks, 1), block_dim: (16, 16, 1), shared_mem_bytes: 0 };
    let mut launch = stream.launch_builder(&version.function);
    // SAFETY: these are the kernel's parameters, the grid covers the matrices exactly, and one stream
    // orders all the uses of the product.
    unsafe { launch.arg(a).arg(b).arg(product).arg(&n).launch(shape) }
        .expect("the launch succeeds");
}

fn run() -> Result {
    let verifies = match std::env::args().nth(1).as_deref() {
        None => true,
        Some("--no-verify") => false,
        Some(_) => return Err("usage: matmul [--no-verify]".into()),
    };
    let context = open_gpu()?;
    let module = context.load_module(Ptx::from_src(include_str!("../matmul.ptx")))?;
    let load =
        |name, tile| module.load_function(name).map(|function| Version { name, function, tile });
    let versions = [load("naive", 16)?, load("tiled", 16)?, load("blocked", 64)?];

    let (stream, inputs) = (context.new_stream()?, inputs::Inputs::new(N));
    let mut matrices = Matrices {
        a: stream.clone_htod(&inputs.a)?,
        b: stream.clone_htod(&inputs.b)?,
        product: stream.alloc_zeros(N * N)?,
        stream: stream.clone(),
    };
    if verifies {
        for version in &versions {
            stream.memset_zeros(&mut matrices.product)?;
            matmul(version, &matrices);
            let mut product = vec![0.0; N * N];
            stream.memcpy_dtoh(&matrices.product, &mut product)?;
            stream.synchronize()?;
            if !inputs.have_product(&product) {
                return Err(format!("{} computes a wrong product", version.name).into());
            }
        }
        println!("All three products are right.\n");
    }

    let bench = Bench::new().cold_cache(true);
    let mut benchmarks = Vec::new();
    for version in &versions {
        benchmarks.push(bench.run(version.name, || matmul(version, &matrices))?);
    }
    println!("{}\n", Table::new(&benchmarks));

    let [_, tiled, blocked] = &versions;
    let comparison = bench.compare(
        (tiled.name, || matmul(tiled, &matrices)),
        (blocked.name, || matmul(blocked, &matrices)),
    )?;
    println!("{comparison}");
    Ok(())
}

fn main() -> ExitCode {
    finish(run())
}
