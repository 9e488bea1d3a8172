//! Opens and closes ranges.

use kernscope_trace::{ScopeId, SiteId, Value};

use super::emit;
use super::frame::{self, Frame};
use super::lane::{self, Lane, Position};
use crate::buffer::loss::Loss;
use crate::buffer::word;
use crate::mode::Mode;
use crate::table::name::{self, Name};
use crate::table::scope::{self, Cursor, MAX_SCOPES, Overflow};
use crate::value::Number;
use crate::{nvtx, step};

/// What closes a range: it is the first of its scope above the frames that were below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    scope: ScopeId,
    below: u8,
}

impl Ticket {
    /// The ticket of a range that could not be opened. Closing it does nothing.
    pub const NONE: Self = Self { scope: ScopeId(MAX_SCOPES as u32), below: 0 };
}

/// A range to open.
#[derive(Clone, Copy, Default)]
pub(crate) struct Opening {
    pub scope: ScopeId,
    /// Whether this is no new call.
    pub resume: bool,
    /// [`frame::STEP`], [`frame::MEASURED`] or neither, and perhaps [`frame::KEYED`].
    pub flags: u32,
    pub value: u64,
    pub payload: Option<Number>,
}

/// The calling thread's current scope.
#[inline(always)]
pub fn current() -> ScopeId {
    lane::peek().cursor().scope()
}

/// Whether events are being recorded, so that arguments are worth preparing.
#[inline]
pub fn recording() -> bool {
    Mode::get().recording()
}

/// Whether anything may take an event, so that it is worth preparing. A thread with no lane may be
/// about to find an NVTX tool.
#[inline(always)]
pub fn observed() -> bool {
    !Mode::get().is_idle() || !lane::is_taken()
}

/// A range that a guard closes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Guarded {
    /// Where the range put its lane, if it has no frame. Otherwise its bare scope, which equals no
    /// cursor, and the depth below it.
    inside: Position,
    outside: Position,
}

impl Guarded {
    #[inline(always)]
    pub const fn new(ticket: Ticket) -> Self {
        let inside = Position::new(Cursor(ticket.scope.0), ScopeId::ROOT, ticket.below);
        Self { inside, outside: inside }
    }

    /// Opens a range of `site` under the current scope. `known` is that site, or one that no scope has.
    #[inline(always)]
    pub fn open(known: SiteId, site: impl FnOnce() -> SiteId) -> Self {
        let lane = lane::peek();
        let outside = lane.position();
        let Some(child) = outside.cursor().child(known) else {
            std::hint::cold_path();
            return Self::new(open_new_child(site()));
        };
        let mode = Mode::get();
        if !mode.is_idle() {
            std::hint::cold_path();
            return Self::new(open_observed(lane, child.scope(), mode));
        }
        let inside = outside.with_cursor(child);
        lane.set_position(inside);
        Self { inside, outside }
    }

    #[inline(always)]
    pub fn close(self) {
        let lane = lane::peek();
        if lane.position() == self.inside && Mode::get().is_idle() {
            lane.set_position(self.outside);
        } else {
            std::hint::cold_path();
            let scope = ScopeId(self.inside.cursor().0 % (2 * MAX_SCOPES as u32));
            close(Ticket { scope, below: self.inside.floor_depth() });
        }
    }
}

#[cold]
fn open_new_child(site: SiteId) -> Ticket {
    open(current(), site, None, None)
}

/// The plain case of [`push`], kept apart because it is the one that hot loops record.
#[inline(never)]
fn open_observed(lane: &'static Lane, scope: ScopeId, mode: Mode) -> Ticket {
    if mode.nvtx() {
        return push(Opening { scope, ..Opening::default() });
    }
    lane.write_implied_frames();
    let recorded = emit::event(lane, mode.epoch(), word::BEGIN_CALL, scope.0, []);
    let below = lane.depth();
    lane.push(Frame(scope.0 | if recorded { frame::RECORDED } else { 0 }));
    Ticket { scope, below }
}

/// The scope of `site` under `parent`. A failure is counted.
#[inline]
pub(crate) fn child_or_count(parent: ScopeId, site: SiteId) -> Option<ScopeId> {
    Cursor::of(parent)
        .child(site)
        .map(Cursor::scope)
        .or_else(|| scope::child(parent, site).map_err(count).ok())
}

fn count(overflow: Overflow) {
    if recording() {
        match overflow {
            Overflow::TooDeep => Loss::TooDeep.count(),
            Overflow::TableFull => Loss::ScopeTableFull.count(),
        }
    }
}

