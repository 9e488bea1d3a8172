//! Takes a future's open ranges off the thread between its polls.

use super::frame::{self, Frame};
use super::stack::{self, Opening, Ticket};
use super::{keyed, lane};

const KEPT_FLAGS: u32 = frame::STEP | frame::MEASURED | frame::KEYED | frame::DROPPED | frame::TIDY;

#[derive(Debug)]
struct Held {
    frame: Frame,
    value: u64,
    /// Means something only in a [`frame::KEYED`] frame.
    key: u64,
}

/// The ranges that a future left open when it yielded, innermost first.
#[derive(Debug, Default)]
pub(crate) struct Suspended(Vec<Held>);

impl Suspended {
    /// Runs `work` in `opening` and in the suspended ranges, then suspends whatever it left open.
    pub fn within<R>(&mut self, opening: Opening, work: impl FnOnce() -> R) -> R {
        let ticket = stack::push(opening);
        if ticket == Ticket::NONE {
            return work();
        }
        let depth = lane::peek().depth();
        while let Some(Held { frame, value, key }) = self.0.pop() {
            let flags = frame.0 & KEPT_FLAGS;
            let scope = frame.scope();
            keyed::push(key, Opening { scope, resume: true, flags, value, payload: None });
        }
        let _leave = Leave { suspended: self, ticket, depth };
        work()
    }
}

/// Ends a poll, even one that panics.
struct Leave<'a> {
    suspended: &'a mut Suspended,
    ticket: Ticket,
    depth: u8,
}

impl Drop for Leave<'_> {
    fn drop(&mut self) {
        let lane = lane::existing();
        while let Some(lane) = lane
            && (lane.depth() > self.depth || lane.top().has(frame::DROPPED))
        {
            let (frame, at) = (lane.top(), lane.depth());
            // A span that was left with a guard open inside it carries on at the next poll.
            let is_waiting = frame.has(frame::KEYED) && !self.suspended.0.is_empty();
            if !frame.has(frame::DROPPED) || (is_waiting && at > self.depth) {
                self.suspended.0.push(Held { frame, value: lane.value(at), key: keyed::key(at) });
                stack::leave(lane);
            } else {
                stack::pop(lane);
            }
        }
        stack::close(self.ticket);
    }
}
