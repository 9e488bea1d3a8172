//! The process's back ends, which run for as long as there is a [`Subscription`].

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use kernscope_trace::BackendId;

use super::adapter::{ForeignBackend, PanicGuard};
use super::catalog::{self, MAX_BACKENDS, State};
use super::dispatch;
use super::hooks::Backend;
use super::port::Port;
use super::subscribers::{self, Event, Subscriber};
use crate::fork::{Generation, PerProcess};
use crate::lock::lock;
use crate::runtime::{self, Text};
use crate::{injection, os};

/// By ID. A slot is set once, so the list can be read without a lock.
static BACKENDS: [OnceLock<Box<dyn Backend>>; MAX_BACKENDS] =
    [const { OnceLock::new() }; MAX_BACKENDS];
static USED_SLOTS: AtomicUsize = AtomicUsize::new(0);
/// The number of subscriptions. The lock is held while back ends are added, started and stopped.
static SUBSCRIPTIONS: PerProcess<Mutex<usize>> = PerProcess::new();

#[derive(Clone, Copy)]
pub(crate) struct Registered {
    pub port: Port,
    pub backend: &'static dyn Backend,
}

pub(crate) fn all() -> impl Iterator<Item = Registered> {
    (0..=u8::MAX).zip(&BACKENDS[..USED_SLOTS.load(Acquire)]).filter_map(|(id, slot)| {
        slot.get().map(|backend| Registered { port: Port(id), backend: &**backend })
    })
}

/// The back ends that have started and not stopped.
pub(super) fn started() -> impl Iterator<Item = Registered> {
    all().filter(|registered| registered.state().is_started())
}

impl Registered {
    pub fn id(self) -> BackendId {
        self.port.id()
    }

    pub fn state(self) -> State {
        catalog::state(self.id())
    }

    fn start(self) {
        // The state changes first, because the back end may call `Port::fail` before it returns.
        catalog::set_state(self.id(), State::Running);
        // Threads that the vendor's library starts must not take the program's signals.
        if let Err(error) = os::with_signals_blocked(|| self.backend.start(self.port)) {
            catalog::set_state(self.id(), State::Unavailable(error.into()));
        }
    }
}

runtime::section! {
    RegistryCalls = 12 {
        fn add(source: Text<'static>, backend: ForeignBackend) -> Port {
            add(source.get(), Box::new(backend))
        }
        fn is_running(source: Text<'_>) -> bool { is_running(source.get()) }
        fn push_library_range(domain: usize, title: Text<'_>) {
            push_library_range(domain, title.get());
        }
        fn pop_library_range(domain: usize) { pop_library_range(domain) }
    }
}

/// Adds a back end for the rest of the process's life, and starts it if anything subscribes.
///
/// `source` tells the reader of a report where the times came from, as `cupti` and `host` do.
/// Register once, on first use: there is room for 255 back ends, and later ones are ignored.
pub fn register(source: &'static str, backend: impl Backend) -> Port {
    injection::notify(injection::Event::Activity);
    add(source, Box::new(PanicGuard(backend)))
}

fn add(source: &'static str, backend: Box<dyn Backend>) -> Port {
    if let Some(runtime) = runtime::foreign::<RegistryCalls>() {
        return (runtime.add)(Text::new(source), ForeignBackend::new(backend));
    }
    let subscriptions = lock(SUBSCRIPTIONS.get());
    let Some(id) = catalog::add_backend(source) else { return Port::IGNORED };
    let backend = &**BACKENDS[usize::from(id)].get_or_init(|| backend);
    USED_SLOTS.fetch_max(usize::from(id) + 1, AcqRel);
    let registered = Registered { port: Port(id), backend };
    if *subscriptions > 0 {
        registered.start();
        subscribers::publish(Event::BackendChanged(registered.id()));
    }
    registered.port
}

/// Whether a back end with this `source` is timing its runtime now.
///
/// A runtime that is built on another uses this to avoid timing the same kernels twice.
pub fn is_running(source: &str) -> bool {
    if let Some(runtime) = runtime::foreign::<RegistryCalls>() {
        return (runtime.is_running)(Text::new(source));
    }
    catalog::is_running(source)
}

/// Tells every back end that a library has opened a range on the calling thread.
///
/// Some libraries say which op they are launching only in NVTX ranges. One back end may receive
/// those, as CUPTI's does, while another knows what their titles mean, as XLA's does. `domain` is any
/// number that tells one library's ranges from another's. These ranges are not scopes.
pub fn push_library_range(domain: usize, title: &str) {
    if let Some(runtime) = runtime::foreign::<RegistryCalls>() {
        return (runtime.push_library_range)(domain, Text::new(title));
    }
    for Registered { port, backend } in all() {
        backend.library_range_pushed(port, domain, title);
    }
}

/// Tells every back end that the calling thread's innermost range in `domain` has closed.
pub fn pop_library_range(domain: usize) {
    if let Some(runtime) = runtime::foreign::<RegistryCalls>() {
        return (runtime.pop_library_range)(domain);
    }
    for Registered { port, backend } in all() {
        backend.library_range_popped(port, domain);
    }
}

/// Keeps the back ends running, and its subscriber in the list, until it is dropped.
pub(crate) struct Subscription {
    subscriber: Option<Arc<dyn Subscriber>>,
    last_called: LastCalled,
    made_in: Generation,
}

/// Which back end a [`Subscription`] called last, so that another thread can name one that hangs.
#[derive(Clone)]
pub(crate) struct LastCalled(Arc<AtomicU8>);

impl LastCalled {
    pub fn source(&self) -> &'static str {
        catalog::source(Port(self.0.load(Relaxed)).id())
    }
}

