//! What lets our threads, files and exit hook live beside the program's own.

#![allow(unsafe_code)]

mod descriptors;
mod exit;
mod signals;

pub use self::descriptors::{CloseOnFork, open_pipe, raise_descriptor};
pub use self::exit::{AtExit, finish_before_exit_hooks, finish_now};
pub use self::signals::{spawn, warn, with_signals_blocked, without_write_signals};
