//! The crate against the real XLA CPU plugin, and against plugins that behave as a test dictates.

#![allow(unsafe_code, reason = "the tests are callers of a C API, and plugins behind it")]

mod cpu;
mod cuda;
mod fake;
mod markers;
mod profiler;
mod remote;
mod support;
mod tables;

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/mlp/graph.rs"]
mod graph;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/mlp/pjrt.rs"]
mod pjrt;
#[allow(dead_code, reason = "the library uses the rest")]
#[path = "../../src/sys/mod.rs"]
mod sys;
