//! Exclusive access to the calling thread's stack, and the two changes that can be made to it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use super::events::Events;
use super::frame::{self, Frame};
use super::opening::Opening;
use super::owner;
use super::position::Position;
use super::state::ThreadState;
use crate::buffer::loss::Loss;
use crate::buffer::word;
use crate::mode::Mode;
use crate::table::scope::{self, MAX_DEPTH};
use crate::thread_exit::ExitHook;
use crate::value::Number;
use crate::{injection, nvtx, step};

/// The calling thread's stack, locked and with all its frames written. Dropping it publishes the
/// new position, which unlocks it.
///
/// No other thread competes for the lock, so it is a plain store. It keeps out the annotations of a
/// signal handler or of a callback, and tells a snapshot that the stack is changing.
pub(super) struct Stack {
    pub state: &'static ThreadState,
    /// The position to publish, which is at the innermost frame.
    position: Position,
}

static AT_EXIT: ExitHook = ExitHook::new(close_all_and_release);

impl Stack {
    /// Fails if the stack is locked already, or if the thread has no state and can't take one.
    #[inline(always)]
    pub fn lock() -> Option<Self> {
        let mut state = owner::state();
        let mut position = state.position();
        if position.is_locked() {
            state = take_state()?;
            position = state.position();
        }
        Some(Self { state, position: lock(state, position) })
    }

    /// The number of open ranges, which is also the index of the innermost frame.
    #[inline(always)]
    pub fn depth(&self) -> u8 {
        self.position.depth()
    }

    #[inline(always)]
    pub fn top(&self) -> Frame {
        self.state.frame(self.depth())
    }

    /// The mode for an event that begins something. On standby, a recording starts first.
    #[inline(always)]
    pub fn mode(&mut self) -> Mode {
        let mode = Mode::get();
        if !mode.standby() {
            return mode;
        }
        std::hint::cold_path();
        self.while_unlocked(injection::wake);
        Mode::get()
    }

    /// The thread's queue, if `mode` has a recording.
    #[inline(always)]
    pub fn events(&self, mode: Mode) -> Option<Events> {
        let events = Events { state: self.state, depth: self.depth(), epoch: mode.epoch() };
        mode.recording().then_some(events)
    }

    /// Adds a range, and tells whoever listens. The stack must not be full.
    #[inline(always)]
    pub fn push(&mut self, opening: Opening) {
        self.push_with(opening, []);
    }

    /// The same, with the words of another event, which is recorded or lost together with the range.
    #[inline(always)]
    pub fn push_with<const N: usize>(&mut self, opening: Opening, event: [u64; N]) {
        let Opening { scope, resume, step, payload, token, key, closed } = opening;
        let (step, payload) = (step.get(), payload.get());
        debug_assert!(self.depth() < MAX_DEPTH);
        let mut mode = self.mode();
        if let Some(number) = step.filter(|_| !resume) {
            self.while_unlocked(|| step::began(number));
            // That may have opened the gate.
            mode = Mode::get();
        }
        if mode.nvtx() {
            std::hint::cold_path();
            nvtx::switch(self.position.floor(), scope, payload.or(step.map(Number::Uint)));
        }
        let mut lost = false;
        if let Some(events) = self.events(mode) {
            let kind = if resume { word::BEGIN_RESUME } else { word::BEGIN_CALL };
            lost = !events.admit(kind, scope.0, event);
            if let Some(number) = step.filter(|_| !lost) {
                events.step(number);
            }
            if let Some(payload) = payload.filter(|_| !lost) {
                events.payload(payload);
            }
        }
        let at = self.depth().wrapping_add(1);
        let frame = Frame::new(scope, token)
            .with(frame::LOST, lost)
            .with(frame::STEP, step.is_some())
            .with(frame::KEYED, key != 0)
            .with(frame::CLOSED, closed);
        self.state.set_frame(at, frame);
        if let Some(number) = step {
            self.state.set_step(at, number);
        }
        if key != 0 {
            self.state.set_key(at, key);
        }
        self.position = Position::at_frame(scope, at);
    }

