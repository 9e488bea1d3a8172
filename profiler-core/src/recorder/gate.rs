//! The moments at which a recording begins and ends.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::buffer::pool;
use crate::lock::lock;
use crate::thread::lane::{self, Snapshot};
use crate::{clock, mode};

/// Opens once and closes once. Neither waits for I/O or for a device.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    epoch: u32,
    state: Mutex<State>,
    closed: Condvar,
}

#[derive(Default)]
struct State {
    window: Window,
    /// The threads' stacks at the opening, until the drain takes them.
    stacks: Vec<Snapshot>,
}

/// When a gate opened and closed, by [`clock::now_ns`].
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Window {
    pub open_ns: Option<i64>,
    pub close_ns: Option<i64>,
}

impl Gate {
    pub(super) fn new() -> Self {
        Self(Arc::new(Shared {
            epoch: mode::new_epoch(),
            state: Mutex::default(),
            closed: Condvar::new(),
        }))
    }

    /// Begins recording: whatever any thread does after this returns is recorded.
    pub fn open(&self) {
        let mut state = lock(&self.0.state);
        if state.window.open_ns.or(state.window.close_ns).is_none() {
            state.window.open_ns = Some(clock::now_ns());
            mode::set_epoch(self.0.epoch);
            // A thread that is blocked for the whole recording still shows where it is.
            state.stacks =
                lane::all().filter_map(|lane| lane.snapshot_if_quiet(self.0.epoch)).collect();
            pool::wake_reader();
        }
    }

    /// Ends recording. Operations of earlier launches are taken until the recorder stops.
    pub fn close(&self) {
        let mut state = lock(&self.0.state);
        if state.window.close_ns.is_none() {
            mode::set_epoch(0);
            state.window.close_ns = Some(clock::now_ns());
            self.0.closed.notify_all();
        }
    }

    /// Waits up to `timeout` for it to close, and says whether it has.
    pub fn wait_closed(&self, timeout: Duration) -> bool {
        let is_open = |state: &mut State| state.window.close_ns.is_none();
        let waited = self.0.closed.wait_timeout_while(lock(&self.0.state), timeout, is_open);
        !is_open(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    pub(super) fn epoch(&self) -> u32 {
        self.0.epoch
    }

    pub(super) fn window(&self) -> Window {
        lock(&self.0.state).window
    }

    pub(super) fn take_stacks(&self) -> Vec<Snapshot> {
        std::mem::take(&mut lock(&self.0.state).stacks)
    }
}
