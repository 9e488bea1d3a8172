//! The types that tests pass to the fake driver. `tests/cuda-support` includes this file too.

use std::ffi::c_char;

/// How a fake kernel behaves.
#[repr(u32)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It runs, and is recorded.
    Runs,
    /// It does not end until the test releases it.
    Held,
    /// Its record has no times.
    Untimed,
    /// Its record is dropped and counted.
    Dropped,
    /// Its launch fails.
    Fails,
    /// Its record has a null name.
    Nameless,
}

/// A record that a test dictates, to replay a real recording.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Dictated {
    /// 10 for a kernel, 1 for a copy, 2 for a memset.
    pub kind: u32,
    /// The device's ordinal.
    pub device: u32,
    /// The stream's ID.
    pub stream: u32,
    /// On CUPTI's clock.
    pub start_ns: u64,
    /// On CUPTI's clock.
    pub end_ns: u64,
    /// A kernel's name, which must live as long as the process.
    pub name: *const c_char,
}
