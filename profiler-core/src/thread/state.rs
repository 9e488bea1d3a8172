//! A thread's stack and queue, kept where the recorder can read them.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use kernscope_trace::ScopeId;

use super::frame::{self, Frame};
use super::position::Position;
use crate::buffer::queue::Queue;
use crate::memory::{StaticRef, Zeroable};
use crate::sync::{AtomicBool, AtomicU32, AtomicU64};
use crate::table::scope::{self, MAX_DEPTH};

/// The length of a stack. Frame 0 is always the root.
pub(super) const FRAMES: usize = MAX_DEPTH as usize + 1;

/// Only the owning thread writes to this, except for `taken`, `next` and the queue's tail.
///
/// The fields that every event uses come first, so that they share a cache line.
#[repr(C)]
pub(crate) struct ThreadState {
    position: AtomicU64,
    /// The epoch that the thread last attached to.
    pub(super) epoch: AtomicU32,
    /// Whether the begin of the thread's open API call is in the queue.
    pub(super) in_call: AtomicBool,
    /// Whether a thread owns this state.
    pub(super) taken: AtomicBool,
    /// The high bits of the latest ticks in the queue.
    pub(super) high_ticks: AtomicU64,
    pub queue: Queue,
    /// How many keyed ranges found the stack full, and are still to exit.
    pub(super) unopened_keys: AtomicU32,
    /// The number of stray exits that had been posted when the thread last looked for its own.
    pub(super) strays_seen: AtomicU32,
    frames: [AtomicU64; FRAMES],
    /// The key of each [`frame::KEYED`] frame.
    keys: [AtomicU64; FRAMES],
    /// The number of each [`frame::STEP`] frame.
    steps: [AtomicU64; FRAMES],
    identity: [AtomicU64; 4],
    /// The next state in the list of all states.
    pub(super) next: StaticRef<ThreadState>,
}

// SAFETY: every field is an atomic integer or a `StaticRef`, or is made of those.
#[allow(unsafe_code)]
unsafe impl Zeroable for ThreadState {}

/// What tells a thread from the others, and how other tools show it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity {
    /// Counts from 1, and is never reused.
    pub serial: u64,
    pub os_id: u64,
    /// Padded with zeros.
    pub name: [u8; 16],
}

impl Identity {
    pub fn to_words(self) -> [u64; 4] {
        let name = u128::from_le_bytes(self.name);
        [self.serial, self.os_id, name as u64, (name >> 64) as u64]
    }

    pub fn from_words([serial, os_id, low, high]: [u64; 4]) -> Self {
        Self { serial, os_id, name: (u128::from(high) << 64 | u128::from(low)).to_le_bytes() }
    }
}

/// An open range, as the recorder needs to know it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct OpenRange {
    pub scope: ScopeId,
    pub step: Option<u64>,
}

impl OpenRange {
    pub fn to_words(self) -> [u64; 2] {
        [u64::from(self.step.is_some()) << 32 | u64::from(self.scope.0), self.step.unwrap_or(0)]
    }

    pub fn from_words([head, step]: [u64; 2]) -> Self {
        Self { scope: ScopeId(head as u32), step: (head >> 32 != 0).then_some(step) }
    }
}

/// A thread and its open ranges, outermost first.
pub(crate) struct Snapshot {
    pub identity: Identity,
    pub ranges: Vec<OpenRange>,
}

// The owner's stores are `Release` so that a snapshot which reads one of them also sees the lock
// that came before it.
impl ThreadState {
    /// A state that is locked for ever, and so is never written.
    pub(super) const fn placeholder() -> Self {
        Self {
            position: AtomicU64::new(Position::at_frame(ScopeId::ROOT, 0).locked().0),
            epoch: AtomicU32::new(0),
            in_call: AtomicBool::new(false),
            taken: AtomicBool::new(true),
            high_ticks: AtomicU64::new(0),
            queue: Queue::new(),
            unopened_keys: AtomicU32::new(0),
            strays_seen: AtomicU32::new(0),
            frames: [const { AtomicU64::new(0) }; FRAMES],
            keys: [const { AtomicU64::new(0) }; FRAMES],
            steps: [const { AtomicU64::new(0) }; FRAMES],
            identity: [const { AtomicU64::new(0) }; 4],
            next: StaticRef::none(),
        }
    }

    /// Empties the stack, and detaches it from any recording.
    pub(super) fn clear(&self) {
        self.epoch.store(0, Relaxed);
        self.unopened_keys.store(0, Relaxed);
        self.set_position(Position::at_frame(ScopeId::ROOT, 0));
    }

    #[inline(always)]
    pub(super) fn position(&self) -> Position {
        Position(self.position.load(Relaxed))
    }

    #[inline(always)]
    pub(super) fn set_position(&self, position: Position) {
        self.position.store(position.0, Release);
    }

    /// Moves the cursor on the fast path, which publishes nothing else.
    #[inline(always)]
    pub(super) fn move_cursor(&self, position: Position) {
        debug_assert!(!position.is_locked());
        self.position.store(position.0, Relaxed);
    }

    #[inline(always)]
    pub(super) fn frame(&self, at: u8) -> Frame {
        Frame(self.frames[usize::from(at)].load(Acquire))
    }

    #[inline(always)]
    pub(super) fn set_frame(&self, at: u8, frame: Frame) {
        debug_assert!(at > 0 && self.position().is_locked());
        self.frames[usize::from(at)].store(frame.0, Release);
    }

    #[inline(always)]
    pub(super) fn key(&self, at: u8) -> u64 {
        self.keys[usize::from(at)].load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_key(&self, at: u8, key: u64) {
        self.keys[usize::from(at)].store(key, Relaxed);
    }

    pub(super) fn set_step(&self, at: u8, number: u64) {
        self.steps[usize::from(at)].store(number, Release);
    }

    /// The written frame `at`.
    pub(super) fn range(&self, at: u8) -> OpenRange {
        let frame = self.frame(at);
        let step = frame.has(frame::STEP).then(|| self.steps[usize::from(at)].load(Acquire));
        OpenRange { scope: frame.scope(), step }
    }

    pub(super) fn identity(&self) -> Identity {
        Identity::from_words(self.identity.each_ref().map(|word| word.load(Acquire)))
    }

    pub(super) fn set_identity(&self, identity: Identity) {
        for (word, value) in self.identity.iter().zip(identity.to_words()) {
            word.store(value, Release);
        }
    }

    /// The current scope, if the thread with this ID owns the state. Any thread may ask.
    pub fn scope_if_of(&self, os_id: u64) -> Option<ScopeId> {
        let is_owner = self.taken.load(Acquire) && self.identity().os_id == os_id;
        is_owner.then(|| self.position().cursor().scope())
    }

    /// Reads the stack from another thread. Returns `None` if the owner has attached to `epoch`, or
    /// is changing its stack: then its queue or a later snapshot has the answer.
    pub fn snapshot_if_quiet(&self, epoch: u32) -> Option<Snapshot> {
        let position = Position(self.position.load(Acquire));
        if position.is_locked() || self.epoch.load(Acquire) == epoch {
            return None;
        }
        let written = (1..=position.depth()).map(|at| self.range(at));
        let implied = scope::descent(position.floor(), position.cursor().scope());
        let ranges = written.chain(implied.map(|scope| OpenRange { scope, step: None })).collect();
        let snapshot = Snapshot { identity: self.identity(), ranges };
        let is_unchanged = Position(self.position.load(Acquire)) == position;
        (is_unchanged && self.epoch.load(Acquire) != epoch).then_some(snapshot)
    }
}
