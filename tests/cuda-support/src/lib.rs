//! Runs tests and programs against the fake `libcuda` and `libcupti`.
//!
//! The product finds the fakes as it finds the real libraries, through the environment, so each
//! scenario runs in a process of its own:
//!
//! ```no_run
//! use kernscope_cuda_support::{Fakes, Gpu};
//!
//! Fakes::new().set("devices", 2).run(|| {
//!     let stream = Gpu::open(0).stream();
//!     stream.run("gemm", 5_000);
//!     stream.synchronize();
//! });
//! ```

mod gpu;
mod process;
#[path = "../../fake-cuda/src/script.rs"]
mod script;
mod sys;

pub use gpu::{Gpu, Graph, Kernel, Stream};
pub use process::{Fakes, fake_cupti, fake_driver_folder};
pub use script::{Dictated, Fate};
pub use sys::{
    another_tool, bare_launches, call, calls, cupti_error, dictate, enabled_kinds, fire_callback,
    now_ns, release_held, set_clock, through_runtime,
};
