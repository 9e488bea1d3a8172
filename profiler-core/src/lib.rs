//! Call sites, the scope table, NVTX, the recorder and the back-end API.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! An annotation looks its scope up in the [`table`], pushes it on its [`thread`]'s stack, tells
//! NVTX if a tool is attached, and appends a word to its thread's buffer if a [`recorder`] runs. A
//! [`backend`] reports launches into the same buffer, and operations into a queue. The recorder's
//! thread drains both into a `.kscope` stream; a [`measure`] call keeps its own copy.

mod annotation;
pub mod backend;
mod buffer;
pub mod clock;
pub mod color;
mod definitions;
pub mod fork;
mod future;
pub mod host;
pub mod injection;
mod lock;
pub mod measure;
mod memory;
mod mode;
mod movable;
mod nvtx;
mod os;
mod platform;
pub mod process;
pub mod program;
pub mod recorder;
mod runtime;
mod scope;
mod serve;
mod setting;
pub mod stacks;
pub mod step;
mod sync;
pub mod table;
pub mod thread;
mod thread_exit;
pub mod thread_names;
mod value;
pub mod work;

pub use annotation::{Annotation, NO_RANGE, Range};
pub use fork::is_forked_child;
pub use future::{FutureExt, Scoped};
pub use lock::{TableLock, lock};
pub use memory::StaticRef;
pub use mode::ENABLED;
pub use movable::{MovableRange, NO_MOVABLE_RANGE};
pub use os::{
    AtExit, CloseOnFork, finish_before_exit_hooks, finish_now, open_pipe, raise_descriptor, spawn,
    warn, with_signals_blocked, without_write_signals,
};
pub use scope::{Entered, Scope, resume_child};
pub use serve::link_runtime;
pub use setting::setting;
pub use table::name::Name;
pub use value::{Amount, Index, Number, Payload, RunTimeName, StepNumber};

/// The record types, for the crates that build on this one.
pub use kernscope_trace as trace;
