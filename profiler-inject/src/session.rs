//! The process's recording under `kernscope run`.
//!
//! It starts at the first thing that there is to record, so a shell leaves no file, and a program
//! has no thread of ours while it sets itself up. A forked child starts afresh in the same way. The
//! exit of the process finishes it.
//!
//! One recorder runs at a time, and the program's own always wins:
//!
//! | The program | This recording |
//! |---|---|
//! | Starts a session elsewhere, or serves a capture | Stops, and afterwards adds to the same trace |
//! | Calls `init()`, or starts a session on the run's own file | Is deleted, and never starts again |

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kernscope::__private::{EnvSession, Finished};
use kernscope_core::fork::PerProcess;
use kernscope_core::{backend, injection, lock};

use crate::{build_tools, stacks, sudden_end};

const PAUSED: &str = "The program ran a session or a capture of its own. What happened meanwhile \
    is in that trace, and not in this one.";

/// Whether the program has taken the run's file over. Its forked children then record only if it says so.
static IS_HANDED_OVER: AtomicBool = AtomicBool::new(false);
static STATE: PerProcess<Mutex<State>> = PerProcess::new();

#[derive(Default)]
struct State {
    running: Option<EnvSession>,
    /// The last stretch of the recording, for the next to follow.
    finished: Option<Finished>,
    /// How many recorders of the program are running or starting.
    pauses: u32,
    /// Whether the first of those pauses stopped the recording.
    was_interrupted: bool,
    is_prepared: bool,
    /// Whether the library will never record this process.
    is_over: bool,
}

impl State {
    fn prepare(&mut self) {
        if !self.is_prepared {
            self.is_prepared = true;
            self.is_over = build_tools::is_this_process();
            if !self.is_over {
                crate::before_first_recording();
            }
        }
    }

    fn start(&mut self) {
        self.prepare();
        if self.may_start() {
            self.running = EnvSession::start(self.finished.take());
            self.is_over = self.running.is_none();
            if !self.is_over {
                sudden_end::watch();
                // Sampling starts a recording before the program has set itself up. Python would then
                // note our handler as it starts, and later fail to restore it.
                if !stacks::wants_samples() || kernscope_core::is_forked_child() {
                    sudden_end::handle_termination();
                }
            }
        }
    }

    fn may_start(&self) -> bool {
        !self.is_over && !IS_HANDED_OVER.load(Relaxed) && self.pauses == 0 && self.running.is_none()
    }

    fn stop(&mut self) {
        if let Some(session) = self.running.take() {
            self.finished = session.stop();
        }
    }
}

/// Changes the state, while other threads that have something to record wait.
///
/// Our own session sends the same events as the program's do, so a nested call does nothing.
fn change(work: impl FnOnce(&mut State)) {
    thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });
    if INSIDE.replace(true) {
        return;
    }
    let mut state = lock(STATE.get());
    work(&mut state);
    injection::set_standby(state.may_start());
    INSIDE.set(false);
}

/// Starts recording, unless that has been done or the program records itself.
pub fn start() {
    change(State::start);
}

/// Frees the recorder for the program, until a matching [`resume`].
pub fn pause() {
    change(|state| {
        state.pauses += 1;
        if state.running.is_some() {
            backend::note(PAUSED);
            state.was_interrupted = true;
            state.stop();
        }
    });
}

pub fn resume() {
    change(|state| {
        state.pauses = state.pauses.saturating_sub(1);
        if state.pauses == 0 && std::mem::take(&mut state.was_interrupted) {
            state.start();
        }
    });
}

/// Lets a new recording start, after [`sudden_end`] has finished one for an end that didn't come.
pub fn forget_finished() {
    change(|state| state.running = None);
}

/// Leaves the run's file to the program, which chooses for itself what goes into it.
pub fn hand_over() {
    change(|state| {
        state.prepare();
        IS_HANDED_OVER.store(true, Relaxed);
        sudden_end::leave_termination();
        state.stop();
        if let Some(finished) = state.finished.take() {
            finished.delete();
        }
    });
}
