//! Ranges that are closed by a key, for callers that are told of entries and exits and hold no
//! guard. The key of a `tracing` span is its ID.
//!
//! Nothing makes such exits come in order, or on the thread of their entry. An exit on another
//! thread is a *stray*: it is posted where every thread can see it, and the thread that has the
//! range closes it the next time it calls [`current`].

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use kernscope_trace::{ScopeId, SiteId};

use super::frame::{self, Frame};
use super::opening::{Opening, Ticket};
use super::stack::Stack;
use super::state::{FRAMES, ThreadState};
use super::{owner, range, token};
use crate::runtime::{self, Maybe};
use crate::table::scope::Cursor;
use crate::value::Number;

/// The keys of the latest strays, or 0 where one has been claimed.
static STRAYS: [AtomicU64; FRAMES] = [const { AtomicU64::new(0) }; FRAMES];
static STRAYS_POSTED: AtomicU32 = AtomicU32::new(0);

/// What a range is opened under: a [`Scope`](crate::Scope), in parts that atomics can hold.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Parent {
    /// The path.
    pub scope: ScopeId,
    /// The token of the `measure` call that it was taken in, or 0.
    pub token: u32,
}

impl Parent {
    /// Where the calling thread is.
    #[inline]
    pub fn current() -> Self {
        Self { scope: current(), token: token::innermost() }
    }
}

runtime::section! {
    KeyedCalls = 6 {
        fn current() -> ScopeId { current() }
        fn open(
            key: u64,
            parent: Parent,
            site: SiteId,
            step: Maybe<u64>,
            payload: Maybe<Number>,
        ) -> Ticket {
            open(key, parent, site, step.get(), payload.get())
        }
        fn close(key: u64) { close(key) }
        fn scope_of(key: u64) -> Maybe<ScopeId> { scope_of(key).into() }
    }
}

/// The runtime's key for one of a forwarding copy. Each copy has its own `tracing` registry, and they
/// all number their spans alike.
fn foreign_key(key: u64) -> u64 {
    (key ^ (runtime::this_copy() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)).max(1)
}

/// The calling thread's current scope, once it has closed the ranges that exited elsewhere.
#[inline(always)]
pub fn current() -> ScopeId {
    if let Some(runtime) = owner::foreign::<KeyedCalls>() {
        return (runtime.current)();
    }
    let (state, posted) = (owner::state(), STRAYS_POSTED.load(Acquire));
    if state.strays_seen.load(Relaxed) != posted {
        claim_strays(posted);
    }
    state.position().cursor().scope()
}

/// Opens a range of `site` under `parent`. With a number, the range is a step. A key is never 0.
#[inline(always)]
pub fn open(
    key: u64,
    parent: Parent,
    site: SiteId,
    step: Option<u64>,
    payload: Option<Number>,
) -> Ticket {
    // Each branch builds its own `Opening`. One that both shared would be kept in memory for the cold
    // call, and the compiler could then not drop the code for a step or a payload that is `None`.
    let opening = |scope| {
        let (step, payload) = (step.into(), payload.into());
        Opening { scope, step, payload, token: parent.token, key, ..Opening::default() }
    };
    // A copy that forwards has an empty table, so it always takes the second branch.
    match Cursor::of(parent.scope).child(site) {
        Some(child) => range::open(opening(child.scope())),
        None => open_new(opening(parent.scope), site),
    }
}

/// [`open`], for a scope that one lookup doesn't find. `of_parent` has the parent's scope.
#[cold]
#[inline(never)]
fn open_new(of_parent: Opening, site: SiteId) -> Ticket {
    let Opening { scope, token, key, step, payload, .. } = of_parent;
    if let Some(runtime) = owner::foreign::<KeyedCalls>() {
        return (runtime.open)(foreign_key(key), Parent { scope, token }, site, step, payload);
    }
    // If the table has no room, the exit still needs a frame to find, so the parent is resumed.
    let child = range::child_or_count(scope, site);
    range::open_any(Opening { scope: child.unwrap_or(scope), resume: child.is_none(), ..of_parent })
}

/// Closes the innermost range of `key`.
#[inline(always)]
pub fn close(key: u64) {
    let Some(stack) = Stack::lock() else { return forward_close(key) };
    let (at, top) = (stack.depth(), stack.top());
    if at > 0 && is_open_with(&stack, at, top, key) {
        stack.close(at, top);
    } else {
        search_and_close(stack, key);
    }
}

/// A copy that forwards has no stack to lock.
#[cold]
#[inline(never)]
fn forward_close(key: u64) {
    if let Some(runtime) = owner::foreign::<KeyedCalls>() {
        (runtime.close)(foreign_key(key));
    }
}

#[cold]
#[inline(never)]
fn search_and_close(stack: Stack, key: u64) {
    match find(&stack, key) {
        Some((at, frame)) => stack.close(at, frame),
        None => close_missing(stack.state, key),
    }
}

/// The scope of the innermost range of `key` on the calling thread.
pub fn scope_of(key: u64) -> Option<ScopeId> {
    if let Some(runtime) = owner::foreign::<KeyedCalls>() {
        return (runtime.scope_of)(foreign_key(key)).get();
    }
    let stack = Stack::lock()?;
    find(&stack, key).map(|(_, frame)| frame.scope())
}

#[inline(always)]
fn is_open_with(stack: &Stack, at: u8, frame: Frame, key: u64) -> bool {
    frame.has(frame::KEYED) && !frame.has(frame::CLOSED) && stack.state.key(at) == key
}

#[inline(always)]
fn find(stack: &Stack, key: u64) -> Option<(u8, Frame)> {
    let mut at = stack.depth();
    while at > 0 {
        let frame = stack.state.frame(at);
        if is_open_with(stack, at, frame, key) {
            return Some((at, frame));
        }
        at -= 1;
    }
    None
}

/// Handles the exit of a key that has no frame: its entry found the stack full, or it is a stray.
#[cold]
fn close_missing(state: &ThreadState, key: u64) {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    if state.unopened_keys.try_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_err() {
        STRAYS[NEXT.fetch_add(1, Relaxed) as usize % FRAMES].store(key, Relaxed);
        STRAYS_POSTED.fetch_add(1, AcqRel);
    }
}

#[cold]
fn claim_strays(posted: u32) {
    let Some(stack) = Stack::lock() else { return };
    stack.state.strays_seen.store(posted, Relaxed);
    drop(stack);
    for stray in &STRAYS {
        let key = stray.load(Relaxed);
        if key != 0
            && let Some(stack) = Stack::lock()
            && let Some((at, frame)) = find(&stack, key)
            && stray.compare_exchange(key, 0, Relaxed, Relaxed).is_ok()
        {
            stack.close(at, frame);
        }
    }
}
