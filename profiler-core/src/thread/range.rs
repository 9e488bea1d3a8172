//! The general path that opens and closes a range.

use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::{ScopeId, SiteId, Value};

use super::frame;
use super::opening::{Opening, Ticket};
use super::owner;
use super::stack::{self, Stack};
use crate::buffer::loss::Loss;
use crate::mode::Mode;
use crate::runtime::{self, Maybe};
use crate::table::name::{self, Name};
use crate::table::scope::{self, Cursor, MAX_DEPTH, Overflow};
use crate::value::{CArgument, Number};

runtime::section! {
    RangeCalls = 5 {
        fn current() -> ScopeId { current() }
        fn recording() -> bool { recording() }
        fn observed() -> bool { observed() }
        fn mute() { mute_this_thread() }
        fn child_or_count(parent: ScopeId, site: SiteId) -> Maybe<ScopeId> {
            child_or_count(parent, site).into()
        }
        fn open_child(site: SiteId, step: Maybe<u64>, payload: Maybe<Number>) -> Ticket {
            open_child(site, step.get(), payload.get())
        }
        fn open(opening: &Opening) -> Ticket { open_any(*opening) }
        fn close(ticket: Ticket) { close(ticket) }
        fn argument(ticket: Ticket, given: &CArgument<'_>) {
            let (key, value) = given.get();
            argument(ticket, key, value);
        }
    }
}

/// The calling thread's current scope.
#[inline(always)]
pub fn current() -> ScopeId {
    if let Some(runtime) = owner::foreign::<RangeCalls>() {
        return (runtime.current)();
    }
    owner::state().position().cursor().scope()
}

/// Whether events are being recorded, so that arguments are worth preparing.
#[inline]
pub fn recording() -> bool {
    if let Some(runtime) = owner::foreign::<RangeCalls>() {
        return (runtime.recording)();
    }
    Mode::get().recording()
}

/// Whether anything may take an event, so that it is worth preparing. A thread that has no state yet
/// may be about to find an NVTX tool.
#[inline(always)]
pub fn observed() -> bool {
    if owner::has_state() { !Mode::get().is_idle() } else { observed_without_state() }
}

#[cold]
fn observed_without_state() -> bool {
    runtime::foreign::<RangeCalls>().is_none_or(|runtime| (runtime.observed)())
}

/// Keeps one of our own threads out of the trace, even under an annotated global allocator.
pub fn mute_this_thread() {
    if let Some(runtime) = owner::foreign::<RangeCalls>() {
        return (runtime.mute)();
    }
    owner::mute();
    stack::close_all_and_release();
}

/// The scope of `site` under `parent`. If there is no room for it, a recording counts the loss.
#[inline(always)]
pub(crate) fn child_or_count(parent: ScopeId, site: SiteId) -> Option<ScopeId> {
    match Cursor::of(parent).child(site) {
        Some(child) => Some(child.scope()),
        None => search_child_or_count(parent, site),
    }
}

#[cold]
fn search_child_or_count(parent: ScopeId, site: SiteId) -> Option<ScopeId> {
    if let Some(runtime) = owner::foreign::<RangeCalls>() {
        return (runtime.child_or_count)(parent, site).get();
    }
    scope::child(parent, site).map_err(count).ok()
}

#[cold]
fn count(overflow: Overflow) {
    if Mode::get().recording() {
        match overflow {
            Overflow::TooDeep => Loss::TooDeep.count(),
            Overflow::TableFull => Loss::ScopeTableFull.count(),
        }
    }
}

/// Opens a range of `site` under the current scope. With a number, the range is a step.
#[inline(never)]
pub(crate) fn open_child(site: SiteId, step: Option<u64>, payload: Option<Number>) -> Ticket {
    let (step, payload) = (step.into(), payload.into());
    if let Some(runtime) = owner::foreign::<RangeCalls>() {
        return (runtime.open_child)(site, step, payload);
    }
    match child_or_count(current(), site) {
        Some(scope) => open(Opening { scope, step, payload, ..Opening::default() }),
        None => Ticket::NONE,
    }
}

