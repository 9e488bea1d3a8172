//! Capture from a running process.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
