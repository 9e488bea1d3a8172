//! `kernscope run` on programs that don't call `init()`. `.ci/steps/45-run.sh` runs the ignored tests.

#![cfg(target_os = "linux")]

mod children;
mod containers;
mod cuda;
mod nvml;
mod nvtx;
mod opencl;
mod python;
mod sdk;
mod signals;
mod support;
