//! Where a thread is in the scope tree, in one word.

use kernscope_trace::{ScopeId, SiteId};

use crate::table::scope::{CURSOR_DEPTH_LIMIT, Cursor, MAX_DEPTH};

/// The current scope, the top of the written stack, and a lock.
///
/// ```text
/// bit   63 .. 56 | 49 ..... 32 | 31     | 30 .... 0
///       depth    | floor scope | locked | cursor
/// ```
///
/// The cursor is the current scope. The *floor* is the innermost written frame, at that depth. The
/// fast path writes no frames, so the scopes between the floor and the cursor are *implied* frames.
/// With the floor at `train` and the cursor at `train/layer/mlp`, two frames are implied.
///
/// A locked position has no children and equals no guard's, so the fast path fails on it without a
/// check of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Position(pub u64);

const LOCKED: u64 = 1 << 31;
const FLOOR_SHIFT: u32 = 32;
const DEPTH_SHIFT: u32 = 56;

impl Position {
    #[inline(always)]
    pub const fn new(cursor: Cursor, floor: ScopeId, depth: u8) -> Self {
        Self((depth as u64) << DEPTH_SHIFT | (floor.0 as u64) << FLOOR_SHIFT | cursor.0 as u64)
    }

    /// The position at a written frame, with none implied above it.
    #[inline(always)]
    pub const fn at_frame(scope: ScopeId, depth: u8) -> Self {
        // The stack must have room to write out as many frames as the cursor can imply.
        if depth > MAX_DEPTH - CURSOR_DEPTH_LIMIT {
            std::hint::cold_path();
            return Self::new(Cursor::childless(scope), scope, depth);
        }
        Self::new(Cursor::of(scope), scope, depth)
    }

    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        Cursor(self.0 as u32)
    }

    /// The position with its cursor at the child of `site`, if one load finds that.
    #[inline(always)]
    pub fn child(self, site: SiteId) -> Option<Self> {
        self.cursor().change_to_child(site).map(|change| Self(self.0 ^ u64::from(change)))
    }

    #[inline(always)]
    pub fn floor(self) -> ScopeId {
        Cursor((self.0 >> FLOOR_SHIFT) as u32).scope()
    }

    /// The number of written frames.
    #[inline(always)]
    pub fn depth(self) -> u8 {
        (self.0 >> DEPTH_SHIFT) as u8
    }

    #[inline(always)]
    pub fn implies_frames(self) -> bool {
        self.cursor().scope() != self.floor()
    }

    #[inline(always)]
    pub const fn locked(self) -> Self {
        Self(self.0 | LOCKED)
    }

    #[inline(always)]
    pub fn is_locked(self) -> bool {
        self.0 & LOCKED != 0
    }
}
