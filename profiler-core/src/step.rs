//! Tells schedules and flight recorders when steps begin and end.
//!
//! They hear of a step once, however often a future that holds it is polled.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::lock::TableLock;
use crate::os;

/// Hears of every step, on the step's own thread. It must be quick, and must not annotate.
pub trait Observer: Send + Sync {
    /// Called before the step's begin is recorded.
    fn began(&self, number: u64);
    /// Called after the step's end is recorded.
    fn ended(&self, number: u64);
}

struct Observers {
    all: Vec<Arc<dyn Observer>>,
    /// A step whose span has exited, and may be entered again.
    paused: Option<u64>,
}

impl Observers {
    fn end(&self, number: Option<u64>) {
        if let Some(number) = number {
            self.all.iter().for_each(|observer| observer.ended(number));
        }
    }
}

static OBSERVERS: TableLock<Observers> =
    TableLock::new(Observers { all: Vec::new(), paused: None });
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Keeps an observer registered until it is dropped.
pub struct Subscription(Arc<dyn Observer>);

/// Registers `observer`.
pub fn observe(observer: Arc<dyn Observer>) -> Subscription {
    change(|all| all.push(observer.clone()));
    Subscription(observer)
}

impl Drop for Subscription {
    fn drop(&mut self) {
        change(|all| all.retain(|other| !Arc::ptr_eq(other, &self.0)));
    }
}

fn change(edit: impl FnOnce(&mut Vec<Arc<dyn Observer>>)) {
    OBSERVERS.with(|observers| {
        edit(&mut observers.all);
        observers.paused.take_if(|_| observers.all.is_empty());
        COUNT.store(observers.all.len(), Release);
    });
}

fn if_observed(tell: impl FnOnce(&mut Observers)) {
    if COUNT.load(Acquire) > 0 && !os::is_forked_child() {
        OBSERVERS.with(tell);
    }
}

/// A step begins, unless it is the one that was paused.
pub(crate) fn began(number: u64) {
    if_observed(|observers| {
        let paused = observers.paused.take();
        if paused != Some(number) {
            observers.end(paused);
            observers.all.iter().for_each(|observer| observer.began(number));
        }
    });
}

pub(crate) fn ended(number: u64) {
    if_observed(|observers| observers.end(Some(number)));
}

/// A step's span has exited, which may be just the end of a poll. The step ends when the span is
/// [`closed`], or when another step begins.
pub(crate) fn paused(number: u64) {
    if_observed(|observers| {
        let earlier = observers.paused.replace(number);
        observers.end(earlier);
    });
}

/// Says that the span of this step will not be entered as that step again.
pub fn closed(number: u64) {
    if_observed(|observers| {
        let paused = observers.paused.take_if(|paused| *paused == number);
        observers.end(paused);
    });
}
