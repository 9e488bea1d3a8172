//! A stand-in for `libcuda.so.1`, and the state behind the stand-in for `libcupti`.
//!
//! It computes nothing: a kernel only occupies its stream for a while. It is as awkward as the real
//! libraries are allowed to be, and it aborts the process when a client breaks one of their rules.
//! `FAKE_CUDA` holds its settings (see [`config`]), and tests steer it through [`control`].
//!
//! Every layout and constant is written out here apart from the product's, so that a mistake in one
//! does not hide in the other.

#![allow(unsafe_code, reason = "the whole crate is a C interface")]
#![allow(non_snake_case, reason = "the names are NVIDIA's")]

mod config;
mod control;
mod cupti;
mod driver;
mod injection;
mod nvml;
mod runtime;
mod script;
mod state;

/// Ends the process because the client broke `rule`.
fn breach(rule: &str) -> ! {
    eprintln!("fake CUDA: breach: {rule}");
    std::process::abort()
}
