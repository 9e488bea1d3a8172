//! The atomics of the lock-free structures. `tests/loom` builds those with its own.

pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64};
