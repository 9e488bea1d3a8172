//! Ranges that are closed by a key, for callers that are told of entries and exits and hold no
//! guard. The key of a `tracing` span is its ID.
//!
//! Nothing makes such exits come in order, or on the thread of their entry.

use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use kernscope_trace::{ScopeId, SiteId};

use super::emit;
use super::frame::{self, Frame};
use super::lane::{self, FRAMES, Lane};
use super::stack::{self, Opening, Ticket};
use crate::buffer::word;
use crate::measure;
use crate::mode::Mode;
use crate::table::scope::MAX_DEPTH;
use crate::value::Number;

struct Keys {
    /// The key of each [`frame::KEYED`] frame.
    at: [Cell<u64>; FRAMES],
    /// How many entries found the stack full, and are still to exit.
    unopened: Cell<u32>,
    /// Whether a range may be waiting for those inside it to close.
    lingering: Cell<bool>,
    /// [`STRAYS_POSTED`], when this thread last looked for its own.
    strays_seen: Cell<u32>,
}

thread_local! {
    static KEYS: Keys = const {
        Keys {
            at: [const { Cell::new(0) }; FRAMES],
            unopened: Cell::new(0),
            lingering: Cell::new(false),
            strays_seen: Cell::new(0),
        }
    };
}

/// The latest keys that exited on a thread that had not entered them, or 0 once claimed. Only the
/// thread that has the range can close it, which it does the next time it comes here.
static STRAYS: [AtomicU64; FRAMES] = [const { AtomicU64::new(0) }; FRAMES];
static STRAYS_POSTED: AtomicU32 = AtomicU32::new(0);

/// Where a range may be opened: a [`Scope`](crate::Scope), in parts that atomics can hold.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// The path.
    pub scope: ScopeId,
    /// The `measure` call that it was taken in, or 0.
    pub measure: u32,
}

impl Place {
    /// Where the calling thread is.
    #[inline]
    pub fn current() -> Self {
        Self { scope: current(), measure: measure::innermost() }
    }
}

/// The calling thread's current scope, once it has closed the ranges that exited elsewhere.
#[inline]
pub fn current() -> ScopeId {
    let posted = STRAYS_POSTED.load(Acquire);
    if KEYS.with(|keys| keys.strays_seen.get()) != posted {
        claim_strays(posted);
    }
    stack::current()
}

/// The plain case of [`open`], kept apart because it is the one that hot loops record: `parent` is
/// the current scope, and has had this child before. In any other it does nothing, and is false.
#[inline(always)]
pub fn try_open(key: u64, parent: Place, site: SiteId, payload: Option<Number>) -> bool {
    let (lane, mode) = (lane::peek(), Mode::get());
    let cursor = lane.cursor();
    let is_plain = parent == Place { scope: cursor.scope(), measure: 0 }
        && !mode.nvtx()
        && !KEYS.with(|keys| keys.lingering.get());
    // A cursor has children only where its lane has room for them.
    let Some(child) = cursor.child(site).filter(|_| is_plain) else { return false };
    lane.write_implied_frames();
    let scope = child.scope().0;
    let recorded = mode.recording() && emit::event(lane, mode.epoch(), word::BEGIN_CALL, scope, []);
    lane.push(Frame(scope | frame::KEYED | if recorded { frame::RECORDED } else { 0 }));
    KEYS.with(|keys| keys.at[usize::from(lane.depth())].set(key));
    if let Some(payload) = payload.filter(|_| recorded) {
        emit::payload(lane, payload);
    }
    true
}

/// Opens a range of `site` under `parent`. With a number, the range is a step. A key is never 0.
pub fn open(
    key: u64,
    parent: Place,
    site: SiteId,
    step: Option<u64>,
    payload: Option<Number>,
) -> Ticket {
    if KEYS.with(|keys| keys.lingering.get()) && revive(key) {
        return Ticket::NONE;
    }
    let (flags, value) = match step {
        Some(number) => (frame::KEYED | frame::STEP, number),
        None if parent.measure != 0 => (frame::KEYED | frame::MEASURED, parent.measure.into()),
        None => (frame::KEYED, 0),
    };
    // Where the table has no room, the exit still needs a frame, and that is no call.
    let child = stack::child_or_count(parent.scope, site);
    let scope = child.unwrap_or(parent.scope);
    let ticket = if child.is_none() && lane::existing().is_some_and(|l| l.depth() == MAX_DEPTH) {
        Ticket::NONE
    } else {
        push(key, Opening { scope, resume: child.is_none(), flags, value, payload })
    };
    if ticket == Ticket::NONE {
        KEYS.with(|keys| keys.unopened.update(|count| count.saturating_add(1)));
    }
    ticket
}

