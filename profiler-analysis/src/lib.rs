//! Summaries, findings and diffs, and their text form.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
