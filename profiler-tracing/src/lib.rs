//! The tracing-subscriber layer.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
