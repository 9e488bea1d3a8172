//! The CUDA back end against NVIDIA's own headers and libraries, none of which needs a GPU.
//!
//! `.ci/steps/40-cuda.sh` installs them, and runs these tests.

#![allow(unsafe_code, reason = "the tests call the real libraries")]

mod callback_names;
mod headers;
mod nvml;
mod toolkit;
mod walker;
