//! Other tools' trace formats, in and out.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.

#![forbid(unsafe_code)]

pub mod export;
pub mod import;
