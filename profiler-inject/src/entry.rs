//! The functions that the loader and the SDK call.

#![allow(unsafe_code, reason = "it exports symbols")]

use std::panic::{AssertUnwindSafe, catch_unwind};

use kernscope_core::injection::Event;

use crate::{session, sudden_end};

/// Runs `work`, and keeps a panic from unwinding into C.
#[inline(always)]
pub fn guarded<R: Default>(work: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

#[cfg_attr(test, allow(dead_code))]
extern "C" fn on_load() {
    sudden_end::find_replaced_functions();
    guarded(crate::on_load);
}

/// Takes an [`Event`] from any copy of the SDK in the process.
#[unsafe(no_mangle)]
extern "C" fn kernscope_inject_notify(event: u32) {
    guarded(|| match Event::from_code(event) {
        Some(Event::Activity) => session::start(),
        Some(Event::Pause) => session::pause(),
        Some(Event::Resume) => session::resume(),
        Some(Event::TakeOver) => session::hand_over(),
        None => {}
    });
}
