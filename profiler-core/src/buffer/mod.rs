//! The path of host events from the threads that make them to the recorder, with no lock.
//!
//! Each thread appends [`word`]s to a [`queue`] of its own, which is a chain of blocks from one
//! bounded [`pool`]. So a hot thread can use all of the budget, and an idle one holds one block.

pub(crate) mod loss;
pub(crate) mod pool;
pub(crate) mod queue;
pub(crate) mod word;
