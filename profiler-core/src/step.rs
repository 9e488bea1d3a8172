//! Tells schedules and flight recorders when steps begin and end.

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

static OBSERVERS: TableLock<Vec<Arc<dyn Observer>>> = TableLock::new(Vec::new());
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
    OBSERVERS.with(|all| {
        edit(all);
        COUNT.store(all.len(), Release);
    });
}

fn each(tell: impl Fn(&dyn Observer)) {
    if COUNT.load(Acquire) > 0 && !os::is_forked_child() {
        OBSERVERS.with(|all| all.iter().for_each(|observer| tell(&**observer)));
    }
}

pub(crate) fn began(number: u64) {
    each(|observer| observer.began(number));
}

pub(crate) fn ended(number: u64) {
    each(|observer| observer.ended(number));
}
