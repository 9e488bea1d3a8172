//! The small model that the examples share. Only the annotations are kernscope's: the rest is cudarc.

#![allow(unsafe_code, reason = "launching a kernel is unsafe")]

use std::process::ExitCode;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use kernscope::{annotate, range};

const LEN: u32 = 1 << 20;
const LAYERS: usize = 3;

/// The result of anything in the examples.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The context of the first GPU, for a program that uses one stream.
pub fn open_gpu() -> Result<Arc<CudaContext>> {
    // SAFETY: it only tries to load the driver. cudarc would panic later if there were none.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err("this example needs an NVIDIA GPU, and there is no CUDA driver".into());
    }
    let context = CudaContext::new(0).map_err(|error| {
        format!("this example needs an NVIDIA GPU, and the driver gave {:?}", error.0)
    })?;
    // SAFETY: everything runs on one stream. cudarc's own events would break a graph capture.
    unsafe { context.disable_event_tracking() };
    Ok(context)
}

/// Layers of `relu(x * scale + bias)`, on a stream of the first GPU.
pub struct Model {
    /// Where it runs.
    pub stream: Arc<CudaStream>,
    affine: CudaFunction,
    relu: CudaFunction,
}

impl Model {
    /// Loads the kernels.
    pub fn new() -> Result<Self> {
        let context = open_gpu()?;
        let module = context.load_module(Ptx::from_src(include_str!("kernels.ptx")))?;
        Ok(Self {
            stream: context.new_stream()?,
            affine: module.load_function("affine")?,
            relu: module.load_function("relu")?,
        })
    }

    /// Copies an input to the GPU.
    #[annotate("load", orange)]
    pub fn load(&self) -> Result<CudaSlice<f32>> {
        let input: Vec<f32> = (0..LEN).map(|i| (i as f32).sin()).collect();
        Ok(self.stream.clone_htod(&input)?)
    }

    /// Runs every layer on `x`, in place.
    #[annotate("forward", green)]
    pub fn forward(&self, x: &mut CudaSlice<f32>) -> Result {
        for layer in 0..LAYERS {
            let _layer = range!("layer", index = layer);
            self.linear(x, 1.5, -0.25)?;
            self.activation(x)?;
        }
        Ok(())
    }

    #[annotate("linear", blue)]
    fn linear(&self, x: &mut CudaSlice<f32>, scale: f32, bias: f32) -> Result {
        let len = u32::try_from(x.len())?;
        let mut launch = self.stream.launch_builder(&self.affine);
        // SAFETY: these are the kernel's parameters, and it stays within `len`.
        unsafe {
            launch.arg(x).arg(&len).arg(&scale).arg(&bias).launch(LaunchConfig::for_num_elems(len))
        }?;
        Ok(())
    }

    #[annotate("activation")]
    fn activation(&self, x: &mut CudaSlice<f32>) -> Result {
        let len = u32::try_from(x.len())?;
        let mut launch = self.stream.launch_builder(&self.relu);
        // SAFETY: these are the kernel's parameters, and it stays within `len`.
        unsafe { launch.arg(x).arg(&len).launch(LaunchConfig::for_num_elems(len)) }?;
        Ok(())
    }
}

/// Prints an error as a sentence, and gives the exit status.
pub fn finish(result: Result) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
