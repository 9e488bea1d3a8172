//! The one list of those who receive what back ends report: sessions, captures and `measure` calls.
//!
//! Calls are the exception. They are too frequent for a lock, so a recorder reads them from each
//! thread's own queue, and they are published here only while a [`Measuring`] guard exists.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use kernscope_trace::{BackendId, Call, CounterSample, Declaration, Memory, Outcome, SyncPoint};

use super::operation::Operation;
use super::pending::LaunchKey;
use crate::fork::{Generation, PerProcess};
use crate::lock::lock;
use crate::mode;
use crate::thread::Identity;

/// What subscribers are told. All but the last two come from back ends.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    CallBegan(&'a Call),
    /// The call's operations may also carry this correlation ID.
    CallAliased(LaunchKey, u64),
    CallEnded(LaunchKey, Outcome),
    /// The launch stays pending, whatever operations it gets, until it is `Released`.
    Held(LaunchKey),
    Released(LaunchKey),
    Operation(BackendId, &'a Operation),
    Sync(&'a SyncPoint),
    /// A memory record, and the thread that it is from.
    Memory(&'a Memory, Identity),
    Counter(&'a CounterSample),
    Loss {
        backend: BackendId,
        cause: &'a str,
        count: u64,
    },
    Note(&'a str),
    /// The back end was registered, or has started after an earlier attempt failed.
    BackendChanged(BackendId),
    /// The calling thread is beginning a `measure` call with this token.
    MeasureBegan(u32),
    /// The calling thread declares work. Like calls, it is published only while measuring.
    Work(&'a Declaration),
}

pub(crate) trait Subscriber: Send + Sync {
    /// Receives an event on the thread that reports it. The list's lock is held, so this must be
    /// quick, and must not report anything.
    fn receive(&self, event: Event<'_>);

    /// Whether it writes a trace, and so has a use for more than kernels.
    fn is_recorder(&self) -> bool;
}

#[derive(Default)]
struct Subscribers {
    list: Mutex<Vec<Arc<dyn Subscriber>>>,
    /// The length of the list, to read without the lock.
    count: AtomicUsize,
    /// The number of [`Measuring`] guards.
    measuring: Mutex<usize>,
}

static SUBSCRIBERS: PerProcess<Subscribers> = PerProcess::new();

fn change_list(change: impl FnOnce(&mut Vec<Arc<dyn Subscriber>>)) {
    let subscribers = SUBSCRIBERS.get();
    let mut list = lock(&subscribers.list);
    change(&mut list);
    subscribers.count.store(list.len(), Release);
}

pub(super) fn add(subscriber: Arc<dyn Subscriber>) {
    change_list(|list| list.push(subscriber));
}

/// Removes `subscriber`, if it is still in the list.
pub(crate) fn remove(subscriber: &dyn Subscriber) {
    change_list(|list| list.retain(|other| !std::ptr::addr_eq(Arc::as_ptr(other), subscriber)));
}

pub(super) fn count() -> usize {
    SUBSCRIBERS.existing().map_or(0, |subscribers| subscribers.count.load(Acquire))
}

pub(super) fn has_recorder() -> bool {
    count() > 0 && lock(&SUBSCRIBERS.get().list).iter().any(|subscriber| subscriber.is_recorder())
}

pub(crate) fn publish(event: Event<'_>) {
    if count() > 0 {
        for subscriber in lock(&SUBSCRIBERS.get().list).iter() {
            subscriber.receive(event);
        }
    }
}

/// Keeps [`mode::measuring`] true, and so has calls published, for as long as it lives.
pub(crate) struct Measuring(Generation);

impl Measuring {
    pub fn new() -> Self {
        let mut guards = lock(&SUBSCRIBERS.get().measuring);
        *guards += 1;
        mode::set_measuring(true);
        Self(Generation::current())
    }
}

impl Drop for Measuring {
    fn drop(&mut self) {
        if !self.0.is_inherited() {
            let mut guards = lock(&SUBSCRIBERS.get().measuring);
            *guards -= 1;
            mode::set_measuring(*guards > 0);
        }
    }
}
