//! Records a thread's calls into a device's API. Each function does nothing unless a recording runs.

use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::{Call, Outcome, StackId};

use super::events::Events;
use super::owner;
use super::stack::{self, Stack};
use crate::buffer::word;
use crate::mode::Mode;

/// Records that the calling thread is entering `call`. Calls don't nest.
#[inline(always)]
pub(crate) fn begin(call: &Call) {
    let mode = Mode::get();
    if !mode.recording() {
        return;
    }
    let Some(stack) = Stack::lock() else { return stack::count_interruption() };
    if let Some(events) = stack.events(mode) {
        let admitted = events.admit(word::CALL, call.scope.0, word::pack_call(call));
        stack.state.in_call.store(admitted, Relaxed);
    }
}

/// Records that the open call's operations may carry this correlation ID too.
#[inline]
pub(crate) fn alias(correlation: u64) {
    if_call_is_recorded(|events| _ = events.admit(word::CALL_ALIAS, 0, [correlation]));
}

/// Records the stack from which the open call was made.
pub(crate) fn stack(stack: StackId) {
    if_call_is_recorded(|events| _ = events.admit(word::CALL_STACK, stack.0, []));
}

/// Records that the open call has returned.
#[inline(always)]
pub(crate) fn end(outcome: Outcome) {
    if_call_is_recorded(
        #[inline(always)]
        |events| {
            events.state.in_call.store(false, Relaxed);
            events.append(word::CALL_END, outcome as u32, []);
        },
    );
}

/// Runs `append` if the begin of the thread's open call is in the running recording.
#[inline(always)]
fn if_call_is_recorded(append: impl FnOnce(Events)) {
    if owner::state().in_call.load(Relaxed)
        && let Some(stack) = Stack::lock()
        && let Some(events) = stack.events(Mode::get())
        && events.is_attached()
    {
        append(events);
    }
}
