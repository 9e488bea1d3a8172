//! Learns when the work launched so far has ended, without blocking and without harm.
//!
//! Synchronising a context would do that too. But it spoils any graph capture in the context, even
//! one that began before we subscribed, and it never returns behind a stalled kernel. So we put an
//! event on each stream that has work, and poll those.

#![allow(unsafe_code, reason = "it uses the program's streams through the C interface")]

use crate::callback::as_our_own;
use crate::graph;
use crate::streams::{Stream, Visit};
use crate::sys::constants::CU_EVENT_DISABLE_TIMING;
use crate::sys::{Driver, Event, out};

pub struct Fence {
    unreached: Vec<Event>,
    contexts_destroyed: u32,
    covers_all: bool,
}

fn mark(driver: &'static Driver, stream: Stream, _: &Visit) -> Option<Event> {
    if graph::would_disturb_capture(stream) {
        return None;
    }
    // SAFETY: the visit keeps the stream and its context alive, and `Fence::visit` gives the event
    // up once any context has gone.
    unsafe {
        let context = match stream.default_of() {
            Some(0) => return None,
            Some(context) => context,
            None => out(|context| driver.api.cuStreamGetCtx(stream.handle(), context)).ok()?,
        };
        let event = Event::new(driver, context, CU_EVENT_DISABLE_TIMING).ok()?;
        event.record(stream.handle()).ok().map(|()| event)
    }
}

impl Fence {
    /// A fence behind all work so far.
    pub fn place(driver: &'static Driver) -> Self {
        let visit = Visit::begin();
        let contexts_destroyed = visit.contexts_destroyed();
        let (streams, complete) = visit.streams();
        let unreached: Vec<_> = as_our_own(|| {
            streams.iter().filter_map(|&stream| mark(driver, stream, &visit)).collect()
        });
        let covers_all = complete
            && unreached.len() == streams.len()
            && !streams.iter().any(|stream| stream.is_per_thread());
        Self { unreached, contexts_destroyed, covers_all }
    }

    /// Whether every stream that the fence covers has got to it.
    pub fn reached(&mut self) -> bool {
        let _visit = self.visit();
        as_our_own(|| {
            self.unreached.retain(|event| {
                let reached = event.reached();
                self.covers_all &= reached.is_ok();
                reached == Ok(false)
            });
        });
        self.unreached.is_empty()
    }

    /// False if some stream could not be fenced, or was lost since.
    pub fn covers_all(&self) -> bool {
        self.covers_all
    }

    fn visit(&mut self) -> Visit {
        let visit = Visit::begin();
        if visit.contexts_destroyed() != self.contexts_destroyed {
            self.covers_all &= self.unreached.is_empty();
            self.unreached.drain(..).for_each(std::mem::forget);
        }
        visit
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        let _visit = self.visit();
        self.unreached.clear();
    }
}
