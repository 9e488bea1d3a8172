//! A lane is a thread's stack and queue, where the recorder can see them.
//!
//! Lanes are never freed. A thread takes one at its first annotation and leaves it to another when
//! it exits, so memory follows the threads alive at once, and not those ever started.
//!
//! While nothing listens, a plain range writes no frame. It only moves the lane's cursor to a child,
//! and the frames between the innermost written one and the cursor are implied by the scope table.
//! [`existing`] and [`with`] write them out, so only the fast path need know of this.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::{iter, ptr};

use kernscope_trace::ScopeId;

use super::frame::{self, Frame};
use crate::buffer::queue::Queue;
use crate::os::{self, StaticRef};
use crate::table::scope::{self, Cursor, MAX_DEPTH, QUICK_DEPTH};

const FRAMES: usize = MAX_DEPTH as usize + 1;

/// Only the owning thread writes to a lane, but for `taken`, `next` and the queue's tail.
#[repr(C)]
pub(crate) struct Lane {
    /// The current scope.
    cursor: AtomicU32,
    /// The [`Floor`].
    floor: AtomicU32,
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

/// The scope and the depth of the innermost written frame, in one word. While it stays the same, the
/// ranges opened above it stay implied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Floor(u32);

impl Floor {
    const DEPTH_SHIFT: u32 = 24;

    pub const fn at(depth: u8) -> Self {
        Self((depth as u32) << Self::DEPTH_SHIFT)
    }

    #[inline(always)]
    pub fn depth(self) -> u8 {
        (self.0 >> Self::DEPTH_SHIFT) as u8
    }
}

/// A thread's serial number, its OS ID, and 16 bytes of name.
pub(crate) type Identity = [u64; 4];

/// The lane of a thread that has none. Every fast path fails on it without a check of its own, so
/// nothing is ever written to it.
static NO_LANE: Lane = Lane {
    cursor: AtomicU32::new(Cursor::stuck(ScopeId::ROOT).0),
    floor: AtomicU32::new(0),
    depth: AtomicU8::new(0),
    taken: AtomicBool::new(true),
    in_call: AtomicBool::new(false),
    epoch: AtomicU32::new(0),
    high_ticks: AtomicU64::new(0),
    queue: Queue::new(),
    frames: [const { AtomicU32::new(0) }; FRAMES],
    values: [const { AtomicU64::new(0) }; FRAMES],
    identity: [const { AtomicU64::new(0) }; 4],
    next: StaticRef::none(),
};
static FIRST: StaticRef<Lane> = StaticRef::none();

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Running,
    /// Destructors are running, so the lane is given up whenever its stack is empty.
    Exiting,
    /// One of our own threads, or one that is taking a lane. Its annotations do nothing.
    Muted,
}

struct ExitHook;

thread_local! {
    static LANE: Cell<&'static Lane> = const { Cell::new(&NO_LANE) };
    static LIFE: Cell<Life> = const { Cell::new(Life::Running) };
    static SERIAL: Cell<u64> = const { Cell::new(0) };
    static EXIT_HOOK: ExitHook = const { ExitHook };
}

impl Drop for ExitHook {
    fn drop(&mut self) {
        LIFE.set(Life::Exiting);
        release_if_exiting();
    }
}

/// The calling thread's lane, or [`NO_LANE`].
#[inline(always)]
pub(crate) fn peek() -> &'static Lane {
    LANE.get()
}

/// Whether the calling thread has a lane.
#[inline(always)]
pub(crate) fn is_taken() -> bool {
    !ptr::eq(peek(), &NO_LANE)
}

/// The calling thread's lane with all its frames written, if it has one.
#[inline(always)]
pub(crate) fn existing() -> Option<&'static Lane> {
    is_taken().then(|| {
        let lane = peek();
        lane.write_implied_frames();
        lane
    })
}

/// Runs `work` on the calling thread's lane, which it takes first if need be.
#[inline(always)]
pub(crate) fn with<R>(work: impl FnOnce(&'static Lane) -> R) -> Option<R> {
    let result = work(existing().or_else(take)?);
    release_if_exiting();
    Some(result)
}

#[cold]
fn take() -> Option<&'static Lane> {
    static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
    if LIFE.replace(Life::Muted) == Life::Muted {
        return None;
    }
    os::watch_for_fork();
    crate::nvtx::initialize();
    let running = EXIT_HOOK.try_with(|_| ()).is_ok();
    LIFE.set(if running { Life::Running } else { Life::Exiting });

    let is_won = |lane: &&Lane| !lane.taken.load(Relaxed) && !lane.taken.swap(true, Acquire);
    let lane = all().find(is_won).or_else(append)?;
    if SERIAL.get() == 0 {
        SERIAL.set(LAST_SERIAL.fetch_add(1, Relaxed) + 1);
    }
    let (os_id, name) = os::thread_identity();
    let name = u128::from_le_bytes(name);
    for (field, value) in
        lane.identity.iter().zip([SERIAL.get(), os_id, name as u64, (name >> 64) as u64])
    {
        field.store(value, Relaxed);
    }
    lane.epoch.store(0, Relaxed);
    lane.set_depth(0);
    LANE.set(lane);
    Some(lane)
}

fn append() -> Option<&'static Lane> {
    let lane = os::leak_zeroed::<Lane>(1)?.first()?;
    lane.taken.store(true, Relaxed);
    let mut link = &FIRST;
    loop {
        match link.get() {
            Some(next) => link = &next.next,
            None if link.set_if_none(lane) => return Some(lane),
            None => {}
        }
    }
}

/// Gives an exiting thread's lane up, or arranges that for when its outermost range closes.
#[inline(always)]
pub(crate) fn release_if_exiting() {
    #[cold]
    fn release() {
        let Some(lane) = existing() else { return };
        if lane.depth() > 0 {
            return lane.add_flags(1, frame::TIDY);
        }
        LANE.set(&NO_LANE);
        lane.taken.store(false, Release);
    }
    if LIFE.get() == Life::Exiting {
        release();
    }
}

/// Keeps one of our own threads out of the trace, even under an annotated global allocator.
pub(crate) fn mute_this_thread() {
    LIFE.set(Life::Exiting);
    release_if_exiting();
    LIFE.set(Life::Muted);
}

/// Every lane, in an order that only grows at its end.
pub(crate) fn all() -> impl Iterator<Item = &'static Lane> {
    iter::successors(FIRST.get(), |lane| lane.next.get())
}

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
        self.floor.store(scope.0 | u32::from(depth) << Floor::DEPTH_SHIFT, Relaxed);
        self.set_cursor(cursor);
        self.depth.store(depth, Release);
    }

    #[inline(always)]
    pub fn cursor(&self) -> Cursor {
        Cursor(self.cursor.load(Relaxed))
    }

    #[inline(always)]
    pub fn set_cursor(&self, cursor: Cursor) {
        self.cursor.store(cursor.0, Relaxed);
    }

    #[inline(always)]
    pub fn floor(&self) -> Floor {
        Floor(self.floor.load(Relaxed))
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
        if self.cursor().scope() != Cursor(self.floor().0).scope() {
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
