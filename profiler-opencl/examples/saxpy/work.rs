//! A kernel of our own and a CLBlast routine, both on `f32` vectors.

#![allow(unsafe_code, reason = "OpenCL and CLBlast are C APIs")]

use std::error::Error;
use std::ptr;

use kernscope_opencl::Queue;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::event::Event;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_command_queue, cl_event, cl_mem};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SOURCE: &str = "kernel void saxpy(float a, global const float *x, global float *y) {
    y[get_global_id(0)] += a * x[get_global_id(0)];
}";

pub struct Vector {
    pub buffer: Buffer<f32>,
    pub length: usize,
}

impl Vector {
    pub fn upload(context: &Context, queue: &Queue, data: &[f32]) -> Result<Self> {
        // SAFETY: the buffer is as long as the data, and the write blocks.
        unsafe {
            let mut buffer =
                Buffer::create(context, CL_MEM_READ_WRITE, data.len(), ptr::null_mut())?;
            queue.transfer(size_of_val(data), |queue| {
                queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, data, &[])
            })?;
            Ok(Self { buffer, length: data.len() })
        }
    }

    pub fn download(&self, queue: &Queue) -> Result<Vec<f32>> {
        let mut data = vec![0.0; self.length];
        queue.transfer(size_of_val(data.as_slice()), |queue| {
            // SAFETY: the data is as long as the buffer, and the read blocks.
            unsafe { queue.enqueue_read_buffer(&self.buffer, CL_BLOCKING, 0, &mut data, &[]) }
        })?;
        Ok(data)
    }
}

pub struct Saxpy(pub Kernel);

impl Saxpy {
    pub fn new(context: &Context) -> Result<Self> {
        let program = Program::create_and_build_from_source(context, SOURCE, "")?;
        Ok(Self(Kernel::create(&program, "saxpy")?))
    }

    /// Enqueues `y += a * x`.
    pub fn enqueue(
        &self,
        queue: &CommandQueue,
        a: f32,
        x: &Vector,
        y: &Vector,
    ) -> opencl3::Result<Event> {
        // SAFETY: the arguments are the kernel's, and it stays within both vectors.
        unsafe {
            ExecuteKernel::new(&self.0)
                .set_arg(&a)
                .set_arg(&x.buffer)
                .set_arg(&y.buffer)
                .set_global_work_size(x.length.min(y.length))
                .enqueue_nd_range(queue)
        }
    }
}

#[rustfmt::skip]
type Sdot = unsafe extern "C" fn(
    usize, cl_mem, usize, cl_mem, usize, usize, cl_mem, usize, usize,
    *mut cl_command_queue, *mut cl_event,
) -> i32;

pub struct ClBlast(Sdot);

impl ClBlast {
    pub fn load() -> Result<Self> {
        // SAFETY: this is the function's type in `clblast_c.h`, and the library is never unloaded.
        unsafe {
            let library = libloading::Library::new("libclblast.so.1")
                .map_err(|_| "cannot load CLBlast. Install it, as Debian's libclblast1 does.")?;
            Ok(Self(*Box::leak(Box::new(library)).get(c"CLBlastSdot")?))
        }
    }

    /// Enqueues `result[0] = x . y`, which is two kernels, and returns the event of the second.
    pub fn dot(
        &self,
        queue: &CommandQueue,
        x: &Vector,
        y: &Vector,
        result: &Vector,
    ) -> Result<Event> {
        let [x_mem, y_mem, out] = [x, y, result].map(|vector| vector.buffer.get());
        let mut event = ptr::null_mut();
        // SAFETY: the handles are alive, and CLBlast checks the buffers' sizes.
        match unsafe {
            self.0(x.length, out, 0, x_mem, 0, 1, y_mem, 0, 1, &mut queue.get(), &mut event)
        } {
            0 => Ok(Event::new(event)),
            status => Err(format!("CLBlastSdot failed with {status}").into()),
        }
    }
}
