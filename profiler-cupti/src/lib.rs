//! The CUPTI and CUDA driver back end.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
