//! The join that attributes device operations to scopes, and the model of a run above it.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! - [`join`] reads records once, and keeps what is small or needed at random: scope trees, host
//!   totals, steps, calls and device operations.
//! - [`timeline`] yields what is too large to keep: finished ranges, spans and marks from another
//!   pass over the sources, and from those the projections of scopes onto streams.
//! - [`dependencies`] says what waited for what, and from that gives critical paths and predictions.
//! - [`intervals`] has unions and overlaps of times.
//! - [`packed`] is the compact table in which the join and the viewer keep their many rows.
//! - [`roles`] says which processes are ranks.
//! - [`peaks`] says how fast a device could be, and how near some work came to that.
//!
//! The report, the viewer and the exports read only these, and never interpret raw host events.

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "read"), allow(dead_code, reason = "only readers use much of this"))]

#[cfg(feature = "read")]
pub mod dependencies;
pub mod intervals;
pub mod join;
pub mod packed;
#[cfg(feature = "read")]
pub mod parallel;
pub mod peaks;
#[cfg(feature = "read")]
pub mod roles;
mod table;
#[cfg(feature = "read")]
pub mod text;
pub mod timeline;
