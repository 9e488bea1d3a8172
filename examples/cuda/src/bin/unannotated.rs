//! A cudarc and cuBLAS program that knows nothing of kernscope. Its kernels land on its functions:
//!
//! `kernscope run -- cargo run --release -p kernscope-cuda-examples --bin unannotated`
//!
//! The functions are `#[inline(never)]` so that a build without debug information keeps their names.

#![allow(unsafe_code, reason = "launching a kernel is unsafe")]

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DevicePtr, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use libloading::Library;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const STEPS: usize = 5;
const SIZE: i32 = 512;
const LEN: u32 = (SIZE * SIZE) as u32;

type Handle = *mut c_void;
type Sgemm = unsafe extern "C" fn(
    handle: Handle,
    transpose_a: i32,
    transpose_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: &f32,
    a: u64,
    stride_a: i32,
    b: u64,
    stride_b: i32,
    beta: &f32,
    c: u64,
    stride_c: i32,
) -> u32;

/// cuBLAS 13 or 12. cudarc's own bindings find only the version that they were built for.
struct Blas {
    handle: Handle,
    sgemm: Sgemm,
}

impl Blas {
    fn on(stream: &CudaStream) -> Result<Self> {
        // SAFETY: these are cuBLAS's functions with their types, and the library is never unloaded.
        unsafe {
            let library =
                Library::new("libcublas.so.13").or_else(|_| Library::new("libcublas.so.12"));
            let library = Box::leak(Box::new(library.map_err(|_| "there is no cuBLAS 13 or 12")?));
            let create =
                library.get::<unsafe extern "C" fn(&mut Handle) -> u32>("cublasCreate_v2")?;
            let set_stream =
                library.get::<unsafe extern "C" fn(Handle, Handle) -> u32>("cublasSetStream_v2")?;
            let mut handle = null_mut();
            if create(&mut handle) != 0 || set_stream(handle, stream.cu_stream().cast()) != 0 {
                return Err("cuBLAS could not start".into());
            }
            Ok(Self { handle, sgemm: *library.get("cublasSgemm_v2")? })
        }
    }
}

struct Network {
    stream: Arc<CudaStream>,
    blas: Blas,
    relu: CudaFunction,
    input: CudaSlice<f32>,
    output: CudaSlice<f32>,
}

impl Network {
    #[inline(never)]
    fn new() -> Result<Self> {
        // SAFETY: it only tries to load the driver. cudarc would panic later if there were none.
        if !unsafe { cudarc::driver::sys::is_culib_present() } {
            return Err("this example needs an NVIDIA GPU, and there is no CUDA driver".into());
        }
        let context = CudaContext::new(0)?;
        // SAFETY: everything runs on one stream.
        unsafe { context.disable_event_tracking() };
        let module = context.load_module(Ptx::from_src(include_str!("../kernels.ptx")))?;
        let stream = context.new_stream()?;
        let values = vec![0.001; LEN as usize];
        Ok(Self {
            blas: Blas::on(&stream)?,
            relu: module.load_function("relu")?,
            input: stream.clone_htod(&values)?,
            output: stream.clone_htod(&values)?,
            stream,
        })
    }

    #[inline(never)]
    fn forward(&mut self) -> Result {
        self.project()?;
        self.activate()?;
        Ok(self.stream.synchronize()?)
    }

    #[inline(never)]
    fn project(&mut self) -> Result {
        let [x, y] = [&self.input, &self.output].map(|slice| slice.device_ptr(&self.stream).0);
        let Blas { handle, sgemm } = self.blas;
        // SAFETY: both matrices are `SIZE` by `SIZE`.
        match unsafe {
            sgemm(handle, 0, 0, SIZE, SIZE, SIZE, &1.0, x, SIZE, x, SIZE, &0.0, y, SIZE)
        } {
            0 => Ok(()),
            status => Err(format!("cublasSgemm returned {status}").into()),
        }
    }

    #[inline(never)]
    fn activate(&mut self) -> Result {
        let mut launch = self.stream.launch_builder(&self.relu);
        // SAFETY: these are the kernel's parameters, and it stays within `LEN`.
        unsafe { launch.arg(&mut self.output).arg(&LEN).launch(LaunchConfig::for_num_elems(LEN)) }?;
        Ok(())
    }
}

fn main() -> Result {
    let mut network = Network::new()?;
    for _ in 0..STEPS {
        network.forward()?;
    }
    Ok(())
}
