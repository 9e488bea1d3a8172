//! A matmul in three versions, on the first OpenCL device.
//!
//! ```sh
//! cargo bench -p kernscope-matmul-example            # under criterion
//! cargo run --release -p kernscope-matmul-example    # as a table
//! ```

#![allow(unsafe_code, reason = "OpenCL is a C API")]

mod inputs;

use std::ptr;

use kernscope::annotate;
use kernscope_opencl::Queue;
use opencl3::context::Context;
use opencl3::event::Event;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use self::inputs::Inputs;

const N: usize = 512;
/// The work of one matmul. A multiply-add is two.
pub const FLOPS: usize = 2 * N * N * N;

/// The result of anything in the example.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A kernel of `matmul.cl`.
pub struct Version {
    /// The kernel's name.
    pub name: &'static str,
    kernel: Kernel,
    /// The columns and the rows of the product that one work-item computes.
    tile: [usize; 2],
}

/// The kernels and their matrices.
pub struct Matmul {
    /// From the slowest to the fastest.
    pub versions: [Version; 3],
    queue: Queue,
    a: Buffer<f32>,
    b: Buffer<f32>,
    product: Buffer<f32>,
}

impl Matmul {
    /// Compiles the kernels, and checks the product of each.
    pub fn new() -> Result<Self> {
        let context = Context::from_device(&kernscope_opencl::default_device()?)?;
        let queue = Queue::create(&context)?;
        let source = include_str!("matmul.cl");
        let program = Program::create_and_build_from_source(&context, source, "")?;
        let load = |name, tile| {
            Kernel::create(&program, name).map(|kernel| Version { name, kernel, tile })
        };
        // SAFETY: there is no host pointer.
        let buffer =
            || unsafe { Buffer::create(&context, CL_MEM_READ_WRITE, N * N, ptr::null_mut()) };
        let mut matmul = Self {
            versions: [
                load("naive", [1, 1])?,
                load("vectorized", [16, 1])?,
                load("blocked", [16, 8])?,
            ],
            queue,
            a: buffer()?,
            b: buffer()?,
            product: buffer()?,
        };

        let inputs = Inputs::new(N);
        upload(&matmul.queue, &mut matmul.a, &inputs.a)?;
        upload(&matmul.queue, &mut matmul.b, &inputs.b)?;
        for version in &matmul.versions {
            let mut product = vec![0.0; N * N];
            upload(&matmul.queue, &mut matmul.product, &product)?;
            matmul.launch(version);
            let queue = matmul.queue.inner();
            // SAFETY: the vector is as long as the buffer, and the read blocks.
            unsafe {
                queue.enqueue_read_buffer(&matmul.product, CL_BLOCKING, 0, &mut product, &[])
            }?;
            if !inputs.have_product(&product) {
                return Err(format!("{} computes a wrong product", version.name).into());
            }
        }
        Ok(matmul)
    }

    /// Enqueues one matmul, and doesn't wait for it.
    #[annotate("matmul", flops = FLOPS, bytes = 3 * 4 * N * N)]
    pub fn launch(&self, version: &Version) -> Event {
        let launched = self.queue.kernel(&version.kernel, |queue| {
            // SAFETY: these are the kernel's arguments, and the work-items cover the matrices exactly.
            unsafe {
                ExecuteKernel::new(&version.kernel)
                    .set_arg(&self.a)
                    .set_arg(&self.b)
                    .set_arg(&self.product)
                    .set_arg(&(N as i32))
                    .set_global_work_sizes(&version.tile.map(|size| N / size))
                    .enqueue_nd_range(queue)
            }
        });
        launched.expect("the launch succeeds")
    }
}

fn upload(queue: &Queue, buffer: &mut Buffer<f32>, matrix: &[f32]) -> opencl3::Result<Event> {
    // SAFETY: every matrix is as long as every buffer, and the write blocks.
    unsafe { queue.inner().enqueue_write_buffer(buffer, CL_BLOCKING, 0, matrix, &[]) }
}
