//! The crate on a real OpenCL driver. PoCL, which runs on the CPU, will do.

#![allow(unsafe_code, reason = "OpenCL is a C API")]

mod commands;
mod library;
mod setup;
mod support;

#[path = "../../examples/saxpy/work.rs"]
mod work;
