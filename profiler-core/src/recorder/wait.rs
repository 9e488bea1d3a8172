//! Waiting, once a recording has ended, for the work that it launched.

use std::thread;
use std::time::{Duration, Instant};

use kernscope_trace::Record;

use super::drain::Drain;
use crate::backend::queue;
use crate::backend::registry::Listener;

/// A way to wait for what was launched, until a deadline.
pub(super) type Wait = fn(&Listener, &mut Drain, Instant);

/// Asks each back end to wait for its devices.
pub(super) fn for_devices(listener: &Listener, drain: &mut Drain, deadline: Instant) {
    let in_time = thread::scope(|scope| {
        // What a long wait delivers must keep flowing to the file.
        let draining = thread::current();
        let wait = move || {
            let in_time = listener.wait(deadline, |_| true);
            draining.unpark();
            in_time
        };
        let Ok(waiting) =
            thread::Builder::new().name("kernscope-wait".into()).spawn_scoped(scope, wait)
        else {
            return listener.wait(deadline, |_| true);
        };
        while !waiting.is_finished() {
            thread::park_timeout(Duration::from_millis(1));
            drain.tick();
        }
        waiting.join().unwrap_or(false)
    });
    take_while(Drain::expects_more, listener, drain, deadline);
    if !in_time {
        note_busy_device();
    }
}

/// Takes operations as they come, and never synchronises a device.
pub(super) fn for_operations(listener: &Listener, drain: &mut Drain, deadline: Instant) {
    take_while(Drain::may_get_more, listener, drain, deadline);
}

fn take_while(more: fn(&Drain) -> bool, listener: &Listener, drain: &mut Drain, deadline: Instant) {
    loop {
        listener.flush();
        drain.tick();
        if !more(drain) || Instant::now() >= deadline {
            break;
        }
        thread::sleep(Duration::from_millis(1));
    }
    if drain.expects_more() {
        note_busy_device();
    }
}

fn note_busy_device() {
    let note =
        "The device was still busy when the time to stop ran out, so its last work is missing.";
    queue::push(Record::Note(note.into()));
}
