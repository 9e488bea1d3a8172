//! A lane is a thread's stack and queue, where the recorder can see them.
//!
//! While nothing listens, a plain range writes no frame. It only moves the lane's cursor to a child,
//! and the frames between the innermost written one and the cursor are implied by the scope table.
//! [`existing`] and [`with`] write them out, so only the fast path need know of this.

mod owner;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use kernscope_trace::ScopeId;

pub use self::owner::mute_this_thread;
pub(crate) use self::owner::{all, existing, is_taken, peek, release_if_exiting, with};
use super::frame::Frame;
use crate::buffer::queue::Queue;
use crate::os::StaticRef;
use crate::table::scope::{self, Cursor, MAX_DEPTH, QUICK_DEPTH};

pub(super) const FRAMES: usize = MAX_DEPTH as usize + 1;

/// Only the owning thread writes to a lane, but for `taken`, `next` and the queue's tail.
#[repr(C)]
pub(crate) struct Lane {
    /// The [`Position`].
    position: AtomicU64,
    /// The index of the innermost written frame. Frame 0 is the root.
    depth: AtomicU8,
    taken: AtomicBool,
    /// Whether the open API call's begin is in the queue.
    pub in_call: AtomicBool,
    /// The epoch that the queue's latest events belong to.
    pub epoch: AtomicU32,
    /// The high bits of the latest ticks in the queue.
    pub high_ticks: AtomicU64,
    pub queue: Queue,
    frames: [AtomicU32; FRAMES],
    /// What a frame's flags say that it has.
    values: [AtomicU64; FRAMES],
    identity: [AtomicU64; 4],
    next: StaticRef<Lane>,
}

/// The cursor, which is the current scope, and the floor, which is the scope and the depth of the
/// innermost written frame. While the floor stays the same, the ranges opened above it stay implied.
///
/// It is one word, so that a range that closes checks both with one compare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position(u64);

impl Position {
    const DEPTH_SHIFT: u32 = 56;

    #[inline(always)]
    pub const fn new(cursor: Cursor, floor: ScopeId, depth: u8) -> Self {
        Self((depth as u64) << Self::DEPTH_SHIFT | (floor.0 as u64) << 32 | cursor.0 as u64)
    }

    #[inline(always)]
    pub fn cursor(self) -> Cursor {
        Cursor(self.0 as u32)
    }

    #[inline(always)]
    pub fn with_cursor(self, cursor: Cursor) -> Self {
        Self(self.0 >> 32 << 32 | u64::from(cursor.0))
    }

    #[inline(always)]
    pub fn floor_depth(self) -> u8 {
        (self.0 >> Self::DEPTH_SHIFT) as u8
    }

    #[inline(always)]
    fn implies_frames(self) -> bool {
        self.cursor().scope() != Cursor((self.0 >> 32) as u32).scope()
    }
}

/// A thread's serial number, its OS ID, and 16 bytes of name.
pub(crate) type Identity = [u64; 4];

impl Lane {
    #[inline(always)]
    pub fn depth(&self) -> u8 {
        self.depth.load(Acquire)
    }

    /// Makes the frame at `depth`, which must be written, the innermost.
    #[inline(always)]
    pub fn set_depth(&self, depth: u8) {
        let scope = self.frame(depth).scope();
        // There must be room to write out as many frames as a cursor can imply.
        let cursor =
            if depth <= MAX_DEPTH - QUICK_DEPTH { Cursor::of(scope) } else { Cursor::stuck(scope) };
        self.set_position(Position::new(cursor, scope, depth));
        self.depth.store(depth, Release);
    }

    #[inline(always)]
    pub fn cursor(&self) -> Cursor {
        self.position().cursor()
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        Position(self.position.load(Relaxed))
    }

    #[inline(always)]
    pub fn set_position(&self, position: Position) {
        self.position.store(position.0, Relaxed);
    }

    fn implied_frames(&self) -> impl Iterator<Item = Frame> + use<> {
        scope::descent(self.top().scope(), self.cursor().scope()).map(|scope| Frame(scope.0))
    }

    #[inline(always)]
    pub fn write_implied_frames(&self) {
        #[inline(never)]
        fn write(lane: &Lane) {
            lane.implied_frames().for_each(|frame| lane.push(frame));
        }
        if self.position().implies_frames() {
            write(self);
        }
    }

    /// Adds a frame that there is room for.
    #[inline(always)]
    pub fn push(&self, frame: Frame) {
        let depth = self.depth().saturating_add(1);
        self.set_frame(depth, frame);
        self.set_depth(depth);
    }

    #[inline(always)]
    pub fn frame(&self, at: u8) -> Frame {
        Frame(self.frames[usize::from(at)].load(Relaxed))
    }

    #[inline(always)]
    pub fn set_frame(&self, at: u8, frame: Frame) {
        self.frames[usize::from(at)].store(frame.0, Relaxed);
    }

    pub fn add_flags(&self, at: u8, flags: u32) {
        self.set_frame(at, Frame(self.frame(at).0 | flags));
    }

    #[inline(always)]
    pub fn top(&self) -> Frame {
        self.frame(self.depth())
    }

    pub fn value(&self, at: u8) -> u64 {
        self.values[usize::from(at)].load(Relaxed)
    }

    pub fn set_value(&self, at: u8, value: u64) {
        self.values[usize::from(at)].store(value, Relaxed);
    }

    /// The written frames and their values, outermost first.
    pub fn open_frames(&self) -> impl Iterator<Item = (Frame, u64)> {
        (1..=self.depth()).map(|at| (self.frame(at), self.value(at)))
    }

    pub fn identity(&self) -> Identity {
        self.identity.each_ref().map(|field| field.load(Relaxed))
    }
}

/// A thread and its open frames, with their values.
pub(crate) struct Snapshot {
    pub identity: Identity,
    pub frames: Vec<(Frame, u64)>,
}

impl Lane {
    /// Another thread's view of the stack, unless it is empty or its thread has joined `epoch`. A
    /// thread that changes it meanwhile is about to join, and then states its stack itself.
    pub fn snapshot_if_quiet(&self, epoch: u32) -> Option<Snapshot> {
        let implied = self.implied_frames().map(|frame| (frame, 0));
        let frames: Vec<_> = self.open_frames().chain(implied).collect();
        let quiet = !frames.is_empty() && self.epoch.load(Acquire) != epoch;
        quiet.then(|| Snapshot { identity: self.identity(), frames })
    }
}
