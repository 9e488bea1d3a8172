//! kernscope for OpenCL: kernels, copies and library calls get the scope that enqueued them, and
//! the device's own times. Nothing here waits for the device.
//!
//! ```no_run
//! use kernscope_opencl::Queue;
//! use opencl3::kernel::{ExecuteKernel, Kernel};
//!
//! #[kernscope::annotate("relu")]
//! fn relu(queue: &Queue, kernel: &Kernel) -> opencl3::Result<()> {
//!     queue.kernel(kernel, |queue| {
//!         // SAFETY: the kernel takes no arguments.
//!         unsafe { ExecuteKernel::new(kernel).set_global_work_size(1024).enqueue_nd_range(queue) }
//!     })?;
//!     Ok(())
//! }
//!
//! let context = opencl3::context::Context::from_device(&kernscope_opencl::default_device()?)?;
//! let queue = Queue::create(&context)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod command;
mod driver;
mod error;
mod ffi;
#[cfg(feature = "layer")]
#[doc(hidden)]
pub mod layer;
mod queue;
mod tracker;

pub use driver::default_device;
pub use error::Error;
pub use queue::Queue;
