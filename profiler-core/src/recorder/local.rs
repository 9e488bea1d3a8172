//! Starts and stops the recorder's threads, in the copy of the SDK that serves the process.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Release};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::drain::{Drain, SharedDrain};
use super::gate::Gate;
use super::inbox::Inbox;
use super::options::{Begin, Options, Summary};
use super::output::{Outbox, Output};
use super::poller::{self, Request};
use super::schedule::Schedule;
use super::supervisor::{StopRequest, Supervisor};
use crate::backend::catalog;
use crate::backend::registry::Subscription;
use crate::backend::wait::Synchronize;
use crate::buffer::pool;
use crate::fork::{Generation, PerProcess};
use crate::{os, step};

/// The exclusive right to read the threads' queues.
pub(super) struct Claim(());

static CLAIMED: PerProcess<AtomicBool> = PerProcess::new();

impl Claim {
    /// Fails if another recorder is running.
    pub fn take() -> Option<Self> {
        if CLAIMED.get().swap(true, AcqRel) { None } else { Some(Self(())) }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        pool::set_reader(None);
        CLAIMED.get().store(false, Release);
    }
}

/// A running recording. Dropping it stops it, without waiting for devices.
pub(super) struct LocalRecorder {
    gate: Gate,
    /// The steps that [`follow_steps`](Self::follow_steps) has put in charge of the gate.
    schedule: Option<step::Subscription>,
    /// `None` once it has been stopped.
    threads: Option<Threads>,
}

struct Threads {
    supervisor: JoinHandle<Summary>,
    stop_request: Arc<OnceLock<StopRequest>>,
    poller: Sender<Request>,
    made_in: Generation,
}

impl LocalRecorder {
    pub fn start(claim: Claim, options: &Options, output: Box<dyn Output>) -> io::Result<Self> {
        let budget = pool::set_budget(options.buffer_bytes);
        let inbox = Arc::new(Inbox::default());
        let subscription = Subscription::new(Some(inbox.clone()));
        catalog::backend_ids().for_each(|id| inbox.define_backend(id));
        let gate = Gate::new();
        let outbox = Outbox::spawn(output, budget / 4)?;
        let drain = Drain::new(gate.clone(), inbox.clone(), outbox, options);
        let drain = SharedDrain::new(drain);
        let last_called = subscription.last_called();
        let poller = poller::spawn(subscription, drain.clone())?;
        let schedule = match options.begin {
            Begin::Steps(schedule) => {
                let timeout = options.device_timeout;
                let stop = StopRequest { synchronize: Synchronize::Allowed, timeout };
                Some((schedule.drive(gate.clone()), stop))
            }
            Begin::Now | Begin::AtGate => None,
        };
        let stop_request = Arc::new(OnceLock::new());
        let supervisor = Supervisor {
            gate: gate.clone(),
            inbox,
            drain,
            poller: poller.clone(),
            last_called,
            stop_request: stop_request.clone(),
            schedule,
            stall_timeout: options.stall_timeout,
        };
        let supervisor = os::spawn("kernscope-drain", move || {
            let _claim = claim;
            pool::set_reader(Some(thread::current()));
            supervisor.run()
        })?;
        if matches!(options.begin, Begin::Now) {
            gate.open();
        }
        let threads = Threads { supervisor, stop_request, poller, made_in: Generation::current() };
        Ok(Self { gate, schedule: None, threads: Some(threads) })
    }

    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    pub fn follow_steps(&mut self, schedule: Schedule) {
        self.schedule = Some(schedule.drive(self.gate.clone()));
    }

    pub fn flush(&self, timeout: Duration) -> bool {
        let Some(threads) = self.threads.as_ref().filter(|it| !it.made_in.is_inherited()) else {
            return false;
        };
        let (done, written) = mpsc::channel();
        _ = threads.poller.send(Request::Flush(done));
        written.recv_timeout(timeout).is_ok()
    }

    pub fn finish(&mut self, synchronize: Synchronize, timeout: Duration) -> Summary {
        let Some(threads) = self.threads.take() else { return Summary::default() };
        if threads.made_in.is_inherited() {
            // The threads and the output are the parent's.
            std::mem::forget(threads);
            return Summary::default();
        }
        _ = threads.stop_request.set(StopRequest { synchronize, timeout });
        self.gate.close();
        threads.supervisor.thread().unpark();
        let panicked = |_| Summary::failed(io::Error::other("the recorder's thread panicked"));
        threads.supervisor.join().unwrap_or_else(panicked)
    }
}

impl Drop for LocalRecorder {
    fn drop(&mut self) {
        self.finish(Synchronize::Never, Duration::ZERO);
    }
}
