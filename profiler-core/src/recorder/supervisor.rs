//! The recorder's main thread. It runs the drain on a timer, and then the whole stop sequence:
//!
//! 1. Close the gate, and write out the host's events.
//! 2. Have the poller wait for pending launches, until the deadline.
//! 3. Have the poller stop the back ends, which may deliver the last records.
//! 4. Write the end of the trace, and wait for the output.
//!
//! The drain keeps running during steps 2 and 3, so that a long wait doesn't fill the inbox.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::drain::{Drain, SharedDrain, TICK};
use super::gate::Gate;
use super::inbox::Inbox;
use super::options::Summary;
use super::poller::Request;
use crate::backend::registry::LastCalled;
use crate::backend::subscribers;
use crate::backend::wait::{Missing, Synchronize};
use crate::{clock, runtime, step};

/// How long each of steps 2 and 3 may run past the deadline before the poller is abandoned. Even
/// with no time to wait, the back ends have to be flushed and stopped.
const GRACE: Duration = Duration::from_millis(500);
/// How often the drain runs while the recorder stops.
const STOPPING_TICK: Duration = Duration::from_millis(2);

const DEVICE_BUSY: &str =
    "The device was still busy when the time to stop ran out, so its last work is missing.";
/// The same after a wait that could not ask the device.
const LAUNCHES_UNREPORTED: &str = "Some launches had no operation when the time to stop ran out. \
    Either the device was still busy, or their records were lost.";
const PROGRAM_UNREPORTED: &str = "A graph or program had no operation when the time to stop ran \
    out. Either it is empty, or the device was still busy and its work is missing.";

/// How to stop.
#[derive(Clone, Copy)]
pub(super) struct StopRequest {
    pub synchronize: Synchronize,
    pub timeout: Duration,
}

pub(super) struct Supervisor {
    pub gate: Gate,
    pub inbox: Arc<Inbox>,
    pub drain: SharedDrain,
    pub poller: Sender<Request>,
    pub last_called: LastCalled,
    /// Whoever sets this also unparks the thread.
    pub stop_request: Arc<OnceLock<StopRequest>>,
    /// For a recording by steps: what drives the gate, and how to stop once it has closed.
    pub schedule: Option<(step::Subscription, StopRequest)>,
    pub stall_timeout: Duration,
}

impl Supervisor {
    pub fn run(self) -> Summary {
        let request = loop {
            self.drain.with(Drain::tick);
            if let Some(request) = self.due_stop() {
                break request;
            }
            thread::park_timeout(TICK);
        };
        self.gate.close();
        self.drain.with(Drain::write_all);
        self.finish_backends(request);
        self.note_incompatible_copies();
        // An abandoned poller still has the subscription.
        subscribers::remove(&*self.inbox);
        match self.drain.take() {
            Some(drain) => drain.finish(self.stall_timeout),
            None => Summary::failed(io::Error::other("the recorder was stopped twice")),
        }
    }

    fn due_stop(&self) -> Option<StopRequest> {
        let window_ended = self.gate.window().close_ns.is_some();
        let scheduled = self.schedule.as_ref().filter(|_| window_ended).map(|schedule| schedule.1);
        self.stop_request.get().copied().or(scheduled)
    }

    fn finish_backends(&self, StopRequest { synchronize, timeout }: StopRequest) {
        let deadline = clock::deadline(timeout);
        let (progress, news) = mpsc::channel();
        _ = self.poller.send(Request::Finish { synchronize, deadline, progress });
        let mut overdue_from = deadline;
        loop {
            // The time is read first, so that a thread that was not scheduled looks once more.
            let overdue = Instant::now().saturating_duration_since(overdue_from) > GRACE;
            match news.recv_timeout(STOPPING_TICK) {
                Ok(missing) => {
                    self.note_missing(missing, synchronize);
                    overdue_from = deadline.max(Instant::now());
                }
                Err(RecvTimeoutError::Timeout) if overdue => {
                    let source = self.last_called.source();
                    self.inbox.note(&format!(
                        "The {source} back end was not responding when the time to stop ran out, so \
                         the last device work may be missing."
                    ));
                    return;
                }
                Err(RecvTimeoutError::Timeout) => _ = self.drain.with(Drain::tick),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn note_incompatible_copies(&self) {
        for object in runtime::incompatible_copies() {
            self.inbox.note(&format!(
                "{object} has a release of kernscope that can't share this one's runtime, so its \
                 annotations and kernels are missing. Build both with the same release."
            ));
        }
    }

    fn note_missing(&self, missing: Missing, synchronize: Synchronize) {
        if missing.launches > 0 && synchronize == Synchronize::Never {
            self.inbox.note(LAUNCHES_UNREPORTED);
        } else if missing.launches > 0 || missing.unconfirmed {
            self.inbox.note(DEVICE_BUSY);
        } else if missing.programs > 0 {
            self.inbox.note(PROGRAM_UNREPORTED);
        }
    }
}

/// However the thread ends, the program's threads must stop recording.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.gate.close();
        self.drain.take();
    }
}
