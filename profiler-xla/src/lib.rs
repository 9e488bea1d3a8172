//! kernscope for XLA: the names of annotated Rust functions, inside compiled programs.
//!
//! - **Building.** [`loc`] and [`op_name`] write the current scope into a StableHLO op or an HLO
//!   instruction. A [`Marker`] times a scope on the CPU plugin.
//! - **Running.** [`Plugin`] takes a PJRT plugin's function table and gives back one that records
//!   compiles, transfers and executions. It works beneath any Rust binding.
//! - **Reading.** [`read_module`] gives the scopes of an optimised module's kernels. A `Plugin`
//!   does that by itself.
//!
//! ```no_run
//! use kernscope::program::Builder;
//! use kernscope_xla::{Plugin, loc};
//!
//! let build = Builder::new("forward");
//! let _range = kernscope::range!("activation");
//! let line = format!("%1 = stablehlo.tanh %0 : tensor<8xf32> {}", loc(&build.place(), "tanh"));
//!
//! // SAFETY: the file is a PJRT plugin.
//! let plugin = unsafe { Plugin::load("xla_cpu_pjrt.so") }?;
//! let api = plugin.api(); // Give this to the binding, in place of what GetPjrtApi returns.
//! # Ok::<(), kernscope_xla::Error>(())
//! ```

mod error;
mod executable;
mod execute;
mod hooks;
mod marker;
mod module;
mod names;
mod plugin;
mod profiler;
mod sys;
mod thunks;
mod timeline;

pub use error::Error;
pub use marker::Marker;
pub use module::read_module;
pub use names::{loc, op_name};
pub use plugin::Plugin;
pub use profiler::Profiler;
