//! Which thread owns which [`ThreadState`].
//!
//! States are never freed. A thread takes one at its first annotation and releases it when it exits,
//! so memory follows the number of threads alive at once, and not the number ever started.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{iter, ptr};

use super::state::{Identity, ThreadState};
use crate::buffer::{loss, pool};
use crate::fork::{self, ChildHook};
use crate::memory::{self, StaticRef};
use crate::runtime::{self, Section};
use crate::thread_exit::ExitHook;
use crate::{injection, mode, nvtx, platform};

/// Stands in on a thread that has no state, so that no path needs a null check.
static PLACEHOLDER: ThreadState = ThreadState::placeholder();
/// The head of the list of all states.
static FIRST: StaticRef<ThreadState> = StaticRef::none();

thread_local! {
    static STATE: Cell<&'static ThreadState> = const { Cell::new(&PLACEHOLDER) };
    /// Whether the thread may not take a state: it is one of ours, or it is in the middle of taking one.
    static MUTED: Cell<bool> = const { Cell::new(false) };
    static SERIAL: Cell<u64> = const { Cell::new(0) };
}

/// The calling thread's state, or a placeholder that is always locked.
#[inline(always)]
pub(super) fn state() -> &'static ThreadState {
    STATE.get()
}

#[inline(always)]
pub(super) fn has_state() -> bool {
    !ptr::eq(state(), &PLACEHOLDER)
}

/// [`runtime::foreign`], for hot paths: a thread that has a state is in the copy that serves.
#[inline(always)]
pub(super) fn foreign<S: Section>() -> Option<&'static S> {
    if has_state() {
        return None;
    }
    std::hint::cold_path();
    runtime::foreign()
}

/// Every state, owned or not. The list only grows at its end.
pub(crate) fn all() -> impl Iterator<Item = &'static ThreadState> {
    iter::successors(FIRST.get(), |state| state.next.get())
}

/// The calling thread's identity.
pub(crate) fn identity() -> Identity {
    static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
    if has_state() {
        return state().identity();
    }
    if SERIAL.get() == 0 {
        SERIAL.set(LAST_SERIAL.fetch_add(1, Relaxed) + 1);
    }
    let (os_id, name) = platform::thread_identity();
    Identity { serial: SERIAL.get(), os_id, name }
}

/// Gives a state to the calling thread, which has none, and arms `at_exit` to release it. Fails on a
/// muted thread, and in a copy of the SDK that forwards.
#[cold]
pub(super) fn take(at_exit: &'static ExitHook) -> Option<&'static ThreadState> {
    debug_assert!(!has_state());
    if MUTED.replace(true) {
        return None;
    }
    if runtime::forwards() {
        // Staying muted makes the next call cheap.
        return None;
    }
    watch_for_fork();
    nvtx::initialize();
    injection::connect();
    let claim =
        |state: &&ThreadState| !state.taken.load(Relaxed) && !state.taken.swap(true, Acquire);
    let taken = if at_exit.arm() { all().find(claim).or_else(append) } else { None };
    if let Some(state) = taken {
        state.set_identity(identity());
        state.clear();
        STATE.set(state);
    }
    MUTED.set(false);
    taken
}

fn append() -> Option<&'static ThreadState> {
    let state = memory::leak_zeroed::<ThreadState>(1)?.first()?;
    state.taken.store(true, Relaxed);
    let mut link = &FIRST;
    loop {
        match link.get() {
            Some(next) => link = &next.next,
            None if link.compare_and_set(None, state) => return Some(state),
            None => {}
        }
    }
}

/// Leaves the calling thread's state, if it has one, for another thread to take.
pub(super) fn release() {
    if has_state() {
        let state = STATE.replace(&PLACEHOLDER);
        debug_assert!(state.position().depth() == 0 && !state.position().implies_frames());
        state.taken.store(false, Release);
    }
}

/// Keeps the calling thread from ever taking a state.
pub(super) fn mute() {
    MUTED.set(true);
}

/// Arranges for each child that is forked from now on to start with no listeners, no buffered events
/// and only its own thread's stack.
pub(crate) fn watch_for_fork() {
    static RESET: ChildHook = ChildHook::new(reset_in_child);
    fork::watch();
    RESET.install();
}

extern "C" fn reset_in_child() {
    mode::clear();
    injection::reset_in_child();
    // The parent's other threads may have been halfway through taking or returning a block.
    pool::forget_all();
    loss::take().for_each(drop);
    for other in all() {
        other.queue.forget_blocks();
        if ptr::eq(other, state()) {
            other.set_identity(Identity {
                os_id: platform::thread_identity().0,
                ..other.identity()
            });
        } else {
            other.clear();
            other.taken.store(false, Release);
        }
    }
}