impl Subscription {
    /// Starts the back ends that are not running. With no subscriber, it only keeps them running.
    pub fn new(subscriber: Option<Arc<dyn Subscriber>>) -> Self {
        let mut subscriptions = lock(SUBSCRIPTIONS.get());
        if let Some(subscriber) = &subscriber {
            subscribers::add(Arc::clone(subscriber));
        }
        for registered in all() {
            let before = registered.state();
            if before.is_started() {
                registered.backend.subscribers_changed(registered.port);
            } else {
                registered.start();
            }
            match before {
                State::Unavailable(_) if registered.state().is_started() => {
                    subscribers::publish(Event::BackendChanged(registered.id()));
                }
                State::Failed(error) => {
                    dispatch::note_failure(registered.id(), &*error);
                }
                _ => {}
            }
        }
        *subscriptions += 1;
        let last_called = LastCalled(Arc::new(AtomicU8::new(Port::IGNORED.0)));
        Self { subscriber, last_called, made_in: Generation::current() }
    }

    /// Whether it was made before a fork, and so belongs to an ancestor of this process.
    pub fn is_inherited(&self) -> bool {
        self.made_in.is_inherited()
    }

    pub fn last_called(&self) -> LastCalled {
        self.last_called.clone()
    }

    /// Notes that `registered` is about to be called, and returns its back end.
    fn calling(&self, registered: Registered) -> &'static dyn Backend {
        self.last_called.0.store(registered.port.0, Relaxed);
        registered.backend
    }

    pub fn flush_all(&self) {
        started().for_each(|registered| self.flush(registered));
    }

    pub(super) fn flush(&self, registered: Registered) {
        self.calling(registered).flush(registered.port);
    }

    pub(super) fn wait(&self, registered: Registered, deadline: Instant) -> bool {
        self.calling(registered).wait(registered.port, deadline)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if self.is_inherited() {
            return;
        }
        let mut subscriptions = lock(SUBSCRIPTIONS.get());
        *subscriptions -= 1;
        // The subscriber leaves the list afterwards, because stopping may deliver the last records.
        if *subscriptions == 0 {
            for registered in started() {
                self.calling(registered).stop(registered.port);
                catalog::set_state(registered.id(), State::Stopped);
            }
        }
        if let Some(subscriber) = &self.subscriber {
            subscribers::remove(&**subscriber);
        }
        for registered in started() {
            self.calling(registered).subscribers_changed(registered.port);
        }
    }
}
