//! The fast path: a plain guard while the mode is idle.
//!
//! Opening looks the child up with one load, and stores the thread's new position. Closing stores
//! the old position back, if the thread is still where the opening left it. No frame is written and
//! nothing is locked. Whenever a condition fails, the [general path](super::range) takes over. It
//! first writes out the frames that the fast path has implied, so a range may open by one path and
//! close by the other.

use kernscope_trace::{ScopeId, SiteId};

use super::opening::{Opening, Ticket};
use super::position::Position;
use super::{owner, range};
use crate::mode::{self, Mode};
use crate::table::scope::{Cursor, MAX_SCOPES};

/// What a guard keeps in order to close its range.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OpenGuard {
    /// The position that the fast path stored. After the general path it is the ticket instead: its
    /// scope in place of the cursor, where it equals no real cursor, and its depth.
    inside: Position,
    /// The position to go back to.
    outside: Position,
}

impl OpenGuard {
    /// The guard of a range that the general path opened.
    #[inline(always)]
    pub const fn of(ticket: Ticket) -> Self {
        let inside = Position::new(Cursor(ticket.scope.0), ScopeId::ROOT, ticket.below);
        Self { inside, outside: inside }
    }

    /// Opens a range of `site` under the current scope. `known` is that site or, if it hasn't been
    /// registered yet, an ID that no scope has.
    #[inline(always)]
    pub fn open(known: SiteId, site: impl FnOnce() -> SiteId) -> Self {
        let state = owner::state();
        let outside = state.position();
        let Some(inside) = outside.child(known) else {
            std::hint::cold_path();
            return Self::of(open_new(site()));
        };
        if !Mode::get().is_idle() {
            std::hint::cold_path();
            return Self::of(open_known(inside.cursor().scope()));
        }
        state.move_cursor(inside);
        Self { inside, outside }
    }

    /// Opens a range by the fast path, unless that misses or something wants the range's work. It
    /// then calls `general`, with the range's scope if the lookup found it.
    #[inline(always)]
    pub fn open_with_work(known: SiteId, general: impl FnOnce(Option<ScopeId>) -> Ticket) -> Self {
        let state = owner::state();
        let outside = state.position();
        let child = outside.child(known);
        if let Some(inside) = child
            && mode::has_no_listener()
        {
            state.move_cursor(inside);
            return Self { inside, outside };
        }
        std::hint::cold_path();
        Self::of(general(child.map(|inside| inside.cursor().scope())))
    }

    #[inline(always)]
    pub fn close(self) {
        let state = owner::state();
        if state.position() == self.inside && Mode::get().is_idle() {
            state.move_cursor(self.outside);
        } else {
            std::hint::cold_path();
            // The extra bit keeps the scope of `Ticket::NONE`.
            let scope = ScopeId(self.inside.cursor().0 % (2 * MAX_SCOPES as u32));
            range::close(Ticket { scope, below: self.inside.depth() });
        }
    }
}

#[cold]
#[inline(never)]
fn open_new(site: SiteId) -> Ticket {
    range::open_child(site, None, None)
}

#[inline(never)]
fn open_known(scope: ScopeId) -> Ticket {
    range::open(Opening { scope, ..Opening::default() })
}
