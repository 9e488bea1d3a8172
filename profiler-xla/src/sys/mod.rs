//! The parts of PJRT's C API that are used here.
//!
//! Every function takes one struct that begins with its own size, and both the structs and the
//! function table only ever grow at the end. So each struct here stops at the last field that is
//! needed, and nothing past a `struct_size` is ever read.

#![allow(unsafe_code, reason = "FFI")]

mod functions;
mod table;

pub use functions::*;
pub use table::*;