/// [`open`], for callers that are not hot enough to need a copy of it.
#[inline(never)]
pub(crate) fn open_any(opening: Opening) -> Ticket {
    match owner::foreign::<RangeCalls>() {
        Some(runtime) => (runtime.open)(&opening),
        None => open(opening),
    }
}

/// Opens a range, in the copy of the SDK that serves.
///
/// It is inlined into its few callers, which are not inlined themselves. So each compiles only the
/// branches that its kind of range needs.
#[inline(always)]
pub(super) fn open(opening: Opening) -> Ticket {
    let Some(mut stack) = Stack::lock() else {
        stack::count_interruption();
        return Ticket::NONE;
    };
    if opening.key != 0 && !opening.resume && reopen(&stack, opening.key) {
        return Ticket::NONE;
    }
    let below = stack.depth();
    if below == MAX_DEPTH {
        std::hint::cold_path();
        if opening.key != 0 {
            stack.state.unopened_keys.fetch_add(1, Relaxed);
        }
        // A keyed range that stands in for its parent has been counted already.
        if opening.key == 0 || !opening.resume {
            count(Overflow::TooDeep);
        }
        return Ticket::NONE;
    }
    stack.push(opening);
    Ticket { scope: opening.scope, below }
}

/// Carries on with the range of `key` if it was closed with a guard open inside it, and no other key
/// has been entered since. That is a future that holds a guard across an `.await`, and is polled again.
#[inline(always)]
fn reopen(stack: &Stack, key: u64) -> bool {
    let mut at = stack.depth();
    while at > 0 {
        let frame = stack.state.frame(at);
        if frame.has(frame::KEYED) {
            if !frame.has(frame::CLOSED) {
                break;
            }
            if stack.state.key(at) == key {
                stack.state.set_frame(at, frame.with(frame::CLOSED, false));
                return true;
            }
        }
        at -= 1;
    }
    false
}

/// Closes the range of `ticket`, if it is open on the calling thread.
#[inline(never)]
pub(crate) fn close(ticket: Ticket) {
    close_inline(ticket);
}

#[inline(always)]
pub(super) fn close_inline(ticket: Ticket) {
    let Some(stack) = Stack::lock() else {
        if let Some(runtime) = owner::foreign::<RangeCalls>() {
            (runtime.close)(ticket);
        }
        return;
    };
    let (at, top) = (stack.depth(), stack.top());
    if ticket.below.checked_add(1) == Some(at) && ticket.matches(top) {
        stack.close(at, top);
    } else {
        search_and_close(stack, ticket);
    }
}

/// Looks upward from where the ticket says, since the range may have been opened above implied
/// frames. Then it looks downward, since a future's ranges may have been entered again lower down.
#[inline(never)]
fn search_and_close(stack: Stack, ticket: Ticket) {
    let below = ticket.below.min(stack.depth());
    let places = (below..stack.depth()).chain((0..below).rev()).map(|at| at + 1);
    let found =
        places.map(|at| (at, stack.state.frame(at))).find(|&(_, frame)| ticket.matches(frame));
    if let Some((at, frame)) = found {
        stack.close(at, frame);
    }
}

/// Gives an argument to the range that `ticket` has just opened.
pub fn argument(ticket: Ticket, key: Name, value: Value<'_>) {
    if let Some(runtime) = owner::foreign::<RangeCalls>() {
        return (runtime.argument)(ticket, &CArgument::new(key, value));
    }
    if let Some(stack) = Stack::lock()
        && let Some(events) = stack.events(Mode::get())
        && events.is_attached()
        && stack.top().scope() == ticket.scope
        && !stack.top().has(frame::LOST)
    {
        events.argument(name::id(key), value);
    }
}
