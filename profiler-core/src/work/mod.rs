//! Declared work: the FLOPs, bytes and items that an annotation says its range stands for.
//!
//! A declaration goes to each of three listeners that is present. A recording and a `measure` call
//! add it to its scope. A [`Build`] holds it, in case the range builds ops that run later: the ops
//! then carry the work, and the first two listeners are told to take it back.

mod build;
mod listeners;

pub use build::Build;
pub use listeners::{Receipt, declare, declare_for_new_range, is_wanted, withdraw};
pub(crate) use listeners::{WorkCalls, declare_for_op};

use kernscope_trace::{DataType, Work};

use crate::thread;

/// Declares work for the current scope, at the start of an `async` body. It calls `work` only if
/// something listens.
#[inline]
pub fn declare_here(work: impl FnOnce() -> Work) {
    if is_wanted() {
        declare(thread::current(), &work());
    }
}

/// The type that a string literal names.
///
/// # Panics
///
/// If it names none. The macros call it in a constant, so that is a compile error.
pub const fn data_type_of_literal(name: &str) -> DataType {
    match DataType::named(name) {
        DataType::Unknown => panic!("`dtype` is one of f64, f32, tf32, f16, bf16, f8 and i8"),
        known => known,
    }
}
