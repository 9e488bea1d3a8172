//! Calls into the fakes.

#![allow(unsafe_code, reason = "this module is the C interface")]

use std::ffi::{CString, c_void};
use std::sync::LazyLock;

use libloading::Library;

use crate::{Dictated, Stream, fake_cupti};

static DRIVER: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: loading the fake runs no code.
    let library = unsafe { Library::new("libcuda.so.1") }.expect("run this under `Fakes`");
    // SAFETY: the symbol is only looked up.
    unsafe { library.get::<usize>("fake_calls") }.expect("the driver is the fake one");
    library
});

/// Calls the fake's function `name`. All of its functions take integers and pointers, which the C
/// calling conventions of 64-bit Linux pass as whole words, and surplus words do no harm.
pub(crate) fn raw(name: &str, arguments: &[usize]) -> usize {
    type W = usize;
    type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W) -> W;
    let [a, b, c, d, e, f, g, h, i, j, k] =
        std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    // SAFETY: see above. Tests pass the arguments that the function takes.
    unsafe { DRIVER.get::<Function>(name).expect(name)(a, b, c, d, e, f, g, h, i, j, k) }
}

/// Calls the driver's function `name`, and returns its `CUresult`.
pub fn call(name: &str, arguments: &[usize]) -> u32 {
    raw(name, arguments) as u32
}

pub(crate) fn with_text<T>(text: &str, body: impl FnOnce(usize) -> T) -> T {
    let text = CString::new(text).expect("no null byte");
    body(text.as_ptr() as usize)
}

/// How often the fakes' function `name` was called. Forced flushes count as `forced flush`.
pub fn calls(name: &str) -> usize {
    with_text(name, |name| raw("fake_calls", &[name]))
}

/// The activity kinds that are enabled in the fake CUPTI.
pub fn enabled_kinds() -> Vec<u32> {
    let bits = raw("fake_enabled_kinds", &[]);
    (0..usize::BITS).filter(|kind| bits >> kind & 1 != 0).collect()
}

/// Has the fake CUPTI report a fatal error (1), an error (2) or a warning (3) about itself.
pub fn cupti_error(severity: usize, code: usize, message: &str) {
    with_text(message, |message| raw("fake_cupti_error", &[severity, code, message]));
}

/// Lets every held kernel end.
pub fn release_held() {
    raw("fake_release_held", &[]);
}

/// Sets a GPU's clock, and its mask of reasons for that clock, as the fake NVML gives them.
pub fn set_clock(ordinal: usize, megahertz: usize, reasons: usize) {
    raw("fake_set_clock", &[ordinal, megahertz, reasons]);
}

/// The time on the fake CUPTI's clock.
pub fn now_ns() -> u64 {
    raw("fake_now_ns", &[]) as u64
}

/// Makes `records` the result of this thread's next launch or, if not `launched`, of no launch.
pub fn dictate(records: &[Dictated], launched: bool) {
    raw("fake_dictate", &[records.as_ptr() as usize, records.len(), launched.into()]);
}

/// Calls the subscriber with `data`, if it has enabled this callback.
pub fn fire_callback(domain: u32, id: u32, data: *const c_void) {
    raw("fake_cupti_callback", &[domain as usize, id as usize, data as usize]);
}

/// Calls the subscriber for `count` launches on `stream`, and does nothing else.
pub fn bare_launches(stream: Stream, count: u32) {
    raw("fake_bare_launches", &[stream.0, count as usize]);
}

/// Runs `body` as the inside of the runtime API's function `name`, such as
/// `cudaLaunchKernel_v7000`.
pub fn through_runtime(name: &str, mut body: impl FnMut()) {
    extern "C" fn enter(body: &mut &mut dyn FnMut()) -> u32 {
        body();
        0
    }
    let mut body: &mut dyn FnMut() = &mut body;
    let arguments = [enter as *const () as usize, &raw mut body as usize];
    with_text(name, |name| raw("fake_runtime_call", &[name, arguments[0], arguments[1]]));
}

/// Subscribes to the fake CUPTI as another profiler would. Returns the function that unsubscribes,
/// or CUPTI's error.
pub fn another_tool() -> Result<impl FnOnce(), u32> {
    extern "C" fn ignore(_: usize, _: u32, _: u32, _: usize) {}
    // SAFETY: loading the fake runs no code.
    std::mem::forget(unsafe { Library::new(fake_cupti()) }.expect("the fake CUPTI loads"));
    let mut handle = 0_usize;
    match call("fake_cuptiSubscribe", &[&raw mut handle as usize, ignore as *const () as usize]) {
        0 => Ok(move || assert_eq!(call("fake_cuptiUnsubscribe", &[handle]), 0)),
        error => Err(error),
    }
}
