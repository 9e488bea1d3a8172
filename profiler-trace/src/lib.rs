//! The records of a trace, and the `.kscope` file that stores them.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! Everything that makes a trace (the recorder, the file reader, each importer) pushes the same
//! records into a [`Sink`], so everything downstream has one input.

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "read"), allow(dead_code, reason = "only readers use much of this"))]

pub mod file;
pub mod gpu_metrics;
mod id_set;
mod path;
mod record;
mod sink;

pub use id_set::IdSet;
pub use path::path_part;
pub use record::*;
pub use sink::{Discard, Sink, Source, SourceError};
