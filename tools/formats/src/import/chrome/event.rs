//! One event of Chrome's trace format.

use std::hash::BuildHasher;

use kernscope_trace::DeviceTime;
use rustc_hash::FxBuildHasher;

use super::args::Args;
use super::json::Value;
use crate::import::model::device_time;

#[derive(Default, Clone, Copy)]
pub struct RawEvent<'a> {
    pub phase: Value<'a>,
    pub category: Value<'a>,
    pub name: Value<'a>,
    pub pid: Value<'a>,
    pub tid: Value<'a>,
    pub ts: Value<'a>,
    pub dur: Value<'a>,
    pub args: Args<'a>,
    /// What pairs async events.
    pub id: Value<'a>,
    /// The source location, which only `tracing-chrome` writes.
    pub file: Value<'a>,
    pub line: Value<'a>,
}

impl RawEvent<'_> {
    /// Its process and thread. Old files write one thread as both `5555` and `"5555"`.
    pub fn track(&self) -> (u64, u64) {
        (id(self.pid), id(self.tid))
    }
}

/// A process's or a thread's ID, which may be negative, or any text.
#[inline]
pub fn id(value: Value<'_>) -> u64 {
    match value.int::<i128>() {
        Some(id) => id as u64,
        None if value.raw().is_empty() => 0,
        None => FxBuildHasher.hash_one(value.raw()),
    }
}

/// Splits off the number that `text` ends with: `stream 7` gives `stream ` and 7.
pub fn split_number(text: &str) -> Option<(&str, u64)> {
    let stem = text.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, text[stem.len()..].parse().ok()?))
}

/// What an event's `cat` means in Kineto's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Annotation,
    Operator,
    Python,
    Call,
    Kernel,
    Copy,
    Memset,
    Sync,
    EventRecord,
    /// Projected annotations, the profiler's own overhead, and whatever is not Kineto's.
    Other,
}

impl Category {
    /// The capitalised names are those of PyTorch 1.8 to 1.11.
    pub fn of(category: Value<'_>) -> Self {
        match category.raw() {
            b"user_annotation" => Self::Annotation,
            b"cpu_op" | b"Operator" | b"operator" => Self::Operator,
            b"python_function" => Self::Python,
            b"kernel" | b"Kernel" | b"mtia_ccp_events" => Self::Kernel,
            b"gpu_memcpy" | b"Memcpy" | b"memcpy" => Self::Copy,
            b"gpu_memset" | b"Memset" | b"memset" => Self::Memset,
            b"cuda_sync" => Self::Sync,
            b"cuda_event" => Self::EventRecord,
            b"Runtime" | b"runtime" => Self::Call,
            other if other.ends_with(b"_runtime") || other.ends_with(b"_driver") => Self::Call,
            // Vendors' forks of Kineto put their device's name in front.
            other if other.ends_with(b"_memcpy") || other.ends_with(b"_MEMCPY") => Self::Copy,
            other if other.ends_with(b"_memset") || other.ends_with(b"_MEMSET") => Self::Memset,
            _ => Self::Other,
        }
    }

    /// Whether no other producer is known to use this name.
    pub fn is_only_kinetos(category: Value<'_>) -> bool {
        matches!(
            category.raw(),
            b"user_annotation"
                | b"cpu_op"
                | b"python_function"
                | b"cuda_runtime"
                | b"cuda_driver"
                | b"cuda_sync"
                | b"gpu_memcpy"
                | b"gpu_memset"
        )
    }
}

/// An event with a duration: an `X`, or a `B` with its `E`.
pub struct Slice<'a> {
    pub event: &'a RawEvent<'a>,
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    /// Its place in the file.
    pub order: u32,
}

impl Slice<'_> {
    pub fn device_time(&self) -> Option<DeviceTime> {
        device_time(self.start_ns?, self.end_ns?)
    }
}
