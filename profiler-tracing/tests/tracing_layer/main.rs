//! The `tracing` layer, async code and thread pools, end to end.

mod bert;
mod composition;
mod cost;
mod fields;
mod futures;
mod nesting;
mod nsight;
mod pools;
mod steps;
mod support;
mod tasks;
mod work;
