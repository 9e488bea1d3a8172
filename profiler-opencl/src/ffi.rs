//! The calls that `opencl3` marks unsafe.

#![allow(unsafe_code, reason = "FFI")]

use opencl3::command_queue::CommandQueue;
use opencl3::event::{Event, retain_event};

/// A second reference to `event`, which keeps its times after the caller has dropped the first.
pub(crate) fn share(event: &Event) -> Option<Event> {
    // SAFETY: the event is alive, and the new `Event` releases the reference that this takes.
    unsafe { retain_event(event.get()) }.ok().map(|()| Event::new(event.get()))
}

/// Enqueues a marker, which completes when everything before it has.
pub(crate) fn marker(queue: &CommandQueue) -> Option<Event> {
    // SAFETY: the list of events is empty.
    unsafe { queue.enqueue_marker_with_wait_list(&[]) }.ok()
}