/// Closes the innermost range of `key`. One that has others open inside it stays open until they
/// close.
#[inline(always)]
pub fn close(wanted: u64) {
    let Some(lane) = lane::existing() else { return close_any(wanted) };
    let (depth, top, mode) = (lane.depth(), lane.top(), Mode::get());
    let flags = top.0 ^ top.scope().0;
    if key(depth) != wanted || mode.nvtx() {
        return close_any(wanted);
    }
    if mode.recording() {
        if flags != frame::KEYED | frame::RECORDED || !emit::attached(lane, mode.epoch()) {
            return close_any(wanted);
        }
        emit::timed(lane, word::END, 0, []);
    } else if flags != frame::KEYED {
        return close_any(wanted);
    }
    lane.set_depth(depth.wrapping_sub(1));
}

#[inline(never)]
fn close_any(key: u64) {
    match find(key) {
        Some((lane, at)) => close_at(lane, at),
        None => close_missing(key),
    }
}

/// The scope of the innermost range of `key` on the calling thread.
pub fn scope_of(key: u64) -> Option<ScopeId> {
    find(key).map(|(lane, at)| lane.frame(at).scope())
}

#[inline]
pub(super) fn push(key: u64, opening: Opening) -> Ticket {
    let ticket = stack::push(opening);
    if ticket != Ticket::NONE {
        KEYS.with(|keys| {
            keys.at[usize::from(lane::peek().depth())].set(key);
            if opening.flags & frame::DROPPED != 0 {
                keys.lingering.set(true);
            }
        });
    }
    ticket
}

#[inline]
pub(super) fn key(at: u8) -> u64 {
    KEYS.with(|keys| keys.at[usize::from(at)].get())
}

#[inline]
fn find(wanted: u64) -> Option<(&'static Lane, u8)> {
    let lane = lane::existing()?;
    let mut at = lane.depth();
    while at > 0 {
        if lane.frame(at).0 & (frame::KEYED | frame::DROPPED) == frame::KEYED && key(at) == wanted {
            return Some((lane, at));
        }
        at -= 1;
    }
    None
}

#[inline]
fn close_at(lane: &Lane, at: u8) {
    if at < lane.depth() {
        KEYS.with(|keys| keys.lingering.set(true));
    }
    stack::close_at(lane, at);
}

/// Carries on with the range of `key` if it was left with a guard open inside, and nothing has been
/// entered since. That is a future that holds a guard across an `.await`, and is polled again.
#[cold]
fn revive(wanted: u64) -> bool {
    let Some(lane) = lane::existing() else { return false };
    let keyed = (1..=lane.depth()).rev().filter(|&at| lane.frame(at).has(frame::KEYED));
    let is_left = |&at: &u8| lane.frame(at).has(frame::DROPPED);
    KEYS.with(|keys| keys.lingering.set(keyed.clone().any(|at| is_left(&at))));
    let left = keyed.take_while(is_left).find(|&at| key(at) == wanted);
    left.inspect(|&at| lane.set_frame(at, Frame(lane.frame(at).0 & !frame::DROPPED))).is_some()
}

#[cold]
fn close_missing(key: u64) {
    KEYS.with(|keys| match keys.unopened.get().checked_sub(1) {
        Some(fewer) => keys.unopened.set(fewer),
        None => {
            static NEXT: AtomicU32 = AtomicU32::new(0);
            STRAYS[NEXT.fetch_add(1, Relaxed) as usize % FRAMES].store(key, Relaxed);
            STRAYS_POSTED.fetch_add(1, AcqRel);
        }
    });
}

#[cold]
fn claim_strays(posted: u32) {
    KEYS.with(|keys| keys.strays_seen.set(posted));
    for stray in &STRAYS {
        let key = stray.load(Relaxed);
        if let Some((lane, at)) = find(key)
            && stray.compare_exchange(key, 0, Relaxed, Relaxed).is_ok()
        {
            close_at(lane, at);
        }
    }
}