/// Opens a range of `site` under `parent`, which need not be the current scope. With a number, the
/// range is a step.
pub(crate) fn open(
    parent: ScopeId,
    site: SiteId,
    step: Option<u64>,
    payload: Option<Number>,
) -> Ticket {
    let Some(scope) = child_or_count(parent, site).filter(|_| crate::ENABLED) else {
        return Ticket::NONE;
    };
    let flags = step.map_or(0, |_| frame::STEP);
    push(Opening { scope, resume: false, flags, value: step.unwrap_or(0), payload })
}

pub(crate) fn push(opening: Opening) -> Ticket {
    lane::with(|lane| push_on(lane, opening)).unwrap_or(Ticket::NONE)
}

#[inline]
fn push_on(lane: &Lane, opening: Opening) -> Ticket {
    let Opening { scope, resume, mut flags, value, payload } = opening;
    let Some(depth) = lane.depth().checked_add(1) else {
        count(Overflow::TooDeep);
        return Ticket::NONE;
    };
    let is_step = flags & frame::STEP != 0;
    if is_step && !resume {
        // This may start a recording, so it comes before the mode is read.
        step::began(value);
    }
    let mode = Mode::get();
    if mode.nvtx() {
        nvtx::switch(lane.top().scope(), scope, payload.or(is_step.then_some(Number::Uint(value))));
    }
    let kind = if resume { word::BEGIN_RESUME } else { word::BEGIN_CALL };
    if mode.recording() && emit::event(lane, mode.epoch(), kind, scope.0, []) {
        flags |= frame::RECORDED;
        if is_step {
            emit::step(lane, value);
        }
    }
    lane.set_frame(depth, Frame(scope.0 | flags));
    lane.set_value(depth, value);
    if let Some(payload) = payload.filter(|_| flags & frame::RECORDED != 0) {
        emit::payload(lane, payload);
    }
    lane.set_depth(depth);
    Ticket { scope, below: depth - 1 }
}

/// Gives an argument to the range that `ticket` has just opened.
pub fn argument(ticket: Ticket, key: Name, value: Value<'_>) {
    let (lane, mode) = (lane::peek(), Mode::get());
    let top = lane.top();
    if top.scope() == ticket.scope
        && top.has(frame::RECORDED)
        && mode.recording()
        && emit::attached(lane, mode.epoch())
    {
        emit::argument(lane, name::id(key), value);
    }
}

/// Closes a range. One that has others open inside it stays open until they close.
#[inline(never)]
pub(crate) fn close(ticket: Ticket) {
    let Some(lane) = lane::existing() else { return };
    let (depth, mode) = (lane.depth(), Mode::get());
    // The plain case comes first, because it is the one that hot loops record.
    if lane.frame(depth).0 == ticket.scope.0 | frame::RECORDED
        && ticket.below == depth.wrapping_sub(1)
        && !mode.nvtx()
        && mode.recording()
        && emit::attached(lane, mode.epoch())
    {
        emit::timed(lane, word::END, 0, []);
        lane.set_depth(depth.wrapping_sub(1));
    } else if ticket != Ticket::NONE {
        close_any(lane, ticket);
    }
}

#[inline(never)]
fn close_any(lane: &Lane, ticket: Ticket) {
    let is_ours = |&at: &u8| {
        lane.frame(at).scope() == ticket.scope && !lane.frame(at).has(frame::DROPPED | frame::KEYED)
    };
    let below = ticket.below.min(lane.depth());
    // A future's ranges may have been entered again lower down.
    let mut places = (below..lane.depth()).chain((0..below).rev()).map(|at| at + 1);
    if let Some(at) = places.find(is_ours) {
        close_at(lane, at);
    }
}

pub(super) fn close_at(lane: &Lane, at: u8) {
    lane.add_flags(at, frame::DROPPED);
    if at < lane.depth() {
        return lane.add_flags(at + 1, frame::TIDY);
    }
    while lane.top().has(frame::DROPPED) {
        pop(lane);
    }
    lane::release_if_exiting();
}

/// Closes the innermost range.
pub(super) fn pop(lane: &Lane) {
    let (top, value) = (lane.top(), lane.value(lane.depth()));
    leave(lane);
    match (top.has(frame::STEP), top.has(frame::KEYED)) {
        (true, false) => step::ended(value),
        (true, true) => step::paused(value),
        (false, _) => {}
    }
}

/// Takes the innermost range off the thread. If it is a step, the step goes on.
pub(super) fn leave(lane: &Lane) {
    let (depth, mode) = (lane.depth(), Mode::get());
    // Attaching marks the open frames as recorded, so it comes first.
    if mode.recording() && emit::attached(lane, mode.epoch()) && lane.top().has(frame::RECORDED) {
        emit::timed(lane, word::END, 0, []);
    }
    let top = lane.top();
    lane.set_depth(depth.saturating_sub(1));
    if mode.nvtx() {
        nvtx::switch(top.scope(), lane.top().scope(), None);
    }
}
