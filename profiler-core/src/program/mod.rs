//! Names that survive compilation, for compilers written in Rust.
//!
//! Annotations run once, while a program is built, and its kernels run later, fused and renamed. A
//! [`Builder`] notes the scope and the source line of each op, and the finished [`Program`] says
//! which op a launch is of. A kernel's path is then its launch scope plus its op's build scope. A
//! fused op is charged to the deepest scope that all its parts are in, and the report lists them.
//!
//! None of this depends on a capture, so a program built at start-up has its names in every later one.

mod builder;
mod file;
#[doc(hidden)]
pub mod foreign;
mod place;
mod table;

pub use builder::Builder;
pub use file::LoadError;
pub use place::Place;
pub use table::{Op, OpId, Program, Running};
