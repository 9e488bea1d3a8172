//! One event of Chrome's trace format.

use std::hash::BuildHasher;

use kernscope_trace::DeviceTime;
use rustc_hash::FxBuildHasher;

use super::json::{Cursor, Scan, Value};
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
    pub args: Value<'a>,
    /// What pairs async events.
    pub id: Value<'a>,
    /// The source location, which only `tracing-chrome` writes.
    pub file: Value<'a>,
    pub line: Value<'a>,
}

impl<'a> RawEvent<'a> {
    /// How many values an event has.
    pub const VALUES: usize = 11;

    pub fn scan(cursor: &mut Cursor<'a>) -> Scan<Self> {
        let mut event = Self::default();
        cursor.members(&mut |key, value| event.set(key, value))?;
        Ok(event)
    }

    /// Scans an event whose name may hold unescaped quotes.
    pub fn scan_raw_name(cursor: &mut Cursor<'a>) -> Scan<Self> {
        let mut event = Self::default();
        cursor.members_with_raw_name(&mut |key, value| event.set(key, value))?;
        Ok(event)
    }

    #[inline(always)]
    fn set(&mut self, key: &[u8], value: Value<'a>) {
        match key {
            b"ph" => self.phase = value,
            b"cat" => self.category = value,
            b"name" => self.name = value,
            b"pid" => self.pid = value,
            b"tid" => self.tid = value,
            b"ts" => self.ts = value,
            b"dur" => self.dur = value,
            b"args" => self.args = value,
            b"id" | b"id2" => self.id = value,
            b".file" => self.file = value,
            b".line" => self.line = value,
            _ => {}
        }
    }

    pub fn values(&self) -> [Value<'a>; RawEvent::VALUES] {
        let Self { phase, category, name, pid, tid, ts, dur, args, id, file, line } = *self;
        [phase, category, name, pid, tid, ts, dur, args, id, file, line]
    }

    pub fn from_values(values: [Value<'a>; RawEvent::VALUES]) -> Self {
        let [phase, category, name, pid, tid, ts, dur, args, id, file, line] = values;
        Self { phase, category, name, pid, tid, ts, dur, args, id, file, line }
    }

    /// Its process and thread. Old files write one thread as both `5555` and `"5555"`.
    pub fn track(&self) -> (u64, u64) {
        (id(self.pid), id(self.tid))
    }
}

/// A process's or a thread's ID, which may be negative, or any text.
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
