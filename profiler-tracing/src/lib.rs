//! The tracing-subscriber layer.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! When a span is made, its call site (`call_site`) says which of its fields matter (`fields`), and
//! they decide its site. That, its step and payload (`numbers`), its `work` and the scope that it was made in wait
//! in a slot (`spans`) until the span is entered, when the layer opens a range on the thread's stack,
//! keyed by the span's ID.

#![forbid(unsafe_code)]

mod call_site;
mod fields;
mod layer;
mod numbers;
mod spans;
mod work;

pub use layer::TracingLayer;