    /// Removes the innermost range, and tells NVTX and the recording. If it is a step, the step goes
    /// on: that is how a future takes its ranges off the thread.
    pub fn pop(&mut self) -> Frame {
        let top = self.top();
        self.pop_onto(top, self.state.frame(self.depth().wrapping_sub(1)));
        top
    }

    /// [`pop`](Self::pop), for a caller that has loaded the two innermost frames.
    #[inline(always)]
    fn pop_onto(&mut self, top: Frame, below: Frame) {
        debug_assert!(self.depth() > 0);
        let mode = Mode::get();
        if mode.nvtx() {
            std::hint::cold_path();
            nvtx::switch(top.scope(), below.scope(), None);
        }
        if let Some(events) = self.events(mode) {
            // Attaching now states every open range, even one whose begin was lost.
            let has_begun =
                if events.is_attached() { !top.has(frame::LOST) } else { events.attach() };
            if has_begun {
                events.append(word::END, 0, []);
            }
        }
        self.position = Position::at_frame(below.scope(), self.depth().wrapping_sub(1));
    }

    /// Pops the innermost range and, if it is a step, tells the steps' observers.
    pub fn end_top(&mut self) {
        let step = self.state.range(self.depth()).step;
        let popped = self.pop();
        if let Some(number) = step {
            let tell = if popped.has(frame::KEYED) { step::paused } else { step::ended };
            self.while_unlocked(|| tell(number));
        }
    }

    /// Closes the range in `frame`, which is at `at`. If others are open inside it, it stays until
    /// they close, so that they keep their paths.
    #[inline(always)]
    pub fn close(mut self, at: u8, frame: Frame) {
        debug_assert!(at > 0 && at <= self.depth() && frame == self.state.frame(at));
        let below = self.state.frame(at.wrapping_sub(1));
        if at == self.depth() && !frame.has(frame::STEP) && !below.has(frame::CLOSED) {
            self.pop_onto(frame, below);
        } else {
            self.close_step_or_out_of_order(at);
        }
    }

    #[cold]
    #[inline(never)]
    fn close_step_or_out_of_order(mut self, at: u8) {
        self.state.set_frame(at, self.state.frame(at).with(frame::CLOSED, true));
        while self.top().has(frame::CLOSED) {
            self.end_top();
        }
    }

    /// Runs code that may allocate, and so may annotate.
    #[inline(always)]
    fn while_unlocked(&mut self, work: impl FnOnce()) {
        self.state.set_position(self.position);
        work();
        self.position = lock(self.state, self.state.position());
    }
}

impl Drop for Stack {
    #[inline(always)]
    fn drop(&mut self) {
        self.state.set_position(self.position);
    }
}

/// Locks `position`, writes out the frames that it implies, and returns the position at the last.
#[inline(always)]
fn lock(state: &'static ThreadState, position: Position) -> Position {
    debug_assert!(!position.is_locked());
    state.set_position(position.locked());
    // A signal handler must see the lock before we read anything that it could change.
    compiler_fence(SeqCst);
    if position.implies_frames() { write_implied_frames(state, position) } else { position }
}

#[cold]
#[inline(never)]
fn write_implied_frames(state: &ThreadState, position: Position) -> Position {
    let (mut depth, innermost) = (position.depth(), position.cursor().scope());
    for scope in scope::descent(position.floor(), innermost) {
        depth = depth.saturating_add(1);
        state.set_frame(depth, Frame::new(scope, 0));
    }
    Position::at_frame(innermost, depth)
}

#[cold]
fn take_state() -> Option<&'static ThreadState> {
    if owner::has_state() { None } else { owner::take(&AT_EXIT) }
}

/// Counts an event that was dropped because [`Stack::lock`] failed, unless the thread is muted.
#[cold]
pub(super) fn count_interruption() {
    if owner::has_state() && Mode::get().recording() {
        Loss::Interrupted.count();
    }
}

/// Ends the ranges whose guards the calling thread has leaked, and gives its state up.
pub(super) fn close_all_and_release() {
    if owner::has_state()
        && let Some(mut stack) = Stack::lock()
    {
        while stack.depth() > 0 {
            stack.end_top();
        }
        drop(stack);
        owner::release();
    }
}
