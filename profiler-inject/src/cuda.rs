//! The hook that the CUDA driver calls, through `CUDA_INJECTION64_PATH`.

#![allow(unsafe_code, reason = "it exports a symbol")]

use std::ffi::c_int;

use kernscope_core::injection;

use crate::entry::guarded;
use crate::{build_tools, session};

/// The driver calls this once, from inside `cuInit`, whether or not it will find a device.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    guarded(|| {
        // If the program's own SDK has CUPTI's back end, that may be what is calling `cuInit`.
        if !kernscope_cupti::is_registered()
            && !injection::is_runtime_too_old()
            && !build_tools::is_this_process()
        {
            session::start();
            kernscope_cupti::register_inside_cu_init();
        }
    });
    1
}
