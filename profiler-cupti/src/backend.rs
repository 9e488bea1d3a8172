//! The back end, as sessions and `measure` see it.

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use kernscope_core::backend::{self, Backend, BackendError, Port, raw};

use crate::buffers::Mark;
use crate::fence::Fence;
use crate::sys::{Cupti, Driver};
use crate::{
    Detach, Error, Libraries, Options, activity, correlation, lock, streams, subscription, wait,
};

/// How long a stop waits for buffers that a forced flush has sent on their way.
const LATE_BUFFERS: Duration = Duration::from_secs(1);

#[derive(Default)]
struct CuptiBackend {
    /// Held over a flush and the count of its drops, so that whoever flushes next has seen both.
    flushing: Mutex<()>,
}

/// Makes the back end known to sessions and `measure`, once. It loads nothing.
pub fn register() -> Port {
    static PORT: OnceLock<Port> = OnceLock::new();
    *PORT.get_or_init(|| backend::register("cupti", CuptiBackend::default()))
}

/// Does what `kernscope::init()` owes CUDA: with [`Detach::Never`], it subscribes at once.
pub fn init() {
    let port = register();
    if kernscope_core::is_forked_child() {
        return;
    }
    let (options, _) = Options::current();
    if options.enabled && options.detach == Detach::Never {
        // A session will try again, and say what is wrong.
        let _ = subscription::subscribe(port);
    }
}

/// Starts and stops tracing, to see whether it can be done. Nothing may be listening.
pub fn try_tracing() -> Result<(), BackendError> {
    let (backend, port) = (CuptiBackend::default(), register());
    backend.start(port).map(|()| backend.stop(port))
}

impl CuptiBackend {
    fn collect(&self, cupti: &Cupti, port: Port, forced: bool) {
        let _flushing = lock(&self.flushing);
        let _ = cupti.flush(forced);
        port.lost("cupti_dropped", cupti.take_dropped());
    }

    fn detach(cupti: &Cupti, idle: bool) {
        activity::close();
        match Options::current().0.detach {
            Detach::Never => {}
            Detach::Finalize if idle => subscription::finalize(cupti),
            Detach::Finalize | Detach::Unsubscribe => subscription::unsubscribe(cupti),
        }
    }
}

impl Backend for CuptiBackend {
    fn start(&self, port: Port) -> Result<(), BackendError> {
        let (options, complaints) = Options::current();
        complaints.into_iter().for_each(raw::note);
        if !options.enabled {
            return Err(Error::Disabled.into());
        }
        let libraries = subscription::subscribe(port)?;
        streams::clear();
        subscription::start_tracing(libraries, port).map_err(|error| {
            subscription::stop_tracing(&libraries.cupti, port);
            Self::detach(&libraries.cupti, false);
            error.into()
        })
    }

    fn flush(&self, port: Port) {
        if let Some(libraries) = Libraries::get() {
            activity::realign(&libraries.cupti);
            self.collect(&libraries.cupti, port, false);
        }
    }

    /// Once the device has passed a fence, every record that matters is in a buffer that CUPTI has
    /// now. So the wait is over when those buffers are back.
    fn wait(&self, port: Port, deadline: Instant) -> bool {
        let Some(Libraries { driver, cupti, .. }) = Libraries::get() else { return true };
        let left = || deadline.saturating_duration_since(Instant::now());
        let mut fence = Fence::place(driver);
        if !wait::poll(left(), || fence.reached()) {
            return false;
        }
        self.collect(cupti, port, false);
        let mark = Mark::now();
        // Later work can hold those buffers back. Forcing them out costs that work its times.
        let mut forced = fence.covers_all() && raw::is_only_listener();
        wait::poll(left(), || {
            if !mark.drained() {
                self.collect(cupti, port, std::mem::take(&mut forced));
            }
            mark.drained()
        })
    }

    fn stop(&self, port: Port) {
        let Some(Libraries { cupti, .. }) = Libraries::get() else { return };
        subscription::stop_tracing(cupti, port);
        self.collect(cupti, port, false);
        let mark = Mark::now();
        let idle = mark.drained();
        if !idle {
            correlation::note(correlation::latest() + 1, false);
            self.collect(cupti, port, true);
            wait::poll(LATE_BUFFERS, || mark.drained());
        }
        Self::detach(cupti, idle);
    }

    fn in_use(&self) -> bool {
        Options::current().0.enabled && Driver::load().is_ok_and(Driver::is_in_use)
    }
}
