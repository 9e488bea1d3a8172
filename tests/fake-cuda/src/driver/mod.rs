//! The driver's functions.

mod device;
pub mod graph;
pub mod launch;
pub mod memory;
mod stream;

use std::cell::RefCell;
use std::ffi::CStr;

use crate::breach;
use crate::cupti::callback::{Domain, in_callback, traced};
use crate::state::{Handle, state};

const INVALID_VALUE: u32 = 1;
const OUT_OF_MEMORY: u32 = 2;
const NOT_INITIALIZED: u32 = 3;
const NO_DEVICE: u32 = 100;
const INVALID_CONTEXT: u32 = 201;
const INVALID_HANDLE: u32 = 400;
const NOT_READY: u32 = 600;
const CAPTURE_UNSUPPORTED: u32 = 900;
const CAPTURE_INVALIDATED: u32 = 901;
const CAPTURE_IMPLICIT: u32 = 906;
const UPDATE_FAILURE: u32 = 910;

thread_local! {
    static CONTEXTS: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

pub fn current_context() -> Handle {
    CONTEXTS.with_borrow(|stack| stack.last().copied().unwrap_or(0))
}

/// Runs `body` as the driver's function `name`. `params` is its parameter struct, word by word.
fn api(name: &'static CStr, params: &[usize], body: impl FnOnce() -> u32) -> u32 {
    if in_callback() {
        breach("called CUDA inside a callback");
    }
    if crate::injection::is_running() {
        breach("called CUDA inside the hook of cuInit");
    }
    let mut state = state();
    if state.initialized_by != Some(std::process::id()) {
        return NOT_INITIALIZED;
    }
    state.count(name.to_str().expect("ASCII"));
    drop(state);
    traced(Domain::Driver, name, params, body)
}

/// A function that only answers with `value`.
fn query<T>(name: &'static CStr, out: &mut T, value: impl FnOnce() -> T) -> u32 {
    api(name, &[], || {
        *out = value();
        0
    })
}

/// Sets an out-parameter whose address the subscriber also reads.
fn store(out: *mut usize, value: usize) -> u32 {
    // SAFETY: the driver's interface requires a valid pointer.
    unsafe { out.write(value) };
    0
}
