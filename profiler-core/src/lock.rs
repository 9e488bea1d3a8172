//! Locks that never panic, and that annotations can't deadlock on.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use crate::os;

/// Locks `mutex`. Our data is valid between any two statements, so poison means nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, unless it would be nested in another such call. That happens when we allocate
/// under an annotated global allocator.
pub(crate) fn unless_reentered<R>(work: impl FnOnce() -> R) -> Option<R> {
    (!INSIDE.replace(true)).then(|| {
        let result = work();
        INSIDE.set(false);
        result
    })
}

/// A lock around a table that annotations use. It gives up instead of deadlocking: when the thread
/// holds one already, or when a fork has left its holder behind.
pub(crate) struct TableLock<T>(Mutex<T>);

impl<T> TableLock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        os::watch_for_fork();
        unless_reentered(|| {
            let mut guard = match self.0.try_lock() {
                Ok(guard) => guard,
                Err(TryLockError::WouldBlock) if os::is_forked_child() => return None,
                Err(_) => lock(&self.0),
            };
            Some(work(&mut guard))
        })?
    }
}
