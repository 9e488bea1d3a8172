//! The library that `kernscope run` loads into a program.
//!
//! This crate is internal to kernscope and may change in any release.
//!
//! It is one more copy of the SDK. It serves the process's runtime, unless the program has a copy of
//! its own. Every process of a run loads it, shells and compilers too, so it does nothing until the
//! process has something to record.
//!
//! | Module | Job |
//! |---|---|
//! | `entry` | The functions that the loader and the SDK call |
//! | `session` | Starts the process's recording, and gives way to the program's own |
//! | `sudden_end` | Finishes it at `_exit`, `exec` and `SIGTERM` |
//! | `last_thread` | Keeps our threads from outliving the program's, after `pthread_exit` in `main` |
//! | `nvtx` | The NVTX tool |
//! | `cuda`, `opencl` | The hooks of the CUDA driver and of the OpenCL loader |
//! | `stacks` | Turns on the stacks of launches, and the CPU sampler |
//! | `build_tools` | Recognises cargo and what it runs in order to build |

#![cfg(target_os = "linux")]

mod build_tools;
mod cuda;
mod entry;
mod last_thread;
mod nvtx;
mod opencl;
mod session;
mod stacks;
mod sudden_end;

/// Runs when the library is loaded, which is before `main` if it is preloaded.
fn on_load() {
    last_thread::watch();
    stacks::sample_if_asked();
}

/// Runs once in each process that records, forked ones too, just before its first recording. That is
/// the library's own or that of the program's `init()`.
fn before_first_recording() {
    stacks::take_unless_off();
}
