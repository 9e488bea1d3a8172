//! Each thread's stack of open ranges, which is tracked whether or not anything records.

pub(crate) mod emit;
pub(crate) mod frame;
pub mod keyed;
pub(crate) mod lane;
pub(crate) mod stack;
pub(crate) mod suspended;

pub use stack::{Ticket, argument, current, observed, recording};
